"""Law 3. A warm start with no step is the model that it came from, on any rows. A refit keeps every class's name."""

from numpy.testing import assert_allclose

from pgm_hlc import MultipleRestartEM, log_likelihood

from .checks import assert_same_classes, for_draws, warm_start


def assert_same_model(draw, source, started):
    assert_same_classes(source, started, draw.used, atol=1e-7)
    sample = draw.sample(draw.used)
    assert_allclose(log_likelihood(started, sample), log_likelihood(source, sample), rtol=1e-9)


def reversed_classes(draw):
    return draw.model.reorder_classes(range(draw.choices["n_classes"])[::-1], latent="Class1")


@for_draws(at_most=3)
def test_a_warm_start_overrides_the_fit_that_a_model_has(draw):
    source = reversed_classes(draw)
    for model in (draw.blueprint.build(), draw.model.copy()):
        assert_same_model(draw, source, model.fit(draw.sample(), warm_start(source, max_iter=0)))


@for_draws(at_most=8)
def test_a_warm_start_on_other_rows_is_the_same_model(draw):
    """The other rows have other means and spreads of all numbers, and other shares of the groups."""
    rows = draw.used[(draw.used["g"] == "east") | (draw.used["stratum"] < 2)].copy()
    numbers = ["x", "size", *draw.blueprint.time_columns, *draw.blueprint.columns_of("gaussian", "poisson")]
    rows[numbers] = 2 * rows[numbers] + 3
    for model in (draw.blueprint.build(), draw.model.copy()):
        assert_same_model(draw, draw.model, model.fit(draw.sample(rows), warm_start(draw.model, max_iter=0)))


def assert_refits_keep_names(draw, model, fixed, may_climb=True):
    """Only a refit that finds the same maximum has the same classes."""
    for latent, n_classes in model.latent_card.items():
        model = model.rename_classes([f"{latent} {letter}" for letter in "zyx"[:n_classes]], latent=latent)
    tables = {node: model.get_cpds(node) for node in fixed}
    n_compared = 0
    em = draw.em(init_cpds=tables or None, fixed=fixed)
    restarts = [MultipleRestartEM(em, n_starts=8, initial_steps=15, seed=seed, n_jobs=1) for seed in range(4)]
    for search in (*restarts, None):
        if search is None and n_compared:  # The default search is for when a few starts miss the maximum.
            break
        refit = model.copy().fit(draw.sample(), search)
        if abs(log_likelihood(refit, draw.sample()) - log_likelihood(model, draw.sample())) < 1e-3:
            assert_same_classes(model, refit, draw.used, atol=0.05)
            n_compared += 1
    if not n_compared and may_climb:  # The model's few starts missed the maximum that the default search finds.
        assert log_likelihood(refit, draw.sample()) > log_likelihood(model, draw.sample())
        assert_refits_keep_names(draw, refit, fixed, may_climb=False)
    else:
        assert n_compared


@for_draws(at_most=2)
def test_a_refit_keeps_the_names_of_the_classes(draw):
    assert_refits_keep_names(draw, reversed_classes(draw), draw.fixed)


@for_draws(lambda draw: draw.choices["shape"] == "chain" and draw.has("tied") and not draw.has("nested_in"), at_most=2)
def test_a_refit_keeps_the_names_in_a_chain_with_few_items(draw):
    """The transitions then say as much about a class as its answers do."""
    items = [column for column in draw.blueprint.columns if column[0] in "ab"]
    model = draw.blueprint.restricted([*draw.blueprint.latent_card, *items]).build()
    assert_refits_keep_names(draw, model.fit(draw.sample(), draw.estimator(init_cpds=None, fixed=[])), [])
