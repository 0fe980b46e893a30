# Design matrices for chosen and for random formulas, on training rows and on new rows.
#
# To keep the recording small, a matrix is given by its column names and by two weighted sums of
# each column. HAZREG_RANDOM_FORMULAS asks for more than the usual number of random formulas.

library(survival)
library(splines)
set.seed(20)

make_table <- function(n, spread) {
  data.frame(
    time = round(rexp(n) + 0.01, 2), status = rbinom(n, 1, 0.7),
    x = round(rnorm(n, 50, 10 * spread), 2), z = round(runif(n, 1, 9 * spread), 2),
    k = sample(1:4, n, TRUE), ties = pmax(0, round(rnorm(n, 0.5, 4))),
    g = sample(c("b", "c", "a"), n, TRUE), h = sample(c("yes", "no"), n, TRUE),
    f = factor(sample(c("low", "mid", "high"), n, TRUE), c("low", "unused", "mid", "high")),
    flag = runif(n) < 0.5, ph.ecog = sample(c(0, 1, 2, NA), n, TRUE, c(3, 3, 3, 1)),
    `tumour size` = round(runif(n, 5, 60)), gappy = replace(round(rnorm(n), 2), c(2, 7), NA),
    check.names = FALSE
  )
}
train <- make_table(90, 1)
new <- make_table(12, 2.5)

digest <- function(x) {
  rows <- seq_len(nrow(x))
  I(unname(c(colSums(x * sin(rows)), colSums(x * sqrt(rows)))))
}

design <- function(right, predict = TRUE) {
  formula <- as.formula(paste("Surv(time, status) ~", right))
  frame <- suppressWarnings(model.frame(formula, train, drop.unused.levels = TRUE))
  terms <- delete.response(terms(frame))
  attr(terms, "intercept") <- 1L
  x <- model.matrix(terms, frame)
  answer <- list(
    right = right, terms = I(attr(terms, "term.labels")), columns = I(colnames(x)[-1]),
    assign = I(attr(x, "assign")[-1]), dropped = I(as.integer(attr(frame, "na.action"))),
    train = digest(x[, -1, drop = FALSE])
  )
  if (predict) {
    fresh <- suppressWarnings(model.frame(terms, new, xlev = .getXlevels(terms, frame)))
    x <- model.matrix(terms, fresh, contrasts.arg = attr(x, "contrasts"))
    answer$new <- digest(x[, -1, drop = FALSE])
  }
  answer
}

