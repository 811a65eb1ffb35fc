"""What the data on each side of each edge says about its ends, row by row.

Screening an edit needs messages in both directions, with any set of neighbours left out, so they stay in logarithms
and are subtracted. A column's message is computed when it is needed, so memory grows only with the latents.
"""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..engine.kernel.jit import compiled, inlined
from ..engine.kernel.tiles import TILE, Tile, dot, exp, full, load, log, maximum, multiply_add, store
from ..engine.pairs import mutual_information
from ..support.arrays import Floats, offsets
from ..support.workers import Workers
from .fit import FittedTree
from .leaves import LEAST_PROBABILITY, Singles, aligned

_STATES_AT_ONCE = 96
_LEAST_LIKELIHOOD = LEAST_PROBABILITY**2
_LEAST_POSTERIOR = 1e-12


class ScaledEvidence(NamedTuple):
    likelihoods: Singles  # (state, row), scaled so that each row's largest is 1
    log_scale: float  # the log-likelihood that the scaling took out


class Messages:
    """A message is log P(the data on the sender's side | the receiver's state), up to a constant for each row."""

    def __init__(self, fit: FittedTree, workers: Workers) -> None:
        self._fit = fit
        self._workers = workers
        self._weights = fit.leaves.weights
        self._sent: dict[tuple[int, int], tuple[Singles, float]] = {}
        self._evidence: dict[tuple[int, int], ScaledEvidence] = {}
        self._received = {latent: self._from_columns(latent, columns) for latent, columns in fit.columns.items()}
        self._log_scales = dict.fromkeys(fit.columns, 0.0)
        (_, root), *edges = [(place.parent, latent) for latent, place in fit.layout.places.items()]
        for parent, child in reversed(edges):
            self._send(child, parent, self.evidence(child, []))  # type: ignore[arg-type]
        for parent, child in edges:
            self._send(parent, child, self.evidence(parent, [child]))  # type: ignore[arg-type]
        likelihoods, log_scale = self.evidence(root, [])
        self.log_likelihood = float(np.log(fit.sizes[root] @ likelihoods) @ self._weights[0]) + log_scale
        self.state_at = offsets(np.array(list(fit.cards.values())))
        self.states = {latent: slice(*self.state_at[place : place + 2]) for place, latent in enumerate(fit.cards)}

    def evidence(self, latent: int, without: Collection[int]) -> ScaledEvidence:
        """P(the data, but for that beyond some neighbours | the latent)."""
        if len(without) == 1 and (known := self._evidence.get((latent, *without))):  # type: ignore[arg-type]
            return known
        logs = self._received[latent]
        log_scale = self._log_scales[latent]
        if columns := [node for node in without if node >= 0]:
            logs = logs - self._from_columns(latent, columns)
        for node in without:
            if node < 0:
                logs = logs - self._sent[node, latent][0]
                log_scale = log_scale - self._sent[node, latent][1]
        likelihoods, more_scale = _exponentiate(logs, self._weights)
        return ScaledEvidence(likelihoods, log_scale + more_scale)

    @cached_property
    def posteriors(self) -> Singles:
        """(state, row) for all latents, each at its `states`."""
        posteriors = np.empty((self.state_at[-1], self._weights.shape[1]), dtype=np.float32)
        for latent, states in self.states.items():
            _infer(self._fit.sizes[latent], self._received[latent], posteriors[states])
        return posteriors

    @cached_property
    def statistics(self) -> Floats:
        """(state, feature): as if each column hung from each latent."""
        return self._summed_with(self._fit.leaves.features)

    @cached_property
    def latent_counts(self) -> Floats:
        """(state, state): the table of each pair of latents, as far as their posteriors reveal it."""
        return self._summed_with(self.posteriors)

    @cached_property
    def latent_gains(self) -> Floats:
        """(latent, latent): the log-likelihood that one gains from knowing the other."""
        return mutual_information(self.latent_counts, np.diff(self.state_at), np.diff(self.state_at))

    @cached_property
    def column_gains(self) -> Floats:
        """(latent, column): the log-likelihood that a column gains from knowing a latent."""
        return self._fit.leaves.gains(self.statistics, self.state_at)

    def edge_gains(self, penalty: float) -> Floats:
        """Return `latent_gains`, less the penalty of an edge's parameters."""
        n_free = np.diff(self.state_at) - 1
        gains: Floats = self.latent_gains - penalty * np.outer(n_free, n_free)
        return gains

    def gains_given(self, latent: int) -> Floats:
        """For each pair of the latents next to one: what an EM step would gain if they could depend on each other."""
        fit = self._fit
        beside = list(self._fit.joints[latent])
        cards = np.array([fit.cards[other] for other in beside])
        gains = np.zeros((len(beside), len(beside)))
        tables = np.hstack([fit.conditional(latent, other) for other in beside]).astype(np.float32) + LEAST_PROBABILITY
        likelihoods = np.vstack([self._evidence[other, latent].likelihoods for other in beside])
        messages = np.stack([self._sent[other, latent][0] for other in beside], axis=1)
        for table, message, posterior in zip(tables, messages, self.posteriors[self.states[latent]], strict=True):
            given_state = table[:, None] * likelihoods * np.exp(-message).repeat(cards, axis=0)
            gains += mutual_information((given_state * (posterior * self._weights)) @ given_state.T, cards, cards)
        return gains

    def _summed_with(self, values: Singles) -> Floats:
        posteriors = self.posteriors

        def sum_block(first: int) -> Singles:
            self._workers.report()
            sums: Singles = (posteriors[first : first + _STATES_AT_ONCE] * self._weights) @ values.T
            return sums

        return np.concatenate(
            self._workers.map(sum_block, range(0, len(posteriors), _STATES_AT_ONCE)), dtype=np.float64
        )

    def _send(self, sender: int, receiver: int, evidence: ScaledEvidence) -> None:
        self._workers.report()
        table = np.ascontiguousarray(self._fit.joints[receiver][sender])
        message = _pass_on(table, evidence.likelihoods, self._received[receiver])
        self._evidence[sender, receiver] = evidence
        self._sent[sender, receiver] = (message, evidence.log_scale)
        self._log_scales[receiver] += evidence.log_scale

    def _from_columns(self, latent: int, columns: list[int]) -> Singles:
        fit = self._fit
        return fit.leaves.log_messages(columns, fit.sizes[latent], fit.means[: fit.cards[latent]])


