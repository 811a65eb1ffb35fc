"""What follows each E-step: the M-step, the acceleration and the decision to stop.

Acceleration is L-BFGS in the metric in which the gradient is EM's own step, so it starts as EM and learns what EM is
slow at. A quasi-Newton step that loses is shortened, and in the end replaced by the EM step. With free tables
that never loses, and with coefficients it is halved until it does not.

`_update` and `lbfgs.py` know nothing of what the parameters mean. All that does is in the last section of this file,
which hands the free tables to `simplex.py`. For the coefficients after them, the `Likelihood` gives EM's step, the
gradient and the metric.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..engine.kernel.jit import compiled, inner
from ..families.matrices import dot
from ..inference.likelihood import Likelihood
from ..support.arrays import Bools, Floats, Ints
from . import lbfgs, simplex
from .lbfgs import Record

PRECISION = 1e-3
MAX_PASSES = 200_000

# These two are shares of the precision. An EM step gains about (1 - rate) times the distance to the maximum, and EM's
# rate of convergence can be 0.99999.
_STALLED_GAIN = 1e-5
_NEGLIGIBLE_VIOLATION = 0.1
_IDLE_GAIN = 0.01  # as a share of the precision
_IDLE_ROUNDING = 1e-11  # as a share of the objective

_EM_STEPS_FIRST = 3
# Where a coefficient heads for infinity, EM can promise a gain that no step delivers.
_PATIENCE = 30
# A quasi-Newton step moves a coefficient by at most this, plus half of its size. Coefficients are standardised.
_LONGEST_STEP = 5.0
_ROUNDING = 4e-15  # of the objective, relative


class Outcome(IntEnum):
    RUNNING = 0
    CONVERGED = 1
    OUT_OF_PASSES = 2
    FAILED = 3  # the objective is not finite


class Rule(NamedTuple):
    """What to maximise, how, and when to stop. A threshold of 0 is never met."""

    distribution_at: Ints  # (distribution + 1,): where each distribution starts, and lastly where the free tables end
    metric_at: Ints  # as in `Likelihood`
    free: Bools  # (parameter,): whether it is estimated. A distribution is free or fixed as a whole.
    prior: Floats  # (probability,): the free tables' pseudo-counts, or empty for none
    accelerate: bool = True  # whether to take quasi-Newton steps
    max_passes: int = MAX_PASSES  # E-steps, after the one that scores the start
    precision: float = PRECISION  # a threshold on the estimated distance of the objective from its maximum
    tol: float = 0.0  # a threshold on the gain of one step
    atol: float = 0.0  # a threshold on the largest change of an entry in one step
    temperature: float = 0.0  # for stochastic EM: the standard deviation of noise on the square roots of the counts
    patience: int = 0  # a run has converged if so many passes gain a negligible share of the precision

    def plain_steps(self, n_steps: int) -> "Rule":
        """Exactly so many steps of EM without acceleration."""
        return self._replace(accelerate=False, max_passes=n_steps, precision=0.0, tol=0.0, atol=0.0)


def make_rule(likelihood: Likelihood) -> Rule:
    """Accelerated EM to the default precision, which keeps what is fixed and the prior. Vary it with `_replace`."""
    specification = likelihood.specification
    prior = specification.prior[specification.table_entries]
    return Rule(
        specification.distribution_at,
        likelihood.metric_at,
        specification.free,
        prior if prior.any() else np.empty(0),
        patience=_PATIENCE if specification.parametric else 0,
    )


RUN = np.dtype(
    [
        ("objective", np.float64),  # the log-likelihood plus the log prior, at the last accepted model
        ("log_likelihood", np.float64),  # at the same model
        ("n_passes", np.int64),  # E-steps, after the one that scores the start
        ("outcome", np.int64),  # an `Outcome`
        ("mark", np.float64),  # the objective when the rule's patience last began
        ("n_pairs", np.int64),  # the pairs that L-BFGS has collected since it last forgot them
        ("step_size", np.float64),  # of the quasi-Newton step on trial, or 0 if an EM step is on trial
        ("slope", np.float64),  # the objective's derivative along the search direction, at step size 0
    ]
)


class Runs(NamedTuple):
    """A batch of runs of EM: those that wait, those under way and those that have ended."""

    theta: Floats  # (run, parameter): the start, and then the last accepted model
    records: NDArray[np.void]  # (run,): of type `RUN`
    n_started: Ints  # (1,): how many runs have been given a slot


class Slots(NamedTuple):
    """Memory for the runs under way. A run that ends hands its slot to the next that waits."""

    run: Ints  # (slot,): the run that holds the slot, or -1
    trial: Floats  # (slot, parameter): the model for the next E-step
    counts: Floats  # (slot, parameter): its free tables' expected counts, and then where EM takes its coefficients
    gradient: Floats  # (slot, coefficient)
    metric: Floats  # (slot, entry of the coefficients' metric)
    log_likelihood: Floats  # (slot,)
    log_prior: Floats  # (slot,): that of the coefficients
    em_step: Floats  # (slot, parameter): where the M-step leads from the last accepted model
    totals: Floats  # (parameter,): scratch for all slots. After an M-step, the count of each entry's distribution.
    memory: lbfgs.Memory


def make_slots(n_slots: int, rule: Rule) -> Slots:
    size = len(rule.free)
    first = rule.distribution_at[-1]
    memory = lbfgs.make_memory(n_slots, rule.metric_at)
    return Slots(
        run=np.full(n_slots, -1),
        trial=np.zeros((n_slots, size)),
        counts=np.zeros((n_slots, size)),
        gradient=np.zeros((n_slots, size - first)),
        metric=np.zeros((n_slots, len(memory.point.metric) - first)),
        log_likelihood=np.zeros(n_slots),
        log_prior=np.zeros(n_slots),
        em_step=np.zeros((n_slots, size)),
        totals=np.zeros(size),
        memory=memory,
    )


@compiled
def advance(rule: Rule, runs: Runs, slots: Slots, active: Ints, log: Floats) -> int:
    """Use the E-step of each slot's trial, and set the next trial. Return how many slots are now listed in `active`.

    Writes (run, objective) to a row of `log` for each slot that was active.
    """
    n_active = n_logged = 0
    for slot in range(len(slots.run)):
        run = slots.run[slot]
        if run >= 0:
            record = runs.records[run]
            record.outcome = _update(rule, record, runs.theta[run], slots, slot)
            log[n_logged, 0] = run
            log[n_logged, 1] = record.objective
            n_logged += 1
            if record.outcome != Outcome.RUNNING:
                slots.run[slot] = -1
        if slots.run[slot] < 0 and runs.n_started[0] < len(runs.theta):
            run = runs.n_started[0]
            runs.n_started[0] += 1
            runs.records[run].n_passes = -1
            slots.run[slot] = run
            _normalize(rule, runs.theta[run], runs.theta[run], slots.trial[slot], slots.totals)
        if slots.run[slot] >= 0:
            active[n_active] = slot
            n_active += 1
    return n_active


@inner
def _update(rule: Rule, run: Record, accepted: Floats, slots: Slots, slot: int) -> Outcome:
    """Accept or reject the slot's trial, decide whether to stop, and write the next trial."""
    trial = slots.trial[slot]
    counts = slots.counts[slot]
    em_step = slots.em_step[slot]
    memory = slots.memory
    objective = slots.log_likelihood[slot] + simplex.add_prior(rule.prior, trial, counts) + slots.log_prior[slot]
    run.n_passes += 1
    gain = objective - run.objective if run.n_passes else math.inf

    if run.step_size and not gain >= -_ROUNDING * abs(run.objective):  # written so that a NaN is rejected too
        lbfgs.backtrack(run, gain)
    elif not math.isfinite(objective):
        run.objective = run.log_likelihood = -math.inf
        return Outcome.FAILED
    elif rule.patience and not rule.temperature and gain < -_IDLE_ROUNDING * abs(run.objective):
        for at in range(len(em_step)):  # A family's step that is Newton's, and no exact maximum, can overshoot.
            em_step[at] = (em_step[at] + accepted[at]) / 2
    else:
        run.objective = objective
        run.log_likelihood = slots.log_likelihood[slot]
        moved = _largest_change(accepted, trial) if rule.atol and run.n_passes else math.inf
        lbfgs.copy(trial, accepted)
        _m_step(rule, run, counts, accepted, em_step, slots.totals)
        em_gain = violation = 0.0
        if rule.accelerate or rule.precision:
            em_gain, violation = _differentiate(rule, accepted, slots, slot)
            lbfgs.remember(run, memory, slot)
        if run.step_size:  # A quasi-Newton step may have been short, so it stops the run only if EM's step would too.
            gain = max(gain, em_gain)
            moved = max(moved, _largest_change(accepted, em_step)) if rule.atol else moved
        if (rule.tol and gain < rule.tol) or (rule.atol and moved <= rule.atol):
            return Outcome.CONVERGED
        is_stalled = rule.precision > 0 and em_gain < _STALLED_GAIN * rule.precision
        if is_stalled and violation < _NEGLIGIBLE_VIOLATION * rule.precision:
            return Outcome.CONVERGED
        # A run that stalls short of a maximum needs its zeros lifted, even if it is not otherwise accelerated.
        if is_stalled or (rule.accelerate and run.n_passes >= _EM_STEPS_FIRST):
            lbfgs.choose_direction(run, memory, slot)
            _adjust_direction(rule, accepted, em_step, memory.position[slot], memory.direction[slot])
            run.slope = dot(memory.gradient[slot], memory.direction[slot])
        else:
            run.step_size = 0.0

    if rule.patience and rule.precision and run.n_passes % rule.patience == 0:
        idle_gain = _IDLE_GAIN * rule.precision + _IDLE_ROUNDING * abs(run.objective)
        if run.n_passes and run.objective - run.mark < idle_gain:
            return Outcome.CONVERGED
        run.mark = run.objective

    if run.step_size:
        lbfgs.step(run, memory, slot, trial)
        _from_coordinates(rule, accepted, trial, slots.totals)
    else:
        lbfgs.copy(em_step, trial)
    return Outcome.OUT_OF_PASSES if run.n_passes >= rule.max_passes else Outcome.RUNNING


