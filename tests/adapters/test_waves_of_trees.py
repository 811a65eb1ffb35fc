"""Waves that are declared on a tree whose edges were not made for them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pgm_hlc import LatentTreeModel, Sample, SpecificationWarning, TreeEM, analysis, log_likelihood
from pgm_hlc.core.questions import pair_by_name
from pgm_hlc_adapters import LatentTreeClustering
from pgm_hlc_adapters.report import Report, methods_paragraph

WAVES = ["A", "B", "C"]
COLUMNS = {wave: [f"{question}_{wave}" for question in "uvw"] for wave in WAVES}
LEAVES = [(wave, name) for wave, names in COLUMNS.items() for name in names]
FORWARD = [("A", "B"), ("B", "C")]
CENTRED = [("B", "A"), ("B", "C")]
BACKWARD = [("C", "B"), ("B", "A")]
NO_CHAINS = [[("A", "B"), ("A", "C")], [("Top", wave) for wave in WAVES]]

pytestmark = pytest.mark.filterwarnings("ignore::pgm_hlc.UnreplicatedWarning")


def panel(n_rows=600):
    """People start more often than they stop, so a transition table differs from its reverse."""
    rng = np.random.default_rng(0)
    school = np.arange(n_rows) % 30
    has_started = rng.random(n_rows) < np.where(school % 2, 0.4, 0.1)
    columns = {}
    for names in COLUMNS.values():
        columns |= {name: rng.binomial(1, 0.1 + 0.8 * has_started) for name in names}
        has_started = rng.random(n_rows) < np.where(has_started, 0.9, 0.3)
    return pd.DataFrame(columns).assign(x=rng.normal(size=n_rows).round(2), school=school)


DATA = panel()


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("t.csv", index=False)


@pytest.mark.parametrize("links", [CENTRED, BACKWARD])
@pytest.mark.parametrize("keywords", [{}, {"covariates": "x"}, {"tied": [("B", "C")]}, {"nested_in": "school"}])
def test_the_edges_of_a_chain_lead_forward(links, keywords):
    found = LatentTreeModel(LatentTreeModel(links + LEAVES), waves=iter(WAVES), **keywords)
    assert found == LatentTreeModel(LatentTreeModel(FORWARD + LEAVES), waves=WAVES, **keywords)


def test_a_latent_above_the_chain_then_hangs_from_it():
    others = [("Top", "p"), ("Top", "q")]
    model = LatentTreeModel([("Top", "B"), *others, *CENTRED, *LEAVES], waves=WAVES)
    assert set(model.edges) == {("B", "Top"), *others, *FORWARD, *LEAVES}


def test_named_classes_keep_their_answers_and_move_forward():
    tree = LatentTreeModel(CENTRED + LEAVES).fit(DATA)
    for wave, (first, *_) in COLUMNS.items():
        yes = tree.get_cpds(first).values[1].argmax()
        tree = tree.rename_classes({yes: "yes", 1 - yes: "no"}, wave).reorder_classes(["no", "yes"], wave)
    chain = LatentTreeModel(tree, waves=WAVES).fit(DATA)
    assert log_likelihood(chain, DATA) == pytest.approx(log_likelihood(tree, DATA))
    steps = analysis.transitions(chain).query("to_class == 'yes'")
    assert steps["from_wave"].tolist() == list("AABB")
    assert steps["estimate"].tolist() == pytest.approx([0.3, 0.9, 0.3, 0.9], abs=0.07)


def test_a_file_with_backward_edges_opens_as_it_was_saved():
    tree = LatentTreeModel(CENTRED + LEAVES).fit(DATA)
    tree.save("m.json")
    path = Path("m.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"declarations": {"waves": WAVES}}))
    model = LatentTreeModel.load(path).copy().rename_latents({"C": "Last"})
    assert log_likelihood(model, DATA) == log_likelihood(tree, DATA)
    with pytest.raises(ValueError, match="an edge from each wave to the next"):
        analysis.transitions(model)


def yes_classes(model):
    """The place of the class that says yes, in each wave."""
    return [model.get_cpds(f"w_{wave}").values[1].argmax() for wave in WAVES]


def tree_with_yes_at(places):
    tree = LatentTreeModel(CENTRED + LEAVES).fit(DATA)
    for wave, found in zip(WAVES, yes_classes(tree), strict=True):
        if wave in places:
            tree = tree.reorder_classes([0, 1] if found == places[wave] else [1, 0], wave)
    return tree


@pytest.mark.parametrize("keywords", [{}, {"group": "half", "varying": [name for _, name in LEAVES]}])
@pytest.mark.parametrize(
    ("places", "expected"), [({"A": 1, "B": 0, "C": 1}, 1), ({"A": 0}, 0), ({"B": 0}, 0), ({"B": 1}, 1), ({"C": 1}, 1)]
)
def test_new_waves_are_numbered_like_the_first_with_an_order(places, expected, keywords):
    model = LatentTreeModel(tree_with_yes_at(places), waves=WAVES, **keywords).fit(DATA.assign(half=DATA["x"] > 0))
    for wave, names in COLUMNS.items():
        for group in [True, False] if keywords else [None]:
            profiles = analysis.class_profiles(model, latent=wave, group=group)
            assert profiles.loc[names[0], 1].to_numpy().argmax() == expected


@pytest.mark.parametrize("named", WAVES)
def test_new_waves_are_numbered_like_one_with_names(named):
    places = dict.fromkeys(WAVES, 0) | {named: 1}
    tree = tree_with_yes_at(places).rename_classes(["no", "yes"], named)
    assert yes_classes(LatentTreeModel(tree, waves=WAVES).fit(DATA)) == [1, 1, 1]


def test_an_order_that_was_chosen_for_waves_survives_a_refit(run):
    tree = tree_with_yes_at({"A": 1}).rename_classes(["no", "yes"], "A")
    LatentTreeModel(tree, waves=WAVES).fit(DATA).reorder_classes([1, 0], "B").save("m.json")
    run("fit t.csv --tree m.json --effort 0.1 --out n.json")
    assert yes_classes(LatentTreeModel.load("n.json")) == [1, 0, 0]


@pytest.mark.parametrize("absent", [["u_B"], ["u_A"], ["u_B", "u_C"]])
def test_a_wave_that_lacks_a_question_is_compared_on_the_others(absent):
    rows = DATA.assign(**{f"v_{wave}": 1 - DATA[f"v_{wave}"] for wave in WAVES})
    edges = FORWARD + [edge for edge in LEAVES if edge[1] not in absent]
    assert len(set(yes_classes(LatentTreeModel(edges, waves=WAVES).fit(rows)))) == 1


@pytest.mark.parametrize(
    ("wave", "first", "expected"),
    [
        ("q2_2 q3_2", "q1_1 q2_1 q3_1", {"q2_1": "q2_2", "q3_1": "q3_2"}),
        ("t2_b t2_c t2_d", "t1_a t1_b t1_c", {"t1_b": "t2_b", "t1_c": "t2_c"}),
        ("vb ub", "ua va", {"ua": "ub", "va": "vb"}),
        ("b_Q3 b_Q4 b_Q5", "a_Q1 a_Q2 a_Q3", {"a_Q3": "b_Q3"}),
        ("gym_use_2 pub_use_2", "age_1 gym_use_1 pub_use_1", {"gym_use_1": "gym_use_2", "pub_use_1": "pub_use_2"}),
        ("agePost dietPost drugPost", "dietPre drugPre", {"dietPre": "dietPost", "drugPre": "drugPost"}),
        ("diet_2", "age_1 diet_1", {"diet_1": "diet_2"}),
        ("v21 v22 v23 v24", "v13 v14 v15 v16", {}),
    ],
)
def test_names_pair_only_the_questions_that_they_show(wave, first, expected):
    assert pair_by_name(wave.split(), first.split()) == expected


def test_waves_with_other_questions_are_not_tied_by_place():
    waves = [["u_A", "v_A"], ["v_B", "w_B"]]
    with pytest.raises(ValueError, match="share only 'v_A'"):
        LatentTreeModel.latent_transition(waves, 2)


@pytest.mark.parametrize("later", [["p", "q", "r"], ["p", "q"]])
def test_questions_that_no_name_pairs_do_not_swap_the_classes_in_silence(later):
    rows = DATA.assign(p=1 - DATA["u_B"], q=1 - DATA["v_B"], r=1 - DATA["w_B"])
    model = LatentTreeModel([("A", "B"), *LEAVES[:3], *(("B", name) for name in later)], waves=["A", "B"])
    if len(later) == 3:
        with pytest.warns(SpecificationWarning, match="Few rows keep their class"):
            model.fit(rows)
    else:
        assert staying(model.fit(rows)) > 0.5


def staying(model):
    return analysis.transitions(model).query("from_class == to_class")["estimate"].min()


def test_a_shared_question_is_not_outvoted_by_others_at_the_same_places():
    rows = DATA.assign(p_B=1 - DATA["v_B"], q_B=1 - DATA["w_B"])
    edges = [("A", "B"), *LEAVES[:4], ("B", "p_B"), ("B", "q_B")]
    model = LatentTreeModel(edges, waves=["A", "B"]).fit(rows)
    assert staying(model) > 0.5
    with pytest.warns(SpecificationWarning) as caught:
        analysis.invariance(model, rows)
    assert "'p_B', 'q_B' are like none" in str(caught[0].message)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_wave_follows_a_later_one_with_other_questions(order):
    rows = DATA.assign(p=DATA["u_B"], q=DATA["v_B"])
    tree = LatentTreeModel([("A", "B"), *LEAVES[:3], ("B", "p"), ("B", "q")]).fit(rows).reorder_classes(order, "B")
    assert staying(LatentTreeModel(tree, waves=["A", "B"]).fit(rows)) > 0.5


@pytest.mark.filterwarnings("ignore::pgm_hlc.SpecificationWarning")
@pytest.mark.parametrize("links", [FORWARD, NO_CHAINS[1]])
def test_waves_are_compared_through_the_latents_below_them(links):
    below = [edge for wave in WAVES for edge in [(wave, f"Mood{wave}"), *((f"Mood{wave}", n) for n in COLUMNS[wave])]]
    found = []
    for seed in range(3):
        model = LatentTreeModel(links + below, waves=WAVES).fit(DATA, TreeEM(seed=seed))
        profiles = (analysis.class_profiles(model, latent=wave, columns=[f"u_{wave}"]) for wave in WAVES)
        found.append({each.to_numpy()[1].argmax() for each in profiles})
    assert list(map(len, found)) == [1, 1, 1]


def test_a_saved_tree_shares_its_steps_forward(run):
    LatentTreeModel(CENTRED + LEAVES).fit(DATA).save("m.json")
    run("fit t.csv --tree m.json --wave A --wave B --wave C --same-transitions --effort 0.1 --out n.json")
    assert LatentTreeModel.load("n.json") == LatentTreeModel(FORWARD + LEAVES, waves=WAVES, tied=[("B", "C")])
    assert "Transition probabilities were held equal across the steps into B and C." in methods_paragraph(
        LatentTreeModel.load("n.json")
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("links", NO_CHAINS)
def test_waves_that_are_no_chain_have_no_transitions(run, links):
    model = LatentTreeModel(links + LEAVES, waves=WAVES).fit(DATA)
    with pytest.raises(ValueError, match="an edge from each wave to the next"):
        analysis.transitions(model)
    assert "transition" not in methods_paragraph(model)
    tables = Report(model, DATA, cardinalities=None, intervals=False).tables()
    assert "Transitions" not in tables
    assert {"B", "C"} <= set(tables["Profiles"]["Variable"])
    model.save("m.json")
    assert "an edge from each wave to the next" in run("fit t.csv --tree m.json --same-transitions", 1).err


def test_siblings_take_wildcards(run):
    run("learn t.csv --columns *_? --siblings u_* --effort 0.05 --out m.json")
    tree = LatentTreeModel.load("m.json")
    assert len({parent for parent, child in tree.edges if child.startswith("u_")}) == 1


def test_clusters_are_classified_with_counts_from_a_column_of_the_fit():
    rows = DATA[[*COLUMNS["A"], "school"]].assign(copies=1 + np.arange(len(DATA)) % 3)
    tree = LatentTreeModel.latent_class(COLUMNS["A"], 2, nested_in="school", upper_classes=2)
    clustering = LatentTreeClustering(tree=tree, effort=0.1, random_state=0)
    expected = clustering.fit_transform(rows, sample_weight=rows["copies"].to_numpy())
    np.testing.assert_allclose(clustering.transform(Sample(rows, "copies", "frequency")), expected)
