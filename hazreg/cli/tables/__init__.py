"""Read users' data files: to the table that was meant, or to a message that names the cause."""

from .files import read_table
from .request import Request

__all__ = ["Request", "read_table"]
