"""Frames with their gaps filled, and the posteriors of the gaps."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pgmpy.base import DAG

from ..core.schema import Schema
from ..data.columns import plain_index
from ..data.impossible import warn_of_impossible
from ..data.sample import LocalData, as_frame
from ..inference.gaps import find_gaps
from ..support.arguments import Seed, read_count, read_seed
from ..support.arrays import MISSING, Floats, Ints
from ..support.options import option
from .evidence import Evidence, read_fit_for

# By column, the places of its gaps among the rows, and a result for each. To fill them, an integer is a state's code.
ByColumn = Mapping[Hashable, tuple[Ints, NDArray[Any]]]

_KEPT = "They keep their gaps."


def impute(
    model: DAG, data: LocalData, means: bool, n_draws: int | None, seed: Seed
) -> pd.DataFrame | list[pd.DataFrame]:
    """A copy of the frame with the best guesses in its gaps, or `n_draws` copies with draws."""
    if means and n_draws is not None:
        raise ValueError(f"A draw is one of a column's labels, so {option('n_draws')} excludes {option('means')}.")
    evidence = Evidence(read_fit_for(model, data), data)
    frame = as_frame(data)
    schema = evidence.schema
    if n_draws is None:
        return fill(frame, schema, best_guesses(evidence, means))
    return [fill(frame, schema, drawn) for drawn in _draw(evidence, read_count("n_draws", n_draws), read_seed(seed))]


def gap_posteriors(model: DAG, data: LocalData) -> dict[Hashable, pd.DataFrame]:
    """A frame for each column that has gaps, with a row for each."""
    evidence = Evidence(read_fit_for(model, data), data)
    frame = as_frame(data)
    gaps = read_gaps(evidence)
    labels = {name: evidence.schema.column_of[name].posterior_names for name in gaps}
    return {
        name: pd.DataFrame(gaps[name][1], frame.index[gaps[name][0]], plain_index(*labels[name]), copy=False)
        for name in frame.columns
        if name in gaps
    }


def read_gaps(evidence: Evidence, reduce: Callable[[Hashable, Floats], NDArray[Any]] | None = None) -> ByColumn:
    """The posteriors of all gaps in the order of the rows or, to save memory, only what `reduce` makes of them."""
    pieces = defaultdict(list)
    is_impossible = np.zeros(len(evidence.rows), dtype=bool)
    for node, places, posteriors in find_gaps(evidence.distribution, evidence.rows, evidence.weights):
        is_void = np.isnan(posteriors[:, 0])
        if is_void.any():
            is_impossible[places[is_void]] = True
            places = places[~is_void]
            posteriors = posteriors[~is_void]
        if len(places):
            name = evidence.schema.nodes[node]
            pieces[name].append((places, posteriors if reduce is None else reduce(name, posteriors)))
    warn_of_impossible(evidence.frame, is_impossible, _KEPT)
    gaps = {}
    in_frame = _places_in_frame(evidence)
    while pieces:
        name, found = pieces.popitem()
        places, results = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(places, kind="stable")
        gaps[name] = in_frame[places[order]], results[order]
    return gaps


def best_guesses(evidence: Evidence, means: bool) -> ByColumn:
    return read_gaps(evidence, lambda name, posteriors: evidence.schema.column_of[name].best_guess(posteriors, means))


def are_numbers(labels: Sequence[Any]) -> bool:
    return all(isinstance(label, Real) and not isinstance(label, bool) for label in labels)


def fill(frame: pd.DataFrame, schema: Schema, guesses: ByColumn) -> pd.DataFrame:
    """A copy of `frame`, in which a column changes its dtype only if that cannot hold its guesses."""
    filled = frame.copy()
    for place, name in enumerate(frame.columns):
        if name in guesses:
            gaps, values = guesses[name]
            column = frame.iloc[:, place]
            dtype = column.dtype
            if isinstance(dtype, pd.SparseDtype):
                column = pd.Series(column.to_numpy(), column.index)
            if values.dtype.kind == "f":
                column = _for_numbers(column, are_whole=not (values % 1).any())
                array = pd.array(values).astype(column.dtype)
            else:
                codes, code_of_gap = np.unique(values, return_inverse=True)
                column, labels = _for_labels(column, schema.states[name], codes)
                array = labels.take(code_of_gap)
            column = column.copy()
            column.iloc[gaps] = array
            if isinstance(dtype, pd.SparseDtype) and column.dtype == dtype.subtype:
                column = column.astype(dtype)
            filled.isetitem(place, column)  # type: ignore[arg-type]
    return filled


def _for_numbers(column: "pd.Series[Any]", are_whole: bool) -> "pd.Series[Any]":
    if column.dtype.kind in "iu":
        return column if are_whole else column.astype("Float64")
    if column.dtype.kind == "f" or column.dtype == object:
        return column
    return pd.to_numeric(column.astype(object)).astype(np.float64)


def _for_labels(column: "pd.Series[Any]", states: Sequence[Any], codes: Ints) -> tuple["pd.Series[Any]", Any]:
    """The column in a dtype that holds the states with these codes, and an array of them in that dtype."""
    labels = pd.Series([states[code] for code in codes], dtype=object)
    if isinstance(column.dtype, pd.CategoricalDtype):
        known = column.dtype.categories.tolist()
        if not set(labels) <= set(known):
            column = column.cat.set_categories(plain_index(*dict.fromkeys([*states, *known])))
    with suppress(TypeError, ValueError, OverflowError):
        cast = labels.astype(column.dtype)
        if cast.tolist() == labels.tolist():
            return column, cast.array
    return column.astype(object), labels.array


def _draw(evidence: Evidence, n_draws: int, rng: np.random.Generator) -> Iterator[ByColumn]:
    """Each draw is joint over a row's gaps, and over a cluster's."""
    schema = evidence.schema
    rows = evidence.rows
    in_frame = _places_in_frame(evidence)
    for number in range(n_draws):
        states, numbers = evidence.distribution.complete(rows, rng, evidence.weights)
        is_impossible = (states == MISSING).any(axis=0)
        drawn = {}
        if not number:
            warn_of_impossible(evidence.frame, is_impossible & (rows.codes == MISSING).any(axis=0), _KEPT)
        for name, codes in zip(schema.columns, rows.codes, strict=True):
            gaps = np.flatnonzero((codes == MISSING) & ~is_impossible)
            if len(gaps):
                if numbers is not None and schema.column_of[name].is_numeric:
                    drawn[name] = in_frame[gaps], numbers[schema.inputs.values[name], gaps]
                else:
                    drawn[name] = in_frame[gaps], states[schema.number[name], gaps]
        yield drawn


def _places_in_frame(evidence: Evidence) -> Ints:
    return np.flatnonzero(evidence.spread(np.ones(len(evidence.rows), dtype=bool), False))
