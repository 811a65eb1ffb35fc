"""A model that is built from another, copied or reloaded is still that model."""

import copy
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy import readwrite
from pgmpy.models import DiscreteBayesianNetwork

from pgm_hlc import HLCModel, LatentTreeModel, Sample, SpecificationWarning, TreeEM

from .kinds import ITEMS, KINDS, LATER, draw, first_latent, fitted, quick

EDGES = [("H", "I"), *(("H", name) for name in ITEMS), *(("I", name) for name in LATER)]
DECLARED = {
    "families": {"a": "ordinal", "b2": "gaussian"},
    "tied": [("c2", "d2")],
    "dependent": [("b", "c")],
    "group": "site",
    "covariates": {"H": "age", "I": "mass"},
}
NAMES = ["zero", "one", "two"]


def with_tables():
    """Only its CPDs say how many states its latents have."""
    network = DiscreteBayesianNetwork(EDGES, latents={"H", "I"})
    network.get_random_cpds({node: {"H": 4, "I": 3}.get(node, 2) for node in network}, inplace=True, seed=0)
    return network


@pytest.mark.parametrize(
    "derive",
    [
        LatentTreeModel,
        HLCModel,
        lambda model: LatentTreeModel(model, group="site"),
        lambda model: HLCModel(model, families="ordinal"),
        lambda model: LatentTreeModel(model.to_directed()),
        lambda model: model.subgraph(model).copy(),
        lambda model: nx.relabel_nodes(model, {"a": "z"}),
        lambda model: LatentTreeModel(model).rename_latents({}),
    ],
)
def test_the_numbers_of_states_are_kept(derive):
    model = HLCModel(EDGES)
    model.add_cpds(*with_tables().cpds)
    assert derive(model).latent_card == {"H": 4, "I": 3}


def test_latent_card_changes_only_the_latents_that_it_names():
    assert LatentTreeModel(with_tables(), latent_card={"I": 5}).latent_card == {"H": 4, "I": 5}


@pytest.mark.parametrize(
    ("change", "result"),
    [
        ({}, {}),
        ({"varying": ["d"]}, {"varying": ["d"]}),
        ({"tied": [("a2", "c2")]}, {"tied": [("a2", "c2")]}),
        ({"group": None}, {"group": None}),
        ({"families": None}, {"families": None}),
        ({"families": "ordinal"}, {"families": "ordinal"}),
        ({"families": {"d": "poisson"}}, {"families": {"a": "ordinal", "b2": "gaussian", "d": "poisson"}}),
        ({"families": {"a": None}}, {"families": {"b2": "gaussian"}}),
        ({"covariates": {"H": None}}, {"covariates": {"I": "mass"}}),
        ({"covariates": "height"}, {"covariates": "height"}),
    ],
    ids=str,
)
def test_a_keyword_replaces_only_itself(change, result):
    source = LatentTreeModel(EDGES, **DECLARED)
    expected = LatentTreeModel(EDGES, **DECLARED | result).declarations.keywords
    assert LatentTreeModel(source, **change).declarations.keywords == expected
    assert set(source.declarations.keywords) == set(DECLARED)


def named_by_truth(kind):
    """The classes get the names of the true ones, and then an order that is not by size."""
    model, rows = fitted(kind), draw()
    truths = pd.crosstab(model.classify(rows)[first_latent(model)], rows["truth"]).idxmax(axis=1)
    return model.rename_classes([NAMES[truth] for truth in truths]).reorder_classes(["two", "zero", "one"])


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("plain", {"group": "site"}),
        ("plain", {"families": {"a": "poisson"}, "dependent": [("b", "c")]}),
        ("covariates", {"covariates": None, "direct_effects": None}),
        ("numeric", {"covariates": "age"}),
        ("waves", {"covariates": None}),
    ],
    ids=str,
)
def test_classes_keep_their_names_and_their_order(kind, change):
    rows = draw(shares=(0.2, 0.3, 0.5), seed=1)
    model = LatentTreeModel(named_by_truth(kind), **change).copy().fit(rows, quick())
    latent = first_latent(model)
    assert model.predict_probability(rows.drop(columns="truth")).columns[:3].tolist() == [
        f"{latent}_{name}" for name in ["two", "zero", "one"]
    ]
    assert (model.classify(rows)[latent] == np.array(NAMES)[rows["truth"]]).mean() > 0.9
    assert model.fit_record.n_rows == len(rows)


def test_names_are_not_given_to_classes_that_cannot_be_matched():
    source, rows = named_by_truth("plain"), draw()
    assert LatentTreeModel(source, latent_card=2).fit(rows, quick()).states["Class"] == [0, 1]
    with pytest.warns(SpecificationWarning, match="'Class' lose their names"):
        assert LatentTreeModel(source).fit(rows[ITEMS] + 10, quick()).states["Class"] == [0, 1, 2]


