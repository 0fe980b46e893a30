"""Every public function is documented in full, and each docstring's example gives its output."""

import doctest
import importlib
import inspect
from pathlib import Path

import pytest
from published_splits import use_local_splits

import hazreg

PACKAGE = Path(hazreg.__file__).parent
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]
FUNCTIONS = [
    function
    for module in (hazreg, hazreg.metrics, hazreg.datasets)
    for name in module.__all__
    if inspect.isfunction(function := getattr(module, name))
]
NO_METHOD_TO_CITE = {"load", "names", "describe", "crosscheck"}


def case(name):
    source = inspect.getsource(importlib.import_module(name))
    calls = [line for line in source.splitlines() if ">>> " in line]
    needs_r = any("crosscheck(" in line or "_polspline(" in line for line in calls)
    return pytest.param(name, marks=[pytest.mark.live_r] * needs_r)


@pytest.mark.parametrize("name", [case(name) for name in MODULES])
def test_the_examples_give_their_output(name, tmp_path, monkeypatch):
    if name == "hazreg.datasets.splits":
        use_local_splits(monkeypatch)
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(name)
    failed, attempted = doctest.testmod(module, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert attempted
    assert not failed


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_a_public_function_has_every_section(function):
    text, parameters = inspect.getdoc(function), inspect.signature(function).parameters
    wanted = ["Returns:", "Examples:", *["Args:"] * bool(parameters)]
    wanted += ["References:"] * (function.__name__ not in NO_METHOD_TO_CITE)
    assert [section for section in wanted if section not in text] == []
    assert [name for name in parameters if name not in text] == []
