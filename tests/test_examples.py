"""Every example in the README, the docs and the vignettes runs, and prints what its page shows."""

import re
from pathlib import Path

import pytest
from manual_pages import agrees, examples, refresh, run
from published_splits import use_local_splits

import hazreg

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("vignettes/*.md"))]


def case(page):
    needs_r = re.search(r"crosscheck\(|to_polspline\(", "".join(examples(page)))
    marks = [pytest.mark.live_r] if needs_r else []
    return pytest.param(page, id=f"{page.parent.name}/{page.name}", marks=marks)


@pytest.mark.parametrize("page", [case(page) for page in PAGES])
def test_the_examples_print_what_the_page_shows(page, tmp_path, monkeypatch):
    if "load_split(" in "".join(examples(page)):
        use_local_splits(monkeypatch)
    monkeypatch.chdir(tmp_path)
    reports = [output.report(page) for output in run(page)]
    assert not reports, "\n".join([*reports, f"python tests/manual_pages.py {page} --refresh"])


@pytest.mark.parametrize(
    ("shown", "printed", "same"),
    [
        ("age  0.708", "age 0.709", True),
        ("age 0.708", "age 0.710", False),
        ("age 0.7", "age 0.743", False),
        ("age 0.708", "size 0.708", False),
        ("events 299", "events 300", False),
        ("-0.000", "0.000", True),
        ("0.622339781279108", "0.622339781300000", True),
        ("p 1.243e-11", "p 4.243e-11", False),
        ("difference 3.6e-16", "difference 0.0e+00", True),
        ("difference 3.6e-16", "difference 3.6e-05", False),
        ("R ... ok", "R 4.5.3 ok", True),
        ("a\nc", "a\nb\nc", False),
        ("a\n...\nc", "a\nb\nc", True),
        ("c\n...\na", "a\nb\nc", False),
        ("a", "a\nb", False),
    ],
)
def test_rounding_and_marked_gaps_are_the_only_differences_allowed(shown, printed, same):
    assert agrees(shown.splitlines(), printed.splitlines()) == same


def test_a_stale_excerpt_is_found_and_rewritten(tmp_path):
    page = tmp_path / "page.md"
    text = "```python\nprint('a 1', 'b 2', 'c 3', sep='\\n')\n```\n\n```text\n...\nb {}\n...\n```\n"
    page.write_text(text.format(5))
    refresh(page, run(page))
    assert page.read_text() == text.format(2)
    assert not run(page)


def test_the_reference_has_every_public_name():
    page = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"^::: hazreg\.(?:\w+\.)*(\w+)$", page, re.MULTILINE))
    assert set(hazreg.__all__) <= listed
