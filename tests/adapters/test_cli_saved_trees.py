"""A saved model as the tree of another fit, and a family from the user's own file."""

import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pgm_hlc import HLCModel, LatentTreeModel, Sample, datasets, log_likelihood
from pgm_hlc.families.registry import FAMILIES
from pgm_hlc_adapters import LatentTreeClustering, LatentTreeImputer
from pgm_hlc_adapters.cli import main

from ..model.kinds import ITEMS, draw, fitted, quick

HOW_TO = (Path(__file__).parents[2] / "docs/architecture.md").read_text("utf-8").split("## Adding a family")[1]
PLUGIN = re.search(r"```python\n(.*?)```", HOW_TO, re.DOTALL)[1] + '\nFAMILIES["exponential"] = Exponential\n'
WAITS = pd.DataFrame(np.random.default_rng(0).exponential([[1]] * 300 + [[10]] * 100, (400, 3)), columns=list("abc"))
REFIT = "fit t.csv --tree m.json --effort 0.1 --out n.json"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    draw().to_csv("t.csv", index=False)


@pytest.mark.parametrize(
    ("kind", "flags", "change"),
    [
        ("tree", "--group site", {"group": "site"}),
        ("mixed", "--covariates age", {"covariates": "age"}),
        ("groups", "--without group varying", {"group": None, "varying": None}),
        ("covariates", "--direct-effects b age", {"direct_effects": {"b": "age"}}),
        ("covariates", "--without direct-effects", {"direct_effects": None}),
        ("covariates", "--without direct-effects covariates", {"direct_effects": None, "covariates": None}),
        ("ordinal", "--family categorical a", {"families": {"a": None}}),
        ("ordinal", "--without family", {"families": None}),
    ],
    ids=str,
)
def test_an_option_changes_a_saved_model_as_its_keyword_does(run, kind, flags, change):
    source = fitted(kind).rename_classes(["x", "y", "z"], "Class")
    source.save("m.json")
    run(f"{REFIT} {flags}")
    model = LatentTreeModel.load("n.json")
    assert model == LatentTreeModel(source, **change)
    assert (
        model.classify(draw())["Class"] == source.classify(draw())["Class"]
    ).mean() > 0.75  # Two swapped names cost half.


def test_a_saved_tree_keeps_how_its_columns_are_read(run):
    draw().assign(a=lambda rows: rows["a"].mask(rows.index < 50, 7)).to_csv("t.csv", index=False)
    Path("c.toml").write_text('[columns.a]\nmissing = [7]\nwording = "Why?"\n')
    run("fit t.csv --codebook c.toml --columns a..d --outcomes mass --classes 2 --effort 0.1 --out m.json")
    run(f"{REFIT} --group site")
    model = LatentTreeModel.load("n.json")
    assert model.states["a"] == [0, 1, 2]
    assert model.nodes["a"]["entry"]["wording"] == "Why?"
    assert model.graph["auxiliary"]["outcomes"] == ["mass"]


def test_a_saved_group_holds_in_a_bundled_set_too(run):
    run("fit cheating --classes 2 --group GPA --effort 0.1 --out m.json")
    run("fit cheating --tree m.json --effort 0.1 --out n.json")
    assert LatentTreeModel.load("n.json").declarations.group == "GPA"


def test_the_group_of_learn_is_that_of_the_model(run):
    run("learn t.csv --columns a..d --group site --effort 0.1 --out m.json")
    expected = LatentTreeModel.latent_class(ITEMS, 3, "H1", group="site").fit(draw(), quick())
    model = LatentTreeModel.load("m.json")
    assert model == expected
    assert log_likelihood(model, draw()) == pytest.approx(log_likelihood(expected, draw()), abs=0.01)


