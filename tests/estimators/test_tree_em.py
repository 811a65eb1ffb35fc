import enum
import inspect

import numpy as np
import pandas as pd
import pytest
from pgmpy.base import DAG
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.parameter_estimator import DiscreteBayesianEstimator, DiscreteEM, DiscreteMLE
from sklearn.exceptions import ConvergenceWarning

from pgm_hlc import HLCModel, ImpossibleRowWarning, LatentTreeModel, MultipleRestartEM, TreeEM, datasets, log_likelihood

from .. import oracle

VALUES = datasets.load("values")
VALUES_MAXIMUM = -504.467670118718  # poLCA, 2 classes
TWO_LEVELS = [("H", "a"), ("H", "G"), ("G", "b"), ("G", "c")]


def flat(columns="ABCD"):
    return DiscreteBayesianNetwork([("H", column) for column in columns], latents={"H"})


def by_node(cpds):
    return {cpd.variable: cpd for cpd in cpds}


def steps(network, data, n_steps, sample_weight=None, **arguments):
    em = TreeEM(accelerate=False, tol=0, atol=0, max_iter=n_steps, **arguments)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        return em.fit(network, data, sample_weight)


def leaf_cpd(node, values, classes=(0, 1)):
    return TabularCPD(node, 2, values, ["H"], [len(classes)], {node: [1, 2], "H": list(classes)})


def test_takes_the_arguments_of_discrete_em_in_order():
    theirs = list(inspect.signature(DiscreteEM).parameters)
    assert list(inspect.signature(TreeEM).parameters)[: len(theirs)] == theirs


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.filterwarnings("ignore::pgm_hlc.SpecificationWarning")
def test_one_step_equals_enumeration(seed):
    network = oracle.random_network(seed)
    data, weights = oracle.random_data(network, seed), np.random.default_rng(seed).random(30)
    fitted = steps(network, data, 1, weights, init_cpds=by_node(network.cpds))
    assert [cpd.variable for cpd in fitted.parameters_] == list(network)
    expected = oracle.expected_counts(network, data, weights)
    for cpd in fitted.parameters_:
        counts = expected[cpd.variable] + 1e-200
        np.testing.assert_allclose(cpd.get_values().T, counts / counts.sum(axis=1, keepdims=True), atol=1e-11)
    network.add_cpds(*fitted.parameters_)
    assert fitted.log_likelihood_ == pytest.approx(weights @ oracle.row_log_likelihoods(network, data), abs=1e-9)


@pytest.mark.parametrize(
    "m_step",
    [
        None,
        DiscreteMLE(),
        DiscreteBayesianEstimator(prior_type="K2"),
        DiscreteBayesianEstimator(equivalent_sample_size=7),
        DiscreteBayesianEstimator(equivalent_sample_size={"a": 3, "G": 9}),
        DiscreteBayesianEstimator(prior_type="dirichlet", pseudo_counts=0.5),
    ],
)
def test_one_step_equals_discrete_em(m_step):
    cards = {"H": 2, "G": 3, "a": 2, "b": 3, "c": 2}
    network = DiscreteBayesianNetwork(TWO_LEVELS, latents={"H", "G"})
    oracle.with_random_cpds(network, cards, np.random.default_rng(0))
    data = oracle.random_data(network, 0, gaps=0)
    arguments = {"latent_card": {"G": 3}, "m_step_estimator": m_step, "init_cpds": by_node(network.cpds), "max_iter": 1}
    with pytest.warns(ConvergenceWarning):
        ours = TreeEM(**arguments).fit(network, data)
    for cpd, theirs in zip(ours.parameters_, DiscreteEM(**arguments).fit(network, data).parameters_, strict=True):
        assert cpd.state_names == theirs.state_names
        np.testing.assert_allclose(cpd.values, theirs.values, atol=1e-14)


