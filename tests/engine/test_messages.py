import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgm_hlc import Specification
from pgm_hlc.engine.messages import MessagePass
from pgm_hlc.engine.planned import PlannedRows, split_rows, total_of
from pgm_hlc.engine.tree import Tree
from pgm_hlc.support.workers import Workers

from .test_e_step import flat_tree, random_codes


def random_forest(rng, n_nodes=6):
    parent = np.array([rng.integers(node) if node and rng.random() < 0.85 else -1 for node in range(n_nodes)])
    return Tree(parent, rng.integers(1, 4, n_nodes), np.r_[False, rng.random(n_nodes - 2) < 0.5, True])


def random_evidence(rng, tree, nodes, n_rows):
    return {node: rng.random((tree.card[node], n_rows)) ** 4 + 1e-12 for node in nodes}


def enumerate_rows(tree, tables, codes, weights, given, evidence):
    """Each row's likelihood, each node's posteriors and the expected counts, from every assignment of every node."""
    states = np.array(list(itertools.product(*map(range, tree.card), [0]))).T  # the last is the roots' parent
    joints = np.ones((states.shape[1], len(weights)))
    for node, parent in enumerate(tree.parent):
        joints *= tree.table(tables, node)[states[parent], states[node], None]
        known = codes[tree.column[node]] if tree.observed[node] else np.array([given.get(node, -1)])
        joints *= (known == -1) | (known == states[node, :, None])
        joints *= evidence[node][states[node]] if node in evidence else 1
    likelihoods = joints.sum(axis=0)
    joints /= np.where(likelihoods > 0, likelihoods, 1)
    counts = np.zeros(tree.n_entries)
    for node, parent in enumerate(tree.parent):
        counted = codes[tree.column[node]] >= 0 if tree.is_leaf[node] and node not in evidence else 1
        np.add.at(tree.table(counts, node), (states[parent], states[node]), joints @ (weights * counted))
    return likelihoods, [np.eye(card)[states[node]].T @ joints for node, card in enumerate(tree.card)], counts


@pytest.mark.parametrize("seed", range(30))
def test_the_pass_equals_enumeration(seed):
    rng = np.random.default_rng(seed)
    tree, weights = random_forest(rng), rng.random(20)
    [tables], codes = tree.random_tables(rng, 1), random_codes(rng, tree, 20, gaps=0.3)
    if seed % 2:  # zeros make some rows impossible
        tables = tree.normalize(
            tables * ((tables > 0.25) | (tables == Specification.of(tree).totals(tables, np.maximum)))
        )
    given = {node: rng.integers(tree.card[node]) for node in tree.latents if rng.random() < 0.3}
    evidence = random_evidence(rng, tree, np.flatnonzero(rng.random(len(tree)) < 0.3), 20)
    likelihoods, posteriors, counts = enumerate_rows(tree, tables, codes, weights, given, evidence)
    passed = MessagePass(tree, tables, codes, given, evidence)
    assert_allclose(np.exp(passed.row_log_likelihoods), likelihoods, rtol=1e-11)
    assert_allclose(passed.expected_counts(weights), counts, rtol=1e-11)
    for node, posterior in enumerate(posteriors):
        assert_allclose(passed.posterior(node), posterior, rtol=1e-11)


def test_thousands_of_leaves_do_not_underflow():
    tables = np.r_[0.3, 0.7, np.tile([0.9, 0.1, 0.1, 0.9], 2000)]
    passed = MessagePass(flat_tree(2000, 2), tables, np.repeat(np.int16([0, 1]), 1000)[:, None])
    assert_allclose(passed.row_log_likelihoods, 1000 * np.log(0.09), rtol=1e-12)
    assert_allclose(passed.posterior(0), [[0.3], [0.7]], rtol=1e-8)


@pytest.mark.parametrize("seed", range(20))
def test_the_kernel_with_potentials_equals_enumeration(seed, monkeypatch):
    monkeypatch.setattr(PlannedRows, "n_lanes_for", lambda *_: (1, 4, 8)[seed % 3])
    rng = np.random.default_rng(seed)
    tree, weights = random_forest(rng), rng.random(21)
    models, codes = tree.random_tables(rng, 5), random_codes(rng, tree, 21)
    nodes = sorted({0, *(int(node) for node in tree.latents if rng.random() < 0.6)})
    evidence = [random_evidence(rng, tree, nodes, 21) for _ in models]
    logs = {node: np.log([own[node] for own in evidence]) for node in nodes}

    batches = split_rows(21, 6 if seed % 2 else 21)
    planned = PlannedRows(tree, codes, [[batch] for batch in batches], Workers(), nodes)
    parts, masses = [], []
    for number, batch in enumerate(batches):
        own = {node: logs[node][..., batch.rows].copy() for node in nodes}
        part, mass = planned.expect_with_potentials(number, models, own, weights[None, batch.rows])
        parts.append(part)
        masses.append(mass)

    found = total_of(parts)
    for model, tables in enumerate(models):
        likelihoods, posteriors, counts = enumerate_rows(tree, tables, codes, weights, {}, evidence[model])
        assert_allclose(found.statistics[model], counts, rtol=1e-10)
        assert found.log_likelihoods[model] == pytest.approx(weights @ np.log(likelihoods), rel=1e-12)
        for node in nodes:
            assert_allclose(np.hstack([mass[node][model] for mass in masses]), posteriors[node] * weights, rtol=1e-10)


def test_edge_joints_equal_enumeration():
    rng = np.random.default_rng(0)
    tree = Tree(np.array([-1, 0, 1, 1, -1, 4]), np.array([2, 3, 2, 4, 3, 2]), np.zeros(6, dtype=bool))
    [tables] = tree.random_tables(rng, 1)
    _, _, counts = enumerate_rows(tree, tables, None, np.ones(1), {}, {})
    assert_allclose(np.concatenate(tree.edge_joints(tables), axis=None), counts)
