"""Law 7. Every sentence about a model comes from its fit, and not from what was asked for."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgm_hlc import analysis, n_parameters
from pgm_hlc_adapters.report import methods_paragraph

from .checks import for_draws, listening
from .draw import PRIOR_ROWS
from .enumeration import ItemWaveFactor, NumberFactor, enumerate_fit


def share_tolerance(draw):
    """A multilevel model's shares differ slightly with whether each row's own answers are counted."""
    return 0.02 if draw.has("nested_in") else 1e-6


@for_draws(at_most=12)
def test_class_sizes_are_shares_of_the_fitted_people(draw):
    oracle = enumerate_fit(draw)
    described = draw.model.describe()["share"]
    for latent in draw.blueprint.row_latents:
        expected = oracle.class_sizes(latent)
        with_rows = analysis.class_sizes(draw.model, draw.sample(), latent=latent)
        for shares in (analysis.class_sizes(draw.model, latent=latent)["share"], with_rows["share"], described[latent]):
            assert_allclose(shares, expected, atol=share_tolerance(draw), err_msg=latent)
        assert_allclose(with_rows["expected"], oracle.weights @ oracle.margin(oracle.posterior, latent), rtol=1e-6)


@for_draws()
def test_profiles_are_averages_over_the_people_in_a_class(draw):
    """This holds for the items of other latents too, which share covariates and groups with the class."""
    oracle = enumerate_fit(draw)
    column = f"c{len(draw.blueprint.row_latents)}"
    factor = oracle.factors[column]
    answers = np.exp(factor.values)[:, oracle.paths[factor.parent]]
    for latent in draw.blueprint.row_latents:
        counts = oracle.margin(np.einsum("r,rp,rps->sp", oracle.weights, oracle.prior, answers), latent)
        profiles = analysis.class_profiles(draw.model, latent=latent, columns=[column])
        assert_allclose(profiles, counts / counts.sum(axis=0), atol=share_tolerance(draw), err_msg=latent)


@for_draws(lambda draw: draw.has("gaussian", "poisson", "growth"))
def test_profiles_of_numbers_and_waves_are_averages_over_covariates_and_times(draw):
    oracle = enumerate_fit(draw)
    people = oracle.weights[:, None] * oracle.prior
    for latent in draw.blueprint.row_latents:
        profiles = analysis.class_profiles(draw.model, latent=latent, columns=draw.blueprint.columns)
        sizes = oracle.margin(people.sum(axis=0), latent)
        for factor in oracle.factors.values():
            for column in factor.members if isinstance(factor, NumberFactor) else []:
                means, variances = (each[:, oracle.paths[factor.parent]] for each in factor.moments(column))
                sums = [(people * each).sum(axis=0) for each in (means, means**2 + variances)]
                mean, square = oracle.margin(np.array(sums), latent) / sizes
                expected = [mean, np.sqrt(square - mean**2)]
                tolerance = share_tolerance(draw) * np.ptp(means)
                assert_allclose(profiles.loc[column], expected, atol=tolerance, err_msg=f"{column} in {latent}")
            if isinstance(factor, ItemWaveFactor):
                answers = np.exp(factor.values)[:, oracle.paths[factor.parent]]
                expected = oracle.margin(np.einsum("rp,rps->sp", people, answers), latent) / sizes
                assert_allclose(profiles.loc[factor.node], expected, atol=share_tolerance(draw), err_msg=factor.node)


@for_draws(lambda draw: draw.has("covariates"), at_most=1)
def test_a_class_that_has_rows_is_not_called_empty(draw):
    """The smallest class lies far out along the covariate, and so is all but impossible at the covariate's mean."""
    n_classes = draw.choices["n_classes"]
    is_inside = draw.model.classify(draw.sample(draw.used))["Class1"] == n_classes - 1
    rows = draw.used[~is_inside | (is_inside.cumsum() <= 40)]
    rows = rows.assign(x=draw.rng().normal(size=len(rows)) + 4 * is_inside[rows.index])
    with listening() as caught:
        model = draw.fit(rows)
    sizes = analysis.class_sizes(model, draw.sample(rows), latent="Class1")
    if sizes["expected"].min() > 10:
        assert not [each.message for each in caught if re.search("empty.*Class1|Class1.*empty", str(each.message))]
        assert_allclose(sizes["share"], sizes["expected"] / sizes["expected"].sum(), atol=0.03)


@for_draws(lambda draw: draw.has("group") and not draw.blueprint.formulas)
def test_simulated_groups_follow_the_evidence(draw):
    """Some rows are dropped, so that the answer 1 to a1 points to the east."""
    agrees = (draw.used["a1"] == 1) == (draw.used["g"] == "east")
    rows = draw.used[agrees | (draw.used["stratum"] < 2)]
    model = draw.fit(rows)
    answers = rows.assign(**dict.fromkeys(draw.blueprint.columns, np.nan) | {"a1": 1.0})
    weights = answers["w"] * np.exp(enumerate_fit(draw, model, answers).log_joint()).sum(axis=1)
    expected = weights[answers["g"] == "east"].sum() / weights.sum()
    drawn = model.simulate(20_000, evidence={"a1": 1.0}, seed=0)
    assert (drawn["g"] == "east").mean() == pytest.approx(expected, abs=0.016)  # 4.5 standard errors


