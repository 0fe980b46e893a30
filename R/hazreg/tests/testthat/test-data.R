test_that("every kind of NA is missing", {
  rows <- nrow(patients)
  data <- data.frame(
    time = patients$time, dead = replace(patients$status == 2, 1, NA),
    whole = replace(as.integer(patients$age), 2, NA), flag = replace(rep_len(c(TRUE, FALSE), rows), 3, NA),
    text = replace(rep_len(c("b", "c", "a"), rows), 4, NA), sex = replace(patients$sex, 5, NA),
    real = replace(sin(seq_len(rows)), 6:7, c(NA, NaN))
  )
  formula <- Surv(time, dead) ~ whole + flag + text + sex + real
  fit <- expect_no_warning(hz_coxph(formula, data))
  expect_same_cox(fit, coxph(formula, data))
  expect_equal(fit$n_dropped, 7)
  expect_equal(unname(which(is.na(predict(fit, data, "score")))), 2:7)
  expect_refusal(hz_coxph(formula, data, missing = "raise"), "missing")
})

test_that("factors keep their order, and the text NA is a level", {
  data <- patients
  data$site <- factor(rep_len(c("z", "NA", "10"), nrow(data)), c("z", "unused", "NA", "10"))
  data$loss <- addNA(cut(data$wt.loss, c(-Inf, 5, Inf)))
  formula <- Surv(time, status) ~ site + loss
  expect_same_cox(hz_coxph(formula, data), coxph(formula, transform(data, site = droplevels(site))))
})

test_that("names and levels stay text", {
  skip_if_not(l10n_info()[["UTF-8"]])
  data <- patients[c("time", "status", "age", "sex")]
  names(data)[3:4] <- c("\u00e2ge (\u5e74)", "stop('x'); \"y\"")
  levels(data[[4]]) <- c("{0} %s", iconv("f\u00e9minin\\", "UTF-8", "latin1"))
  theirs <- coxph(Surv(time, status) ~ age + sex, patients)
  spelt <- reformulate(paste0("`", names(data)[3:4], "`"), quote(Surv(time, status)))
  for (formula in list(Surv(time, status) ~ ., spelt)) {
    estimates <- coef(hz_coxph(formula, data))
    expect_equal(unname(estimates), unname(coef(theirs)), tolerance = 1e-6)
    expect_named(estimates, paste0("`", names(data)[3:4], "`", c("", "f\u00e9minin\\")))
  }
})

test_that("long formulas and their numbers arrive whole", {
  set.seed(1)
  data <- data.frame(time = rexp(400), matrix(rnorm(400 * 120), 400))
  formula <- reformulate(c(names(data)[-1], "I(X1 > 0.12345678901234566)"), quote(Surv(time)))
  fit <- hz_coxph(formula, data)
  expect_equal(unname(coef(fit)), unname(coef(coxph(formula, data))), tolerance = 1e-5)
  expect_match(fit$formula, "0.12345678901234566", fixed = TRUE)
})

test_that("durations keep their units, and one row is enough to predict", {
  data <- transform(patients, time = as.difftime(time / 7, units = "weeks"))
  weeks <- hz_coxph(Surv(time, status) ~ age + sex, data)
  days <- hz_coxph(Surv(time, status) ~ age + sex, patients)
  expect_equal(predict(weeks, list(age = 74, sex = "male"), "median") * 7, predict(days, patients[1, ], "median"), ignore_attr = TRUE)
})

test_that("mistakes are plain errors, and Python's warnings are R's", {
  data <- transform(patients, entered = as.Date("2020-01-01") + seq_along(age))
  data$pair <- cbind(data$age, data$w)
  cox <- function(right, ...) hz_coxph(reformulate(right, quote(Surv(time, status))), data, ...)
  expect_refusal(cox("entered"), "^entered holds dates")
  contrasts(data$sex) <- contr.sum(2)
  expect_refusal(cox("sex"), "contrasts attribute")
  expect_refusal(cox("pair"), "an R matrix")
  expect_refusal(cox("absent"), "no column 'absent'")
  expect_refusal(cox("age", weights = absent), "In weights.*absent")
  expect_refusal(cox("age", weights = 1:3), "228 values")
  expect_refusal(cox("age", subset = c(1, 1, 2)), "repeat")
  expect_refusal(cox("age", tie = "efron"), "Did you mean 'ties'")
  expect_refusal(cox("f(age)", functions = list(f = function(x) stop("mine"))), "your R function: mine")
  expect_refusal(hz_fit("cox", Surv(time, status) ~ age, data), "Did you mean 'coxph'")
  expect_refusal(hz_coxph(Surv(time, status) ~ age, as.matrix(lung)), "data frame")
  fit <- cox("age")
  expect_refusal(predict(fit, data, "survival"), "needs times")
  expect_refusal(predict(fit, data, "link"), "score")
  expect_refusal(predict(fit, data, "score", se.fit = TRUE), "se.fit")
  expect_refusal(fit$parms, "Did you mean 'params'")
  data$spared <- data$status == 1
  expect_warning(cox("spared"), class = "hazreg_warning")
})

test_that("long identifiers stay apart", {
  skip_if_not_installed("bit64")
  skip_if_not_installed("survival")
  data <- transform(survival::lung, pair = seq_along(time) %/% 2)
  expected <- survival::coxph(survival::Surv(time, status) ~ age, data, cluster = pair)
  data$pair <- bit64::as.integer64("900000000000000000") + data$pair
  data$age <- bit64::as.integer64(data$age)
  fit <- hz_coxph(Surv(time, status) ~ age, data, cluster = pair)
  expect_equal(vcov(fit), vcov(expected), tolerance = 1e-6)
})
