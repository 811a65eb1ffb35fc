"""However a gap, a number or an order is spelt, the model is the same."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from pgm_hlc import LatentTreeModel, Sample, TreeEM, analysis, log_likelihood, n_parameters

from ..general import ITEMS, LEVELS, table

pa = pytest.importorskip("pyarrow")

ROWS = table(120).assign(site=lambda rows: (rows["site"] == "west") * 1.0, age=lambda rows: rows["age"].round() / 2)
ROWS = ROWS.astype({"school": float})
ROWS.loc[[3, 50], "age"] = ROWS.loc[[4, 70], "site"] = ROWS.loc[5, "school"] = np.nan
ROWS.loc[6, [*ITEMS, "x"]] = np.nan


def arrow(array):
    return pd.arrays.ArrowExtensionArray(array)


def objects(values, number, gap):
    return pd.Series([gap if np.isnan(value) else number(value) for value in values], dtype=object)


SPELLINGS = {
    "NaN in Arrow": lambda values: arrow(pa.array(values)),
    "NaN in a nullable float": lambda values: pd.arrays.FloatingArray(values, np.zeros(len(values), dtype=bool)),
    "decimals": lambda values: objects(values, Decimal, Decimal("NaN")),
    "fractions": lambda values: objects(values, Fraction, pd.NA),
    "Arrow decimals": lambda values: arrow(pa.array(objects(values, Decimal, None))),
    "masked values": lambda values: objects(values, float, np.ma.masked),
    "sparse": pd.arrays.SparseArray,
}
MODELS = [
    {},
    {"families": {"x": "gaussian", "a": "ordinal"}, "group": "site", "covariates": "age"},
    {"nested_in": "school", "upper_classes": 2},
]


def fit(data, columns=ITEMS, **keywords):
    columns = list(dict.fromkeys([*columns, *keywords.get("families", ())]))
    return LatentTreeModel.latent_class(columns, 2, **keywords).fit(data, TreeEM(seed=0, show_progress=False))


@pytest.fixture(scope="module", params=MODELS, ids=["plain", "mixed", "multilevel"])
def expected(request):
    return request.param, fit(ROWS, **request.param)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_gaps_and_numbers_in_every_role(expected, spelling):
    keywords, model = expected
    rows = ROWS.assign(x=(ROWS["x"] * 1024).round() / 1024) if spelling == "Arrow decimals" else ROWS
    names = [*ITEMS, "x", "site", "age", "school"]
    spelt = pd.DataFrame({name: SPELLINGS[spelling](rows[name].to_numpy(copy=True)) for name in names})
    refitted = fit(spelt, **keywords)
    assert n_parameters(refitted) == n_parameters(model)
    assert str(refitted.fit_record) == str(model.fit_record)
    assert log_likelihood(refitted, rows) == pytest.approx(log_likelihood(model, rows), abs=1e-3)
    assert log_likelihood(model, spelt) == pytest.approx(log_likelihood(model, rows))
    pd.testing.assert_frame_equal(model.predict_probability(spelt), model.predict_probability(rows[names]))


def test_a_second_step_reads_decimals_as_numbers():
    model, decimals = fit(ROWS), ROWS.assign(age=SPELLINGS["decimals"](ROWS["age"]))
    found, expected = (analysis.distal_outcomes(model, rows, outcomes=["age"]) for rows in (decimals, ROWS))
    pd.testing.assert_frame_equal(found.estimates, expected.estimates)


def test_an_arrow_dictionary_keeps_its_order_and_may_list_a_gap():
    places = pa.array(ROWS["level"].cat.codes.to_numpy() + 1)
    rows = ROWS.assign(level=arrow(pa.DictionaryArray.from_arrays(places, [None, *LEVELS], ordered=True)))
    model = fit(rows, families={"level": "ordinal"})
    assert model.get_cpds("level").state_names["level"] == LEVELS
    assert log_likelihood(model, rows) == log_likelihood(fit(ROWS, families={"level": "ordinal"}), ROWS)


def test_long_decimal_identifiers_stay_apart():
    clusters = [Decimal(10**20 + number % 7) for number in range(len(ROWS))]
    assert Sample(ROWS, clusters=clusters).design.n_clusters == 7


@pytest.mark.parametrize("argument", ["weights", "strata", "clusters"])
@pytest.mark.parametrize("spell", [*SPELLINGS.values(), lambda values: np.ma.array(np.ones(3), mask=np.isnan(values))])
def test_a_gap_in_the_design_is_refused(argument, spell):
    with pytest.raises(ValueError, match=r"gap|row 1 has nan"):
        Sample(ROWS[:3], **{argument: spell(np.array([1, np.nan, 2]))})


def test_a_masked_subset_is_refused():
    with pytest.raises(ValueError, match="no gaps"):
        Sample(ROWS[:2]).subset(np.ma.array([True, True], mask=[False, True]))
