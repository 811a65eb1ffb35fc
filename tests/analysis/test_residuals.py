import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pgm_hlc import GlobalSearchEM, HLCModel, LatentTreeModel, analysis, datasets
from pgm_hlc.analysis import replicates
from pgm_hlc.analysis.results import read_results

from .. import oracle
from .surveys import fit_classes


def fit(data, n_classes):
    return HLCModel.latent_class(data.columns, n_classes).fit(data, GlobalSearchEM(seed=0, n_jobs=1, effort=0.5))


@pytest.mark.parametrize("seed", range(8))
def test_residuals_match_enumeration(seed):
    network = oracle.random_network(seed)
    data, weights = oracle.random_data(network, seed), np.arange(30) % 3
    assignments, probability = oracle.joint_table(network)
    residuals = analysis.bivariate_residuals(network, data, weights, weight_type="frequency")
    assert len(residuals) == data.shape[1] * (data.shape[1] - 1) // 2
    for pair in residuals.itertuples():
        columns = [pair.first, pair.second]
        probabilities = assignments.assign(p=probability).groupby(columns)["p"].sum()
        seen = data.assign(n=weights).groupby(columns)["n"].sum().reindex(probabilities.index, fill_value=0)
        chi2 = stats.chisquare(seen, seen.sum() * probabilities).statistic
        df = stats.chi2_contingency(probabilities.unstack()).dof
        expected = seen.sum(), chi2, chi2 / df if df else np.nan
        assert (pair.n, pair.chi2, pair.residual) == pytest.approx(expected, nan_ok=True, abs=1e-9)


def test_rough_p_of_one_class_is_the_more_cautious_of_the_two_tests_of_independence():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {name: rng.integers(card, size=60) for name, card in zip("abcde", [2, 3, 4, 2, 3], strict=True)}
    )
    for pair in analysis.bivariate_residuals(fit(data, 1), data).itertuples():
        table = pd.crosstab(data[pair.first], data[pair.second])
        tests = [
            stats.chi2_contingency(table, correction=False, lambda_=name) for name in ("pearson", "log-likelihood")
        ]
        assert pair.rough_p == pytest.approx(max(test.pvalue for test in tests))


@pytest.mark.parametrize(("gaps", "spread"), [(0.5, 0), (0.2, 0), (0, 0.7)])
def test_rough_p_is_about_uniform_under_a_true_model_with_gaps_or_sampling_weights(gaps, spread):
    rng = np.random.default_rng(0)
    data, weights = pd.DataFrame(rng.integers(3, size=(2000, 40))), rng.lognormal(0, spread, 2000)
    sample = {"sample_weight": weights, "weight_type": "sampling"}
    data = data.mask(rng.random(data.shape) < gaps)
    p_values = analysis.bivariate_residuals(fit_classes(data, data.columns, 1, weights), data, **sample)["rough_p"]
    assert stats.kstest(p_values, "uniform").statistic < 0.06  # about the 1% point for 780 pairs


def test_five_classes_do_not_explain_the_election(election):
    residuals = analysis.bivariate_residuals(fit(election, 5), election)
    assert (residuals["residual"] > 3.84).sum() == 25
    assert "25 of 66" in (advice := analysis.residual_advice(residuals))
    assert "LatentTreeSearch" in advice


def test_p_values_single_out_the_dependent_pair():
    cards = {f"x{number}": 2 + number % 2 for number in range(8)}
    rng = np.random.default_rng(1)
    data = oracle.with_random_cpds(HLCModel.latent_class(cards, 2), cards | {"Class": 2}, rng).simulate(800, seed=0)
    data["u"] = rng.integers(2, size=800)
    data["v"] = data["u"].where(rng.random(800) < 0.4, rng.integers(2, size=800))
    data = data.mask(rng.random(data.shape) < 0.1)
    model = fit(data, 2)
    residuals = analysis.bivariate_residuals(model, data, n_replicates=99, seed=0, n_jobs=1)
    assert residuals.loc[0, ["first", "second", "p_value"]].tolist() == ["u", "v", 0.01]
    assert 0.35 < residuals["p_value"][1:].mean() < 0.65
    assert "LatentTreeSearch" not in analysis.residual_advice(residuals[1:])
    threaded = analysis.bivariate_residuals(model, data, n_replicates=99, seed=0, n_jobs=2)
    pd.testing.assert_frame_equal(threaded, residuals)


@pytest.mark.parametrize(("chance", "gaps", "spread"), [(0.01, 0, 0), (0.5, 0.5, 0), (0.5, 0, 1)])
def test_rare_answers_gaps_and_sampling_weights_are_not_taken_for_misfit(chance, gaps, spread):
    """Independent columns fit one class, until one copies another."""
    rng = np.random.default_rng(0)
    answers, weights = pd.DataFrame(rng.random((1000, 40)) < chance).astype(float), rng.lognormal(0, spread, 1000)
    is_gap = rng.random(answers.shape) < gaps

    def advice(data):
        model = HLCModel.latent_class(data.columns, 1).fit(data, sample_weight=weights)
        return analysis.residual_advice(analysis.bivariate_residuals(model, data, weights, weight_type="sampling"))

    assert "Chance could explain" in advice(answers.mask(is_gap))
    answers[1] = answers[0].where(np.arange(1000) >= 100, answers[1])
    assert re.search(r"columns: 0 and 1[;.].*another latent", advice(answers.mask(is_gap)))


def test_columns_never_answered_together_have_no_residual():
    data = pd.DataFrame({"a": [0, 1, None, None], "b": [None, None, 0, 1]})
    residuals = analysis.bivariate_residuals(fit(data, 1), data, n_replicates=2, n_jobs=1)
    assert residuals.loc[0, ["residual", "p_value"]].isna().all()


@pytest.mark.parametrize("weight_type", ["frequency", "sampling"])
def test_replicates_keep_the_weight_of_each_pattern_of_gaps(weight_type, monkeypatch):
    monkeypatch.setattr(replicates, "_CELLS_PER_DRAW", 100)
    network = oracle.random_network(0)
    inputs = read_results(network, oracle.random_data(network, 0), np.arange(30) / 2, weight_type)

    def by_gaps(codes, weights):
        return pd.Series(weights).groupby(list(codes < 0)).sum()

    drawn, weights = replicates.simulate_like(inputs, np.random.default_rng(0))
    pd.testing.assert_series_equal(by_gaps(drawn.codes, weights), by_gaps(inputs.rows.codes, inputs.rows.weights))


def test_the_advice_heeds_the_bootstrap():
    pairs = pd.DataFrame({"first": list("abcdefghij"), "second": "z", "residual": 4.0, "rough_p": 0.2})
    assert "Chance could explain that, by a cautious test." in analysis.residual_advice(pairs)
    assert "Chance could explain that." in analysis.residual_advice(pairs.assign(p_value=0.2))
    assert "does not explain" in analysis.residual_advice(pairs.assign(p_value=0.01))


def test_quartiles_do_not_depend_on_the_scale_of_weights_that_land_on_one():
    rows = datasets.load("penguins")[datasets.items("penguins")].dropna()
    weights = np.resize([1, 3], len(rows))
    model = LatentTreeModel.latent_class(list(rows), 3, families="gaussian").fit(rows, sample_weight=weights)
    whole, tenths = (
        analysis.bivariate_residuals(model, rows, each, weight_type="sampling")["residual"]
        for each in (weights, weights / 10)
    )
    assert tenths.tolist() == pytest.approx(whole.tolist())
