"""Simulated tables for the tests of Cox models."""

import numpy as np
import pandas as pd

COUNTS = {"weights": "count", "weight_type": "frequency"}
WEIGHTS = {None: {}, "count": COUNTS, "share": {"weights": "share"}}


def simulated(n=200, seed=0, grid=None):
    """Every column that a Cox model may use. With `grid`, times are tied on multiples of it."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=n), rng.normal(50, 10, n)
    latent = rng.exponential(np.exp(-0.5 * a + 0.03 * (b - 50)))
    censoring = rng.exponential(2, n)
    time, entry = np.minimum(latent, censoring), rng.random(n) * rng.integers(0, 2, n)
    if grid:
        time, entry = np.ceil(time / grid), np.floor(entry / grid)
    return pd.DataFrame(
        {
            "entry": entry,
            "time": entry + time,
            "event": (latent <= censoring).astype(int),
            "a": a,
            "b": b,
            "group": rng.choice(["x", "y", "z"], n),
            "site": rng.integers(0, 3, n),
            "family": rng.integers(0, max(n // 4, 2), n),
            "count": rng.integers(1, 4, n),
            "share": rng.uniform(0.2, 3, n),
            "shift": rng.normal(1, 0.3, n),
        }
    )
