\name{hz_available}
\alias{hz_available}
\title{Find the Python Library}
\description{
Start Python and import hazreg. Choose the Python beforehand, with the environment variable
\env{RETICULATE_PYTHON} or with \code{reticulate::use_python}. Nothing is ever downloaded.
}
\usage{hz_available()}
\value{\code{TRUE} if hazreg could be imported, and otherwise \code{FALSE}.}