@for_draws()
def test_the_record_and_the_methods_count_the_rows(draw):
    frame = draw.frame
    left_out = {
        "with no answer": frame[draw.blueprint.columns].isna().all(axis=1).sum(),
        "of weight 0": (frame["w"] == 0).sum(),
        "that lacked": frame[draw.blueprint.given].isna().any(axis=1).sum(),
    }
    record = draw.model.fit_record
    assert [record.n_blank, record.n_zero_weight, record.n_incomplete] == list(left_out.values())
    assert record.n_rows == len(draw.used)
    assert record.n == pytest.approx(draw.weights(draw.used).sum())
    paragraph = methods_paragraph(draw.model)
    assert f"used {len(draw.used)} rows" in paragraph
    for reason, count in left_out.items():
        assert f"{count} {reason}" in paragraph if count else reason not in paragraph


@for_draws()
def test_the_methods_describe_what_was_estimated(draw):
    paragraph = methods_paragraph(draw.model)
    assert f"has {n_parameters(draw.model)} free parameters" in paragraph
    assert f"{len(draw.blueprint.columns)} indicators" in paragraph
    is_true = {
        "ordinal": draw.has("ordinal"),
        "Poisson": draw.blueprint.columns_of("poisson") != [],
        "held equal": draw.has("tied"),
        "dependence that is the same in all classes": draw.has("dependent"),
        "dependence that differs by class": draw.has("joint"),
        "2 groups": draw.has("group"),
        "multinomial logit": draw.has("covariates"),
        "direct effects on": "direct_effects" in draw.blueprint.keywords,
        "direct effects in each class": "direct_effects_by_class" in draw.blueprint.keywords,
        "by a linear regression": draw.has("regression") and draw.has("gaussian"),
        "by a log-linear regression": draw.has("regression") and draw.has("poisson"),
        "growth curve": draw.has("growth"),
        "nested in": draw.has("nested_in"),
        "prior": draw.has("prior", "prior_rows"),
        "pseudo-counts": draw.has("prior"),
        f"added {PRIOR_ROWS} rows to each class": draw.has("prior_rows"),
        "k1 were fixed": draw.has("fixed"),
        "frequency weights": draw.weight_type == "frequency",
        "Sampling weights": draw.weight_type == "sampling",
        "4 strata": draw.choices["weights"] == "design",
    }
    if draw.has("gaussian"):
        variances = draw.model.parameters().query("kind == 'variance'")
        variances = variances[[node in draw.blueprint.columns and node[0] == "u" for node in variances["node"]]]
        do_differ = variances["estimate"].iloc[0] != variances["estimate"].iloc[1]  # the first two classes
        is_true |= {
            "a variance for each class": do_differ,
            "a variance for each indicator that all classes shared": not do_differ,
        }
    assert {words: words in paragraph for words in is_true} == is_true


@for_draws(lambda draw: draw.has("growth"))
def test_the_methods_describe_the_curve_that_was_estimated(draw):
    blueprint = draw.blueprint
    waves = blueprint.curve_waves
    table = draw.model.parameters()
    of_curve = table[[node == waves for node in table["node"]]]
    variances = of_curve[of_curve["kind"] == "variance"]
    slopes = of_curve[of_curve["kind"] == "slope"]
    residuals = table[table["node"].isin(waves) & (table["kind"] == "variance")]

    def sharing(estimates):
        return "which all classes shared" if estimates.iloc[0] == estimates.iloc[1] else "which differed by class"

    factors = set(of_curve["state"])
    is_true = {
        "a linear growth curve": "quadratic" not in factors,
        "a quadratic growth curve": "quadratic" in factors,
        "at the times 1, 2, 3 and 5": not draw.has("individual_times"),
        "each row's own times": draw.has("individual_times"),
        "logarithm of their rate": blueprint.family(waves[0]) == "poisson",
        "The waves were binary": blueprint.family(waves[0]) == "categorical",
        "one step up the scale": "offset" in set(of_curve["kind"]),
        "no random effects": variances.empty,
        "The intercept factor had": set(variances["state"]) == {"intercept"},
        "The intercept and linear factors had": set(variances["state"]) == {"intercept", "linear"},
        "acted on every growth factor": not slopes.empty,
        "slopes for each class": slopes["parent_state"].notna().any(),
        "Each group had its own values": draw.has("group") and of_curve["group"].notna().any(),
    }
    paragraph = methods_paragraph(draw.model)
    assert {words: words in paragraph for words in is_true} == is_true
    if not variances.empty:
        assert re.search(f"random effect[^.]*{sharing(variances['estimate'])}", paragraph)
    if not residuals.empty:
        first_of_each = residuals.drop_duplicates("node")["estimate"]
        by_wave = "one variance for all waves" if first_of_each.nunique() == 1 else "a variance for each wave"
        assert f"{by_wave}, {sharing(residuals['estimate'])}" in paragraph


@for_draws(lambda draw: "varying" in draw.blueprint.keywords)
def test_the_methods_name_every_column_that_differs_by_group(draw):
    table = draw.model.parameters()
    nodes = set(table["node"][table["group"].notna()])
    differing = nodes & set(draw.blueprint.columns)
    if draw.blueprint.curve_waves in nodes:
        differing |= set(draw.blueprint.curve_waves)
    sentence = next(each for each in methods_paragraph(draw.model).split(". ") if "groups of g" in each)
    assert set(re.findall(r"\w+", sentence)) & set(draw.blueprint.columns) == differing
