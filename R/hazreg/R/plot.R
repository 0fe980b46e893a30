plot.hazreg_fit <- function(x, newdata = NULL, type = c("survival", "cumhaz", "hazard"),
                            col = NULL, lty = 1, lwd = 2, legend = NULL, ...) {
  type <- match.arg(type)
  grouped <- is.null(newdata) && type != "hazard" && has_member(x, "risk_table")
  lines <- if (grouped) observed_lines(x, type) else predicted_lines(x, newdata, type)
  if (is.null(col)) col <- grDevices::palette.colors(9)[c(6, 7, 4, 8, 2, 3, 1, 9)]
  style <- lapply(list(col = col, lty = lty, lwd = lwd), rep_len, length(lines))
  points <- do.call(rbind, unname(lines))
  label <- c(survival = "Survival", cumhaz = "Cumulative hazard", hazard = "Hazard")[[type]]
  top <- if (type == "survival") 1 else max(0, points$value[is.finite(points$value)])
  if (type == "hazard") top <- 1.25 * top # Room for the legend.
  empty_plot(list(xlim = c(0, max(points$time)), ylim = c(0, top), ylab = label), ...)
  for (i in seq_along(lines)) {
    graphics::lines(lines[[i]], type = "s", col = style$col[i], lty = style$lty[i], lwd = style$lwd[i])
  }
  if (is.null(legend)) {
    corner <- c(survival = "bottomleft", cumhaz = "topleft", hazard = "topright")[[type]]
    late <- points$value[points$time >= max(points$time) / 2]
    if (type == "survival" && all(late < 0.7, na.rm = TRUE)) corner <- "topright"
    legend <- if (length(lines) %in% 2:8) corner else FALSE
  }
  if (!isFALSE(legend)) do.call(graphics::legend, c(list(legend, legend = names(lines), bty = "n"), style))
  invisible(lines)
}

# A Kaplan-Meier curve for each group, to the end of that group's follow-up.
observed_lines <- function(fit, type) {
  table <- fit$table()
  group <- if (is.null(table$group)) rep("all", nrow(table)) else table$group
  lapply(split(table, factor(group, unique(group))), function(steps) {
    data.frame(time = c(0, steps$time), value = c(type == "survival", steps[[type]]))
  })
}

predicted_lines <- function(fit, newdata, type) {
  curves <- python("curves", list(fit, newdata, type))
  line <- function(i) data.frame(time = curves$time, value = curves$values[, i])
  stats::setNames(lapply(seq_along(curves$labels), line), curves$labels)
}

plot.hazreg_hazard_ratio <- function(x, col = "#0072B2", ...) {
  if (is.null(x[["time"]]) || anyNA(x$time)) fail("To plot a hazard ratio, compute it at some times.")
  shown <- x[order(x$time), ]
  values <- c(1, shown$estimate, shown$lower, shown$upper)
  limits <- range(values[is.finite(values) & values > 0])
  empty_plot(list(xlim = range(shown$time), ylim = limits, log = "y", ylab = "Hazard ratio"), ...)
  band <- shown[is.finite(shown$lower + shown$upper), ]
  graphics::polygon(
    c(band$time, rev(band$time)), c(band$lower, rev(band$upper)),
    col = grDevices::adjustcolor(col, 0.2), border = if (nrow(band) == 1) col else NA
  )
  graphics::abline(h = 1, lty = 3)
  graphics::lines(shown$time, shown$estimate, type = if (nrow(shown) > 1) "l" else "p", col = col, lwd = 2)
  invisible(x)
}

empty_plot <- function(.defaults, ...) {
  defaults <- c(list(x = NA, type = "n", xlab = "Time", bty = "l"), .defaults)
  do.call(graphics::plot.default, utils::modifyList(defaults, list(...)), quote = TRUE)
}
