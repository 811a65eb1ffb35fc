"""Covariates in one step and in two, and outcomes, for every kind of model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from pgm_hlc import LatentTreeModel, Sample, datasets, log_likelihood
from pgm_hlc.analysis import Results, covariate_effects, distal_outcomes, standard_errors
from pgm_hlc.core.pgmpy_io import write_cpds
from pgm_hlc.inference.likelihood import Likelihood
from pgm_hlc.optimize.climb import climb
from pgm_hlc.optimize.update import make_rule
from pgm_hlc.support.workers import Workers

from ..families.cases import FRAME, BruteForce, fitted
from .surveys import SEARCH, fitted_survey

pytestmark = pytest.mark.filterwarnings("ignore::pgm_hlc.LeftOutWarning")


def polished(model, data):
    inputs, workers = Results(model, data), Workers()
    likelihood = Likelihood.of(inputs.specification, *inputs.distinct[:2], workers)
    [estimate] = climb(likelihood, make_rule(likelihood)._replace(precision=1e-9), inputs.theta[None], workers)
    model = model.copy()
    model.cpds = write_cpds(replace(inputs.fit, theta=estimate.theta, provenances={}), list(model))
    return model


def test_one_step_effects_match_polca():
    """poLCA 1.6.0.1, whose errors come from the product of scores."""
    data = datasets.load("cheating")
    model = LatentTreeModel.latent_class(datasets.items("cheating"), 2, covariates="GPA").fit(data)
    effects = covariate_effects(model, data, method="score_product")
    assert (effects.n, effects.n_left_out) == (315, 4)
    assert effects.log_likelihood == pytest.approx(-429.638384, abs=0.01)
    assert_allclose(effects.coefficients["estimate"], [0.113429, -0.842484], atol=0.005)
    assert_allclose(effects.coefficients["se"], [0.509916, 0.281314], rtol=0.01)
    assert_allclose(effects.odds_ratios["odds_ratio"], np.exp([-0.842484]), rtol=0.005)
    assert effects.tests.loc["GPA", "statistic"] == pytest.approx((0.842484 / 0.281314) ** 2, rel=0.02)


@pytest.mark.parametrize(
    ("name", "node"),
    [
        ("transition", "Class1"),
        ("transition", "Class2"),
        ("covariates", "H"),
        ("multilevel", "Upper"),
        ("multilevel", "Class"),
        *(("direct effects", column) for column in "abc"),
    ],
)
def test_one_step_effects_are_the_models_own(name, node):
    model, at = fitted(name), FRAME.head(2)
    effects = covariate_effects(model, FRAME, **{"latent" if node in model.latents else "column": node})
    brute, parent = BruteForce(model), next(model.predecessors(node), None)
    shares = effects.predicted_shares(at)
    for index, row in zip(shares.index, shares.to_dict("records"), strict=True):
        wanted = brute.table(node, at.loc[index].to_dict() | row, row.get(parent))[row["class"]]
        assert row["estimate"] == pytest.approx(wanted)

    slopes = standard_errors(model, FRAME).query("kind == 'slope' and node == @node")
    found = effects.coefficients.loc[effects.odds_ratios.index]
    found = found.head(1) if node == "b" else found  # An ordinal item has one slope, for each step.
    assert_allclose(np.sort(found["se"]), np.sort(slopes["se"]), rtol=1e-5)
    assert effects.tests["df"].sum() == len(slopes)
    assert_allclose(np.diag(effects.covariance), effects.coefficients["se"] ** 2)


def test_a_fit_reports_its_direct_effects_too():
    model = LatentTreeModel.latent_class(list("abcd"), 2, covariates="age", direct_effects={"a": "sex"})
    effects = covariate_effects(model.fit(FRAME, SEARCH), FRAME)
    terms = effects.direct_effects["a"].coefficients.loc[1].index
    assert terms.tolist() == ["Intercept | Class=0", "Intercept | Class=1", "sex"]


@pytest.mark.parametrize(("name", "latent"), [("covariates", "G"), ("multilevel", "Upper")])
def test_a_second_step_on_the_models_own_covariates_finds_them_again(name, latent):
    model = polished(fitted(name), FRAME)
    one = covariate_effects(model, FRAME, latent=latent)
    two = covariate_effects(model, FRAME, latent=latent, covariates=model.declarations.covariates[latent])
    assert_allclose(two.coefficients["estimate"], one.coefficients["estimate"], atol=1e-3)
    assert two.log_likelihood == pytest.approx(log_likelihood(model, FRAME), abs=1e-4)


def test_a_formula_is_its_columns():
    model, data = fitted_survey("election", 3)
    by_formula = covariate_effects(model, data, covariates="PARTY * C(GENDER) + log(AGE)")
    women = data["GENDER"].astype(float) - 1
    columns = pd.DataFrame({0: data["PARTY"], 1: women, 2: np.log(data["AGE"]), 3: data["PARTY"] * women})
    by_columns = covariate_effects(model, data.join(columns), covariates=list(columns))
    assert_allclose(by_formula.coefficients, by_columns.coefficients, atol=1e-5)
    assert by_formula.tests.index.tolist() == ["PARTY", "C(GENDER)", "log(AGE)", "PARTY:C(GENDER)"]
    assert by_columns.tests.index.tolist() == [0, 1, 2, 3]
    assert len(by_columns.predicted_shares(columns.head(1))) == 3


@pytest.mark.parametrize(
    ("name", "latent"),
    [
        ("dependent", "Class"),
        ("group", "Class"),
        ("tied", "Class2"),
        ("transition", "Class2"),
        ("correlated", "Class"),
        ("direct effects", "Class"),
        ("multilevel", "Class"),
        ("multilevel", "Upper"),
    ],
)
def test_design_errors_allow_for_the_first_step(name, latent):
    """Each of three clusters' influence, found by adding and removing a copy of it and redoing both steps."""
    rng, n_copies = np.random.default_rng(0), 16
    frame = FRAME.assign(psu=FRAME["school"] % 3, u=rng.normal(size=400), v=FRAME["f"] + rng.normal(size=400))
    if latent == "Upper":  # Small clusters leave their class uncertain, so that the first step matters.
        frame["school"] += 40 * (frame.index % 3)
        frame[["u", "v"]] = frame.groupby("school")[["u", "v"]].transform("mean")

    def both_steps(counts):
        parts = [
            part.assign(school=part["school"] + 120 * copy)
            for psu, part in frame.groupby("psu")
            for copy in range(counts[psu])
        ]
        sample = Sample(pd.concat(parts, ignore_index=True), clusters="psu")
        model = polished(fitted(name), sample)
        tables = [
            covariate_effects(model, sample, covariates="u", latent=latent).coefficients,
            distal_outcomes(model, sample, outcomes="v", latent=latent).estimates,
            distal_outcomes(model, sample, outcomes="v", covariates="u", latent=latent).contrasts,
        ]
        return pd.concat(each[["estimate", "se"]] for each in tables).to_numpy().T

    steps = np.eye(3, dtype=int)
    influence = np.array([both_steps(n_copies + step)[0] - both_steps(n_copies - step)[0] for step in steps])
    wanted = np.sqrt(3 / 2 * np.square(influence * n_copies / 2).sum(axis=0))
    assert_allclose(both_steps([n_copies] * 3)[1], wanted, rtol=0.03)


