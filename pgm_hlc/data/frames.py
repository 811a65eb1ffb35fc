"""Frames of labels to codes."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..support.arrays import MISSING, UNSEEN, Codes
from ..support.limits import MAX_STATES
from ..support.wording import listing, plain, suggestion
from .dtypes import respelled, standard_column, standard_label

States = Mapping[Hashable, Sequence[Any]]


class Factorized(NamedTuple):
    """A column as each row's place in a list of labels, where -1 is a gap."""

    label_of_row: np.ndarray[Any, Any]
    labels: list[Any]


class OrderedLabels(list[Any]):
    """The labels that occur in an ordered categorical. `scale` has all its categories."""

    def __init__(self, labels: Iterable[Any], scale: list[Any]) -> None:
        present = set(labels)
        super().__init__(label for label in scale if label in present)
        self.scale = scale


def pool_labels(found: Sequence[list[Any]]) -> list[Any]:
    """Return the labels of several parts or tied columns together."""
    if len(found) == 1:
        return found[0]
    labels = list(dict.fromkeys(chain(*found)))
    scales = [each.scale for each in found if isinstance(each, OrderedLabels)]
    scale = max(scales, key=len, default=[])
    is_one_scale = all(list(filter(set(each).__contains__, scale)) == each for each in scales)
    return OrderedLabels(labels, scale) if scale and is_one_scale and set(labels) <= set(scale) else labels


def check_frame(data: pd.DataFrame, columns: Sequence[Hashable] = ()) -> list[Hashable]:
    """Raise unless `data` is a frame with rows and each of `columns` once. If there are any, return all its names."""
    if type(data).__module__.startswith("dask."):
        raise TypeError(
            "data must be a pandas DataFrame, not one of Dask's. The estimators and log_likelihood also take "
            "pgm_hlc_adapters.dask.distribute(data, client)."
        )
    if not isinstance(data, pd.DataFrame):
        raise TypeError(f"data must be a pandas DataFrame with a column per observed node, not {type(data).__name__}.")
    if len(data) == 0:
        raise ValueError("The data is empty: it has no rows.")
    if not len(columns):
        return []
    names: list[Hashable] = list(data.columns.tolist())
    present = set(names)
    if absent := [name for name in columns if name not in present]:
        raise ValueError(
            f"The data has no column for {listing(absent)}.{suggestion(absent[0], present - set(columns))} "
            "Add or rename the column, or mark the node as latent."
        )
    if len(present) < data.shape[1] and (repeated := set(data.columns[data.columns.duplicated()]) & set(columns)):
        raise ValueError(f"The data has more than one column named {listing(repeated)}. Rename or drop the copies.")
    return names


def encode(
    data: pd.DataFrame, columns: Sequence[Hashable], choose: Callable[[Hashable, list[Any]], list[Any]]
) -> tuple[Codes, dict[Hashable, list[Any]]]:
    """Return the codes of `columns`, and their states, which `choose` picks from each column's labels."""
    check_frame(data, columns)
    codes = np.empty((len(columns), len(data)), dtype=np.int16)
    states = {}
    for place, name in enumerate(columns):
        found = factorize(data[name])
        states[name] = choose(name, found.labels)
        codes[place] = recode(found, states[name])
    return codes, states


def find_labels(data: pd.DataFrame, columns: Sequence[Hashable]) -> list[list[Any]]:
    """Return the different labels in each of `columns`."""
    check_frame(data, columns)
    return [factorize(data[name]).labels for name in columns]


def look_up(column: "pd.Series[Any]", states: Sequence[Any]) -> Codes:
    """Return the codes of a column whose states are known, with `UNSEEN` for any other label."""
    return recode(_number_labels(standard_column(column)), states)


