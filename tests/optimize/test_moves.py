"""Each move, alone, must escape a local maximum that is planted by construction."""

import itertools

import numpy as np
import pytest

from pgm_hlc.engine.tree import NO_PARENT, Tree
from pgm_hlc.inference.likelihood import Likelihood
from pgm_hlc.optimize import moves, pool, repair
from pgm_hlc.optimize.climb import climb, leave_saddles
from pgm_hlc.optimize.climber import Climber
from pgm_hlc.optimize.search import ALL_MOVES
from pgm_hlc.optimize.tuning import SearchTuning
from pgm_hlc.optimize.update import make_rule

from ..engine.test_e_step import SERIAL, source_of

# Four groups of rows, of which each says yes to three columns of its own. With three classes, two groups must share
# one, and each choice of that pair leads to a local maximum.
# The sample is small, since `cool` crosses only shallow valleys.
SIZES = np.array([16, 14, 12, 10])
YES = np.where(np.repeat(np.eye(4), 3, axis=1), 0.85, 0.15)  # (group, column)
TREE = Tree(np.array([NO_PARENT] + [0] * 12), np.array([3] + [2] * 12), np.array([False] + [True] * 12))


@pytest.fixture(scope="module")
def likelihood():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(4), SIZES)
    codes = (rng.random((len(groups), 12)) < YES[groups]).T.astype(np.int16)
    return Likelihood(source_of(TREE, codes, np.ones(len(groups))))


@pytest.fixture(scope="module")
def maxima(likelihood):
    """The six planted maxima, lowest first. Each has withstood a nudge."""
    rule = make_rule(likelihood)
    found = []
    for pair in itertools.combinations(range(4), 2):
        classes = [list(pair), *([group] for group in range(4) if group not in pair)]
        yes = np.array([np.average(YES[groups], axis=0, weights=SIZES[groups]) for groups in classes])
        start = np.concatenate([[SIZES[groups].sum() for groups in classes], np.stack([1 - yes.T, yes.T], -1).ravel()])
        [end] = climb(likelihood, rule, start[None], SERIAL)
        found.append(leave_saddles(likelihood, rule, end, np.random.default_rng(0), SERIAL))
    found.sort(key=lambda estimate: estimate.objective)
    return found


def best_after(move, likelihood, maxima, seed=0):
    """The best objective that a search with only this move reaches from the two lowest maxima, with no fresh start."""
    rule = make_rule(likelihood)
    climber = Climber(likelihood, rule, maxima[0].theta, np.random.default_rng(seed), SERIAL, 20_000, SearchTuning())
    if move == "cool":
        return max(end.objective for end in pool.cool(climber, 16_000))
    alone = [moves.MOVES[move]] if move in moves.MOVES else []
    strategy = repair.Strategy([], alone, move == "recombine", False, n_leaders=2, n_candidates=8, patience=20.0)
    return repair.repair(climber, strategy, maxima[:2])[0].objective


@pytest.fixture
def planted_chains(monkeypatch, maxima, move):
    """`cool` begins from random tables, which could find a better maximum by luck. Begin it from the lowest one."""
    if move == "cool":
        monkeypatch.setattr(Tree, "random_tables", lambda _, rng, n_models: np.tile(maxima[0].theta, (n_models, 1)))


@pytest.mark.parametrize("move", ALL_MOVES)
@pytest.mark.usefixtures("planted_chains")
@pytest.mark.parametrize("seed", range(3))
def test_each_move_escapes_a_planted_maximum(move, seed, likelihood, maxima):
    assert best_after(move, likelihood, maxima, seed) > maxima[1].objective + 1


@pytest.mark.parametrize("move", ALL_MOVES)
@pytest.mark.usefixtures("planted_chains")
def test_nothing_escapes_when_the_move_changes_nothing(move, likelihood, maxima, monkeypatch):
    monkeypatch.setattr(
        moves,
        "MOVES",
        dict.fromkeys(moves.MOVES, lambda climber, theta, n_starts, latents: np.tile(theta, (n_starts, 1))),
    )
    monkeypatch.setattr(repair, "recombine", lambda climber, one, other: one)
    monkeypatch.setattr(Climber, "stochastic_em", lambda climber, starts, *_: starts)
    assert best_after(move, likelihood, maxima) < maxima[1].objective + 0.01
