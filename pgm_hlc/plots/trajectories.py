"""Each class's growth curve, over the trajectories that were observed."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from pgmpy.base import DAG

from ..analysis.results import AnalysisData, read_results
from ..core.assumptions import Assumptions
from ..core.declarations import read_declarations
from ..core.growth import Growth
from ..core.population import PopulationView
from ..data.weights import Weights, WeightType
from ..support.arguments import Seed, read_count, read_seed
from ..support.arrays import Ints
from ..support.wording import counted, in_words, listing, shorten
from .curves import Trajectories
from .estimates import MOST_CLASSES, group_of, title_of
from .style import add_class_legend, class_style, finished, inches_for, line_style, panels_or_first

_USUAL_LINES = 100
_N_TIMES = 41  # at which a curve is evaluated
_CURVE_WIDTH = 2.2  # in points
_MOST_TICKS = 12
_KEY_LETTERS = 95


def plot_trajectories(
    model: DAG,
    data: AnalysisData,
    sample_weight: Weights = None,
    *,
    weight_type: WeightType = None,
    wave: Hashable | None = None,
    group: Any = None,
    n_lines: int | None = None,
    seed: Seed = 0,
    ax: Axes | None = None,
) -> Figure:
    """Each class's fitted growth curve, with its observed means and some rows' own trajectories.

    A row counts in each class by its weight times its posterior. A class's curve is averaged over the covariates and
    the groups of its rows, so that it compares with their means. It is a rate for counts, a probability for binary
    waves, and the mean answer for ordinal ones.

    Parameters
    ----------
    model
        A fitted model with a growth curve.
    data, sample_weight, weight_type
        The rows to show, and their weights, as for `analysis.fit_statistics`.
    wave
        Any wave of the curve to show. By default each curve has a panel.
    group
        One of the model's groups. By default each class is pooled over its groups.
    n_lines, seed
        How many rows get a thin line, and the seed that picks them, in proportion to their weights. By default 100 for
        Gaussian waves, and none for the others, whose lines would coincide.
    ax
        Axes for the first panel alone. By default all are drawn in a new figure.

    Returns
    -------
    Figure
        It shows at most 12 classes. If the times differ by row, the observed means are those of ranges of time.

    Examples
    --------
    >>> from pgm_hlc import LatentTreeModel, datasets
    >>> use = datasets.load("marijuana")
    >>> model = LatentTreeModel.latent_growth(list(use), 2, families="ordinal").fit(use)
    >>> figure = plot_trajectories(model, use)
    """
    curves = _choose_curves(model, wave)
    n_lines = None if n_lines is None else read_count("n_lines", n_lines, least=0)
    rng = read_seed(seed)
    population = PopulationView.of(model, group)
    results = read_results(model, data, sample_weight, weight_type, needs_n=False, needs_the_fit=False)
    shown = [Trajectories(results, population, growth) for growth in (curves if ax is None else curves[:1])]
    for each in shown:
        if np.isnan(each.values).all():
            raise ValueError(f"data has no answer to {listing(each.growth.waves)}{group_of(population)}.")

    names = inches_for(shorten(name, 30) for each in shown for name in population.states(each.latent))
    grid = panels_or_first(ax, len(shown), 1, (7.4 + names, 4.4), share_y=False)
    for axes, each in zip(grid, shown, strict=True):
        family = population.fit.schema.declarations.family_of(each.growth.waves[0])
        usual = _USUAL_LINES if family.is_numeric and not family.is_whole else 0
        rows = _pick_rows(each, usual if n_lines is None else n_lines, rng)
        _draw_rows(axes, each, rows)
        _draw_classes(axes, population, each)
        _label(axes, population, each, len(rows))
        finished(axes)
    return grid[0].figure.figure


def _choose_curves(model: DAG, wave: Hashable | None) -> Sequence[Growth]:
    declared = read_declarations(model)
    if not declared.growth:
        raise ValueError("The model has no growth curve. Build one with LatentTreeModel.latent_growth.")
    if wave is None:
        return declared.growth
    if not isinstance(wave, Hashable) or wave not in declared.growth_of:
        raise ValueError(f"wave must be one of {listing(declared.growth_of)}, not {wave!r}.")
    return [declared.growth_of[wave]]


def _pick_rows(trajectories: Trajectories, most: int, rng: np.random.Generator) -> Ints:
    """Return some of the rows that have an answer, and whose most probable class is shown."""
    has_answer = ~np.isnan(trajectories.values).all(axis=1)
    rows = np.flatnonzero(has_answer & (trajectories.posteriors.argmax(axis=1) < MOST_CLASSES))
    if len(rows) <= most:
        return rows
    weights = trajectories.weights[rows]
    return rng.choice(rows, most, replace=False, p=weights / weights.sum())


def _draw_rows(axes: Axes, trajectories: Trajectories, rows: Ints) -> None:
    """A line bridges its row's gaps, and a row with one answer is a dot."""
    if not len(rows):
        return
    paths = []
    for times, values in zip(trajectories.times[rows], trajectories.values[rows], strict=True):
        points = np.column_stack([times, values])[~np.isnan(values)]
        paths.append(points[np.argsort(points[:, 0], kind="stable")])
    colours = [line_style(number)["color"] for number in trajectories.posteriors[rows].argmax(axis=1)]
    alpha = float(np.clip(2.2 / np.sqrt(len(rows)), 0.03, 0.5))
    axes.add_collection(LineCollection(paths, colors=colours, linewidths=0.7, alpha=alpha, zorder=1))
    if alone := [place for place, path in enumerate(paths) if len(path) == 1]:
        x, y = np.vstack([paths[place] for place in alone]).T
        axes.scatter(x, y, s=6, c=[colours[place] for place in alone], alpha=alpha, linewidths=0, zorder=1)


