"""What each class of a latent answers, as a bar for every answer."""

from __future__ import annotations

from collections.abc import Hashable
from textwrap import fill, wrap
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation
from pgmpy.base import DAG

from ..analysis.results import AnalysisData, read_results
from ..core.population import PopulationView, most_informative
from ..data.weights import Weights, WeightType
from ..model.summary import MOST_CHILDREN, MOST_STATES
from ..support.arrays import Floats, Ints
from ..support.wording import rounded, shorten
from .estimates import MOST_CLASSES, choose_parent, find_intervals, look_up_intervals, profiles_of, title_of
from .style import COLOURS, canvas, finished, inches_for

# The classes stand side by side in one axes, which draws much faster than an axes each.
_PITCH = 1.15
_ROW_INCHES = 0.16
_HALF_BAR = 0.4
_KEY_LETTERS = 60  # which fit under the narrowest axes


class _Measured(NamedTuple):
    """A measurement or a count, on a track that runs from `low` to `high`."""

    means: Floats
    deviations: Floats
    spread: float  # of all classes together
    low: float
    high: float

    def placed(self, values: Floats) -> Floats:
        return np.clip((values - self.low) / (self.high - self.low), 0, 1)


def plot_profiles(
    model: DAG,
    data: AnalysisData | None = None,
    sample_weight: Weights = None,
    latent: Hashable | None = None,
    *,
    weight_type: WeightType = None,
    errors: pd.DataFrame | None = None,
    group: Any = None,
    ax: Axes | None = None,
) -> Figure:
    """For each class of a latent, a bar per answer of its children, and the mean and spread of each number.

    Parameters
    ----------
    model
        A fitted tree-shaped network.
    data, sample_weight, weight_type
        Those of the fit, as for `analysis.fit_statistics`. Given them, the bars and means have 95% intervals.
    latent
        Which latent, if the model has several.
    errors
        A result of `standard_errors`, which supplies other intervals or saves computing them again.
    group
        One of the model's groups. By default each class is pooled over its groups.
    ax
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    Figure
        It shows at most 12 classes, the 15 most informative children, and 12 answers of each.
    """
    population = PopulationView.of(model, group)
    tree = population.tree
    node = choose_parent(population, latent)
    children = most_informative(tree.children[node], population.bits, MOST_CHILDREN)

    def values_of(view: PopulationView) -> Floats:
        return np.concatenate(profiles_of(view, children), axis=-1)

    values = values_of(population)
    owners = np.repeat(children, tree.card[children])
    is_share = np.array([not population.is_numeric(child) for child in owners])
    intervals = None if errors is None else look_up_intervals(population, children, errors, values)
    if intervals is None and data is not None:
        results = read_results(model, data, sample_weight, weight_type)
        intervals = find_intervals(results, population, values_of, owners.tolist(), is_share)

    measured = {child: _measure(population, node, child) for child in children if population.is_numeric(child)}
    labels, headings, rows = _list_rows(population, children, measured)
    n_classes = min(len(values), MOST_CLASSES)
    width = inches_for(labels) * 1.15 + np.clip(1.5 * n_classes, 4, 1.0 * max(n_classes, 9))
    axes = canvas(ax, width, 1.4 + _ROW_INCHES * len(labels))
    is_bar = is_share & (rows >= 0)
    for place in range(n_classes):
        zero = place * _PITCH
        ends = None if intervals is None else intervals[:, place]
        _draw_bars(axes, zero, rows[is_bar], values[place, is_bar], None if ends is None else ends[:, is_bar])
        for child, each in measured.items():
            [entry] = np.flatnonzero(owners == child)
            _draw_mean(axes, place, rows[entry], each, None if ends is None else ends[:, entry])

    beside = axes.get_yaxis_transform() + ScaledTranslation(-0.06, 0, axes.figure.dpi_scale_trans)
    for row, label in enumerate(labels):
        size, colour = ("medium", COLOURS[0]) if row in headings else ("small", "0.15")
        axes.text(0, row, label, transform=beside, ha="right", va="center", size=size, color=colour)
    names = [wrap(shorten(name, 30), 14 if n_classes <= 6 else 11) for name in population.states(node)[:n_classes]]
    for place, (lines, size) in enumerate(zip(names, population.sizes[node], strict=False)):
        axes.text(place * _PITCH + 0.5, -0.6, "\n".join([*lines, f"{size:.0%}"]), ha="center", va="bottom")
    zeros = _PITCH * np.arange(n_classes if is_bar.any() else 0)
    axes.set_xticks((zeros[:, None] + [0, 0.5, 1]).ravel(), ["0", ".5", "1"] * len(zeros), size="small")
    axes.set(xlim=(0, _PITCH * (n_classes - 1) + 1.02), ylim=(len(labels), -0.6), yticks=[], frame_on=False)
    keys = ["Bars: probability in the class."] * bool(is_bar.any()) + ["Dots and bands: mean ± sd."] * bool(measured)
    keys += ["Lines: intervals."] * bool(intervals is not None and np.isfinite(intervals).any())
    axes.set_xlabel(fill(" ".join(keys), _KEY_LETTERS), size="small")
    axes.set_title(
        title_of(population, node) + _omissions(population, node), size="medium", pad=20 + 13 * max(map(len, names))
    )
    return finished(axes)


