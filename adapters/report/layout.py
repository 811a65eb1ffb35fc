"""A table for readers, which gives its cells as text for print, or as numbers."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from pgm_hlc.support.arrays import Floats, Ints

ESTIMATE_AND_BOUNDS = ["estimate", "lower", "upper"]

_SMALLEST_P = 0.001
_MOST_DECIMALS = 8
_LARGEST_FIXED = 1e12


class ReportColumn(NamedTuple):
    heading: str
    values: np.ndarray
    kind: Literal["label", "number", "p"]
    decimals: Ints  # of each cell
    bounds: Floats | None = None  # (2, cell)

    def take(self, rows: Ints) -> Self:
        bounds = None if self.bounds is None else self.bounds[:, rows]
        return self._replace(values=self.values[rows], decimals=self.decimals[rows], bounds=bounds)

    def texts(self) -> list[tuple[str, str]]:
        """Each cell's value and its interval, either of which may be empty."""
        if self.kind == "label":
            return [(text, "") for text in self.values]
        bounds = np.full((2, len(self.values)), np.nan) if self.bounds is None else self.bounds
        return [
            (
                f"<{_SMALLEST_P}" if self.kind == "p" and value < _SMALLEST_P else _as_text(value, decimals),
                "" if np.isnan(lower) else f"[{_as_text(lower, decimals)}, {_as_text(upper, decimals)}]",
            )
            for value, decimals, lower, upper in zip(self.values, self.decimals, *bounds, strict=True)
        ]

    def split(self) -> Iterator[Self]:
        """The values, and then each end of the intervals as a column of its own."""
        yield self._replace(bounds=None)
        for end, values in zip(("lower", "upper"), () if self.bounds is None else self.bounds, strict=False):
            yield self._replace(heading=f"{self.heading}: {end}", values=values, bounds=None)


class Table(NamedTuple):
    note: str
    columns: Sequence[ReportColumn]

    @property
    def n_rows(self) -> int:
        return len(self.columns[0].values)

    def take(self, rows: Ints) -> Self:
        """Some rows, without the columns that are empty in them."""
        columns = (column.take(rows) for column in self.columns)
        kept = [
            each for each in columns if (each.values != "" if each.kind == "label" else pd.notna(each.values)).any()
        ]
        return self._replace(columns=kept)

    def cells(self, most: int) -> Iterator[tuple[tuple[str, str], ...]]:
        """The texts of the first rows."""
        return islice(zip(*(column.texts() for column in self.columns), strict=True), most)

    def split_columns(self) -> list[ReportColumn]:
        return [part for column in self.columns for part in column.split()]

    def as_numbers(self) -> pd.DataFrame:
        columns = self.split_columns()
        return _as_frame(columns, [column.values for column in columns])

    def as_text(self) -> pd.DataFrame:
        return _as_frame(self.columns, [[" ".join(filter(None, cell)) for cell in c.texts()] for c in self.columns])


def labels(heading: str, values: Iterable[object]) -> ReportColumn:
    """None is an empty cell."""
    texts = np.array(["" if value is None else str(value) for value in values], dtype=object)
    return ReportColumn(heading, texts, "label", np.zeros(len(texts), dtype=np.int64))


def numbers(heading: str, values: Any, decimals: int | Ints = 3) -> ReportColumn:
    values = np.asarray(values, dtype=np.float64)
    return ReportColumn(heading, values, "number", np.broadcast_to(decimals, len(values)))


def p_values(heading: str, values: Any) -> ReportColumn:
    return numbers(heading, values)._replace(kind="p")


def estimates(heading: str, found: pd.DataFrame, decimals: int | Ints = 3) -> ReportColumn:
    """From the column `estimate` and, if any row has them, `lower` and `upper`."""
    bounds = found.reindex(columns=["lower", "upper"]).to_numpy(np.float64).T
    return numbers(heading, found["estimate"], decimals)._replace(bounds=None if np.isnan(bounds).all() else bounds)


def by_class(found: pd.DataFrame, keys: list[str]) -> tuple[pd.DataFrame, list[ReportColumn]]:
    """The distinct `keys`, and beside them a column of estimates for each class. Latents share a class's column."""
    places: dict[tuple[Any, ...], int] = {}
    rows = np.array([places.setdefault(key, len(places)) for key in found[keys].itertuples(index=False, name=None)])
    headings = np.array([state if isinstance(state, str) else f"Class {state}" for state in found["class"]], object)
    values = found.reindex(columns=ESTIMATE_AND_BOUNDS).astype(np.float64)
    decimals = np.full(len(places), 3)
    if "decimals" in found and len(found):
        decimals[rows] = found["decimals"]
    columns = [
        estimates(heading, values[own].set_axis(rows[own]).reindex(range(len(places))), decimals)
        for heading in dict.fromkeys(headings)
        for own in [headings == heading]
    ]
    return pd.DataFrame(list(places), columns=keys, dtype=object), columns


def columns_of_tests(tests: pd.DataFrame, heading: str = "Wald") -> list[ReportColumn]:
    return [numbers(heading, tests["statistic"], 2), numbers("df", tests["df"], 0), p_values("p", tests["p_value"])]


def decimals_for(spreads: Any, least: int = 0) -> Ints:
    """Enough to give each of `spreads` two digits, whatever the units. An unknown spread gets three decimals."""
    spreads = np.asarray(spreads, dtype=np.float64)
    known = np.where(np.isfinite(spreads) & (spreads > 0), spreads, 0.05)
    return np.asarray(np.maximum(1 - np.floor(np.log10(known)), least), dtype=np.int64)


def needs_exponent(value: float, decimals: int) -> bool:
    return decimals > _MOST_DECIMALS or abs(value) >= _LARGEST_FIXED


def _as_text(value: float, decimals: int) -> str:
    return "" if np.isnan(value) else format(value, ".4g" if needs_exponent(value, decimals) else f"z,.{decimals}f")


def _as_frame(columns: Sequence[ReportColumn], cells: Sequence[Any]) -> pd.DataFrame:
    """A class may have the name of another heading, so headings may repeat."""
    return pd.DataFrame(dict(enumerate(cells))).set_axis([column.heading for column in columns], axis=1)
