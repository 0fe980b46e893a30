"""Every public operation, at three sizes and on five unusual shapes, beside the fastest peer.

python benchmarks/wide.py [SECTION ...] [--publish]

The sections are models, formula, metrics, coxph, survfit, hare, rsf, start_up, command_line and
r_package.
"""

import json
import tempfile
from functools import partial
from pathlib import Path

import wide_worker
from harness import chosen, in_process
from wide_interfaces import command_line, r_package, start_up
from wide_models import models
from wide_tables import publish_contest
from wide_worker import CASES

FILES = ["save", "load"]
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
        ["summary", "risk", "survival", "median", "rmst", "conf_int", *FILES],
        ["survival", "R"],
    ),
    "survfit": (
        ["fit and summary", "table at 5 times", "quartiles", "restricted means", *FILES],
        ["survival", "R"],
    ),
    "hare": (["hazard", "survival", "median", "sample"], ["R"]),
    "rsf": (["risk", "survival", "median", "rmst", *FILES], ["rftvc"]),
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

    def pair(case, name):
        return ours[case][name], {
            peer: f[case][name] for peer, f in theirs.items() if name in f[case]
        }

    publish_contest(section, {name: {c: pair(c, name) for c in cases} for name in operations})


if __name__ == "__main__":
    sections = {"models": models} | {name: partial(contest, name) for name in SECTIONS}
    sections |= {section.__name__: section for section in (start_up, command_line, r_package)}
    for name in chosen(list(sections)):
        with tempfile.TemporaryDirectory() as scratch:
            sections[name](Path(scratch))
