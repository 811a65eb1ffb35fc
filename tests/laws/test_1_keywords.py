"""Law 1. A keyword is honoured or refused.

It never vanishes, and adding one keeps the others and the numbers of states.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pgm_hlc import LatentTreeModel, Sample, TreeEM, log_likelihood, n_parameters

from .checks import assert_same_fit, for_draws, unless_refused, warm_start
from .draw import PSEUDO_COUNT, TEXT
from .enumeration import enumerate_fit


def estimates(model, nodes, kind):
    """The nodes may be all waves of a curve, whose growth factors then count too."""
    table = model.parameters()
    is_own = table["node"].isin([*nodes, tuple(nodes)])
    return table["estimate"][is_own & (table.get("kind", "probability") == kind)].to_numpy()


@for_draws()
def test_the_likelihood_is_that_of_the_declared_model(draw):
    oracle = enumerate_fit(draw)
    assert draw.model.latent_card == draw.blueprint.latent_card
    assert log_likelihood(draw.model, draw.sample()) == pytest.approx(oracle.log_likelihood, rel=1e-9)
    posteriors = draw.model.predict_probability(draw.sample(draw.used))
    for latent in draw.blueprint.latent_card:
        assert_allclose(posteriors.filter(regex=f"^{latent}_"), oracle.margin(oracle.posterior, latent), atol=1e-8)


@for_draws()
def test_the_estimates_obey_every_constraint(draw):
    """Ties, ordinal items, shared variances, associations, slopes and curves: the values are a sum of directions."""
    for tie in enumerate_fit(draw).ties():
        values = np.concatenate([factor.whiten(factor.values).ravel() for factor in tie])
        directions = np.hstack(
            [np.stack([each.ravel() for each in factor.whiten(factor.directions())]) for factor in tie]
        )
        nearest = np.linalg.lstsq(directions.T, values, rcond=None)[0] @ directions
        assert_allclose(values, nearest, rtol=0, atol=1e-6, err_msg=str(tie[0].members))
    if draw.has("fixed"):
        assert_allclose(estimates(draw.model, ["k1"], "probability"), draw.fixed_table.get_values().T.ravel())


@for_draws(lambda draw: not draw.has("prior"))
def test_no_free_direction_rises_from_the_fit(draw):
    assert_allclose(enumerate_fit(draw).rises(draw.fixed), 0, atol=0.02)


@for_draws(lambda draw: draw.has("prior") and not draw.has("fixed"))
def test_a_prior_adds_its_pseudo_counts(draw):
    oracle = enumerate_fit(draw)
    shares = oracle.weights[:, None] * oracle.margin(oracle.posterior, "Class1")
    counts = PSEUDO_COUNT + np.stack([shares[draw.used["k1"] == label].sum(axis=0) for label in TEXT], axis=1)
    expected = counts / counts.sum(axis=1, keepdims=True)
    assert_allclose(estimates(draw.model, ["k1"], "probability"), expected.ravel(), atol=1e-4)


@for_draws(at_most=2)
def test_a_model_of_a_model_is_the_same_model(draw):
    """The numbers of states may come from the model's arguments, or only from its fit, as in a learned tree."""
    unsized = replace(draw.blueprint, latent_card=dict.fromkeys(draw.blueprint.latent_card)).build()
    unsized.fit(draw.sample(), draw.em(latent_card=draw.blueprint.latent_card, max_iter=0))
    for source in (draw.blueprint.build(), draw.model, unsized):
        assert LatentTreeModel(source).latent_card == draw.blueprint.latent_card
    assert_same_fit(draw, LatentTreeModel(unsized).fit(draw.sample(), draw.estimator()))


@for_draws(lambda draw: draw.blueprint.keywords, at_most=2)
def test_adding_a_keyword_keeps_the_others(draw):
    keywords = draw.blueprint.keywords
    for name in keywords:
        try:
            without = draw.blueprint.changed(**{name: None}).build()
        except ValueError:  # Another keyword needs this one, as `varying` needs `group`.
            continue
        model = LatentTreeModel(without, **{name: keywords[name]})
        assert model.latent_card == draw.blueprint.latent_card, name
        model.fit(draw.sample(), draw.em(max_iter=0))
        assert n_parameters(model) == n_parameters(draw.model), name
        assert len(model.parameters()) == len(draw.model.parameters()), name


