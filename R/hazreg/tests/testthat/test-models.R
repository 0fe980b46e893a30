test_that("a Cox model answers as survival's does", {
  formula <- survival::Surv(time, status) ~ splines::ns(age, 2) + I(ph.ecog > 1L)
  expect_equal(unname(coef(hz_coxph(formula, patients))), unname(coef(coxph(formula, patients))), tolerance = 1e-6)
  formula <- Surv(time, status) ~ age * sex + ph.ecog
  ours <- hz_coxph(formula, patients)
  theirs <- coxph(formula, patients)
  expect_same_cox(ours, theirs)
  expect_equal(confint(ours, "age", 0.9), confint(theirs, "age", 0.9), tolerance = 1e-6)
  expect_equal(c(logLik(ours), AIC(ours), BIC(ours)), c(logLik(theirs), AIC(theirs), BIC(theirs)))
  new <- patients[c(5, 1, 9), ]
  expected <- t(summary(survfit(theirs, new), times = c(100, 365))$surv)
  dimnames(expected) <- list(c("5", "1", "9"), c("100", "365"))
  expect_equal(predict(ours, new, times = c(100, 365)), expected, tolerance = 1e-6)
  expect_equal(predict(ours, new, times = 365), expected[, 2, drop = FALSE], tolerance = 1e-6)
  expect_equal(predict(ours, new, "score"), predict(theirs, new), tolerance = 1e-6)
  expect_equal(ours$zph()$table$chi2, unname(cox.zph(theirs)$table[, "chisq"]), tolerance = 1e-5)
  expect_output(print(ours), "sexfemale")
  expect_output(print(summary(ours, alpha = 0.1)), "0.95]", fixed = TRUE)
})

test_that("weights, subset and cluster are found in the data, then beside the formula", {
  formula <- Surv(time, status) ~ age + sex
  least <- 55
  expect_same_cox(
    hz_coxph(formula, patients, weights = w, subset = age > least & wt.loss > 0, cluster = inst),
    coxph(formula, patients, weights = w, subset = age > least & wt.loss > 0, cluster = inst)
  )
  outside <- patients$w^2
  expect_same_cox(
    hz_fit("coxph", formula, patients, weights = outside, subset = -(1:20), ties = "breslow"),
    coxph(formula, patients, weights = outside, subset = -(1:20), ties = "breslow")
  )
  from_text <- function(limit) hz_coxph("Surv(time, status) ~ age", patients, subset = age > limit)
  expect_equal(nobs(from_text(70)), sum(patients$age > 70))
  ours <- hz_survfit(Surv(start, stop, event) ~ 1, heart, id = id, robust = TRUE)
  theirs <- summary(survfit(Surv(start, stop, event) ~ 1, heart, id = id, robust = TRUE), 100)
  expect_equal(ours$table(100)$se, theirs$std.err)
})

test_that("Kaplan-Meier curves and the log-rank test are survival's", {
  formula <- Surv(time, status) ~ sex
  expect_equal(hz_survfit(formula, patients)$table()$survival, survfit(formula, patients)$surv)
  expect_equal(hz_survdiff(formula, patients, rho = 1)$pvalue, survdiff(formula, patients, rho = 1)$pvalue)
})

test_that("hazard regression on polspline's terms is polspline's", {
  skip_if_not_installed("polspline")
  covariates <- as.matrix(veteran[c("karno", "age")])
  theirs <- polspline::hare(veteran$time, veteran$status, covariates)
  path <- tempfile(fileext = ".rds")
  saveRDS(theirs, path)
  basis <- hz_load(path, names = colnames(covariates))$basis
  ours <- hz_hare(Surv(time, status) ~ karno + age, veteran, basis = basis)
  expect_length(coef(ours), theirs$ndim)
  expected <- 1 - polspline::phare(100, covariates[1:5, ], theirs)
  expect_equal(unname(predict(ours, veteran[1:5, ], times = 100)[, 1]), expected, tolerance = 1e-3)
  expect_equal(BIC(ours), ours$bic)
})

test_that("smooth hazard regression with straight, kept effects is near Cox's", {
  formula <- Surv(time, status) ~ trt + karno
  ours <- hz_hare(formula, veteran, method = "smooth", keep = c("trt", "karno"), linear = TRUE, additive = TRUE)
  expect_equal(coef(ours)[c("trt", "karno")], coef(coxph(formula, veteran)), tolerance = 0.2)
  expect_equal(ours$effects()$comparison, c("2 vs 1", "75 vs 40"))
  expect_equal(dim(predict(ours, veteran[1:3, ], times = c(30, 100))), c(3, 2))
  expect_output(print(summary(ours)), "Not shrunk: trt, karno")
})

