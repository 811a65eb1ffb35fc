"""Adding clusters to a model leaves its latents as classes of rows."""

from pathlib import Path

import pytest

from pgm_hlc import LatentTreeModel, LatentTreeSearch, log_likelihood
from pgm_hlc_adapters.report import methods_paragraph

from ..seams import ITEMS, survey

DATA = survey()
BY_HAND = LatentTreeModel.latent_class(ITEMS, 2, nested_in="school", upper_classes=2)
TWO_TRAITS = [("U", "A"), ("U", "B"), ("A", "a"), ("A", "b"), ("B", "c"), ("B", "d")]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("t.csv", index=False)


def test_the_named_classes_of_a_model_stay_classes_of_rows(run):
    flat = LatentTreeModel.latent_class(ITEMS, 2).fit(DATA).rename_classes(["many", "few"])
    flat = flat.reorder_classes(["few", "many"])
    flat.save("m.json")
    run("fit t.csv --tree m.json --nested-in school --out n.json")
    maximum = log_likelihood(BY_HAND.copy().fit(DATA), DATA)
    for nested in LatentTreeModel(flat, nested_in="school").fit(DATA), LatentTreeModel.load("n.json"):
        assert nested == BY_HAND
        assert log_likelihood(nested, DATA) == pytest.approx(maximum, abs=0.01)
        assert (nested.classify(DATA)["Class"] == flat.classify(DATA)["Class"]).mean() > 0.8


@pytest.mark.filterwarnings("ignore")
def test_a_learned_tree_gets_a_level_with_its_own_classes_and_covariates(run):
    learned = LatentTreeSearch(seed=0, columns=ITEMS).fit(DATA).model_
    learned.save("m.json")
    DATA.assign(size=DATA["school"] // 2 % 3).to_csv("t.csv", index=False)
    run("fit t.csv --tree m.json --nested-in school --upper-classes 3 --covariates-of Upper size --out n.json")
    run("fit t.csv --tree n.json --covariates x --effort 0.1 --out o.json")
    nested = LatentTreeModel.load("o.json")
    assert nested.latent_card == {**learned.latent_card, "Upper": 3}
    assert nested.declarations.covariates == {"Upper": "size", "H1": "x"}
    assert "departs from" not in methods_paragraph(nested)
    assert "with --nested-in" in run("fit t.csv --tree m.json --upper-classes 3", status=1).err


@pytest.mark.filterwarnings("ignore")
def test_a_root_above_latents_classifies_the_clusters_unless_its_classes_have_names():
    flat = LatentTreeModel(TWO_TRAITS).fit(DATA)
    assert LatentTreeModel(flat, nested_in="school").get_roots() == ["U"]
    assert LatentTreeModel(flat.rename_classes(["x", "y"], "U"), nested_in="school").get_roots() == ["Upper"]


@pytest.mark.filterwarnings("ignore")
def test_the_root_of_an_edge_list_classifies_the_clusters(run):
    Path("tree.txt").write_text("U -> A, d\nA -> a, b, c\nU = 3\n")
    run("fit t.csv --tree tree.txt --nested-in school --effort 0.1 --out n.json")
    nested = LatentTreeModel.load("n.json")
    assert nested.latent_card == {"U": 3, "A": 2}
    assert "3 classes that set the class sizes of its rows and the distribution of d" in methods_paragraph(nested)


@pytest.mark.filterwarnings("ignore")
def test_the_methods_count_the_latents_of_the_rows_apart_from_that_of_the_clusters():
    text = methods_paragraph(LatentTreeModel(TWO_TRAITS, latent_card={"U": 3}, nested_in="school").fit(DATA))
    assert "with 2 latent variables of 2 classes each" in text
    assert "one of 3 classes that set the class sizes of A and B" in text
