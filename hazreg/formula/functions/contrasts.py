"""`C` and the contrasts that it takes, in R's spellings and patsy's."""

from dataclasses import replace

import numpy as np

from ...core.errors import HazregError, suggestion
from ..values import Value, as_factor, known_positions
from .factors import make_factor, with_reference
from .registry import Site, function

CONTRAST_NAMES = {
    **{f"contr.{name}": name for name in ("treatment", "sum", "helmert", "poly", "SAS", "sdif")},
    **{name: name for name in ("treatment", "sum", "helmert", "poly", "SAS")},
    **{name.title(): name for name in ("treatment", "sum", "helmert", "poly")},
    "Diff": "sdif",
}


def contrast(name: str, reference: tuple[str, ...] = ()) -> Value:
    return Value("contrast", np.zeros(1), False, reference, contrast=CONTRAST_NAMES[name])


@function("C")
def _with_contrast(
    site: Site,
    data: Value,
    contrast: Value | None = None,
    levels: Value | None = None,
    base: Value | None = None,
) -> Value:
    factor = as_factor(data)
    if levels is not None:
        # patsy refuses other values; R's factor() drops them.
        known_positions(data, levels.texts())
        factor = make_factor(site, data, levels)
    name, reference = "treatment", None
    if contrast is not None and contrast.kind == "contrast":
        name, reference = contrast.contrast, next(iter(contrast.labels), None)
    elif contrast is not None:
        if (word := contrast.word()) not in CONTRAST_NAMES:
            raise HazregError(f"there is no contrast {word!r}. {suggestion(word, CONTRAST_NAMES)}")
        name = CONTRAST_NAMES[word]
    if base is not None and (name != "treatment" or reference is not None):
        raise HazregError("base goes only with contr.treatment.")
    if site.training and base is not None:
        reference = factor.labels[base.whole(1, len(factor.labels)) - 1]
    if site.training and reference is not None:
        # In patsy, a whole number that is not a level is a position, counted from 0.
        count = len(factor.labels)
        if reference not in factor.labels and reference in map(str, range(-count, count)):
            reference = factor.labels[int(reference)]
        factor = with_reference(factor, reference)
    return replace(factor, contrast=name)


@function("Treatment")
def _treatment(site: Site, reference: Value | None = None) -> Value:
    return contrast("Treatment", () if reference is None else (reference.word(),))


def _plain_contrast(name: str) -> None:
    function(name)(lambda site: contrast(name))


for _name in ("Sum", "Helmert", "Poly", "Diff"):
    _plain_contrast(_name)
