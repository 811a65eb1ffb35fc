"""A fit's population: its averages over covariates and clusters, against enumeration."""

import json
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import entr, expit

from pgm_hlc import GlobalSearchEM, LatentTreeModel, analysis
from pgm_hlc.analysis.results import Results
from pgm_hlc.analysis.shares import tabulate_shares
from pgm_hlc.core.pgmpy_io import read_fit
from pgm_hlc.core.population import PopulationView
from pgm_hlc.inference import margins

QUICK = {"effort": 0.05, "n_jobs": 1}
WAVES = [["a1", "b1"], ["a2", "b2"], ["a3", "b3"]]
LATENTS = ["Class1", "Class2", "Class3"]
NODES = [*LATENTS, *(column for wave in WAVES for column in wave)]
ITEMS = list("abcd")


def fit(model, data):
    return model.fit(data, GlobalSearchEM(seed=0, **QUICK))


@cache
def panel():
    """The covariate drives every wave, so distant waves share far more than the chain passes on."""
    rng, n = np.random.default_rng(0), 1500
    data = pd.DataFrame({"x": rng.choice([-1.5, 0, 0.5, 2], n), "g": rng.choice(["p", "q"], n)})
    is_high = np.zeros(n, dtype=bool)
    for a, b in WAVES:
        is_high = rng.random(n) < expit(1.3 * data["x"] + is_high - 0.8 * (data["g"] == "q") - 0.5)
        data[a] = (rng.random(n) < expit(4 * is_high - 2 + 0.5 * data["x"])) * 1
        data[b] = (rng.random(n) < expit(5 * is_high - 2.5)) * 1
    return data


def fit_chain():
    keywords = {"covariates": dict.fromkeys(LATENTS, "x"), "direct_effects": {a: "x" for a, _ in WAVES}}
    return fit(LatentTreeModel.latent_transition(WAVES, 2, group="g", same_transitions=True, **keywords), panel())


chain = cache(fit_chain)


def enumerate_population(model, data):
    """The joint distribution of `NODES`: the mean over the rows of the plain network that each row follows."""
    joint = 0
    for (x, g), share in data.value_counts(["x", "g"], normalize=True).items():
        cpds = model.to_network({"x": x, "g": g}).cpds
        factors = [each for cpd in cpds for each in (cpd.values, [NODES.index(node) for node in cpd.variables])]
        joint = joint + share * np.einsum(*factors, range(len(NODES)))
    return joint


def margin(joint, *nodes):
    return np.einsum(joint, range(len(NODES)), [NODES.index(node) for node in nodes])


def check_profiles(model, joint, **keywords):
    for latent in LATENTS:
        others = [node for node in NODES if node != latent]
        expected = np.vstack([margin(joint, node, latent) for node in others]) / margin(joint, latent)
        assert_allclose(analysis.class_profiles(model, latent=latent, columns=others, **keywords), expected, atol=1e-9)


@pytest.mark.parametrize("most_cells", [4096, 8], ids=["the whole core", "pairs"])
def test_distant_nodes_keep_what_they_share_through_covariates(most_cells, monkeypatch, tmp_path):
    monkeypatch.setattr(margins, "MOST_JOINT_CELLS", most_cells)
    model = chain() if most_cells == 4096 else fit_chain()
    model.save(tmp_path / "model.json")
    for each in model, LatentTreeModel.load(tmp_path / "model.json"), model.reorder_classes([1, 0], "Class2"):
        check_profiles(each, enumerate_population(each, panel()))
    check_profiles(model, enumerate_population(model, panel().query("g == 'q'")), group="q")


def test_information_and_draws_are_those_of_the_mixture():
    model, joint = chain(), enumerate_population(chain(), panel())

    def bits(latent, *columns):
        entropies = [entr(margin(joint, *nodes)).sum() for nodes in ([latent], columns, [latent, *columns])]
        return (entropies[0] + entropies[1] - entropies[2]) / np.log(2)

    curve = analysis.information_curve(model, latent="Class1")
    assert_allclose(curve["pairwise"], [bits("Class1", column) for column in curve.index], atol=1e-9)
    assert_allclose(curve["cumulative"], [bits("Class1", *curve.index[:n]) for n in range(1, 7)], atol=1e-9)
    edges = analysis.edge_information(model)
    assert_allclose(edges, [bits(*edge) for edge in edges.index], atol=1e-9)

    population = PopulationView.of(model)
    states, _ = population.draw(40_000, np.random.default_rng(0))
    first, last = (states[population.schema.number[name]] for name in ("a1", "a3"))
    assert_allclose(np.bincount(2 * first + last) / 40_000, margin(joint, "a1", "a3").ravel(), atol=0.01)


def test_tied_transitions_have_their_own_average_in_each_wave():
    model, joint = chain(), enumerate_population(chain(), panel().query("g == 'p'"))
    expected = [margin(joint, *step) / margin(joint, step[0])[:, None] for step in (LATENTS[:2], LATENTS[1:])]
    for table in analysis.transitions(model), analysis.transitions(model, panel()):
        assert_allclose(table.query("group == 'p'")["estimate"], np.ravel(expected), atol=1e-9)


