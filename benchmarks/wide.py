"""Every public operation, at four sizes and on five unusual shapes, beside the fastest peer.

python benchmarks/wide.py [SECTION ...] [--publish]

The sections are formula, metrics, coxph, survfit, hare, rsf, dse, deepsurv, start_up,
command_line and r_package.
"""

import json
import tempfile
from functools import partial
from pathlib import Path

import wide_worker
from harness import chosen, figures, in_process, publish
from wide_interfaces import command_line, r_package, start_up
from wide_worker import CASES

PREDICTIONS = ["survival", "median", "mean", "rmst", "sample"]
SHARED = ["evaluate", "standardize", "save", "load"]
WITH_HAZARDS = ["fit", "summary", "risk", "hazard", *PREDICTIONS, "hazard_ratio", *SHARED]
# Section: its operations, and its peers with the likely fastest first.
SECTIONS = {
    "formula": (
        ["Design matrix", "With a spline and an interaction", "For new rows"],
        ["formulaic", "R"],
    ),
    "metrics": (
        ["Uno's concordance", "Brier score at 5 times", "Integrated Brier score", "AUC at 5 times"],
        ["survival", "sksurv", "R"],
    ),
    "coxph": (
        ["summary", "risk", *PREDICTIONS, "conf_int", "hazard_ratio", *SHARED],
        ["survival", "R"],
    ),
    "survfit": (
        [
            "summary",
            "table at 5 times",
            "quartiles",
            "restricted means",
            "survival",
            "save",
            "load",
        ],
        ["survival", "R"],
    ),
    "hare": (WITH_HAZARDS, ["R"]),
    "rsf": (["fit", "summary", "risk", *PREDICTIONS, *SHARED], ["rftvc"]),
    "dse": (WITH_HAZARDS, []),
    "deepsurv": ([name for name in WITH_HAZARDS if name != "hazard"], []),
}
STRATIFIED = ("coxph", "survfit")
LEAST_CAP, CAP_PER_ROW, CAP_RATIO = 0.25, 1e-6, 2.5


def measure(package, section, caps, folder):
    """By case and operation: seconds and megabytes, or for a call that was stopped its cap."""
    job = json.dumps([package, section, caps, str(folder)])
    return in_process(wide_worker.__file__, job, peers=package not in ("hazreg", "R"))


def contest(section, folder):
    operations, peers = SECTIONS[section]
    cases = [case for case in CASES if CASES[case][2] != "strata" or section in STRATIFIED]
    ours = measure("hazreg", section, {case: dict.fromkeys(operations) for case in cases}, folder)
    caps = {
        case: {
            name: max(LEAST_CAP, CAP_PER_ROW * CASES[case][0], CAP_RATIO * took)
            for name, (took, _) in found.items()
        }
        for case, found in ours.items()
    }
    theirs = {}
    for peer in peers:
        theirs[peer] = measure(peer, section, caps, folder)
        for case, found in theirs[peer].items():
            for name, (took, _) in found.items():  # There is no need to wait for a slower one.
                caps[case][name] = min(caps[case][name], max(LEAST_CAP / 2, 1.5 * took))
    offered = {name for found in theirs.values() for name in found[cases[0]]}

    def cell(case, name):
        if name not in ours[case]:
            return "not run"
        found = {peer: f[case][name] for peer, f in theirs.items() if name in f[case]}
        return figures(ours[case][name], found) + "<br>not run" * (name in offered and not found)

    rows = [[name, *(cell(case, name) for case in cases)] for name in operations]
    publish("wide", section, ["", *cases], rows)


if __name__ == "__main__":
    sections = {name: partial(contest, name) for name in SECTIONS}
    sections |= {section.__name__: section for section in (start_up, command_line, r_package)}
    for name in chosen(list(sections)):
        with tempfile.TemporaryDirectory() as scratch:
            sections[name](Path(scratch))
