# hazreg reads every variable of a formula from the data. R also looks in the formula's environment.

# The `formula` and `data` to send, and the formula as `written`, for update(). A variable with a
# value for each row becomes a column, and any other is written into the formula.
with_outside_variables <- function(formula, data, add_columns) {
  found <- list(formula = formula, written = formula, data = data)
  if (!inherits(formula, "formula")) return(found)
  outside <- setdiff(all.vars(formula), c(names(data), ".", "T", "F", "pi"))
  values <- Filter(is_data, lapply(stats::setNames(nm = outside), get0, environment(formula)))
  per_row <- vapply(values, NROW, 0) == nrow(data)
  columns <- if (add_columns) values[per_row]
  outcome <- if (length(formula) == 3 && is.name(formula[[2]])) as.character(formula[[2]])
  outcome <- if (add_columns && length(outcome)) c(data, columns)[[outcome]]
  if (length(columns) || inherits(outcome, "Surv")) {
    # The dot stands for the columns that the data have now.
    if ("." %in% all.vars(formula)) formula <- found$written <- stats::formula(stats::terms(formula, data = data))
    for (name in names(columns)) found$data[[name]] <- columns[[name]]
  }
  if (inherits(outcome, "Surv")) {
    parts <- surv_parts(outcome)
    names(parts) <- utils::tail(make.unique(c(names(found$data), paste0(formula[[2]], ".", names(parts)))), length(parts))
    found$data[names(parts)] <- parts
    type <- if (attr(outcome, "type") %in% c("left", "interval")) list(type = attr(outcome, "type"))
    formula[[2]] <- as.call(c(quote(Surv), lapply(names(parts), as.name), type))
  }
  constants <- lapply(values[!per_row], as_constant)
  found$formula <- if (length(constants)) with_constants(formula, constants) else formula
  found
}

is_data <- function(value) is.atomic(value) && length(value) > 0

# A model that is given no data takes as many rows as its outcome has.
no_columns <- function(formula) {
  if (!inherits(formula, "formula")) fail("A formula that is given as text needs data.")
  values <- lapply(all.vars(formula[[2]]), get0, environment(formula))
  list2DF(nrow = max(0, vapply(Filter(is_data, values), NROW, 0)))
}

surv_parts <- function(outcome) {
  parts <- as.list(as.data.frame(unclass(outcome)[, , drop = FALSE]))
  states <- attr(outcome, "states")
  if (length(states)) {
    censored <- c(attr(outcome, "inputAttributes")$event$levels, "censor")[1]
    parts$status <- factor(parts$status, 0:length(states), c(censored, states))
  }
  parts
}

as_constant <- function(value) {
  if (inherits(value, "Date")) return(call("as.Date", format(unname(value))))
  if (inherits(value, "POSIXt")) fail("A time of day in a formula must be a column of the data.")
  value <- as.vector(without_unit(value))
  # As text, -2^x would be read as -(2^x).
  if (is.numeric(value) && isTRUE(value < 0)) call("(", value) else value
}

# Unlike substitute(), this leaves alone a function that has the name of a variable.
with_constants <- function(expression, constants) {
  if (is.name(expression) && as.character(expression) %in% names(constants)) {
    return(constants[[as.character(expression)]])
  }
  for (i in seq_along(if (is.call(expression)) expression)[-1]) {
    if (is.language(expression[[i]])) expression[[i]] <- with_constants(expression[[i]], constants)
  }
  expression
}
