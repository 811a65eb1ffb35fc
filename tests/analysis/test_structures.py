"""Tables of covariance structures, and the rows of any table that have no proper maximum."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal, norm

from pgm_hlc import Gaussian, GlobalSearchEM, LatentTreeModel, NoProperMaximumError, Sample, analysis, datasets, plots
from pgm_hlc.analysis import comparison
from pgm_hlc.estimators.tree_em import TreeEM
from pgm_hlc.support.alerts import SpecificationWarning
from pgm_hlc_adapters.report import Report
from pgm_hlc_adapters.report.text import cardinality_table

QUICK = {"effort": 0.05, "show_progress": False}
COLUMNS = ["a", "b", "c"]


def simulated(n=200):
    rng = np.random.default_rng(0)
    high = rng.random(n) < 0.4
    values = rng.normal(size=(n, 3)) + rng.normal(size=(n, 1)) + high[:, None] * [6, 0, -5]
    answers = {name: (rng.random(n) < 0.3 + 0.4 * high).astype(int) for name in "uv"}
    return pd.DataFrame(values, columns=COLUMNS).assign(**answers, x=rng.normal(high), w=rng.integers(1, 4, n))


ROWS = simulated()
# Two classes shrink onto the two values, whatever their variances share.
TIED = pd.DataFrame({"y": [0.0] * 70 + [1.0] * 50})


@pytest.fixture(scope="module")
def fits():
    return analysis.fit_structures(COLUMNS, ROWS, cardinalities=[1, 2], **QUICK)


def test_the_six_structures_are_those_of_tidylpa(fits):
    of_two = fits.table.xs(2, level="n_classes")
    assert of_two["variances"].tolist() == ["equal", "varying"] * 3
    assert of_two["covariances"].tolist() == ["zero", "zero", "equal", "equal", "varying", "varying"]
    # A size and six means, and then the variances and the covariances
    assert (of_two["n_parameters"] - 7).tolist() == [3, 6, 3 + 3, 6 + 3, 3 + 6, 6 + 6]
    assert fits.models[4, 2] == LatentTreeModel.latent_class(COLUMNS, 2, families="gaussian", dependent=[COLUMNS])
    assert fits.best.model is fits.models[3, 2]  # That which gave the rows.


def test_one_class_has_the_likelihood_of_a_normal(fits):
    values = ROWS[COLUMNS].to_numpy()
    apart = norm.logpdf(values, values.mean(0), values.std(0)).sum()
    together = multivariate_normal.logpdf(values, values.mean(0), np.cov(values.T, ddof=0)).sum()
    assert_allclose(fits.table["log_likelihood"].xs(1, level="n_classes"), [apart] * 2 + [together] * 4, atol=0.01)


def test_the_figure_has_each_structure_s_bic(fits):
    lines = plots.plot_cardinalities(fits.table).axes[0].lines
    assert lines[3].get_label() == "4: varying variances, equal covariances"
    assert_allclose([line.get_ydata() for line in lines[:6]], fits.table["bic"].unstack())


def test_a_row_is_the_fit_that_its_seed_gives_alone(fits):
    model = fits.models[4, 2]
    alone = LatentTreeModel(model).fit(ROWS, GlobalSearchEM(effort=0.05, seed=model.fit_record.seed))
    assert model.fit_record.seed == 0
    assert_allclose(model.parameters()["estimate"], alone.parameters()["estimate"], rtol=1e-12)


@pytest.mark.parametrize("number", [3, 2])
def test_a_report_has_all_structures_and_the_class_counts_of_its_own(fits, number):
    report = Report(fits.models[number, 2], ROWS, cardinalities=fits, n_replicates=0)
    tables = report.tables(as_text=False)
    assert_allclose(tables["Covariance structures"]["BIC"], fits.table["bic"])
    assert_allclose(tables["Number of classes"]["BIC"], fits.table["bic"][number])
    [finding] = [each for each in report.findings if "3 has the lowest BIC, at K = 2" in each.text]
    assert finding.is_warning == (number != 3)
    assert "tidyLPA's models 1, 2, 3, 4, 5 and 6 of the variances and covariances" in report.methods
    assert f"Under model {number}, the fits with 1 and 2 classes were compared" in report.methods


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("number", "n_classes", "scale", "own"), [(2, 2, 1, None), (3, 2, 3, None), (1, 3, 1, 1)])
def test_a_report_knows_a_structure_by_its_declarations_and_rows(fits, number, n_classes, scale, own):
    """Structures 2 and 3 have equally many parameters here."""
    rows = ROWS[COLUMNS] * scale
    model = LatentTreeModel(fits.models[number, 2], latent_card={"Class": n_classes}).fit(rows, TreeEM(seed=0))
    report = Report(model, rows, cardinalities=fits.table.loc[[1, 3]], intervals=False)
    verdict = " ".join(each.text for each in report.findings)
    assert "A new fit" not in verdict
    assert ("No row of that comparison" in verdict) == (own is None)
    assert ("did not include the reported model" in report.methods) == (own is None)
    assert_allclose(report.tables(as_text=False)["Number of classes"]["BIC"], fits.table["bic"][own or 3])


def test_a_structure_replaces_only_itself():
    def model(equal_variances, **sets):
        families = dict.fromkeys(COLUMNS, Gaussian(equal_variances, prior_rows=1))
        return LatentTreeModel.latent_class([*COLUMNS, "u", "v"], 2, families=families, covariates="x", **sets)

    sample = Sample(ROWS, "w", "frequency")
    template = model(False, dependent=[("a", "b"), ("u", "v")])
    table, models = analysis.fit_structures(template, sample, cardinalities=[2], structures=[5], **QUICK)
    assert models[5, 2] == model(True, dependent=[("u", "v")], joint=[COLUMNS])
    assert table["n"].tolist() == [ROWS["w"].sum()]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("heeds_starts", [True, False])
def test_a_row_below_a_nested_one_gets_another_try_or_is_not_replicated(monkeypatch, heeds_starts):
    class Stuck(GlobalSearchEM):
        """All its searches agree on one step from a random start, if the model has joint columns."""

        def fit(self, model, data, *arguments, **keywords):
            if model.declarations.joint and not (heeds_starts and self.estimator.init_cpds):
                self.parameters_ = TreeEM(max_iter=1, seed=0).fit(model, data).parameters_
                self.n_agreeing_ = 4
                return self
            return super().fit(model, data, *arguments, **keywords)

    monkeypatch.setattr(comparison, "GlobalSearchEM", Stuck)
    table = analysis.compare_structures(COLUMNS, ROWS, cardinalities=[2], structures=[3, 6], **QUICK)
    assert table["log_likelihood"].is_monotonic_increasing == heeds_starts
    assert table["replicated"].tolist() == [True, heeds_starts]


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        (COLUMNS, {"structures": [0, 1]}, "models 1 to 6"),
        (COLUMNS, {"structures": 3}, "models 1 to 6"),
        (COLUMNS, {"joint": [("a", "b")]}, "Leave out joint"),
        (COLUMNS, {"families": Gaussian(equal_variances=True)}, "Leave out equal_variances"),
        (COLUMNS, {"group": "u", "varying": ["a"]}, "all would differ by group"),
        (["a"], {}, "two Gaussian columns"),
        (LatentTreeModel.latent_class(["u", "v"], 2), {}, "for Gaussian columns"),
        (LatentTreeModel.latent_growth(COLUMNS, 2), {}, "random_effects"),
    ],
)
def test_what_makes_no_sense_is_refused(model, keywords, message):
    with pytest.raises(ValueError, match=message):
        analysis.compare_structures(model, ROWS, **keywords)


def test_a_count_with_no_proper_maximum_says_so_and_has_no_criteria():
    with pytest.warns(SpecificationWarning, match="With 2 classes: The model has no proper maximum.*'y'") as caught:
        fits = analysis.fit_cardinalities(["y"], TIED, cardinalities=[1, 2], families="gaussian", **QUICK)
    assert len(caught) == 1
    assert fits.table["proper"].tolist() == [True, False]
    assert fits.table.loc[2, ["log_likelihood", "aic", "bic", "sabic", "caic", "relative_entropy"]].isna().all()
    assert fits.table.loc[2, ["n_parameters", "n", "replicated"]].tolist() == [5, 120, False]
    assert fits.models == {1: fits.best.model}
    assert " ".join(map(str, cardinality_table(fits.table).loc[2])).strip() == "2 no proper maximum 5"
    labels = [line.get_label() for line in plots.plot_cardinalities(fits.table).axes[0].lines]
    assert labels[4:] == ["No proper maximum"]


@pytest.mark.filterwarnings("ignore::pgm_hlc.SpecificationWarning")
def test_a_row_with_no_fit_counts_its_own_parameters_beside_a_fitted_model():
    model = LatentTreeModel.latent_class(["y"], 1, families="gaussian").fit(TIED)
    assert analysis.compare_cardinalities(model, TIED, cardinalities=[1, 2], **QUICK)["n_parameters"].tolist() == [2, 5]


def test_a_table_with_no_proper_row_is_refused():
    with pytest.raises(NoProperMaximumError, match="'y'"):
        analysis.compare_cardinalities(["y"], TIED, cardinalities=[2], families="gaussian", **QUICK)


def test_only_gaussian_models_have_the_column():
    assert "proper" not in analysis.compare_cardinalities(list("ABCD"), datasets.load("values"), cardinalities=[1])
