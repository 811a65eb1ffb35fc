"""A fit refuses parameters that no answer bears on."""

import pandas as pd
import pytest

from pgm_hlc import LatentTreeModel, TreeEM, log_likelihood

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
