"""Coordinates around a fitted model, in which its information is measured.

In a free table they are logits. Each distribution's largest entry is its reference, and every other entry that is off
the boundary has the coordinate log(entry / reference). Any other block has coordinates along its family's `Axes`.
What is on the boundary or fixed is held.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ..engine.messages import MessagePass, exponentiate
from ..engine.observations import Observations
from ..families.family import Axes, Block, Logs
from ..families.specification import Specification
from ..support.arrays import Bools, Floats, Ints
from .distribution import Chunk, Distribution
from .source import bind_terms

_CELLS_PER_CHUNK = 1 << 22
_CELLS_PER_CHUNK_WITH_TERMS = 1 << 18
_STEP = 1e-5  # for the derivatives of logarithms


class _ChartedBlock(NamedTuple):
    block: Block
    coordinates: Ints
    directions: Floats  # (coefficient, coordinate)

    def around(self, theta: Floats) -> Floats:
        """The models a small step ahead along each direction, and then as far behind."""
        models = np.tile(theta, (2 * len(self.coordinates), 1))
        models[:, self.block.entries] += _STEP * np.vstack([self.directions.T, -self.directions.T])
        return models


class Chart:
    """Directions and row scores are the rows of a matrix with a column for each coordinate.

    Parameters
    ----------
    specification, theta
        The model, whose free tables hold no exact zero.
    totals
        The rows that each distribution of the free tables explains.
    interior
        Whether each entry of the free tables is off the boundary.
    axes
        Those of each parametric block.
    n_rows
        The size of the sample.

    Attributes
    ----------
    free
        The places in theta that have a logit. These are the first coordinates.
    boundary
        Whether each entry of the tree's tables is estimated at 0 or 1.
    """

    def __init__(
        self,
        specification: Specification,
        theta: Floats,
        totals: Floats,
        interior: Bools,
        axes: Sequence[Axes],
        n_rows: float,
    ) -> None:
        self.specification = specification
        self.tree = specification.tree
        self.theta = theta
        self.tables = specification.tables(theta)
        self._totals = totals
        self._distribution = np.repeat(np.arange(len(totals)), np.diff(specification.distribution_at))

        is_estimated = specification.free[: specification.n_probabilities]
        has_logit = interior & is_estimated
        references = np.lexsort((-theta[: len(interior)], self._distribution))[specification.distribution_at[:-1]]
        self.free: Ints = np.setdiff1d(np.flatnonzero(has_logit), references)
        # An entry of 1 is on the boundary too: nothing beside it can move.
        moves = has_logit & np.isin(self._distribution, self._distribution[self.free])
        self.boundary: Bools = np.zeros(self.tree.n_entries, dtype=bool)
        self.boundary[specification.table_entries] = ~moves & is_estimated

        self._blocks: list[_ChartedBlock] = []
        self._held: list[tuple[Block, Floats]] = []
        scales = [np.empty(0)]
        first = len(self.free)
        for block, own in zip(specification.parametric, axes, strict=True):
            if block.is_fixed:
                continue
            # Each direction is as long as one row's uncertainty, so that a small step along it is small for any class.
            errors = abs(own.free).max(axis=0, initial=0)
            lengths = np.minimum(errors * np.sqrt(n_rows), 1)
            self._blocks.append(_ChartedBlock(block, first + np.arange(len(errors)), own.free * lengths / errors))
            self._held.append((block, own.held))
            self.boundary[block.tables.ravel()] = own.boundary
            scales.append(errors / lengths)
            first += len(errors)
        self._scales = np.concatenate(scales)  # that whiten each direction

    @classmethod
    def everywhere(cls, specification: Specification, theta: Floats, n_rows: float) -> Self:
        """The chart of all parameters, around a model that is on no boundary."""
        axes = [
            Axes(basis / np.sqrt(n_rows), basis[:, :0], np.zeros(block.tables.size, dtype=bool))
            for block in specification.parametric
            for basis in [block.family.basis(block.shape)]
        ]
        totals = np.full(len(specification.distribution_at) - 1, n_rows)
        return cls(specification, theta, totals, np.ones(specification.n_probabilities, dtype=bool), axes, n_rows)

    def __len__(self) -> int:
        return len(self.free) + len(self._scales)

    @cached_property
    def jacobian(self) -> sparse.csr_array:
        """(entry, coordinate): the derivatives of the tree's tables."""
        entries = self.specification.table_entries
        n_entries = self.tree.n_entries
        width = len(self._totals)
        probabilities = self.theta[self.free]
        members = sparse.csr_array((self.tables[entries], (entries, self._distribution)), shape=(n_entries, width))
        own = _one_per_row(probabilities, entries[self.free], n_entries).T
        shared = _one_per_row(probabilities, self._distribution[self.free], width).T
        by_logits = sparse.csr_array(own - members @ shared)
        if not self._blocks:
            return by_logits
        return sparse.csr_array(sparse.hstack([by_logits, sparse.diags_array(self.tables) @ self._log_slopes]))

    @cached_property
    def _directions(self) -> sparse.csr_array:
        """(coefficient, direction)."""
        first = self.specification.n_probabilities
        pieces = [(np.arange(b.entries.start, b.entries.stop) - first, own) for b, _, own in self._blocks]
        return _side_by_side(pieces, self.specification.size - first)

    @cached_property
    def _log_slopes(self) -> sparse.csr_array:
        """(entry, direction): the derivatives of the logarithms of the tables that coefficients give."""
        pieces = []
        for charted in self._blocks:
            block = charted.block
            tables = block.family.table(charted.around(self.theta)[:, block.coefficients], block.shape)
            ahead, behind = np.split(np.log(tables + np.finfo(float).tiny).reshape(len(tables), block.tables.size), 2)
            pieces.append((block.tables.ravel(), (ahead - behind).T / (2 * _STEP)))
        return _side_by_side(pieces, self.tree.n_entries)

    @cached_property
    def nodes(self) -> Ints:
        """The node of the tree that each coordinate belongs to."""
        places = [self.free, *(np.full(len(own), block.entries.start) for block, own, _ in self._blocks)]
        return self.specification.node_of_parameter.take(np.concatenate(places))

    def along_boundary(self) -> Floats:
        """A model in which every coefficient that the boundary leaves undetermined has changed, and no other."""
        theta = self.theta.copy()
        rng = np.random.default_rng(0)  # Any draw will do, as long as no two directions cancel.
        for block, held in self._held:
            theta[block.entries] += held @ rng.uniform(1, 2, held.shape[1])
        return theta

    @cached_property
    def whitening(self) -> sparse.csr_array:
        """The directions along which the information would be the identity if the latents were observed."""
        own, left, right = self._whitening_parts
        return sparse.csr_array(own + left @ right)

    def whiten(self, information: Floats) -> Floats:
        """A symmetric matrix in the coordinates of `whitening`."""
        return self.whitening_times(self.whitening_times(information).T.copy())

    def whitening_times(self, columns: Floats) -> Floats:
        """`whitening @ columns`, at a cost that does not grow with the number of states."""
        own, left, right = self._whitening_parts
        product: Floats = own @ columns
        product += left @ (right @ columns)
        return product

    def steps_of(self, whitened: Floats) -> Floats:
        """`whitening.T @ whitened`: the columns in this chart's coordinates."""
        own, left, right = self._whitening_parts
        return np.asarray(own @ whitened + right.T @ (left.T @ whitened))

    def of_single_rows(self) -> Self:
        """The same coordinates, for the scores of a multilevel model's rows taken one by one."""
        chart = copy(self)
        chart.specification = self.specification.of_single_rows
        return chart

    def moved(self, steps: Floats) -> Floats:
        """The thetas after each of `steps`."""
        end = self.specification.n_probabilities
        theta = np.tile(self.theta, (len(steps), 1))
        theta[:, self.free] *= np.exp(steps[:, : len(self.free)])
        theta[:, :end] /= self.specification.totals(theta[:, :end])
        if self._blocks:
            theta[:, end:] += steps[:, len(self.free) :] @ self._directions.T
        return theta

    def scores(self, theta: Floats, counts: Floats, gradient: Floats) -> Floats:
        """The gradients at a batch of models, from their free tables' counts and their coefficients' gradient."""
        by_logits = (counts - theta[:, : counts.shape[1]] * self.specification.totals(counts))[:, self.free]
        return np.hstack([by_logits, gradient @ self._directions]) if self._blocks else by_logits

    def score_product(self, rows: Observations, weights: Floats) -> Floats:
        """The weighted sum of the outer products of the rows' scores or, in a multilevel model, of the clusters'."""
        if rows.clusters is not None:
            totals = self.unit_scores(rows, weights, np.unique(rows.clusters, return_inverse=True)[1])
            return totals.T @ totals
        product = np.zeros((len(self), len(self)))
        for places, pieces in self._row_scores(rows, weights, {}):
            roots = np.sqrt(weights[places])
            scores = np.zeros((len(self), len(roots)))
            for coordinates, piece in pieces:
                scores[coordinates] += piece * roots
            product += scores @ scores.T
        return product

    def unit_scores(self, rows: Observations, weights: Floats, unit_of_row: Ints) -> Floats:
        """(unit, coordinate): the weighted sum of the scores in each unit, such as a cluster, numbered from 0."""
        totals = np.zeros((len(self), unit_of_row.max() + 1))
        for places, pieces in self._row_scores(rows, weights, {}):
            members = _one_per_row(weights[places], unit_of_row[places], totals.shape[1])
            for coordinates, piece in pieces:
                totals[coordinates] += piece @ members
        return totals.T

    def project_scores(self, rows: Observations, directions: Floats, weights: Floats | None = None) -> Floats:
        """(row, direction): the slope of each row's log-likelihood. `weights` count the rows within clusters."""
        slopes = np.zeros((len(directions), len(rows)))
        for places, pieces in self._row_scores(rows, weights, {}):
            for coordinates, piece in pieces:
                slopes[:, places] += directions[:, coordinates] @ piece
        return slopes.T

    def sum_scores(self, rows: Observations, weights: Floats, given: Mapping[int, int]) -> Floats:
        """A sum of the rows' scores for each column of `weights`, as if the latents in `given` had those states."""
        total = np.zeros((len(self), weights.shape[1]))
        for places, pieces in self._row_scores(rows, None, given):
            for coordinates, piece in pieces:
                total[coordinates] += piece @ weights[places]
        return total.T

    def _row_scores(
        self, rows: Observations, weights: Floats | None, given: Mapping[int, int]
    ) -> Iterator[tuple[Ints | slice, Iterator[tuple[Ints, Floats]]]]:
        """Chunks of rows, with pieces that add up to their scores: coordinates, and a (coordinate, row) matrix."""
        specification = self.specification
        cells = _CELLS_PER_CHUNK_WITH_TERMS if specification.terms else _CELLS_PER_CHUNK
        size = max(cells * self.tree.n_groups // max(self.tree.n_entries, specification.size), 1)
        for chunk in Distribution(specification, self.theta).chunks(rows, weights):
            for start in range(0, len(chunk.rows), size):
                some = slice(start, start + size)
                own = chunk._replace(
                    rows=chunk.rows.take(some),
                    potentials={node: logs[:, some] for node, logs in chunk.potentials.items()},
                    shares=None if chunk.shares is None else chunk.shares[some],
                )
                yield some if isinstance(chunk.places, slice) else chunk.places[some], self._pieces(own, given)

    def _pieces(self, chunk: Chunk, given: Mapping[int, int]) -> Iterator[tuple[Ints, Floats]]:
        """A cluster's rows share the score of its upper latent."""
        specification = self.specification
        tree = self.tree.single
        evidence = {node: exponentiate(logs)[0] for node, logs in chunk.potentials.items()}
        passed = MessagePass(tree, chunk.tables, chunk.rows.codes, given, evidence)
        shares = 1 if chunk.shares is None else chunk.shares
        for node in range(len(tree)):
            coordinates, scores = self._table_scores(passed, node, specification.copies_of(node)[chunk.group])
            yield coordinates, scores * shares if node == specification.upper else scores
        for charted in self._blocks:
            if charted.block.sums.size and charted.block.serves(chunk.group):
                scores = self._term_scores(charted, chunk, passed)
                yield (
                    charted.coordinates,
                    scores * shares if (specification.upper,) in charted.block.members else scores,
                )

    def _table_scores(self, passed: MessagePass, node: int, copy: int) -> tuple[Ints, Floats]:
        """Those of one group's `copy` of a node's table, with the potentials held."""
        tree = passed.tree
        above = passed.posterior(int(tree.parent[node]))
        start = self.tree.table_at[copy]
        end = start + tree.parent_card[node] * tree.card[node]

        def by_logits(entries: Ints) -> Floats:
            parent_states, states = np.divmod(entries - start, tree.card[node])
            scores: Floats = passed.beliefs[node][states]
            scores /= passed.messages[node][parent_states]
            scores -= 1
            scores *= above[parent_states]
            scores *= self.tables[entries, None]
            return scores

        if self.specification.free_tables[copy] or not self._blocks:
            coordinates = np.arange(*np.searchsorted(self._free_entries, [start, end]))
            parent_states = (self._free_entries[coordinates] - start) // tree.card[node]
            coordinates = coordinates[above.max(axis=1)[parent_states] > 0]
            return coordinates, by_logits(self._free_entries[coordinates])
        slopes = self._log_slopes[start:end]
        directions = np.unique(slopes.indices).astype(np.int64)
        return len(self.free) + directions, slopes[:, directions].T @ by_logits(np.arange(start, end))

    @cached_property
    def _free_entries(self) -> Ints:
        return self.specification.table_entries[self.free]

    def _term_scores(self, charted: _ChartedBlock, chunk: Chunk, passed: MessagePass) -> Floats:
        """The posterior mean of the derivative of its logarithms. Differences spare each family a formula for that."""
        if not len(charted.coordinates):
            return np.empty((0, len(chunk.rows)))
        models = charted.around(self.theta)
        logs: Logs = {}
        for term in bind_terms([charted.block], chunk.group, passed.tree, chunk.rows):
            term.add_logs(models, logs)
        means = sum(np.einsum("ckr,kr->cr", values, passed.posterior(node)) for node, values in logs.items())
        return np.asarray(np.subtract(*np.split(means, 2)) / (2 * _STEP))

    @cached_property
    def _whitening_parts(self) -> tuple[sparse.csr_array, ...]:
        """A diagonal, and two factors of rank one per distribution: the inverse square root of diag(p) - pp'."""
        probabilities = self.theta[self.free]
        distribution = self._distribution[self.free]
        width = len(self._totals)
        rest = np.sqrt(1 - np.bincount(distribution, probabilities, width)[distribution])
        scale = self._totals[distribution] ** -0.5
        own = _one_per_row(np.append(scale / np.sqrt(probabilities), self._scales), np.arange(len(self)), len(self))
        left = _one_per_row(scale * np.sqrt(probabilities) / (rest * (1 + rest)), distribution, width)
        right = _one_per_row(np.ones(len(self.free)), distribution, width)
        for factor in (left, right):
            factor.resize(len(self), width)  # type: ignore[call-arg, arg-type]
        return own, left, right.T.tocsr()


def _side_by_side(pieces: list[tuple[Ints, Floats]], n_rows: int) -> sparse.csr_array:
    """A matrix from dense pieces, each with the rows that it takes. Their columns follow each other."""
    columns = [_one_per_row(np.ones(len(rows)), rows, n_rows).T @ sparse.csr_array(piece) for rows, piece in pieces]
    return sparse.csr_array(sparse.hstack(columns))


def _one_per_row(values: Floats, columns: Ints, width: int) -> sparse.csr_array:
    return sparse.csr_array((values, columns, np.arange(len(values) + 1)), shape=(len(values), width))
