"""The operations that wide.py times, as each contender spells them.

A contender's function for a section takes a formula, the data and a scratch folder. It does what
has to come first, such as fitting, and returns the calls by name. They are run in order.
"""

import pickle

import numpy as np

TIMES = np.array([0.02, 0.1, 0.5, 1.0, 2.0])
TREES = 5
MOST_TRAINING_ROWS = 100_000  # For HARE and the forest.
SETTINGS = {
    "coxph": {},
    "survfit": {},
    "hare": {"preset": "paper", "maxdim": 12, "n_jobs": 1},
    "rsf": {"ntree": TREES, "seed": 0, "n_jobs": 1},
}


def scoring_times(data):
    """Five times by which there are events, and at which some are still at risk."""
    return np.quantile(data["time"][data["event"] == 1], [0.1, 0.25, 0.4, 0.55, 0.7])


def for_model(model, formula, data):
    """Kaplan-Meier has a curve for each group, and only Cox has strata."""
    if model == "survfit":
        data["arm"] = data["group"] if "group" in data else (data["x0"] > 0).astype(int)
        return "Surv(time, event) ~ arm"
    return formula if model == "coxph" else formula.replace(" + strata(group)", "")


def made_up_predictions(data):
    risk = data["x0"].to_numpy()
    times = scoring_times(data)
    return risk, times, np.exp(-np.outer(np.exp(risk), times))


def hazreg_formula(formula, data, folder):
    from hazreg.formula import prepare

    def learn():
        return prepare(formula, data, specials=["strata"])

    design, splines = learn()[0], formula + " + ns(x0, 4):x1 + log(abs(x2))"
    return {
        "Design matrix": learn,
        "With a spline and an interaction": lambda: prepare(splines, data, specials=["strata"]),
        "For new rows": lambda: design.rows(data),
    }


def hazreg_metrics(formula, data, folder):
    from hazreg import metrics

    y, (risk, times, survival) = (data["time"], data["event"]), made_up_predictions(data)
    return {
        "Uno's concordance": lambda: metrics.uno_concordance(*y, risk, tau=times[-1]).se,
        "Brier score at 5 times": lambda: metrics.brier_score(*y, survival, times),
        "Integrated Brier score": lambda: metrics.integrated_brier_score(*y, survival, times).se,
        "AUC at 5 times": lambda: metrics.auc(*y, risk, times),
    }


def hazreg_model(model, formula, data, folder):
    import hazreg

    quiet = {"progress": False} if SETTINGS[model] else {}
    training = data.head(MOST_TRAINING_ROWS) if SETTINGS[model] else data

    fit = getattr(hazreg, model)(formula, training, **SETTINGS[model], **quiet)
    path, times = folder / "fit.hazreg", scoring_times(data)
    calls = {
        "summary": lambda: str(fit.summary()),
        "risk": lambda: fit.risk(data),
        "survival": lambda: fit.predict(data).survival(TIMES),
        "hazard": lambda: fit.predict(data).hazard(TIMES),
        "conf_int": lambda: fit.predict(data).conf_int(TIMES),
        "median": lambda: fit.predict(data).median(),
        "rmst": lambda: fit.predict(data).rmst(TIMES[-1]),
        "sample": lambda: fit.predict(data).sample(0),
        "save": lambda: fit.save(path),
        "load": lambda: hazreg.load(path),
    }
    if model == "survfit":
        calls["fit and summary"] = lambda: str(hazreg.survfit(formula, data).summary())
        calls["table at 5 times"] = lambda: fit.table(TIMES)
        calls["quartiles"] = fit.quantile
        calls["restricted means"] = lambda: fit.rmst(times[-1])
    if model == "coxph":
        fit.concordance  # noqa: B018  The peers compute it in the fit.
    if model == "hare":
        hazreg.to_polspline(fit, folder / f"hare{data.shape}{data['time'].sum()}.rds")
    return calls


def pickling(fit, folder):
    path = folder / "fit.pickle"
    return {
        "save": lambda: path.write_bytes(pickle.dumps(fit)),
        "load": lambda: pickle.loads(path.read_bytes()),
    }


def survival_formula(formula, data, folder):
    import survival

    return {"Design matrix": lambda: survival.model_frame(formula, data)}


def formulaic_formula(formula, data, folder):
    from formulaic import model_matrix

    terms = formula.split("~")[1].replace("factor(", "C(").replace("strata(group)", "group")
    splines = terms + " + cr(x0, df=4):x1 + log(np.abs(x2))"
    spec = model_matrix(terms, data, output="numpy").model_spec
    return {
        "Design matrix": lambda: model_matrix(terms, data, output="numpy"),
        "With a spline and an interaction": lambda: model_matrix(splines, data, output="numpy"),
        "For new rows": lambda: spec.get_model_matrix(data),
    }


def survival_metrics(formula, data, folder):
    from survival import validation

    y = data["time"].to_numpy(), data["event"].to_numpy()
    risk, times, survival = made_up_predictions(data)
    failure = np.ascontiguousarray(1 - survival.T)
    return {
        "Uno's concordance": lambda: validation.uno_c_index(*y, risk, times[-1]),
        "Brier score at 5 times": lambda: validation.brier(*y, times, failure),
        "Integrated Brier score": lambda: validation.brier(*y, times, failure),
        "AUC at 5 times": lambda: validation.cumulative_dynamic_auc(*y, risk, times),
    }


