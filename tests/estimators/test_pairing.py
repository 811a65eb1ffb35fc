"""Groups and waves that share slopes or transitions, or items that say little, give one number to like classes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from pgm_hlc import GlobalSearchEM, LatentTreeModel, SpecificationWarning, TreeEM, analysis, log_likelihood
from pgm_hlc_adapters.report import Report

N_ROWS = 1000
ITEMS = list("abcd")
WAVES = [[f"{item}{wave}" for item in ITEMS] for wave in range(3)]


def answers(rng, is_high, names):
    return {name: rng.binomial(1, np.where(is_high, 0.9, 0.1)) for name in names}


def two_groups(seed, slope):
    """In both, 30% are high. The covariate has opposite effects, which favours pairing high with low."""
    rng = np.random.default_rng(seed)
    group = np.arange(N_ROWS) % 2
    x = rng.normal(size=N_ROWS)
    is_high = rng.random(N_ROWS) < expit(-0.85 + slope * x * (2 * group - 1))
    return rng, is_high, pd.DataFrame({"g": group, "x": x})


def panel(seed, stay=0.9, first_share=0.3):
    rng = np.random.default_rng(seed)
    is_high = rng.random(N_ROWS) < first_share
    columns = {"g": np.arange(N_ROWS) % 2, "x": rng.normal(size=N_ROWS)}
    for items in WAVES:
        columns |= answers(rng, is_high, items)
        is_high = is_high ^ (rng.random(N_ROWS) > stay)
    return pd.DataFrame(columns)


def staying(data, **keywords):
    chain = LatentTreeModel.latent_transition(WAVES, 2, same_items=False, **keywords).fit(data)
    return analysis.transitions(chain).query("from_class == to_class")["estimate"]


def all_varying(families):
    return LatentTreeModel.latent_class(ITEMS, 2, families=families, group="g", covariates="x", varying=ITEMS)


@pytest.mark.parametrize("family", ["categorical", "ordinal", "gaussian"])
def test_a_weak_slope_does_not_pair_unlike_classes(family):
    rng, is_high, data = two_groups(0, slope=0.15)
    data = data.assign(**answers(rng, is_high, ITEMS))
    if family == "gaussian":
        data[ITEMS] = is_high[:, None] + rng.normal(0, 0.4, (N_ROWS, len(ITEMS)))
    sizes = analysis.class_sizes(all_varying(family).fit(data), by_group=True)
    assert_allclose(sizes.squeeze(), [0.7, 0.3] * 2, atol=0.06)


def test_nor_does_it_for_a_latent_without_items():
    rng, is_high, data = two_groups(0, slope=0.15)
    edges = []
    for latent in "ABC":
        items = [f"{latent}{number}" for number in range(3)]
        data = data.assign(**answers(rng, is_high ^ (rng.random(N_ROWS) < 0.05), items))
        edges += [("Hub", latent), *((latent, item) for item in items)]
    model = LatentTreeModel(edges, group="g", covariates={"Hub": "x"}).fit(data)
    assert_allclose(analysis.class_sizes(model, latent="Hub", by_group=True).squeeze(), [0.7, 0.3] * 2, atol=0.06)


@pytest.mark.parametrize("seed", range(4))
def test_shared_transitions_do_not_pair_unlike_classes(seed):
    """Where the transitions are symmetric, swapping the middle wave's classes fits about as well."""
    assert_allclose(staying(panel(seed), same_transitions=True), 0.9, atol=0.05)


def test_a_pairing_that_the_data_demands_stands_with_a_warning():
    rng, is_high, data = two_groups(0, slope=1.5)
    data = data.assign(**answers(rng, is_high, ITEMS))
    with pytest.warns(SpecificationWarning, match="'Class' do not answer like those .* in another group"):
        model = all_varying("categorical").fit(data)
    invariant = LatentTreeModel(model, varying=None).fit(data)
    alike = all_varying("categorical").fit(data, TreeEM(init_cpds={cpd.variable: cpd for cpd in invariant.cpds}))
    assert log_likelihood(model, data) > log_likelihood(alike, data) + 50
    warnings = [each.text for each in Report(model, data, cardinalities=None).findings if each.is_warning]
    assert any("do not answer like" in text for text in warnings)


