formula <- Surv(time, status) ~ age + sex
ours <- hz_coxph(formula, patients)
theirs <- coxph(formula, patients)

test_that("summaries, residuals and linear predictors are survival's", {
  expect_equal(summary(ours)$coefficients, summary(theirs)$coefficients, tolerance = 1e-6)
  expect_equal(coef(summary(ours)), coef(summary(theirs)), tolerance = 1e-6)
  expect_equal(summary(ours, alpha = 0.1)$conf.int, summary(theirs, conf.int = 0.9)$conf.int, tolerance = 1e-6)
  expect_match(summary(ours)$as_latex(), "tabular")
  expect_equal(residuals(ours), residuals(theirs), tolerance = 1e-6)
  expect_equal(residuals(ours, "score"), residuals(theirs, "score"), tolerance = 1e-6)
  for (type in c("lp", "risk")) {
    expect_equal(predict(ours, patients, type), predict(theirs, patients, type), tolerance = 1e-6)
  }
  expect_refusal(predict(hz_rsf(formula, patients, ntree = 5), type = "lp"), "no linear predictor")
})

test_that("update and anova are survival's", {
  expect_same_cox(update(ours, . ~ . + ph.ecog, subset = age > 50), update(theirs, . ~ . + ph.ecog, subset = age > 50))
  expect_equal(anova(ours)[["Pr(>Chi)"]], anova(theirs)[[4]], tolerance = 1e-6)
  expect_equal(anova(update(ours, . ~ age), ours)[2, "Pr(>Chi)"], anova(theirs)[3, 4], tolerance = 1e-6)
  from_text <- hz_fit("coxph", "Surv(time, status) ~ age", patients)
  expect_same_cox(update(from_text, . ~ . + sex), theirs)
})

test_that("tidy and glance use broom's names", {
  table <- generics::tidy(ours, exponentiate = TRUE, conf.int = TRUE)
  expect_named(table, c("term", "estimate", "std.error", "statistic", "p.value", "conf.low", "conf.high"))
  expect_equal(table$conf.high, unname(exp(confint(theirs)[, 2])), tolerance = 1e-6)
  expect_equal(unlist(generics::glance(ours)[c("nevent", "AIC")]), c(nevent = 165, AIC = AIC(theirs)))
  formula <- Surv(time, status) ~ sex
  table <- generics::tidy(hz_survfit(formula, patients))
  expect_equal(table$estimate, survfit(formula, patients)$surv)
  expect_equal(table$n.risk, survfit(formula, patients)$n.risk)
  expect_equal(generics::glance(hz_survdiff(formula, patients))$statistic, survdiff(formula, patients)$chisq)
})

test_that("weights and subjects are declared in R's words", {
  counted <- transform(patients, n = rep_len(1:3, 228))
  expect_refusal(hz_coxph(formula, counted, weights = n), "weight_type")
  expect_equal(
    vcov(hz_coxph(formula, counted, weights = n, weight_type = "frequency", ties = "breslow")),
    vcov(coxph(formula, counted[rep(1:228, counted$n), ], ties = "breslow")),
    tolerance = 1e-6
  )
  split <- Surv(start, stop, event) ~ age
  expect_refusal(hz_rsf(split, heart, ntree = 5), "id = FALSE")
  expect_same_cox(hz_coxph(split, heart, id = FALSE, robust = TRUE), coxph(split, heart, cluster = 1:172))
  expect_same_cox(hz_coxph(split, heart, id = id, robust = TRUE), coxph(split, heart, id = id, robust = TRUE))
})

test_that("an analysis finds its columns in the data of the fit", {
  expected <- hz_evaluate(ours, patients, times = 365, weights = w)$estimate[1]
  expect_equal(hz_evaluate(ours, times = 365, weights = w)$estimate[1], expected)
  expect_equal(hz_call("evaluate", ours, times = 365, weights = "w")$estimate[1], expected)
})

test_that("results plot, and lines can be added over a risk table", {
  grDevices::pdf(NULL)
  on.exit(grDevices::dev.off())
  expect_no_error(plot(ours$zph()))
  expect_no_error(plot(ours$zph()$plot()))
  expect_no_error(plot(hz_call("effect_curve", ours, "age")))
  margins <- par("mar")
  plot(hz_survfit(Surv(time, status) ~ sex, patients))
  expect_equal(par("mar"), margins)
  # The axis is still where it was drawn, above the two rows of the table.
  expect_equal(grconvertY(-0.04, "user", "inches"), 7.5 * par("csi"))
})

test_that("competing risks are predicted and plotted by cause", {
  fit <- hz_fit("survreg", Surv(time, factor(status)) ~ age, survival::pbc)
  new <- data.frame(age = c(40, 60))
  states <- predict(fit, new, type = "probability", times = c(1000, 2000))
  expect_equal(unname(apply(states, 1:2, sum)), matrix(1, 2, 2))
  expect_equal(predict(fit, new, times = c(1000, 2000), cause = 2), states[, , "2"])
  expect_equal(predict(fit, new, "survival", c(1000, 2000)), states[, , "(s0)"])
  expect_gt(diff(predict(fit, new, "score", cause = 2)), 0)
  expect_error(predict(fit, new, "score"), "which cause")
  grDevices::pdf(NULL)
  on.exit(grDevices::dev.off())
  expect_named(plot(fit, new[1, , drop = FALSE]), c("1", "2"))
  expect_length(plot(fit, new, cause = 2), 2)
})
