"""Intervals, tests and shares on problems that are simple enough to be solved by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pgmpy.factors.discrete import TabularCPD
from scipy import special, stats
from statsmodels.stats.multitest import multipletests

from pgm_hlc import Gaussian, LatentTreeModel, Sample, TreeEM, analysis, datasets, log_likelihood


def one_class(columns, data, **options):
    """Under one class, each probability is estimated by a weighted share."""
    return LatentTreeModel.latent_class(columns, 1).fit(data, TreeEM(seed=0, **options))


def row_of(table, node, state):
    [row] = table[(table["node"] == node) & (table["state"] == state)].itertuples()
    return row


@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_a_bootstrap_interval_has_the_quantiles_of_the_resampled_share(confidence):
    """The resampled count is binomial. The ends of a 90% interval would be off by 0.004 or more."""
    n_rows = 1000
    data = pd.DataFrame({"a": np.arange(n_rows) < 300, "b": np.arange(n_rows) % 2})
    errors = analysis.standard_errors(
        one_class(["a", "b"], data), data, method="bootstrap", confidence=confidence, n_replicates=2000
    )
    share = row_of(errors, "a", True)
    exact = np.array(stats.binom.interval(confidence, n_rows, 0.3)) / n_rows
    assert_allclose([share.lower, share.upper], exact, atol=0.0021)


def test_the_bootstrap_of_a_design_has_the_textbook_variance_of_a_stratified_mean():
    """Only the strata of two clusters vary. Unless their one draw counts double, they lose half of their weight."""
    rng = np.random.default_rng(0)
    small = pd.DataFrame({"stratum": np.arange(40) // 2, "n_yes": rng.integers(11, size=40)})
    large = pd.DataFrame({"stratum": 20 + np.arange(60) // 30, "n_yes": 5})
    clusters = pd.concat([small, large], ignore_index=True).rename_axis("cluster").reset_index()
    data = clusters.merge(pd.DataFrame({"person": range(10)}), how="cross")
    data = data.assign(a=data["person"] < data["n_yes"], b=data["person"] % 2)
    sample = Sample(data, strata="stratum", clusters="cluster")

    errors = analysis.standard_errors(one_class(["a", "b"], sample), sample, method="bootstrap", n_replicates=1000)
    totals = clusters.groupby("stratum")["n_yes"]
    textbook = np.sqrt((totals.size() * totals.var()).sum()) / len(data)
    assert row_of(errors, "a", True).se == pytest.approx(textbook, rel=0.07)


def two_replicates_of_the_means(model, data, seed):
    """Return (replicate, column, class). An interval gives their midpoint, and the covariance their difference."""
    options = {"method": "bootstrap", "n_replicates": 2, "seed": seed}
    errors = analysis.standard_errors(model, data, **options)
    is_mean = (errors["kind"] == "mean").to_numpy()
    midpoint = errors.loc[is_mean, ["lower", "upper"]].to_numpy().mean(axis=1)
    covariance = analysis.covariance_matrix(model, data, **options).to_numpy()[np.ix_(is_mean, is_mean)]
    half_difference = covariance[0] / np.sqrt(2 * covariance[0, 0])
    return np.reshape([midpoint + half_difference, midpoint - half_difference], (2, -1, 2))


def test_each_replicates_classes_are_named_after_the_nearest_ones_of_the_fit():
    """Two classes can split a round cloud in any direction, so about one refit in ten ends with them exchanged."""
    rng = np.random.default_rng(3)
    cloud = pd.DataFrame({"x": rng.normal(size=200), "y": rng.normal(size=200)})
    cloud /= cloud.std()
    model = LatentTreeModel.latent_class(["x", "y"], 2, families=Gaussian(equal_variances=True)).fit(cloud)
    table = model.parameters()
    means = table.loc[table["kind"] == "mean", "estimate"].to_numpy().reshape(-1, 2)

    for seed in range(15):
        for replicate in two_replicates_of_the_means(model, cloud, seed):
            assert np.linalg.norm(replicate - means) <= np.linalg.norm(replicate[:, ::-1] - means)


def tail_of_weighted_chi_squares(statistic, weights):
    draws = np.random.default_rng(0).chisquare(1, (400_000, len(weights))) @ weights
    return (draws > statistic).mean()


@pytest.mark.parametrize("has_clusters", [False, True], ids=["weights", "clusters"])
def test_a_ratio_under_unequal_design_effects_has_the_tail_of_weighted_chi_squares(has_clusters):
    """One item has a much larger design effect than the others, so their mean alone gives too small a p-value."""
    rng = np.random.default_rng(0)
    n_rows = 8000
    data = pd.DataFrame(rng.random((n_rows, 5)) < 0.5, columns=list("abcde"))
    if has_clusters:
        unit = np.arange(n_rows) // 20
        weights = np.ones(n_rows)
        data["a"] = unit < 222
        sample = Sample(data, clusters=unit)
        null_share = 0.5
    else:
        unit = np.arange(n_rows)
        data["a"] = unit < 60
        weights = np.where(data["a"], 15.0, 1.0)
        weights /= weights.mean()
        sample = Sample(data, weights, "sampling")
        null_share = 0.078

    shares = dict.fromkeys(data, 0.5) | {"a": null_share}
    states = {"Class": [0]} | {item: [False, True] for item in data}
    tables = {
        item: TabularCPD(
            item, 2, [[1 - share], [share]], ["Class"], [1], {name: states[name] for name in (item, "Class")}
        )
        for item, share in shares.items()
    }
    null = one_class(data.columns, sample, init_cpds=tables, fixed=list(tables))
    test = analysis.likelihood_ratio_test(null, one_class(data.columns, sample), sample)

    estimates = weights @ data.to_numpy() / n_rows
    scores = weights[:, None] * (data - estimates) / np.sqrt(n_rows * estimates * (1 - estimates))
    unit_scores = scores.groupby(unit).sum()
    effects = np.linalg.eigvalsh(unit_scores.T @ unit_scores)
    exact = tail_of_weighted_chi_squares(test.statistic * test.scale, effects)
    assert test.scale == pytest.approx(effects.mean(), rel=0.01)
    assert stats.chi2.sf(test.statistic, test.df) < exact / 4
    assert test.p_value == pytest.approx(exact, rel=0.15)


def test_the_items_of_an_invariance_test_are_adjusted_as_by_holm():
    data = datasets.load("election")
    model = LatentTreeModel.latent_class(datasets.items("election")[:4], 2, group="GENDER").fit(data)
    items = analysis.invariance(model, data).items
    holm, bonferroni = (multipletests(items["p_value"], method=name)[1] for name in ("holm", "bonferroni"))
    assert not np.allclose(holm, bonferroni, rtol=0.1)
    assert_allclose(items["p_adjusted"], holm)


def test_intercepts_and_slopes_in_the_datas_units_give_the_likelihood():
    """So an intercept is the log odds where the covariate is 0, which is far from its mean."""
    data = datasets.load("cheating").dropna()
    items = datasets.items("cheating")
    model = LatentTreeModel.latent_class(items, 2, covariates="GPA").fit(data, TreeEM(seed=0))
    table = model.parameters()
    intercept, slope = (table.loc[table["kind"] == kind, "estimate"].item() for kind in ("intercept", "slope"))

    second = special.expit(intercept + slope * data["GPA"].to_numpy(float))
    joint = np.column_stack([1 - second, second])
    for item in items:
        answers = table[table["node"] == item].pivot(index="state", columns="parent_state", values="estimate")
        joint *= answers.loc[data[item]].to_numpy()
    assert np.log(joint.sum(axis=1)).sum() == pytest.approx(log_likelihood(model, data), abs=1e-8)


@pytest.mark.parametrize("weight_type", ["frequency", "sampling"])
def test_groups_count_by_their_weights(weight_type):
    data = datasets.load("election").dropna(subset=["MORALG", "PARTY"])
    data = data.assign(side=np.where(data["PARTY"] > 4, "right", "left"), weight=np.where(data["PARTY"] > 4, 9, 1))
    sample = Sample(data, "weight", weight_type)
    model = LatentTreeModel.latent_class(datasets.items("election")[:4], 2, group="side").fit(sample, TreeEM(seed=0))

    group_shares = data.groupby("side")["weight"].sum() / data["weight"].sum()
    within = analysis.class_sizes(model, by_group=True)["share"].unstack()
    assert_allclose(analysis.class_sizes(model)["share"], group_shares @ within)
    drawn = model.simulate(4000, seed=0)["side"].value_counts(normalize=True)
    assert drawn["right"] == pytest.approx(group_shares["right"], abs=0.02)
