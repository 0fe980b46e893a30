\name{hz_evaluate}
\alias{hz_evaluate}
\alias{hz_hazard_ratio}
\alias{hz_crosscheck}
\alias{hz_call}
\alias{plot.hazreg_hazard_ratio}
\title{Score, Interpret and Check a Model}
\description{
\code{hz_evaluate} scores predictions, \code{hz_hazard_ratio} compares two profiles over time, and
\code{hz_crosscheck} fits the same model with the R package that defines it. \code{hz_call} calls
any other function of the Python library.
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
A data frame from \code{hz_evaluate} and \code{hz_hazard_ratio}. From \code{hz_crosscheck}, a report
to print, with its verdict in \code{$ok} and its numbers in \code{$table}.
}
