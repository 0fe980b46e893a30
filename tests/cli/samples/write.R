# Writes the R and SAS files in this folder. Run it from here: Rscript write.R
# table.xls and table.ods hold the same table, written by the Python packages xlwt and odfpy.
trial <- data.frame(
  time = c(1200, 30, 7), event = c(1, 0, 1), dose = c(0.5, NA, 12.25), arm = c("None", "drug", NA)
)
sites <- data.frame(time = 1:2)
half <- function(x) x / 2
save(trial, sites, half, file = "table.RData")
suppressWarnings(haven::write_sas(trial, "table.sas7bdat"))

columns <- data.frame(like_a_raw_mark = c(24L, 3L, 24L), bytes = as.raw(c(0, 24, 255)))
columns$from_doubles <- as.character(c(1, NA, 2.5))
columns$from_integers <- as.character(c(1L, NA, 2L))
columns$coded <- haven::labelled_spss(c(99, 50, -2), na_values = 99, na_range = c(-9, -1))
columns$coded_text <- haven::labelled_spss(c("a", "?", "b"), na_values = "?")
columns$never <- as.Date(c("2020-01-01", NA, "9999-12-31"))
columns$never[2] <- as.Date(Inf)
columns$berlin <- as.POSIXct(c("2020-01-01", "2020-01-02", NA), tz = "Europe/Berlin")
columns$more_bytes <- I(as.raw(1:3))
saveRDS(columns, "columns.rds", compress = FALSE)

long <- bit64::as.integer64(c("100000000000000001", "100000000000000002", NA))
saveRDS(data.frame(x = long), "integer64.rds")