@dataclass(frozen=True)
class StateChoice:
    """Picks a column's states. By default they are its labels, sorted as in pgmpy unless they come in an order."""

    declared: States = field(default_factory=dict)  # the column may hold no other label
    given: States = field(default_factory=dict)  # by a table to start from; used whole if they cover the labels
    earlier: States = field(default_factory=dict)  # by the model's own tables, which lend their order and their steps
    ordinal: Collection[Hashable] = ()  # the columns whose order matters
    earlier_scores: Mapping[Hashable, tuple[int, ...]] = field(default_factory=dict)  # of the states in `earlier`

    def __call__(self, name: Hashable, labels: list[Any]) -> list[Any]:
        given = self.given.get(name, ())
        earlier = self._earlier_scale(name, labels)
        present = set(labels)
        if name in self.declared:
            states = list(self.declared[name])
        elif given and present <= set(given) and (arranged := self._arrange(name, given, labels)):
            states = arranged
        elif isinstance(labels, OrderedLabels) and labels:
            states = list(labels)
        elif present <= set(earlier):
            states = [state for state in earlier if state in present or not present]
        elif name in self.ordinal:
            states = _sort_scale(name, labels, earlier)
        else:
            states = sort_labels(labels)
        _check_states(name, labels, states)
        return states

    def _earlier_scale(self, name: Hashable, labels: list[Any]) -> list[Any]:
        earlier = self.earlier.get(name, ())
        return respelled(earlier, labels) if name in self.ordinal else list(earlier)

    def _arrange(self, name: Hashable, given: Sequence[Any], labels: list[Any]) -> list[Any] | None:
        """Return the states of a start, in the order of the column's scale if it is ordinal. None if that lacks one."""
        if name not in self.ordinal:
            return list(given)
        scales = [self.earlier.get(name, ())]
        if all(isinstance(state, Real) for state in given):
            scales.append(sorted(given))
        if isinstance(labels, OrderedLabels):
            agreeing = [scale for scale in scales if [state for state in scale if state in labels] == labels]
            scales = [labels.scale, *agreeing]
        covering = [scale for scale in scales if set(given) <= set(scale)]
        return [state for state in covering[0] if state in given] if covering else None

    def for_ordinal(self, names: Collection[Hashable]) -> Self:
        return replace(self, ordinal=names)

    def without_gaps(self, gap_codes: Mapping[Hashable, Collection[Any]]) -> Self:
        """Take the codes that now mean no answer off the earlier scales, so that they are no steps there."""
        earlier = dict(self.earlier)
        scores = dict(self.earlier_scores)
        for name in gap_codes.keys() & earlier.keys():
            places = scores.get(name, range(len(earlier[name])))
            place_of = dict(zip(earlier[name], places, strict=True))
            lost = [place_of.pop(code) for code in gap_codes[name] if code in place_of]
            if lost:
                earlier[name] = list(place_of)
                scores[name] = tuple(place - sum(each < place for each in lost) for place in place_of.values())
        return replace(self, earlier=earlier, earlier_scores=scores)

    def is_stated(self, name: Hashable, labels: Sequence[Any]) -> bool:
        """Return whether the user has listed a column's states, by name or in a table that has all of its labels."""
        return name in self.declared or set(labels) <= set(self.given.get(name) or self.earlier.get(name, ()))

    def find_scores(self, name: Hashable, labels: list[Any], states: list[Any]) -> tuple[int, ...] | None:
        """Return the place of each state on the column's declared scale, or None if they are one step apart.

        The scale is that of an ordered categorical, or else the model's own. Plain numbers may be mere codes.
        """
        earlier = self._earlier_scale(name, labels)
        earlier_scores = self.earlier_scores.get(name)
        if isinstance(labels, OrderedLabels):
            place_of = {label: place for place, label in enumerate(labels.scale)}
        elif name in self.declared and not set(states) <= set(earlier):
            return None
        else:
            place_of = dict(zip(earlier, earlier_scores or range(len(earlier)), strict=True))
            place_of = _with_other_points(place_of, states)
        if not place_of.keys() >= set(states):
            return None
        scores = tuple(place_of[state] for state in states)
        if scores and scores[0] > scores[-1]:  # A scale has the same steps from either end.
            scores = tuple(max(place_of.values()) - score for score in scores)
        steps = {after - before for before, after in pairwise(scores)}
        return scores if steps - {1} and min(steps) > 0 else None


