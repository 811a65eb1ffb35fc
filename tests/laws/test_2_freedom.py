"""Law 2. Freeing a parameter never lowers the maximum.

The count of parameters is the Jacobian's rank, or the fit says that it is not.
"""

import re

import numpy as np
import pandas as pd

from pgm_hlc import GlobalSearchEM, MultipleRestartEM, SpecificationWarning, TreeEM, log_likelihood, n_parameters

from .checks import for_draws, listening, unless_refused
from .enumeration import enumerate_fit


def nested_curves(own):
    """Yield the same as `nested_pairs`, for the settings of a growth curve."""
    growth = own.growth
    yield "degree", own, own.with_curve(degree=growth.degree + 1)
    if growth.random_effects:
        fewer = growth.random_effects - 1
        is_by_class = growth.covariance_by_class and fewer > 0
        yield "random effects", own.with_curve(random_effects=fewer, covariance_by_class=is_by_class), own
    for name in ("covariance_by_class", "residuals_by_class", "slopes_by_class"):
        if getattr(growth, name):
            yield name, own.with_curve(**{name: False}), own
    if growth.equal_residuals:
        yield "equal residuals", own, own.with_curve(equal_residuals=False)
    if growth.growth_covariates:
        yield "growth covariates", own.with_curve(growth_covariates=None, slopes_by_class=False), own
    elif not growth.random_effects and not own.time_columns:
        varying = [node for each in own.keywords.get("varying", []) for node in own.bound_to(each)]
        yield "curve", own, own.changed(growth=None, varying=varying)


def nested_pairs(draw, own):
    """Yield the name of a constraint, a blueprint with it and one without it. One of the two is `own`."""
    keywords = own.keywords
    families = keywords.get("families", {})
    if draw.has("ordinal"):
        kept = {node: each for node, each in families.items() if each != "ordinal" or node in own.curve_waves}
        yield "ordinal", own, own.changed(families=kept)
    if draw.choices["gaussian"] == "equal variances":
        yield "equal variances", own, own.with_gaussians(equal_variances=False)
    if draw.has("growth"):
        yield from nested_curves(own)
    if draw.has("tied"):
        untied = own.changed(
            tied=None, varying=[node for each in keywords.get("varying", []) for node in own.bound_to(each)]
        )
        yield "tied", own, untied
    if draw.has("dependent"):
        yield "dependent", own.changed(dependent=None), own
        yield (
            "dependent or joint",
            own,
            own.changed(dependent=None, joint=keywords["dependent"] + keywords.get("joint", [])),
        )
    if draw.has("group"):
        yield "group", own.changed(group=None, varying=None), own
    for name in ("joint", "varying", "covariates", "direct_effects", "direct_effects_by_class"):
        if name in keywords:
            yield name, own.changed(**{name: None}), own
    if "direct_effects" in keywords:
        by_class = keywords["direct_effects"] | keywords.get("direct_effects_by_class", {})
        yield "slopes by class", own, own.changed(direct_effects=None, direct_effects_by_class=by_class)


@for_draws(lambda draw: any(nested_pairs(draw, draw.blueprint)), at_most=3, smallest=True)
def test_freeing_parameters_never_lowers_the_maximum(draw):
    sample = draw.sample(draw.used)
    search = MultipleRestartEM(TreeEM(), n_starts=4, initial_steps=15, seed=0, n_jobs=1)
    blueprint = draw.blueprint.with_gaussians(prior_rows=0)  # Under a prior it is not the likelihood that is highest.
    own = blueprint.build().fit(sample, search)
    for name, *blueprints in nested_pairs(draw, blueprint):
        smaller, larger = (own if each is blueprint else each.build().fit(sample, search) for each in blueprints)
        assert n_parameters(smaller) < n_parameters(larger), name
        if log_likelihood(larger, sample) < log_likelihood(smaller, sample):  # A few starts may miss the maximum.
            larger.fit(sample, GlobalSearchEM(n_jobs=1))
        assert log_likelihood(larger, sample) > log_likelihood(smaller, sample) - 0.01, name


@for_draws(lambda draw: draw.has("covariates") and not draw.has("prior", "prior_rows"), at_most=1, smallest=True)
def test_one_wild_covariate_does_not_hold_the_fit_down(draw):
    """The wild row's one answer is typical of high values, so the draw's fit is nearly the best with it too."""
    wild = draw.used.head(1).assign(**dict.fromkeys(draw.blueprint.columns, np.nan), x=99999)
    wild["b1"] = draw.used.nlargest(40, "x")["b1"].mode()[0]
    sample = draw.sample(pd.concat([draw.used, wild], ignore_index=True))
    search = MultipleRestartEM(draw.em(tol=None, max_iter=500), n_starts=4, initial_steps=15, seed=0, n_jobs=1)
    model = draw.blueprint.build().fit(sample, search)
    least = log_likelihood(draw.model, sample) - 0.1
    if log_likelihood(model, sample) < least:  # A few starts may miss the maximum.
        model.fit(sample, GlobalSearchEM(draw.em(tol=None), n_jobs=1))
    assert log_likelihood(model, sample) > least


def shuffled_answers(draw, rows):
    """Shuffle each column's answers. The gaps stay, and rare combinations of answers then occur too."""
    rng = draw.rng()
    rows = rows.copy()
    for column in draw.blueprint.columns:
        is_answered = rows[column].notna()
        rows.loc[is_answered, column] = rng.permutation(rows[column].dropna().to_numpy())
    return rows


@for_draws(at_most=8)
def test_the_count_of_parameters_is_the_rank(draw):
    rank = enumerate_fit(draw, rows=shuffled_answers(draw, draw.used)).rank(draw.fixed)
    if rank < n_parameters(draw.model):  # Some combination of answers may occur in no row.
        more = pd.concat([draw.used] * 8, ignore_index=True)
        rank = enumerate_fit(draw, rows=shuffled_answers(draw, more)).rank(draw.fixed)
    assert n_parameters(draw.model) == rank


@for_draws(lambda draw: "varying" in draw.blueprint.keywords, at_most=2)
def test_a_group_has_no_parameters_for_a_column_that_it_never_answered(draw):
    column = draw.blueprint.keywords["varying"][0]
    rows = draw.used.copy()
    rows.loc[rows["g"] == "west", draw.blueprint.bound_to(column)] = np.nan
    if model := unless_refused(lambda: draw.fit(rows), naming="west"):
        assert n_parameters(model) == enumerate_fit(draw, rows=shuffled_answers(draw, rows)).rank(draw.fixed)


@for_draws(lambda draw: not draw.has("covariates"))
def test_a_fit_says_when_it_has_more_parameters_than_its_rank(draw):
    """Two items have at most eight degrees of freedom in a group, which five classes exceed."""
    blueprint = draw.blueprint.flattened(["a1", "d1" if "d1" in draw.blueprint.columns else "b1"], 5)
    with listening() as caught:
        model = blueprint.build().fit(draw.sample(draw.used), TreeEM(seed=0))
    rank = enumerate_fit(draw, model, blueprint=blueprint).rank()
    said = [
        each for each in caught if each.category is SpecificationWarning and re.search("identif", str(each.message))
    ]
    assert n_parameters(model) == rank or said, f"{n_parameters(model)} parameters have the rank {rank}"
