"""Trees on arrays, against randomForestSRC and against the textbook formulas."""

import dataclasses
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hazreg.models.forest.grow
from hazreg import HazregError
from hazreg.core.surv import Surv
from hazreg.data.units import SamplingUnits
from hazreg.models.forest.grow import grow_forest
from hazreg.models.forest.survival import ForestDistributions
from hazreg.numerics.threads import Threads
from hazreg.rbridge.tree_match import from_preorder, match_tree


def grow(x, y, levels=None, weights=None, **changes):
    """One deterministic tree, unless `changes` say otherwise."""
    rules = {"ntree": 1, "mtry": x.shape[1], "nodesize": 15, "nodedepth": None, "nsplit": 0}
    rules |= {"ntime": 0, "bootstrap": "none", "seed": 0, "threads": Threads(1)}
    levels = np.zeros(x.shape[1], int) if levels is None else np.array(levels)
    units = SamplingUnits(len(x), weights)  # With no type, the weights enter as they are.
    return grow_forest(x, levels, y, units, **rules | changes)


def curves(trees, x, bags=None):
    return ForestDistributions(trees, trees.subjects(x, bags), trees.times[-1], 1)


def r_table(answers, name):
    table = answers["tables"][name]
    columns = {key: np.array(values, float) for key, values in table["columns"].items()}
    y = Surv(columns.pop("time"), columns.pop("event") == 1)
    levels = np.array([int(v.max()) if k in table["factors"] else 0 for k, v in columns.items()])
    return np.column_stack(list(columns.values())) - (levels > 0), levels, y


def r_tree(tree):
    return from_preorder(tree["is_leaf"], tree["label"], np.array(tree["leaf_of_row"]))


def simulate(seed, n, entry=False, decimals=1):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 2)).round(decimals + 1)
    start = rng.exponential(0.4, n).round(decimals) * (rng.random(n) < 0.7) * entry
    time = start + rng.exponential(np.exp(-0.4 * x[:, 0])) + 10.0**-decimals
    return x, Surv(time.round(decimals), rng.random(n) < 0.7, start if entry else None)


def risk_table(y, weights):
    times = np.unique(y.time[y.event])
    entered = True if y.entry is None else y.entry[:, None] < times
    at_risk = weights[:, None] * ((y.time[:, None] >= times) & entered)
    return times, at_risk, weights[:, None] * (y.event[:, None] & (y.time[:, None] == times))


def log_ranks(y, weights, lefts):
    _, at_risk, events = risk_table(y, weights)
    total, d = at_risk.sum(axis=0), events.sum(axis=0)
    share = lefts @ at_risk / total
    u = lefts @ events.sum(axis=1) - share @ d
    v = (share * (1 - share)) @ (d * (total - d) / np.maximum(total - 1, 1))
    return u**2 / np.where(v > 1e-9, v, np.inf)


@pytest.mark.parametrize("name", ["veteran", "gbsg", "pbc", "lung", "mgus2", "myeloid"])
def test_the_deterministic_tree_is_that_of_r(r_answers, name):
    answers = r_answers("forest")
    tree, (x, levels, y) = answers["trees"][name], r_table(answers, name)
    match = match_tree(r_tree(tree), x, levels, y, np.array(tree["grid"], float), 15, None)
    assert match.different_nodes == []
    assert match.same_leaves == len(tree["mortality"]) > 3 * match.tied_splits
    leaf, kept = np.array(tree["leaf_of_row"]) - 1, np.isin(tree["grid"], tree["times"])
    for quantity in ("cumhaz", "survival"):
        ours = getattr(match, quantity)[:, kept]
        assert_allclose(ours, np.array(tree[quantity])[leaf], rtol=0, atol=1e-10)
    assert_allclose(match.cumhaz.sum(axis=1), np.array(tree["mortality"])[leaf], rtol=1e-10)


def test_a_shallow_tree_on_a_grid_is_that_of_r(r_answers):
    answers = r_answers("forest")
    tree, (x, levels, y) = answers["shallow_on_a_grid"], r_table(answers, "gbsg")
    trees, _ = grow(x, y, levels, nodesize=40, nodedepth=3, ntime=25)
    leaf, times = np.array(tree["leaf_of_row"]) - 1, np.array([tree["times"]], float)
    assert_array_equal(trees.times, tree["grid"])
    assert_allclose(curves(trees, x).cumhaz(times), np.array(tree["cumhaz"])[leaf], atol=1e-12)
    assert_allclose(curves(trees, x).survival(times), np.array(tree["survival"])[leaf], atol=1e-12)
    assert_allclose(trees.mortality(trees.subjects(x), 1), np.array(tree["mortality"])[leaf])


@pytest.mark.parametrize("change", ["nodesize", "covariate"])
def test_a_different_tree_does_not_pass_for_a_tie(r_answers, change):
    answers = r_answers("forest")
    tree, (x, levels, y) = answers["trees"]["gbsg"], r_table(answers, "gbsg")
    if change == "covariate":
        x[:, 0] = np.round(x[:, 0] / 2)
    nodesize = 16 if change == "nodesize" else 15
    match = match_tree(r_tree(tree), x, levels, y, np.array([100.0]), nodesize, None)
    assert match.different_nodes
    assert np.isnan(match.survival).any()


