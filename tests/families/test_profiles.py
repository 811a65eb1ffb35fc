"""Covariance structures, spikes and regressions of measurements and counts."""

import warnings
from functools import cache
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import PoissonRegressor

from pgm_hlc import (
    Gaussian,
    GlobalSearchEM,
    LatentTreeModel,
    MultipleRestartEM,
    NoProperMaximumError,
    SpecificationWarning,
    TreeEM,
    analysis,
    datasets,
    log_likelihood,
    n_parameters,
)
from pgm_hlc.convergence import convergence_report
from pgm_hlc.families import moments
from pgm_hlc.families.spikes import find_resolution
from pgm_hlc.optimize.search import Found, GlobalSearch
from pgm_hlc_adapters.report import Report
from pgm_hlc_adapters.sklearn import LatentTreeClustering

flat = LatentTreeModel.latent_class
SIZES = datasets.items("iris")
IRISES = datasets.load("iris")[SIZES]


def quickly():
    return MultipleRestartEM(n_starts=24, initial_steps=None, seed=0, n_jobs=1)


def structure(number, n_classes, columns=SIZES):
    keywords = [{}, {"dependent": [columns]}, {"joint": [columns]}][(number - 1) // 2]
    return flat(columns, n_classes, families=Gaussian(equal_variances=number % 2 == 1), **keywords)


@cache
def fitted(number):
    return structure(number, 3).fit(IRISES, quickly())


def covariances(model, columns=SIZES):
    """(class, column, column), from the table that users read."""
    matrices = np.zeros((model.latent_card["Class"], len(columns), len(columns)))
    for row in model.parameters().query("kind in ['variance', 'covariance']").itertuples():
        one, other = columns.index(row.node), columns.index(row.state or row.node)
        matrices[row.parent_state, [one, other], [other, one]] = row.estimate
    return matrices


@pytest.mark.parametrize(("number", "count"), [(1, 18), (2, 26), (3, 24), (4, 32), (5, 36), (6, 44)])
def test_each_structure_shares_just_what_it_says(number, count):
    model = fitted(number)
    matrices = covariances(model)
    is_shared = np.ptp(matrices, axis=0) < 1e-12
    pairs = np.triu_indices(4, 1)
    assert n_parameters(model) == count
    assert is_shared.diagonal().tolist() == [number % 2 == 1] * 4
    assert is_shared[pairs].tolist() == [number <= 4] * 6
    assert (matrices[0][pairs] == 0).tolist() == [number <= 2] * 6

    table = model.parameters()
    sizes = table.query("kind == 'probability'")["estimate"]
    means = table.query("kind == 'mean'")["estimate"].to_numpy().reshape(4, 3).T
    densities = [stats.multivariate_normal(*each).pdf(IRISES) for each in zip(means, matrices, strict=True)]
    assert log_likelihood(model, IRISES) == pytest.approx(np.log(sizes @ np.array(densities)).sum())
    assert convergence_report(model, IRISES).kind == "maximum"


def test_the_structures_reach_mclust_and_are_nested():
    found = {number: log_likelihood(fitted(number), IRISES) for number in range(1, 7)}
    assert [found[1], found[3], found[6]] == pytest.approx([-362.0087, -256.3071, -180.9970], abs=1e-3)
    assert found[2] > -308.2494
    for smaller, larger in (1, 2), (1, 3), (2, 4), (3, 4), (3, 5), (4, 6), (5, 6):
        test = analysis.likelihood_ratio_test(fitted(smaller), fitted(larger), IRISES)
        assert test.statistic == pytest.approx(2 * (found[larger] - found[smaller]))
        assert test.statistic > 0
    for smaller, larger in (3, 2), (2, 5), (4, 5):
        with pytest.raises(ValueError, match="not nested"):
            analysis.likelihood_ratio_test(fitted(smaller), fitted(larger), IRISES)


def test_dependent_frees_only_the_named_pairs():
    a, b, c, _ = SIZES
    model = flat(SIZES, 3, families="gaussian", dependent=[(a, b), (b, c)]).fit(IRISES, quickly())
    is_free = covariances(model)[0] != 0
    assert [pair for pair in combinations(range(4), 2) if is_free[pair]] == [(0, 1), (1, 2)]
    assert n_parameters(model) == 28
    assert log_likelihood(model, IRISES) > log_likelihood(fitted(2), IRISES)


def test_columns_that_are_all_but_equal_are_fitted():
    rng = np.random.default_rng(2)
    classes = rng.choice(3, 600)
    factor = rng.normal(classes * 1.5, 1)
    data = pd.DataFrame({f"v{j}": factor + rng.normal(0, 0.03, 600) + 0.05 * classes * (j % 2) for j in range(6)})
    assert log_likelihood(structure(6, 3, list(data)).fit(data, quickly()), data) > 4453.6


def test_wide_sets_give_the_same_likelihood_from_chunks(monkeypatch):
    data = IRISES.mask(np.random.default_rng(0).random(IRISES.shape) < 0.2)
    start = {cpd.variable: cpd for cpd in fitted(6).cpds}
    kept = TreeEM(init_cpds=start).fit(structure(6, 3), data)
    monkeypatch.setattr(moments, "_MOST_KEPT_MOMENTS", 0)
    monkeypatch.setattr(moments, "_NUMBERS_PER_CHUNK", 600)
    assert TreeEM(init_cpds=start).fit(structure(6, 3), data).log_likelihood_ == pytest.approx(kept.log_likelihood_)


@pytest.mark.parametrize(
    ("values", "step"),
    [
        ([1, 1.25, 1.5, 1.75, 2] * 20 + [4 / 3, 5 / 3], 0.25),
        ([0.1 + 0.2, 0.3, 0.4, 0.5] * 5, 0.1),
        ([0] * 200 + [5, 5.01, 7, 9], 0.01),
    ],
    ids=["a few means of fewer items", "rounding errors", "mostly zeros"],
)
def test_the_resolution_is_the_step_between_the_usual_values(values, step):
    assert find_resolution(np.array(values, float), np.ones(len(values)), np.std(values)) == pytest.approx(step)


@pytest.mark.filterwarnings("ignore:Only one of the independent searches")
def test_a_fit_among_spikes_ends_on_a_maximum():
    """A run can rise so slowly towards a spike that it passes for converged. This one has such a slope at -1485.79."""
    ratings = datasets.load("election")[datasets.items("election")].apply(lambda column: column.str[0].astype(float))
    ratings = ratings.dropna().head(500)
    scales = pd.DataFrame({f"s{j}": ratings.iloc[:, 3 * j : 3 * j + 3].mean(axis=1) for j in range(4)})
    model = structure(2, 4, list(scales)).fit(scales, GlobalSearchEM(seed=2, effort=0.5))
    assert n_parameters(model) == 35
    assert log_likelihood(model, scales) > -1489.9
    assert convergence_report(model, scales).kind == "maximum"


@pytest.mark.filterwarnings("ignore:Only one of the independent searches")
def test_a_maximum_below_that_of_equal_variances_says_so():
    rng = np.random.default_rng(7)
    means = 1.5 * rng.integers(3, size=150)
    data = pd.DataFrame({"a": rng.normal(means), "b": rng.normal(means, 0.8).round().clip(0)})
    with pytest.warns(SpecificationWarning, match="higher with equal variances"):
        model = structure(2, 3, list(data)).fit(data, GlobalSearchEM(seed=0))
    assert n_parameters(model) == 14
    assert log_likelihood(model, data) < log_likelihood(structure(1, 3, list(data)).fit(data, quickly()), data) - 1
    findings = Report(model, data, cardinalities=None).findings
    assert any(each.is_warning and "higher with equal variances" in each.text for each in findings)


@pytest.mark.parametrize(("n_searches", "n_failed", "count"), [(3, 10, 3), (3, 30, 1), (4, 30, 4)])
def test_a_few_searches_among_spikes_count_as_one(n_searches, n_failed, count):
    search = GlobalSearch(None, SimpleNamespace(precision=1e-3, tol=1e-6), None, None)
    found = Found([SimpleNamespace(objective=-5.0)], n_passes=100, pooled=False, n_failed=n_failed)
    assert search.count_agreeing([found] * n_searches) == count


@cache
def floored():
    rng = np.random.default_rng(0)
    is_high = rng.random(400) < 0.5
    data = pd.DataFrame({"a": rng.normal(3 * is_high), "floor": np.maximum(0, rng.normal(4 * is_high - 1.5))})
    return data, is_high


def test_scikit_learn_fits_a_floor_that_has_no_proper_maximum():
    data, is_high = floored()
    with pytest.raises(NoProperMaximumError):
        LatentTreeClustering(2, pseudo_count=0, effort=0.2, random_state=0).fit(data)
    labels = LatentTreeClustering(2, effort=0.2, random_state=0).fit_predict(data)
    assert abs(np.corrcoef(labels, is_high)[0, 1]) > 0.85


def test_the_prior_adds_rows_of_the_stated_width():
    values = np.array([0.0, 1, 2, 3, 100, 101, 103])
    model = flat(["y"], 2, families=Gaussian(prior_rows=0.001)).fit(pd.DataFrame({"y": values}), quickly())
    expected = [(len(own) * own.var() + 0.001 * values.var() / 4) / (len(own) + 0.001) for own in np.split(values, [4])]
    assert_allclose(covariances(model, ["y"]).ravel(), expected, rtol=1e-5)


def test_large_counts_that_differ_little_get_their_classes():
    rng = np.random.default_rng(0)
    first = rng.random(400) < 0.4
    second = first ^ (rng.random(400) < 0.2)
    data = pd.DataFrame({name: rng.poisson(1e6 + 5e3 * (first if name in "abc" else second)) for name in "abcdef"})
    edges = [("G", "H"), *(("G" if name in "abc" else "H", name) for name in data)]
    model = LatentTreeModel(edges, families="poisson").fit(data, TreeEM(seed=0))
    rates = model.parameters().query("kind == 'mean' and node == 'a'")["estimate"]
    assert rates.tolist() == pytest.approx([data["a"][~first].mean(), data["a"][first].mean()])


def test_no_class_is_called_low_above_the_others():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.normal(np.repeat([10.0, 19, 60], [600, 200, 20]))})
    traits = flat(["y"], 3, families=Gaussian(equal_variances=True)).fit(data).describe()["traits"]
    assert [text.split()[1] for text in traits] == ["low", "middling", "high"]


