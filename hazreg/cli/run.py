"""Run a command, and turn whatever goes wrong into a message and an exit code."""

import argparse
import sys
from collections.abc import Sequence

from ..errors import HazregError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, by default the process's own, and return its exit code."""
    parser = argparse.ArgumentParser(prog="hazreg")
    parser.add_argument("command", choices=["fit"])
    for name in ("model", "formula", "data"):
        parser.add_argument(name)
    given = parser.parse_args(arguments)
    from .. import datasets
    from ..catalogue import model_function

    try:
        print(model_function(given.model)(given.formula, datasets.load(given.data)).summary())
    except HazregError as error:
        print(f"hazreg: {error}", file=sys.stderr)
        return 2
    return 0
