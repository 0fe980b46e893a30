"""Keep users' names and levels as plain text in LaTeX, Markdown and spreadsheets."""

import csv
import io
import re
from collections.abc import Iterable

_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "#$%&_{}"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # After the \\ that ends a row, a bare [ or * would be read as its argument.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "\n": " ",
        "\r": " ",
    }
)
_MARKDOWN = str.maketrans(
    {
        **{character: "\\" + character for character in "\\`*_[]|"},
        **{character: f"&#{ord(character)};" for character in "$~^@"},
        **{"&": "&amp;", "<": "&lt;", ">": "&gt;", "\n": " ", "\r": " "},
    }
)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+|inf)(e[-+]?\d+)?%?", re.IGNORECASE)


def latex(text: str) -> str:
    return text.translate(_LATEX)


def markdown(text: str) -> str:
    """For one line or one cell. Entities serve where some dialects ignore a backslash."""
    return text.translate(_MARKDOWN)


def spreadsheet(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    runs = text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
    return "'" + text if runs and not _NUMBER.fullmatch(text.strip()) else text


def csv_text(rows: Iterable[Iterable[str]]) -> str:
    """Comma-separated `rows`, of which a spreadsheet would run no cell."""
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(spreadsheet, row) for row in rows)
    return out.getvalue()
