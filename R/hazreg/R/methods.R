print.hazreg_fit <- function(x, ...) {
  print(summary(x))
  invisible(x)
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

predict.hazreg_fit <- function(object, newdata = NULL, type = "survival", times = NULL, p = NULL, ...) {
  refuse_arguments(...)
  needs <- c(
    survival = "times", cumhaz = "times", hazard = "times", density = "times", rmst = "times",
    quantile = "p", median = "", mean = "", score = ""
  )
  if (!isTRUE(type %in% names(needs))) fail("type must be one of ", toString(names(needs)), ".")
  given <- Filter(Negate(is.null), list(times = times, p = p))
  if (paste(names(given), collapse = " ") != needs[[type]]) {
    wanted <- if (nzchar(needs[[type]])) paste(needs[[type]], "alone") else "neither"
    fail("Of times and p, type = \"", type, "\" needs ", wanted, ".")
  }
  at <- lapply(unname(given), function(values) as.list(unname(without_unit(values))))
  values <- python("predict", c(list(object, newdata, type), at))
  if (is.data.frame(values)) as.matrix(values, rownames.force = TRUE) else values
}

has_member <- function(object, name) name %in% python("members", list(object))

coefficient_model <- function(fit) {
  if (!has_member(fit, "params")) fail("This ", fit$model_name, " model has no coefficients.")
  fit
}

refuse_arguments <- function(...) {
  if (...length()) fail("Unused arguments: ", toString(...names()), ".")
}
