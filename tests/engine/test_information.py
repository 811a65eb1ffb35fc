import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgm_hlc import Specification
from pgm_hlc.engine.observations import Observations
from pgm_hlc.engine.rows import row_log_likelihoods
from pgm_hlc.engine.tree import Tree
from pgm_hlc.inference.information import Information, count_eigenvalues_above
from pgm_hlc.inference.likelihood import Likelihood
from pgm_hlc.support.workers import Workers

# A forest, with an observed node between two latents.
TREE = Tree(np.array([-1, 0, 0, 2, 3, 3, -1]), np.array([2, 3, 2, 3, 2, 4, 2]), np.array([0, 1, 1, 0, 1, 1, 1], bool))
RNG = np.random.default_rng(0)
TABLES = TREE.normalize(RNG.uniform(0.2, 1, TREE.n_entries))
CODES = np.array([RNG.integers(-1, card, 60) for card in TREE.card[TREE.observed]], dtype=np.int16)
WEIGHTS = RNG.uniform(0.5, 3, 60)
FREE = Specification.of(TREE)


@pytest.fixture
def information():
    with Workers() as workers:
        yield Information(Likelihood.of(FREE, Observations(CODES), WEIGHTS, workers), TABLES, workers)


def numerical_scores(chart, at, step=1e-4):
    ahead, behind = (
        np.array([row_log_likelihoods(TREE, tables, CODES) for tables in chart.moved(at + h * np.eye(len(at)))])
        for h in (step, -step)
    )
    return (ahead - behind).T / (2 * step)


def test_scores_and_their_product_match_differences_of_the_likelihood(information):
    chart = information.chart
    scores = numerical_scores(chart, np.zeros(len(chart)))
    assert len(chart) == TREE.n_parameters
    assert_allclose(information.score, WEIGHTS @ scores, atol=1e-6)
    assert_allclose(chart.score_product(Observations(CODES), WEIGHTS), (scores.T * WEIGHTS) @ scores, atol=1e-6)
    assert_allclose(chart.project_scores(Observations(CODES), np.eye(len(chart))), scores, atol=1e-6)
    assert_allclose(chart.sum_scores(Observations(CODES), np.eye(60), {}), scores, atol=1e-6)


def test_products_match_the_matrices(information):
    chart = information.chart
    directions = np.random.default_rng(1).normal(size=(3, len(chart))) * [[1], [100], [0]]
    assert_allclose(information.observed_times(directions), directions @ information.observed, atol=1e-4)


def test_observed_information_is_minus_the_hessian(information):
    direction = np.random.default_rng(1).normal(size=len(information.chart))
    behind, ahead = (WEIGHTS @ numerical_scores(information.chart, h * direction) for h in (-1e-3, 1e-3))
    assert_allclose(information.observed @ direction, (behind - ahead) / 2e-3, atol=1e-4)


def test_whitening_makes_the_complete_information_the_identity(information):
    chart = information.chart
    slopes = chart.jacobian.toarray()
    complete = slopes.T * (TREE.totals(information.counts) / TABLES) @ slopes  # that of multinomials
    assert_allclose(chart.whiten(complete), np.eye(len(chart)), atol=1e-12)
    assert_allclose(chart.whitening @ complete @ chart.whitening.T, np.eye(len(chart)), atol=1e-12)


@pytest.mark.parametrize("size", [0, 1, 2, 150])
def test_eigenvalues_are_counted_without_finding_them(size):
    rng = np.random.default_rng(0)
    basis, values = np.linalg.qr(rng.normal(size=(size, size)))[0], rng.choice([-1, 0, 1e-9, 1], size)
    for threshold in (-2, -0.5, 1e-12, 1e-6, 2):
        assert count_eigenvalues_above(basis * values @ basis.T, threshold) == (values > threshold).sum()