@for_draws(lambda draw: draw.has("nested_in"), at_most=1)
def test_a_multilevel_model_refuses_groups_and_sampling_weights(draw):
    with pytest.raises(ValueError, match="group"):
        draw.fit(blueprint=draw.blueprint.changed(group="g"))
    with pytest.raises(ValueError, match="sampling"):
        draw.blueprint.build().fit(Sample(draw.frame, "psu", "sampling"), draw.estimator())


@for_draws(lambda draw: draw.has("growth"), at_most=3)
def test_a_curve_refuses_what_it_cannot_honour(draw):
    blueprint = draw.blueprint
    first, second, *_ = blueprint.curve_waves
    for name in ("tied", "dependent", "joint"):
        with pytest.raises(ValueError, match=first):
            blueprint.changed(**{name: [(first, second)]}).build()
    for name in ("direct_effects", "direct_effects_by_class"):
        with pytest.raises(ValueError, match=first):
            blueprint.changed(**{name: {first: "x"}}).build()
    with pytest.raises(ValueError, match=first):
        blueprint.with_gaussians(equal_variances=True).with_curve(residuals_by_class=True).build()


@for_draws(lambda draw: draw.choices["shape"] == "chain" and not draw.has("tied"), at_most=3)
def test_waves_with_unlike_columns_are_fitted_or_refused(draw):
    longer = replace(draw.blueprint, parents=draw.blueprint.parents | {"z2": "Class2"})
    rows = draw.used.assign(z2=draw.used["stratum"])
    if model := unless_refused(lambda: draw.fit(rows, longer), naming="wave"):
        assert n_parameters(model) == n_parameters(draw.model) + 3 * draw.choices["n_classes"]


