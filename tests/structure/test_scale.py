"""Searches on samples, on partitions, and for wide models."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pgm_hlc import LatentTreeSearch, is_regular, log_likelihood, n_parameters, robinson_foulds
from pgm_hlc.data.parts import read_partition
from pgm_hlc.study import strong_dependence_model

TRUTH = strong_dependence_model(4, height=2, seed=0)
DATA = TRUTH.simulate(4000, seed=0)

pytestmark = pytest.mark.filterwarnings("ignore::pgm_hlc.UnreplicatedWarning")


class InParts:
    """Partitions in this process."""

    def __init__(self, parts):
        self.parts = [part for part in parts if part is not None]

    def collect(self, function):
        return [function(part) for part in self.parts]

    def keep(self, function):
        return InParts(self.collect(function))


def in_parts(data, weight_column=None, weight_type=None):
    return InParts(read_partition(n, data[n::3], weight_column, weight_type) for n in range(3))


@pytest.mark.parametrize("form", [lambda data: data, in_parts])
@pytest.mark.parametrize("most_cells", [1e5, 1e8])
def test_a_sample_too_small_for_the_tree_grows_and_the_score_is_of_all_rows(form, most_cells, monkeypatch):
    tuning = replace(LatentTreeSearch._tuning, first_sample=50, most_sample_cells=most_cells)
    monkeypatch.setattr(LatentTreeSearch, "_tuning", tuning)
    search = LatentTreeSearch(effort=0.1).fit(form(DATA))
    model = search.model_
    assert (robinson_foulds(model, TRUTH), set(model.latent_card.values())) == (0, {3})
    assert search.score_ == pytest.approx(log_likelihood(model, DATA) - n_parameters(model) / 2 * math.log(4000))
    assert search.log_likelihood_ > log_likelihood(TRUTH, DATA)


def test_weights_in_partitions_mean_what_they_do_in_a_frame():
    data = DATA[:600].assign(w=np.random.default_rng(0).random(600) + 1)
    here = LatentTreeSearch(effort=0.1, weight_type="sampling").fit(data, "w")
    there = LatentTreeSearch(effort=0.1).fit(in_parts(data, "w", "sampling"))
    assert (there.score_, there.model_.fit_record.n) == pytest.approx((here.score_, 600), abs=0.01)
    with pytest.raises(ValueError, match="weight_type"):
        LatentTreeSearch().fit(in_parts(data, "w"))


@pytest.mark.filterwarnings("ignore:The classes of .* are not identified")
def test_wide_latents_predict_what_no_small_tree_explains():
    """Each column depends on the three before it, so the true likelihood is known."""
    rng = np.random.default_rng(0)
    chances, rows = rng.beta(0.4, 0.4, (16, 8)).clip(0.02, 0.98), np.zeros((6000, 19), dtype=int)
    true = np.zeros(6000)
    for column in range(16):
        chance = chances[column, rows[:, column : column + 3] @ [1, 2, 4]]
        rows[:, column + 3] = rng.random(6000) < chance
        true += np.log(np.where(rows[:, column + 3], chance, 1 - chance))
    train, test = pd.DataFrame(rows[:3000, 3:]), pd.DataFrame(rows[3000:, 3:])
    one, other = (
        LatentTreeSearch(criterion="holdout", effort=0.05, n_jobs=n).fit(train[::step]) for n, step in ((1, 1), (2, -1))
    )
    small = LatentTreeSearch(effort=0.05).fit(train).model_
    assert one.score_ == other.score_
    assert is_regular(one.model_)
    assert log_likelihood(one.model_, test) > max(log_likelihood(small, test), 1.03 * true[3000:].sum())
    capped = LatentTreeSearch(criterion="holdout", effort=0.05, max_states=3, groups=[[0, 15]]).fit(train).model_
    assert (max(capped.latent_card.values()), capped.get_parents(0)) == (3, capped.get_parents(15))
