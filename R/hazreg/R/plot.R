plot.hazreg_fit <- function(x, newdata = NULL, type = NULL,
                            col = NULL, lty = NULL, lwd = 2, legend = NULL, risk.table = NULL,
                            cause = NULL, conf.int = NULL, mark.time = FALSE,
                            fun = NULL, xscale = 1, ...) {
  if (!is.null(fun) && (!is.null(type) || !isTRUE(fun %in% c("S", "event", "F", "cumhaz")))) {
    fail('fun must be "S", "event" or "cumhaz", and stands in place of type.')
  }
  if (!is.null(fun)) type <- if (fun == "cumhaz") "cumhaz" else if (fun == "S") "survival" else default_type(x)
  own <- sub("^plot_", "", grep("^plot_", python("members", list(x)), value = TRUE))
  if (is.null(type)) type <- if (length(passing_states(x))) "probability" else default_type(x)
  type <- match.arg(type, c(names(CURVE_LABELS), own))
  if (type %in% own) {
    draw <- python("member", list(x, paste0("plot_", type)))
    return(print(if (is.null(cause)) draw(...) else draw(cause = cause, ...)))
  }
  observed <- if (is.null(newdata)) observed_curves(x, type, cause)
  curves <- if (is.null(observed)) predicted_curves(x, newdata, type, cause) else observed
  label <- CURVE_LABELS[[type]]
  lines <- lapply(curves$lines, function(line) replace(line, "time", line$time / xscale))
  if (isTRUE(fun %in% c("event", "F")) && type == "survival") {
    lines <- lapply(lines, one_minus)
    type <- "incidence"
    label <- "Probability of the event"
  }
  style <- line_styles(curves, col, lty, lwd)
  counted <- !is.null(observed) && has_member(x, "risk_table")
  if (is.null(risk.table)) risk.table <- counted && length(curves$rows) <= 8
  if (is.null(conf.int)) conf.int <- counted && length(curves$rows) == 1 && type != "cumhaz"
  if (!counted && (risk.table || conf.int || mark.time)) {
    fail("Only observed Kaplan-Meier and Aalen-Johansen curves have risk.table, conf.int and mark.time.")
  }
  points <- do.call(rbind, unname(lines))
  if (conf.int && is.null(points$upper)) fail("The cumulative hazard is drawn without conf.int.")
  heights <- c(points$value, if (conf.int) points$upper)
  top <- if (type == "survival") 1 else max(0, heights[is.finite(heights)])
  # Room for the legend.
  if (type %in% c("hazard", "incidence")) top <- min(1.25 * top, if (type == "incidence") 1)
  if (risk.table) {
    margins <- graphics::par("mar")
    on.exit(restore_margins(margins))
    labels <- max(graphics::strwidth(curves$rows, "inches", cex = 0.85)) / graphics::par("csi")
    graphics::par(mar = pmax(margins, c(length(curves$rows) + 5.5, min(labels + 1.5, 12), 0, 0)))
  }
  if (length(curves$states) == 1 && nzchar(curves$states)) label <- paste0(label, ": ", curves$states)
  empty_plot(list(xlim = c(0, max(points$time)), ylim = c(0, top), ylab = label), ...)
  if (risk.table) draw_risk_table(x, curves$rows, style$col, min(points$time), xscale)
  for (i in seq_along(lines)) {
    if (conf.int) draw_band(lines[[i]], style$col[i])
    graphics::lines(lines[[i]][1:2], type = "s", col = style$col[i], lty = style$lty[i], lwd = style$lwd[i])
    if (mark.time) graphics::points(lines[[i]][lines[[i]]$censored, 1:2], pch = 3, cex = 0.7, col = style$col[i])
  }
  if (is.null(legend)) {
    corner <- switch(type, survival = "bottomleft", hazard = "topright", probability = "right", "topleft")
    late <- points$value[points$time >= max(points$time) / 2]
    if (type == "survival" && all(late < 0.7, na.rm = TRUE)) corner <- "topright"
    legend <- if (length(lines) %in% 2:8) corner else FALSE
  }
  if (!isFALSE(legend)) do.call(graphics::legend, c(list(legend, legend = names(lines), bty = "n"), style))
  invisible(lines)
}

# With several subjects or groups and several states, colour tells the first and dashes the second.
line_styles <- function(curves, col, lty, lwd) {
  rows <- length(curves$rows)
  both <- rows > 1 && length(curves$states) > 1
  palette <- grDevices::palette.colors(9)[c(6, 7, 4, 8, 2, 3, 1, 9)]
  if (is.null(col)) col <- if (both) rep_len(palette, rows) else palette
  if (is.null(lty)) lty <- if (both) rep(seq_along(curves$states), each = rows) else 1
  lapply(list(col = col, lty = lty, lwd = lwd), rep_len, length(curves$lines))
}

