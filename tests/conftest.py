"""R for the tests: live where it is installed, and its recorded answers everywhere."""

import functools
import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from patsy_check import patsy_fills_every_design_too  # noqa: F401

from hazreg.core.errors import MissingDependencyError
from hazreg.rbridge.embedded import r_home

os.environ.setdefault("MPLBACKEND", "Agg")

ROOT = Path(__file__).parent.parent
NOT_FINITE = {"NA": math.nan, "NaN": math.nan, "Inf": math.inf, "-Inf": -math.inf}


def pytest_addoption(parser):
    parser.addoption("--require-r", action="store_true", help="fail live R tests if R is missing")


def pytest_runtest_setup(item):
    if item.get_closest_marker("live_r"):
        try:
            r_home()
        except MissingDependencyError:
            if item.config.getoption("--require-r"):
                raise
            pytest.skip(f"live R test in {item.location[0]}: R or rpy2 is not installed")


def restore_numbers(value):
    if isinstance(value, dict):
        return {key: restore_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [restore_numbers(item) for item in value]
    return NOT_FINITE.get(value, value)


@functools.cache
def recorded_answers(topic, folder=ROOT / "tests" / "reference"):
    return restore_numbers(json.loads(Path(folder, f"{topic}.json").read_text())["answers"])


@functools.cache
def live_answers(topic):
    with tempfile.TemporaryDirectory() as folder:
        command = [r_home() / "bin" / "Rscript", "R/reference/record.R", topic, folder]
        subprocess.run(command, cwd=ROOT, check=True)
        return recorded_answers(topic, folder)


@pytest.fixture(params=["recorded", pytest.param("live", marks=pytest.mark.live_r)])
def r_answers(request):
    """`r_answers(topic)` is the list `answers` of R/reference/TOPIC.R: once recorded, once live."""
    return recorded_answers if request.param == "recorded" else live_answers


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
