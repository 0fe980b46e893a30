"""A Royston-Parmar model is checked as any other model of flexsurv's is."""

from .flexsurvreg import check

__all__ = ["check"]
