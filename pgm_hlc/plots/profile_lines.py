"""The field's usual profile plot: a line for each class, across the items."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pgmpy.base import DAG

from ..analysis.results import AnalysisData, read_results
from ..core.population import PopulationView
from ..data.weights import Weights, WeightType
from ..model.summary import MOST_STATES
from ..support.arrays import Floats
from ..support.wording import listing, rounded, shorten
from .estimates import MOST_CLASSES, choose_parent, find_intervals, profiles_of, title_of
from .style import add_class_legend, canvas, class_style, finished, inches_for, tidy

_MOST_POINTS = 48
_MOST_DODGE = 0.3  # between the first and the last class's intervals at one point
_UPRIGHT_LETTERS = 70  # in all labels together, beyond which they are slanted
_SLANT = 40  # degrees


class _Point(NamedTuple):
    """One place on the horizontal axis."""

    child: int
    kind: Literal["probability", "scale", "number"]
    name: str
    weights: Floats  # that turn the child's profile into its value
    low: float = 0.0  # the value that is drawn at 0
    high: float = 1.0  # and at 1
    ends: str = ""  # those two in words
    moments: tuple[float, float] = (0.0, 1.0)  # a number's mean and standard deviation over all classes


def plot_profile_lines(
    model: DAG,
    data: AnalysisData | None = None,
    sample_weight: Weights = None,
    latent: Hashable | None = None,
    *,
    weight_type: WeightType = None,
    columns: Iterable[Hashable] | None = None,
    group: Any = None,
    ax: Axes | None = None,
) -> Figure:
    """A line for each class, across the columns under a latent.

    A binary item shows the probability of its second answer, a scale or a number its mean, and any other item the
    probability of each answer. Means of unlike columns are put on one scale, which the axes name.

    Parameters
    ----------
    model
        A fitted tree-shaped network.
    data, sample_weight, weight_type
        Those of the fit, as for `analysis.fit_statistics`. Given them, the points have 95% intervals.
    latent
        Which latent, if the model has several.
    columns
        Which of its children to show, in order. By default the most informative that fit into 48 points.
    group
        One of the model's groups. By default each class is pooled over its groups.
    ax
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    Figure
        The legend has the names and sizes of at most 12 classes, which differ in marker and dashes as well as colour.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("values")
    >>> figure = plot_profile_lines(HLCModel.latent_class(list("ABCD"), 2).fit(data), data)
    """
    population = PopulationView.of(model, group)
    node = choose_parent(population, latent)
    points = _leading_points(population, node) if columns is None else _chosen_points(population, node, columns)
    growth_of = population.fit.schema.declarations.growth_of
    curves = {growth_of.get(population.names[point.child]) for point in points}
    points, quantity, limits = _on_one_scale(points, are_waves=len(curves) == 1 and None not in curves)
    children = list(dict.fromkeys(point.child for point in points))

    def values_of(view: PopulationView) -> Floats:
        profiles = dict(zip(children, profiles_of(view, children), strict=True))
        return np.stack([profiles[point.child] @ point.weights for point in points], axis=-1)

    low, high = np.transpose([(point.low, point.high) for point in points])
    values = (values_of(population)[:MOST_CLASSES] - low) / (high - low)
    intervals = None
    if data is not None:
        results = read_results(model, data, sample_weight, weight_type)
        owners = [point.child for point in points]
        is_share = np.array([point.kind == "probability" for point in points])
        intervals = (find_intervals(results, population, values_of, owners, is_share) - low) / (high - low)

    labels = [f"{point.name} ({point.ends})" if point.ends else point.name for point in points]
    is_slanted = len(labels) * max(map(len, labels)) > _UPRIGHT_LETTERS
    overhang = 0.65 * inches_for(labels) * is_slanted
    names = inches_for(shorten(name, 30) for name in population.states(node))
    axes = tidy(canvas(ax, max(5.5, 0.28 * len(points)) + 1.8 + names + overhang / 2, 3.8 + overhang))
    places = np.arange(len(points))
    dodges = (np.arange(len(values)) - (len(values) - 1) / 2) * min(0.05, _MOST_DODGE / len(values))
    lines = []
    breaks = _find_breaks(points)
    for number, (own, dodge) in enumerate(zip(values, dodges, strict=True)):
        style = class_style(number)
        lines += axes.plot(*np.insert([places + dodge, own], breaks, np.nan, axis=1), clip_on=False, **style)
        if intervals is not None:
            axes.vlines(places + dodge, *intervals[:, number], color=style["color"], linewidth=1)
    slant: dict[str, Any] = {"rotation": _SLANT, "ha": "right", "rotation_mode": "anchor"} if is_slanted else {}
    axes.set_xticks(places, labels, **slant)
    axes.set_xlim(-0.5, len(points) - 0.5)
    if limits is not None:
        margin = 0.03 * (limits[1] - limits[0])
        axes.set_ylim(limits[0] - margin, limits[1] + margin)
    axes.set_ylabel(quantity + "\nwith 95% intervals" * bool(intervals is not None and np.isfinite(intervals).any()))
    n_all = len(population.indicators(node))
    is_selection = columns is None and len(children) < n_all
    omitted = f"\nThe {len(children)} most informative of {n_all:,} columns" if is_selection else ""
    axes.set_title(title_of(population, node) + omitted, size="medium")
    sizes = zip(population.states(node), population.sizes[node], strict=True)
    add_class_legend(axes, lines, [f"{shorten(name, 30)} ({size:.0%})" for name, size in sizes])
    return finished(axes)


def _find_breaks(points: list[_Point]) -> list[int]:
    """The lines stop before and after an item that has several points."""
    children = [point.child for point in points]
    return [
        place
        for place, (before, after) in enumerate(pairwise(children), start=1)
        if before != after and children.count(before) + children.count(after) > 2
    ]


def _leading_points(population: PopulationView, latent: int) -> list[_Point]:
    points: list[_Point] = []
    for child in population.leading(latent, _MOST_POINTS):
        if len(points) + len(own := _points_of(population, latent, child)) > _MOST_POINTS:
            break
        points += own
    return sorted(points, key=lambda point: point.child)


def _chosen_points(population: PopulationView, latent: int, columns: Iterable[Hashable]) -> list[_Point]:
    children = {population.names[child]: child for child in population.tree.children[latent]}
    names = [columns] if isinstance(columns, str) else list(columns)
    if not names or not set(names) <= set(children):
        raise ValueError(
            f"columns must list children of {population.names[latent]!r}, which are {listing(children)}, "
            f"not {[name for name in names if name not in children]!r}."
        )
    return [point for name in names for point in _points_of(population, latent, children[name])]


def _points_of(population: PopulationView, latent: int, child: int) -> list[_Point]:
    name = shorten(population.wording(child))
    states = population.states(child)
    scores = population.scores(child)
    if population.is_numeric(child) and (moments := population.moments(child)):
        mean, spread = moments.pooled(population.margins[latent])
        return [_Point(child, "number", name, np.ones(1), *_range_of(moments.means, mean, spread), (mean, spread))]
    if len(states) > 2 and scores is not None and population.tree.observed[child]:
        ends = f"{shorten(states[scores.argmin()], 16)} to {shorten(states[scores.argmax()], 16)}"
        return [_Point(child, "scale", name, scores, scores.min(), scores.max(), ends)]
    shown = (
        np.argsort(-population.margins[child], kind="stable")[:MOST_STATES] if len(states) > 2 else [len(states) - 1]
    )
    answers = np.arange(len(states))
    return [
        _Point(child, "probability", f"{name}: {shorten(states[place], 24)}", (answers == place).astype(np.float64))
        for place in sorted(shown)
    ]


def _range_of(means: Floats, mean: float, spread: float) -> tuple[float, float, str]:
    """Two standard deviations around the mean, and all classes' means. It stops at 0 if they are all positive."""
    low = min(mean - 2 * spread, means.min())
    high = max(mean + 2 * spread, means.max())
    low = max(low, 0) if means.min() >= 0 else low
    return low, high, f"{rounded(low, spread)} to {rounded(high, spread)}"


def _on_one_scale(points: list[_Point], are_waves: bool) -> tuple[list[_Point], str, tuple[float, float] | None]:
    """The points, the label of the vertical axis, and its limits."""
    kinds = {point.kind for point in points}
    first = points[0]
    if kinds == {"probability"}:
        return points, "Probability", (0, 1)
    if kinds == {"number"} and are_waves:  # Standardising each wave would hide their growth.
        return [point._replace(low=0, high=1, ends="") for point in points], "Mean", None
    if kinds == {"number"}:
        standard = [point._replace(low=point.moments[0], high=sum(point.moments), ends="") for point in points]
        return standard, "Mean, in standard deviations\nfrom the overall mean", None
    if kinds == {"scale"} and len({(point.low, point.high, point.ends) for point in points}) == 1:
        unscaled = [point._replace(low=0, high=1, ends="") for point in points]
        return unscaled, f"Mean answer ({first.ends})", (first.low, first.high)
    return (
        points,
        "Probability, or mean within its range" if "probability" in kinds else "Mean within its range",
        (0, 1),
    )
