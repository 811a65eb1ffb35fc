"""Whether the data can determine a model's parameters."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine.observations import Observations
from ..engine.tree import FLOOR, NO_PARENT, Tree
from ..estimators.diagnostics import find_spare_classes
from ..families.drafts import drafts_of
from ..inference.chart import Chart
from ..inference.clusters import first_rows
from ..inference.distribution import Distribution
from ..inference.information import count_eigenvalues_above
from ..inference.inverse import is_peak
from ..support.arrays import MISSING, Codes, Floats
from ..support.wording import listing
from .replicates import redraw

if TYPE_CHECKING:
    from .results import Results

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
    absent_groups
        The model's groups that the data has no rows of.
    """

    n_parameters: int
    rank: int
    n_flat: int
    n_boundary: int
    empty_classes: list[tuple[Hashable, Any]]
    duplicate_classes: list[tuple[Hashable, Any, Any]]
    absent_groups: list[Any] = field(default_factory=list)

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
        if self.rank < self.n_parameters and self.absent_groups:
            messages.append(
                f"This data has no rows in the group {listing(self.absent_groups)}, so it can determine only "
                f"{self.rank:,} of the model's {self.n_parameters:,} parameters. Pass the data of the fit."
            )
        elif self.rank < self.n_parameters:
            messages.append(
                f"The model is not identified: the columns can determine only {self.rank:,} of its "
                f"{self.n_parameters:,} parameters, so other tables fit equally well. Use fewer classes or more "
                "columns."
            )
        if self.n_flat and not messages:
            messages.append(
                f"The fit is not identified by this data: the likelihood is flat or rising in {self.n_flat:,} of "
                "the directions around it. Refit to convergence on this data, use fewer classes, or leave out any "
                "covariate that separates them."
            )
        return messages

    def __str__(self) -> str:
        return "\n".join(self.messages) or f"The model is identified, with {self.n_parameters:,} parameters."


def identify(results: Results) -> Identification:
    chart = results.chart
    nodes = results.schema.nodes
    empty = []
    duplicates = []
    for latent, empty_states, pairs in find_spare_classes(results.fit, results.rows.weights.sum()):
        name = nodes[latent % len(nodes)]
        states = results.schema.states[name]
        empty += [(name, states[state]) for state in empty_states]
        duplicates += [(name, states[first], states[second]) for first, second in pairs]
    n_parameters = results.specification.n_parameters
    of_rows = results.rows.observations.groups
    present = set() if of_rows is None else set(np.unique(of_rows).tolist())
    absent = [label for number, label in enumerate(results.schema.groups.labels) if number not in present]
    found = Identification(n_parameters, n_parameters, 0, int(chart.boundary.sum()), empty, duplicates, absent)
    if results.is_large:
        if doubt := " ".join(found.messages) or _find_doubt(results):
            results.refuse_large(f"Without one, the model could not be shown to be identified. {doubt}")
        return found
    rank = generic_rank(results)
    n_flat = len(chart) - count_eigenvalues_above(chart.whiten(results.information.observed), FLAT)
    return replace(found, rank=rank, n_flat=n_flat)


def _find_doubt(results: Results) -> str | None:
    """A peak shows that a model is identified, unless it may be where a ridge ends on the boundary or a prior."""
    specification = results.specification
    chart = results.chart
    has_zeros = (chart.tables[chart.boundary] < 1).any() or (chart.along_boundary() != chart.theta).any()
    if has_zeros or specification.has_prior:
        tree = specification.tree
        if specification.parametric or not (specification.free.all() and tree.owns_table.all() and tree.n_groups == 1):
            return "With a prior or with entries at 0, that takes a model of free tables. Use fewer states or columns."
        if not meets_kruskal_condition(specification.tree, results.distinct.observations.codes):
            return "Some latent has too few neighbours, or answers, for its classes. Use fewer classes."
    if not is_peak(results.information):
        return "The likelihood is all but flat in some direction. Refit to convergence, or use fewer classes."
    return None


