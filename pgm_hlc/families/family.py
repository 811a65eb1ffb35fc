"""What the library needs to know about a kind of conditional distribution.

A model's parameters are one vector, *theta*. It starts with the probabilities of the free tables, which compiled code
updates. The *coefficients* of all other blocks follow. They may take any real value, and their family says what they
mean: a table, a factor on each row's likelihood, or both. A family's methods take any leading axes, for models and for
like blocks.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Protocol

import numpy as np

from ..engine.observations import Observations
from ..engine.tree import Tree
from ..support.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from .predictor import Predictor
    from .random_effects import RandomEffects
    from .search_features import ColumnInRows, SearchFeatures

Shape = tuple[int, int]  # of a node's table: (parent states, states)
Link = Literal["identity", "log", "logit"]  # the scale on which an interval is symmetric

NO_STATE = -1


class Scale(NamedTuple):
    """Where a numeric column lies. Coefficients are relative to it, so a column's unit cannot change a fit."""

    mean: float
    deviation: float
    resolution: float  # the smallest step between its usual values


class Whitening(NamedTuple):
    """The covariates that a fit computes with are `matrix @ x + offset`, where x has the data's own units."""

    names: Sequence[str]  # of x
    matrix: Floats
    offset: Floats


class Clock(NamedTuple):
    """The time that a fit computes with is `(t - centre) / spread`, where t has the data's own unit."""

    centre: float
    spread: float


class Units(NamedTuple):
    """What relates a block's coefficients to the data's own units."""

    scales: tuple[Scale, ...] = ()  # of its numeric columns
    whitening: Whitening | None = None  # of its covariates
    clock: Clock | None = None  # of its growth curve


class Parameter(NamedTuple):
    """The name of a natural parameter. Columns, states and groups are numbers, and None stands for all of them."""

    kind: str
    columns: tuple[int, ...] = (0,)  # those of the block's columns that it concerns: one, a pair, or all waves
    parent_state: int | None = None
    states: tuple[int | None, ...] = (None,)  # of each of those columns
    term: str | None = None  # the covariate of a slope
    group: int | None = None  # if the block has a table for each group
    link: Link = "identity"
    factors: tuple[str, ...] = ()  # the growth factors that it concerns


class Step(NamedTuple):
    """What an M-step finds, in the layout of the coefficients."""

    target: Floats  # where EM goes. If that lowers the likelihood, a fit goes only part of the way.
    gradient: Floats  # of the log-likelihood
    metric: Floats  # the inverse of the complete-data information: its diagonal, or see `Family.metric_widths`


class Axes(NamedTuple):
    """The directions around a fitted block. Each matrix is (coefficient, direction)."""

    free: Floats  # Each is as long as the standard error that complete data would give.
    held: Floats  # These move only what is on the boundary.
    boundary: Bools  # (table entry,): whether each is at 0 or 1


Logs = MutableMapping[int, Floats]  # by node, (model, state, row)
# Takes each node's posterior mass, shaped like the logarithms, and adds to the (model, statistic) sums.
Collect = Callable[[Mapping[int, Floats], Floats], None]


class Term(Protocol):
    """The factors that some blocks put on the likelihood of some rows."""

    nodes: list[int]  # whose states the factors depend on

    def add_logs(self, theta: Floats, logs: Logs) -> Collect:
        """Add the logarithms of the factors for a batch of models, and return the other half of the E-step."""
        ...


