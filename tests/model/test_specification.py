"""A model remembers its fixed tables, its prior and its weights, and every analysis uses them."""

import itertools
import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.parameter_estimator import DiscreteBayesianEstimator
from scipy.optimize import minimize

from pgm_hlc import (
    GlobalSearchEM,
    HLCModel,
    Sample,
    TreeEM,
    analysis,
    convergence_report,
    datasets,
    n_parameters,
    reroot,
    study,
)

VALUES = datasets.load("values")
A = np.array([[0.3, 0.02], [0.7, 0.98]])


def table_of_a(values=A):
    return TabularCPD("A", 2, values, ["Class"], [2], state_names={"A": [1, 2], "Class": [0, 1]})


def fixed_em():
    return GlobalSearchEM(TreeEM(init_cpds={"A": table_of_a()}, fixed=["A"]), seed=0)


def prior_em(**prior):
    return GlobalSearchEM(TreeEM(m_step_estimator=DiscreteBayesianEstimator(**prior)), seed=0)


def fit(estimator, n_classes=2, data=VALUES):
    return HLCModel.latent_class(list("ABCD"), n_classes).fit(data, estimator)


def saved(model, path):
    model.save(path / "model.json")
    return HLCModel.load(path / "model.json")


KEEPERS = {
    "as fitted": lambda model, _: model,
    "copied": lambda model, _: model.copy(),
    "pickled": lambda model, _: pickle.loads(pickle.dumps(model)),
    "saved": saved,
    "refitted": lambda model, _: model.fit(VALUES),
    "plain network": lambda model, _: (
        DiscreteBayesianNetwork(list(model.edges), latents={"Class"}).fit(VALUES, fixed_em()).copy()
    ),
}


@pytest.mark.parametrize("keep", KEEPERS.values(), ids=KEEPERS)
def test_a_fixed_table_has_no_parameters(keep, tmp_path):
    model = keep(fit(fixed_em()), tmp_path)
    statistics = analysis.fit_statistics(model, VALUES)
    assert (n_parameters(model), statistics["n_parameters"], statistics["df"]) == (7, 7, 8)
    assert statistics["bic"] == pytest.approx(1046.90, abs=0.005)
    assert_allclose(model.get_cpds("A").values, A)
    assert convergence_report(model, VALUES).kind == "maximum"
    found = analysis.identification(model, VALUES)
    assert (found.n_parameters, found.rank) == (7, 7)


def numerical_errors(objective, start):
    best = minimize(lambda p: -objective(p), start, bounds=[(1e-4, 1 - 1e-4)] * len(start), tol=1e-14).x
    steps = 1e-5 * np.eye(len(best))
    hessian = [
        [sum(a * b * objective(best + a * u + b * v) for a, b in itertools.product((1, -1), repeat=2)) for u in steps]
        for v in steps
    ]
    return np.sqrt(np.diag(np.linalg.inv(-np.array(hessian) / 4e-10)))


def brute_force(share, first_answers):
    """The log-likelihood of two classes, given the (item, class) probabilities of the answer 1."""
    by_class = np.where(VALUES.to_numpy()[:, :, None] == 1, first_answers, 1 - first_answers).prod(axis=1)
    return np.log(by_class @ [share, 1 - share]).sum()


def test_errors_hold_a_fixed_table():
    errors = analysis.standard_errors(fit(fixed_em()), VALUES)
    assert errors.query("node == 'A'")["se"].isna().all()
    assert not errors["boundary"].any()
    free = errors.query("node != 'A'").iloc[::2]
    expected = numerical_errors(lambda p: brute_force(p[0], np.vstack([A[0], p[1:].reshape(3, 2)])), free["estimate"])
    assert_allclose(free["se"], expected, rtol=2e-3)


def test_errors_allow_for_the_prior():
    model = fit(prior_em(prior_type="dirichlet", pseudo_counts=3))
    errors = analysis.standard_errors(model, VALUES).iloc[::2]

    def penalised(p):
        return brute_force(p[0], p[1:].reshape(4, 2)) + 3 * np.log(p * (1 - p)).sum()

    assert_allclose(errors["se"], numerical_errors(penalised, errors["estimate"]), rtol=2e-3)
    assert convergence_report(model, VALUES).kind == "maximum"


