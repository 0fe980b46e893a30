# Subgroup analyses with coxph: a fit to each level, and Wald's test in a fit with the interaction.

library(survival)

deaths <- subset(colon, etype == 2)
deaths$w <- 0.5 + deaths$id %% 7 / 4
deaths$centre <- deaths$id %% 40
deaths$cause <- factor(deaths$status * (1 + deaths$id %% 3 %/% 2))

analyse <- function(data, treatment, by, others = "1", outcome = "Surv(time, status)", how = "") {
  data$g <- factor(eval(str2lang(by), data))
  data <- data[!is.na(data$g), ]
  fit <- function(terms, data) {
    eval(str2lang(sprintf("coxph(%s ~ %s + %s, data, %s)", outcome, terms, others, how)))
  }
  own <- function(fit, pattern) grep(pattern, names(coef(fit)))
  numbers <- function(fit, pattern) cbind(coef(fit), confint(fit))[own(fit, pattern), , drop = FALSE]
  each <- lapply(split(data, data$g), function(part) numbers(fit(treatment, part), treatment))
  crossed <- fit(paste(treatment, "* g"), data)
  k <- own(crossed, ":g")
  wald <- coef(crossed)[k] %*% solve(vcov(crossed)[k, k], coef(crossed)[k])
  nested <- numbers(fit(paste("g /", treatment), data), paste0(":", treatment))
  level <- rep(seq_along(each), length.out = nrow(nested))
  list(
    separate = c(t(exp(do.call(rbind, each)))), interaction = c(t(exp(nested[order(level), ]))),
    p = pchisq(c(wald), length(k), lower.tail = FALSE)
  )
}

answers <- list(
  arms = analyse(deaths, "rx", "differ"),
  adjusted = analyse(deaths, "rx", "age >= 65", "age + factor(extent > 2) + strata(surg)"),
  weighted = analyse(deaths, "obstruct", "sex", "age", how = "weights = w, cluster = centre"),
  subset = analyse(subset(deaths, age > 50), "nodes", "sex", "rx"),
  cause = analyse(
    deaths, "rx", "node4", "age", "Surv(time, cause == '2')", "ties = 'breslow', robust = TRUE"
  ),
  recurrent = analyse(cgd, "treat", "inherit", "age", "Surv(tstart, tstop, status)", "cluster = id")
)
