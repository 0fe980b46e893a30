plot.hazreg_fit <- function(x, newdata = NULL, type = NULL,
                            col = NULL, lty = 1, lwd = 2, legend = NULL, risk.table = NULL,
                            cause = NULL, ...) {
  type <- if (is.null(type)) default_type(x) else match.arg(type, names(CURVE_LABELS))
  grouped <- is.null(newdata) && is.null(cause) && type %in% c("survival", "cumhaz") &&
    has_member(x, "risk_table") && !has_member(x, "causes")
  lines <- if (grouped) observed_lines(x, type) else predicted_lines(x, newdata, type, cause)
  if (is.null(col)) col <- grDevices::palette.colors(9)[c(6, 7, 4, 8, 2, 3, 1, 9)]
  style <- lapply(list(col = col, lty = lty, lwd = lwd), rep_len, length(lines))
  points <- do.call(rbind, unname(lines))
  label <- CURVE_LABELS[[type]]
  top <- if (type == "survival") 1 else max(0, points$value[is.finite(points$value)])
  if (type %in% c("hazard", "incidence")) top <- 1.25 * top # Room for the legend.
  if (is.null(risk.table)) risk.table <- grouped && length(lines) <= 8
  if (risk.table) {
    if (!grouped) fail("Only Kaplan-Meier curves of the observed groups have a risk table.")
    margins <- graphics::par("mar")
    on.exit(restore_margins(margins))
    labels <- max(graphics::strwidth(names(lines), "inches", cex = 0.85)) / graphics::par("csi")
    graphics::par(mar = pmax(margins, c(length(lines) + 5.5, min(labels + 1.5, 12), 0, 0)))
  }
  empty_plot(list(xlim = c(0, max(points$time)), ylim = c(0, top), ylab = label), ...)
  if (risk.table) draw_risk_table(x, names(lines), style$col)
  for (i in seq_along(lines)) {
    graphics::lines(lines[[i]], type = "s", col = style$col[i], lty = style$lty[i], lwd = style$lwd[i])
  }
  if (is.null(legend)) {
    corner <- switch(type, survival = "bottomleft", hazard = , probability = "topright", "topleft")
    late <- points$value[points$time >= max(points$time) / 2]
    if (type == "survival" && all(late < 0.7, na.rm = TRUE)) corner <- "topright"
    legend <- if (length(lines) %in% 2:8) corner else FALSE
  }
  if (!isFALSE(legend)) do.call(graphics::legend, c(list(legend, legend = names(lines), bty = "n"), style))
  invisible(lines)
}

CURVE_LABELS <- c(
  survival = "Survival", cumhaz = "Cumulative hazard", hazard = "Hazard",
  incidence = "Cumulative incidence", probability = "Probability of the state"
)

draw_risk_table <- function(fit, labels, col) {
  times <- Filter(function(time) time >= 0, graphics::axTicks(1))
  at_risk <- matrix(fit$risk_table(as.list(times))$at_risk, length(times))
  left <- graphics::grconvertX(graphics::par("plt")[1] - 0.03, "nfc")
  below <- function(text, line, at, ...) {
    graphics::mtext(text, 1, line, at = at, cex = 0.85 * graphics::par("cex"), ...)
  }
  below("Number at risk", 4, graphics::grconvertX(0, "npc"), adj = 0, font = 2)
  for (i in seq_along(labels)) {
    below(labels[i], 4 + i, left, adj = 1, col = col[i])
    below(format(round(at_risk[, i]), trim = TRUE), 4 + i, times)
  }
}

# The coordinates are carried over, so that lines added afterwards land where they should.
restore_margins <- function(margins) {
  drawn <- graphics::par("usr", "plt")
  graphics::par(mar = margins)
  scale <- rep(diff(drawn$usr)[c(1, 3)] / diff(drawn$plt)[c(1, 3)], each = 2)
  graphics::par(usr = drawn$usr + scale * (graphics::par("plt") - drawn$plt))
}

# Any result that Python can plot is shown as a picture.
plot.hazreg_object <- function(x, ...) {
  pixels <- python("picture", list(x, graphics::par("fin"), ...))
  size <- rev(dim(pixels))
  margins <- graphics::par(mar = rep(0, 4))
  on.exit(graphics::par(margins))
  graphics::plot.new()
  graphics::plot.window(c(0, size[2]), c(0, size[1]), xaxs = "i", yaxs = "i", asp = 1)
  picture <- structure(as.integer(pixels), dim = size, class = "nativeRaster", channels = 4L)
  graphics::rasterImage(picture, 0, 0, size[2], size[1])
  invisible(x)
}

plot.hazreg_table <- function(x, ...) {
  source <- attr(x, "source")
  # A table that was cut or edited in R is no longer the one that Python would draw.
  if (!identical(c(x), source$columns)) return(NextMethod())
  plot(source$object, ...)
  invisible(x)
}

# A Kaplan-Meier curve for each group, to the end of that group's follow-up.
observed_lines <- function(fit, type) {
  table <- fit$table()
  group <- if (is.null(table$group)) rep("all", nrow(table)) else table$group
  lapply(split(table, factor(group, unique(group))), function(steps) {
    data.frame(time = c(0, steps$time), value = c(type == "survival", steps[[type]]))
  })
}

predicted_lines <- function(fit, newdata, type, cause) {
  curves <- python("curves", list(fit, newdata, type, cause))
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