@for_draws(at_most=3)
def test_any_node_can_be_fixed(draw):
    """One node of each kind is held at the draw's estimates, in a fit to other rows."""
    blueprint = draw.blueprint
    kinds = {(blueprint.family(node), len(blueprint.bound_to(node)), node[0]): node for node in blueprint.parents}
    rows = draw.used.sort_values("x").iloc[len(draw.used) // 4 :]
    oracle = enumerate_fit(draw)
    free = draw.blueprint.build().fit(draw.sample(rows), TreeEM(max_iter=0, seed=0))
    for node in draw.rng().permutation(list(kinds.values()))[:3].tolist():
        fixed = blueprint.bound_to(node)
        model = blueprint.build().fit(draw.sample(rows), warm_start(draw.model, fixed=fixed, max_iter=3))
        # Under covariates or individual times a probability is that at their means, which have moved.
        has_moved = node in blueprint.formulas or (node in blueprint.curve_waves and draw.has("individual_times"))
        for kind in [
            "intercept",
            "slope",
            "offset",
            "mean",
            "variance",
            "covariance",
            *["probability"] * (not has_moved),
        ]:
            assert_allclose(estimates(model, fixed, kind), estimates(draw.model, fixed, kind), atol=1e-9, err_msg=node)
        assert n_parameters(free) - n_parameters(model) == oracle.n_free(fixed), node


@for_draws(lambda draw: draw.has("weights"), at_most=2)
def test_the_type_of_weights_can_be_an_argument(draw):
    weights = {"sample_weight": "w", "weight_type": draw.weight_type}
    model = draw.blueprint.build().fit(draw.frame, draw.estimator(), **weights)
    assert model.fit_record.weighting == draw.weight_type
    assert_same_fit(draw, model)
    assert log_likelihood(draw.model, draw.frame, **weights) == pytest.approx(enumerate_fit(draw).log_likelihood)


def fit_formula(draw, formula, rows):
    blueprint = draw.blueprint.changed(covariates=dict.fromkeys(draw.blueprint.row_latents, formula))
    return blueprint.build().fit(rows, draw.estimator())


@for_draws(lambda draw: draw.has("covariates"), at_most=1)
def test_no_term_of_a_formula_vanishes(draw):
    if model := unless_refused(lambda: fit_formula(draw, "x + x**2", draw.used), naming="x"):
        assert n_parameters(model) == n_parameters(fit_formula(draw, "x + I(x**2)", draw.used))


@for_draws(lambda draw: draw.has("covariates"), at_most=1)
def test_poly_has_the_orthonormal_columns_of_r(draw):
    q, r = np.linalg.qr(np.vander(draw.used["x"] - draw.used["x"].mean(), 3, increasing=True))
    columns = q * np.sign(np.diag(r))
    rows = draw.used.assign(linear=columns[:, 1], quadratic=columns[:, 2])
    if model := unless_refused(lambda: fit_formula(draw, "poly(x, 2)", rows), naming="poly"):
        expected = estimates(fit_formula(draw, "linear + quadratic", rows), ["Class1"], "slope")
        assert_allclose(estimates(model, ["Class1"], "slope"), expected, rtol=0.01, atol=0.1)


def unpaired_ordinal_items(draw):
    blueprint = draw.blueprint
    return [item for item in blueprint.columns_of("ordinal") if blueprint.set_of(item, "dependent", "joint") == (item,)]


@for_draws(unpaired_ordinal_items, at_most=2, smallest=True)
def test_an_ordinal_scale_keeps_its_declared_steps(draw):
    """With the answers at the points 0, 1 and 3 of a scale, the second step has twice the effect of the first."""
    items = draw.blueprint.bound_to(unpaired_ordinal_items(draw)[-1])  # The waves of a curve come last.
    points = {item: draw.used[item].map({1: 0, 2: 1, 3: 3}).astype("Int64") for item in items}
    categoricals = {item: pd.Categorical(points[item], range(5), ordered=True) for item in items}
    state_names = {item: list(range(5)) for item in items}
    for model in (
        draw.fit(draw.used.assign(**categoricals)),
        draw.fit(draw.used.assign(**points), state_names=state_names),
    ):
        table = model.parameters()
        table = table[(table["node"] == items[0]) & (table.get("kind", "probability") == "probability")]
        logs = np.log(table["estimate"][table["state"].isin([0, 1, 3])].to_numpy()).reshape(-1, 3)
        if logs[:2].min() < np.log(1e-11):  # The floor has hidden the size of a step.
            continue
        first_step, second_step = np.diff(logs[1] - logs[0])
        assert second_step == pytest.approx(2 * first_step, abs=1e-4)


@for_draws()
def test_models_are_equal_only_if_they_declare_the_same(draw):
    model = draw.blueprint.build()
    assert model == draw.blueprint.build()
    assert hash(model) == hash(draw.blueprint.build())
    more_classes = {latent: n_classes + 1 for latent, n_classes in draw.blueprint.latent_card.items()}
    others = [replace(draw.blueprint, latent_card=more_classes), draw.blueprint.changed(covariates={"Class1": "psu"})]
    if draw.has("growth"):
        others += [draw.blueprint.with_curve(times=range(4)), draw.blueprint.with_curve(growth_covariates="psu")]
    if draw.has("prior_rows"):
        others.append(draw.blueprint.with_gaussians(prior_rows=0))
    for other in others:
        assert model != other.build()
    assert hash(model) != hash(others[0].build())


@for_draws(lambda draw: draw.has("dependent", "joint", "random_effects"))
def test_the_graph_knows_of_local_dependence(draw):
    model = draw.blueprint.build()
    pairs = {name: draw.blueprint.keywords.get(name, []) for name in ("dependent", "joint")}
    pairs["growth"] = [draw.blueprint.curve_waves[:2]] * draw.has("random_effects")
    for name in pairs:
        for first, second in pairs[name]:
            query = partial(model.is_dconnected, first, second, observed=[draw.blueprint.parents[first]])
            assert unless_refused(query, naming=name) in (True, None)
