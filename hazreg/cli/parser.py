"""The commands and their options."""

import argparse
import importlib
from collections.abc import Sequence
from typing import Any

from ..core.catalogue import model_function, model_names
from .keywords import add_keywords

_EXAMPLES = """examples:
  hazreg fit hare "Surv(time, event) ~ er + size + age" gbsg
  hazreg fit coxph "Surv(time, status) ~ age + sex" trial.xlsx --save fit.hazreg
  hazreg predict fit.hazreg patients.csv --times 365,730
  hazreg crosscheck coxph "Surv(time, status) ~ age + sex" lung

exit codes:
  0 done    1 differs from R    2 bad input    3 R or an extra is missing
  4 any other failure    130 interrupted    141 the output was closed"""
_DATA = (
    "a CSV (also compressed), TSV, Excel, Parquet, Stata, SAS, SPSS, .rds or .RData file; "
    "- for standard input; or a bundled table, such as gbsg or lung"
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(allow_abbrev=False, formatter_class=formatter, **settings)

    def error(self, message: str) -> Any:
        """A model's usage runs to many lines, which would bury the message."""
        self.exit(2, f"hazreg: {message}\nSee: {self.prog} --help\n")


def parse(words: Sequence[str]) -> argparse.Namespace:
    """Read a command. Only the model that it names is imported, unless all are to be listed."""
    parser = _Parser(
        prog="hazreg", description="Survival regression with R's formulas.", epilog=_EXAMPLES
    )
    version = importlib.import_module("hazreg").__version__
    parser.add_argument("--version", action="version", version=f"hazreg {version}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=f"{name}: {purpose}.")

    fit = command("fit", "fit a model and print its summary")
    _add_predict(command("predict", "predict from a saved model, as CSV with a row per subject"))
    crosscheck = command("crosscheck", "fit a model here and in R, and compare the two")
    if words and words[0] in ("fit", "crosscheck"):
        named = [word for word in words[1:2] if not word.startswith("-")]
        _add_models(fit if words[0] == "fit" else crosscheck, named or model_names())
    return parser.parse_args(words or ["--help"])


def _add_models(command: argparse.ArgumentParser, names: Sequence[str]) -> None:
    command.usage = "%(prog)s MODEL FORMULA DATA [options]"
    command.epilog = f"For a model's options, see: {command.prog} MODEL --help"
    models = command.add_subparsers(dest="model", metavar="MODEL", required=True, prog=command.prog)
    for name in names:
        model = model_function(name)
        purpose = (model.__doc__ or "").partition("\n")[0].replace("`", "")
        parser = models.add_parser(
            name,
            help=purpose.replace("%", "%%"),
            description=purpose,
            usage="%(prog)s FORMULA DATA [options]",
        )
        parser.add_argument(
            "formula", metavar="FORMULA", help='in quotes, such as "Surv(time, event) ~ age"'
        )
        parser.add_argument("data", metavar="DATA", help=_DATA)
        parser.add_argument("--save", metavar="FILE", help="save the model, for hazreg predict")
        parser.add_argument(
            "--report",
            metavar="FILE",
            help="write one HTML page with the summary, plots and, if R is there, the cross-check",
        )
        parser.add_argument(
            "--format",
            choices=("text", "csv", "html", "latex"),
            default="text",
            help="how to print the result (default: text)",
        )
        _add_shared(parser)
        add_keywords(parser, model)


def _add_predict(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s SAVED DATA [options]"
    parser.epilog = "With no --times, --quantiles or --risk, the median time is given."
    add = parser.add_argument
    add("saved", metavar="SAVED", help="a file from fit --save, or a polspline fit in an .rds file")
    add("data", metavar="DATA", help=_DATA)
    add("--cause", metavar="LEVEL", help="for competing risks or several states, the event meant")
    add("--times", type=numbers, action="extend", metavar="T,T", help="predict at these times")
    add(
        "--quantity",
        choices=("survival", "cumhaz", "hazard", "density", "rmst", "incidence", "probability"),
        help="what to predict at those times (default: survival, or with causes their incidence); "
        "probability is that of being in each state",
    )
    add(
        "--quantiles",
        type=probabilities,
        action="extend",
        metavar="P,P",
        help="the times by which the event has these probabilities; 0.5 is the median",
    )
    add("--risk", action="store_true", help="the risk score: higher means an earlier event")
    add(
        "--id",
        action="append",
        metavar="COLUMN",
        help="start each row with this column, and not with the row's number; may be repeated",
    )
    add("--names", metavar="A,B", help="for a polspline fit, its covariates' columns in order")
    _add_shared(parser)


def _add_shared(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--debug", action="store_true", help="show the traceback of a failure")
    add = parser.add_argument_group("reading DATA").add_argument
    add("--sep", type=separator, metavar="C", help="the separator: one character, or tab")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", metavar="NAME", help="the encoding of text, such as cp1252 (default: UTF-8)")
    add("--sheet", metavar="NAME", help="the sheet, or the data frame of an .RData file, to read")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add("--na", metavar="VALUE", help="also means missing, as in --na=-99", **repeated)
    add("--text", metavar="COLUMN", help="holds categories, whatever they look like", **repeated)


def numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"give numbers and commas, not {text!r}") from None


def probabilities(text: str) -> list[float]:
    given = numbers(text)
    if not all(0 <= p <= 1 for p in given):
        raise argparse.ArgumentTypeError(f"give probabilities from 0 to 1, not {text!r}")
    return given


def separator(text: str) -> str:
    character = "\t" if text in ("tab", r"\t") else text
    if len(character) != 1:
        raise argparse.ArgumentTypeError(f"give one character, or tab, not {text!r}")
    return character
