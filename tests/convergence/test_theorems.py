"""The three conditions and both theorems."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgm_hlc import HLCModel
from pgm_hlc import convergence as cv
from pgm_hlc.families.drafts import drafts_of
from pgm_hlc.model.evidence import read_tables
from pgm_hlc.study import strong_dependence_model


def errors_of(problem, population, start, conditions, n_steps=30):
    path = cv.iterate(problem, start, n_steps, cv.FirstOrder(conditions.step))
    return np.linalg.norm(path - population.optimum, axis=1)


@pytest.mark.parametrize(("optimum", "gamma"), [([2], 0.021655), ([2, 0], 0.068597), ([1, 1, 1, -1], 0.068597)])
def test_the_mixture_at_snr_2(optimum, gamma):
    at_optimum, in_ball = (cv.estimate_conditions(cv.MixturePopulation(optimum), radius) for radius in (0, 0.5))
    assert at_optimum.gamma == pytest.approx(gamma, abs=5e-7)
    assert_allclose([at_optimum.lambda_, at_optimum.mu, in_ball.lambda_, in_ball.mu], 1, atol=1e-8)
    assert str(in_ball).startswith("Estimated")


def test_gamma_falls_exponentially_in_the_squared_snr():
    snrs = np.arange(2, 5.5, 0.5)
    logs = np.log([cv.estimate_conditions(cv.MixturePopulation([snr, 0]), snr / 4).gamma for snr in snrs])
    slopes = np.diff(logs) / np.diff(snrs**2)
    assert ((slopes > -0.6) & (slopes < -0.4)).all()  # a Gaussian tail has -1/2


def test_the_search_finds_what_a_grid_finds():
    mixture = cv.MixturePopulation([2, 0])
    offsets = [r * np.array([np.cos(a), np.sin(a)]) for r in (0.1, 0.3, 0.5) for a in np.linspace(0, np.pi, 181)]
    moved = [mixture.surrogate(mixture.optimum + offset).maximizer() - mixture.optimum for offset in offsets]
    gamma = (np.linalg.norm(moved, axis=1) / np.linalg.norm(offsets, axis=1)).max()
    assert cv.estimate_conditions(mixture, 0.5).gamma == pytest.approx(gamma, rel=1e-4)


def linkage_conditions(pi, radius):
    grid = np.linspace(pi - radius, pi + radius, 2000)
    curvatures = pi / 2 / grid**2 + (1 - pi) / 2 / (1 - grid) ** 2
    return 1 / (2 * grid[0] * (2 + grid[0])), curvatures.min(), curvatures.max()


def test_linkage_against_its_closed_forms():
    found = cv.estimate_conditions(cv.LinkagePopulation(0.3), 0.1)
    assert_allclose([found.gamma, found.lambda_, found.mu], linkage_conditions(0.3, 0.1), rtol=1e-4)
    radius = cv.basin_radius(cv.LinkagePopulation(0.3))
    assert [np.less(*linkage_conditions(0.3, share * radius)[:2]) for share in (0.98, 1.02)] == [True, False]


def test_the_error_floor_scales_as_the_root_of_d_over_n():
    scaled = []
    for d, n in [(4, 500), (4, 8000), (16, 500), (16, 2000)]:
        mixture = cv.MixturePopulation(2 * np.eye(d)[0])
        ends = [cv.iterate(mixture.sample(n, seed), mixture.optimum, 8)[-1] for seed in range(40)]
        scaled.append(np.sqrt(np.square(ends - mixture.optimum).sum(axis=1).mean() * n / d))
    assert_allclose(scaled, 1, atol=0.15)


def test_the_sample_size_at_high_snr_is_that_of_a_mean():
    mixture = cv.MixturePopulation([5.0])
    n_rows = cv.sample_size(mixture, cv.estimate_conditions(mixture, 1), 0.01, delta=0.5, pilot_rows=50, n_samples=300)
    assert n_rows == pytest.approx((0.6745 / 0.01) ** 2, rel=0.3)


@pytest.mark.parametrize("level", [3, 5])
def test_first_order_em_on_a_tree_stays_under_both_bounds(level):
    tree = cv.TreePopulation(strong_dependence_model(level, height=2, branching=3, card=2, seed=1))
    at_optimum = cv.estimate_conditions(tree)
    assert_allclose([at_optimum.lambda_, at_optimum.mu], 1, atol=1e-6)
    radius = cv.basin_radius(tree) / 2
    conditions = cv.estimate_conditions(tree, radius)
    n_rows = 4 * cv.sample_size(tree, conditions, radius, delta=0.1, n_samples=10)
    deviation = cv.uniform_deviation(tree, radius, n_rows, delta=0.1, n_samples=10)
    bounds = cv.population_bound(conditions, radius, 30), cv.sample_bound(conditions, radius, 30, deviation)
    for seed, direction in enumerate(np.random.default_rng(0).standard_normal((5, len(tree.optimum)))):
        start = 0.999 * radius * direction / np.linalg.norm(direction)
        for problem, bound in zip((tree, tree.sample(n_rows, seed)), bounds, strict=True):
            assert (errors_of(problem, tree, start, conditions) <= bound + 1e-12).all()


def test_there_is_no_bound_where_the_conditions_fail():
    ridge = cv.TreePopulation(strong_dependence_model(3, height=1, branching=2, seed=0))
    assert cv.basin_radius(ridge) == 0
    assert "no bound" in str(cv.estimate_conditions(ridge))
    failing, holding = cv.Conditions(2, 1, 3, radius=1), cv.Conditions(0.5, 1, 3, radius=1)
    assert_allclose(cv.sample_bound(holding, 1, 2, deviation=0.1), [1.2, 0.95, 0.7625])
    for call in (
        lambda: cv.population_bound(failing, 0.5, 3),
        lambda: cv.sample_size(ridge, failing, 0.1),
        lambda: cv.population_bound(holding, 1.5, 3),
        lambda: cv.sample_bound(holding, 1, 3, deviation=0.6),
    ):
        with pytest.raises(cv.ConditionsError, match="no bound"):
            call()


def test_a_monte_carlo_population_is_near_the_exact_one():
    model = strong_dependence_model(4, height=1, branching=5, zero_fraction=0.1, seed=0)
    exact, simulated = cv.TreePopulation(model), cv.TreePopulation(model, monte_carlo_rows=200_000)
    assert cv.estimate_conditions(simulated).gamma == pytest.approx(cv.estimate_conditions(exact).gamma, abs=0.02)
    assert_allclose(simulated.surrogate(simulated.optimum).maximizer(), 0, atol=1e-4)


def test_labels_are_aligned_to_the_optimum():
    model = strong_dependence_model(3, height=2, seed=0)
    schema, tables = read_tables(model)
    for latent in schema.tree.latents:
        for entries in drafts_of(schema.specification).by_state(latent):
            tables[entries] = np.roll(tables[entries], 1, axis=0)
    assert_allclose(cv.TreePopulation(model).coordinates(HLCModel.from_tables(schema, tables)), 0, atol=1e-12)
