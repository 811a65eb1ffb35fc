"""EM for a tree that is fitted once and briefly: in single precision, a tile of rows at a time, and with no plan.

The tree has only latents, breadth first. Each may have columns, and fixed *evidence* from a part of the model that is
left out. A model's *statistics* are one vector: for each latent its (parent state, state) counts, and then its
(state, feature) statistics. Its *parameters* are laid out alike, as probabilities and coefficients.
"""

import math
from typing import NamedTuple

import numpy as np

from ..engine.kernel.jit import compiled, inner
from ..engine.kernel.tiles import TILE, Tile, dot, exp, full, load, log, maximum, multiply_add, store
from ..support.arrays import Floats, Ints
from . import leaves
from .leaves import LEAST_PROBABILITY, TINY_PRIOR, Singles, aligned, extrapolate
from .scored_step import ScoredInputs, maximize_scored

# The fields of a latent. Its children are the latents from FIRST_CHILD to END_CHILD. Those that end in _AT are places:
# in the statistics, in `KernelInputs.own_features`, in `KernelInputs.evidence` (or -1), and in the scratch matrix.
CARD, PARENT_CARD, N_FEATURES, FIRST_CHILD, END_CHILD = range(5)
TABLE_AT, FEATURES_AT, EVIDENCE_AT, BELIEF_AT, PARENT_AT = range(5, 10)
# The fields of a run. STREAK counts the steps since the momentum was last reset, and IS_OUT is 1 once it is dropped.
N_RUN_FIELDS = 5
LOG_LIKELIHOOD, GAIN, EARLIER_GAIN, STREAK, IS_OUT = range(N_RUN_FIELDS)


class KernelInputs(NamedTuple):
    latents: Ints  # (latent, field)
    own_features: Ints  # those of each latent in turn
    evidence: Singles  # (state, row): likelihoods, of which the largest in each row and latent is 1
    features: Singles  # (feature, row)
    shapes: Ints  # as in `Leaves`
    scored: ScoredInputs | None  # if any column is scored
    weights: Singles  # (1, row)


class Pace(NamedTuple):
    """How long to run. Starts are raced: the worse half is dropped after every `first_passes`."""

    first_passes: int
    max_passes: int
    tol: float  # A run ends when two steps in a row gain less.
    horizon: float  # It also ends if so many more steps at its present pace would not reach the target.
    smoothing: float  # a pseudo-count for the first step, so that no row is locked in its state


