\name{hz_evaluate}
\alias{hz_evaluate}
\alias{hz_hazard_ratio}
\alias{hz_crosscheck}
\alias{hz_call}
\alias{as.data.frame.hazreg_object}
\alias{plot.hazreg_object}
\alias{plot.hazreg_result}
\alias{plot.hazreg_hazard_ratio}
\title{Score, Interpret and Check a Model}
\description{
\code{hz_evaluate} scores predictions, \code{hz_hazard_ratio} compares two profiles over time, and
\code{hz_crosscheck} fits the same model with the R package that defines it. \code{hz_call} calls
any other function of the Python library, such as \code{"table_one"}, \code{"rates"},
\code{"subgroups"}, \code{"standardize"}, \code{"decision_curve"}, \code{"explain"},
\code{"compare_distributions"}, \code{"impute"}, \code{"pool"} or \code{"propensity_weights"}.
}
\usage{
hz_evaluate(fit, newdata = NULL, ...)
hz_hazard_ratio(fit, exposed, reference, times = NULL, at = NULL, ...)
hz_crosscheck(fit, ...)
hz_call(.name, ...)
\method{plot}{hazreg_hazard_ratio}(x, col = "#0072B2", ...)
}
\arguments{
  \item{fit}{A fitted model.}
  \item{newdata}{A data frame with the outcome. By default the training rows.}
  \item{exposed, reference}{Named lists of the values in which the two profiles differ.}
  \item{times}{When to compare the hazards.}
  \item{at}{A named list of the values of other covariates.}
  \item{.name}{Such as \code{"cross_validate"} or \code{"metrics.concordance"}.}
  \item{x}{A result of \code{hz_hazard_ratio}.}
  \item{col}{The colour of the curve and its band.}
  \item{...}{Arguments of the Python function, or for \code{plot} of \code{\link{plot.default}}.}
}
\value{
A result that is one table is a data frame. Any other prints as in Python, and
\code{as.data.frame} gives its numbers. Both kinds have \code{plot}, and their parts are reached
with \code{$}. \code{hz_crosscheck} has its verdict in \code{$ok}.

\code{"impute"} gives a list of data frames, which a model takes as its \code{data}.
\code{"propensity_weights"} gives a numeric vector with a \code{$balance} table. Pass it unchanged as
\code{weights}, and standard errors allow for the estimation of the weights.
}
\examples{
\donttest{
if (hz_available() && requireNamespace("survival")) {
  fit <- hz_coxph(Surv(time, status) ~ factor(sex), survival::lung)
  groups <- hz_call("subgroups", fit, "sex", by = "age > 65")
  print(as.data.frame(groups))
  plot(groups)
}
}
}
