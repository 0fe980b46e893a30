# Records R's answers for the tests, stamped with the versions that gave them.
#
#   Rscript R/reference/record.R TOPIC [FOLDER]
#
# R/reference/TOPIC.R leaves its results in a list named `answers`. They are written to
# FOLDER/TOPIC.json, by default in tests/reference. Run it from the top of the repository.

arguments <- commandArgs(trailingOnly = TRUE)
topic <- arguments[1]
folder <- if (length(arguments) > 1) arguments[2] else file.path("tests", "reference")

script <- new.env()
sys.source(file.path("R", "reference", paste0(topic, ".R")), script)

attached <- vapply(sessionInfo()$otherPkgs, function(package) package$Version, "")
jsonlite::write_json(
  list(versions = as.list(c(R = as.character(getRversion()), attached)), answers = script$answers),
  file.path(folder, paste0(topic, ".json")),
  auto_unbox = TRUE, digits = I(15), na = "string", null = "null", dataframe = "columns"
)
