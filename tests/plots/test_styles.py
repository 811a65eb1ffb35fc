"""Names are drawn as they are spelled, and numbers as numbers, whatever the user's style."""

from functools import cache

import matplotlib
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from pgm_hlc import LatentTreeModel, TreeEM, analysis, datasets, plots

NAME = r"$\nosuch{$"  # It raises if it is read as a formula.


@cache
def penguins():
    data = datasets.load("penguins").rename(columns={"island": NAME})
    data["flipper_area"] = 1e6 * data["flipper_length_mm"].astype(float) ** 2  # so large that its axis needs a factor
    families = dict.fromkeys(["body_mass_g", "bill_depth_mm"], "gaussian")
    model = LatentTreeModel.latent_class([NAME, "species", *families], 2, families=families)
    return model.fit(data, TreeEM(seed=0)).rename_classes([NAME, "other"]), data


def raw_formulas(figure):
    figure.draw_without_rendering()
    return [text for text in figure.findobj(Text) if "mathdefault" in text.get_text() and not text.get_parse_math()]


def draw_profiles(ax):
    return plots.plot_profile_lines(penguins()[0], ax=ax)


def draw_shares(ax):
    effects = analysis.covariate_effects(*penguins(), covariates="flipper_area")
    return plots.plot_class_shares(effects, penguins()[1], "flipper_area", ax=ax)


@pytest.mark.parametrize("draw", [draw_profiles, draw_shares])
def test_a_style_may_write_numbers_as_formulas(draw):
    with matplotlib.rc_context({"axes.formatter.use_mathtext": True}):
        assert raw_formulas(draw(None)) == []


@pytest.mark.parametrize("draw", [draw_profiles, draw_shares])
def test_the_users_axes_may_have_a_log_scale(draw):
    assert raw_formulas(draw(Figure().add_subplot(yscale="symlog"))) == []
