"""A small panel with drop-outs, in which each person has times of their own."""

import numpy as np
import pandas as pd

WAVES = ["y1", "y2", "y3", "y4"]
TIMES = ["t1", "t2", "t3", "t4"]
ANSWERS = ["b1", "b2", "b3", "b4"]


def panel(n=160):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n).round(2)
    rises = rng.random(n) < 0.45 + 0.1 * np.sign(x)
    times = np.arange(4) * 2 + rng.integers(2, size=(n, 4))  # Whole numbers, which could pass for answers
    values = (rng.normal(size=n) + 3 * rises + x / 2)[:, None] + times * rises[:, None] + rng.normal(size=(n, 4))
    answers = rng.random((n, 4)) < np.where(rises[:, None], [0.6, 0.7, 0.8, 0.9], 0.2)
    frame = pd.DataFrame(np.hstack([values.round(2), times, answers]), columns=[*WAVES, *TIMES, *ANSWERS])
    frame.loc[:39, ["y4", "t4", "b4"]] = np.nan
    return frame.assign(x=x, visits=rng.poisson(np.exp(0.3 * x + 2 * rises)))


PANEL = panel()