def test_the_view_at_other_parameters_is_the_view_of_that_fit():
    results = Results(chain(), panel())
    view_at = PopulationView(results.fit).average(results.rows.observations, results.rows.weights)
    swapped = PopulationView(read_fit(chain().reorder_classes([1, 0], "Class1")))
    batch = view_at(np.array([results.theta, swapped.fit.theta]))
    for node in range(len(NODES)):
        assert_allclose(batch.table(node), [PopulationView(results.fit).table(node), swapped.table(node)], atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shares": [[0.5, 0.6], [0.5, 0.5]]}, "sum to 1"),
        ({"shares": [[0.5, 0.5]]}, "each group"),
        ({"nodes": ["Nobody"]}, "nodes of the model"),
        ({"nodes": ["b1"]}, "each node that covariates act on"),
    ],
)
def test_a_damaged_margin_is_refused(change, message, tmp_path):
    chain().save(path := tmp_path / "model.json")
    record = json.loads(path.read_text())
    record["margins"][0].update(change)
    path.write_text(json.dumps(record))
    with pytest.raises(ValueError, match=message):
        LatentTreeModel.load(path)


@cache
def schools():
    """Most pupils are high, and so are 15 large schools. The 45 small ones are low."""
    rng = np.random.default_rng(0)
    school = np.repeat(np.arange(60), [80] * 15 + [8] * 45)
    is_high = rng.random(len(school)) < np.where(school < 15, 0.85, 0.1)
    answers = rng.random((len(school), 4)) < np.where(is_high, 0.92, 0.08)[:, None]
    return pd.DataFrame(answers * 1, columns=ITEMS).assign(
        school=school, is_high=is_high, x=rng.normal(size=len(school))
    )


@cache
def nested(covariates=None):
    keywords = {"nested_in": "school", "upper_classes": 2, "covariates": covariates}
    return fit(LatentTreeModel.latent_class(ITEMS, 2, **keywords), schools())


@pytest.mark.parametrize("covariates", [None, "x"])
def test_multilevel_sizes_count_rows_unless_clusters_are_asked_for(covariates, tmp_path):
    nested(covariates).save(tmp_path / "model.json")
    model, data = LatentTreeModel.load(tmp_path / "model.json"), schools()
    for latent, unit, counted, first in [
        ("Class", None, "rows", data["is_high"].mean()),  # The class with most rows is first.
        ("Class", "clusters", "clusters", data.groupby("school")["is_high"].mean().mean()),
        ("Upper", None, "clusters", 45 / 60),
        ("Upper", "rows", "rows", 45 * 8 / len(data)),
    ]:
        sizes = analysis.class_sizes(model, data, latent=latent, unit=unit)
        assert sizes.columns.name == f"of {counted}"
        assert sizes["share"].iloc[0] == pytest.approx(first, abs=0.015)
        assert sizes["expected"].iloc[0] / (60 if counted == "clusters" else len(data)) == pytest.approx(
            first, abs=0.015
        )
    assert_allclose(model.describe()["share"].iloc[[0, 2]], [0.75, data["is_high"].mean()], atol=0.015)
    assert "(75%, 25% of clusters)" in model.summary()
    assert "class sizes as shares of rows" in model.summary()


def test_a_unit_is_honoured_or_refused():
    with pytest.raises(ValueError, match="no clusters"):
        analysis.class_sizes(chain(), latent="Class1", unit="clusters")
    with pytest.raises(ValueError, match="unit must be one of"):
        analysis.class_sizes(nested(), latent="Class", unit="people")


def test_the_interval_of_a_share_of_rows_allows_for_the_draw_of_the_clusters():
    """With clear classes of 80 and of 8 rows, the share is a ratio in one binomial proportion of 60 clusters."""
    results = Results(nested(), schools())
    row = tabulate_shares(results, results.choose_method(), 0.95).query("latent == 'Class'").iloc[0]
    slope = (0.85 - 0.1) * 80 * 8 / (0.25 * 80 + 0.75 * 8) ** 2
    assert (row["upper"] - row["lower"]) / 4 == pytest.approx(slope * np.sqrt(0.25 * 0.75 / 60), rel=0.15)


def test_unequal_clusters_leave_no_residual():
    assert analysis.bivariate_residuals(nested(), schools())["chi2"].max() < 10


def test_predict_maximises_over_a_whole_cluster():
    model = nested("x")
    table = model.parameters().query("node == 'Upper'")["estimate"].to_numpy()
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(rng.integers(2, size=(600, 4)), columns=ITEMS).mask(rng.random((600, 4)) < 0.6)
    rows = rows.assign(school=np.arange(600) // 3, x=rng.choice([-1.0, 1.0], 600))
    networks = {x: model.to_network({"x": x}) for x in (-1.0, 1.0)}

    def best_given(upper, row):
        network = networks[row["x"]]
        joint = network.get_cpds("Class").values[:, upper]
        for item in ITEMS:
            answers = network.get_cpds(item).values
            joint = joint * (answers.max(axis=0) if np.isnan(row[item]) else answers[int(row[item])])
        return joint

    best = np.array([best_given(upper, row) for (_, row), upper in product(rows.iterrows(), range(2))])
    best = best.reshape(200, 3, 2, 2)  # (cluster, row, upper class, class)
    uppers = (table * best.max(axis=3).prod(axis=1)).argmax(axis=1)
    predicted = model.predict(rows)
    assert predicted["Upper"].tolist() == uppers.repeat(3).tolist()
    assert predicted["Class"].tolist() == best[np.arange(200), :, uppers].argmax(axis=2).ravel().tolist()
    singly = model.predict_probability(rows)["Upper_1"] > 0.5
    assert (singly != predicted["Upper"]).any()
