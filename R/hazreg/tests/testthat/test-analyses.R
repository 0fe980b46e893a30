test_that("subgroups may use columns outside the model", {
  fit <- hz_coxph(Surv(time, status) ~ sex, patients, subset = age > 50)
  table <- as.data.frame(hz_call("subgroups", fit, "sex", by = "ph.karno > 80", labels = c(sex = "Sex")))
  theirs <- coxph(Surv(time, status) ~ sex, patients, subset = age > 50 & ph.karno > 80)
  expect_equal(table$estimate[table$level == "TRUE"], exp(coef(theirs))[[1]], tolerance = 1e-6)
})

test_that("a table is a data frame, which plots itself until it is changed", {
  grDevices::pdf(NULL)
  on.exit(grDevices::dev.off())
  rates <- hz_call("rates", Surv(time, status) ~ sex, patients)
  theirs <- pyears(Surv(time, status) ~ sex, patients, scale = 1)
  expect_equal(rates$rate, c(theirs$event / theirs$pyears), ignore_attr = TRUE)
  expect_identical(plot(rates), rates)
  expect_null(rates$absent)
  expect_null(plot(rates[1, c("events", "time")]))
})

test_that("propensity weights know that they were estimated, until they are changed", {
  estimated <- hz_call("propensity_weights", sex ~ age, patients)
  scores <- fitted(glm(sex ~ age, binomial, patients))
  expect_equal(as.vector(estimated), unname(ifelse(patients$sex == "female", 1 / scores, 1 / (1 - scores))))
  expect_output(print(estimated$balance), "SMD")
  formula <- Surv(time, status) ~ sex
  known <- coxph(formula, patients, weights = as.vector(estimated))
  expect_same_cox(hz_coxph(formula, patients, weights = 2 * estimated), known)
  expect_lt(vcov(hz_coxph(formula, patients, weights = estimated))[1], 0.999 * vcov(known)[1])
})

test_that("imputed tables keep their factors and dates, and pool by Rubin's rules", {
  data <- transform(patients, seen = as.Date("2020-01-01") + time)
  formula <- Surv(time, status) ~ sex + wt.loss
  imputed <- hz_call("impute", formula, data, m = 3, seed = 1)
  expect_equal(imputed[[2]][c("sex", "seen")], data[c("sex", "seen")], ignore_attr = "row.names")
  fits <- lapply(imputed, function(table) coxph(formula, table))
  estimates <- t(sapply(fits, coef))
  pooled <- hz_coxph(formula, imputed)
  expect_equal(coef(pooled), colMeans(estimates), tolerance = 1e-6)
  total <- Reduce(`+`, lapply(fits, vcov)) / 3 + 4 / 3 * cov(estimates)
  expect_equal(diag(vcov(pooled)), diag(total), tolerance = 1e-6)
  expect_equal(coef(hz_call("pool", lapply(imputed, function(table) hz_coxph(formula, table)))), coef(pooled))
  expect_refusal(hz_coxph(formula, imputed, weights = exp(wt.loss / 100)), "differs between")
})

test_that("tmerge remembers its events from one call to the next", {
  people <- gammopathy[c("id", "age")]
  ours <- hz_call("tmerge", people, gammopathy, id = id, dead = "event(futime, death)")
  ours <- hz_call("tmerge", ours, gammopathy, id = id, ill = "tdc(ptime)")
  theirs <- tmerge(people, gammopathy, id = id, dead = event(futime, death), ill = tdc(ptime))
  expect_equal(c(ours)[names(theirs)], c(theirs))
})

test_that("the weights of an explanation are looked up in its background", {
  fit <- hz_coxph(Surv(time, status) ~ age, patients, weights = 1 / w)
  some <- patients[1:3, ]
  others <- patients[5:7, ]
  expect_refusal(hz_call("explain", fit, some, background = others), "weights = FALSE")
  why <- hz_call("explain", fit, some, background = others, weights = 1 / w)
  expect_equal(why$contributions$age, (some$age - weighted.mean(others$age, 1 / others$w)) * coef(fit)[[1]])
})
