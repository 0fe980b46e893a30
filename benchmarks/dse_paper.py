"""Tables 1 and 2 of "Deep Survival Experts" (Li, Nagpal and Dubrawski), reproduced and extended.

    python benchmarks/dse_paper.py [--publish]

The splits are downloaded once, or read from the folder that HAZREG_DATA names. Every model is
fitted to the training rows with fixed settings and seed 0, and scored on the test rows.
"""

import numpy as np
from harness import publish

import hazreg
from hazreg import metrics

FORMULA = "Surv(time, event) ~ ."
SPLITS = ("gbsg", "metabric")
BOOTSTRAP = {"resamples": 1000, "seed": 0, "n_jobs": 1, "progress": False}
FIVE_YEARS = 60

# Table 4.
PAPER_SETTINGS = {
    "gbsg": {"preset": "paper"},
    "metabric": {"preset": "paper", "hidden": (), "bias_weight": 0.0001, "elbo": False},
}
# Tables 1 and 2: GBSG, then METABRIC.
PUBLISHED = {
    "C": {
        "Cox": ("0.658 (0.654, 0.661)", "0.631 (0.627, 0.635)"),
        "DeepSurv": ("0.668 (0.665, 0.671)", "0.643 (0.639, 0.647)"),
        "RSF": ("0.651 (0.648, 0.654)", "0.624 (0.620, 0.629)"),
        "DSE, paper's settings": ("0.685 (0.682, 0.689)", "0.638 (0.634, 0.642)"),
    },
    "RMSE": {
        "Cox": ("26.29 (26.17, 26.42)", "92.18 (91.45, 92.92)"),
        "DeepSurv": ("25.50 (25.39, 25.62)", "89.82 (89.22, 90.42)"),
        "RSF": ("25.92 (25.79, 26.05)", "94.59 (93.86, 95.31)"),
        "DSE, paper's settings": ("18.79 (18.68, 18.90)", "73.83 (73.12, 74.53)"),
    },
}
DIGITS = {"C": 3, "RMSE": 2, "Brier": 4}
CONSTANT = "One prediction for everyone"


def fit_models(name, train):
    return {
        "Cox": hazreg.coxph(FORMULA, train),
        "DeepSurv": hazreg.deepsurv(FORMULA, train, seed=0),
        "RSF": hazreg.rsf(FORMULA, train, seed=0),
        "DSE, paper's settings": hazreg.dse(FORMULA, train, seed=0, **PAPER_SETTINGS[name]),
        "DSE, default": hazreg.dse(FORMULA, train, seed=0),
        "HARE": hazreg.hare(FORMULA, train),
        CONSTANT: hazreg.survfit("Surv(time, event) ~ 1", train),
    }


def predictions(fit, train, test):
    """For each score, its function and the arguments that follow the outcome."""
    event_times, curves = train.time[train.event == 1], fit.predict(test)
    grid = np.linspace(*np.quantile(event_times, [0.05, 0.95]), 25)
    if fit.model_name == "survfit":
        risk, time = np.zeros(len(test)), np.full(len(test), event_times.mean())
    elif fit.options.get("preset") == "paper":
        risk, time = fit.risk(test), fit.expert_median(test)
    else:
        risk, time = fit.risk(test), curves.rmst(train.time.max())
    return {
        "C": (metrics.concordance, risk),
        "RMSE": (metrics.rmse, time),
        "Brier": (metrics.integrated_brier_score, curves.survival(grid).to_numpy(), grid),
    }


def scores(fit, train, test):
    return {
        score: metric(test.time, test.event, *arguments).estimate
        for score, (metric, *arguments) in predictions(fit, train, test).items()
    }


def with_interval(score, test, metric, *arguments, against=None):
    found = metrics.bootstrap(
        metric, test.time, test.event, *arguments, against=against, **BOOTSTRAP
    )
    digits = DIGITS[score]
    return f"{found.estimate:.{digits}f} ({found.lower:.{digits}f}, {found.upper:.{digits}f})"


def main():
    cells, differences, five_years = {}, [], {}
    for name in SPLITS:
        train, test = hazreg.datasets.load_split(name)
        fits = fit_models(name, train)
        predicted = {label: predictions(fit, train, test) for label, fit in fits.items()}
        for label, fit in fits.items():
            for score, call in predicted[label].items():
                cells[score, label, name] = with_interval(score, test, *call)
            survival = fit.predict(test).survival([FIVE_YEARS]).to_numpy().mean()
            five_years[label, name] = f"{survival:.3f}"
        observed = hazreg.survfit("Surv(time, event) ~ 1", test).predict(test.head(1))
        five_years["observed", name] = f"{observed.survival([FIVE_YEARS]).iloc[0, 0]:.3f}"
        for label in ("DSE, paper's settings", "DSE, default"):
            for rival in ("Cox", "DeepSurv"):
                paired = [
                    with_interval(s, test, *predicted[label][s], against=predicted[rival][s][1])
                    for s in ("C", "Brier")
                ]
                differences.append([name.upper(), label, rival, *paired])

    header = ["Model", "GBSG", "In the paper", "METABRIC", "In the paper"]
    for score, title in (("C", "Table 1: concordance"), ("RMSE", "Table 2: RMSE in months")):
        rows = []
        for label in fits:
            pairs = zip(SPLITS, PUBLISHED[score].get(label, ("", "")), strict=True)
            rows.append(
                [label, *(c for n, paper in pairs for c in (cells[score, label, n], paper))]
            )
        print(title)
        publish("deep", f"paper-{score.lower()}", header, rows)

    print("Calibration")
    rows = [
        [label, *(c for n in SPLITS for c in (cells["Brier", label, n], five_years[label, n]))]
        for label in fits
    ]
    rows.append(["Observed", *(c for n in SPLITS for c in ("", five_years["observed", n]))])
    header = [f"{n.upper()}: {c}" for n in SPLITS for c in ("Brier", "5-year survival")]
    publish("deep", "paper-calibration", ["Model", *header], rows)

    print("Paired differences")
    header = ["Split", "Model", "Minus", "Concordance", "Integrated Brier score"]
    publish("deep", "paper-differences", header, differences)


if __name__ == "__main__":
    main()