def generic_rank(results: Results) -> int:
    """The rank of the Jacobian of the patterns' probabilities, from the scores of patterns drawn at random.

    The fit itself is a poor place to look: where a ridge ends on the boundary, it passes for a peak. The rank is the
    same almost everywhere and nowhere higher, so the highest among a few random points is the answer.
    """
    specification = results.specification
    tree = specification.tree
    n_parameters = specification.n_parameters
    results.refuse_large()
    rng = np.random.default_rng(0)  # any draw gives the same rank
    gaps, totals = _without_answers(results).merged(tree, results.rows.weights)
    drafts = drafts_of(specification)
    rank = 0
    for attempt, (noise, rows_per_parameter, n_spare) in enumerate(_TRIES):
        if rank == n_parameters:
            break
        results.workers.report()
        n_units = int(rows_per_parameter * n_parameters + n_spare)
        if gaps.clusters is not None and specification.upper is not None:
            shapes = _small_clusters(gaps, totals, n_units, (2 + attempt) * int(tree.card[specification.upper]), rng)
            n_draws = np.ones(len(shapes))
        elif attempt:  # A rare pattern of gaps, group or covariate may be all that determines some parameter.
            shapes = gaps
            n_draws = np.ceil(n_units * np.maximum(totals / totals.sum(), _even_shares(gaps)))
        else:
            shapes = gaps
            n_draws = rng.multinomial(n_units, totals / totals.sum()).astype(np.float64)
        elsewhere = drafts.random(rng, 1)[0]
        elsewhere[: tree.n_entries] = tree.normalize(rng.uniform(0.1, 1, tree.n_entries))
        draft = drafts.floored(drafts.of(results.theta))
        theta = drafts.nearest((1 - noise) * draft + noise * elsewhere)
        end = specification.n_probabilities
        theta = specification.with_fixed(theta, np.append(np.maximum(results.theta[:end], FLOOR), results.theta[end:]))
        rows, counts = redraw(Distribution(specification, theta), shapes, n_draws, np.ones(len(shapes)), rng)
        chart = Chart.everywhere(specification, theta, counts.sum())
        rank = max(rank, count_eigenvalues_above(chart.whiten(chart.score_product(rows, counts)), _ROUNDING))
    return rank


def _without_answers(results: Results) -> Observations:
    """The rows' gaps, groups, clusters and covariates."""
    rows = results.rows.observations
    numbers = None if rows.numbers is None else rows.numbers.copy()
    if numbers is not None:
        numbers[: results.specification.n_numeric] *= 0  # which keeps a NaN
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


def meets_kruskal_condition(tree: Tree, codes: Codes) -> bool:
    """Whether each table is determined by the pattern of gaps of some row. False proves nothing.

    A latent with K classes is determined by neighbours that are independent given it, if the ranks of their tables,
    each less 1, sum to at least 2K - 1. This is Kruskal's condition, as Sidiropoulos and Bro extended it to any number
    of neighbours. A *span* is such a rank less 1, for tables in general position and the columns that a row answers.
    """
    full = (tree.card - 1).tolist()
    parents = tree.parent.tolist()
    n_rows = codes.shape[1]
    inner = np.flatnonzero(~tree.is_leaf).tolist()

    def own_span(node: int) -> Codes:
        is_answered = codes[tree.column[node]] != MISSING if tree.observed[node] else np.zeros(n_rows, dtype=bool)
        return np.asarray(is_answered * np.int32(2 * full[node] + 1))  # An answer determines the node by itself.

    below = {node: own_span(node) for node in inner}

    def span_below(node: int) -> Codes:
        return below[node] if node in below else own_span(node)

    def span_for_parent(node: int) -> Codes:
        return np.asarray(np.minimum(span_below(node), min(full[node], full[parents[node]])))

    for node in reversed(range(len(tree))):
        if parents[node] != NO_PARENT:
            below[parents[node]] += span_for_parent(node)

    around: dict[int, Codes] = {}
    for node, parent in enumerate(parents):
        total = span_below(node)
        is_determined = total >= full[node]
        if parent != NO_PARENT:
            total = total + np.minimum(around[parent] - span_for_parent(node), min(full[node], full[parent]))
            is_determined &= (around[parent] > 2 * full[parent]) | (full[parent] == 0)
        if full[node] and not (is_determined & (total > 2 * full[node])).any():
            return False
        if node in below:
            around[node] = total
    return True
