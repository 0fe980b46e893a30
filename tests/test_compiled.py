"""The kernel cache never serves old code, and never makes a fit fail."""

import errno
import importlib
import os
import subprocess
import sys

import numba
import pytest

SOURCES = {
    "__init__": "",
    "constants": "SCALE = 2\nWIDTH = 1\n",
    "pair": "from typing import NamedTuple\nclass Pair(NamedTuple):\n    a: int\n    b: int\n",
    "extension": """
from numba import types
from numba.extending import intrinsic

@intrinsic
def join(_, a, b):
    return types.int64(a, b), lambda context, builder, signature, given: builder.add(*given)
""",
    "helpers": """
from hazreg.numerics.compiled import helper_with
from .constants import SCALE

@helper_with()
def scaled(x):
    return SCALE * x
""",
    "main": """
from hazreg.numerics.compiled import kernel
from . import helpers
from .extension import join

@kernel
def total(pair):
    return join(helpers.scaled(pair.a), pair.b)
""",
}


class Package:
    """A small package of kernels, which each run imports anew."""

    def __init__(self, folder):
        self.folder = folder / "toy"
        self.folder.mkdir()
        for name, source in SOURCES.items():
            (self.folder / f"{name}.py").write_text(source)

    def edit(self, name, old, new):
        file = self.folder / f"{name}.py"
        file.write_text(file.read_text().replace(old, new))

    def run(self):
        """The answer, and whether it came from the cache."""
        try:
            total = importlib.import_module("toy.main").total
            answer = total(importlib.import_module("toy.pair").Pair(10, 1))
            return answer, bool(total.stats.cache_hits)
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
                del sys.modules[name]


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return Package(tmp_path)


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (("constants", "SCALE = 2", "SCALE = 3"), 31),
        (("helpers", "SCALE * x", "SCALE + x"), 13),
        (("extension", "builder.add", "builder.sub"), 19),
        (("pair", "a: int\n    b: int", "b: int\n    a: int"), 12),
    ],
)
def test_a_change_in_another_file_is_compiled(toy, edit, expected):
    assert toy.run() == (21, False)
    toy.edit(*edit)
    assert toy.run() == (expected, False)


def test_other_edits_and_other_copies_compile_nothing(toy, tmp_path, monkeypatch):
    assert toy.run() == (21, False)
    toy.edit("constants", "WIDTH = 1", "WIDTH = 5")
    toy.edit("main", "@kernel", "def unrelated(): ...\n\n@kernel")
    (tmp_path / "copy").mkdir()
    toy.folder.rename(tmp_path / "copy" / "toy")
    monkeypatch.syspath_prepend(tmp_path / "copy")
    assert toy.run() == (21, True)
    assert not numba.config.CACHE_LOCATOR_CLASSES


@pytest.mark.parametrize(("pattern", "kept"), [("*.nbi", 0), ("*.nbc", 0), ("*.nbc", 100)])
def test_a_damaged_file_is_replaced(toy, tmp_path, pattern, kept):
    toy.run()
    for file in (tmp_path / "cache").rglob(pattern):
        os.truncate(file, kept)
    assert [toy.run(), toy.run()] == [(21, False), (21, True)]


def test_a_full_disk_compiles_afresh(toy, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    toy.run()
    for file in (tmp_path / "cache").rglob("*.nbi"):
        os.truncate(file, 0)
    monkeypatch.setattr(os, "replace", fail)
    assert [toy.run(), toy.run()] == [(21, False)] * 2


def test_a_folder_that_cannot_be_made_compiles_afresh(toy, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert [toy.run(), toy.run()] == [(21, False)] * 2


def test_a_second_process_compiles_none_of_the_packages_kernels():
    script = """
import hazreg
data, formula = hazreg.datasets.load("veteran"), "Surv(time, status) ~ karno + celltype"
fits = [hazreg.coxph(formula, data), hazreg.hare(formula, data), hazreg.survfit(formula, data)]
fits.append(hazreg.rsf(formula, data, ntree=5, seed=0))
print([fit.predict(data[:3]).survival([30]).to_numpy().tolist() for fit in fits])
print(hazreg.evaluate(fits[0], data).to_numpy().tolist())
"""
    command = [sys.executable, "-c", script]
    first, second = (subprocess.run(command, capture_output=True, check=True) for _ in range(2))
    assert second.stdout == first.stdout
    assert b"compiling" not in second.stderr