@pytest.mark.parametrize("kind", KINDS)
def test_a_reloaded_model_has_the_same_class_and_draws(kind, tmp_path):
    model, rows = fitted(kind), draw().tail(20)
    model.save(tmp_path / "model.json")
    loaded = LatentTreeModel.load(tmp_path / "model.json")
    for other in loaded, model.copy(), copy.deepcopy(model), pickle.loads(pickle.dumps(model)), LatentTreeModel(model):
        assert (type(other), other, hash(other)) == (type(model), model, hash(model))
    drawn = loaded.simulate(given=rows, seed=0)
    assert drawn.index.equals(rows.index)
    pd.testing.assert_frame_equal(drawn, model.simulate(given=rows, seed=0))


def test_the_declarations_decide_the_class():
    grouped = LatentTreeModel(EDGES, group="site")
    grown = LatentTreeModel()
    grown.add_edges_from(EDGES)
    grown.add_cpds(*with_tables().cpds)
    assert type(grouped) is type(grouped.copy()) is LatentTreeModel
    assert type(LatentTreeModel(grouped, group=None)) is type(LatentTreeModel(EDGES)) is type(grown) is HLCModel
    with pytest.raises(ValueError, match="'group', use LatentTreeModel"):
        HLCModel(grouped)


def test_models_are_equal_if_they_differ_at_most_in_their_estimates():
    changes = [{}, {"latent_card": 3}, {"latent_card": {"H": 3}}, *({name: each} for name, each in DECLARED.items())]
    models = [LatentTreeModel(EDGES, **change) for change in changes]
    assert [models.index(model) for model in models] == list(range(len(models)))
    assert len(set(map(hash, models))) == len(models)
    reversed_model = LatentTreeModel(EDGES[::-1], **DECLARED | {"tied": [("d2", "c2")]})
    assert {reversed_model} == {LatentTreeModel(EDGES, **DECLARED)}


@pytest.mark.parametrize("keyword", ["dependent", "joint"])
def test_graph_queries_know_of_dependent_columns(keyword):
    model = LatentTreeModel(EDGES, **{keyword: [("a", "b"), ("b", "c")]})
    assert model.is_dconnected("a", "b", ["H"])
    assert model.is_dconnected("a", "c", ["H"])
    assert not model.is_dconnected("a", "d", ["H"])
    assert model.is_dconnected("a", "H")
    assert model.active_trail_nodes("a", ["H"]) == {"a": {"a", "b", "c"}}
    assert set(model.get_markov_blanket("b")) == {"H", "a", "c"}
    assert model.moralize().has_edge("a", "b")
    assert all("b" not in each.event2 for each in model.local_independencies("a").get_assertions())
    assert not model.is_iequivalent(HLCModel(EDGES))
    assert not HLCModel(EDGES).is_iequivalent(model)
    assert set(model.edges) == set(EDGES)


@pytest.mark.parametrize(
    "keywords", [{"group": "x", "varying": ["a", "b"]}, {"direct_effects": {"a": "x", "b": "I(x**2)"}}], ids=str
)
def test_graph_queries_know_of_groups_and_covariates(keywords):
    model = LatentTreeModel(EDGES, **keywords)
    assert model.is_dconnected("a", "b", ["H"])
    assert not model.is_dconnected("a", "b", ["H", "x"])


@pytest.mark.parametrize(
    ("filetype", "options"),
    [("XMLBIF", {}), ("NET", {}), ("NET", {"include_properties": True}), ("BIF", {"include_properties": True})],
    ids=str,
)
def test_the_latents_survive_pgmpys_own_files(filetype, options):
    model = HLCModel([*EDGES, ("I", "J"), ("J", "e"), ("J", "f")], latent_card={"I": 3})
    model.get_random_cpds(inplace=True, seed=0)
    model = model.rename_classes(["low", "high"], "J")
    model.nodes["a"]["entry"] = {"wording": "Why"}
    text = str(getattr(readwrite, f"{filetype}Writer")(model))
    read = HLCModel.from_network(getattr(readwrite, f"{filetype}Reader")(string=text, **options).get_model())
    assert read.latent_card == {"H": 2, "I": 3, "J": 2}
    assert len(read.describe()) == 7


@pytest.mark.parametrize("weight_type", ["frequency", "sampling"])
def test_fit_takes_the_type_of_the_weights(weight_type):
    rows = draw().assign(w=lambda frame: 1 + frame["truth"])
    model = HLCModel.latent_class(ITEMS, 2).fit(rows, TreeEM(seed=0), "w", weight_type=weight_type)
    expected = HLCModel.latent_class(ITEMS, 2).fit(Sample(rows, "w", weight_type), TreeEM(seed=0))
    assert model.fit_record.weighting == weight_type
    assert model.fit_record == expected.fit_record


@pytest.mark.parametrize("weight_type", [None, "sampling"])
def test_a_multilevel_prediction_takes_only_frequencies(weight_type):
    model = fitted("multilevel")
    rows = draw()
    weights = np.resize([2, 3, 1], len(rows))
    for predict in model.predict, model.predict_probability, model.classify, model.impute:
        with pytest.raises(ValueError, match="multilevel model"):
            predict(Sample(rows, weights, weight_type))


def test_the_spaces_in_a_formula_do_not_make_another_model():
    tight, spaced, other = (
        LatentTreeModel.latent_class(list("abc"), 2, covariates=each) for each in ("x+y", "x + y", "x * y")
    )
    assert tight == spaced != other
    assert hash(tight) == hash(spaced)
