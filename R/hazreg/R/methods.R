print.hazreg_fit <- function(x, ...) {
  print(x$summary())
  invisible(x)
}

summary.hazreg_fit <- function(object, ..., times = NULL, conf.int = NULL) {
  if (!is.null(times)) {
    if (!has_member(object, "groups")) fail("For a regression model at some times, use predict().")
    given <- c(list(...), if (!is.null(conf.int)) list(alpha = 1 - conf.int))
    return(do.call(object$table, c(list(as.list(without_unit(times))), given)))
  }
  found <- python("summary", list(object, conf.int, ...))
  structure(c(unclass(found[[1]]), found[-1], list(fit = object)), class = c("hazreg_summary", "hazreg_object"))
}

# Beside the parts of Python's summary, there are those of survival's.
`$.hazreg_summary` <- function(x, name) {
  if (name %in% names(x)) return(x[[name]])
  fit <- x[["fit"]]
  if (name %in% names(GLOBAL_TESTS)) return(global_tests(fit)[[name]])
  switch(name,
    n = fit$nobs,
    nevent = fit$n_events,
    concordance = if (has_concordance(fit)) stats::setNames(unlist(fit$concordance), c("C", "se(C)")),
    NextMethod()
  )
}

# With tt(), that of a score which is fixed in time would not be survival's.
has_concordance <- function(fit) has_member(fit, "concordance") && fit$is_proportional

GLOBAL_TESTS <- c(logtest = "Likelihood ratio", sctest = "Score (log-rank)", waldtest = "Wald", robscore = "Robust score")

global_tests <- function(fit) {
  if (!has_member(fit, "global_tests")) return(list())
  tests <- as_matrix(fit$global_tests())
  known <- GLOBAL_TESTS[GLOBAL_TESTS %in% rownames(tests)]
  lapply(known, function(test) stats::setNames(tests[test, ], c("test", "df", "pvalue")))
}

`[.hazreg_fit` <- function(x, i) {
  part <- python("transition", list(x, i))
  part[["na.action"]] <- x[["na.action"]]
  part
}

as_matrix <- function(table) as.matrix(table, rownames.force = TRUE)

tidy.hazreg_fit <- function(x, exponentiate = FALSE, conf.int = FALSE, conf.level = 0.95, ...) {
  refuse_arguments(...)
  if (has_member(x, "groups")) {
    table <- if (has_member(x, "risk_table")) x$table(alpha = 1 - conf.level) else as.data.frame(x)
    spelt <- BROOM_NAMES
    if (has_member(x, "causes")) spelt[["probability"]] <- "estimate"
    known <- names(table) %in% names(spelt)
    names(table)[known] <- spelt[names(table)[known]]
    return(table)
  }
  table <- python("tidy", list(x, if (conf.int) conf.level))
  table <- data.frame(term = as.character(rownames(table)), table, row.names = NULL)
  scaled <- exponentiate & names(table) %in% c("estimate", "conf.low", "conf.high")
  table[scaled] <- lapply(table[scaled], exp)
  table
}

as.data.frame.hazreg_fit <- function(x, ...) {
  if (python("has_coefficients", list(x))) tidy.hazreg_fit(x) else NextMethod()
}

BROOM_NAMES <- c(
  group = "strata", at_risk = "n.risk", events = "n.event", censored = "n.censor",
  survival = "estimate", se = "std.error", lower = "conf.low", upper = "conf.high"
)

glance.hazreg_fit <- function(x, ...) {
  refuse_arguments(...)
  members <- c(
    nobs = "nobs", nevent = "n_events", logLik = "llf", AIC = "aic", BIC = "bic",
    statistic = "statistic", df = "df", df = "df_model", p.value = "pvalue", lambda = "chosen_lambda"
  )
  present <- members[members %in% python("members", list(x))]
  values <- lapply(present, function(name) python("member", list(x, name)))
  tests <- global_tests(x)
  suffixes <- c(logtest = "log", sctest = "sc", waldtest = "wald", robscore = "robust")
  for (test in names(tests)) {
    values[paste0(c("statistic.", "p.value."), suffixes[[test]])] <- tests[[test]][c("test", "pvalue")]
  }
  if (has_concordance(x)) {
    values[c("concordance", "std.error.concordance")] <- x$concordance[c("estimate", "se")]
  }
  list2DF(values)
}

