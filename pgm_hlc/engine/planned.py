"""Rows that are planned for the compiled E-step: tables go in, and expected counts come out."""

import threading
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..support.arrays import Codes, Floats, Ints
from ..support.workers import Workers
from . import cost
from .kernel.e_step import e_step
from .kernel.patterns import MessageStep, find_steps
from .kernel.plan import Packing, Plan, Workspace, make_plan, make_workspace, pack_tables, padded_size
from .kernel.potentials import load_potentials, unload_mass
from .kernel.vectors import MANY_LANES, PACK, WIDTH
from .tree import NO_PARENT, Tree

# Rows are planned in batches, which bounds a thread's memory. Each batch computes the common patterns again, so batches
# are as large as these limits allow.
_BATCH_ROWS = (256, 32_768)  # the fewest and the most
_BATCH_MESSAGE_STATES = 300_000  # rows × the states of the messages that have about a pattern per row
_BATCH_INPUT_STATES = 12_000_000  # rows × the states of all messages
_FEW_PATTERNS = 500  # A node with fewer possible patterns needs no more memory for more rows.

ByNode = Mapping[int, Floats]  # for some nodes of one group's forest, a (model, state, row) array


class RowBatch(NamedTuple):
    """Neighbouring rows of one group, which are planned together."""

    group: int
    rows: slice
    first_weight: int = 0  # where its weights start among those that its plan is given


class Expectation(NamedTuple):
    """The result of an E-step for a batch of models."""

    statistics: Floats  # (model, statistic): the tables' expected counts, and after them any sums of other families
    log_likelihoods: Floats  # (model,)


class PlannedRows:
    """A plan for each of some lists of batches, for any number of lanes, and each thread's workspace for them."""

    def __init__(
        self,
        tree: Tree,
        codes: Codes,
        batches_by_plan: Sequence[Sequence[RowBatch]],
        workers: Workers,
        with_potentials: Collection[int] = (),
    ) -> None:
        def find_roots(batches: Sequence[RowBatch]) -> list[tuple[int, MessageStep]]:
            workers.report()
            return [
                (batch.first_weight, root)
                for batch in batches
                for root in find_steps(tree, codes[:, batch.rows], with_potentials, batch.group)
            ]

        self.tree = tree
        self._with_potentials = sorted(with_potentials)
        self._roots = workers.map(find_roots, batches_by_plan)
        self._plans: dict[int, tuple[list[Plan], Packing]] = {}
        self._thread = threading.local()

        steps = [root for roots in self._roots for _, root in roots]
        for step in steps:
            steps.extend(step.inputs)
        self.cost = cost.of_pass(tree, sum(step.cost for step in steps))
        # A single model fills a vector with several of its states. A lane per model is faster only for more than this.
        self.lanes_pay_above = int(tree.parent_card.sum() / np.ceil(tree.parent_card / WIDTH).sum())

    def __len__(self) -> int:
        return len(self._roots)

    def n_lanes_for(self, n_models: int) -> int:
        return MANY_LANES if min(n_models, MANY_LANES) > self.lanes_pay_above else 1

    def layout(self, n_lanes: int) -> tuple[Sequence[Plan], Workspace]:
        """The plans, and this thread's workspace for them."""
        if n_lanes not in self._plans:
            packing = pack_tables(self.tree, n_lanes)
            self._plans[n_lanes] = [make_plan(roots, packing, n_lanes) for roots in self._roots], packing
        plans, packing = self._plans[n_lanes]
        workspaces = self._thread.__dict__
        name = f"lanes_{n_lanes}"
        if name not in workspaces:
            workspaces[name] = make_workspace(plans, packing)
        return plans, workspaces[name]

    def expect(self, plan: int, tables: Floats, padded_weights: Floats) -> Expectation:
        """The weights are (model, row), or have one row for all models. Zeros fill each batch's last pack."""
        models = np.arange(len(tables))
        plans, workspace = self.layout(self.n_lanes_for(len(tables)))
        found = Expectation(np.empty_like(tables), np.empty(len(tables)))
        e_step(plans[plan], workspace, tables, models, padded_weights, models, *found)
        return found

    def expect_with_potentials(
        self, plan: int, tables: Floats, logs: ByNode, weights: Floats
    ) -> tuple[Expectation, ByNode]:
        """For a plan of one batch, whose rows bring the logarithms of their potentials.

        Also returns those nodes' mass: each row's weight times the posterior of each state.
        """
        n_models = len(tables)
        n_rows = weights.shape[1]
        n_lanes = self.n_lanes_for(n_models)
        plans, workspace = self.layout(n_lanes)
        with_room, potentials = self._make_room(plans[plan], n_rows, n_lanes)

        models = np.arange(n_models)
        tables = np.ascontiguousarray(tables)
        padded_weights = np.zeros((len(weights), n_rows + PACK))
        padded_weights[:, :n_rows] = weights
        counts = np.empty_like(tables)
        log_likelihoods = np.empty(n_models)
        log_scales = np.zeros((n_models, n_rows))
        mass = {node: np.empty(logs[node].shape) for node in potentials}
        for start in range(0, n_models, n_lanes):
            lanes = slice(start, start + n_lanes)
            for node, own in potentials.items():
                load_potentials(logs[node][lanes], n_lanes, own, log_scales[lanes])
            e_step(with_room, workspace, tables, models[lanes], padded_weights, models, counts, log_likelihoods)
            for node, own in potentials.items():
                unload_mass(own, n_lanes, mass[node][lanes])
        return Expectation(counts, log_likelihoods + np.vecdot(log_scales, weights)), mass

    def _make_room(self, plan: Plan, n_rows: int, n_lanes: int) -> tuple[Plan, dict[int, Floats]]:
        """The plan with memory for the potentials after its evidence, and each node's (row, state and lane) part."""
        sizes = [padded_size(int(self.tree.card[node]), n_lanes) for node in self._with_potentials]
        first = len(plan.evidence)
        room = np.zeros(first + n_rows * sum(sizes))
        room[:first] = plan.evidence
        potentials = {}
        for node, size in zip(self._with_potentials, sizes, strict=True):
            potentials[node] = room[first : first + n_rows * size].reshape(n_rows, size)
            first += n_rows * size
        return plan._replace(evidence=room), potentials


