"""A fit says when the columns or the classes make no sense, and is silent otherwise."""

import itertools
import math
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.parameter_estimator import DiscreteBayesianEstimator
from sklearn.exceptions import ConvergenceWarning

from pgm_hlc import HLCModel, LatentTreeSearch, SpecificationWarning, TreeEM, datasets, log_likelihood, n_parameters
from pgm_hlc.estimators.identifiability import can_identify

from .. import oracle
from ..references import POLCA_MAXIMA

VALUES, GSS, CARCINOMA = map(datasets.load, ["values", "gss82", "carcinoma"])


def fit(data, n_classes, sample_weight=None, **settings):
    return HLCModel.latent_class(data.columns, n_classes).fit(data, TreeEM(seed=0, **settings), sample_weight)


def test_a_constant_column_is_named_and_kept_at_no_cost():
    data = VALUES.assign(E="same")
    with pytest.warns(SpecificationWarning, match="only one label in 'E'") as caught:
        model = fit(data, 2)
    assert [warning.filename for warning in caught] == [__file__]
    assert (model.states["E"], n_parameters(model)) == (["same"], 9)
    assert log_likelihood(model, data) == pytest.approx(POLCA_MAXIMA["values", 2], abs=1e-3)


@pytest.mark.parametrize(
    "dummies",
    [
        pd.get_dummies(GSS),
        pd.get_dummies(GSS.mask(np.random.default_rng(0).random(GSS.shape) < 0.1), dtype=float),
        pd.get_dummies(GSS, drop_first=True, prefix_sep="."),
        pd.DataFrame(pd.get_dummies(GSS).to_numpy(int)),
    ],
    ids=["plain", "gaps", "reference dropped", "no names"],
)
def test_dummy_coding_is_pointed_out(dummies):
    with pytest.warns(SpecificationWarning, match="one-hot"):
        fit(dummies, 1)


def test_learning_points_out_dummy_coding():
    with pytest.warns(SpecificationWarning, match="'PURPOSE_Depends', 'PURPOSE_Good', 'PURPOSE_Waste of time' look"):
        LatentTreeSearch(seed=0, effort=0.01, max_states=1).fit(pd.get_dummies(GSS[["PURPOSE"]]))


@pytest.mark.parametrize(("n_rows", "share"), [(6, 0.5), (300, 0.01), (300, 0.1), (3000, 0.3)])
def test_ticked_boxes_are_not_taken_for_dummies(n_rows, share, recwarn):
    data = pd.DataFrame(np.random.default_rng(0).random((n_rows, 200)) < share).add_prefix("q1_")
    fit(data.loc[:, data.nunique() > 1], 1)
    assert not recwarn.list


@pytest.mark.parametrize("n_classes", [3, 4], ids=["deficient rank", "negative df"])
def test_the_default_fit_says_that_it_is_not_identified(n_classes):
    with pytest.warns(SpecificationWarning, match="classes of 'Class' are not identified"):
        HLCModel.latent_class(VALUES.columns, n_classes).fit(VALUES)


def test_a_fixed_table_can_identify_a_model(recwarn):
    marker = TabularCPD("A", 2, [[0, 1], [1, 0]], ["Class"], [2], {"A": [1, 2], "Class": [0, 1]})
    fit(VALUES[["A", "B"]], 2, init_cpds={"A": marker}, fixed=["A"])
    assert not recwarn.list


def has_full_rank(n_classes, cards, rng):
    """The Jacobian of a sum of outer products, which is a latent class model that is free to sum to anything."""
    n_free = n_classes * (sum(cards) - len(cards) + 1)
    if n_free > math.prod(cards):
        return False
    blocks = []
    for _ in range(n_classes):
        vectors = [rng.normal(size=(card, 1)) for card in cards]
        blocks += [reduce(np.kron, [*vectors[:i], np.eye(card), *vectors[i + 1 :]]) for i, card in enumerate(cards)]
    return np.linalg.matrix_rank(np.hstack(blocks)) == n_free


def test_the_rule_for_identification_agrees_with_the_jacobian():
    shapes = [shape for n in (1, 2, 3) for shape in itertools.combinations_with_replacement((1, 2, 3, 4, 5), n)]
    shapes += [(2, 2, 2, 2), (2, 2, 2, 3), (3, 2, 3, 2), (2, 2, 2, 2, 2), (2, 3, 9)]
    rng = np.random.default_rng(0)
    for cards, n_classes in itertools.product(shapes, range(1, 8)):
        assert can_identify(n_classes, cards) == has_full_rank(n_classes, cards, rng), (n_classes, cards)


def test_identical_classes_are_pointed_out():
    every_pattern = pd.DataFrame(itertools.product("ab", repeat=5))
    with pytest.warns(SpecificationWarning, match="identical classes of 'Class'"):
        fit(every_pattern, 2, m_step_estimator=DiscreteBayesianEstimator(prior_type="K2"))


def test_an_empty_class_is_blamed_on_the_model_only_at_a_maximum():
    start = {"Class": TabularCPD("Class", 3, [[0.5], [0.5], [0]])}
    with pytest.warns(ConvergenceWarning, match="empty class of 'Class'. Leave out tol"):
        fit(CARCINOMA, 3, init_cpds=start, accelerate=False, tol=10)
    assert log_likelihood(fit(CARCINOMA, 3, init_cpds=start), CARCINOMA) == pytest.approx(
        POLCA_MAXIMA["carcinoma", 3], abs=1e-3
    )
    # The prior ties the second class to answers that no row gives.
    never = DiscreteBayesianEstimator(prior_type="dirichlet", pseudo_counts={"A": [[0, 0], [0, 0], [0, 1e6]]})
    with pytest.warns(SpecificationWarning, match="empty class of 'Class'"):
        fit(VALUES, 2, state_names={"A": [1, 2, 3]}, m_step_estimator=never)


@pytest.mark.parametrize(
    ("edges", "latents"),
    [(["gH", "Ha", "Hb"], "H"), (["Ha", "Hb", "Hc", "cd"], "H"), (["HG", "Ha", "Hb", "Gc", "Gd"], "HG")],
    ids=["a group", "an observed internal node", "two latents"],
)
def test_barely_identified_trees_fit_in_silence(edges, latents, recwarn):
    model = HLCModel([tuple(edge) for edge in edges], latents=list(latents))
    oracle.with_random_cpds(model, dict.fromkeys(model, 2), np.random.default_rng(1))
    model.fit(model.simulate(20_000, seed=0), TreeEM(seed=0))
    assert not recwarn.list


def test_weights_that_sum_to_one_make_no_class_look_empty(recwarn):
    fit(CARCINOMA, 3, np.full(len(CARCINOMA), 1 / len(CARCINOMA)))
    assert not recwarn.list
