"""The command line: ``hazreg fit``, ``hazreg predict`` and ``hazreg crosscheck``."""

from .run import main

__all__ = ["main"]
