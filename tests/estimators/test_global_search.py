import numpy as np
import pandas as pd
import pytest
from pgmpy.parameter_estimator import DiscreteBayesianEstimator

from pgm_hlc import GlobalSearchEM, HLCModel, TreeEM, UnreplicatedWarning, datasets
from pgm_hlc.optimize.tuning import SearchTuning
from pgm_hlc.study import strong_dependence_model

from .. import oracle
from ..references import POLCA_MAXIMA
from .test_tree_em import VALUES, by_node, flat, leaf_cpd

STARTS = ("random", "anchored", "annealed", "subsampled")

pytestmark = pytest.mark.filterwarnings("ignore::pgm_hlc.UnreplicatedWarning")


def maximum_near_the_truth(model, data):
    return TreeEM(init_cpds=by_node(model.cpds), seed=0).fit(model, data).log_likelihood_


@pytest.mark.parametrize(("name", "n_classes"), POLCA_MAXIMA)
@pytest.mark.filterwarnings("ignore::pgm_hlc.SpecificationWarning")
def test_finds_and_replicates_polcas_maximum(name, n_classes):
    search = GlobalSearchEM(seed=0).fit(HLCModel.latent_class(datasets.items(name), n_classes), datasets.load(name))
    assert search.log_likelihood_ == pytest.approx(POLCA_MAXIMA[name, n_classes], abs=1e-3)
    assert 4 <= search.n_agreeing_ <= len(search.runs_)
    assert search.total_passes_ == search.runs_["n_iter"].sum()


@pytest.mark.parametrize(
    ("settings", "is_reached"),
    [
        pytest.param({}, True, id="default"),
        pytest.param({"moves": []}, True, id="by the default starts alone"),
        pytest.param({"starts": ["anchored"], "moves": []}, True, id="by anchored starts alone"),
        pytest.param({"starts": ["annealed"], "moves": []}, True, id="by annealed starts alone"),
        pytest.param({"starts": ["random"], "moves": []}, False, id="not by random starts alone"),
        pytest.param({"starts": ["random"], "max_passes": 20_000}, True, id="by repairs alone"),
    ],
)
def test_a_tall_tree_reaches_the_maximum_near_the_truth(settings, is_reached):
    """Random starts end hundreds below it, which shows that the problem needs the others."""
    model = strong_dependence_model(5, height=5, seed=1)
    data = model.simulate(300, seed=1)
    search = GlobalSearchEM(**{"seed": 0, "effort": 0.5, "max_passes": 4000, **settings}).fit(model, data)
    assert (search.log_likelihood_ > maximum_near_the_truth(model, data) - 0.1) == is_reached


def test_each_kind_of_start_works_alone():
    model = strong_dependence_model(3, height=2, seed=2)
    data = model.simulate(1000, seed=2)
    searches = {start: GlobalSearchEM(seed=0, starts=[start], moves=[]).fit(model, data) for start in STARTS}
    reached = {start: search.log_likelihood_ for start, search in searches.items()}
    assert reached == pytest.approx(dict.fromkeys(STARTS, maximum_near_the_truth(model, data)), abs=2e-3)
    # Under one seed, two names for the same kind of start would take the same path.
    assert len({tuple(search.history_) for search in searches.values()}) == len(STARTS)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.filterwarnings("ignore::pgm_hlc.SpecificationWarning")
def test_any_forest_fits_at_least_as_well_as_by_one_run(seed):
    network = oracle.random_network(seed)
    data = oracle.random_data(network, seed)
    search = GlobalSearchEM(seed=0, max_passes=5000)
    single = maximum_near_the_truth(network, data)
    network.fit(data, estimator=search)
    assert search.log_likelihood_ == pytest.approx(oracle.row_log_likelihoods(network, data).sum(), abs=1e-8)
    assert search.log_likelihood_ > single - 2e-3


def test_a_hard_search_that_runs_out_warns_and_is_the_same_on_any_threads():
    model = strong_dependence_model(1, seed=0)
    data = model.simulate(100, seed=0)
    with pytest.warns(UnreplicatedWarning, match="Raise effort"):
        one, three = [GlobalSearchEM(seed=0, effort=0.02, n_jobs=n_jobs).fit(model, data) for n_jobs in (1, 3)]
    assert one.n_agreeing_ == 1
    assert one.runs_["pooled"].tolist()[-2:] == [False, True]
    assert one.runs_.equals(three.runs_)