@compiled
def race(
    inputs: KernelInputs,
    n_tiles: int,
    now: Floats,
    before: Floats,
    runs: Floats,
    first_step: int,
    end_step: int,
    shifts: Singles,
    is_jittered: bool,
    pace: Pace,
    target: float,
) -> tuple[int, int]:
    """Take some steps of EM from (start, entry) statistics, in place. Return the best start, and the passes of all.

    `shifts` are added to each start's parameters in the first of these steps, unless there are none. If they are a
    random jitter, that step's log-likelihood does not count.
    """
    n_starts, n_entries = now.shape
    found = np.empty(n_entries)
    parameters = np.empty(n_entries, dtype=np.float32)
    n_passes = 0
    for step in range(first_step, end_step):
        is_moving = False
        n_racing = 0
        for start in range(n_starts):
            run = runs[start]
            if run[IS_OUT]:
                continue
            n_racing += 1
            if step > 1 and has_ended(run, pace, target, step):
                continue
            maximize(
                inputs, now[start], before[start], momentum(run), TINY_PRIOR if step else pace.smoothing, parameters
            )
            is_shifted = step == first_step and len(shifts) > 0
            for entry in range(n_entries if is_shifted else 0):
                parameters[entry] += shifts[start, entry]
            log_likelihood = expect(inputs, 0, n_tiles, parameters, found)
            if step == 0:
                run[LOG_LIKELIHOOD] = -math.inf
            accept(run, -math.inf if is_shifted and is_jittered else log_likelihood, found, now[start], before[start])
            is_moving = True
            n_passes += 1
        if not is_moving:
            break
        if (step + 1) % pace.first_passes == 0:
            for _ in range(n_racing // 2):
                runs[_extreme(runs, -1.0, pace.first_passes / 2), IS_OUT] = 1
    return _extreme(runs, 1.0, 0.0), n_passes


@inner
def _extreme(runs: Floats, sign: float, n_ahead: float) -> int:
    """Return the run that would be highest, or lowest, after some more steps at its present pace."""
    chosen = -1
    extreme = 0.0
    for place in range(len(runs)):
        value = sign * (runs[place, LOG_LIKELIHOOD] + n_ahead * min(runs[place, GAIN], 1e30))
        if not runs[place, IS_OUT] and (chosen < 0 or value > extreme):
            chosen = place
            extreme = value
    return chosen


@compiled
def has_ended(run: Floats, pace: Pace, target: float, step: int) -> bool:
    gain = max(run[GAIN], run[EARLIER_GAIN])
    is_slowing = step >= pace.first_passes and run[GAIN] < 1.2 * run[EARLIER_GAIN]
    return bool(gain < pace.tol or (is_slowing and run[LOG_LIKELIHOOD] + pace.horizon * gain < target))


@compiled
def momentum(run: Floats) -> float:
    """Return Nesterov's momentum, which is 0 after a reset."""
    return float(max(run[STREAK] - 1, 0.0) / (run[STREAK] + 1.5))


@compiled
def accept(run: Floats, log_likelihood: float, found: Floats, now: Floats, before: Floats) -> None:
    """Take the step whose E-step `found` these statistics. If momentum made it lose, reset that instead."""
    gain = log_likelihood - run[LOG_LIKELIHOOD] if run[LOG_LIKELIHOOD] > -math.inf else math.inf
    if gain < 0 and run[STREAK] > 1:
        run[STREAK] = 1
        return
    run[LOG_LIKELIHOOD] = log_likelihood
    run[EARLIER_GAIN] = run[GAIN]
    run[GAIN] = gain
    run[STREAK] += log_likelihood > -math.inf
    for entry in range(len(now)):
        before[entry] = now[entry]
        now[entry] = found[entry]


@compiled
def maximize(
    inputs: KernelInputs, now: Floats, before: Floats, momentum: float, prior: float, parameters: Singles
) -> None:
    """The M-step, from statistics that are carried on past `now`, away from `before`."""
    for latent in inputs.latents:
        card = latent[CARD]
        at = latent[TABLE_AT]
        n_features = latent[N_FEATURES]
        for _ in range(latent[PARENT_CARD]):
            total = 0.0
            for entry in range(at, at + card):
                parameters[entry] = extrapolate(now[entry] + prior / card, before[entry] + prior / card, momentum)
                total += parameters[entry]
            for entry in range(at, at + card):
                parameters[entry] = max(parameters[entry] / total, LEAST_PROBABILITY)
            at += card
        features = inputs.own_features[latent[FEATURES_AT] : latent[FEATURES_AT] + n_features]
        for _ in range(card if n_features else 0):
            own = slice(at, at + n_features)
            leaves.maximize(features, inputs.shapes, now[own], before[own], momentum, prior, parameters[own])
            at += n_features
        if n_features:
            own = slice(at - card * n_features, at)
            maximize_scored(
                inputs.scored, features, inputs.shapes, now[own], before[own], momentum, prior, parameters[own]
            )


@compiled
def expect(inputs: KernelInputs, first_tile: int, end_tile: int, parameters: Singles, statistics: Floats) -> float:
    """The E-step for some tiles. It writes the statistics, and returns the log-likelihood."""
    last = inputs.latents[-1]
    scratch = aligned(last[BELIEF_AT] + last[CARD] + last[PARENT_CARD], TILE)
    for entry in range(len(statistics)):
        statistics[entry] = 0.0
    log_likelihood = 0.0
    for tile in range(first_tile, end_tile):
        log_likelihood += _collect(inputs, tile * TILE, parameters, scratch)
        _distribute(inputs, tile * TILE, parameters, scratch, statistics)
    for latent in inputs.latents:
        for entry in range(latent[TABLE_AT], latent[TABLE_AT] + latent[PARENT_CARD] * latent[CARD]):
            statistics[entry] *= parameters[entry]
    return log_likelihood


# In the scratch matrix, each latent has a line per state for its *belief*, the scaled likelihood of the data below it,
# and then a line per parent state for its message. On the way down, the belief turns into the weighted posterior.
# Line 0 holds the rows' weights, as the posterior of the root's parent.


@inner
def _collect(inputs: KernelInputs, row: int, parameters: Singles, scratch: Singles) -> float:
    """Pass messages up to the root, and return the tile's log-likelihood."""
    latents = inputs.latents
    features = inputs.features
    own_features = inputs.own_features
    evidence = inputs.evidence
    weights = load(inputs.weights, 0, row)
    log_likelihood = 0.0
    store(scratch, 0, 0, weights)
    for node in range(len(latents) - 1, -1, -1):
        card = latents[node, CARD]
        parent_card = latents[node, PARENT_CARD]
        n_features = latents[node, N_FEATURES]
        belief = latents[node, BELIEF_AT]
        table = latents[node, TABLE_AT]
        given = latents[node, EVIDENCE_AT]
        if n_features:
            largest = full(-math.inf)
            first = latents[node, FEATURES_AT]
            for state in range(card):
                at = table + parent_card * card + state * n_features
                logit = full(parameters[np.uint64(at)])
                for place in range(1, n_features):
                    feature = load(features, own_features[np.uint64(first + place)], row)
                    logit = multiply_add(feature, parameters[np.uint64(at + place)], logit)
                store(scratch, belief + state, 0, logit)
                largest = maximum(largest, logit)
            log_likelihood += dot(largest, load(scratch, 0, 0))
            for state in range(card):
                value = exp(load(scratch, belief + state, 0) - largest)
                store(scratch, belief + state, 0, value if given < 0 else value * load(evidence, given + state, row))
        else:
            for state in range(card):
                store(scratch, belief + state, 0, full(1.0) if given < 0 else load(evidence, given + state, row))

        n_factors = 2 if n_features and given >= 0 else 0  # of at least `LEAST_PROBABILITY`, since the last rescaling
        for child in range(latents[node, FIRST_CHILD], latents[node, END_CHILD]):
            if n_factors == 3:
                log_likelihood += _rescale(scratch, belief, card)
                n_factors = 0
            message = latents[child, BELIEF_AT] + latents[child, CARD]
            n_factors += 1
            for state in range(card):
                store(scratch, belief + state, 0, load(scratch, belief + state, 0) * load(scratch, message + state, 0))
        if n_factors > (0 if node else 2):
            log_likelihood += _rescale(scratch, belief, card)

        for above in range(parent_card):
            total = full(0.0)
            for state in range(card):
                probability = parameters[np.uint64(table + above * card + state)]
                total = multiply_add(load(scratch, belief + state, 0), probability, total)
            store(scratch, belief + card + above, 0, total)
    root_message = load(scratch, latents[0, BELIEF_AT] + latents[0, CARD], 0)
    return float(log_likelihood + dot(log(root_message), load(scratch, 0, 0)))


@inner
def _rescale(scratch: Singles, belief: int, card: int) -> float:
    """Make each row's largest belief 1. Returns the log-likelihood that this takes out."""
    largest: Tile = full(1e-36)
    for state in range(card):
        largest = maximum(largest, load(scratch, belief + state, 0))
    inverse = full(1.0) / largest
    for state in range(card):
        store(scratch, belief + state, 0, load(scratch, belief + state, 0) * inverse)
    return float(dot(log(largest), load(scratch, 0, 0)))


@inner
def _distribute(inputs: KernelInputs, row: int, parameters: Singles, scratch: Singles, statistics: Floats) -> None:
    """Pass posteriors down, and add up the statistics. The counts still lack their tables as a factor."""
    latents = inputs.latents
    features = inputs.features
    own_features = inputs.own_features
    for node in range(len(latents)):
        card = latents[node, CARD]
        parent_card = latents[node, PARENT_CARD]
        n_features = latents[node, N_FEATURES]
        belief = latents[node, BELIEF_AT]
        table = latents[node, TABLE_AT]
        first = latents[node, FEATURES_AT]
        ratio = belief + card
        for above in range(parent_card):
            posterior = load(scratch, latents[node, PARENT_AT] + above, 0)
            store(scratch, ratio + above, 0, posterior / load(scratch, ratio + above, 0))
        for state in range(card):
            own = load(scratch, belief + state, 0)
            total = full(0.0)
            for above in range(parent_card):
                entry = np.uint64(table + above * card + state)
                factor = load(scratch, ratio + above, 0)
                total = multiply_add(factor, parameters[entry], total)
                statistics[entry] += dot(factor, own)
            posterior = own * total
            at = table + parent_card * card + state * n_features
            store(scratch, belief + state, 0, posterior)
            for place in range(n_features):
                feature = load(features, own_features[np.uint64(first + place)], row)
                statistics[np.uint64(at + place)] += dot(feature, posterior)
