"""Gaussian models that have no proper maximum, because runs end in spikes. `families/spikes.py` defines those.

A fit is the best maximum that is no spike. If there is none, the fit is refused, and never replaced by that of another
model. The same holds if all that remains is a stray maximum, far below the special case of equal variances.
"""

import math
from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..core.fit import Fit, specify
from ..core.pgmpy_io import NodeDistribution
from ..core.schema import Schema
from ..core.transfer import transfer
from ..engine.tree import FLOOR
from ..families.drafts import drafts_of
from ..families.states import class_sizes
from ..inference.likelihood import Likelihood
from ..optimize.climb import Estimate, climb
from ..optimize.racing import ranked
from ..optimize.search import Found, GlobalSearch
from ..optimize.subsample import share_to_search
from ..optimize.tuning import SearchTuning
from ..support.arrays import Floats
from ..support.options import option
from ..support.wording import counted, listing
from ..support.workers import Workers
from .averaging import with_margins
from .estimation import Estimation

_N_STARTS = 16
_MOST_STEPS = 500  # of plain EM, to see where a failed run was heading
_SAME_MAXIMUM = 0.01


class NoProperMaximumError(ValueError):
    """The likelihood of a Gaussian model rises only towards a spike, where a class has next to no variance.

    Parameters
    ----------
    message
        What happened, and the ways out.
    columns
        The columns in which a class shrinks.

    Attributes
    ----------
    columns
        As given.
    """

    def __init__(self, message: str, columns: list[Hashable] | None = None) -> None:
        super().__init__(message)
        self.columns = columns or []


class ProperSearch(NamedTuple):
    found: list[Found]
    is_below_special_case: bool = False  # whether equal variances fit better, and lead only to spikes when freed


def search_properly(search: GlobalSearch, estimation: Estimation, rng: np.random.Generator) -> ProperSearch:
    """Run the search, and raise unless the best of its results is a proper maximum.

    A lesser search than the default does not show that there is none, so the default one then follows.
    """
    try:
        return _search_properly(search, estimation, rng)
    except NoProperMaximumError:
        if search.effort >= 1 and search.max_passes is None and search.moves:
            raise
    return _search_properly(default_search(estimation, search.workers), estimation, rng)


def best_of(found: list[Found]) -> Estimate:
    return max((each.leaders[0] for each in found), key=lambda each: each.objective)


def default_search(estimation: Estimation, workers: Workers) -> GlobalSearch:
    return GlobalSearch(estimation.likelihood, estimation.rule, estimation.given, workers)


def _search_properly(search: GlobalSearch, estimation: Estimation, rng: np.random.Generator) -> ProperSearch:
    found = search.run(rng, estimation.draw_starts(rng, 1)[0] if estimation.initial.any() else None)
    best = best_of(found)
    if not best.has_failed and not any(each.n_failed for each in found):
        return ProperSearch(found)
    workers = search.workers
    sampled = _sampled(estimation.likelihood, rng, workers)
    culprits = _find_culprits(estimation, sampled, estimation.draw_starts(rng, _N_STARTS), workers)
    simpler = _fit_with_equal_variances(estimation, culprits, rng, workers) if culprits else None
    shortfall = 0.0
    if simpler is not None and simpler.objective > best.objective + _SAME_MAXIMUM:
        [freed] = climb(estimation.likelihood, estimation.rule, simpler.theta[None], workers)
        if freed.has_failed:
            shortfall = simpler.objective - best.objective
            culprits = _find_culprits(estimation, estimation.likelihood, simpler.theta[None], workers) or culprits
        else:
            best = freed
            found = [*found, Found([freed], len(freed.history), pooled=True)]
    # A stray maximum falls short by more than BIC charges for all the parameters.
    price = estimation.specification.n_parameters * math.log(max(estimation.likelihood.source.total_weight, 2)) / 2
    if best.has_failed or shortfall > price or (culprits and _has_spare_class(estimation, best, workers)):
        can_share = simpler is not None and not _has_spare_class(estimation, simpler, workers)
        raise _refusal(estimation, culprits, can_share)
    return ProperSearch(found, shortfall > 0)


def _has_spare_class(estimation: Estimation, best: Estimate, workers: Workers) -> bool:
    """Return whether the run escaped the spikes only by wasting a class: merging the two likest loses nothing."""
    specification = estimation.specification
    tree = specification.tree
    drafts = drafts_of(specification)
    numeric = [estimation.schema.number[name] for name in estimation.schema.declarations.numeric]
    marginals = with_margins(Fit(estimation.schema, best.theta), estimation.dataset, edges_only=True).sizes_by_group
    for latent in specification.exchangeable_latents.tolist():
        if tree.card[latent] > 1 and latent in tree.parent[numeric]:
            draft = drafts.of(best.theta)
            sizes = class_sizes(specification, marginals, latent)
            emptied, kept = divmod(int(drafts.merge_costs(draft, latent, sizes).argmin()), len(sizes))
            drafts.merge_state(draft, latent, emptied, kept, sizes)
            start = drafts.nearest(drafts.floored(draft))[None]
            [merged] = climb(estimation.likelihood, estimation.rule.plain_steps(0), start, workers)
            if merged.objective > best.objective - _SAME_MAXIMUM:
                return True
    return False


