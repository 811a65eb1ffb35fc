"""The times of a growth curve's waves, which are fixed or come from a column for each wave."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ..families.family import Clock
from ..support.arrays import Floats
from ..support.wording import listing, plain
from .columns import read_floats
from .dtypes import has_value


class Timing(NamedTuple):
    """Where the times of one curve lie."""

    waves: tuple[Hashable, ...]
    columns: tuple[Hashable, ...]  # that hold each wave's time, or none if the times are fixed
    means: tuple[float, ...]  # of each wave's time
    spread: float  # the deviation of all times

    @classmethod
    def fixed(cls, waves: Sequence[Hashable], times: Sequence[float]) -> Self:
        return cls(tuple(waves), (), tuple(map(float, times)), float(np.std(times)) or 1.0)

    @classmethod
    def fit(cls, waves: Sequence[Hashable], columns: Sequence[Hashable], frame: pd.DataFrame, weights: Floats) -> Self:
        """Learn from the times of the waves that have an answer."""
        times = _read_times(waves, columns, frame)
        counts = weights * np.array([has_value(frame[wave]) for wave in waves])
        if blank := [wave for wave, own in zip(waves, counts, strict=True) if not own.any()]:
            raise ValueError(f"{listing(blank)} has no answer in the rows used. Leave it out.")
        times = np.where(counts > 0, times, 0)
        means = np.average(times, axis=1, weights=counts)
        variance = np.average((times - np.average(times, weights=counts)) ** 2, weights=counts)
        return cls(tuple(waves), tuple(columns), tuple(means.tolist()), float(variance**0.5) or 1.0)

    @property
    def clock(self) -> Clock:
        return Clock(float(np.mean(self.means)), self.spread)

    def standardised(self, times: Floats) -> Floats:
        return (times - self.clock.centre) / self.spread

    def read(self, frame: pd.DataFrame) -> Floats:
        """Return the (wave, row) standardised times. A wave with neither an answer nor a time is at its mean time."""
        times = _read_times(self.waves, self.columns, frame)
        return self.standardised(np.where(np.isnan(times), np.array(self.means)[:, None], times))


def _read_times(waves: Sequence[Hashable], columns: Sequence[Hashable], frame: pd.DataFrame) -> Floats:
    times = np.array([read_floats(frame[column], "time") for column in columns])
    for wave, column, own in zip(waves, columns, times, strict=True):
        if wave in frame.columns and (is_untimed := np.isnan(own) & has_value(frame[wave])).any():
            raise ValueError(
                f"Row {plain(frame.index[is_untimed.argmax()])!r} has an answer for {wave!r}, but no time in "
                f"{column!r}. Give the time, or make the answer a gap."
            )
    return times
