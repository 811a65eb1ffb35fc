"""`Results` gives the numbers that its data gives, and computes the Hessian once."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pgm_hlc import HLCModel, LatentTreeModel, Sample, TreeEM, analysis, convergence_report, datasets
from pgm_hlc.analysis import Results, UncertaintyWarning, standard_errors
from pgm_hlc.analysis import results as results_module
from pgm_hlc.inference.information import Information
from pgm_hlc_adapters.cli import main
from pgm_hlc_adapters.report import Report

from ..families.cases import FRAME, fitted
from .test_large_errors import fitted_chain

DATA = datasets.load("cheating")
ITEMS = datasets.items("cheating")


@pytest.fixture
def hessians(monkeypatch):
    """The number of coordinates of each Hessian that is computed."""
    sizes = []
    multiply = Information.observed_times

    def counting(information, directions):
        sizes.append(len(directions))
        return multiply(information, directions)

    monkeypatch.setattr(Information, "observed_times", counting)
    return sizes


def two_classes():
    return HLCModel.latent_class(ITEMS, 2).fit(DATA, TreeEM(seed=0))


@pytest.mark.parametrize("name", ["ordinal", "transition", "direct effects", "multilevel"])
def test_a_report_computes_one_hessian(name, hessians, tmp_path):
    report = Report(fitted(name), FRAME, cardinalities=None)
    report.write(tmp_path / ("page.html" if name == "transition" else "tables.xlsx"))
    assert "The fit is a local maximum of the likelihood." in [finding.text for finding in report.findings]
    assert len(hessians) == 1


def test_so_does_the_command_with_second_steps_and_a_design(hessians, tmp_path):
    options = ["--covariates", "age", "--two-step", "--effort", "0.1", "--report", str(tmp_path / "page.html")]
    assert main(["fit", "health", "--classes", "2", *options]) == 0
    assert len(hessians) == 1


def test_a_report_takes_the_hessian_of_the_comparison_that_chose_its_model(hessians):
    sample = Sample(DATA)
    fits = analysis.fit_cardinalities(ITEMS, sample, cardinalities=[1, 2], effort=0.1)
    report = Report(fits.models[2], sample, cardinalities=fits, n_replicates=0, outcomes="GPA")
    assert not any(finding.is_warning for finding in report.findings if finding.topic == "Convergence")
    assert hessians == [4, 9]


def test_analyses_give_what_they_give_for_the_data():
    model = two_classes()
    results = Results(model, DATA)
    for options in {}, {"method": "sandwich"}, *({"method": "bootstrap", "n_replicates": 5, "seed": n} for n in (0, 1)):
        expected = standard_errors(model, DATA, **options)
        pd.testing.assert_frame_equal(standard_errors(model, results, **options), expected)
    pd.testing.assert_frame_equal(
        standard_errors(model, DATA), standard_errors(*pickle.loads(pickle.dumps((model, results))))
    )
    spoilt = analysis.bivariate_residuals(model, results)
    spoilt.loc[:, "chi2"] = 0
    pd.testing.assert_frame_equal(*(analysis.bivariate_residuals(model, data) for data in (results, DATA)))
    assert convergence_report(model, results).rate == pytest.approx(convergence_report(model, DATA).rate, abs=1e-3)


def test_replicates_are_drawn_once(monkeypatch):
    model = two_classes()
    results = Results(model, DATA)
    errors = standard_errors(model, results, method="bootstrap", n_replicates=5)["se"]
    monkeypatch.setattr(results_module, "bootstrap", None)
    covariance = analysis.covariance_matrix(model, results, method="bootstrap", n_replicates=5)
    assert_allclose(np.sqrt(np.diag(covariance)), errors)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.fit(DATA, TreeEM(fixed=["FRAUD"], init_cpds={c.variable: c for c in model.cpds})),
        lambda model: model.rename_classes(["Honest", "Cheating"]),
        lambda model: LatentTreeModel(model, tied=[ITEMS[:2]]).fit(DATA, TreeEM(seed=0)),
    ],
)
def test_results_do_not_outlive_their_fit(change):
    model = two_classes()
    results = Results(model, DATA)
    standard_errors(model, results)
    changed = change(model)
    pd.testing.assert_frame_equal(standard_errors(changed, results), standard_errors(changed, DATA))


@pytest.mark.filterwarnings("ignore::pgm_hlc.SpecificationWarning")
def test_a_ridge_is_told_every_time_and_stays_a_ridge():
    model = HLCModel.latent_class(ITEMS[:2], 2).fit(DATA, TreeEM(seed=0))
    results = Results(model, DATA)
    for _ in range(2):
        with pytest.warns(UncertaintyWarning, match="withheld"):
            assert standard_errors(model, results)["se"].isna().all()
    assert convergence_report(model, results).kind == "ridge"


def test_a_function_of_a_few_tables_has_the_errors_of_their_entries():
    """Coordinates that do not move a function are found in bulk, and skipped."""
    model, data = fitted_chain(14, 4, 0.7)
    results = Results(model, data)
    chosen = [3, 200, 201, len(results.theta) - 1]
    expected = standard_errors(model, results)["se"][chosen]
    assert_allclose(results.errors(lambda thetas: thetas[:, chosen]), expected, rtol=1e-6)