test_that("forests and deep models fit, and repeat with their seed", {
  formula <- Surv(time, status) ~ karno + celltype
  for (fit in list(
    function() hz_rsf(formula, veteran, ntree = 20, seed = 1),
    function() hz_deepsurv(formula, veteran, hidden = c(4, 4), epochs = 2, members = 1, seed = 1)
  )) {
    model <- fit()
    expect_equal(predict(model, veteran, times = 90), predict(fit(), veteran, times = 90))
    expect_refusal(coef(model), "no coefficients")
  }
})

test_that("scores, hazard ratios and the cross-check work", {
  ours <- hz_coxph(Surv(time, status) ~ age + sex, patients)
  theirs <- coxph(Surv(time, status) ~ age + sex, patients)
  scores <- hz_evaluate(ours, patients, times = 365, weights = w)
  expected <- concordance(Surv(time, status) ~ predict(theirs), patients, weights = w, reverse = TRUE)
  expect_equal(scores$estimate[scores$metric == "concordance"], expected$concordance)
  ratio <- hz_hazard_ratio(ours, c(sex = "female"), list(sex = "male"), c(100, 200))
  expect_equal(ratio$upper, rep(exp(confint(theirs)["sexfemale", 2]), 2), tolerance = 1e-6)
  expect_true(hz_crosscheck(ours)$ok)
  harrell <- hz_call("metrics.concordance", lung$time, lung$status == 2, predict(theirs))
  expect_equal(harrell$estimate, theirs$concordance[["concordance"]])
})

test_that("hz_save keeps a model, and saveRDS says that it cannot", {
  fit <- hz_coxph(Surv(time, status) ~ age + sex, patients)
  path <- tempfile()
  hz_save(fit, path)
  expect_identical(predict(hz_load(path), patients, times = 365), predict(fit, patients, times = 365))
  saveRDS(fit, path)
  expect_refusal(print(readRDS(path)), "hz_save")
  expect_refusal(hz_evaluate(readRDS(path)), "hz_save")
})

test_that("plots draw the model's own curves", {
  grDevices::pdf(NULL)
  on.exit(grDevices::dev.off())
  formula <- Surv(time, status) ~ sex
  drawn <- plot(hz_survfit(formula, patients), main = quote(S(t)), xlim = c(0, 500))
  expect_equal(drawn[["sex=female"]]$value, c(1, survfit(formula, patients)[2]$surv))
  fit <- hz_coxph(Surv(time, status) ~ age + ph.ecog, patients)
  last <- vapply(plot(fit), function(line) line$value[500], 0)
  expect_true(length(last) == 3 && all(diff(last) < 0))
  line <- plot(fit, patients[7, ], "cumhaz")[["7"]]
  expect_equal(line$value, unname(predict(fit, patients[7, ], "cumhaz", line$time)[1, ]))
  expect_no_error(plot(hz_hazard_ratio(fit, list(age = 70), list(age = 60), c(100, 200))))
  expect_refusal(plot(fit, type = "hazard"), "hazard")
})

test_that("HARE's information criteria count its intercept", {
  ours <- hz_hare(Surv(time, status) ~ karno, veteran, basis = "karno")
  theirs <- survreg(Surv(time, status) ~ karno, veteran, dist = "exponential")
  expect_equal(c(AIC(ours), BIC(ours)), AIC(theirs) + c(0, 2 * log(137) - 4))
})

test_that("a time with a unit of its own is refused, and a score prints", {
  fit <- hz_coxph(Surv(time, status) ~ karno, veteran)
  expect_error(predict(fit, veteran, times = as.difftime(5, units = "weeks")), "unit of its own")
  expect_output(print(hz_call("metrics.concordance", 1:3, c(1, 1, 1), 3:1)), "concordance: 1")
})

test_that("a wide table gives what its used columns give", {
  wide <- cbind(veteran, w = veteran$age / 50, unused = I(matrix(0, 137, 2)))[137:1, ]
  ours <- hz_coxph(Surv(time, status) ~ karno, wide, weights = w, subset = "age > 40")
  theirs <- coxph(Surv(time, status) ~ karno, wide, weights = w, subset = age > 40)
  expect_equal(coef(ours), coef(theirs))
  expect_equal(names(predict(ours, wide, "score")), rownames(wide))
})

test_that("a refit takes a subset again if it reads only the data", {
  fit <- hz_coxph(Surv(time, status) ~ age, lung, subset = ph.ecog > 0)
  expect_equal(coef(fit$refit(lung)), coef(coxph(Surv(time, status) ~ age, lung, subset = ph.ecog > 0)))
  fit <- hz_coxph(Surv(time, status) ~ age, lung, subset = grepl("1", inst))
  expect_equal(nobs(fit), sum(grepl("1", lung$inst)))
  expect_error(fit$refit(lung), "Pass subset= again")
  expect_equal(nobs(fit$refit(lung, subset = NULL)), 228)
})
