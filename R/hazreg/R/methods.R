print.hazreg_fit <- function(x, ...) {
  print(summary(x))
  invisible(x)
}

summary.hazreg_fit <- function(object, ...) {
  result <- object$summary(...)
  if (has_member(object, "params")) {
    table <- wald_table(object)
    colnames(table) <- c("coef", "se(coef)", "z", "Pr(>|z|)")
    if (object$is_linear) {
      alpha <- if (is.null(list(...)[["alpha"]])) 0.05 else list(...)[["alpha"]]
      ratios <- exp(cbind(table[, 1, drop = FALSE], -table[, 1], confint(object, level = 1 - alpha)))
      level <- sub("^0", "", format(1 - alpha, nsmall = 2))
      colnames(ratios) <- c("exp(coef)", "exp(-coef)", paste(c("lower", "upper"), level))
      result[["conf.int"]] <- ratios
      table <- cbind(table[, 1, drop = FALSE], ratios[, 1, drop = FALSE], table[, -1, drop = FALSE])
    }
    result[["coefficients"]] <- table
  }
  structure(result, class = c("hazreg_summary", class(result)))
}

`$.hazreg_summary` <- function(x, name) if (name %in% names(x)) x[[name]] else NextMethod()

wald_table <- function(fit) {
  cbind(estimate = coef(fit), std.error = fit$bse, statistic = fit$tvalues, p.value = fit$pvalues)
}

tidy.hazreg_fit <- function(x, exponentiate = FALSE, conf.int = FALSE, conf.level = 0.95, ...) {
  refuse_arguments(...)
  if (has_member(x, "risk_table")) {
    table <- x$table(alpha = 1 - conf.level)
    known <- names(table) %in% names(BROOM_NAMES)
    names(table)[known] <- BROOM_NAMES[names(table)[known]]
    return(table)
  }
  table <- data.frame(term = as.character(names(coef(x))), wald_table(x), row.names = NULL)
  if (conf.int) table[c("conf.low", "conf.high")] <- unname(confint(x, level = conf.level))
  scaled <- exponentiate & names(table) %in% c("estimate", "conf.low", "conf.high")
  table[scaled] <- lapply(table[scaled], exp)
  table
}

BROOM_NAMES <- c(
  group = "strata", at_risk = "n.risk", events = "n.event", censored = "n.censor",
  survival = "estimate", se = "std.error", lower = "conf.low", upper = "conf.high"
)

glance.hazreg_fit <- function(x, ...) {
  refuse_arguments(...)
  members <- c(
    nobs = "nobs", nevent = "n_events", logLik = "llf", AIC = "aic", BIC = "bic",
    statistic = "statistic", df = "df", p.value = "pvalue"
  )
  present <- members[members %in% python("members", list(x))]
  list2DF(lapply(present, function(name) python("member", list(x, name))))
}

anova.hazreg_fit <- function(object, ...) {
  table <- having(object, "anova", "likelihood ratio tests")$anova(...)
  names(table)[names(table) == "P>chi2"] <- "Pr(>Chi)"
  structure(table, heading = "Likelihood ratio tests\n", class = c("anova", "data.frame"))
}

residuals.hazreg_fit <- function(object, ...) {
  values <- having(object, "residuals", "residuals")$residuals(...)
  if (is.data.frame(values)) as.matrix(values, rownames.force = TRUE) else values
}

formula.hazreg_fit <- function(x, ...) {
  if (inherits(x[["formula"]], "formula")) return(x[["formula"]])
  structure(str2lang(x$formula), class = "formula", .Environment = parent.frame())
}

coef.hazreg_fit <- function(object, ...) coefficient_model(object)$params

vcov.hazreg_fit <- function(object, ...) {
  refuse_arguments(...)
  as.matrix(coefficient_model(object)$cov_params())
}

confint.hazreg_fit <- function(object, parm, level = 0.95, ...) {
  refuse_arguments(...)
  limits <- as.matrix(coefficient_model(object)$conf_int(1 - level))
  colnames(limits) <- paste(format(50 * (1 + c(-level, level)), trim = TRUE, digits = 3), "%")
  if (missing(parm)) limits else limits[parm, , drop = FALSE]
}

logLik.hazreg_fit <- function(object, ...) {
  value <- coefficient_model(object)$llf
  df <- as.double(sum(!is.na(object$params)))
  # The sample size in the model's own BIC: events for Cox, and subjects for HARE.
  size <- if (df > 0) signif(exp((object$bic - object$aic) / df + 2), 9) else nobs(object)
  structure(value, df = df, nobs = size, class = "logLik")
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
  as_matrix <- function(table) as.matrix(table, rownames.force = TRUE)
  if (is.data.frame(values)) return(as_matrix(values))
  if (is.list(values)) simplify2array(lapply(values, as_matrix), except = NULL) else values
}

default_type <- function(fit) if (has_member(fit, "causes")) "incidence" else "survival"

has_member <- function(object, name) name %in% python("members", list(object))

coefficient_model <- function(fit) having(fit, "params", "coefficients")

having <- function(fit, member, what) {
  if (!has_member(fit, member)) fail("This ", fit$model_name, " model has no ", what, ".")
  fit
}

refuse_arguments <- function(...) {
  if (...length()) fail("Unused arguments: ", toString(...names()), ".")
}
