# What the bundled tables must hold: their names, levels and a weighted sum of every column.

library(survival)

tables <- c("gbsg", "rotterdam", "veteran", "lung", "pbc", "heart",
            "colon", "flchain", "mgus2", "myeloid", "pbcseq", "cgd")
answers <- lapply(mget(tables, inherits = TRUE), function(table) {
  list(
    columns = names(table),
    levels = unname(lapply(Filter(is.factor, table), levels)),
    missing = unname(colSums(is.na(table))),
    sums = unname(colSums(data.matrix(table) * sqrt(seq_len(nrow(table))), na.rm = TRUE))
  )
})
