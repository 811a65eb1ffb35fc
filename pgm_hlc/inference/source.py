"""Data as EM sees it: models go in, and the expected statistics of all their blocks come out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from ..engine import cost
from ..engine.kernel.vectors import MANY_LANES, PACK
from ..engine.observations import Observations
from ..engine.planned import ByNode, Expectation, PlannedRows, RowBatch, rows_per_batch, split_rows, total_of
from ..engine.tree import FLOOR, Tree
from ..families.family import Block, Family, Logs, Term
from ..families.specification import Specification
from ..support.arrays import Floats, Ints, offsets
from ..support.workers import Workers
from .clusters import first_rows, solve_upper_level

_MOST_SHARDS = 32  # A shard is a run of batches that one thread takes at a time.
# A batch's potentials, for all lanes, should stay in the processor's cache.
_STATES_PER_BATCH = 20_000
_FEWEST_ROWS_WITH_POTENTIALS = 1024
_FEWEST_DRAWN_OF_GROUP = 500
_FEWEST_DRAWN_CLUSTERS = 200
_TINY_WEIGHT = 1e-100


class Source(Protocol):
    """All that EM and the searches need of data, here or in other processes."""

    specification: Specification
    total_weight: float
    n_distinct_rows: int  # at most, if the data is in parts
    cost: float  # of one pass, in the units of `engine.cost`
    can_subsample: bool = False

    def expect(self, theta: Floats, workers: Workers, weights: Floats | None = None, power: float = 1) -> Expectation:
        """The E-step for a batch of models, with their tables raised to `power`.

        `weights`, as `reweigh` gives them, replace the data's own.
        """
        ...

    def reweigh(self, rng: np.random.Generator, n_models: int, share: float) -> Floats:
        """Random row weights, as noisy as those of a subsample with this share of the rows.

        There is a row of numbers for each model, which only `expect` need understand.
        """
        ...

    def for_specification(self, specification: Specification, workers: Workers) -> Source:
        """The same rows, for another specification of the same tree."""
        ...

    def subsample(self, rng: np.random.Generator, share: float, workers: Workers) -> Source:
        """A smaller data set with about this share of the rows, if it `can_subsample`."""
        return self

    def in_one_call(self) -> LocalSource | None:
        """Itself, if its whole E-step is one call of the kernel, so that compiled code can iterate it."""
        return None

    def splits_by_run(self, n_runs: int, n_threads: int) -> bool:
        """Whether each thread should take its own share of the runs. Otherwise the threads share each E-step."""
        return False


class _BoundBatch(NamedTuple):
    """A batch of rows with the terms that act on them."""

    rows: slice
    terms: list[Term]
    clusters: slice  # in a multilevel model: those that the rows make up
    cluster_terms: list[Term]  # bound to a row of each


class LocalSource(Source):
    """Distinct rows in this process's memory, sorted by group or cluster.

    Other weights are for each row or, in a multilevel model, for each cluster.
    """

    can_subsample = True

    def __init__(self, specification: Specification, rows: Observations, weights: Floats, workers: Workers) -> None:
        self.specification = specification
        self.rows = rows
        self.weights = weights
        self.total_weight = float(weights.sum())
        self.n_distinct_rows = len(rows)
        self._cluster_starts = np.empty(0, dtype=np.int64) if rows.clusters is None else first_rows(rows.clusters)
        self._bound: list[_BoundBatch] = []
        self._weight_places: Ints | None = None

        terms = bind_terms(specification.terms, 0, specification.tree.single, rows.take(slice(1)))
        with_potentials = {node for term in terms for node in term.nodes} | {specification.upper} - {None}
        if with_potentials:
            self._plan_each_batch([node for node in with_potentials if node is not None], workers)
        else:
            self._plan_each_shard(workers)

    def _plan_each_shard(self, workers: Workers) -> None:
        """Without potentials, the kernel takes a whole shard in one call."""
        tree = self.specification.tree
        groups = self.rows.groups
        most = rows_per_batch(tree.single)
        batches = split_rows(len(self.rows), most, groups)
        # The kernel reads weights in whole packs, so zeros follow each batch that does not fill its last.
        lengths = np.array([batch.rows.stop - batch.rows.start for batch in batches])
        shifts = offsets(-lengths % PACK)[:-1]
        if groups is not None:
            self._weight_places = np.arange(len(self.rows)) + shifts.repeat(lengths)
        batches = [
            batch._replace(first_weight=batch.rows.start + shift)
            for batch, shift in zip(batches, shifts.tolist(), strict=True)
        ]
        self._shards = _into_shards(len(batches), len(self.rows), most)
        self.planned = PlannedRows(tree, self.rows.codes, [[batches[n] for n in own] for own in self._shards], workers)
        self.cost = self.planned.cost
        self._own_weights = self.padded(self.weights[None])

    def _plan_each_batch(self, with_potentials: list[int], workers: Workers) -> None:
        specification = self.specification
        rows = self.rows
        starts = self._cluster_starts
        tree = specification.tree

        def bind(batch: RowBatch) -> _BoundBatch:
            clusters = slice(*np.searchsorted(starts, [batch.rows.start, batch.rows.stop]))
            terms = bind_terms(specification.row_terms, batch.group, tree.single, rows.take(batch.rows))
            cluster_terms = bind_terms(specification.cluster_terms, 0, tree.single, rows.take(starts[clusters]))
            return _BoundBatch(batch.rows, terms, clusters, cluster_terms)

        n_states = int(tree.card[with_potentials].sum())
        most = max(_STATES_PER_BATCH // n_states, _FEWEST_ROWS_WITH_POTENTIALS)
        batches = _whole_clusters(starts, len(rows), most) if len(starts) else split_rows(len(rows), most, rows.groups)
        self._bound = workers.map(bind, batches)
        self._shards = _into_shards(len(batches), len(rows), most)
        self.planned = PlannedRows(tree, rows.codes, [[batch] for batch in batches], workers, with_potentials)

        n_coefficients = (specification.size - specification.n_probabilities) // tree.n_groups
        one_pass = self.planned.cost + cost.of_terms(len(rows), len(batches), n_states, n_coefficients)
        self.cost = one_pass * (2 if len(starts) else 1)

    def in_one_call(self) -> LocalSource | None:
        return self if len(self._shards) == 1 and not self._bound else None

    def splits_by_run(self, n_runs: int, n_threads: int) -> bool:
        # NumPy holds the GIL for most of what coefficients need.
        if self._bound or self.specification.parametric:
            return False
        return len(self._shards) == 1 or n_runs >= n_threads * MANY_LANES

    def padded(self, weights: Floats | None) -> Floats:
        """Weights as the kernel reads them, in whole packs."""
        if weights is None:
            return self._own_weights
        n_rows = weights.shape[1]
        places = self._weight_places
        padded = np.zeros((len(weights), PACK + (n_rows if places is None else places[-1] + 1)))
        padded[:, slice(n_rows) if places is None else places] = weights
        return padded

    def expect(self, theta: Floats, workers: Workers, weights: Floats | None = None, power: float = 1) -> Expectation:
        tables = self.specification.tables(theta)
        tables = tables if power == 1 else tables**power
        if self._bound:
            return total_of(workers.map(partial(self._expect_batches, theta, tables, weights, workers), self._shards))
        padded = self.padded(weights)
        self.planned.layout(self.planned.n_lanes_for(len(tables)))  # once, and not on each thread

        def expect_shard(shard: int) -> Expectation:
            workers.report()
            return self.planned.expect(shard, tables, padded)

        return total_of(workers.map(expect_shard, range(len(self._shards))))

    def reweigh(self, rng: np.random.Generator, n_models: int, share: float) -> Floats:
        """The weights themselves."""
        weights = np.ones(len(self._cluster_starts)) if len(self._cluster_starts) else self.weights
        unit = max(weights.min(), weights.mean() / 1000)  # so that the weights' scale does not matter
        return rng.gamma(share * weights / unit, unit / share, (n_models, len(weights)))

    def for_specification(self, specification: Specification, workers: Workers) -> Source:
        return LocalSource(specification, self.rows, self.weights, workers)

    def subsample(self, rng: np.random.Generator, share: float, workers: Workers) -> Source:
        """Of whole clusters, if there are many. A few are large, and so each can spare rows."""
        if share * len(self._cluster_starts) < _FEWEST_DRAWN_CLUSTERS:
            places, weights = _draw_rows(self.weights, self.rows.groups, rng, share)
        else:
            sizes = np.diff(self._cluster_starts, append=len(self.rows))
            places = np.flatnonzero((rng.random(len(sizes)) < share).repeat(sizes))
            weights = self.weights[places]
        return LocalSource(self.specification, self.rows.take(places), weights, workers)

    @np.errstate(all="ignore")  # on each thread: a wild trial scores -inf or NaN, and is rejected
    def _expect_batches(
        self, theta: Floats, tables: Floats, weights: Floats | None, workers: Workers, numbers: Ints
    ) -> Expectation:
        total = Expectation(np.zeros((len(theta), self.specification.n_statistics)), np.zeros(len(theta)))
        for number in numbers.tolist():
            workers.report()
            rows, terms, _, _ = self._bound[number]
            # A small batch takes more models at once, which saves calls.
            n_at_once = MANY_LANES * max(2 * _FEWEST_ROWS_WITH_POTENTIALS // (rows.stop - rows.start), 1)
            for first in range(0, len(theta), n_at_once):
                models = slice(first, first + n_at_once)
                statistics = total.statistics[models]
                logs: Logs = {}
                collectors = [term.add_logs(theta[models], logs) for term in terms]
                if self.specification.upper is None:
                    own = self.weights[None, rows] if weights is None else weights[models, rows]
                    found, mass = self.planned.expect_with_potentials(number, tables[models], logs, own)
                else:
                    of_clusters = None if weights is None else weights[models]
                    found, mass = self._expect_clusters(
                        number, theta[models], tables[models], logs, of_clusters, statistics
                    )
                statistics[:, : tables.shape[1]] += found.statistics
                total.log_likelihoods[models] += found.log_likelihoods
                for collect in collectors:
                    collect(mass, statistics)
        return total

    def _expect_clusters(
        self, number: int, theta: Floats, tables: Floats, logs: Logs, weights: Floats | None, statistics: Floats
    ) -> tuple[Expectation, ByNode]:
        """The two passes that `clusters` describes. The upper latent's distribution counts once for each cluster."""
        upper = self.specification.upper
        tree = self.specification.tree
        assert upper is not None
        batch = self._bound[number]
        starts = self._cluster_starts[batch.clusters] - batch.rows.start
        row_weights = self.weights[batch.rows]
        cluster_weights = np.ones((1, len(starts))) if weights is None else weights[:, batch.clusters] + _TINY_WEIGHT
        all_weights = row_weights * cluster_weights.repeat(np.diff(starts, append=len(row_weights)), axis=1)

        log_priors = {upper: np.log(np.maximum(tree.table(tables, upper), FLOOR)).mT.repeat(len(starts), axis=2)}
        collectors = [term.add_logs(theta, log_priors) for term in batch.cluster_terms]
        tables = tables.copy()
        tree.table(tables, upper)[:] = 1
        logs.setdefault(upper, np.zeros((len(theta), tree.card[upper], len(row_weights))))
        alone, mass = self.planned.expect_with_potentials(number, tables, logs, all_weights)
        level = solve_upper_level(mass[upper] / all_weights[:, None], log_priors[upper], row_weights, starts)

        logs[upper] += level.corrections
        (counts, _), mass = self.planned.expect_with_potentials(number, tables, logs, all_weights)
        cluster_mass = level.posteriors * cluster_weights[:, None]
        tree.table(counts, upper)[:, 0] = cluster_mass.sum(axis=2)
        for collect in collectors:
            collect({upper: cluster_mass}, statistics)
        return Expectation(counts, alone.log_likelihoods + np.vecdot(level.log_ratios, cluster_weights)), mass


