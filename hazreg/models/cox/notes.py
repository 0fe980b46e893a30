"""What the summaries of Cox and Fine-Gray models say about coefficients with no finite estimate."""

from collections.abc import Sequence

from ...core.errors import listing


def infinite_note(names: Sequence[str]) -> str:
    return (
        f"The coefficient of {listing(names)} runs to infinity, as when a group has no events. "
        "The estimate, its standard error and its Wald test mean nothing; likelihood ratio tests "
        "still hold. Merge sparse levels, leave the term out, or get a finite estimate from "
        "coxph(..., firth=True)."
    )


def aliasing_notes(names: Sequence[str]) -> list[str]:
    note = "Not estimable, being constant or collinear with earlier columns among those at risk"
    return [f"{note}: {listing(names, 50)}."] if names else []