def _fit_with_equal_variances(
    estimation: Estimation, columns: Collection[Hashable], rng: np.random.Generator, workers: Workers
) -> Estimate | None:
    """Return a maximum of that special case in the model's own layout, or None if it is no other model or has none."""
    schema = estimation.schema
    simpler = _with_equal_variances(schema, columns)
    specification = specify(simpler, estimation.provenances)
    if specification.size == estimation.specification.size:
        return None
    likelihood = Likelihood(estimation.likelihood.source.for_specification(specification, workers))
    rule = estimation.rule._replace(metric_at=likelihood.metric_at, free=specification.free)
    given = _carry_over(Fit(schema, estimation.given), simpler, estimation)
    starts = specification.with_fixed(drafts_of(specification).random_thetas(rng, _N_STARTS), given)
    best = ranked(climb(_sampled(likelihood, rng, workers), rule, starts, workers))[0]
    if best.has_failed:
        return None
    [best] = climb(likelihood, rule, best.theta[None], workers)
    theta = estimation.specification.with_fixed(
        _carry_over(Fit(simpler, best.theta), schema, estimation), estimation.given
    )
    return None if best.has_failed else best._replace(theta=theta)


def _with_equal_variances(schema: Schema, columns: Collection[Hashable]) -> Schema:
    """Return the schema in which the classes share the variances and covariances of some columns and their sets."""
    declared = schema.declarations
    free = {
        *columns,
        *(name for each in declared.varying_together if not set(each).isdisjoint(columns) for name in each),
    }
    families = {name: each.with_equal_variances() if name in free else each for name, each in declared.families.items()}
    pooled = replace(
        declared,
        families=families,
        dependent=(*declared.dependent, *(each for each in declared.joint if each[0] in free)),
        joint=tuple(each for each in declared.joint if each[0] not in free),
        growth=tuple(
            replace(each, covariance_by_class=False, residuals_by_class=False) if each.waves[0] in free else each
            for each in declared.growth
        ),
    )
    return replace(schema, declarations=pooled)


def _carry_over(fit: Fit, schema: Schema, estimation: Estimation) -> Floats:
    cpds = {node: NodeDistribution(node, fit) for node in fit.parents}
    return transfer(cpds, schema, estimation.examples).fit.theta


def _sampled(likelihood: Likelihood, rng: np.random.Generator, workers: Workers) -> Likelihood:
    share = share_to_search(likelihood.source, SearchTuning())
    return likelihood.subsample(rng, share, workers) if share < 1 else likelihood


def _find_culprits(estimation: Estimation, likelihood: Likelihood, starts: Floats, workers: Workers) -> list[Hashable]:
    """Return the columns in which runs from these starts first become spikes, the commonest first."""
    specification = estimation.specification
    failed = [run for run in climb(likelihood, estimation.rule, starts, workers) if run.has_failed]
    theta = np.array([run.theta for run in failed])
    counts = np.zeros(len(specification.nodes))
    for _ in range(_MOST_STEPS):
        if not len(theta):
            break
        ascent = likelihood.step(theta, workers)
        counts += ascent.spikes.sum(axis=0)
        tables = np.maximum(ascent.counts, FLOOR)
        theta = specification.with_fixed(np.hstack([tables / specification.totals(tables), ascent.target]), theta)
        theta = theta[np.isfinite(ascent.log_likelihoods) & ~ascent.spikes.any(axis=1)]
    firsts = (specification.nodes[node] for node in np.argsort(-counts, kind="stable") if counts[node])
    return [name for first in firsts for name in estimation.schema.declarations.tie_of(first)]


def _refusal(estimation: Estimation, columns: list[Hashable], can_share: bool) -> ValueError:
    """Return the error. `can_share` says that equal variances are known to have a proper maximum."""
    if not columns:
        return ValueError("The log-likelihood is not finite from any start. Check sample_weight and the prior.")
    schema = estimation.schema
    declared = schema.declarations
    n_classes = max(len(schema.states[schema.parents[name]]) for name in columns)
    if n_classes >= estimation.tally.n_rows:
        rows = counted(estimation.tally.n_rows, "row")
        message = f"{n_classes} classes over {listing(columns)} are too many for {rows}. Use fewer classes."
        return NoProperMaximumError(message, columns)
    is_growth = any(name in declared.growth_of for name in columns)
    sharing = "let the classes share their variances" if is_growth else f"set {option('equal_variances')}"
    if not is_growth and any(name in members for members in declared.joint for name in columns):
        sharing += f" with {option('dependent')} in place of {option('joint')}"
    remedies = [sharing] * can_share + ["use fewer classes"] * (n_classes > 1)
    remedies += ["check for wrong values", "treat it as ordinal"]
    where = ""
    if not set(columns).isdisjoint(declared.varying):
        where = f" in some group of {declared.group!r}"
        remedies.append("merge small groups")
    if any(name in members for members in declared.sets for name in columns):
        remedies.append("drop a column that follows from others")
    return NoProperMaximumError(
        f"The model has no proper maximum: a class shrinks onto tied or close values of {listing(columns)}{where}, "
        f"where the likelihood grows without end. You can {', or '.join(remedies)}.",
        columns,
    )
