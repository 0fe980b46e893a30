"""How wide.py lays out its measurements: a row for each operation, and a few figures in each."""

from collections import Counter

from harness import publish, seconds

SIZES = ["2,000 rows", "100,000", "1,000,000"]
QUICK = 0.005
"""A call that takes fewer seconds is fast enough, so it is not compared."""


def fastest(peers):
    """Its name, its seconds, and whether it finished. One that was stopped has no megabytes."""
    name = min(peers, key=lambda peer: (peers[peer][1] is None, peers[peer][0]))
    return name, peers[name][0], peers[name][1] is not None


def ratio(ours, peers):
    """The fastest peer's time over ours, if it finished and ours is worth comparing."""
    if ours[0] < QUICK or not peers:
        return None
    _, took, finished = fastest(peers)
    return took / ours[0] if finished else None


def cell(ours, peers, enough):
    times = ratio(ours, peers)
    if times is not None:
        mark = "**" if times < 2 and ours[0] >= enough else ""
        return f"{seconds(ours[0])}, {mark}{times:.1f}x{mark}"
    if ours[0] < QUICK or not peers:
        return seconds(ours[0])
    return f"{seconds(ours[0])}, over {fastest(peers)[1] / ours[0]:.1f}x"


def publish_contest(section, found, enough=QUICK):
    """`found[operation][case]` is our seconds and megabytes, and a dict of the same by peer.

    A ratio below 2 is marked, unless we take fewer seconds than `enough`.
    """
    rows, shapes = [], any(set(cases) - set(SIZES) for cases in found.values())
    for operation, cases in found.items():
        winners = Counter(fastest(peers)[0] for _, peers in cases.values() if peers)
        row = [
            operation,
            *(cell(*cases[size], enough) for size in SIZES),
            f"{cases[SIZES[-1]][0][1]:.0f} MB",
        ]
        if shapes:
            others = {case: pair for case, pair in cases.items() if case not in SIZES}
            # The least ratio, or where there is none, the longest time.
            worst = min(others, key=lambda c: (ratio(*others[c]) or float("inf"), -others[c][0][0]))
            row.append(f"{worst}: {cell(*others[worst], enough)}")
        rows.append([*row, winners.most_common(1)[0][0] if winners else "none"])
    header = ["", *SIZES, "Memory", *["Worst other shape"] * shapes, "Fastest peer"]
    publish("wide", section, header, rows)
