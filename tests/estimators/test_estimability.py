"""A fit refuses parameters that no answer bears on."""

import numpy as np
import pandas as pd
import pytest
from pgmpy.parameter_estimator import DiscreteBayesianEstimator

from pgm_hlc import LatentTreeModel, TreeEM, analysis, log_likelihood, n_parameters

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


THREE_WAVES = [list("ab"), list("cd"), ["a2", "b2"]]
FOUR_WAVES = [*THREE_WAVES, ["c2", "c3"]]


@pytest.mark.parametrize("wave", range(3))
def test_a_wave_that_nobody_or_no_man_answered_is_refused(wave):
    with pytest.raises(ValueError, match=f"'Class{wave + 1}'.* in the group 'male'"):
        LatentTreeModel.latent_transition(THREE_WAVES, 2, group="sex").fit(asked(THREE_WAVES[wave]))
    with pytest.raises(ValueError, match=f"No column of 'Class{wave + 1}'"):
        LatentTreeModel.latent_transition(THREE_WAVES, 2).fit(DATA.assign(**dict.fromkeys(THREE_WAVES[wave], np.nan)))


@pytest.mark.parametrize("wave", range(4))
def test_equal_transitions_bridge_such_a_wave(wave):
    data = DATA.assign(c3=DATA["a2"].where(DATA["x"] > 0, DATA["b2"])).assign(**dict.fromkeys(FOUR_WAVES[wave], np.nan))
    model = LatentTreeModel.latent_transition(FOUR_WAVES, 2, same_transitions=True).fit(data)
    assert analysis.identification(model, data).identified


def test_a_blank_column_is_refused_unless_it_is_fixed():
    model = LatentTreeModel.latent_class(ITEMS, 2).fit(DATA)
    blank = DATA.assign(a=np.nan)
    with pytest.raises(ValueError, match="'a' has no answer in the rows used"):
        model.copy().fit(blank)
    assert n_parameters(model.fit(blank, TreeEM(fixed=["a"], seed=0))) == 7


@pytest.mark.parametrize("keywords", [{"group": "sex", "varying": ["a"]}, {"dependent": [("a", "b")]}], ids=str)
def test_fixed_nodes_need_no_answers(keywords):
    model = LatentTreeModel.latent_class([*ITEMS, "scale"], 2, **keywords).fit(DATA)
    assert n_parameters(model.fit(asked("a", "b"), TreeEM(fixed=[*ITEMS, "scale"], seed=0))) <= 2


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


def test_a_prior_stands_in_for_the_answers_of_a_blank_column():
    def fit(pseudo_counts):
        prior = DiscreteBayesianEstimator(prior_type="dirichlet", pseudo_counts=pseudo_counts)
        em = TreeEM(state_names={"d": [0, 1]}, m_step_estimator=prior, seed=0)
        return LatentTreeModel.latent_class(ITEMS, 2).fit(DATA.assign(d=np.nan), em)

    assert fit({"d": [[1, 1], [3, 3]]}).get_cpds("d").values[1] == pytest.approx([0.75, 0.75], abs=0.001)
    with pytest.raises(ValueError, match="'d' has no answer"):
        fit({"a": 1})