anova.hazreg_fit <- function(object, ..., test = NULL) {
  if (is.null(test)) test <- if (has_member(object, "anova") || ...length()) "Chisq" else "Wald"
  if (match.arg(test, c("Chisq", "LRT", "Wald")) == "Wald") {
    if (...length()) fail("Wald tests are of the terms of one model.")
    table <- having(object, "wald_test_terms", "analysis of variance. See its summary")$wald_test_terms()
    heading <- "Wald tests of each term, given all the others\n"
  } else {
    table <- having(object, "anova", "likelihood ratio tests")$anova(...)
    heading <- "Likelihood ratio tests\n"
  }
  spelt <- c(chi2 = "Chisq", df = "Df", "P>chi2" = "Pr(>Chi)", "P>F" = "Pr(>F)")
  known <- names(table) %in% names(spelt)
  names(table)[known] <- spelt[names(table)[known]]
  # R takes the last column for the p-value.
  table <- table[order(startsWith(names(table), "Pr("))]
  structure(table, heading = heading, class = c("anova", "data.frame"))
}

residuals.hazreg_fit <- function(object, type = NULL, ...) {
  if (has_member(object, "fits")) fail("Ask for those of one transition, as in residuals(fit[1]).")
  if (identical(type, "partial") && object$model_name == "coxph") {
    return(stats::predict(object, type = "terms") + stats::residuals(object, "martingale", ...))
  }
  found <- python("residuals", c(list(having(object, "residuals", "residuals")), type, list(...)))
  values <- if (is.data.frame(found$values)) as_matrix(found$values) else found$values
  if (!found$by_event) return(by_na_action(values, object))
  structure(values[, , drop = ncol(values) == 1], strata = if (!is.null(found$strata)) c(table(found$strata)))
}

# Values of the training rows leave out those that were dropped, or with na.exclude have NA there.
by_na_action <- function(values, fit) {
  if (fit$n_dropped == 0) return(values)
  complete <- python("complete", list(fit))
  action <- if (is.null(fit[["na.action"]])) name_of_action(getOption("na.action")) else fit[["na.action"]]
  rows <- if (NROW(values) == length(complete)) seq_along(complete) else cumsum(complete)
  rows <- stats::setNames(replace(rows, !complete, NA), names(complete))
  if (action != "na.exclude") rows <- rows[complete]
  if (is.matrix(values)) `rownames<-`(values[rows, , drop = FALSE], names(rows)) else stats::setNames(values[rows], names(rows))
}

median.hazreg_fit <- function(x, na.rm = FALSE, ...) quantile(x, 0.5, ...)

quantile.hazreg_fit <- function(x, probs = c(0.25, 0.5, 0.75), ...) {
  having(x, "quantile", 'quantiles of its own. Use predict(fit, newdata, "quantile", p = )')$quantile(as.list(probs), ...)
}

formula.hazreg_fit <- function(x, ...) {
  written <- x[["formula"]]
  if (inherits(written, "formula") && !"." %in% all.vars(written)) return(written)
  where <- if (inherits(written, "formula")) environment(written) else parent.frame()
  structure(str2lang(x$formula), class = "formula", .Environment = where)
}

terms.hazreg_fit <- function(x, ...) stats::terms(formula(x), specials = c("strata", "cluster", "tt"))

model.matrix.hazreg_fit <- function(object, data = NULL, ...) {
  refuse_arguments(...)
  as_matrix(python("design", list(object, data)))
}

coef.hazreg_fit <- function(object, ...) {
  estimates <- python("coef", list(object))
  stats::setNames(c(estimates), rownames(estimates))
}

vcov.hazreg_fit <- function(object, complete = TRUE, ...) {
  refuse_arguments(...)
  kept <- complete | !is.na(coef(object))
  python("vcov", list(object))[kept, kept, drop = FALSE]
}

confint.hazreg_fit <- function(object, parm, level = 0.95, ...) {
  refuse_arguments(...)
  limits <- python("tidy", list(object, level))[, c("conf.low", "conf.high"), drop = FALSE]
  colnames(limits) <- paste(format(50 * (1 + c(-level, level)), trim = TRUE, digits = 3), "%")
  if (missing(parm)) limits else limits[parm, , drop = FALSE]
}

logLik.hazreg_fit <- function(object, ...) {
  found <- python("logLik", list(object))
  structure(found$value, df = found$df, nobs = signif(found$nobs, 9), class = "logLik")
}

# These two are what drop1(), add1() and step() need.
extractAIC.hazreg_fit <- function(fit, scale, k = 2, ...) c(attr(logLik(fit), "df"), stats::AIC(fit, k = k))

deviance.hazreg_fit <- function(object, ...) -2 * c(logLik(object))

nobs.hazreg_fit <- function(object, ...) object$nobs

has_member <- function(object, name) name %in% python("members", list(object))

having <- function(fit, member, what) {
  if (!has_member(fit, member)) fail("This ", fit$model_name, " model has no ", what, ".")
  fit
}

refuse_arguments <- function(...) {
  if (...length()) fail("Unused arguments: ", toString(...names()), ".")
}
