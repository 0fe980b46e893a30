import dataclasses
import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from saved_models import (
    CASES,
    FOLDER,
    SINCE,
    fitted,
    new_data,
    predictions,
    training_data,
    unpack,
)

import hazreg
from hazreg import HazregError
from hazreg.core.catalogue import model_names, result_classes
from hazreg.storage import archive
from hazreg.storage.model_file import VERSION

UNWEIGHTED = {"coxph-frailty", "coxph-firth", "coxph-exact", "survreg-frailty"}
"""These take no sampling weights."""
IN_NEW_PROCESS = """
import json, sys, hazreg, saved_models
fits = {path: hazreg.load(path) for path in sys.argv[1:]}
print(json.dumps({p: [saved_models.predictions(f), str(f.summary())] for p, f in fits.items()}))
assert not {"tensorflow", "keras", "rpy2"} & set(sys.modules)
"""


def test_every_kind_of_fit_that_can_be_saved_has_a_case():
    kinds = {kind for name in model_names() for kind in result_classes(name)}
    exported = {kind for kind in kinds if kind.__name__ in hazreg.__all__ and hasattr(kind, "save")}
    assert exported == {type(fitted(case)) for case in CASES}


def test_a_new_process_gives_identical_predictions_and_summaries(tmp_path):
    paths = {case: str(tmp_path / case) for case in CASES}
    for case, path in paths.items():
        fitted(case).save(path)
    command = [sys.executable, "-c", IN_NEW_PROCESS, *paths.values()]
    found = json.loads(subprocess.check_output(command, cwd=FOLDER.parent))
    for case, path in paths.items():
        np.testing.assert_equal(found[path][0], predictions(fitted(case)), err_msg=case)
        assert found[path][1] == fitted(case).summary().as_text()


@pytest.mark.parametrize(
    ("case", "version"), [(c, v) for c in CASES for v in range(SINCE[c], VERSION + 1)]
)
def test_files_of_every_format_still_open(case, version):
    """If this fails after a change of fields, the format needs a new version and a migration."""
    path = FOLDER / f"format-{version}" / f"{case}.hazreg"
    fit = hazreg.load(path)
    found = predictions(fit)
    for name, expected in json.loads(path.with_suffix(".json").read_text()).items():
        assert_allclose(found[name], expected, rtol=1e-9, atol=1e-12, err_msg=name)
    assert "No. observations" in fit.summary().as_text()


@pytest.mark.parametrize("case", CASES)
def test_saving_a_loaded_model_gives_the_same_bytes(case, tmp_path):
    fitted(case).save(tmp_path / "a")
    hazreg.load(tmp_path / "a").save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize("case", CASES)
def test_no_patient_rows_are_saved(case, tmp_path):
    model, formula, keywords = CASES[case]
    rng, data = np.random.default_rng(0), training_data().head(211).copy()
    n = len(data)
    data["time"] = data["time"] // 30 * 30 + 30  # Curves hold the distinct times, so make few.
    data["age"] = data["age"] + rng.random(n)
    data.index = [f"secret-{number}" for number in range(n)]
    data["patient"] = data.index
    extra = {"id": data["patient"].to_numpy()}
    weights = 1 + rng.random(n)
    if case not in UNWEIGHTED:
        extra["weights"] = weights
    fit = getattr(hazreg, model)(formula, data, subset=np.ones(n, bool), **keywords | extra)
    fit.save(tmp_path / "fit")

    assert b"secret" not in (tmp_path / "fit").read_bytes()
    document, members = unpack(tmp_path / "fit")
    arrays = [np.load(io.BytesIO(content)) for content in members.values()]
    assert all(n not in array.shape for array in arrays)
    numbers = [array.ravel() for array in arrays]
    json.loads(json.dumps(document), parse_float=lambda text: numbers.append([float(text)]))
    # Knots, quantiles and split points are values of a column, but only some of them.
    assert np.isin(data["age"], np.concatenate(numbers)).mean() < 0.3
    if model != "survfit":  # Its table of counts shows the weight of anyone alone on a step.
        assert not np.isin(weights, np.concatenate(numbers)).any()
    loaded = hazreg.load(tmp_path / "fit")
    private = [field.name for field in dataclasses.fields(loaded) if field.metadata]
    assert "training" in private
    assert all(getattr(loaded, name) is None for name in private)
    with pytest.raises(HazregError, match="saved model holds none"):
        loaded.predict()


