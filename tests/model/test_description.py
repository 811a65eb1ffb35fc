import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pgm_hlc import HLCModel, LatentTreeSearch, analysis, log_likelihood
from pgm_hlc.core.schema import Schema

from .kinds import KINDS, draw, first_latent, fitted

DATA = draw()
RISING = np.array([[0.8, 0.15, 0.05], [0.1, 0.8, 0.1], [0.05, 0.15, 0.8]])
FALLING = RISING[::-1]


def scales(answers=(1, 2, 3)):
    """G has two reverse-keyed items of five, and H's items all fall as G rises. The states are shuffled."""
    shuffle, items = [1, 2, 0], {"G": [RISING] * 3 + [FALLING] * 2, "H": [FALLING] * 3}
    parents = {"G": None, "H": "G"} | {f"{latent}{n}": latent for latent in items for n in range(len(items[latent]))}
    schema = Schema.of_states(parents, dict.fromkeys(parents, answers) | dict.fromkeys(items, range(3)), set(items))
    tables = [[0.5, 0.3, 0.2], RISING[shuffle][:, shuffle], *(each[shuffle] for own in items.values() for each in own)]
    return HLCModel.from_tables(schema, np.concatenate(tables, axis=None))


def test_classes_follow_their_answers_and_their_parent():
    model = scales().order_classes()
    for node, table in {"G0": RISING, "G4": FALLING, "H": RISING, "H0": FALLING}.items():
        assert_allclose(model.get_cpds(node).values.T, table)


def test_answers_with_no_order_leave_the_classes_alone():
    model = scales(("red", "green", "blue"))
    assert model.order_classes().parameters().equals(model.parameters())


def test_a_learned_tree_is_ordered_by_ordered_categoricals_and_stays_so():
    scale = pd.CategoricalDtype(["never", "at times", "often"], ordered=True)
    data = scales(list(scale.categories)).simulate(1000, seed=0).filter(like="G").astype(str).astype(scale)
    model = LatentTreeSearch(effort=0.1, n_jobs=1).fit(data).model_
    for each in model, model.copy().fit(data):
        assert_allclose(each.get_cpds("G0").values.T, RISING, atol=0.08)
    assert "ordered" not in model.fit(data.astype(str)).nodes["G0"]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_ordered_and_described(kind):
    model = fitted(kind).reorder_classes([2, 0, 1], latent := first_latent(fitted(kind))).order_classes()
    assert log_likelihood(model, DATA) == pytest.approx(log_likelihood(fitted(kind), DATA))
    assert pd.crosstab(DATA["truth"], model.classify(DATA)[latent]).idxmax(axis=1).tolist() == [0, 1, 2]
    described = model.describe().loc[latent]
    assert_allclose(described["share"], analysis.class_sizes(model, latent=latent)["share"], atol=1e-9)
    assert ": low (mean" in described["traits"][0]
    assert ": middling (mean" in described["traits"][1]
    assert ": high (mean" in described["traits"][2]
    assert all(text in model.summary() for text in (*described["traits"], described["about"][0]))


def test_a_class_is_compared_with_the_others_in_the_questions_words():
    schema = Schema.of_states(
        {"H": None, "q": "H", "r": "H"}, {"H": range(3), "q": ["no", "yes"], "r": ["no", "yes"]}, {"H"}
    )
    model = HLCModel.from_tables(schema, np.array([0.5, 0.3, 0.2, 0.1, 0.9, 0.8, 0.2, 0.3, 0.7, *[0.5] * 6]))
    model.nodes["q"]["entry"] = {"wording": "Do you vote?"}
    # (0.3 * 0.2 + 0.2 * 0.7) / 0.5 = 0.4
    assert model.describe("H").iloc[0].tolist() == [
        pytest.approx(0.5),
        "Do you vote?; r",
        "Do you vote?: more often yes (90% against 40%)",
    ]
    with pytest.raises(ValueError, match="must name a latent"):
        model.describe("q")


def test_a_summary_has_means_deviations_bits_group_sizes_and_declarations():
    model = fitted("groups")
    rows = {line.split()[0]: line.split() for line in reversed(model.summary().splitlines()) if line}
    for name in "mean", "sd":
        assert_allclose(np.array(rows[name][1:], float), analysis.class_profiles(model).loc["height", name], atol=0.01)
    north = analysis.class_sizes(model, by_group=True).loc["north", "share"]
    assert rows["site"] == ["site", "=", "north", *(f"{share:.3f}" for share in north)]
    for text in str(model), model._repr_html_():
        assert f"height {analysis.edge_information(model)['Class', 'height']:.2f}" in text
        assert "Families: gaussian for height" in text
        assert "Group: site" in text
