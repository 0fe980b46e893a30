"""The published benchmark splits, for tests. They are read from a folder and never downloaded."""

import os
from pathlib import Path

import pytest

from hazreg.datasets import load_split

BESIDE_THE_REPOSITORY = Path(__file__).resolve().parents[2] / "shared" / "data"


def use_local_splits(patch):
    folder = Path(os.environ.get("HAZREG_DATA") or BESIDE_THE_REPOSITORY)
    if not folder.is_dir():
        pytest.skip("needs the benchmark splits in the folder that HAZREG_DATA names")
    patch.setenv("HAZREG_DATA", str(folder))


def published_split(name):
    with pytest.MonkeyPatch.context() as patch:
        use_local_splits(patch)
        return load_split(name)
