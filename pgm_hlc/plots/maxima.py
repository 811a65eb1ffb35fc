"""Figures 3 and 4 of Wang and Zhang (2006), from the table that `run_study` returns."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..study.design import FEW_RESTARTS, MANY_RESTARTS, PLAIN, figure_3_runs
from ..study.shortfalls import RELATIVE_TOLERANCE
from .style import add_legend, line_style, panels_or_first

_METHODS = {PLAIN: "Single start", FEW_RESTARTS: "4 × 10 restarts", MANY_RESTARTS: "16 × 50 restarts"}
# Magnified further, the scatter that the stopping rule leaves would look like distinct maxima.
_LEAST_MARGIN = 1.0
_LOGARITHMIC_FROM = 1e-5


def plot_log_likelihoods(runs: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """Figure 3: the distribution of final log-likelihoods, for one model per level and each sample size.

    Parameters
    ----------
    runs
        The table that `study.run_study` returns.
    ax
        Axes for the first panel alone, which you choose by filtering `runs`. By default all are drawn in a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        A panel per level and sample size, with a curve per method.
    """
    shown = figure_3_runs(runs[runs["method"].isin(_METHODS)])
    grid = panels_or_first(ax, shown["level"].nunique(), shown["n_rows"].nunique(), size=(2.7, 1.9))
    for axes, ((level, n_rows), cell) in zip(grid, shown.groupby(["level", "n_rows"]), strict=False):
        low = cell["log_likelihood"].min()
        high = cell["log_likelihood"].max()
        margin = max(0.06 * (high - low), _LEAST_MARGIN)
        axes.set_xlim(low - margin, high + margin)
        for number, (method, label) in enumerate(_METHODS.items()):
            _draw_distribution(axes, cell["log_likelihood"][cell["method"] == method], label, line_style(number))
        axes.set_title(f"Level {level}, {n_rows:,} rows", fontsize="medium")
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
        axes.ticklabel_format(axis="x", style="plain", useOffset=False)
    return _label(grid[0], ax is not None, "Final log-likelihood")


def plot_shortfalls(runs: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """Figure 4: the distribution of relative shortfalls of single starts, over all the models of each level.

    Parameters
    ----------
    runs
        The table that `study.run_study` returns.
    ax
        Axes for the first panel alone, which you choose by filtering `runs`. By default all are drawn in a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        A panel per level, with a curve per sample size.
    """
    plain = runs[runs["method"] == PLAIN]
    grid = panels_or_first(ax, 2, 3, size=(3.6, 2.9))
    for axes, ((zeros, level), family) in zip(grid, plain.groupby(["zero_fraction", "level"]), strict=False):
        # Shortfalls span five orders of magnitude, and a linear axis hides the small ones among the hits.
        axes.set_xscale("symlog", linthresh=_LOGARITHMIC_FROM, linscale=0.8)
        axes.set_xlim(0, 1.5 * max(plain["relative_shortfall"].max(), RELATIVE_TOLERANCE))
        axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        axes.vlines(RELATIVE_TOLERANCE, 0, 1, transform=axes.get_xaxis_transform(), color="0.6", linewidth=0.8)
        for number, (n_rows, cell) in enumerate(family.groupby("n_rows")):
            _draw_distribution(axes, cell["relative_shortfall"], f"{n_rows:,} rows", line_style(number))
        axes.set_title(f"Level {level}" + (f" with {zeros:.0%} zeros" if zeros else ""), fontsize="medium")
    return _label(grid[0], ax is not None, "Relative shortfall from the best run")


def _draw_distribution(axes: Axes, values: pd.Series[float], label: str, style: dict[str, Any]) -> None:
    """The share of `values` up to each x, from one edge of the axes to the other."""
    left, right = axes.get_xlim()
    shares = np.linspace(0, 1, len(values) + 1)
    axes.step([left, *sorted(values), right], [*shares, 1], where="post", label=label, **style)


def _label(first: Axes, is_users: bool, quantity: str) -> Figure:
    figure = first.figure.figure
    share = "Share of runs at or below"
    if is_users:
        first.set(xlabel=quantity, ylabel=share)
    else:
        figure.supxlabel(quantity, fontsize="medium")
        figure.supylabel(share, fontsize="medium")
    add_legend(first, is_users)
    return figure
