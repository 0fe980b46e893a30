"""A model's keywords as options, found from its signature and its docstring."""

import argparse
import inspect
import json
import re
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

PREFIX = "keyword:"
_ONLY_IN_PYTHON = ("functions", "network")
_SHARED = {
    "weights": "The column of case weights, or an expression for them.",
    "subset": 'The rows to use, such as "age > 50".',
    "missing": '"drop" leaves out and counts incomplete rows, and "raise" refuses them.',
}


def add_keywords(parser: argparse.ArgumentParser, model: Callable[..., Any]) -> None:
    """Give `parser` an option for each keyword of `model` that text can express."""
    group = parser.add_argument_group(f"options of {model.__name__}")
    group.description = """Repeat an option for a list, or give JSON: '[["er", "time"]]'."""
    described = _described_arguments(inspect.getdoc(model) or "") | _SHARED
    for name, parameter in inspect.signature(model).parameters.items():
        if parameter.kind is not parameter.KEYWORD_ONLY or name in _ONLY_IN_PYTHON:
            continue
        default = parameter.default
        shown = "" if default is None or default is False else f" (default: {default})"
        group.add_argument(
            "--" + name.replace("_", "-"),
            dest=PREFIX + name,
            default=argparse.SUPPRESS,
            help=(described.get(name, "") + shown).replace("%", "%%"),
            **_reading(parameter.annotation),
        )


def given_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords that the user gave, so that the model's own defaults hold for the rest."""
    given = vars(arguments).items()
    return {key.removeprefix(PREFIX): value for key, value in given if key.startswith(PREFIX)}


def _reading(annotation: Any) -> Mapping[str, Any]:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    kinds = set(typing.get_args(annotation) if is_union else [annotation]) - {types.NoneType}
    if kinds == {bool}:
        return {"action": argparse.BooleanOptionalAction}
    if Sequence[int] in kinds:
        return {"type": whole_numbers, "metavar": "N,N"}
    for kind, metavar in ((int, "N"), (float, "X"), (str, "WORD")):
        if kinds == {kind}:
            return {"type": kind, "metavar": metavar}
    return {"type": text_or_json, "action": _Gather, "metavar": "VALUE"}


def whole_numbers(text: str) -> tuple[int, ...]:
    return tuple(int(part) for part in text.replace(",", " ").split())


def text_or_json(text: str) -> Any:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    return json.loads(text) if text.startswith("[") else text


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
