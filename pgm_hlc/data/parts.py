"""Data as parts. A local sample is its own one part, and a distributed frame has a `Partition` on each worker."""

from collections import Counter
from collections.abc import Hashable
from functools import partial
from itertools import chain
from typing import Any, TypeAlias

import pandas as pd

from ..inference.partitions import Partitioned
from ..support.wording import listing
from .frames import find_labels
from .reader import NOTHING_GIVEN
from .sample import Sample, as_sample
from .weights import Weights, WeightType


class Partition(Sample):
    """Some of the data's rows, of which at least one has a positive weight."""

    _is_all_data = False
    number: int


Data: TypeAlias = pd.DataFrame | Sample | Partitioned[Partition]
Dataset: TypeAlias = Sample | Partitioned[Partition]  # `Data`, together with its weights


def read_partition(
    number: int, frame: pd.DataFrame, weight_column: Hashable | None, weight_type: WeightType
) -> Partition | None:
    """Return one frame of distributed data as a part, or None if none of its rows counts."""
    if len(frame) == 0 or (weight_column is not None and frame[weight_column].isin([0]).all()):
        return None
    partition = Partition._without_copy(frame, weight_column, weight_type)
    partition.number = number
    return partition


def as_dataset(data: Data, sample_weight: Weights, weight_type: WeightType = None) -> Dataset:
    """Return the parts that a function's `data`, `sample_weight` and `weight_type` describe."""
    if isinstance(data, pd.DataFrame | Sample) or not isinstance(data, Partitioned):
        return as_sample(data, sample_weight, weight_type)
    if sample_weight is not None or weight_type is not None:
        raise ValueError(
            "sample_weight cannot be matched to the rows of distributed data. "
            "Name a column of weights instead: distribute(frame, client, sample_weight=..., weight_type=...)."
        )
    return data


def check_clusters(data: Dataset, column: Hashable | None) -> None:
    """Raise if a cluster is in several parts, since a multilevel likelihood is then no sum over the parts."""
    if column is None:
        return
    counts = Counter(chain(*data.collect(partial(_list_clusters, column))))
    if split := [label for label, count in counts.items() if count > 1]:
        raise ValueError(
            f"The rows of {listing(split)} in {column!r} are in several partitions. "
            f"Put each cluster into one, as with frame.shuffle({column!r})."
        )


def _list_clusters(column: Hashable, part: Sample) -> list[Any]:
    frame = part._complete_rows(NOTHING_GIVEN).frame
    return find_labels(frame, [column])[0] if column in frame.columns else []  # The reader names a missing column.
