"""The climb of EM."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..estimators.base import TreeEstimator
from .style import line_style, panels_or_first

# Below this, the distance from the end is rounding error or too small to matter.
_LEAST_GAP = 1e-6


def plot_trace(estimator: TreeEstimator, *, ax: Axes | None = None) -> Figure:
    """The objective after each pass of a fitted estimator's last climb, and how far each is below the best.

    Parameters
    ----------
    estimator
        A `TreeEM`, `MultipleRestartEM` or `GlobalSearchEM`, after its fit.
    ax
        Axes for the first panel alone. By default both are drawn in a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for the objective, and one for its distance from the best on a logarithmic scale.
    """
    if not hasattr(estimator, "history_"):
        raise ValueError("estimator has no history_. Pass a TreeEM, MultipleRestartEM or GlobalSearchEM after its fit.")
    history = np.asarray(estimator.history_)
    passes = np.arange(1, len(history) + 1)
    gaps = history.max() - history
    climb, *others = panels_or_first(ax, 1, 2, size=(4.2, 3), share_y=False)
    climb.plot(passes, history, marker=".", markevery=[-1], **line_style(0))
    climb.set_ylabel("Objective (log-likelihood)")
    climb.ticklabel_format(axis="y", style="plain", useOffset=False)
    for approach in others:
        top = 2 * max(gaps[np.isfinite(gaps)].max(), 1)
        approach.set(yscale="log", ylim=(_LEAST_GAP, top), ylabel="Below the best")
        approach.plot(passes, gaps, **line_style(0))
    for axes in (climb, *others):
        axes.set_xlabel("Pass over the data")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return climb.figure.figure
