"""Measurements for which a variance in each class has no proper maximum.

EM can shrink one class onto an outlier, a few rows or many tied values, as under a floor or a ceiling, and the
likelihood then grows without end. Such runs fail. If what remains is worse than a fit with equal variances, that is the
best proper fit there is.
"""

from collections.abc import Hashable
from itertools import chain, compress

import numpy as np

from ..engine.tree import FLOOR
from ..optimize.climb import Estimate, climb
from ..optimize.subsample import share_to_search
from ..optimize.tuning import SearchTuning
from ..support.wording import counted, listing
from ..support.workers import Workers
from .estimation import Estimation

_N_PROBES = 8
_MOST_STEPS = 200  # of plain EM, to see where a failed run was heading


def probe(estimation: Estimation, rng: np.random.Generator, workers: Workers) -> tuple[Estimate, list[Hashable]]:
    """Return the best of a few runs and, if at least half of them collapse, the columns in which they do."""
    specification = estimation.specification
    likelihood = estimation.likelihood
    share = share_to_search(likelihood.source, SearchTuning())
    drawn = likelihood.subsample(rng, share, workers) if share < 1 else likelihood
    runs = climb(drawn, estimation.rule, estimation.draw_starts(rng, _N_PROBES), workers)
    best = max(runs, key=lambda run: run.objective)
    if share < 1:
        [best] = climb(likelihood, estimation.rule, best.theta[None], workers)

    theta = np.array([run.theta for run in runs if run.objective == -np.inf])
    if 2 * len(theta) < _N_PROBES:
        return best, []
    culprits = np.zeros((len(theta), len(specification.parametric)), dtype=bool)
    for _ in range(_MOST_STEPS):
        ascent = drawn.step(theta, workers)
        culprits |= ascent.is_collapsed & ~culprits.any(axis=1, keepdims=True)
        if culprits.any(axis=1).all():
            break
        counts = np.maximum(ascent.counts, FLOOR)
        theta = specification.with_fixed(np.hstack([counts / specification.totals(counts), ascent.target]), theta)
    blocks = compress(specification.parametric, culprits.sum(axis=0).tolist())
    nodes = {specification.nodes[node] for block in blocks for members in block.members for node in members}
    return best, [name for name in estimation.schema.declarations.numeric if name in nodes]


def collapse_error(columns: list[Hashable], estimation: Estimation) -> ValueError:
    """Return the error for columns that collapse even with equal variances."""
    schema = estimation.schema
    declared = schema.declarations
    n_classes = max(len(schema.states[schema.parents[name]]) for name in columns)
    if n_classes >= estimation.tally.n_rows:
        rows = counted(estimation.tally.n_rows, "row")
        return ValueError(f"{n_classes} classes over {listing(columns)} are too many for {rows}. Use fewer classes.")
    where = ""
    remedies = ["treat it as ordinal", "use fewer classes"]
    if not set(columns).isdisjoint(declared.varying):
        where = f" in some group of {declared.group!r}"
        remedies.append("merge small groups")
    if not set(columns).isdisjoint(chain(*declared.dependent, *declared.joint)):
        remedies.append("drop a column that follows from others")
    return ValueError(
        f"{listing(columns)} has too few different values{where} for so many Gaussian classes: each class shrinks "
        f"onto a point or a line. You can {', or '.join(remedies)}."
    )
