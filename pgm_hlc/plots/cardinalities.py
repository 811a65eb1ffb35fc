"""The curves from which to choose a number of classes."""

from __future__ import annotations

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .style import add_legend, canvas, class_style, line_style, panels, tidy

_CRITERIA = ("bic", "aic", "sabic", "caic")


def plot_cardinalities(table: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """The criteria in a `table` from `compare_cardinalities`. A dot marks the lowest of each.

    The right panel magnifies the later half of the range, which the first steep drop would flatten. A number of
    classes with no proper maximum is marked at the top.

    Parameters
    ----------
    table
        The result of `analysis.compare_cardinalities`. That of `analysis.compare_structures` gets one panel, with a
        curve of BIC for each structure.
    ax
        Axes for the left panel alone. By default both are drawn in a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        A curve per criterion, against the number of classes.
    """
    if not isinstance(table, pd.DataFrame) or not {*_CRITERIA, "replicated"} <= set(table.columns):
        raise ValueError("table must be the result of compare_cardinalities(model, data) or of compare_structures.")
    if "structure" in table.index.names:
        return _plot_structures(table, ax)
    parts = [table, table.iloc[len(table) // 2 - 1 :]] if len(table) > 4 and ax is None else [table]
    grid = panels(1, 2, size=(4.2, 3.4), share_y=False)[1] if len(parts) > 1 else [tidy(canvas(ax, 8.4, 3.4))]
    for axes, part in zip(grid, parts, strict=True):
        for number, name in enumerate(_CRITERIA):
            is_lowest = (part[name] == table[name].min()).to_numpy()
            axes.plot(part[name], label=name.upper(), marker="o", markevery=is_lowest, **line_style(number))
        if _is_unreplicated(table).any():
            _mark_unreplicated(axes, part)
        if table["bic"].isna().any():
            improper = part.index[part["bic"].isna()]
            top: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False}
            axes.plot(improper, [1] * len(improper), "kv", label="No proper maximum", **top)
        _label_counts(axes)
    grid[0].set_ylabel("Criterion (lower is better)")
    add_legend(grid[0], is_users=ax is not None)
    return grid[0].figure.figure


def _plot_structures(table: pd.DataFrame, ax: Axes | None) -> Figure:
    axes = tidy(canvas(ax, 8.4, 4.2))
    for number in table.index.unique("structure"):
        rows = pd.DataFrame(table.xs(number, level="structure"))
        label = f"{number}: {rows['variances'].iloc[0]} variances, {rows['covariances'].iloc[0]} covariances"
        if len(improper := rows.index[rows["bic"].isna()]):
            label += f"\n(no proper maximum at {', '.join(map(str, improper))})"
        axes.plot(rows["bic"], label=label, **class_style(number - 1))
    by_count = table.droplevel("structure")
    lowest = by_count["bic"][by_count["bic"] == by_count["bic"].min()]
    axes.plot(lowest, "ko", markersize=13, markerfacecolor="none", label="Lowest")
    if _is_unreplicated(table).any():
        _mark_unreplicated(axes, by_count)
    _label_counts(axes)
    axes.set_ylabel("BIC (lower is better)")
    axes.legend(frameon=False, fontsize="small", handlelength=3, loc="upper left", bbox_to_anchor=(1, 1))
    return axes.figure.figure


def _is_unreplicated(table: pd.DataFrame) -> pd.Series[bool]:
    return ~table["replicated"] & table["bic"].notna()


def _mark_unreplicated(axes: Axes, table: pd.DataFrame) -> None:
    axes.plot(table["bic"].mask(table["replicated"]), "kx", markersize=9, label="Maximum not replicated")


def _label_counts(axes: Axes) -> None:
    axes.set_xlabel("Number of classes")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.ticklabel_format(axis="y", style="plain", useOffset=False)
