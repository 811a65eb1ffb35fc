import itertools

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import TabularCPD
from scipy import stats

from pgm_hlc import LatentTreeModel, Sample, TreeEM, analysis, log_likelihood
from pgm_hlc.analysis import bootstrap_lr_test, fit_statistics, invariance, likelihood_ratio_test

from .kinds import ITEMS, WAVES, declare, fit, fitted, survey


@pytest.mark.parametrize(
    ("smaller", "larger", "df"),
    [
        ("ordinal", "plain", 4),
        ("tied", "plain", 4),
        ("plain", "dependent", 4),
        ("dependent", "joint", 4),
        ("plain", "invariant", 1),
        ("invariant", "partial", 4),
        ("covariates", "more covariates", 1),
        ("covariates", "direct", 2),
        ("direct", "direct by class", 2),
        ("equal variances", "gaussian", 2),
        ("equal variances", "shared covariance", 1),
    ],
)
def test_nested_models_get_the_chi_square_test(smaller, larger, df):
    smaller, larger, data = fitted(smaller), fitted(larger), survey()
    ratio = 2 * (log_likelihood(larger, data) - log_likelihood(smaller, data))
    test = likelihood_ratio_test(smaller, larger, data)
    assert (test.statistic, test.df, test.p_value) == pytest.approx((ratio, df, stats.chi2.sf(ratio, df)))


@pytest.mark.parametrize(
    ("smaller", "larger", "message"),
    [
        (("plain", 1), ("plain", 2), "number of classes.*bootstrap_lr_test"),
        (("plain", 2), ("multilevel", 2), "bootstrap_lr_test"),
        (("plain", 2), ("tied", 2), "simpler model first"),
        (("covariates", 2), ("other covariates", 2), "do not include"),
        (("covariates", 2), ("partial", 2), "only smaller has covariates"),
        (("invariant", 2), ("dependent", 2), "only smaller has the group"),
        (("dependent", 2), ("partial", 2), "depend on each other"),
        (("shared covariance", 2), ("gaussian", 2), "depend on each other"),
        (("plain", 2), ("poisson", 2), "same columns"),
    ],
)
def test_other_pairs_are_refused(smaller, larger, message):
    with pytest.raises(ValueError, match=message):
        likelihood_ratio_test(fitted(*smaller), fitted(*larger), survey())


@pytest.mark.parametrize(
    ("constraint", "message"), [({"families": "ordinal"}, "order"), ({"tied": [("c", "d")]}, "ties")]
)
def test_a_constraint_that_only_the_larger_has_is_refused(constraint, message):
    larger = fit(LatentTreeModel.latent_class(ITEMS, 2, group="g", varying=ITEMS, **constraint), survey())
    with pytest.raises(ValueError, match=f"only larger.*{message}"):
        likelihood_ratio_test(fitted("plain"), larger, survey())


@pytest.mark.filterwarnings("ignore:Left out")
def test_models_of_different_rows_are_refused():
    data = survey().assign(x=lambda d: d["x"].mask(d.index < 5))
    with pytest.raises(ValueError, match="different rows, because of gaps in 'x'"):
        likelihood_ratio_test(fitted("plain"), fit(declare("covariates"), data), data)


def test_a_fixed_table_is_tested_and_scaled_by_its_design_effect():
    data = survey().assign(yes=lambda d: d["y"] > 1)
    sample, share = Sample(data, clusters="school"), data["yes"].mean()
    half = TabularCPD("yes", 2, [[0.5], [0.5]], ["Class"], [1], {"yes": [False, True], "Class": [0]})
    smaller = LatentTreeModel.latent_class(["yes"], 1).fit(sample, TreeEM(init_cpds={"yes": half}, fixed=["yes"]))
    test = likelihood_ratio_test(smaller, fit(LatentTreeModel.latent_class(["yes"], 1), sample), sample)
    effect = 12 * (data["yes"] - share).groupby(data["school"]).sum().var() / (600 * share * (1 - share))
    statistic = stats.power_divergence(data["yes"].value_counts(), lambda_=0).statistic / effect
    assert (test.scale, test.statistic) == pytest.approx((effect, statistic), rel=1e-5)
    assert test.p_value == pytest.approx(stats.f.sf(statistic, 1, 11), rel=1e-4)


def test_only_the_constraints_own_design_effect_counts():
    """`y` is strongly clustered in schools, but its difference between two random groups is not."""
    data = survey().assign(y=lambda d: d["y"] + 3 * (d["school"] % 3) > 4)
    sample = Sample(data, clusters="school")
    pooled, free = (
        fit(LatentTreeModel.latent_class(["y"], 1, **k), sample) for k in ({}, {"group": "g", "varying": ["y"]})
    )
    groups = data.groupby("g")["y"]
    terms = (data["y"] - groups.transform("mean")) / groups.transform("size") * np.where(data["g"] == "p", 1, -1)
    effect = 12 * terms.groupby(data["school"]).sum().var() / (terms**2).sum()
    assert likelihood_ratio_test(pooled, free, sample).scale == pytest.approx(effect, rel=0.02)