class Family(ABC):
    """A kind of distribution of a node given its parent. Subclasses are frozen dataclasses, so like blocks are equal.

    The defaults suit a family that has no table, no covariates and no boundary.
    """

    name: ClassVar[str]  # what users and the model file call it
    is_numeric: ClassVar[bool] = False  # whether its values are numbers, and not labels
    is_ordered: ClassVar[bool] = False  # whether the order of its labels matters
    is_whole: ClassVar[bool] = False  # whether its numbers are integers
    has_slopes_by_group: ClassVar[bool] = True  # whether a node that varies by group has its own slopes in each

    @property
    def wording(self) -> str:
        """What each class has for such a column, as a methods paragraph says it."""
        return f"{'an' if self.name[0] in 'aeiou' else 'a'} {self.name} distribution in each class"

    # The families that it becomes when a model declares more.

    def with_scores(self, scores: Sequence[float] | None) -> Family:
        """The family of a column whose states lie at these places on its scale."""
        return self

    def scores_of(self, n_states: int) -> Sequence[float]:
        """The place of each state on the column's scale, counted from the first."""
        return range(n_states)

    def with_equal_variances(self) -> Family:
        """The family in which the classes share their spread."""
        return self

    def with_scale(self, scale: Scale) -> Family:
        """The family of a numeric column that lies there."""
        return self

    def joined(self, others: Sequence[Family], pairs: Sequence[tuple[int, int]], is_by_class: bool) -> Family | None:
        """The joint family of some numeric columns, if there is one, in which `pairs` depend on each other."""
        return None

    def with_predictor(self, predictor: Predictor, effects: RandomEffects | None = None) -> Family | None:
        """The family of numeric columns under covariates or on a growth curve, if there is one."""
        return None

    @property
    def reads_rows(self) -> bool:
        """Whether its distribution differs with a row's covariates or times."""
        return False

    @property
    def probes(self) -> Floats:
        """The (input, row) covariates and times of the centre, and of a few rows that show how classes differ there."""
        return np.empty((0, 1))

    # The layout of the coefficients.

    @abstractmethod
    def layout(self, shape: Shape) -> Ints:
        """Each coefficient's place in the block's part of theta, in the shape that the other methods take.

        A place that occurs twice is a shared coefficient. `step` must then give each copy an equal part.
        """

    def basis(self, shape: Shape) -> Floats:
        """(place, parameter): the independent directions in which the coefficients change the distribution."""
        return np.eye(self.size(shape))

    def size(self, shape: Shape) -> int:
        return int(self.layout(shape).max(initial=-1)) + 1

    def n_parameters(self, shape: Shape) -> int:
        return self.size(shape)

    @abstractmethod
    def by_state(self, shape: Shape) -> tuple[Ints, Ints]:
        """The state of the parent and that of the node which each coefficient describes, or `NO_STATE`.

        The parent's states are counted on through a block's tables.
        """

    def start(self) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of random starts. They broadcast to the layout."""
        return np.zeros(1), np.zeros(1)

    def project(self, coefficients: Floats) -> Floats:
        """Usual coefficients for a start: in their range, and the same for equal distributions."""
        return coefficients

    # Tables.

    @property
    def n_tables(self) -> int:
        """How many tables the coefficients give to each of its nodes: none, one, or one for each group."""
        return 0

    def in_table(self, shape: Shape) -> Bools:
        """Which coefficients the tables determine."""
        return np.zeros(self.layout(shape).shape, dtype=bool)

    def table(self, coefficients: Floats, shape: Shape) -> Floats:
        """(..., table, parent state, state). Under covariates these are the tables at their centre."""
        return np.empty((*coefficients.shape[: -self.layout(shape).ndim], 0, *shape))

    def from_table(self, coefficients: Floats, tables: Floats) -> Floats:
        """The coefficients whose tables are nearest to these. Those that no table determines stay."""
        return coefficients

    def row_tables(self, coefficients: Floats, shape: Shape, table: int, inputs: Floats) -> Floats | None:
        """(parent state, state, row): each row's own version of one table, or None if all rows have the same."""
        return None

    # The E-step and the M-step.

    def sums_shape(self, shape: Shape) -> tuple[int, ...]:
        """The shape of the sums over the rows that its terms collect."""
        return (0,)

    def statistics(self, counts: Ints, sums: Ints) -> Ints:
        """Arrange the places of the tables' expected counts, and of its own sums, as `step` takes them."""
        return sums

    def bind(self, blocks: Sequence[Block], group: int, tree: Tree, rows: Observations) -> list[Term]:
        """The terms of some blocks of this family, for rows of one group."""
        return []

    def step(self, coefficients: Floats, statistics: Floats) -> Step:
        """The M-step. Every family needs one but the categorical, whose tables compiled code updates."""
        raise NotImplementedError(f"The {self.name} family has no step.")

    def gradient(self, coefficients: Floats, statistics: Floats) -> Floats:
        """`step(...).gradient`, which a family may have a cheaper way to."""
        return self.step(coefficients, statistics).gradient

    def metric_widths(self, shape: Shape) -> list[int]:
        """The sizes of the square matrices on the metric's diagonal. `step` lists their entries in turn."""
        return [1] * self.size(shape)

    def step_cost(self, shape: Shape) -> float:
        """What `step` costs beyond the usual for its number of coefficients, in the units of `engine.cost`."""
        return 0.0

    def metric_layout(self, shape: Shape) -> Ints:
        """The place of each number of `step`'s metric among the entries of those matrices."""
        widths = np.array(self.metric_widths(shape))
        return self.layout(shape) if (widths == 1).all() else np.arange(widths @ widths)

    @property
    def has_prior(self) -> bool:
        """Whether it has a prior of its own, which `step` then includes."""
        return False

    def log_prior(self, coefficients: Floats) -> Floats:
        """The logarithm of that prior, up to a constant."""
        raise NotImplementedError(f"The {self.name} family has no prior.")

    def find_spikes(self, target: Floats, statistics: Floats, resolutions: Floats) -> Bools:
        """(model, block, column): whether it is on its way to a spike. `resolutions` are in the columns' deviations."""
        return np.zeros((len(target), *resolutions.shape), dtype=bool)

    def name_zeros(self, coefficients: Floats) -> list[Parameter]:
        """The variances of a fitted block that have ended at 0."""
        return []

    def axes(self, coefficients: Floats, statistics: Floats, least_count: float) -> Axes:
        """The directions around one fitted block. What explains under `least_count` rows is on the boundary."""
        raise NotImplementedError(f"The {self.name} family has no axes.")

    # The tree search.

    def search_features(self, column: ColumnInRows) -> SearchFeatures | None:
        """Return a column's features for the tree search, or None if it has a free table and so needs indicators."""
        raise ValueError(
            f"The tree search cannot take the {self.name} family of {column.name!r}, since that neither extends "
            "FeatureFamily nor has search_features. Learn the tree with another family, and then fit it with this one."
        )

    # Natural parameters: those that a reader wants, in the data's own units.

    @abstractmethod
    def parameters(self, shape: Shape, units: Units) -> list[Parameter]:
        """The names of the values of `natural`. Together they determine the distribution."""

    @abstractmethod
    def natural(self, coefficients: Floats, shape: Shape, units: Units) -> Floats:
        """The (..., parameter) values."""

    @abstractmethod
    def from_natural(self, values: Floats, shape: Shape, units: Units) -> Floats:
        """The coefficients of one block that has these natural parameters."""

    def link(self, kind: str) -> Link:
        """The scale on which an interval for this kind of natural parameter is symmetric."""
        return "identity"

    def above_floor(self, coefficients: Floats, shape: Shape) -> Floats:
        """The coefficients that give the same likelihood, with no help from the floor on the engine's tables."""
        return coefficients

    def effect_of_floor(self, coefficients: Floats, shape: Shape, inputs: Floats) -> float:
        """The most that this floor changes a probability, in rows with these (input, row) covariates."""
        return 0.0

    def find_endless(self, coefficients: Floats, shape: Shape, units: Units, widest: Floats | float) -> list[str]:
        """The covariates whose slopes seem to be on their way to infinity. `widest` caps their standard deviations."""
        return []


