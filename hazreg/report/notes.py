"""The notes that say how a table was made, as they are printed below it."""

import html
import textwrap
from collections.abc import Sequence


def with_notes(text: str, notes: Sequence[str]) -> str:
    """Each note starts a line of its own. With none, `text` stays as it is."""
    paragraphs = [textwrap.fill(note, 88) for note in notes if note]
    return "\n".join([text, "", *paragraphs]) if paragraphs else text


def html_with_notes(markup: str, notes: Sequence[str]) -> str:
    return f"{markup}<p>{html.escape(' '.join(notes))}</p>"
