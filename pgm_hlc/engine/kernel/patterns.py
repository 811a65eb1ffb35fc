"""The distinct patterns below each node, and the steps that compute a message for each.

A message depends only on the data below it, so it is computed once per pattern, however many rows share it. A
*pattern* is one combination of the answers and gaps below a node. A *bundle* is the product of some siblings' messages,
which is also computed once per pattern, and then stands in for them as one input of their parent.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from ...support.arrays import MISSING, Codes, Floats, Ints
from .. import cost
from ..tree import NO_PARENT, Tree
from .jit import compiled

Patterns = NDArray[np.int32]

# With entries of at least 1e-12, a product over this many leaves cannot underflow.
SAFE_LEAVES = 20
# A bundle with more patterns than this no longer fits in the processor's cache, and costs more than it saves.
_MOST_BUNDLE_PATTERNS = 600
_ROWS_PER_BUNDLE_PATTERN = 3
_NO_ROWS = np.empty(0, dtype=np.int32)


class Kind(IntEnum):
    LEAF = 0  # the message is a column of the node's table
    EVIDENCE = 1  # the message is given
    POTENTIALS = 2  # the caller writes a message for each row and lane, and reads back its mass
    BUNDLE = 3  # the product of the inputs
    INNER = 4  # the product of the inputs, passed through the node's table
    ROOT = 5  # like INNER, but each row is a pattern, and its message is the row's likelihood


@dataclass(slots=True, eq=False)
class MessageStep:
    """One message, to be computed for each distinct pattern of the data below it."""

    kind: Kind
    node: int  # whose table it uses, if it uses one
    n_states: int  # of the message, which are those of the node that receives it
    n_patterns: int
    pattern_of_row: Patterns  # (row,); emptied to save memory once the step is another's input
    n_leaves: int  # below it, counting evidence as a leaf
    inputs: list["MessageStep"] = field(default_factory=list)  # whose messages it multiplies
    input_patterns: Patterns | None = None  # (input, pattern): the pattern of each input that makes up each of its own
    messages: Floats | None = None  # (pattern, state), for evidence

    @property
    def cost(self) -> int:
        if not self.inputs:
            return 0
        parent_card = None if self.kind == Kind.BUNDLE else self.n_states
        return cost.of_step(self.n_patterns, len(self.inputs), self.inputs[0].n_states, parent_card)


def distinct_rows(codes: Codes, cards: Ints) -> tuple[Ints, Ints]:
    """An example of each distinct row, and which each row is. They are sorted, so the rows' order changes no result."""
    key = np.zeros(codes.shape[1], dtype=np.int64)
    n_keys = 1
    for column, card in zip(codes, cards.tolist(), strict=True):
        if n_keys * (card + 1) >= 2**62:
            key = np.unique(key, return_inverse=True)[1]
            n_keys = len(key)
        key *= card + 1
        key += column - MISSING
        n_keys *= card + 1
    keys, distinct_of_row = np.unique(key, return_inverse=True)
    example = np.empty(len(keys), dtype=np.int64)
    example[distinct_of_row] = np.arange(len(key))
    return example, distinct_of_row


