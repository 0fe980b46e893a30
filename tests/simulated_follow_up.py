"""Simulated follow-up, with every complication that the curves and scores must handle."""

import numpy as np
import pandas as pd


def follow_up(n=150, seed=0, ties=True):
    """Exponential times with hazard exp(x). `count` is a whole weight, and `share` is not."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    true, lost = rng.exponential(np.exp(-x)), rng.exponential(2.0, n)
    time = np.minimum(true, lost)
    entry = time * rng.random(n) * (rng.random(n) < 0.5)
    if ties:
        time, entry, x = np.ceil(time * 8) / 8, np.floor(entry * 8) / 8, np.round(x, 1)
    return pd.DataFrame(
        {
            "entry": entry,
            "time": time,
            "event": true <= lost,
            "x": x,
            "arm": rng.choice(["a", "b", "c"], n),
            "site": rng.integers(3, size=n),
            "family": rng.integers(n // 3, size=n),
            "count": rng.integers(4, size=n),
            "share": rng.uniform(0.2, 3, n),
        }
    )


def competing_follow_up(n=150, seed=0, ties=True):
    """`follow_up`, whose events have the `status` 1 more often as x rises, and otherwise 2."""
    data = follow_up(n, seed, ties)
    second = np.random.default_rng([seed, 1]).random(n) < 1 / (1 + np.exp(data.x + 0.3))
    return data.assign(status=data.event * (1 + second))


def split_in_two(data, at):
    """The same follow-up, with a new row from `at` on. `subject` says whose each row is."""
    data = data.assign(subject=np.arange(len(data)))
    spans = (data.entry < at) & (at < data.time)
    parts = [data[~spans], data[spans].assign(time=at, event=False), data[spans].assign(entry=at)]
    return pd.concat(parts, ignore_index=True)


def repeated(data):
    """Each row as often as its `count`, and each copy a `subject` of its own."""
    copies = data.loc[data.index.repeat(data["count"])].reset_index(drop=True)
    return copies.assign(subject=copies.index)


def split(data, at=0.5):
    """`split_in_two`, with each subject's rows together."""
    return split_in_two(data, at).sort_values(["subject", "time"], ignore_index=True)
