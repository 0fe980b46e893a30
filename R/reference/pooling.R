# Rubin's rules and the test D1 in mice, for completed tables that any program can make again.

library(survival)
library(mice)

# Table k takes, for its j-th missing value, the (k j + k^2)-th observed one, counting round.
completed <- function(k) {
  table <- survival::lung[!is.na(survival::lung$ph.ecog), ]
  table$ph.ecog <- pmin(table$ph.ecog, 2)
  for (name in c("meal.cal", "wt.loss")) {
    absent <- is.na(table[[name]])
    seen <- table[[name]][!absent]
    table[[name]][absent] <- seen[(k * seq_len(sum(absent)) + k^2) %% length(seen) + 1]
  }
  table
}

tables <- lapply(1:6, completed)
full <- Surv(time, status) ~ sex + factor(ph.ecog) + meal.cal + wt.loss
fits <- function(model, formula) as.mira(lapply(tables, function(table) model(formula, table)))

pooled <- function(model, ...) {
  found <- suppressWarnings(pool(fits(model, full), ...)) # broom warns about survreg.
  limits <- summary(found, conf.int = TRUE)
  c(
    found$pooled[c("estimate", "t", "df", "riv", "lambda", "fmi")],
    list(
      term = as.character(limits$term), p = limits$p.value, dfcom = found$pooled$dfcom[1],
      lower = limits[["2.5 %"]], upper = limits[["97.5 %"]]
    )
  )
}

tested <- function(smaller, dfcom) {
  as.numeric(D1(fits(coxph, full), fits(coxph, smaller), dfcom = dfcom)$result[1, 1:4])
}

without_diet <- Surv(time, status) ~ sex + factor(ph.ecog)
answers <- list(
  coxph = pooled(coxph),
  survreg = pooled(function(...) survreg(..., control = survreg.control(rel.tolerance = 1e-13))),
  few_df = pooled(coxph, dfcom = 12),
  diet = tested(without_diet, 159),
  diet_large_sample = tested(without_diet, 1e12),
  ecog = tested(Surv(time, status) ~ sex + meal.cal + wt.loss, 159)
)
