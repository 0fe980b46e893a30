# Parametric and Cox fits that the deep models must reproduce when their networks are trivial.
library(survival)
library(flexsurv)

cases <- with(veteran, data.frame(time, event = status, karno, age))
cases$w <- 1 + seq_len(nrow(cases)) %% 3 / 2
cases$entry <- ifelse(seq_len(nrow(cases)) %% 2 == 0, floor(cases$time / 3), 0)
families <- c(weibull = "weibull", lognormal = "lognormal", loglogistic = "loglogistic")

describe <- function(fit) {
  list(shape = 1 / fit$scale, scale = exp(coef(fit)[[1]]), loglik = fit$loglik[2])
}
truncated <- function(family) {
  name <- c(weibull = "weibull", lognormal = "lnorm", loglogistic = "llogis")[[family]]
  fit <- flexsurvreg(Surv(entry, time, event) ~ 1, data = cases, dist = name,
                     control = list(reltol = 1e-14, ndeps = c(1e-6, 1e-6)))
  p <- unname(fit$res[, "est"])
  if (family == "lognormal") p <- c(1 / p[2], exp(p[1]))
  list(shape = p[1], scale = p[2], loglik = fit$loglik)
}
regression <- survreg(Surv(time, event) ~ karno + age, cases, weights = w)
cox <- coxph(Surv(entry, time, event) ~ karno + age, cases, weights = w, ties = "breslow")

answers <- list(
  cases = cases,
  plain = lapply(families, function(f) describe(survreg(Surv(time, event) ~ 1, cases, dist = f))),
  weighted = lapply(families, function(f) {
    describe(survreg(Surv(time, event) ~ 1, cases, weights = w, dist = f))
  }),
  truncated = lapply(families, truncated),
  regression = list(
    median = unname(predict(regression, type = "quantile", p = 0.5)),
    loglik = regression$loglik[2]
  ),
  cox = list(
    linear = unname(cox$linear.predictors),
    loglik = cox$loglik[2],
    survival = c(summary(survfit(cox, cases[1, ]), times = c(10, 100, 300))$surv)
  )
)
