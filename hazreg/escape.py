"""Keep users' names and levels as plain text in LaTeX and in spreadsheets."""

import re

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
    }
)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+|inf)(e[-+]?\d+)?%?", re.IGNORECASE)


def latex(text: str) -> str:
    return text.translate(_LATEX)


def spreadsheet(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    runs = text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
    return "'" + text if runs and not _NUMBER.fullmatch(text.strip()) else text
