"""Linear hypotheses about coefficients, from text such as "age = 0, er = size", through patsy."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import patsy

from ..core.arrays import FloatArray
from ..core.errors import HazregError, suggestion

_LONGEST = 100_000
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"


def linear_constraints(hypotheses: Any, names: Sequence[str]) -> tuple[FloatArray, FloatArray]:
    """The matrix R and the vector q of the hypotheses R b = q.

    `hypotheses` is a string such as ``"age = 0, er = size"``, a list of such strings, a dict of
    values by name, the matrix R, or the pair (R, q). `names` are those of the coefficients b.
    """
    # patsy would take "age2" for "age" then "2", so it only ever sees placeholders.
    placeholders = [f"b{position}_" for position in range(len(names))]
    given = hypotheses
    if isinstance(given, Mapping):
        given = [f"{name} = {value}" for name, value in given.items()]
    given = [given] if isinstance(given, str) else given
    if isinstance(given, list | tuple) and given and all(isinstance(item, str) for item in given):
        given = [_with_placeholders(text, names, placeholders) for text in given]
    try:
        with np.errstate(all="ignore"):
            parsed = patsy.DesignInfo(placeholders).linear_constraint(given)
    except Exception as error:  # patsy meets malformed input with errors of many types.
        reason = getattr(error, "message", error)
        raise HazregError(
            f"Cannot read the hypotheses {hypotheses!r:.200}: {reason}. Give a string such as "
            f"'a = 0, b = 2 * c', a matrix with {len(names)} columns, or a pair (matrix, values)."
        ) from None
    matrix, values = parsed.coefs, parsed.constants[:, 0]
    if not (np.isfinite(matrix).all() and np.isfinite(values).all() and matrix.any(axis=1).all()):
        raise HazregError("Each hypothesis must be finite, and must involve a coefficient.")
    return matrix, values


def _with_placeholders(text: str, names: Sequence[str], placeholders: Sequence[str]) -> str:
    if not 0 < len(text.strip()) <= _LONGEST:
        raise HazregError(f"A hypothesis must have from 1 to {_LONGEST:,} characters.")
    longest_first = sorted(range(len(names)), key=lambda position: -len(names[position]))
    patterns = [f"(?P<{placeholders[j]}>{_pattern(names[j])})" for j in longest_first]
    token = re.compile("|".join([*patterns, rf"{_NUMBER}(?![\w.])|[-+*/=,()]|\s+"]))
    pieces, position = [], 0
    while position < len(text):
        if not (match := token.match(text, position)):
            unknown = re.split(r"\s*[=,]|\s[-+*/]\s", text[position:])[0].strip()
            raise HazregError(f"There is no coefficient {unknown!r}. {suggestion(unknown, names)}")
        pieces.append(match.lastgroup or match[0])
        position = match.end()
    return " ".join(pieces)


def _pattern(name: str) -> str:
    """Matches the whole of `name`, with or without the spaces that R prints around signs."""
    spaced = re.sub(r"(?<!\w)\\ |\\ (?!\w)", " ?", re.escape(name))
    return spaced + (r"(?![\w.])" if re.search(r"[\w.]$", name) else "")
