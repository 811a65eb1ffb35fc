import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pgm_hlc import TreeEM
from pgm_hlc.core.pgmpy_io import read_network
from pgm_hlc.model.hlc import HLCModel
from pgm_hlc.support import limits
from pgm_hlc_adapters.cli import main
from pgm_hlc_adapters.model_files import read_model, write_model
from pgm_hlc_adapters.model_files.trees import read_tree

from .. import oracle

FLAT = """// Written for this test
network "two nodes" {
}
variable "H" {
	type discrete[2] { "low" "high" };
	property "position = (1; 2)";
}
variable "v_A" {
	type discrete[3] { "s0" "s1" "s2" };
}
probability ( "H" ) {
	table 0.25 0.75;
}
probability ( "v_A" | "H" ) {
	table 0.1 0.5 0.2 0.375 0.7 1.25E-1;
}
"""
NUMBERS = "table 0.1 0.5 0.2 0.375 0.7 1.25E-1;"
ROWS = FLAT.replace(NUMBERS, '("high") 0.5 0.375 0.125;\n("low") 0.1 0.2 0.7;')
TABLES = [0.25, 0.75, 0.1, 0.2, 0.7, 0.5, 0.375, 0.125]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, **prefixes):
    Path("model.bif").write_text(text)
    return read_model("model.bif", **prefixes)


@pytest.mark.parametrize("text", [FLAT, ROWS], ids=["flat", "rows"])
def test_both_dialects(text):
    schema, tables = read_network(read(text))
    assert (schema.latents, schema.states) == ({"H"}, {"H": ["low", "high"], "v_A": ["s0", "s1", "s2"]})
    assert tables.tolist() == TABLES


def test_a_flat_table_in_the_other_order_is_read_with_a_warning():
    with pytest.warns(UserWarning, match="'v_A' sum to 1 only with the parent's state slowest"):
        model = read(FLAT.replace(NUMBERS, "table 0.1 0.2 0.7 0.5 0.375 0.125;"))
    assert read_network(model)[1].tolist() == TABLES


def test_commands_take_off_prefixes(capsys):
    Path("model.bif").write_text(ROWS)
    Path("t.csv").write_text("A,n\n0,3\n2,1\n")
    score = ["score", "model.bif", "t.csv", "--weight", "n"]
    assert main(score) == 1
    assert "--name-prefix v_" in capsys.readouterr().err
    assert main([*score, "--name-prefix", "v_", "--state-prefix", "s"]) == 0
    expected = 3 * np.log(0.25 * 0.1 + 0.75 * 0.5) + np.log(0.25 * 0.7 + 0.75 * 0.125)
    assert f"Log-likelihood {expected:.3f}" in capsys.readouterr().out
    assert list(read_tree(Path("model.bif"), "v_").edges) == [("H", "A")]


def random_model(leaf):
    cards = {"H": 3, "G": 2, leaf: 4, "b": 2}
    return oracle.with_random_cpds(HLCModel([("H", leaf), ("H", "G"), ("G", "b")]), cards, np.random.default_rng(0))


def test_written_bif_reads_back_exactly():
    model = random_model("âge, {in} // years; table")
    write_model(model, Path("model.bif"))
    loaded = read_model("model.bif")
    assert (loaded.states, loaded.latents, set(loaded.edges)) == (model.states, model.latents, set(model.edges))
    assert_array_equal(read_network(loaded)[1], read_network(model)[1])


@pytest.mark.parametrize(("leaf", "message"), [('5"', "quote or line break"), ("a\nb", "quote or line break")])
def test_what_bif_cannot_hold_is_refused(leaf, message):
    with pytest.raises(ValueError, match=message):
        write_model(random_model(leaf), Path("model.bif"))


@pytest.mark.parametrize("name", ["model.bif", "model.xmlbif", "model.xdsl", "model.net"])
def test_pgmpys_files(name):
    model = random_model("a")
    model.save(name)
    loaded = read_model(name)
    for node in model:
        assert_allclose(loaded.get_cpds(node).values, model.get_cpds(node).values, atol=1e-3)
    assert read_tree(Path(name)).latent_card == {"H": 3, "G": 2}
    Path(name).write_text(Path(name).read_text()[:-60])
    with pytest.raises(ValueError, match="cannot be read as a tree"):
        read_model(name)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[3]", "[999999999999]", "Line 9: 'v_A' should have 999999999999 different states"),
        ('"s1"', '"s0"', "3 different states"),
        ("0.375 ", "", "must hold 3 probabilities for each of 'low', 'high'"),
        ("0.375", "0.9", "not a probability table"),
        ("0.375", "nan", "not a probability table"),
        ("0.375", "x", "Line 15: expected probabilities"),
        ('| "H"', '| "H" "G"', "at most one"),
        ('| "H"', '| "G"', "block is missing for 'G'"),
        ('( "H" )', '( "H" | "v_A" )', "cycle"),
        ("E-1;\n}", "", "the end of the file"),
    ],
)
def test_damaged_bif(old, new, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read(FLAT.replace(old, new))


@pytest.mark.parametrize("name", ["model.json", "model.bif"])
@pytest.mark.parametrize(("limit", "size"), [("MAX_STATES", 4), ("MAX_NODES", 4), ("MAX_ENTRIES", 3 + 12 + 6 + 4)])
def test_limits_on_models(name, limit, size, monkeypatch):
    write_model(random_model("a"), Path(name))
    monkeypatch.setattr(limits, limit, size)
    assert len(read_model(name)) == 4
    monkeypatch.setattr(limits, limit, size - 1)
    with pytest.raises(ValueError, match=f"the limit is {size - 1}"):
        read_model(name)


def test_a_tree_with_huge_tables_is_refused_before_fitting():
    Path("tree.txt").write_text("X -> a, Y\nY -> b\nX = 10000\nY = 10000")
    with pytest.raises(ValueError, match="entries in its tables"):
        read_tree(Path("tree.txt")).fit(pd.DataFrame({"a": [0, 1], "b": [0, 1]}))


@pytest.mark.filterwarnings("ignore:.*not identified:pgm_hlc.SpecificationWarning")
def test_a_chain_of_5000_latents():
    depth = 5000
    Path("tree.txt").write_text("".join(f"H{level} -> H{level + 1}\n" for level in range(depth)))
    data = pd.DataFrame({f"H{depth}": [0, 1, 1, 1]})
    estimator = TreeEM(seed=0)
    model = read_tree(Path("tree.txt")).fit(data, estimator)
    assert estimator.log_likelihood_ == pytest.approx(np.log(1 / 4) + 3 * np.log(3 / 4))
    assert "5,000 latents" in str(model)
    model.save("model.json")
    assert list(read_model("model.json").edges) == list(model.edges)