def split_rows(n_rows: int, most: int, groups: Ints | None = None) -> list[RowBatch]:
    """Batches of at most so many rows, which are sorted by group. All but a group's last are whole packs."""
    present, starts = ([0], [0]) if groups is None else (each.tolist() for each in np.unique(groups, return_index=True))
    batches = []
    for group, (start, end) in zip(present, pairwise([*starts, n_rows]), strict=True):
        n_batches = -(-(end - start) // most)
        n_batches += n_batches % 2 if n_batches > 1 else 0  # so that two threads get equal shares
        size = -(-(end - start) // (PACK * n_batches)) * PACK
        batches += [RowBatch(group, slice(first, min(first + size, end))) for first in range(start, end, size)]
    return batches


def rows_per_batch(tree: Tree) -> int:
    """As many as the limits on memory allow. It depends on the tree alone, so the threads cannot change a result."""
    n_patterns = np.where(tree.observed, tree.card + 1, 1).tolist()
    message_states = 1
    for node in reversed(np.flatnonzero(tree.parent != NO_PARENT).tolist()):
        parent = tree.parent[node]
        n_patterns[parent] = min(n_patterns[parent] * n_patterns[node], _FEW_PATTERNS)
        if n_patterns[node] >= _FEW_PATTERNS and tree.children[node]:
            message_states += tree.card[parent]
    n_rows = min(_BATCH_MESSAGE_STATES // message_states, _BATCH_INPUT_STATES // tree.parent_card.sum())
    return int(np.clip(n_rows, *_BATCH_ROWS))


def total_of(parts: Sequence[Expectation]) -> Expectation:
    """Summing in a fixed order keeps the result independent of who computed each part."""
    total = Expectation(parts[0].statistics.copy(), parts[0].log_likelihoods.copy())
    for part in parts[1:]:
        total.statistics[:] += part.statistics
        total.log_likelihoods[:] += part.log_likelihoods
    return total
