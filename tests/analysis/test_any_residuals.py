"""Bivariate residuals and their advice, for every kind of model."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pgm_hlc import HLCModel, LatentTreeModel, Sample, TreeEM, analysis
from pgm_hlc.analysis.residuals import may_misfit

from ..families.cases import FRAME, MODELS, BruteForce, fitted
from .surveys import SEARCH

pytestmark = pytest.mark.filterwarnings("ignore::pgm_hlc.LeftOutWarning")


def by_pair(model, data, **options):
    residuals = analysis.bivariate_residuals(model, data, **options)
    return residuals.set_axis([frozenset(pair) for pair in zip(residuals["first"], residuals["second"], strict=True)])


@pytest.mark.parametrize("name", [name for name in MODELS if {"a", "b"} <= set(MODELS[name]())])
def test_expected_tables_follow_each_rows_group_and_covariates(name):
    model, rows = fitted(name), FRAME.head(40)
    brute, found = BruteForce(model), by_pair(model, rows)["chi2"]
    blank = {node: np.nan for node in model if node in FRAME}
    posteriors = brute.solve(rows)[1]

    def probability(place, answers):
        """In a multilevel model, a row is in the upper classes by its cluster's posterior."""
        row = rows.iloc[place].to_dict() | blank
        joint = brute.joint(row | answers)
        if "Upper" not in model:
            return joint.sum()
        return posteriors[place].sum(axis=1) @ (joint.sum(axis=1) / brute.joint(row).sum(axis=1))

    for first, second in list(combinations([column for column in "abc" if column in model], 2))[-2:]:
        both = rows.dropna(subset=[first, second])
        observed = np.histogram2d(both[first], both[second], [range(4)] * 2)[0]
        expected = [
            sum(probability(place, {first: one, second: other}) for place in rows.index.get_indexer(both.index))
            for one, other in np.ndindex(3, 3)
        ]
        assert found[frozenset([first, second])] == pytest.approx(stats.chisquare(observed.ravel(), expected)[0])


def test_correlated_measurements_match_the_bivariate_normal():
    model, rows = fitted("correlated"), FRAME[["x", "y", "z"]].dropna().head(300)
    values = model.parameters().groupby(["node", "kind"])["estimate"].agg(list)
    middles = [np.sort(rows[name]).reshape(4, 75) for name in "xz"]
    edges = [np.r_[-1e3, (each[:-1, -1] + each[1:, 0]) / 2, 1e3] for each in middles]
    corners, expected = np.stack(np.meshgrid(*edges, indexing="ij"), axis=-1), 0
    for state, share in enumerate(values["Class", "probability"]):
        x, z, xz = (values[key][state] for key in [("x", "variance"), ("z", "variance"), ("x", "covariance")])
        normal = stats.multivariate_normal([values[name, "mean"][state] for name in "xz"], [[x, xz], [xz, z]])
        expected += share * np.diff(np.diff(normal.cdf(corners), axis=0), axis=1)
    for _ in range(400):
        expected = (75 * expected / expected.sum(axis=0)).T
    observed = np.histogram2d(rows["x"], rows["z"], edges)[0]
    found = by_pair(model, rows).loc[[frozenset("xz")]].iloc[0]
    assert found["df"] == 9
    assert found["chi2"] == pytest.approx(((observed - expected) ** 2 / expected).sum(), rel=0.005)


def test_an_odd_shape_is_no_dependence():
    """With one class the residual is Pearson's test of independence, whatever the columns' families."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.lognormal(size=400), "n": rng.geometric(0.3, 400), "a": rng.integers(3, size=400)})
    model = LatentTreeModel.latent_class(list(data), 1, families={"x": "gaussian", "n": "poisson"}).fit(data)
    found = by_pair(model, data)["chi2"]
    for name in "xn":
        cells = np.searchsorted(
            np.unique(np.quantile(data[name], [0.25, 0.5, 0.75], method="inverted_cdf")), data[name]
        )
        assert found[frozenset([name, "a"])] == pytest.approx(stats.chi2_contingency(pd.crosstab(cells, data["a"]))[0])


@pytest.mark.parametrize("name", ["dependent", "transition", "mixed tree", "shared covariance", "multilevel"])
def test_a_true_model_shows_no_misfit(name):
    given = pd.concat([FRAME.assign(school=FRAME["school"] + 40 * copy) for copy in range(5)], ignore_index=True)
    data = fitted(name).simulate(given=given, seed=0)
    assert not may_misfit(analysis.bivariate_residuals(MODELS[name]().fit(data, SEARCH), data))


def test_replicates_single_out_correlated_measurements():
    data = FRAME.assign(z=FRAME["x"] + np.random.default_rng(0).normal(0, 10, 400))
    model = LatentTreeModel.latent_class(["x", "y", "z"], 1, families="gaussian", joint=[("x", "y")])
    p_values = by_pair(model.fit(data, SEARCH), data, n_replicates=19, n_jobs=1)["p_value"]
    assert p_values[frozenset("xz")] == 0.05
    drawn = model.simulate(400, seed=0)
    assert by_pair(model.fit(drawn, SEARCH), drawn, n_replicates=19, n_jobs=1)["p_value"].mean() > 0.2


def test_clusters_are_not_taken_for_misfit():
    """Eight copies of each row say no more than one."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.integers(2, size=(300, 30))).assign(person=range(300))
    data = people.loc[people.index.repeat(8)]
    model, sample = HLCModel.latent_class(range(30), 1), Sample(data, clusters="person")
    assert (analysis.bivariate_residuals(model.fit(data, TreeEM()), data)["rough_p"] < 0.05).mean() > 0.4
    residuals = analysis.bivariate_residuals(model.fit(sample, TreeEM()), sample)
    assert (residuals["rough_p"] < 0.05).mean() == pytest.approx(0.05, abs=0.025)
    assert analysis.residual_advice(residuals).endswith("Chance could explain that, by a cautious test.")
    with pytest.raises(ValueError, match="assumes independent rows"):
        analysis.bivariate_residuals(model, sample, n_replicates=9)


@pytest.mark.parametrize(
    ("name", "pair", "offered"),
    [
        ("categorical", "ab", {"LatentTreeSearch", "dependent", "joint"}),
        ("dependent", "ab", {"joint"}),
        ("dependent", "ae", {"dependent"}),
        ("joint", "bc", set()),
        ("equal variances", "xy", {"dependent", "joint"}),
        ("mixed tree", "ax", set()),
        ("mixed tree", "ac", set()),
        ("direct effects", "ad", set()),
    ],
)
def test_advice_offers_what_the_model_can_take(name, pair, offered):
    residuals = pd.DataFrame([[*pair, 50, 1e-9]], columns=["first", "second", "residual", "rough_p"])
    advice = analysis.residual_advice(residuals, fitted(name))
    assert f"columns: {pair[0]} and {pair[1]}." in advice
    assert {word for word in ("LatentTreeSearch", "dependent", "joint") if word in advice} == offered


def test_a_learned_tree_is_not_told_to_learn_one():
    model = fitted("categorical").copy()
    record = replace(model.fit_record, estimator="LatentTreeSearch")
    for cpd in model.cpds:
        cpd.provenance = cpd.provenance._replace(record=record)
    advice = analysis.residual_advice(analysis.bivariate_residuals(model, FRAME).assign(residual=9, rough_p=0), model)
    assert "LatentTreeSearch" not in advice
    assert "effort" in advice
