"""A heat map of the dependence that a model leaves unexplained."""

from __future__ import annotations

from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from pgmpy.base import DAG

from ..analysis.residuals import LARGE_RESIDUAL, bivariate_residuals
from ..analysis.results import AnalysisData
from ..core.entries import wording_of
from ..data.columns import plain_index
from ..data.weights import Weights, WeightType
from ..support.arrays import Floats
from ..support.wording import shorten
from .style import canvas, finished, inches_for

_MOST_COLUMNS = 40
_MOST_WITH_NUMBERS = 16
# The scale is fixed, so that two models can be compared and a good one looks pale.
_STEPS = (0, 2, LARGE_RESIDUAL, 10, 30)
_SHADES = (0.03, 0.15, 0.45, 0.7, 0.95)


def plot_residuals(
    model: DAG,
    data: AnalysisData,
    sample_weight: Weights = None,
    *,
    weight_type: WeightType = None,
    ax: Axes | None = None,
) -> Figure:
    """The bivariate residual of each pair of columns, with siblings side by side. A dark block calls for a latent.

    Parameters
    ----------
    model, data, sample_weight, weight_type
        As for `analysis.bivariate_residuals`.
    ax
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    Figure
        A heat map. Of more than 40 columns, it shows those in the worst pairs.
    """
    return draw_residuals(model, bivariate_residuals(model, data, sample_weight, weight_type=weight_type), ax)


def draw_residuals(model: DAG, residuals: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """The same figure, from the result of `bivariate_residuals`."""
    if residuals.empty:
        raise ValueError("model has fewer than two columns, so there is no pair to plot.")
    worst_first = pd.unique(residuals[["first", "second"]].to_numpy(dtype=object).ravel())
    chosen = set(worst_first[:_MOST_COLUMNS])
    roots = [node for node, n_parents in model.in_degree if n_parents == 0]
    columns = [node for root in roots for node in nx.dfs_preorder_nodes(model, root) if node in chosen]
    values = _lower_triangle(residuals, plain_index(*columns))

    labels = [shorten(wording_of(model, column), 30) for column in columns]
    has_numbers = len(columns) <= _MOST_WITH_NUMBERS
    side = max(len(values) * (0.4 if has_numbers else 0.18), 2.6) + inches_for(labels)
    axes = canvas(ax, side + 1.3, side + 0.4)
    axes.set(frame_on=False, ylim=(len(values), 0))
    shades = ListedColormap(colormaps["Oranges"](_SHADES))
    norm = BoundaryNorm(_STEPS, shades.N, extend="max")
    mesh = axes.pcolor(np.ma.masked_invalid(values), cmap=shades, norm=norm, edgecolors="white", linewidth=1)
    centres = np.arange(len(values)) + 0.5
    axes.set_xticks(centres, labels[:-1], rotation=90)
    axes.set_yticks(centres, labels[1:])
    axes.tick_params(length=0, labelsize="small")
    if has_numbers:
        for row, column in np.argwhere(values > LARGE_RESIDUAL):
            value = values[row, column]
            colour = "white" if value >= _STEPS[-2] else "black"
            axes.text(centres[column], centres[row], f"{value:.0f}", ha="center", va="center", size="small", c=colour)
    axes.figure.colorbar(mesh, ax=axes, shrink=0.6, format="%g", label=f"Residual (large above {LARGE_RESIDUAL})")
    if len(columns) < len(worst_first):
        axes.set_title(f"The {len(columns)} of {len(worst_first):,} columns in the worst pairs", size="medium")
    return finished(axes)


def _lower_triangle(residuals: pd.DataFrame, columns: pd.Index[Any]) -> Floats:
    """Without the first row and the last column, which would be empty."""
    places = np.sort([columns.get_indexer(pd.Index(residuals[end])) for end in ("first", "second")], axis=0)
    is_shown = places[0] >= 0
    values = np.full((len(columns), len(columns)), np.nan)
    values[places[1, is_shown], places[0, is_shown]] = residuals["residual"].to_numpy()[is_shown]
    return values[1:, :-1]
