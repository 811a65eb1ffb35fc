"""A tree of latents in the kernel's terms, and running EM on it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..engine import cost
from ..engine.kernel.tiles import TILE
from ..support.arrays import Floats
from ..support.workers import Workers
from . import kernel
from .kernel import KernelInputs, Pace
from .leaves import TINY_PRIOR, Leaves, Singles, aligned

NO_JITTER = np.empty((0, 0), dtype=np.float32)

_NO_EVIDENCE = np.empty((0, TILE), dtype=np.float32)
# In units of work. With two shards or more, EM is driven from Python, so that it can be stopped and use threads.
_LEAST_SHARD = 6e6
_MOST_SHARDS = 8


class LatentPlace(NamedTuple):
    """Where a latent's statistics are."""

    parent: int | None
    card: int
    features: list[int]  # empty if it has no columns
    table: slice  # (parent state, state)
    leaves: slice  # (state, feature)


class RaceResult(NamedTuple):
    statistics: Floats
    log_likelihood: float
    work: float


class TreeLayout:
    """Latents with their `columns`, joined as `neighbours` says. Some may have (state, row) `evidence`."""

    def __init__(
        self,
        leaves: Leaves,
        cards: Mapping[int, int],
        neighbours: Mapping[int, Sequence[int] | Mapping[int, Floats]],
        columns: Mapping[int, Sequence[int]],
        evidence: Mapping[int, Singles],
    ) -> None:
        self._leaves = leaves
        self.places = dict[int, LatentPlace]()
        records = []
        own_features = list[int]()
        given = []
        at = 0
        evidence_at = 0
        belief_at = 1
        order: list[tuple[int, int | None, int, int]] = [(max(cards, key=lambda n: len(neighbours[n])), None, 1, 0)]
        for latent, parent, parent_card, parent_at in order:
            card = cards[latent]
            first_child = len(order)
            order += [(other, latent, card, belief_at) for other in neighbours[latent] if other != parent]
            features = leaves.features_of(columns[latent]) if columns.get(latent) else []
            sizes = card, parent_card, len(features), first_child, len(order)
            has_evidence = latent in evidence
            records.append((*sizes, at, len(own_features), evidence_at if has_evidence else -1, belief_at, parent_at))
            middle = at + parent_card * card
            end = middle + card * len(features)
            self.places[latent] = LatentPlace(parent, card, features, slice(at, middle), slice(middle, end))
            at = end
            belief_at = belief_at + card + parent_card
            own_features += features
            if has_evidence:
                given.append(evidence[latent])
                evidence_at += card
        self.n_entries = at
        self.pass_cost = cost.of_tiled_pass(leaves.n_tiles * TILE, at, belief_at)
        if leaves.scored:
            self.pass_cost += cost.PER_SCORED_ENTRY * at
        stacked = np.concatenate(given, out=aligned(evidence_at, given[0].shape[1])) if given else _NO_EVIDENCE
        own = np.array(own_features, dtype=np.int64)
        self.inputs = KernelInputs(
            np.array(records), own, stacked, leaves.features, leaves.shapes, leaves.facts, leaves.weights
        )

    def race(
        self, starts: Floats, pace: Pace, workers: Workers, jitters: Singles = NO_JITTER, target: float = -math.inf
    ) -> RaceResult:
        """The best run of EM from (start, entry) statistics, which are overwritten."""
        n_first = pace.first_passes * (len(starts) - 1).bit_length()
        is_long = self.pass_cost > 2 * _LEAST_SHARD
        in_kernel = pace._replace(max_passes=max(n_first, 2)) if is_long else pace
        best = 0
        log_likelihood = -math.inf
        n_passes = 0
        if len(jitters) or len(starts) > 1 or not is_long:
            n_tiles = self._leaves.n_tiles
            best, log_likelihood, n_passes = kernel.race(self.inputs, n_tiles, starts, jitters, in_kernel, target)
            pace = pace._replace(smoothing=TINY_PRIOR)
        if is_long:
            log_likelihood, n_more = self._climb(starts[best], pace, workers, target)
            n_passes += n_more
        workers.report(n_passes)
        return RaceResult(starts[best], log_likelihood, n_passes * self.pass_cost)

    def forget_evidence(self) -> None:
        """Free its memory. Afterwards the layout serves only to read statistics."""
        del self.inputs

    def parameters(self, statistics: Floats, prior: float = TINY_PRIOR) -> Singles:
        parameters = np.empty(self.n_entries, dtype=np.float32)
        kernel.maximize(self.inputs, statistics, statistics, 0.0, prior, parameters)
        return parameters

    def expect(self, parameters: Singles, workers: Workers, tiles: range | None = None) -> tuple[Floats, float]:
        """The statistics and the log-likelihood. The shards do not depend on the threads, so neither do the sums."""
        tiles = tiles or range(self._leaves.n_tiles)
        affordable = self.pass_cost * len(tiles) / self._leaves.n_tiles / _LEAST_SHARD
        n_shards = 1 << int(math.log2(max(min(affordable, _MOST_SHARDS, len(tiles)), 1)))
        ends = [tiles.start + len(tiles) * shard // n_shards for shard in range(n_shards + 1)]
        parts = np.empty((n_shards, self.n_entries))
        values = workers.map(
            lambda n: kernel.expect(self.inputs, ends[n], ends[n + 1], parameters, parts[n]), range(n_shards)
        )
        workers.report(1)
        return parts.sum(axis=0), sum(values)

    def tables(self, statistics: Floats) -> Iterator[tuple[int, LatentPlace, Floats, Floats]]:
        """Each latent with its place, its (parent state, state) counts and its (state, feature) statistics."""
        for latent, place in self.places.items():
            counts = statistics[place.table].reshape(-1, place.card)
            yield latent, place, counts, statistics[place.leaves].reshape(place.card, -1)

    def _climb(self, now: Floats, pace: Pace, workers: Workers, target: float) -> tuple[float, int]:
        before = now.copy()
        parameters = np.empty(self.n_entries, dtype=np.float32)
        run = np.array([-math.inf, 0, 0, 0])
        step = 0
        while step < pace.max_passes and not (step > 1 and kernel.has_ended(run, pace, target, step)):
            prior = TINY_PRIOR if step else pace.smoothing
            kernel.maximize(self.inputs, now, before, kernel.momentum(run), prior, parameters)
            found, log_likelihood = self.expect(parameters, workers)
            kernel.accept(run, log_likelihood, found, now, before)
            step += 1
        return float(run[kernel.LOG_LIKELIHOOD]), step
