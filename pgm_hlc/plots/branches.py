"""A wide tree in parts that each fit on a page, and an overview of them."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from pgmpy.base import DAG

from ..core.population import PopulationView
from ..engine.tree import NO_PARENT, Tree
from ..model.description import list_topics
from ..support.wording import counted, shorten
from .style import COLOURS, canvas, finished, inches_for

_BRANCH_ROWS = 40
_MOST_LATENTS = 70  # in an overview that has a row for each
_TOPIC_LETTERS = 60  # of each question
_LINE_LETTERS = 85  # of all questions in a row
# In inches
_ROW = 0.18
_INDENT = 0.2
_MOST_INDENT = 2.5


class _Row(NamedTuple):
    above: int | None  # the row that it hangs from
    name: str
    topic: str
    branch: int | None = None  # the one that starts here


def list_branches(model: DAG) -> dict[int, list[Hashable]]:
    """Divide a tree into branches of about 40 columns at most, for `plot_tree(model, branch=...)`.

    Parameters
    ----------
    model
        A fitted tree-shaped network.

    Returns
    -------
    dict
        The latents of each branch, by its number from 1. Every latent is in one branch, and a small tree is one.
    """
    population = PopulationView.of(model)
    return {
        number: [population.names[node] for node in nodes if not population.tree.observed[node]]
        for number, nodes in divide(population.tree).items()
    }


def divide(tree: Tree) -> dict[int, list[int]]:
    """The nodes of each branch but its columns, depth first. A subtree that fits into a branch is never divided."""
    is_inner = ~tree.is_leaf
    own_rows = np.maximum(np.bincount(tree.parent[tree.is_leaf], minlength=len(tree)), 1) * is_inner
    rows = own_rows.copy()
    for node in np.flatnonzero(tree.parent != NO_PARENT)[::-1]:
        rows[tree.parent[node]] += rows[node]
    parts: list[list[int]] = []
    room = -1
    pending = np.flatnonzero(tree.parent == NO_PARENT).tolist()[::-1]
    while pending:
        node = pending.pop()
        if (rows[node] if rows[node] <= _BRANCH_ROWS else own_rows[node]) > room:
            parts.append([])
            room = _BRANCH_ROWS
        parts[-1].append(node)
        room -= own_rows[node]
        pending += [child for child in reversed(tree.children[node]) if is_inner[child]]
    return dict(enumerate(parts, start=1))


def plot_overview(model: DAG, *, ax: Axes | None = None) -> Figure:
    """An outline of a wide tree: its latents, what each is about, and where each of its branches starts.

    Parameters
    ----------
    model
        A fitted tree-shaped network.
    ax
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    Figure
        A row for each latent or, beyond 70 latents, for each branch, with its most informative columns.
    """
    population = PopulationView.of(model)
    parts = divide(population.tree)
    by_latent = sum(map(len, parts.values())) <= _MOST_LATENTS
    rows = _latent_rows(population, parts) if by_latent else _branch_rows(population, parts)
    depths: list[int] = []
    for row in rows:
        depths.append(0 if row.above is None else depths[row.above] + 1)
    xs = np.array(depths) * min(_INDENT, _MOST_INDENT / max(*depths, 1))
    topics_at = max(x + inches_for([row.name]) for x, row in zip(xs, rows, strict=True)) + 0.3
    margin = 0.8 if by_latent and len(parts) > 1 else 0.1
    right = max(topics_at + inches_for(row.topic for row in rows), 5)
    axes = canvas(ax, margin + right + 0.2, 0.7 + _ROW * len(rows))
    axes.set(xlim=(-margin, right), ylim=(len(rows) - 0.4, -0.6))
    axes.set_axis_off()

    elbows = [
        [(xs[row.above], row.above), (xs[row.above], place), (xs[place], place)]
        for place, row in enumerate(rows)
        if row.above is not None
    ]
    axes.add_collection(LineCollection(elbows, colors="0.55", linewidths=1), autolim=False)
    axes.plot(xs, range(len(rows)), "o", color=COLOURS[0], markersize=4)
    for place, (x, row) in enumerate(zip(xs, rows, strict=True)):
        axes.text(x + 0.08, place, row.name, va="center", size="small")
        axes.text(topics_at, place, row.topic, va="center", size="small", color="0.3")
        if row.branch is not None and len(parts) > 1:
            axes.axhline(place - 0.5, color="0.85", linewidth=0.8, zorder=0)
            axes.text(-margin, place, f"Branch {row.branch}", va="center", size="small", color=COLOURS[0])
    size = f"{counted(len(population.tree.latents), 'latent')} over {counted(len(population.schema.columns), 'column')}"
    key = "each with (states) and" if by_latent else "by branch, each with"
    axes.set_title(f"{size}, {key} its most informative columns", size="small", loc="left")
    return finished(axes)


def _latent_rows(population: PopulationView, parts: dict[int, list[int]]) -> list[_Row]:
    tree = population.tree
    starts = {nodes[0]: number for number, nodes in parts.items()}
    row_of = {node: row for row, node in enumerate(node for nodes in parts.values() for node in nodes)}
    return [
        _Row(
            row_of.get(tree.parent[node]),
            f"{shorten(population.names[node], 30)} ({tree.card[node]})",
            _one_line(list_topics(population, node, _TOPIC_LETTERS)),
            starts.get(node),
        )
        for node in row_of
    ]


def _branch_rows(population: PopulationView, parts: dict[int, list[int]]) -> list[_Row]:
    tree = population.tree
    rows = []
    row_of = {node: number - 1 for number, nodes in parts.items() for node in nodes}
    for number, nodes in parts.items():
        by_latent = ([child for child in tree.children[node] if tree.is_leaf[child]] for node in nodes)
        columns = [own for own in by_latent if own]
        best = sorted((max(own, key=population.bits.__getitem__) for own in columns), key=lambda n: -population.bits[n])
        name = f"Branch {number}: {counted(len(nodes), 'latent')}, {counted(sum(map(len, columns)), 'column')}"
        topic = _one_line([shorten(population.wording(column), _TOPIC_LETTERS) for column in best[:5]])
        rows.append(_Row(row_of.get(tree.parent[nodes[0]]), name, topic))
    return rows


def _one_line(topics: list[str]) -> str:
    """As many as fit."""
    ends = accumulate(len(topic) + 2 for topic in topics)
    return "; ".join(topic for topic, end in zip(topics, ends, strict=True) if end <= _LINE_LETTERS)
