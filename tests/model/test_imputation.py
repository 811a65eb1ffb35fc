import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from pgmpy.factors.discrete import TabularCPD

from pgm_hlc import HLCModel, ImpossibleRowWarning, LatentTreeModel, LeftOutWarning, Sample, TreeEM, row_log_likelihood
from pgm_hlc.inference import gaps

from ..general import KEYWORDS, LEVELS, model_of, table

ROWS = table()
VALUES = {"level": LEVELS, "visits": np.arange(40.0), "x": np.arange(-10, 13, 0.1), "y": np.arange(-10, 13, 0.1)}


@cache
def fitted(kind):
    return model_of(kind).fit(ROWS, TreeEM(seed=0, tol=0.01, show_progress=False))


def by_bayes_rule(model, row, name):
    """The gap's posterior, from the likelihood of the row's school with each value in it."""
    values, rows = VALUES.get(name, [0, 1]), ROWS[ROWS["school"] == ROWS.loc[row, "school"]]
    copies = rows.loc[np.tile(rows.index, len(values))].assign(school=np.arange(len(values)).repeat(len(rows)))
    copies.loc[row, name] = values
    scores = row_log_likelihood(model, copies).groupby(copies["school"].to_numpy()).sum().to_numpy()
    shares = np.exp(scores - scores.max()) / np.exp(scores - scores.max()).sum()
    if isinstance(values, list):
        return shares
    return [shares @ values, shares @ values**2 - (shares @ values) ** 2]


def one_latent(profiles, states, **keywords):
    """Two equal classes, which the column "key" gives away."""
    model = HLCModel.latent_class(["key", "item"], 2, **keywords)
    item = TabularCPD(
        "item", len(states), np.transpose(profiles), ["Class"], [2], state_names={"item": states, "Class": [0, 1]}
    )
    model.add_cpds(TabularCPD("Class", 2, [[0.5], [0.5]]), TabularCPD("key", 2, np.eye(2), ["Class"], [2]), item)
    return model


@pytest.mark.parametrize("kind", KEYWORDS)
def test_posteriors_follow_bayes_rule(kind, monkeypatch):
    monkeypatch.setattr(gaps, "_PROBABILITIES_PER_CHUNK", 300)
    rows = ROWS.sample(frac=1, random_state=0)
    posteriors = fitted(kind).gap_posteriors(rows)
    assert list(posteriors) == KEYWORDS[kind][0]
    for name, found in posteriors.items():
        assert found.index.equals(rows.index[rows[name].isna()])
        for row in found.index.min(), found.index.max():
            assert_allclose(found.loc[row], by_bayes_rule(fitted(kind), row, name), atol=1e-6)


def test_a_column_with_children_has_a_posterior_too():
    model = LatentTreeModel([("a", "H"), ("H", "b"), ("b", "c"), ("H", "level")], latents=["H"])
    model.fit(ROWS, TreeEM(seed=0, tol=0.01))
    for name, found in model.gap_posteriors(ROWS).items():
        assert_allclose(found.iloc[0], by_bayes_rule(model, found.index[0], name))


@pytest.mark.parametrize("kind", KEYWORDS)
def test_only_the_models_gaps_change(kind):
    rows, columns = ROWS.set_axis([f"r{n // 2}" for n in ROWS.index]), KEYWORDS[kind][0]
    before = rows.copy()
    for filled in fitted(kind).impute(rows), *fitted(kind).impute(Sample(rows), n_draws=2, seed=0):
        assert filled[columns].notna().all(axis=None)
        assert_frame_equal(filled.mask(rows.isna() & rows.columns.isin(columns)), rows)
    assert_frame_equal(rows, before)
    assert_frame_equal(fitted(kind).impute(rows.dropna()), rows.dropna())


@pytest.mark.parametrize("kind", ["numeric", "correlated", "groups"])
def test_a_number_gets_its_mean_over_the_classes(kind):
    row, filled = ROWS["x"].isna().idxmax(), fitted(kind).impute(ROWS)
    assert_allclose(filled.loc[row, "x"], by_bayes_rule(fitted(kind), row, "x")[0], atol=1e-6)


def test_each_kind_of_label_gets_its_own_guess():
    rows, profiles = pd.DataFrame({"key": [0, 1], "item": np.nan}), [[0.45, 0.2, 0.35], [0.3, 0.1, 0.6]]
    assert one_latent(profiles, [1, 2, 5]).impute(rows)["item"].tolist() == [1, 5]
    assert one_latent(profiles, [1, 2, 5], families="ordinal").impute(rows)["item"].tolist() == [2, 5]
    assert_allclose(one_latent(profiles, [1, 2, 5]).impute(rows, means=True)["item"], [2.6, 3.5])
    assert one_latent(profiles, ["1", "2", "5"]).impute(rows, means=True)["item"].tolist() == ["1", "5"]


