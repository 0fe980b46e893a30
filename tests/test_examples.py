"""Every Python example in the README, the docs and the vignettes runs."""

import re
import sys
import types
from pathlib import Path

import pytest
from matplotlib import pyplot
from published_splits import use_local_splits

import hazreg

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("vignettes/*.md"))]


def examples(page):
    text = page.read_text(encoding="utf-8")
    blocks = re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    # Padded, so that a traceback gives the line of the page.
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in blocks]


def case(page):
    needs_r = re.search(r"crosscheck\(|to_polspline\(", "".join(examples(page)))
    marks = [pytest.mark.live_r] if needs_r else []
    return pytest.param(page, id=f"{page.parent.name}/{page.name}", marks=marks)


@pytest.mark.parametrize("page", [case(page) for page in PAGES if examples(page)])
def test_the_examples_run(page, tmp_path, monkeypatch):
    if "load_split(" in "".join(examples(page)):
        use_local_splits(monkeypatch)
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for block in examples(page):
        exec(compile(block, str(page), "exec"), vars(module))
    pyplot.close("all")


def test_the_reference_has_every_public_name():
    page = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"^::: hazreg\.(?:\w+\.)*(\w+)$", page, re.MULTILINE))
    assert set(hazreg.__all__) <= listed
