"""Law 8. A guard holds for every family and keyword."""

from functools import partial

import numpy as np
import pytest

from pgm_hlc import SpecificationWarning, TreeEM, analysis

from .checks import for_draws, listening
from .draw import TIME_COLUMNS


def objections(call):
    """Return the text of a call's refusal, or of its warnings about the model."""
    with listening() as caught:
        try:
            call()
        except ValueError as error:
            return str(error)
    return " ".join(str(each.message) for each in caught if each.category is SpecificationWarning)


def one_of_each_family(draw):
    return {draw.blueprint.family(column): column for column in draw.blueprint.columns if column not in draw.fixed}


def sharers(draw, column):
    """Return the columns that hold the same kind of values as this one."""
    waves = draw.blueprint.curve_waves
    return waves if column in waves else draw.blueprint.set_of(column, "tied")


@for_draws(at_most=5)
def test_an_identifier_is_no_item(draw):
    for family, column in one_of_each_family(draw).items():
        if family in ("categorical", "ordinal"):
            rows = draw.used.assign(**dict.fromkeys(sharers(draw, column), np.arange(len(draw.used))))
            with pytest.raises(ValueError, match=f"(?s){column}.*(identifier|measurement)"):
                draw.blueprint.build().fit(draw.sample(rows), draw.em(max_iter=0))


@for_draws(at_most=10)
def test_bad_values_are_refused_by_name(draw):
    """This holds in a fit and in a prediction, where an unseen label is bad too."""
    bad_values = {"gaussian": np.inf, "poisson": -1.0, "ordinal": 7.0, "categorical": 7.0}
    cases = {column: bad_values[family] for family, column in one_of_each_family(draw).items()}
    cases |= {"x": np.inf} if draw.blueprint.formulas else {}
    cases |= dict.fromkeys(draw.blueprint.time_columns[:1], np.inf)
    cases |= {"g": "north"} if draw.has("group") else {}
    for column, value in cases.items():
        rows = draw.used.astype({column: object}) if value == 7 else draw.used.copy()
        rows.loc[rows.index[0], column] = value
        with pytest.raises(ValueError, match=rf"\b{column}\b"):
            draw.model.classify(rows)
        if value in (np.inf, -1):
            with pytest.raises(ValueError, match=rf"\b{column}\b"):
                draw.fit(rows)


@for_draws(lambda draw: draw.has("individual_times"), at_most=3)
def test_an_answer_with_no_time_is_refused(draw):
    rows = draw.used.assign(t1=draw.used["t1"].mask(draw.used["stratum"] == 0))
    for call in (draw.fit, draw.model.classify):
        with pytest.raises(ValueError, match=r"\bt1\b"):
            call(rows)


@for_draws(lambda draw: draw.has("growth") and not draw.has("individual_times"), at_most=3)
def test_a_curve_that_the_answers_cannot_identify_is_objected_to(draw):
    """Two waves are at one time, which leaves three times for a cubic."""
    rows = draw.used.assign(**dict(zip(TIME_COLUMNS, [1, 2, 2, 5], strict=True)))
    model = draw.blueprint.with_curve(times=TIME_COLUMNS, degree=3).build()
    assert "identif" in objections(partial(model.fit, draw.sample(rows), draw.em(max_iter=2)))


@for_draws(at_most=5)
def test_a_constant_column_is_named(draw):
    for column in one_of_each_family(draw).values():
        tie = sharers(draw, column)
        sample = draw.sample(draw.used.assign(**dict.fromkeys(tie, 1.0)))
        said = objections(partial(draw.blueprint.build().fit, sample, draw.em(max_iter=2)))
        assert any(member in said for member in tie), said


@for_draws(lambda draw: draw.has("gaussian", "covariates"), at_most=4)
def test_survey_weights_do_not_pass_for_frequencies(draw):
    """A continuous column makes all rows distinct, which is no sign of a frequency table."""
    blueprint = draw.blueprint.flattened(["b1", *draw.blueprint.columns_of("gaussian")[:1]], 2)
    blueprint = blueprint.changed(group=None, varying=None, covariates=not draw.has("gaussian") and {"Class1": "x"})
    columns = blueprint.columns + blueprint.given
    rows = draw.used.assign(b1=draw.used["stratum"] % 2).dropna(subset=columns).drop_duplicates(columns[1:])
    weights = draw.rng().integers(800, 4000, len(rows))
    with pytest.raises(ValueError, match="type"):
        model = blueprint.build().fit(rows, TreeEM(seed=0, max_iter=5), weights)
        analysis.fit_statistics(model, rows, weights)


@for_draws(lambda draw: draw.choices["shape"] == "chain" and draw.has("tied"))
def test_tied_waves_in_other_codings_are_refused(draw):
    recodings = {"a2": draw.used["a2"] + 1}
    if draw.blueprint.family("b2") == "categorical":
        recodings["b2"] = draw.used["b2"].str.capitalize()
    for column, values in recodings.items():
        with pytest.raises(ValueError, match=column):
            draw.blueprint.build().fit(draw.sample(draw.used.assign(**{column: values})), draw.em(max_iter=0))


@for_draws(lambda draw: draw.has("nested_in"))
def test_clusters_of_one_row_are_objected_to(draw):
    rows = draw.used.assign(school=range(len(draw.used)), w=1)
    said = objections(lambda: draw.blueprint.build().fit(draw.sample(rows), draw.em(tol=1.0)))
    assert "cluster" in said or "identified" in said


@for_draws(lambda draw: draw.has("gaussian", "poisson"), at_most=2)
def test_more_classes_than_rows_are_objected_to(draw):
    blueprint = draw.blueprint.flattened(draw.blueprint.columns_of("gaussian", "poisson")[:2], 16)
    rows = draw.used.head(12)
    said = objections(lambda: blueprint.changed(covariates=None).build().fit(rows, TreeEM(seed=0, tol=1.0)))
    assert "identified" in said or "rows" in said
