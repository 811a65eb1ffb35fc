"""Measurements for which a variance in each class has no proper maximum.

EM can shrink one class onto an outlier, a few rows or many tied values, as under a floor or a ceiling, and the
likelihood then grows without end. Such runs fail. If what remains is worse than a fit with equal variances, that is the
best proper fit there is.
"""

from collections.abc import Hashable
from itertools import chain, compress

import numpy as np

from ..core.declarations import Declarations
from ..families.steps import m_step, project
from ..optimize.climb import Estimate, climb
from ..optimize.likelihood import GuidedData
from ..optimize.subsample import share_to_search
from ..optimize.tuning import SearchTuning
from ..support.wording import listing
from ..support.workers import Workers
from .estimation import Estimation

_N_PROBES = 8
_MOST_STEPS = 200  # of plain EM, to see where a failed run was heading


def probe(estimation: Estimation, rng: np.random.Generator, workers: Workers) -> tuple[Estimate, list[Hashable]]:
    """The best of a few runs and, if at least half of them collapse, the columns in which they do."""
    specification, share = estimation.specification, share_to_search(estimation.data, SearchTuning())
    statistics = estimation.statistics.subsample(rng, share, workers) if share < 1 else estimation.statistics
    runs = climb(
        GuidedData(specification, statistics), estimation.rule, estimation.draw_starts(rng, _N_PROBES), workers
    )
    best = max(runs, key=lambda run: run.objective)
    if share < 1:
        [best] = climb(estimation.data, estimation.rule, best.tables[None], workers)
    models = np.array([run.tables for run in runs if run.objective == -np.inf])
    if 2 * len(models) < _N_PROBES:
        return best, []
    culprits = np.zeros((len(models), len(specification.terms)), dtype=bool)
    for _ in range(_MOST_STEPS):
        step = m_step(specification, models, statistics.expect(models, workers).counts)
        culprits |= step.is_collapsed & ~culprits.any(axis=1, keepdims=True)
        if culprits.any(axis=1).all():
            break
        models = project(specification, specification.tree.normalize(specification.tree.floored(step.targets)))
    terms = compress(specification.terms, culprits.sum(axis=0).tolist())
    rows = {row for term in terms for sites in term.sites.values() for site in sites for row in site.inputs}
    return best, [estimation.schema.declarations.numeric[row] for row in sorted(rows)]


def collapse_error(columns: list[Hashable], declared: Declarations) -> ValueError:
    """For columns that collapse even with equal variances."""
    where, remedies = "", ["treat it as ordinal", "use fewer classes"]
    if not set(columns).isdisjoint(declared.varying):
        where = f" in some group of {declared.group!r}"
        remedies.append("merge small groups")
    if not set(columns).isdisjoint(chain(*declared.dependent, *declared.joint)):
        remedies.append("drop a column that follows from others")
    return ValueError(
        f"{listing(columns)} has too few different values{where} for so many Gaussian classes: each class shrinks "
        f"onto a point or a line. You can {', or '.join(remedies)}."
    )


def has_collapsed(estimation: Estimation) -> bool:
    return isinstance(estimation.data, GuidedData) and estimation.data.has_collapsed
