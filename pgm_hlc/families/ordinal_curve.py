"""Binary or ordinal waves whose log odds follow a growth curve."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import log_softmax

from ..engine.observations import Observations
from ..engine.tree import FLOOR, Tree
from ..support.arrays import Floats, Ints
from .family import (
    NO_STATE,
    Axes,
    Block,
    Collect,
    Logs,
    Parameter,
    Shape,
    Term,
    Units,
    add_logs,
    add_sums,
)
from .predictor import Predictor, Regressors, score_of_rows
from .regressions import LEAST_MOVE, RegressionFamily
from .scoring import Score, Sharing

_ON_BOUNDARY = 1e-6  # a probability
_LEAST_PROBABILITY = 1e-3  # of a table that a start is taken from


@dataclass(frozen=True)
class OrdinalCurve(RegressionFamily):
    """Waves of a binary or ordinal item, whose curve is the log odds of one step up its scale.

    The logit of an answer is its score, from 0 to 1, times the predictor. Each answer but the first and the last adds
    an *offset*, which all classes and waves share. The offsets follow the predictor's coefficients.

    Each wave has a table, which is that at the covariates' centre. A term makes up for the rows' own covariates and
    times. So a class's statistics are its tables' counts and, if there is a term, that term's counts and its score.
    """

    predictor: Predictor
    scores: tuple[float, ...]  # the answers' places on their scale, from 0

    name: ClassVar[str] = "ordinal"
    is_ordered: ClassVar[bool] = True

    @cached_property
    def sharing(self) -> Sharing:
        return Sharing(self.predictor.sharing.is_shared + (True,) * (len(self.scores) - 2))

    @cached_property
    def _scores(self) -> Floats:
        return np.asarray(np.array(self.scores) / self.scores[-1])

    def by_state(self, shape: Shape) -> tuple[Ints, Ints]:
        parent_states = np.where(self.sharing.is_shared, NO_STATE, np.arange(shape[0])[:, None])
        return parent_states, np.full(parent_states.shape, NO_STATE)

    def start(self) -> tuple[Floats, Floats]:
        spreads = np.append(self.predictor.start(1.5), np.zeros(len(self.scores) - 2))
        return 0 * spreads, spreads

    @property
    def n_tables(self) -> int:
        return 1

    def log_tables(self, coefficients: Floats, rows: Regressors) -> Floats:
        """Return the (..., class, row, wave, answer) log-probabilities."""
        of_curve, offsets = np.split(coefficients, [len(self.predictor.sharing)], axis=-1)
        logits = self.predictor.at_rows(of_curve, rows)[..., None] * self._scores
        logits[..., 1:-1] += offsets[..., None, None, :]
        return np.asarray(log_softmax(logits, axis=-1))

    def table(self, coefficients: Floats, shape: Shape) -> Floats:
        return np.exp(self.log_tables(coefficients, self.predictor.centre)[..., 0, :, :].swapaxes(-3, -2))

    def row_tables(self, coefficients: Floats, shape: Shape, table: int, inputs: Floats) -> Floats:
        logs: Floats = self.log_tables(coefficients, self.predictor.read(inputs))[:, :, table]
        return np.exp(logs).mT

    def from_table(self, coefficients: Floats, tables: Floats) -> Floats:
        """Weighted least squares on the log-probabilities, which leaves what the tables do not determine."""
        wanted = np.maximum(tables.swapaxes(-3, -2)[..., None, :, :], _LEAST_PROBABILITY)
        present = np.maximum(np.exp(self.log_tables(coefficients, self.predictor.centre)), _LEAST_PROBABILITY)
        errors = np.log(wanted / present)
        wanted /= wanted.sum(axis=-1, keepdims=True)
        errors -= (wanted * errors).sum(axis=-1, keepdims=True)
        gradient, information = self.score_of_counts(self.predictor.centre, wanted, wanted * (1 + errors))
        return self.sharing.step(coefficients, Score(gradient, information + 1e-6 * np.eye(len(self.sharing)))).target

    def sums_shape(self, shape: Shape) -> tuple[int, ...]:
        size = self.predictor.n_columns * shape[1] + Score.n_statistics(len(self.sharing))
        return shape[0], size if self.reads_rows else 0

    def statistics(self, counts: Ints, sums: Ints) -> Ints:
        return np.hstack([*counts, sums])

    def bind(self, blocks: Sequence[Block], group: int, tree: Tree, rows: Observations) -> list[Term]:
        return [_AnswerTerm(self, block, tree, rows) for block in blocks]

    def score(self, coefficients: Floats, statistics: Floats) -> Score:
        """Counts that the term has not seen, such as the prior's, are rows at the centre."""
        centre = self.predictor.centre
        probabilities = np.exp(self.log_tables(coefficients, centre))
        n_cells = math.prod(probabilities.shape[-2:])
        counts = statistics[..., :n_cells]
        if not self.reads_rows:
            return self.score_of_counts(centre, probabilities, counts.reshape(probabilities.shape))
        counts = counts - statistics[..., n_cells : 2 * n_cells]
        at_centre = self.score_of_counts(centre, probabilities, counts.reshape(probabilities.shape))
        return Score(*map(np.add, at_centre, Score.unpack(statistics[..., 2 * n_cells :], len(self.sharing))))

    def score_of_counts(self, rows: Regressors, probabilities: Floats, counts: Floats) -> Score:
        """Both arrays are (..., class, row, wave, answer)."""
        design = rows.design().reshape(-1, len(self.predictor.sharing))
        by_cell = (*counts.shape[:-3], len(design), len(self.scores))
        counts = counts.reshape(by_cell)
        probabilities = probabilities.reshape(by_cell)
        expected = counts.sum(axis=-1, keepdims=True) * probabilities
        residuals = counts - expected
        expected = np.maximum(expected, 0)
        with_score = expected * (self._scores - (probabilities @ self._scores)[..., None])
        gradient, information = score_of_rows(design, residuals @ self._scores, with_score @ self._scores)

        inside = expected[..., 1:-1]
        across = design.T @ with_score[..., 1:-1]
        of_offsets = inside.sum(axis=-2)[..., None] * np.eye(inside.shape[-1]) - inside.mT @ probabilities[..., 1:-1]
        return Score(
            np.concatenate([gradient, residuals[..., 1:-1].sum(axis=-2)], axis=-1),
            np.block([[information, across], [across.mT, of_offsets]]),
        )

    def axes(self, coefficients: Floats, statistics: Floats, least_count: float) -> Axes:
        """An answer that a held direction moves is on the boundary, since its error would leave that direction out."""
        axes = super().axes(coefficients, statistics, least_count)
        shape = len(coefficients), len(self.scores)
        tables = self.table(coefficients, shape)
        moved = self.table(coefficients + axes.held.T[:, self.layout(shape)], shape)
        nearest_end = np.minimum(tables, 1 - tables)
        is_moved = (abs(moved - tables) > LEAST_MOVE**2 * nearest_end).any(axis=0)
        return axes._replace(boundary=(is_moved | (nearest_end < _ON_BOUNDARY)).ravel())

    def parameters(self, shape: Shape, units: Units) -> list[Parameter]:
        waves = tuple(range(self.predictor.n_columns))
        offsets = [Parameter("offset", waves, states=(state,)) for state in range(1, shape[1] - 1)]
        return self.predictor.parameters(shape[0], units) + offsets

    def natural(self, coefficients: Floats, shape: Shape, units: Units) -> Floats:
        of_curve, offsets = np.split(coefficients, [len(self.predictor.sharing)], axis=-1)
        return np.concatenate([self.predictor.natural(of_curve, units, *self._origin_and_unit), offsets[..., 0, :]], -1)

    def from_natural(self, values: Floats, shape: Shape, units: Units) -> Floats:
        of_curve, offsets = np.split(values, [self.predictor.sharing.size(shape[0])])
        coefficients = self.predictor.from_natural(of_curve, shape[0], units, *self._origin_and_unit)
        return np.hstack([coefficients, np.tile(offsets, (shape[0], 1))])

    @property
    def _origin_and_unit(self) -> tuple[Floats, Floats]:
        return np.zeros(1), np.array([1 / self.scores[-1]])