def bind_terms(blocks: Sequence[Block], group: int, tree: Tree, rows: Observations) -> list[Term]:
    """The terms that act in one group, whose rows these are."""
    by_family: dict[Family, list[Block]] = defaultdict(list)
    for block in blocks:
        if block.serves(group):
            by_family[block.family].append(block)
    return [term for family, own in by_family.items() for term in family.bind(own, group, tree, rows)]


def _into_shards(n_batches: int, n_rows: int, most_rows: int) -> list[Ints]:
    """The batches of each shard. Small groups share one, so there are no more than the rows alone would need."""
    return np.array_split(np.arange(n_batches), min(len(split_rows(n_rows, most_rows)), n_batches, _MOST_SHARDS))


def _whole_clusters(starts: Ints, n_rows: int, most: int) -> list[RowBatch]:
    firsts = starts[first_rows(starts // most)].tolist()
    return [RowBatch(0, slice(start, end)) for start, end in pairwise([*firsts, n_rows])]


def _draw_rows(weights: Floats, groups: Ints | None, rng: np.random.Generator, share: float) -> tuple[Ints, Floats]:
    """A subsample's rows and weights.

    A heavy row is drawn more often and then weighs less. A small group keeps all its rows, or it could not be fitted.
    """
    shares = share if groups is None else np.clip(_FEWEST_DRAWN_OF_GROUP / np.bincount(groups)[groups], share, 1)
    chances = np.clip(shares * weights / weights.mean(), shares, 1)
    places = np.flatnonzero(rng.random(len(weights)) < chances)
    return places, (shares / chances * weights)[places]
