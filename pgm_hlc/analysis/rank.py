"""Whether the data can determine a model's parameters."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pgmpy.base import DAG

from ..data.sample import Table
from ..data.weights import Weights, WeightType
from ..engine.observations import Observations
from ..engine.tree import FLOOR
from ..estimators.diagnostics import find_spare_classes
from ..families.drafts import drafts_of
from ..inference.chart import Chart
from ..inference.clusters import first_rows
from ..inference.distribution import Distribution
from ..inference.information import count_eigenvalues_above
from ..inference.inverse import is_peak
from ..support.alerts import warn
from ..support.arrays import MISSING, Floats
from ..support.progress import start_workers
from ..support.workers import Workers
from .curvature import Curvature, UncertaintyWarning, is_large, refuse_large
from .inputs import Inputs, read_inputs
from .kruskal import meets_kruskal_condition
from .replicates import redraw

# Eigenvalues, as shares of the complete-data information. Scores are exact, but the Hessian is taken by differences.
_ROUNDING = 1e-12
FLAT = 1e-6

# The share of noise in the tables, rows per parameter, and spare rows. The first, cheap try settles most models.
_TRIES = ((0.5, 1.2, 200), (0.2, 3, 2000), (0.7, 3, 2000))


@dataclass(frozen=True)
class Identification:
    """The result of `identification`. `messages` says the same in plain words, and is empty if all is well.

    Attributes
    ----------
    n_parameters, rank
        The number of estimated parameters, and how many combinations of them any amount of such data could determine.
    n_flat
        The number of directions in which this data's likelihood does not fall away from the fit.
    n_boundary
        The number of table entries at 0 or 1.
    empty_classes, duplicate_classes
        Lists of (latent, class), and of (latent, class, class).
    """

    n_parameters: int
    rank: int
    n_flat: int
    n_boundary: int
    empty_classes: list[tuple[Hashable, Any]]
    duplicate_classes: list[tuple[Hashable, Any, Any]]

    @property
    def identified(self) -> bool:
        return not self.messages

    @property
    def messages(self) -> list[str]:
        messages = [
            f"Class {state!r} of {latent!r} is empty. Use fewer classes." for latent, state in self.empty_classes
        ]
        messages += [
            f"Classes {first!r} and {second!r} of {latent!r} are duplicates. Use fewer classes, or refit from "
            "random starts."
            for latent, first, second in self.duplicate_classes
        ]
        if self.rank < self.n_parameters:
            messages.append(
                f"The model is not identified: the columns can determine only {self.rank:,} of its "
                f"{self.n_parameters:,} parameters, so other tables fit equally well. Use fewer classes or more "
                "columns."
            )
        if self.n_flat and not messages:
            messages.append(
                f"The fit is not identified by this data: the likelihood is flat or rising in {self.n_flat:,} of "
                "the directions around it. Refit to convergence on this data, or use fewer classes."
            )
        return messages

    def __str__(self) -> str:
        return "\n".join(self.messages) or f"The model is identified, with {self.n_parameters:,} parameters."


def identification(
    model: DAG,
    data: Table,
    sample_weight: Weights = None,
    *,
    weight_type: WeightType = None,
    n_jobs: int | None = -1,
    show_progress: bool = True,
) -> Identification:
    """Check that no other tables nearby fit as well, and that no class is empty or a copy of another.

    Having fewer parameters than cells is not enough, so this finds the rank of the model's Jacobian under the data's
    patterns of gaps, and then the curvature of the likelihood at the fit. Above 10,000 parameters it can only confirm
    that a model is identified, and raises a ValueError where it cannot.

    Parameters
    ----------
    model
        A fitted `LatentTreeModel`, or any tree-shaped network.
    data, sample_weight, weight_type
        Those of the fit, as for `fit_statistics`. The data may be a `Sample`.
    n_jobs, show_progress
        The number of threads, or -1 for one per core, and whether to show a progress bar.

    Returns
    -------
    Identification
        Whether the model is `identified`, and if not, why.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("values")
    >>> model = HLCModel.latent_class(list("ABCD"), 2).fit(data)
    >>> print(identification(model, data))
    The model is identified, with 9 parameters.
    """
    inputs = read_inputs(model, data, sample_weight, weight_type)
    with start_workers(n_jobs, show_progress, "Identification") as workers:
        return _identify(Curvature(inputs, workers), workers)


def supports_errors(curvature: Curvature, workers: Workers) -> bool:
    """Whether the fit has standard errors. If not, a warning says why."""
    curvature.warn_unless_stationary()
    found = _identify(curvature, workers)
    if not found.identified:
        warn(f"Standard errors are withheld. {' '.join(found.messages)}", UncertaintyWarning)
    return found.identified


def _identify(curvature: Curvature, workers: Workers) -> Identification:
    inputs, chart = curvature.inputs, curvature.chart
    nodes = inputs.schema.nodes
    empty, duplicates = [], []
    for latent, empty_states, pairs in find_spare_classes(inputs.fitted, inputs.rows.weights.sum()):
        name = nodes[latent % len(nodes)]
        states = inputs.schema.states[name]
        empty += [(name, states[state]) for state in empty_states]
        duplicates += [(name, states[first], states[second]) for first, second in pairs]
    n_parameters = inputs.specification.n_parameters
    found = Identification(n_parameters, n_parameters, 0, int(chart.boundary.sum()), empty, duplicates)
    if is_large(inputs):
        if doubt := " ".join(found.messages) or _find_doubt(curvature):
            refuse_large(inputs, f"Without one, the model could not be shown to be identified. {doubt}")
        return found
    rank = generic_rank(inputs, workers)
    n_flat = len(chart) - count_eigenvalues_above(chart.whiten(curvature.information.observed), FLAT)
    return replace(found, rank=rank, n_flat=n_flat)


def _find_doubt(curvature: Curvature) -> str | None:
    """A peak shows that a model is identified, unless it may be where a ridge ends on the boundary or a prior."""
    specification, chart = curvature.inputs.specification, curvature.chart
    has_zeros = (chart.tables[chart.boundary] < 1).any() or (chart.along_boundary() != chart.theta).any()
    if has_zeros or specification.prior.any():
        tree = specification.tree
        if specification.parametric or not (specification.free.all() and tree.owns_table.all() and tree.n_groups == 1):
            return "With a prior or with entries at 0, that takes a model of free tables. Use fewer states or columns."
        if not meets_kruskal_condition(specification.tree, curvature.rows.codes):
            return "Some latent has too few neighbours, or answers, for its classes. Use fewer classes."
    if not is_peak(curvature.information):
        return "The likelihood is all but flat in some direction. Refit to convergence, or use fewer classes."
    return None


def generic_rank(inputs: Inputs, workers: Workers) -> int:
    """The rank of the Jacobian of the patterns' probabilities, from the scores of patterns drawn at random.

    The fit itself is a poor place to look: where a ridge ends on the boundary, it passes for a peak. The rank is the
    same almost everywhere and nowhere higher, so the highest among a few random points is the answer.
    """
    specification = inputs.specification
    tree, n_parameters = specification.tree, specification.n_parameters
    refuse_large(inputs)
    rng = np.random.default_rng(0)  # any draw gives the same rank
    gaps, totals = _without_answers(inputs).merged(tree, inputs.rows.weights)
    drafts = drafts_of(specification)
    rank = 0
    for attempt, (noise, rows_per_parameter, n_spare) in enumerate(_TRIES):
        if rank == n_parameters:
            break
        workers.report()
        n_units = int(rows_per_parameter * n_parameters + n_spare)
        if gaps.clusters is not None and specification.upper is not None:
            shapes = _small_clusters(gaps, totals, n_units, (2 + attempt) * int(tree.card[specification.upper]), rng)
            n_draws = np.ones(len(shapes))
        elif attempt:  # A rare pattern of gaps, group or covariate may be all that determines some parameter.
            shapes, n_draws = gaps, np.ceil(n_units * np.maximum(totals / totals.sum(), _even_shares(gaps)))
        else:
            shapes, n_draws = gaps, rng.multinomial(n_units, totals / totals.sum()).astype(np.float64)
        elsewhere = drafts.random(rng, 1)[0]
        elsewhere[: tree.n_entries] = tree.normalize(rng.uniform(0.1, 1, tree.n_entries))
        draft = drafts.floored(drafts.of(inputs.theta))
        theta = drafts.nearest((1 - noise) * draft + noise * elsewhere)
        end = specification.n_probabilities
        theta = specification.with_fixed(theta, np.append(np.maximum(inputs.theta[:end], FLOOR), inputs.theta[end:]))
        rows, counts = redraw(Distribution(specification, theta), shapes, n_draws, np.ones(len(shapes)), rng)
        chart = Chart.everywhere(specification, theta, counts.sum())
        rank = max(rank, count_eigenvalues_above(chart.whiten(chart.score_product(rows, counts)), _ROUNDING))
    return rank


def _without_answers(inputs: Inputs) -> Observations:
    """The rows' gaps, groups, clusters and covariates."""
    rows = inputs.rows.observations
    numbers = None if rows.numbers is None else rows.numbers.copy()
    if numbers is not None:
        numbers[: inputs.specification.n_numeric] *= 0  # which keeps a NaN
    return replace(rows, codes=np.where(rows.codes == MISSING, MISSING, 0).astype(np.int16), numbers=numbers)


def _even_shares(rows: Observations) -> Floats:
    """The same for each group, and for each row within it."""
    groups = np.zeros(len(rows), dtype=np.int64) if rows.groups is None else rows.groups
    shares: Floats = 1 / np.bincount(groups)[groups]
    return shares / float(shares.sum())


def _small_clusters(
    rows: Observations, counts: Floats, n_clusters: int, most: int, rng: np.random.Generator
) -> Observations:
    """Many clusters, each of a few rows from one of the data's. The rank cannot exceed the number of clusters."""
    assert rows.clusters is not None
    starts = first_rows(rows.clusters)
    chosen = np.resize(rng.permutation(len(starts)), n_clusters)
    sizes = np.minimum(np.ceil(np.add.reduceat(counts, starts)), most).astype(np.int64)[chosen]
    places = rng.integers(starts[chosen].repeat(sizes), np.append(starts[1:], len(rows))[chosen].repeat(sizes))
    return replace(rows.take(places), clusters=np.arange(n_clusters).repeat(sizes))
