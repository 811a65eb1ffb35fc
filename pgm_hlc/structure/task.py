"""The rows that a search works on, and what counts as better."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ..engine.observations import Observations
from ..support.arrays import Floats, Ints
from ..support.workers import Workers
from .columns import SearchColumns
from .leaves import Leaves
from .misfit import ScoreProducts
from .tuning import StructureTuning

_ROUNDING = 1e-7  # of the log-likelihood, per answer


@dataclass(frozen=True, eq=False)
class Goal:
    """What a search is asked for, whatever rows it has at hand."""

    columns: SearchColumns
    penalty: float  # per parameter
    max_states: int
    group_of: list[tuple[int, ...]]  # per column, all that must share its parent
    workers: Workers
    tuning: StructureTuning
    part_of: Mapping[int, int] = field(default_factory=dict, kw_only=True)  # Every clique lies within one part.

    @property
    def cards(self) -> Ints:
        return self.columns.cards

    def on(self, rows: Observations, weights: Floats) -> "Task":
        return self.with_leaves(self.leaves_of(*rows.merged(self.columns.forest, weights)))

    def leaves_of(self, rows: Observations, weights: Floats, like: Leaves | None = None) -> Leaves:
        return Leaves(self.columns, rows, weights, self.penalty, like, self.part_of)

    def with_leaves(self, leaves: Leaves) -> "Task":
        return Task(self.columns, self.penalty, self.max_states, self.group_of, self.workers, self.tuning, leaves)


@dataclass(frozen=True, eq=False)
class Task(Goal):
    leaves: Leaves

    @cached_property
    def moments(self) -> ScoreProducts:
        return ScoreProducts(self.leaves, self.workers)

    @cached_property
    def least_gain(self) -> float:
        return self.tuning.least_gain + _ROUNDING * self.leaves.total_weight * len(self.leaves)
