import numpy as np

from pgm_hlc.engine.observations import Observations
from pgm_hlc.engine.rows import sample
from pgm_hlc.engine.tree import NO_PARENT, Tree
from pgm_hlc.families.specification import Specification
from pgm_hlc.inference.likelihood import Likelihood
from pgm_hlc.optimize.climber import Climber
from pgm_hlc.optimize.repair import Strategy, repair
from pgm_hlc.optimize.tuning import SearchTuning
from pgm_hlc.optimize.update import make_rule
from pgm_hlc.support.workers import Workers

N_TREES = 4


def test_one_round_keeps_the_good_region_of_each_candidate():
    """Four separate latents are stuck on a saddle, and each candidate frees just one of them."""
    parent = np.append(np.full(N_TREES, NO_PARENT), np.arange(N_TREES).repeat(3))
    tree = Tree(parent, np.full(len(parent), 2), parent != NO_PARENT)
    stuck = np.full(tree.n_entries, 0.5)
    truth = stuck.copy()
    for leaf in np.flatnonzero(tree.observed):
        tree.table(truth, leaf)[:] = [[0.9, 0.1], [0.1, 0.9]]
    rng = np.random.default_rng(0)
    codes = sample(tree, truth, np.full((3 * N_TREES, 500), -1, dtype=np.int16), rng)[tree.observed]
    likelihood = Likelihood.of(Specification.of(tree), *Observations(codes).merged(tree, np.ones(500)), Workers())

    def free_one_latent_each(climber, theta, n_starts, latents):
        return np.array([np.where(tree.entries_of(parent == latent), truth, theta) for latent in range(n_starts)])

    climber = Climber(likelihood, make_rule(likelihood), stuck, rng, Workers(), np.inf, SearchTuning())
    on_saddle, best = climber.converge(np.array([stuck, truth]))
    climber.max_passes = climber.n_passes + 1  # which allows one round
    strategy = Strategy([], [free_one_latent_each], False, False, n_leaders=1, n_candidates=N_TREES, patience=1)

    [repaired] = repair(climber, strategy, [on_saddle])

    assert on_saddle.objective < best.objective - 500
    assert repaired.objective > best.objective - 0.01