chosen <- c(
  "1", "x + g", "g + x - 1", "0 + g", "x:g", "g:h", "g + g:h", "x:z + x:g", "h:g + g", "g/x",
  "(g + h)/x", "x %in% g", "(x + z) %in% (g + h)", "(x + g + h)^2", "(x + z + g + h)^3 - x:z",
  "(x + g)**2", "x^2", "g * h * flag", "-x + x + z", "x + (-x)", "f", "f * x", "flag", "flag:x",
  "I(k^2)", "I(k**2)", "I(-k^2)", "I(2^-k)", "I(k^2^0.5)", "I(x/10 - 3 * z)", "I(x%%7)", "I(-x%/%7)",
  "I(x * 1e5 + 1e-4 + 100000 + 0.00012 + 123456789)", "x > 50", "x > 50 & k == 2", "!flag",
  "I(!x > 50 | flag)", "I(ph.ecog > 0)", "I(ph.ecog > 0 & flag)", "I(ph.ecog > 0 | flag)",
  "I(xor(flag, k > 2))", "I(g %in% c('a', 'c'))", "I(ph.ecog %in% 1:2)", "I(g == 'a')",
  "I(f != \"mid\")", "I(flag == TRUE)", "I(flag * T)", "is.na(gappy)", "`tumour size` * ph.ecog",
  "log(`tumour size`)", "log(z) + log(z, 2) + log(z, base = 3) + log10(z) + log1p(z) + sqrt(z)",
  "exp(-z) + abs(gappy) + sign(gappy) + floor(z) + ceiling(z) + trunc(gappy) + sin(pi * z)",
  "round(z) + round(z, 1) + round(x, -1)", "plogis(gappy) + atan(x) + tanh(gappy)",
  "pmin(x, 50) + pmax(gappy, 0, z - 5) + pmax(gappy, 0, na.rm = TRUE)",
  "ifelse(x > 50, z, 0)", "ifelse(ph.ecog > 0, 'ill', 'well')", "ifelse(is.na(gappy), 0, gappy)",
  "ifelse(k == 1, 'one', ifelse(k == 2, 'two', NA))", "ifelse(gappy > 0, log(gappy), 0)",
  "as.numeric(f)", "as.integer(z)", "as.numeric(flag)", "as.factor(k)", "as.character(f)",
  "factor(k)", "factor(ph.ecog)", "factor(k/3)", "factor(flag)", "factor(k, levels = c(3, 1, 2))",
  "factor(k, 1:4, c('w', 'x', 'x', 'z'))", "factor(h, labels = c('N', 'Y'))",
  "factor(k, exclude = 2)", "addNA(ph.ecog)", "droplevels(f)", "interaction(g, h)",
  "relevel(f, 'high')", "relevel(factor(k), ref = 3)", "relevel(factor(ph.ecog), ref = 2)",
  "relevel(factor(ph.ecog), ref = '2')", "I(ordered(k) > 2)",
  "cut(x, c(-Inf, 45.1234, 55, Inf))", "cut(x, c(0, 50, Inf))",
  "cut(x, c(40, 50, 60), right = FALSE)",
  "cut(k, 1:4, include.lowest = TRUE)", "cut(k, c(1, 2, 4), include.lowest = TRUE, right = FALSE)",
  "cut(x, seq(20, 80, by = 20), labels = c('c', 'b', 'a'))", "cut(z, c(0, 4, 99), FALSE)",
  "cut(x * 100, br = c(0, 5000, 12345), dig.lab = 5)", "findInterval(x, c(45, 55))",
  "scale(x)", "scale(gappy)", "scale(x, scale = FALSE)", "scale(x, center = FALSE)",
  "poly(x, 1)", "poly(x, 4)", "poly(x, degree = 2, raw = TRUE)", "poly(z, 2):g",
  "ns(x)", "ns(x, 2)", "ns(x, df = 5)", "ns(gappy, 3)", "ns(x, knots = c(55, 45))", "ns(ties, 4)",
  "ns(-ties, 4)", "ns(x, 4, intercept = TRUE)", "ns(x, 3, Boundary.knots = c(40, 60))",
  "splines::ns(log(z), 3) * h", "bs(x)", "bs(x, 6)", "bs(gappy, df = 4, degree = 2)", "bs(ties, 6)",
  "bs(x, knots = 50, degree = 1)", "bs(x, 5, intercept = TRUE)",
  "bs(x, 5, Boundary.knots = c(40, 60))", "cbind(x, w = z)", ".",
  "cut(x, c(0, 40, 50, 60, 200), labels = rep(c('a', 'b'), 2))", "stats::poly(x, 2)",
  "factor(k, 1:4, rep(c('a', 'b'), each = 2))", "factor(k, 1:4, rep(c('a', 'b'), c(3, 1)))",
  "factor(k, 1:4, rep(c('u', 'v', 'w'), length.out = 4))", "bs(x, knots = base::rep(50, 2))"
)

