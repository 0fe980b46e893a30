"""A model's file: what it says of itself, and the fit."""

import importlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..core.catalogue import result_classes
from ..core.errors import HazregError
from .archive import Archive, TooLargeError, write_archive
from .atomic import replacing
from .schema import classes_of
from .values import VERSION, Decoder, Encoder

FORMAT = "hazreg model"


def write_model(fit: Any, path: object) -> None:
    """Write `fit` to `path`, or else leave what is there as it was."""
    classes = classes_of(fit.model_name)
    encoder = Encoder(classes)
    first, *others = (encoder.encode(one.for_saving()) for one in fit.imputed_fits)
    try:  # Better no file than one that turns out not to load.
        Decoder(classes, encoder.arrays.__getitem__, {}).decode([first, *others])
    except ValueError as error:
        raise HazregError(f"This model cannot be saved: {error}.") from error
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": importlib.import_module("hazreg").__version__,
        "model": fit.model_name,
        "fit": first,
    }
    if others:
        document["pooled"] = {"others": others, "df": encoder.encode(fit.complete_df)}
    with replacing(path) as file:
        write_archive(file, document, encoder.arrays)


def read_model(path: Path, functions: Mapping[str, Callable[..., Any]]) -> tuple[list[Any], Any]:
    """The fit in the file at `path`, with the user's `functions` put back by name.

    A pooled fit comes as the fits to its imputations, with their complete-data degrees of freedom.
    """
    with open(path, "rb") as file:
        with reading(path):
            archive = Archive(file)
            document = archive.document()
            if not isinstance(document, dict) or document.get("format") != FORMAT:
                raise ValueError("it does not say that it is one")
            version, model = document.get("version"), document.get("model")
            if type(version) is not int or version < 1 or not isinstance(model, str):
                raise ValueError("it states no version, or no model")
        if version > VERSION or not result_classes(model):
            raise HazregError(
                f"{path} holds a {model!r:.40} model in format {version}, from hazreg "
                f"{document.get('written_by')!s:.40}. This hazreg reads its own models up to "
                f"format {VERSION}. Upgrade hazreg to open it."
            )
        with reading(path):
            decoder = Decoder(classes_of(model), archive.array, functions, version)
            pooled = document.get("pooled", {"others": [], "df": None})
            fits = [decoder.decode(node) for node in (document.get("fit"), *pooled["others"])]
            if not all(isinstance(fit, result_classes(model)) for fit in fits):
                raise ValueError(f"it holds no results of {model}")
            return fits, decoder.decode(pooled["df"])


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame the file for what goes wrong: zipfile, json and NumPy raise many kinds of error."""
    try:
        yield
    except (TooLargeError, MemoryError):
        raise
    except Exception as error:
        cause = "it is cut short, or no zip file" if "not a zip" in str(error) else str(error)
        raise HazregError(
            f"{path} is damaged, or is not a saved hazreg model: {cause.rstrip('.'):.300}."
        ) from error
