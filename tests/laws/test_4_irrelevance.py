"""Law 4. Rows that are left out change nothing.

Nor does the scale of sampling weights, the order of rows, a dtype or a unit.
"""

from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pgm_hlc import LatentTreeModel, MultipleRestartEM, TreeEM, analysis, log_likelihood
from pgm_hlc_adapters import LatentTreeClustering

from .checks import assert_same_fit, for_draws, unless_refused
from .draw import TIME_COLUMNS, TIMES


def with_strange_values(draw, rows):
    """Give rows labels, a group, a cluster and numbers that no other row has."""
    strange = {"g": "north", "z": "abroad", "school": 99, "x": 9999.0, "size": 9999.0}
    strange |= dict.fromkeys(draw.blueprint.time_columns, 9999.0)
    for column in draw.blueprint.columns:
        is_text = not pd.api.types.is_numeric_dtype(rows[column])
        strange[column] = "maybe" if is_text else 9999.0 if draw.blueprint.family(column) == "gaussian" else 9.0
    return rows.assign(**strange)


@for_draws(at_most=3)
def test_rows_that_are_left_out_change_nothing(draw):
    strange = with_strange_values(draw, draw.used.head(2))
    left_out = {"no answer": strange.assign(**dict.fromkeys(draw.blueprint.columns, np.nan))}
    if draw.blueprint.given:
        left_out["a gap in what is given"] = strange.assign(**{draw.blueprint.given[-1]: np.nan})
    if draw.has("weights"):
        left_out["the weight 0"] = strange.assign(w=0)
    rows = pd.concat([*left_out.values(), draw.used], ignore_index=True)
    model = draw.fit(rows)
    assert_same_fit(draw, model)
    assert model.fit_record.n == pytest.approx(draw.weights(draw.used).sum())


@for_draws(lambda draw: draw.weight_type == "sampling", at_most=1)
def test_the_scale_of_sampling_weights_changes_nothing(draw):
    for factor in (1e-6, 1e4):
        rows = draw.frame.assign(w=factor * draw.frame["w"])
        model = draw.fit(rows)
        assert_same_fit(draw, model)
        expected = analysis.fit_statistics(draw.model, draw.sample())["bic"]
        assert analysis.fit_statistics(model, draw.sample(rows))["bic"] == pytest.approx(expected, abs=0.01)


@for_draws(at_most=3)
def test_weights_of_no_type_are_refused_unless_their_scale_cancels(draw):
    """EM has its default stopping rule here, which must not depend on the scale either."""
    for total in (1, 1e6 + 0.5):
        weights = draw.frame["w"].to_numpy() * total / draw.frame["w"].sum()
        fit = partial(draw.blueprint.build().fit, draw.frame, draw.estimator(tol=None), weights)
        if model := unless_refused(fit, naming="type"):
            assert not draw.has("nested_in", "prior", "prior_rows"), "The scale of these weights changes the estimates."
            expected = log_likelihood(draw.model, draw.sample())
            assert log_likelihood(model, draw.sample()) == pytest.approx(expected, abs=0.02)


@for_draws(lambda draw: draw.choices["gaussian"] == "free variances" and not draw.has("nested_in"), at_most=1)
def test_small_weights_do_not_make_a_narrow_class_a_spike(draw):
    columns = draw.blueprint.columns_of("gaussian")[:2]
    is_first = draw.model.classify(draw.used)[draw.blueprint.parents[columns[0]]] == 0
    rows = draw.used.copy()
    rows.loc[is_first, columns] = rows.loc[is_first, columns] / 20 + 40
    template = draw.blueprint.flattened(columns, draw.blueprint.latent_card[draw.blueprint.parents[columns[0]]])
    template = template.changed(varying=None, covariates=None).with_gaussians(prior_rows=0)
    search = MultipleRestartEM(TreeEM(), n_starts=8, initial_steps=15, seed=0, n_jobs=1)
    expected = template.build().fit(rows, search)
    weights = np.full(len(rows), 1 / len(rows))
    if model := unless_refused(partial(template.build().fit, rows, search, weights), naming="type"):
        assert log_likelihood(model, rows) == pytest.approx(log_likelihood(expected, rows), abs=0.02)


@for_draws(lambda draw: draw.weight_type == "frequency", at_most=2)
def test_frequencies_are_repeated_rows(draw):
    repeated = draw.frame.loc[draw.frame.index.repeat(draw.frame["w"])]
    model = draw.blueprint.build().fit(repeated, draw.estimator())
    assert_same_fit(draw, model)
    assert log_likelihood(model, repeated) == pytest.approx(log_likelihood(draw.model, draw.sample()), abs=0.01)


@for_draws(at_most=2)
def test_the_order_of_rows_and_columns_changes_nothing(draw):
    assert_same_fit(draw, draw.fit(draw.frame.iloc[::-1, ::-1]))


