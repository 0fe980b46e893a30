# Writes the files in this folder. Run it from here: Rscript write.R
library(polspline)

x <- as.matrix(survival::gbsg[c("er", "size", "age")])
fit <- hare(survival::gbsg$rfstime, survival::gbsg$status, x)
saveRDS(fit, "polspline.rds")
times <- c(100, 365, 730, 2000)
failed <- t(sapply(1:5, function(row) phare(times, x[row, ], fit)))
jsonlite::write_json(list(times = times, phare = failed), "polspline.json", digits = NA)

table <- data.frame(
  count = c(1L, NA, 3L),
  treated = c(TRUE, NA, FALSE),
  arm = factor(c("placebo", NA, "drug"), c("placebo", "drug")),
  site = c("Gen\u00e8ve ", NA, "Bern"),
  entered = as.Date("2020-01-01") + c(0, NA, 2)
)
class(table) <- c("tbl_df", "tbl", "data.frame")
saveRDS(table, "table.rds")

awkward <- data.frame(region = c("EU", "NA", NA, "NA"), lost = addNA(factor(c("yes", NA, NA, "no"))))
awkward$y <- survival::Surv(1:4, c(1, 0, 1, 1))
awkward$day <- structure(c(1L, 2L, NA, 4L), class = "Date")
saveRDS(awkward[c(4, 2, 3), ], "awkward.rds")
