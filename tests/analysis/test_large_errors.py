"""Errors without dense matrices, against those with them. The limit is lowered, so that small models are past it."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pgmpy.factors.discrete import TabularCPD

from pgm_hlc import HLCModel, TreeEM, analysis
from pgm_hlc.analysis import Results, identification, results, standard_errors
from pgm_hlc.analysis.rank import generic_rank, meets_kruskal_condition
from pgm_hlc.inference import inverse, preconditioner
from pgm_hlc.inference.preconditioner import approximate_root

from ..families import cases
from .surveys import fitted_survey


@cache
def fitted_chain(n_latents, n_leaves, agreement):
    """Binary latents and ternary columns, with a tenth of the answers missing."""
    edges = [(f"z{n - 1}", f"z{n}") for n in range(1, n_latents)]
    cpds = [TabularCPD("z0", 2, [[0.4], [0.6]])]
    cpds += [TabularCPD(child, 2, [[0.8, 0.2], [0.2, 0.8]], [parent], [2]) for parent, child in edges]
    table = agreement * np.eye(3, 2) + (1 - agreement) / 3
    for latent, leaf in product(range(n_latents), range(n_leaves)):
        edges.append((f"z{latent}", f"x{latent}_{leaf}"))
        cpds.append(TabularCPD(edges[-1][1], 3, table, [edges[-1][0]], [2]))
    model = HLCModel(edges, [f"z{n}" for n in range(n_latents)], latent_card=2)
    model.add_cpds(*cpds)
    data = model.simulate(1000, seed=0)
    data = data.mask(np.random.default_rng(0).random(data.shape) < 0.1)
    return model.fit(data, TreeEM(init_cpds={cpd.variable: cpd for cpd in cpds})), data


@pytest.fixture
def lower_limit(monkeypatch):
    return lambda: monkeypatch.setattr(results, "MAX_DENSE_PARAMETERS", 5)


@pytest.mark.parametrize("shape", [(1, 60, 0.4), (1, 60, 0.15), (14, 4, 0.7), (14, 4, 0.45)], ids=str)
def test_errors_are_within_a_hundredth_of_the_dense_ones(shape, lower_limit, monkeypatch):
    monkeypatch.setattr(preconditioner, "_MOST_NEARBY", 60)  # so that it leaves much to the probes
    dense, found = standard_errors(*fitted_chain(*shape)), identification(*fitted_chain(*shape))
    lower_limit()
    assert_allclose(standard_errors(*fitted_chain(*shape))["se"], dense["se"], rtol=0.01)
    assert identification(*fitted_chain(*shape)) == found


def test_the_probes_alone_correct_the_first_value(monkeypatch):
    """With each quantity repeated, solving for them one by one costs too much."""
    monkeypatch.setattr(preconditioner, "_MOST_NEARBY", 0)
    information = Results(*fitted_chain(1, 60, 0.25)).information
    jacobian = information.chart.jacobian
    exact = np.diag(jacobian @ np.linalg.solve(information.observed, jacobian.T.toarray()))
    repeated = jacobian[np.r_[2 : len(exact)].repeat(10)]
    found = inverse.estimate_variances(information, repeated, approximate_root(information))[::10]
    assert_allclose(found, exact[2:], rtol=0.02)
    assert np.mean(found / exact[2:]) == pytest.approx(1, abs=0.002)


def test_a_model_of_other_families_has_errors_too(lower_limit):
    model = cases.fitted("equal variances")
    dense = standard_errors(model, cases.FRAME)
    lower_limit()
    assert_allclose(standard_errors(model, cases.FRAME)["se"], dense["se"], rtol=0.01)


def test_the_preconditioner_all_but_inverts_the_information_of_a_chain():
    information = Results(*fitted_chain(14, 4, 0.45)).information
    root, whitened = approximate_root(information).toarray(), information.chart.whiten(information.observed)
    assert np.linalg.eigvalsh(whitened)[0] < 0.3
    assert_allclose(np.linalg.eigvalsh(root.T @ whitened @ root), 1, atol=0.02)


def test_errors_that_would_take_too_long_are_refused(lower_limit, monkeypatch):
    lower_limit()
    monkeypatch.setattr(inverse, "_MOST_SOLVES", 128)
    monkeypatch.setattr(preconditioner, "_MOST_NEARBY", 0)
    with pytest.raises(ValueError, match=r"accurate to 1%.*bootstrap"):
        standard_errors(*fitted_chain(1, 60, 0.15))


def test_the_bootstrap_needs_no_matrix(lower_limit):
    fit, options = fitted_survey("carcinoma", 2), {"method": "bootstrap", "n_replicates": 10}
    expected = standard_errors(*fit, **options)
    lower_limit()
    pd.testing.assert_frame_equal(standard_errors(*fit, **options), expected)
    for method in ("sandwich", "score_product"):
        with pytest.raises(ValueError, match=r"limit is 5.*bootstrap"):
            standard_errors(*fit, method=method)
    with pytest.raises(ValueError, match="limit is 5"):
        analysis.covariance_matrix(*fit)


@pytest.mark.parametrize("method", ["observed", "bootstrap"])
@pytest.mark.parametrize(("name", "n_classes"), [("values", 3), ("values", 4), ("cheating", 3)])
def test_a_model_that_is_not_identified_is_refused(name, n_classes, method, lower_limit):
    lower_limit()
    with pytest.raises(ValueError, match="could not be shown to be identified"):
        standard_errors(*fitted_survey(name, n_classes), method=method)


@pytest.mark.filterwarnings("ignore::pgm_hlc.SpecificationWarning")
def test_a_ridge_off_the_boundary_is_refused(lower_limit):
    model, data = fitted_chain(1, 2, 0.5)
    lower_limit()
    with pytest.raises(ValueError, match="all but flat"):
        identification(model, data)


@pytest.mark.filterwarnings("ignore::pgm_hlc.SpecificationWarning")
def test_a_ridge_that_ends_on_the_boundary_does_not_pass_for_a_peak(lower_limit):
    """Any two classes that span this table fit it, also those in which each lacks an answer to both columns."""
    model = HLCModel([("z", "a"), ("z", "b")], ["z"], latent_card=2)
    table = [[0.6, 0], [0.4, 0.4], [0, 0.6]]
    model.add_cpds(TabularCPD("z", 2, [[0.5], [0.5]]), *(TabularCPD(name, 3, table, ["z"], [2]) for name in "ab"))
    data = pd.DataFrame(product(range(3), repeat=2), columns=list("ab"))
    data = data.loc[data.index.repeat([18, 12, 0, 12, 16, 12, 0, 12, 18])].reset_index(drop=True)
    assert inverse.is_peak(Results(model, data).information)
    lower_limit()
    with pytest.raises(ValueError, match="too few neighbours"):
        identification(model, data)


@pytest.mark.filterwarnings("ignore")
def test_kruskals_condition_implies_full_rank():
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(40):
        parents = ["a", "a", "b", "b", "c", "c", *rng.choice(list("abc"), 5).tolist()]
        edges = [("a", "b"), ("b", "c"), *((parent, f"x{n}") for n, parent in enumerate(parents))]
        model = HLCModel(edges, list("abc"), latent_card={name: int(rng.choice([2, 2, 3])) for name in "abc"})
        model.get_random_cpds({f"x{n}": int(rng.integers(2, 5)) for n in range(11)} | model.latent_card, True, 0)
        data = model.simulate(3, seed=0)
        inputs = Results(model, data.mask(rng.random(data.shape) < 0.2))
        is_met = meets_kruskal_condition(inputs.specification.tree, inputs.rows.observations.codes)
        outcomes.append((is_met, generic_rank(inputs) == inputs.specification.n_parameters))
    assert (True, False) not in outcomes
    assert {(True, True), (False, False)} <= set(outcomes)
