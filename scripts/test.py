"""Install what the tests need into an environment of their own, then run every check.

With micromamba, mamba or conda the environment has R and its packages. Without, it is a plain
virtual environment, and the tests use R's recorded answers and list the live tests they skip.
Further arguments go to pytest. Only the standard library is needed to start.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONDA_PACKAGES = [
    "python=3.12",
    "pip",
    "r-base=4.5",
    "r-bit64",
    "r-broom",
    "r-cmprsk",
    "r-flexsurv",
    "r-glmnet",
    "r-jsonlite",
    "r-mass",
    "r-mgcv",
    "r-mice",
    "r-pec",
    "r-polspline",
    "r-randomforestsrc",
    "r-reticulate",
    "r-riskregression",
    "r-survey",
    "r-survival",
    "r-testthat",
    "rpy2",
]


def run(*command: object, **keywords: object) -> None:
    print("+", *command, flush=True)
    if code := subprocess.run([str(part) for part in command], cwd=ROOT, **keywords).returncode:
        sys.exit(code)


def environment() -> Path:
    """The folder of an environment's programs. It is made again when its recipe changes."""
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    folder = ROOT / (".env" if conda else ".venv-test")
    programs = folder / ("Scripts" if os.name == "nt" else "bin")
    python = folder / "python" if conda and os.name == "nt" else programs / "python"
    recipe = " ".join(CONDA_PACKAGES).encode() + (ROOT / "pyproject.toml").read_bytes()
    stamp, digest = folder / "recipe.sha256", hashlib.sha256(recipe).hexdigest()
    if not conda:
        print("No micromamba, mamba or conda was found, so R will not be installed.", flush=True)
    if not stamp.exists() or stamp.read_text() != digest:
        if conda:
            verb = "install" if (folder / "conda-meta").is_dir() else "create"
            channel = ("--override-channels", "--channel", "conda-forge")
            run(conda, verb, "--yes", "--quiet", "--prefix", folder, *channel, *CONDA_PACKAGES)
        else:
            run(sys.executable, "-m", "venv", folder)
        run(python, "-m", "pip", "install", "--quiet", "--editable", ".[test]")
        stamp.write_text(digest)
    return programs


def main() -> None:
    programs = environment()
    # The tests run a process per core, so numerical libraries get one thread each.
    variables = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    variables["PATH"] = f"{programs}{os.pathsep}{variables.get('PATH', '')}"
    for program, *arguments in (
        ["ruff", "check", "."],
        ["ruff", "format", "--check", "--quiet", "."],
        ["lint-imports", "--no-logo"],
        ["mypy"],
        ["mkdocs", "build", "--strict"],
        ["pytest", "--quiet", "--numprocesses=auto", "--dist=loadfile", *sys.argv[1:]],
    ):
        if program == "mypy" and programs.parent.name != ".env" and sys.version_info < (3, 12):
            print("Skipping mypy: the last NumPy for Python 3.11 annotates bincount wrongly.")
        else:
            run(programs / program, *arguments, env=variables)


if __name__ == "__main__":
    main()