def test_bootstraps_keep_the_fixed_table_and_the_prior():
    options = {"method": "bootstrap", "n_replicates": 200, "seed": 0}
    for estimator in (fixed_em(), prior_em(prior_type="dirichlet", pseudo_counts={"A": [[6000, 400], [14000, 19600]]})):
        model = fit(estimator)
        errors = analysis.standard_errors(model, VALUES, **options)
        assert not (errors.query("node == 'A'")["se"] > 0.001).any()
        assert errors["se"][0] == pytest.approx(analysis.standard_errors(model, VALUES)["se"][0], rel=0.2)


def test_the_bootstrap_test_can_test_a_fixed_table():
    test = analysis.bootstrap_lr_test(fit(fixed_em()), fit(None), VALUES, n_replicates=99, n_starts=8, seed=0)
    assert test.replicates.mean() == pytest.approx(2, abs=0.7)  # about χ² on the two fixed parameters


@pytest.mark.parametrize("prior", [{"prior_type": "BDeu"}, {"prior_type": "K2"}])
def test_other_numbers_of_classes_keep_the_prior(prior, tmp_path):
    model = saved(fit(prior_em(**prior)), tmp_path)
    three = analysis.fit_cardinalities(model, VALUES, cardinalities=[1], seed=0).models[1]
    each = 5 / 2 if prior["prior_type"] == "BDeu" else 1
    assert three.get_cpds("A").values[0] == pytest.approx(((VALUES["A"] == 1).sum() + each) / (216 + 2 * each))


def test_what_would_drop_a_fixed_table_is_refused():
    with pytest.raises(ValueError, match="'A' a fixed table"):
        analysis.compare_cardinalities(fit(fixed_em()), VALUES)
    tree = HLCModel([("Class", "A"), ("Class", "B"), ("Class", "H"), ("H", "C"), ("H", "D")])
    tree.add_cpds(TabularCPD("H", 2, [[0.9, 0.2], [0.1, 0.8]], ["Class"], [2]))
    with pytest.raises(ValueError, match="rewrite the table of 'H'"):
        reroot(tree.fit(VALUES, TreeEM(fixed="H", seed=0)), "H")


def test_an_estimator_or_a_new_table_replaces_what_was_remembered():
    assert n_parameters(fit(fixed_em()).fit(VALUES, TreeEM(seed=0))) == 9
    model = fit(fixed_em())
    model.add_cpds(table_of_a())
    assert (n_parameters(model), model.fit_record) == (9, None)


def test_the_record_says_how_to_repeat_the_fit(tmp_path):
    data = VALUES.reindex(range(220)).assign(w=np.resize([0, 2.0, 3.5, 1], 220))
    model = fit(TreeEM(), data=Sample(data, "w", "sampling"))
    record = saved(model, tmp_path).fit_record
    assert record == model.fit_record
    assert (record.n_rows, record.n_blank, record.n_zero_weight, record.n) == (162, 3, 55, pytest.approx(162))
    assert (record.weighting, record.weight_column, record.finished) == ("sampling", "w", True)
    again = fit(TreeEM(seed=record.seed), data=Sample(data, "w", "sampling"))
    assert np.array_equal(again.get_cpds("A").values, model.get_cpds("A").values)


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file["nodes"][1].update(fixed="no"),
        lambda file: file["nodes"][1].update(pseudo_counts=-1),
        lambda file: file["nodes"][1].update(pseudo_counts=[1, 2, 3]),
        lambda file: file["fit"].update(finished="no"),
        lambda file: file["fit"].update(weighting="heavy"),
        lambda file: file["fit"].pop("n"),
    ],
)
def test_a_damaged_specification_or_record_is_refused(damage, tmp_path):
    path = tmp_path / "model.json"
    fit(fixed_em()).save(path)
    file = json.loads(path.read_text())
    damage(file)
    path.write_text(json.dumps(file))
    with pytest.raises(ValueError, match="damaged"):
        HLCModel.load(path)


def test_a_refit_forgets_a_corrected_label():
    mistyped = VALUES.copy()
    mistyped.loc[0, "A"] = 22
    model = fit(None, data=mistyped)
    assert n_parameters(model) == 11
    assert analysis.compare_cardinalities(model, VALUES, cardinalities=[2])["n_parameters"].item() == 9
    assert n_parameters(model.fit(VALUES)) == 9


def test_local_maxima_keep_the_fixed_table_and_repeat():
    model = fit(fixed_em())
    first, second = (study.local_maxima(model, VALUES, n_runs=5) for _ in range(2))
    assert first.best == pytest.approx(analysis.fit_statistics(model, VALUES)["log_likelihood"], abs=1e-3)
    assert first.runs.equals(second.runs)
