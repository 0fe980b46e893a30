"""The Python half of the R package in R/hazreg, which calls nothing but `call`."""

from .calls import call

__all__ = ["call"]
