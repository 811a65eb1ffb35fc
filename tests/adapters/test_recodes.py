"""A saved model reads later tables with the labels of its codebook, and applies them just once."""

from pathlib import Path

import pandas as pd
import pyreadstat
import pytest

from pgm_hlc import LatentTreeModel, log_likelihood
from pgm_hlc_adapters.tables import read_table

from ..seams import ITEMS, survey

DATA = survey()[[*ITEMS, "scale"]]
MERGE = {1: 1, 2: 1, 3: 2, 4: 3}
SCALE = {1: "Never", 2: "Rarely", 3: "Often", 4: "Always"}

pytestmark = pytest.mark.filterwarnings("ignore::pgm_hlc.UnreplicatedWarning")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("t.csv", index=False)


def write_labels(name, labels):
    pairs = ", ".join(f"{code} = {label!r}" for code, label in labels.items())
    Path("c.toml").write_text(f"[columns.{name}]\nlabels = {{{pairs}}}\n")


def fit_with_labels(run, name, labels, path="t.csv"):
    write_labels(name, labels)
    run(f"fit {path} --codebook c.toml --classes 2 --effort 0.1 --out m.json")
    return LatentTreeModel.load("m.json")


def test_a_recode_holds_in_rows_that_lack_some_code(run):
    model = fit_with_labels(run, "scale", MERGE)
    rows = pd.concat([DATA[DATA["scale"] == code].head(1) for code in (1, 2, 3)])
    rows.to_csv("u.csv", index=False)
    expected = log_likelihood(model, rows.assign(scale=rows["scale"].map(MERGE)))
    assert f"{expected:.3f}" in run("score m.json u.csv").out


@pytest.mark.parametrize(
    ("name", "labels"), [("scale", MERGE), ("scale", {1: 0, 2: 1, 3: 2, 4: 3}), ("a", {0: 1, 1: 0})]
)
@pytest.mark.parametrize("command", ["score m.json f.csv", "predict m.json f.csv", "fit f.csv --tree m.json"])
def test_a_table_is_not_recoded_twice(run, name, labels, command):
    model = fit_with_labels(run, name, labels)
    assert "as recoded" in run("impute m.json t.csv --out f.csv").err
    assert "recoded already" in run(command, status=1).err
    write_labels(name, {label: label for label in labels.values()})
    expected = log_likelihood(model, pd.read_csv("f.csv"))
    assert f"{expected:.3f}" in run("score m.json f.csv --codebook c.toml").out


@pytest.mark.parametrize(
    "labels", [MERGE, {1: "Rarely", 4: "Often"}, {1: "Always", 2: "Often", 3: "Rarely", 4: "Never"}]
)
def test_labels_that_replaced_a_files_own_do_so_again(run, labels):
    pyreadstat.write_sav(DATA, "t.sav", variable_value_labels={"scale": SCALE})
    model = fit_with_labels(run, "scale", labels, "t.sav")
    rows = DATA.assign(scale=DATA["scale"].map(SCALE | labels))
    expected = log_likelihood(model, rows)
    run("fit t.sav --tree m.json --effort 0.1 --out n.json")
    assert log_likelihood(LatentTreeModel.load("n.json"), rows) == pytest.approx(expected, abs=0.01)
    assert f"{expected:.3f}" in run("score m.json t.sav").out


def test_a_new_answer_does_not_bring_back_the_codes_of_the_first_file(run):
    pyreadstat.write_sav(DATA, "t.sav", variable_value_labels={"scale": SCALE})
    run("fit t.sav --classes 2 --effort 0.1 --out m.json")
    later = {1: "Always", 2: "Often", 3: "Rarely", 4: "Once"}
    pyreadstat.write_sav(DATA, "t.sav", variable_value_labels={"scale": later})
    assert "holds 'Once'" in run("score m.json t.sav", status=1).err


@pytest.mark.parametrize(
    ("labels", "family"),
    [
        (MERGE, "categorical"),
        ({1: "Low", 2: "Low", 3: "High", 4: "High"}, "categorical"),
        ({1: 4, 4: 1}, "poisson"),
        ({4: 3}, "categorical"),
    ],
)
def test_a_recode_holds_in_a_later_file_that_has_labels_of_its_own(run, labels, family):
    write_labels("scale", labels)
    run(f"fit t.csv --codebook c.toml --family {family} scale --classes 2 --effort 0.1 --out m.json")
    rows = DATA.assign(scale=DATA["scale"].map(lambda code: labels.get(code, code)))
    expected = log_likelihood(LatentTreeModel.load("m.json"), rows)
    pyreadstat.write_sav(DATA, "t.sav", variable_value_labels={"scale": SCALE})
    run("fit t.sav --tree m.json --effort 0.1 --out n.json")
    assert log_likelihood(LatentTreeModel.load("n.json"), rows) == pytest.approx(expected, abs=0.01)
    assert f"{expected:.3f}" in run("score m.json t.sav").out


def test_a_number_that_only_the_recode_gives_is_enough_to_refuse_a_few_rows(run):
    fit_with_labels(run, "scale", {1: 0, 2: 1, 3: 2, 4: 3})
    DATA.head(2).assign(scale=[0, 1]).to_csv("u.csv", index=False)
    assert "recoded already" in run("predict m.json u.csv", status=1).err


@pytest.mark.parametrize("order", ["", "--order 1 2 3 4"])
@pytest.mark.parametrize("labels", [{1: 4, 2: 3, 3: 2, 4: 1}, {1: 1, 4: 2, 2: 3, 3: 4}])
def test_a_recoded_scale_is_in_the_order_of_its_new_numbers(run, labels, order):
    write_labels("scale", labels)
    run(f"fit t.csv --codebook c.toml --family ordinal scale --classes 2 --effort 0.1 --out m.json {order}")
    assert LatentTreeModel.load("m.json").states["scale"] == [1, 2, 3, 4]


@pytest.mark.parametrize("command", ["fit t.csv --tree m.json", "learn t.csv --start m.json"])
def test_a_code_that_becomes_a_gap_is_no_step_of_the_scale(run, command):
    run("fit t.csv --family ordinal scale --classes 2 --effort 0.1 --out m.json")
    Path("c.toml").write_text("[columns.scale]\nmissing = [2]\n")
    run(f"{command} --codebook c.toml --effort 0.1 --out n.json")
    rows = DATA.assign(scale=DATA["scale"].mask(DATA["scale"] == 2))
    fresh = LatentTreeModel.latent_class(list(rows), 2, families={"scale": "ordinal"}).fit(rows)
    in_python = LatentTreeModel.load("m.json").fit(read_table("t.csv", codebook="c.toml"))
    for refit in LatentTreeModel.load("n.json"), in_python:
        assert log_likelihood(refit, rows) == pytest.approx(log_likelihood(fresh, rows), abs=0.001)