@pytest.mark.parametrize(
    ("case", "table", "changes"),
    [
        ("swor", "pbc", {}),
        ("swr", "pbc", {"bootstrap": "swr"}),
        ("one_cut", "pbc", {"nsplit": 1}),
        ("constant_columns", "myeloid", {"mtry": 1}),
    ],
)
def test_random_trees_are_as_large_as_those_of_r(r_answers, case, table, changes):
    answers = r_answers("forest")
    x, levels, y = r_table(answers, table)
    rules = {"ntree": 2000, "mtry": 3, "nsplit": 10, "bootstrap": "swor"} | changes
    trees, _ = grow(x, y, levels, **rules)
    leaves = (np.diff(trees.starts[:, 0]) + 1) / 2
    standard_error = leaves.std() * np.sqrt(1 / 400 + 1 / 2000)
    assert abs(trees.mean_leaves - answers["mean_leaves"][case]) < 3.5 * standard_error


@pytest.mark.parametrize("entry", [False, True])
@pytest.mark.parametrize(("n", "decimals"), [(60, 1), (300, 1), (1500, 4)])
@pytest.mark.parametrize("seed", range(3))
def test_the_best_cut_is_found_with_weights_and_entry(seed, n, decimals, entry):
    x, y = simulate(seed, n, entry, decimals)
    weights = np.random.default_rng(seed).integers(1, 4, n).astype(float)
    trees, _ = grow(x, y, weights=weights, nodedepth=1)
    every = np.vstack([column <= np.unique(column)[:-1, None] for column in x.T])
    chosen = x[:, trees.column[0]] <= trees.value[0]
    assert_allclose(log_ranks(y, weights, chosen[None]), log_ranks(y, weights, every).max())


@pytest.mark.parametrize("levels", [2, 5, 9])
def test_the_best_set_of_levels_is_found(levels):
    x, y = simulate(levels, 400, entry=True)
    codes = np.random.default_rng(1).integers(levels, size=400)
    x, ones = codes[:, None].astype(float), np.ones(400)
    trees, _ = grow(x, y, [levels], nodedepth=1)
    every = np.array(list(itertools.product([False, True], repeat=levels)))[1:-1, codes]
    chosen = trees.leaves(x) == 1
    assert_allclose(log_ranks(y, ones, chosen), log_ranks(y, ones, every).max())


@pytest.mark.parametrize("ntime", [0, 5])
def test_leaves_hold_weighted_kaplan_meier_and_nelson_aalen(ntime):
    x, y = simulate(0, 400)
    weights = np.random.default_rng(0).uniform(0.2, 2, 400)
    trees, _ = grow(x, y, weights=weights, nodedepth=3, ntime=ntime)
    found, leaves = curves(trees, x), trees.leaves(x)[0]
    for leaf in np.unique(leaves):
        inside = leaves == leaf
        times, at_risk, events = risk_table(y.take(inside), weights[inside])
        hazards = (times[:, None] <= trees.times) * (events.sum(0) / at_risk.sum(0))[:, None]
        assert_allclose(found.cumhaz_steps()[inside][0], hazards.sum(axis=0), atol=1e-12)
        assert_allclose(found.survival_steps()[inside][0], (1 - hazards).prod(axis=0), atol=1e-12)


@pytest.mark.parametrize("nodesize", [1, 15])
@pytest.mark.parametrize("ntime", [0, 5])
def test_with_late_entrants_the_deepest_node_with_ten_at_risk_gives_the_hazard(ntime, nodesize):
    x, y = simulate(0, 400, entry=True, decimals=2)
    x[:, 1] = np.random.default_rng(1).integers(4, size=400)
    weights = np.random.default_rng(0).uniform(0.2, 2, 400)
    trees, _ = grow(x, y, [0, 4], weights, nodesize=nodesize, ntime=ntime)
    times, at_risk, events = risk_table(y, weights)
    inside = trees.leaves(x) == np.arange(len(trees.column))[:, None]
    splits = np.flatnonzero(trees.column >= 0)
    for node in splits[::-1]:
        inside[node] = inside[trees.link[node]] | inside[trees.link[node] + 1]
    hazards = np.tile(events.sum(axis=0) / at_risk.sum(axis=0), (400, 1))
    for rows in inside[1:]:  # Parents come before their children.
        enough = at_risk[rows].sum(axis=0) >= 10
        own = events[rows][:, enough].sum(axis=0) / at_risk[rows][:, enough].sum(axis=0)
        hazards[np.ix_(rows, enough)] = own
    hazards *= events.sum() / (hazards * at_risk).sum()
    cumhaz = hazards @ (times[:, None] <= trees.times)
    assert_allclose(curves(trees, x).cumhaz_steps(), cumhaz, atol=1e-12)
    assert_allclose(trees.mortality(trees.subjects(x), 1), cumhaz.sum(axis=1))
    if ntime == 0:
        survival = np.cumprod(np.maximum(1 - hazards, 0), axis=1)
        assert_allclose(curves(trees, x).survival_steps(), survival, atol=1e-12)


