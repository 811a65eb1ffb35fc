"""Weights, their type, and the rows that count."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from pgmpy.parameter_estimator import DiscreteBayesianEstimator

from pgm_hlc import (
    HLCModel,
    LatentTreeModel,
    LatentTreeSearch,
    LeftOutWarning,
    Sample,
    TreeEM,
    analysis,
    convergence_report,
    datasets,
    log_likelihood,
    row_log_likelihood,
)
from pgm_hlc.data.reader import RowReader

VALUES, ITEMS = datasets.load("values"), list("ABCD")
SURVEY = VALUES.assign(wt=np.random.default_rng(0).integers(800, 4000, len(VALUES)))
TABLE = VALUES.value_counts().reset_index()
NEED_N = [
    analysis.fit_statistics,
    analysis.standard_errors,
    analysis.bivariate_residuals,
    analysis.class_sizes,
    analysis.identification,
    partial(analysis.compare_cardinalities, cardinalities=[1]),
    convergence_report,
    lambda _, data, weights=None: LatentTreeSearch(columns=ITEMS).fit(data, weights),
]


def fit(data, weights=None):
    return HLCModel.latent_class(ITEMS, 2).fit(data, TreeEM(seed=0), weights)


@pytest.mark.parametrize("analyse", NEED_N)
def test_whole_survey_weights_need_their_type(analyse):
    model = fit(SURVEY, SURVEY["wt"])
    for arguments in [(SURVEY, SURVEY["wt"]), (Sample(SURVEY, "wt"),)]:
        with pytest.raises(ValueError, match="weight_type='sampling'"):
            analyse(model, *arguments)
    analyse(model, Sample(SURVEY, "wt", "sampling"))


def test_a_prior_needs_the_type_and_plain_estimates_do_not():
    with pytest.raises(ValueError, match="weight_type"):
        fit(SURVEY).fit(SURVEY, TreeEM(m_step_estimator=DiscreteBayesianEstimator()), "wt")
    plain, scaled = fit(SURVEY, "wt"), fit(Sample(SURVEY, "wt", "sampling"))
    assert plain.get_cpds("A").values == pytest.approx(scaled.get_cpds("A").values, abs=1e-3)
    assert 0 < analysis.relative_entropy(plain, SURVEY, "wt") < 1


def test_sampling_weights_are_scaled_to_the_rows():
    sample = Sample(SURVEY, "wt", "sampling")
    model = fit(sample)
    expected = np.average(row_log_likelihood(model, sample), weights=SURVEY["wt"]) * 216
    assert log_likelihood(model, sample) == pytest.approx(expected)
    remembered = analysis.fit_statistics(model, SURVEY, SURVEY["wt"])
    assert remembered[["log_likelihood", "n"]].tolist() == pytest.approx([expected, 216])


def test_an_evident_frequency_table_needs_no_type():
    model = fit(TABLE, "count")
    assert analysis.fit_statistics(model, Sample(TABLE, "count"))["bic"] == pytest.approx(1057.313, abs=1e-3)
    for doubtful in [
        TABLE.iloc[[0, *range(16)]],
        TABLE.iloc[[0, 2, 4, 6, 8, 10, 15]],
        TABLE.assign(count=TABLE["count"] + 0.5),
    ]:
        with pytest.raises(ValueError, match="weight_type"):
            analysis.fit_statistics(model, doubtful, "count")


@pytest.mark.parametrize("analyse", [*NEED_N[:-1], analysis.relative_entropy, analysis.class_profiles])
def test_forgotten_weights_are_refused(analyse, tmp_path):
    survey = SURVEY.assign(wt=SURVEY["wt"].mask(SURVEY.index % 9 == 0, 0))
    fit(Sample(survey, "wt", "sampling")).save(tmp_path / "model.json")
    with pytest.raises(ValueError, match="fitted to these rows with sampling weights, but now they have none"):
        analyse(HLCModel.load(tmp_path / "model.json"), VALUES.sample(frac=1, random_state=0))


def test_other_weights_on_the_same_rows_are_refused_and_other_rows_are_not():
    weighted = fit(Sample(SURVEY, "wt", "sampling"))
    for model, sample in [
        (weighted, Sample(SURVEY, "wt", "frequency")),
        (weighted, Sample(SURVEY, SURVEY["wt"] ** 2, "sampling")),
        (fit(SURVEY), Sample(SURVEY, "wt", "sampling")),
    ]:
        with pytest.raises(ValueError, match="fitted to these rows"):
            analysis.fit_statistics(model, sample)
    assert analysis.fit_statistics(weighted, VALUES[::2])["n"] == 108
    assert analysis.fit_statistics(fit(TABLE, "count"), TABLE, TABLE["count"] + 1)["n"] == 216 + 16


def test_rows_of_weight_zero_are_counted_aloud():
    sample = Sample(VALUES, np.resize([0, 1.5, 2], 216), "sampling")
    with pytest.warns(LeftOutWarning, match="72 rows of weight 0"):
        model = fit(sample)
    assert "72 rows of weight 0" in model.summary()


def test_a_sample_is_encoded_once_and_outlives_changes_to_its_frame(monkeypatch):
    frame = VALUES.copy()
    sample = Sample(frame)
    frame.loc[:100, "A"] = 1
    model = fit(sample)
    monkeypatch.setattr(RowReader, "read_answers", lambda *_: pytest.fail("The frame was encoded again."))
    assert analysis.fit_statistics(model, sample)["log_likelihood"] == pytest.approx(-504.468, abs=1e-3)
    analysis.compare_cardinalities(model, sample, cardinalities=[1, 2])


def test_predictions_cover_every_row_of_a_sample():
    sample, model = Sample(SURVEY, np.resize([0, 1], 216)), fit(VALUES)
    for method in (model.classify, model.predict, model.predict_probability, model.mask_unseen):
        pd.testing.assert_frame_equal(method(sample), method(SURVEY))


def test_the_weights_are_no_item():
    assert list(LatentTreeSearch().fit(Sample(TABLE, "count")).feature_names_in_) == ITEMS
    with pytest.raises(ValueError, match="'A' cannot be both"):
        fit(Sample(VALUES, "A", "frequency"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Sample(SURVEY, "WT"), "weights names 'WT'.*Did you mean 'wt'"),
        (lambda: Sample(SURVEY, "wt", "survey"), "weight_type must be"),
        (lambda: fit(Sample(SURVEY), "wt"), "holds its own weights"),
        (
            lambda: analysis.fit_statistics(fit(VALUES), Sample(SURVEY, "wt", "sampling"), weight_type="frequency"),
            "Sample with sampling",
        ),
    ],
)
def test_contradictions_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("values", [np.linspace(18, 35, 216), np.arange(216)])
def test_a_column_that_never_repeats_makes_no_frequency_table(values):
    rows = SURVEY[["A", "wt"]].assign(x=np.random.default_rng(0).permutation(values))
    model = LatentTreeModel.latent_class(["A"], 1, direct_effects={"A": "x"}).fit(rows, TreeEM(seed=0), "wt")
    assert model.fit_record.weighting == "unstated"


def test_a_table_of_one_count_is_a_frequency_table():
    deaths = pd.DataFrame({"notices": range(10), "days": [162, 267, 271, 185, 111, 61, 27, 8, 3, 1]})
    model = LatentTreeModel.latent_class(["notices"], 1, families="poisson").fit(deaths, TreeEM(seed=0), "days")
    assert (model.fit_record.weighting, model.fit_record.n) == ("frequency", 1096)
