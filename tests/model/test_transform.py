from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pgm_hlc.conditions import is_hlc, is_regular
from pgm_hlc.core.pgmpy_io import read_network
from pgm_hlc.engine.tree import Tree
from pgm_hlc.model.hlc import HLCModel
from pgm_hlc.model.transform import regularize, regularize_tree, reroot, reroot_tree

from .. import oracle


def random_model(seed):
    """A tree that is seldom regular. With an odd seed, some states never occur."""
    rng = np.random.default_rng(seed)
    model = HLCModel([(f"n{rng.integers(max(0, i - 3), i)}", f"n{i}") for i in range(1, rng.integers(2, 8))])
    cards = {node: int(rng.integers(1, 7) if node in model.latents else rng.integers(2, 4)) for node in model}
    schema, tables = read_network(oracle.with_random_cpds(model, cards, rng))
    if seed % 2:
        is_kept = rng.random(len(tables)) < 0.5
        is_kept[schema.tree.distribution_at[:-1]] = True
        tables = schema.tree.normalize(tables * is_kept)
    return HLCModel.from_tables(schema, tables)


def leaf_distribution(model):
    assignments, probability = oracle.joint_table(model)
    leaves = sorted(set(model) - model.latents)
    return assignments.assign(probability=probability).groupby(leaves)["probability"].sum()


def assert_equivalent(model, other):
    before, after = leaf_distribution(model), leaf_distribution(other)
    assert before.index.equals(after.index)
    assert_allclose(after, before, rtol=1e-12, atol=0)
    assert other.check_model()
    assert is_hlc(other)


@pytest.mark.parametrize("seed", range(60))
def test_regularize_keeps_the_leaves_distribution(seed):
    model = random_model(seed)
    schema, tables = read_network(model)
    regular = regularize(model)
    assert_equivalent(model, regular)
    assert is_regular(regular)
    assert read_network(regular)[0].tree.n_parameters <= schema.tree.n_parameters
    assert_array_equal(read_network(model)[1], tables)
    assert_array_equal(read_network(regularize(regular))[1], read_network(regular)[1])

    unfitted = regularize(HLCModel(list(model.edges), latent_card=model.latent_card), model.get_cardinality())
    assert not unfitted.cpds
    assert (set(unfitted.edges), unfitted.latent_card) == (set(regular.edges), regular.latent_card)


@pytest.mark.parametrize("seed", range(20))
def test_reroot_keeps_the_leaves_distribution(seed):
    model = random_model(seed)
    _, tables = read_network(model)
    for latent in model.latents:
        rerooted = reroot(model, latent)
        assert rerooted.in_degree(latent) == 0
        assert_equivalent(model, rerooted)
    assert_array_equal(read_network(model)[1], tables)


@pytest.mark.parametrize(("cards", "limit"), [((2, 2, 2), 4), ((2, 5, 3), 6)])
def test_a_latent_shrinks_to_its_limit(cards, limit):
    model = HLCModel.latent_class(["a", "b", "c"], 9)
    assert regularize(model, dict(zip("abc", cards, strict=True))).latent_card == {"Class": limit}


def test_reroot_needs_no_tables():
    model = HLCModel([("X", "a"), ("X", "Y"), ("Y", "b")], latent_card={"X": 3})
    rerooted = reroot(model, "Y")
    assert set(rerooted.edges) == {("Y", "X"), ("X", "a"), ("Y", "b")}
    assert rerooted.latent_card == {"X": 3, "Y": 2}


def test_a_deep_chain_needs_no_recursion():
    depth = 3000
    parent = np.array([-1, *range(depth), 0])  # A leaf hangs from each end.
    tree = Tree(parent, card=np.full(depth + 2, 2), observed=np.arange(depth + 2) >= depth)
    tables = tree.random_tables(np.random.default_rng(0), 1)[0]
    assert reroot_tree(tree, tables, depth - 1).origin[0] == depth - 1
    assert len(regularize_tree(tree, tables).tree) == 3


def test_bad_arguments():
    with pytest.raises(ValueError, match="must be a latent, and 'c' is not"):
        reroot(HLCModel(list(pairwise("abc"))), "c")
    with pytest.raises(ValueError, match="'b' has children, but is not marked as latent"):
        regularize(HLCModel(list(pairwise("abc")), latents={"a"}))
