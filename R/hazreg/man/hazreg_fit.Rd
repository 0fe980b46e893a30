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
\alias{quantile.hazreg_fit}
\alias{as.data.frame.hazreg_fit}
\alias{[.hazreg_fit}
\alias{median.hazreg_fit}
\alias{terms.hazreg_fit}
\alias{model.matrix.hazreg_fit}
\alias{extractAIC.hazreg_fit}
\alias{deviance.hazreg_fit}
\title{Methods for Fitted Models}
\description{
A fit has \code{print}, \code{summary}, \code{nobs}, \code{formula}, \code{terms}, \code{model.matrix}, \code{update}, \code{predict},
\code{plot} and broom's \code{glance}. A model with coefficients also has \code{coef}, \code{vcov},
\code{confint}, \code{logLik}, \code{drop1}, \code{step}, \code{summary(fit)$coefficients} and broom's \code{tidy}.
Cox, \code{survreg} and HARE models have \code{residuals}, of survival's types, and the curves of \code{hz_survfit}
have \code{quantile} and \code{median}.

Under competing risks or with several states, \code{fit["death"]} or \code{fit[2]} is the model of
one transition. Every attribute and method of the Python object is reached with \code{$}, as in
\code{plot(fit$zph())}.
}
\usage{
\method{summary}{hazreg_fit}(object, ..., times = NULL, conf.int = NULL)
\method{anova}{hazreg_fit}(object, ..., test = NULL)
\method{confint}{hazreg_fit}(object, parm, level = 0.95, ...)
\method{predict}{hazreg_fit}(object, newdata = NULL, type = NULL, times = NULL,
        p = NULL, cause = NULL, se.fit = FALSE, reference = NULL, ...)
\method{plot}{hazreg_fit}(x, newdata = NULL, type = NULL,
     col = NULL, lty = NULL, lwd = 2, legend = NULL, risk.table = NULL,
     cause = NULL, conf.int = NULL, mark.time = FALSE, fun = NULL, xscale = 1, ...)
}
\arguments{
  \item{object, x}{A fitted model.}
  \item{parm}{The coefficients, by name or position. By default all.}
  \item{level}{The confidence level.}
  \item{conf.int}{For \code{summary}, the confidence level. For \code{plot}, whether to shade the
    intervals of Kaplan-Meier or Aalen-Johansen curves, as is done by default for a single group.}
  \item{mark.time}{Whether to mark the censoring times on such curves.}
  \item{fun}{As in survival, \code{"event"} for one minus the survival, or \code{"cumhaz"}.}
  \item{xscale}{What to divide the times by, such as 365.25 for years. \code{xlim} is in the new unit.}
  \item{test}{\code{"Chisq"} for likelihood ratio tests, of the terms as they are added in turn or of
    nested models. \code{"Wald"} tests each term given all the others, and is the default for a
    model with no likelihood ratio tests.}
  \item{newdata}{A data frame, or a list for one subject. By default \code{predict} takes the
    training rows, and \code{plot} the Kaplan-Meier groups or else the training rows at the 10th,
    50th and 90th percentiles of risk.}
  \item{type}{For \code{predict}: \code{"survival"}, \code{"cumhaz"}, \code{"hazard"},
    \code{"density"} or \code{"rmst"} at \code{times}; \code{"quantile"} at \code{p};
    \code{"median"}; \code{"mean"}; \code{"score"}, which is higher for an earlier event; or, for a
    model with a linear predictor, \code{"lp"} and its exponential \code{"risk"}, or for \code{survreg}
    \code{"response"}; and for a Cox model \code{"terms"} and \code{"expected"}, the cumulative
    hazard over each row's follow-up. As in flexsurv, \code{"lp"} of its models is the location
    parameter, not logged. Without \code{times}, the default is \code{"lp"} for a
    Cox model and \code{"response"} for \code{survreg}. For \code{plot}:
    \code{"survival"}, \code{"cumhaz"} or \code{"hazard"}. With competing risks or several states,
    both also take \code{"incidence"}, which is then the default, and \code{"probability"}, that of
    being in each state. Otherwise the default is \code{"survival"}. \code{plot} also draws a
    model's own plots: \code{"effects"} for smooth HARE, \code{"path"} and \code{"cv"} for the lasso,
    \code{"importance"} for a forest, and \code{"states"} for Aalen-Johansen curves.}
  \item{cause}{A level of the status, or a transition such as \code{"ill -> dead"} for a hazard.
    By default all of them, which \code{predict} gives as the third dimension of an array.}
  \item{se.fit}{Whether to add standard errors to the linear predictor of a Cox or parametric model.}
  \item{reference}{Where a Cox model's linear predictor is 0: at the mean covariates of the row's own
    stratum (\code{"strata"}, the default), at those of the \code{"sample"}, or at \code{"zero"}.}
  \item{times}{Times from the start of follow-up. \code{summary} takes them for \code{hz_survfit}.}
  \item{p}{Probabilities of having had the event.}
  \item{col, lty, lwd}{The style of each curve, recycled.}
  \item{legend}{A position such as \code{"topright"}, or \code{FALSE}. By default there is a legend
    for two to eight curves.}
  \item{risk.table}{Whether to print the numbers at risk under Kaplan-Meier and Aalen-Johansen curves. By default they
    are printed for up to eight groups.}
  \item{...}{For \code{plot}, arguments of \code{\link{plot.default}}, or of the model's own plot.
    For \code{anova}, further models.}
}
\value{
\code{predict} gives a matrix with a row for each subject and a column for each of \code{times} or
\code{p}, and otherwise a vector. A row with a missing covariate gives \code{NA}. Residuals and linear predictors
of the training rows leave such rows out, unless the fit had \code{na.action = na.exclude}. \code{plot}
invisibly gives a data frame for each curve. \code{nobs} counts rows, also for a Cox model.
The coefficients of a \code{survreg} model end with \code{Log(scale)}.
}
\examples{
\donttest{
if (hz_available() && requireNamespace("survival")) {
  fit <- hz_coxph(Surv(time, status) ~ age + sex, survival::lung)
  print(summary(fit)$coefficients)
  print(anova(fit))
  print(predict(fit, data.frame(age = 60, sex = 1:2), times = 365))
  plot(hz_survfit(Surv(time, status) ~ sex, survival::lung), conf.int = TRUE)
}
}
}