one_minus <- function(line) {
  line$value <- 1 - line$value
  if (!is.null(line$upper)) line[c("lower", "upper")] <- 1 - line[c("upper", "lower")]
  line
}

draw_band <- function(line, col) {
  known <- line[is.finite(line$lower + line$upper), ]
  times <- rep(known$time, each = 2)[-1]
  limit <- function(values) utils::head(rep(values, each = 2), -1)
  graphics::polygon(
    c(times, rev(times)), c(limit(known$lower), rev(limit(known$upper))),
    col = grDevices::adjustcolor(col, 0.15), border = NA
  )
}

CURVE_LABELS <- c(
  survival = "Survival", cumhaz = "Cumulative hazard", hazard = "Hazard",
  incidence = "Cumulative incidence", probability = "Probability of the state"
)

draw_risk_table <- function(fit, labels, col, start, xscale) {
  times <- Filter(function(time) time >= start, graphics::axTicks(1))
  at_risk <- matrix(fit$risk_table(as.list(times * xscale))$at_risk, length(times))
  left <- graphics::grconvertX(graphics::par("plt")[1] - 0.03, "nfc")
  below <- function(text, line, at, ...) {
    graphics::mtext(text, 1, line, at = at, cex = 0.85 * graphics::par("cex"), ...)
  }
  title <- if (identical(fit$weight_type, "sampling")) "Weighted number at risk" else "Number at risk"
  below(title, 4, graphics::grconvertX(0, "npc"), adj = 0, font = 2)
  for (i in seq_along(labels)) {
    if (length(labels) > 1) below(labels[i], 4 + i, left, adj = 1, col = col[i])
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

print.hazreg_figure <- function(x, ...) plot(x)

plot.hazreg_result <- function(x, ...) {
  if (!offers(x, "plot")) return(NextMethod())
  plot(source_of(x), ...)
  invisible(x)
}

# The curves of survfit, each to the end of its group's follow-up. NULL if they are not meant.
observed_curves <- function(fit, type, cause) {
  if (!has_member(fit, "groups") || !has_member(fit, "predict")) return(NULL)
  start <- max(0, fit$options$start_time)
  table <- fit$table()
  if (has_member(fit, "causes")) {
    if (!type %in% c("incidence", "probability")) return(NULL)
    states <- if (!is.null(cause)) as.character(cause) else if (type == "incidence") fit$causes else fit$states
    if (!all(states %in% fit$states)) fail("cause must be among ", toString(fit$states), ".")
    if (type == "incidence" && any(states %in% passing_states(fit))) return(NULL)
    steps <- fit$risk_table(as.list(sort(unique(table$time))))
    steps$censored <- steps$censored > stats::ave(steps$censored, group_of(steps), FUN = function(n) c(0, n[-length(n)]))
    key <- function(rows) paste(group_of(rows), match(rows$time, steps$time))
    table$censored <- steps$censored[match(key(table), key(steps))]
    table <- rbind(cbind(fit$table(list(start)), censored = FALSE), table)
    table$value <- table$probability
  } else {
    if (!is.null(cause) || !type %in% intersect(c("survival", "cumhaz"), names(table))) return(NULL)
    states <- table$state <- ""
    table$value <- table[[type]]
    if (type == "cumhaz") table[c("lower", "upper")] <- NULL
    first <- table[!duplicated(group_of(table)), ]
    first[intersect(c("value", "lower", "upper"), names(table))] <- as.double(type == "survival")
    first$time <- start
    if (!is.null(table$censored)) first$censored <- 0
    table <- rbind(first, table)
  }
  rows <- unique(group_of(table))
  if (!is.null(table$censored)) table$censored <- table$censored > 0
  columns <- intersect(c("time", "value", "lower", "upper", "censored"), names(table))
  lines <- split(table[columns], list(factor(group_of(table), rows), factor(table$state, states)))
  curve_set(lapply(lines, `rownames<-`, NULL), rows, states)
}

# Those that are entered and left again, so that their probability is not an incidence.
passing_states <- function(fit) if (has_member(fit, "causes")) intersect(fit$causes, fit$transitions$from)

group_of <- function(table) if (is.null(table$group)) rep("all", nrow(table)) else as.character(table$group)

predicted_curves <- function(fit, newdata, type, cause) {
  curves <- python("curves", list(fit, newdata, type, cause))
  line <- function(i) data.frame(time = curves$time, value = curves$values[, i])
  curve_set(lapply(seq_len(ncol(curves$values)), line), curves$rows, curves$states)
}

# `lines` run through the rows for each state in turn. Their names say only what tells them apart.
curve_set <- function(lines, rows, states) {
  names(lines) <- if (length(states) == 1) {
    rows
  } else if (length(rows) == 1) {
    states
  } else {
    outer(rows, states, paste, sep = ", ")
  }
  list(lines = lines, rows = rows, states = states)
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
