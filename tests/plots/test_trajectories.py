"""The plot of trajectories, against the model's named parameters and the rows' posteriors."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from pgm_hlc import Growth, LatentTreeModel, TreeEM, plots

N = 160
TIMES = [0, 1, 4]
NAME = r"$\nosuch{$"  # It raises if it is read as a formula.


def waves(prefix):
    return [f"{prefix}{wave}" for wave in range(3)]


def make_data():
    rng = np.random.default_rng(0)
    sign = rng.choice([-1, 1], (N, 1))
    x = rng.normal(sign / 2)
    logits = sign * (0.6 + 0.2 * np.array(TIMES)) + 0.4 * x
    by_prefix = {
        "y": rng.normal(2 * logits),
        "c": rng.poisson(np.exp(logits)),
        "b": rng.binomial(1, expit(logits)),
        "o": 1 + rng.binomial(2, expit(logits)),
        "t": TIMES + rng.uniform(0, 0.9, (N, 3)),
    }
    data = pd.concat([pd.DataFrame(values, columns=waves(prefix)) for prefix, values in by_prefix.items()], axis=1)
    data[["y2", "c2", "b2", "o2", "t2"]] = data[["y2", "c2", "b2", "o2", "t2"]][data.index >= 30]
    return data.assign(x=x[:, 0], g=np.arange(N) % 2, weight=1 + np.arange(N) % 3)


DATA = make_data()
FAMILIES = {"y": "gaussian", "c": "poisson", "b": "categorical", "o": "ordinal"}


@cache
def fitted(prefix):
    own = waves(prefix)
    model = LatentTreeModel.latent_growth(
        own, 2, TIMES, families=FAMILIES[prefix], growth_covariates="x", group="g", varying=own
    )
    return model.fit(DATA, TreeEM(seed=0), sample_weight=DATA["weight"])


def mean_of(prefix, own, x, times):
    """Return the (row, time) means that one class's parameters in one group give."""
    value = own.set_index(["kind", "state"])["estimate"]
    intercept, linear = (value["intercept", name] + value["slope", name] * x for name in ("intercept", "linear"))
    curve = intercept[:, None] + linear[:, None] * times
    if prefix == "o":
        return softmax(curve[..., None] * [0, 1, 2] + [0, value["offset", 2], 0], axis=-1) @ [1, 2, 3]
    return {"y": np.asarray, "c": np.exp, "b": expit}[prefix](curve)


@pytest.mark.parametrize(("prefix", "group"), [("y", None), ("y", 1), ("c", None), ("b", 0), ("o", None)])
def test_curves_and_points_are_averages_over_each_class_s_rows(prefix, group):
    model = fitted(prefix)
    [axes] = plots.plot_trajectories(model, DATA, DATA["weight"], group=group).axes
    rows = DATA if group is None else DATA[DATA["g"] == group]
    table = model.parameters().query("kind != 'probability'")
    masses = model.predict_probability(rows).to_numpy()[:, :2].T * rows["weight"].to_numpy()
    for state, mass in enumerate(masses):
        curve, points = axes.lines[2 * state : 2 * state + 2]
        means = np.empty((len(rows), len(curve.get_xdata())))
        for label in rows["g"].unique():
            own = table[(table["group"] == label) & table["parent_state"].isin([state, None])]
            is_own = (rows["g"] == label).to_numpy()
            means[is_own] = mean_of(prefix, own, rows["x"].to_numpy()[is_own], curve.get_xdata())
        assert_allclose(curve.get_ydata(), np.average(means, axis=0, weights=mass), atol=1e-8)
        observed = np.ma.average(np.ma.masked_invalid(rows[waves(prefix)]), axis=0, weights=mass)
        assert_allclose(points.get_xydata(), np.column_stack([TIMES, observed]), atol=1e-8)
    assert bool(axes.collections) == (prefix == "y")


def test_lines_are_a_seeded_sample_of_the_rows_at_their_own_times():
    model = LatentTreeModel.latent_growth(waves("y"), 1, waves("t"), equal_residuals=True).fit(DATA, TreeEM(seed=0))
    first, again, other = (plots.plot_trajectories(model, DATA, n_lines=20, seed=seed).axes[0] for seed in (0, 0, 1))
    paths = first.collections[0].get_segments()
    assert len(paths) == 20
    for path in paths:
        [row] = DATA.index[DATA["y0"] == path[0, 1]]
        assert_allclose(path.T, [DATA.loc[row, waves(prefix)].dropna().astype(float) for prefix in "ty"])
    drawn = [np.vstack(axes.collections[0].get_segments()).tolist() for axes in (first, again, other)]
    assert drawn[0] == drawn[1] != drawn[2]

    # One class with equal residuals is least squares, and its points are the means of sixths of the answers.
    times, values = (DATA[waves(prefix)].stack().dropna().to_numpy() for prefix in "ty")
    curve, points = first.lines
    assert_allclose(curve.get_ydata(), np.polyval(np.polyfit(times, values, 1), curve.get_xdata()), atol=1e-5)
    assert_allclose(points.get_ydata(), values[np.argsort(times)].reshape(6, -1).mean(axis=1))


def test_each_curve_of_a_tree_has_a_panel_and_names_stay_text():
    edges = [("H", NAME), *(("H", wave) for wave in waves("y")), *((NAME, wave) for wave in waves("c"))]
    model = LatentTreeModel(
        edges,
        latents={"H", NAME},
        latent_card={"H": 2, NAME: 2},
        families={wave: FAMILIES[prefix] for prefix in "yc" for wave in waves(prefix)},
        growth=[Growth(waves("y"), TIMES), Growth(waves("c"), TIMES)],
    ).fit(DATA, TreeEM(seed=0))
    figure = plots.plot_trajectories(model, DATA)
    figure.draw_without_rendering()
    assert [axes.get_title() for axes in figure.axes] == ["Trajectories of H", f"Trajectories of {NAME}"]
    own = Figure().add_subplot()
    assert plots.plot_trajectories(model, DATA, wave="c1", ax=own) is own.figure
    assert own.get_ylabel() == "Count in c0 to c2"


def test_the_profile_lines_of_waves_keep_their_units():
    model = LatentTreeModel.latent_growth(waves("y"), 1, TIMES, degree=2).fit(DATA, TreeEM(seed=0))
    assert_allclose(plots.plot_profile_lines(model).axes[0].lines[0].get_ydata(), DATA[waves("y")].mean(), atol=1e-5)


def test_mistakes_name_the_fix():
    with pytest.raises(ValueError, match="wave must be one of 'y0'"):
        plots.plot_trajectories(fitted("y"), DATA, wave="x")
    with pytest.raises(ValueError, match=r"no answer to 'y0'.* for g = 1"):
        plots.plot_trajectories(fitted("y"), DATA[DATA["g"] == 0], DATA["weight"][DATA["g"] == 0], group=1)
    with pytest.raises(ValueError, match="no growth curve"):
        plots.plot_trajectories(LatentTreeModel.latent_class(waves("b"), 2), DATA)
