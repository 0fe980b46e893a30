"""The train and test splits published with DeepSurv (Katzman et al., 2018)."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core import options
from ..core.errors import HazregError

SOURCE = (
    "https://raw.githubusercontent.com/jaredleekatzman/DeepSurv/"
    "41eed003e5b892c81e7855e400861fa7a2d9da4f/experiments/data/"
)


class Split(NamedTuple):
    file: str
    sha256: str
    columns: tuple[str, ...]
    """The files name no columns. Those whose values leave no doubt are named here."""


SPLITS = {
    "gbsg": Split(
        "gbsg_cancer_train_test.h5",
        "bd455f4395322a8b23040c15cedbef00ad51a447d02c95f1f1d686a6b196484b",
        ("hormon", "size", "meno", "age", "nodes", "pgr", "er"),
    ),
    "metabric": Split(
        "metabric_IHC4_clinical_train_test.h5",
        "e959131973c906c7e8b1e662c81160914768156a6da145a9bfed9b9ee8bf3e72",
        ("gene1", "gene2", "gene3", "gene4", "flag1", "flag2", "flag3", "flag4", "age"),
    ),
    "support": Split(
        "support_train_test.h5",
        "e398f49930e4efc4ecd675a72ac547f0d1ae25ccf13f6a1024cded12ea88a83e",
        tuple(f"x{number}" for number in range(1, 15)),
    ),
}


def load_split(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training and test rows of a benchmark: columns ``time``, ``event`` and the covariates.

    The file is downloaded once into the user's cache, and its checksum is verified on every use.
    If the environment variable ``HAZREG_DATA`` names a folder, the file is read from there instead.

    Args:
        name: ``"gbsg"`` (months; the Rotterdam tumour bank and the German Breast Cancer Study
            Group, Schumacher et al., 1994), ``"metabric"`` (months; Curtis et al., 2012) or
            ``"support"`` (days; Knaus et al., 1995).

    Returns:
        The training table and the test table.

    Examples:
        >>> from hazreg import datasets
        >>> [len(table) for table in datasets.load_split("gbsg")]
        [1546, 686]

    References:
        Katzman et al. (2018), DeepSurv. BMC Medical Research Methodology 18.
    """
    import h5py

    split = SPLITS[options.choice("name", name, SPLITS)]
    with h5py.File(_verified_file(name), "r") as file:
        train, test = (
            pd.DataFrame(
                {
                    "time": part["t"][:].astype(np.float64),
                    "event": part["e"][:].astype(np.int64),
                    **dict(zip(split.columns, part["x"][:].astype(np.float64).T, strict=True)),
                }
            )
            for part in (file["train"], file["test"])
        )
    return train, test


def _verified_file(name: str) -> Path:
    import pooch

    split = SPLITS[name]
    url = f"{SOURCE}{name}/{split.file}"
    folder = os.environ.get("HAZREG_DATA")
    if folder:
        path = Path(folder).expanduser() / split.file
        if not path.is_file():
            raise HazregError(
                f"HAZREG_DATA names the folder {folder}, which has no {split.file}. "
                f"Fetch {url} into it, or unset HAZREG_DATA to have it downloaded."
            )
        if pooch.file_hash(str(path)) != split.sha256:
            raise HazregError(
                f"{path} is not the published file: its SHA-256 should be {split.sha256}. "
                f"Fetch it again from {url}"
            )
        return path
    try:
        cache = pooch.os_cache("hazreg")
        return Path(pooch.retrieve(url, f"sha256:{split.sha256}", split.file, cache))
    except (OSError, ValueError) as error:
        reason = "could not be downloaded" if isinstance(error, OSError) else "failed its checksum"
        raise HazregError(
            f"The {name} split {reason}. Fetch {url} (SHA-256 {split.sha256}) into a folder, "
            "and set the environment variable HAZREG_DATA to that folder."
        ) from error
