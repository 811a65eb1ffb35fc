"""A report's verdict holds our own findings, and no other library's warnings."""

import warnings

import pytest
from sklearn.exceptions import ConvergenceWarning

from pgm_hlc import HLCModel, datasets
from pgm_hlc.support.alerts import warn
from pgm_hlc_adapters.report import Report, paper


@pytest.fixture(scope="module")
def fit():
    data = datasets.load("values")
    return HLCModel.latent_class(data.columns, 2).fit(data), data


def remark_during(stage, remark, monkeypatch):
    run_stage = getattr(paper, stage)

    def run_with_remark(results):
        remark()
        return run_stage(results)

    monkeypatch.setattr(paper, stage, run_with_remark)


@pytest.mark.parametrize("stage", ["build_tables", "check"])
@pytest.mark.parametrize("category", [DeprecationWarning, RuntimeWarning, UserWarning, ConvergenceWarning])
def test_another_librarys_warning_reaches_the_user_and_not_the_verdict(stage, category, fit, monkeypatch):
    undisturbed = Report(*fit, cardinalities=None).findings
    remark_during(stage, lambda: warnings.warn("Not ours.", category, stacklevel=1), monkeypatch)
    with pytest.warns(category, match="Not ours"):
        assert Report(*fit, cardinalities=None).findings == undisturbed


@pytest.mark.parametrize("stage", ["build_tables", "check"])
@pytest.mark.parametrize("action", ["ignore", "error"])
def test_our_own_warning_is_a_finding_whatever_the_filters(stage, action, fit, monkeypatch):
    remark_during(stage, lambda: warn("Ours.", ConvergenceWarning), monkeypatch)
    with warnings.catch_warnings(action=action, category=UserWarning):
        findings = Report(*fit, cardinalities=None).findings
    assert [finding.is_warning for finding in findings if finding.text == "Ours."] == [True]
