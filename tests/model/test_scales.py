"""An ordinal column's steps stay with a model, wherever it goes."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

from pgm_hlc import LatentTreeModel, TreeEM, log_likelihood
from pgm_hlc.core.population import PopulationView

POINTS = [2, 3, 8]
ITEMS = list("abcd")
KEYWORDS = {
    "tables": {},
    "tied": {"tied": [("a", "b")]},
    "dependent": {"dependent": [("a", "b")]},
    "direct effects": {"direct_effects": {"a": "age"}},
}


def draw(points=POINTS, n_rows=300):
    rng = np.random.default_rng(0)
    is_high = rng.random(n_rows) < 0.4
    answers = {name: np.array(points)[rng.binomial(len(points) - 1, np.where(is_high, 0.7, 0.25))] for name in ITEMS}
    return pd.DataFrame(answers).assign(age=rng.normal(size=n_rows), site=rng.integers(2, size=n_rows))


def em(**settings):
    return TreeEM(seed=0, tol=0.01, **settings)


def fit_to_scale(**keywords):
    rows = draw()
    on_scale = rows.assign(**{name: pd.Categorical(rows[name], range(11), ordered=True) for name in ITEMS})
    return LatentTreeModel.latent_class(ITEMS, 2, families="ordinal", **keywords).fit(on_scale, em())


def assert_steps(model, steps=(1, 5)):
    """Between two classes, the log odds ratio of neighbouring answers is the effect times their step."""
    table = model.parameters().query("kind == 'probability'")
    node = ("a", "b") if model.declarations.dependent else "a"
    logs = np.log(table["estimate"][[each == node for each in table["node"]]].to_numpy(float))
    first, second = logs.reshape(2, len(steps) + 1, -1)[..., 0]
    ratios = np.diff(second - first)
    assert ratios / ratios[0] == pytest.approx(steps, rel=1e-6)
    assert "effect" in set(model.parameters().query("node == 'c'")["kind"])


@pytest.mark.parametrize("keywords", KEYWORDS.values(), ids=KEYWORDS)
def test_the_steps_survive_copies_files_and_refits(keywords, tmp_path):
    model = fit_to_scale(**keywords)
    rows = draw()
    model.save(tmp_path / "model.json")
    copies = [
        model.copy(),
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
        LatentTreeModel.from_network(model),
        LatentTreeModel.load(tmp_path / "model.json"),
        model.rename_classes(["low", "high"]).reorder_classes(["high", "low"]),
        model.rename_latents({"Class": "Mood"}),
    ]
    for other in copies:
        assert log_likelihood(other, rows) == pytest.approx(log_likelihood(model, rows))
        assert_steps(other)
        assert_steps(other.fit(rows, em()))
    assert_steps(LatentTreeModel(LatentTreeModel(model), covariates="site").fit(rows, em()))
    assert_steps(model.copy().fit(rows, em(state_names=dict.fromkeys(ITEMS, POINTS))))
    fresh = LatentTreeModel.latent_class(ITEMS, 2, families="ordinal", **keywords)
    assert_steps(fresh.fit(rows, em(init_cpds={cpd.variable: cpd for cpd in model.cpds})))


def test_a_new_answer_finds_its_place_on_the_scale():
    assert_steps(fit_to_scale().fit(draw([2, 3, 5, 8]), em()), steps=(1, 2, 3))


def test_a_summary_scores_worded_answers_by_their_places():
    rows = draw()
    worded = pd.DataFrame({name: pd.Categorical.from_codes(rows[name], list("ABCDEFGHIJ"), True) for name in ITEMS})
    view = PopulationView.of(LatentTreeModel.latent_class(ITEMS, 2, families="ordinal").fit(worded, em()))
    assert view.scores(view.names.index("a")).tolist() == [point + 1 for point in POINTS]


@pytest.mark.parametrize(("before", "after"), [(str, int), (int, str), ("{:02}".format, int)])
def test_a_refit_keeps_scales_and_categories_that_a_file_has_respelled(before, after):
    rng = np.random.default_rng(0)
    classes = rng.integers(2, size=400)
    codes = pd.DataFrame({name: rng.binomial(2, 0.2 + 0.6 * classes) for name in "abcg"})
    codes["a"] = codes["a"].map({0: 5, 1: 4, 2: 1})
    first = codes.assign(
        a=pd.Categorical(codes["a"].map(before), list(map(before, [5, 4, 3, 2, 1])), ordered=True),
        g=pd.Categorical(codes["g"].map(before), list(map(before, [2, 0, 1]))),
    )
    model = LatentTreeModel.latent_class(list("abc"), 2, families="ordinal", covariates="g").fit(first)
    again = codes.assign(a=codes["a"].map(after), g=codes["g"].map(after))
    refit = model.copy().fit(again)
    assert refit.states["a"] == list(map(after, [5, 4, 1]))
    assert refit.parameters()["term"].dropna().tolist() == ["g[0]", "g[1]"]
    assert log_likelihood(refit, again) == pytest.approx(log_likelihood(model, first), abs=1e-2)
