"""The tree search over ordinal, Gaussian and Poisson columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.exceptions import ConvergenceWarning

from pgm_hlc import (
    Gaussian,
    HLCModel,
    LatentTreeModel,
    LatentTreeSearch,
    TreeEM,
    analysis,
    datasets,
    log_likelihood,
    n_parameters,
    robinson_foulds,
)
from pgm_hlc.families.loglinear import Ordinal
from pgm_hlc.families.ordinal_step import fit_ordinal

from .test_scale import in_parts

pytestmark = pytest.mark.filterwarnings("ignore::pgm_hlc.UnreplicatedWarning")

IRIS = datasets.load("iris")[datasets.items("iris")]
KINDS = {"x": "gaussian", "y": "gaussian", "n": "poisson", "o": "ordinal", "c": "categorical"}
FAMILIES = {f"{kind}{group}": family for group in range(3) for kind, family in KINDS.items()}
TRUTH = HLCModel([("L0", "L1"), ("L1", "L2"), *((f"L{name[1]}", name) for name in FAMILIES)])


def simulate(n_rows, seed=0, gaps=0.0):
    """A chain of latents with three states, each over one column of every kind. x0 and y0 are correlated."""
    rng, columns = np.random.default_rng(seed), {}
    states = rng.integers(3, size=n_rows)
    for group in range(3):
        states = np.where(rng.random(n_rows) < 0.6, states, rng.integers(3, size=n_rows))
        one, other = rng.standard_normal((2, n_rows))
        columns[f"x{group}"] = 2.5 * states + one
        columns[f"y{group}"] = np.array([0, 3, 1])[states] + (other if group else 0.8 * one + 0.6 * other)
        columns[f"n{group}"] = rng.poisson(np.array([1, 4, 9])[states])
        columns[f"o{group}"] = (np.outer(states - 1, np.arange(5)) + rng.gumbel(size=(n_rows, 5))).argmax(axis=1)
        columns[f"c{group}"] = np.where(rng.random(n_rows) < 0.6, states, rng.integers(3, size=n_rows))
    return pd.DataFrame(columns).mask(rng.random((n_rows, len(columns))) < gaps)


def bic_score(model, data):
    return log_likelihood(model, data) - n_parameters(model) / 2 * np.log(len(data))


@pytest.fixture(scope="module")
def mixed():
    data = simulate(800, gaps=0.05)
    return data, LatentTreeSearch(families=FAMILIES, effort=0.1).fit(data)


def test_it_recovers_a_mixed_tree_with_gaps(mixed):
    data, search = mixed
    model = search.model_
    assert type(model) is LatentTreeModel
    assert robinson_foulds(model, TRUTH) == 0
    assert list(model.latent_card.values()) == [3, 3, 3]
    assert [set(each) for each in model.declarations.joint] == [{"x0", "y0"}]
    # Latents 2 + 6 + 6. Each group: Gaussians 12, rates 3, ordinal 4 + 2, categorical 6. And three covariances.
    assert n_parameters(model) == 14 + 3 * 27 + 3
    assert search.score_ == pytest.approx(bic_score(model, data))
    assert (model.fit_record.estimator, model.fit_record.n) == ("LatentTreeSearch", 800)


def test_the_result_is_a_maximum_and_a_warm_start(mixed):
    data, search = mixed
    warm = TreeEM(init_cpds={cpd.variable: cpd for cpd in search.model_.cpds}, seed=0).fit(search.model_, data)
    assert warm.history_[0] == pytest.approx(search.log_likelihood_, abs=0.01)
    assert warm.log_likelihood_ == pytest.approx(search.log_likelihood_, abs=0.01)


def test_the_result_survives_its_file(mixed, tmp_path):
    data, search = mixed
    search.model_.save(tmp_path / "tree.json")
    assert log_likelihood(LatentTreeModel.load(tmp_path / "tree.json"), data) == pytest.approx(search.log_likelihood_)


def test_the_searchs_own_score_is_the_engines():
    families = FAMILIES | {"x2": Gaussian(equal_variances=True)}
    data = simulate(400, 1)
    data.loc[::7, ["n0", "o1", "x2", "c2"]] = np.nan
    search = LatentTreeSearch(families=families, effort=0.1).fit(data)
    assert search.trace_["score"].iloc[-1] == pytest.approx(search.score_, abs=0.5)


def test_the_irises_reach_the_score_of_pltm_east():
    search = LatentTreeSearch(families="gaussian").fit(IRIS)
    assert search.score_ > -287.822563 - 1e-3
    assert search.score_ == pytest.approx(bic_score(search.model_, IRIS))


def test_units_change_nothing():
    factors = np.array([1e6, 1e-5, 3, 1])
    plain, scaled = (LatentTreeSearch(families="gaussian").fit(data) for data in (IRIS, (IRIS + 1000) * factors))
    assert scaled.score_ + len(IRIS) * np.log(factors).sum() == pytest.approx(plain.score_, abs=1e-4)
    assert scaled.model_.classify((IRIS + 1000) * factors).equals(plain.model_.classify(IRIS))


def test_weights_count_as_copies():
    counts = np.arange(len(IRIS)) % 3
    weighted = LatentTreeSearch(families="gaussian", weight_type="frequency").fit(IRIS, counts)
    copied = LatentTreeSearch(families="gaussian").fit(IRIS.loc[IRIS.index.repeat(counts)])
    assert weighted.score_ == pytest.approx(copied.score_)


def test_partitions_give_the_same_score():
    search = LatentTreeSearch(families="gaussian").fit(in_parts(IRIS))
    assert search.score_ == pytest.approx(-287.822563, abs=0.01)


def test_gaps_in_other_columns_do_not_hide_a_covariance():
    model = LatentTreeSearch(families=FAMILIES, effort=0.1).fit(simulate(2000, 2000, gaps=0.2)).model_
    assert list(model.latent_card.values()) == [3, 3, 3]
    assert [set(each) for each in model.declarations.joint] == [{"x0", "y0"}]


@pytest.mark.parametrize("spoil", [lambda x: x.clip(lower=1), lambda x: x.mask(x.index == 3, 50), np.round])
def test_no_variance_collapses_onto_ties_or_an_outlier(spoil):
    data = simulate(300)[["x1", "n1", "c1"]].assign(x1=lambda frame: spoil(frame["x1"] / 2))
    model = LatentTreeSearch(families={"x1": "gaussian", "n1": "poisson"}, effort=0.1).fit(data).model_
    assert model.parameters().query("kind == 'variance'")["estimate"].min() > 0.01


def test_columns_that_their_family_cannot_describe_are_refused():
    with pytest.raises(ValueError, match="Nearly all values of 'rare'"):
        LatentTreeSearch(families="gaussian").fit(IRIS.assign(rare=1.0 * (IRIS.index < 3)))
    with pytest.raises(ValueError, match="'x0' looks like a continuous measurement"):
        LatentTreeSearch(families="ordinal").fit(simulate(300))
    with pytest.raises(ValueError, match="'x0' has 300 answers"):
        LatentTreeSearch(families="ordinal", columns=["x0", "o0"]).fit(simulate(300))
    with pytest.raises(ValueError, match="not a whole number"):
        LatentTreeSearch(families="poisson").fit(IRIS)


def test_ordinal_columns_give_an_hlc_model_with_ordered_classes():
    data = simulate(500)[["o0", "o1", "o2", "c0"]]
    search = LatentTreeSearch(families=dict.fromkeys(["o0", "o1", "o2"], "ordinal"), effort=0.1).fit(data)
    assert type(search.model_) is HLCModel
    assert search.score_ == pytest.approx(bic_score(search.model_, data))
    odds = np.diff(np.log(search.model_.get_cpds("o0").get_values()), axis=0)
    assert_allclose(np.diff(odds, axis=1), np.diff(odds, axis=1)[[0] * 4], atol=1e-4)
    assert (np.diff(odds, axis=1) > 0).all()


@pytest.mark.parametrize("strength", [0.3, 3])
def test_the_ordinal_step_finds_the_maximum(strength):
    rng, scores = np.random.default_rng(0), np.arange(6.0)
    logits = rng.standard_normal(6) + strength * np.outer([-1, 0, 0.4, 1], scores)
    counts = softmax(logits, axis=1) * [[50], [100], [20], [300]] * rng.uniform(0.5, 1.5, logits.shape)
    shares, totals = counts.sum(axis=0) / counts.sum(), counts.sum(axis=1)
    z = (scores - shares @ scores) / np.sqrt(shares @ (scores - shares @ scores) ** 2)
    best = minimize(lambda x: -(counts * log_softmax(x[:6] + np.outer(x[6:], z), axis=1)).sum(), np.zeros(10))
    effects, constants, table = fit_ordinal(totals, counts @ z / totals, z, shares)
    assert (counts * np.log(table)).sum() == pytest.approx(-best.fun, abs=0.02)
    assert effects @ counts @ z + constants @ totals == pytest.approx(-best.fun, abs=0.02)


def test_a_stopped_search_is_as_good_as_its_start(mixed):
    data, search = mixed
    with pytest.warns(ConvergenceWarning, match="stopped"):
        stopped = LatentTreeSearch(families=FAMILIES, start=search.model_, time_limit=0).fit(data)
    assert stopped.score_ == pytest.approx(search.score_)


def test_an_unfitted_start_takes_the_searchs_families(mixed):
    data, search = mixed
    started = LatentTreeSearch(families=FAMILIES, start=TRUTH, effort=0.01).fit(data)
    assert started.score_ == pytest.approx(search.score_, abs=0.1)


def test_a_start_of_another_kind_is_refused(mixed):
    data, search = mixed
    with pytest.raises(ValueError, match="'n0' another family"):
        LatentTreeSearch(families=FAMILIES | {"n0": "gaussian"}, start=search.model_).fit(data)
    with pytest.raises(ValueError, match="no model with 'group'"):
        LatentTreeSearch(families="gaussian", start=LatentTreeModel.latent_class(IRIS, 2, group="g")).fit(IRIS)


def test_holdout_predicts_new_rows_as_well_as_the_true_tree(mixed):
    data, search = mixed
    model = LatentTreeSearch(families=FAMILIES, criterion="holdout", effort=0.02).fit(data).model_
    new = simulate(2000, 1)
    assert log_likelihood(model, new) > log_likelihood(search.model_, new) - 0.05 * len(new)


def test_the_true_splits_have_support(mixed):
    data, search = mixed
    assert analysis.split_support(search.model_, data, n_replicates=2)["support"].tolist() == [1, 1]


def draw_uneven_answers(n_rows=600):
    """Two classes, and three items whose answers lie at 0, 1 and 6 on their scale."""
    rng = np.random.default_rng(0)
    places = np.array([0, 1, 6])
    logits = np.outer(rng.choice([-0.4, 0.4], n_rows), places - 3)
    return pd.DataFrame({name: places[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)] for name in "abc"})


@pytest.mark.parametrize("declared_by", ["dtype", "family"])
def test_an_ordinal_column_keeps_its_declared_steps(declared_by):
    data = draw_uneven_answers()
    families = Ordinal(scores=(0, 1, 6))
    if declared_by == "dtype":
        data = data.astype(pd.CategoricalDtype(range(7), ordered=True))
        families = "ordinal"
    search = LatentTreeSearch(families=families, effort=0.1).fit(data)
    log_odds_ratios = np.diff(np.diff(np.log(search.model_.get_cpds("a").get_values()), axis=0), axis=1)
    assert log_odds_ratios[1] == pytest.approx(5 * log_odds_ratios[0])
    assert search.score_ == pytest.approx(bic_score(search.model_, data))
    assert search.trace_["score"].iloc[-1] == pytest.approx(search.score_, abs=0.2)


@pytest.mark.filterwarnings("ignore::pgm_hlc.SpecificationWarning")
def test_rows_of_weight_0_change_nothing():
    data = simulate(200)[["x1", "n1", "o1", "c1"]]
    junk = pd.DataFrame({"x1": 1e9, "n1": 10**6, "o1": 9, "c1": np.arange(300) + 0.5})
    families = {name: FAMILIES[name] for name in data}
    search = LatentTreeSearch(families=families, effort=0.1, weight_type="frequency")
    expected = search.fit(data).score_
    assert search.fit(pd.concat([data, junk]), np.repeat([1, 0], [200, 300])).score_ == pytest.approx(expected)


def test_a_measurement_that_numbers_the_rows_is_refused():
    with pytest.raises(ValueError, match="'id' looks like an identifier"):
        LatentTreeSearch(families="gaussian").fit(IRIS.assign(id=np.arange(len(IRIS))))