def _no_places() -> Ints:
    return np.empty(0, dtype=np.int64)


@dataclass(frozen=True, eq=False)
class Block:
    """The parameters of one distribution, which tied nodes share. `Specification.of` gives it its places."""

    family: Family
    nodes: tuple[Hashable, ...]  # the names of the nodes that share it. A set of columns goes by its first.
    members: tuple[tuple[int, ...], ...]  # for each of `nodes`, its number, or those of all columns of its set
    shape: Shape
    varies: bool = False  # whether it differs by group
    inputs: tuple[tuple[int, ...], ...] = ()  # for each of `nodes`, the rows of `Observations.numbers` that it reads
    units: Units = field(default_factory=Units)

    group: int | None = None  # the only group that it serves, if there is one
    entries: slice = field(default_factory=lambda: slice(0))  # its part of theta
    coefficients: Ints = field(default_factory=_no_places)  # the same places, in the family's layout
    tables: Ints = field(default_factory=_no_places)  # (table, parent state, state): places among the tree's entries
    sums: Ints = field(default_factory=_no_places)  # the places of its terms' sums among the expected statistics
    is_fixed: bool = False  # whether it was given, and not estimated

    @property
    def fixed(self) -> Bools:
        """Whether each of its parameters was given."""
        return np.full(self.coefficients.shape, self.is_fixed)

    @property
    def n_parameters(self) -> int:
        """How many of its parameters are estimated."""
        return 0 if self.is_fixed else self.family.n_parameters(self.shape)

    @property
    def statistics(self) -> Ints:
        """The places of what its M-step reads, among the expected statistics."""
        return self.family.statistics(self.tables, self.sums)

    def serves(self, group: int) -> bool:
        return self.group is None or self.group == group

    @property
    def has_table_per_group(self) -> bool:
        return len(self.tables) > len(self.members[0])

    def table_of(self, group: int, place: int = 0) -> int:
        """Which of its tables a group has, for the node at this place in its set."""
        return group if self.has_table_per_group else place

    def natural(self, theta: Floats) -> Floats:
        return self.family.natural(theta[..., self.coefficients], self.shape, self.units)


def add_logs(logs: Logs, node: int, values: Floats) -> None:
    """Add a new (model, state, row) array, which the logarithms may keep."""
    if node in logs:
        logs[node] += values
    else:
        logs[node] = np.ascontiguousarray(values)


def add_sums(statistics: Floats, places: Ints, values: Floats) -> None:
    """Add each model's values at the same places, which tied nodes may name twice."""
    starts = np.arange(0, statistics.size, statistics.shape[1])
    np.add.at(statistics.reshape(-1), (starts[:, None] + places.ravel()).ravel(), values.ravel())
