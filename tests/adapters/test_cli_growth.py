"""Growth curves, regressions and covariance structures on the command line, against the same calls in Python."""

import io
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pgm_hlc import Gaussian, GlobalSearchEM, LatentTreeModel, analysis, log_likelihood

from .trajectories import ANSWERS, PANEL, TIMES, WAVES

FIT = "fit t.csv --effort 0.05 --out out.json"
TIMED = {"times": TIMES, "random_effects": 1, "equal_residuals": True, "growth_covariates": "x", "covariates": "x"}


def fitted(model):
    return model.fit(PANEL, GlobalSearchEM(effort=0.05))


def saved():
    return LatentTreeModel.load("out.json")


@pytest.fixture(scope="module")
def timed():
    return fitted(LatentTreeModel.latent_growth(WAVES, 2, **TIMED))


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch, timed):
    monkeypatch.chdir(tmp_path)
    PANEL.to_csv("t.csv", index=False)
    timed.save("timed.json")


def test_a_curve_with_times_by_row_is_that_of_python(run, timed):
    flags = "--times t? --random-effects 1 --equal-residuals --growth-covariates x --covariates x"
    text = run(f"{FIT} --classes 2 --growth y1..y4 {flags}").out
    assert saved() == timed
    assert "160 rows, 4 columns, 40 gaps in 40 rows\n" in text
    assert f"Log-likelihood {log_likelihood(timed, PANEL):.3f}," in text
    slope = analysis.growth_parameters(timed, PANEL).query("kind == 'slope' and state == 'intercept'").iloc[0]
    [line] = [line for line in text.splitlines() if "intercept: slope on x" in line]
    assert_allclose(list(map(float, line.split()[-5:-1])), slope[["estimate", "se", "lower", "upper"]].tolist(), 0.02)


@pytest.mark.parametrize(
    ("flags", "waves", "keywords"),
    [
        ("--growth y? --times -1 0 0.5 2 --degree 2", WAVES, {"times": [-1, 0, 0.5, 2], "degree": 2}),
        ("--growth b?", ANSWERS, {}),
        ("--growth b? --family categorical", ANSWERS, {"families": "categorical"}),
        ("--growth b? --codebook book.toml", ANSWERS, {"families": "poisson"}),
        (
            "--growth y? --random-effects 1 --covariance-by-class --residuals-by-class",
            WAVES,
            {"random_effects": 1, "covariance_by_class": True, "residuals_by_class": True},
        ),
        (
            "--growth y? --growth-covariates x --slopes-by-class",
            WAVES,
            {"growth_covariates": "x", "slopes_by_class": True},
        ),
    ],
)
def test_each_flag_is_its_keyword(run, flags, waves, keywords):
    Path("book.toml").write_text("[columns]\n" + "".join(f'{name} = {{family = "poisson"}}\n' for name in ANSWERS))
    run(f"{FIT} --classes 1 {flags}")
    assert saved() == LatentTreeModel.latent_growth(waves, 1, **keywords)


@pytest.mark.parametrize(
    ("flags", "changes"),
    [
        ("--no-equal-residuals --random-effects 0", {"equal_residuals": False, "random_effects": 0}),
        ("--times 0 2 4 6 --without growth-covariates", {"times": [0, 2, 4, 6], "growth_covariates": None}),
        ("--without growth", None),
    ],
)
def test_a_refit_changes_only_what_its_flags_name(run, timed, flags, changes):
    run(f"{FIT} --tree timed.json {flags}")
    assert saved() == LatentTreeModel(timed, growth=changes and replace(timed.declarations.growth[0], **changes))


def test_a_saved_curve_reads_rows_that_lack_the_time_of_a_missed_wave(run, timed):
    predicted = run("predict timed.json t.csv")
    assert "no prediction" not in predicted.err
    assert_allclose(pd.read_csv(io.StringIO(predicted.out)).iloc[:, 1:], timed.predict_probability(PANEL), atol=1e-9)
    imputed = pd.read_csv(io.StringIO(run("impute timed.json t.csv").out))
    assert_allclose(imputed[WAVES], timed.impute(PANEL)[WAVES])
    assert f"Log-likelihood {log_likelihood(timed, PANEL):.3f}," in run("score timed.json t.csv").out


def test_a_regression_prints_its_coefficients(run):
    text = run(f"{FIT} --classes 2 --columns visits --family poisson --direct-effects visits x").out
    [slope] = analysis.regression_coefficients(saved(), PANEL).query("kind == 'slope'")["estimate"]
    assert f"slope on x all {slope:.4g} " in " ".join(text.split())


def test_structures_print_python_s_table_and_save_its_best(run):
    fits = analysis.fit_structures(WAVES[:2], PANEL, cardinalities=[1, 2], structures=[1, 4], effort=0.05)
    text = " ".join(run(f"{FIT} --columns y1 y2 --classes 1..2 --structures 1 4").out.split())
    for (number, count), row in fits.table.iterrows():
        assert f"{number} {row['variances']} {row['covariances']} {count} {row['log_likelihood']:.3f}" in text
    number, count = fits.table["bic"].idxmin()
    assert f"K = {count} with structure {number}" in text
    assert saved() == fits.models[number, count]


def test_equal_variances_leave_the_covariances_and_a_saved_prior_alone(run):
    def model(equal_variances):
        families = Gaussian(equal_variances, prior_rows=2)
        return LatentTreeModel.latent_class(WAVES[:2], 2, families=families, joint=[WAVES[:2]])

    fitted(model(False)).save("prior.json")
    text = run(f"{FIT} --tree prior.json --equal-variances").out
    assert saved() == model(True)
    assert "with 9 parameters" in text  # a size, 4 means, 2 variances and 2 covariances


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--classes 2 --degree 0", "--degree is about a growth curve"),
        ("--tree timed.json --without growth --no-equal-residuals", "--equal-residuals is about a growth curve"),
        ("--tree timed.json --growth y1..y3", "--without growth"),
        ("--classes 2 --growth y? --times 0,1,2,3", "--times takes a number for each wave"),
        ("--classes 2 --growth b? --family categorical --random-effects 1", "--random-effects is for Gaussian waves"),
        ("--classes 2 --columns y? --structures --equal-variances", "Leave out --equal-variances"),
        ("--classes 2 --columns y? --structures --dependent y1 y2", "Leave out --dependent"),
        ("--classes 2 --growth y? --structures", "outside any growth curve"),
    ],
)
def test_a_flag_that_cannot_be_honoured_is_refused(run, flags, message):
    assert message in run(f"{FIT} {flags}", status=1).err


def test_waves_of_labels_need_a_family_and_then_name_their_order(run):
    PANEL[ANSWERS].replace({0: "No", 1: "Yes"}).to_csv("t.csv", index=False)
    assert "give it another family" in run(f"{FIT} --classes 1 --growth b?", status=1).err
    assert "one step up, in the order No, Yes." in run(f"{FIT} --classes 1 --growth b? --family categorical").out
