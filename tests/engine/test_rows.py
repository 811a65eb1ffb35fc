import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pgm_hlc.core.pgmpy_io import read_network
from pgm_hlc.data.frames import StateChoice, encode
from pgm_hlc.engine import rows
from pgm_hlc.engine.tree import NO_PARENT, Tree
from pgm_hlc.support.arrays import MISSING

from .. import oracle


def problem(seed, n_rows=30):
    """A random problem as arrays, with every assignment as state numbers and the oracle's joints."""
    network = oracle.random_network(seed, n_nodes=6)
    if seed % 2:
        add_zeros(network, np.random.default_rng(seed))
    data = oracle.random_data(network, seed, n_rows)
    schema, tables = read_network(network)
    assignments, joints = oracle.row_joints(network, data)
    numbers = encode(assignments, schema.nodes, StateChoice(schema.states))[0]
    return schema.tree, tables, encode(data, schema.columns, StateChoice(schema.states))[0], numbers, joints


def add_zeros(network, rng):
    for cpd in network.cpds:
        cpd.values[(rng.random(cpd.values.shape) < 0.3) & (cpd.values < cpd.values.max(axis=0))] = 0
        cpd.normalize()


def assignment_of(states, numbers):
    return (states[:, :, None] == numbers[:, None, :]).all(axis=0).argmax(axis=1)


def binary_tree(parent, observed):
    return Tree(np.array(parent), np.full(len(parent), 2), np.array(observed))


@pytest.mark.parametrize("seed", range(20))
def test_answers_equal_enumeration(seed):
    tree, tables, codes, numbers, joints = problem(seed)
    with np.errstate(divide="ignore", invalid="ignore"):
        scores, shares = np.log(joints.sum(axis=1)), joints / joints.sum(axis=1, keepdims=True)
    assert_allclose(rows.row_log_likelihoods(tree, tables, codes), scores, atol=1e-12)

    nodes = np.random.default_rng(seed).permutation(len(tree))[:4].tolist()
    for node, posterior in zip(nodes, rows.posteriors(tree, tables, codes, nodes), strict=True):
        assert_allclose(posterior, shares @ np.eye(tree.card[node])[numbers[node]], atol=1e-12)

    states, possible = rows.most_probable(tree, tables, codes), np.isfinite(scores)
    chosen = joints[np.arange(len(joints)), assignment_of(states, numbers)]
    assert_allclose(chosen[possible], joints.max(axis=1)[possible], rtol=1e-12)
    assert_array_equal(states[tree.observed][:, ~possible], codes[:, ~possible])
    assert (states[tree.latents][:, ~possible] == MISSING).all()


@pytest.mark.parametrize("seed", range(6))
def test_draws_follow_the_joint_posterior(seed):
    tree, tables, codes, numbers, joints = problem(seed)
    row, n_draws = joints.sum(axis=1).argmax(), 10_000
    states = rows.sample(tree, tables, np.repeat(codes[:, [row]], n_draws, axis=1), np.random.default_rng(seed))
    shares = np.bincount(assignment_of(states, numbers), minlength=numbers.shape[1]) / n_draws
    assert_allclose(shares, joints[row] / joints[row].sum(), atol=0.02)
    assert not shares[joints[row] == 0].any()


def test_chunks_do_not_change_results(monkeypatch):
    tree, tables, codes, _, _ = problem(0, n_rows=31)

    def answers():
        draws = rows.sample(tree, tables, codes, np.random.default_rng(0))
        return rows.row_log_likelihoods(tree, tables, codes), *rows.posteriors(tree, tables, codes, [0]), draws

    whole = answers()
    monkeypatch.setattr(rows, "_SLOTS_PER_CHUNK", 1)
    monkeypatch.setattr(rows, "_FEWEST_PACKS", 2)
    for chunked, expected in zip(answers(), whole, strict=True):
        assert_array_equal(chunked, expected)


def test_a_class_that_falls_far_behind_catches_up():
    n = 5000
    tree = binary_tree([NO_PARENT] + [0] * n, [False] + [True] * n)
    tables = np.array([0.3, 0.7] + [0.9, 0.1, 0.1, 0.9] * n)
    codes = np.repeat(np.int16([0, 1]), n // 2)[:, None]
    assert_allclose(rows.row_log_likelihoods(tree, tables, codes), n / 2 * np.log(0.09), rtol=1e-12)
    assert_allclose(rows.posteriors(tree, tables, codes, [0])[0], [[0.3, 0.7]], rtol=1e-8)
    assert rows.most_probable(tree, tables, codes)[0] == 1


def test_extreme_evidence_passes_through_tables_with_zeros():
    """Two copies of the root each hear evidence of 1e-600, in opposite directions."""
    tree = binary_tree([NO_PARENT, 0, 0, 1, 1, 1, 2, 2, 2], [False] * 3 + [True] * 6)
    tables = np.array([0.3, 0.7] + [1, 0, 0, 1] * 2 + [1, 1e-200, 1e-200, 1] * 6)
    codes = np.int16([0, 0, 0, 1, 1, 1])[:, None]
    assert_allclose(rows.row_log_likelihoods(tree, tables, codes), -600 * np.log(10), rtol=1e-12)
    assert_allclose(rows.posteriors(tree, tables, codes, [0, 1, 2]), [[[0.3, 0.7]]] * 3, rtol=1e-10)
    assert_array_equal(rows.most_probable(tree, tables, codes)[:3, 0], 1)


def test_a_deep_chain():
    n, flip = 5000, 1e-4
    tree = binary_tree(np.arange(n + 1) - 1, [False] * n + [True])
    tables = np.array([0.5, 0.5] + [1 - flip, flip, flip, 1 - flip] * n)
    codes = np.int16([[1]])
    assert_allclose(rows.posteriors(tree, tables, codes, [0])[0][0, 1], (1 + (1 - 2 * flip) ** n) / 2, rtol=1e-10)
    assert (rows.most_probable(tree, tables, codes) == 1).all()
