"""How far apart two trees are, whatever their latents are called and wherever their roots are."""

from collections.abc import Hashable, Sequence

from pgmpy.base import DAG

from ..conditions import check_hlc
from ..core.pgmpy_io import read_parents
from ..core.schema import Schema
from ..data.columns import Labels
from ..engine.tree import Tree
from ..support.wording import listing


def robinson_foulds(one: DAG, other: DAG, normalize: bool = False) -> float:
    """The number of ways to cut the leaves in two by an edge that only one of the trees has (Robinson and Foulds 1981).

    It is 0 for the same shape; numbers of states play no part.

    Parameters
    ----------
    one, other
        HLC models over the same leaves, fitted or not.
    normalize
        Divide by the number of cuts in both trees together, which gives a distance from 0 to 1.

    Returns
    -------
    float
        The distance, a whole number unless it is normalised.

    Examples
    --------
    >>> from pgm_hlc import HLCModel
    >>> flat = HLCModel.latent_class(list("abcd"), 2)
    >>> robinson_foulds(flat, HLCModel([("X", "a"), ("X", "b"), ("X", "Y"), ("Y", "c"), ("Y", "d")]))
    1
    """
    leaves = []
    for tree, subject in ((one, "The first tree"), (other, "The second tree")):
        check_hlc(tree, subject)
        leaves.append({node for node, n_children in tree.out_degree if not n_children})
    if unmatched := leaves[0] ^ leaves[1]:
        raise ValueError(f"The trees must have the same leaves, but only one has {listing(unmatched)}.")
    number = {leaf: place for place, leaf in enumerate(leaves[0])}
    first, second = (_telling_splits(tree, number) for tree in (one, other))
    distance = len(first ^ second)
    return distance / max(len(first) + len(second), 1) if normalize else distance


def splits_of(tree: Tree, columns: Sequence[int]) -> dict[int, int]:
    """How the edge above each node but the root cuts the columns in two: as the bits of the side without the last.

    `columns` holds each node's number among the columns, or a negative number for a latent.
    """
    below = [1 << column if column >= 0 else 0 for column in columns]
    for node in range(len(tree) - 1, 0, -1):
        below[tree.parent[node]] |= below[node]
    return {node: min(side, below[0] ^ side) for node, side in enumerate(below) if node}


def _telling_splits(network: DAG, number: dict[Hashable, int]) -> set[int]:
    """Every tree can cut off a single leaf."""
    schema = Schema(read_parents(network), dict.fromkeys(network, Labels([None])), network.latents)
    splits = splits_of(schema.tree, [number.get(node, -1) for node in schema.nodes])
    return {side for side in splits.values() if 1 < side.bit_count() < len(number) - 1}
