"""The content of a file that may be compressed, up to a limit on its size."""

import bz2
import gzip
import io
import lzma
import zipfile
from pathlib import Path
from typing import Any

from ..core.errors import HazregError, listing

MAX_BYTES = 2 * 2**30


def unpacked(path: Path) -> bytes:
    """The first bytes say how the file is compressed, since R's file names do not."""
    with open(path, "rb") as file:
        start = file.read(6)
    opener = next((each for magic, each in _OPENERS.items() if start.startswith(magic)), io.FileIO)
    content = io.BytesIO()
    with opener(path) as file:
        while content.write(file.read(2**24)):
            if content.tell() > MAX_BYTES:
                raise HazregError(f"{path} unpacks to more than the limit of {MAX_BYTES:,} bytes.")
    return content.getvalue()


def _open_zip(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        # macOS adds a hidden twin of each file.
        names = [n for n in archive.namelist() if n[-1] != "/" and Path(n).name[0] != "."]
        if len(names) != 1:
            raise HazregError(f"{path} must hold one file, but holds {listing(names)}. Unpack it.")
        return archive.open(names[0])


def _open_zstd(path: Path) -> Any:
    import pyarrow as pa

    return pa.input_stream(path, compression="zstd")


_OPENERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"PK\x03\x04": _open_zip,
    b"\x28\xb5\x2f\xfd": _open_zstd,
}
