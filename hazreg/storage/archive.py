"""The container: an uncompressed zip of one JSON document and numbered .npy arrays.

Nothing is compressed and no byte is read twice, so a file cannot unpack to more than its own size.
"""

import io
import json
import math
import os
import zipfile
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ..core.errors import HazregError

DOCUMENT = "model.json"
ARRAY_KINDS = "biuf"
MAX_BYTES = 8 * 2**30
MAX_DOCUMENT_BYTES = 64 * 2**20
MAX_ARRAYS = 200_000
_MAX_EMPTY_SIDE = 10**8


def write_archive(file: BinaryIO, document: object, arrays: Sequence[NDArray[Any]]) -> None:
    """Equal models give equal bytes, since members carry no date."""
    text = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    _check_sizes(len(text), len(arrays), sum(array.nbytes for array in arrays))
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DOCUMENT), text)
        for number, array in enumerate(arrays):
            entry = zipfile.ZipInfo(_array_name(number))
            entry.file_size = array.nbytes  # From this zipfile knows whether it needs ZIP64.
            with archive.open(entry, "w") as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)
    _check_sizes(len(text), len(arrays), file.tell())


class Archive:
    """An open saved model. zipfile checks each member's CRC-32 as it is read."""

    def __init__(self, file: BinaryIO) -> None:
        size = os.fstat(file.fileno()).st_size
        _check_sizes(0, 0, size)
        self._zip = zipfile.ZipFile(file)
        entries = self._zip.infolist()
        self._unread = {entry.filename: entry for entry in entries}
        if DOCUMENT not in self._unread:
            raise ValueError(f"it holds no {DOCUMENT}")
        _check_sizes(self._unread[DOCUMENT].file_size, len(entries) - 1, size)
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
            raise ValueError("it is compressed, which a saved model never is")
        if sum(max(entry.file_size, entry.compress_size) for entry in entries) > size:
            raise ValueError("its parts claim to be larger than the whole")

    def document(self) -> Any:
        return json.loads(self._take(DOCUMENT))

    def array(self, number: int) -> NDArray[Any]:
        content = self._take(_array_name(number))
        stream = io.BytesIO(content)
        if npy.read_magic(stream) != (1, 0):
            raise ValueError(f"array {number} is not in version 1.0 of the .npy format")
        shape, fortran, dtype = npy.read_array_header_1_0(stream)
        if dtype.kind not in ARRAY_KINDS:
            raise ValueError(f"array {number} does not hold numbers")
        sizes_agree = math.prod(shape) * dtype.itemsize == len(content) - stream.tell()
        if not sizes_agree or (0 in shape and math.prod(filter(None, shape)) > _MAX_EMPTY_SIDE):
            raise ValueError(f"array {number} is not of the size that its header states")
        flat = np.frombuffer(content, dtype, offset=stream.tell())
        # The copy is aligned, writable and in this machine's byte order, as kernels expect.
        return flat.reshape(shape, order="F" if fortran else "C").astype(dtype.newbyteorder("="))

    def _take(self, name: str) -> bytes:
        if name not in self._unread:
            raise ValueError(f"{name} is missing, or used twice")
        return self._zip.read(self._unread.pop(name))


class TooLargeError(HazregError):
    """A model is past a limit of the format."""


def _array_name(number: int) -> str:
    return f"arrays/{number}.npy"


def _check_sizes(document: int, arrays: int, total: int) -> None:
    for size, limit, what in (
        (total, MAX_BYTES, "bytes"),
        (document, MAX_DOCUMENT_BYTES, "bytes of JSON"),
        (arrays, MAX_ARRAYS, "arrays"),
    ):
        if size > limit:
            raise TooLargeError(
                f"The model is too large: it has {size:,} {what}, and the limit is {limit:,}."
            )
