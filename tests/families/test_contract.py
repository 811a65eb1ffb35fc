"""What every family must do. A new family needs only a model in `cases.MODELS`."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pgm_hlc import LatentTreeModel, Sample, TreeEM, log_likelihood, n_parameters
from pgm_hlc.core.fit import read_fitted
from pgm_hlc.families import steps
from pgm_hlc.inference import source
from pgm_hlc.inference.distribution import Distribution
from pgm_hlc.optimize.fisher import Information
from pgm_hlc.optimize.likelihood import Likelihood
from pgm_hlc.support.workers import Workers

from .cases import FRAME, MODELS, BruteForce, fitted

pytestmark = [
    pytest.mark.parametrize("name", MODELS),
    pytest.mark.filterwarnings("ignore::pgm_hlc.SpecificationWarning"),
]


class Problem:
    def __init__(self, name, weights=None):
        self.fit = read_fitted(fitted(name))
        self.specification, self.tree = self.fit.specification, self.fit.specification.tree
        rows = Sample(FRAME, weights, "frequency").rows(self.fit.schema.labels)
        self.rows, self.weights = rows.observations.merged(self.tree, rows.weights)
        self.likelihood = Likelihood.of(self.specification, self.rows, self.weights, Workers())

    def valid(self, models):
        return steps.project(
            self.specification, self.specification.with_fixed(self.tree.normalize(models), self.fit.parameters)
        )

    def random(self, n_models):
        rng = np.random.default_rng(1)
        noise = self.tree.random_tables(rng, n_models) + ~self.tree.is_probability * rng.normal(
            0, 0.3, self.tree.n_entries
        )
        return self.valid((self.fit.parameters + noise) / 2)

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


def test_lanes_and_blocks_equal_the_numpy_pass(name, monkeypatch):
    whole = Problem(name, WEIGHTS)
    models = whole.random(11)
    together = whole.likelihood.statistics.expect(models, Workers())
    assert_allclose(together.log_likelihoods, whole.by_rows(models) @ whole.weights, rtol=1e-10)
    monkeypatch.setattr(source, "_FEWEST_ROWS", 48)
    monkeypatch.setattr(source, "_STATES_PER_BLOCK", 1)
    alone = Problem(name, WEIGHTS).likelihood.statistics.expect(models[9:10], Workers())
    assert_allclose(alone.counts[0], together.counts[9], rtol=1e-8, atol=1e-8)


def test_the_score_equals_numerical_differences(name):
    problem = Problem(name, WEIGHTS)
    information = Information(problem.likelihood, problem.random(1)[0], Workers())
    chart, units = information.chart, np.arange(len(problem.rows)) if name != "multilevel" else problem.rows.clusters
    units = np.unique(units, return_inverse=True)[1]
    ahead, behind = (problem.by_rows(chart.moved(step * np.eye(len(chart)))) for step in (1e-5, -1e-5))
    by_unit = (ahead - behind) / 2e-5 * problem.weights @ np.eye(units.max() + 1)[units]
    assert_allclose(information.score, by_unit.sum(axis=1), atol=1e-4)
    assert_allclose(chart.unit_scores(problem.rows, problem.weights, units), by_unit.T, atol=1e-5)


def test_an_m_step_never_loses(name):
    problem = Problem(name, WEIGHTS)
    models, history = problem.random(8), []
    for _ in range(15):
        statistics, log_likelihoods = problem.likelihood.statistics.expect(models, Workers())
        models = problem.valid(problem.tree.floored(steps.m_step(problem.specification, models, statistics).targets))
        history.append(log_likelihoods)
    assert np.diff(history, axis=0).min() > -1e-7
    assert (history[-1] > history[0] + 1).all()


def test_an_m_step_does_not_depend_on_a_wild_model_in_its_batch(name):
    problem = Problem(name)
    models = problem.random(2)
    statistics = problem.likelihood.statistics.expect(models, Workers()).counts
    alone = steps.m_step(problem.specification, models[:1], statistics[:1]).targets
    for block in problem.specification.terms:
        for site in (site for sites in block.sites.values() for site in sites):
            statistics[1, site.statistics.flat[-1]] *= 1e15
    assert_allclose(steps.m_step(problem.specification, models, statistics).targets[:1], alone, atol=1e-9)


def test_the_parameter_count_equals_the_jacobians_rank(name):
    problem = Problem(name)
    [point], count = problem.random(1), n_parameters(fitted(name))
    directions = np.random.default_rng(3).normal(size=(count + 5, len(point))) * np.where(
        problem.tree.is_probability, point, 1
    )
    ahead, behind = (problem.by_rows(problem.valid(point + step * directions)) for step in (1e-5, -1e-5))
    sizes = np.linalg.svd(ahead - behind, compute_uv=False)
    assert (sizes > 1e-8 * sizes[0]).sum() == count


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
    problem, model = Problem(name), fitted(name)
    given = pd.concat([FRAME.assign(school=FRAME["school"] + 40 * copy) for copy in range(10)], ignore_index=True)
    [truth] = problem.random(1)
    model = model.copy()
    model.add_cpds(*replace(problem.fit, parameters=truth).cpds(list(model)))
    rows = Sample(model.simulate(given=given, seed=0)).rows(problem.fit.schema.labels)
    observations, weights = rows.observations.merged(problem.tree, rows.weights)
    information = Information(Likelihood.of(problem.specification, observations, weights, Workers()), truth, Workers())
    deviations = np.sqrt(information.chart.score_product(observations, weights).diagonal())
    assert abs(information.score / deviations).max() < 4
