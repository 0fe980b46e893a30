# Writes the bundled tables from R's survival package, and a catalogue of their factor levels.
#
#   Rscript R/reference/export_tables.R
#
# Run it from the top of the repository.

library(survival)

folder <- file.path("hazreg", "datasets", "tables")
names(gbsg)[match(c("rfstime", "status"), names(gbsg))] <- c("time", "event")
tables <- list(
  gbsg = gbsg, rotterdam = rotterdam, veteran = veteran, lung = lung, pbc = pbc, heart = heart,
  colon = colon, flchain = flchain, mgus2 = mgus2, myeloid = myeloid, pbcseq = pbcseq, cgd = cgd
)

# The shorter of two spellings that reads back as the same double.
exact_text <- function(x) {
  short <- sprintf("%.15g", x)
  ifelse(is.na(x), "", ifelse(suppressWarnings(as.numeric(short)) == x, short, sprintf("%.17g", x)))
}

for (name in names(tables)) {
  text <- lapply(tables[[name]], function(x) {
    if (is.numeric(x)) exact_text(x) else ifelse(is.na(x), "", as.character(x))
  })
  write.csv(text, file.path(folder, paste0(name, ".csv")), row.names = FALSE, quote = FALSE)
}

jsonlite::write_json(
  list(
    survival = packageDescription("survival")$Version,
    levels = lapply(tables, function(table) lapply(Filter(is.factor, table), levels)),
    dates = lapply(tables, function(table) I(names(Filter(function(x) inherits(x, "Date"), table))))
  ),
  file.path(folder, "catalogue.json"),
  auto_unbox = TRUE, pretty = TRUE
)