@pytest.mark.filterwarnings("ignore::pgm_hlc.UnreplicatedWarning")
def test_siblings_share_a_parent(run):
    run("learn t.csv --columns a b c a2 b2 c2 --siblings a a2 --effort 0.1 --out m.json")
    model = LatentTreeModel.load("m.json")
    assert model.get_parents("a") == model.get_parents("a2")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("learn t.csv --group a b", "write --siblings"),
        ("learn t.csv --group a --group b", "write --siblings"),
        ("fit t.csv --classes 2 --group site --group school", "--group takes one column"),
    ],
)
def test_a_second_column_is_refused(command, message, capsys):
    with pytest.raises(SystemExit):
        main(command.split())
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{REFIT} --without group", "the tree declares nothing"),
        (f"{REFIT} --wave Class --wave Later --same-items", "--tied makes"),
        ("fit t.csv --columns a..d --classes 2 --without group", "about the model of --tree"),
        ("fit t.csv --columns a..d --classes 2 --name-prefix v_", "about the model of --tree"),
        ("learn t.csv --columns a..d --name-prefix v_", "about the model of --start"),
        ("learn t.csv --columns a..d --group site --criterion holdout", "undo the early stop"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(run, command, message):
    fitted("tree").save("m.json")
    assert message in run(command, status=1).err


@pytest.mark.filterwarnings("default")
def test_a_start_says_what_it_loses(run):
    fitted("covariates").save("m.json")
    printed = run("learn t.csv --columns a..d --start m.json --time-limit 0")
    assert "without its --covariates, --direct-effects" in printed.err


def test_a_plugins_family_works_in_the_commands(run):
    Path("waiting.py").write_text(PLUGIN)
    WAITS.to_csv("t.csv", index=False)
    fit = run("fit t.csv --plugin waiting.py --family exponential --classes 1 --out m.json").out
    expected = -len(WAITS) * (np.log(WAITS.mean()) + 1).sum()  # The estimates are the means.
    assert f"Log-likelihood {expected:.3f}" in fit
    for command in "score m.json t.csv", "fit t.csv --tree m.json":
        assert f"Log-likelihood {expected:.3f}" in run(f"{command} --plugin waiting.py").out
    for command in "predict m.json t.csv", "impute m.json t.csv", "rename m.json", "inspect t.csv --family exponential":
        run(f"{command} --plugin waiting.py")
    assert re.search("unknown family.*'exponential'.*--plugin", run("score m.json t.csv", status=1).err)


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "registers no family"), ("x = 1\n1 / 0", "in line 2: ZeroDivisionError"), ("def", "SyntaxError")],
)
def test_a_faulty_plugin_is_named(run, text, message):
    Path("own.py").write_text(text)
    assert message in run("inspect values --plugin own.py", status=1).err
    assert "must be a Python file" in run("inspect values --plugin t.csv", status=1).err


def test_scikit_learn_takes_a_registered_family(monkeypatch):
    Path("waiting.py").write_text(PLUGIN)
    monkeypatch.setitem(FAMILIES, "exponential", None)  # so that it is removed again
    runpy.run_path("waiting.py")
    mixture = LatentTreeClustering(1, families="exponential").fit(WAITS)
    assert mixture.score(WAITS) == pytest.approx(-(np.log(WAITS.mean()) + 1).sum())
    imputer = LatentTreeImputer(1, tree=None, families="exponential", regression=False).fit(WAITS)
    assert imputer.transform(WAITS.assign(a=np.nan))["a"].iloc[0] == pytest.approx(WAITS["a"].mean())


def test_scikit_learn_takes_the_type_of_weights_and_numbers_named_classes():
    rows = datasets.load("values")
    weights = np.arange(len(rows)) % 3 + 1.0
    tree = HLCModel.latent_class(rows.columns, 2).fit(rows).rename_classes(["x", "y"])
    mixture = LatentTreeClustering(tree=tree, random_state=0).fit(rows, sample_weight=weights, weight_type="sampling")
    assert mixture.model_.fit_record.weighting == "sampling"
    assert mixture.bic(rows, weights, weight_type="sampling") == mixture.bic(Sample(rows, weights, "sampling"))
    assert set(mixture.predict(rows)) == {0, 1}
