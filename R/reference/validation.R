# Calibration and manuscript tables, worked out with survival and polspline.

library(survival)
library(polspline)

data <- transform(gbsg, time = rfstime, event = status)
training <- data[c(TRUE, FALSE), ]
new <- data[c(FALSE, TRUE), ]
horizon <- 1500

fit <- coxph(Surv(time, event) ~ age + grade + log(nodes) + log1p(pgr) + hormon, training)
risk <- 1 - c(summary(survfit(fit, new), times = horizon)$surv)
new$x <- log(-log(1 - risk))
new$case <- new$event * (new$time <= horizon)
new$cut <- pmin(new$time, horizon)

smooth <- hare(new$cut, new$case, as.matrix(new$x))
gaps <- abs(phare(horizon, as.matrix(new$x), smooth) - risk)

# An event comes before censoring at the same time.
followed <- survfit(Surv(time - 0.25 * event, 1 - event) ~ 1, new)
chance <- stepfun(followed$time, c(1, followed$surv))(new$cut - 0.5)
weight <- (new$case | new$time >= horizon) / chance
binomial <- glm(case ~ x, quasibinomial("cloglog"), new, weight, control = list(epsilon = 1e-14))

fifth <- findInterval(risk, quantile(risk, 1:4 / 5, type = 1), left.open = TRUE)
grouped <- summary(survfit(Surv(time, event) ~ fifth, new, conf.type = "log-log"), times = horizon)

ratios <- function(formula, contrast = NULL, ...) {
  fit <- coxph(formula, data, ...)
  if (is.null(contrast)) contrast <- diag(length(coef(fit)))
  log_ratio <- c(contrast %*% coef(fit))
  se <- sqrt(diag(contrast %*% vcov(fit) %*% t(contrast)))
  margin <- qnorm(0.975) * se
  list(
    estimate = I(exp(log_ratio)), lower = I(exp(log_ratio - margin)),
    upper = I(exp(log_ratio + margin)), p = I(2 * pnorm(-abs(log_ratio / se)))
  )
}
basis <- splines::ns(data$age, 3)
ages <- predict(basis, c(40, 70)) - predict(basis, c(50, 50))

answers <- list(
  calibration = list(
    observed = 1 - summary(survfit(Surv(time, event) ~ 1, new), times = horizon)$surv,
    expected = mean(risk),
    slope = unname(coef(coxph(Surv(cut, case) ~ x, new))),
    horizon_slope = unname(coef(binomial)[2]),
    ici = mean(gaps),
    e50 = unname(quantile(gaps, 0.5, type = 1)),
    e90 = unname(quantile(gaps, 0.9, type = 1))
  ),
  groups = list(observed = 1 - grouped$surv, lower = 1 - grouped$upper, upper = 1 - grouped$lower),
  adjusted = ratios(Surv(time, event) ~ I(age / 10) + factor(grade) + hormon + strata(meno)),
  unadjusted = ratios(Surv(time, event) ~ factor(grade) + strata(meno)),
  counts = list(subjects = c(table(data$grade), use.names = FALSE), events = c(rowsum(data$event, data$grade))),
  spline = ratios(Surv(time, event) ~ splines::ns(age, 3) + hormon, cbind(ages, 0)),
  interaction = ratios(Surv(time, event) ~ hormon * age, rbind(c(1, 0, 60)))
)
