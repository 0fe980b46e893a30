# polspline's HARE models of two data sets, with its predictions from them, and the same terms
# fitted as a Poisson regression on finely split time.
library(survival)
library(polspline)

describe <- function(time, event, x, ...) {
  fit <- hare(time, event, x, ...)
  rows <- c(1, 20, 77, 130)
  times <- unname(quantile(time, c(0.05, 0.3, 0.6, 0.95)))
  at <- function(f, points) sapply(points, function(point) f(rep(point, 4), x[rows, ], fit))
  list(
    fields = unclass(fit)[names(fit) != "call"], rows = rows - 1, times = times,
    hazard = at(hhare, times), density = at(dhare, times), distribution = at(phare, times),
    quantiles = at(qhare, c(0.1, 0.5, 0.9))
  )
}

lung_cancer <- model.matrix(~ trt + celltype + karno + diagtime + age + prior, veteran)[, -1]
breast <- as.matrix(gbsg[c("age", "meno", "size", "grade", "nodes", "pgr", "er", "hormon")])
on_veteran <- function(...) describe(veteran$time, veteran$status, lung_cancer, ...)

# The log-hazard is taken as constant over each quarter of a day, at its value in the middle.
split <- survSplit(Surv(time, status) ~ karno + age, veteran, cut = seq(0.25, 999, 0.25))
middle <- (split$tstart + split$time) / 2
poisson <- function(hinge) {
  terms <- function(t) with(split, {
    early <- hinge(100 - t, 50)
    cbind(1, karno, age, hinge(age - 60, 10.5), early, early * karno)
  })
  # An event is a count at its own time, on an exposure too short to matter.
  died <- split$status == 1
  x <- rbind(terms(middle), terms(split$time)[died, ])
  exposure <- c(split$time - split$tstart, rep(1e-12, sum(died)))
  fit <- suppressWarnings(glm.fit(
    x, c(0 * middle, rep(1, sum(died))), offset = log(exposure), family = stats::poisson(),
    start = c(-4.9, rep(0, 5)), control = list(epsilon = 1e-13, maxit = 50)
  ))
  covariance <- solve(crossprod(x, x * fit$fitted.values))
  list(coef = unname(fit$coefficients), se = unname(sqrt(diag(covariance))))
}
cube <- function(u) pmax(u, 0)^3

answers <- list(
  veteran = on_veteran(),
  prophaz = on_veteran(prophaz = TRUE),
  additive = on_veteran(additive = TRUE),
  linear = on_veteran(linear = 5),
  penalty = on_veteran(penalty = 8),
  maxdim = on_veteran(maxdim = 6),
  include = on_veteran(include = rbind(c(0, 5))),
  exclude = on_veteran(exclude = rbind(c(0, 5))),
  gbsg = describe(gbsg$rfstime, gbsg$status, breast),
  poisson_1 = poisson(function(u, w) pmax(u, 0)),
  poisson_3 = poisson(function(u, w) (cube(u + w) - 2 * cube(u) + cube(u - w)) / (6 * w^2))
)
