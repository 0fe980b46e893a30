"""A design as a patsy.DesignInfo."""

import builtins
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_array_equal
from saved_models import FOLDER, new_data

import hazreg
from hazreg import HazregError, datasets
from hazreg.formula import prepare

VETERAN = datasets.load("veteran")


def read(right, data=VETERAN, **keywords):
    return prepare(f"Surv(time, status) ~ {right}", data, **keywords)


def test_terms_columns_and_contrasts_are_those_of_r():
    info = read("karno + C(celltype, sum) + karno:factor(trt)")[0].info
    assert type(info) is patsy.DesignInfo
    assert info.term_names == ["karno", "C(celltype, sum)", "karno:factor(trt)"]
    assert info.column_names[1::3] == ["C(celltype, sum)1", "karno:factor(trt)2"]
    (subterm,) = info.term_codings[info.terms[1]]
    (contrast,) = subterm.contrast_matrices.values()
    assert_array_equal(contrast.matrix, np.r_[np.eye(3), [[-1, -1, -1]]])
    alone = patsy.dmatrix(info.subset(["karno"]), {"karno": [10, 20]})
    assert alone.tolist() == [[10], [20]]


@pytest.mark.parametrize(
    ("right", "factors"),
    [
        ("ns(age, 3) * celltype + I(karno^2) + half(age) + strata(trt):karno", "dummies"),
        ("celltype + poly(age, 2) + I(karno > 50)", "codes"),
        ("celltype + trt", "groups"),
        ("strata(trt)", "dummies"),
        ("1", "groups"),
    ],
)
def test_patsy_gives_the_matrix_of_new_rows_without_eval(right, factors, monkeypatch):
    design, rows = read(right, factors=factors, specials=["strata"], functions={"half": np.sqrt})
    design = pickle.loads(pickle.dumps(design))
    new = VETERAN.iloc[[90, 3]].astype({"celltype": str})
    monkeypatch.setattr(patsy.EvalEnvironment, "eval", None)
    monkeypatch.setattr(builtins, "eval", None)
    found = patsy.dmatrix(design.info, new, return_type="dataframe")
    monkeypatch.undo()
    assert (list(found.index), tuple(found.columns)) == (list(new.index), design.columns)
    np.testing.assert_allclose(found, rows.x[[90, 3]], 1e-13)


def test_patsy_drops_incomplete_rows_and_passes_on_our_errors():
    info = read("celltype + log(age)")[0].info
    new = {"celltype": ["adeno", None, "large"], "age": [1, 2, None]}
    assert patsy.dmatrix(info, new).tolist() == [[0, 1, 0, 0]]
    with pytest.raises(HazregError, match="'giant'"):
        patsy.dmatrix(info, {"celltype": "giant", "age": 1})
    with pytest.raises(HazregError, match="infinite"):
        patsy.dmatrix(info, {"celltype": "adeno", "age": 0})


@pytest.mark.parametrize("name", ["format-1/coxph", "format-2/rsf", "format-2/survfit"])
def test_a_loaded_model_has_it_too(name):
    design = hazreg.load(FOLDER / f"{name}.hazreg").design
    assert_array_equal(patsy.dmatrix(design.info, new_data()), design.rows(new_data()).x)


def test_the_contrasts_of_many_levels_take_little_memory():
    data = pd.DataFrame({"time": 1, "status": 1, "id": np.arange(3000)})
    design = pickle.loads(pickle.dumps(read("factor(id)", data)[0]))
    tracemalloc.start()
    x = design.rows({"id": 7}).x
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.flatnonzero(x).tolist() == [6]
    assert peak < 3000**2 / 2
