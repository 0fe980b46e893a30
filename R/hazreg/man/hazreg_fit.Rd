\name{hazreg_fit}
\alias{hazreg_fit}
\alias{$.hazreg_object}
\alias{print.hazreg_fit}
\alias{summary.hazreg_object}
\alias{coef.hazreg_fit}
\alias{vcov.hazreg_fit}
\alias{confint.hazreg_fit}
\alias{logLik.hazreg_fit}
\alias{nobs.hazreg_fit}
\alias{predict.hazreg_fit}
\alias{plot.hazreg_fit}
\alias{summary.hazreg_fit}
\alias{anova.hazreg_fit}
\alias{residuals.hazreg_fit}
\alias{formula.hazreg_fit}
\alias{tidy.hazreg_fit}
\alias{glance.hazreg_fit}
\alias{plot.hazreg_object}
\alias{plot.hazreg_table}
\title{Methods for Fitted Models}
\description{
A fit has \code{print}, \code{summary}, \code{nobs}, \code{formula}, \code{update}, \code{predict},
\code{plot} and broom's \code{glance}. A model with coefficients also has \code{coef}, \code{vcov},
\code{confint}, \code{logLik}, \code{summary(fit)$coefficients} and broom's \code{tidy}.
\code{anova} and \code{residuals} work where the Python model has them. Every attribute and method
of the Python object is reached with \code{$}, and \code{plot} shows any result that Python can
draw, as in \code{plot(fit$zph())}.
}
\usage{
\method{confint}{hazreg_fit}(object, parm, level = 0.95, ...)
\method{predict}{hazreg_fit}(object, newdata = NULL, type = NULL, times = NULL,
        p = NULL, cause = NULL, ...)
\method{plot}{hazreg_fit}(x, newdata = NULL, type = NULL,
     col = NULL, lty = 1, lwd = 2, legend = NULL, risk.table = NULL,
     cause = NULL, ...)
}
\arguments{
  \item{object, x}{A fitted model.}
  \item{parm}{The coefficients, by name or position. By default all.}
  \item{level}{The confidence level of the Wald intervals.}
  \item{newdata}{A data frame, or a list for one subject. By default \code{predict} takes the
    training rows, and \code{plot} the Kaplan-Meier groups or else the training rows at the 10th,
    50th and 90th percentiles of risk.}
  \item{type}{For \code{predict}: \code{"survival"}, \code{"cumhaz"}, \code{"hazard"},
    \code{"density"} or \code{"rmst"} at \code{times}; \code{"quantile"} at \code{p};
    \code{"median"}; \code{"mean"}; \code{"score"}, which is higher for an earlier event; or, for a
    model with a linear predictor, \code{"lp"} and its exponential \code{"risk"}. For \code{plot}:
    \code{"survival"}, \code{"cumhaz"} or \code{"hazard"}. With competing risks or several states,
    both also take \code{"incidence"}, which is then the default, and \code{"probability"}, that of
    being in each state. Otherwise the default is \code{"survival"}.}
  \item{cause}{A level of the status, or a transition such as \code{"ill -> dead"} for a hazard.
    By default all of them, which \code{predict} gives as the third dimension of an array.}
  \item{times}{Times from the start of follow-up.}
  \item{p}{Probabilities of having had the event.}
  \item{col, lty, lwd}{The style of each curve, recycled.}
  \item{legend}{A position such as \code{"topright"}, or \code{FALSE}. By default there is a legend
    for two to eight curves.}
  \item{risk.table}{Whether to print the numbers at risk under Kaplan-Meier curves. By default they
    are printed for up to eight groups.}
  \item{...}{For \code{plot}, arguments of \code{\link{plot.default}}. The others take none.}
}
\value{
\code{predict} gives a matrix with a row for each subject and a column for each of \code{times} or
\code{p}, and otherwise a vector. A row with a missing covariate gives \code{NA}. \code{plot}
invisibly gives a data frame for each curve. \code{nobs} counts rows, also for a Cox model.
}
