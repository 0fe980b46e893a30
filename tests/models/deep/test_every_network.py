"""What `dse`, `deepsurv` and `deephit` share."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from deep_cases import FORMULA, SPLIT_FORMULA, case_cohort, simulate, split, true_survival
from numpy.testing import assert_allclose, assert_array_equal

import hazreg
from hazreg import HazregError
from hazreg.models.deep import loop

DATA, NEW, TIMES = simulate(300), simulate(200, seed=1), [2.0, 6.0, 12.0]


@pytest.fixture(params=["dse", "deepsurv", "deephit"])
def model(request):
    return getattr(hazreg, request.param)


@pytest.fixture
def quick(model):
    def fit(data=DATA, formula=FORMULA, **keywords):
        return model(formula, data, **{"seed": 0, "members": 2, "epochs": 30, **keywords})

    return fit


def survival(fit, data=NEW, times=TIMES):
    return fit.predict(data).survival(times).to_numpy()


def test_a_known_nonlinear_truth_is_recovered(model):
    fit = model(FORMULA, simulate(3000), seed=0)
    assert np.abs(survival(fit) - true_survival(NEW, TIMES)).mean() < 0.03
    assert np.corrcoef(fit.risk(NEW), true_survival(NEW, [6])[:, 0])[0, 1] < -0.95


def test_a_small_study_gains_from_its_lower_default_penalty(model):
    data, truth = simulate(150), true_survival(NEW, TIMES)
    errors = [
        np.abs(survival(model(FORMULA, data, seed=0, l2=l2)) - truth).mean()
        for l2 in (None, 20 if model is hazreg.dse else 10)
    ]
    assert errors[0] < errors[1]


def test_delayed_entry_removes_the_bias_of_truncation(model):
    data = simulate(5000).assign(entry=np.random.default_rng(2).uniform(-2, 8, 5000).clip(0))
    seen, truth = data[data.entry < data.time], true_survival(NEW, TIMES)
    fit = model("Surv(entry, time, event) ~ a + b + c", seen, id=False, seed=0, members=2)
    assert np.abs(survival(fit) - truth).mean() < 0.035
    assert (survival(model(FORMULA, seen, seed=0, members=2)) - truth).mean() > 0.06


def test_the_seed_decides_the_fit(quick):
    first = survival(quick(n_jobs=1))
    assert_array_equal(survival(quick(n_jobs=2)), first)
    assert not np.allclose(survival(quick(seed=1)), first)
    unseeded = quick(seed=None)
    assert_array_equal(survival(unseeded.refit()), survival(unseeded))


def test_fits_on_several_threads_do_not_disturb_each_other(quick):
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda seed: survival(quick(seed=seed)), range(3)))
    assert_array_equal(together, [survival(quick(seed=seed)) for seed in range(3)])


def test_row_order_changes_nothing(quick):
    assert_allclose(survival(quick(DATA.sample(frac=1, random_state=0))), survival(quick()))


def test_whole_weights_equal_repeated_rows(quick):
    counts = np.random.default_rng(0).integers(0, 4, len(DATA))
    repeated = quick(DATA.loc[DATA.index.repeat(counts)])
    assert_allclose(
        survival(quick(weights=counts, weight_type="frequency")), survival(repeated), atol=1e-6
    )
    assert not np.allclose(survival(repeated), survival(quick()), atol=1e-3)


def test_frequency_weights_within_clusters_equal_repeated_rows(quick):
    data = DATA.assign(centre=DATA.index % 30, w=1 + DATA.index % 4)
    weighted = quick(data, weights="w", weight_type="frequency", cluster="centre")
    repeated = quick(data.loc[data.index.repeat(data.w)], cluster="centre")
    assert_allclose(survival(weighted), survival(repeated), atol=1e-6)


def test_the_scale_of_sampling_weights_changes_nothing(quick):
    weights = np.random.default_rng(0).integers(20, 200, len(DATA))
    a, b = (quick(weights=weights * scale, weight_type="sampling") for scale in (1, 1e-7))
    assert_allclose(survival(a), survival(b), atol=1e-5)


def test_splitting_follow_up_changes_nothing_and_needs_an_id(quick):
    assert_allclose(survival(quick(split(DATA), SPLIT_FORMULA, id="who")), survival(quick()), 1e-9)
    with pytest.raises(HazregError, match="no subject identifier was given"):
        quick(split(DATA), SPLIT_FORMULA)


def test_a_case_cohort_sample_gives_the_cohorts_risk(model):
    found = []
    for seed in range(4):
        cohort, sample = case_cohort(seed)
        risk = 1 - survival(model(FORMULA, sample, weights="w", members=2, seed=0), cohort, [9])
        found.append([risk.mean(), np.corrcoef(risk[:, 0], cohort.rate)[0, 1]])
    risk, correlation = np.mean(found, axis=0)
    assert risk == pytest.approx(0.039, abs=0.004)
    assert correlation > 0.8


def test_a_fit_leaves_the_environment_and_pythons_generator_as_they_were():
    source = """