def find_steps(tree: Tree, codes: Codes, with_potentials: Collection[int] = (), group: int = 0) -> list[MessageStep]:
    """The root step of each of a group's trees, for a block of rows."""
    tree = tree.single
    first_node = group * len(tree)
    n_rows = codes.shape[1]
    leaf_patterns = (codes - MISSING).astype(np.int32)
    cards = tree.card.tolist()
    parent_cards = tree.parent_card.tolist()
    columns = tree.column.tolist()
    steps: dict[int, MessageStep] = {}
    for node in reversed(range(len(tree))):
        card = cards[node]
        is_root = tree.parent[node] == NO_PARENT
        inputs = [steps.pop(child) for child in tree.children[node]]
        if node in with_potentials:
            inputs.append(
                MessageStep(Kind.POTENTIALS, node, card, n_rows, np.arange(n_rows, dtype=np.int32), n_leaves=1)
            )
        if columns[node] >= 0:
            pattern_of_row = leaf_patterns[columns[node]]
            if not inputs and not is_root:
                steps[node] = MessageStep(
                    Kind.LEAF, first_node + node, parent_cards[node], card + 1, pattern_of_row, n_leaves=1
                )
                continue
            inputs.append(_evidence(node, np.vstack([np.ones(card), np.eye(card)]), pattern_of_row))
        elif not inputs:
            inputs.append(_evidence(node, np.ones((1, card)), np.zeros(n_rows, dtype=np.int32)))
        inputs = _bundle(inputs, min(_MOST_BUNDLE_PATTERNS, n_rows // _ROWS_PER_BUNDLE_PATTERN))
        steps[node] = _combine(Kind.ROOT if is_root else Kind.INNER, first_node + node, parent_cards[node], inputs)
        _forget_rows(inputs)
    return list(steps.values())


def _evidence(node: int, messages: Floats, pattern_of_row: Patterns) -> MessageStep:
    return MessageStep(
        Kind.EVIDENCE, node, messages.shape[1], len(messages), pattern_of_row, n_leaves=1, messages=messages
    )


def _combine(kind: Kind, node: int, n_states: int, inputs: list[MessageStep]) -> MessageStep:
    by_row = np.array([step.pattern_of_row for step in inputs])
    if kind == Kind.ROOT:
        pattern_of_row = np.arange(by_row.shape[1], dtype=np.int32)
        by_pattern = by_row
    else:
        pattern_of_row, examples = np.empty((2, by_row.shape[1]), dtype=np.int32)
        table = np.zeros(2 << by_row.shape[1].bit_length(), dtype=np.int32)
        by_pattern = by_row.take(examples[: _number_patterns(by_row, table, pattern_of_row, examples)], axis=1)
    n_leaves = sum(step.n_leaves for step in inputs)
    return MessageStep(kind, node, n_states, by_pattern.shape[1], pattern_of_row, n_leaves, inputs, by_pattern)


def _forget_rows(used: list[MessageStep]) -> None:
    for step in used:
        step.pattern_of_row = _NO_ROWS


def _bundle(inputs: list[MessageStep], most_patterns: int) -> list[MessageStep]:
    """Merge siblings in pairs, and then the pairs, while their joint patterns stay few.

    Three or fewer are left alone: a bundle of two would have nearly as many patterns as their parent, and save little.
    """
    done = [step for step in inputs if step.n_patterns >= most_patterns]
    growing = [step for step in inputs if step.n_patterns < most_patterns]
    while len(growing) > 1 and len(done) + len(growing) > 3:
        growing.sort(key=lambda step: step.n_patterns, reverse=True)
        merged = []
        while len(growing) > 1:
            pair = [growing.pop(), growing.pop()]
            bundle = _combine(Kind.BUNDLE, pair[0].node, pair[0].n_states, pair)
            if bundle.n_patterns <= most_patterns and bundle.n_leaves <= SAFE_LEAVES:
                merged.append(bundle)
                _forget_rows(pair)
            else:
                done.append(pair[1])
                merged.append(pair[0])
        growing += merged
    return done + growing


@compiled
def _number_patterns(by_row: Patterns, table: Patterns, pattern_of_row: Patterns, examples: Patterns) -> int:
    """Number the distinct columns of the (input, row) `by_row` as they first appear, and return their count.

    It fills `pattern_of_row`, and `examples` with each pattern's first row. `table` is an empty hash table, whose size
    is a power of two.
    """
    n_inputs, n_rows = by_row.shape
    mask = len(table) - 1
    n_patterns = 0
    for row in range(n_rows):
        key = 0
        for place in range(n_inputs):
            key = (key + by_row[place, row]) * 0x2545F4914F6CDD1D
        slot = (key >> 40) & mask
        while table[slot]:
            example = examples[table[slot] - 1]
            difference = 0
            for place in range(n_inputs):
                difference |= by_row[place, row] ^ by_row[place, example]
            if not difference:
                break
            slot = (slot + 1) & mask
        else:
            examples[n_patterns] = row
            n_patterns += 1
            table[slot] = n_patterns
        pattern_of_row[row] = table[slot] - 1
    return n_patterns
