"""TEMPORARY: the old names of `columns` and `reader`."""

from collections.abc import Hashable, Sequence

from . import columns
from .columns import header, plain_index
from .frames import States
from .reader import RowReader

__all__ = ["Labels", "header", "plain_index"]


class Labels(RowReader):  # TEMPORARY
    def __init__(self, names: Sequence[Hashable], states: States) -> None:
        super().__init__(names, {name: columns.Labels(states[name]) for name in names})
