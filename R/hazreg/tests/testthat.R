library(testthat)
library(hazreg)

test_check("hazreg")
