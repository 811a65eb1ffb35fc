"""Where the E-step finds everything in memory, for one number of lanes.

Places and sizes count float64s. A message or a distribution is its states in order, each with its lanes, and padded
with zeros to whole vectors.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...support.arrays import Bools, Floats, Ints, offsets
from ..tree import Tree
from .patterns import SAFE_LEAVES, Kind, MessageStep, Patterns
from .vectors import PACK, Lanes, vector_width


class PlacedStep(NamedTuple):
    """A `MessageStep` as integers: a row of `Plan.steps`. `shapes` relies on the order of the first six fields."""

    kind: int  # a `Kind`
    n_inputs: int
    card: int  # states in an input's message, which are the node's own
    parent_card: int  # states in the step's own message
    size: int  # of an input's message, with its lanes and padding
    parent_size: int  # of the step's own message, likewise
    n_patterns: int  # padded to whole packs, unless the step has no inputs
    may_underflow: int  # 1 if the product of the inputs spans enough leaves to need a check
    table_at: int  # its (parent state, state) table in `Workspace.tables`; for evidence, its place in `Plan.evidence`
    transposed_at: int  # its (state, parent state) table in `Workspace.tables`
    sources_at: int  # its part of `Plan.sources`
    inputs_at: int  # its inputs' messages in `Workspace.messages`, one input after the other
    input_mass_at: int  # its inputs' mass in `Workspace.mass`, laid out like their messages
    inputs_size: int  # of all its inputs' messages, and so also of their mass
    message_at: int  # its own (pattern, parent state) messages; for a root, the number of its block's first row
    mass_at: int  # its own (pattern, parent state) mass


class Packing(NamedTuple):
    """Where the tables go in `Workspace.tables`. A leaf needs only its transposed table, other nodes both."""

    table_at: Ints  # (node + 1,): its (parent state, state) table, and lastly the total size
    transposed_at: Ints  # (node,): its (state, parent state) table
    entry_at: Ints  # (entry,): its first lane in the former, or for a leaf in the latter
    transposed_entry_at: Ints  # (entry,): its first lane in the latter
    in_leaf: Bools  # (entry,): whether it belongs to a leaf's table


class Plan(NamedTuple):
    """The steps for some blocks of rows. Each block's steps come children first, and end with its root."""

    steps: Ints  # (step, field of `PlacedStep`)
    sources: Patterns  # per step, (pack, input, pattern in the pack): the input's message, counted from `inputs_at`
    evidence: Floats  # per evidence step, (pattern, state, lane): its messages
    entry_at: Ints  # as in `Packing`
    transposed_entry_at: Ints  # as in `Packing`
    in_leaf: Bools  # as in `Packing`
    lanes: Lanes  # a zero per lane, so that their number is part of the plan's type


class Workspace(NamedTuple):
    """One thread's memory. All arrays are flat, and `e_step` defines beliefs, ratios and mass."""

    beliefs: Floats  # a pack per vector of states, for the patterns at hand
    ratios: Floats  # a pack per vector of parent states, for the same patterns
    messages: Floats  # per step, (pattern, parent state, lane)
    mass: Floats  # the same for the inputs of the steps between the root and the current one; zero between uses
    tables: Floats  # the current models' tables, as `Packing` lays them out
    sums: Floats  # laid out like `tables`: a leaf's expected counts, or an inner node's divided by its table
    scratch: Floats  # two packs per vector of states, for rescaling and for adding up
    weights_at: Ints  # (lane,): where its model's row weights start in the flattened weights


def pack_tables(tree: Tree, n_lanes: int) -> Packing:
    size = padded_size(tree.card, n_lanes)
    parent_size = padded_size(tree.parent_card, n_lanes)
    is_leaf = tree.is_leaf
    table_size = np.where(is_leaf, 0, tree.parent_card * size)
    table_at = tree.for_sharers(offsets((table_size + tree.card * parent_size) * tree.owns_table))
    transposed_at = table_at[:-1] + table_size
    node = tree.node_of_entry
    parent_state, state = np.divmod(tree.entries - tree.table_at[node], tree.card[node])
    by_parent = table_at[node] + parent_state * size[node] + state * n_lanes
    by_state = transposed_at[node] + state * parent_size[node] + parent_state * n_lanes
    return Packing(table_at, transposed_at, np.where(is_leaf[node], by_state, by_parent), by_state, is_leaf[node])


