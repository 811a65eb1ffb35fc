"""Law 6. The command line, the report, scikit-learn and Python give the same numbers."""

import io
import re
import tempfile
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pgm_hlc import LatentTreeModel, analysis, log_likelihood, n_parameters
from pgm_hlc_adapters import LatentTreeClustering
from pgm_hlc_adapters.cli import main
from pgm_hlc_adapters.report import Report

from .checks import for_draws
from .enumeration import enumerate_fit

# A drawn count or covariate may look like a code for no answer, which a command would ask about.
REAL_VALUES = ["--not-missing", -2, 7, 8, 9]


@contextmanager
def files(draw, rows):
    """Write the rows and the draw's model, and yield their paths."""
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "model.json"), Path(folder, "rows.csv")
        draw.model.save(paths[0])
        rows.convert_dtypes().to_csv(paths[1], index=False)
        yield paths


def run(*arguments):
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()) as errors:
        status = main([str(each) for each in arguments])
    assert status == 0, errors.getvalue()
    return output.getvalue()


def written(command, draw, rows):
    with files(draw, rows) as paths:
        text = run(command, *paths, *REAL_VALUES)
    return pd.read_csv(io.StringIO(text), skip_blank_lines=False).set_axis(rows.index)


def weight_options(draw):
    design = ["--strata", "stratum", "--clusters", "psu"] * (draw.choices["weights"] == "design")
    return ["--weight", "w", "--weight-type", draw.weight_type, *design] if draw.has("weights") else []


def curve_options(growth):
    options = ["--growth", *growth.waves, "--times", *growth.times]
    options += ["--degree", growth.degree, "--random-effects", growth.random_effects]
    options += ["--growth-covariates", growth.growth_covariates] * bool(growth.growth_covariates)
    for name in ("covariance_by_class", "residuals_by_class", "equal_residuals", "slopes_by_class"):
        options += ["--" + name.replace("_", "-")] * getattr(growth, name)
    return options


def model_options(draw):
    """Spell the draw's keywords as options. The tree comes from a file."""
    blueprint = draw.blueprint
    options = ["--equal-variances"] * (draw.choices["gaussian"] == "equal variances")
    for family in ("ordinal", "gaussian", "poisson"):
        options += ["--family", family, *blueprint.columns_of(family)] * bool(blueprint.columns_of(family))
    if blueprint.growth:
        options += curve_options(blueprint.growth)
        if blueprint.family(blueprint.curve_waves[0]) == "categorical":  # Waves are otherwise Gaussian.
            options += ["--family", "categorical", *blueprint.curve_waves]
    for name, value in blueprint.keywords.items():
        flag = "--" + {"covariates": "covariates-of", "waves": "wave"}.get(name, name.replace("_", "-"))
        if name in ("group", "nested_in"):
            uses = [[value]]
        elif name in ("varying", "waves"):
            uses = [[node] for node in value]
        elif name in ("tied", "dependent", "joint"):
            uses = value
        else:
            uses = [] if name in ("families", "growth") else value.items()
        options += [word for use in uses for word in (flag, *use)]
    return options


def with_few_answers(draw):
    """Return the used rows with most answers gone, so that their classes are in doubt. Each keeps one answer."""
    columns = draw.blueprint.columns
    priorities = draw.rng().random((len(draw.used), len(columns))) * draw.used[columns].notna().to_numpy()
    is_kept = (priorities > 0.7) | (priorities == priorities.max(axis=1, keepdims=True))
    rows = draw.used.copy()
    rows[columns] = rows[columns].where(is_kept)
    return rows.assign(w=1)


@for_draws(at_most=1)
def test_the_command_line_fits_the_same_model(draw):
    draw = draw.unrestrained
    with files(draw, draw.frame) as (model_path, rows_path):
        tree_path = model_path.with_name("tree.txt")
        lines = [f"{parent} -> {node}" for node, parent in draw.blueprint.parents.items() if parent]
        lines += [f"{latent} = {n_classes}" for latent, n_classes in draw.blueprint.latent_card.items()]
        tree_path.write_text("\n".join(lines))
        options = [*model_options(draw), *weight_options(draw), "--effort", 0.01]
        fitted_path = model_path.with_name("fitted.json")
        run("fit", rows_path, "--tree", tree_path, "--out", fitted_path, *options)
        model = LatentTreeModel.load(fitted_path)
    assert n_parameters(model) == n_parameters(draw.model)
    assert log_likelihood(model, draw.sample()) == pytest.approx(enumerate_fit(draw, model).log_likelihood)
    assert model.fit_record.n == pytest.approx(draw.model.fit_record.n)
    assert log_likelihood(model, draw.sample()) > log_likelihood(draw.model, draw.sample()) - 0.01


@for_draws(at_most=2)
def test_the_command_line_scores_and_predicts_as_python_does(draw):
    with files(draw, draw.frame) as paths:
        printed = run("score", *paths, *REAL_VALUES, *weight_options(draw))
    sample = draw.sample()
    statistics = analysis.fit_statistics(draw.model, sample)
    for label, name in {"Log-likelihood": "log_likelihood", "BIC": "bic"}.items():
        assert float(re.search(rf"{label} (-?[\d.]+\d)", printed)[1]) == pytest.approx(statistics[name], abs=0.001)

    table = written("predict", draw, draw.frame)
    for expected in (draw.model.predict_probability(sample), draw.model.classify(sample).astype(float)):
        assert_allclose(table[expected.columns], expected, atol=1e-9)

    numbers = draw.frame[draw.blueprint.columns].select_dtypes(float).columns
    assert_allclose(written("impute", draw, draw.frame)[numbers], draw.model.impute(sample)[numbers], rtol=1e-5)


