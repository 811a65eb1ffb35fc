"""A report describes the model that was fitted, of whichever family, and not the one that was asked for."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pgmpy.factors.discrete import TabularCPD

from pgm_hlc import Gaussian, LatentTreeModel, Sample, TreeEM, analysis, datasets, log_likelihood
from pgm_hlc.families.registry import FAMILIES
from pgm_hlc_adapters.model_files.trees import with_labels_of
from pgm_hlc_adapters.report import Report, methods_paragraph

from .test_cli_saved_trees import PLUGIN, WAITS

RNG = np.random.default_rng(0)
CLASSES = RNG.integers(2, size=(300, 1))
DATA = pd.DataFrame(RNG.binomial(2, 0.2 + 0.6 * CLASSES, (300, 4)), columns=list("ABCD")).assign(
    g=RNG.integers(2, size=300), **dict(zip("wxyz", RNG.normal(3 * CLASSES, size=(300, 4)).T, strict=True))
)


def fit(columns="ABCD", n_classes=2, em=None, **keywords):
    return LatentTreeModel.latent_class(list(columns), n_classes, **keywords).fit(DATA, em or TreeEM(seed=0))


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"tied": [["A", "B"]], "group": "g", "varying": ["A"]}, "so could the profiles of A and B."),
        ({"dependent": [["A", "B"]], "group": "g", "varying": ["B"]}, "so could the profiles of A and B."),
        ({"families": "ordinal", "joint": [["A", "B"]]}, "The indicators A and B had a probability for each answer"),
        ({"dependent": [["A", "B"], ["B", "C"]]}, "allowed between A and B; B and C."),
        ({"n_classes": 1, "covariates": "x"}, "class. The model has 8 free parameters"),
    ],
    ids=str,
)
def test_keywords_that_act_on_each_other(keywords, words):
    assert words in methods_paragraph(fit(**keywords))


def test_the_dependent_pairs_are_those_that_have_a_covariance():
    model = fit("wxyz", families="gaussian", dependent=[["w", "x"], ["x", "y"]])
    pairs = model.parameters().query("kind == 'covariance'")[["node", "state"]].to_numpy().tolist()
    assert f"allowed between {'w, x and y' if ['w', 'y'] in pairs else 'w and x; x and y'}." in methods_paragraph(model)


def test_fixed_blocks_are_named_with_those_that_are_tied_to_them():
    model = fit("ABxy", families={"x": "gaussian", "y": "gaussian"}, tied=[["x", "y"]], group="g")
    model.fit(DATA, TreeEM(init_cpds={cpd.variable: cpd for cpd in model.cpds}, fixed=["x"]))
    assert "The parameters of x and y were fixed." in methods_paragraph(model)


def test_a_given_table_is_neither_ordinal_nor_free_to_differ_by_group():
    table = TabularCPD("A", 3, [[0.45, 0.1], [0.1, 0.8], [0.45, 0.1]], ["Class"], [2])
    sizes = TabularCPD("Class", 2, [[0.5], [0.5]])
    em = TreeEM(init_cpds={"A": table, "Class": sizes}, fixed=["A", "Class"], seed=0)
    paragraph = methods_paragraph(fit(em=em, families="ordinal", group="g"))
    assert "The indicator A had a probability for each answer" in paragraph
    assert "The indicators B, C and D were treated as ordinal" in paragraph
    assert "Class sizes were the same in the 2 groups of g" in paragraph


@pytest.mark.parametrize("equal_variances", [True, False])
@pytest.mark.parametrize("keyword", [None, "dependent", "joint"])
def test_the_six_profile_models_are_described_as_their_estimates_are(equal_variances, keyword):
    model = fit("wxy", families=Gaussian(equal_variances), **({keyword: [list("wxy")]} if keyword else {}))
    estimates = model.parameters().query("node == 'w' and state != 'y'").groupby("kind")["estimate"].nunique()
    n_variances = estimates["variance"]
    n_covariances = estimates.get("covariance", 0)
    is_true = {
        "a variance for each indicator that all classes shared": n_variances == 1,
        "a variance for each class": n_variances == 2,
        "all covariances between normal indicators were 0": n_covariances == 0,
        "the same in all classes, as one covariance for each pair": n_covariances == 1,
        "a covariance for each pair in each class": n_covariances == 2,
        "only proper maxima": 2 in (n_variances, n_covariances),
        "other covariances": False,
    }
    paragraph = methods_paragraph(model)
    assert {words: words in paragraph for words in is_true} == is_true


def test_a_prior_on_some_variances_and_the_pairs_that_do_not_covary_are_stated():
    smoothed = Gaussian(prior_rows=2)
    paragraph = methods_paragraph(
        fit("wxy", families={"w": smoothed, "x": smoothed, "y": Gaussian(True)}, joint=[["w", "x"]])
    )
    assert "A prior on the variances of w and x added 2 rows to each class" in paragraph
    assert "The likelihood, with the prior on the variances, was maximised" in paragraph
    assert "all other covariances between normal indicators were 0" in paragraph
    assert "spike" not in paragraph


@pytest.fixture
def exponential():
    exec(PLUGIN, {"__name__": __name__})
    yield
    del FAMILIES["exponential"]


@pytest.mark.usefixtures("exponential")
def test_a_family_from_its_own_file_has_a_whole_report(tmp_path):
    model = LatentTreeModel.latent_class(list("abc"), 2, families="exponential").fit(WAITS, TreeEM(seed=0))
    report = Report(model, WAITS, cardinalities=[1, 2], n_replicates=0)
    assert f"The indicators had {FAMILIES['exponential']().wording}." in report.methods
    profiles = report.tables(as_text=False)["Profiles"]
    assert profiles["Value"].tolist() == ["Mean", "SD"] * 3
    means = analysis.standard_errors(model, WAITS).query("kind == 'mean'")[["estimate", "lower", "upper"]]
    for rows in profiles[::2], profiles[1::2]:  # An exponential's deviation is its mean.
        assert_allclose(rows.iloc[:, 2:].to_numpy(float).ravel(), means.to_numpy().ravel(), rtol=1e-6)
    report.write(tmp_path / "page.html")
    assert "exponential" in Path(tmp_path / "page.html").read_text("utf-8")

    tied = LatentTreeModel(model, tied=[["a", "b"]]).fit(WAITS, TreeEM(seed=0))
    assert analysis.likelihood_ratio_test(tied, model, WAITS).df == 2


def test_refits_keep_the_steps_of_an_ordinal_scale():
    scale = pd.CategoricalDtype(range(11), ordered=True)
    data = DATA.assign(A=DATA["A"].map({0: 0, 1: 1, 2: 10}).astype(scale))
    model = LatentTreeModel.latent_class(list("ABCD"), 2, families="ordinal").fit(data)
    expected = analysis.fit_statistics(model, data)["log_likelihood"]
    compared = analysis.compare_cardinalities(model, data.astype({"A": float}), cardinalities=[2])
    assert compared["log_likelihood"][2] == pytest.approx(expected, abs=0.01)


def on_a_long_scale(labels=range(11)):
    labels = list(labels)
    answers = DATA["A"].map({0: labels[0], 1: labels[1], 2: labels[10]})
    return DATA.assign(A=answers.astype(pd.CategoricalDtype(labels, ordered=True)), half=np.arange(len(DATA)) % 2)


def test_the_models_of_invariance_keep_those_steps():
    data = on_a_long_scale()
    model = LatentTreeModel.latent_class(list("ABCD"), 2, families={"A": "ordinal"}, group="half").fit(data)
    fits = analysis.invariance(model, data.astype({"A": float})).fits
    assert fits["log_likelihood"]["invariant"] == pytest.approx(log_likelihood(model, data), abs=0.01)


def test_a_model_whose_labels_are_respelt_keeps_those_steps():
    model = LatentTreeModel.latent_class(list("ABCD"), 2, families={"A": "ordinal"})
    model.fit(on_a_long_scale(map(str, range(11))))
    respelt = with_labels_of(on_a_long_scale(), model)
    assert respelt.states["A"] == [0, 1, 10]
    assert respelt.parameters()["estimate"].tolist() == pytest.approx(model.parameters()["estimate"].tolist())


def test_the_report_counts_the_rows_of_each_second_step_and_the_clusters_of_a_subpopulation():
    row = np.arange(300)
    data = DATA.assign(x=DATA["x"].mask(row < 10), y=DATA["y"].mask(row < 30), weight=np.where(row < 10, 9, 1))
    sample = Sample(data, "weight", "sampling", strata=row // 50, clusters=row // 10).subset(row < 200)
    model = LatentTreeModel.latent_class(list("ABCD"), 2).fit(sample, TreeEM(seed=0))
    report = Report(model, sample, covariates="x", outcomes=["y", "z"], adjust_for="x", cardinalities=[2])
    assert "with n = 190." in report.notes["Odds ratios"]
    assert "y (n = 170) and z (n = 190)" in report.methods
    assert "rows used lie in 20 clusters in 4 strata" in report.methods
    assert "were compared by" not in report.methods


def test_the_notes_say_which_rows_are_direct_effects_and_which_count_clusters():
    notes = Report(fit(direct_effects={"A": "g"}), DATA, cardinalities=None).notes
    assert "The rows of A are direct effects" in notes["Covariate tests"]
    assert "The rows of A are direct effects" in notes["Odds ratios"]
    data = DATA.assign(school=2 * (np.arange(300) // 30) + (CLASSES[:, 0] ^ (np.arange(300) % 5 == 0)))
    nested = LatentTreeModel.latent_class(list("ABCD"), 2, nested_in="school", upper_classes=2).fit(data)
    assert Report(nested, data, cardinalities=None).notes["Average posteriors"].endswith("Upper counts clusters.")


def test_an_invariance_test_names_the_model_that_warns_and_says_that_it_is_scaled():
    data = DATA.assign(w=1 + np.arange(300) % 2)
    data[["A", "B", "C"]] = data[["A", "B", "C"]].where(data["g"] == 0, 2 - data[["A", "B", "C"]])
    data["x"] = data["x"].clip(0, 3) + np.random.default_rng(1).normal(size=300)
    sample = Sample(data, "w", "sampling")
    model = LatentTreeModel.latent_class(list("ABCD"), 2, group="g", covariates="x").fit(sample)
    report = Report(model, sample, invariance=True, cardinalities=None)
    unlike = [each.text for each in report.findings if "do not answer like" in each.text]
    assert unlike[0].startswith("In the invariance test's free model: ")
    assert all(text.startswith("In the invariance test's ") for text in unlike)
    assert "are scaled" in report.notes["Invariance"]


def test_the_verdict_counts_the_estimates_on_the_boundary():
    """poLCA's fit of this model has five probabilities of 0 or 1. Each takes its complement along."""
    rows = datasets.load("carcinoma")
    report = Report(LatentTreeModel.latent_class(list(rows), 2).fit(rows), rows, cardinalities=None)
    assert any("Those on the boundary (10 of 30) have none." in each.text for each in report.findings)


