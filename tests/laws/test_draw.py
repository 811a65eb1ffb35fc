from itertools import combinations

from .checks import SEEDS
from .draw import choose


def pairs_in(seeds):
    present = ([item for item in choose(seed).items() if item[1]] for seed in seeds)
    return {pair for items in present for pair in combinations(items, 2)}


def test_every_pair_of_features_meets_in_the_seeded_sample():
    assert pairs_in(range(2000)) - pairs_in(SEEDS) == set()
