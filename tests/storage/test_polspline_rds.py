import gzip
import json
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose
from saved_models import FOLDER

import hazreg
from hazreg import HazregError
from hazreg.storage import unpacking

FIT = FOLDER / "from-r" / "polspline.rds"
NAMES = ["er", "size", "age"]


@pytest.mark.parametrize("how", ["names", "formula", "numbered"])
def test_predictions_are_polsplines(how):
    data = hazreg.datasets.load("gbsg")
    if how == "formula":
        fit = hazreg.load(FIT, formula="Surv(time, event) ~ er + size + age", data=data)
    elif how == "names":
        fit = hazreg.load(FIT, names=NAMES)
    else:
        fit, data = hazreg.load(FIT), data[NAMES].set_axis(["x1", "x2", "x3"], axis=1)
    expected = json.loads(FIT.with_suffix(".json").read_text())
    found = fit.predict(data.head(5)).survival(expected["times"])
    assert_allclose(found, 1 - np.array(expected["phare"]), rtol=1e-9)


def test_it_can_be_saved_in_turn(tmp_path):
    fit = hazreg.load(FIT, names=NAMES)
    fit.save(tmp_path / "fit")
    assert hazreg.load(tmp_path / "fit").summary().as_text() == fit.summary().as_text()


def test_what_does_not_apply_is_refused(tmp_path):
    with pytest.raises(HazregError, match="3 covariates, but 2"):
        hazreg.load(FIT, names=NAMES[:2])
    with pytest.raises(HazregError, match="not a fit from polspline"):
        hazreg.load(FOLDER / "from-r" / "table.rds")
    with pytest.raises(HazregError, match="only for a polspline fit"):
        hazreg.load(tmp_path / "fit.hazreg", names=NAMES)


def test_unpacking_has_a_limit(monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_BYTES", 1000)
    with pytest.raises(HazregError, match="limit of 1,000 bytes"):
        hazreg.load(FIT)


@pytest.mark.filterwarnings("ignore")
def test_any_content_gives_a_result_or_a_hazreg_error(tmp_path):
    content, rng = gzip.decompress(FIT.read_bytes()), random.Random(0)
    data, refused = hazreg.datasets.load("gbsg").head(), 0
    for _ in range(100):
        changed = bytearray(content)
        changed[rng.randrange(len(changed))] = rng.randrange(256)
        (tmp_path / "fit.rds").write_bytes(changed)
        try:
            hazreg.load(tmp_path / "fit.rds", names=NAMES).predict(data).median()
        except HazregError:
            refused += 1
    assert 0 < refused < 100
