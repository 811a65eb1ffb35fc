"""Classes that differ only in covariances or slopes have one number in all groups."""

import numpy as np
import pandas as pd
import pytest

from pgm_hlc import LatentTreeModel, MultipleRestartEM

N_GROUPS = 6
N_ROWS = 300 * N_GROUPS
WAVES = ["y0", "y1", "y2", "y3"]
CLOCKS = ["t0", "t1", "t2", "t3"]


def declare(kind, signs, rng):
    """Return a model, and columns that have the same means and variances in the classes of the two signs."""
    x, noise = rng.normal(size=(2, N_ROWS))
    x -= x.mean()
    groups = {"group": "g", "varying": ["y0"]}
    if kind == "covariances":
        model = LatentTreeModel.latent_class(WAVES[:2], 2, families="gaussian", joint=[WAVES[:2]], **groups)
        return model, {"y0": x, "y1": signs * x + 0.2 * noise}
    if kind == "slopes":
        effects = {"direct_effects_by_class": {"y0": "x"}}
        model = LatentTreeModel.latent_class(["y0"], 2, families="gaussian", **effects, **groups)
        return model, {"x": x, "y0": signs * x + 0.2 * noise}
    times = x + 0.01 * np.arange(4)[:, None]
    answers = rng.logistic(4 * signs * times) > 0
    model = LatentTreeModel.latent_growth(WAVES, 2, CLOCKS, families="categorical", **groups)
    return model, dict(zip(WAVES + CLOCKS, [*answers, *times], strict=True))


@pytest.mark.parametrize("kind", ["covariances", "slopes", "own times"])
def test_a_class_means_the_same_in_every_group(kind):
    rng = np.random.default_rng(0)
    signs = rng.choice([-1, 1], N_ROWS)
    model, columns = declare(kind, signs, rng)
    data = pd.DataFrame(columns).assign(g=np.arange(N_ROWS) % N_GROUPS)
    classes = model.fit(data, MultipleRestartEM(n_starts=8, seed=0, n_jobs=1)).classify(data)["Class"]
    agreement = ((classes == 1) == (signs == 1)).groupby(data["g"]).mean()
    assert (agreement > 0.8).all() or (agreement < 0.2).all()