def has_numbers(draw):
    return draw.blueprint.columns_of("gaussian") or draw.blueprint.formulas or draw.blueprint.time_columns


@for_draws(has_numbers, at_most=2)
def test_units_change_nothing(draw):
    measurements = draw.blueprint.columns_of("gaussian")
    numbers = ["x", "size", *measurements, *draw.blueprint.time_columns]
    for factor, shift in [(1e-4, 0), (1e3, -1e7)]:
        rows = draw.used.copy()
        rows[numbers] = factor * rows[numbers] + shift
        log_unit = np.log(factor) * rows[measurements].notna().sum(axis=1).to_numpy()
        assert_same_fit(draw, draw.fit(rows), rows, log_unit)


@for_draws(lambda draw: draw.has("growth"), at_most=2)
def test_the_calendar_and_the_order_of_the_waves_change_nothing(draw):
    growth = draw.blueprint.growth
    columns = draw.blueprint.time_columns
    rows = draw.used.assign(**{column: 2000 + draw.used[column] / 12 for column in columns})
    times = columns or [2000 + time / 12 for time in growth.times]
    assert_same_fit(draw, draw.fit(rows, draw.blueprint.with_curve(times=times)), rows)
    # Another order has other random starts, which may end at another maximum. So this climb starts from the draw's.
    backwards = draw.blueprint.with_curve(waves=growth.waves[::-1], times=growth.times[::-1]).build()
    start = {cpd.variable: cpd for cpd in draw.model.cpds}
    assert_same_fit(draw, backwards.fit(draw.sample(), draw.em(init_cpds=start)))


@for_draws(lambda draw: draw.has("growth") and not draw.has("individual_times"), at_most=2)
def test_columns_of_times_that_all_rows_share_are_fixed_times(draw):
    """The time of a wave that has no answer does not count, and is far off here."""
    waves = zip(TIME_COLUMNS, draw.blueprint.curve_waves, TIMES, strict=True)
    rows = draw.used.assign(**{column: np.where(draw.used[wave].isna(), 99, time) for column, wave, time in waves})
    assert_same_fit(draw, draw.fit(rows, draw.blueprint.with_curve(times=TIME_COLUMNS)), rows)


def in_arrow(array, index):
    return pd.Series(pd.arrays.ArrowExtensionArray(array), index)


def assert_same_fit_in(draw, columns, convert):
    rows = draw.used.assign(**{column: convert(draw.used[column]) for column in columns})
    assert_same_fit(draw, draw.fit(rows), rows)


@for_draws(at_most=1)
def test_nullable_and_categorical_dtypes_change_nothing(draw):
    assert_same_fit_in(draw, draw.used.columns, pd.Series.convert_dtypes)
    labelled = [*draw.blueprint.columns_of("categorical"), "g", "z", "school"]
    assert_same_fit_in(draw, labelled, lambda column: column.astype("category"))


@for_draws(lambda draw: draw.has("gaps"), at_most=2)
def test_nan_in_an_arrow_column_is_a_gap(draw):
    floats = draw.used[draw.blueprint.columns + draw.blueprint.time_columns].select_dtypes(float).columns
    assert_same_fit_in(draw, floats, lambda column: in_arrow(pa.array(column.to_numpy()), column.index))


@for_draws(has_numbers, at_most=2)
def test_decimals_are_numbers(draw):
    numbers = ["x", "size", *draw.blueprint.columns_of("gaussian"), *draw.blueprint.time_columns]
    assert_same_fit_in(draw, numbers, lambda column: column.map(lambda x: Decimal(str(x)), na_action="ignore"))


@for_draws(lambda draw: draw.has("ordinal"), at_most=1)
def test_ordered_labels_keep_their_order(draw):
    def as_categorical(column):
        return pd.Categorical.from_codes(column.fillna(0).astype(int) - 1, ["low", "middling", "high"], ordered=True)

    ordinal = draw.blueprint.columns_of("ordinal")
    assert_same_fit_in(draw, ordinal, as_categorical)
    assert_same_fit_in(draw, ordinal, lambda column: in_arrow(pa.array(as_categorical(column)), column.index))


@for_draws(lambda draw: draw.has("gaps"), at_most=1)
def test_a_masked_cell_is_a_gap(draw):
    columns = draw.used[draw.blueprint.columns].select_dtypes(float).columns
    families = {place: draw.blueprint.family(column) for place, column in enumerate(columns)}
    tree = LatentTreeModel.latent_class(list(families), 1, families=families)
    numbers = draw.used[columns].to_numpy()
    masked = np.ma.array(np.nan_to_num(numbers, nan=9), mask=np.isnan(numbers))
    expected, found = (LatentTreeClustering(tree=tree, effort=0.01).fit(X).bic(X) for X in (numbers, masked))
    assert found == pytest.approx(expected, abs=0.01)
