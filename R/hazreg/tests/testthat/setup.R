library(survival)

patients <- transform(
  lung,
  sex = factor(sex, 1:2, c("male", "female")),
  w = rep_len(c(0.5, 1, 2.5), nrow(lung))
)

gammopathy <- transform(
  mgus2[seq(1, 1384, 3), ],
  time = ifelse(pstat == 1, ptime, futime),
  event = factor(ifelse(pstat == 1, 1, 2 * death), 0:2, c("censor", "pcm", "death"))
)

expect_same_cox <- function(ours, theirs) {
  expect_equal(coef(ours), coef(theirs), tolerance = 1e-6)
  expect_equal(vcov(ours), vcov(theirs), tolerance = 1e-6)
  expect_equal(nobs(ours), theirs$n)
}

expect_refusal <- function(code, message) expect_error(code, message, class = "hazreg_error")
