"""From a frame to the `Observations` of any model."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..engine.leaves import match_numbers
from ..engine.observations import Observations
from ..support.arrays import MISSING, UNSEEN, Bools, Codes, Floats, Ints, offsets, plain_array
from ..support.wording import listing, plain, suggestion
from .columns import Column
from .dtypes import has_value, standard_column
from .formulas import Covariates, columns_among
from .frames import Factorized, StateChoice, check_frame, encode, look_up, recode
from .times import Timing

# Each state costs a vectorised pass over its column, so hashing wins past this many.
_MOST_MATCHED_STATES = 64
_CELLS_PER_CHUNK = 1 << 21
_EXACT_IN_FLOATS = 2**53

_EMPTY: Mapping[Hashable, Any] = MappingProxyType({})


class Groups(NamedTuple):
    """The labels of a model's groups, and their shares of the fitted rows. A model with no groups has one share."""

    labels: Sequence[Any] = ()
    shares: Sequence[float] = (1.0,)


NO_GROUPS = Groups()


@dataclass(frozen=True)
class GivenColumns:
    """The columns that a model is conditional on: its group, its cluster, its covariates and its times."""

    group: Hashable | None = None
    cluster: Hashable | None = None
    formulas: tuple[str, ...] = ()
    times: tuple[Hashable, ...] = ()  # A row needs these only where it has an answer.

    @cached_property
    def names(self) -> list[Hashable]:
        """Their names, in which a covariate's is text."""
        return self.among(())

    def among(self, columns: Collection[Hashable]) -> list[Hashable]:
        """Return the names that they have in `columns`, which need not be text."""
        return list(dict.fromkeys([*self.needed_among(columns), *self.times]))

    @cached_property
    def needed(self) -> list[Hashable]:
        """The names of those that every row must have."""
        return self.needed_among(())

    def needed_among(self, columns: Collection[Hashable]) -> list[Hashable]:
        covariates = (name for formula in self.formulas for name in columns_among(formula, columns))
        return [name for name in dict.fromkeys([self.group, self.cluster, *covariates]) if name is not None]

    def find_in(self, frame: pd.DataFrame) -> list[Hashable]:
        """Return their names in a frame, and raise if it lacks any."""
        check_frame(frame)
        names = self.among(frame.columns)
        if absent := [name for name in names if name not in frame.columns]:
            raise ValueError(
                f"The data has no column for {listing(absent)}, on which the model is conditional."
                f"{suggestion(absent[0], set(frame.columns) - set(names))} Add or rename the column."
            )
        check_frame(frame, names)
        return names

    def find_complete(self, frame: pd.DataFrame) -> Bools:
        """Return which rows have a value in all that are needed."""
        self.find_in(frame)
        is_complete = np.ones(len(frame), dtype=bool)
        for name in self.needed_among(frame.columns):
            is_complete &= has_value(frame[name])
        return is_complete


NOTHING_GIVEN = GivenColumns()


def find_answered(frame: pd.DataFrame, names: Sequence[Hashable]) -> Bools:
    """Return which rows have a value in any of some columns. It looks at a row only until it has found one."""
    is_answered = np.zeros(len(frame), dtype=bool)
    for name in names:
        if is_answered.all():
            break
        is_answered[~is_answered] = has_value(frame[name].loc[~is_answered])
    return is_answered


