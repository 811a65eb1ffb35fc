"""Frames in partitions that stay in other processes."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from ..data.formula_values import MOST_CATEGORIES
from ..data.frames import StateChoice, check_frame, find_labels, pool_labels
from ..data.sample import Sample, as_sample
from ..data.weights import Weights, WeightType, check_multilevel_weights
from ..engine.partitions import Partitioned
from ..support.arrays import Floats
from ..support.wording import listing
from .context import NO_CONTEXT, Context, find_context, find_given, find_used
from .declarations import Declarations

SumOver = Callable[[pd.DataFrame, Floats], Floats]

_REPRESENTATIVES = 2_000


class Partition(NamedTuple):
    """Some rows, of which at least one has a positive weight."""

    number: int
    sample: Sample  # with the weights as they are, since scaling them takes all partitions
    weight_type: WeightType


Data: TypeAlias = pd.DataFrame | Sample | Partitioned[Partition]
Dataset: TypeAlias = Sample | Partitioned[Partition]  # `Data`, together with its weights


def read_partition(
    number: int, frame: pd.DataFrame, weight_column: Hashable | None, weight_type: WeightType
) -> Partition | None:
    """None if no row counts."""
    if len(frame) == 0 or (weight_column is not None and frame[weight_column].isin([0]).all()):
        return None
    return Partition(number, as_sample(frame, weight_column, "frequency"), weight_type)


def as_dataset(data: Data, sample_weight: Weights, weight_type: WeightType = None) -> Dataset:
    if isinstance(data, pd.DataFrame | Sample) or not isinstance(data, Partitioned):
        return as_sample(data, sample_weight, weight_type)
    if sample_weight is not None or weight_type is not None:
        raise ValueError(
            "sample_weight cannot be matched to the rows of distributed data. "
            "Name a column of weights instead: distribute(frame, client, sample_weight=..., weight_type=...)."
        )
    return data


def find_states(
    data: Dataset, columns: Sequence[Hashable], choose: StateChoice, tied: Sequence[Sequence[Hashable]] = ()
) -> dict[Hashable, list[Any]]:
    """The states of `columns`, from the labels of all partitions. Tied columns pool their labels."""
    if not columns:
        return {}
    if isinstance(data, Sample) and not tied:
        return data.find_states(columns, choose)
    parts = [_labels_of(columns, data)] if isinstance(data, Sample) else data.collect(partial(_labels_of, columns))
    labels = dict(zip(columns, map(pool_labels, zip(*parts, strict=True)), strict=True))
    for tie in (tie for tie in tied if tie[0] in labels):
        labels |= dict.fromkeys(tie, pool_labels([labels[name] for name in tie]))
    states = {name: choose(name, found) for name, found in labels.items()}
    if unlike := [tie for tie in tied if tie[0] in states and any(states[name] != states[tie[0]] for name in tie)]:
        raise ValueError(f"The tied columns {listing(unlike[0])} must have the same states, in the same order.")
    return states


def learn_context(data: Dataset, declared: Declarations, columns: Sequence[Hashable]) -> Context:
    """Of distributed data, the numeric columns' scales come from only some rows. No estimate depends on them."""
    if not declared.beyond_tables:
        return NO_CONTEXT
    if isinstance(data, Sample):
        return find_context(declared, columns, data.frame, np.ones(len(data)) if data.weights is None else data.weights)
    check_clusters(data, declared)
    frames, weights = zip(*data.collect(partial(_represent, declared, columns)), strict=True)
    context = find_context(declared, columns, pd.concat(frames), np.concatenate(weights))
    average = partial(_average, data, declared, columns)
    examples = pd.concat(frames), np.concatenate(weights)
    refined = {design: design.refined(*examples, average) for design in dict.fromkeys(context.designs.values())}
    return replace(context, designs={node: refined[design] for node, design in context.designs.items()})


def check_clusters(data: Partitioned[Partition], declared: Declarations) -> None:
    """A multilevel likelihood is a sum over partitions only if each cluster is in one."""
    if (column := declared.nested_in) is None:
        return
    counts = Counter(chain(*data.collect(partial(_list_clusters, column))))
    if split := [label for label, count in counts.items() if count > 1]:
        raise ValueError(
            f"The rows of {listing(split)} in {column!r} are in several partitions. "
            f"Put each cluster into one, as with frame.shuffle({column!r})."
        )


def count_labels(data: Dataset, column: Hashable) -> Counter[Any]:
    """How many rows have each label of a column, or None for a gap. A row of a frequency table stands for many."""
    if not isinstance(data, Sample):
        return sum(data.collect(partial(_labels_in, column)), Counter())
    sizes = None if data.weights is None else data.weights > 0
    if data.weights is not None and data.weight_type == "frequency":
        sizes = np.maximum(data.weights, data.weights > 0)
    label_of_row, labels = data.frame[column].array.factorize()
    counts = np.bincount(label_of_row + 1, sizes).tolist()
    return +Counter(dict(zip([None, *labels.tolist()], counts, strict=True)))


def _labels_in(column: Hashable, partition: Partition) -> Counter[Any]:
    return count_labels(partition.sample, column)


def _labels_of(columns: Sequence[Hashable], part: Partition | Sample) -> list[list[Any]]:
    sample = part if isinstance(part, Sample) else part.sample
    return find_labels(sample.frame if sample.weights is None else sample.frame.loc[sample.weights > 0], columns)


def _list_clusters(column: Hashable, partition: Partition) -> list[Any]:
    check_multilevel_weights(partition.weight_type)
    return _labels_of([column], partition)[0]


def _used_rows(
    declared: Declarations, columns: Sequence[Hashable], partition: Partition
) -> tuple[pd.DataFrame, Floats]:
    frame = partition.sample.frame
    check_frame(frame, columns)
    given = find_given(declared, frame)
    weights = np.ones(len(frame)) if partition.sample.weights is None else partition.sample.weights
    is_used = find_used(declared, columns, frame, weights)
    return frame.loc[is_used, [*columns, *given]], weights[is_used]


def _represent(
    declared: Declarations, columns: Sequence[Hashable], partition: Partition
) -> tuple[pd.DataFrame, Floats]:
    """Some rows that show every category and their combinations, with weights that keep each group's total."""
    frame, weights = _used_rows(declared, columns, partition)
    given = declared.given_among(frame.columns)
    is_kept = np.arange(len(frame)) % (len(frame) // _REPRESENTATIVES + 1) == 0
    discrete = [name for name in given if frame[name].nunique() <= MOST_CATEGORIES]
    for names in filter(None, (discrete, *([name] for name in (*given, *declared.numeric)))):
        is_kept[np.flatnonzero(~frame[names].duplicated())[:_REPRESENTATIVES]] = True
    groups = (
        np.zeros(len(frame), dtype=np.int64) if declared.group is None else frame[declared.group].array.factorize()[0]
    )
    factors = np.bincount(groups, weights) / np.bincount(groups, weights * is_kept)
    return frame.loc[is_kept], (weights * factors[groups])[is_kept]


def _average(
    data: Partitioned[Partition], declared: Declarations, columns: Sequence[Hashable], function: SumOver
) -> Floats:
    sums, totals = zip(*data.collect(partial(_sum_over, declared, columns, function)), strict=True)
    return np.asarray(sum(sums) / sum(totals))


def _sum_over(
    declared: Declarations, columns: Sequence[Hashable], function: SumOver, partition: Partition
) -> tuple[Floats, float]:
    frame, weights = _used_rows(declared, columns, partition)
    return function(frame, weights) if len(frame) else np.zeros(()), float(weights.sum())
