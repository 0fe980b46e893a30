# Only double arrays, text and lists cross to Python and back, because reticulate's own conversion
# loses integer and logical NA. The other half is hazreg/r_package/convert.py.

texts <- function(x) as.list(enc2utf8(as.character(x)))

is_scalar <- function(x) {
  (is.numeric(x) || is.character(x) || is.logical(x)) && length(x) == 1 && is.null(attributes(x)) && !is.na(x)
}

pack <- function(x) {
  if (is.null(x)) return(list(kind = "null"))
  if (is_scalar(x)) return(list(kind = "scalar", value = if (is.character(x)) enc2utf8(x) else x))
  if (inherits(x, "hazreg_object")) return(list(kind = "object", object = reference_of(x)))
  if (inherits(x, "hazreg_column")) return(list(kind = "column", column = pack_column(x$values)))
  if (inherits(x, "formula")) return(pack(formula_text(x)))
  source <- source_of(x)
  if (!is.null(source) && !is.data.frame(x)) return(pack(source))
  if (is.data.frame(x)) return(pack_frame(x, source))
  if (is.matrix(x)) return(pack(lapply(seq_len(nrow(x)), function(i) as.list(unname(x[i, ])))))
  if (is.list(x) && !inherits(x, "POSIXlt")) {
    return(list(kind = "list", names = texts(names(x)), items = lapply(unname(x), pack)))
  }
  if (is.function(x)) return(list(kind = "function", run = callback(x)))
  column <- pack_column(without_unit(x))
  if (column$kind == "unreadable") fail("An R ", class(x)[1], " cannot be passed.")
  # Names on numbers, such as those of quantile(), are not keys: a profile is a list.
  list(kind = "vector", column = column)
}

pack_frame <- function(x, source) {
  # A table can do without its source, as after readRDS().
  kept <- !is.null(source) && !reticulate::py_is_null_xptr(source[["reference"]])
  columns <- unname(as.list(x))
  is_plain <- vapply(columns, function(column) is.double(column) && is.null(attributes(column)), NA)
  # c() copies, as pack_column() does.
  numbers <- do.call(c, c(list(double()), columns[is_plain]))
  dim(numbers) <- length(numbers)
  list(
    kind = "frame", source = if (kept) source[["reference"]], names = texts(names(x)),
    is_plain = as.list(is_plain), numbers = list(kind = "number", values = numbers),
    others = lapply(columns[!is_plain], pack_column),
    rows = if (.row_names_info(x) < 0) nrow(x) else pack_column(attr(x, "row.names"))
  )
}

callback <- function(f) {
  function(arguments) {
    tryCatch({
      value <- do.call(f, unpack(arguments))
      if (NCOL(value) > 1) stop("it must return a vector, not several columns.")
      plain <- is.atomic(value) && is.null(source_of(value))
      list(value = pack(if (plain) as_column(value) else value))
    }, error = function(e) list(error = conditionMessage(e)))
  }
}

without_unit <- function(x) {
  if (inherits(x, "difftime")) {
    fail("A difftime has a unit of its own. Pass as.numeric(x, units = ) in that of the follow-up.")
  }
  x
}

pack_column <- function(x) {
  # array() copies. Python keeps what it gets, and data.table can change a column in place.
  column <- function(kind, values, ...) list(kind = kind, values = array(as.double(values)), ...)
  unreadable <- function() {
    column("unreadable", numeric(NROW(x)), class = c(setdiff(class(x), "AsIs"), typeof(x))[1])
  }
  if (NCOL(x) != 1 || is.data.frame(x)) {
    unreadable()
  } else if (is.factor(x)) {
    # A level that is NA, as addNA() makes, is a category like any other.
    labels <- replace(levels(x), is.na(levels(x)), if ("NA" %in% levels(x)) "<NA>" else "NA")
    column("factor", unclass(x), levels = texts(labels), ordered = is.ordered(x))
  } else if (is.character(x)) {
    labels <- unique(x[!is.na(x)])
    column("text", match(x, labels), levels = texts(labels))
  } else if (inherits(x, "Date")) {
    column("date", as.double(x) * 86400)
  } else if (inherits(x, "POSIXt")) {
    column("date", as.POSIXct(x))
  } else if (is.logical(x)) {
    column("logical", x)
  } else if (inherits(x, "integer64")) {
    # Without bit64 the bits would be read as doubles. Past 2^53 those merge identifiers.
    loadNamespace("bit64")
    pack_column(if (all(abs(x) < 2^53, na.rm = TRUE)) as.double(x) else as.character(x))
  } else if (is.numeric(x) || inherits(x, "difftime")) {
    column(if (is.integer(x)) "integer" else "number", x)
  } else {
    unreadable()
  }
}

