print.hazreg_fit <- function(x, ...) {
  print(x$summary())
  invisible(x)
}

summary.hazreg_fit <- function(object, ..., times = NULL, conf.int = NULL) {
  given <- c(list(...), if (!is.null(conf.int)) list(alpha = 1 - conf.int))
  if (!is.null(times)) {
    if (!has_member(object, "groups")) fail("For a regression model at some times, use predict().")
    return(do.call(object$table, c(list(as.list(times)), given)))
  }
  result <- do.call(object$summary, given)
  if (python("has_coefficients", list(object))) {
    result[["coefficients"]] <- table <- as_matrix(python("summary", list(object)))
    if ("exp(coef)" %in% colnames(table)) {
      level <- if (is.null(given[["alpha"]])) 0.95 else 1 - given[["alpha"]]
      ratios <- exp(cbind(table[, 1, drop = FALSE], -table[, 1], confint(object, level = level)))
      level <- sub("^0", "", format(level, nsmall = 2))
      colnames(ratios) <- c("exp(coef)", "exp(-coef)", paste(c("lower", "upper"), level))
      result[["conf.int"]] <- ratios
    }
  }
  structure(result, class = c("hazreg_summary", class(result)))
}

`$.hazreg_summary` <- function(x, name) if (name %in% names(x)) x[[name]] else NextMethod()

`[.hazreg_fit` <- function(x, i) python("transition", list(x, i))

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
  table <- python("tidy", list(x, if (conf.int) 1 - conf.level))
  table <- data.frame(term = rownames(table), table, row.names = NULL)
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
  if (has_member(x, "concordance")) {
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

residuals.hazreg_fit <- function(object, ...) {
  if (has_member(object, "fits")) fail("Ask for those of one transition, as in residuals(fit[1]).")
  values <- having(object, "residuals", "residuals")$residuals(...)
  if (is.data.frame(values)) as_matrix(values) else values
}

quantile.hazreg_fit <- function(x, probs = c(0.25, 0.5, 0.75), ...) {
  having(x, "quantile", 'quantiles of its own. Use predict(fit, newdata, "quantile", p = )')$quantile(as.list(probs), ...)
}

formula.hazreg_fit <- function(x, ...) {
  if (inherits(x[["formula"]], "formula")) return(x[["formula"]])
  structure(str2lang(x$formula), class = "formula", .Environment = parent.frame())
}

coef.hazreg_fit <- function(object, ...) python("coef", list(object))

vcov.hazreg_fit <- function(object, complete = TRUE, ...) {
  refuse_arguments(...)
  kept <- complete | !is.na(coef(object))
  as_matrix(python("vcov", list(object)))[kept, kept, drop = FALSE]
}

confint.hazreg_fit <- function(object, parm, level = 0.95, ...) {
  refuse_arguments(...)
  limits <- as_matrix(python("tidy", list(object, 1 - level))[c("conf.low", "conf.high")])
  colnames(limits) <- paste(format(50 * (1 + c(-level, level)), trim = TRUE, digits = 3), "%")
  if (missing(parm)) limits else limits[parm, , drop = FALSE]
}

logLik.hazreg_fit <- function(object, ...) {
  found <- python("logLik", list(object))
  structure(found$value, df = found$df, nobs = signif(found$nobs, 9), class = "logLik")
}

nobs.hazreg_fit <- function(object, ...) object$nobs

predict.hazreg_fit <- function(object, newdata = NULL, type = NULL, times = NULL, p = NULL,
                               cause = NULL, ...) {
  refuse_arguments(...)
  if (is.null(type)) type <- default_type(object)
  needs <- c(
    survival = "times", cumhaz = "times", hazard = "times", density = "times", rmst = "times",
    incidence = "times", probability = "times",
    quantile = "p", median = "", mean = "", score = "", lp = "", risk = ""
  )
  if (!isTRUE(type %in% names(needs))) fail("type must be one of ", toString(names(needs)), ".")
  given <- Filter(Negate(is.null), list(times = times, p = p))
  if (paste(names(given), collapse = " ") != needs[[type]]) {
    wanted <- if (nzchar(needs[[type]])) paste(needs[[type]], "alone") else "neither"
    fail("Of times and p, type = \"", type, "\" needs ", wanted, ".")
  }
  at <- lapply(unname(given), function(values) as.list(unname(without_unit(values))))
  values <- python("predict", c(list(object, newdata, type, cause), at))
  if (is.data.frame(values)) return(as_matrix(values))
  if (is.list(values)) simplify2array(lapply(values, as_matrix), except = NULL) else values
}

default_type <- function(fit) if (has_member(fit, "causes")) "incidence" else "survival"

has_member <- function(object, name) name %in% python("members", list(object))

having <- function(fit, member, what) {
  if (!has_member(fit, member)) fail("This ", fit$model_name, " model has no ", what, ".")
  fit
}

refuse_arguments <- function(...) {
  if (...length()) fail("Unused arguments: ", toString(...names()), ".")
}
