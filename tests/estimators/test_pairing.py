"""Groups and waves that share slopes or transitions, but no item, give one number to like classes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from pgm_hlc import LatentTreeModel, SpecificationWarning, TreeEM, analysis, log_likelihood
from pgm_hlc_adapters.report import Report

N_ROWS = 1000
ITEMS = list("abcd")


def answers(rng, is_high, names):
    return {name: rng.binomial(1, np.where(is_high, 0.9, 0.1)) for name in names}


def two_groups(seed, slope):
    """In both, 30% are high. The covariate has opposite effects, which favours pairing high with low."""
    rng = np.random.default_rng(seed)
    group = np.arange(N_ROWS) % 2
    x = rng.normal(size=N_ROWS)
    is_high = rng.random(N_ROWS) < expit(-0.85 + slope * x * (2 * group - 1))
    return rng, is_high, pd.DataFrame({"g": group, "x": x})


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
    rng = np.random.default_rng(seed)
    waves = [[f"{item}{wave}" for item in "abc"] for wave in range(3)]
    is_high = rng.random(N_ROWS) < 0.3
    columns = {}
    for items in waves:
        columns |= answers(rng, is_high, items)
        is_high = is_high ^ (rng.random(N_ROWS) < 0.1)
    chain = LatentTreeModel.latent_transition(waves, 2, same_items=False, same_transitions=True)
    chain.fit(pd.DataFrame(columns))
    assert_allclose(chain.get_cpds(chain.get_parents("a1")[0]).values, [[0.9, 0.1], [0.1, 0.9]], atol=0.05)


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
