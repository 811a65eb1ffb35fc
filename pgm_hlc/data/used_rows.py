"""What the rows that a fit will use say about its columns, gathered from all parts of the data."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..support.arrays import Floats
from ..support.wording import listing
from .columns import Labels
from .dtypes import standard_column, standard_frame
from .formula_values import MOST_CATEGORIES
from .frames import OrderedLabels, StateChoice, check_frame, factorize, pool_labels
from .parts import Dataset
from .reader import NOTHING_GIVEN, GivenColumns, find_answered
from .sample import Sample
from .ties import refuse_unlike_labels

_REPRESENTATIVES = 2_000


class Examples(NamedTuple):
    """The used rows or, of distributed data, some that stand for them."""

    frame: pd.DataFrame
    weights: Floats  # They sum to N, which is the number of rows unless the weights are frequencies.
    are_all_rows: bool


class _PartExamples(NamedTuple):
    frame: pd.DataFrame
    weights: Floats  # They keep each group's total.
    n_rows: int  # that they stand for
    are_frequencies: bool


@dataclass(frozen=True)
class UsedRows:
    """The rows that have a positive weight, all the given columns, and an answer in any of `names`."""

    data: Dataset
    names: Sequence[Hashable]
    given: GivenColumns = NOTHING_GIVEN

    def find_labels(
        self, names: Sequence[Hashable], choice: StateChoice, tied: Sequence[Sequence[Hashable]] = ()
    ) -> dict[Hashable, Labels]:
        """Return the codecs of some discrete columns. Tied columns pool their labels."""
        if not names:
            return {}
        by_part = self.data.collect(partial(_list_labels, names, self.given))
        found = dict(zip(names, map(pool_labels, zip(*by_part, strict=True)), strict=True))
        ties = [tie for tie in tied if tie[0] in found]
        for tie in ties:
            pooled = pool_labels([found[name] for name in tie])
            has_scale = any(isinstance(found[name], OrderedLabels) for name in tie)
            is_open = tie[0] in choice.ordinal and tie[0] not in choice.declared
            if is_open and has_scale and not isinstance(pooled, OrderedLabels):
                raise ValueError(
                    f"The tied columns {listing(tie)} are ordinal, but their scales differ. Give them the same "
                    "ordered categories."
                )
            are_alike = all(len(found[name]) in (0, len(pooled)) for name in tie)
            is_declared = any(name in choice.declared for name in tie)
            is_stated = is_declared or all(choice.is_stated(name, pooled) for name in tie)
            if not (are_alike or is_stated or self._share_categories(tie)):
                refuse_unlike_labels({name: self.count_labels(name) for name in tie})
            found |= dict.fromkeys(tie, pooled)
        columns = {}
        for name, labels in found.items():
            states = choice(name, labels)
            is_ordinal = name in choice.ordinal
            columns[name] = Labels(states, is_ordinal, choice.find_scores(name, labels, states) if is_ordinal else None)
        for tie in ties:
            if any(columns[name].states != columns[tie[0]].states for name in tie):
                raise ValueError(f"The tied columns {listing(tie)} must have the same states, in the same order.")
        return columns

    def count_labels(self, name: Hashable) -> Counter[Any]:
        """Return how many rows have each label, or None for a gap. A row of a frequency table stands for many."""
        return sum(self.data.collect(partial(_count_labels, name, self.names, self.given)), Counter())

    def find_examples(self, numeric: Sequence[Hashable]) -> Examples:
        """Return rows that show every group and category, and the spread of the numeric columns."""
        parts = self.data.collect(partial(_pick_examples, numeric, self.names, self.given))
        n_rows = sum(part.n_rows for part in parts)
        if not n_rows:
            needed = f", and a value for each of {listing(self.given.needed)}" if self.given.needed else ""
            raise ValueError(f"No row has an answer in the model's columns{needed}.")
        frame = pd.concat([part.frame for part in parts if part.n_rows])
        weights = np.concatenate([part.weights for part in parts])
        if not all(part.are_frequencies for part in parts):
            weights = weights * (n_rows / weights.sum())
        return Examples(frame, weights, len(frame) == n_rows)

    def average(self, sum_over: Callable[[pd.DataFrame, Floats], Floats]) -> Floats:
        """Return the weighted sums that a function gives, for all rows and divided by their total weight."""
        sums, totals = zip(*self.data.collect(partial(_sum_over, sum_over, self.names, self.given)), strict=True)
        return np.asarray(sum(sums) / sum(totals))

    def _share_categories(self, names: Sequence[Hashable]) -> bool:
        """Return whether some columns are categoricals with the same categories, which declares their states."""
        return all(self.data.collect(partial(_share_categories, names)))


def _select(names: Sequence[Hashable], given: GivenColumns, part: Sample) -> tuple[pd.DataFrame, Floats]:
    """Return the used rows of one part, and their weights."""
    check_frame(part.frame, names)
    frame, weights, _ = part._complete_rows(given)
    is_answered = find_answered(frame, names)
    return (frame, weights) if is_answered.all() else (frame.loc[is_answered], weights[is_answered])


def _list_labels(names: Sequence[Hashable], given: GivenColumns, part: Sample) -> list[list[Any]]:
    return part._list_labels(names, given)


def _count_labels(name: Hashable, names: Sequence[Hashable], given: GivenColumns, part: Sample) -> Counter[Any]:
    frame, weights, _ = part._complete_rows(given)
    label_of_row, labels = factorize(frame[name])
    sizes = np.maximum(weights, 1) if part._weight_type_for(names) == "frequency" else np.ones(len(frame))
    is_gap = label_of_row < 0
    sizes[is_gap] *= find_answered(frame.loc[is_gap], names) if is_gap.any() else 1
    counts = np.bincount(label_of_row + 1, sizes, minlength=len(labels) + 1).tolist()
    return +Counter(dict(zip([None, *labels], counts, strict=True)))


def _share_categories(names: Sequence[Hashable], part: Sample) -> bool:
    first, *others = (standard_column(part.frame[name]).dtype for name in names)
    return isinstance(first, pd.CategoricalDtype) and all(first == other for other in others)


def _pick_examples(
    numeric: Sequence[Hashable], names: Sequence[Hashable], given: GivenColumns, part: Sample
) -> _PartExamples:
    frame, weights = _select(names, given, part)
    given_names = given.find_in(part.frame)
    n_rows = len(frame)
    are_frequencies = part._weight_type_for(names) == "frequency"
    if part._is_all_data:
        return _PartExamples(frame, weights, n_rows, are_frequencies)
    frame = standard_frame(frame[list(dict.fromkeys([*numeric, *given_names]))])
    is_kept = np.arange(n_rows) % (n_rows // _REPRESENTATIVES + 1) == 0
    discrete = [name for name in given_names if frame[name].nunique() <= MOST_CATEGORIES]
    for shown in filter(None, (discrete, *([name] for name in frame.columns))):
        is_kept[np.flatnonzero(~frame[shown].duplicated())[:_REPRESENTATIVES]] = True
    groups = np.zeros(n_rows, dtype=np.int64) if given.group is None else factorize(frame[given.group]).label_of_row
    factors = np.bincount(groups, weights) / np.bincount(groups, weights * is_kept)
    return _PartExamples(frame.loc[is_kept], (weights * factors[groups])[is_kept], n_rows, are_frequencies)


def _sum_over(
    sum_over: Callable[[pd.DataFrame, Floats], Floats], names: Sequence[Hashable], given: GivenColumns, part: Sample
) -> tuple[Floats, float]:
    frame, weights = _select(names, given, part)
    return sum_over(frame, weights) if len(frame) else np.zeros(()), float(weights.sum())
