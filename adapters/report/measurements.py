"""The sentences of the methods paragraph on covariances, regressions, growth curves and priors on variances."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator

from pgm_hlc import Growth
from pgm_hlc.core.assumptions import Assumptions
from pgm_hlc.support.wording import in_words

_SHAPES = ("a constant", "a linear", "a quadratic", "a cubic")


def describe_curve(assumed: Assumptions, growth: Growth) -> Iterator[str]:
    schema = assumed.schema
    first = growth.waves[0]
    shape = f"a polynomial growth curve of degree {growth.degree}"
    if growth.degree < len(_SHAPES):
        shape = f"{_SHAPES[growth.degree]} growth curve"
    of_latent = f" of {schema.parents[first]}" * (len(schema.latents) > 1)
    if growth.time_columns:
        times = f"each row's own times ({in_words(growth.time_columns)})"
    else:
        times = f"the times {in_words((f'{time:.10g}' for time in map(float, growth.times)), len(growth.times))}"
    yield f"The waves {in_words(growth.waves)} followed {shape} in each class{of_latent}, at {times}."
    if first in assumed.normal:
        yield f"Their residuals were normal and independent, with {_name_residual_variances(assumed, growth)}."
    else:
        yield describe_link(assumed, growth)
    yield _describe_random_effects(assumed, growth)
    if growth.growth_covariates is not None:
        slopes = "slopes for each class" if assumed.has_slopes_by_class(first) else "the same slopes in all classes"
        yield f"Covariates ({schema.designs[first].formula}) acted on every growth factor, with {slopes}."
    if assumed.has_block_for_each_group(first):
        yield "Each group had its own values of all these parameters."


def describe_link(assumed: Assumptions, growth: Growth) -> str:
    """Say what the curve of waves that are not normal gives."""
    first = growth.waves[0]
    family = assumed.family_of(first)
    if family.is_numeric:
        return "The waves were Poisson counts, and the curve gave the logarithm of their rate."
    answers = assumed.schema.states[first]
    if list(family.scores_of(len(answers))) == [0, 1]:
        return f"The waves were binary, and the curve gave the log odds of {answers[1]} against {answers[0]}."
    offsets = ", apart from offsets for the answers that all classes and waves shared" * (len(answers) > 2)
    return (
        "The waves were treated as ordinal, by an adjacent-category logit: the curve gave the log odds of one step up "
        f"the scale{offsets}."
    )


def _name_residual_variances(assumed: Assumptions, growth: Growth) -> str:
    variances = "one variance for all waves" if growth.equal_residuals else "a variance for each wave"
    return f"{variances}{_name_sharing(assumed, growth, growth.residuals_by_class)}"


def _name_sharing(assumed: Assumptions, growth: Growth, is_by_class: bool) -> str:
    schema = assumed.schema
    if len(schema.states[schema.parents[growth.waves[0]]]) == 1:
        return ""
    return ", which differed by class" if is_by_class else ", which all classes shared"


def _describe_random_effects(assumed: Assumptions, growth: Growth) -> str:
    n_random = growth.random_effects
    if not n_random:
        return "The growth factors had no random effects."
    factors = assumed.factors_of(growth)
    subject = f"The {in_words(factors[:n_random])} factor{'s' * (n_random > 1)}"
    effects = {1: "a normal random effect with a variance", 2: "normal random effects with variances and a covariance"}
    spread = effects.get(n_random, "normal random effects with variances and covariances")
    others = factors[n_random:]
    rest = f", and the {in_words(others)} factor{'s' * (len(others) > 1)} had none" * bool(others)
    return f"{subject} had {spread}{_name_sharing(assumed, growth, growth.covariance_by_class)}{rest}."


def describe_regression(assumed: Assumptions, column: Hashable) -> str:
    """Return how covariates act on a measurement or a count, as the end of a sentence."""
    slopes = [] if assumed.has_slopes_by_class(column) else ["were the same in all classes"]
    slopes += ["differed by group"] * assumed.has_block_for_each_group(column)
    whose = f" whose slopes {' but '.join(slopes)}" * bool(slopes)
    if column in assumed.normal:
        return f", by a linear regression{whose}, so the means there are intercepts and the variances residual ones"
    return f", by a log-linear regression{whose}"


def describe_zero_covariances(assumed: Assumptions) -> Iterator[str]:
    """Say so if some normal columns have no covariance. A curve's own sentences cover the pairs of its waves."""
    declared = assumed.schema.declarations
    normal = set(assumed.normal)
    n_described = sum(len(each.pairs) for each in assumed.dependences if each.columns[0] in normal)
    n_described += sum(math.comb(len(each.waves), 2) for each in declared.growth if each.waves[0] in normal)
    if n_described < math.comb(len(normal), 2):
        is_conditional = len(assumed.schema.latents) > 1 or not normal.isdisjoint(assumed.regressed + assumed.varying)
        covariances = f"{'other ' * bool(n_described)}{'residual ' * is_conditional}covariances"
        yield f"Within a class, all {covariances} between normal indicators were 0."


def describe_variance_priors(assumed: Assumptions) -> Iterator[str]:
    by_size = defaultdict(list)
    for column, n_rows in assumed.prior_rows.items():
        by_size[n_rows, assumed.has_block_for_each_group(column)].append(column)
    for (n_rows, is_by_group), columns in by_size.items():
        yield (
            f"A prior on the variances of {in_words(columns)} added {n_rows:g} row{'s' * (n_rows != 1)} to each class"
            f"{' in each group' * is_by_group}, with uncorrelated residuals whose standard deviation is the "
            "indicator's overall one divided by the number of classes."
        )
