"""Messages name keywords as Python spells them. The other interfaces spell them their own way."""

import re
from collections.abc import Callable, Collection

_SETTING = re.compile(
    r"""(?<!\w)'[^']*' | "[^"]*" | \w\([^()]*\)  # Quoted text and calls are left as they are.
    | (?<![\w-]) (?P<name>\w+) = (?P<value>"[^"]*" | '[^']*' | [\w.-]*\w | (?=[\s,.]|$))""",
    re.VERBOSE,
)
_IN_R = {"True": "TRUE", "False": "FALSE", "None": "NULL"}
_CALLS_IN_R = {
    r"\bhazreg\.(\w+)\(\)": r'hz_call("\1", ...)',
    r"(?<![\w.'])wald_test_terms\(\)": 'anova(fit, test = "Wald")',
    r"\bsmall\.anova\(large\)": "anova(small, large)",
    r"(?<![\w.'])fit\.(?=\w+\()": "fit$",
}


def for_r(message: str) -> str:
    for in_python, in_r in _CALLS_IN_R.items():
        message = re.sub(in_python, in_r, message)
    return _respelt(
        message, lambda name, value: f"{name} = {_IN_R[value]}" if value in _IN_R else None
    )


def for_command_line(message: str, keywords: Collection[str], flags: Collection[str]) -> str:
    """`flags` are those of the `keywords` that take no value, as in --robust and --no-robust."""

    def as_option(name: str, value: str) -> str | None:
        option = name.replace("_", "-")
        if name not in keywords or value == "None":
            return None
        if name in flags:
            return f"--no-{option}" if value == "False" else f"--{option}"
        if value in ("True", "False"):
            return f"--{option} {value.lower()}"
        word = value.strip("\"'")
        return f"--{option} {word if word.isidentifier() else value}".rstrip()

    return _respelt(message, as_option)


def _respelt(message: str, spell: Callable[[str, str], str | None]) -> str:
    def replace(found: re.Match[str]) -> str:
        return (found["name"] and spell(found["name"], found["value"])) or found[0]

    return _SETTING.sub(replace, message)
