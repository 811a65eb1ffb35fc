"""How people move between the classes from one wave to the next."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from pgmpy.base import DAG

from ..core.population import PopulationView
from ..support.arrays import Floats
from ..support.limits import check_limit
from ..support.wording import shorten
from .estimates import MOST_CLASSES, group_of
from .style import COLOURS, LABEL_BOX, canvas, finished, inches_for

_LEAST_DRAWN = 0.005
_LEAST_LABELLED = 0.05
_THINNEST = 0.4  # points
_THICKEST = 9.0  # points
_GAP_INCHES = 2.4
_LABEL_INCHES = 0.19
_BOX_INCHES = 0.42


def plot_transitions(model: DAG, *, group: Any = None, ax: Axes | None = None) -> Figure:
    """A transition diagram: each wave's classes with their sizes, and the probability of each move to the next wave.

    Parameters
    ----------
    model
        A fitted model with waves, such as one from `LatentTreeModel.latent_transition`, of at most 12 classes.
    group
        One of the model's groups. By default the probabilities are those of all groups and covariates together.
    ax
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    Figure
        A line's width is its probability. Lines below 5% have no label, and those below 0.5% are left out.
    """
    population = PopulationView.of(model, group)
    declared = population.fit.schema.declarations
    if not declared.is_chain(population.fit.parents):
        raise ValueError("The model has no waves that follow one another. Build it with latent_transition.")
    waves = [population.schema.number[name] for name in declared.waves]
    n_classes = int(population.tree.card[waves].max())
    check_limit("A transition diagram", n_classes, "classes", MOST_CLASSES, "Read analysis.transitions instead.")
    names = [[shorten(name, 24) for name in population.states(wave)] for wave in waves]
    box = max(inches_for(name for own in names for name in own), 0.4) + 0.15
    pitch = box + _GAP_INCHES
    row_height = max(_LABEL_INCHES * (n_classes + 1), 0.9)
    axes = canvas(ax, pitch * len(waves) - _GAP_INCHES + 0.7, row_height * (n_classes - 1) + 1.5)
    half = _BOX_INCHES / 2 / row_height
    axes.set(
        xlim=(-box / 2 - 0.3, pitch * (len(waves) - 1) + box / 2 + 0.3), ylim=(n_classes - 1 + 1.5 * half, -3 * half)
    )
    axes.set(xticks=[], yticks=[], frame_on=False)
    for step, (wave, own) in enumerate(zip(waves, names, strict=True)):
        x = step * pitch
        axes.text(x, -2 * half, shorten(population.names[wave], 24), ha="center", va="center")
        for row, (name, size) in enumerate(zip(own, population.sizes[wave], strict=True)):
            axes.text(x, row, f"{name}\n{size:.0%}", ha="center", va="center", size="small", zorder=4)
            axes.add_patch(Rectangle((x - box / 2, row - half), box, 2 * half, fc="white", ec=COLOURS[0], zorder=3))
        if step:
            _draw_moves(axes, population.table(wave), x - pitch + box / 2, x - box / 2)
    unit = population.unit_in_words(waves[0])
    sizes = f"Shares{unit}" if unit else "Class sizes"
    axes.set_xlabel(f"{sizes}, and the probability of each move{group_of(population)}", size="small")
    return finished(axes)


def _draw_moves(axes: Axes, table: Floats, left: float, right: float) -> None:
    moves = np.argwhere(table >= _LEAST_DRAWN)
    shares = table[tuple(moves.T)]
    lines = [np.column_stack([[left, right], move]) for move in moves]
    colours = [COLOURS[0] if start == end else "0.65" for start, end in moves]
    widths = np.interp(shares, [0, 1], [_THINNEST, _THICKEST])
    axes.add_collection(LineCollection(lines, linewidths=widths, colors=colours), autolim=False)
    along = 1 / (table.shape[1] + 1)  # There the lines are evenly spaced, and none has crossed another.
    for (start, end), share in zip(moves, shares, strict=True):
        if share >= _LEAST_LABELLED:
            x = left + along * (right - left)
            y = start + along * (end - start)
            axes.text(x, y, f"{share:.0%}", ha="center", va="center", size="x-small", bbox=LABEL_BOX)
