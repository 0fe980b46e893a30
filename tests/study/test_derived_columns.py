"""`impute` refuses a column that was computed from other covariates, and only such a column."""

import numpy as np
import pandas as pd
import pytest

import hazreg
from hazreg import HazregError, impute


def cohort(n=400, seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "time": rng.exponential(size=n),
        "event": rng.random(n) < 0.7,
        "age": rng.normal(60, 10, n),
        "x": rng.normal(size=n),
        "z": rng.normal(size=n),
        "bili": rng.lognormal(size=n),
        "weight": rng.normal(75, 12, n),
        "height": rng.normal(1.7, 0.1, n),
        "male": rng.integers(2, size=n),
        "treated": rng.random(n) < 0.5,
        "grade": rng.integers(1, 5, n),
        "site": rng.choice(["a", "b", "c"], n),
    }
    return pd.DataFrame(columns)


def run(right, data, lacking, **keywords):
    data = data.assign(**{name: data[name].mask(data.index % 4 == 0) for name in lacking})
    return impute(f"Surv(time, event) ~ {right}", data, m=1, iterations=1, seed=1, **keywords)


DERIVED = {
    "square": ("age", lambda d: d.age**2),
    "centred square": ("x", lambda d: (d.x - 0.2) ** 2),
    "shifted log": ("bili", lambda d: np.log(d.bili + 1)),
    "hinge": ("age", lambda d: np.maximum(d.age - 60, 0)),
    "groups": ("age", lambda d: pd.cut(d.age, [0, 55, 65, 200], labels=["young", "mid", "old"])),
    "outside a range": ("age", lambda d: 1.0 * (abs(d.age - 60) > 10)),
    "distance": ("age", lambda d: abs(d.age - 60)),
    "threshold": ("grade", lambda d: 1.0 * (d.grade > 2)),
    "product": ("x and z", lambda d: d.x * d.z),
    "product with a log": ("x and bili", lambda d: d.x * np.log(d.bili)),
    "product with a flag": ("age and male", lambda d: d.age * d.male),
    "product with a level": ("x and site", lambda d: d.x * (d.site == "a")),
    "product of flags": ("male and treated", lambda d: d.male * d.treated),
    "difference": ("age and weight", lambda d: d.age - d.weight),
    "bmi": ("weight and height", lambda d: d.weight / d.height**2),
}
SAVED = {
    "exact": lambda x: x,
    "two decimals": lambda x: x.round(2),
    "four digits": lambda x: x.map(lambda value: float(f"{value:.4g}")),
    "single": lambda x: x.astype("float32"),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("kind", DERIVED)
def test_a_derived_column_is_refused_by_name(kind, saved):
    (sources, function), data = DERIVED[kind], cohort()
    data["made"] = function(data)
    data = data.apply(lambda x: SAVED[saved](x) if x.dtype == float and x.name != "time" else x)
    with pytest.raises(HazregError, match=f"^made has an exact relation with {sources} in"):
        run(" + ".join(data.columns[2:]), data, ["made", sources.split()[0]])


def test_both_cures_work():
    data = cohort().assign(age2=lambda d: d.age**2)
    with pytest.raises(HazregError, match=r"I\(age\^2\).*separate measurements.*auxiliary"):
        run("age + age2", data, ["age", "age2"])
    assert run("age + I(age^2)", data, ["age", "age2"])[0].age.notna().all()
    assert run("age", data, ["age", "age2"], auxiliary="age2")[0].age.notna().all()


def test_a_relation_among_complete_columns_is_no_obstacle():
    data = cohort().assign(age2=lambda d: d.age**2)
    assert run("age + age2 + x", data, ["x"])[0].x.notna().all()


def test_a_known_group_helps_to_impute_its_number():
    data = cohort().assign(old=lambda d: d.age > 60)
    assert run("age + old", data, ["age"])[0].age.notna().all()


@pytest.mark.parametrize("n", [20, 40, 2500])
def test_close_measurements_are_imputed(n):
    data = cohort(n)
    data["again"] = (data.age + data.z).round()  # The correlation is 0.995.
    data["high"] = 1.0 * (data.age + 3 * data.x > 60)
    data["severe"] = data.high * data.male
    lacking = ["age", "again", "high", "severe"]
    assert run(" + ".join(lacking), data.round({"age": 0}), lacking)[0].notna().all(axis=None)


def test_measurements_of_a_centre_are_not_functions_of_each_other():
    data, centres = cohort(), cohort(12, seed=1)
    centre = data.index % 23 % 12
    data = data.assign(**{name: centres[name].to_numpy()[centre] for name in ("x", "z", "male")})
    assert run("x + z + male", data, ["x", "male"])[0].notna().all(axis=None)


@pytest.mark.parametrize("other", ["flag", "dose"])
def test_columns_that_exclude_each_other_are_imputed(other):
    """Where the years are 0 the other column varies freely, so it is no function of them."""
    data = cohort(1000)
    former = data.x > -0.2
    data["years"] = former * (data.age - 20).round()
    data["flag"] = 1.0 * (~former & (data.z > -0.7))
    data["dose"] = ~former * data.grade * 10
    assert run(f"years + {other}", data, [other])[0][other].notna().all()


def test_a_flag_for_a_dose_above_zero_is_refused():
    data = cohort().assign(dose=lambda d: d.male * d.weight, given=lambda d: d.male)
    with pytest.raises(HazregError, match=r"^given has an exact relation with dose in"):
        run("dose + given", data, ["dose", "given"])


def test_a_factor_is_no_function_of_a_coarser_one():
    data = cohort().assign(first=lambda d: d.site == "a")
    assert run("site + first:x", data, ["site"])[0].site.notna().all()


def test_real_measurements_are_imputed():
    pbc = hazreg.datasets.load("pbc").drop(columns="id")
    assert (
        impute("Surv(time, status == 2) ~ .", pbc, m=1, iterations=1, seed=1)[0].chol.notna().all()
    )
