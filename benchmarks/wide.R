# The R package beside R's survival, in one session. wide_interfaces.py runs this.
arguments <- commandArgs(TRUE)
Sys.setenv(RETICULATE_PYTHON = arguments[2])
library(hazreg, lib.loc = arguments[1])
library(survival)
saved <- file.path(arguments[1], "fit")
most_cells <- 3e6 # Beyond that, survival's calls take many seconds.

megabytes <- function() {
  as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) / 1024
}

# The least seconds, and the most that the first call added to the resident size.
timed <- function(call) {
  once <- function() {
    start <- Sys.time()
    call()
    as.numeric(Sys.time() - start, units = "secs")
  }
  cat("5", file = "/proc/self/clear_refs")
  before <- megabytes()
  times <- once()
  memory <- max(megabytes() - before, 0)
  while (sum(times) < 0.03) times <- c(times, once())
  c(min(times), memory)
}

contest <- function(case) {
  values <- readBin(case$file, "double", file.size(case$file) / 8)
  columns <- unlist(case$columns)
  data <- as.data.frame(matrix(values, ncol = length(columns), dimnames = list(NULL, columns)))
  data$arm <- if (is.null(data$group)) as.integer(data$x0 > 0) else data$group
  f <- as.formula(case$formula)
  groups <- Surv(time, event) ~ arm
  times <- c(0.02, 0.1, 0.5, 1, 2)
  ours <- theirs <- NULL
  calls <- list(
    "hz_coxph and summary" = list(
      function() capture.output(summary(ours <<- hz_coxph(f, data))),
      function() capture.output(summary(theirs <<- coxph(f, data, model = TRUE)))
    ),
    "hz_survfit" = list(
      function() hz_survfit(groups, data),
      if (max(data$arm) < 1000) function() survfit(groups, data)
    ),
    "predict, scores" = list(
      function() predict(ours, data, "score"), function() predict(theirs, data)
    ),
    "predict, survival at 5 times" = list(
      function() predict(ours, data, times = times),
      if (nrow(data) <= 2000) function() summary(survfit(theirs, data, se.fit = FALSE), times)
    ),
    "hz_evaluate" = list(function() hz_evaluate(ours, data), NULL),
    "hz_hazard_ratio" = list(function() hz_hazard_ratio(ours, c(x0 = 1), c(x0 = 0), 1), NULL),
    "hz_save" = list(
      function() hz_save(ours, saved),
      function() saveRDS(theirs, paste0(saved, ".rds"), compress = FALSE)
    ),
    "hz_load" = list(function() hz_load(saved), function() readRDS(paste0(saved, ".rds")))
  )
  lapply(calls, function(pair) {
    run <- !is.null(pair[[2]]) && length(values) <= most_cells
    list(hazreg = timed(pair[[1]]), peers = if (run) list(R = timed(pair[[2]])) else list())
  })
}

cases <- jsonlite::fromJSON(arguments[3], simplifyVector = FALSE)
invisible(suppressWarnings(contest(cases[[1]]))) # Loads Python, the modules and the kernels.
writeLines(jsonlite::toJSON(suppressWarnings(lapply(cases, contest)), digits = NA))