def _draw_classes(axes: Axes, population: PopulationView, trajectories: Trajectories) -> None:
    seen = trajectories.times[~np.isnan(trajectories.values)]
    times = np.linspace(seen.min(), seen.max(), _N_TIMES)
    mean_times, means = trajectories.observed_means()
    keys = []
    for number, curve in enumerate(trajectories.fitted_means(times)[:MOST_CLASSES]):
        style = class_style(number)
        style["linewidth"] = _CURVE_WIDTH
        keys.append(Line2D([], [], **style))
        axes.plot(times, curve, markevery=[], **style)
        style["linestyle"] = "none"
        axes.plot(mean_times[number], means[number], zorder=3, **style)
    sizes = zip(population.states(trajectories.latent), population.sizes[trajectories.latent], strict=True)
    add_class_legend(axes, keys, [f"{shorten(name, 30)} ({size:.0%})" for name, size in sizes])


def _label(axes: Axes, population: PopulationView, trajectories: Trajectories, n_lines: int) -> None:
    growth = trajectories.growth
    if not growth.time_columns and len(ticks := sorted(set(growth.times))) <= _MOST_TICKS:
        axes.set_xticks(ticks)
    if len(trajectories.answers) == 2:
        axes.set_ylim(-0.03, 1.03)
    columns = f" ({_first_to_last(growth.time_columns)})" if growth.time_columns else ""
    key = fill(_explain(population, growth, n_lines), _KEY_LETTERS)
    axes.set_xlabel(f"Time{columns}\n{key}", size="small")
    axes.set_ylabel(f"{_name_quantity(population, trajectories)}{_first_to_last(growth.waves)}")
    axes.set_title(title_of(population, trajectories.latent, "Trajectories"), size="medium")


def _explain(population: PopulationView, growth: Growth, n_lines: int) -> str:
    varying = Assumptions(population.fit).varying
    is_pooled = len(population.group_shares) > 1 and growth.waves[0] in varying
    given = ["covariates"] * (growth.growth_covariates is not None) + ["groups"] * is_pooled
    averaged = f", averaged over the {in_words(given)} of each class's rows" * bool(given)
    ranges = " in ranges of time" * bool(growth.time_columns)
    lines = f" Thin lines: {counted(n_lines, 'row')}, coloured by most probable class." * bool(n_lines)
    return f"Curves: fitted means{averaged}. Points: observed means{ranges}, weighted by the posteriors.{lines}"


def _name_quantity(population: PopulationView, trajectories: Trajectories) -> str:
    answers = trajectories.answers
    wave = trajectories.growth.waves[0]
    if not answers:
        return "Count in " * population.fit.schema.declarations.family_of(wave).is_whole
    if len(answers) == 2:
        return f"Probability of {shorten(answers[1], 24)}\nin "
    scores = population.scores(population.schema.number[wave])
    assert scores is not None
    ends = [scores.argmin(), scores.argmax()]
    if population.has_numbers_as_answers(population.schema.number[wave]):
        low, high = (f"{scores[end]:g}" for end in ends)
    else:
        low, high = (f"{scores[end]:g} = {shorten(answers[end], 16)}" for end in ends)
    return f"Mean answer ({low} to {high})\nin "


def _first_to_last(columns: Sequence[Hashable]) -> str:
    return f"{shorten(columns[0], 18)} to {shorten(columns[-1], 18)}"
