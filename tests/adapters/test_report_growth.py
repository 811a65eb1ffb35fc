"""Reports of growth curves and regressions, and of numbers of classes that have no proper maximum."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from pgm_hlc import LatentTreeModel, SpecificationWarning, TreeEM, analysis
from pgm_hlc.analysis import CardinalityFits
from pgm_hlc_adapters.report import Report, methods_paragraph

from ..plots.test_trajectories import DATA, TIMES, fitted, waves

Y = waves("y")


def fit_growth(n_classes=2, data=DATA, **keywords):
    return LatentTreeModel.latent_growth(Y, n_classes, **{"times": TIMES, **keywords}).fit(data, TreeEM(seed=0))


def least_squares(design, values):
    """Return the coefficients, their errors and the residual variance, all by maximum likelihood."""
    coefficients, [squares], *_ = np.linalg.lstsq(design, values)
    variance = squares / len(values)
    return coefficients, np.sqrt(variance * np.linalg.inv(design.T @ design).diagonal()), variance


@pytest.mark.filterwarnings("ignore::pgm_hlc.SpecificationWarning")
@pytest.mark.parametrize(
    ("keywords", "sentences"),
    [
        (
            {"degree": 2, "residuals_by_class": True},
            [
                "latent class growth model (Nagin 1999)",
                "a quadratic growth curve in each class, at the times 0, 1 and 4.",
                "a variance for each wave, which differed by class. The growth factors had no random effects.",
                "only proper maxima",
                "\nNagin, D. S.",
            ],
        ),
        (
            {"times": waves("t"), "random_effects": 1, "equal_residuals": True, "growth_covariates": "x"},
            [
                "growth mixture model (Muthén and Shedden 1999)",
                "at each row's own times (t0, t1 and t2).",
                "one variance for all waves, which all classes shared.",
                "random effect with a variance, which all classes shared, and the linear factor had none.",
                "Covariates (x) acted on every growth factor, with the same slopes in all classes. The model has 9",
            ],
        ),
        (
            {"random_effects": 2, "covariance_by_class": True, "growth_covariates": "x", "slopes_by_class": True},
            ["variances and a covariance, which differed by class.", "with slopes for each class."],
        ),
    ],
)
def test_the_methods_state_the_curve(keywords, sentences):
    paragraph = methods_paragraph(fit_growth(**keywords))
    assert [each for each in sentences if each not in paragraph] == []
    assert "a mean for each class" not in paragraph
    assert "were 0" not in paragraph


@pytest.mark.parametrize(
    ("prefix", "link"), [("c", "logarithm of their rate"), ("b", "log odds of 1"), ("o", "adjacent-category logit")]
)
def test_the_methods_state_the_link_and_what_differs_by_group(prefix, link):
    paragraph = methods_paragraph(fitted(prefix))
    assert link in paragraph
    assert "Each group had its own values" in paragraph
    assert "direct effects" not in paragraph


def test_the_tables_of_a_curve_in_one_class_are_those_of_least_squares(tmp_path):
    long = DATA[Y].set_axis(TIMES, axis=1).stack().dropna()
    design = np.vander(long.index.get_level_values(1), 2, increasing=True)
    coefficients, errors, variance = least_squares(design.astype(float), long.to_numpy())
    report = Report(fit_growth(1, equal_residuals=True), DATA, cardinalities=None)
    tables = report.tables(as_text=False)
    table = tables["Growth parameters"]
    assert table["Of"].tolist() == ["Intercept factor", "Linear factor", "Every wave"]
    assert_allclose(table["Estimate"], [*coefficients, variance], atol=1e-4)
    assert_allclose(table["SE"][:2], errors, rtol=1e-3)
    assert_allclose(table["p"], [*2 * norm.sf(abs(coefficients) / errors), np.nan], atol=1e-3)

    profiles = tables["Profiles"].set_index("Value")
    assert_allclose(profiles["Class 0"]["Mean"], coefficients[0] + coefficients[1] * np.array(TIMES), atol=1e-4)
    assert_allclose(profiles["Class 0"]["SD"], variance**0.5, rtol=1e-4)
    assert profiles["Class 0: upper"].iloc[0] == pytest.approx(coefficients[0] + 1.96 * errors[0], abs=1e-3)

    report.write(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert 'alt="The trajectories of y0 to y2"' in page
    assert "Linear factor" in page


def test_a_regression_has_coefficients_and_no_odds_ratios(tmp_path):
    model = LatentTreeModel.latent_class(["y1"], 1, families="gaussian", direct_effects={"y1": "x"})
    report = Report(model.fit(DATA, TreeEM(seed=0)), DATA, cardinalities=None)
    coefficients, errors, variance = least_squares(np.vander(DATA["x"], 2, increasing=True), DATA["y1"])
    tables = report.tables(as_text=False)
    assert "Odds ratios" not in tables
    assert tables["Regressions"]["Parameter"].tolist() == ["Intercept", "Slope on x", "Residual variance"]
    assert_allclose(tables["Regressions"]["Estimate"], [*coefficients, variance], atol=1e-4)
    assert_allclose(tables["Regressions"]["SE"][:2], errors, rtol=1e-3)
    assert tables["Profiles"]["Value"].tolist() == ["Adjusted mean", "SD given covariates"]
    assert_allclose(tables["Profiles"]["Class 0"], [DATA["y1"].mean(), variance**0.5], atol=1e-4)
    assert "mixture regression model" in report.methods
    assert "direct effects on y1, by a linear regression" in report.methods
    report.write(tmp_path / "page.html")
    assert "Slope on x" in (tmp_path / "page.html").read_text("utf-8")


def test_a_variance_that_ends_at_0_is_a_finding():
    noise = np.random.default_rng(0).normal(size=(100, 3))
    data = pd.DataFrame(noise - 0.9 * noise.mean(axis=1, keepdims=True), columns=Y)  # The waves covary negatively.
    with pytest.warns(SpecificationWarning, match="ends at 0"):
        model = fit_growth(1, data, random_effects=1)
    findings = Report(model, data, cardinalities=None).findings
    assert any(each.is_warning and "variance of the intercept factor" in each.text for each in findings)


def test_a_row_with_no_proper_maximum_is_shown_and_neither_chosen_nor_tested():
    model = LatentTreeModel.latent_class(Y[:2], 2, families="gaussian").fit(DATA, TreeEM(seed=0))
    fits = {1: LatentTreeModel.latent_class(Y[:2], 1, families="gaussian").fit(DATA, TreeEM(seed=0)), 3: model}
    # Its rows are real fits, and the one between them has none.
    table = pd.DataFrame({count: analysis.fit_statistics(each, DATA) for count, each in fits.items()}).T
    table = table.assign(relative_entropy=0.9, smallest_class=0.4).reindex([1, 2, 3, 4])
    table = table.assign(replicated=[True, False, True, False], proper=[True, False, True, False])
    report = Report(model, DATA, cardinalities=CardinalityFits(table, fits), n_replicates=1)
    shown = report.tables()["Number of classes"]
    assert shown["Remark"].tolist() == ["", "no proper maximum", "", "no proper maximum"]
    assert shown["Replicated"].tolist() == ["yes", "", "yes", ""]
    assert shown["Bootstrap p"].tolist() == [""] * 4
    texts = [each.text for each in report.findings]
    assert "BIC is lowest at K = 3." in texts
    assert not any("not replicated" in text for text in texts)
    assert (
        "Models with 1 and 3 classes were compared by information criteria. With 2 and 4 classes, no" in report.methods
    )


def test_a_rate_that_the_boundary_holds_at_0_has_no_interval():
    rates = np.repeat([[0, 0, 0.3], [9, 9, 9]], 200, axis=0)
    data = pd.DataFrame(np.random.default_rng(0).poisson(rates), columns=Y)
    model = LatentTreeModel.latent_growth(Y, 2, families="poisson").fit(data, TreeEM(seed=0, tol=1e-12))
    means = Report(model, data, cardinalities=None).tables(as_text=False)["Profiles"].query("Value == 'Mean'")
    rare = min(["Class 0", "Class 1"], key=lambda name: means[name].sum())
    assert means[f"{rare}: upper"].isna().tolist() == [True, True, False]