def sksurv_metrics(formula, data, folder):
    from sksurv import metrics, util

    y = util.Surv.from_arrays(data["event"] == 1, data["time"])
    risk, times, survival = made_up_predictions(data)
    return {
        "Uno's concordance": lambda: metrics.concordance_index_ipcw(y, y, risk, times[-1]),
        "Brier score at 5 times": lambda: metrics.brier_score(y, y, survival, times),
        "Integrated Brier score": lambda: metrics.integrated_brier_score(y, y, survival, times),
        "AUC at 5 times": lambda: metrics.cumulative_dynamic_auc(y, y, risk, times),
    }


def survival_coxph(formula, data, folder):
    from survival import r

    fit = r.coxph(formula, data)
    x, columns = np.ascontiguousarray(fit.x), list(data.filter(regex="^x"))
    strata = fit.fit.strata if "strata" in formula else None

    def matrix():
        """From the data frame, as for hazreg, unless a factor would have to be coded."""
        return np.ascontiguousarray(data[columns]) if len(columns) == x.shape[1] else x

    def curves():
        return r.survfit(fit, newdata=data, se_fit=False)

    def means():
        return r.summary_survfit(curves(), times=[1.0], rmean=TIMES[-1])

    return {
        "summary": lambda: str(r.print_summary_coxph(fit.summary())),
        "risk": lambda: r.predict(fit, data),
        "survival": lambda: fit.fit.predict_survival_at(TIMES, matrix(), strata),
        "conf_int": lambda: r.summary_survfit(r.survfit(fit, newdata=data), times=TIMES),
        "median": lambda: r.quantile_survfit(curves(), [0.5], conf_int=False),
        "rmst": means,
        **pickling(fit, folder),
    }


def survival_survfit(formula, data, folder):
    from survival import r

    fit = r.survfit(formula, data)
    return {
        "fit and summary": lambda: str(r.print_survfit(r.survfit(formula, data), rmean="none")),
        "table at 5 times": lambda: r.summary_survfit(fit, times=TIMES, rmean="none"),
        "quartiles": lambda: r.quantile_survfit(fit),
        "restricted means": lambda: r.summary_survfit(fit, times=[1.0], rmean=TIMES[-1]),
        **pickling(fit, folder),
    }


def rftvc_rsf(formula, data, folder):
    """Leaves of 10 rows or more give about as many leaves as `rsf`. A factor goes in as numbers."""
    from rftvc import SurvivalForestTV, make_survival_y

    x = data.iloc[:, 2:].to_numpy(dtype=float)
    first = data.head(MOST_TRAINING_ROWS)
    y = make_survival_y(first["time"], first["event"] == 1)
    sizes = {"min_ids_leaf": 10, "min_events_leaf": 1, "ntime": 150}
    mtry = int(np.ceil(np.sqrt(x.shape[1])))
    forest = SurvivalForestTV(TREES, mtry, **sizes, n_jobs=1, random_state=0)
    forest.fit(x[: len(first)], y)

    def area():
        curves = forest.predict_survival_function(x)
        return curves @ np.ones(curves.shape[1])

    return {
        "risk": lambda: forest.predict(x),
        "survival": lambda: forest.predict_survival_function(x, times=TIMES),
        "median": lambda: (forest.predict_survival_function(x) <= 0.5).argmax(axis=1),
        "rmst": area,
        **pickling(forest, folder),
    }


R_CALLS = {
    "formula": {
        "": "tt <- terms(model.frame(g, data))",
        "Design matrix": "model.matrix(g, model.frame(g, data))",
        "With a spline and an interaction": "model.matrix(h, model.frame(h, data))",
        "For new rows": "model.matrix(delete.response(tt), data)",
    },
    "metrics": {
        "": "",
        "Uno's concordance": """
            concordancefit(Surv(data$time, data$event), data$x0, timewt = "n/G2", reverse = TRUE)
        """,
    },
    "coxph": {
        "": "fit <- coxph(f, data)",
        "summary": "capture.output(summary(fit))",
        "risk": "predict(fit, data)",
        "conf_int": "summary(survfit(fit, data), times)",
        "median": "quantile(survfit(fit, data, se.fit = FALSE), 0.5, conf.int = FALSE)",
    },
    "survfit": {
        "": "fit <- survfit(f, data)",
        "fit and summary": "capture.output(print(survfit(f, data)))",
        "table at 5 times": 'summary(fit, times, rmean = "none")',
        "quartiles": "quantile(fit)",
        "restricted means": "summary(fit, 1, rmean = max(times))",
    },
    "hare": {
        "": "fit <- readRDS(hare_file); x <- model.matrix(g, data)[, -1]",
        "survival": "sapply(times, function(t) phare(t, x, fit))",
        "hazard": "sapply(times, function(t) hhare(t, x, fit))",
        "median": "qhare(0.5, x, fit)",
        "sample": "qhare(runif(nrow(x)), x, fit)",
    },
}
R_FORMULAS = """
f <- as.formula(formula)
g <- as.formula(sub("strata(group)", "group", formula, fixed = TRUE))
h <- update(g, ~ . + splines::ns(x0, 4):x1 + log(abs(x2)))
"""


def r_section(section, formula, data, folder):
    from hazreg.rbridge.embedded import interface, to_r

    r = interface()
    hare_file = folder / f"hare{data.shape}{data['time'].sum()}.rds"
    values = {"formula": formula, "data": data, "times": TIMES, "file": str(folder / "fit.rds")}
    for name, value in (values | {"hare_file": str(hare_file)}).items():
        r.globalenv[name] = to_r(value)
    sources = dict(R_CALLS[section])
    r.evalr(R_FORMULAS + sources.pop(""))
    if section in SETTINGS:
        sources |= {"save": "saveRDS(fit, file, compress = FALSE)", "load": "readRDS(file)"}
    return {name: r.evalr(f"function() {{ {source} \n NULL }}") for name, source in sources.items()}
