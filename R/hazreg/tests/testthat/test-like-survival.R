test_that("the linear predictor has survival's centring, errors and terms", {
  formula <- Surv(time, status) ~ poly(age, 2) + wt.loss + I(ph.karno > 80) + strata(sex)
  ours <- hz_coxph(formula, patients, weights = w)
  theirs <- coxph(formula, patients, weights = w)
  new <- patients[2:12, ]
  expect_equal(unname(predict(ours)), unname(predict(theirs)), tolerance = 1e-6)
  expect_equal(predict(ours, new, "risk"), predict(theirs, new, "risk"), tolerance = 1e-6)
  for (reference in c("strata", "sample", "zero")) {
    expect_equal(
      predict(ours, new, "lp", se.fit = TRUE, reference = reference),
      predict(theirs, new, "lp", se.fit = TRUE, reference = reference),
      tolerance = 1e-6
    )
  }
  expect_equal(
    predict(ours, new, "terms", se.fit = TRUE), predict(theirs, new, "terms", se.fit = TRUE),
    tolerance = 1e-6, ignore_attr = "constant"
  )
  hz_save(ours, path <- tempfile())
  expect_refusal(predict(hz_load(path), new, "lp"), 'reference = "sample"')
  formula <- Surv(time, status) ~ age + wt.loss
  expect_equal(
    predict(hz_survreg(formula, patients), se.fit = TRUE), predict(survreg(formula, patients), se.fit = TRUE),
    tolerance = 1e-6, ignore_attr = "names"
  )
})

test_that("residuals follow na.action, and Schoenfeld's have no column of times", {
  formula <- Surv(time, status) ~ age + wt.loss + strata(sex)
  for (action in list(na.omit, "na.exclude")) {
    ours <- hz_coxph(formula, patients, subset = age > 50, na.action = action)
    theirs <- coxph(formula, patients, subset = age > 50, na.action = action)
    for (type in c("martingale", "score", "schoenfeld", "scaledsch")) {
      expect_equal(residuals(ours, type), residuals(theirs, type), tolerance = 1e-6, ignore_attr = c("strata", "dimnames"))
    }
    expect_equal(rownames(residuals(ours, "schoenfeld")), rownames(residuals(theirs, "schoenfeld")))
    expect_equal(unname(predict(ours)), unname(predict(theirs)), tolerance = 1e-6)
  }
  renamed <- transform(patients, days = time, time = wt.loss)
  odd <- Surv(days, status) ~ time + strata(sex)
  expect_equal(
    c(residuals(hz_coxph(odd, renamed), "schoenfeld")), c(residuals(coxph(odd, renamed), "schoenfeld")),
    tolerance = 1e-6
  )
  expect_refusal(hz_coxph(formula, patients, na.action = na.fail), "missing")
  causes <- hz_coxph(Surv(time, event) ~ hgb, gammopathy, id = id, na.action = na.exclude)
  expect_equal(unname(is.na(predict(causes)[, 1])), is.na(gammopathy$hgb))
  expect_equal(predict(causes, cause = "pcm"), predict(causes)[, "pcm"])
})

test_that("a formula finds variables in its environment", {
  c <- -60
  breaks <- base::c(0, 55.1, 65, Inf)
  noise <- sin(1:228)
  since <- as.Date("2020-03-01")
  data <- transform(patients[2:5], seen = as.Date("2020-01-01") + (1:228 * 37) %% 200)
  outcome <- with(data, Surv(time, status))
  for (formula in list(
    Surv(time, status) ~ I(age > sqrt(c^2)) + cut(age, c(0, 50, 99)) + I(seen > since),
    Surv(time, status) ~ cut(age, breaks) + noise,
    Surv(time, status) ~ . - seen + exp(noise),
    outcome ~ age
  )) {
    expect_equal(unname(coef(hz_coxph(formula, data))), unname(coef(coxph(formula, data))), tolerance = 1e-6)
  }
  expect_same_cox(with(data, hz_coxph(Surv(time, status) ~ sex)), coxph(Surv(time, status) ~ sex, data))
  states <- with(gammopathy, Surv(time, event))
  expect_equal(coef(hz_coxph(states ~ age, gammopathy)), coef(coxph(states ~ age, gammopathy, id = id)), tolerance = 1e-6)
  visits <- with(data, Surv(time, ifelse(status == 2, time + 30, NA), type = "interval2"))
  expect_equal(AIC(hz_survreg(visits ~ age, data)), AIC(survreg(visits ~ age, data)))
})

