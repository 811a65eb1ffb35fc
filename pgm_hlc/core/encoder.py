"""Frames to observations, for a model with numeric columns, groups, clusters or covariates."""

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from ..data.codes import Labels
from ..data.frames import States, check_frame, look_up
from ..engine.observations import Observations
from ..support.arrays import MISSING, UNSEEN, Bools, Codes, Floats, Ints
from ..support.wording import listing, plain
from .context import Context, find_complete, read_numbers
from .declarations import Declarations


class Encoder(Labels):
    """A measurement or a count that is not among `columns` is a gap in every row."""

    def __init__(
        self, columns: Sequence[Hashable], states: States, declarations: Declarations, context: Context, root: Hashable
    ) -> None:
        super().__init__(columns, states)
        self.given_columns = declarations.given_columns
        self._declared, self._context, self._root = declarations, context, root
        self._is_discrete = np.array([name not in context.scales for name in columns], dtype=bool)
        self._discrete = Labels([name for name in columns if name not in context.scales], states)

    @cached_property
    def key(self) -> Hashable:
        return self._discrete.key, tuple(self.columns), self._declared, self._context

    def find_complete(self, data: pd.DataFrame) -> Bools:
        return find_complete(self._declared, data)

    def encode(self, data: pd.DataFrame) -> Codes:
        return self._codes(data, self._read_numbers(data, 0))

    def observe(self, data: pd.DataFrame) -> Observations:
        declared, designs = self._declared, list(dict.fromkeys(self._context.designs.values()))
        numbers, first = self._read_numbers(data, sum(len(design.names) for design in designs)), len(declared.numeric)
        for design in designs:
            numbers[first : first + len(design.names)] = design.whitened(data)
            first += len(design.names)
        groups = None if declared.group is None else self._read_groups(data)
        clusters = None if declared.nested_in is None else self._read_clusters(data)
        return Observations(self._codes(data, numbers), numbers if len(numbers) else None, groups, clusters)

    def mask_unseen(self, data: pd.DataFrame) -> pd.DataFrame:
        return self._discrete.mask_unseen(data)

    def _read_numbers(self, data: pd.DataFrame, n_spare: int) -> Floats:
        check_frame(data, self.columns)
        numbers, present = np.empty((len(self._declared.numeric) + n_spare, len(data))), set(self.columns)
        for values, name in zip(numbers, self._declared.numeric, strict=False):
            values[:] = read_numbers(data[name], self._declared) if name in present else np.nan
        return numbers

    def _codes(self, data: pd.DataFrame, numbers: Floats) -> Codes:
        codes = np.zeros((len(self.columns), len(data)), dtype=np.int16)
        codes[self._is_discrete] = self._discrete.encode(data)
        for place in np.flatnonzero(~self._is_discrete).tolist():
            codes[place, np.isnan(numbers[self._declared.numeric.index(self.columns[place])])] = MISSING
        return codes

    def _read_groups(self, data: pd.DataFrame) -> Ints:
        column = data[self._declared.group]
        groups = look_up(column, self._context.groups)
        if (is_new := groups == UNSEEN).any():
            raise ValueError(
                f"Column {column.name!r} holds {listing(map(plain, column[is_new].unique()))}, but the model's groups "
                f"are {listing(self._context.groups)}. Correct the label, or refit the model."
            )
        return groups.astype(np.int64)

    def _read_clusters(self, data: pd.DataFrame) -> Ints:
        column = data[self._declared.nested_in]
        clusters, labels = column.array.factorize()
        if self._root in self._context.designs:
            covariates = self._context.designs[self._root].matrix(data)
            examples = np.unique(clusters, return_index=True)[1]
            if (differs := (covariates != covariates[examples[clusters]]).any(axis=1)).any():
                raise ValueError(
                    f"The covariates of {self._root!r} must be the same for all rows of a cluster, but they differ "
                    f"within {plain(labels[clusters[differs.argmax()]])!r} of {column.name!r}."
                )
        return np.asarray(clusters, dtype=np.int64)


def number_inputs(declarations: Declarations, context: Context) -> dict[Hashable, tuple[int, ...]]:
    """The rows of `Observations.numbers` that each node reads: its own values, or its covariates."""
    inputs: dict[Hashable, tuple[int, ...]] = {name: (row,) for row, name in enumerate(declarations.numeric)}
    first, of_design = len(inputs), {}
    for design in dict.fromkeys(context.designs.values()):
        of_design[design] = tuple(range(first, first + len(design.names)))
        first += len(design.names)
    return inputs | {node: of_design[design] for node, design in context.designs.items()}
