hz_fit <- function(model, formula, data, ...) {
  fit_model(model, formula, data, match.call(), parent.frame(), ...)
}

front_end <- function(model) {
  function(formula, data, ...) fit_model(model, formula, data, match.call(), parent.frame(), ...)
}

hz_hare <- front_end("hare")
hz_coxph <- front_end("coxph")
hz_survfit <- front_end("survfit")
hz_survdiff <- front_end("survdiff")
hz_rsf <- front_end("rsf")
hz_dse <- front_end("dse")
hz_deepsurv <- front_end("deepsurv")
hz_deephit <- front_end("deephit")
hz_coxnet <- front_end("coxnet")
hz_finegray <- front_end("finegray")
hz_survreg <- front_end("survreg")
hz_flexsurvreg <- front_end("flexsurvreg")
hz_flexsurvspline <- front_end("flexsurvspline")

fit_model <- function(.model, .formula, .data, .call, .caller, ..., na.action = getOption("na.action")) {
  where <- if (inherits(.formula, "formula")) environment(.formula) else .caller
  if (missing(.data)) .data <- no_columns(.formula)
  imputed <- if (is.list(.data) && offers(.data, "fit")) .data
  if (!is.null(imputed)) .data <- imputed[[1]]
  if (!is.data.frame(.data)) fail("data must be a data frame, not ", class(.data)[1], ".")
  found <- with_outside_variables(.formula, .data, add_columns = is.null(imputed))
  .data <- found$data
  coded <- names(Filter(function(column) !is.null(attr(column, "contrasts")), .data))
  if (inherits(.formula, "formula") && !"." %in% all.vars(.formula)) {
    coded <- intersect(coded, all.vars(.formula))
  }
  if (length(coded)) {
    fail(
      coded[1], " has a contrasts attribute, which hazreg cannot follow. Remove it, and put the ",
      "contrasts in the formula, as in C(", coded[1], ", contr.sum)."
    )
  }
  given <- keywords(.data, where, ...)
  na.action <- name_of_action(na.action)
  if (na.action == "na.fail" && is.null(given[["missing"]])) given$missing <- "raise"
  for (table in imputed[-1]) require_same_rows(given, by_row(table, where, ...))
  if (!is.null(given[["tt"]])) given$tt <- time_transform(given$tt)
  sent <- if (is.null(imputed)) used_columns(.data, found$formula, given) else imputed
  fit <- python("fit", c(list(.model, found$formula, sent), given))
  # For update(), and for analyses that name a column which the fit did not use.
  fit[c("call", "formula", "data")] <- list(.call, found$written, if (is.null(imputed)) .data)
  fit[["na.action"]] <- na.action
  fit
}

name_of_action <- function(na.action) {
  for (name in c("na.omit", "na.exclude", "na.fail")) {
    if (identical(na.action, name) || identical(na.action, getExportedValue("stats", name))) return(name)
  }
  if (is.null(na.action)) "na.fail" else fail("na.action must be na.omit, na.exclude or na.fail.")
}

require_same_rows <- function(first, other) {
  for (name in names(other)) {
    if (!is.function(other[[name]]) && !identical(first[[name]], other[[name]])) {
      fail(name, " differs between the imputed tables. Fit each table, and pool the fits.")
    }
  }
}

# A function that is one expression in x and t goes as text, which is quicker and can be saved.
time_transform <- function(tt) {
  if (is.list(tt)) return(lapply(tt, time_transform))
  if (!is.function(tt) || is.primitive(tt) || length(formals(tt)) < 2) return(tt)
  body <- body(tt)
  while (is.call(body) && identical(body[[1]], quote(`{`)) && length(body) == 2) body <- body[[2]]
  arguments <- names(formals(tt))
  called <- setdiff(all.names(body), all.vars(body))
  is_base <- function(name) identical(get0(name, environment(tt), "function"), get0(name, baseenv()))
  others <- setdiff(all.vars(body), arguments[1:2])
  constants <- lapply(stats::setNames(nm = others), get0, environment(tt))
  is_number <- function(value) is.numeric(value) && length(value) == 1
  if (any(others %in% arguments) || !all(vapply(constants, is_number, NA), vapply(called, is_base, NA))) {
    return(tt)
  }
  renamed <- c(stats::setNames(list(quote(x), quote(t)), arguments[1:2]), lapply(constants, as.vector))
  text <- formula_text(do.call(substitute, list(body, renamed)))
  x <- c(-2.5, 0, 1, 63.7)
  times <- c(0.3, 1, 7.5, 1234)
  expected <- tryCatch(suppressWarnings(tt(rep(x, 4), rep(times, each = 4))), error = function(e) NULL)
  same <- length(expected) == 16 && python("transforms", list(text, x, times, as.double(expected)))
  if (same) text else tt
}

# Wide tables are slow to send. All is sent unless it is plain which columns are meant.
used_columns <- function(data, formula, given) {
  if (!inherits(formula, "formula") || "Q" %in% all.names(formula)) return(data)
  named <- c(all.vars(formula), unlist(Filter(is.character, given[names(given) %in% BY_ROW])))
  if (anyDuplicated(names(data)) || "." %in% named || !all(named %in% names(data))) return(data)
  structure(
    .subset(data, names(data) %in% named),
    row.names = .row_names_info(data, 0L), class = "data.frame"
  )
}