test_that("update, drop1 and step see through a dot", {
  data <- na.omit(patients[c("time", "status", "age", "sex", "ph.ecog", "meal.cal")])
  ours <- hz_coxph(Surv(time, status) ~ ., data)
  theirs <- coxph(Surv(time, status) ~ ., data)
  expect_same_cox(update(ours, . ~ . - age), update(theirs, . ~ . - age))
  expect_equal(drop1(ours, test = "Chisq")[-1, 4], drop1(theirs, test = "Chisq")[-1, 4], tolerance = 1e-6)
  expect_same_cox(step(ours, trace = 0), step(theirs, trace = 0))
  expect_equal(model.matrix(ours), model.matrix(theirs), ignore_attr = c("assign", "contrasts"))
  expect_equal(ours$coefficients, theirs$coefficients, tolerance = 1e-6)
  for (part in c("logtest", "sctest", "concordance", "n", "nevent")) {
    expect_equal(do.call(`$`, list(summary(ours), part)), summary(theirs)[[part]], tolerance = 1e-6)
  }
  expect_equal(generics::glance(ours)$statistic.wald, theirs$wald.test, tolerance = 1e-6)
})

test_that("a saved Firth fit keeps its intervals", {
  fit <- hz_coxph(Surv(time, status) ~ sex, patients, firth = TRUE)
  hz_save(fit, path <- tempfile())
  expect_equal(confint(hz_load(path)), confint(fit))
  expect_equal(summary(hz_load(path))$conf.int, summary(fit)$conf.int)
})

test_that("curves are drawn as events, and in another unit of time", {
  grDevices::pdf(NULL)
  on.exit(grDevices::dev.off())
  formula <- Surv(time, status) ~ 1
  line <- plot(hz_survfit(formula, patients), fun = "event", xscale = 365.25)[[1]][-1, ]
  theirs <- survfit(formula, patients)
  expect_equal(c(line[1:3]), list(time = theirs$time / 365.25, value = 1 - theirs$surv, lower = 1 - theirs$upper))
})

test_that("expected counts and partial residuals are survival's", {
  data <- transform(patients, entry = time %/% 3)
  new <- transform(data[2:12, ], time = time + 20)
  for (formula in list(
    Surv(time, status) ~ poly(age, 2) + wt.loss + strata(sex),
    Surv(entry, time, status) ~ age + sex + wt.loss
  )) {
    # With entry times, survival centres the terms at means that ignore the weights.
    if ("entry" %in% all.vars(formula)) data$w <- 1
    ours <- hz_coxph(formula, data, weights = w, id = FALSE, na.action = na.exclude)
    theirs <- coxph(formula, data, weights = w, na.action = na.exclude)
    expect_equal(unname(predict(ours, type = "expected")), unname(predict(theirs, type = "expected")), tolerance = 1e-6)
    expect_equal(unname(predict(ours, new, "expected")), predict(theirs, new, "expected"), tolerance = 1e-6)
    expect_equal(residuals(ours, "partial"), residuals(theirs, "partial"), tolerance = 1e-6, ignore_attr = "constant")
  }
  expect_refusal(predict(ours, new["age"], "expected"), "time|sex")
  expect_refusal(predict(ours, type = "expected", se.fit = TRUE), "neither se.fit")
  expect_refusal(predict(hz_survreg(Surv(time, status) ~ age, data), type = "expected"), "for a single Cox model")
  formula <- Surv(time, status) ~ age + offset(age / 50)
  expect_equal(
    unname(predict(hz_coxph(formula, data, ties = "breslow"), data, "expected")),
    unname(predict(coxph(formula, data, ties = "breslow"), type = "expected")),
    tolerance = 1e-6
  )
})