@inner
def _largest_change(before: Floats, after: Floats) -> float:
    largest = 0.0
    for entry in range(len(before)):
        largest = max(largest, abs(after[entry] - before[entry]))
    return largest


# What the parameters mean.


@inner
def _normalize(rule: Rule, values: Floats, fixed: Floats, tables: Floats, totals: Floats) -> None:
    """Write the model that `values` stand for. Every start, M-step and quasi-Newton step ends here."""
    simplex.normalize(rule.distribution_at, rule.free, values, fixed, tables, totals)
    for entry in range(rule.distribution_at[-1], len(tables)):
        tables[entry] = values[entry]


@inner
def _m_step(rule: Rule, run: Record, counts: Floats, accepted: Floats, em_step: Floats, totals: Floats) -> None:
    if rule.temperature:
        simplex.add_noise(counts[: rule.distribution_at[-1]], rule.temperature, run.objective)
    _normalize(rule, counts, accepted, em_step, totals)


@inner
def _differentiate(rule: Rule, accepted: Floats, slots: Slots, slot: int) -> tuple[float, float]:
    """Fill in `memory.point`. Return the predicted gain of EM's step, and the violation at the bounds."""
    first = rule.distribution_at[-1]
    point = slots.memory.point
    em_gain, violation = simplex.differentiate(accepted[:first], slots.em_step[slot], slots.totals, point)
    lbfgs.copy(accepted[first:], point.position[first:])
    lbfgs.copy(slots.gradient[slot], point.gradient[first:])
    lbfgs.copy(slots.metric[slot], point.metric[first:])
    return em_gain + lbfgs.times_matrices(point, point.gradient, slots.memory.product), violation


@inner
def _adjust_direction(rule: Rule, accepted: Floats, em_step: Floats, position: Floats, direction: Floats) -> None:
    simplex.lift_zeros(accepted[: rule.distribution_at[-1]], em_step, position, direction)


@inner
def _from_coordinates(rule: Rule, accepted: Floats, trial: Floats, totals: Floats) -> None:
    """Turn the position in `trial` into a model, in place."""
    simplex.square(trial[: rule.distribution_at[-1]])
    _normalize(rule, trial, accepted, trial, totals)
    for matrix in range(len(rule.metric_at) - 1):  # Coefficients that the metric couples keep their direction.
        excess = 1.0
        for at in range(rule.metric_at[matrix], rule.metric_at[matrix + 1]):
            excess = max(excess, abs(trial[at] - accepted[at]) / (_LONGEST_STEP + abs(accepted[at]) / 2))
        for at in range(rule.metric_at[matrix], rule.metric_at[matrix + 1]):
            trial[at] = accepted[at] + (trial[at] - accepted[at]) / excess