@cache
def regressions():
    rng = np.random.default_rng(0)
    x = rng.normal(50, 10, 600)
    is_second = rng.random(600) < 1 / (1 + np.exp(1 - (x - 50) / 10))
    y = rng.normal(np.where(is_second, 200 - x, 2 * x - 100), 1 + is_second)
    n = rng.poisson(np.exp(np.where(is_second, 3 - 0.02 * x, 0.03 * x)))
    return pd.DataFrame({"x": x, "y": y, "n": n}), is_second


@cache
def mixture():
    data, _ = regressions()
    families = {"y": "gaussian", "n": "poisson"}
    by_class = dict.fromkeys(families, "x")
    return flat(families, 2, families=families, covariates="x", direct_effects_by_class=by_class).fit(data, quickly())


def test_separate_classes_have_their_own_regressions_and_errors():
    data, is_second = regressions()
    table = analysis.regression_coefficients(mixture(), data).set_index(["node", "parent_state", "kind"]).sort_index()
    for state, own in data.groupby(is_second.astype(int)):
        line = stats.linregress(own["x"], own["y"])
        assert table.loc[("y", state, "intercept"), "estimate"] == pytest.approx(line.intercept)
        assert table.loc[("y", state, "slope"), "estimate"] == pytest.approx(line.slope)
        assert table.loc[("y", state, "slope"), "se"] == pytest.approx(
            line.stderr * (1 - 2 / len(own)) ** 0.5, rel=1e-4
        )
        rates = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10).fit(own[["x"]], own["n"])
        assert table.loc[("n", state, "slope"), "estimate"] == pytest.approx(rates.coef_[0], rel=1e-4)
        assert table.loc[("n", state, "intercept"), "estimate"] == pytest.approx(rates.intercept_, abs=1e-4)


