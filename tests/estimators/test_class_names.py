"""Names stay with their profiles where ties or waves make several latents share their classes."""

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import TabularCPD

from pgm_hlc import GlobalSearchEM, LatentTreeModel, SpecificationWarning, TreeEM, analysis

WAVES = [[f"{question}{wave}" for question in "abcd"] for wave in (1, 2)]
LATENTS = ["Class1", "Class2"]
TIES = list(zip(*WAVES, strict=True))


def panel(n_rows=800):
    """Most rows are low in the first wave and high in the second, so the sizes number the waves in opposite ways."""
    rng = np.random.default_rng(0)
    first = rng.random(n_rows) < 0.35
    second = rng.random(n_rows) < np.where(first, 0.9, 0.45)
    classes = zip(WAVES, (first, second), strict=True)
    return pd.DataFrame({name: rng.binomial(1, 0.15 + 0.7 * is_high) for wave, is_high in classes for name in wave})


DATA = panel()


def high_classes(model):
    """Return the class of each wave that mostly answers 1."""
    return [
        analysis.class_profiles(model, latent=latent, columns=wave[:1]).iloc[1].idxmax()
        for latent, wave in zip(LATENTS, WAVES, strict=True)
    ]


def tree_with(**names):
    edges = [(latent, name) for latent, wave in zip(LATENTS, WAVES, strict=True) for name in wave]
    model = LatentTreeModel([tuple(LATENTS), *edges]).fit(DATA)
    assert high_classes(model) == [1, 0]
    for latent, own in names.items():
        model = model.rename_classes(own, latent)
    return model


@pytest.mark.parametrize("keywords", [{"tied": TIES}, {"tied": TIES[:1]}, {"waves": LATENTS}])
def test_latents_with_the_same_names_in_opposite_orders_keep_them(keywords):
    model = LatentTreeModel(tree_with(Class1=["low", "high"], Class2=["high", "low"]), **keywords).fit(DATA)
    assert high_classes(model) == ["high", "high"]
    assert high_classes(model.rename_classes({"high": "up"})) == ["up", "up"]


@pytest.mark.parametrize("names", [{"Class1": ["low", "high"]}, {"Class2": ["high", "low"]}])
def test_the_names_of_one_latent_reach_the_other(names):
    tree = tree_with(**names)
    assert high_classes(LatentTreeModel(tree, tied=TIES).fit(DATA)) == ["high", "high"]
    waves = LatentTreeModel(tree, waves=LATENTS).fit(DATA)
    assert set(high_classes(waves.rename_classes({"high": "up"}, *names))) - {0, 1} == {"up"}


def test_an_untied_wave_is_numbered_like_a_later_one_whose_tables_are_fixed():
    later = LatentTreeModel.latent_class(WAVES[1], 2, name="Class2").fit(DATA)
    em = TreeEM(init_cpds={name: later.get_cpds(name) for name in WAVES[1]}, fixed=WAVES[1])
    model = LatentTreeModel.latent_transition(WAVES, 2, same_items=False).fit(DATA, GlobalSearchEM(em))
    assert high_classes(model) == [0, 0]


def test_latents_with_different_names_share_the_first_if_tied_and_else_keep_their_own():
    tree = tree_with(Class1=["low", "high"], Class2=["rich", "poor"])
    with pytest.warns(SpecificationWarning, match="'Class2' lose their names"):
        assert high_classes(LatentTreeModel(tree, tied=TIES).fit(DATA)) == ["high", "high"]
    waves = LatentTreeModel(tree, waves=LATENTS).fit(DATA)
    assert high_classes(waves.rename_classes(["down", "up"], "Class1")) == ["up", "rich"]


def test_ties_between_classes_whose_names_mean_the_opposite_are_warned_of():
    tree = tree_with(Class1=["large", "small"], Class2=["large", "small"])
    with pytest.warns(SpecificationWarning, match="now differ much"):
        LatentTreeModel(tree, tied=TIES).fit(DATA)


