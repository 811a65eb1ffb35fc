"""The tree, from the root at the left to the columns at the right."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from pgmpy.base import DAG

from ..core.population import PopulationView, most_informative
from ..core.schema import Schema
from ..engine.tree import NO_PARENT, Tree
from ..support.arrays import Floats
from ..support.wording import shorten
from .branches import divide
from .style import COLOURS, LABEL_BOX, NODE_BOX, canvas, finished, inches_for

_MOST_LEAVES = 400
_MOST_IN_BRANCH = 60
_LEAF_LETTERS = 60
_LATENT_LETTERS = 26
_LEAST_LEAVES_PER_NODE = 3
_FEW_ROWS = 30
# The most `x` of a latent, which leaves room between its box and the leaves' names.
_LAST_LATENT_AT = 0.85
# In inches
_ROOMY_ROW = 0.3
_TIGHT_ROW = 0.17
_LEVEL_WIDTH = 1.3
_MOST_WIDTH = 7.0
# In points
_THINNEST = 0.5
_THICKEST = 7.0
_EDGE_COLOUR = COLOURS[5]


class _Layout(NamedTuple):
    """Where the nodes go. `x` runs from 0 at a root to 1 at the leaves, and `y` counts rows."""

    places: dict[int, tuple[float, float]]
    edges: list[int]  # the nodes whose edges to their parents are drawn
    notes: dict[int, str]  # by row, in place of the leaves and branches that are left out
    exit_rows: dict[int, int]  # by latent, the row of its note on other branches
    n_rows: int
    n_levels: int
    step: float  # in x, from one level to the next


def plot_tree(
    model: DAG, support: pd.DataFrame | None = None, *, branch: int | None = None, ax: Axes | None = None
) -> Figure:
    """A fitted tree. The width of an edge shows the mutual information between its ends.

    Each leaf has a row, so the figure grows taller and the type stays legible. Beyond 400 leaves, each latent shows
    only its most informative ones. To fit a wide tree on pages, use `plot_overview`, and draw each `branch`.

    Parameters
    ----------
    model
        A fitted pgmpy network in which no node has more than one parent.
    support
        The result of `analysis.split_support` for this model. Each edge between latents then shows its share.
    branch
        One of the numbers from `list_branches(model)`. The latents that it hangs from are drawn in grey.
    ax
        The axes to draw on. By default those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The tree, from its root at the left to its columns at the right. Its `savefig` writes a file.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("values")
    >>> model = HLCModel.latent_class(list("ABCD"), n_classes=2).fit(data)
    >>> figure = plot_tree(model)
    """
    population = PopulationView.of(model)
    tree = population.tree
    bits = population.bits
    parts = divide(population.tree)
    if branch is not None and branch not in parts:
        raise ValueError(f"branch must be a number from 1 to {len(parts)}, as in list_branches(model), not {branch!r}.")
    inner = [node for nodes in parts.values() for node in nodes] if branch is None else parts[branch]
    layout = _lay_out(
        tree, bits, inner, _MOST_LEAVES if branch is None else _MOST_IN_BRANCH, _exits(tree, parts, branch)
    )
    labels = {
        node: shorten(population.wording(node), _LEAF_LETTERS)
        if tree.observed[node]
        else f"{shorten(population.names[node], _LATENT_LETTERS)} ({tree.card[node]})"
        for node in layout.places
    }
    box_width = inches_for(label for node, label in labels.items() if tree.children[node])
    leaf_width = (
        inches_for([*(labels[node] for node in labels if not tree.children[node]), *layout.notes.values()]) + 0.2
    )
    span = max(min(layout.n_levels * max(_LEVEL_WIDTH, box_width + 0.5), _MOST_WIDTH), 3.5)
    is_roomy = layout.n_rows <= _FEW_ROWS or layout.n_rows < 2 * len(inner)
    margin = box_width / 2 + 0.15
    axes = canvas(ax, margin + span + leaf_width + 0.1, 0.9 + layout.n_rows * (_ROOMY_ROW if is_roomy else _TIGHT_ROW))
    axes.set(xlim=(-margin / span, 1 + leaf_width / span), ylim=(layout.n_rows - 0.4, -0.6))
    axes.set_axis_off()

    _draw_edges(axes, tree, layout, bits, "" if branch is None else f"Branch {branch} of {len(parts)}. ")
    if support is not None:
        _label_edges(axes, population.schema, layout, support)
    for node, (x, y) in layout.places.items():
        if not tree.children[node]:
            axes.text(x + 0.015, y, labels[node], va="center", size="small")
        elif node in inner:
            box = None if tree.observed[node] else NODE_BOX
            axes.text(x, y, labels[node], ha="center", va="center", size="small", bbox=box)
        else:
            box = NODE_BOX | {"edgecolor": "0.6", "linestyle": "dashed"}
            axes.text(x, y, labels[node], ha="center", va="center", size="small", bbox=box, color="0.4")
    for row, note in layout.notes.items():
        axes.text(1.015, row, note, va="center", size="small", color="0.4")
    return finished(axes)


def _exits(tree: Tree, parts: dict[int, list[int]], branch: int | None) -> dict[int, str]:
    """A note for each latent of the branch whose children are in other branches."""
    number_of = {node: number for number, nodes in parts.items() for node in nodes}
    notes = {}
    for node in () if branch is None else parts[branch]:
        if others := sorted({number_of.get(child, number_of[node]) for child in tree.children[node]} - {branch}):
            numbers = ", ".join(map(str, others)) if len(others) <= 5 else f"{others[0]}, ..., {others[-1]}"
            notes[node] = f"continued in branch{'es' * (len(others) > 1)} {numbers}"
    return notes


def _lay_out(tree: Tree, bits: Floats, inner: list[int], most_leaves: int, exits: dict[int, str]) -> _Layout:
    """A node's leaves sit between its branches, and the node level with them. So no edges cross, even in a chain.

    It places the `inner` nodes, which come parents first, their leaves, and the parents that they hang from.
    """
    drawn = set(inner)
    leaves = {node: [child for child in tree.children[node] if tree.is_leaf[child]] for node in inner}
    is_crowded = sum(map(len, leaves.values())) > most_leaves
    quota = max(most_leaves // len(inner), _LEAST_LEAVES_PER_NODE) if is_crowded else most_leaves
    above = {node: int(tree.parent[node]) for node in inner}
    anchors = [parent for parent in dict.fromkeys(above.values()) if parent != NO_PARENT and parent not in drawn]
    roots = anchors + [node for node in inner if above[node] == NO_PARENT]
    depths = dict.fromkeys(roots, 0)
    for node in inner:
        depths.setdefault(node, depths.get(above[node], 0) + 1)
    n_levels = max(depths.values()) + 1
    step = 1 / max(n_levels, (n_levels - 1) / _LAST_LATENT_AT)

    places: dict[int, tuple[float, float]] = {}
    notes: dict[int, str] = {}
    exit_rows: dict[int, int] = {}
    n_rows = 0
    # A stack, since a chain may be deeper than Python's recursion limit.
    pending = [(root, False) for root in reversed(roots)]
    while pending:
        node, is_due = pending.pop()
        if not is_due:
            branches = [(child, False) for child in tree.children[node] if child in drawn]
            branches.insert(len(branches) // 2, (node, True))
            pending += reversed(branches)
            continue
        own = leaves.get(node, [])
        shown = most_informative(own, bits, quota)
        places |= {leaf: (1, n_rows + place) for place, leaf in enumerate(shown)}
        places[node] = (depths[node] * step, n_rows + max(len(shown) - 1, 0) / 2)
        n_rows += len(shown) if node in exits else max(len(shown), 1)
        if len(shown) < len(own):
            notes[n_rows] = f"and {len(own) - len(shown):,} more"
            n_rows += 1
        if node in exits:
            notes[n_rows] = exits[node]
            exit_rows[node] = n_rows
            n_rows += 1
    edges = [node for node in places if node not in roots]
    return _Layout(places, edges, notes, exit_rows, n_rows, n_levels, step)


def _draw_edges(axes: Axes, tree: Tree, layout: _Layout, bits: Floats, heading: str) -> None:
    children = layout.edges
    curves = [_curve(layout.places[tree.parent[child]], layout.places[child], layout.step) for child in children]
    # The floor keeps the rounding errors of an independence model from being drawn as strong edges.
    strongest = max(bits.max(), 0.1)
    key = strongest * np.array([0.1, 0.5, 1])
    widths, key_widths = (np.interp(each, [0, strongest], [_THINNEST, _THICKEST]) for each in (bits[children], key))
    axes.add_collection(LineCollection(curves, linewidths=widths, colors=_EDGE_COLOUR), autolim=False)
    for node, row in layout.exit_rows.items():
        axes.plot(*_curve(layout.places[node], (1, row), layout.step).T, color="0.6", linestyle="dashed", linewidth=1)
    axes.legend(
        [Line2D([], [], linewidth=width, color=_EDGE_COLOUR, solid_capstyle="butt") for width in key_widths],
        [f"{each:.2f}" for each in key],
        title=f"{heading}Mutual information in bits. Latents show (states).",
        loc="lower left",
        bbox_to_anchor=(0, 1),
        borderaxespad=0,
        ncols=len(key),
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        alignment="left",
    )


def _label_edges(axes: Axes, schema: Schema, layout: _Layout, support: pd.DataFrame) -> None:
    for (parent, child), share in zip(support.index, support["support"], strict=True):
        if child not in schema.parents or schema.parents[child] != parent:
            raise ValueError(f"support is for another tree: the model has no edge from {parent!r} to {child!r}.")
        if schema.number[child] not in layout.edges:
            continue
        curve = _curve(layout.places[schema.number[parent]], layout.places[schema.number[child]], layout.step)
        x, y = curve[len(curve) // 2]
        axes.text(x, y, f"{share:.0%}", ha="center", va="center", size="x-small", bbox=LABEL_BOX)


def _curve(start: tuple[float, float], end: tuple[float, float], level_width: float) -> Floats:
    """Bend to the child's row within one level, before any deeper node is in the way, and then run straight."""
    steps = np.linspace(0, 1, 20)
    bend = np.column_stack([start[0] + level_width * steps, start[1] + (end[1] - start[1]) * steps * (2 - steps)])
    return np.vstack([bend, end])
