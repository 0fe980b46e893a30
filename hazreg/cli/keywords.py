"""A model's keywords as options, found from its signature and its docstring.

A keyword needs no code here. Its annotation says how to read it, and its entry under "Args:" is
its help.
"""

import argparse
import inspect
import json
import re
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..core.catalogue import model_function
from ..report.dialects import for_command_line

PREFIX = "keyword:"
_ONLY_IN_PYTHON = ("functions", "network")
_SHARED = {
    "weights": "The column of weights, or an expression for them.",
    "weight_type": '"frequency" if a weight counts repeated rows, or "sampling" for survey, '
    "case-cohort and inverse-probability weights. Whole-number weights need it.",
    "id": "The column that tells subjects apart, or false if every row is a different subject.",
    "cluster": "The column of independent groups, such as centres.",
    "subset": 'The rows to use, such as "age > 50".',
    "missing": '"drop" leaves out and counts incomplete rows, and "raise" refuses them.',
}


def add_keywords(parser: argparse.ArgumentParser, model: Callable[..., Any]) -> None:
    """Give `parser` an option for each keyword of `model` that text can express."""
    group = parser.add_argument_group(f"options of {model.__name__}")
    group.description = """Repeat an option for a list, or give JSON: '[["er", "time"]]'."""
    described = _described_arguments(inspect.getdoc(model) or "") | _SHARED
    for name, parameter in _keywords(model).items():
        default = parameter.default
        shown = "" if default is None or default is False else f" (default: {default})"
        text = _respelt(described.get(name, f"See help(hazreg.{model.__name__})."), model)
        group.add_argument(
            "--" + name.replace("_", "-"),
            dest=PREFIX + name,
            default=argparse.SUPPRESS,
            required=default is parameter.empty,
            help=(text + shown * (default is not parameter.empty)).replace("%", "%%"),
            **_reading(parameter),
        )


def given_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords that the user gave, so that the model's own defaults hold for the rest."""
    given = vars(arguments).items()
    return {key.removeprefix(PREFIX): value for key, value in given if key.startswith(PREFIX)}


def as_typed(message: object, arguments: argparse.Namespace) -> str:
    """`message`, with Python's keywords spelt as the command's options."""
    if arguments.command == "predict":
        return for_command_line(str(message), ["cause"], [])
    return _respelt(str(message), model_function(arguments.model))


def _respelt(text: str, model: Callable[..., Any]) -> str:
    keywords = _keywords(model)
    flags = [name for name, parameter in keywords.items() if _kinds(parameter) == {bool}]
    return for_command_line(text, keywords, flags)


def _keywords(model: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return {
        name: parameter
        for name, parameter in inspect.signature(model).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY and name not in _ONLY_IN_PYTHON
    }


def _kinds(parameter: inspect.Parameter) -> set[Any]:
    annotation = parameter.annotation
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return set(typing.get_args(annotation) if is_union else [annotation]) - {types.NoneType}


def _reading(parameter: inspect.Parameter) -> Mapping[str, Any]:
    kinds = _kinds(parameter)
    if kinds == {bool}:
        return {"action": argparse.BooleanOptionalAction}
    if Sequence[int] in kinds:
        return {"type": whole_numbers, "metavar": "N,N"}
    for kind, metavar in ((int, "N"), (float, "X"), (str, "WORD")):
        if kinds == {kind}:
            return {"type": kind, "metavar": metavar}
    read = numbers_or_text if kinds & {int, float, Sequence[float]} else text_or_json
    return {"type": read, "action": _Gather, "metavar": "VALUE"}


def whole_numbers(text: str) -> tuple[int, ...]:
    return tuple(int(part) for part in text.replace(",", " ").split())


def numbers_or_text(text: str) -> Any:
    try:
        numbers = [int(part) if part.isdecimal() else float(part) for part in text.split(",")]
    except ValueError:
        return text_or_json(text)
    return numbers if len(numbers) > 1 else numbers[0]


def text_or_json(text: str) -> Any:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    return json.loads(text) if text.startswith(("[", "{")) else text


class _Gather(argparse.Action):
    """An option that is given once is its value, and one that is repeated is a list of them."""

    def __call__(self, _: Any, namespace: Any, value: Any, option: str | None = None) -> None:
        gathered = vars(namespace).setdefault("gathered:" + self.dest, [])
        gathered.append(value)
        setattr(namespace, self.dest, gathered if len(gathered) > 1 else value)


def _described_arguments(docstring: str) -> dict[str, str]:
    """The entries under "Args:". One entry may describe several names."""
    section = docstring.partition("Args:\n")[2].partition("\n\n")[0]
    described: dict[str, str] = {}
    for entry in re.split(r"\n(?= {4}\S)", section):
        names, _, text = " ".join(entry.split()).partition(": ")
        described |= dict.fromkeys(names.split(", "), text.replace("`", ""))
    return described