# R computes these afresh on new rows, or loses their contrasts there, so only training is compared.
training_only <- c(
  "scale(x, 50, 10)", "cut(x, 3)",
  "cut(x, quantile(x))", "cut(z, quantile(z, 0:3/3), include.lowest = TRUE)",
  "cut(ties, unique(quantile(ties, seq(0, 1, 0.2))), include.lowest = TRUE)",
  "I(x > median(x))", "I((x - mean(x))/sd(x))", "I(gappy - mean(gappy, na.rm = TRUE))",
  "I(x/IQR(x) + mad(z) + var(z) + min(x, z) - max(z) + sum(k))",
  paste0("I(x - quantile(x, 0.33, type = ", 1:9, "))"),
  "C(factor(k), contr.sum)", "C(factor(k), helmert) * x", "C(factor(k), contr.poly)",
  "C(factor(k), contr.SAS)", "C(factor(k), base = 3)", ". - x - gappy", "log(z) + . - g",
  "as.numeric(interaction(f, g))", "as.numeric(interaction(k > 2, k, h))",
  "as.numeric(interaction(f, g, drop = TRUE))", "as.numeric(factor(interaction(f, g)))",
  "relevel(C(factor(k), sum), 2)",
  "(. - f - g - ph.ecog - gappy - ties - k):x"
)

atoms <- c(
  "x", "z", "g", "h", "f", "flag", "ph.ecog", "`tumour size`", "gappy", "factor(k)", "log(z)",
  "I(x^2)", "I(x > 50)", "ns(x, 2)", "bs(z, 4)", "poly(z, 2)", "scale(gappy)", "relevel(f, 'mid')",
  "cut(x, c(-Inf, 50, Inf))", "ifelse(k > 2, z, 0)"
)
random_terms <- function(pool, depth) {
  if (depth == 0 || runif(1) < 0.15) return(sample(pool, 1))
  operator <- sample(c("+", "-", ":", "*", "/", "%in%", "^"), 1, prob = c(6, 1, 3, 2, 1, 1, 1))
  right <- if (operator == "^") sample(2:3, 1) else random_terms(pool, depth - 1)
  left <- random_terms(pool, depth - 1)
  text <- paste(if (operator == "^") paste0("(", left, ")") else left, operator, right)
  if (runif(1) < 0.5 || operator == "-") paste0("(", text, if (operator == "-") " + k", ")") else text
}
random <- list()
while (length(random) < as.integer(Sys.getenv("HAZREG_RANDOM_FORMULAS", "120"))) {
  answer <- design(random_terms(sample(atoms, 5), 3))
  if (length(answer$columns) <= 24) random <- c(random, list(answer))
}

stratified <- lapply(
  c(
    "x + strata(g)", "strata(h):x", "strata(h) * x", "strata(h) * g", "g + strata(h):g",
    "x + strata(k)", "x + strata(k, h)", "x + strata(g, h)", "x + strata(k) + strata(g)",
    "x + strata(old = z > 5)", "x + strata(ph.ecog, na.group = TRUE)",
    "x + survival::strata(g)", "x + strata(k, h, shortlabel = TRUE, sep = '/')", "x + offset(log(z)) + offset(k/9) + strata(f)"
  ),
  function(right) {
    fit <- coxph(as.formula(paste("Surv(time, status) ~", right)), train, x = TRUE, iter.max = 0)
    list(
      right = right, columns = I(colnames(fit$x)), train = digest(fit$x),
      strata = gsub(" +(,|$)", "\\1", as.character(fit$strata)),
      levels = gsub(" +(,|$)", "\\1", levels(droplevels(fit$strata)))
    )
  }
)

close_times <- c(1, 1 + 1e-8, 1 + 2e-8, 1 + 3e-8, 1 + 1e-6, 0.1 + 0.2, 0.3, 3, 2.5, 3 - 1e-12)
tied <- aeqSurv(Surv(close_times))[, 1]

# Where n * p is a whole number but for rounding, types 1 to 3 jump.
quantiles <- lapply(1:9, function(type) {
  unlist(lapply(c(10, 25, 50, 90, 100), function(n) quantile(1:n, 0:100 / 100, names = FALSE, type = type)))
})

answers <- list(
  train = train, new = new, f_levels = levels(train$f),
  chosen = c(lapply(chosen, design), lapply(training_only, design, predict = FALSE)),
  random = random, stratified = stratified,
  quantiles = lapply(quantiles, round, 6),
  tied_to = match(tied, close_times)
)
