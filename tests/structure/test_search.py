import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import sklearn.base
from pgmpy.factors.discrete import TabularCPD
from sklearn.exceptions import ConvergenceWarning

from pgm_hlc import (
    HLCModel,
    LatentTreeSearch,
    TreeEM,
    datasets,
    is_regular,
    log_likelihood,
    n_parameters,
    reroot,
    robinson_foulds,
)
from pgm_hlc.structure.agreement import Searches
from pgm_hlc.study import strong_dependence_model

from ..references import POLCA_MAXIMA

TRUTH = strong_dependence_model(4, height=2, seed=0)
DATA = TRUTH.simulate(1500, seed=0).mask(np.random.default_rng(0).random((1500, 9)) < 0.1)
GSS = datasets.load("gss82")

pytestmark = pytest.mark.filterwarnings("ignore::pgm_hlc.UnreplicatedWarning")


def learn(data, sample_weight=None, **settings):
    return LatentTreeSearch(**({"seed": 0, "effort": 0.1, "n_jobs": 1} | settings)).fit(data, sample_weight)


def bic_score(model, data):
    return log_likelihood(model, data) - n_parameters(model) / 2 * math.log(len(data))


def test_recovers_a_tree_from_data_with_gaps():
    search = learn(DATA)
    model = search.model_
    assert (robinson_foulds(model, TRUTH), set(model.latent_card.values())) == (0, {3})
    assert is_regular(model)
    assert search.finished_
    assert search.score_ == pytest.approx(bic_score(model, DATA), abs=1e-6)
    em = TreeEM(init_cpds={cpd.variable: cpd for cpd in TRUTH.cpds})
    assert search.log_likelihood_ > em.fit(TRUTH, DATA).log_likelihood_ - 0.01
    assert (set(search.causal_graph_.edges), search.causal_graph_.latents) == (set(model.edges), model.latents)
    assert search.adjacency_matrix_.to_numpy().sum() == 12
    assert list(search.feature_names_in_) == list(DATA)


def test_climbs_from_a_flat_start_and_records_its_moves():
    search = learn(DATA, start=HLCModel.latent_class(DATA.columns, 2), effort=0.5)
    assert robinson_foulds(search.model_, TRUTH) == 0
    assert set(search.model_.latent_card.values()) == {3}
    assert (search.trace_["move"] == "add latent").sum() >= 3  # one latent became four
    assert search.trace_["score"].iloc[-1] == pytest.approx(search.score_, abs=0.1)


@pytest.mark.parametrize(("name", "n_classes", "size"), [("values", 2, 9), ("carcinoma", 3, 23), ("gss82", 3, 20)])
def test_is_never_worse_than_the_best_flat_model(name, n_classes, size):
    data = datasets.load(name)
    assert learn(data).score_ > POLCA_MAXIMA[name, n_classes] - size / 2 * math.log(len(data)) - 1e-3


def test_a_seed_fixes_the_result_for_any_threads_and_for_weights_as_repeats():
    search = LatentTreeSearch(seed=1, effort=0.1, n_jobs=1)
    table = GSS.value_counts().reset_index()
    weighted = sklearn.base.clone(search).set_params(n_jobs=3).fit(table[GSS.columns], table["count"])
    assert weighted.score_ == search.fit(GSS).score_
    assert list(weighted.model_.edges) == list(search.model_.edges)


def test_the_sample_size_follows_the_weight_type():
    halves = np.full(len(GSS), 0.5)
    with pytest.raises(ValueError, match="weight_type='sampling'"):
        learn(GSS, halves)
    assert learn(GSS, halves, weight_type="sampling").score_ == learn(GSS).score_
    search = learn(GSS, halves, weight_type="frequency")
    expected = log_likelihood(search.model_, GSS) / 2 - n_parameters(search.model_) / 2 * math.log(601)
    assert search.score_ == pytest.approx(expected)


def test_other_criteria():
    search = learn(GSS, criterion="aic")
    assert search.score_ == pytest.approx(log_likelihood(search.model_, GSS) - n_parameters(search.model_))
    assert search.score_ > POLCA_MAXIMA["gss82", 4] - 27 - 1e-3

    ordered = DATA.sort_values("Y1").assign(Y1=lambda data: data["Y1"].cat.add_categories("rare"))
    ordered.iloc[-1, 0] = "rare"
    test = TRUTH.simulate(5000, seed=1)
    searches = [LatentTreeSearch(seed, "holdout", effort=0.1).fit(ordered) for seed in range(4)]
    assert min(log_likelihood(each.model_, test) for each in searches) > 1.01 * log_likelihood(TRUTH, test)
    assert searches[0].score_ == pytest.approx(searches[0].log_likelihood_ / 5, rel=0.15)


def test_the_cap_on_states_and_the_groups_hold():
    model = learn(DATA, max_states=2, groups=[["Y1", "Y5", "Y9"], ["Y2", "Y4"]]).model_
    assert max(model.latent_card.values()) == 2
    assert model.get_parents("Y1") == model.get_parents("Y5") == model.get_parents("Y9")
    assert model.get_parents("Y2") == model.get_parents("Y4")


@pytest.mark.parametrize("n_columns", [1, 2, 3, 6])
@pytest.mark.filterwarnings("ignore::pgm_hlc.SpecificationWarning")
def test_independent_and_constant_columns_get_one_class(n_columns):
    data = pd.DataFrame(np.random.default_rng(0).integers(3, size=(400, n_columns)))
    data = data.assign(H1="same") if n_columns > 1 else data
    search = learn(data)
    counts = np.concatenate([data[column].value_counts() for column in data])
    assert set(search.model_.latent_card.values()) == {1}
    assert search.score_ == pytest.approx(counts @ np.log(counts / 400) - n_columns * math.log(400))


