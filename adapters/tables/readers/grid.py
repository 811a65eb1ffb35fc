"""The rows of a text file or a worksheet, before it is known which of them are the table."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgm_hlc.support.arrays import Bools
from pgm_hlc.support.limits import check_n_cells

from ..cells import Places
from ..spelling import tidy


@dataclass(frozen=True)
class Grid:
    """`typed_cells` are places in `typed`. The checks see `cells`, which are places in the tidied `texts`.

    An empty cell is 0, and so is one past its row's end.
    """

    typed_cells: Places  # (row, column)
    cells: Places
    numbers: NDArray[np.int64]  # Of the rows, as a spreadsheet shows them
    widths: NDArray[np.int64]
    typed: NDArray[np.object_]
    texts: NDArray[np.object_]

    @classmethod
    def of(cls, rows: Iterable[Iterable[str]], path: Path) -> Self:
        """Labels repeat, so each text is kept once, and numbered as it first comes."""
        place_of = defaultdict(count(1).__next__, {"": 0})
        places = array("i")
        ends = [0]
        for row in rows:
            places.extend(map(place_of.__getitem__, row))
            ends.append(len(places))
        typed = np.fromiter(place_of, dtype=object)
        widths = np.diff(ends)
        widest = widths.max(initial=0)
        kind = np.min_scalar_type(-len(typed))
        check_n_cells(path, len(widths), widest)
        typed_cells = np.zeros((len(widths), widest), dtype=kind)
        typed_cells[np.arange(widest) < widths[:, None]] = places
        text_of_typed, texts = pd.factorize(np.fromiter(map(tidy, typed), dtype=object))
        cells = text_of_typed.astype(kind)[typed_cells]
        return cls(typed_cells, cells, np.arange(1, len(widths) + 1), widths, typed, texts)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice | Bools) -> Self:
        return replace(
            self,
            typed_cells=self.typed_cells[rows],
            cells=self.cells[rows],
            numbers=self.numbers[rows],
            widths=self.widths[rows],
        )

    def without(self, is_unwanted: Bools) -> Self:
        return self[~is_unwanted] if is_unwanted.any() else self

    def row(self, row: int) -> list[str]:
        return list(self.texts[self.cells[row]])

    def column(self, place: int) -> "pd.Categorical":
        codes, used = pd.factorize(self.typed_cells[:, place])
        return pd.Categorical.from_codes(codes, pd.Index(self.typed[used], dtype=object), validate=False)