def test_outcomes_recover_the_truth_under_groups_and_confounding():
    """The group changes the class sizes, an item and the outcome. So does `u`, but for the item."""
    rng, n = np.random.default_rng(0), 30_000
    group, u = rng.integers(2, size=n), rng.normal(size=n)
    state = rng.random(n) < expit(2 * group - 1.5 + u)
    data = pd.DataFrame({name: rng.random(n) < 0.2 + 0.5 * state + 0.2 * group * (name == "a") for name in "abcd"})
    data = data.assign(g=group, u=u, v=state + 2 * u + rng.normal(size=n), w=state + 3 * group * (1 + state))
    model = LatentTreeModel.latent_class(list("abcd"), 2, group="g", varying=["a"]).fit(data, SEARCH)

    raw = distal_outcomes(model, data, outcomes=["v", "w"])
    truth = data.groupby(state)[["v", "w"]].mean().to_numpy().T.ravel()
    assert (abs(raw.estimates["estimate"] - truth) < 3 * raw.estimates["se"]).all()
    assert_allclose(np.diag(raw.covariance), raw.estimates["se"] ** 2)
    assert_allclose(raw.contrasts["p_value"], raw.tests["p_value"])
    adjusted = distal_outcomes(model, data, outcomes="v", covariates="u").contrasts.iloc[0]
    assert adjusted[["class", "versus"]].tolist() == [1, 0]
    assert abs(adjusted["estimate"] - 1) < 3 * adjusted["se"] < 0.1
    effects = covariate_effects(model, data, covariates="u").coefficients.loc[1]
    assert effects.index.tolist() == ["Intercept", "u", "g[1]"]
    assert (abs(effects["estimate"] - [-1.5, 1, 2]) < 3 * effects["se"]).all()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("categorical", {}, "fitted with no covariates"),
        ("transition", {}, "Choose one with latent"),
        ("direct effects", {}, "Choose one with column"),
        ("direct effects", {"column": "d"}, "one with direct effects: 'a', 'b', 'c'"),
        ("categorical", {"covariates": "age", "method": "bootstrap"}, "one-step fit"),
        ("categorical", {"covariates": "age + log(a)"}, "defined by"),
        ("multilevel", {"covariates": "sex", "latent": "Upper"}, "same for all rows of a cluster"),
    ],
)
def test_unclear_requests_are_explained(name, options, message):
    with pytest.raises(ValueError, match=message):
        covariate_effects(fitted(name), FRAME, **options)
