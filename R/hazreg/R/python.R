state <- new.env()

fail <- function(...) stop(errorCondition(paste0(...), class = "hazreg_error"))

# The function hazreg.r_package.call, from a Python that is already installed.
bridge <- function() {
  if (is.null(state$call)) {
    # Otherwise reticulate, finding no Python, downloads one.
    switches <- c(RETICULATE_USE_MANAGED_VENV = "no", RETICULATE_MINICONDA_ENABLED = "FALSE")
    before <- Sys.getenv(names(switches), unset = NA)
    on.exit({
      Sys.unsetenv(names(switches))
      if (!all(is.na(before))) do.call(Sys.setenv, as.list(before[!is.na(before)]))
    })
    do.call(Sys.setenv, as.list(switches))
    module <- tryCatch(reticulate::import("hazreg.r_package"), error = function(e) {
      fail(
        "This needs a Python in which hazreg is installed. In a new R session, first run ",
        "Sys.setenv(RETICULATE_PYTHON = \"/path/to/python\"). reticulate said: ",
        conditionMessage(e)
      )
    })
    state$call <- module$call
    reg.finalizer(state, function(state) python("close", list()), onexit = TRUE)
  }
  state$call
}

hz_available <- function() {
  tryCatch(!is.null(bridge()), hazreg_error = function(e) FALSE)
}

# Every call to Python goes through here. Unnamed `arguments` are positional.
python <- function(action, arguments) {
  named <- nzchar(if (is.null(names(arguments))) character(length(arguments)) else names(arguments))
  answer <- bridge()(action, pack(unname(arguments[!named])), pack(arguments[named]))
  for (text in answer$warnings) warning(warningCondition(text, class = "hazreg_warning"))
  if (!is.null(answer$error)) fail(answer$error)
  unpack(answer$value)
}

# `[[` has no method, so it reads the list itself.
reference_of <- function(object) {
  reference <- object[["reference"]]
  if (reticulate::py_is_null_xptr(reference)) {
    fail(
      "This object lived in the Python of an earlier R session, and saveRDS() and save() do not ",
      "keep that part. Fit the model again, then keep it with hz_save() and hz_load()."
    )
  }
  reference
}

`$.hazreg_object` <- function(x, name) python("member", list(x, name))

# R's own functions look for these.
`$.hazreg_fit` <- function(x, name) {
  switch(name, call = x[["call"]], coefficients = coef(x), NextMethod())
}

.DollarNames.hazreg_object <- function(x, pattern = "") {
  grep(pattern, python("members", list(x)), value = TRUE)
}

print.hazreg_object <- function(x, ...) {
  writeLines(python("text", list(x)))
  invisible(x)
}

summary.hazreg_object <- function(object, ...) object$summary(...)

as.data.frame.hazreg_object <- function(x, row.names = NULL, optional = FALSE, ...) {
  given <- list(...)
  python("table", c(list(x), given[names(given) != "stringsAsFactors"]))
}

tidy.hazreg_object <- function(x, ...) as.data.frame(x, ...)

offers <- function(x, name) name %in% attr(x, "source")$members && !is.null(source_of(x))

`$.hazreg_result` <- function(x, name) {
  own <- is.list(x) && name %in% names(x)
  if (!own && offers(x, name)) python("member", list(source_of(x), name)) else NextMethod()
}

print.hazreg_result <- function(x, ...) {
  if (is.data.frame(x)) {
    NextMethod()
    if (length(attr(x, "notes"))) writeLines(c("", strwrap(attr(x, "notes"))))
  } else if (is.list(x) && !is.null(source_of(x))) {
    print(source_of(x))
  } else {
    print(c(unclass(x)), ...)
  }
  invisible(x)
}