# The text goes to hazreg's own parser, and is never run.
formula_text <- function(formula) {
  lines <- deparse(without_packages(formula), width.cutoff = 500L, control = "digits17")
  paste(trimws(lines, "left"), collapse = "")
}

# survival::Surv(...) means Surv(...).
without_packages <- function(formula) {
  if (!"::" %in% all.names(formula)) return(formula)
  known <- c("base", "splines", "stats", "survival")
  if (identical(formula[[1]], quote(`::`)) && as.character(formula[[2]]) %in% known) {
    return(formula[[3]])
  }
  as.call(lapply(as.list(formula), without_packages))
}

unpack <- function(x) {
  value <- switch(x$kind,
    null = return(NULL),
    plain = return(x$value),
    object = return(hazreg_object(x)),
    `function` = return(function(...) python("invoke", list(hazreg_object(x), ...))),
    frame = return(unpack_frame(x)),
    list = lapply(x$items, unpack),
    number = as_numbers(x$values),
    logical = as.logical(x$values),
    text = as.character(x$levels)[as.double(x$values)],
    factor = factor(as.double(x$values), seq_along(x$levels), as.character(x$levels), ordered = x$ordered),
    date = as_dates(as.double(x$values))
  )
  if (length(x$shape) > 1) dim(value) <- x$shape
  if (length(x$dimnames)) dimnames(value) <- lapply(x$dimnames, as.character)
  if (length(x$names)) names(value) <- as_labels(x$names)
  with_source(value, x$source)
}

as_numbers <- function(values) {
  values <- as.double(values)
  if (anyNA(values)) replace(values, is.na(values), NA) else values
}

as_dates <- function(seconds) {
  seconds[is.nan(seconds)] <- NA
  if (all(seconds %% 86400 == 0, na.rm = TRUE)) .Date(seconds / 86400) else .POSIXct(seconds, "UTC")
}

# Tables, weights and imputations are ordinary R data that remember their Python object.
with_source <- function(value, source) {
  if (is.null(source)) return(value)
  kept <- list(object = hazreg_object(source), members = source$members, values = c(unclass(value)))
  structure(value, source = kept, class = c("hazreg_result", class(value)))
}

# Data that were cut or edited in R are no longer those that Python holds.
source_of <- function(x) {
  source <- if (inherits(x, "hazreg_result")) attr(x, "source")
  if (!is.null(source) && identical(c(unclass(x)), source$values)) source$object
}

as_labels <- function(x) if (is.numeric(x)) as.character(as.integer(x)) else x

unpack_frame <- function(x) {
  frame <- list2DF(stats::setNames(lapply(x$columns, unpack), as.character(x$names)))
  if (is.numeric(x$rows) && !anyDuplicated(x$rows)) {
    attr(frame, "row.names") <- as_labels(x$rows)
  } else if (length(x$rows)) {
    rownames(frame) <- make.unique(as_labels(x$rows))
  }
  if (length(x$notes)) attr(frame, "notes") <- x$notes
  with_source(frame, x$source)
}

hazreg_object <- function(x) {
  structure(list(reference = x$object), class = c(x[["class"]], "hazreg_object"))
}
