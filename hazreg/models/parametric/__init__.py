"""Parametric models. In each, a transformation z(t) of the time has a fixed law.

`families` gives z for each model, `likelihood` is written once for them all and for any kind of
censoring, and `estimate` maximises it, from `starts`, on a `basis`, by `search`.
`survreg` and `flexsurv` are the front ends.
"""
