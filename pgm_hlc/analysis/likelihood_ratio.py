"""The bootstrap likelihood-ratio test, for models whose ratio has no chi-square distribution."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from pgmpy.base import DAG

from ..data.weights import Weights, WeightType
from ..engine.cost import REPLICATE_STARTS_BUDGET
from ..families.drafts import drafts_of
from ..families.specification import Specification
from ..inference.likelihood import Likelihood
from ..optimize.climb import Estimate
from ..optimize.racing import continue_best
from ..optimize.update import make_rule
from ..support.arguments import Seed, read_count, read_seed
from ..support.arrays import Floats
from ..support.progress import start_workers
from ..support.workers import Workers
from .constraints import PRECISION, likelihood_ratio, warn_of_borrowed
from .nesting import check_comparable
from .replicates import Merged, simulate_for, spread
from .results import AnalysisData, Results, read_results

# Starts race until a step gains less than this, and only the leader goes on.
_ROUGH_GAIN = 0.003
_LIFT = 1e-3  # since EM is slow to leave a zero

# A needless class can fit noise in many ways, and under a tenth of the starts may find the best.
_FEWEST_STARTS = 16
_MOST_STARTS = 128


@dataclass(frozen=True, eq=False)
class LikelihoodRatioTest:
    """The result of `bootstrap_lr_test`.

    Attributes
    ----------
    statistic
        Twice the larger model's gain in log-likelihood.
    p_value
        The share of replicates whose statistic is as large, with the data counted as one of them.
    refitted_statistic
        That of the data when it is refitted like a replicate. `p_value` rests on the lower of the two.
    n_unconverged
        The number of replicates in which a best refit did not converge. They count against the larger model.
    replicates
        The statistic in each simulated data set, or NaN where a refit did not converge.
    """

    statistic: float
    p_value: float
    refitted_statistic: float
    n_unconverged: int
    replicates: Floats = field(repr=False)


def bootstrap_lr_test(
    smaller: DAG,
    larger: DAG,
    data: AnalysisData,
    sample_weight: Weights = None,
    *,
    weight_type: WeightType = None,
    n_replicates: int = 199,
    n_starts: int | None = None,
    seed: Seed = 0,
    n_jobs: int | None = -1,
    show_progress: bool = True,
) -> LikelihoodRatioTest:
    """Test whether `larger` fits `data` better than chance allows if `smaller` is true.

    Each replicate is drawn from `smaller` with the data's gaps, groups and covariates, and both models are refitted to
    it with their own fixed tables and priors. Sampling weights stay with their rows, which assumes that they are
    unrelated to the answers. Strata and clusters are refused.

    Parameters
    ----------
    smaller, larger
        Two models of the same columns, both fitted to the same rows of `data`.
    data, sample_weight, weight_type
        Those of the fit, as for `fit_statistics`. The data may be a `Sample`.
    n_replicates, seed
        The number of simulated data sets, and their seed. p is at least 1 / (`n_replicates` + 1).
    n_starts
        The starts of each refit of `larger`: by default 128, or down to 16 on a large problem. `smaller` gets a quarter
        as many.
    n_jobs, show_progress
        The number of threads, or -1 for one per core, and whether to show a progress bar.

    Returns
    -------
    LikelihoodRatioTest
        The `statistic`, its `p_value` and the `replicates`.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("values")
    >>> one, two = (HLCModel.latent_class(list("ABCD"), n_classes).fit(data) for n_classes in (1, 2))
    >>> bootstrap_lr_test(one, two, data, n_replicates=19).p_value
    0.05
    """
    null, alternative = (read_results(model, data, sample_weight, weight_type) for model in (smaller, larger))
    check_comparable(null, alternative)
    for results in (null, alternative):
        results.rows.require_independent(
            "bootstrap_lr_test", "Use likelihood_ratio_test for constraints, and the BIC for numbers of classes."
        )
    warn_of_borrowed(null, alternative)
    *rngs, own_rng = read_seed(seed).spawn(read_count("n_replicates", n_replicates) + 1)
    statistic = likelihood_ratio(null, alternative)

    rows = [(each.distinct.observations, each.distinct.weights) for each in (null, alternative)]
    with start_workers(n_jobs, show_progress, "Likelihood-ratio test") as workers:
        n_starts = _affordable_starts(alternative, workers) if n_starts is None else read_count("n_starts", n_starts)
        refitted = _statistic(null, alternative, n_starts, rows, own_rng, workers)
        replicates = np.array(list(spread(partial(_replicate, null, alternative, n_starts), rngs, workers)))

    # The user's fits were searched harder than the replicates' refits, which alone could make their statistic larger.
    # So the lower of it and of the data's own refit is what the replicates must reach.
    n_as_large = n_replicates - int((replicates.clip(0) < np.fmin(statistic, refitted)).sum())
    p_value = (n_as_large + 1) / (n_replicates + 1)
    return LikelihoodRatioTest(statistic, p_value, refitted, int(np.isnan(replicates).sum()), replicates)


def _affordable_starts(results: Results, workers: Workers) -> int:
    rows, weights, _ = results.distinct
    cost = Likelihood.of(results.specification, rows, weights, workers).cost
    return int(np.clip(REPLICATE_STARTS_BUDGET / cost, _FEWEST_STARTS, _MOST_STARTS))


def _replicate(null: Results, alternative: Results, n_starts: int, rng: np.random.Generator, workers: Workers) -> float:
    return _statistic(null, alternative, n_starts, simulate_for(null, [null, alternative], rng), rng, workers)


def _statistic(
    null: Results, alternative: Results, n_starts: int, rows: list[Merged], rng: np.random.Generator, workers: Workers
) -> float:
    """From refits of both models, each to the rows as it reads them. It is NaN unless both converge."""
    small = null.specification
    large = alternative.specification
    # The tables that drew the rows are hard to beat, so they need fewer rivals.
    starts = np.vstack([null.theta, drafts_of(small).random_thetas(rng, n_starts // 4)])
    lower = _refit(null, rows[0], starts, workers)

    # With many classes, random starts end below even the smaller model. Splits of it do not, and unlike the larger
    # model's own tables they favour the real data no more than a replicate.
    if _only_adds_classes(null, alternative):
        informed = [_split_classes(small, lower.theta, large, rng) for _ in range((n_starts + 1) // 2)]
    else:
        informed = [alternative.theta]
    starts = np.vstack([*informed, drafts_of(large).random_thetas(rng, n_starts - len(informed))])
    upper = _refit(alternative, rows[1], starts, workers)
    return 2 * (upper.log_likelihood - lower.log_likelihood) if lower.converged and upper.converged else np.nan


def _only_adds_classes(null: Results, alternative: Results) -> bool:
    smaller = null.schema
    larger = alternative.schema
    small = null.specification.tree
    large = alternative.specification.tree
    return (
        np.array_equal(small.parent, large.parent)
        and np.array_equal(small.observed, large.observed)
        and bool((small.card <= large.card).all())
        and list(smaller.columns) == list(larger.columns)
        and all(list(smaller.states[name]) == list(larger.states[name]) for name in smaller.columns)
        and smaller.declarations.keywords == larger.declarations.keywords
        and all(design.names == larger.designs[node].names for node, design in smaller.designs.items())
    )


def _split_classes(smaller: Specification, theta: Floats, larger: Specification, rng: np.random.Generator) -> Floats:
    """A theta of the larger model, in which each further class takes half of a random one."""
    small = smaller.tree
    large = larger.tree
    drafts = drafts_of(larger)
    grown = drafts.of(_with_coefficients(smaller, theta, larger))
    grown[: large.n_entries] = 0
    tables = smaller.tables(theta)
    for node in range(len(large)):
        large.table(grown, node)[: small.parent_card[node], : small.card[node]] = small.table(tables, node)
    for latent in larger.latents.tolist():
        for empty in range(small.card[latent], large.card[latent]):
            drafts.split_state(grown, latent, int(rng.integers(empty)), empty, rng)
    return drafts.nearest(drafts.normalize(grown + _LIFT))


def _with_coefficients(smaller: Specification, theta: Floats, larger: Specification) -> Floats:
    """A theta of the larger model, whose first classes have the smaller one's means, variances and slopes."""
    grown = larger.uniform.copy()
    sources = {(block.members, block.group): block for block in smaller.parametric}
    for target in larger.parametric:
        source = sources.get((target.members, target.group))
        if source is None:  # A latent of one class has no slopes.
            continue
        if target.coefficients.ndim == 2:  # It has a row for each class.
            grown[target.coefficients[: source.shape[0]]] = theta[source.coefficients]
        elif target.sums.size:
            parent_states, states = target.family.by_state(target.shape)
            is_old = (parent_states < source.shape[0]) & (states < source.shape[1])
            places = target.coefficients[is_old & ~target.family.in_table(target.shape)]
            grown[places] = theta[source.coefficients[~source.family.in_table(source.shape)]]
    return grown


def _refit(results: Results, rows: Merged, starts: Floats, workers: Workers) -> Estimate:
    likelihood = Likelihood.of(results.specification, *rows, workers)
    rule = make_rule(likelihood)._replace(precision=PRECISION)
    starts = results.specification.with_fixed(starts, results.theta)
    return continue_best(likelihood, rule._replace(tol=_ROUGH_GAIN), rule, starts, workers)
