"""TEMPORARY: the old names of what is now in `data.reader`."""

from collections.abc import Hashable, Sequence
from typing import Any

from ..data import codes, reader
from ..data.columns import Column, Labels, Numbers
from ..data.frames import States
from .context import Context
from .declarations import Declarations


class Encoder(codes.Labels):  # TEMPORARY
    def __init__(
        self, names: Sequence[Hashable], states: States, declared: Declarations, context: Context, root: Any
    ) -> None:
        column_of: dict[Hashable, Column] = {name: Labels(states[name]) for name in names}
        column_of |= {name: Numbers(context.scales[name], declared.families[name]) for name in declared.numeric}  # type: ignore[arg-type]
        reader.RowReader.__init__(self, names, column_of, declared.numeric)


def number_inputs(declared: Declarations, context: Context) -> dict[Hashable, tuple[int, ...]]:  # TEMPORARY
    return reader.number_inputs(declared.numeric, context.designs)