def _sort_scale(name: Hashable, labels: list[Any], earlier: Sequence[Any]) -> list[Any]:
    """Return an ordinal column's numbers in the direction of its `earlier` scale, which lacks some of them."""
    if all(isinstance(label, Real) for label in labels):
        known = [state for state in earlier if state in labels]
        if len(known) > 1 and all(isinstance(state, Real) for state in earlier):
            known = list(earlier)
        for is_descending in (False, True):
            if known == sorted(known, reverse=is_descending):
                return sorted(labels, reverse=is_descending)
    raise ValueError(
        f"Column {name!r} is ordinal, but the order of {listing(labels)} is not known. Make it an ordered "
        "categorical, use numbers in the order of the scale, or list its answers in order in the codebook or in "
        "state_names."
    )


def _with_other_points(place_of: dict[Any, int], states: list[Any]) -> dict[Any, int]:
    """Add the places of new answers, if the scale's labels are whole numbers that count its steps."""
    if not all(isinstance(label, int | float) and label % 1 == 0 for label in (*place_of, *states)):
        return place_of
    for direction in (1, -1):
        offsets = {place - direction * int(label) for label, place in place_of.items()}
        if len(offsets) == 1:
            return {state: direction * int(state) + min(offsets) for state in states}
    return place_of


def factorize(column: "pd.Series[Any]") -> Factorized:
    """Return a column by the labels that occur in it, as Python's own types."""
    column = standard_column(column)
    label_of_row, labels = _number_labels(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        occurs = np.bincount(label_of_row + 1, minlength=len(labels) + 1)[1:] > 0
        if not occurs.all():
            label_of_row, labels = _number_labels(column.cat.remove_unused_categories())
        if column.dtype.ordered:
            scale = _plain_labels(column.dtype.categories.tolist())
            return Factorized(label_of_row, OrderedLabels(_plain_labels(labels), scale))
    return Factorized(label_of_row, _plain_labels(labels))


def _plain_labels(labels: list[Any]) -> list[Any]:
    labels = [plain(label) for label in labels]
    # A gap turns a column of integers into floats.
    if all(label.is_integer() for label in labels if isinstance(label, float)):
        return [int(label) if isinstance(label, float) else label for label in labels]
    return labels


def _number_labels(column: "pd.Series[Any]") -> Factorized:
    """Return a standard column by its labels, of which a categorical may have unused ones."""
    array = column.array
    try:
        label_of_row, labels = (
            (array.codes, array.categories) if isinstance(array, pd.Categorical) else array.factorize()
        )
    except (TypeError, NotImplementedError) as error:
        raise ValueError(f"Column {column.name!r} holds values that cannot be labels ({error}).") from None
    return Factorized(label_of_row, labels.tolist())


def recode(column: Factorized, states: Sequence[Any]) -> Codes:
    """Return each row's place among the states, with `UNSEEN` for any other label."""
    number = {standard_label(state): index for index, state in enumerate(states)}
    codes = np.array([*(number.get(label, UNSEEN) for label in column.labels), MISSING], dtype=np.int16)
    return codes.take(column.label_of_row)


def sort_labels(labels: list[Any]) -> list[Any]:
    """Return numbers first, then each other type in its own order or, if it has none, in that of its text."""
    try:
        return sorted(labels, key=lambda label: ("" if isinstance(label, Real) else type(label).__name__, label))
    except TypeError:
        return sorted(labels, key=repr)


def _check_states(name: Hashable, labels: list[Any], states: list[Any]) -> None:
    if not states:
        raise ValueError(f"Column {name!r} has no values. Drop it or, for a given network, mark the node as latent.")
    if len(states) > MAX_STATES:
        raise ValueError(
            f"Column {name!r} has {len(states):,} different values, and the limit is {MAX_STATES:,}. "
            "Group them into categories, or leave the column out."
        )
    known = set(map(standard_label, states))
    if unseen := [label for label in labels if label not in known]:
        remedy = "Correct the label, make it a gap with model.mask_unseen(data), or declare it in state_names."
        if not set(map(str, unseen)).isdisjoint(map(str, states)):  # Masking would lose the whole column.
            remedy = "The types differ, so convert the column with astype."
        raise ValueError(f"Column {name!r} holds {listing(unseen)}, but its states are {listing(states)}. {remedy}")
