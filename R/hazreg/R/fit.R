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

fit_model <- function(.model, .formula, .data, .call, .caller, ...) {
  if (!is.data.frame(.data)) fail("data must be a data frame, not ", class(.data)[1], ".")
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
  where <- if (inherits(.formula, "formula")) environment(.formula) else .caller
  given <- keywords(.data, where, ...)
  fit <- python("fit", c(list(.model, .formula, used_columns(.data, .formula, given)), given))
  # For update(), and for analyses that name a column which the fit did not use.
  fit[c("call", "formula", "data")] <- list(.call, .formula, .data)
  fit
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

BY_ROW <- c("weights", "subset", "cluster", "id")

# The arguments in `...`. Those with a value for each row are looked up in the data first.
keywords <- function(.data, .where, ...) {
  expressions <- as.list(substitute(list(...)))[-1]
  values <- stats::setNames(vector("list", length(expressions)), names(expressions))
  for (i in seq_along(values)) {
    name <- names(expressions)[i]
    by_row <- isTRUE(name %in% BY_ROW)
    values[i] <- list(if (by_row) row_values(name, expressions[[i]], .data, .where) else ...elt(i))
  }
  values
}

row_values <- function(name, expression, data, where) {
  is_column <- is.name(expression) && as.character(expression) %in% names(data)
  # By name, so that the fit finds the same column in other data.
  if (is_column && name != "subset") return(as.character(expression))
  values <- tryCatch(eval(expression, data, where), error = function(e) {
    fail("In ", name, ": ", conditionMessage(e))
  })
  if (is.null(values) || (is.character(values) && length(values) == 1)) return(values)
  if (name == "id" && isFALSE(values)) return(FALSE)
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
  by_row <- seq_len(...length()) %in% which(...names() %in% BY_ROW)
  others <- lapply(which(!by_row), function(i) ...elt(i))
  data <- Find(is.data.frame, others)
  fitted <- if (is.null(data)) first_fit(others)[["data"]]
  if (is.null(data) && is.null(fitted)) return(python("export", list(.name, ...)))
  given <- keywords(if (is.null(data)) fitted else data, .where, ...)
  for (i in which(by_row)) {
    # Python holds only the columns that the fit used, so any other goes by its values.
    if (is.character(given[[i]]) && given[[i]] %in% names(fitted)) {
      given[[i]] <- as_column(fitted[[given[[i]]]])
    }
  }
  python("export", c(list(.name), given))
}

first_fit <- function(x) {
  if (inherits(x, "hazreg_fit")) return(x)
  if (is.list(x) && !is.object(x)) Find(Negate(is.null), lapply(x, first_fit))
}

hz_crosscheck <- function(fit, ...) hz_call("crosscheck", fit, ...)

hz_evaluate <- function(fit, newdata = NULL, ...) analyse("evaluate", parent.frame(), fit, newdata, ...)

hz_hazard_ratio <- function(fit, exposed, reference, times = NULL, at = NULL, ...) {
  profile <- function(x) if (is.atomic(x) && !is.null(names(x))) as.list(x) else x
  table <- analyse(
    "hazard_ratio", parent.frame(), fit, profile(exposed), profile(reference), times,
    at = profile(at), ...
  )
  structure(table, class = c("hazreg_hazard_ratio", class(table)))
}

hz_save <- function(fit, path) {
  if (!inherits(fit, "hazreg_fit")) fail("hz_save needs a fitted model, not ", class(fit)[1], ".")
  fit$save(path.expand(path))
  invisible(fit)
}

hz_load <- function(path, ...) hz_call("load", path.expand(path), ...)