BY_ROW <- c("weights", "subset", "cluster", "id", "istate")

# These map variables to values, so c(age = 0) will do for list(age = 0).
BY_NAME <- c("at", "fixed", "labels", "levels", "per", "penalty_factor", "penalty.factor")

# The arguments in `...`. Those with a value for each row are looked up in the data first.
keywords <- function(.data, .where, ...) {
  values <- stats::setNames(vector("list", ...length()), ...names())
  for (i in seq_along(values)) {
    name <- names(values)[i]
    if (isTRUE(name %in% BY_ROW)) next
    values[i] <- list(if (isTRUE(name %in% BY_NAME)) as_profile(...elt(i)) else ...elt(i))
  }
  rows <- by_row(.data, .where, ...)
  values[names(rows)] <- rows
  values
}

by_row <- function(.data, .where, ...) {
  expressions <- as.list(substitute(list(...)))[-1]
  expressions <- expressions[names(expressions) %in% BY_ROW]
  Map(function(name, expression) row_values(name, expression, .data, .where), names(expressions), expressions)
}

as_profile <- function(x) if (is.atomic(x) && !is.null(names(x))) as.list(x) else x

row_values <- function(name, expression, data, where) {
  is_column <- is.name(expression) && as.character(expression) %in% names(data)
  # By name, so that the fit finds the same column in other data.
  if (is_column && name != "subset") return(as.character(expression))
  values <- tryCatch(eval(expression, data, where), error = function(e) {
    fail("In ", name, ": ", conditionMessage(e))
  })
  if (is.null(values) || (is.character(values) && length(values) == 1)) return(values)
  if (name %in% c("id", "weights", "cluster") && isFALSE(values)) return(FALSE)
  # Estimated weights go as the object that knows how, and imputed tables may each have their own.
  if (name == "weights" && (is.function(values) || !is.null(source_of(values)))) return(values)
  if (!is.atomic(values)) fail(name, " must have a value for each row, not be a ", class(values)[1], ".")
  if (name == "subset" && !is.null(data)) values <- as_mask(values, nrow(data))
  column <- as_column(values)
  used <- all.vars(expression)
  if (name == "subset" && length(used) && all(used %in% names(data))) {
    text <- formula_text(expression)
    if (python("chooses", list(text, as.data.frame(data)[used], column))) return(text)
  }
  column
}

as_column <- function(values) structure(list(values = values), class = "hazreg_column")

as_mask <- function(subset, rows) {
  if (is.logical(subset) && length(subset) == 1) return(rep(subset, rows))
  if (!is.numeric(subset)) return(subset)
  chosen <- seq_len(rows)[subset]
  if (anyNA(chosen) || anyDuplicated(chosen)) {
    fail("subset has row numbers that repeat or are not in the data. Pass data[rows, ] instead.")
  }
  seq_len(rows) %in% chosen
}

hz_call <- function(.name, ...) analyse(.name, parent.frame(), ...)

# Keywords with a value for each row are looked up in the first data frame among the arguments, or
# else in the data of the first fit.
analyse <- function(.name, .where, ...) {
  per_row <- seq_len(...length()) %in% which(...names() %in% BY_ROW)
  others <- lapply(which(!per_row), function(i) ...elt(i))
  if (identical(.name, "explain")) { # Its keywords describe the background, not the rows explained.
    others <- c(others[...names()[!per_row] %in% "background"], Filter(Negate(is.data.frame), others))
  }
  data <- Find(is.data.frame, others)
  fitted <- if (is.null(data)) first_fit(others)[["data"]]
  given <- keywords(if (is.null(data)) fitted else data, .where, ...)
  # Python holds only the columns that the fit used, so any other goes by its values.
  for (i in which(per_row)) {
    if (is.character(given[[i]]) && given[[i]] %in% names(fitted)) {
      given[[i]] <- as_column(fitted[[given[[i]]]])
    }
  }
  if (identical(.name, "subgroups") && !is.null(fitted)) given$data <- fitted
  python("export", c(list(.name), given))
}

first_fit <- function(x) {
  if (inherits(x, "hazreg_fit")) return(x)
  if (is.list(x) && !is.object(x)) Find(Negate(is.null), lapply(x, first_fit))
}

hz_crosscheck <- function(fit, ...) hz_call("crosscheck", fit, ...)

hz_evaluate <- function(fit, newdata = NULL, ...) analyse("evaluate", parent.frame(), fit, newdata, ...)

hz_hazard_ratio <- function(fit, exposed, reference, times = NULL, at = NULL, ...) {
  table <- analyse(
    "hazard_ratio", parent.frame(), fit, as_profile(exposed), as_profile(reference), times,
    at = at, ...
  )
  structure(table, class = c("hazreg_hazard_ratio", class(table)))
}

hz_save <- function(fit, path) {
  if (!inherits(fit, "hazreg_fit")) fail("hz_save needs a fitted model, not ", class(fit)[1], ".")
  fit$save(path.expand(path))
  invisible(fit)
}

hz_load <- function(path, ...) hz_call("load", path.expand(path), ...)
