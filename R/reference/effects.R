# Standardised Cox curves, as the average of survfit's curve for each patient.
library(survival)

data <- read.csv("hazreg/datasets/tables/gbsg.csv")
times <- c(100, 365, 1000, 1825)

standardized <- function(formula, weighted = FALSE) {
  data <- data[seq(1, nrow(data), by = 4), ]
  weights <- data$w <- if (weighted) data$grade else rep(1, nrow(data))
  environment(formula) <- environment()
  fit <- coxph(formula, data, weights = w)
  lapply(0:1, function(treated) {
    data$hormon <- treated
    curves <- survfit(fit, newdata = data, se.fit = FALSE)
    survival <- matrix(summary(curves, times, extend = TRUE)$surv, length(times))
    rmst <- summary(curves, rmean = 1825)$table[, "rmean"]
    list(survival = c(survival %*% weights) / sum(weights), rmst = weighted.mean(rmst, weights))
  })
}

fit <- coxph(Surv(time, event) ~ hormon * age + splines::ns(nodes, 3), data)
x <- model.matrix(fit, data.frame(hormon = 1:0, age = 60, nodes = c(10, 2), time = 1, event = 1))
contrast <- x[1, ] - x[2, ]
se <- sqrt(c(contrast %*% vcov(fit) %*% contrast))

answers <- list(
  times = times,
  plain = standardized(Surv(time, event) ~ hormon * age + factor(grade) + log(nodes)),
  strata = standardized(Surv(time, event) ~ strata(hormon) + age + log(nodes)),
  weighted = standardized(Surv(time, event) ~ hormon + age + log(nodes), weighted = TRUE),
  ratio = exp(sum(contrast * coef(fit)) + qnorm(c(0.5, 0.025, 0.975)) * se)
)
