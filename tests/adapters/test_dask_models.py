"""Every kind of model on partitions. They stay in this process, but all that a cluster would send is pickled."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pgm_hlc import GlobalSearchEM, LatentTreeModel, LeftOutWarning, Sample, TreeEM, log_likelihood
from pgm_hlc.data import used_rows
from pgm_hlc.data.parts import read_partition

from ..general import ITEMS, KEYWORDS, LEVELS, model_of, table
from .trajectories import ANSWERS, PANEL, TIMES, WAVES

ROWS = table()
CUTS = [0, 100, 100, 260, 400]  # between schools, and the first partition has only one site


class Parts:
    def __init__(self, parts):
        self.parts = [sent(part) for part in parts if part is not None]

    def collect(self, function):
        return sent(list(map(sent(function), self.parts)))

    def keep(self, function):
        return Parts(map(sent(function), self.parts))


def sent(value):
    return pickle.loads(pickle.dumps(value))


def split(rows, cuts=CUTS, weights=None, weight_type=None):
    return Parts(read_partition(n, rows.iloc[a:b], weights, weight_type) for n, (a, b) in enumerate(pairwise(cuts)))


def em():
    return TreeEM(seed=0, tol=1e-9, show_progress=False)


def assert_same_fit(model, local, parts):
    here, there = model.copy().fit(local, em()), model.copy().fit(parts, estimator := em())
    assert_allclose(estimator.log_likelihood_, log_likelihood(here, local), atol=1e-4)
    assert_allclose(log_likelihood(there, local), log_likelihood(here, local), atol=1e-4)
    assert_allclose(log_likelihood(here, parts), log_likelihood(here, local))
    pd.testing.assert_frame_equal(there.parameters(), here.parameters(), atol=1e-4, rtol=1e-3)
    for name in "n", "n_rows", "n_incomplete", "n_clusters":
        assert getattr(there.fit_record, name) == pytest.approx(getattr(here.fit_record, name))


@pytest.fixture(autouse=True)
def _few_representatives(monkeypatch):
    monkeypatch.setattr(used_rows, "_REPRESENTATIVES", 20)


@pytest.mark.parametrize("kind", KEYWORDS)
def test_a_fit_and_a_score_equal_the_local_ones(kind):
    assert_same_fit(model_of(kind), ROWS, split(ROWS))


@pytest.mark.parametrize(
    "model",
    [
        LatentTreeModel.latent_growth(WAVES, 2, [0, 2, 4, 6], random_effects=1, growth_covariates="x", covariates="x"),
        LatentTreeModel.latent_growth(WAVES, 2, TIMES, random_effects=1, growth_covariates="scale(x)"),
        LatentTreeModel.latent_growth(ANSWERS, 2, families="categorical", growth_covariates="x"),
        LatentTreeModel.latent_class(
            ["y4", "visits"],
            2,
            families={"y4": "gaussian", "visits": "poisson"},
            direct_effects_by_class={"y4": "x"},
            direct_effects={"visits": "x"},
        ),
    ],
    ids=["fixed times", "times by row", "binary waves", "regressions"],
)
def test_so_do_those_of_curves_and_regressions(model):
    assert_same_fit(model, PANEL, split(PANEL, [0, 40, 100, 160]))  # The first partition has no last wave.


def test_binary_waves_with_times_by_row_have_the_local_coefficients():
    model = LatentTreeModel.latent_growth(ANSWERS, 2, TIMES, families="categorical")
    here, there = (model.copy().fit(rows, em()).parameters() for rows in (PANEL, split(PANEL, [0, 40, 100, 160])))
    is_mean = here["kind"] == "mean"  # Each wave's profile is averaged over the times of the representatives.
    assert is_mean.sum() == 4
    assert_allclose(there["estimate"][is_mean], here["estimate"][is_mean], atol=1e-4)


@pytest.mark.parametrize(("kind", "weight_type"), [("groups", "sampling"), ("multilevel", "frequency")])
def test_so_they_do_with_weights(kind, weight_type):
    rows = ROWS.assign(weight=np.arange(400) % 3)
    with pytest.warns() if weight_type == "sampling" else np.errstate():
        assert_same_fit(model_of(kind), Sample(rows, "weight", weight_type), split(rows, CUTS, "weight", weight_type))


@pytest.mark.parametrize("formula", ["center(age) + C(site)", "scale(center(age) ** 2)"])
def test_a_formula_learns_the_same_from_partitions(formula):
    assert_same_fit(LatentTreeModel.latent_class(ITEMS, 2, covariates=formula), ROWS, split(ROWS))


@pytest.mark.parametrize("kind", ["numeric", "covariates", "multilevel"])
def test_the_global_search_reaches_the_local_maximum(kind):
    search = GlobalSearchEM(effort=0.05).fit(model_of(kind), split(ROWS))
    assert_allclose(search.log_likelihood_, em().fit(model_of(kind), ROWS).log_likelihood_, atol=0.01)


def test_a_partition_may_lack_a_covariate_or_a_measurement():
    rows = ROWS.assign(age=ROWS["age"].mask(ROWS.index < 100), x=ROWS["x"].mask(ROWS.index >= 260))
    model = LatentTreeModel.latent_class([*ITEMS, "x"], 2, families={"x": "gaussian"}, covariates="age")
    with pytest.warns(LeftOutWarning, match="100 rows with a gap in 'age'"):
        assert_same_fit(model, rows, split(rows))
    with pytest.warns(LeftOutWarning, match="100 rows with a gap in 'age'"):
        log_likelihood(model.fit(ROWS, em()), split(rows))


def test_an_ordered_column_keeps_its_order_though_no_partition_has_all_of_it():
    rows = ROWS.sort_values("level", ascending=False)
    model = model_of("ordinal").fit(split(rows), em())
    assert model.get_cpds("level").state_names["level"] == LEVELS


def test_a_cluster_in_two_partitions_is_refused():
    model, parts = model_of("multilevel").fit(ROWS, em()), split(ROWS, [0, 110, 400])
    for call in lambda: model_of("multilevel").fit(parts, em()), lambda: log_likelihood(model, parts):
        with pytest.raises(ValueError, match="The rows of 5 in 'school' are in several partitions"):
            call()


def test_a_multilevel_model_refuses_sampling_weights_here_too():
    with pytest.raises(ValueError, match="no sampling weights"):
        model_of("multilevel").fit(split(ROWS.assign(weight=1.5), CUTS, "weight", "sampling"), em())
