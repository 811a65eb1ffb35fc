"""A fit's distributions go to other rows and other keywords by name, and in the data's own units."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pgm_hlc import LatentTreeModel, SpecificationWarning, TreeEM, row_log_likelihood

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

COLUMNS = ["a", "b", "c", "d", "x", "y", "n"]
NUMERIC = {"x": "gaussian", "y": "gaussian", "n": "poisson"}


def draw(n_rows=400):
    rng = np.random.default_rng(0)
    age = rng.normal(50, 10, n_rows)
    is_high = rng.random(n_rows) < 0.3 + (age - 50) / 100
    items = {name: rng.binomial(2, np.where(is_high, 0.75, 0.25)) for name in "abcd"}
    return pd.DataFrame(items).assign(
        x=rng.normal(10 + 4 * is_high),
        y=rng.normal(-3 * is_high),
        n=rng.poisson(1 + 3 * is_high),
        age=age,
        job=rng.choice(list("pqr"), n_rows),
        site=rng.choice(["east", "north", "west"], n_rows),
        truth=np.where(is_high, "high", "low"),
    )


ROWS = draw()
SOURCES = {
    "plain": {},
    "ordinal": {"families": NUMERIC | dict.fromkeys("abcd", "ordinal"), "dependent": [("a", "b")]},
    "sets": {"joint": [("x", "y"), ("c", "d")], "dependent": [("a", "b")]},
    "groups": {"group": "site", "varying": ["a", "x", "n"]},
    "covariates": {"covariates": "scale(age) + job", "direct_effects": {"b": "job"}},
    "both": {"group": "site", "covariates": "job + poly(age, 2)", "direct_effects_by_class": {"b": "age"}},
}
SUBGROUPS = {
    "no first label": ROWS.query("job != 'p'"),
    "no first group": ROWS.query("site != 'east'"),
    "no first answer": ROWS.query("a > 0 and b > 0"),
    "old": ROWS.query("age > 52"),
    "mostly high": ROWS.query("truth == 'high' or index % 8 == 0"),
}
CHANGES = [
    {"group": "site", "varying": ["a", "x"]},
    {"group": None, "varying": None, "covariates": None},
    {"covariates": "age"},
    {"dependent": [("a", "b"), ("x", "y")], "joint": None, "direct_effects": None, "direct_effects_by_class": None},
    {"tied": [("c", "d")], "joint": None},
    {"families": {"c": "poisson", "d": "poisson", "n": "gaussian"}, "joint": None},
]


def build(name):
    return LatentTreeModel.latent_class(COLUMNS, 2, **{"families": NUMERIC} | SOURCES[name])


@cache
def fitted(name):
    """Its classes are named for the truth, with the smaller one first."""
    model = build(name).fit(ROWS, TreeEM(seed=0, tol=0.01))
    return model.rename_classes(["low", "high"]).reorder_classes(["high", "low"])


def cpds_of(model):
    return {cpd.variable: cpd for cpd in model.cpds}


def assert_named_for_the_truth(model, rows):
    assert model.states["Class"] == ["high", "low"]
    assert (model.classify(rows)["Class"] == rows["truth"]).mean() > 0.85


@pytest.mark.parametrize("subgroup", SUBGROUPS)
@pytest.mark.parametrize("name", SOURCES)
def test_a_start_and_a_fixed_model_are_the_same_model_on_a_subgroup(name, subgroup):
    source = fitted(name)
    rows = SUBGROUPS[subgroup]
    for settings in {"max_iter": 0}, {"fixed": list(source)}:
        model = build(name).fit(rows, TreeEM(init_cpds=cpds_of(source), **settings))
        assert_allclose(row_log_likelihood(model, rows), row_log_likelihood(source, rows), atol=1e-6)
        assert_allclose(model.predict_probability(rows), source.predict_probability(rows), atol=1e-6)


@pytest.mark.filterwarnings("ignore:With a variance for each class")  # A group has few rows of one class.
@pytest.mark.parametrize("name", SOURCES)
def test_a_refit_keeps_the_names_on_rows_that_lack_answers_and_have_other_units(name):
    rows = SUBGROUPS["mostly high"].query("a > 0 and b > 0").assign(x=lambda rows: 100 * rows["x"])
    # A group may have a single row of the small class, which can have no variance of its own.
    model = LatentTreeModel(fitted(name), varying=["a", "n"]) if name == "groups" else fitted(name).copy()
    assert_named_for_the_truth(model.fit(rows, TreeEM(seed=1, tol=0.01)), rows)


@pytest.mark.parametrize("change", CHANGES, ids=str)
@pytest.mark.parametrize("name", ["plain", "sets", "both"])
def test_an_estimator_gives_inherited_names_to_the_right_classes(name, change):
    model = LatentTreeModel(fitted(name), **change)
    model.add_cpds(*TreeEM(seed=1, tol=0.01).fit(model, ROWS).parameters_)
    assert_named_for_the_truth(model, ROWS)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("families", [(None, "poisson"), ("gaussian", None)], ids=str)
def test_names_follow_the_means_when_every_column_changes_its_kind(families, seed):
    before, after = families
    rows = ROWS.assign(**{name: ROWS[name] + ROWS[other] + ROWS["n"].clip(0, 3) for name, other in ["ab", "cd"]})
    source = LatentTreeModel.latent_class(["a", "c", "n"], 2, families=before)
    source = source.fit(rows, TreeEM(seed=0, tol=0.01)).rename_classes(["low", "high"]).reorder_classes(["high", "low"])
    model = LatentTreeModel(source, families=after).fit(rows, TreeEM(seed=seed, tol=0.01))
    assert (model.classify(rows)["Class"] == source.classify(rows)["Class"]).mean() > 0.7


def test_a_refit_on_other_labels_drops_the_names():
    model = LatentTreeModel.latent_class(list("abcd"), 2).fit(ROWS, TreeEM(seed=0)).rename_classes(["low", "high"])
    with pytest.warns(SpecificationWarning, match="'Class' lose their names"):
        assert model.fit(ROWS[list("abcd")] + 2, TreeEM(seed=0)).states["Class"] == [0, 1]


@pytest.mark.parametrize(
    "change", [CHANGES[0], CHANGES[2], {"dependent": [("a", "b")], "joint": [("x", "y")]}], ids=str
)
def test_a_start_for_a_larger_model_is_the_smaller_one(change):
    source = fitted("plain")
    model = LatentTreeModel(source, **change).fit(ROWS, TreeEM(init_cpds=cpds_of(source), max_iter=0))
    assert_allclose(row_log_likelihood(model, ROWS), row_log_likelihood(source, ROWS), atol=1e-6)


@pytest.mark.parametrize(("nodes", "change"), [("cd", CHANGES[4]), ("n", CHANGES[5]), ("c", CHANGES[5])], ids=str)
def test_a_node_that_cannot_keep_its_distribution_cannot_be_fixed(nodes, change):
    source = fitted("plain")
    with pytest.raises(ValueError, match="cannot be fixed"):
        LatentTreeModel(source, **change).fit(ROWS, TreeEM(init_cpds=cpds_of(source), fixed=list(nodes)))
