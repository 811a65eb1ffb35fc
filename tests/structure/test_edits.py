"""The search's kernel and its screening against the engine, and edits against the rules of HLC models."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgm_hlc import Specification
from pgm_hlc.core.schema import Schema
from pgm_hlc.data.columns import Labels
from pgm_hlc.engine.observations import Observations
from pgm_hlc.engine.rows import row_log_likelihoods, sample
from pgm_hlc.engine.tree import Tree
from pgm_hlc.inference.source import LocalSource
from pgm_hlc.structure.ascent import TreeAscent
from pgm_hlc.structure.columns import SearchColumns
from pgm_hlc.structure.edits import apply, compatible
from pgm_hlc.structure.fit import FittedTree, Tabled
from pgm_hlc.structure.messages import Messages
from pgm_hlc.structure.misfit import implied_scores
from pgm_hlc.structure.operators import OPERATORS, EditContext
from pgm_hlc.structure.screening import screen
from pgm_hlc.structure.task import Goal
from pgm_hlc.structure.tuning import StructureTuning
from pgm_hlc.support.workers import Workers

N_COLUMNS = 18


class Problem:
    """A random tree, and weighted rows with gaps that came from another model."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        cards = rng.integers(2, 5, N_COLUMNS)
        causes = rng.integers(3, size=(4, 300))[rng.integers(4, size=N_COLUMNS)]
        codes = np.where(rng.random(causes.shape) < 0.3, rng.integers(4, size=causes.shape), causes) % cards[:, None]
        is_gap = rng.random(codes.shape) < 0.1 * rng.integers(2, size=(N_COLUMNS, 1))
        self.codes, self.weights = np.where(is_gap, -1, codes).astype(np.int16), rng.random(300) + 0.5
        groups = [(column,) for column in range(N_COLUMNS)]
        column_of = {column: Labels(range(card)) for column, card in enumerate(cards)}
        columns = SearchColumns(Schema.of_columns(dict.fromkeys(column_of), column_of, ()))
        self.task = Goal(columns, 1.0, 10, groups, Workers(), StructureTuning()).on(
            Observations(self.codes), self.weights
        )
        parents = [-1, *(rng.integers(n) for n in range(1, 5)), *(n % 5 if n < 10 else 0 for n in range(N_COLUMNS))]
        names = np.arange(-5, N_COLUMNS)
        tree = Tree(np.array(parents), np.append(rng.integers(2, 4, 5), cards), names >= 0)
        self.model = Tabled(tree, tree.random_tables(rng, 1)[0], names.tolist())
        self.fit = FittedTree.from_tables(self.task.leaves, self.model)

    def score(self, fit):
        model = fit.tabled()
        log_likelihood = self.weights @ row_log_likelihoods(model.tree, model.tables, self.codes[model.columns])
        return log_likelihood - model.tree.n_parameters

    def screen_everything(self):
        fit = TreeAscent(self.task, self.rng, lambda _: None).refit(self.fit)
        messages, noise = Messages(fit, Workers()), self.rng.standard_normal(1000, np.float32)
        context = EditContext(fit, messages, self.task, self.rng, itertools.count(-6, -1), lambda *_: True)
        edits = [edit for latent in fit.cards for operator in OPERATORS for edit in operator(context, latent)]
        return fit, [screen(edit, fit, messages, self.task, noise) for edit in edits]


@pytest.mark.parametrize("seed", range(3))
def test_a_step_of_the_kernel_is_the_engines_em_step(seed):
    problem = Problem(seed)
    fit, model = problem.fit, problem.fit.tabled()
    rows = Observations(problem.codes[model.columns])
    source = LocalSource(Specification.of(model.tree), rows, problem.weights, Workers())
    [counts], [log_likelihood] = source.expect(model.tables[None], Workers())

    statistics, found = fit.layout.expect(fit.layout.parameters(fit.statistics(), prior=1e-9), Workers())
    stepped = fit.copy()
    stepped.take(fit.layout, statistics)
    assert found == pytest.approx(log_likelihood, abs=0.01)
    assert Messages(fit, Workers()).log_likelihood == pytest.approx(log_likelihood, abs=0.2)
    assert_allclose(stepped.tabled().tables, model.tree.normalize(counts), atol=1e-4)
    assert fit.n_parameters == model.tree.n_parameters


def test_a_model_explains_the_pairs_of_its_own_rows_and_not_a_copied_column():
    problem = Problem(0)
    tree, tables = problem.model[:2]
    codes = sample(tree, tables, np.full((N_COLUMNS, 5000), -1, dtype=np.int16), problem.rng)[tree.observed]
    codes[0, :2000], codes[5, 1000:2000] = -1, -1
    codes[17] = codes[1] % 2
    task = problem.task.on(Observations(codes), np.ones(5000))
    fit = FittedTree.from_tables(task.leaves, problem.model)
    columns, scores = fit.columns[-5], implied_scores(fit)[-5]
    own = scores[:, fit.leaves.features_of(columns)[1:]]
    misfit = task.moments.misfit(columns, (own.T * fit.sizes[-5]) @ scores)
    assert misfit[:-1, :17].max() < 12
    assert abs(misfit[:-1, :17].mean()) < 1
    assert misfit[-1, 1] > 500


@pytest.mark.parametrize("seed", range(4))
def test_the_whole_model_gains_what_screening_promised(seed):
    problem = Problem(seed)
    fit, screened = problem.screen_everything()
    assert {each.edit.kind for each in screened} >= {"add state", "add latent", "delete latent", "move node"}
    for each in screened:
        edited = apply(fit, [each])
        assert edited.tabled().tree.n_parameters <= fit.n_parameters + each.n_added
        # The patch ends one step ahead of its promise, and with margins that the rest of the tree has yet to adopt.
        assert each.gain - 0.5 < problem.score(edited) - problem.score(fit) < each.gain + 2 + abs(each.gain) / 5


@pytest.mark.parametrize("seed", range(4))
def test_any_compatible_edits_leave_one_tree_over_all_columns(seed):
    problem = Problem(seed)
    fit, screened = problem.screen_everything()
    for _ in range(100):
        edited = apply(fit, compatible([screened[place] for place in problem.rng.permutation(len(screened))]))
        model = edited.tabled()
        assert sum(map(len, edited.joints.values())) == 2 * (len(edited.cards) - 1) == 2 * len(model.tree.latents) - 2
        leaves = [name for name, children in zip(model.names, model.tree.children, strict=True) if not children]
        assert sorted(leaves) == list(range(N_COLUMNS))
