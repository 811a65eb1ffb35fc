"""A damaged file gives a `ValueError` or something sound. Set FUZZ_ROUNDS for a longer search."""

import os
import random
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgm_hlc.conditions import is_hlc
from pgm_hlc.core.pgmpy_io import read_network
from pgm_hlc.model.hlc import HLCModel
from pgm_hlc_adapters.model_files import read_model
from pgm_hlc_adapters.model_files.trees import read_tree
from pgm_hlc_adapters.tables import read_table

from .test_formats import PATTERNS
from .test_model_files import FLAT, ROWS, TABLES

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "100"))
PIECES = [*'{}[]()",;:|=#\n\r\0\\é', "", "->", "//", "/*", "-1", "0", "1e999", "NaN", "null", "true", "[]", "9" * 5000]
JSON = """{"format": "pgm-hlc", "version": 1, "edges": [["H", "a"]], "nodes": [
{"name": "H", "latent": true, "latent_card": 2, "states": [0, {"tuple": [1]}], "table": [[0.25, 0.75]]},
{"name": "a", "latent": false, "states": ["x", "y", "z"], "table": [[0.1, 0.2, 0.7], [0.5, 0.375, 0.125]]}]}"""


def check_model(path):
    model = read_model(path)
    schema, tables = read_network(model)
    assert tables.min() >= 0
    assert_allclose(schema.tree.totals(tables), 1, atol=0.01)
    assert all(len(set(states)) == len(states) > 0 for states in schema.states.values())
    return tables


def check_tree(path):
    tree = read_tree(path)
    assert isinstance(tree, HLCModel)
    assert is_hlc(tree)
    assert min(tree.latent_card.values()) >= 1


def check_patterns(path):
    table = read_table(path)
    weights = table[table.attrs["weight"]].to_numpy(dtype=float)
    assert np.isfinite(weights).all()
    assert weights.min() >= 0


def check_table(path):
    table = read_table(path)
    assert table.size > 0
    assert table.columns.is_unique


SAMPLES = {
    "flat.bif": (FLAT, check_model),
    "rows.bif": (ROWS, check_model),
    "model.json": (JSON, check_model),
    "tree.txt": ('# Two\nX -> A, "B, C", Y\nY -> D, E\nY = 3\n', check_tree),
    "patterns.data": (PATTERNS, check_patterns),
    "table.csv": ('Title\na,b,c\n1,"x, y",NA\n2,z,\n', check_table),
}


def damaged(text, rng):
    words = re.findall(r'"\w+"|[\w.]+|.', text, re.DOTALL)
    for _ in range(rng.randint(1, 2)):
        start = rng.randrange(len(words))
        words[start : start + rng.choice([0, 1, 1, 8])] = [rng.choice(rng.choice([PIECES, words]))]
    return "".join(words)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", SAMPLES)
def test_random_damage(name, tmp_path):
    (text, check), path, rng = SAMPLES[name], tmp_path / name, random.Random(name)
    n_refused = 0
    for _ in range(ROUNDS):
        path.write_text(damaged(text, rng), encoding="utf-8")
        try:
            check(path)
        except ValueError as error:
            assert type(error) is ValueError
            assert re.search(f"{name}|[Tt]ree|[Cc]olumn|latent_card|no table", str(error)), "not one of our messages"
            n_refused += 1
    assert 0 < n_refused < ROUNDS


@pytest.mark.parametrize("name", ["flat.bif", "rows.bif", "model.json"])
def test_a_model_that_is_cut_short_is_never_read(name, tmp_path):
    text, path = SAMPLES[name][0].rstrip(), tmp_path / name
    path.write_text(text)
    assert check_model(path).tolist() == TABLES
    for length in range(len(text)):
        path.write_text(text[:length])
        with pytest.raises(ValueError, match=name):
            read_model(path)
