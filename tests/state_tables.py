"""Simulated competing risks and illness-death histories."""

import numpy as np
import pandas as pd

import hazreg


def competing(n=150, seed=0, ties=False):
    """Two causes, with a stratum, a cluster, entry times and weights of both types."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=n), rng.integers(2, size=n)
    latent = rng.exponential(size=(3, n)) / [np.full(n, 0.5), np.exp(0.5 * x), np.exp(z - 0.3 * x)]
    time = np.ceil(latent.min(axis=0) * 12) if ties else latent.min(axis=0) * 12
    entry = time * rng.random(n) * (rng.random(n) < 0.5)
    columns = {"time": time, "entry": np.floor(entry) if ties else entry, "x": x, "z": z}
    columns |= {"status": latent.argmin(axis=0), "site": rng.integers(2, size=n)}
    columns |= {"family": rng.integers(40, size=n), "w": rng.uniform(0.5, 2, n)}
    return pd.DataFrame(columns | {"count": rng.integers(1, 4, n), "id": np.arange(n)})


def illness_death(n=150, seed=0, ties=False):
    """Those with the first cause of `competing` are ill, and are followed further."""
    first, rng = competing(n, seed, ties), np.random.default_rng(seed + 1)
    ill = first[first.status == 1]
    latent = 6 * rng.exponential(size=(2, len(ill))) / [np.full(len(ill), 0.5), np.exp(ill.z)]
    stay = np.ceil(latent.min(axis=0)) if ties else latent.min(axis=0)
    later = ill.assign(entry=ill.time, time=ill.time + stay, status=2 * latent.argmin(axis=0))
    return pd.concat([first, later], ignore_index=True)


def split(table):
    """Each row cut in two."""
    cut = (table.entry + table.time) / 2
    return pd.concat([table.assign(time=cut, status=0), table.assign(entry=cut)], ignore_index=True)


def mgus2():
    """The time of the first of progression (1) and death (2)."""
    table = hazreg.datasets.load("mgus2")
    return table.assign(time=table.ptime, status=np.where(table.pstat == 1, 1, 2 * table.death))
