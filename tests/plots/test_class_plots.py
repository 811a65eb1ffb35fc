from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from pgm_hlc import HLCModel, analysis, plots
from pgm_hlc.core.schema import Schema

from ..model.kinds import ITEMS, KINDS, draw, first_latent, fitted, quick
from .awkward import awkward_model
from .test_plots import texts

DATA = draw()
NAMES = ["_low", r"$\nosuch{$", "high"]


def heights(figure):
    """(class, point)."""
    return np.array([line.get_ydata() for line in figure.axes[0].lines])


def ends(figure):
    """(class, point, 2)."""
    return np.array([each.get_segments() for each in figure.axes[0].collections])[..., 1]


def assert_legible(figure):
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert figure.bbox.padded(1).count_contains(figure.axes[0].get_tightbbox().corners()) == 4


def wide_tree(n_latents, n_columns, parent_of):
    parents = {"H0": None} | {f"H{n}": f"H{parent_of(n)}" for n in range(1, n_latents)}
    latents, parents = set(parents), parents | {f"q{n}": f"H{n % n_latents}" for n in range(n_columns)}
    schema = Schema.of_states(parents, dict.fromkeys(parents, range(2)), latents)
    return HLCModel.from_tables(schema, schema.tree.random_tables(np.random.default_rng(0), 1)[0])


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_drawn_with_its_names_and_intervals(kind):
    latent = first_latent(fitted(kind))
    model = fitted(kind).rename_classes(NAMES, latent)
    lines, bars = plots.plot_profile_lines(model, DATA, latent=latent), plots.plot_profiles(model, DATA, latent=latent)
    shares = analysis.class_sizes(model, latent=latent)["share"]
    assert {f"{name} ({share:.0%})" for name, share in shares.items()} <= texts(lines)
    assert f"high\n{shares['high']:.0%}" in texts(bars)
    assert ((ends(lines)[..., 0] < heights(lines)) & (heights(lines) < ends(lines)[..., 1])).all()
    assert len({(line.get_marker()) for line in lines.axes[0].lines}) == 3
    for figure in lines, bars, plots.plot_tree(model), plots.plot_overview(model):
        assert_legible(figure)


@pytest.mark.parametrize(("kind", "group"), [("covariates", None), ("groups", None), ("groups", "south")])
def test_a_scale_shows_its_mean_answer(kind, group):
    profiles = analysis.class_profiles(fitted(kind), group=group)
    figure = plots.plot_profile_lines(fitted(kind), columns=["b", "a"], group=group)
    assert_allclose(heights(figure).T, [[0, 1, 2] @ profiles.loc[name].to_numpy() for name in "ba"], atol=1e-9)


def test_a_binary_item_shows_its_second_answer_with_the_usual_interval():
    data = (DATA[ITEMS] > 0).replace({False: "no", True: "yes"})
    model = HLCModel.latent_class(ITEMS, 2).fit(data, quick())
    figure, errors = plots.plot_profile_lines(model, data), analysis.standard_errors(model, data)
    yes = errors.loc[errors["state"] == "yes", ["estimate", "lower", "upper"]].to_numpy().reshape(4, 2, 3)
    assert_allclose(np.dstack([heights(figure), ends(figure)]), yes.swapaxes(0, 1), atol=1e-6)
    assert "a: yes" in texts(figure)


def test_numbers_show_standard_scores_in_lines_and_their_own_units_in_bars():
    model = fitted("numeric")
    means, deviations = analysis.class_profiles(model).loc["height"].to_numpy()
    scores = (means - DATA["height"].mean()) / DATA["height"].std(ddof=0)
    assert_allclose(heights(plots.plot_profile_lines(model))[:, 0], scores, atol=1e-3)
    assert f"{means[1]:.1f} ± {deviations[1]:.1f}" in texts(plots.plot_profiles(model))


@pytest.mark.parametrize(("kind", "group"), [("mixed", None), ("groups", "south")])
def test_given_errors_draw_the_same_intervals_as_the_data(kind, group):
    model, drawn = fitted(kind), []
    for keywords in {"data": DATA}, {"errors": analysis.standard_errors(model, DATA)}:
        collections = plots.plot_profiles(model, group=group, **keywords).axes[0].collections
        drawn.append(np.concatenate([each.get_segments() for each in collections if hasattr(each, "get_segments")]))
    assert_allclose(*drawn, atol=1e-5)


