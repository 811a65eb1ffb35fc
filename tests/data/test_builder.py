"""What a model learns from its rows, and which rows cannot support it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pgm_hlc import (
    LatentTreeModel,
    Sample,
    SpecificationWarning,
    TreeEM,
    datasets,
    log_likelihood,
    n_parameters,
    row_log_likelihood,
)
from pgm_hlc.core.builder import build_schema
from pgm_hlc.core.declarations import Declarations
from pgm_hlc.core.pgmpy_io import read_fit
from pgm_hlc.data.frames import StateChoice
from pgm_hlc.families.loglinear import Ordinal

from ..adapters.test_dask_models import split
from ..general import ITEMS, model_of, table

ROWS = table().dropna(subset=ITEMS, how="all").reset_index(drop=True)
FORMS = pytest.mark.parametrize("form", [lambda rows: rows, lambda rows: split(rows, [0, 150, 300, len(rows)])])
WAVES = [["a1", "b1", "c1"], ["a2", "b2", "c2"]]
PANEL = pd.concat([ROWS[ITEMS].add_suffix("1"), ROWS[ITEMS].add_suffix("2").shift(), ROWS["site"]], axis=1)


def fit(model, data, sample_weight=None, **options):
    return model.copy().fit(data, TreeEM(seed=0, show_progress=False, **options), sample_weight)


def chain(**keywords):
    return LatentTreeModel.latent_transition(WAVES, 2, **keywords)


@pytest.mark.parametrize("scale", [1 / 150, 1000.5])
def test_the_scale_of_untyped_weights_does_not_move_gaussian_classes(scale):
    iris = datasets.load("iris")
    sizes = list(iris.columns[:4])
    model = LatentTreeModel.latent_class(sizes, 3, families="gaussian", joint=[sizes])
    plain, weighted = fit(model, iris), fit(model, iris, np.full(150, scale))
    assert log_likelihood(weighted, iris) == pytest.approx(log_likelihood(plain, iris), abs=1e-3)
    assert weighted.fit_record.n == pytest.approx(150 * scale)


def test_a_multilevel_model_needs_the_type_of_its_weights():
    rows = ROWS.assign(w=1 + ROWS.index % 3)
    model = fit(model_of("multilevel"), Sample(rows, "w", "frequency"))
    for call in (
        lambda: fit(model, rows, "w"),
        lambda: fit(model, split(rows, [0, len(rows)], "w")),
        lambda: log_likelihood(model, rows[:100], "w"),
    ):
        with pytest.raises(ValueError, match=r"multilevel model depends on the scale.*'frequency'"):
            call()
    repeated = rows.loc[rows.index.repeat(rows["w"])]
    assert log_likelihood(model, rows, "w") == pytest.approx(log_likelihood(model, repeated))


def test_a_score_takes_the_type_of_its_weights():
    model, weights = fit(model_of("plain"), ROWS), 1.0 + ROWS.index % 3
    total = row_log_likelihood(model, ROWS) @ weights
    assert log_likelihood(model, ROWS, weights, weight_type="frequency") == pytest.approx(total)
    assert log_likelihood(model, ROWS, weights, weight_type="sampling") == pytest.approx(total / np.mean(weights))


@FORMS
@pytest.mark.parametrize(("name", "keywords"), [("x", {}), ("a", {}), ("b", {"dependent": [("a", "b")]})])
def test_a_varying_column_needs_an_answer_in_every_group(form, name, keywords):
    rows = ROWS.assign(**{name: ROWS[name].mask(ROWS["site"] == "east")})
    model = LatentTreeModel(model_of("groups"), **keywords)
    with pytest.raises(ValueError, match=f"'{name}' varies by group, but has no answer in the group 'east' of 'site'"):
        fit(model, form(rows))


def test_a_wave_needs_an_answer_in_every_group_but_a_tied_column_does_not():
    is_east = PANEL["site"] == "east"
    fit(chain(group="site", varying=["a1"]), PANEL.assign(a2=PANEL["a2"].mask(is_east)))
    with pytest.raises(ValueError, match=r"classes of 'Class2' have sizes of their own.*'east'"):
        fit(chain(group="site"), PANEL.assign(**{name: PANEL[name].mask(is_east) for name in WAVES[1]}))


@FORMS
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([0, 1], [1, 2]),
        (["no", "yes"], ["no", "Yes"]),
        ([0, 1], ["0", "1"]),
        (["n", "y"], [0, 1]),
        (range(11), range(1, 12)),
        ([1, 2], range(1, 6)),
        (["no", "yes"], ["no", "yes"] * 150 + ["yes "]),
    ],
)
def test_waves_that_are_coded_differently_are_refused(form, first, second):
    rows = PANEL.assign(a1=np.resize(first, len(PANEL)), a2=np.resize(second, len(PANEL)))
    with pytest.raises(ValueError, match="'a1' and 'a2' seem to be coded differently"):
        fit(chain(), form(rows))


@pytest.mark.filterwarnings("ignore:Class . of .* is empty")  # Shifted answers give a wave a class of its own.
def test_waves_may_lack_answers_or_declare_them():
    rows = PANEL.copy()
    rows.loc[3, "a1"], rows.loc[4, "a2"], rows.loc[:99, "b2"] = 7, 8, 2
    states = read_fit(fit(chain(), rows)).schema.states
    assert (states["a1"], states["b1"]) == ([0, 1, 7, 8], [0, 1, 2])
    shifted = PANEL.assign(a2=PANEL["a2"] + 1)
    fit(chain(), shifted, state_names={"a1": [0, 1, 2]})
    fit(chain(), shifted.astype(dict.fromkeys(["a1", "a2"], pd.CategoricalDtype([0.0, 1.0, 2.0]))))


@FORMS
@pytest.mark.parametrize("kind", ["groups", "covariates"])
def test_rows_that_are_left_out_change_nothing(form, kind):
    left_out = pd.DataFrame({"a": [9, np.nan], "x": [1e6, np.nan], "site": [None, "moon"], "age": [30, 1e6]})
    rows = pd.concat([ROWS, left_out], ignore_index=True)
    clean, model = fit(model_of(kind), ROWS), fit(model_of(kind), form(rows))
    assert n_parameters(model) == n_parameters(clean)
    assert (model.fit_record.n_blank, model.fit_record.n_incomplete) == (1, 1)
    assert log_likelihood(model, rows) == pytest.approx(log_likelihood(clean, ROWS), abs=1e-3)
    assert model.predict_probability(rows).isna().any(axis=1).tolist() == [False] * len(ROWS) + [True] * 2


@FORMS
@pytest.mark.parametrize("family", ["ordinal", "gaussian", "poisson"])
@pytest.mark.parametrize(("name", "step"), [("k", 1), ("person_id", 37)])
def test_an_identifier_is_refused_in_any_family(form, family, name, step):
    model = LatentTreeModel.latent_class([*ITEMS, "visits", name], 2, families={"visits": family, name: family})
    with pytest.raises(ValueError, match=f"'{name}' looks like an identifier"):
        fit(model, form(ROWS.assign(**{name: ROWS.index * step})))


@pytest.mark.parametrize(("family", "values"), [("ordinal", np.arange(120) % 40), ("gaussian", np.arange(120) ** 2)])
def test_long_scales_and_amounts_are_no_identifiers(family, values):
    model = LatentTreeModel.latent_class([*ITEMS, "price_index"], 1, families={"price_index": family})
    fit(model, ROWS[:120].assign(price_index=values))


def test_clusters_of_one_row_are_refused():
    with pytest.raises(ValueError, match="Each cluster of 'school' has one row"):
        fit(model_of("multilevel"), ROWS.assign(school=ROWS.index))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("model", "units"),
    [
        (LatentTreeModel.latent_class(["x", "y"], 30, families="gaussian"), "rows"),
        (LatentTreeModel.latent_class(ITEMS, 2, nested_in="school", upper_classes=3), "2 clusters"),
    ],
)
def test_more_classes_than_rows_are_not_identified(model, units):
    with pytest.warns(SpecificationWarning, match=f"not identified: there are more of them than the .*{units}"):
        fit(model, ROWS[:25], max_iter=0)


def on_scale(values, scale):
    return pd.Categorical(values, scale, ordered=True)


@pytest.mark.parametrize(
    ("values", "choice", "scores"),
    [
        (on_scale([2, 5, 9], range(11)), StateChoice(), (2, 5, 9)),
        (on_scale(["d", "a", "b"], list("dcba")), StateChoice(), (0, 2, 3)),
        (on_scale([2, 5, 9], range(11)), StateChoice({"q": [2, 5, 9]}), (2, 5, 9)),
        (on_scale([2, 3, 4], range(11)), StateChoice(), None),
        ([2, 5, 9], StateChoice({"q": list(range(11))}), None),
        ([1, 2, 4], StateChoice(), None),
        ([1, 2, 4], StateChoice(earlier={"q": [1, 2, 3, 4]}), (0, 1, 3)),
        ([2, 5, 9], StateChoice(earlier={"q": [2, 5, 9]}, earlier_scores={"q": (2, 5, 9)}), (2, 5, 9)),
    ],
)
def test_an_ordinal_column_keeps_the_steps_of_its_declared_scale(values, choice, scores):
    frame = pd.DataFrame({"q": values})
    for data in Sample(frame), split(frame, [0, 1, 3]):
        schema, *_ = build_schema(data, {"H": None, "q": "H"}, {"H": [0]}, Declarations({"q": Ordinal()}), choice)
        assert schema.column_of["q"].scores == scores


def test_poly_does_not_depend_on_the_scale_of_sampling_weights_or_on_the_parts():
    rows = ROWS.assign(w=800.0)
    model = LatentTreeModel.latent_class(ITEMS, 2, covariates="poly(age, 2)")
    for data in Sample(rows, "w", "sampling"), split(rows, [0, 150, len(rows)], "w", "sampling"):
        matrix = read_fit(fit(model, data)).schema.designs["Class"].matrix(rows)
        assert_allclose(matrix.T @ matrix, np.eye(2), atol=1e-9)


@FORMS
@pytest.mark.parametrize("order", [["big", "small"], ["small", "big"]])
def test_a_derived_model_inherits_its_names_from_data_in_any_form(form, order):
    source = fit(model_of("plain"), ROWS).rename_classes(["big", "small"]).reorder_classes(order)
    model = fit(LatentTreeModel(source, group="site"), form(ROWS))
    assert model.states["Class"] == order
    assert (model.classify(ROWS)["Class"] == source.classify(ROWS)["Class"]).mean() > 0.8