@pytest.mark.parametrize(("ntime", "tolerance"), [(0, 1e-12), (8, 1e-4)])
def test_with_late_entrants_a_root_is_kaplan_meier(ntime, tolerance):
    x, y = simulate(0, 400, entry=True)
    trees, _ = grow(x, y, nodedepth=0, ntime=ntime)
    times, at_risk, events = risk_table(y, np.ones(400))
    expected = np.cumprod(1 - events.sum(axis=0) / at_risk.sum(axis=0))[np.isin(times, trees.times)]
    alive = slice(None if ntime == 0 else -1)  # Equal steps cannot reach 0, as the last cell does.
    assert_allclose(curves(trees, x).survival_steps()[0, alive], expected[alive], atol=tolerance)


def test_room_for_inherited_jumps_grows(monkeypatch):
    x, y = simulate(0, 400, entry=True, decimals=3)
    roomy, _ = grow(x, y, nodesize=1)
    assert len(roomy.jump_cell) > 400
    monkeypatch.setattr(hazreg.models.forest.grow._grow_some, "__defaults__", (1,))
    assert_array_equal(grow(x, y, nodesize=1)[0].jump_hazard, roomy.jump_hazard)


@pytest.mark.parametrize("bootstrap", ["swor", "swr"])
def test_out_of_bag_curves_average_the_trees_that_left_a_row_out(bootstrap):
    x, y = simulate(0, 101)
    trees, bags = grow(x, y, ntree=30, nodedepth=0, bootstrap=bootstrap)
    in_bag = np.unpackbits(bags.bits, axis=1, bitorder="little")[:, bags.draw_of_row] == 1
    if bootstrap == "swor":
        assert set(in_bag.sum(axis=1)) == {64}
        for bag, mortality in zip(in_bag, trees.value, strict=True):
            times, at_risk, events = risk_table(y.take(bag), np.ones(64))
            later = (times[:, None] <= trees.times).sum(axis=1)
            assert_allclose(mortality, later @ (events.sum(axis=0) / at_risk.sum(axis=0)))
    assert abs(in_bag.mean() - 0.633) < 0.02
    expected = trees.value @ ~in_bag / (~in_bag).sum(axis=0)
    assert_allclose(trees.mortality(trees.subjects(x, bags), 1), expected)
    assert_allclose(curves(trees, x, bags).cumhaz_steps().sum(axis=1), expected)


def test_every_cut_is_as_likely_whatever_its_number_of_rows():
    x = np.repeat([0.0, 1, 2, 3], [170, 10, 10, 10])[:, None]
    trees, _ = grow(x, simulate(0, 200)[1], ntree=3000, nsplit=1, nodedepth=1)
    cuts, counts = np.unique(trees.value[trees.starts[:-1, 0]], return_counts=True)
    assert_array_equal(cuts, [0, 1, 2])
    assert_allclose(counts, 1000, atol=100)


@pytest.mark.parametrize(
    ("field", "damage"),
    [
        ("column", lambda a: np.where(a >= 0, 2, a).astype(np.int32)),
        ("column", lambda a: np.where(a < 0, -(2**31), a).astype(np.int32)),
        ("link", np.zeros_like),
        ("link", lambda a: a + np.uint32(2**31)),
        ("link", lambda a: a.astype(np.int64)),
        ("value", lambda a: a[:-1]),
        ("value", lambda a: a * np.nan),
        ("jump_cell", lambda a: a + np.uint32(1)),
        ("jump_hazard", lambda a: a + 1),
        ("times", lambda a: a[::-1]),
        ("starts", lambda a: a[::-1]),
        ("starts", lambda a: a[:, :2]),
        ("starts", lambda a: a[1:]),
        ("level_bits", lambda a: None),
    ],
)
def test_damaged_trees_are_refused(field, damage):
    trees, _ = grow(*simulate(0, 200), ntree=3)
    with pytest.raises(HazregError, match="damaged"):
        dataclasses.replace(trees, **{field: damage(getattr(trees, field))})


@pytest.mark.parametrize(
    ("field", "damage"),
    [
        ("inherited", lambda a: a + np.array([1, 0, 0], np.uint32)),
        ("inherited", lambda a: a + np.array([0, 2**31, 2**31], np.uint32)),
        ("inherited", lambda a: a[:-1]),
        ("inherited", lambda a: None),
        ("cell_steps", lambda a: a[:-1]),
        ("cell_steps", np.zeros_like),
        ("cell_steps", lambda a: None),
        ("jump_hazard", np.negative),
    ],
)
def test_damaged_inheritance_is_refused(field, damage):
    trees, _ = grow(*simulate(0, 200, entry=True), ntree=3)
    with pytest.raises(HazregError, match="damaged"):
        dataclasses.replace(trees, **{field: damage(getattr(trees, field))})
