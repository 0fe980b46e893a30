# Cox models on survival's own data sets. Each case's formula is also read by hazreg.

library(survival)

cases <- list(
  plain = list(data = "lung", formula = "Surv(time, status) ~ age + sex + ph.ecog"),
  breslow = list(
    data = "lung", formula = "Surv(time, status) ~ age * sex + log(wt.loss + 30)", ties = "breslow"
  ),
  factor = list(data = "veteran", formula = "Surv(time, status) ~ karno + celltype + trt"),
  spline = list(data = "veteran", formula = "Surv(time, status) ~ ns(age, 3) + karno"),
  strata = list(data = "veteran", formula = "Surv(time, status) ~ karno + age + strata(celltype)"),
  offset = list(data = "veteran", formula = "Surv(time, status) ~ age + trt + offset(-karno/30)"),
  heavy_ties = list(
    data = "veteran", formula = "Surv(ceiling(time/90), status) ~ karno + age + trt", robust = TRUE
  ),
  whole_weights = list(
    data = "veteran", formula = "Surv(ceiling(time/30), status) ~ karno + age", weights = "trt",
    weight_type = "frequency"
  ),
  real_weights = list(data = "pbc", formula = "Surv(time, status == 2) ~ age + log(bili)", weights = "albumin"),
  cluster = list(data = "lung", formula = "Surv(time, status) ~ age + sex + cluster(inst)"),
  counting = list(data = "heart", formula = "Surv(start, stop, event) ~ age + transplant + surgery"),
  counting_cluster = list(
    data = "heart", formula = "Surv(start, stop, event) ~ age + year + strata(surgery) + cluster(id)",
    ties = "breslow"
  ),
  age_scale = list(data = "pbc", formula = "Surv(age, age + time/365.25, status == 2) ~ bili + edema")
)

ns <- splines::ns
tight <- coxph.control(eps = 1e-13, toler.chol = 1e-14, iter.max = 50)
every_tenth <- function(values) unname(as.matrix(values)[seq(1, NROW(values), 10), , drop = FALSE])

answer <- function(case) {
  data <- getExportedValue("survival", case$data)
  rows <- seq_len(nrow(data))
  if (!is.null(case$weight_type)) rows <- rep(rows, data[[case$weights]])
  data <- data[rows, ]
  arguments <- list(as.formula(case$formula), data, control = tight, model = TRUE)
  arguments$ties <- case$ties
  arguments$robust <- case$robust
  if (!is.null(case$weights) && is.null(case$weight_type))
    arguments$weights <- data[[case$weights]] / mean(data[[case$weights]])
  fit <- do.call(coxph, arguments)
  robust <- !is.null(fit$naive.var)
  stop <- fit$y[, ncol(fit$y) - 1]
  times <- unname(c(0, quantile(stop, c(0.1, 0.3, 0.5, 0.7, 0.9), type = 1) + 1e-3, 2 * max(stop)))

  curve <- function(row) {
    bands <- lapply(c(log = "log", `log-log` = "log-log", plain = "plain"), function(type) {
      at <- summary(survfit(fit, data[match(row, rows), ], conf.type = type, conf.int = 0.9), times, extend = TRUE)
      list(estimate = c(at$surv), se = c(at$std.err), lower = c(at$lower), upper = c(at$upper))
    })
    own <- survfit(fit, data[match(row, rows), ])
    list(
      row = row, bands = bands,
      quantiles = c(quantile(own, c(0.25, 0.5, 0.9), conf.int = FALSE)),
      mean = summary(own, rmean = "individual")$table[["rmean"]],
      rmst = summary(own, rmean = times[5])$table[["rmean"]]
    )
  }
  # anova(fit) leaves weights and offsets out of its inner fits, so those are made here.
  in_turn <- function() {
    labels <- attr(terms(fit), "term.labels")
    refit <- function(k) {
      kept <- c("1", head(labels, k), if (!is.null(offset)) "offset(shift)")
      arguments[[1]] <- update(arguments[[1]], reformulate(kept, "."))
      arguments[[2]]$shift <- offset
      do.call(coxph, arguments)
    }
    do.call(anova, lapply(0:length(labels), refit))
  }
  kinds <- c("martingale", "deviance", "score", "dfbeta", "dfbetas", "schoenfeld", "scaledsch")
  transforms <- c("km", "rank", "identity", "log")
  baseline <- suppressWarnings(basehaz(fit, centered = FALSE))
  offset <- model.offset(fit$model)  # basehaz puts it at its mean.
  cumhaz <- baseline$hazard / if (is.null(offset)) 1 else exp(mean(offset))
  layers <- if (is.null(baseline$strata)) 0 * cumhaz else baseline$strata
  c(case, list(
    names = I(names(coef(fit))), coef = I(coef(fit)), var = fit$var, loglik = fit$loglik,
    n = fit$n, events = fit$nevent, aic = AIC(fit), bic = BIC(fit),
    tests = c(2 * diff(fit$loglik), fit$wald.test, fit$score, fit$rscore),
    concordance = fit$concordance[c("concordance", "std")],
    hazard_ratios = unname(summary(fit)$conf.int[, -2]),
    linear = every_tenth(fit$linear.predictors),
    residuals = sapply(kinds, function(kind) every_tenth(residuals(fit, kind)), simplify = FALSE),
    zph = sapply(transforms, function(g) unname(cox.zph(fit, g)$table), simplify = FALSE),
    zph_columns = unname(cox.zph(fit, terms = FALSE)$table),
    zph_residuals = with(cox.zph(fit), every_tenth(rowsum(y, time))),
    anova = if (!robust) unname(as.matrix(if (is.null(c(case$weights, offset))) anova(fit) else in_turn())),
    last_cumhaz = I(unname(tapply(cumhaz, layers, max))),
    times = times, curves = lapply(c(2, 60, 120), curve)
  ))
}

answers <- lapply(cases, answer)

small <- coxph(Surv(time, status) ~ karno, veteran, control = tight)
large <- coxph(Surv(time, status) ~ ns(karno, 3) + celltype, veteran, control = tight)
answers$nested <- unname(as.matrix(anova(small, large)))
