"""The tree search over families that have no compiled half."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

from pgm_hlc import Gaussian, HLCModel, LatentTreeModel, LatentTreeSearch, log_likelihood, n_parameters, robinson_foulds
from pgm_hlc.families.family import Family
from pgm_hlc.families.features import FeatureFamily
from pgm_hlc.families.poisson import Poisson
from pgm_hlc.families.registry import FAMILIES
from pgm_hlc_adapters.cli import main

from .test_families import bic_score, simulate

pytestmark = pytest.mark.filterwarnings("ignore::pgm_hlc.UnreplicatedWarning")

HOW_TO = (Path(__file__).parents[2] / "docs/architecture.md").read_text("utf-8").split("## Adding a family")[1]
SOURCE = re.search(r"```python\n(.*?)```", HOW_TO, re.DOTALL)[1]
exec(SOURCE, how_to := {"__name__": __name__})
Exponential = how_to["Exponential"]
TRUTH = HLCModel([("A", "B"), *((name[0].upper(), name) for name in ["a0", "a1", "a2", "b0", "b1", "b2"])])


def draw_waits(n_rows, gaps=0.0):
    rng = np.random.default_rng(0)
    first = rng.random(n_rows) < 0.5
    slow = {"a": first, "b": first ^ (rng.random(n_rows) < 0.25)}
    waits = {f"{name}{n}": 10.0**n * rng.exponential(np.where(slow[name], 12, 1)) for name in slow for n in range(3)}
    return pd.DataFrame(waits).mask(rng.random((n_rows, 6)) < gaps)


@pytest.fixture
def register(monkeypatch):
    def add(kind):
        monkeypatch.setitem(FAMILIES, kind.name, kind)
        return kind.name

    return add


def learn(data, families, **settings):
    return LatentTreeSearch(families=families, n_jobs=1, **{"effort": 1e-6} | settings).fit(data)


def test_the_how_tos_family_finds_a_known_tree(register):
    data = draw_waits(600, gaps=0.1)
    search = learn(data, register(Exponential))
    assert robinson_foulds(search.model_, TRUTH) == 0
    assert list(search.model_.latent_card.values()) == [2, 2]
    assert n_parameters(search.model_) == 3 + 6 * 2
    assert search.score_ == pytest.approx(bic_score(LatentTreeModel(TRUTH, families="exponential").fit(data), data))
    assert search.trace_["score"].iloc[-1] == pytest.approx(search.score_, abs=0.5)


def test_its_likelihood_is_that_of_the_densities(register):
    data = draw_waits(300)[["a0", "a1", "a2"]]
    search = learn(data, register(Exponential))
    estimates = {node: rows["estimate"].to_numpy() for node, rows in search.model_.parameters().groupby("node")}
    logs = sum(stats.expon.logpdf(data[[name]], scale=estimates[name]) for name in data) + np.log(estimates["H1"])
    assert search.log_likelihood_ == pytest.approx(logsumexp(logs, axis=1).sum())


def test_it_is_learned_from_a_plugin(tmp_path, monkeypatch, register):
    monkeypatch.chdir(tmp_path)
    Path("waiting.py").write_text(SOURCE + '\nFAMILIES["exponential"] = Exponential\n', "utf-8")
    draw_waits(400).to_csv("t.csv", index=False)
    arguments = "learn t.csv --plugin waiting.py --family exponential --effort 1e-6 --out m.json"
    assert not main(arguments.split())
    register(Exponential)
    assert robinson_foulds(LatentTreeModel.load("m.json"), TRUTH) == 0


def test_it_has_starts_and_held_out_rows(register):
    data = draw_waits(400, gaps=0.1)
    best = LatentTreeModel(TRUTH, families=register(Exponential)).fit(data)
    assert learn(data, "exponential", start=best).score_ == pytest.approx(bic_score(best, data))
    assert learn(data, "exponential", start=TRUTH).score_ == pytest.approx(bic_score(best, data))
    predictive = learn(data, "exponential", criterion="holdout", max_states=3)
    assert predictive.log_likelihood_ == pytest.approx(log_likelihood(best, data), abs=10)


@dataclass(frozen=True)
class OwnNormal(Gaussian):
    name = "own normal"


@dataclass(frozen=True)
class SlowCounts(Poisson):
    """Its step goes only half of the way."""

    name = "slow counts"

    def step(self, coefficients, statistics):
        step = super().step(coefficients, statistics)
        return step._replace(target=(coefficients + step.target) / 2)


@pytest.mark.parametrize(
    ("own", "compiled", "columns"),
    [
        (OwnNormal(), Gaussian(), ["x1", "y1"]),
        (OwnNormal(equal_variances=True), Gaussian(equal_variances=True), ["x1", "y1"]),
        (SlowCounts(), Poisson(), ["n1"]),
    ],
    ids=["normal", "shared variance", "partial step"],
)
def test_the_step_in_python_agrees_with_the_compiled_one(register, own, compiled, columns):
    register(type(own))
    data = simulate(400)[["x1", "y1", "n1", "o1", "c1"]].assign(y1=lambda frame: frame["y1"].mask(frame.index % 5 == 0))
    others = {"x1": "gaussian", "y1": Gaussian(equal_variances=True), "n1": "poisson", "o1": "ordinal"}
    start = HLCModel.latent_class(data.columns, 2)  # It takes a move, so the trace has the search's own score.
    found, expected = (learn(data, others | dict.fromkeys(columns, kind), start=start) for kind in (own, compiled))
    assert found.score_ == pytest.approx(expected.score_, abs=0.01)
    assert found.trace_["score"].iloc[-1] == pytest.approx(found.score_, abs=0.5)


def test_no_class_of_an_own_family_collapses_onto_ties(register):
    data = simulate(300)[["x1", "n1", "c1"]].assign(x1=lambda frame: (frame["x1"] / 2).clip(lower=1))
    model = learn(data, {"x1": register(OwnNormal), "n1": "poisson"}).model_
    assert model.parameters().query("kind == 'variance'")["estimate"].min() > 0.01


def test_no_class_of_waits_shrinks_onto_zeros(register):
    data = draw_waits(300)[["a0", "a1", "a2"]].assign(a0=lambda frame: frame["a0"].round())
    means = learn(data, register(Exponential)).model_.get_cpds("a0").to_dataframe()["estimate"]
    assert means.tolist() == pytest.approx([1, 12], rel=0.25)


def test_a_family_that_the_search_cannot_take_is_refused_by_name(register):
    unsearchable = type("Odd", (Exponential,), {"name": "odd", "search_features": Family.search_features})
    with pytest.raises(ValueError, match="cannot take the odd family of 'a0'"):
        learn(draw_waits(50), register(unsearchable))


def test_a_family_that_lacks_members_names_them(register):
    members = {name: member for name, member in vars(Exponential).items() if name[0] != "_"}
    for name in "n_features", "step", "cdf":
        del members[name]
    with pytest.raises(ValueError, match="Partial lacks n_features, cdf, step"):
        learn(draw_waits(50), register(type("Partial", (FeatureFamily,), members)))
    with pytest.raises(ValueError, match="n_features = 3, but gives 2"):
        learn(draw_waits(50), register(type("Miscounted", (Exponential,), {"n_features": 3})))
