"""The multinomial logit, by which covariates act on a node: P(k | j, x) = T[j, k] · exp(slopes[k] · x) / Z[j](x).

The covariates are centred and whitened, so T is the table at their centre. The numerator is a factor on the node's
states, and 1 / Z one on its parent's. For an item, whose state is known, both fall on the parent.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np
from scipy.linalg import block_diag, null_space
from scipy.special import log_softmax

from ..engine.observations import Observations
from ..engine.tree import FLOOR, NO_PARENT, Tree
from ..support.arrays import MISSING, Bools, Floats, Ints
from .family import (
    NO_STATE,
    Axes,
    Block,
    Collect,
    Family,
    Logs,
    Parameter,
    Shape,
    Step,
    Term,
    Units,
    Whitening,
    add_logs,
)
from .loglinear import Item, LogLinear, softmax, with_barrier

_LEAST_CURVATURE = 1e-12  # of a slope, for each row
_LEAST_CURVATURE_OF_AXIS = 1e-14
# EM stops near here on the way to infinity. It is an odds ratio of a thousand for a category or a standard deviation.
_ENDLESS_SLOPE = 7.0
_TINY = 1e-300
_ROUNDING = 1e-9


@dataclass(frozen=True)
class _Unconstrained(LogLinear):
    """Any table, with a logit for each cell. Its M-step needs no matrix."""

    name: ClassVar[str] = "categorical"

    def items(self, shape: Shape) -> tuple[Item, ...]:
        return (Item(shape[1]),)

    def layout(self, shape: Shape) -> Ints:
        return np.arange(math.prod(shape))

    def basis(self, shape: Shape) -> Floats:
        return np.eye(math.prod(shape))[:, self.by_state(shape)[1] > 0]

    def n_parameters(self, shape: Shape) -> int:
        return shape[0] * (shape[1] - 1)

    def by_state(self, shape: Shape) -> tuple[Ints, Ints]:
        parent_states, states = np.indices(shape).reshape(2, -1)
        return parent_states, states

    def logits(self, coefficients: Floats, shape: Shape) -> Floats:
        return coefficients.reshape(*coefficients.shape[:-1], *shape)

    def from_logits(self, logits: Floats) -> Floats:
        return logits.reshape(*logits.shape[:-2], -1)

    def from_table(self, coefficients: Floats, tables: Floats) -> Floats:
        return self.from_logits(np.log(np.maximum(tables[..., 0, :, :], FLOOR)))

    def metric_widths(self, shape: Shape) -> list[int]:
        return [1] * math.prod(shape)

    def step_from(self, coefficients: Floats, counts: Floats, probabilities: Floats) -> Step:
        """A step of iterative scaling. The metric turns the gradient into that very step."""
        expected = counts.sum(axis=-1, keepdims=True) * np.maximum(probabilities, _TINY**0.5)
        change = np.log(counts / expected)
        gradient = counts - expected
        metric = np.divide(change, gradient, out=1 / counts, where=abs(change) > 1e-6)
        return Step(coefficients + self.from_logits(change), self.from_logits(gradient), self.from_logits(metric))

    def parameters(self, shape: Shape, units: Units) -> list[Parameter]:
        return []

    def natural(self, coefficients: Floats, shape: Shape, units: Units) -> Floats:
        return coefficients[..., :0]

    def axes_at(self, expected: Floats, least_count: float) -> Axes:
        """The distributions are independent of each other, so each is charted as a table of one class."""
        by_distribution = [LogLinear.axes_at(self, own[None], least_count) for own in expected]
        # The design of one class has an intercept for each answer but the first, and then effects that stay 0.
        n_states = expected.shape[1]
        to_logits = np.eye(n_states, 2 * n_states - 2, -1) * (np.arange(2 * n_states - 2) < n_states - 1)
        return Axes(
            _side_by_side([to_logits @ axes.free for axes in by_distribution]),
            _side_by_side([to_logits @ axes.held for axes in by_distribution]),
            np.concatenate([axes.boundary for axes in by_distribution]),
        )


@dataclass(frozen=True)
class Logit(Family):
    """The coefficients are those of each group's table, and then the slopes: (parent state or 1, contrast, covariate).

    The statistics are (group, parent state, state, 2 + 2 × covariate). Each cell has its count and the count that the
    rows' own tables predict. The gradients and the curvatures of its slopes follow.
    """

    base: LogLinear  # the family of the tables
    n_covariates: int
    by_class: bool = False  # whether each state of the parent has its own slopes
    n_groups: int = 1  # that have their own table. All share the slopes.
    is_leaf: bool = False  # whether the node has no children, so that each cell can have a factor of its own

    name: ClassVar[str] = "logit"
    has_slopes_by_group: ClassVar[bool] = False

    @property
    def reads_rows(self) -> bool:
        return True

    @classmethod
    def over(cls, family: Family, n_covariates: int, by_class: bool, n_groups: int, is_leaf: bool) -> Logit:
        """The family of a categorical or an ordinal node that covariates act on."""
        base = family if isinstance(family, LogLinear) else _Unconstrained()
        return cls(base, n_covariates, by_class, n_groups, is_leaf)

    def contrasts(self, shape: Shape) -> Floats:
        """(state, contrast): an ordinal item has one slope, on its score, and any other node one for each state."""
        return _contrasts(self.base, shape)

    def slopes_shape(self, shape: Shape) -> tuple[int, int, int]:
        return shape[0] if self.by_class else 1, 1 if self.base.is_ordered else shape[1], self.n_covariates

    def split(self, coefficients: Floats, shape: Shape) -> tuple[Floats, Floats]:
        """The (..., group, coefficient) coefficients of the tables, and the slopes."""
        batch = coefficients.shape[:-1]
        slopes_shape = self.slopes_shape(shape)
        n_in_tables = coefficients.shape[-1] - math.prod(slopes_shape)
        of_tables = coefficients[..., :n_in_tables].reshape(*batch, self.n_groups, n_in_tables // self.n_groups)
        return of_tables, coefficients[..., n_in_tables:].reshape(*batch, *slopes_shape)

    @staticmethod
    def _join(of_tables: Floats, slopes: Floats) -> Floats:
        batch = of_tables.shape[:-2]
        return np.concatenate([of_tables.reshape(*batch, -1), slopes.reshape(*batch, -1)], axis=-1)

    @property
    def n_tables(self) -> int:
        return self.n_groups

    def layout(self, shape: Shape) -> Ints:
        return np.arange(self.n_groups * self.base.size(shape) + math.prod(self.slopes_shape(shape)))

    def basis(self, shape: Shape) -> Floats:
        of_slopes = np.eye(math.prod(self.slopes_shape(shape)))[:, self._are_parameters(shape).ravel()]
        return _side_by_side([*[self.base.basis(shape)] * self.n_groups, of_slopes])

    def n_parameters(self, shape: Shape) -> int:
        return self.n_groups * self.base.n_parameters(shape) + int(self._are_parameters(shape).sum())

    def _are_parameters(self, shape: Shape) -> Bools:
        """Adding a slope to every state changes nothing, so the first state's slopes are no parameters."""
        return np.asarray(self.base.is_ordered | (np.indices(self.slopes_shape(shape))[1] > 0))

    def by_state(self, shape: Shape) -> tuple[Ints, Ints]:
        parent_states, states = self.base.by_state(shape)
        in_groups = parent_states + shape[0] * np.arange(self.n_groups)[:, None]
        owners, contrasts, _ = np.indices(self.slopes_shape(shape)).reshape(3, -1)
        none = np.full(len(owners), NO_STATE)
        return (
            np.append(np.where(parent_states == NO_STATE, NO_STATE, in_groups), owners if self.by_class else none),
            np.append(np.tile(states, self.n_groups), none if self.base.is_ordered else contrasts),
        )

    def in_table(self, shape: Shape) -> Bools:
        return self.layout(shape) < self.n_groups * self.base.size(shape)

    def table(self, coefficients: Floats, shape: Shape) -> Floats:
        return softmax(self.base.logits(self.split(coefficients, shape)[0], shape))

    def from_table(self, coefficients: Floats, tables: Floats) -> Floats:
        of_tables, slopes = self.split(coefficients, (tables.shape[-2], tables.shape[-1]))
        return self._join(self.base.from_table(of_tables, tables[..., None, :, :]), slopes)

    def row_tables(self, coefficients: Floats, shape: Shape, table: int, inputs: Floats) -> Floats:
        return np.asarray(self.evaluate(coefficients[None], shape, table, inputs)[0][0])

    def evaluate(self, coefficients: Floats, shape: Shape, table: int, inputs: Floats) -> tuple[Floats, Floats, Floats]:
        """For a batch of models, the (model, parent state, state, row) tables, and two factors' logarithms.

        Those are the numerators' factor on the floored table, which the kernel has, and the denominators Z.
        """
        of_tables, slopes = self.split(coefficients, shape)
        centre_logits = self.base.logits(of_tables[:, table], shape)
        at_centre = softmax(centre_logits)
        logits = self.contrasts(shape) @ slopes @ inputs
        # A state that only distant covariates make likely is below the floor at the centre. Its factor makes that up.
        if at_centre.min() < FLOOR:
            below_floor = np.minimum(log_softmax(centre_logits, axis=-1) - math.log(FLOOR), 0)
            logits = logits + (below_floor if self.is_leaf else below_floor.max(axis=1, keepdims=True))[..., None]
        logits -= logits.max(axis=2, keepdims=True)
        tables = np.maximum(at_centre, FLOOR)[..., None] * np.exp(logits)
        totals = tables.sum(axis=2)
        tables /= totals[:, :, None]
        return tables, logits, np.log(totals)

    def above_floor(self, coefficients: Floats, shape: Shape) -> Floats:
        """EM can leave a logit far below the floor, where it no longer says what the likelihood is."""
        of_tables, slopes = self.split(coefficients, shape)
        logs = log_softmax(self.base.logits(of_tables, shape), axis=-1)
        if self.is_leaf or logs.min() >= math.log(FLOOR):
            return coefficients
        made_up = np.minimum(logs - math.log(FLOOR), 0).max(axis=-2, keepdims=True)
        return self._join(self.base.from_logits(np.maximum(logs, math.log(FLOOR)) + made_up), slopes)

    def effect_of_floor(self, coefficients: Floats, shape: Shape, inputs: Floats) -> float:
        of_tables, slopes = self.split(coefficients, shape)
        logits = self.base.logits(of_tables, shape)[..., None] + self.contrasts(shape) @ slopes @ inputs
        floored = [self.row_tables(coefficients, shape, table, inputs) for table in range(self.n_groups)]
        return float(abs(floored - np.exp(log_softmax(logits, axis=-2))).max())

    def sums_shape(self, shape: Shape) -> tuple[int, ...]:
        return (self.n_groups * math.prod(shape) + 2 * math.prod(self.slopes_shape(shape)),)

    def split_sums(self, sums: Ints, shape: Shape) -> tuple[Ints, Ints]:
        """The places of the (group, parent state, state) predicted counts, and of the slopes' two sums."""
        n_cells = self.n_groups * math.prod(shape)
        return sums[:n_cells].reshape(self.n_groups, *shape), sums[n_cells:].reshape(2, *self.slopes_shape(shape))

    def statistics(self, counts: Ints, sums: Ints) -> Ints:
        predicted, of_slopes = self.split_sums(sums, (counts.shape[1], counts.shape[2]))
        gradient, curvature = (np.broadcast_to(each, (*counts.shape, self.n_covariates)) for each in of_slopes)
        return np.concatenate([counts[..., None], predicted[..., None], gradient, curvature], axis=-1)

    def _read(self, coefficients: Floats, statistics: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The counts, the tables over all rows, and the slopes' gradient and curvature."""
        shape = statistics.shape[-3], statistics.shape[-2]
        n_owners, n_contrasts, n_covariates = self.slopes_shape(shape)
        counts = with_barrier(statistics[..., 0])
        predicted = statistics[..., 1]
        # The counts exceed the predicted ones by the prior's, which are rows at the centre.
        n_added = np.maximum((counts - predicted).sum(axis=-1, keepdims=True), _TINY)
        predicted = predicted + n_added * self.table(coefficients, shape)
        of_slopes = statistics[..., 0, :n_owners, :n_contrasts, 2:]
        averages = predicted / predicted.sum(axis=-1, keepdims=True)
        return counts, averages, of_slopes[..., :n_covariates], np.maximum(of_slopes[..., n_covariates:], 0)

    def bind(self, blocks: Sequence[Block], group: int, tree: Tree, rows: Observations) -> list[Term]:
        assert rows.numbers is not None
        return [
            _LogitTerm(self, block, node, block.table_of(group), rows.numbers[list(inputs)], tree, rows)
            for block in blocks
            for (node,), inputs in zip(block.members, block.inputs, strict=True)
        ]

    def metric_widths(self, shape: Shape) -> list[int]:
        return self.base.metric_widths(shape) * self.n_groups + [1] * math.prod(self.slopes_shape(shape))

    def step(self, coefficients: Floats, statistics: Floats) -> Step:
        """Half of the tables' step and half of Böhning's (1992) for the slopes. Either gains, so their mean does."""
        of_tables, slopes = self.split(coefficients, (statistics.shape[-3], statistics.shape[-2]))
        counts, averages, gradient, curvature = self._read(coefficients, statistics)
        n_rows = counts.sum(axis=(-3, -2, -1))[..., None, None, None]
        tables_step = self.base.step_from(of_tables, counts, averages)
        return Step(
            self._join((of_tables + tables_step.target) / 2, slopes + gradient / n_rows),
            self._join(tables_step.gradient, gradient),
            self._join(tables_step.metric, 1 / (curvature + _LEAST_CURVATURE * n_rows)),
        )

    def axes(self, coefficients: Floats, statistics: Floats, least_count: float) -> Axes:
        shape = statistics.shape[-3], statistics.shape[-2]
        counts, averages, _, curvature = self._read(coefficients, statistics)
        by_group = [self.base.axes_at(own, least_count) for own in counts.sum(axis=-1, keepdims=True) * averages]
        boundary = np.concatenate([axes.boundary for axes in by_group])
        free, held = self._slope_directions(~boundary.reshape(self.n_groups, *shape))
        errors = ((curvature + _LEAST_CURVATURE_OF_AXIS * counts.sum()).ravel() @ free**2) ** -0.5
        return Axes(
            _side_by_side([*(axes.free for axes in by_group), free * errors]),
            _side_by_side([*(axes.held for axes in by_group), held]),
            boundary,
        )

    def _slope_directions(self, is_interior: Bools) -> tuple[Floats, Floats]:
        """Those that move some (group, parent state, state) cell off the boundary, and those that move none."""
        shape = is_interior.shape[1], is_interior.shape[2]
        is_parameter = self._are_parameters(shape)[0, :, 0]
        parameters = np.eye(len(is_parameter))[:, is_parameter]
        logits = self.contrasts(shape) @ parameters
        by_owner = is_interior.swapaxes(0, 1) if self.by_class else is_interior.reshape(1, -1, shape[1])
        free = []
        held = []
        for cells in by_owner:
            log_odds = cells[..., None] * (logits - logits[cells.argmax(axis=1), None])
            idle = null_space(log_odds.reshape(cells.size, -1), _ROUNDING)
            held.append(parameters @ idle)
            free.append(parameters @ null_space(idle.T) if idle.size else parameters)
        return self._for_each_covariate(free), self._for_each_covariate(held)

    def _for_each_covariate(self, directions: Sequence[Floats]) -> Floats:
        return np.asarray(np.kron(_side_by_side(directions), np.eye(self.n_covariates)), dtype=np.float64)

    def parameters(self, shape: Shape, units: Units) -> list[Parameter]:
        """Intercepts and slopes are on the log odds against the first state, and an ordinal item's slope on a step."""
        groups = list(range(self.n_groups)) if self.n_groups > 1 else [None]
        [item] = self.base.items(shape)
        effects = [name for name in self.base.parameters(shape, units) if name.kind == "effect"]
        return [
            *(
                Parameter("intercept", parent_state=parent_state, states=(state,), group=group)
                for group in groups
                for parent_state in range(shape[0])
                for state in range(1, shape[1])
            ),
            *(
                Parameter("slope", parent_state=owner, states=(state,), term=term)
                for term in _whitening_of(units).names
                for owner in (range(shape[0]) if self.by_class else [None])
                for state in item.contrasted
            ),
            *(name._replace(group=group) for group in groups for name in effects),
        ]

    def natural(self, coefficients: Floats, shape: Shape, units: Units) -> Floats:
        whitening = _whitening_of(units)
        of_tables, slopes = self.split(coefficients, shape)
        [item] = self.base.items(shape)
        logits = self.base.logits(of_tables, shape) + self._logits_at(slopes, shape, whitening.offset)
        logits = logits - logits[..., :1]
        by_contrast = slopes / item.span if self.base.is_ordered else slopes[..., 1:, :] - slopes[..., :1, :]
        is_effect = np.array([name.kind == "effect" for name in self.base.parameters(shape, units)], dtype=bool)
        effects = self.base.natural(self.base.from_logits(logits), shape, units)[..., is_effect]
        parts = logits[..., 1:], np.moveaxis(by_contrast @ whitening.matrix, -1, -3), effects
        batch = coefficients.shape[:-1]
        return np.concatenate([part.reshape(*batch, math.prod(part.shape[len(batch) :])) for part in parts], axis=-1)

    def from_natural(self, values: Floats, shape: Shape, units: Units) -> Floats:
        whitening = _whitening_of(units)
        [item] = self.base.items(shape)
        n_intercepts = self.n_groups * shape[0] * (shape[1] - 1)
        by_term = (self.n_covariates, self.slopes_shape(shape)[0], len(item.contrasted))
        by_contrast = np.moveaxis(values[n_intercepts:][: math.prod(by_term)].reshape(by_term), 0, -1)
        slopes = by_contrast @ np.linalg.inv(whitening.matrix)
        slopes = slopes * item.span if self.base.is_ordered else np.pad(slopes, [(0, 0), (1, 0), (0, 0)])
        logits = np.pad(values[:n_intercepts].reshape(self.n_groups, shape[0], -1), [(0, 0), (0, 0), (1, 0)])
        logits -= self._logits_at(slopes, shape, whitening.offset)
        return self._join(self.base.from_logits(logits), slopes)

    def _logits_at(self, slopes: Floats, shape: Shape, covariates: Floats) -> Floats:
        """(..., 1, parent state or 1, state): what the slopes add to each group's logits at one point."""
        return np.asarray(self.contrasts(shape) @ slopes @ covariates)[..., None, :, :]

    def find_endless(self, coefficients: Floats, shape: Shape, units: Units, widest: Floats | float) -> list[str]:
        whitening = _whitening_of(units)
        slopes = self.contrasts(shape) @ self.split(coefficients, shape)[1] @ whitening.matrix
        inverse = np.linalg.inv(whitening.matrix)
        centre = -inverse @ whitening.offset
        variances = np.square(inverse).sum(axis=1)
        is_indicator = np.isclose(variances, centre * (1 - centre))
        reach = np.ptp(slopes, axis=1).max(axis=0) * np.where(is_indicator, 1, np.minimum(np.sqrt(variances), widest))
        return [name for name, own in zip(whitening.names, reach, strict=True) if own > _ENDLESS_SLOPE]


class _LogitTerm:
    """One node's logit, bound to some rows."""

    def __init__(
        self, family: Logit, block: Block, node: int, table: int, covariates: Floats, tree: Tree, rows: Observations
    ) -> None:
        self._family = family
        self._block = block
        self._table = table
        self._node = node
        self._parent = int(tree.parent[node])
        self._covariates = covariates
        self._squares = covariates**2
        of_tables, of_slopes = family.split_sums(block.sums, block.shape)
        self._sums = np.append(of_tables[table], of_slopes)
        self._answers: Floats | None = None  # for an item, (state, row): 1 at each row's answer
        self.nodes = [node] if self._parent == NO_PARENT else [self._parent, node]
        if not tree.children[node]:
            codes = rows.codes[tree.column[node]] if tree.observed[node] else np.full(len(rows), MISSING)
            self._answers = (codes == np.arange(tree.card[node])[:, None]).astype(np.float64)
            self.nodes = [self._parent]

    def add_logs(self, theta: Floats, logs: Logs) -> Collect:
        block = self._block
        answers = self._answers
        tables, logits, log_totals = self._family.evaluate(
            theta[:, block.coefficients], block.shape, self._table, self._covariates
        )
        if answers is not None:
            add_logs(logs, self._parent, (logits * answers).sum(axis=2) - log_totals * answers.sum(axis=0))
        elif self._parent == NO_PARENT:
            add_logs(logs, self._node, logits[:, 0] - log_totals)
        else:
            add_logs(logs, self._node, logits[:, 0])
            add_logs(logs, self._parent, -log_totals)
        return lambda mass, statistics: self._collect(tables, mass, statistics)

    def _collect(self, tables: Floats, mass: Mapping[int, Floats], statistics: Floats) -> None:
        block = self._block
        answers = self._answers
        above = mass[self._node].sum(axis=1, keepdims=True) if self._parent == NO_PARENT else mass[self._parent]
        if answers is None:
            predicted = tables * above[:, :, None]
            found = mass[self._node][:, None]
        else:
            predicted = tables * (above * answers.sum(axis=0))[:, :, None]
            found = self._by_owner(above)[:, :, None] * answers

        contrasts = self._family.contrasts(block.shape).T
        predicted_scores = contrasts @ predicted
        residuals = contrasts @ found - self._by_owner(predicted_scores)
        variances = self._by_owner(contrasts**2 @ predicted - predicted_scores * (contrasts @ tables))
        sums = predicted.sum(axis=-1), residuals @ self._covariates.T, variances @ self._squares.T
        statistics[:, self._sums] += np.hstack([each.reshape(len(each), -1) for each in sums])

    def _by_owner(self, by_parent_state: Floats) -> Floats:
        """The sums over the parent's states that share their slopes."""
        is_single = self._family.by_class or by_parent_state.shape[1] == 1
        return by_parent_state if is_single else by_parent_state.sum(axis=1, keepdims=True)


@lru_cache(maxsize=256)
def _contrasts(base: LogLinear, shape: Shape) -> Floats:
    [item] = base.items(shape)
    return np.eye(shape[1]) if item.scores is None else item.contrasts - 0.5


def _whitening_of(units: Units) -> Whitening:
    assert units.whitening is not None
    return units.whitening


def _side_by_side(matrices: Sequence[Floats]) -> Floats:
    """The block-diagonal matrix. A block may have no columns."""
    return np.asarray(block_diag(*matrices), dtype=np.float64)