def test_each_transition_is_labelled_on_its_line():
    model = fitted("free waves").rename_classes(NAMES)
    figure, table = plots.plot_transitions(model), model.get_cpds("Class2").values.T
    labels = sorted((text.get_position()[1], text.get_text()) for text in figure.axes[0].texts if text.get_bbox_patch())
    assert [text for _, text in labels] == [f"{share:.0%}" for share in table.ravel() if share >= 0.05]
    assert_legible(figure)
    with pytest.raises(ValueError, match="no waves"):
        plots.plot_transitions(fitted("plain"))


def test_shares_follow_one_covariate_with_the_others_held():
    effects = analysis.covariate_effects(fitted("plain").rename_classes(NAMES), DATA, covariates=["age", "site"])
    curves = plots.plot_class_shares(effects, DATA, "age", at={"site": "north"})
    ages = curves.axes[0].lines[0].get_xdata()
    assert (ages[0], ages[-1]) == (DATA["age"].min(), DATA["age"].max())
    expected = effects.predicted_shares(pd.DataFrame({"age": ages, "site": "north"}))
    assert_allclose(heights(curves).T.ravel(), expected["estimate"])
    assert {"At site = north", *NAMES} <= texts(curves)
    points = plots.plot_class_shares(effects, DATA, "site", at={"age": 30})
    expected = effects.predicted_shares(pd.DataFrame({"age": 30, "site": ["north", "south"]}))
    assert_allclose(ends(points).swapaxes(0, 1).reshape(-1, 2), expected[["lower", "upper"]])
    assert_legible(curves)
    with pytest.raises(ValueError, match="not among the covariates"):
        plots.plot_class_shares(effects, DATA, "height")


@pytest.mark.parametrize(("kind", "latent", "at"), [("covariates", "Class", {}), ("waves", "Class2", {"Class1": 2})])
def test_one_step_shares_are_those_of_the_model(kind, latent, at):
    model = fitted(kind)
    figure = plots.plot_class_shares(analysis.covariate_effects(model, DATA, latent=latent), DATA, "age", at=at)
    table = model.to_network({"age": DATA["age"].max()}).get_cpds(latent).get_values()
    assert_allclose(heights(figure)[:, -1], table[:, at.get("Class1", 0)], atol=1e-6)


@pytest.mark.parametrize("parent_of", [lambda n: n // 3, lambda n: n - 1, lambda n: 0], ids=["bushy", "chain", "star"])
def test_the_branches_of_a_thousand_columns_reach_every_latent_on_a_page(parent_of):
    model = wide_tree(200, 1000, parent_of)
    branches = plots.list_branches(model)
    assert sorted(latent for latents in branches.values() for latent in latents) == sorted(model.latents)
    figures = {number: plots.plot_tree(model, branch=number) for number in (1, len(branches))}
    for number, figure in figures.items():
        columns = {child for latent in branches[number] for child in model.successors(latent)} - model.latents
        assert {text for text in texts(figure) if text.startswith("q")} == columns
    for figure in *figures.values(), plots.plot_overview(model):
        assert_legible(figure)
        assert max(figure.get_size_inches()) < 12
    with pytest.raises(ValueError, match="branch must be a number from 1"):
        plots.plot_tree(model, branch=0)


def test_an_overview_names_every_latent_and_its_questions():
    model = wide_tree(45, 135, lambda n: n // 2)
    model.nodes["q7"]["entry"] = {"wording": "Do you vote?"}
    figure = plots.plot_overview(model)
    assert {f"{latent} (2)" for latent in model.latents} <= texts(figure)
    assert any("Do you vote?" in text for text in texts(figure))
    assert_legible(figure)


def test_plots_draw_on_the_users_axes_and_leave_the_others_alone():
    model, curves = awkward_model(), pd.DataFrame({"a": [1, 2]})
    calls = [
        *(
            (plot, model)
            for plot in (plots.plot_profile_lines, plots.plot_profiles, plots.plot_tree, plots.plot_overview)
        ),
        (plots.plot_residuals, model, model.simulate(50, seed=0)),
        (plots.plot_transitions, fitted("waves")),
        (plots.plot_trace, quick().fit(KINDS["plain"](), DATA)),
        (plots.plot_cardinalities, pd.DataFrame(1, range(1, 7), ["aic", "bic", "sabic", "caic", "replicated"]) > 0),
        (plots.plot_errors, dict(curves.items())),
        (plots.plot_rates, curves),
    ]
    for plot, *arguments in calls:
        figure = Figure()
        own, other = figure.subplots(2)
        title = other.set_title("$x^2$")
        assert plot(*arguments, ax=own) is figure
        figure.draw_without_rendering()
        assert own.lines or own.collections
        assert title.get_parse_math()
        assert not (other.has_data() or figure.legends or figure.texts)
