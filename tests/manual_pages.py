"""Run the examples of the manual, and compare what they print with what the page shows.

    python tests/manual_pages.py docs/cox.md             # list the stale outputs
    python tests/manual_pages.py docs/cox.md --refresh   # rewrite them

A `text` block after an example is its output, and `--refresh` fills an empty one. Three dots stand
for what is left out: whole lines if they are alone on a line, and otherwise one word. A decimal may
be off by one in its last digit, and is compared to six digits at most. The training of a network
differs more between processors: `<!-- varies by 0.02 -->` on the line above a block allows that
difference, or that share of a number above 1.
"""

import argparse
import contextlib
import difflib
import io
import os
import re
import shlex
import subprocess
import sys
import tempfile
import types
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from unittest import mock

BLOCK = re.compile(
    r"^(?:<!-- varies by (?P<tolerance>[\d.]+) -->\n)?```(?P<language>\w*)\n(?P<body>.*?)^```",
    re.MULTILINE | re.DOTALL,
)
DECIMAL = re.compile(r"(-?\d+(?:\.\d+(?:e[-+]\d+)?|e[-+]\d+))")
RULE = re.compile(r"([-=])\1{3,}")
DIFFERENCE = re.compile(r"\d\.\de[-+]\d+")  # As a cross-check prints one.
GAP = "..."
ROUNDING_ERROR = 1e-9


@dataclass(frozen=True)
class Output:
    """A block of output on a page, and what its example printed."""

    block: re.Match
    printed: list[str]

    @property
    def shown(self):
        return self.block["body"].splitlines()

    @property
    def is_stale(self):
        return not agrees(self.shown, self.printed, float(self.block["tolerance"] or 0))

    def refreshed(self):
        """The printed lines. Of an excerpt, those between the likeliest ends of each part."""
        if GAP not in self.shown:
            return self.printed
        lines, start = [], 0
        parts = re.split(r"^\.\.\.\n", self.block["body"], flags=re.MULTILINE)
        for number, part in enumerate(parts):
            lines += [GAP] * (number > 0)
            if shown := part.splitlines():
                first = self._likeliest(shown, start) if number else 0
                start = first + len(shown) if number < len(parts) - 1 else len(self.printed)
                lines += self.printed[first:start]
        return lines

    def _likeliest(self, shown, start):
        def likeness(first):
            words = " ".join(self.printed[first : first + len(shown)]).split()
            return difflib.SequenceMatcher(None, " ".join(shown).split(), words).ratio()

        return max(range(start, len(self.printed)), key=likeness, default=start)

    def report(self, page):
        line = self.block.string.count("\n", 0, self.block.start("body")) + 1
        names = f"{page}:{line}", "printed"
        return "\n".join(difflib.unified_diff(self.shown, self.refreshed(), *names, lineterm=""))


def same_number(shown, printed, tolerance):
    a, b = float(shown), float(printed)
    if max(abs(a), abs(b)) < ROUNDING_ERROR and all(map(DIFFERENCE.fullmatch, (shown, printed))):
        return True
    # The longer of the two sets the precision, since trailing zeros are often dropped.
    last_digit = 10.0 ** min(Decimal(number).as_tuple().exponent for number in (shown, printed))
    return abs(a - b) <= max(1.01 * last_digit, 1e-6 * abs(a), tolerance * max(1, abs(a)))


def same_word(shown, printed, tolerance):
    if shown == GAP:
        return True
    ours, theirs = (DECIMAL.split(RULE.sub(r"\1", word)) for word in (shown, printed))
    return ours[::2] == theirs[::2] and all(
        same_number(a, b, tolerance) for a, b in zip(ours[1::2], theirs[1::2], strict=True)
    )


def agrees(shown, printed, tolerance=0.0):
    """Whether two lists of lines say the same, apart from spacing, rounding and marked gaps."""
    printed = [words for line in printed if (words := line.split())]
    reached = {0}  # How many printed lines the shown lines so far can account for.
    for words in filter(None, map(str.split, shown)):
        if words == [GAP]:
            reached = set(range(min(reached), len(printed) + 1))
        else:
            reached = {
                n + 1
                for n in reached - {len(printed)}
                if len(words) == len(printed[n])
                and all(same_word(*pair, tolerance) for pair in zip(words, printed[n], strict=True))
            }
        if not reached:
            return False
    return len(printed) in reached


def examples(page):
    blocks = BLOCK.finditer(page.read_text(encoding="utf-8"))
    return [block["body"] for block in blocks if block["language"] == "python"]


def outputs(page, language, execute):
    """Pair each shown output with what `execute` returns for the block in `language` before it."""
    found, printed = [], None
    for block in BLOCK.finditer(page.read_text(encoding="utf-8")):
        if block["language"] in ("text", "") and printed is not None:
            lines = printed.strip("\n").splitlines()
            found.append(Output(block, [line.rstrip() for line in lines]))
        printed = execute(block) if block["language"] == language else None
    return found


def run(page):
    """Run a page's examples in order, in the current folder, and return the stale `Output`s."""
    module = types.ModuleType("example")

    def python(block):
        # Padded, so that a traceback gives the line of the page.
        source = "\n" * block.string.count("\n", 0, block.start("body")) + block["body"]
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(source, str(page), "exec"), vars(module))
        return printed.getvalue()

    def shell(block):
        # Only commands whose output is shown are run. The tests of the command line have the rest.
        if block.string.startswith("\n\n```text", block.end()):
            program, *arguments = shlex.split(block["body"])
            command = [sys.executable, "-m", program, *arguments]
            return subprocess.check_output(command, encoding="utf-8")
        return None

    sys.modules["example"] = module
    with mock.patch.dict(os.environ, COLUMNS="100"):  # pandas fits its tables to the terminal.
        found = outputs(page, "python", python) + outputs(page, "sh", shell)
    return [output for output in found if output.is_stale]


def refresh(page, stale):
    text = page.read_text(encoding="utf-8")
    for output in sorted(stale, key=lambda output: -output.block.start()):
        start, end = output.block.span("body")
        text = text[:start] + "".join(f"{line}\n" for line in output.refreshed()) + text[end:]
    page.write_text(text, encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pages", nargs="+", type=Path)
    parser.add_argument("--refresh", action="store_true", help="rewrite the stale outputs")
    arguments, failed = parser.parse_args(), False
    for page in [page.resolve() for page in arguments.pages]:
        with contextlib.chdir(tempfile.mkdtemp()):
            stale = run(page)
        print(*(output.report(page) for output in stale), f"{page}: {len(stale)} stale", sep="\n")
        if arguments.refresh:
            refresh(page, stale)
        else:
            failed |= bool(stale)
    return failed


if __name__ == "__main__":
    sys.exit(main())
