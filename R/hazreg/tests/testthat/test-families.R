formula <- Surv(time, status) ~ age + sex
competing <- Surv(time, event) ~ age + sex

test_that("survreg answers as survival's does, for intervals too", {
  ours <- hz_survreg(formula, patients)
  theirs <- survreg(formula, patients)
  expect_equal(coef(ours), c(coef(theirs), "Log(scale)" = log(theirs$scale)), tolerance = 1e-6)
  expect_equal(vcov(ours), vcov(theirs), tolerance = 1e-6)
  expect_equal(c(AIC(ours), BIC(ours)), c(AIC(theirs), BIC(theirs)))
  expect_equal(predict(ours, patients, "lp"), predict(theirs, patients, "lp"), tolerance = 1e-6)
  expect_equal(residuals(ours, "deviance"), residuals(theirs, "deviance"), tolerance = 1e-6)
  expect_equal(anova(ours)$Chisq[3], 2 * c(logLik(theirs) - logLik(update(theirs, . ~ age))), tolerance = 1e-6)
  visits <- transform(patients, left = time %/% 90 * 90 + 1)
  visits$right <- ifelse(visits$status == 2, visits$left + 90, NA)
  formula <- Surv(left, right, type = "interval2") ~ sex
  expect_equal(
    unname(summary(hz_survreg(formula, visits, dist = "lognormal"))$coefficients),
    unname(summary(survreg(formula, visits, dist = "lognormal"))$table),
    tolerance = 1e-6
  )
})

test_that("a multi-state Cox model takes id and istate from the data", {
  visits <- tmerge(
    gammopathy[c("id", "age", "sex")], gammopathy,
    id = id, dead = event(futime, death), ill = event(pmin(ptime, futime - 0.1 * pstat), pstat)
  )
  visits$state <- factor(ifelse(visits$dead == 1, 2, visits$ill), 0:2, c("censor", "pcm", "death"))
  visits$from <- survcheck(Surv(tstart, tstop, state) ~ 1, visits, id = id)$istate
  formula <- Surv(tstart, tstop, state) ~ age + sex
  ours <- hz_coxph(formula, visits, id = id, istate = from)
  theirs <- coxph(formula, visits, id = id, istate = from)
  expect_equal(summary(ours)$coefficients, summary(theirs)$coefficients, tolerance = 1e-6)
  expect_equal(unname(coef(ours["pcm -> death"])), unname(coef(theirs)[5:6]), tolerance = 1e-6)
})

test_that("a fit to each cause has the coefficients and linear predictors of all", {
  expect_equal(
    unname(predict(hz_coxph(competing, gammopathy, id = id), type = "lp")),
    unname(predict(coxph(competing, gammopathy, id = id), type = "lp")),
    tolerance = 1e-6
  )
  ours <- hz_survreg(competing, gammopathy)
  parts <- lapply(c("pcm", "death"), function(cause) survreg(Surv(time, event == cause) ~ age + sex, gammopathy))
  expect_equal(coef(ours)[["age_1:3"]], coef(parts[[2]])[["age"]], tolerance = 1e-6)
  expect_equal(unname(vcov(ours)[5:8, 5:8]), unname(vcov(parts[[2]])), tolerance = 1e-6)
  expect_equal(AIC(ours), AIC(parts[[1]]) + AIC(parts[[2]]))
  expect_refusal(vcov(update(ours, robust = TRUE)), "between transitions")
})

test_that("tt may be an R function, and one expression can be saved", {
  formula <- Surv(time, status) ~ age + tt(age)
  shift <- 20
  short <- function(z, time, ...) z * log(time + shift)
  long <- function(x, t, ...) {
    later <- t + shift
    x * log(later)
  }
  theirs <- coxph(formula, patients, tt = short)
  ours <- hz_coxph(formula, patients, tt = long)
  expect_same_cox(ours, theirs)
  expected <- predict(ours, patients[1:2, ], times = 365)
  hz_save(ours, path <- tempfile())
  expect_equal(predict(hz_load(path, functions = list(tt = long)), patients[1:2, ], times = 365), expected)
  hz_save(hz_coxph(formula, patients, tt = short), path)
  expect_equal(predict(hz_load(path), patients[1:2, ], times = 365), expected)
  expect_refusal(hz_coxph(formula, patients, tt = function(x, t, ...) pspline(x + t)), "several columns")
  log <- sqrt
  expect_same_cox(hz_coxph(formula, patients, tt = short), coxph(formula, patients, tt = short))
})

test_that("penalised fits count their effective degrees of freedom", {
  formula <- Surv(time, status) ~ pspline(age, theta = 0.8) + sex
  ours <- hz_coxph(formula, patients)
  theirs <- coxph(formula, patients)
  expect_equal(AIC(ours), 2 * sum(diag(solve(theirs$var, theirs$var2))) - 2 * theirs$loglik[2], tolerance = 1e-7)
  expect_refusal(anova(ours), 'test = "Wald"')
  expect_s3_class(anova(ours, test = "Wald"), "anova")
})

test_that("the lasso prints, and takes glmnet's spelling", {
  ours <- hz_coxnet(formula, patients, lambdas = 10, folds = 0, penalty.factor = c(age = 0))
  slope <- coef(coxph(Surv(time, status) ~ age, patients))
  expect_equal(coef(ours), c(slope, sexfemale = 0), tolerance = 1e-5)
  expect_output(print(ours), "age")
  expect_named(generics::tidy(ours), c("term", "estimate"))
  expect_equal(unname(predict(ours, patients, "lp")), patients$age * slope[[1]], tolerance = 1e-5)
  expect_refusal(confint(ours), 'hz_call\\("hazard_ratio"')
})

test_that("Aalen-Johansen curves are drawn and read as survival's are", {
  grDevices::pdf(NULL)
  on.exit(grDevices::dev.off())
  ours <- hz_survfit(Surv(time, event) ~ sex, gammopathy, conf.type = "plain")
  theirs <- survfit(Surv(time, event) ~ sex, gammopathy, conf.type = "plain")
  expect_equal(summary(ours, times = 120)$probability, c(t(summary(theirs, 120)$pstate)))
  line <- plot(ours, conf.int = TRUE, mark.time = TRUE)[["sex=M, death"]][-1, ]
  men <- -seq_len(theirs$strata[[1]])
  expect_equal(line$value, theirs$pstate[men, 3])
  expect_equal(line$upper, theirs$upper[men, 3])
  expect_equal(line$censored, rowSums(as.matrix(theirs$n.censor))[men] > 0)
  expect_length(plot(hz_finegray(competing, gammopathy, cause = "pcm")), 3)
  expect_s3_class(plot(ours, type = "states"), "hazreg_figure")
})

test_that("the linear predictor of flexsurv's models is their location parameter", {
  scale <- predict(survreg(formula, patients), patients, "response", se.fit = TRUE)
  expect_equal(predict(hz_flexsurvreg(formula, patients, dist = "weibull"), patients, "lp", se.fit = TRUE), scale, tolerance = 1e-6)
  theirs <- survreg(formula, patients)
  expect_equal(predict(hz_flexsurvspline(formula, patients), patients, "lp"), -log(scale$fit) / theirs$scale, tolerance = 1e-6)
  expect_refusal(predict(hz_flexsurvspline(formula, patients, tvc = "sex"), type = "lp"), "no single linear")
})
