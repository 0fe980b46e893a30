"""One HTML page about a fit, which needs no other file, no network and no script."""

import base64
import html
import importlib
import io
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import pyplot

from ..core.errors import HazregError, MissingDependencyError, NotApplicableError, warn
from ..rbridge import CrossCheck, crosscheck
from ..storage.atomic import replacing
from .exhibits import Exhibit, sections

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{model}: {formula}</title>
<style>{style}</style>
</head>
<body>
<h1>{model}: <code>{formula}</code></h1>
<p class="about">Data: {source}. Made by hazreg {version}.</p>
{sections}
</body>
</html>
"""
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1b1b1b; background: white;
  max-width: 56rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.4rem; margin-bottom: 0; overflow-wrap: anywhere; }
h2 { font-size: 1.2rem; margin-top: 2rem; border-bottom: 2px solid #0072B2; }
section { overflow-x: auto; }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums; }
caption { text-align: left; font-weight: 600; padding: .3rem 0; white-space: nowrap; }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #e2e2e2; }
th { font-weight: 500; color: #444; }
th:first-child, td:only-of-type { text-align: left; }
figure { margin: 1.5rem 0; break-inside: avoid; }
img { max-width: 100%; }
figcaption { font-weight: 600; }
.about { color: #555; }
.agrees, .differs { padding: .5rem .8rem; font-weight: 600; cursor: pointer; }
.agrees { background: #e3f4ec; } .differs { background: #fde7dc; }
"""


def write_report(path: str, fit: Any, source: str, check: CrossCheck | None) -> None:
    """Write the page for `fit` to the data `source`. Without `check`, one is run if it can be."""
    pyplot.switch_backend("svg")
    parts = {
        title: "".join(_exhibit(caption, make) for caption, make in exhibits)
        for title, exhibits in sections(fit).items()
    }
    parts |= {"Summary": fit.summary().as_html(), "Cross-check against R": _cross_check(fit, check)}
    page = _PAGE.format(
        model=html.escape(fit.model_name),
        formula=html.escape(fit.formula),
        source=html.escape("standard input" if source == "-" else os.path.basename(source)),
        version=importlib.import_module("hazreg").__version__,
        style=_STYLE,
        sections="\n".join(
            f"<section>\n<h2>{title}</h2>\n{body}\n</section>"
            for title, body in parts.items()
            if body
        ),
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def _exhibit(caption: str, make: Callable[[], Exhibit]) -> str:
    try:
        axes, table, notes = make()
    except NotApplicableError:
        return ""
    except HazregError as error:
        return f'<p class="about">{html.escape(f"Not drawn: {caption}. {error}")}</p>'
    text, body = html.escape(caption), table
    if axes is not None:
        figure, image = np.ravel(axes)[0].figure, io.BytesIO()
        figure.savefig(image, format="svg", metadata={"Date": None})
        pyplot.close(figure)
        source = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
        body = f'<img alt="{text}" src="{source}">{table}'
    if notes:
        body += f'<p class="about">{html.escape(" ".join(notes))}</p>'
    return f"<figure><figcaption>{text}</figcaption>{body}</figure>\n"


def _cross_check(fit: Any, check: CrossCheck | None) -> str:
    if check is None:
        try:
            check = crosscheck(fit)
        except HazregError as error:
            why = (
                "R, or a package of it, is missing."
                if isinstance(error, MissingDependencyError)
                else error
            )
            return f"<p>Not run. {html.escape(str(why))}</p>"
        if not check.ok:
            warn("The fit differs from R's: see the report.")
    verdict = "agrees" if check.ok else "differs"
    details = check.summary().as_html()
    sentence = "hazreg agrees with R." if check.ok else "hazreg differs from R."
    return f'<details><summary class="{verdict}">{sentence}</summary>\n{details}\n</details>'
