"""EM from many starts at once: two small drivers that alternate the E-step with the update."""

import time
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..engine.kernel.e_step import e_step
from ..engine.kernel.jit import as_inner, compiled
from ..engine.kernel.plan import Plan, Workspace
from ..engine.kernel.vectors import MANY_LANES
from ..families.drafts import drafts_of
from ..inference.likelihood import Likelihood
from ..inference.source import LocalSource
from ..support.arrays import Floats, Ints, even_slices
from ..support.workers import Workers
from .update import RUN, Outcome, Rule, Runs, Slots, advance, make_slots

# Compiled code returns this often, for progress and Ctrl-C.
_SLICE_SECONDS = 0.03
_LONGEST_SLICE = 8192
_SLOTS_IN_PYTHON = 64  # Each call from Python costs the same for any number of runs.

_NUDGE = 0.02  # the standard deviation of noise on the square roots of the entries
_REAL_GAIN = 0.1  # as a share of the precision


class Estimate(NamedTuple):
    """Where one run ended."""

    theta: Floats
    objective: float  # the log-likelihood plus the log prior, or -inf if the run failed
    log_likelihood: float
    history: Floats  # (pass,): the best objective so far, after each pass
    converged: bool

    @property
    def has_failed(self) -> bool:
        return self.objective == -np.inf


def climb(
    likelihood: Likelihood, rule: Rule, starts: Floats, workers: Workers, weights: Floats | None = None
) -> list[Estimate]:
    """Run EM from each of `starts`, (run, parameter), optionally with its own row of `weights`.

    A run's result does not depend on the other runs, or on the number of threads.
    """
    theta = starts.copy()
    records = np.zeros(len(starts), dtype=RUN)
    # Free tables need only their counts, so compiled code can iterate EM for them without returning to Python.
    has_only_counts = not likelihood.specification.parametric and likelihood.steer is None
    in_one_call = likelihood.source.in_one_call() if has_only_counts else None
    n_shares = (
        workers.n_threads
        if likelihood.steer is None and likelihood.source.splits_by_run(len(starts), workers.n_threads)
        else 1
    )

    def climb_share(part: slice) -> Floats:
        runs = Runs(theta[part], records[part], np.zeros(1, dtype=np.int64))
        slots = make_slots(min(len(runs.theta), MANY_LANES if in_one_call else _SLOTS_IN_PYTHON), rule)
        own_weights = None if weights is None else weights[part]
        if in_one_call:
            log = np.concatenate(_drive_compiled(in_one_call, rule, runs, slots, own_weights, workers))
        else:
            log = np.concatenate(_drive_in_python(likelihood, rule, runs, slots, own_weights, workers))
        log[:, 0] += part.start
        return log

    logs = workers.map(climb_share, even_slices(len(starts), min(n_shares, len(starts))))
    run_of_pass, objectives = np.concatenate(logs).T
    by_run = objectives[run_of_pass.argsort(kind="stable")]
    ends = (records["n_passes"] + 1).cumsum().tolist()
    histories = [by_run[start:end] for start, end in pairwise([0, *ends])]
    scores = records[["objective", "log_likelihood", "outcome"]].tolist()
    return [
        Estimate(own_theta, objective, log_likelihood, history[1:], outcome == Outcome.CONVERGED)
        for own_theta, (objective, log_likelihood, outcome), history in zip(theta, scores, histories, strict=True)
    ]


def leave_saddles(
    likelihood: Likelihood, rule: Rule, estimate: Estimate, rng: np.random.Generator, workers: Workers
) -> Estimate:
    """Under the default stopping rule, go on until the run ends on a maximum.

    EM cannot tell a saddle from a maximum, but after a nudge it returns only to a maximum.
    """
    while rule.precision and estimate.converged and (passes_left := rule.max_passes - len(estimate.history) - 1) > 0:
        nudged = drafts_of(likelihood.specification).nudged(estimate.theta, _NUDGE, rng)
        start = np.where(rule.free, nudged, estimate.theta)
        [again] = climb(likelihood, rule._replace(max_passes=passes_left), start[None], workers)
        history = np.concatenate(
            [estimate.history, [estimate.objective], np.maximum(again.history, estimate.objective)]
        )
        if again.objective <= estimate.objective + _REAL_GAIN * rule.precision:
            return estimate._replace(history=np.minimum(history, estimate.objective))
        estimate = again._replace(history=history)
    return estimate


def _drive_in_python(
    likelihood: Likelihood, rule: Rule, runs: Runs, slots: Slots, weights: Floats | None, workers: Workers
) -> list[Floats]:
    active = np.empty_like(slots.run)
    logs = [np.empty((0, 2))]
    while n_active := advance(rule, runs, slots, active, logs[-1]):
        now = active[:n_active]
        own_weights = None if weights is None else weights[slots.run[now]]
        ascent = likelihood.step(slots.trial[now], workers, own_weights, temperature=rule.temperature)
        slots.counts[now] = np.hstack([ascent.counts, ascent.target])
        slots.gradient[now] = ascent.gradient
        slots.metric[now] = ascent.metric
        slots.log_prior[now] = ascent.log_priors
        # A run on its way to a spike fails, so that a search keeps only proper maxima.
        fails = ascent.spikes.any(axis=1) & (rule.max_passes > 0)
        slots.log_likelihood[now] = np.where(fails, -np.inf, ascent.log_likelihoods)
        logs.append(np.empty((n_active, 2)))
        workers.report(n_active)
    return logs


def _drive_compiled(
    source: LocalSource, rule: Rule, runs: Runs, slots: Slots, weights: Floats | None, workers: Workers
) -> list[Floats]:
    active = np.empty_like(slots.run)
    logs = [np.empty((0, 2))]
    padded = source.padded(weights)
    n_passes = len(active)
    n_active = len(active)
    while n_active:
        n_lanes = source.planned.n_lanes_for(n_active)
        (plan,), workspace = source.planned.layout(n_lanes)
        fewest = source.planned.lanes_pay_above + 1 if n_lanes > 1 else 1
        log = np.empty((n_passes, 2))
        started = time.perf_counter()
        n_active, n_done = _run_slice(plan, workspace, padded, rule, runs, slots, active, n_active, fewest, log)
        passes_per_slice = int(n_done * _SLICE_SECONDS / (time.perf_counter() - started))
        n_passes = min(max(passes_per_slice, len(active)), _LONGEST_SLICE)
        logs.append(log[:n_done].copy())
        workers.report(n_done)
    return logs


_e_step = as_inner(e_step)
_advance = as_inner(advance)


@compiled
def _run_slice(
    plan: Plan,
    workspace: Workspace,
    weights: Floats,
    rule: Rule,
    runs: Runs,
    slots: Slots,
    active: Ints,
    n_active: int,
    fewest: int,
    log: Floats,
) -> tuple[int, int]:
    """Go on until the log is full or too few runs are left for these lanes. Return the runs and the passes made."""
    n_done = 0
    while n_active >= fewest and n_done + n_active <= len(log):
        now = active[: n_active if runs.n_started[0] else 0]  # The first round only fills the slots.
        _e_step(plan, workspace, slots.trial, now, weights, slots.run, slots.counts, slots.log_likelihood)
        n_active = _advance(rule, runs, slots, active, log[n_done:])
        n_done += len(now)
    return n_active, n_done