@compiled
def _exponentiate(logs: Singles, weights: Singles) -> tuple[Singles, float]:
    """Return the fields of `ScaledEvidence`."""
    likelihoods = aligned(len(logs), logs.shape[1])
    log_scale = 0.0
    for row in range(0, logs.shape[1], TILE):
        largest = _largest(logs, row)
        for state in range(len(logs)):
            store(likelihoods, state, row, maximum(exp(load(logs, state, row) - largest), _LEAST_LIKELIHOOD))
        log_scale += dot(largest, load(weights, 0, row))
    return likelihoods, log_scale


@compiled
def _pass_on(joint: Floats, likelihoods: Singles, received: Singles) -> Singles:
    """Return the message through a (receiver's state, sender's state) distribution, and add it to `received`."""
    message = aligned(len(received), received.shape[1])
    for state in range(len(joint)):
        size = 0.0
        for other in range(len(likelihoods)):
            size += joint[state, other]
        for row in range(0, received.shape[1], TILE):
            total = full(0.0)
            for other in range(len(likelihoods)):
                total = multiply_add(
                    load(likelihoods, other, row), max(joint[state, other] / size, LEAST_PROBABILITY), total
                )
            store(message, state, row, log(total))
            store(received, state, row, load(received, state, row) + load(message, state, row))
    return message


@compiled
def _infer(sizes: Floats, logs: Singles, posteriors: Singles) -> None:
    for row in range(0, logs.shape[1], TILE):
        largest = _largest(logs, row)
        total = full(0.0)
        for state in range(len(logs)):
            joint = exp(load(logs, state, row) - largest) * full(max(sizes[state], LEAST_PROBABILITY))
            store(posteriors, state, row, joint)
            total = total + joint
        for state in range(len(logs)):
            store(posteriors, state, row, maximum(load(posteriors, state, row) / total, _LEAST_POSTERIOR))


@inlined
def _largest(logs: Singles, row: int) -> Tile:
    largest = load(logs, 0, row)
    for state in range(1, len(logs)):
        largest = maximum(largest, load(logs, state, row))
    return largest
