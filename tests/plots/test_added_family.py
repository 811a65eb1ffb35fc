"""The family that the manual adds in one file works in every summary and figure."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from pgm_hlc import GlobalSearchEM, LatentTreeModel, analysis, plots
from pgm_hlc.families.registry import FAMILIES

MANUAL = Path(__file__).parents[2] / "docs" / "architecture.md"
WAVES = [["a", "b"], ["c", "d"]]


@pytest.fixture(scope="module")
def waits():
    rng = np.random.default_rng(0)
    x = rng.normal(size=800)
    first = rng.random(800) < stats.logistic.cdf(x - 1)
    second = first ^ (rng.random(800) < 0.2)
    means = np.where(np.column_stack([first, first, second, second]), 20, 1)
    return pd.DataFrame(rng.exponential(means), columns=list("abcd")).assign(x=x, g=rng.choice(["p", "q"], 800))


@pytest.fixture(scope="module")
def model(waits):
    [source] = [each for each in re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.S) if "class Expo" in each]
    names = {"__name__": __name__}
    exec(source, names)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(FAMILIES, "exponential", names["Exponential"])
        declared = LatentTreeModel.latent_transition(WAVES, 2, families="exponential", covariates="x", group="g")
        yield declared.fit(waits, GlobalSearchEM(effort=0.05, seed=0, n_jobs=1))


def test_its_classes_are_described(model):
    profile = analysis.class_profiles(model, latent="Class1").loc["a"]
    assert_allclose(profile, [[1, 20], [1, 20]], rtol=0.12)  # An exponential's deviation is its mean.
    assert [traits.split()[1] for traits in model.describe().loc["Class1", "traits"]] == ["low", "high"]
    assert "the mean and standard deviation of each number" in model.summary()


def test_its_information_is_the_integral(model):
    shares = analysis.class_sizes(model, latent="Class1")["share"].to_numpy()
    classes = stats.expon(scale=analysis.class_profiles(model, latent="Class1").loc[("a", "mean")])

    def gain(value):
        densities = classes.pdf(value)
        return (shares * densities) @ np.log2(densities / (shares @ densities))

    expected = integrate.quad(gain, 0, 500, points=[5, 20])[0]
    assert analysis.edge_information(model)["Class1", "a"] == pytest.approx(expected, abs=1e-4)
    first = analysis.information_curve(model, latent="Class1").iloc[0]
    assert first["cumulative"] == pytest.approx(expected, abs=0.02)


def test_it_is_drawn(model, waits):
    for plot in plots.plot_profiles, plots.plot_profile_lines:
        [axes] = plot(model, waits, latent="Class2").axes
        assert "intervals" in axes.get_xlabel() + axes.get_ylabel()
    for plot in plots.plot_tree, plots.plot_overview, plots.plot_transitions:
        assert plot(model).axes
    assert plots.plot_class_shares(analysis.covariate_effects(model, waits, latent="Class1"), waits, "x").axes
    assert plots.plot_residuals(model, waits).axes