class RowReader:
    """Reads the rows of a frame as a model sees them.

    Parameters
    ----------
    names
        The columns to read, in the order of the codes.
    column_of
        Their codecs.
    numeric
        The measurements and counts, in the order of `Observations.numbers`. One that is not read is all gaps.
    given, groups
        What the model is conditional on.
    designs
        The covariates of each node that has some. They follow the numeric columns in `Observations.numbers`.
    upper
        The latent of the clusters, in a multilevel model.
    timings
        Those of the growth curves whose times differ by row. Their times come last among the numbers.
    """

    def __init__(
        self,
        names: Sequence[Hashable],
        column_of: Mapping[Hashable, Column],
        numeric: Sequence[Hashable] = (),
        given: GivenColumns = NOTHING_GIVEN,
        groups: Groups = NO_GROUPS,
        designs: Mapping[Hashable, Covariates] | None = None,
        upper: Hashable | None = None,
        timings: Sequence[Timing] = (),
    ) -> None:
        self.names = names
        self.column_of = column_of
        self.numeric = numeric
        self.given = given
        self._groups = groups
        self._designs = designs or {}
        self._upper = upper
        self._timings = tuple(timings)
        self._row_of_numeric = {name: row for row, name in enumerate(numeric)}
        self._discrete = [name for name in names if name not in self._row_of_numeric] if numeric else names

    @cached_property
    def key(self) -> Hashable:
        """Readers with equal keys give a frame the same observations."""
        labels = tuple((name, *self.column_of[name].states) for name in self.names)
        numbers = tuple((name, self.column_of[name].family) for name in self.numeric)
        return labels, numbers, self.given, tuple(self._groups.labels), tuple(self._designs.items()), self._timings

    def find_complete(self, frame: pd.DataFrame) -> Bools:
        """Return which rows have all that the model is conditional on.

        A fit never sees a blank row, so such a row may have a group or a category that the model lacks. That is a gap.
        """
        is_complete = self.given.find_complete(frame)
        known = [] if self.given.group is None else [(self.given.group, self._groups.labels)]
        name_of: dict[str, Hashable] = {str(name): name for name in self.given.among(frame.columns)}
        for design in dict.fromkeys(self._designs.values()):
            known += [(name_of[text], levels) for text, levels in design.categories.items()]
        for name, labels in known:
            is_new = look_up(frame[name], labels) == UNSEEN
            if is_new.any():
                check_frame(frame, self.names)
                is_complete[is_new] &= find_answered(frame.loc[is_new], self.names)
        return is_complete

    def observe(self, frame: pd.DataFrame) -> Observations:
        """Return all that the model reads of some complete rows."""
        return self.add_given(self.read_answers(frame), frame)

    def read_answers(self, frame: pd.DataFrame, factorized: Mapping[Hashable, Factorized] = _EMPTY) -> Observations:
        """Return the codes and the numeric columns, and raise at a value that its column cannot take.

        `factorized` spares a pass over the columns whose labels were just listed.
        """
        present = check_frame(frame, self.names)
        discrete_codes = self._read_labels(frame, present, factorized)
        if not self.numeric:
            return Observations(discrete_codes)
        codes = np.empty((len(self.names), len(frame)), dtype=np.int16)
        numbers = np.full((len(self.numeric), len(frame)), np.nan)
        next_discrete = iter(discrete_codes)
        for place, name in enumerate(self.names):
            if name in self._row_of_numeric:
                values = self.column_of[name].encode(frame[name])
                numbers[self._row_of_numeric[name]] = values
                codes[place] = np.where(np.isnan(values), MISSING, 0)
            else:
                codes[place] = next(next_discrete)
        return Observations(codes, numbers)

    def add_given(self, answers: Observations, frame: pd.DataFrame) -> Observations:
        """Return the answers of some complete rows together with their groups, clusters and covariates."""
        if not self.given.names:
            return answers
        numbers = [] if answers.numbers is None else [answers.numbers]
        numbers += [design.whitened(frame) for design in dict.fromkeys(self._designs.values())]
        numbers += [timing.read(frame) for timing in self._timings]
        return Observations(
            answers.codes,
            np.vstack(numbers) if numbers else None,
            None if self.given.group is None else self._read_groups(frame),
            None if self.given.cluster is None else self._read_clusters(frame),
        )

    def mask_unseen(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return a copy of a frame, with gaps for the labels that `observe` would refuse."""
        check_frame(frame)
        present = set(frame.columns.tolist())
        names = [name for name in self.names if name in present]
        check_frame(frame, names)
        masked = frame.copy()
        for name in names:
            values = frame[name]
            known = self.column_of[name].mask_unseen(values)
            if known is not values:
                masked[name] = known
        return masked

    def _read_labels(
        self, frame: pd.DataFrame, present: list[Hashable], factorized: Mapping[Hashable, Factorized]
    ) -> Codes:
        codes = None if factorized else self._match_numbers(frame, present)
        if codes is not None:
            return codes
        codes = np.empty((len(self._discrete), len(frame)), dtype=np.int16)
        for place, name in enumerate(self._discrete):
            column = self.column_of[name]
            codes[place] = recode(factorized[name], column.states) if name in factorized else column.encode(frame[name])
        if codes.min(initial=0) == UNSEEN:
            states = {name: self.column_of[name].states for name in self._discrete}
            encode(frame, self._discrete, StateChoice(states))  # This raises, and names the label.
        return codes

    def _match_numbers(self, frame: pd.DataFrame, present: list[Hashable]) -> Codes | None:
        """Code all columns at once if they hold numbers: pandas takes longer to hand over one than this to code it."""
        if self._states_as_floats is None:
            return None
        is_numeric = [dtype.kind in "biuf" for dtype in frame.dtypes.tolist()]
        place_of: dict[Hashable, int] = {name: place for place, name in enumerate(present)}
        picked = [place_of[name] for name in self._discrete]
        if not all(is_numeric) or len(present) > 2 * len(picked):
            if not all(is_numeric[place] for place in picked):
                return None
            frame = frame.take(picked, axis=1)
            picked = list(range(len(picked)))
        codes = np.empty((len(picked), len(frame)), dtype=np.int16)
        size = max(_CELLS_PER_CHUNK // max(len(picked), 1), 1)
        for first in range(0, len(frame), size):
            chunk = frame if len(frame) <= size else frame.iloc[first : first + size]
            values = plain_array(chunk.to_numpy(np.float64).T, np.float64)
            if not match_numbers(values, np.array(picked, dtype=np.int64), *self._states_as_floats, codes, first):
                return None
        return codes

    @cached_property
    def _states_as_floats(self) -> tuple[Floats, Ints] | None:
        """All the columns' states and where each column's start, if floats can stand for them."""
        by_column = [self.column_of[name].states for name in self._discrete]
        counts = np.array(list(map(len, by_column)), dtype=np.int64)
        states = [state for own in by_column for state in own]
        are_exact = all(isinstance(state, int | float) and abs(state) < _EXACT_IN_FLOATS for state in states)
        if not are_exact or counts.max(initial=0) > _MOST_MATCHED_STATES:
            return None
        return np.array(states, dtype=np.float64), offsets(counts)

    def _read_groups(self, frame: pd.DataFrame) -> Ints:
        column = frame[self.given.group]
        groups = look_up(column, self._groups.labels)
        is_new = groups == UNSEEN
        if is_new.any():
            raise ValueError(
                f"Column {column.name!r} holds {listing(map(plain, column[is_new].unique()))}, but the model's groups "
                f"are {listing(self._groups.labels)}. Correct the label, or refit the model."
            )
        return groups.astype(np.int64)

    def _read_clusters(self, frame: pd.DataFrame) -> Ints:
        column = standard_column(frame[self.given.cluster])
        clusters, labels = column.array.factorize()
        if self._upper in self._designs:
            covariates = self._designs[self._upper].matrix(frame)
            _, first_rows = np.unique(clusters, return_index=True)
            differs = (covariates != covariates[first_rows[clusters]]).any(axis=1)
            if differs.any():
                raise ValueError(
                    f"The covariates of {self._upper!r} must be the same for all rows of a cluster, but they differ "
                    f"within {plain(labels[clusters[differs.argmax()]])!r} of {column.name!r}."
                )
        return np.asarray(clusters, dtype=np.int64)


class Inputs(NamedTuple):
    """The rows of `Observations.numbers` that each node reads."""

    values: dict[Hashable, int]  # of each measurement and count
    covariates: dict[Hashable, tuple[int, ...]]
    times: dict[Hashable, int]  # of each wave whose times differ by row
    at_centre: Floats  # a row's numbers if it has no answers, the covariates' centre and the waves' mean times

    @classmethod
    def of(
        cls, numeric: Sequence[Hashable], designs: Mapping[Hashable, Covariates], timings: Sequence[Timing]
    ) -> "Inputs":
        at_centre = [np.nan] * len(numeric)
        rows_of = {}
        for design in dict.fromkeys(designs.values()):
            rows_of[design] = tuple(range(len(at_centre), len(at_centre) + len(design.names)))
            at_centre += [0.0] * len(design.names)
        times: dict[Hashable, int] = {}
        for timing in timings:
            times |= {wave: row for row, wave in enumerate(timing.waves, len(at_centre))}
            at_centre += timing.standardised(np.array(timing.means)).tolist()
        values = {name: row for row, name in enumerate(numeric)}
        return cls(values, {node: rows_of[design] for node, design in designs.items()}, times, np.array(at_centre))

    def of_set(self, members: Sequence[Hashable]) -> tuple[int, ...]:
        """Return what a block reads for a node or a set of columns: their values, their covariates and their times."""
        return (
            *(self.values[node] for node in members if node in self.values),
            *self.covariates.get(members[0], ()),
            *(self.times[node] for node in members if node in self.times),
        )
