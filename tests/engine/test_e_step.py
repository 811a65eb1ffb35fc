import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

from pgm_hlc import Specification
from pgm_hlc.core.pgmpy_io import read_network
from pgm_hlc.data.frames import StateChoice, encode
from pgm_hlc.engine import planned
from pgm_hlc.engine.kernel.vectors import MANY_LANES
from pgm_hlc.engine.messages import MessagePass
from pgm_hlc.engine.observations import Observations
from pgm_hlc.engine.tree import Tree
from pgm_hlc.inference.source import LocalSource
from pgm_hlc.support.workers import Workers

from .. import oracle

SERIAL = Workers()
# Builds with bounds checks are slow to compile, so those use only this processor's number of lanes.
LANES = [MANY_LANES] if os.environ.get("NUMBA_BOUNDSCHECK") else [4, 8]


def random_tree(rng, n_latents, n_leaves, max_card):
    parent = [-1, *(rng.integers(i) for i in range(1, n_latents)), *rng.integers(n_latents, size=n_leaves)]
    observed = (np.arange(len(parent)) >= n_latents) | (rng.random(len(parent)) < 0.15)
    return Tree(np.array(parent), rng.integers(1, max_card + 1, len(parent)), observed)


def ternary_tree(height, card=3):
    nodes = np.arange((3 ** (height + 1) - 1) // 2)
    return Tree((nodes - 1) // 3, np.full(len(nodes), card), nodes >= len(nodes) - 3**height)


def flat_tree(n_leaves, n_classes):
    return Tree(np.r_[-1, np.zeros(n_leaves, int)], np.r_[n_classes, np.full(n_leaves, 2)], np.arange(n_leaves + 1) > 0)


def random_codes(rng, tree, n_rows, gaps=0.1):
    codes = rng.integers(tree.card[tree.observed][:, None], size=(tree.observed.sum(), n_rows))
    return np.where(rng.random(codes.shape) < gaps, -1, codes).astype(np.int16)


def source_of(tree, codes, weights):
    return LocalSource(Specification.of(tree), *Observations(codes).merged(tree, weights), SERIAL)


def expect_in_lanes(source, batch, n_lanes, weights=None):
    """Whatever the processor's own vectors hold: the compiler splits those that are too wide for it."""
    with mock.patch.object(source.planned, "n_lanes_for", return_value=n_lanes):
        return source.expect(batch, SERIAL, weights)


def check_against_textbook(tree, batch, codes, weights):
    source = source_of(tree, codes, weights)
    together, *others = (expect_in_lanes(source, batch, n_lanes) for n_lanes in LANES)
    for other in others:
        assert all(map(np.array_equal, together, other))
    for model, tables in enumerate(batch):
        counts, log_likelihood = oracle.textbook_e_step(tree, tables, codes, weights)
        np.testing.assert_allclose(together.statistics[model], counts, rtol=1e-8, atol=1e-10)
        assert together.log_likelihoods[model] == pytest.approx(log_likelihood, rel=1e-12, abs=1e-10)
        passed = MessagePass(tree, tables, codes)
        np.testing.assert_allclose(together.statistics[model], passed.expected_counts(weights), rtol=1e-8, atol=1e-10)
        assert weights @ passed.row_log_likelihoods == pytest.approx(log_likelihood, rel=1e-12, abs=1e-10)
        alone = expect_in_lanes(source, tables[None], 1)
        assert np.array_equal(alone.statistics[0], together.statistics[model])
        assert alone.log_likelihoods[0] == together.log_likelihoods[model]


@pytest.mark.parametrize("seed", range(40))
def test_counts_equal_enumeration(seed):
    network = oracle.random_network(seed)
    data, weights = oracle.random_data(network, seed), np.random.default_rng(seed).random(30) * 3
    schema, tables = read_network(network)
    codes, _ = encode(data, schema.columns, StateChoice(schema.states))
    found = source_of(schema.tree, codes, weights).expect(tables[None], SERIAL)
    assert found.log_likelihoods[0] == pytest.approx(weights @ oracle.row_log_likelihoods(network, data), abs=1e-10)
    for node, counts in oracle.expected_counts(network, data, weights).items():
        np.testing.assert_allclose(schema.tree.table(found.statistics[0], schema.number[node]), counts, atol=1e-11)


@pytest.mark.parametrize("seed", range(20))
def test_bundles_and_lanes_on_larger_trees(seed):
    rng = np.random.default_rng(seed)
    tree = random_tree(rng, n_latents=rng.integers(1, 8), n_leaves=rng.integers(5, 60), max_card=rng.integers(2, 11))
    n_rows = rng.integers(1, 700)
    weights = np.ones(n_rows) if seed % 2 else rng.random(n_rows)
    check_against_textbook(tree, tree.random_tables(rng, 3), random_codes(rng, tree, n_rows), weights)


@pytest.mark.parametrize(("height", "card"), [(2, 3), (3, 3), (6, 2), (6, 3), (6, 4), (6, 5)])
def test_each_unrolled_shape_even_where_the_likelihood_underflows(height, card):
    rng, tree = np.random.default_rng(height), ternary_tree(height, card)
    batch = tree.random_tables(rng, 2)
    batch[1] = tree.normalize(batch[1] ** 8 + 1e-12)
    check_against_textbook(tree, batch, random_codes(rng, tree, 41), np.ones(41))


def test_a_class_far_behind_after_half_the_leaves_can_still_win():
    tree = flat_tree(5000, 2)
    tables = np.r_[0.5, 0.5, np.tile([0.9, 0.1, 0.1, 0.9], 5000)]
    codes = np.array([np.arange(5000) < 2400, np.arange(5000) >= 2400, np.arange(5000) < 2500], dtype=np.int16).T
    check_against_textbook(tree, np.array([tables, tables]), codes, np.ones(3))


def test_an_observed_state_overrules_any_evidence_below_it():
    tree = Tree(np.r_[-1, 0, np.ones(900, int)], np.full(902, 2), np.arange(902) > 0)
    tables = np.r_[0.3, 0.7, 0.6, 0.4, 0.2, 0.8, np.tile([0.9, 0.1, 0.1, 0.9], 900)]
    codes = np.zeros((901, 2), dtype=np.int16)
    codes[0] = [1, -1]
    check_against_textbook(tree, np.array([tables, tables]), codes, np.array([1.0, 2.0]))


def test_a_chain_thousands_deep():
    rng = np.random.default_rng(0)
    tree = Tree(np.r_[np.arange(2000) - 1, np.arange(2000)], np.full(4000, 2), np.arange(4000) >= 2000)
    check_against_textbook(tree, tree.random_tables(rng, 1), random_codes(rng, tree, 5), np.ones(5))


def test_batches_sum_the_same_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr(planned, "_BATCH_ROWS", (10, 10))
    rng = np.random.default_rng(0)
    tree = random_tree(rng, 4, 15, 4)
    batch, codes = tree.random_tables(rng, 5), random_codes(rng, tree, 503)
    check_against_textbook(tree, batch, codes, np.ones(503))
    source = source_of(tree, codes, np.ones(503))
    assert len(source.planned) > 3
    with Workers(3) as workers:
        assert np.array_equal(source.expect(batch, workers).statistics, source.expect(batch, SERIAL).statistics)


@pytest.mark.parametrize("n_lanes", [1, *LANES])
def test_each_model_can_have_its_own_row_weights(n_lanes):
    rng, tree = np.random.default_rng(0), ternary_tree(2)
    source = source_of(tree, random_codes(rng, tree, 99), np.ones(99))
    batch, weights = tree.random_tables(rng, 9), rng.poisson(1, (9, len(source.weights))).astype(float)
    found = expect_in_lanes(source, batch, n_lanes, weights)
    for model in range(9):
        counts, log_likelihood = oracle.textbook_e_step(tree, batch[model], source.rows.codes, weights[model])
        np.testing.assert_allclose(found.statistics[model], counts, rtol=1e-10)
        assert found.log_likelihoods[model] == pytest.approx(log_likelihood, rel=1e-12)


def test_no_index_is_out_of_range(tmp_path):
    """Vector loads skip the bounds checks, so the tests above run again on a build that has them."""
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_OPT": "1"}
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-n0",
        "-p",
        "no:cacheprovider",
        __file__,
        "-k",
        "not out_of_range",
    ]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
