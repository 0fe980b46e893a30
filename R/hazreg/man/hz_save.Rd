\name{hz_save}
\alias{hz_save}
\alias{hz_load}
\title{Save and Load a Model}
\description{
The file holds no patient rows, and opens in R and in Python. Use these instead of
\code{\link{saveRDS}}, which cannot keep a model that lives in Python.
}
\usage{
hz_save(fit, path)
hz_load(path, ...)
}
\arguments{
  \item{fit}{A fitted model.}
  \item{path}{The file.}
  \item{...}{Keywords of \code{hazreg.load}, for a polspline fit in an \code{.rds} file.}
}
\value{The model, which \code{hz_save} returns invisibly.}