def make_plan(blocks: Sequence[tuple[int, MessageStep]], packing: Packing, n_lanes: int) -> Plan:
    """Lay out blocks, each given as its first row and its root step."""
    records = list[tuple[int, ...]]()
    sources = []
    evidence = [np.empty(0)]
    sources_at = evidence_at = 0
    with_potentials: list[tuple[int, int, int]] = []  # node, step and size
    table_at = packing.table_at.tolist()
    transposed_at = packing.transposed_at.tolist()
    for first_row, root in blocks:
        for step, starts, places in reversed(list(_place(root, first_row, n_lanes))):
            card = step.inputs[0].n_states if step.inputs else 0
            size = padded_size(card, n_lanes)
            parent_size = padded_size(step.n_states, n_lanes)
            shape = (step.kind, len(step.inputs), card, step.n_states, size, parent_size)
            work = (_n_places(step), step.n_leaves > SAFE_LEAVES)
            own_at = table_at[step.node] if step.messages is None else evidence_at
            if step.kind == Kind.POTENTIALS:
                with_potentials.append((step.node, len(records), step.n_patterns * parent_size))
            records.append((*shape, *work, own_at, transposed_at[step.node], sources_at, *places))
            if step.input_patterns is not None:
                sources.append(_by_pack(step.input_patterns * size + np.array(starts, dtype=np.int32)[:, None]))
                sources_at += len(sources[-1])
            if step.messages is not None:
                evidence.append(_in_lanes(step.messages, n_lanes))
                evidence_at += len(evidence[-1])
    steps = np.array(records)
    for _, place, size in sorted(with_potentials):  # Their room follows the evidence, and the caller provides it.
        steps[place, PlacedStep._fields.index("table_at")] = evidence_at
        evidence_at = evidence_at + size
    return Plan(steps, np.concatenate(sources), np.concatenate(evidence), *packing[2:], (0,) * n_lanes)


def make_workspace(plans: Sequence[Plan], packing: Packing) -> Workspace:
    steps: Any = PlacedStep(*np.concatenate([plan.steps for plan in plans]).T)
    packs_size = PACK * max(steps.size.max(), steps.parent_size.max())
    return Workspace(
        messages=_aligned((steps.inputs_at + steps.inputs_size).max()),
        mass=_aligned((steps.input_mass_at + steps.inputs_size).max()),
        tables=_aligned(packing.table_at[-1]),
        sums=_aligned(packing.table_at[-1]),
        beliefs=_aligned(packs_size),
        ratios=_aligned(packs_size),
        scratch=_aligned(2 * packs_size),
        weights_at=np.zeros(len(plans[0].lanes), dtype=np.int64),
    )


def _place(root: MessageStep, first_row: int, n_lanes: int) -> Iterator[tuple[MessageStep, list[int], tuple[int, ...]]]:
    """Each step depth first, with where its inputs start among themselves, and the last five fields of its record.

    Mass is needed only along the path from the root to the current step. So its memory is reused like a stack, and
    stays in the processor's cache.
    """
    inputs_at = 0
    pending = [(root, first_row, 0, 0)]
    while pending:
        step, message_at, mass_at, input_mass_at = pending.pop()
        starts = []
        inputs_size = 0
        for source in step.inputs:
            starts.append(inputs_size)
            inputs_size += _n_places(source) * padded_size(source.n_states, n_lanes)
        yield step, starts, (inputs_at, input_mass_at, inputs_size, message_at, mass_at)
        for source, start in zip(step.inputs, starts, strict=True):
            pending.append((source, inputs_at + start, input_mass_at + start, input_mass_at + inputs_size))
        inputs_at += inputs_size


def _n_places(step: MessageStep) -> int:
    return step.n_patterns if step.kind < Kind.BUNDLE else -(-step.n_patterns // PACK) * PACK


def padded_size(n_states: Any, n_lanes: int) -> Any:
    width = vector_width(n_lanes)
    return -(-n_states * n_lanes // width) * width


def _by_pack(places: Patterns) -> Patterns:
    """Reorder (input, pattern) to (pack, input, pattern). Copies fill the last pack; no mass ever reaches them."""
    n_inputs, n_patterns = places.shape
    if n_patterns % PACK:
        places = places.take(np.arange(n_patterns + -n_patterns % PACK), axis=1, mode="clip")
    return places.reshape(n_inputs, -1, PACK).swapaxes(0, 1).ravel()


def _in_lanes(messages: Floats, n_lanes: int) -> Floats:
    n_patterns, n_states = messages.shape
    padded = np.zeros((n_patterns, padded_size(n_states, n_lanes)))
    padded[:, : n_states * n_lanes] = messages.repeat(n_lanes, axis=1)
    return padded.ravel()


def _aligned(size: int) -> Floats:
    """Zeros that start on a cache line."""
    buffer = np.zeros(size + 8)
    return buffer[-buffer.ctypes.data // 8 % 8 :][:size]
