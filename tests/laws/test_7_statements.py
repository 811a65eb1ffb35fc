"""Law 7. Every sentence about a model comes from its fit, and not from what was asked for."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgm_hlc import analysis, n_parameters
from pgm_hlc_adapters.report import methods_paragraph

from .checks import for_draws, listening
from .enumeration import enumerate_fit


def share_tolerance(draw):
    """A multilevel model's shares differ slightly with whether each row's own answers are counted."""
    return 0.02 if draw.has("nested_in") else 1e-6


@for_draws()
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
        "Poisson": draw.has("poisson"),
        "held equal": draw.has("tied"),
        "dependence that is the same in all classes": draw.has("dependent"),
        "dependence that differs by class": draw.has("joint"),
        "2 groups": draw.has("group"),
        "multinomial logit": draw.has("covariates"),
        "direct effects on": draw.has("direct_effects"),
        "direct effects in each class": draw.has("direct_effects_by_class"),
        "nested in": draw.has("nested_in"),
        "prior": draw.has("prior"),
        "k1 were fixed": draw.has("fixed"),
        "frequency weights": draw.weight_type == "frequency",
        "Sampling weights": draw.weight_type == "sampling",
        "4 strata": draw.choices["weights"] == "design",
    }
    if draw.has("gaussian") and draw.choices["dependent"] != "gaussians":
        variances = draw.model.parameters().query("kind == 'variance'")
        do_differ = variances["estimate"].iloc[0] != variances["estimate"].iloc[1]  # the first two classes
        is_true |= {"a variance for each class": do_differ, "one variance for all classes": not do_differ}
        paragraph = paragraph.replace("a covariance matrix in each class", "a variance for each class")
        paragraph = paragraph.replace("one covariance matrix for all classes", "one variance for all classes")
    assert {words: words in paragraph for words in is_true} == is_true


@for_draws(lambda draw: "varying" in draw.blueprint.keywords)
def test_the_methods_name_every_column_that_differs_by_group(draw):
    table = draw.model.parameters()
    differing = set(table["node"][table["group"].notna()]) & set(draw.blueprint.columns)
    sentence = next(each for each in methods_paragraph(draw.model).split(". ") if "groups of g" in each)
    assert set(re.findall(r"\w+", sentence)) & set(draw.blueprint.columns) == differing
