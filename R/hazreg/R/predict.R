# What each type needs, of times and p.
PREDICTIONS <- c(
  survival = "times", cumhaz = "times", hazard = "times", density = "times", rmst = "times",
  incidence = "times", probability = "times", quantile = "p", median = "", mean = "", score = "",
  lp = "", risk = "", terms = "", response = "", expected = ""
)

predict.hazreg_fit <- function(object, newdata = NULL, type = NULL, times = NULL, p = NULL,
                               cause = NULL, se.fit = FALSE, reference = NULL, ...) {
  refuse_arguments(...)
  given <- Filter(Negate(is.null), list(times = times, p = p))
  if (is.null(type) && !length(given)) type <- switch(object$model_name, coxph = "lp", survreg = "response")
  if (is.null(type)) type <- default_type(object)
  if (!isTRUE(type %in% names(PREDICTIONS))) fail("type must be one of ", toString(names(PREDICTIONS)), ".")
  if (paste(names(given), collapse = " ") != PREDICTIONS[[type]]) {
    wanted <- if (nzchar(PREDICTIONS[[type]])) paste(PREDICTIONS[[type]], "alone") else "neither"
    fail("Of times and p, type = \"", type, "\" needs ", wanted, ".")
  }
  if (type %in% c("lp", "risk", "terms", "response", "expected")) {
    parts <- python("linear", list(object, newdata, type, cause, reference, se.fit))
    parts <- lapply(parts, function(values) if (is.data.frame(values)) as_matrix(values) else values)
    if (is.null(newdata)) parts <- lapply(parts, by_na_action, transition_of(object, cause))
    return(if (se.fit) parts else parts$fit)
  }
  if (se.fit || !is.null(reference)) {
    fail('se.fit and reference are for the linear predictor. For curves, use hz_call("confidence_bands", fit, newdata).')
  }
  at <- lapply(unname(given), function(values) as.list(unname(without_unit(values))))
  values <- python("predict", c(list(object, newdata, type, cause), at))
  if (is.data.frame(values)) return(as_matrix(values))
  if (is.list(values)) simplify2array(lapply(values, as_matrix), except = NULL) else values
}

transition_of <- function(fit, cause) if (!is.null(cause) && has_member(fit, "fits")) fit[as.character(cause)] else fit

default_type <- function(fit) if (has_member(fit, "causes")) "incidence" else "survival"
