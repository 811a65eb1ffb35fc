import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from pgm_hlc import LatentTreeSearch, TreeEM, datasets
from pgm_hlc_adapters import ExpectationMaximization, LatentTreeClustering
from pgm_hlc_adapters.sklearn.columns import unpack

from ..general import ITEMS, model_of, table

pytestmark = pytest.mark.filterwarnings("ignore::pgm_hlc.UnreplicatedWarning", "ignore::pgm_hlc.SpecificationWarning")

ROWS = table()


def quick(n_components=None, **options):
    return LatentTreeClustering(n_components, **{"effort": 0.01, "random_state": 0} | options)


def families_of(estimator):
    return {name: family.name for name, family in estimator.model_.declarations.families.items()}


def test_on_measurements_it_is_a_diagonal_gaussian_mixture():
    X = load_iris().data
    ours = quick(2, pseudo_count=0).fit(X)
    peer = GaussianMixture(2, covariance_type="diag", reg_covar=0, tol=1e-9, random_state=0).fit(X)
    assert_allclose(ours.score_samples(X), peer.score_samples(X), atol=0.01)
    assert_allclose(ours.bic(X), peer.bic(X), atol=0.01)
    assert adjusted_rand_score(ours.predict(X), peer.predict(X)) == 1
    assert_allclose(ours.sample(20_000)[0].mean(), X.mean(axis=0), atol=0.05)


def test_whole_amounts_are_measurements_and_scales_are_not():
    assert len(families_of(quick().fit(load_wine().data))) == 13
    rng = np.random.default_rng(0)
    rows = ROWS[[*ITEMS, "x", "visits"]].assign(
        stars=rng.integers(11, size=400) / 2, code=pd.Categorical(rng.integers(70, size=400))
    )
    assert families_of(quick().fit(rows)) == {"x": "gaussian"}
    assert families_of(quick(families={"visits": "poisson"}).fit(rows)) == {"x": "gaussian", "visits": "poisson"}
    assert families_of(quick(families="categorical").fit(rows)) == {}


@pytest.mark.parametrize("options", [{}, {"tree": "learn"}, {"families": "gaussian"}])
@pytest.mark.parametrize(
    "column",
    [
        {"key": range(400)},
        {"key": np.arange(400) * 7.0},
        {"key": [f"r{n}" for n in range(400)]},
        {"id": [*range(100)] * 4},
    ],
)
def test_an_identifier_is_refused(column, options):
    for weights in None, np.full(400, 50):
        with pytest.raises(ValueError, match=r"Column '(key|id)' looks like an identifier"):
            quick(**options).fit(ROWS[ITEMS].assign(**column), sample_weight=weights)


def test_a_named_family_settles_the_doubt():
    assert families_of(quick(families={"pay": "gaussian"}).fit(ROWS[ITEMS].assign(pay=range(400)))) == {
        "pay": "gaussian"
    }


@pytest.mark.parametrize("kind", ["tied", "numeric", "groups"])
def test_a_given_tree_keeps_its_declarations(kind):
    clustering = quick(tree=model_of(kind), pseudo_count=0).fit(ROWS)
    expected = TreeEM(seed=0).fit(model_of(kind), ROWS).log_likelihood_
    assert_allclose(clustering.score_samples(ROWS).sum(), expected, atol=0.01)


@pytest.mark.parametrize("criterion", ["bic", "holdout"])
def test_a_learned_tree_separates_unrelated_measurements(criterion):
    rng = np.random.default_rng(0)
    X = 3 * rng.integers(2, size=(500, 2)).repeat(3, axis=1) + rng.normal(size=(500, 6))
    clustering = quick(tree="learn", criterion=criterion).fit(X)
    assert len(families_of(clustering)) == 6
    assert clustering.score(X) > quick(2).fit(X).score(X) + 0.5


def test_a_rare_label_is_a_gap_beside_measurements():
    rows = ROWS[[*ITEMS, "x"]]
    unseen, gap = quick().fit(rows).score_samples(rows.iloc[[0, 0]].assign(a=[7, np.nan]))
    assert unseen == gap


def test_criterion_and_time_limit_reach_the_search(election, monkeypatch):
    searches, fit = [], LatentTreeSearch.fit
    monkeypatch.setattr(LatentTreeSearch, "fit", lambda self, data: searches.append(self) or fit(self, data))
    with pytest.warns(ConvergenceWarning, match="stopped"):
        quick(tree="learn", criterion="aic", time_limit=0).fit(election)
    assert searches[0].criterion == "aic"
    for options in {"criterion": "aic"}, {"time_limit": 1}:
        with pytest.raises(ValueError, match="needs tree='learn'"):
            quick(**options).fit(election)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_array])
def test_a_sparse_matrix_equals_its_array(kind):
    X = ROWS[[*ITEMS, "x"]].assign(c=300 * ROWS["c"].fillna(0)).to_numpy()
    assert_array_equal(unpack(kind(X)).to_numpy(float, na_value=np.nan), X)
    assert_allclose(quick().fit(kind(X)).transform(kind(X)), quick().fit(X).transform(X))


def test_sparse_answers_are_not_made_dense_floats():
    X = sparse.random(20_000, 100, density=0.01, format="csc", random_state=0, data_rvs=np.ones)
    tracemalloc.start()
    unpack(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 20_000 * 100


@pytest.mark.parametrize("kind", ["plain", "tied", "numeric"])
def test_pgmpys_interface_keeps_declarations_and_reads_sparse_columns(kind):
    em = ExpectationMaximization(model_of(kind), ROWS.astype(dict.fromkeys(ITEMS, pd.SparseDtype(float, 0))))
    em.get_parameters(seed=0)
    assert_allclose(em.estimator_.log_likelihood_, TreeEM(seed=0).fit(model_of(kind), ROWS).log_likelihood_)


def test_a_learned_tree_has_the_covariances_of_its_measurements():
    irises = datasets.load("iris")[datasets.items("iris")]
    clustering = LatentTreeClustering(tree="learn", pseudo_count=0, random_state=0).fit(irises)
    assert clustering.log_likelihood_ == pytest.approx(-215.168351, abs=0.01)  # PLTM-EAST's