class _AnswerTerm:
    """The ratio of each row's own probabilities to those of the waves' tables, which the kernel has."""

    def __init__(self, family: OrdinalCurve, block: Block, tree: Tree, rows: Observations) -> None:
        assert rows.numbers is not None
        [waves] = block.members
        [inputs] = block.inputs
        self.nodes = [int(tree.parent[waves[0]])]
        self._family = family
        self._block = block
        self._rows = family.predictor.read(rows.numbers[list(inputs)])
        self._answers = np.zeros((len(rows), len(waves), block.shape[1]))  # 1 at each answer
        for place, wave in enumerate(waves):
            if tree.observed[wave]:
                self._answers[:, place] = rows.codes[tree.column[wave], :, None] == np.arange(block.shape[1])

    def add_logs(self, theta: Floats, logs: Logs) -> Collect:
        family = self._family
        coefficients = theta[:, self._block.coefficients]
        log_tables = family.log_tables(coefficients, self._rows)
        at_centre = np.maximum(family.log_tables(coefficients, family.predictor.centre), math.log(FLOOR))
        add_logs(logs, self.nodes[0], np.einsum("mkrwa,rwa->mkr", log_tables - at_centre, self._answers))

        def collect(mass: Mapping[int, Floats], statistics: Floats) -> None:
            counts = mass[self.nodes[0]][..., None, None] * self._answers
            score = family.score_of_counts(self._rows, np.exp(log_tables), counts)
            totals = counts.sum(axis=2).reshape(*counts.shape[:2], -1)
            add_sums(statistics, self._block.sums, np.concatenate([totals, score.pack()], axis=-1))

        return collect
