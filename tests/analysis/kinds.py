"""Small data sets with two classes, and what a test needs to fit any kind of model to them."""

from functools import cache

import numpy as np
import pandas as pd

from pgm_hlc import Gaussian, GlobalSearchEM, LatentTreeModel

ITEMS = list("abcd")
WAVES = [["a", "b"], ["c", "d"]]
KINDS = {
    "plain": {},
    "ordinal": {"families": "ordinal"},
    "tied": {"tied": [("a", "b")]},
    "dependent": {"dependent": [("a", "b")]},
    "joint": {"joint": [("a", "b")]},
    "invariant": {"group": "g"},
    "partial": {"group": "g", "varying": ["a"]},
    "covariates": {"covariates": "x"},
    "more covariates": {"covariates": "x + g"},
    "other covariates": {"covariates": "g + school"},
    "direct": {"covariates": "x", "direct_effects": {"a": "x"}},
    "direct by class": {"covariates": "x", "direct_effects_by_class": {"a": "x"}},
    "multilevel": {"nested_in": "school", "upper_classes": 2},
    "equal variances": {"families": {"y": Gaussian(equal_variances=True), "z": Gaussian(equal_variances=True)}},
    "gaussian": {"families": {"y": "gaussian", "z": "gaussian"}},
    "shared covariance": {"families": dict.fromkeys("yz", Gaussian(equal_variances=True)), "dependent": [("y", "z")]},
    "poisson": {"families": {"count": "poisson"}},
}


@cache
def survey():
    """Twelve schools, which is fewer than any of the models has parameters. Treat it as read-only."""
    rng, n = np.random.default_rng(0), 600
    school, x = rng.integers(12, size=n), rng.normal(size=n)
    is_high = rng.random(n) < 1 / (1 + np.exp(-x + 2.5 * (school % 2) - 0.7))
    data = pd.DataFrame({name: rng.binomial(2, 0.22 + 0.55 * is_high) for name in ITEMS})
    numbers = {
        "y": rng.normal(2 * is_high),
        "z": rng.normal(50 + 9 * is_high, 7),
        "count": rng.poisson(1 + 3 * is_high),
    }
    data = data.mask(rng.random(data.shape) < 0.05).assign(**numbers)
    return data.assign(x=x, g=rng.choice(["p", "q"], n), school=school, region=school // 4, wt=rng.uniform(1, 3, n))


def fit(model, data):
    return model.fit(data, GlobalSearchEM(seed=0, n_jobs=1))


def declare(kind, n_classes=2):
    families = KINDS[kind].get("families")
    return LatentTreeModel.latent_class(
        [*ITEMS, *(families if isinstance(families, dict) else ())], n_classes, **KINDS[kind]
    )


@cache
def fitted(kind, n_classes=2):
    return fit(declare(kind, n_classes), survey())
