"""Rows with a column of every kind, for tests in which two features meet."""

import numpy as np
import pandas as pd

ITEMS = list("abcd")
WAVES = [list("abc"), ["a2", "b2", "c2"]]


def survey(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    school = np.arange(n_rows) % 20
    classes = rng.random(n_rows) < np.where(school % 2, 0.75, 0.3)
    later = classes ^ (rng.random(n_rows) < 0.2)
    columns = {name: rng.binomial(1, 0.15 + 0.7 * classes) for name in ITEMS}
    columns |= {name: rng.binomial(1, 0.15 + 0.7 * later) for name in WAVES[1]}
    return pd.DataFrame(columns).assign(
        scale=1 + rng.binomial(3, 0.25 + 0.5 * classes),
        y=rng.normal(2.0 * classes).round(2),
        z=rng.normal(2.0 * classes).round(2),
        x=rng.normal(0.5 * classes).round(2),
        sex=rng.choice(["female", "male"], n_rows),
        school=school,
        copies=rng.integers(1, 6, n_rows),
        wt=rng.uniform(0.5, 2, n_rows).round(3),
    )