def _measure(population: PopulationView, latent: int, child: int) -> _Measured:
    moments = population.moments(child)
    assert moments is not None
    means, deviations = moments
    spread = moments.pooled(population.margins[latent])[1]
    low = (means - 1.5 * deviations).min()
    high = (means + 1.5 * deviations).max()
    return _Measured(means, deviations, spread, max(low, 0) if means.min() >= 0 else low, high)


def _list_rows(
    population: PopulationView, children: list[int], measured: dict[int, _Measured]
) -> tuple[list[str], set[int], Ints]:
    """The rows' labels, the rows that are headings, and the row of each value, or -1 if it is left out."""
    labels = list[str]()
    headings = set[int]()
    rows = list[int]()
    for child in children:
        states = list(map(shorten, population.states(child)))
        if each := measured.get(child):
            states = [f"{rounded(each.low, each.spread)} to {rounded(each.high, each.spread)}"]
        notes = " (latent)" * (not population.tree.observed[child])
        notes += f" ({MOST_STATES} of {len(states):,})" * (len(states) > MOST_STATES)
        headings.add(len(labels))
        rows += [len(labels) + 1 + place if place < MOST_STATES else -1 for place in range(len(states))]
        labels += [shorten(population.wording(child)) + notes, *states[:MOST_STATES]]
    return labels, headings, np.array(rows)


def _omissions(population: PopulationView, latent: int) -> str:
    n_children = len(population.tree.children[latent])
    return f"\nThe {MOST_CHILDREN} most informative of {n_children:,} children" * (n_children > MOST_CHILDREN)


def _draw_bars(axes: Axes, zero: float, rows: Ints, shares: Floats, ends: Floats | None) -> None:
    axes.add_collection(_bars(zero, np.ones(len(rows)), rows, "0.94"))
    axes.add_collection(_bars(zero, shares, rows, COLOURS[5]))
    if ends is not None:
        axes.hlines(rows, *(zero + ends), color="black", linewidth=1.2)


def _draw_mean(axes: Axes, place: int, row: int, measured: _Measured, ends: Floats | None) -> None:
    zero = place * _PITCH
    mean = measured.means[place]
    deviation = measured.deviations[place]
    left, centre, right = zero + measured.placed(mean + deviation * np.array([-1, 0, 1]))
    axes.add_collection(_bars(zero, np.ones(1), np.array([row]), "0.94"))
    axes.add_collection(_bars(left, np.array([right - left]), np.array([row]), COLOURS[4]))
    axes.plot(centre, row, "ko", markersize=3.5)
    if ends is not None:
        axes.hlines(row, *(zero + measured.placed(ends)), color="black", linewidth=1.2)
    text = f"{rounded(mean, measured.spread)} ± {rounded(deviation, measured.spread)}"
    axes.text(zero + 0.5, row - 0.9, text, ha="center", va="center", size="x-small")


def _bars(zero: float, lengths: Floats, rows: Ints, colour: str) -> PolyCollection:
    x = zero + lengths[:, None] * [0, 1, 1, 0]
    y = rows[:, None] + _HALF_BAR * np.array([-1, -1, 1, 1])
    return PolyCollection(list(np.dstack([x, y])), facecolors=colour, linewidths=0)