@pytest.mark.parametrize("n_copies", [2, 3])
@pytest.mark.filterwarnings("ignore:The classes of .* are not identified")
def test_duplicate_columns_share_a_latent_that_copies_them(n_copies):
    data = pd.DataFrame(dict.fromkeys(range(n_copies), [0, 1] * 100))
    assert learn(data).log_likelihood_ == pytest.approx(200 * math.log(0.5), abs=1e-3)


@pytest.mark.parametrize("stop", ["time limit", "Ctrl-C"])
def test_a_stopped_search_gives_its_best_so_far(stop, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(Searches, "_pool", interrupt)
    with pytest.warns(ConvergenceWarning, match="best model so far"):
        search = learn(DATA, time_limit=0 if stop == "time limit" else None)
    assert not search.finished_
    assert search.score_ == pytest.approx(bic_score(search.model_, DATA), abs=1e-6)
    assert (len(search.model_.latents) > 1) == (stop == "Ctrl-C")


def test_an_identifier_is_refused_unless_named():
    data = GSS.assign(id=range(len(GSS)))
    with pytest.raises(ValueError, match="'id' looks like an identifier"):
        learn(data)
    assert learn(data, columns=list(GSS)).n_features_in_ == 4


@pytest.mark.parametrize(
    "bad",
    [
        {"criterion": "mdl"},
        {"max_states": 0},
        {"effort": 0},
        {"time_limit": -1},
        {"weight_type": "survey"},
        {"groups": ["PURPOSE"]},
        {"groups": [["PURPOSE", "typo"]]},
        {"groups": [["PURPOSE"], ["PURPOSE"]]},
        {"start": HLCModel.latent_class(["PURPOSE", "ACCURACY"], 2)},
        {"max_states": 2, "start": HLCModel.latent_class(GSS.columns, 3)},
    ],
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        learn(GSS, **bad)


def test_robinson_foulds_counts_the_cuts_that_differ():
    def pairs(*names):
        return HLCModel([edge for pair in names for edge in [("top", pair), (pair, pair[0]), (pair, pair[1])]])

    assert robinson_foulds(pairs("ab", "cd", "ef"), reroot(pairs("fe", "ba", "dc"), "ba")) == 0
    assert robinson_foulds(pairs("ab", "cd", "ef"), pairs("ab", "ce", "df")) == 4
    assert robinson_foulds(pairs("ab", "cd", "ef"), HLCModel.latent_class(list("abcdef"), 2), normalize=True) == 1
    with pytest.raises(ValueError, match="same leaves"):
        robinson_foulds(pairs("ab", "cd"), pairs("ab", "ce"))


def test_an_unrelated_column_with_many_labels_is_set_apart():
    noise = pd.Series(np.random.default_rng(1).integers(20, size=len(DATA)), name="noise")
    counts = noise.value_counts()
    own_score = counts @ np.log(counts / len(DATA)) - 19 / 2 * math.log(len(DATA))
    assert learn(DATA.join(noise)).score_ == pytest.approx(learn(DATA).score_ + own_score, abs=0.01)


def test_a_cap_of_one_state_holds():
    assert set(learn(DATA, max_states=1).model_.latent_card.values()) == {1}


def test_a_stopped_search_keeps_its_fitted_start():
    with pytest.warns(ConvergenceWarning):
        assert learn(DATA, start=TRUTH, time_limit=0).score_ == pytest.approx(bic_score(TRUTH, DATA), abs=1e-6)


def test_a_stopped_search_keeps_a_start_that_has_more_labels_than_the_data():
    data = DATA.astype(object)
    data = data[(data != DATA["Y1"].cat.categories[0])[["Y1", "Y4", "Y7"]].all(axis=1)]
    with pytest.warns(ConvergenceWarning):
        search = learn(data, start=TRUTH, time_limit=0)
    assert robinson_foulds(search.model_, TRUTH) == 0
    assert search.log_likelihood_ > log_likelihood(TRUTH, data)


def test_the_root_is_central():
    """The search itself roots a tree at its widest latent, which here ends a chain."""
    edges = [(f"L{n}", f"L{n + 1}") for n in range(4)] + [("L0", f"w{n}") for n in range(4)]
    chain = HLCModel(edges + [(f"L{n}", f"{leaf}{n}") for n in range(5) for leaf in "xy"])
    strong = [[0.9, 0.1], [0.1, 0.9]]
    chain.add_cpds(TabularCPD("L0", 2, [[0.5], [0.5]]), *(TabularCPD(b, 2, strong, [a], [2]) for a, b in chain.edges))
    data = chain.simulate(1000, seed=0)
    with pytest.warns(ConvergenceWarning):
        model = learn(data, start=chain, time_limit=0).model_
    assert (model.get_parents("x2"), nx.dag_longest_path_length(model, weight=None)) == (["H1"], 3)
    assert log_likelihood(model, data) == pytest.approx(log_likelihood(chain, data))


@pytest.mark.parametrize("weight_type", ["frequency", "sampling"])
def test_rows_with_no_answers_do_not_count(weight_type):
    search = learn(GSS.reindex(range(2000)), np.where(np.arange(2000) < len(GSS), 1, 3), weight_type=weight_type)
    assert search.score_ == pytest.approx(bic_score(search.model_, GSS), abs=1e-6)


@pytest.mark.parametrize(("name", "seed"), [("cheating", 0), ("cheating", 2), ("values", 0)])
def test_luck_on_held_out_rows_buys_no_more_parameters_than_cells(name, seed):
    search = learn(datasets.load(name)[datasets.items(name)], criterion="holdout", seed=seed, effort=1.0)
    assert n_parameters(search.model_) <= 2**4 - 1
