"""How the classes' shares change along a covariate."""

from __future__ import annotations

from collections.abc import Hashable
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..analysis.effects import CovariateEffects
from ..analysis.results import AnalysisData, read_sample
from ..data.frames import StateChoice, check_frame, encode
from ..support.limits import check_limit
from ..support.wording import listing, shorten
from .estimates import MOST_CLASSES
from .style import add_class_legend, canvas, class_style, finished, inches_for, tidy

_MOST_VALUES = 60
_FEW_VALUES = 8
_RESULTS = ["class", "estimate", "se", "lower", "upper"]


def plot_class_shares(
    effects: CovariateEffects,
    data: AnalysisData,
    covariate: Hashable,
    *,
    at: dict[Any, Any] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """The share of each class along one covariate, with intervals.

    Parameters
    ----------
    effects
        A result of `analysis.covariate_effects`, from one step or two, for at most 12 classes.
    data
        A DataFrame or a `Sample` with the covariates, whose values the axis covers.
    covariate
        The column to vary.
    at
        Values for the other covariates. By default a number is at its median in `data`, and a category at its mode.
        Shares that also depend on the group or on the class above take those here too, and by default the first.
    ax
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    Figure
        Curves with bands for a number, and points for a category. The title states the other covariates' values.
    """
    if not isinstance(effects, CovariateEffects):
        raise TypeError(f"effects must be a result of analysis.covariate_effects, not {type(effects).__name__}.")
    check_limit("A plot of shares", len(effects.classes), "classes", MOST_CLASSES, "Use effects.predicted_shares.")
    frame = read_sample(data).frame
    at = at or {}
    example = effects.predicted_shares(frame.head(1)).drop(columns=_RESULTS)
    if unknown := [name for name in (covariate, *at) if name not in example]:
        raise ValueError(f"{listing(unknown)} is not among the covariates, which are {listing(example)}.")
    # One row of covariates has shares for each group, and for each class of the latent above.
    settings = {name: list(dict.fromkeys(column)) for name, column in example.items() if column.nunique() > 1}
    names = [name for name in example if name not in settings and name in frame]
    if covariate not in names:
        raise ValueError(f"covariate must be one of {listing(names)}. Choose a value for {covariate!r} in at.")
    check_frame(frame := frame[names].dropna())
    held = {name: at[name] if name in at else _typical(frame[name]) for name in names if name != covariate}
    values = _grid(frame, covariate)
    shares = effects.predicted_shares(pd.DataFrame({covariate: values, **held}))
    for name, known in settings.items():
        held[name] = at.get(name, known[0])
        if held[name] not in known:
            raise ValueError(f"at[{name!r}] must be one of {listing(known)}, not {held[name]!r}.")
        shares = shares[[each == held[name] for each in shares[name]]]
    estimates, lower, upper = shares[["estimate", "lower", "upper"]].to_numpy().reshape(len(values), -1, 3).T

    classes = [shorten(name, 30) for name in effects.classes]
    axes = tidy(canvas(ax, 6.4 + inches_for(classes), 3.8))
    lines = []
    is_curve = _is_number(frame[covariate]) and len(values) > 2
    for number, own in enumerate(estimates):
        style = class_style(number)
        if is_curve:
            lines += axes.plot(values, own, markevery=None if len(values) <= _FEW_VALUES else 0.15, **style)
            axes.fill_between(values, lower[number], upper[number], color=style["color"], alpha=0.15, linewidth=0)
        else:
            places = np.arange(len(values)) + (number - (len(classes) - 1) / 2) * min(0.08, 0.6 / len(classes))
            style["linestyle"] = "none"
            lines += axes.plot(places, own, **style)
            axes.vlines(places, lower[number], upper[number], color=style["color"], linewidth=1)
    if not is_curve:
        labels = list(map(_in_words, values))
        is_slanted = len(labels) * inches_for(labels) > 4.5
        slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_slanted else {}
        axes.set_xticks(range(len(values)), labels, **slant)
        axes.set_xlim(-0.5, len(values) - 0.5)
    ylabel = f"Share, with {100 * effects.confidence:g}% interval"
    axes.set(ylim=(0, 1), xlabel=shorten(covariate, 70), ylabel=ylabel)
    if held:
        stated = ", ".join(f"{shorten(name, 24)} = {_in_words(value)}" for name, value in held.items())
        axes.set_title(fill(f"At {stated}", 70), size="small")
    add_class_legend(axes, lines, classes)
    return finished(axes)


def _in_words(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else shorten(value, 24)


def _is_number(column: pd.Series[Any]) -> bool:
    return column.dtype.kind in "iuf"


def _typical(column: pd.Series[Any]) -> Any:
    """A value that occurs, since a formula may treat numbers as categories."""
    return column.quantile(0.5, interpolation="lower") if _is_number(column) else column.mode().iloc[0]


def _grid(frame: pd.DataFrame, covariate: Hashable) -> list[Any]:
    """The values that occur or, for a number that has many, even steps over their range."""
    column = frame[covariate]
    if not _is_number(column):
        return encode(frame, [covariate], StateChoice())[1][covariate]
    values = np.unique(column.to_numpy())
    return list(values if len(values) <= _MOST_VALUES else np.linspace(values[0], values[-1], _MOST_VALUES))
