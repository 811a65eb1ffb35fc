"""Replicates: data sets drawn from a model, shaped like the real one, and the threads or machines that refit them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..engine.observations import Observations, concatenate
from ..engine.tree import Tree
from ..inference.distribution import Distribution
from ..support.arrays import MISSING, Floats, Ints
from ..support.backends import backend_shares_memory, map_on_backend
from ..support.workers import Workers

if TYPE_CHECKING:
    from .results import Results

# Frequency weights can stand for more rows than fit in memory.
_CELLS_PER_DRAW = 1 << 24

Merged = tuple[Observations, Floats]  # distinct rows and their weights
Item = TypeVar("Item")
Result = TypeVar("Result")


def simulate_like(results: Results, rng: np.random.Generator) -> Merged:
    """Rows drawn from the model with the data's size, gaps, groups and covariates.

    A row of frequency w is drawn w times. A row with a sampling weight is drawn once, and keeps the weight.
    """
    return simulate_for(results, [results], rng)[0]


def simulate_for(results: Results, readers: Sequence[Results], rng: np.random.Generator) -> list[Merged]:
    """One such draw, as each of some models of the same rows and columns reads it."""
    rows = results.rows
    n_copies = np.ones_like(rows.weights) if rows.is_sampling else np.ceil(rows.weights)
    weights = rows.weights / n_copies
    parts = [
        [translate(drawn, results, each, places).merged(each.schema.tree, weights[places]) for each in readers]
        for places, drawn in _draw(results.fit.distribution, rows.observations, n_copies, rng)
    ]
    return [_join(own, each.schema.tree) for own, each in zip(zip(*parts, strict=True), readers, strict=True)]


def redraw(
    distribution: Distribution, rows: Observations, n_copies: Floats, weights: Floats, rng: np.random.Generator
) -> Merged:
    """New answers for so many copies of each row, each with the row's weight."""
    tree = distribution.tree
    return _join(
        [drawn.merged(tree, weights[places]) for places, drawn in _draw(distribution, rows, n_copies, rng)], tree
    )


def translate(drawn: Observations, source: Results, target: Results, places: Ints) -> Observations:
    """New answers for the rows at `places`, in another model's order and with its groups, clusters and covariates."""
    if source is target:
        return drawn
    rows = target.rows.observations.take(places)
    own = source.schema
    other = target.schema
    columns = dict(zip(own.columns, drawn.codes, strict=True))
    for codes, name in zip(rows.codes, other.columns, strict=True):
        codes[:] = np.take([*map(list(other.states[name]).index, own.states[name]), MISSING], columns[name])
    if rows.numbers is not None and drawn.numbers is not None:
        order = [own.declarations.numeric.index(name) for name in other.declarations.numeric]
        rows.numbers[: len(order)] = drawn.numbers[order]
    return rows


def _draw(
    distribution: Distribution, rows: Observations, n_copies: Floats, rng: np.random.Generator
) -> Iterator[tuple[Ints, Observations]]:
    """Chunks of new rows, and the places of those that they copy."""
    ends = np.cumsum(n_copies)
    n_draws = int(ends[-1])
    # A cluster is drawn whole.
    size = max(_CELLS_PER_DRAW // len(distribution.tree), 1) if rows.clusters is None else n_draws
    for start in range(0, n_draws, size):
        places = np.searchsorted(ends, np.arange(start, min(start + size, n_draws)), side="right")
        yield places, distribution.redraw(rows.take(places), rng)


def _join(parts: Sequence[Merged], tree: Tree) -> Merged:
    drawn, totals = zip(*parts, strict=True)
    return parts[0] if len(parts) == 1 else concatenate(list(drawn)).merged(tree, np.concatenate(totals))


def spread(
    function: Callable[[Item, Workers], Result], items: Iterable[Item], workers: Workers, at_once: int | None = None
) -> Iterator[Result]:
    """Yield the results in order, from this process's threads or the backend that `joblib.parallel_config` names.

    To bound memory, the threads take `at_once` items at a time, and share a single one.
    """
    if backend_shares_memory():  # joblib's threads would not stop at Ctrl-C
        remaining = iter(items)
        while batch := list(islice(remaining, at_once)):
            yield from workers.map(lambda item: function(item, workers), batch)
    else:
        # A bound item travels with its task. As an argument, Dask would scatter it, and lose it with its worker.
        yield from map_on_backend(_on_one_thread, (partial(function, item) for item in items))


def _on_one_thread(call: Callable[[Workers], Result]) -> Result:
    with Workers() as workers:
        return call(workers)
