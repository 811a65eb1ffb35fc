import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest

from pgm_hlc.engine import planned
from pgm_hlc.engine.planned import Expectation
from pgm_hlc.engine.tree import NO_PARENT, Tree
from pgm_hlc.inference.likelihood import Likelihood
from pgm_hlc.inference.source import Source
from pgm_hlc.optimize.climb import climb
from pgm_hlc.optimize.update import make_rule
from pgm_hlc.support.workers import Workers

from .. import oracle
from ..engine.test_e_step import SERIAL, random_codes, source_of, ternary_tree


def problem(n_starts):
    rng, tree = np.random.default_rng(0), ternary_tree(2)
    likelihood = Likelihood(source_of(tree, random_codes(rng, tree, 150), np.ones(150)))
    return likelihood, make_rule(likelihood), tree.random_tables(rng, n_starts)


@pytest.mark.parametrize("batch_rows", [40, 1000], ids=["python driver", "compiled driver"])
def test_plain_steps_are_the_textbooks(monkeypatch, batch_rows):
    monkeypatch.setattr(planned, "_BATCH_ROWS", (batch_rows, batch_rows))
    likelihood, rule, starts = problem(11)
    tree, source = likelihood.specification.tree, likelihood.source
    assert (source.in_one_call() is None) == (batch_rows == 40)
    for tables, estimate in zip(starts, climb(likelihood, rule.plain_steps(4), starts, SERIAL), strict=True):
        scores = []
        for _ in range(4):
            tables = tree.normalize(oracle.textbook_e_step(tree, tables, source.rows.codes, source.weights)[0])
            scores.append(oracle.textbook_e_step(tree, tables, source.rows.codes, source.weights)[1])
        np.testing.assert_allclose(estimate.theta, tables, atol=1e-12)
        np.testing.assert_allclose(estimate.history, scores, rtol=1e-12)


@pytest.mark.parametrize("batch_rows", [40, 1000], ids=["python driver", "compiled driver"])
def test_a_run_ends_the_same_alone_in_lanes_and_on_threads(monkeypatch, batch_rows):
    monkeypatch.setattr(planned, "_BATCH_ROWS", (batch_rows, batch_rows))
    likelihood, rule, starts = problem(17)
    with Workers(2) as workers:
        together = climb(likelihood, rule, starts, workers)
    for run in (0, 7, 16):
        [alone] = climb(likelihood, rule, starts[run][None], SERIAL)
        assert np.array_equal(alone.theta, together[run].theta)
        assert np.array_equal(alone.history, together[run].history)


def test_a_failed_start_leaves_the_others_whole():
    likelihood, rule, starts = problem(9)
    sound = climb(likelihood, rule, starts, SERIAL)
    starts[2, 5] = np.inf
    mixed = climb(likelihood, rule, starts, SERIAL)
    assert mixed.pop(2).objective == -np.inf
    assert [estimate.objective for estimate in mixed] == [estimate.objective for estimate in sound[:2] + sound[3:]]


def test_an_interrupt_stops_every_thread():
    likelihood, rule, starts = problem(16)
    calls = iter(range(10**9))

    def interrupt_once(_):
        if next(calls) == 3:
            raise KeyboardInterrupt

    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt), Workers(2, interrupt_once) as workers:
        climb(likelihood, rule.plain_steps(10**9), starts, workers)
    assert threading.active_count() <= before
    with pytest.raises(CancelledError):
        workers.report()


def test_the_temperature_is_the_deviation_of_the_roots_of_the_counts():
    tree = Tree(np.array([NO_PARENT]), np.array([2]), np.array([True]))
    likelihood = Likelihood(source_of(tree, np.array([[0, 1]], dtype=np.int16), np.array([3000.0, 7000.0])))
    starts = tree.random_tables(np.random.default_rng(0), 4000)
    estimates = climb(likelihood, make_rule(likelihood).plain_steps(1)._replace(temperature=0.5), starts, SERIAL)
    shares = np.array([estimate.theta[0] for estimate in estimates])
    # A root with a deviation of 0.5 makes a count as noisy as Poisson's, and so a share as noisy as a binomial one.
    assert shares.mean() == pytest.approx(0.3, abs=3e-4)
    assert shares.std() == pytest.approx(np.sqrt(0.3 * 0.7 / 10_000), rel=0.04)


class Tampered(Source):
    """A source whose E-steps go through `change(number of the pass, counts, log-likelihoods)`."""

    def __init__(self, source, change):
        self.specification = source.specification
        self.source = source
        self.change = change
        self.trials = []

    def expect(self, theta, workers, weights=None, power=1):
        self.trials.append(theta[0].copy())
        return Expectation(*self.change(len(self.trials) - 1, *self.source.expect(theta, workers, weights, power)))


@pytest.mark.parametrize(("gain", "n_passes", "converged"), [(0, 10, True), (1e-4, 35, False)])
def test_patience_ends_a_run_only_if_its_steps_gain_nothing(gain, n_passes, converged):
    likelihood, rule, starts = problem(1)
    source = Tampered(likelihood.source, lambda number, counts, _: (counts, np.array([gain * number - 100.0])))
    [estimate] = climb(Likelihood(source), rule._replace(accelerate=False, patience=10, max_passes=35), starts, SERIAL)
    assert (len(estimate.history), estimate.converged) == (n_passes, converged)


@pytest.mark.parametrize("score", [-np.inf, np.nan])
def test_a_quasi_newton_trial_without_a_score_is_shortened(score):
    likelihood, rule, starts = problem(1)
    source = Tampered(
        likelihood.source, lambda number, counts, scores: (counts, np.array([score]) if number == 4 else scores)
    )
    [estimate] = climb(Likelihood(source), rule, starts, SERIAL)
    accepted, rejected, shortened = source.trials[3:6]
    assert np.linalg.norm(shortened - accepted) / np.linalg.norm(rejected - accepted) == pytest.approx(0.1, abs=0.05)
    assert estimate.converged
    assert estimate.objective > estimate.history[3] == estimate.history[2]