import os, random, hazreg
os.environ.pop("KERAS_BACKEND", None), os.environ.pop("TF_CPP_MIN_LOG_LEVEL", None)
data, before = hazreg.datasets.load("gbsg"), random.getstate()
fit = hazreg.deepsurv("Surv(time, event) ~ age", data, dropout=0.1, members=1, epochs=1)
fit.keras_model()
assert random.getstate() == before
assert not {"KERAS_BACKEND", "TF_CPP_MIN_LOG_LEVEL"} & set(os.environ)
"""
    done = run_python(source)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("scaling", ["rank", "standard"])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units_change_nothing(quick, unit, scaling):
    def rescaled(data):
        return data.assign(time=data.time * unit, a=data.a * unit, b=data.b / unit)

    fit = quick(rescaled(DATA), scaling=scaling)
    expected = survival(quick(scaling=scaling))
    assert_allclose(survival(fit, rescaled(NEW), np.array(TIMES) * unit), expected, atol=1e-4)


def test_a_table_of_counts_is_fitted_without_bias(model):
    cells = pd.DataFrame({"a": [0, 0, 1, 1], "time": [3.0, 9.0, 3.0, 9.0], "event": [1, 0, 1, 0]})
    fit = model(
        "Surv(time, event) ~ a",
        cells,
        weights=[400, 1600, 1000, 1000],
        weight_type="frequency",
        seed=0,
    )
    alive = fit.predict(cells.iloc[[0, 2]]).survival([9]).to_numpy()[:, 0]
    # With such ties, Breslow's curve is exp(-deaths / at risk).
    expected = np.exp([-0.2, -0.5]) if model is hazreg.deepsurv else [0.8, 0.5]
    assert_allclose(alive, expected, atol=0.03)


AWKWARD = {
    "times of zero": lambda d: d.assign(time=np.where(d.index < 30, 0.0, d.time)),
    "one event": lambda d: d.assign(event=(d.index == 5).astype(int)),
    "rare events": lambda d: d.assign(event=(d.index < 8).astype(int)),
    "equal times": lambda d: d.assign(time=4.0),
    "few times": lambda d: d.assign(time=np.ceil(d.time / 8)),
    "constant and duplicate columns": lambda d: d.assign(a=7.0, c=d.b),
    "only constant columns": lambda d: d.assign(a=7.0, b=0.0, c=0.1),
    "two rows": lambda d: d.head(2).assign(event=1),
    "separation": lambda d: d.assign(a=d.time, event=1),
    "outliers": lambda d: d.assign(
        a=d.a.mask(d.index == 0, 1e12), time=d.time.mask(d.index == 1, 1e12)
    ),
}


@pytest.mark.parametrize("scaling", ["rank", "standard"])
@pytest.mark.filterwarnings("ignore:The time 20 is far beyond")
@pytest.mark.parametrize("change", AWKWARD.values(), ids=AWKWARD)
def test_awkward_data_train_normally(quick, change, scaling):
    data = change(DATA)
    fit = quick(data, scaling=scaling)
    curves = survival(fit, data, [0, 1, 4, 20])
    assert ((curves >= 0) & (curves <= 1)).all()
    assert (np.diff(curves) <= 0).all()
    assert np.isfinite(fit.risk(data)).all()
    assert "nan" not in fit.summary().as_text().lower()


def test_a_constant_column_has_no_effect_on_new_rows(quick):
    fit = quick(DATA.assign(c=1.0))
    assert_array_equal(survival(fit, NEW.assign(c=1e6)), survival(fit))
    assert "without effect: c" in fit.summary().as_text()


def test_a_missing_covariate_gives_a_nan_row(quick):
    fit, new = quick(), NEW.head(3).assign(a=[0.5, np.nan, 1.0]).set_axis(list("xyz"))
    assert fit.risk(new).isna().to_dict() == {"x": False, "y": True, "z": False}
    assert fit.predict(new).median().isna().tolist() == [False, True, False]
    assert len(fit.predict(new.iloc[[1]]).survival([1])) == 1


def test_a_loss_that_is_not_finite_is_an_error(quick):
    with pytest.raises(HazregError, match=r"stopped being finite.*learning_rate"):
        quick(learning_rate=1e30)


def test_early_stopping_keeps_the_best_epoch(quick):
    fit = quick(epochs=500, patience=4, learning_rate=0.03)
    for number, member in enumerate(fit.members):
        losses = fit.history.loc[number, "validation"]
        assert losses.idxmin() == member.best_epoch == len(losses) - 4
    member = fit.members[0]
    cut_short = fit.refit(epochs=member.best_epoch).members[0]
    assert_array_equal(cut_short.parameters[0], member.parameters[0])


def test_without_validation_every_epoch_runs(quick):
    fit = quick(validation=0, epochs=140)
    assert [member.best_epoch for member in fit.members] == [140, 140]
    assert fit.history.validation.isna().all()


def test_folds_and_hyperparameters_need_no_new_compilation(quick, monkeypatch):
    quick()
    monkeypatch.setattr(loop.tf, "function", None)
    fit = quick(DATA.head(217), "Surv(time, event) ~ a + b", learning_rate=0.01, l2=3, members=3)
    assert fit.nobs == 217


def test_xla_needs_no_argument_to_be_a_constant(quick, monkeypatch):
    """It would compile again, unseen, for each new value of such an argument."""
    calls, run, tf = [], loop.Loop.run, loop.tf
    monkeypatch.setattr(loop.Loop, "run", lambda *call: calls.append(call) or run(*call))
    quick(members=1)
    used, *arguments = calls[0]
    function = tf.function(used._epochs, jit_compile=True, autograph=False)
    program = function.experimental_get_compiler_ir(*arguments)("hlo")
    values = [value for value in tf.nest.flatten(arguments) if value.numpy().size]
    assert program[program.index("ENTRY") :].count(" parameter(") == len(values)


def test_progress(quick, capsys):
    quick(progress=False)
    assert capsys.readouterr().err == ""
    quick(progress=True)
    assert "epoch" in capsys.readouterr().err


def test_a_saved_fit_is_whole_without_patient_rows(quick, tmp_path):
    fit = quick()
    fit.save(tmp_path / "fit")
    bare = hazreg.load(tmp_path / "fit")
    assert_array_equal(survival(bare), survival(fit))
    assert bare.summary().as_text() == fit.summary().as_text()
    assert max(len(knots) for knots in bare.scaling.knots) <= 65


def test_plot_of_training(quick):
    fit = quick()
    lines = fit.plot_training().lines
    assert_array_equal(lines[1].get_ydata(), fit.history.loc[0, "validation"])
    assert lines[2].get_xdata() == [fit.members[0].best_epoch]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"hidden": "32"}, "hidden must list"),
        ({"hidden": (8, 0)}, "width in hidden"),
        ({"hidden": (), "dropout": 0.1}, "has none"),
        ({"learning_rate": 0}, "above 0"),
        ({"members": 0}, "members must"),
        ({"epochs": 2.5}, "epochs must"),
        ({"validation": 0, "patience": 3}, "patience needs"),
        ({"scaling": "minmax"}, "'rank', 'standard'"),
        ({"network": "mlp"}, "must be a Keras model"),
    ],
)
def test_bad_keywords(quick, keywords, message):
    with pytest.raises(HazregError, match=message):
        quick(**keywords)


def run_python(source, **keywords):
    return subprocess.run([sys.executable, "-c", source], capture_output=True, **keywords)


def test_without_tensorflow_a_fit_predicts_and_training_names_the_extra():
    models = (hazreg.dse, hazreg.deepsurv, hazreg.deephit)
    fits = [model(FORMULA, DATA, seed=0, epochs=5) for model in models]
    source = """
import pickle, sys
sys.modules["tensorflow"] = sys.modules["keras"] = None
fits = pickle.load(sys.stdin.buffer)
pickle.dump([fit.predict().survival([6]) for fit in fits], sys.stdout.buffer)
fits[0].refit()
"""
    done = run_python(source, input=pickle.dumps(fits))
    for fit, theirs in zip(fits, pickle.loads(done.stdout), strict=True):
        assert_array_equal(theirs, fit.predict().survival([6]))
    assert b"extra 'deep'" in done.stderr


def fit_in_worker():
    return survival(hazreg.dse(FORMULA, DATA, seed=0, members=1, epochs=5, progress=False))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_fits_and_tensorflow_starts_silently(capfd, monkeypatch):
    expected = fit_in_worker()
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    capfd.readouterr()
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    worker = context.Process(target=lambda: answers.put(fit_in_worker()), daemon=True)
    worker.start()
    assert_array_equal(answers.get(timeout=180), expected)
    worker.join()
    assert capfd.readouterr() == ("", "")
