"""The `Source` of any specification, whose result is the expected statistics of all its blocks."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..engine import cost
from ..engine.kernel.vectors import MANY_LANES
from ..engine.observations import Observations
from ..engine.potentials import BlockExpectation, PotentialKernel
from ..engine.source import Expectation, LocalData, Source, draw_rows, random_weights, split_rows, total_of
from ..engine.tree import FLOOR, Tree
from ..families.family import Logs, Site, Term, TermFamily
from ..families.specification import Block, Specification
from ..support.arrays import Floats, Ints
from ..support.workers import Workers
from .clusters import first_rows, solve_upper_level

# A block's potentials, for all lanes, should stay in the processor's cache.
_STATES_PER_BLOCK = 20_000
_FEWEST_ROWS = 1024
_MOST_SHARDS = 32
_FEWEST_DRAWN_CLUSTERS = 200
_TINY_WEIGHT = 1e-100


def make_source(specification: Specification, rows: Observations, weights: Floats, workers: Workers) -> Source:
    """For distinct rows, sorted by group or cluster."""
    if specification.terms or specification.upper is not None:
        return TermData(specification, rows, weights, workers)
    return LocalData(specification.tree, rows.codes, weights, workers, groups=rows.groups)


def bind_terms(blocks: Sequence[Block], group: int, tree: Tree, rows: Observations) -> list[Term]:
    """The terms that act in one group, whose rows these are."""
    sites: dict[TermFamily, list[Site]] = defaultdict(list)
    for block in blocks:
        sites[block.term_family] += block.sites.get(group, ())
    return [term for family, own in sites.items() if own for term in family.bind(own, tree, rows)]


class _RowBlock(NamedTuple):
    rows: slice
    terms: list[Term]
    clusters: slice  # in a multilevel model: those that the rows make up
    cluster_terms: list[Term]  # bound to a row of each


class TermData(Source):
    """Rows that bring potentials of their own. Other weights are per row or, in a multilevel model, per cluster."""

    can_subsample = True

    def __init__(self, specification: Specification, rows: Observations, weights: Floats, workers: Workers) -> None:
        self.tree = tree = specification.tree
        self.total_weight, self.n_distinct_rows = float(weights.sum()), len(rows)
        self._specification, self._rows, self._weights, self._upper = specification, rows, weights, specification.upper
        self._n_statistics = max(specification.n_statistics, tree.n_probabilities)
        self._starts = starts = np.empty(0, dtype=np.int64) if rows.clusters is None else first_rows(rows.clusters)

        def bind(block: tuple[int, slice]) -> _RowBlock:
            group, own = block
            clusters = slice(*np.searchsorted(starts, [own.start, own.stop]))
            terms = bind_terms(specification.row_terms, group, tree.single, rows.take(own))
            return _RowBlock(
                own, terms, clusters, bind_terms(specification.cluster_terms, 0, tree, rows.take(starts[clusters]))
            )

        nodes = {
            node for term in bind_terms(specification.terms, 0, tree.single, rows.take(slice(1))) for node in term.nodes
        }
        nodes |= {self._upper} if self._upper is not None else set()
        n_states = int(tree.card[list(nodes)].sum())
        most = max(_STATES_PER_BLOCK // n_states, _FEWEST_ROWS)
        blocks = _whole_clusters(starts, len(rows), most) if len(starts) else split_rows(len(rows), most, rows.groups)
        self._blocks = workers.map(bind, blocks)
        self._shards = np.array_split(
            np.arange(len(blocks)), min(len(split_rows(len(rows), most)), len(blocks), _MOST_SHARDS)
        )
        self._kernel = PotentialKernel(tree, rows.codes, blocks, list(nodes), workers)
        one_pass = self._kernel.cost + cost.of_terms(
            len(rows), len(blocks), n_states, len(tree.coefficients.node) // tree.n_groups
        )
        self.cost = one_pass * (2 if len(starts) else 1)

    def expect(self, tables: Floats, workers: Workers, weights: Floats | None = None) -> Expectation:
        return total_of(workers.map(partial(self._expect_shard, tables, weights, workers), self._shards))

    def reweigh(self, rng: np.random.Generator, n_models: int, share: float) -> Floats:
        return random_weights(np.ones(len(self._starts)) if len(self._starts) else self._weights, rng, n_models, share)

    def subsample(self, rng: np.random.Generator, share: float, workers: Workers) -> Source:
        """Of whole clusters, if there are many. A few are large, and so each can spare rows."""
        if share * len(self._starts) < _FEWEST_DRAWN_CLUSTERS:
            rows, weights = draw_rows(self._weights, self._rows.groups, rng, share)
        else:
            sizes = np.diff(self._starts, append=len(self._rows))
            rows = np.flatnonzero((rng.random(len(sizes)) < share).repeat(sizes))
            weights = self._weights[rows]
        return TermData(self._specification, self._rows.take(rows), weights, workers)

    def _expect_shard(self, tables: Floats, weights: Floats | None, workers: Workers, numbers: Ints) -> Expectation:
        total = Expectation(np.zeros((len(tables), self._n_statistics)), np.zeros(len(tables)))
        for number in numbers.tolist():
            workers.report()
            rows, terms, _, _ = self._blocks[number]
            # A small block takes more models at once, which saves calls.
            n_at_once = MANY_LANES * max(2 * _FEWEST_ROWS // (rows.stop - rows.start), 1)
            for first in range(0, len(tables), n_at_once):
                batch, logs = slice(first, first + n_at_once), dict[int, Floats]()
                models, statistics = tables[batch], total.counts[batch]
                collectors = [term.add_logs(models, logs) for term in terms]
                if self._upper is not None:
                    found = self._expect_clusters(
                        number, models, logs, None if weights is None else weights[batch], statistics
                    )
                else:
                    own_weights = self._weights[None, rows] if weights is None else weights[batch, rows]
                    found = self._kernel.expect(number, models, logs, own_weights)
                statistics[:, : self.tree.n_probabilities] += found.counts
                total.log_likelihoods[batch] += found.log_likelihoods
                for collect in collectors:
                    collect(found.mass, statistics)
        return total

    def _expect_clusters(
        self, number: int, models: Floats, logs: Logs, weights: Floats | None, statistics: Floats
    ) -> BlockExpectation:
        """The two passes that `clusters` describes. The upper latent's own table and slopes count once per cluster."""
        assert self._upper is not None
        upper, tree, block = self._upper, self.tree, self._blocks[number]
        starts, row_weights = self._starts[block.clusters] - block.rows.start, self._weights[block.rows]
        cluster_weights = np.ones((1, len(starts))) if weights is None else weights[:, block.clusters] + _TINY_WEIGHT
        all_weights = row_weights * cluster_weights.repeat(np.diff(starts, append=len(row_weights)), axis=1)
        priors = {upper: np.log(np.maximum(tree.table(models, upper), FLOOR)).mT.repeat(len(starts), axis=2)}
        collectors = [term.add_logs(models, priors) for term in block.cluster_terms]

        tables = models.copy()
        tree.table(tables, upper)[:] = 1
        logs.setdefault(upper, np.zeros((len(models), tree.card[upper], len(row_weights))))
        alone = self._kernel.expect(number, tables, logs, all_weights)
        level = solve_upper_level(alone.mass[upper] / all_weights[:, None], priors[upper], row_weights, starts)
        logs[upper] += level.corrections
        counts, _, mass = self._kernel.expect(number, tables, logs, all_weights)
        cluster_mass = level.posteriors * cluster_weights[:, None]
        tree.table(counts, upper)[:, 0] = cluster_mass.sum(axis=2)
        for collect in collectors:
            collect({upper: cluster_mass}, statistics)
        return BlockExpectation(counts, alone.log_likelihoods + np.vecdot(level.log_ratios, cluster_weights), mass)


def _whole_clusters(starts: Ints, n_rows: int, most: int) -> list[tuple[int, slice]]:
    firsts = starts[first_rows(starts // most)].tolist()
    return [(0, slice(start, end)) for start, end in pairwise([*firsts, n_rows])]