@pytest.mark.parametrize("same_items", [True, False])
def test_another_order_for_one_wave_leaves_the_names_of_all(same_items):
    named = LatentTreeModel.latent_transition(WAVES, 2, same_items).fit(DATA)
    named = named.rename_classes({high_classes(named)[0]: "high", 1 - high_classes(named)[0]: "low"})
    order = named.states["Class1"][::-1]
    yes = np.array([0.85 if name == "high" else 0.15 for name in order])
    table = TabularCPD("a1", 2, [1 - yes, yes], ["Class1"], [2], state_names={"a1": [0, 1], "Class1": order})
    for em in TreeEM(init_cpds={"a1": table}, fixed=["a1"]), TreeEM(state_names={"Class1": order}):
        refit = named.copy().fit(DATA, GlobalSearchEM(em))
        assert high_classes(refit) == ["high", "high"]
        assert refit.states["Class2"] == order


def test_the_tables_of_one_wave_name_the_classes_of_all():
    first = LatentTreeModel.latent_class(WAVES[0], 2, name="Class1").fit(DATA).rename_classes(["low", "high"])
    em = TreeEM(init_cpds={name: first.get_cpds(name) for name in WAVES[0]}, fixed=WAVES[0])
    assert high_classes(LatentTreeModel.latent_transition(WAVES, 2).fit(DATA, GlobalSearchEM(em))) == ["high", "high"]


def test_two_stated_orders_of_the_same_classes_are_refused():
    em = TreeEM(state_names={"Class1": ["low", "high"], "Class2": ["high", "low"]})
    with pytest.raises(ValueError, match="in different orders"):
        LatentTreeModel.latent_transition(WAVES, 2).fit(DATA, em)


@pytest.mark.parametrize("group", [None, "half"])
@pytest.mark.parametrize("names", [["High", "Low"], ["high", "lower"], ["lower", "high"]])
def test_new_state_names_replace_those_of_ordered_classes(names, group):
    data = DATA.assign(half=DATA.index % 2)
    ordered = LatentTreeModel.latent_class(WAVES[0], 2, group=group).fit(data).reorder_classes([1, 0])
    models = [ordered.rename_classes(["high", "low"])] + [ordered] * (names == ["High", "Low"])
    for model in models:
        model.fit(data, GlobalSearchEM(TreeEM(state_names={"Class": names})))
        assert analysis.class_profiles(model, columns=["a1"]).iloc[1].idxmax().lower() == "high"


def test_a_fixed_node_wins_over_the_starts_of_those_that_are_tied_to_it():
    free = LatentTreeModel.latent_transition(WAVES, 2, same_items=False).fit(DATA)
    em = TreeEM(init_cpds={cpd.variable: cpd for cpd in free.cpds}, fixed=["a2"])
    tied = LatentTreeModel.latent_transition(WAVES, 2).fit(DATA, em)
    assert np.allclose(tied.get_cpds("a1").values, free.get_cpds("a2").values)


def test_numbering_the_classes_from_1_keeps_their_order():
    model = LatentTreeModel.latent_class(WAVES[0], 2).fit(DATA).reorder_classes([1, 0])
    model.fit(DATA, GlobalSearchEM(TreeEM(state_names={"Class": [1, 2]})))
    assert analysis.class_profiles(model, columns=["a1"]).iloc[1].idxmax() == 1


def test_a_chosen_order_that_cannot_be_kept_is_warned_of():
    model = LatentTreeModel.latent_class(WAVES[0], 2).fit(DATA).reorder_classes([1, 0])
    with pytest.warns(SpecificationWarning, match="lose their order"):
        model.fit(DATA.map(["no", "yes"].__getitem__))


def test_names_follow_profiles_when_slopes_by_class_would_be_extrapolated():
    rng = np.random.default_rng(0)
    is_high = rng.random(1000) < 0.35
    age = rng.normal(40, 10, 1000)
    data = pd.DataFrame({item: (rng.logistic(size=1000) < 3 * is_high - 1.5) * 1 for item in "abcde"}).assign(t=age)
    model = LatentTreeModel.latent_class(list("abcde"), 2, direct_effects_by_class=dict.fromkeys("abcde", "t"))
    model = model.fit(data).rename_classes(["low", "high"])
    refit = model.copy().fit(data.assign(t=2020 - age))
    assert analysis.class_sizes(refit)["share"]["high"] == pytest.approx(0.35, abs=0.06)