@pytest.mark.parametrize("accelerate", [True, False])
@pytest.mark.parametrize("init_cpds", [None, "random", "uniform"])
def test_reaches_the_maximum_even_from_a_saddle(accelerate, init_cpds):
    em = TreeEM(seed=0, accelerate=accelerate, init_cpds=init_cpds).fit(flat(), VALUES)
    assert em.converged_
    assert em.log_likelihood_ == pytest.approx(VALUES_MAXIMUM, abs=1e-3)
    assert len(em.history_) == em.n_iter_
    assert em.history_[-1] == pytest.approx(em.objective_, abs=1e-9)
    assert np.diff(em.history_).min() > -1e-9
    np.testing.assert_allclose(em.parameters_[0].values, [0.72075, 0.27925], atol=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_a_plateau_is_not_convergence(seed):
    rng = np.random.default_rng(seed)
    model = HLCModel([((node - 1) // 3, node) for node in range(1, 13)], latent_card=3)
    noise = pd.DataFrame(rng.integers(3, size=(300, 9)), columns=range(4, 13))
    em = TreeEM(seed=seed).fit(model, noise)
    further = steps(model, noise, 5000, init_cpds=by_node(em.parameters_))
    assert further.log_likelihood_ - em.log_likelihood_ < 1e-3


def test_a_wrong_zero_in_the_start_does_not_stick():
    start = {"D": leaf_cpd("D", [[1, 0], [0, 1]])}
    assert TreeEM(init_cpds=start, seed=0).fit(flat(), VALUES).log_likelihood_ == pytest.approx(
        VALUES_MAXIMUM, abs=1e-3
    )


def test_tol_stops_at_the_first_small_gain():
    em = TreeEM(seed=1, accelerate=False, tol=1e-2).fit(flat(), VALUES)
    gains = np.diff(em.history_)
    assert gains[-1] < 1e-2 <= gains[:-1].min()


def test_atol_stops_at_the_first_small_change():
    n_steps = TreeEM(seed=1, accelerate=False, atol=1e-3, tol=1e-12).fit(flat(), VALUES).n_iter_
    runs = [steps(flat(), VALUES, n, seed=1).parameters_ for n in range(n_steps - 2, n_steps + 1)]
    changes = abs(np.diff([np.concatenate([cpd.values.ravel() for cpd in cpds]) for cpds in runs], axis=0)).max(axis=1)
    assert changes[1] <= 1e-3 < changes[0]


def test_zero_thresholds_take_every_step():
    em = steps(flat(), VALUES, 3000, seed=0)
    assert (em.n_iter_, em.converged_) == (3000, False)


def test_a_prior_is_maximised_with_the_likelihood():
    prior = DiscreteBayesianEstimator(prior_type="dirichlet", pseudo_counts={"H": 2, "A": [[1, 5], [3, 0]]})
    model = flat()
    em = TreeEM(m_step_estimator=prior, seed=0)
    model.fit(VALUES, estimator=em)
    penalty = (
        2 * np.log(model.get_cpds("H").values).sum() + (np.log(model.get_cpds("A").values) * [[1, 5], [3, 0]]).sum()
    )
    assert em.log_likelihood_ == pytest.approx(log_likelihood(model, VALUES), abs=1e-9)
    assert em.objective_ == pytest.approx(em.log_likelihood_ + penalty, abs=1e-9)
    further = steps(model, VALUES, 2000, m_step_estimator=prior, init_cpds=by_node(model.cpds))
    assert further.objective_ - em.objective_ < 1e-6


@pytest.mark.parametrize("source", ["init_cpds", "model"])
def test_fixed_tables_stay_as_given(source):
    table, model = leaf_cpd("A", [[0.0, 0.3], [1.0, 0.7]]), flat()
    if source == "model":
        model.add_cpds(table)
    em = TreeEM(fixed=["A"], init_cpds={"A": table} if source == "init_cpds" else None, seed=0)
    model.fit(VALUES, estimator=em)
    assert model.get_cpds("A").values.tolist() == [[0.0, 0.3], [1.0, 0.7]]
    assert em.log_likelihood_ == pytest.approx(oracle.row_log_likelihoods(model, VALUES).sum(), abs=1e-9)


def test_rows_that_fixed_zeros_rule_out_get_minus_infinity():
    em = TreeEM(fixed=["A"], init_cpds={"A": leaf_cpd("A", [[0, 0], [1, 1]])}, seed=0)
    with pytest.warns(ImpossibleRowWarning, match="45 of 216 rows"):
        em.fit(flat(), VALUES)
    assert em.log_likelihood_ == -np.inf
    rest = TreeEM(seed=0).fit(flat("BCD"), VALUES[VALUES["A"] == 2])
    assert em.objective_ == pytest.approx(rest.log_likelihood_, abs=1e-3)


@pytest.mark.filterwarnings("ignore::pgm_hlc.SpecificationWarning")
def test_a_refit_keeps_cardinalities_and_the_meaning_of_named_classes():
    model = flat().fit(VALUES, estimator=TreeEM(latent_card={"H": 3}, seed=0))
    assert TreeEM(seed=1).fit(model, VALUES).state_names_["H"] == [0, 1, 2]
    named = flat()
    named.add_cpds(leaf_cpd("B", [[0.1, 0.7], [0.9, 0.3]], classes=["rare", "usual"]))
    for seed in range(4):
        shares = TreeEM(seed=seed).fit(named, VALUES).parameters_[0]
        assert shares.get_value(H="rare") == pytest.approx(0.27925, abs=1e-3)


def test_without_latents_it_is_counting():
    network = DAG([("A", "B"), ("B", "C")])
    network.add_node("D")
    ours = TreeEM().fit(network, VALUES).parameters_
    for cpd, theirs in zip(ours, DiscreteMLE().fit(network, VALUES).parameters_, strict=True):
        np.testing.assert_allclose(cpd.values, theirs.values, atol=1e-10)


@pytest.mark.filterwarnings("ignore::pgm_hlc.SpecificationWarning")
def test_empty_rows_and_constant_columns_add_nothing():
    data = pd.concat([VALUES.assign(E="same"), pd.DataFrame({"A": [np.nan] * 3})], ignore_index=True)
    assert TreeEM(seed=0).fit(flat("ABCDE"), data).log_likelihood_ == pytest.approx(VALUES_MAXIMUM, abs=1e-3)


@pytest.mark.filterwarnings("ignore::pgm_hlc.SpecificationWarning")
def test_more_classes_than_rows_and_no_complete_row():
    data = pd.DataFrame({"A": ["x", "y", None], "B": [None, "u", "v"], "C": [1, None, 2]})
    model = flat("ABC")
    model.fit(data, estimator=TreeEM(latent_card=6, state_names={"A": ["x", "y", "unseen"]}, seed=0))
    assert model.check_model()
    assert log_likelihood(model, data) == pytest.approx(np.log(1 / 27), abs=1e-3)  # any two rows contradict each other
    assert np.isfinite(log_likelihood(model, pd.DataFrame({"A": ["unseen"], "B": ["u"], "C": [1]})))


def test_five_thousand_leaves():
    rng = np.random.default_rng(0)
    truth = np.arange(40) < 15
    data = pd.DataFrame(rng.random((40, 5000)) < np.where(truth, 0.3, 0.7)[:, None])
    model = HLCModel.latent_class(data.columns, 2).fit(data, estimator=TreeEM(seed=0))
    assert model.classify(data)["Class"].tolist() == truth.astype(int).tolist()
    np.testing.assert_allclose(model.get_cpds(0).values[1], [data[0][~truth].mean(), data[0][truth].mean()])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"latent_card": {"h": 3}}, "latent_card names 'h'.*Did you mean 'H'"),
        ({"latent_card": {"H": 0}}, "latent_card for 'H'"),
        ({"latent_card": 3, "state_names": {"H": ["x", "y"]}}, "'H' is 3 in latent_card, but 2 in state_names"),
        ({"latent_card": 3, "init_cpds": {"A": leaf_cpd("A", np.eye(2))}}, "3 in latent_card, but 2 in init_cpds"),
        ({"state_names": {"A": [1]}}, "'A' holds 2"),
        ({"state_names": {"A": "12"}}, "state_names for 'A'"),
        ({"init_cpds": "zeros"}, "init_cpds must be"),
        ({"init_cpds": [leaf_cpd("A", np.eye(2))]}, "init_cpds must be"),
        ({"init_cpds": {"Z": leaf_cpd("A", np.eye(2))}}, "init_cpds names 'Z'"),
        ({"init_cpds": {"B": leaf_cpd("A", np.eye(2))}}, "TabularCPD for 'B'"),
        ({"init_cpds": {"A": leaf_cpd("A", np.ones((2, 2)))}}, "'A' in init_cpds is not a probability table"),
        ({"init_cpds": {"A": leaf_cpd("A", np.full((2, 2), np.nan))}}, "not a probability table"),
        ({"init_cpds": {"A": TabularCPD("A", 2, [[0.5], [0.5]], state_names={"A": [1, 2]})}}, "has the parents"),
        ({"init_cpds": {"A": TabularCPD("A", 2, np.eye(2), ["H"], [2])}}, "'A'.*init_cpds"),
        ({"fixed": ["A"]}, "fixed names 'A', but neither"),
        ({"fixed": ["Z"]}, "fixed names 'Z'"),
        ({"fixed": iter("H")}, "fixed must be a list"),
        ({"latent_card": {"A": 3}}, "latent_card names .A."),
        ({"max_iter": 1.5}, "max_iter"),
        ({"tol": -1}, "tol"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"seed": "x"}, "seed"),
        ({"m_step_estimator": DiscreteBayesianEstimator(prior_type="flat")}, "prior_type"),
        ({"m_step_estimator": DiscreteBayesianEstimator(None, "dirichlet", pseudo_counts=-1)}, "pseudo_counts for"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        TreeEM(**arguments).fit(flat(), VALUES)


def test_a_cardinality_that_contradicts_the_model_raises():
    with pytest.raises(ValueError, match="2 in latent_card, but 3 in the model"):
        HLCModel.latent_class(list("ABCD"), 3).fit(VALUES, estimator=TreeEM(latent_card=2))


def test_other_graphs_are_sent_to_discrete_em():
    with pytest.raises(ValueError, match=r"'C' has 2 parents.*DiscreteEM"):
        TreeEM().fit(DiscreteBayesianNetwork([("A", "C"), ("B", "C")]), VALUES)


@pytest.mark.parametrize("source", ["init_cpds", "model"])
def test_the_sizes_of_named_classes_fix_their_meaning(source):
    sizes = TabularCPD("H", 2, [[0.3], [0.7]], state_names={"H": ["rare", "usual"]})
    model = flat()
    if source == "model":
        model.add_cpds(sizes)
    for seed in range(6):
        em = TreeEM(seed=seed, init_cpds={"H": sizes} if source == "init_cpds" else None).fit(model, VALUES)
        assert em.parameters_[0].get_value(H="rare") == pytest.approx(0.27925, abs=1e-3)


def test_a_threshold_met_on_identical_classes_warns():
    with pytest.warns(ConvergenceWarning, match="identical classes of 'H'"):
        TreeEM(init_cpds="uniform", atol=1e-8).fit(flat(), VALUES)


@pytest.mark.filterwarnings("ignore::pgm_hlc.SpecificationWarning")
def test_arguments_as_pgmpy_scripts_write_them():
    data = VALUES.astype(float).mask(np.eye(*VALUES.shape, dtype=bool))
    names = {column: data[column].unique() for column in data}
    em = TreeEM(state_names=names, latent_card={"H": 3, "A": 2}, seed=0).fit(flat(), data)
    assert [len(states) for states in em.state_names_.values()] == [3, 2, 2, 2, 2]


def test_labels_that_have_no_order():
    answer = enum.Enum("answer", ["no", "yes"])
    assert TreeEM(seed=0).fit(flat(), VALUES.map(answer)).log_likelihood_ == pytest.approx(VALUES_MAXIMUM, abs=1e-3)


def test_results_count_untyped_weights_as_they_are():
    """One Gaussian class has the log-likelihood -(ln(2 pi variance) + 1) / 2 for each unit of weight."""
    rows = pd.DataFrame({"x": np.random.default_rng(0).normal(size=50)})
    model = LatentTreeModel.latent_class(["x"], 1, families="gaussian")
    per_row = -(np.log(2 * np.pi * rows["x"].var(ddof=0)) + 1) / 2
    for weight_type, total in (None, 150), ("frequency", 150), ("sampling", 50):
        em = MultipleRestartEM(n_starts=2, seed=0).fit(model, rows, np.full(50, 3.0), weight_type=weight_type)
        results = [em.log_likelihood_, em.objective_, em.history_[-1], *em.runs_[["log_likelihood", "objective"]].max()]
        assert results == pytest.approx([total * per_row] * 5)
