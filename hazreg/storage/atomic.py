"""Write a file wholly or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..core.errors import HazregError


def as_path(path: object) -> Path:
    """`path` with any ``~`` expanded, as R and pandas do."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise HazregError(f"path must be the name of a file, not {path!r:.80}.")
    return Path(os.path.expanduser(path))


def check_target(path: object) -> Path:
    """The file that writing to `path` would replace: a link's target, and never a device."""
    target = Path(os.path.realpath(as_path(path)))
    if os.path.exists(target) and not os.path.isfile(target):
        raise HazregError(f"Cannot write {path}: it is a folder or a device, not a file.")
    if not os.path.isdir(target.parent):
        raise HazregError(f"Cannot write {path}: there is no folder {target.parent}.")
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise HazregError(f"Cannot write {path}: it is read-only.")
    return target


@contextmanager
def replacing(path: object) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the place of `path` only if the block ends well."""
    target = check_target(path)
    draft = target.with_name(f".hazreg-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise HazregError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()
