"""Counts and ordered answers whose log rate or log odds is a `Predictor`. Their M-step is one of Newton's."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import gammaln, log_softmax, pdtr

from ..engine.observations import Observations
from ..engine.tree import FLOOR, Tree
from ..support.arrays import Bools, Floats, Ints
from .family import (
    NO_STATE,
    Axes,
    Block,
    Collect,
    Family,
    Logs,
    Parameter,
    Scale,
    Shape,
    Step,
    Term,
    Units,
    add_logs,
    add_sums,
)
from .numeric import NumericFamily
from .predictor import Predictor, Regressors, score_of_rows
from .scoring import Score, Sharing, as_matrix, shortened

_LONGEST_STEP = 1.5
_HIGHEST_LOG = 200.0  # of a rate over the column's mean, so that sums of rates stay finite
_ON_BOUNDARY = 1e-6  # a probability
_LEAST_MOVE = 0.1  # of a logarithm that a unit direction really moves: about that between two neighbouring waves
_STRAY_MOVE = 1e-3  # what a held direction adds to other values, since its fit has stopped short of the boundary
_LEAST_PROBABILITY = 1e-3  # of a table that a start is taken from


class _Regression(Family):
    predictor: Predictor

    @property
    @abstractmethod
    def sharing(self) -> Sharing: ...

    @abstractmethod
    def score(self, coefficients: Floats, statistics: Floats) -> Score: ...

    @property
    def reads_rows(self) -> bool:
        return self.predictor.reads_rows

    @property
    def probes(self) -> Floats:
        return self.predictor.probes

    def layout(self, shape: Shape) -> Ints:
        return self.sharing.places(shape[0])

    def project(self, coefficients: Floats) -> Floats:
        return self.sharing.pooled(coefficients)

    def step(self, coefficients: Floats, statistics: Floats) -> Step:
        step = self.sharing.step(coefficients, self.score(coefficients, statistics))
        return shortened(coefficients, step, _LONGEST_STEP)

    def metric_widths(self, shape: Shape) -> list[int]:
        return self.sharing.widths(shape[0])

    def metric_layout(self, shape: Shape) -> Ints:
        return np.arange(sum(width**2 for width in self.metric_widths(shape)))

    def axes(self, coefficients: Floats, statistics: Floats, least_count: float) -> Axes:
        """A direction is held if it moves only rates or probabilities that are all but 0."""
        metric = as_matrix(self.step(coefficients, statistics).metric, self.sharing.widths(len(coefficients)))
        variances, directions = np.linalg.eigh(metric)
        is_held = variances * least_count * _LEAST_MOVE**2 > 1
        held = np.where(abs(directions) > _STRAY_MOVE, directions, 0)[:, is_held]
        return Axes((directions * abs(variances) ** 0.5)[:, ~is_held], held, np.empty(0, dtype=bool))


@dataclass(frozen=True)
class PoissonRegression(_Regression, NumericFamily):
    """The logarithm of a rate over the columns' mean is `unit` times the predictor. Its statistics are its score."""

    predictor: Predictor
    unit: float = 1.0

    name: ClassVar[str] = "poisson"
    is_whole: ClassVar[bool] = True

    @property
    def sharing(self) -> Sharing:
        return self.predictor.sharing

    @property
    def is_shared(self) -> Sequence[bool]:
        return self.sharing.is_shared

    def find_faults(self, values: Floats) -> tuple[Bools, str]:
        return find_non_counts(values)

    def start(self) -> tuple[Floats, Floats]:
        spreads = self.predictor.start(0.7)
        return 0 * spreads, spreads

    def sums_shape(self, shape: Shape) -> tuple[int, ...]:
        return shape[0], Score.n_statistics(len(self.sharing))

    def bind(self, blocks: Sequence[Block], group: int, tree: Tree, rows: Observations) -> list[Term]:
        assert rows.numbers is not None
        return [
            _CountTerm(self, block, int(tree.parent[members[0]]), rows.numbers[list(inputs)])
            for block in blocks
            for members, inputs in zip(block.members, block.inputs, strict=True)
        ]

    def score(self, coefficients: Floats, statistics: Floats) -> Score:
        return Score.unpack(statistics, len(self.sharing))

    def log_ratios(self, coefficients: Floats, rows: Regressors) -> Floats:
        """Return the (..., row, column) logarithms of the rates over the columns' mean."""
        return np.minimum(self.unit * self.predictor.at_rows(coefficients, rows), _HIGHEST_LOG)

    def parameters(self, shape: Shape, units: Units) -> list[Parameter]:
        return self.predictor.parameters(shape[0], units)

    def natural(self, coefficients: Floats, shape: Shape, units: Units) -> Floats:
        return self.predictor.natural(coefficients, units, *self._origins_and_units(units.scales))

    def from_natural(self, values: Floats, shape: Shape, units: Units) -> Floats:
        return self.predictor.from_natural(values, shape[0], units, *self._origins_and_units(units.scales))

    def _origins_and_units(self, scales: Sequence[Scale]) -> tuple[Floats, Floats]:
        return np.log([scale.mean for scale in scales]), np.full(len(scales), self.unit)

    def moments(self, coefficients: Floats, scales: Sequence[Scale]) -> tuple[Floats, Floats]:
        rates = scales[0].mean * np.exp(self.log_ratios(coefficients, self.predictor.centre))[..., 0, :]
        return rates, rates[..., None] * np.eye(len(scales))

    def row_moments(self, coefficients: Floats, scales: Sequence[Scale], inputs: Floats) -> tuple[Floats, Floats]:
        rates = self._rates(coefficients, scales, inputs)
        return rates, rates[..., None] * np.eye(len(scales))

    def from_moments(self, means: Floats, covariances: Floats, scales: Sequence[Scale]) -> Floats:
        return self.predictor.nearest(np.log(np.maximum(means / scales[0].mean, _LEAST_PROBABILITY)) / self.unit)

    def cdf(self, coefficients: Floats, scales: Sequence[Scale], column: int, limits: Floats) -> Floats:
        return poisson_cdf(limits, self.moments(coefficients, scales)[0][..., [column]])

    def row_cdf(
        self, coefficients: Floats, scales: Sequence[Scale], column: int, limits: Floats, inputs: Floats
    ) -> Floats:
        return poisson_cdf(limits, self._rates(coefficients, scales, inputs)[..., [column]])

    def fill(
        self,
        coefficients: Floats,
        scales: Sequence[Scale],
        values: Floats,
        states: Ints,
        rng: np.random.Generator | None,
    ) -> Floats:
        counts, inputs = np.split(values, [len(scales)])
        rates = self._rates(coefficients, scales, inputs)[states, np.arange(len(states))].T
        return np.vstack([np.where(np.isnan(counts), rates if rng is None else rng.poisson(rates), counts), inputs])

    def conditional_moments(
        self, coefficients: Floats, scales: Sequence[Scale], values: Floats, column: int
    ) -> tuple[Floats, Floats]:
        rates = self._rates(coefficients, scales, values[len(scales) :])[..., column].T
        return rates, rates

    def _rates(self, coefficients: Floats, scales: Sequence[Scale], inputs: Floats) -> Floats:
        return scales[0].mean * np.exp(self.log_ratios(coefficients, self.predictor.read(inputs)))