def nested_in_schools(n_schools):
    """Each school has its own class sizes, and `E` repeats `A` in most rows."""
    row = np.arange(300)
    school = 2 * (row % (n_schools // 2)) + (CLASSES[:, 0] ^ (row % 7 == 0))
    data = DATA.assign(school=school, E=DATA["A"].where(row % 3 == 0, DATA["x"].gt(1.5) * 2))
    model = LatentTreeModel.latent_class(list("ABCDE"), 2, nested_in="school", upper_classes=2).fit(data)
    return model, data


def test_the_methods_give_the_freedom_of_a_multilevel_model_and_the_errors_of_a_second_step():
    methods = Report(*nested_in_schools(12), latent="Class", covariates="g", cardinalities=None).methods
    assert "observed information, with 11 degrees of freedom. Those of the later steps rest on the sandwich" in methods


@pytest.mark.filterwarnings("ignore")
def test_a_few_clusters_cannot_put_large_residuals_down_to_chance():
    [finding] = (each for each in Report(*nested_in_schools(2), cardinalities=None).findings if each.topic == "Fit")
    assert finding.is_warning
    assert "too few to tell" in finding.text


def test_a_summary_says_that_it_averages_over_covariates():
    assert "averaged over the covariates" in fit(covariates="x").summary()
    assert "averaged" not in fit().summary()
