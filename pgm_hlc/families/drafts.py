"""Rough models, which the starts and the moves of a search can edit freely.

A *draft* lists all tables of the tree, and then the coefficients that no table determines. Its distributions need not
sum to 1, and its tables need not be of their family. So one move serves every family, and `Drafts.nearest` then finds
the theta to climb from. For a tree of free tables a draft is theta itself.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.spatial.distance import cdist

from ..engine.tree import FLOOR
from ..support.arrays import Floats, Ints
from .family import NO_STATE
from .specification import NOT_A_CLASS, Specification


class Drafts:
    """The layout of one specification's drafts."""

    def __init__(self, specification: Specification) -> None:
        self.specification = specification
        self.tree = tree = specification.tree
        first = specification.n_probabilities
        n_coefficients = specification.size - first

        in_table = np.zeros(n_coefficients, dtype=bool)
        centres, spreads = np.zeros((2, n_coefficients))
        # For each coefficient: the parent and the node whose states it describes, and those states.
        self._described, self._states = np.full((2, 2, n_coefficients), NO_STATE)
        for block in specification.parametric:
            places = block.coefficients - first
            in_table[places] = block.family.in_table(block.shape)
            centres[places], spreads[places] = block.family.start()
            parent_states, states = block.family.by_state(block.shape)
            groups = (block.group or 0) + np.maximum(parent_states, 0) // block.shape[0]
            nodes = block.members[0][0] + groups * len(specification.nodes)
            self._described[:, places] = tree.parent[nodes], nodes
            self._states[0, places] = np.where(parent_states == NO_STATE, NO_STATE, parent_states % block.shape[0])
            self._states[1, places] = states
        self._described[self._states == NO_STATE] = NOT_A_CLASS

        self._is_kept = ~in_table
        self._kept = first + np.flatnonzero(self._is_kept)  # the places in theta of a draft's coefficients
        self._centres = centres[self._is_kept]
        self._spreads = spreads[self._is_kept] * np.sqrt(tree.start_spread[specification.node_of_parameter[self._kept]])
        self.node_of_entry = np.append(tree.node_of_entry, specification.node_of_parameter[self._kept])
        self.is_probability = np.arange(len(self.node_of_entry)) < tree.n_entries
        self._place_in_theta = np.full(len(self.node_of_entry), -1)  # of the free tables' entries
        self._place_in_theta[specification.table_entries] = np.arange(first)
        self._are_thetas = bool(specification.has_table.all()) and not specification.parametric
        self._by_state: dict[int, tuple[Ints, Ints]] = {}
        self._theta_by_state: dict[int, list[Ints]] = {}

    def of(self, theta: Floats) -> Floats:
        """New drafts of some models."""
        if self._are_thetas:
            return theta.copy()
        return np.concatenate([self.specification.tables(theta), theta[..., self._kept]], axis=-1)

    def nearest(self, drafts: Floats) -> Floats:
        """The thetas to climb from. Their free tables are as the drafts have them, since `climb` normalises those."""
        if self._are_thetas:
            return drafts
        theta = np.zeros((*drafts.shape[:-1], self.specification.size))
        theta[..., self._kept] = drafts[..., self.tree.n_entries :]
        return self.specification.with_tables(theta, drafts[..., : self.tree.n_entries])

    def random(self, rng: np.random.Generator, n_drafts: int) -> Floats:
        tables = self.tree.random_tables(rng, n_drafts)
        if not len(self._kept):
            return tables
        return np.hstack([tables, rng.normal(self._centres, self._spreads, (n_drafts, len(self._kept)))])

    def random_thetas(self, rng: np.random.Generator, n_models: int) -> Floats:
        return self.nearest(self.random(rng, n_models))

    def smoothed(self, theta: Floats, amount: float) -> Floats:
        """The models with a little added to each probability, since EM is slow to leave a zero."""
        return self.nearest(self.of(theta) + amount * self.is_probability)

    def nudged(self, theta: Floats, size: float | Floats, rng: np.random.Generator) -> Floats:
        return self.nearest(self.nudge(self.of(theta), size, rng))

    def nudge(self, drafts: Floats, size: float | Floats, rng: np.random.Generator) -> Floats:
        """Add noise on the scale of `positions`, which moves zeros too."""
        noise = size * rng.standard_normal(drafts.shape)
        return np.where(self.is_probability, (np.sqrt(abs(drafts)) + noise) ** 2, drafts + 2 * noise)

    def normalize(self, drafts: Floats) -> Floats:
        end = self.tree.n_entries
        return np.concatenate([self.tree.normalize(drafts[..., :end]), drafts[..., end:]], axis=-1)

    def floored(self, drafts: Floats) -> Floats:
        return np.where(self.is_probability, np.maximum(drafts, FLOOR), drafts)

    def positions(self, draft: Floats, entries: Ints) -> Floats:
        """Some entries on a scale where distance means difference: a probability's root, and half of a coefficient."""
        values = draft[entries]
        return np.where(self.is_probability[entries], np.sqrt(abs(values)), values / 2)

    def by_state(self, latent: int) -> tuple[Ints, Ints]:
        """Two matrices with a row for each class: the entries that lead to it, and those that follow from it.

        They cover the tied latents too, whose classes move together.
        """
        if latent not in self._by_state:
            self._by_state[latent] = self.by_state_of(self.specification.tied_to(latent))
        return self._by_state[latent]

    def by_state_of(self, latents: list[int]) -> tuple[Ints, Ints]:
        """The same for just these latents."""
        own = np.hstack([table.T for table in self._distinct_tables(latents)])
        children = [child for node in latents for child in self.tree.children[node]]
        below = self._distinct_tables(children) or [own[:, :0]]
        if len(self._kept):
            below.append(self._in_draft(self._coefficients_by_state(latents)))
        return own, np.hstack(below)

    def theta_by_state(self, latent: int) -> list[Ints]:
        """Matrices with a row for each class, of all places in theta that renumbering it must reorder in turn."""
        if latent in self._theta_by_state:
            return self._theta_by_state[latent]
        matrices = []
        for entries in self.by_state(latent):
            places = self._place_in_theta[entries]
            matrices.append(places[:, places[0] >= 0])
        if len(self._is_kept):
            tied = self.specification.tied_to(latent)
            first = self.specification.n_probabilities
            matrices += [first + self._coefficients_by_state(tied, [axis]) for axis in (0, 1)]
        self._theta_by_state[latent] = matrices
        return matrices

    def _coefficients_by_state(self, latents: list[int], axes: Sequence[int] = (0, 1)) -> Ints:
        """(class, coefficient), counted from the first coefficient. Axis 0 is the parent's, and 1 the node's own."""
        is_wanted = np.zeros(len(self.tree) + 1, dtype=bool)  # `NOT_A_CLASS` indexes the last
        is_wanted[latents] = True
        rows, coefficients = np.nonzero(is_wanted[self._described[list(axes)]])
        order = np.argsort(self._states[list(axes)][rows, coefficients], kind="stable")
        return np.asarray(coefficients[order].reshape(self.tree.card[latents[0]], -1))

    def _distinct_tables(self, nodes: list[int]) -> list[Ints]:
        """The entries of the nodes' tables, with a shared one only once."""
        tree = self.tree
        return [tree.table(tree.entries, node) for node in {tree.table_at[node]: node for node in nodes}.values()]

    def _in_draft(self, coefficients: Ints) -> Ints:
        """The places in a draft of those (class, coefficient) coefficients that it has."""
        places = self.tree.n_entries + np.cumsum(self._is_kept) - 1
        return np.asarray(places[coefficients[:, self._is_kept[coefficients[0]]]])

    def merge_costs(self, draft: Floats, latent: int, sizes: Floats) -> Floats:
        """`merge_costs` for a latent, whose profiles are the distributions of all its children."""
        return _ward_distances(self.positions(draft, self.by_state(latent)[1]), sizes)

    def merge_state(self, draft: Floats, latent: int, state: int, into: int, sizes: Floats) -> None:
        """Empty one class into another, in place."""
        own, below = self.by_state(latent)
        draft[own[into]] += draft[own[state]]
        draft[own[state]] = 0
        share = sizes[state] / (sizes[state] + sizes[into] + 1e-12)
        draft[below[into]] += share * (draft[below[state]] - draft[below[into]])

    def split_state(self, draft: Floats, latent: int, state: int, empty: int, rng: np.random.Generator) -> None:
        """Move half of a class to an empty one, in place, and push the two apart."""
        own, below = self.by_state(latent)
        draft[own[empty]] = draft[own[state]] * rng.uniform(0.3, 0.7, own.shape[1])
        draft[own[state]] -= draft[own[empty]]
        push = rng.normal(0, gentle_noise(len(self.tree.children[latent])), below.shape[1])
        values = draft[below[state]]
        is_probability = self.is_probability[below[state]]
        draft[below[empty]] = np.where(is_probability, values * np.exp(push), values + push / 2)
        draft[below[state]] = np.where(is_probability, values / np.exp(push), values - push / 2)


drafts_of = lru_cache(maxsize=16)(Drafts)


def merge_costs(profiles: Floats, sizes: Floats) -> Floats:
    """Roughly what merging each pair of classes would lose for each row: Ward's distance between their profiles."""
    return _ward_distances(np.sqrt(profiles), sizes)


def _ward_distances(positions: Floats, sizes: Floats) -> Floats:
    costs: Floats = (
        cdist(positions, positions, "sqeuclidean") * np.outer(sizes, sizes) / (sizes[:, None] + sizes + 1e-12)
    )
    np.fill_diagonal(costs, np.inf)
    return costs


def gentle_noise(n_tables: int) -> float:
    """Noise on the logarithms of so many tables that parts two equal classes, but locks no row into either."""
    return min(0.5, 2 / math.sqrt(n_tables))
