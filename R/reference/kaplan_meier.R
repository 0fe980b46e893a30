# Kaplan-Meier curves, log-rank tests and scores, on the tables that hazreg bundles.
library(survival)

at <- function(fit, times)
  summary(fit, times = times)[c("n.risk", "surv", "std.err", "lower", "upper", "cumhaz", "std.chaz")]
test <- function(...) survdiff(...)[c("chisq", "pvalue")]
score <- function(fit) c(fit$concordance, sqrt(fit$var))

by_sex <- function(type) survfit(Surv(time, status) ~ sex, lung, conf.type = type)
cox <- coxph(Surv(time, status) ~ karno + age, veteran, ties = "breslow")

answers <- list(
  lung = sapply(c("log", "log-log", "plain"), simplify = FALSE, function(type)
    list(at = at(by_sex(type), c(0, 180, 365, 730)), quantiles = quantile(by_sex(type)))),
  veteran_means = summary(survfit(Surv(time, status) ~ trt, veteran), rmean = 365)$table[, 5:6],
  heart = at(survfit(Surv(start, stop, event) ~ 1, heart), c(16, 100, 1000))[-1],
  logrank = test(Surv(time, status) ~ sex, lung),
  peto = test(Surv(time, status) ~ celltype + strata(trt), veteran, rho = 1),
  harrell = score(concordance(Surv(time, status) ~ age + strata(sex), lung, reverse = TRUE)),
  uno = score(concordance(Surv(time, status) ~ age, lung, timewt = "n/G2", ymax = 500, reverse = TRUE)),
  clustered = score(concordance(Surv(start, stop, event) ~ age, heart, cluster = id, reverse = TRUE)),
  paired = with(concordance(Surv(time, status) ~ age + diagtime, veteran, reverse = TRUE),
                c(concordance[1] - concordance[2], sqrt(sum(var * c(1, -1, -1, 1))))),
  brier = brier(cox, times = c(30, 100, 231))$brier
)
