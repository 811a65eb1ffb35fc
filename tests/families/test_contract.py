"""What every family must do. A new family needs only a model in `cases.MODELS`."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import xlogy

from pgm_hlc import LatentTreeModel, Sample, TreeEM, log_likelihood, n_parameters
from pgm_hlc.core.pgmpy_io import read_fit, write_cpds
from pgm_hlc.engine import planned
from pgm_hlc.engine.tree import FLOOR
from pgm_hlc.families.drafts import drafts_of
from pgm_hlc.families.states import reorder_states
from pgm_hlc.inference import source
from pgm_hlc.inference.distribution import Distribution
from pgm_hlc.inference.information import Information
from pgm_hlc.inference.likelihood import Likelihood
from pgm_hlc.support.workers import Workers

from .cases import FRAME, MODELS, BruteForce, fitted

pytestmark = [
    pytest.mark.parametrize("name", MODELS),
    pytest.mark.filterwarnings("ignore::pgm_hlc.SpecificationWarning"),
]

STEP = 1e-5
with_and_without_a_prior = pytest.mark.parametrize("has_prior", [False, True], ids=["no prior", "prior"])


class Problem:
    def __init__(self, name, weights=None, frame=FRAME, has_prior=False):
        self.model = fitted(name)
        self.fit = read_fit(self.model)
        self.specification = self.fit.specification
        self.tree = self.specification.tree
        if has_prior:
            prior = np.random.default_rng(4).uniform(0.5, 10, self.tree.n_entries)
            self.specification = self.specification.constrained(self.specification.fixed_nodes, prior)
        self.drafts = drafts_of(self.specification)
        rows = Sample(frame, weights, "frequency").rows(self.fit.schema.reader)
        self.rows, self.weights = rows.observations.merged(self.tree, rows.weights)
        self.likelihood = Likelihood.of(self.specification, self.rows, self.weights, Workers())

    def normalized(self, models):
        """With free tables that sum to 1, and with what is not estimated as the fit has it."""
        end = self.specification.n_probabilities
        probabilities = models[:, :end] / self.specification.totals(models[:, :end])
        return self.specification.with_fixed(np.hstack([probabilities, models[:, end:]]), self.fit.theta)

    def random(self, n_models):
        """Models about halfway between the fit and a random start."""
        rng, drafts = np.random.default_rng(1), self.drafts
        noise = drafts.random(rng, n_models)
        noise += ~drafts.is_probability * rng.normal(0, 0.3, noise.shape)
        return self.normalized(drafts.nearest((drafts.of(self.fit.theta) + noise) / 2))

    def around(self, theta, directions):
        """The models a small step ahead along each direction, and as far behind. Probabilities change by factors."""
        is_probability = np.arange(len(theta)) < self.specification.n_probabilities
        steps = STEP * directions * np.where(is_probability, theta, 1)
        return self.normalized(theta + steps), self.normalized(theta - steps)

    def model_at(self, theta):
        model = self.model.copy()
        model.add_cpds(*write_cpds(replace(self.fit, theta=theta), list(model)))
        return model

    def log_priors(self, models):
        return xlogy(self.specification.prior, self.specification.tables(models)).sum(axis=-1)

    def by_rows(self, models):
        return np.array(
            [Distribution(self.specification, each).log_likelihoods(self.rows, self.weights) for each in models]
        )


WEIGHTS = np.random.default_rng(2).integers(1, 4, len(FRAME))


def test_the_likelihood_and_the_posteriors_equal_brute_force(name):
    model, frame = fitted(name), FRAME[FRAME["school"] < 3]
    brute_force = BruteForce(model)
    total, joints = brute_force.solve(frame)
    assert log_likelihood(model, frame) == pytest.approx(total, abs=1e-7)
    posteriors, best = model.predict_probability(frame), model.predict(frame.dropna())
    for axis, latent in enumerate(brute_force.latents, 1):
        margins = np.moveaxis(joints, axis, 1).reshape(len(frame), 2, -1).sum(axis=2)
        assert_allclose(posteriors[[f"{latent}_0", f"{latent}_1"]], margins, atol=1e-8)
    if name != "multilevel":
        complete = joints[frame.notna().all(axis=1)]
        modes = np.unravel_index(complete.reshape(len(complete), -1).argmax(axis=1), complete.shape[1:])
        assert_allclose(best[brute_force.latents].T, modes)


def test_lanes_and_batches_equal_the_numpy_pass(name, monkeypatch):
    whole = Problem(name, WEIGHTS)
    models = whole.random(11)
    together = whole.likelihood.source.expect(models, Workers())
    assert_allclose(together.log_likelihoods, whole.by_rows(models) @ whole.weights, rtol=1e-10)
    monkeypatch.setattr(source, "_FEWEST_ROWS_WITH_POTENTIALS", 48)
    monkeypatch.setattr(planned, "_BATCH_ROWS", (48, 48))
    monkeypatch.setattr(source, "_STATES_PER_BATCH", 1)
    alone = Problem(name, WEIGHTS).likelihood.source.expect(models[9:10], Workers())
    assert_allclose(alone.statistics[0], together.statistics[9], rtol=1e-8, atol=1e-8)


def test_the_score_equals_numerical_differences(name):
    problem = Problem(name, WEIGHTS)
    information = Information(problem.likelihood, problem.random(1)[0], Workers())
    chart, units = information.chart, np.arange(len(problem.rows)) if name != "multilevel" else problem.rows.clusters
    units = np.unique(units, return_inverse=True)[1]
    ahead, behind = (problem.by_rows(chart.moved(step * np.eye(len(chart)))) for step in (1e-5, -1e-5))
    by_unit = (ahead - behind) / 2e-5 * problem.weights @ np.eye(units.max() + 1)[units]
    assert_allclose(information.score, by_unit.sum(axis=1), atol=1e-4)
    assert_allclose(chart.unit_scores(problem.rows, problem.weights, units), by_unit.T, atol=1e-5)


def test_the_gradient_equals_differences_of_the_brute_force_likelihood(name):
    """Brute force is slow, so it takes one random direction, to which every wrong entry would add."""
    frame = FRAME[FRAME["school"] < 2]
    problem = Problem(name, frame=frame)
    [theta], end = problem.random(1), problem.specification.n_probabilities
    [ahead], [behind] = problem.around(theta, np.random.default_rng(3).normal(size=(1, len(theta))))
    higher, lower = (BruteForce(problem.model_at(each)).solve(frame)[0] for each in (ahead, behind))
    ascent = problem.likelihood.step(theta[None], Workers())
    gradient = np.append(ascent.counts[0] / np.where(theta[:end] > 0, theta[:end], 1), ascent.gradient[0])
    assert gradient @ (ahead - behind) / (2 * STEP) == pytest.approx((higher - lower) / (2 * STEP), abs=1e-5)


@with_and_without_a_prior
def test_the_gradient_of_each_coefficient_equals_numerical_differences(name, has_prior):
    problem = Problem(name, WEIGHTS, has_prior=has_prior)
    likelihood, models = problem.likelihood, problem.random(1)
    expectation = likelihood.source.expect(models, Workers())
    gradient = likelihood.ascent(models, expectation).gradient
    assert_allclose(likelihood.gradient(models, expectation.statistics), gradient, atol=1e-9)
    if problem.specification.parametric:
        directions = np.eye(problem.specification.size)[problem.specification.n_probabilities :]
        ahead, behind = (
            problem.by_rows(each) @ problem.weights + problem.log_priors(each)
            for each in problem.around(models[0], directions)
        )
        assert_allclose(gradient[0], (ahead - behind) / (2 * STEP), atol=1e-4)


@with_and_without_a_prior
def test_an_em_step_never_loses(name, has_prior):
    problem = Problem(name, WEIGHTS, has_prior=has_prior)
    prior = problem.specification.prior[problem.specification.table_entries]
    starts = problem.drafts.random_thetas(np.random.default_rng(0), 8)
    models, history = np.vstack([problem.random(8), problem.normalized(starts)]), []
    for _ in range(15):
        ascent = problem.likelihood.step(models, Workers())
        log_priors = problem.log_priors(models)
        assert_allclose(ascent.log_priors + xlogy(prior, models[:, : len(prior)]).sum(axis=1), log_priors)
        history.append(ascent.log_likelihoods + log_priors)
        models = problem.normalized(np.hstack([ascent.counts + prior + FLOOR, ascent.target]))
    assert np.diff(history, axis=0).min() > -1e-7
    assert (history[-1] > history[0] + 1).all()


def test_an_m_step_does_not_depend_on_a_wild_model_in_its_batch(name):
    problem = Problem(name)
    likelihood, models = problem.likelihood, problem.random(2)
    alone = likelihood.step(models[:1], Workers())
    expectation = likelihood.source.expect(models, Workers())
    for block in problem.specification.terms:
        expectation.statistics[1, block.sums.flat[-1]] *= 1e15
    together = likelihood.ascent(models, expectation)
    assert_allclose(together.target[:1], alone.target, atol=1e-9)
    assert_allclose(together.counts[:1], alone.counts, atol=1e-9)


def test_the_parameter_count_equals_the_jacobians_rank(name):
    problem = Problem(name)
    [theta], count = problem.random(1), n_parameters(fitted(name))
    directions = np.random.default_rng(3).normal(size=(count + 5, len(theta)))
    ahead, behind = map(problem.by_rows, problem.around(theta, directions))
    sizes = np.linalg.svd(ahead - behind, compute_uv=False)
    assert (sizes > 1e-8 * sizes[0]).sum() == count


def test_a_basis_has_an_independent_direction_for_each_parameter(name):
    """They must be independent in what they do to the likelihood, and not only as vectors."""
    problem = Problem(name)
    [theta] = problem.random(1)
    for block in problem.specification.parametric:
        basis = block.family.basis(block.shape)
        assert basis.shape == (block.family.size(block.shape), block.n_parameters)
        directions = basis.T @ np.eye(len(theta))[block.entries]
        ahead, behind = map(problem.by_rows, problem.around(theta, directions))
        sizes = np.linalg.svd(ahead - behind, compute_uv=False)
        assert (sizes > 1e-8 * sizes[0]).sum() == block.n_parameters


def test_the_natural_parameters_give_the_same_model(name):
    problem = Problem(name)
    [theta] = problem.random(1)
    rebuilt = np.where(problem.specification.free, np.nan, theta)
    for block in problem.specification.blocks:
        values = block.natural(theta)
        assert len(values) == len(block.family.parameters(block.shape, block.units))
        rebuilt[block.coefficients] = block.family.from_natural(values, block.shape, block.units)
        assert_allclose(block.natural(rebuilt), values, rtol=1e-9, atol=1e-12)
    assert_allclose(*problem.by_rows([rebuilt, theta]), rtol=1e-10, atol=1e-12, equal_nan=False)


def test_the_tables_give_the_same_model(name):
    problem = Problem(name)
    specification, models = problem.specification, problem.random(2)
    tables = specification.tables(models)
    others = models.copy()  # of which only the coefficients that no table determines may count
    others[:, : specification.n_probabilities] = 0.5
    for block in specification.parametric:
        others[:, block.coefficients[block.family.in_table(block.shape)]] = 0
    for given in models, others:
        rebuilt = specification.with_tables(given, tables)
        assert_allclose(specification.tables(rebuilt), tables, atol=1e-10)
        assert_allclose(problem.by_rows(rebuilt), problem.by_rows(models), rtol=1e-9, atol=1e-12)


def test_reordering_classes_keeps_the_likelihood_and_swaps_the_posteriors(name):
    problem = Problem(name)
    specification, swap = problem.specification, np.array([1, 0])
    [theta] = problem.random(1)

    def posteriors(theta, node):
        return Distribution(specification, theta).posteriors(problem.rows, [node], problem.weights)

    for latent in specification.latents.tolist():
        swapped = reorder_states(specification, theta, {latent: swap})
        assert_allclose(*problem.by_rows([swapped, theta]), rtol=1e-10, atol=1e-12)
        assert_array_equal(reorder_states(specification, swapped, {latent: swap}), theta)
        group, node = divmod(latent, len(specification.nodes))
        own = dict(problem.rows.by_group())[group]
        assert_allclose(posteriors(swapped, node)[own], posteriors(theta, node)[own][:, swap], atol=1e-10)


def test_weights_equal_repeats_in_any_order(name):
    repeated = FRAME.loc[FRAME.index.repeat(WEIGHTS)].sample(frac=1, random_state=0)
    estimators = [TreeEM(seed=0, n_jobs=1, max_iter=5, accelerate=False) for _ in range(2)]
    with pytest.warns(match="max_iter"):
        weighted, plain = (
            MODELS[name]().fit(data, em)
            for data, em in zip([Sample(FRAME, WEIGHTS, "frequency"), repeated], estimators, strict=True)
        )
    assert_allclose(weighted.parameters()["estimate"], plain.parameters()["estimate"], rtol=1e-6, atol=1e-9)
    assert log_likelihood(weighted, repeated) == pytest.approx(estimators[0].log_likelihood_)


def test_files_copies_and_pickles_lose_nothing(name, tmp_path):
    model = fitted(name)
    model.save(tmp_path / "model.json")
    for other in LatentTreeModel.load(tmp_path / "model.json"), model.copy(), pickle.loads(pickle.dumps(model)):
        pd.testing.assert_frame_equal(other.parameters(), model.parameters(), rtol=1e-14)
        pd.testing.assert_frame_equal(other.predict_probability(FRAME), model.predict_probability(FRAME), rtol=1e-12)
        assert (other.declarations.keywords, other.fit_record) == (model.declarations.keywords, model.fit_record)
        assert other.summary().partition("\n")[2] == model.summary().partition("\n")[2]


def test_simulated_rows_have_no_score_on_average(name):
    """That holds only if they are drawn from the model."""
    problem = Problem(name)
    given = pd.concat([FRAME.assign(school=FRAME["school"] + 40 * copy) for copy in range(10)], ignore_index=True)
    [truth] = problem.random(1)
    rows = Sample(problem.model_at(truth).simulate(given=given, seed=0)).rows(problem.fit.schema.reader)
    observations, weights = rows.observations.merged(problem.tree, rows.weights)
    information = Information(Likelihood.of(problem.specification, observations, weights, Workers()), truth, Workers())
    deviations = np.sqrt(information.chart.score_product(observations, weights).diagonal())
    assert abs(information.score / deviations).max() < 4
