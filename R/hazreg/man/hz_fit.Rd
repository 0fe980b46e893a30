\name{hz_fit}
\alias{hz_fit}
\alias{hz_hare}
\alias{hz_coxph}
\alias{hz_survfit}
\alias{hz_survdiff}
\alias{hz_rsf}
\alias{hz_dse}
\alias{hz_deepsurv}
\alias{hz_deephit}
\alias{hz_coxnet}
\alias{hz_finegray}
\alias{hz_survreg}
\alias{hz_flexsurvreg}
\alias{hz_flexsurvspline}
\title{Fit a Survival Model}
\description{
Fit hazard regression; a Cox, lasso or Fine-Gray model; Kaplan-Meier, Aalen-Johansen or Turnbull
curves; a log-rank or Gray's test; a parametric or Royston-Parmar model; a random survival forest;
or a neural network. A factor status means competing risks or several states.
\code{hz_fit} fits any model of the Python library by its name.
}
\usage{
hz_fit(model, formula, data, ...)
hz_hare(formula, data, ...)
hz_coxph(formula, data, ...)
hz_survfit(formula, data, ...)
hz_survdiff(formula, data, ...)
hz_rsf(formula, data, ...)
hz_dse(formula, data, ...)
hz_deepsurv(formula, data, ...)
hz_deephit(formula, data, ...)
hz_coxnet(formula, data, ...)
hz_finegray(formula, data, ...)
hz_survreg(formula, data, ...)
hz_flexsurvreg(formula, data, ...)
hz_flexsurvspline(formula, data, ...)
}
\arguments{
  \item{model}{The name of the Python function, such as \code{"coxph"}.}
  \item{formula}{A formula with \code{Surv} on its left, or its text. Variables are looked up in
    \code{data}, and then in the formula's environment. It is read by hazreg, so a function of your own must be named in \code{functions = list(f = f)}.}
  \item{data}{A data frame, or the tables from \code{hz_call("impute", ...)}, whose fits are pooled.}
  \item{...}{The model's keywords, spelt as in Python, or with a dot for an underscore. \code{tt} may be an R function of \code{x} and \code{t}.
    \code{weights}, \code{subset},
    \code{cluster}, \code{id} and \code{istate} are evaluated in \code{data}, and then in the formula's
    environment. \code{id = FALSE} says that every row is a different subject. \code{na.action} is as in survival. Whole-number weights
    need \code{weight_type = "frequency"} or \code{"sampling"}. Random models take \code{seed}, and are not affected by \code{set.seed}.}
}
\value{
A \code{\link{hazreg_fit}}. Bad input raises an error of class \code{hazreg_error}, and warnings
have the class \code{hazreg_warning}.
}
\examples{
\donttest{
if (hz_available() && requireNamespace("survival")) {
  hz_coxph(Surv(time, status) ~ age + factor(sex), survival::lung, subset = age > 50)
}
}
}
