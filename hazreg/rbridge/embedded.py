"""R inside this process, and plain data to and from it."""

import os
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
# The user's own profile may set .libPaths(). Its output and its options are not wanted.
_LIBRARIES_OF_PROFILE = """
function(profile) {
  before <- options("contrasts", "na.action", "warn", "OutDec", "digits", "scipen")
  on.exit(options(before))
  read <- function() suppressWarnings(suppressMessages(sys.source(profile, new.env())))
  if (file.exists(profile)) utils::capture.output(try(read(), silent = TRUE))
}
"""


@cache
def r_home() -> Path:
    """Where R is installed. A conda environment's own R is found without activating it."""
    if find_spec("rpy2") is None:
        raise MissingDependencyError(f"This needs R and rpy2, and rpy2 is missing. {HOW_TO_GET_R}")
    from rpy2.situation import get_r_home

    beside_python = Path(sys.prefix, "lib", "R")
    home = beside_python if beside_python.is_dir() and not os.getenv("R_HOME") else get_r_home()
    if home is None or not Path(home, "library").is_dir():
        raise MissingDependencyError(f"This needs R and rpy2, and R was not found. {HOW_TO_GET_R}")
    return Path(home)


@cache
def interface() -> Any:
    """rpy2's low-level interface, started. It needs no converter context, on any thread.

    R starts without .RData and .Rprofile, which in the working folder could run anything. So do
    the copies of R that rpy2 runs while it loads.
    """
    os.environ["R_HOME"] = str(r_home())
    profile = os.environ.pop("R_PROFILE_USER", None)
    os.environ["R_PROFILE_USER"] = os.devnull
    try:
        from rpy2 import rinterface

        if not rinterface.embedded.isinitialized():
            rinterface.embedded.set_initoptions(("rpy2", "--quiet", "--no-save", "--no-restore"))
            rinterface.initr()
            libraries = rinterface.evalr(_LIBRARIES_OF_PROFILE)
            libraries(rinterface.StrSexpVector([profile or "~/.Rprofile"]))
    except OSError as error:
        raise MissingDependencyError(
            "R cannot be loaded into this process, usually because the system's older C++ library "
            "was loaded first. Run Python from R's own conda environment, and import numpy before "
            f"tensorflow. Or write a file instead, with to_polspline(fit, path). {error}"
        ) from error
    finally:
        del os.environ["R_PROFILE_USER"]
        os.environ.update({"R_PROFILE_USER": profile} if profile else {})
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