@pytest.mark.filterwarnings("ignore:Left out")
def test_invariance_finds_the_item_that_varies_by_group():
    data = survey().assign(c=lambda d: d["c"].mask(d["g"] == "q", d["c"].replace({0: 1, 1: 0})))
    data = data.assign(g=data["g"].mask(data.index < 9))
    found = invariance(fit(declare("invariant"), data), data)
    assert found.fits["n_parameters"].to_dict() == {"pooled": 17, "invariant": 18, "free": 34}
    assert (found.fits["n"] == 591).all()
    assert found.items.index[found.items["p_adjusted"] < 0.01].tolist() == ["c"] == found.items.index[:1].tolist()
    partial = fit(LatentTreeModel.latent_class(ITEMS, 2, group="g", varying=["c"]), data)
    again = invariance(partial, data)
    assert again.fits.loc["partial", "statistic"] == pytest.approx(found.items.loc["c", "statistic"], abs=0.01)
    assert sorted(again.items.index) == ["a", "b", "d"]


def test_invariance_finds_the_question_that_changes_between_waves():
    data = survey().assign(d=lambda d: d["d"].replace({0: 1, 1: 0}))
    found = invariance(fit(LatentTreeModel.latent_transition(WAVES, 2), data), data)
    assert found.fits["n_parameters"].to_dict() == {"invariant": 11, "free": 19}
    assert found.items.index.tolist() == [("b", "d"), ("a", "c")]
    with pytest.raises(ValueError, match="needs a model with a group"):
        invariance(fitted("plain"), data)


@pytest.mark.parametrize(
    ("smaller", "larger"),
    [(("plain", 2), ("covariates", 2)), (("plain", 2), ("multilevel", 2)), (("gaussian", 1), ("gaussian", 2))],
)
def test_the_bootstrap_takes_general_models(smaller, larger):
    test = bootstrap_lr_test(fitted(*smaller), fitted(*larger), survey(), n_replicates=4, n_starts=8)
    assert test.refitted_statistic == pytest.approx(test.statistic, abs=0.1)
    assert ((test.replicates > -0.1) & (test.replicates < test.statistic / 2)).all()


def test_the_bootstrap_refuses_a_design():
    with pytest.raises(ValueError, match="assumes independent rows"):
        bootstrap_lr_test(fitted("tied"), fitted("plain"), Sample(survey(), strata="region"))


def test_g2_with_gaps_is_against_the_saturated_fit():
    data, model = survey()[ITEMS], fitted("plain")
    cells = np.array(list(itertools.product(range(3), repeat=4)))
    agrees = ((data.to_numpy()[:, None] == cells) | data.isna().to_numpy()[:, None]).all(axis=2).astype(float)
    saturated = np.full(81, 1 / 81)
    for _ in range(2000):
        saturated *= (agrees.T / (agrees @ saturated)).mean(axis=1)
    expected = np.exp([log_likelihood(model, pd.DataFrame([cell], columns=ITEMS)) for cell in cells])
    n_alike, n_same_gaps = (each.groupby(ITEMS, dropna=False)["a"].transform("size") for each in (data, data.isna()))
    chi2, chi2_of_gaps = ((n_alike / n_same_gaps / (agrees @ table)).sum() - 600 for table in (expected, saturated))
    g2 = 2 * np.log(agrees @ saturated / (agrees @ expected)).sum()
    assert fit_statistics(model, data)[["g2", "chi2", "df"]].tolist() == pytest.approx(
        [g2, chi2 - chi2_of_gaps, 63], abs=0.02
    )


def test_a_chi2_that_gaps_make_negative_is_withheld():
    """The one row with a gap is too rare for the saturated model, which takes 23 off the 6 of the complete rows."""
    complete = [(a, b, c) for a, b, c in itertools.product([0, 1], repeat=3) if not a & b]
    data = pd.DataFrame([*complete * 5, (1, 1, None)], columns=list("abc"))
    found = fit_statistics(LatentTreeModel.latent_class(list("abc"), 1).fit(data), data)
    assert found["g2"] == pytest.approx(stats.chi2_contingency([[10, 10], [10, 1]], False, "log-likelihood")[0])
    assert np.isnan(found["chi2"])


def test_columns_that_are_never_answered_together_cost_degrees_of_freedom():
    data = survey()[ITEMS].assign(a=lambda d: d["a"].mask(d["b"].notna()))
    assert fit_statistics(fitted("plain"), data)["df"] == 2 * 26 - 8 - 17


def test_g2_of_groups_is_their_sum():
    model, data = fitted("partial"), survey()
    total, parts = (
        fit_statistics(model, data),
        [fit_statistics(model.to_network({"g": g}), own) for g, own in data.groupby("g")],
    )
    assert total[["g2", "chi2"]].tolist() == pytest.approx(sum(parts)[["g2", "chi2"]].tolist())
    assert total["df"] == 2 * 80 - 22


@pytest.mark.parametrize("kind", ["covariates", "gaussian", "multilevel"])
def test_other_models_have_no_table_of_patterns(kind):
    statistics = analysis.fit_statistics(fitted(kind), survey())
    assert statistics.index[statistics.isna()].tolist() == ["g2", "chi2", "df"]
    if kind == "multilevel":
        assert statistics["bic"] - statistics["bic_clusters"] == pytest.approx(19 * np.log(600 / 12))
