"""A class means one thing in every group and wave of a tree, whichever of its latents have names or an order."""

import numpy as np
import pandas as pd
import pytest

from pgm_hlc import LatentTreeModel, TreeEM, analysis

WAVES = ["A", "B", "C"]
LATENTS = ["Root", *WAVES]
COLUMNS = {wave: [f"{question}_{wave}" for question in "uvw"] for wave in WAVES}
ITEMS = [name for names in COLUMNS.values() for name in names]
EDGES = [*(("Root", wave) for wave in WAVES), *((wave, name) for wave in WAVES for name in COLUMNS[wave])]


def draw_rows(n_rows=1500):
    """The larger class differs between the groups and between the waves, so sizes would number them unlike."""
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=n_rows)
    root = rng.random(n_rows) < np.array([0.3, 0.7, 0.45])[group]
    columns = {}
    for names, (low, high) in zip(COLUMNS.values(), [(0.05, 0.75), (0.25, 0.95), (0.1, 0.9)], strict=True):
        is_high = rng.random(n_rows) < np.where(root, high, low)
        columns |= {name: rng.binomial(1, 0.08 + 0.84 * is_high) for name in names}
    return pd.DataFrame(columns).assign(group=group)


DATA = draw_rows()


@pytest.fixture(scope="module")
def tree():
    return LatentTreeModel(EDGES).fit(DATA)


def high_class(model, latent, group=None):
    column = COLUMNS.get(latent, COLUMNS["C"])[:1]
    return analysis.class_profiles(model, latent=latent, columns=column, group=group).iloc[1].idxmax()


def with_names(model, latent, group=None):
    high = high_class(model, latent, group)
    return model.rename_classes({high: "high", 1 - high: "low"}, latent)


@pytest.mark.parametrize("named", ["Root", "A", "B C", "Root A B C"])
@pytest.mark.parametrize("varying", [[], COLUMNS["A"], ITEMS])
def test_every_group_numbers_the_classes_alike(tree, named, varying):
    for latent in named.split():
        tree = with_names(tree, latent)
    model = LatentTreeModel(tree, group="group", varying=varying).fit(DATA, TreeEM(seed=0))
    for latent in LATENTS:
        [high] = {high_class(model, latent, group) for group in range(3)}
        assert high == "high" or latent not in named


def test_the_replicates_of_a_tree_with_groups_keep_their_classes(tree):
    model = LatentTreeModel(tree, group="group").fit(DATA)
    by_hessian = analysis.standard_errors(model, DATA)["se"]
    resampled = analysis.standard_errors(model, DATA, method="bootstrap", n_replicates=20)["se"]
    assert (resampled / by_hessian).max() < 2
