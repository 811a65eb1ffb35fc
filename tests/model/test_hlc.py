import copy
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import BeliefPropagation, VariableElimination
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.parameter_estimator import DiscreteEM
from pgmpy.sampling import BayesianModelSampling

from pgm_hlc.core.pgmpy_io import LATENT_CARD, read_network
from pgm_hlc.model.hlc import HLCModel
from pgm_hlc.support.alerts import SpecificationWarning

from .. import oracle

EDGES = [("H", "G"), ("H", "a"), ("G", "b"), ("G", "c")]


@pytest.fixture
def model():
    model = HLCModel(EDGES, latent_card={"G": 3})
    return oracle.with_random_cpds(model, {"H": 2, "G": 3, "a": 2, "b": 3, "c": 2}, np.random.default_rng(0))


def test_latents_and_their_cardinalities():
    assert HLCModel(EDGES, latent_card=4).latent_card == {"H": 4, "G": 4}
    assert HLCModel(EDGES, {"G"}).latent_card == {"G": 2}
    assert HLCModel(EDGES, set()).latent_card == {}
    partly_declared = HLCModel(EDGES, latent_card={"G": 3})
    assert partly_declared.latent_card == {"H": 2, "G": 3}
    assert nx.get_node_attributes(partly_declared, LATENT_CARD) == {"G": 3}


def test_latent_class_avoids_a_columns_name():
    assert HLCModel.latent_class(pd.Index(["a", "b"]), 3).latent_card == {"Class": 3}
    assert HLCModel.latent_class(["a", "Class"], 3).latent_card == {"Class_": 3}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: HLCModel([("a", "c"), ("b", "c")]), "'c' has 2 parents"),
        (lambda: HLCModel([("a", "b"), ("b", "a")]), "cycle"),
        (lambda: HLCModel(["abcd"]), "pairs"),
        (lambda: HLCModel(EDGES, latents={"g"}), "Did you mean 'G'"),
        (lambda: HLCModel(EDGES, latent_card={"g": 2}), "Did you mean 'G'"),
        (lambda: HLCModel.latent_class("abc", 2), "columns must be a list"),
        (lambda: HLCModel.latent_class(["a"], 0), "whole number"),
        (lambda: HLCModel.latent_class(["a"], 2, name="a"), "also one of the columns"),
        (lambda: HLCModel(EDGES).add_cpds(TabularCPD("z", 1, [[1]])), "'z', which is not in the model"),
        (lambda: HLCModel(EDGES).simulate(), "Fit it first"),
    ],
)
def test_bad_arguments_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_from_network_leaves_its_source_alone():
    network = oracle.random_network(0)
    before = copy.deepcopy(network)
    model = HLCModel.from_network(network)
    assert (list(model), model.latents, model.cpds) == (list(network), network.latents, network.cpds)
    model.latents = set()
    model.cpds[0].values[:] = 0
    assert (network.latents, network.cpds) == (before.latents, before.cpds)
    assert HLCModel.from_network(DiscreteBayesianNetwork(EDGES)).latents == {"H", "G"}


@pytest.mark.parametrize(
    "duplicate",
    [
        HLCModel.copy,
        copy.deepcopy,
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: HLCModel.from_tables(*read_network(model)),
    ],
)
def test_copies_are_equal_and_independent(model, duplicate):
    twin = duplicate(model)
    assert (type(twin), twin, twin.cpds, twin.latent_card) == (HLCModel, model, model.cpds, model.latent_card)
    twin.latents = set()
    assert model.latents == {"H", "G"}


@pytest.mark.parametrize("algo", [VariableElimination, BeliefPropagation])
def test_pgmpys_inference_works(model, algo):
    expected = model.predict_probability(pd.DataFrame({"b": ["s1"]})).loc[0, ["H_0", "H_1"]]
    assert_allclose(algo(model).query(["H"], {"b": "s1"}, show_progress=False).values, expected, atol=1e-12)
    assert algo(model).map_query(["H"], {"b": "s1"}, show_progress=False) == {"H": expected.argmax()}


@pytest.mark.filterwarnings("ignore:The inplace keyword")  # pgmpy's sampler, on pandas 3.1
def test_pgmpys_sampler_and_graph_operations_work(model):
    assert set(BayesianModelSampling(model).forward_sample(5, show_progress=False)) == {"a", "b", "c"}
    assert model.subgraph(["G", "b"]).copy().latent_card == {"G": 3}
    assert nx.is_arborescence(model)
    cut = model.do("G")
    assert (type(cut), cut.check_model(), cut.has_edge("H", "G")) == (HLCModel, True, False)
    assert model.has_edge("H", "G")


def test_fit_takes_pgmpys_estimator_and_replaces_cpds_quietly(model, caplog):
    estimator = DiscreteEM(latent_card=model.latent_card, max_iter=1, seed=0, show_progress=False)
    assert model.fit(model.simulate(50, seed=0), estimator) is model
    assert model.cpds == estimator.parameters_
    assert "Replacing" not in caplog.text


def test_fit_needs_no_estimator(model):
    with pytest.warns(SpecificationWarning, match="not identified"):  # H has only two neighbours
        fitted = HLCModel(EDGES, latent_card={"G": 3}).fit(model.simulate(50, seed=0))
    assert fitted.check_model()
    assert fitted.latent_card == {"H": 2, "G": 3}


def test_a_deep_chain_given_bottom_up():
    model = HLCModel([(node, node + 1) for node in reversed(range(5000))]).copy()
    assert model.latents == set(range(5000))
