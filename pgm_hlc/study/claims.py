"""The paper's claims, each as a test on a table of runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from .design import FEW_RESTARTS, MANY_RESTARTS, PLAIN, TRAINING_SET, ZEROS_LEVEL, figure_3_runs
from .shortfalls import ABSOLUTE_TOLERANCE, HIT_COLUMNS, RELATIVE_TOLERANCE, distinct_maxima

# Where the paper gives a word for a number, these stand for it.
_LOW_RATE = 0.5
_RELIABLE_RATE = 0.95
_SLIGHT_DROP = 0.01
_CONSIDERABLE_DROP = 0.1
_FAR = 15  # the paper's own bound on "not far"
_FEW_MAXIMA = 10

_CELL = ["level", "n_rows"]


class _Finding(NamedTuple):
    holds: bool
    figures: str

    def __str__(self) -> str:
        return f"{'Yes' if self.holds else 'No'}: {self.figures}"


class _Evidence:
    """The runs of a study, judged at one tolerance."""

    def __init__(self, runs: pd.DataFrame, hit_column: str) -> None:
        runs = runs.assign(hit=runs[hit_column])
        plain = runs[runs["method"] == PLAIN]
        self.is_relative = hit_column == "relative_hit"
        self.pooled = plain.query("zero_fraction == 0")
        self.zeros = plain.query("zero_fraction > 0")
        shown = figure_3_runs(runs)
        self.shown, self.few, self.many = (shown[shown["method"] == m] for m in (PLAIN, FEW_RESTARTS, MANY_RESTARTS))

    def count_maxima(self, values: pd.Series[float]) -> int:
        tolerance = RELATIVE_TOLERANCE * abs(values.max()) if self.is_relative else ABSOLUTE_TOLERANCE
        return len(distinct_maxima(values, tolerance))


def check_claims(runs: pd.DataFrame) -> pd.DataFrame:
    """Whether a study's runs bear out each of the paper's claims.

    Parameters
    ----------
    runs
        The table that `run_study` returns.

    Returns
    -------
    pandas.DataFrame
        A row per claim and a column per tolerance for a hit. A cell holds "Yes" or "No", and the figures behind it.
    """
    findings = {}
    for tolerance, hit_column in HIT_COLUMNS.items():
        evidence = _Evidence(runs, hit_column)
        findings[tolerance] = {claim: str(test(evidence)) for claim, test in _CLAIMS.items()}
    return pd.DataFrame(findings).rename_axis("Claim")


def _in_every_cell(runs: pd.DataFrame, test: Callable[[float], bool]) -> _Finding:
    rates = runs.groupby(_CELL)["hit"].mean()
    if rates.empty:
        return _Finding(False, "not measured")
    n_passed = sum(map(test, rates))
    return _Finding(n_passed == len(rates), f"{n_passed} of {len(rates)}; rates {rates.min():.2f} to {rates.max():.2f}")


def _rises_with(runs: pd.DataFrame, column: str) -> _Finding:
    rates = runs.groupby(column)["hit"].mean()
    rises = rates.is_monotonic_increasing and rates.iloc[-1] > rates.iloc[0]
    return _Finding(rises, ", ".join(f"{rate:.2f}" for rate in rates))


def _drops(before: pd.DataFrame, after: pd.DataFrame, by: float = _SLIGHT_DROP) -> _Finding:
    first = before["hit"].mean()
    second = after["hit"].mean()
    return _Finding(first - second > by, f"{first:.2f} to {second:.2f}")


def _drops_on_the_largest_samples(evidence: _Evidence) -> _Finding:
    largest = evidence.pooled.query("n_rows == n_rows.max()")
    return _drops(largest.query("level == 3"), largest.query("level == 4"))


def _are_all_near(runs: pd.DataFrame) -> _Finding:
    worst = runs["shortfall"].max()
    return _Finding(worst < _FAR, f"up to {worst:,.1f}")


def _worst_is_on_the_largest_sample(evidence: _Evidence) -> _Finding:
    worst = evidence.shown.sort_values("shortfall").iloc[-1]
    holds = worst["shortfall"] > 4000 and (worst["level"], worst["n_rows"]) == (5, 5000)
    return _Finding(holds, f"{worst['shortfall']:,.0f} at level {worst['level']}, {worst['n_rows']:,} rows")


def _misses_are_far(runs: pd.DataFrame) -> _Finding:
    misses = runs.loc[~runs["hit"], "shortfall"]
    if misses.empty:
        return _Finding(False, "no misses")
    return _Finding(misses.median() > _FAR, f"median {misses.median():,.1f}; {(misses > _FAR).mean():.0%} are that far")


def _maxima_are_few_above_level_1(evidence: _Evidence) -> _Finding:
    counts = evidence.shown.groupby(TRAINING_SET)["log_likelihood"].agg(evidence.count_maxima)
    medians = counts.groupby("level").median()
    holds = medians.iloc[0] > _FEW_MAXIMA >= medians.iloc[1:].max()
    return _Finding(holds, f"medians {', '.join(f'{median:g}' for median in medians)}")


_CLAIMS: dict[str, Callable[[_Evidence], _Finding]] = {
    "Figure 3: from level 3, over half of the runs hit": lambda e: _in_every_cell(
        e.shown.query("level >= 3"), lambda rate: rate > 0.5
    ),
    "Figure 3: from level 3 and 500 rows, over 0.7 hit": lambda e: _in_every_cell(
        e.shown.query("level >= 3 and n_rows >= 500"), lambda rate: rate > 0.7
    ),
    "Figure 4: from level 3, over half hit, except at level 3 with 100 rows": lambda e: _in_every_cell(
        e.pooled.query("level > 3 or (level == 3 and n_rows > 100)"), lambda rate: rate > 0.5
    ),
    f"Figure 4: at level 1, the hit rate is low (under {_LOW_RATE})": lambda e: _in_every_cell(
        e.pooled.query("level == 1"), lambda rate: rate < _LOW_RATE
    ),
    "The hit rate rises from level 1 to 4": lambda e: _rises_with(e.pooled.query("level <= 4"), "level"),
    "It falls from level 4 to 5": lambda e: _drops(e.pooled.query("level == 4"), e.pooled.query("level == 5")),
    "It falls from level 3 to 4 on the largest samples": _drops_on_the_largest_samples,
    f"Zeros lower it considerably (by over {_CONSIDERABLE_DROP})": lambda e: _drops(
        e.pooled.query(f"level == {ZEROS_LEVEL}"), e.zeros, by=_CONSIDERABLE_DROP
    ),
    "It rises with the sample size": lambda e: _rises_with(e.pooled, "n_rows"),
    f"Figure 3: at level 1, every run ends within {_FAR} of the best": lambda e: _are_all_near(
        e.shown.query("level == 1")
    ),
    "Figure 3: the worst shortfall is over 4,000, at level 5 with 5,000 rows": _worst_is_on_the_largest_sample,
    f"Figure 4: from level 3, most misses are far from the best (over {_FAR})": lambda e: _misses_are_far(
        e.pooled.query("level >= 3")
    ),
    f"Figure 3: level 1 has many maxima, the others few (up to {_FEW_MAXIMA})": _maxima_are_few_above_level_1,
    "16x50 always hits from level 2, except at level 2 with 100 rows": lambda e: _in_every_cell(
        e.many.query("level > 2 or (level == 2 and n_rows > 100)"), lambda rate: rate == 1
    ),
    "4x10 always hits from level 4 and 500 rows": lambda e: _in_every_cell(
        e.few.query("level >= 4 and n_rows >= 500"), lambda rate: rate == 1
    ),
    f"At level 1, even 16x50 is unreliable (under {_RELIABLE_RATE})": lambda e: _in_every_cell(
        e.many.query("level == 1"), lambda rate: rate < _RELIABLE_RATE
    ),
}
