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
            np.array(records), own, stacked, leaves.features, leaves.shapes, leaves.scored_inputs, leaves.weights
        )
        self._python_step = None
        if leaves.uncompiled:
            self._python_step = leaves.python_step(
                (columns[latent], place.features, np.arange(at)[place.leaves].reshape(place.card, -1))
                for latent, place in self.places.items()
                if place.features
            )

    def race(
        self, starts: Floats, pace: Pace, workers: Workers, jitters: Singles = NO_JITTER, target: float = -math.inf
    ) -> RaceResult:
        """Return the best run of EM from (start, entry) statistics, which are overwritten."""
        n_first = pace.first_passes * (len(starts) - 1).bit_length()
        is_long = self.pass_cost > 2 * _LEAST_SHARD
        in_kernel = pace._replace(max_passes=max(n_first, 2)) if is_long else pace
        best = 0
        log_likelihood = -math.inf
        n_passes = 0
        if len(jitters) or len(starts) > 1 or not is_long:
            best, log_likelihood, n_passes = self._race_in_kernel(starts, jitters, in_kernel, target)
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
        self._maximize(statistics, statistics, 0.0, prior, parameters)
        return parameters

    def expect(self, parameters: Singles, workers: Workers, tiles: range | None = None) -> tuple[Floats, float]:
        """Return the statistics and the log-likelihood. Neither the shards nor the sums depend on the threads."""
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

    def _race_in_kernel(self, now: Floats, jitters: Singles, pace: Pace, target: float) -> tuple[int, float, int]:
        """Return the best start, its log-likelihood, and the passes of all."""
        runs = np.zeros((len(now), kernel.N_RUN_FIELDS))
        state = self.inputs, self._leaves.n_tiles, now, now.copy(), runs
        if self._python_step is None:
            best, n_passes = kernel.race(*state, 0, pace.max_passes, jitters, len(jitters) > 0, pace, target)
            return best, float(runs[best, kernel.LOG_LIKELIHOOD]), n_passes

        # The kernel takes one step at a time, with the weights that only Python can find.
        best = n_passes = 0
        for step in range(pace.max_passes):
            shifts = self._python_step.weights(now, TINY_PRIOR if step else pace.smoothing).astype(np.float32)
            is_jittered = step == 0 and len(jitters) > 0
            if is_jittered:
                shifts += jitters
            best, n_more = kernel.race(*state, step, step + 1, shifts, is_jittered, pace, target)
            n_passes += n_more
            if not n_more:
                break
        return best, float(runs[best, kernel.LOG_LIKELIHOOD]), n_passes

    def _maximize(self, now: Floats, before: Floats, momentum: float, prior: float, parameters: Singles) -> None:
        kernel.maximize(self.inputs, now, before, momentum, prior, parameters)
        if self._python_step is not None:  # Momentum could take a family's statistics out of their range.
            parameters += self._python_step.weights(now[None], prior)[0]

    def _climb(self, now: Floats, pace: Pace, workers: Workers, target: float) -> tuple[float, int]:
        before = now.copy()
        parameters = np.empty(self.n_entries, dtype=np.float32)
        run = np.zeros(kernel.N_RUN_FIELDS)
        run[kernel.LOG_LIKELIHOOD] = -math.inf
        step = 0
        while step < pace.max_passes and not (step > 1 and kernel.has_ended(run, pace, target, step)):
            prior = TINY_PRIOR if step else pace.smoothing
            self._maximize(now, before, kernel.momentum(run), prior, parameters)
            found, log_likelihood = self.expect(parameters, workers)
            kernel.accept(run, log_likelihood, found, now, before)
            step += 1
        return float(run[kernel.LOG_LIKELIHOOD]), step