@pytest.mark.parametrize("case", ["hare", "hare-bagged", "coxph", "survfit", "rsf"])
def test_a_loaded_model_repeats_its_fit(case, tmp_path):
    fitted(case).save(tmp_path / "fit")
    again = hazreg.load(tmp_path / "fit").refit(training_data())
    np.testing.assert_equal(predictions(again), predictions(fitted(case)))


def test_functions_are_left_out_and_put_back(tmp_path):
    functions = {"log": lambda x: x**0.5}  # It hides the built-in log, which must not step in.
    fit = hazreg.coxph("Surv(time, event) ~ log(size)", training_data(), functions=functions)
    fit.save(tmp_path / "fit")
    whole = hazreg.load(tmp_path / "fit", functions)
    assert_array_equal(whole.risk(new_data()), fit.risk(new_data()))
    assert_array_equal(whole.refit(training_data()).params, fit.params)

    bare = hazreg.load(tmp_path / "fit")
    assert bare.summary().as_text() == fit.summary().as_text()
    for use in (bare.predict, bare.refit):
        with pytest.raises(HazregError, match=r"functions=\{'log'"):
            use(training_data())
    with pytest.raises(HazregError, match="dict from names to functions"):
        hazreg.load(tmp_path / "fit", {"log": "os.system"})


def test_a_keras_network_with_a_function_of_ones_own(tmp_path):
    import keras

    def bent(x):
        return keras.ops.sin(x)

    network = keras.Sequential([keras.layers.Dense(3, bent), keras.layers.BatchNormalization()])
    formula = "Surv(time, event) ~ size + nodes"
    fit = hazreg.deepsurv(formula, training_data(), network=network, epochs=2, members=1, seed=1)
    fit.save(tmp_path / "fit")
    loaded = hazreg.load(tmp_path / "fit", {"bent": bent})
    assert_array_equal(loaded.risk(new_data()), fit.risk(new_data()))
    with pytest.raises(HazregError, match="bent"):
        hazreg.load(tmp_path / "fit").risk(new_data())


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_whole(failure, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise failure

    (tmp_path / "fit").write_bytes(b"old")
    monkeypatch.setattr(archive.npy, "write_array", fail)
    with pytest.raises(HazregError if isinstance(failure, OSError) else KeyboardInterrupt):
        fitted("coxph").save(tmp_path / "fit")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.skipif(os.name != "posix", reason="links and modes")
def test_saving_keeps_a_link_and_the_files_mode(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    fitted("coxph").save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    assert hazreg.load(tmp_path / "real").nobs == len(training_data())


def test_places_that_cannot_be_written(tmp_path):
    for path, cause in [(tmp_path, "folder"), (tmp_path / "a" / "b", "no folder"), (3, "name")]:
        with pytest.raises(HazregError, match=cause):
            fitted("coxph").save(path)


def test_a_format_1_model_keeps_its_levels_and_owns_to_what_it_lacks(tmp_path):
    """Saved by 0.1.0, from `training_data`, with the terms below and I(2 * nodes)."""
    hazreg.load(FOLDER / "migrated" / "format-1-cut.hazreg").save(tmp_path / "again")
    old = hazreg.load(tmp_path / "again")
    new = hazreg.coxph("Surv(time, event) ~ cut(age, c(0, 50, Inf)) + nodes", training_data())
    assert (old.names[0][-9:], new.names[0][-8:]) == ("(50, Inf]", "(50,Inf]")
    assert_allclose(old.risk(training_data()), new.risk(training_data()))
    with pytest.raises(hazreg.HazregError, match="format 1 cannot tell"):
        hazreg.hazard_ratio(old, {"age": 60}, {"age": 40}, [365], at={"nodes": 1})
