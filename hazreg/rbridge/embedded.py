"""R inside this process, and plain data to and from it."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import MissingDependencyError

HOW_TO_GET_R = (
    "The quickest way to get all of it is one conda environment:\n"
    "    conda create -n hazreg -c conda-forge python rpy2 r-polspline r-survival "
    "r-randomforestsrc\n"
    "Then install hazreg into it. With an R of your own, run  "
    'install.packages(c("polspline", "survival", "randomForestSRC"))  in R, and  '
    'pip install ".[r]"  in hazreg\'s source folder.'
)


@cache
def r_home() -> Path:
    """Where R is installed. A conda environment's own R is found without activating it."""
    beside_python = Path(sys.prefix, "lib", "R")
    if os.environ.get("R_HOME"):
        home = Path(os.environ["R_HOME"])
    elif beside_python.is_dir() or not (program := shutil.which("R")):
        home = beside_python
    else:
        answer = subprocess.run([program, "RHOME"], capture_output=True, text=True, check=False)
        home = Path(answer.stdout.strip().rsplit("\n", 1)[-1])
    absent = ["R"] * (not (home / "library").is_dir()) + ["rpy2"] * (find_spec("rpy2") is None)
    if absent:
        raise MissingDependencyError(
            f"This needs R and rpy2, and {' and '.join(absent)} could not be found. {HOW_TO_GET_R}"
        )
    return home


@cache
def interface() -> Any:
    """rpy2's low-level interface, started. It needs no converter context, on any thread."""
    os.environ["R_HOME"] = str(r_home())
    try:
        from rpy2 import rinterface
    except OSError as error:
        raise MissingDependencyError(
            "R cannot be loaded into this process, usually because the system's older C++ library "
            "was loaded first. Run Python from R's own conda environment, and import numpy before "
            f"tensorflow. Or write a file instead, with to_polspline(fit, path). {error}"
        ) from error
    rinterface.initr()
    return rinterface


def to_r(value: Any) -> Any:
    """Arrays become vectors or matrices, frames data frames, dicts and lists lists.

    Nothing is ever written into R code, so names and levels stay text.
    """
    r = interface()
    if value is None:
        return r.NULL
    if isinstance(value, pd.DataFrame):
        return r.baseenv["list2DF"](to_r({str(name): column for name, column in value.items()}))
    if isinstance(value, Mapping):
        vector = to_r(list(value.values()))
        vector.do_slot_assign("names", r.StrSexpVector(list(value)))
        return vector
    if isinstance(value, list):
        return r.ListSexpVector([to_r(item) for item in value])
    if isinstance(getattr(value, "dtype", None), pd.CategoricalDtype):
        factor = pd.Categorical(value)
        levels = r.StrSexpVector([str(level) for level in factor.categories])
        return r.baseenv["factor"](to_r(factor.codes), to_r(np.arange(len(levels))), levels)
    array = np.asarray(value)
    flat = array.ravel(order="F")
    if flat.dtype.kind in "iuf":
        vector = r.FloatSexpVector.from_memoryview(memoryview(flat.astype(np.float64)))
    elif flat.dtype.kind == "b":
        vector = r.BoolSexpVector(flat.tolist())
    else:
        vector = r.StrSexpVector([r.NA_Character if pd.isna(v) else str(v) for v in flat])
    if array.ndim > 1:
        vector.do_slot_assign("dim", r.IntSexpVector(array.shape))
    return vector


def from_r(value: Any) -> Any:
    """Named lists become dicts, and other lists lists.

    Text becomes a list of strings. Numbers and logicals become float arrays of at least one
    dimension, with NaN for NA.
    """
    r = interface()
    if value.typeof.name not in ("VECSXP", "STRSXP", "REALSXP", "INTSXP", "LGLSXP"):
        return None  # Calls are not data, and passing one to an R function would run it.
    if value.typeof == r.RTYPES.VECSXP:
        items = [from_r(item) for item in value]
        names = from_r(r.baseenv["names"](value))
        return items if names is None else dict(zip(names, items, strict=True))
    if value.typeof == r.RTYPES.STRSXP or r.baseenv["is.factor"](value)[0]:
        return [None if v is r.NA_Character else v for v in r.baseenv["as.character"](value)]
    numbers = r.baseenv["as.double"](value)
    array = np.array(numbers.memoryview()) if len(numbers) else np.empty(0)
    shape = from_r(r.baseenv["dim"](value))
    return array if shape is None else array.reshape(shape.astype(int), order="F")