def test_the_mode_is_marginal_rather_than_joint():
    model = one_latent([[0.6, 0.4, 0.0], [0.0, 0.45, 0.55]], [0, 1, 2])
    assert model.impute(pd.DataFrame({"key": [np.nan], "item": np.nan}))["item"].tolist() == [1]


@pytest.mark.parametrize(
    ("states", "dtype"),
    [
        *(([1, 2], dtype) for dtype in ("float32", "Int8", "Float64", object, "category", "Sparse[float]")),
        *((["no", "yes"], dtype) for dtype in ("string", object, "category", pd.CategoricalDtype(["no", "yes"], True))),
        ([False, True], "boolean"),
        ([(0, 1), (1, 0)], object),
    ],
)
def test_a_column_keeps_its_dtype(states, dtype):
    rows = pd.DataFrame({"key": [0, 1, 0], "item": pd.Series([None, None, states[0]], dtype=object).astype(dtype)})
    filled = one_latent([[0.9, 0.1], [0.2, 0.8]], states).impute(rows)["item"]
    assert filled.tolist() == [*states, states[0]]
    assert filled.dtype.name == rows["item"].dtype.name


@pytest.mark.parametrize(("dtype", "wider"), [("Int64", "Float64"), ("category", "float64"), ("float32", "float32")])
def test_a_mean_is_not_rounded_to_fit_a_dtype(dtype, wider):
    rows = pd.DataFrame({"key": 0, "item": pd.Series([None, 2]).astype(dtype)})
    filled = one_latent([[0.75, 0.25], [0.2, 0.8]], [1, 2]).impute(rows, means=True)["item"]
    assert (filled.tolist(), filled.dtype) == ([1.25, 2], wider)


@pytest.mark.parametrize("kind", ["numeric", "correlated", "direct"])
def test_draws_follow_the_posterior(kind):
    for name in KEYWORDS[kind][0]:
        row = ROWS[name].isna().idxmax()
        [drawn] = fitted(kind).impute(ROWS.loc[[row] * 8000], n_draws=1, seed=0)
        expected = by_bayes_rule(fitted(kind), row, name)
        if name in ("x", "y", "visits"):
            assert_allclose([drawn[name].mean(), drawn[name].var()], expected, rtol=0.08, atol=0.05)
        else:
            assert_allclose([(drawn[name] == label).mean() for label in VALUES.get(name, [0, 1])], expected, atol=0.02)


def test_a_seed_repeats_the_draws_which_differ_from_each_other():
    (first, second), (again, _) = (fitted("numeric").impute(ROWS, n_draws=2, seed=1) for _ in range(2))
    assert first.equals(again) and not first.equals(second)


@pytest.mark.parametrize("options", [{}, {"n_draws": 1}])
def test_a_row_without_a_posterior_keeps_its_gaps(options):
    rows = ROWS.head(3).assign(age=[np.nan, 30, 40], a=[np.nan, 1, np.nan])
    with pytest.warns(LeftOutWarning, match="1 row"):
        filled = fitted("covariates").impute(rows, **options)
    assert (filled[0] if options else filled)["a"].isna().tolist() == [True, False, False]

    model = HLCModel.latent_class(["key", "twin", "item"], 2)
    model.add_cpds(TabularCPD("Class", 2, [[0.5], [0.5]]))
    model.add_cpds(*(TabularCPD(name, 2, np.eye(2), ["Class"], [2]) for name in ("key", "twin", "item")))
    with pytest.warns(ImpossibleRowWarning, match="1 of 2 rows"):
        filled = model.impute(pd.DataFrame({"key": 1, "twin": [0, 1], "item": np.nan}), **options)
    assert (filled[0] if options else filled)["item"].fillna(-1).tolist() == [-1, 1]


def test_bad_arguments_are_refused():
    for options, message in ({"n_draws": 0}, "n_draws must be"), ({"n_draws": 2, "means": True}, "excludes"):
        with pytest.raises(ValueError, match=message):
            fitted("plain").impute(ROWS, **options)
    with pytest.raises(ValueError, match="no column for 'a'"):
        fitted("plain").impute(ROWS.drop(columns="a"))


def test_memory_does_not_grow_with_rows_times_classes():
    model = HLCModel.latent_class(["a", "b"], 400)
    model.add_cpds(TabularCPD("Class", 400, np.full((400, 1), 1 / 400)))
    model.add_cpds(*(TabularCPD(name, 2, np.full((2, 400), 0.5), ["Class"], [400]) for name in "ab"))
    rows = pd.DataFrame({"a": np.zeros(50_000), "b": np.nan})
    model.impute(rows.head())
    tracemalloc.start()
    model.impute(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 400 * len(rows) / 2
