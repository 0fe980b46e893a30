"""The main job runs from a clean installation, outside the checkout, with no R or TensorFlow."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FIT = ["fit", "hare", "Surv(time, status) ~ .", "veteran", "--preset", "paper"]
POLSPLINES_LOGLIK = "-699.62"
BARE = """
import importlib.util, hazreg
assert not any(map(importlib.util.find_spec, ["rpy2", "tensorflow"]))
for call in (lambda: hazreg.dse("Surv(t) ~ x", {"t": [1, 2, 3], "x": [1, 3, 2]}),
             lambda: hazreg.crosscheck(hazreg.hare("Surv(t) ~ 1", {"t": [1, 2]}))):
    try:
        call()
    except hazreg.HazregError as error:
        print(error)
"""


def run(*command, **keywords):
    done = subprocess.run(
        [str(part) for part in command], capture_output=True, text=True, **keywords
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def uv(*arguments):
    run(sys.executable, "-m", "uv", *arguments)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository that holds the working tree's package, so that building leaves nothing here."""
    copy = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "hazreg", copy / "hazreg", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.cfg", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
        "commit",
        "-m.",
        cwd=copy,
    )
    return copy


def new_environment(folder):
    uv("venv", "--python", sys.executable, folder)
    return folder / "bin"


def test_from_a_wheel_into_a_folder_that_cannot_be_written(source, tmp_path):
    uv("build", "--wheel", "--out-dir", tmp_path, source)
    programs = new_environment(tmp_path / "venv")
    uv("pip", "install", "--python", programs / "python", *tmp_path.glob("*.whl"))
    # Permissions do not stop root, but a file in place of a folder stops everyone.
    for package in programs.parent.glob("lib/*/site-packages/hazreg/**/__init__.py"):
        (package.parent / "__pycache__").touch()
    home = {"PATH": os.defpath, "HOME": str(tmp_path / "home")}
    first, second = (run(programs / "hazreg", *FIT, cwd=tmp_path, env=home) for _ in range(2))
    assert POLSPLINES_LOGLIK in first.stdout
    assert "compiling" in first.stderr
    assert (second.stdout, second.stderr) == (first.stdout, "")
    advice = run(programs / "python", "-c", BARE, cwd=tmp_path, env=home).stdout
    assert "deep" in advice
    assert "conda create" in advice


def test_from_a_git_url_at_the_lowest_versions_and_with_no_cache_at_all(source, tmp_path):
    programs = new_environment(tmp_path / "venv")
    install = ["pip", "install", "--python", programs / "python"]
    uv(*install, "--resolution", "lowest-direct", "--requirements", source / "pyproject.toml")
    uv(*install, f"git+{source.as_uri()}")
    nowhere = {"PATH": os.defpath, "HOME": os.devnull}
    assert POLSPLINES_LOGLIK in run(programs / "hazreg", *FIT, cwd=tmp_path, env=nowhere).stdout