def find_non_counts(values: Floats) -> tuple[Bools, str]:
    return (values < 0) | (values % 1 != 0) | (values > 2**53), "a whole number of at least 0"


def poisson_cdf(limits: Floats, rates: Floats) -> Floats:
    return np.where(limits < 0, 0, pdtr(np.floor(limits).clip(0), rates))


class _CountTerm:
    """One set of counts, bound to some rows. If the predictor reads nothing of them, one row of it serves all."""

    def __init__(self, family: PoissonRegression, block: Block, parent: int, numbers: Floats) -> None:
        self.nodes = [parent]
        self._family = family
        self._block = block
        predictor = family.predictor
        counts, inputs = np.split(numbers, [predictor.n_columns])
        mean = block.units.scales[0].mean
        self._rows = predictor.read(inputs) if predictor.reads_rows else predictor.centre
        self._design = family.unit * self._rows.design().reshape(-1, len(predictor.sharing))
        self._counts = np.nan_to_num(counts.T)  # (row, column)
        self._means = mean * ~np.isnan(counts.T)
        self._base = (self._counts * math.log(mean) - gammaln(self._counts + 1)).sum(axis=1)

    def add_logs(self, theta: Floats, logs: Logs) -> Collect:
        log_ratios = self._family.log_ratios(theta[:, self._block.coefficients], self._rows)
        ratios = np.exp(log_ratios)
        densities = self._by_row(log_ratios, self._counts) - self._by_row(ratios, self._means)
        add_logs(logs, self.nodes[0], densities + self._base)

        def collect(mass: Mapping[int, Floats], statistics: Floats) -> None:
            own = mass[self.nodes[0]]
            expected = self._by_cell(own, self._means) * ratios.reshape(*own.shape[:2], -1)
            score = score_of_rows(self._design, self._by_cell(own, self._counts) - expected, expected)
            add_sums(statistics, self._block.sums, score.pack())

        return collect

    def _by_row(self, weights: Floats, cells: Floats) -> Floats:
        if self._family.reads_rows:
            return np.asarray(np.einsum("mkrc,rc->mkr", weights, cells))
        return weights[:, :, 0] @ cells.T

    def _by_cell(self, mass: Floats, cells: Floats) -> Floats:
        return (mass[..., None] * cells).reshape(*mass.shape[:2], -1) if self._family.reads_rows else mass @ cells


@dataclass(frozen=True)
class OrdinalCurve(_Regression):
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
        is_moved = (abs(moved - tables) > _LEAST_MOVE**2 * nearest_end).any(axis=0)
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
