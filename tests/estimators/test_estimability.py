"""A fit refuses parameters that no answer bears on, and says what a refit has lost."""

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import TabularCPD

from pgm_hlc import LatentTreeModel, Sample, SpecificationWarning, TreeEM, analysis, log_likelihood

from ..seams import ITEMS, WAVES, survey

DATA = survey()
IS_FEMALE = DATA["sex"] == "female"
GAUSSIAN = {"y": "gaussian", "z": "gaussian"}


def asked(women=(), men=()):
    """Return the data in which only women answered some columns, and only men some others."""
    gaps = {name: DATA[name].where(IS_FEMALE) for name in women} | {name: DATA[name].mask(IS_FEMALE) for name in men}
    return DATA.assign(**gaps)


@pytest.mark.parametrize(
    ("model", "data", "words"),
    [
        (LatentTreeModel.latent_class(ITEMS, 2, direct_effects={"a": "sex"}), asked("a"), "covariates of 'a'"),
        (LatentTreeModel.latent_transition(WAVES, 2, covariates={"Class2": "sex"}), asked(WAVES[1]), "of 'Class2'"),
        (LatentTreeModel.latent_class(ITEMS, 2, dependent=[("a", "b")]), asked("a", "b"), "all of 'a', 'b'"),
        (LatentTreeModel.latent_class(ITEMS, 2, joint=[("a", "b")]), asked("a", "b"), "all of 'a', 'b'"),
        (
            LatentTreeModel.latent_class([*ITEMS, "y", "z"], 2, families=GAUSSIAN, joint=[("y", "z")]),
            asked("y", "z"),
            "all of 'y', 'z'",
        ),
        (
            LatentTreeModel.latent_class(ITEMS, 2, group="half", covariates="x + sex"),
            DATA.assign(half=IS_FEMALE),
            "within the groups of 'half'",
        ),
    ],
)
def test_a_parameter_that_no_answer_bears_on_is_refused(model, data, words):
    with pytest.raises(ValueError, match=words):
        model.fit(data)


def test_a_tie_supplies_what_one_wave_does_not_show():
    model = LatentTreeModel.latent_transition(WAVES, 2, dependent=[("a", "b"), ("a2", "b2")])
    data = asked(["a2"], ["b2"])
    scores = [log_likelihood(model.copy().fit(data, TreeEM(seed=seed)), data) for seed in (0, 1)]
    assert scores[0] == pytest.approx(scores[1], abs=0.01)


@pytest.mark.parametrize("other_scale", [range(1, 7), range(5, -1, -1)])
def test_tied_ordinal_columns_must_have_one_scale(other_scale):
    data = DATA.assign(
        one=pd.Categorical(DATA["scale"], range(6), ordered=True),
        other=pd.Categorical(DATA["scale"], other_scale, ordered=True),
    )
    model = LatentTreeModel.latent_class(["one", "other", *ITEMS], 2, families="ordinal", tied=[("one", "other")])
    with pytest.raises(ValueError, match="their scales differ"):
        model.fit(data)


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


def test_a_refit_says_that_it_drops_the_weights():
    model = LatentTreeModel.latent_class(ITEMS, 2).fit(Sample(DATA, "wt", "sampling"))
    model.copy().fit(survey(seed=1))
    with pytest.warns(UserWarning, match="had weights, and this one has none.*'wt'"):
        model.fit(DATA)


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
