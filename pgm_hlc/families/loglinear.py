"""Tables whose logarithms are linear in their coefficients: ordinal items, and items that depend on each other.

Each class has its own effects, and each answer its own intercept, so that renumbering the classes only reorders the
coefficients. Natural parameters compare with the first class and the first answer.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..engine.kernel.jit import compiled
from ..engine.tree import FLOOR
from ..support.arrays import Bools, Floats, Ints
from ..support.limits import MAX_ORDINAL_ANSWERS, check_limit
from .family import NO_STATE, Axes, Family, Parameter, Shape, Step, Units
from .ordinal_step import fit_ordinal
from .search_features import ColumnInRows, Records, SearchFeatures

# In logits a zero lies at infinity. This share of a distribution's rows, added to each count, stops a cell on its way
# there just above the floor, from where it can come back.
_BARRIER = 10 * FLOOR
_LEAST_ROWS = 1e-10  # that a distribution counts as having
_LONGEST_STEP = 5.0  # in a cell's logarithm
_MOST_HALVINGS = 12
_ROUNDING = 1e-13  # of the expected log-likelihood, for each row
# For `from_table`: the least weight of a cell, and that of a cell at the floor, which may stand for far less.
_LEAST_WEIGHT = 1e-6
_FLOORED_WEIGHT = 1e-13
_MOST_REFITS = 8
_NO_EFFECT = 1e-7  # of a direction on the cells that are off the boundary, relative to the largest
_LEAST_SHARE = 1e-9  # of an ordinal answer, in the tree search


class Item(NamedTuple):
    """One of the columns of a log-linear table."""

    n_answers: int
    scores: tuple[float, ...] | None = None  # of the answers, if it is ordinal

    @property
    def span(self) -> float:
        """How many steps of its scale a coefficient stands for."""
        return 1.0 if self.scores is None else (self.scores[-1] - self.scores[0]) or 1.0

    @property
    def contrasts(self) -> Floats:
        """(answer, contrast): its score from 0 to 1, or an indicator for each answer but the first."""
        if self.scores is None or self.n_answers == 1:
            return np.eye(self.n_answers)[:, 1:]
        return (np.array(self.scores, dtype=np.float64)[:, None] - self.scores[0]) / self.span

    @property
    def contrasted(self) -> list[int | None]:
        """The answer of each contrast, or None for the score."""
        return list(range(1, self.n_answers)) if self.scores is None or self.n_answers == 1 else [None]


class LogLinear(Family):
    """A family of tables whose logarithms are `design @ coefficients`, up to each distribution's normalisation."""

    @abstractmethod
    def items(self, shape: Shape) -> tuple[Item, ...]:
        """Its columns. The node's states are the combinations of their answers."""

    @property
    def pairs(self) -> tuple[tuple[int, int], ...]:
        """The items that have an association."""
        return ()

    def design(self, shape: Shape) -> DesignMatrix:
        return _design_matrix(shape[0], self.items(shape), self.pairs)

    @property
    def n_tables(self) -> int:
        return 1

    def layout(self, shape: Shape) -> Ints:
        return np.arange(self.design(shape).matrix.shape[1])

    def basis(self, shape: Shape) -> Floats:
        return self.design(shape).basis

    def n_parameters(self, shape: Shape) -> int:
        return len(self.design(shape).parameters)

    def by_state(self, shape: Shape) -> tuple[Ints, Ints]:
        classes = self.design(shape).class_of
        return classes, np.full(len(classes), NO_STATE)

    def in_table(self, shape: Shape) -> Bools:
        return np.ones(self.size(shape), dtype=bool)

    def logits(self, coefficients: Floats, shape: Shape) -> Floats:
        """(..., parent state, state): the logarithms of the table, up to normalisation."""
        logits = coefficients @ self.design(shape).matrix.T
        return logits.reshape(*logits.shape[:-1], *shape)

    def from_logits(self, logits: Floats) -> Floats:
        """The inverse of `logits`, by least squares."""
        design = self.design(_shape_of(logits))
        return design.fit(np.ones_like(logits), logits)

    def table(self, coefficients: Floats, shape: Shape) -> Floats:
        return softmax(self.logits(coefficients, shape))[..., None, :, :]

    def from_table(self, coefficients: Floats, tables: Floats) -> Floats:
        """Least squares on the logarithms, in which likely cells weigh most. The floor is only an upper bound."""
        tables = tables[..., 0, :, :]
        shape = _shape_of(tables)
        design = self.design(shape)
        is_floored = tables < 2 * FLOOR
        logs = np.log(np.maximum(tables, FLOOR))
        weights = np.where(is_floored, _FLOORED_WEIGHT, tables + _LEAST_WEIGHT)
        for _ in range(_MOST_REFITS):
            fitted = design.fit(weights, logs)
            probabilities = softmax(self.logits(fitted, shape))
            is_too_likely = is_floored & (probabilities > 2 * FLOOR)
            if not is_too_likely.any():
                break
            weights = np.where(is_too_likely, np.minimum(100 * weights, _LEAST_WEIGHT / 100), weights)
            logs = np.where(is_floored, np.log(np.clip(probabilities, 1e-300, FLOOR)), logs)
        return fitted

    def statistics(self, counts: Ints, sums: Ints) -> Ints:
        [of_table] = counts
        return np.asarray(of_table)

    def metric_widths(self, shape: Shape) -> list[int]:
        return [self.size(shape)]

    def step(self, coefficients: Floats, statistics: Floats) -> Step:
        probabilities = softmax(self.logits(coefficients, _shape_of(statistics)))
        return self.step_from(coefficients, with_barrier(statistics), probabilities)

    def gradient(self, coefficients: Floats, statistics: Floats) -> Floats:
        shape = _shape_of(statistics)
        expected = statistics.sum(axis=-1, keepdims=True) * softmax(self.logits(coefficients, shape))
        return np.asarray(_cells(statistics - expected) @ self.design(shape).matrix)

    def step_from(self, coefficients: Floats, counts: Floats, probabilities: Floats) -> Step:
        """A Newton step from the table `probabilities` towards `counts`, halved until it gains."""
        shape = _shape_of(counts)
        design = self.design(shape)
        totals = counts.sum(axis=-1, keepdims=True)
        gradient = _cells(counts - totals * probabilities) @ design.matrix
        metric = design.inverse_information(totals * (probabilities + _BARRIER))
        change = (metric @ gradient[..., None])[..., 0]

        shifts = self.logits(change, shape)
        shifts -= (probabilities * shifts).sum(axis=-1, keepdims=True)
        # A cell that all but vanishes may fall as far as the others take it.
        reach = np.where((shifts > 0) | (probabilities > 1e-6), abs(shifts), 0).max(axis=(-2, -1))
        share = _LONGEST_STEP / np.maximum(reach, _LONGEST_STEP)
        least_gain = -_ROUNDING * totals.sum(axis=(-2, -1))
        for _ in range(_MOST_HALVINGS):
            shortened = share[..., None, None] * shifts
            log_totals = np.log((probabilities * np.exp(shortened)).sum(axis=-1, keepdims=True))
            has_lost = (counts * (shortened - log_totals)).sum(axis=(-2, -1)) < least_gain
            if not has_lost.any():
                break
            share = np.where(has_lost, share / 2, share)
        target = coefficients + np.where(has_lost, 0, share)[..., None] * change
        return Step(target, gradient, _cells(share[..., None, None] * metric))

    def axes(self, coefficients: Floats, statistics: Floats, least_count: float) -> Axes:
        probabilities = softmax(self.logits(coefficients, _shape_of(statistics)))
        return self.axes_at(statistics.sum(axis=-1, keepdims=True) * probabilities, least_count)

    def axes_at(self, expected: Floats, least_count: float) -> Axes:
        """`axes`, given the counts that one table predicts."""
        shape = _shape_of(expected)
        design = self.design(shape)
        weights = np.where(expected >= least_count, expected, 0)[..., None]
        columns = (design.matrix @ design.basis).reshape(*shape, -1)
        totals = np.maximum(weights.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        centred = (columns - (weights * columns).sum(axis=1, keepdims=True) / totals).reshape(expected.size, -1)
        _, sizes, directions = np.linalg.svd(centred * np.sqrt(weights.reshape(-1, 1)), full_matrices=False)
        has_effect = sizes > _NO_EFFECT * np.sqrt(weights.sum())
        free = directions[has_effect].T / sizes[has_effect]
        held = directions[~has_effect].T
        # A rare answer is still off the boundary if the common ones fix its probability.
        is_determined = abs(centred @ held).sum(axis=1) < math.sqrt(_NO_EFFECT)
        is_alone = (is_determined.reshape(shape).sum(axis=1) < 2).repeat(shape[1])
        return Axes(design.basis @ free, design.basis @ held, ~is_determined | is_alone)

    def parameters(self, shape: Shape, units: Units) -> list[Parameter]:
        return self.design(shape).parameters

    def natural(self, coefficients: Floats, shape: Shape, units: Units) -> Floats:
        return np.asarray(coefficients @ self.design(shape).to_natural.T)

    def from_natural(self, values: Floats, shape: Shape, units: Units) -> Floats:
        design = self.design(shape)
        return np.asarray(design.basis @ (values * design.spans))


@dataclass(frozen=True)
class Ordinal(LogLinear):
    """The adjacent-category logit: P(answer r | class k) ∝ exp(intercept[r] + score[r] · effect[k])."""

    scores: tuple[float, ...] | None = None  # by default 0, 1, 2, ...

    name: ClassVar[str] = "ordinal"
    is_ordered: ClassVar[bool] = True

    @property
    def wording(self) -> str:
        return "an adjacent-category logit, with one effect for each class"

    def with_scores(self, scores: Sequence[float] | None) -> Family:
        return self if scores is None else replace(self, scores=tuple(scores))

    def scores_of(self, n_states: int) -> Sequence[float]:
        return range(n_states) if self.scores is None else [score - self.scores[0] for score in self.scores]

    def items(self, shape: Shape) -> tuple[Item, ...]:
        return (Item(shape[1], tuple(self.scores_of(shape[1]))),)

    def search_features(self, column: ColumnInRows) -> SearchFeatures | None:
        """Return the compiled half. With two answers, the table is free."""
        subject = f"The ordinal column {column.name!r}"
        check_limit(subject, column.n_states, "answers", MAX_ORDINAL_ANSWERS, "Treat it as Gaussian.")
        places = np.array(self.scores_of(column.n_states), dtype=np.float64)
        if len(places) != column.n_states:
            raise ValueError(
                f"{subject} has {column.n_states} answers, but {len(places)} scores. Give each answer one."
            )
        return OrdinalFeatures(column, places) if column.n_states > 2 else None


class OrdinalFeatures(SearchFeatures):
    """An ordinal column in the tree search. Its one feature is its answer's place on its scale, standardised."""

    record_type = np.dtype([("score", float), ("share", float)])  # of each answer

    def __init__(self, column: ColumnInRows, places: Floats) -> None:
        codes = np.nan_to_num(column.values).astype(np.int64)
        super().__init__(column._replace(values=np.where(np.isnan(column.values), np.nan, places[codes])))
        self.n_shared_parameters = len(places) - 2
        self._scores = (places - self.standard.mean) / self.standard.deviation
        counts = np.bincount(codes[self.is_answered], self.answer_weights, len(places))
        self._shares = np.maximum(counts / (self.total_weight or 1), _LEAST_SHARE)

    def records(self) -> list[tuple[Any, ...]]:
        return list(zip(self._scores, self._shares, strict=True))

    def table(self, counts: Floats, sums: Floats) -> Floats:
        return fit_ordinal(counts, sums[:, 0] / counts, self._scores, self._shares)[2]

    def means_in(self, table: Floats) -> Floats:
        return (table @ self._scores)[:, None]


@compiled
def fit_effects(answers: Records, counts: Floats, means: Floats, weights: Floats) -> None:
    """The compiled M-step, for the records of one `OrdinalFeatures`."""
    scores = np.empty(len(answers))
    shares = np.empty(len(answers))
    for answer in range(len(answers)):
        scores[answer] = answers[answer]["score"]
        shares[answer] = answers[answer]["share"]
    mean_scores = np.empty(len(counts))
    for state in range(len(counts)):
        mean_scores[state] = means[state, 0]
    effects, constants, _ = fit_ordinal(counts, mean_scores, scores, shares)
    for state in range(len(counts)):
        weights[state, 0] = constants[state]
        weights[state, 1] = effects[state]


@dataclass(frozen=True)
class Dependent(LogLinear):
    """The joint table of some items, in which pairs of them have one association for all classes.

    Each item keeps its own family's dependence on the class. An ordinal item is associated through its scores.
    """

    members: tuple[Item, ...]
    associated: tuple[tuple[int, int], ...]

    name: ClassVar[str] = "dependent"

    @classmethod
    def of(cls, families: Sequence[Family], cards: Sequence[int], pairs: Sequence[tuple[int, int]]) -> Dependent:
        members = tuple(
            family.items((1, card))[0] if isinstance(family, Ordinal) else Item(card)
            for family, card in zip(families, cards, strict=True)
        )
        return cls(members, tuple(pairs))

    def items(self, shape: Shape) -> tuple[Item, ...]:
        return self.members

    @property
    def pairs(self) -> tuple[tuple[int, int], ...]:
        return self.associated


class DesignMatrix:
    """The design of a log-linear table, and its least squares.

    Attributes
    ----------
    matrix
        (cell, coefficient).
    class_of
        The class of each effect, and `NO_STATE` for an intercept or an association.
    parameters
        The natural parameters. They are the coefficients but for the first class's effects.
    basis
        (coefficient, parameter): the coefficient of each parameter.
    spans
        How many steps of the items' scales each parameter's coefficient stands for.
    """

    def __init__(self, n_classes: int, items: tuple[Item, ...], pairs: tuple[tuple[int, int], ...]) -> None:
        cards = [item.n_answers for item in items]
        classes, *answers = np.indices([n_classes, *cards]).reshape(len(items) + 1, -1)
        contrasts = [item.contrasts[own].T for item, own in zip(items, answers, strict=True)]
        columns: list[tuple[Parameter, Floats, float]] = []  # each with its span
        for place, item in enumerate(items):
            for answer in range(1, item.n_answers):
                name = Parameter("intercept", (place,), states=(answer,))
                columns.append((name, (answers[place] == answer).astype(np.float64), 1.0))
            for state in range(n_classes):
                for contrasted, contrast in zip(item.contrasted, contrasts[place], strict=True):
                    name = Parameter("effect", (place,), state, (contrasted,))
                    columns.append((name, contrast * (classes == state), item.span))
        for first, second in pairs:
            for one, left in zip(items[first].contrasted, contrasts[first], strict=True):
                for other, right in zip(items[second].contrasted, contrasts[second], strict=True):
                    name = Parameter("association", (first, second), states=(one, other))
                    columns.append((name, left * right, items[first].span * items[second].span))

        self.matrix = np.array([column for _, column, _ in columns]).reshape(len(columns), len(classes)).T
        self.class_of = np.array(
            [NO_STATE if name.parent_state is None else name.parent_state for name, _, _ in columns], dtype=np.int64
        )
        kept = np.flatnonzero(self.class_of != 0)
        self.parameters = [columns[place][0] for place in kept]
        self.spans = np.array([columns[place][2] for place in kept])
        self.basis = np.eye(len(columns))[:, kept]
        self._kept = kept
        # A column for each distribution takes up its normalisation.
        self._regressors = np.hstack([self.matrix[:, kept], np.eye(n_classes)[classes]])

    @cached_property
    def to_natural(self) -> Floats:
        """(parameter, coefficient). The first class's effects move into the intercepts and the other effects."""
        in_basis = np.linalg.lstsq(self._regressors, self.matrix)[0][: len(self._kept)]
        return np.asarray(np.round(in_basis, 12) / self.spans[:, None])

    def fit(self, weights: Floats, logits: Floats) -> Floats:
        """The coefficients of weighted least squares. Both arguments are (..., class, state)."""
        roots = np.sqrt(_cells(weights))[..., None]
        # The weights span too many digits for the normal equations.
        orthogonal, triangle = np.linalg.qr(roots * self._regressors)
        solution = np.linalg.solve(triangle, orthogonal.mT @ (roots * _cells(logits)[..., None]))
        return np.asarray(solution[..., : len(self._kept), 0] @ self.basis.T)

    def inverse_information(self, expected: Floats) -> Floats:
        """(..., coefficient, coefficient), for (..., class, state) expected counts."""
        weighted = self._regressors.T * _cells(expected)[..., None, :]
        information = weighted @ self._regressors
        # A class without rows would leave it singular, to working precision.
        diagonal = np.arange(information.shape[-1])
        information[..., diagonal, diagonal] *= 1 + 1e-14
        information[..., diagonal, diagonal] += 1e-15 * information[..., diagonal, diagonal].max(-1, keepdims=True)
        size = len(self._kept)
        return np.asarray(self.basis @ np.linalg.inv(information)[..., :size, :size] @ self.basis.T)


_design_matrix = lru_cache(maxsize=256)(DesignMatrix)


def softmax(logits: Floats) -> Floats:
    """The distributions along the last axis."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def with_barrier(counts: Floats) -> Floats:
    return np.asarray(counts + _BARRIER * (counts.sum(axis=-1, keepdims=True) + _LEAST_ROWS))


def _shape_of(tables: Floats) -> Shape:
    return tables.shape[-2], tables.shape[-1]


def _cells(tables: Floats) -> Floats:
    return tables.reshape(*tables.shape[:-2], tables.shape[-2] * tables.shape[-1])
