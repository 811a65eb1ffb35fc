"""A local change of structure, and applying several at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..support.arrays import Floats
from .fit import FittedTree
from .layout import TreeLayout

Edge = tuple[int, int]  # the lower latent first


class Guess(NamedTuple):
    """How a latent that is new or gets other states starts out: as a random function of an old latent."""

    latent: int
    origin: int
    maps: Floats  # (start, the origin's state, state)
    jitters: Floats | None = None  # (start, state): how hard each state is pushed in a random direction


@dataclass(eq=False, slots=True)
class Edit:
    kind: str
    opened: set[int]  # the latents whose tables are all estimated again
    moves: dict[int, int] = field(default_factory=dict)  # the new latent of some columns
    cut: list[Edge] = field(default_factory=list)
    joined: list[Edge] = field(default_factory=list)
    removed: list[int] = field(default_factory=list)  # latents
    path: Sequence[int] = ()  # the old latents that it concerns, and those between them
    guess: Guess | None = None

    def hang(self, nodes: Iterable[int], old: int, new: int) -> None:
        """Move some neighbours of one latent to another."""
        for node in nodes:
            if node >= 0:
                self.moves[node] = new
            else:
                self.cut.append(edge(node, old))
                if node != new:
                    self.joined.append(edge(node, new))

    def columns(self, fit: FittedTree) -> list[int]:
        """Return where the edit is, in terms that outlast the latents."""
        return sorted(self.moves or (column for latent in self.path for column in fit.columns[latent]))


class Screened(NamedTuple):
    """An edit, with what fitting its *patch* showed: that is the part of the new tree whose tables it estimates."""

    edit: Edit
    gain: float  # in penalised log-likelihood
    n_added: int  # parameters
    patch: TreeLayout
    statistics: Floats
    old_edges: list[Edge]  # between the patch's latents
    work: float


def edge(one: int, other: int) -> Edge:
    return (one, other) if one < other else (other, one)


def compatible(ranked: Sequence[Screened]) -> list[Screened]:
    """Return, in order, the edits that undo nothing that an earlier one relies on."""
    chosen: list[Screened] = []
    changed = set[int | Edge]()
    used = set[int | Edge]()
    for screened in ranked:
        edit = screened.edit
        changes: set[int | Edge] = {*edit.opened, *edit.removed, *edit.moves, *edit.cut}
        uses = {*changes, *screened.patch.places, *screened.old_edges}
        if changes.isdisjoint(used) and uses.isdisjoint(changed):
            chosen.append(screened)
            changed |= changes
            used |= uses
    return chosen


def apply(fit: FittedTree, chosen: Sequence[Screened]) -> FittedTree:
    edited = fit.copy(max(place.card for screened in chosen for place in screened.patch.places.values()))
    for screened in chosen:
        edit = screened.edit
        for latent in screened.patch.places.keys() - edited.columns.keys():
            edited.columns[latent] = []
            edited.joints[latent] = {}
        for column, latent in edit.moves.items():
            edited.columns[fit.parent_of[column]].remove(column)
            edited.columns[latent].append(column)
        for one, other in edit.cut:
            del edited.joints[one][other], edited.joints[other][one]
        for latent in edit.removed:
            edited.remove(latent)
        edited.take(screened.patch, screened.statistics)
    prune(edited)
    return edited


def prune(fit: FittedTree) -> None:
    """Remove the latents that lead to no column, in place."""
    while dead_ends := [n for n, columns in fit.columns.items() if not columns and len(fit.joints[n]) < 2]:
        for latent in dead_ends:
            fit.remove(latent)
