test_that("penalised terms, frailties and exact ties are survival's", {
  for (formula in c(
    Surv(time, status) ~ pspline(age, theta = 0.8) + sex,
    Surv(time, status) ~ ridge(age, wt.loss, theta = 5)
  )) {
    expect_equal(coef(hz_coxph(formula, patients)), coef(coxph(formula, patients)), tolerance = 1e-5)
  }
  formula <- Surv(time, status) ~ age + frailty.gaussian(inst, theta = 0.2, sparse = FALSE)
  expect_equal(coef(hz_coxph(formula, patients)), coef(coxph(formula, patients))[1], tolerance = 1e-5)
  formula <- Surv(time, status) ~ age
  expect_equal(
    coef(hz_coxph(formula, patients, ties = "exact")), coef(coxph(formula, patients, ties = "exact")),
    tolerance = 1e-6
  )
})

test_that("tt is given as text", {
  formula <- Surv(time, status) ~ age + tt(age)
  theirs <- coxph(formula, patients, tt = function(x, t, ...) x * log(t))
  expect_equal(coef(hz_coxph(formula, patients, tt = "x * log(t)")), coef(theirs), tolerance = 1e-6)
  hz_save(hz_coxph(formula, patients, tt = "x * log(t)"), path <- tempfile())
  expect_equal(generics::glance(hz_load(path))$AIC, AIC(theirs))
})