@pytest.mark.parametrize("seed", range(3))
def test_an_item_that_one_group_never_answered_does_not_pair_them(seed):
    rng = np.random.default_rng(seed)
    group = np.arange(N_ROWS) % 2
    is_high = rng.random(N_ROWS) < 0.7 - 0.4 * group
    data = pd.DataFrame(answers(rng, is_high, "abcde")).assign(g=group)
    data["e"] = data["e"].where(group == 0)
    model = LatentTreeModel.latent_class(list("abcde"), 2, group="g", varying=ITEMS).fit(data)
    sizes = analysis.class_sizes(model, by_group=True).to_numpy().reshape(2, 2)
    assert_allclose(sizes[0], sizes[1, ::-1], atol=0.1)


@pytest.mark.parametrize("seed", [3, 9, 10])  # where chance favours the unlike pairing
def test_waves_are_paired_within_each_group(seed):
    shares = staying(panel(seed, stay=0.6), same_transitions=True, group="g", varying=np.ravel(WAVES).tolist())
    assert shares.groupby(np.arange(len(shares)) // 4).mean().min() > 0.5


def test_a_dependent_pair_does_not_shift_the_questions_that_are_compared():
    data = panel(0)
    reverse_keyed = [item for wave in WAVES for item in wave[:2]]
    data[reverse_keyed] = 1 - data[reverse_keyed]
    assert_allclose(staying(data, dependent=[("a1", "b1")]), 0.9, atol=0.05)


def test_answers_are_compared_by_label():
    data = panel(0).astype(dict.fromkeys(WAVES[2], pd.CategoricalDtype([1, 0], ordered=True)))
    assert_allclose(staying(data), 0.9, atol=0.05)


@pytest.mark.parametrize("rare", [["Don't know"], ["it depends", "neither"]])
def test_rare_labels_of_one_wave_do_not_shift_the_others(rare):
    data = panel(0, stay=0.3)
    for wave, labels in zip(WAVES, (["refused"], rare, ["refused"]), strict=True):
        data[wave] = np.where(data[wave], "agree", "disagree")
        for row, label in enumerate(labels):
            data.loc[row, wave] = label
    assert_allclose(staying(data), 0.3, atol=0.08)


def test_a_scale_that_starts_at_one_is_the_same_scale():
    data = panel(0, stay=0.3)
    data[WAVES[1]] += 1
    assert_allclose(staying(data), 0.3, atol=0.08)


def test_the_runs_and_their_agreement_are_about_the_fit_that_is_returned():
    rng, is_high, data = two_groups(0, slope=0.15)
    search = GlobalSearchEM()
    all_varying("categorical").fit(data.assign(**answers(rng, is_high, ITEMS)), search)
    assert_allclose(search.runs_["log_likelihood"], search.log_likelihood_, atol=0.01)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_the_scale_of_untyped_weights_does_not_decide(scale):
    rng, is_high, data = two_groups(0, slope=0.15)
    data = data.assign(**answers(rng, is_high, ITEMS), w=scale * rng.uniform(0.9, 1.1, N_ROWS))
    model = all_varying("categorical").fit(data, sample_weight="w")
    assert_allclose(analysis.class_sizes(model, by_group=True).squeeze(), [0.7, 0.3] * 2, atol=0.06)


@pytest.mark.filterwarnings("ignore:.*all but separates")
@pytest.mark.parametrize("covariates", [None, "x"])
def test_there_are_no_transitions_out_of_a_class_that_the_first_wave_lacks(covariates):
    data = panel(0, stay=0.7, first_share=0).assign(**dict.fromkeys(WAVES[0], 0))
    with pytest.warns(SpecificationWarning, match="Class 1 of 'Class1' is empty"):
        chain = LatentTreeModel.latent_transition(WAVES, 2, covariates=covariates).fit(data)
    found = analysis.transitions(chain, data)
    assert found["estimate"].isna().tolist() == [False, False, True, True, *[False] * 4]
    assert any("is empty" in each.text for each in Report(chain, data, cardinalities=None).findings)
    if covariates:
        shares = analysis.covariate_effects(chain, data, latent="Class2").predicted_shares(pd.DataFrame({"x": [0]}))
        assert shares["se"].isna().tolist() == [False, False, True, True]


def test_the_report_names_both_steps_that_share_a_slope():
    covariates = {"Class2": "x", "Class3": "x"}
    chain = LatentTreeModel.latent_transition(WAVES, 2, same_transitions=True, covariates=covariates).fit(panel(0))
    ratios = Report(chain, panel(0), cardinalities=None).tables()["Odds ratios"]
    assert ratios["Predicting"].tolist() == ["Class2 and Class3"]
