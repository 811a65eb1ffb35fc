"""What one fit passes on to a refit, a start or an analysis, where two features meet."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import TabularCPD
from scipy.special import expit

from pgm_hlc import (
    Gaussian,
    LatentTreeModel,
    LatentTreeSearch,
    Sample,
    SpecificationWarning,
    TreeEM,
    analysis,
    log_likelihood,
)
from pgm_hlc.core.pgmpy_io import read_fit, write_cpds

from ..seams import ITEMS, WAVES, survey

DATA = survey()


def test_a_derived_model_keeps_the_steps_of_plain_numbers():
    model = LatentTreeModel.latent_class([*ITEMS, "scale"], 2, families={"scale": "ordinal"}).fit(DATA)
    rows = DATA[DATA["scale"] != 2]
    declared = rows.astype({"scale": pd.CategoricalDtype([1, 2, 3, 4], ordered=True)})
    expected = LatentTreeModel(model.edges, families={"scale": "ordinal"}).fit(declared)
    derived = LatentTreeModel(model).fit(rows)
    assert log_likelihood(derived, rows) == pytest.approx(log_likelihood(expected, rows), abs=0.01)


def test_a_refit_names_the_classes_that_are_no_longer_what_they_were():
    def model_of(profiles):
        model = LatentTreeModel.latent_class(list("abcdef"), 2)
        model.add_cpds(TabularCPD("Class", 2, [[0.5], [0.5]]))
        table = [1 - np.array(profiles), profiles]
        model.add_cpds(*(TabularCPD(name, 2, table, ["Class"], [2]) for name in "abcdef"))
        return model

    named = model_of([0.05, 0.95]).rename_classes(["never", "always"])
    with pytest.warns(SpecificationWarning, match=r"their names: 'never' of 'Class'\. "):
        named.copy().fit(model_of([0.65, 0.97]).simulate(4000, seed=0))
    named.fit(model_of([0.2, 0.8]).simulate(4000, seed=0))


def test_a_refit_says_that_it_drops_the_weights_or_the_design():
    model = LatentTreeModel.latent_class(ITEMS, 2).fit(Sample(DATA, "wt", "sampling", clusters="school"))
    model.copy().fit(survey(seed=1)[ITEMS])
    for refit, rows in (model.copy(), DATA[ITEMS]), (LatentTreeModel(model, group="sex"), DATA.head(300)):
        with pytest.warns(UserWarning, match="earlier fit had sample_weight='wt' and clusters='school', which"):
            refit.fit(rows)
    with pytest.warns(UserWarning, match="earlier fit had clusters='school', which"):
        model.copy().fit(Sample(DATA, "wt", "sampling"))
    with pytest.warns(UserWarning, match="earlier fit had sample_weight"):
        LatentTreeSearch(start=model).fit(DATA[ITEMS])


def test_a_test_of_another_samples_estimates_is_warned_of(tmp_path):
    earlier = LatentTreeModel.latent_class(ITEMS, 2).fit(survey(seed=1))
    earlier.fit(DATA, TreeEM(fixed=ITEMS, seed=0)).save(tmp_path / "m.json")
    free = LatentTreeModel.latent_class(ITEMS, 2).fit(DATA)
    with pytest.warns(analysis.UncertaintyWarning, match="rejects too often"):
        analysis.likelihood_ratio_test(LatentTreeModel.load(tmp_path / "m.json").fit(DATA), free, DATA)
    with pytest.warns(analysis.UncertaintyWarning, match="rejects too often"):
        analysis.bootstrap_lr_test(earlier, free, DATA, n_replicates=3)


def test_slopes_are_kept_on_the_rows_of_a_single_group():
    model = LatentTreeModel.latent_class(ITEMS, 2, group="sex", covariates="x").fit(DATA)
    rows = DATA[DATA["sex"] == "male"]
    kept = LatentTreeModel(model).fit(rows, TreeEM(init_cpds=cpds_of(model), fixed=list(model)))
    assert log_likelihood(kept, rows) == pytest.approx(log_likelihood(model, rows), abs=1e-6)


def test_an_earlier_scale_does_not_vouch_for_a_tie():
    data = DATA.assign(short=DATA["a"] + 1, scale=DATA["scale"].where(DATA["x"] < 0, DATA["scale"].clip(lower=3)))
    model = LatentTreeModel.latent_class(["scale", "short", *"bcd"], 2, families="ordinal").fit(data)
    with pytest.raises(ValueError, match="coded differently"):
        LatentTreeModel(model, tied=[("short", "scale")]).fit(data)


@pytest.mark.filterwarnings("ignore::pgm_hlc.LeftOutWarning")
def test_rows_of_weight_0_do_not_hide_forgotten_weights_or_clusters():
    is_absent = DATA.index < 5
    data = DATA.assign(wt=DATA["wt"].mask(is_absent, 0), x=DATA["x"].mask(is_absent))
    model = LatentTreeModel.latent_class(ITEMS, 2, covariates="x")
    model.fit(Sample(data, "wt", "sampling", clusters="school"))
    for rows in data, data[~is_absent]:
        with pytest.raises(ValueError, match="now they have none"):
            analysis.fit_statistics(model, rows)
        with pytest.raises(ValueError, match="clusters='school'"):
            analysis.standard_errors(model, Sample(rows, "wt", "sampling"))


def test_results_keep_their_rows_when_the_frame_changes():
    data = DATA.copy()
    model = LatentTreeModel.latent_class(ITEMS, 2).fit(data)
    expected = analysis.distal_outcomes(model, data, outcomes="y").estimates
    results = analysis.Results(model, data)
    data["y"] = data["y"].to_numpy()[::-1]
    pd.testing.assert_frame_equal(analysis.distal_outcomes(model, results, outcomes="y").estimates, expected)


def test_invariance_over_waves_keeps_what_varies_by_group():
    model = LatentTreeModel.latent_transition(WAVES, 2, group="sex", varying=["a"]).fit(DATA)
    fits = analysis.invariance(model, DATA, over="waves").fits
    # Freeing the three questions adds a table of 2 parameters for each, and for each sex's "a".
    assert fits["n_parameters"]["free"] - fits["n_parameters"]["invariant"] == 8


def test_a_loaded_model_with_dependent_items_can_be_reordered(tmp_path):
    model = LatentTreeModel.latent_class([*ITEMS, "scale"], 2, dependent=[("a", "b")]).fit(DATA)
    model.save(tmp_path / "m.json")
    reordered = LatentTreeModel.load(tmp_path / "m.json").reorder_classes([1, 0])
    expected = model.predict_probability(DATA).to_numpy()[:, ::-1]
    assert reordered.predict_probability(DATA).to_numpy() == pytest.approx(expected)


def cpds_of(model):
    return {cpd.variable: cpd for cpd in model.cpds}


@pytest.mark.parametrize("formula", ["center(x) + center(x):z", "I(scale(x) ** 2)", "I(scale(x) > 0)", "level"])
def test_a_fixed_node_is_refused_if_its_covariates_now_mean_something_else(formula):
    data = DATA.assign(level=DATA["school"] % 3)
    model = LatentTreeModel.latent_class(ITEMS, 2, covariates=formula).fit(data)
    others = data[data["x"] > -0.5].astype({"level": "category"})
    with pytest.raises(ValueError, match="'Class' cannot be fixed"):
        LatentTreeModel(model).fit(others, TreeEM(init_cpds=cpds_of(model), fixed=["Class"]))


def test_fixed_variances_are_not_pooled_beside_a_large_mean():
    data = DATA.assign(y=1e6 + DATA["y"] / 100)
    model = LatentTreeModel.latent_class([*ITEMS, "y"], 2, families={"y": "gaussian"}).fit(data)
    pooled = LatentTreeModel(model, families={"y": Gaussian(equal_variances=True)})
    with pytest.raises(ValueError, match="'y' cannot be fixed"):
        pooled.fit(data, TreeEM(init_cpds=cpds_of(model), fixed=["y"]))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"dependent": [("a", "scale")]}, {"dependent": [("scale", "a")]}),
        ({"dependent": [("a", "scale")]}, {"dependent": [("a", "scale"), ("scale", "b")]}),
        ({"joint": [("a", "scale"), ("b", "c")]}, {"joint": [("c", "scale", "b", "a")]}),
        ({"joint": [("y", "z")]}, {"joint": [("z", "y")]}),
        ({"joint": [("y", "z")]}, {"joint": [("z", "x", "y")]}),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore")
def test_dependence_is_kept_in_a_set_that_is_reordered_or_extended(before, after):
    columns = [*ITEMS, "scale", "x", "y", "z"]
    families = dict.fromkeys("xyz", "gaussian")
    model = LatentTreeModel.latent_class(columns, 2, families=families, **before).fit(DATA, TreeEM(seed=0))
    other = LatentTreeModel.latent_class(columns[::-1], 2, families=families, **after)
    other.fit(DATA, TreeEM(init_cpds=cpds_of(model), fixed=list(model)))
    assert log_likelihood(other, DATA) == pytest.approx(log_likelihood(model, DATA), abs=1e-6)


def test_steps_and_names_outlast_all_that_can_be_done_before_a_refit(tmp_path):
    rows = DATA.loc[DATA["scale"] != 2, [*ITEMS, "scale"]]
    declared = rows.astype({"scale": pd.CategoricalDtype([1, 2, 3, 4], ordered=True)})
    model = LatentTreeModel.latent_class(rows.columns, 2, families={"scale": "ordinal"}).fit(declared)
    derived = LatentTreeModel(model.rename_classes(["few", "many"]))
    derived.save(tmp_path / "m.json")
    renamed = derived.rename_latents({"Class": "Type"}).fit(rows)
    learned = LatentTreeSearch(start=model, families={"scale": "ordinal"}).fit(rows).model_
    for refit in renamed, LatentTreeModel.load(tmp_path / "m.json").fit(rows), learned:
        assert log_likelihood(refit, rows) == pytest.approx(log_likelihood(model, rows), abs=0.01)
    assert renamed.states["Type"] == ["few", "many"]


@pytest.mark.filterwarnings("ignore")
def test_a_direct_effect_is_kept_on_rows_at_whose_centre_an_answer_all_but_vanishes():
    model = LatentTreeModel.latent_class(ITEMS, 2, direct_effects_by_class={"a": "x"}).fit(DATA)
    far = DATA.assign(x=DATA["x"] + 2000)
    started = LatentTreeModel(model).fit(far, TreeEM(init_cpds=cpds_of(model), max_iter=0))
    assert log_likelihood(started, DATA) == pytest.approx(log_likelihood(model, DATA), abs=1e-6)


def with_a_hole(labels):
    """Return rows in which nobody chose the second of four points, and their fit."""
    points = pd.Categorical.from_codes(DATA["scale"] - 1, labels, ordered=True)
    rows = DATA.assign(scale=points)[DATA["scale"] != 2]
    return rows, LatentTreeModel.latent_class([*ITEMS, "scale"], 2, families={"scale": "ordinal"}).fit(rows)


@pytest.mark.parametrize(
    ("labels", "categories"),
    [([1, 2, 3, 4], [1, 2, 3, 4]), (["never", "seldom", "often", "always"], ["never", "(point 1)", "often", "always"])],
)
def test_simulated_rows_have_the_scale_of_an_ordinal_item(labels, categories):
    _, model = with_a_hole(labels)
    draws = model.simulate(4000, seed=0)
    assert draws["scale"].dtype == pd.CategoricalDtype(categories, ordered=True)
    by_pgmpy = model.simulate(50, do={"scale": labels[2]}, include_latents=True, seed=0, show_progress=False)["scale"]
    assert by_pgmpy.dtype == draws["scale"].dtype
    assert (by_pgmpy == labels[2]).all()
    table = model.get_cpds("scale").values @ model.get_cpds("Class").values
    assert draws["scale"].value_counts(normalize=True, sort=False).tolist() == pytest.approx(
        np.insert(table, 1, 0), abs=0.03
    )
    again = LatentTreeModel(model.edges, families={"scale": "ordinal"}).fit(draws)
    steps = np.diff(np.log(again.get_cpds("scale").values), axis=1).ravel()
    assert steps[1] - steps[0] == pytest.approx(2 * (steps[2] - steps[1]))


def test_the_direct_effect_on_an_ordinal_item_counts_its_steps():
    rows, plain = with_a_hole([1, 2, 3, 4])
    model = LatentTreeModel(plain, covariates="x", direct_effects={"scale": "x"}).fit(rows)
    slopes = analysis.covariate_effects(model, rows).direct_effects["scale"].coefficients
    asked = rows[ITEMS].head(2).assign(x=[0.0, 1.0], Class=0)
    logits = np.log(model.predict_probability(asked).filter(like="scale").to_numpy())
    expected = np.diff(logits - logits[:, :1], axis=0).ravel()[1:]
    assert expected[1] == pytest.approx(1.5 * expected[0])
    assert slopes.xs("x", level=-1)["estimate"].tolist() == pytest.approx(expected)


def test_invariance_over_waves_follows_the_ties_and_not_the_order_of_the_columns():
    model = LatentTreeModel.latent_transition(WAVES, 2).fit(DATA)
    edges = [
        ("Class1", "Class2"),
        *(("Class1", name) for name in WAVES[0]),
        *(("Class2", name) for name in WAVES[1][::-1]),
    ]
    shuffled = LatentTreeModel(edges, tied=model.declarations.tied, waves=["Class1", "Class2"]).fit(DATA)
    found = analysis.invariance(shuffled, DATA)
    assert set(found.items.index) == set(zip(*WAVES, strict=True))
    assert found.fits["log_likelihood"].iloc[0] == pytest.approx(log_likelihood(model, DATA), abs=0.01)


def test_one_wild_covariate_is_no_separation():
    rows = DATA.assign(x=DATA["x"].mask(DATA.index == DATA["y"].idxmax(), 9999))
    model = LatentTreeModel.latent_class(ITEMS, 2, covariates="x").fit(rows)  # A warning would fail the test.
    assert abs(model.parameters().query("kind == 'slope'")["estimate"].item()) < 1


def test_invariance_refuses_ties_that_cross_the_questions():
    chain = LatentTreeModel.latent_transition([["a", "b"], ["c", "d"], ["a2", "b2"]], 2)
    model = LatentTreeModel(LatentTreeModel(chain, tied=None), tied=[("a", "a2"), ("c", "b2")]).fit(DATA)
    with pytest.raises(ValueError, match="'c', 'b2', which are at other places"):
        analysis.invariance(model, DATA)


@pytest.mark.parametrize("keywords", [{}, {"group": "sex"}])
def test_a_start_does_not_change_the_order_of_an_ordinal_item(keywords):
    labels = ["never", "seldom", "often", "always"]
    ordered = DATA.assign(scale=pd.Categorical.from_codes(DATA["scale"] - 1, labels, ordered=True))
    text = ordered.astype({"scale": str})
    misordered = text.astype({"scale": pd.CategoricalDtype(sorted(labels), ordered=True)})
    nominal = LatentTreeModel.latent_class([*ITEMS, "scale"], 2, **keywords).fit(text)

    def ordinal(rows, start=None):
        em = None if start is None else TreeEM(init_cpds={cpd.variable: cpd for cpd in start.cpds}, seed=0)
        return LatentTreeModel(nominal.edges, families={"scale": "ordinal"}, **keywords).fit(rows, em)

    right = ordinal(ordered)
    for rows, start in (ordered, nominal), (ordered, ordinal(misordered)), (text, right):
        model = ordinal(rows, start)
        assert model.states["scale"] == labels
        assert log_likelihood(model, rows) == pytest.approx(log_likelihood(right, ordered), abs=0.01)
    with pytest.raises(ValueError, match=r"the order of .* is not known"):
        ordinal(text, nominal)


@pytest.mark.parametrize("family", ["categorical", "ordinal"])
def test_a_start_suits_rows_with_a_new_answer(family):
    def build():
        return LatentTreeModel.latent_class([*ITEMS, "scale"], 2, families={"scale": family})

    start = {cpd.variable: cpd for cpd in build().fit(DATA[DATA["scale"] < 4]).cpds}
    model = build().fit(DATA, TreeEM(init_cpds=start))
    assert log_likelihood(model, DATA) == pytest.approx(log_likelihood(build().fit(DATA), DATA), abs=0.01)
    with pytest.raises(ValueError, match="'scale' cannot be fixed"):
        build().fit(DATA, TreeEM(init_cpds=start, fixed=["scale"]))


def test_the_steps_of_a_scale_hold_from_either_end_and_past_the_answers_seen():
    rows, model = with_a_hole([1, 2, 3, 4])
    expected = pytest.approx(log_likelihood(model, rows), abs=0.001)
    reversed_scale = model.copy().fit(rows, TreeEM(state_names={"scale": [4, 3, 1]}, seed=0))
    assert log_likelihood(reversed_scale, rows) == expected
    for scale in [3, 4], [4, 3]:
        upper = rows[rows["scale"] > 2].astype({"scale": pd.CategoricalDtype(scale, ordered=True)})
        refit = LatentTreeModel(model.edges, families={"scale": "ordinal"}).fit(upper).fit(rows.astype({"scale": int}))
        assert log_likelihood(refit, rows) == expected


def test_a_search_keeps_the_families_of_its_start():
    rows, model = with_a_hole([1, 2, 3, 4])
    rows = rows[[*ITEMS, "scale"]]
    assert LatentTreeSearch(start=model).fit(rows).score_ == pytest.approx(
        -analysis.fit_statistics(model, rows)["bic"] / 2, abs=0.01
    )
    assert not LatentTreeSearch(start=model, families="categorical").fit(rows).model_.declarations.families


def test_the_floor_under_a_transition_is_in_its_intercept_and_distorts_no_fixed_node():
    def build():
        return LatentTreeModel.latent_transition(WAVES, 2, covariates={"Class2": "x"})

    # From class 0, the log odds of class 1 are -60 + 8 x. The floor lifts -60 to about -27.6.
    fit = read_fit(build().fit(DATA))
    [block] = fit.specification.terms
    theta = fit.theta.copy()
    theta[block.coefficients] = block.family.from_natural(np.array([-60.0, 0, 8]), block.shape, block.units)
    start = {cpd.variable: cpd for cpd in write_cpds(replace(fit, theta=theta), list(fit.parents))}
    with warnings.catch_warnings(action="ignore"):
        model = build().fit(DATA, TreeEM(init_cpds=start, max_iter=0))
    intercept, _, slope = model.parameters().query("kind != 'probability'")["estimate"]
    assert model.to_network({"x": 3.0}).get_cpds("Class2").values[1, 0] == pytest.approx(expit(intercept + 3 * slope))

    em = TreeEM(init_cpds={cpd.variable: cpd for cpd in model.cpds}, fixed=list(model))
    higher = DATA.assign(x=DATA["x"] + 1)
    assert log_likelihood(build().fit(higher, em), higher) == pytest.approx(log_likelihood(model, higher))
    with pytest.raises(ValueError, match="'Class2' cannot be fixed"):
        build().fit(DATA.assign(x=DATA["x"] - 1), em)
