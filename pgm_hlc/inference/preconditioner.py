"""A sparse approximation to the inverse information of a tree with many latents.

Given a row, latents that are far apart are nearly independent, so the information between their tables is nearly 0.
One product with the information then yields the columns of many far-apart coordinates at once.
"""

from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ..engine.tree import NO_PARENT, Tree
from ..support.arrays import Floats, Ints
from .information import Information

_MOST_NEARBY = 1000  # coordinates within reach of a latent. It takes about as many products.
_MOST_REACH = 4  # in edges
_PRODUCTS_PER_BATCH = 128


def approximate_root(information: Information) -> sparse.csr_array:
    """R such that R R' is near the inverse of the whitened information. It is the identity if no tables are far apart.

    This is a factorised sparse approximate inverse: each latent's columns come from the information among the
    coordinates of that latent and of those before it that are within reach.
    """
    chart = information.chart
    tree = information.chart.tree
    identity = sparse.csr_array(sparse.eye_array(len(chart)))
    if len(chart.free) < len(chart):
        return identity
    owners, adjacency = _inner_nodes(tree)
    owner_of = owners[chart.specification.node_of_parameter[chart.free]]
    # (inner node, coordinate): those of its own table and of its leaves'
    owned = sparse.csr_array((np.ones(len(chart)), (owner_of, np.arange(len(chart)))), (adjacency.shape[0], len(chart)))
    near = _within_reach(adjacency, owned.sum(axis=1))
    if near is None:
        return identity
    own = _columns_by_row(owned)
    colours = _colour(own, _columns_by_row(near @ near), len(chart))
    products = np.empty((colours.max() + 1, len(chart)))
    for first in range(0, len(products), _PRODUCTS_PER_BATCH):
        batch = np.arange(len(products))[first : first + _PRODUCTS_PER_BATCH]
        products[batch] = information.whitened_times(np.equal.outer(colours, batch).astype(np.float64)).T
    columns = []
    for node, others in enumerate(_columns_by_row(near)):
        if size := len(own[node]):
            window = np.concatenate([own[other] for other in others if other <= node])
            block = _last_columns_of_root(products[np.ix_(colours[window], window)], size)
            layout = block.T.ravel(), np.tile(window, size).astype(np.int32), np.arange(size + 1) * len(window)
            columns.append(sparse.csr_array(layout, (size, len(chart))))
    return sparse.csr_array(sparse.vstack(columns).T)


def _inner_nodes(tree: Tree) -> tuple[Ints, sparse.csr_array]:
    """Each node's number among the inner nodes, or for a leaf its parent's, and which of them are equal or adjacent.

    They are numbered breadth first. The earlier ones within reach of a node are then within reach of each other.
    """
    order = np.flatnonzero(tree.parent == NO_PARENT).tolist()
    for node in order:
        order.extend(child for child in tree.children[node] if not tree.is_leaf[child])
    numbers = np.empty(len(tree), dtype=np.int64)
    numbers[order] = np.arange(len(order))
    numbers[tree.is_leaf] = numbers[tree.parent[tree.is_leaf]]
    above = np.where(tree.parent == NO_PARENT, numbers, numbers[tree.parent])[order]
    edges = sparse.csr_array((np.ones(len(order)), (numbers[order], above)), (len(order), len(order)))
    return numbers, sparse.csr_array(edges + edges.T + sparse.eye_array(len(order)))


def _within_reach(adjacency: sparse.csr_array, sizes: Floats) -> sparse.csr_array | None:
    """The pairs of nodes within the longest affordable reach, if there is one."""
    near = None
    wider = adjacency
    for _ in range(_MOST_REACH):
        if ((wider > 0) @ np.maximum(sizes, 1)).max() > _MOST_NEARBY:
            break
        near = wider
        wider = wider @ adjacency
    return near


def _columns_by_row(matrix: sparse.csr_array) -> list[Ints]:
    return [np.sort(matrix.indices[start:end]).astype(np.int64) for start, end in pairwise(matrix.indptr)]


def _colour(own: list[Ints], rivals: list[Ints], n_coordinates: int) -> Ints:
    """Greedily, a colour for each coordinate that no other of its node, or of that node's rivals, has."""
    colours = np.full(n_coordinates, -1)
    for coordinates, others in zip(own, rivals, strict=True):
        taken = colours[np.concatenate([own[other] for other in others])]
        colours[coordinates] = np.setdiff1d(np.arange(len(taken)), taken)[: len(coordinates)]
    return colours


def _last_columns_of_root(matrix: Floats, n_columns: int) -> Floats:
    """Those of the inverse Cholesky factor or, if the matrix has none, of the identity."""
    last = np.eye(len(matrix), n_columns, n_columns - len(matrix))
    factor, has_failed = lapack.dpotrf((matrix + matrix.T) / 2)
    return last if has_failed else np.asarray(lapack.dtrtrs(factor, last)[0])
