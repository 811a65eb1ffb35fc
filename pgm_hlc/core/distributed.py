"""TEMPORARY: the old names of what is now in `data.parts`, `data.used_rows` and `builder`."""

from collections import Counter
from collections.abc import Hashable, Sequence
from operator import attrgetter
from typing import Any

from ..data.frames import StateChoice
from ..data.parts import Data, Dataset, Partition, as_dataset, read_partition
from ..data.used_rows import UsedRows
from .builder import find_designs, find_groups, find_numbers
from .context import NO_CONTEXT, Context, given_columns
from .declarations import Declarations

__all__ = ["Data", "Dataset", "Partition", "as_dataset", "read_partition"]


def find_states(  # TEMPORARY
    data: Dataset, columns: Sequence[Hashable], choose: StateChoice, tied: Sequence[Sequence[Hashable]] = ()
) -> dict[Hashable, list[Any]]:
    found = UsedRows(data, columns).find_labels(columns, choose, tied)
    return {name: list(column.states) for name, column in found.items()}


def count_labels(data: Dataset, column: Hashable) -> Counter[Any]:  # TEMPORARY
    return UsedRows(data, data.collect(attrgetter("columns"))[0]).count_labels(column)


def learn_context(data: Dataset, declared: Declarations, columns: Sequence[Hashable]) -> Context:  # TEMPORARY
    used = UsedRows(data, columns, given_columns(declared))
    if not (declared.numeric or used.given.names):
        return NO_CONTEXT
    examples = used.find_examples(declared.numeric)
    scales = {name: column.scale for name, column in find_numbers(declared, examples).items()}
    return Context(*find_groups(declared.group, examples), scales, find_designs(declared, examples, used))