@pytest.mark.parametrize("max_passes", [1, 1000])
def test_searches_that_spend_the_whole_budget_are_still_pooled(max_passes):
    noise = pd.DataFrame(np.random.default_rng(0).integers(2, size=(50_000, 12)))
    search = GlobalSearchEM(seed=0, max_passes=max_passes).fit(HLCModel.latent_class(noise.columns, 10), noise)
    assert search.runs_["pooled"].tolist() == [False, False, True]
    assert search.runs_["objective"].iloc[-1] >= search.runs_["objective"].max()


@pytest.mark.filterwarnings("ignore::pgm_hlc.SpecificationWarning")
def test_far_more_classes_than_patterns_reach_the_saturated_fit_with_little_work():
    search = GlobalSearchEM(seed=0).fit(HLCModel.latent_class(VALUES.columns, 200), VALUES)
    counts = VALUES.value_counts().to_numpy()
    assert search.log_likelihood_ == pytest.approx(counts @ np.log(counts / len(VALUES)), abs=1e-3)
    assert search.total_passes_ < 10_000


def test_a_loose_tol_does_not_pass_different_maxima_for_one():
    data = datasets.load("election")[datasets.items("election")].iloc[:200]
    search = GlobalSearchEM(TreeEM(tol=0.1), seed=0, effort=0.05).fit(HLCModel.latent_class(data.columns, 6), data)
    assert search.n_agreeing_ <= (search.runs_["objective"] >= search.objective_ - 0.1).sum()


def test_fixed_tables_and_the_prior_hold_in_every_move():
    table = leaf_cpd("A", [[0.0, 0.3], [1.0, 0.7]])
    prior = DiscreteBayesianEstimator(prior_type="K2")
    em = TreeEM(fixed=["A"], init_cpds={"A": table}, m_step_estimator=prior)
    search = GlobalSearchEM(em, seed=0).fit(flat(), VALUES)
    assert by_node(search.parameters_)["A"].values.tolist() == [[0.0, 0.3], [1.0, 0.7]]
    penalty = sum(np.log(cpd.values).sum() for cpd in search.parameters_ if cpd.variable != "A")
    assert search.objective_ == pytest.approx(search.log_likelihood_ + penalty, abs=1e-9)


@pytest.mark.parametrize(
    "bad", [{"effort": 0}, {"effort": np.nan}, {"starts": []}, {"moves": ["x"]}, {"max_passes": 0}]
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        GlobalSearchEM(**bad).fit(flat(), VALUES)


def test_the_tuning_reaches_the_search(monkeypatch):
    monkeypatch.setattr(GlobalSearchEM, "_tuning", SearchTuning(n_unanimous=7))
    assert GlobalSearchEM(seed=0).fit(flat(), VALUES).n_agreeing_ == 7


def test_searches_that_agree_among_crowded_maxima_go_on(monkeypatch):
    noise = pd.DataFrame(np.random.default_rng(1).integers(2, size=(500, 12)))
    model = HLCModel.latent_class(noise.columns, 4)
    wary = GlobalSearchEM(seed=1).fit(model, noise)
    monkeypatch.setattr(GlobalSearchEM, "_tuning", SearchTuning(crowded_share=0))
    hasty = GlobalSearchEM(seed=1).fit(model, noise)
    assert hasty.n_agreeing_ == len(hasty.runs_) == 4
    assert wary.log_likelihood_ > hasty.log_likelihood_ + 1


def test_cheap_searches_go_on_while_the_best_is_hardly_replicated(monkeypatch):
    model = strong_dependence_model(1, seed=0)
    data, passes = model.simulate(100, seed=0), []
    for overtime in (1, 4):
        monkeypatch.setattr(GlobalSearchEM, "_tuning", SearchTuning(patience=0, n_leaders=(2,), overtime=overtime))
        runs = GlobalSearchEM(seed=0, effort=0.02).fit(model, data).runs_
        passes.append(runs.groupby("pooled")["n_iter"].sum())
    independent, pooled = passes[1] / passes[0]
    assert independent > 3 and pooled > 0.7
