"""Bring the saved values of an older format up to date. Each step goes from N to N + 1."""

from collections.abc import Callable
from typing import Any


def _from_1(fit: dict[str, Any]) -> None:
    ((kind, fields),) = fit.items()
    if kind == "CoxResults":
        fields["aliasing"] = None
    if kind in ("HareResults", "BaggedHareResults"):
        fields["zero_time"] = 0.0
    if kind == "HareResults":
        fields["recurrent"] = False
    if kind == "ForestResults":
        fields["trees"]["Trees"] |= {"inherited": None, "cell_steps": None}
    for learnt in fields["design"]["Design"]["learnt"]["dict"].values():
        if "breaks" in learnt["dict"]:  # Its levels were spelt "(50, Inf]", and must stay so.
            learnt["dict"]["padded"] = True


STEPS: tuple[Callable[[dict[str, Any]], None], ...] = (_from_1,)