@for_draws(lambda draw: "waves" in draw.blueprint.keywords, at_most=3)
def test_every_path_is_the_most_probable_one(draw):
    waves = draw.blueprint.keywords["waves"]
    rows = with_few_answers(draw)
    paths = analysis.most_probable_paths(draw.model, rows)
    if not draw.has("nested_in"):
        assert_allclose(paths["probability"], enumerate_fit(draw, rows=rows).posterior.max(axis=1), atol=1e-8)
    expected = paths[waves].astype(str).agg(" > ".join, axis=1)
    assert written("predict", draw, rows)["Path"].tolist() == expected.tolist()


@for_draws(lambda draw: "waves" in draw.blueprint.keywords)
def test_a_row_with_no_answer_has_no_path(draw):
    rows = draw.used.head(20).copy()
    rows.loc[rows.index[0], draw.blueprint.columns] = np.nan
    paths = analysis.most_probable_paths(draw.model, draw.sample(rows))
    assert paths[draw.blueprint.keywords["waves"]].iloc[0].isna().all()
    assert written("predict", draw, rows)["Path"].isna().tolist() == [True] + [False] * 19


@for_draws(lambda draw: not draw.has("nested_in"), at_most=8)
def test_predict_gives_the_joint_maximum_of_classes_and_gaps(draw):
    rows = with_few_answers(draw)
    items = draw.blueprint.columns_of("categorical", "ordinal")
    predicted = draw.model.predict(rows)
    filled = enumerate_fit(draw, rows=rows.assign(**predicted[items].astype(object)))
    classes = [predicted[latent].to_numpy(int) for latent in draw.blueprint.latent_card]
    path = np.ravel_multi_index(classes, list(draw.blueprint.latent_card.values()))
    reached = filled.log_joint()[np.arange(len(rows)), path]
    assert_allclose(reached, enumerate_fit(draw, rows=rows).log_joint_with_best_gaps().max(axis=1), atol=1e-8)


@for_draws(at_most=2)
def test_the_report_has_pythons_numbers(draw):
    tables = Report(draw.model, draw.sample(), cardinalities=None, intervals=False).tables(as_text=False)
    log_l = enumerate_fit(draw).log_likelihood
    n = draw.weights(draw.used).sum()
    count = n_parameters(draw.model)
    expected = [n, count, log_l, count * np.log(n) - 2 * log_l]
    assert_allclose(tables["Fit"].loc[0, ["N", "Parameters", "Log-likelihood", "BIC"]].astype(float), expected)
    for latent in draw.blueprint.latent_card:
        table = tables["Class sizes"]
        shares = table["Share"][table["Latent"] == latent] if "Latent" in table else table["Share"]
        assert_allclose(shares, analysis.class_sizes(draw.model, draw.sample(), latent=latent)["share"])


@for_draws(lambda draw: draw.has("growth", "regression"), at_most=2)
def test_the_tables_of_curves_and_regressions_have_the_fits_estimates(draw):
    """They list once what all classes share, and lose nothing else."""
    blueprint = draw.blueprint
    regressed = set(blueprint.columns_of("gaussian", "poisson")) & set(blueprint.formulas) - set(blueprint.curve_waves)
    tables = [
        (analysis.growth_parameters, draw.has("growth"), {blueprint.curve_waves, *blueprint.curve_waves}),
        (analysis.regression_coefficients, draw.has("regression"), regressed),
    ]
    fitted = draw.model.parameters().query("kind != 'probability'")
    names = list(fitted.columns.drop("parent_state"))
    for tabulate, is_present, nodes in tables:
        if is_present:
            expected = fitted[[node in nodes for node in fitted["node"]]]
            found = tabulate(draw.model, draw.sample())
            assert set(found[names].itertuples(index=False)) == set(expected[names].itertuples(index=False))


@for_draws(lambda draw: draw.blueprint.columns_of("gaussian") and not draw.has("fixed"), at_most=1, smallest=True)
def test_scikit_learns_pseudo_count_is_a_prior_on_variances_that_have_none(draw):
    settings = {"tree": draw.blueprint.build(), "pseudo_count": 5, "effort": 0.01, "random_state": 0, "n_jobs": 1}
    model = LatentTreeClustering(latent="Class1", **settings).fit(draw.sample(draw.used)).model_
    blueprint = draw.blueprint if draw.has("prior_rows") else draw.blueprint.with_gaussians(prior_rows=5)
    others = [node for node in blueprint.parents if blueprint.family(node) != "gaussian"]
    assert_allclose(enumerate_fit(draw, model, blueprint=blueprint).rises(others), 0, atol=0.02)


@for_draws(at_most=3, smallest=True)
def test_scikit_learn_has_pythons_numbers(draw):
    draw = draw.unrestrained
    sample = draw.sample(draw.used)
    settings = {"tree": draw.blueprint.build(), "pseudo_count": 0, "effort": 0.01, "random_state": 0, "n_jobs": 1}
    clustering = LatentTreeClustering(latent="Class1", **settings).fit(sample)
    model = clustering.model_
    oracle = enumerate_fit(draw, model)
    assert n_parameters(model) == n_parameters(draw.model)
    assert oracle.log_likelihood > enumerate_fit(draw).log_likelihood - 0.01
    assert_allclose(clustering.predict_proba(sample), oracle.margin(oracle.posterior, "Class1"), atol=1e-8)
    assert_allclose(clustering.weights_, analysis.class_sizes(model, latent="Class1")["share"])
    assert clustering.score(sample) == pytest.approx(oracle.log_likelihood / oracle.weights.sum())
    assert clustering.bic(sample) == pytest.approx(analysis.fit_statistics(model, sample)["bic"])
