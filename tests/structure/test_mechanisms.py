"""Parts of the tree search that others would make up for. With next to no effort, there is just one climb."""

import numpy as np
import pandas as pd
import pytest

from pgm_hlc import HLCModel, LatentTreeSearch, log_likelihood, n_parameters

from .test_families import FAMILIES, TRUTH, simulate

pytestmark = pytest.mark.filterwarnings("ignore::pgm_hlc.UnreplicatedWarning")


def climb(start, data, seed=0, **settings):
    return LatentTreeSearch(seed=seed, start=start, effort=1e-6, n_jobs=1, **settings).fit(data)


@pytest.mark.parametrize("column", ["x0", "n0", "o0"], ids=FAMILIES.get)
def test_a_misplaced_column_of_any_family_goes_home_in_one_move(column):
    edges = [("L2" if child == column else parent, child) for parent, child in TRUTH.edges]
    trace = climb(HLCModel(edges, latent_card=3), simulate(600), families=FAMILIES).trace_
    assert (trace["move"].iloc[0], list(trace["columns"].iloc[0])) == ("move node", [column])


@pytest.mark.filterwarnings("ignore::pgm_hlc.SpecificationWarning")  # Only the score of the reference matters.
def test_dependent_columns_under_different_latents_are_brought_together():
    """`u` and `v` each depend most on their own latent, so the likely edits alone often end about 20 lower."""
    rng = np.random.default_rng(0)

    def coin(probability):
        return rng.random(2000) < probability

    first = coin(0.5)
    second = first ^ coin(0.2)
    columns = {f"a{number}": first ^ coin(0.1) for number in range(4)}
    columns |= {f"b{number}": second ^ coin(0.1) for number in range(4)}
    common_answer = coin(0.5)
    is_common = coin(0.45)
    columns["u"] = np.where(is_common, common_answer, first)
    columns["v"] = np.where(is_common, common_answer, second)
    data = pd.DataFrame(columns)
    own = [(name[0].upper(), name) for name in data if name not in ("u", "v")]
    apart = HLCModel([*own, ("A", "B"), ("A", "u"), ("B", "v")])
    together = HLCModel([*own, *(("H", node) for node in ("A", "B", "u", "v"))], latent_card={"H": 6}).fit(data)

    score = log_likelihood(together, data) - n_parameters(together) / 2 * np.log(len(data))
    assert min(climb(apart, data, seed).score_ for seed in range(3)) > score - 1
