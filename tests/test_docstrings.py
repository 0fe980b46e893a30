"""Every public name is documented in full, and each docstring's example gives its output."""

import doctest
import functools
import importlib
import inspect
from pathlib import Path

import pytest
from published_splits import use_local_splits

import hazreg
import hazreg.sklearn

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
CLASSES = [
    *(
        found
        for name in hazreg.__all__
        if inspect.isclass(found := getattr(hazreg, name)) and not issubclass(found, Exception)
    ),
    *(hazreg.metrics.Score, hazreg.metrics.Concordance, hazreg.metrics.Bootstrap),
    *(hazreg.sklearn.Estimator, hazreg.sklearn.BrierScorer),
]
# Methods that analyses and scikit-learn call, and users do not. They need only a description.
PROTOCOL = {
    "cause_distributions", "cause_risk_scores", "cell_probabilities", "complete_curves",
    "cumhaz_at_risk", "curvature_pvalue", "determines_curves", "distributions", "estimable",
    "evaluate", "expert_medians", "fitted", "for_saving", "from_first_entry",
    "get_metadata_routing", "get_params", "group_of", "is_constrained", "model_frame", "observed",
    "of", "of_cause", "reselection", "risk_scores", "row", "rows", "rows_at_risk", "rows_used",
    "set_fit_request", "set_params", "set_score_request", "state_distributions", "survival_since",
    "upgrade", "with_coefficients",
}  # fmt: skip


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


@pytest.mark.parametrize("public", CLASSES, ids=lambda public: public.__name__)
def test_a_public_class_documents_and_shows_each_method(public):
    ours = [base for base in public.__mro__ if base.__module__.startswith("hazreg")]
    members = {name: member for base in ours[::-1] for name, member in vars(base).items()}
    texts = [part.__doc__ or "" for base in ours for part in (base, *vars(base).values())]
    gaps = [] if ">>> " in public.__doc__ else ["the class has no example"]
    for name, member in members.items():
        if name.startswith("_") or name in PROTOCOL:
            continue
        text = inspect.getdoc(getattr(public, name, None))
        if isinstance(member, property | functools.cached_property):
            gaps += [] if text or name == "model_name" else [f"{name} has no docstring"]
        elif inspect.isfunction(member) and not text.startswith("Refuse"):
            signature = inspect.signature(member)
            parameters = list(signature.parameters)[1:]
            wanted = [*["Args:"] * bool(parameters), *parameters]
            wanted += ["Returns:"] * (signature.return_annotation is not None)
            gaps += [f"{name} lacks {part}" for part in wanted if part not in text]
            if not any(f".{name}(" in other for other in texts if ">>> " in other):
                gaps.append(f"{name} is in no example")
    assert gaps == []
