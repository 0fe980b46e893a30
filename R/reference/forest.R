# randomForestSRC's deterministic trees on real data, and the sizes of its random ones.
suppressMessages({
  library(survival)
  library(randomForestSRC)
})
options(rf.cores = 1)

table_of <- function(data, time, event, columns, factors = NULL) {
  data <- na.omit(data.frame(time = time, event = as.integer(event), data[c(columns, factors)]))
  data[factors] <- lapply(data[factors], factor)
  data
}

tables <- list(
  veteran = with(survival::veteran, table_of(
    survival::veteran, time, status, c("trt", "karno", "diagtime", "age", "prior"), "celltype"
  )),
  gbsg = with(survival::gbsg, table_of(
    survival::gbsg, rfstime, status, c("age", "meno", "size", "nodes", "pgr", "er"), "grade"
  )),
  pbc = with(survival::pbc, table_of(
    survival::pbc, time, status == 2, c("age", "bili", "albumin", "protime"), c("edema", "stage")
  )),
  lung = with(survival::lung, table_of(
    survival::lung, time, status == 2, c("age", "sex", "ph.karno", "wt.loss"), "ph.ecog"
  )),
  mgus2 = with(survival::mgus2, table_of(
    survival::mgus2, futime, death, c("age", "hgb", "creat", "mspike"), "sex"
  )),
  myeloid = with(survival::myeloid, table_of(
    survival::myeloid, futime, death, NULL, c("trt", "sex", "flt3")
  ))
)

tree_of <- function(data, nodesize = 15, nodedepth = NULL, ntime = 0) {
  fit <- rfsrc(Surv(time, event) ~ ., data, ntree = 1, bootstrap = "none", mtry = ncol(data) - 2,
               nsplit = 0, ntime = ntime, nodesize = nodesize, nodedepth = nodedepth,
               membership = TRUE, perf.type = "none", seed = -1)
  leaf <- fit$membership[, 1]
  first <- match(seq_len(max(leaf)), leaf)
  kept <- unique(round(seq(1, length(fit$time.interest), length.out = 6)))
  list(
    is_leaf = I(fit$forest$nativeArray$parmID == 0), label = I(fit$forest$nativeArray$nodeID),
    leaf_of_row = leaf, grid = fit$time.interest, times = fit$time.interest[kept],
    cumhaz = fit$chf[first, kept], survival = fit$survival[first, kept],
    mortality = fit$predicted[first]
  )
}

mean_leaves <- function(data, ...) {
  mean(rfsrc(Surv(time, event) ~ ., data, ntree = 400, ntime = 2, perf.type = "none", seed = -1,
             ...)$leaf.count)
}

answers <- list(
  tables = lapply(tables, function(data) list(
    columns = data.frame(data.matrix(data), row.names = NULL),
    factors = I(names(Filter(is.factor, data)))
  )),
  trees = lapply(tables, tree_of),
  shallow_on_a_grid = tree_of(tables$gbsg, nodesize = 40, nodedepth = 3, ntime = 25),
  mean_leaves = list(
    swor = mean_leaves(tables$pbc),
    swr = mean_leaves(tables$pbc, samptype = "swr"),
    one_cut = mean_leaves(tables$pbc, nsplit = 1),
    constant_columns = mean_leaves(tables$myeloid, mtry = 1)
  )
)
