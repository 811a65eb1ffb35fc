"""Each row's jointly most probable classes, with its gaps summed out. `Distribution.complete` maximises over both."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..engine.messages import MessagePass, exponentiate
from ..engine.observations import Observations
from ..engine.tree import Tree
from ..support.arrays import MISSING, Codes, Floats, Ints
from .distribution import Chunk, Distribution

_ROWS_PER_PASS = 10_000


class Paths(NamedTuple):
    classes: Codes  # (row, latent), with gaps in an impossible row
    probabilities: Floats  # of each row's path, given its answers


def most_probable_classes(
    distribution: Distribution, rows: Observations, latents: Sequence[int], weights: Floats | None = None
) -> Paths:
    """Return the best path through some `latents`, each of which but the first has its parent among the earlier."""
    classes = np.empty((len(rows), len(latents)), dtype=np.int16)
    probabilities = np.empty(len(rows))
    for chunk in distribution.chunks(rows, weights):
        places = np.arange(len(rows))[chunk.places]
        for first in range(0, len(places), _ROWS_PER_PASS):
            some = slice(first, first + _ROWS_PER_PASS)
            classes[places[some]], probabilities[places[some]] = _viterbi(distribution.tree, chunk, some, latents)
    is_impossible = np.isneginf(distribution.log_likelihoods(rows, weights))
    classes[is_impossible] = MISSING
    probabilities[is_impossible] = np.nan
    return Paths(classes, probabilities)


def _viterbi(tree: Tree, chunk: Chunk, some: slice, latents: Sequence[int]) -> tuple[Ints, Floats]:
    """Given a row's answers, its classes are still a Markov chain, whose steps the upward pass gives."""
    codes = chunk.rows.codes[:, some]
    evidence = {node: exponentiate(logs[:, some])[0] for node, logs in chunk.potentials.items()}
    passed = MessagePass(tree, chunk.tables, codes, {}, evidence)
    rows = np.arange(codes.shape[1])
    first, *later = latents
    best = {node: np.ones((tree.card[node], len(rows))) for node in latents}  # the best path below, given each state
    choices = {}
    for node in reversed(later):
        steps = tree.table(chunk.tables, node)[:, :, None] * passed.beliefs[node]
        steps *= best[node] / np.maximum(steps.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        choices[node] = steps.argmax(axis=1)
        best[tree.parent[node]] *= steps.max(axis=1)
    starts = passed.posterior(first) * best[first]
    path = {first: starts.argmax(axis=0)}
    for node in later:
        path[node] = choices[node][path[tree.parent[node]], rows]
    return np.column_stack(list(path.values())), starts.max(axis=0)
