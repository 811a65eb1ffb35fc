"""Coordinates around a fitted model, in which its information is measured.

In a free table they are logits. Each distribution's largest entry is its reference, and every other entry that is off
the boundary has the coordinate log(entry / reference). Any other block has coordinates along some *directions*: in
the logarithms of a log-linear table, or in a term's coefficients. Boundary entries and fixed ones are held.
"""

from collections.abc import Iterator, Mapping
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..engine.messages import MessagePass, exponentiate
from ..engine.observations import Observations
from ..families.slopes import Slopes
from ..families.specification import Block, Specification
from ..inference.distribution import Distribution, Part
from ..inference.source import bind_terms
from ..support.arrays import Bools, Floats, Ints

_CELLS_PER_CHUNK = 1 << 22
_CELLS_PER_CHUNK_WITH_TERMS = 1 << 18
_NO_EFFECT = 1e-7  # of a direction on the entries that are off the boundary, relative to the largest
_STEP = 1e-5  # for the derivatives of a term's logarithms


class Chart:
    """Around `tables`, which hold no exact zero.

    `totals` are the rows that each distribution explains, and `metric` is the inverse of each coefficient's
    complete-data information. Directions and row scores are the rows of a matrix with a column per coordinate.
    """

    def __init__(
        self, specification: Specification, tables: Floats, totals: Floats, interior: Bools, metric: Floats
    ) -> None:
        tree = specification.tree
        self.specification, self.tree, self.tables, self._totals = specification, tree, tables, totals
        self._distribution = np.repeat(np.arange(len(totals)), np.diff(tree.distribution_at))
        has_logit, moves = interior & specification.free & tree.is_probability, np.zeros(len(tables), dtype=bool)
        found = []
        for block in () if specification.has_only_free_tables else specification.blocks:
            if block.sites:
                found.append((block, *self._term_directions(block, metric)))
                moves[block.entries] = True
            elif block.design is not None:
                directions, scales, moves[block.entries] = self._table_directions(block, interior[block.entries])
                found.append((block, directions, scales))
                has_logit[block.entries] = False
        references = np.lexsort((-tables[: tree.n_probabilities], self._distribution))[tree.distribution_at[:-1]]
        self.free: Ints = np.setdiff1d(np.flatnonzero(has_logit), references)  # the entries that have a logit
        # An entry of 1 is on the boundary too: nothing beside it can move.
        moves[: tree.n_probabilities] |= has_logit[: tree.n_probabilities] & np.isin(
            self._distribution, self._distribution[self.free]
        )
        self.boundary: Bools = ~moves & specification.free
        self._scales = np.concatenate([np.empty(0), *(scales for _, _, scales in found)])  # that whiten each direction
        self._directions = (
            _side_by_side([(block.entries, directions) for block, directions, _ in found], len(tables))
            if found
            else None
        )

    def __len__(self) -> int:
        return len(self.free) + len(self._scales)

    @cached_property
    def jacobian(self) -> sparse.csr_array:
        """(entry, coordinate): the derivatives of the tables and coefficients."""
        end, width = self.tree.n_probabilities, len(self._totals)
        members = _one_per_row(self.tables[:end], self._distribution, width)
        members.resize(len(self.tables), width)  # type: ignore[call-arg, arg-type]
        own = _one_per_row(self.tables[self.free], self.free, len(self.tables)).T
        shared = _one_per_row(self.tables[self.free], self._distribution[self.free], width).T
        if self._directions is None:
            return sparse.csr_array(own - members @ shared)
        changes = sparse.diags_array(np.where(self.tree.is_probability, self.tables, 1)) @ self._directions
        return sparse.csr_array(
            sparse.hstack([own - members @ shared, changes - members @ (members.T @ self._directions)])
        )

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

    def of_single_rows(self) -> "Chart":
        """The same coordinates, for the scores of a multilevel model's rows taken one by one."""
        chart = copy(self)
        chart.specification = self.specification.of_single_rows
        return chart

    def moved(self, steps: Floats) -> Floats:
        """The models after each of `steps`."""
        tables = np.tile(self.tables, (len(steps), 1))
        tables[:, self.free] *= np.exp(steps[:, : len(self.free)])
        if self._directions is not None:
            changes, end = steps[:, len(self.free) :] @ self._directions.T, self.tree.n_probabilities
            tables[:, :end] *= np.exp(changes[:, :end])
            tables[:, end:] += changes[:, end:]
        return self.tree.normalize(tables)

    def scores(self, tables: Floats, counts: Floats, gradient: Floats) -> Floats:
        """The gradients at a batch of models, from their tables' counts and their coefficients' gradient."""
        by_logits = counts - tables[:, : counts.shape[1]] * self.tree.totals(counts)
        if self._directions is None:
            return by_logits[:, self.free]
        return np.hstack([by_logits[:, self.free], np.hstack([by_logits, gradient]) @ self._directions])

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
        size = max(cells * self.tree.n_groups // self.tree.n_entries, 1)
        for part in Distribution(specification, self.tables).parts(rows, weights):
            for start in range(0, len(part.rows), size):
                chunk = slice(start, start + size)
                own = part._replace(
                    rows=part.rows.take(chunk),
                    potentials={node: logs[:, chunk] for node, logs in part.potentials.items()},
                    shares=None if part.shares is None else part.shares[chunk],
                )
                yield chunk if isinstance(part.places, slice) else part.places[chunk], self._pieces(own, given)

    def _pieces(self, part: Part, given: Mapping[int, int]) -> Iterator[tuple[Ints, Floats]]:
        specification, tree = self.specification, self.tree.single
        evidence = {node: exponentiate(logs)[0] for node, logs in part.potentials.items()}
        passed = MessagePass(tree, part.tables, part.rows.codes, given, evidence)
        for node in range(len(tree)):
            for coordinates, scores in self._table_scores(
                passed, node, self.tree.table_at[part.group * len(tree) + node]
            ):
                yield (
                    coordinates,
                    scores * part.shares if part.shares is not None and node == specification.upper else scores,
                )
        for block in specification.terms:
            if part.group in block.sites:
                coordinates, scores = self._term_scores(block, part, passed)
                is_upper = any(block is each for each in specification.cluster_terms)
                yield coordinates, scores * part.shares if part.shares is not None and is_upper else scores

    def _table_scores(self, passed: MessagePass, node: int, start: int) -> Iterator[tuple[Ints, Floats]]:
        """Those of the table that starts at an entry, with the potentials held."""
        tree = passed.tree
        above, end = passed.posterior(int(tree.parent[node])), start + tree.parent_card[node] * tree.card[node]

        def by_logits(entries: Ints) -> Floats:
            parent_states, states = np.divmod(entries - start, tree.card[node])
            scores: Floats = passed.beliefs[node][states]
            scores /= passed.messages[node][parent_states]
            scores -= 1
            scores *= above[parent_states]
            scores *= self.tables[entries, None]
            return scores

        coordinates = np.arange(*np.searchsorted(self.free, [start, end]))
        coordinates = coordinates[above.max(axis=1)[(self.free[coordinates] - start) // tree.card[node]] > 0]
        yield coordinates, by_logits(self.free[coordinates])
        if self._directions is not None and len(own := np.unique(self._directions[start:end].indices).astype(np.int64)):
            yield len(self.free) + own, self._directions[start:end][:, own].T @ by_logits(np.arange(start, end))

    def _term_scores(self, block: Block, part: Part, passed: MessagePass) -> tuple[Ints, Floats]:
        """The posterior mean of the derivative of its logarithms. Differences spare each family a formula for that."""
        entries = [np.arange(block.entries.start, block.entries.stop)]
        entries += [site.table.ravel() for site in block.sites[part.group] if isinstance(block.family, Slopes)]
        coordinates = np.unique(self.jacobian[np.concatenate(entries)].indices).astype(np.int64)
        steps = _STEP * (coordinates[:, None] == np.arange(len(self)))
        models, logs = self.moved(np.vstack([steps, -steps])), dict[int, Floats]()
        for term in bind_terms([block], part.group, passed.tree, part.rows):
            term.add_logs(models, logs)
        means = sum(np.einsum("ckr,kr->cr", values, passed.posterior(node)) for node, values in logs.items())
        return coordinates, np.subtract(*np.split(means, 2)) / (2 * _STEP)

    def _table_directions(self, block: Block, interior: Bools) -> tuple[Floats, Floats, Bools]:
        """The directions of a log-linear table off the boundary, their scales, and the entries they determine."""
        assert block.design is not None
        shape, probabilities = block.fixed.shape, self.tables[block.entries]
        design, weights = block.design.reshape(*shape, -1), (probabilities * interior).reshape(*shape, 1)
        means = (weights * design).sum(axis=1, keepdims=True) / np.maximum(
            weights.sum(axis=1, keepdims=True), np.finfo(float).tiny
        )
        centred = (design - means).reshape(len(probabilities), -1)
        counts = weights.ravel() * self._totals[self._distribution[block.entries]]
        _, sizes, axes = np.linalg.svd(centred * np.sqrt(counts)[:, None], full_matrices=False)
        has_effect = sizes > _NO_EFFECT * np.sqrt(counts.sum())
        directions = block.design @ axes[has_effect].T
        # A rare answer is still off the boundary if the common ones fix its probability.
        is_determined = abs(centred @ axes[~has_effect].T).sum(axis=1) < _NO_EFFECT**0.5
        is_alone = (is_determined.reshape(shape).sum(axis=1) < 2).repeat(shape[1])
        return directions, 1 / sizes[has_effect], is_determined & ~is_alone

    def _term_directions(self, block: Block, metric: Floats) -> tuple[Floats, Floats]:
        """Each is as long as one row's uncertainty, so that a small step along it is small for any class."""
        basis, end = block.family.basis(block.fixed.shape), self.tree.n_probabilities  # type: ignore[union-attr]
        errors = (1 / metric[block.entries.start - end : block.entries.stop - end] @ basis**2) ** -0.5
        lengths = np.minimum(errors * np.sqrt(self._totals.max()), 1)
        return basis * lengths, errors / lengths

    @cached_property
    def _whitening_parts(self) -> tuple[sparse.csr_array, ...]:
        """A diagonal, and two factors of rank one per distribution: the inverse square root of diag(p) - pp'."""
        probabilities, distribution, width = self.tables[self.free], self._distribution[self.free], len(self._totals)
        rest = np.sqrt(1 - np.bincount(distribution, probabilities)[distribution])
        scale = self._totals[distribution] ** -0.5
        own = _one_per_row(np.append(scale / np.sqrt(probabilities), self._scales), np.arange(len(self)), len(self))
        left = _one_per_row(scale * np.sqrt(probabilities) / (rest * (1 + rest)), distribution, width)
        right = _one_per_row(np.ones(len(self.free)), distribution, width)
        for factor in (left, right):
            factor.resize(len(self), width)  # type: ignore[call-arg, arg-type]
        return own, left, right.T.tocsr()


def _side_by_side(blocks: list[tuple[slice, Floats]], n_entries: int) -> sparse.csr_array:
    """(entry, direction), from each block's entries and its directions among them."""
    stacked: Any = sparse.block_diag([directions for _, directions in blocks], format="csr")
    entries = np.concatenate([np.arange(place.start, place.stop) for place, _ in blocks])
    return sparse.csr_array(_one_per_row(np.ones(len(entries)), entries, n_entries).T @ stacked)


def _one_per_row(values: Floats, columns: Ints, width: int) -> sparse.csr_array:
    return sparse.csr_array((values, columns, np.arange(len(values) + 1)), shape=(len(values), width))
