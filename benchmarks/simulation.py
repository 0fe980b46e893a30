"""The simulated data that the speed benchmarks share."""

import numpy as np
import pandas as pd

GROUPS = {"factor": 100, "strata": 5000}


def simulate(n, p, kind="", seed=0):
    """A formula, and `n` rows of time, event and `p` normal columns, about 30% of them censored.

    `kind` names what is unusual: "censored" (95%), "uncensored", "ties" (ten distinct times),
    "entry" (delayed), or a column `group` that is a "factor", "strata" or a "cluster" of five.
    """
    rng = np.random.default_rng([n, p, seed])
    x = rng.standard_normal((p, n))
    log_hazard = np.linspace(1, -1, min(p, 10)) @ x[:10] / np.sqrt(min(p, 10))
    if p >= 4:
        log_hazard += 0.5 * x[1] * x[2]
    latent = rng.exponential(np.exp(-log_hazard))
    censoring = rng.exponential({"censored": 0.04, "uncensored": np.inf}.get(kind, 2.5), n)
    data = pd.DataFrame(x.T, columns=[f"x{j}" for j in range(p)], copy=False)
    outcome, terms = "Surv(time, event)", " + ".join(data.columns)
    data.insert(0, "time", np.minimum(latent, censoring))
    data.insert(1, "event", (latent <= censoring).astype(int))
    if kind == "ties":
        data["time"] = np.minimum(np.ceil(data["time"] * 5), 10)
    elif kind == "entry":
        data["entry"], outcome = rng.random(n), "Surv(entry, time, event)"
        data["time"] += data["entry"] + 1e-3
    elif kind in ("factor", "strata", "cluster"):
        data["group"] = rng.integers(GROUPS.get(kind, n // 5), size=n)
        terms += f" + {kind}(group)"
    return f"{outcome} ~ {terms}", data