def test_profiles_average_over_the_covariates_of_each_class(tmp_path):
    """A logit matches each class's mean covariate, and a line then matches its mean."""
    data, is_second = regressions()
    mixture().save(tmp_path / "model.json")
    for model in mixture(), LatentTreeModel.load(tmp_path / "model.json"):
        means = analysis.class_profiles(model).loc[("y", "mean")]
        assert means.tolist() == pytest.approx(data.groupby(is_second)["y"].mean().tolist(), abs=1e-3)


def test_gaps_are_filled_at_the_rows_own_covariates():
    data, is_second = regressions()
    rows = data[~is_second].head(5)
    filled = mixture().impute(rows.assign(n=np.nan))["n"]
    intercept, slope = mixture().parameters().query("node == 'n' and parent_state == 0")["estimate"]
    assert_allclose(filled, np.exp(intercept + slope * rows["x"]))


@pytest.mark.parametrize("change", [{}, {"direct_effects_by_class": None}, {"covariates": None}], ids=str)
def test_a_refit_on_other_rows_keeps_the_names_of_regressions(change):
    data, is_second = regressions()
    is_kept = is_second | (data.index % 4 == 0)
    named = LatentTreeModel(mixture().rename_classes(["rising", "falling"]), **change)
    with warnings.catch_warnings(action="ignore"):
        labels = named.fit(data[is_kept], quickly()).classify(data[is_kept])["Class"]
    assert ((labels == "falling") == is_second[is_kept]).mean() > 0.95
