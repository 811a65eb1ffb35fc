import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pgmpy.parameter_estimator import DiscreteBayesianEstimator, DiscreteEM

from pgm_hlc import (
    HLCModel,
    LatentTreeModel,
    LeftOutWarning,
    SpecificationWarning,
    TreeEM,
    TreeInference,
    is_regular,
    log_likelihood,
    n_parameters,
    reroot,
)

from .cases import FRAME, ITEMS, MODELS, chain, fitted, flat


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"families": "gausian"}, "Did you mean 'gaussian'"),
        ({"families": {"e": "ordinal"}}, "families names 'e', which is not a column"),
        ({"dependent": ["a", "b"]}, "must list sets of two or more"),
        ({"dependent": [("a", "b")], "joint": [("b", "c")]}, "Both dependent and joint name 'b'"),
        ({"dependent": [("a", "b")], "families": {"a": "gaussian"}}, "only if all are Gaussian"),
        ({"tied": [("a", "Class")]}, "must be all latents or all columns"),
        ({"tied": [("a", "b")], "families": {"a": "ordinal"}}, "must be of one family"),
        ({"varying": ["a"]}, "needs group"),
        ({"group": "a"}, "'a' cannot be both a node"),
        ({"group": "region", "covariates": "region"}, "already differ by the group"),
        ({"direct_effects": "sex"}, "must be a dict from column to formula"),
        ({"nested_in": "school"}, "needs both nested_in and upper_classes"),
        ({"nested_in": "school", "upper_classes": 2, "group": "region"}, "takes no group"),
    ],
)
def test_what_means_nothing_is_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        flat(ITEMS, 2, **keywords)


def test_a_wave_cannot_be_the_latent_of_clusters():
    with pytest.raises(ValueError, match="cannot be a wave"):
        chain([["a", "b"], ["c", "d"]], 2, nested_in="school")


def test_what_needs_plain_tables_refuses_other_models(tmp_path):
    with pytest.raises(ValueError, match="use LatentTreeModel"):
        HLCModel.latent_class(ITEMS, 2, group="region")
    with pytest.raises(ValueError, match="to_network"):
        fitted("group").save(tmp_path / "model.bif")
    with pytest.raises(ValueError, match="to_network"):
        TreeInference(fitted("covariates"))
    with pytest.raises(ValueError, match="Regularity is defined for one table per node"):
        is_regular(fitted("equal variances"))
    with pytest.raises(ValueError, match="what 'tied', 'waves' means"):
        reroot(fitted("tied"), "Class2")
    with pytest.raises(ValueError, match="DiscreteEM would ignore 'families'"):
        HLCModel.latent_class(ITEMS, 2, families="ordinal").fit(FRAME, DiscreteEM())


def test_ordinal_text_needs_an_order_which_is_then_kept():
    scale = ["never", "sometimes", "always"]
    text = FRAME[ITEMS].apply(lambda column: column.map(dict(enumerate(scale))))
    with pytest.raises(ValueError, match=r"the order of .* is not known"):
        flat(ITEMS, 2, families="ordinal").fit(text)
    model = HLCModel.latent_class(ITEMS, 2, families="ordinal").fit(
        text.astype(pd.CategoricalDtype(scale, ordered=True))
    )
    by_number = flat(ITEMS, 2, families="ordinal").fit(FRAME)
    assert model.states["a"] == scale
    assert log_likelihood(model.fit(text), text) == pytest.approx(log_likelihood(by_number, FRAME), abs=0.01)


@pytest.mark.filterwarnings("ignore:Class . of .* is empty")  # The clipped answers set the waves apart.
def test_tied_columns_pool_their_answers():
    data = FRAME.assign(a=FRAME["a"].clip(upper=1))
    model = HLCModel.latent_transition([["a", "b"], ["c", "d"]], 2).fit(data)
    assert model.states["a"] == [0, 1, 2]
    assert_allclose(model.get_cpds("a").values, model.get_cpds("c").values)


@pytest.mark.parametrize("seed", range(4))
def test_a_class_means_the_same_in_every_wave_and_group_though_nothing_is_tied(seed):
    rng = np.random.default_rng(seed)
    group = rng.integers(2, size=2000)
    first = rng.random(2000) < 0.2 + 0.6 * group
    second = first ^ (rng.random(2000) < 0.8)  # So the larger class changes with the wave, and with the group.
    waves = [["a1", "b1", "c1"], ["a2", "b2", "c2"]]
    data = pd.DataFrame(
        {n: rng.binomial(1, 0.1 + 0.8 * c) for wave, c in zip(waves, (first, second), strict=True) for n in wave}
    )
    model = chain(waves, 2, same_items=False, group="g", varying=list(data)).fit(
        data.assign(g=group), TreeEM(seed=seed)
    )
    yes = model.parameters().query("node in @data.columns and state == 1").groupby("parent_state")["estimate"]
    assert (yes.max() - yes.min()).max() < 0.2


@pytest.mark.parametrize("name", ["direct effects", "dependent"])
def test_the_network_for_given_covariates_has_the_models_likelihood(name):
    model = fitted(name)
    given = {
        column: value for column, value in {"age": 61, "sex": 1}.items() if column in model.declarations.given_columns
    }
    network, data = model.to_network(given), FRAME.assign(**given)
    assert network.check_model()
    assert log_likelihood(network, data) == pytest.approx(log_likelihood(model, data))


def test_rows_that_lack_a_covariate_are_counted_and_get_no_class():
    data = FRAME.assign(age=FRAME["age"].mask(FRAME.index < 7))
    with pytest.warns(LeftOutWarning, match="7 rows with a gap in 'age'"):
        model = flat(ITEMS, 2, covariates="age").fit(data)
    assert (model.fit_record.n_rows, model.fit_record.n_incomplete) == (393, 7)
    assert model.classify(data)["Class"].isna().tolist() == [True] * 7 + [False] * 393


def test_separation_is_reported():
    data = FRAME.assign(sure=(FRAME[ITEMS].mean(axis=1) > 1.4).astype(int))
    with pytest.warns(SpecificationWarning, match="'sure' all but separates the states of 'Class'"):
        flat(ITEMS, 2, covariates="sure").fit(data)


def test_a_covariate_of_clusters_must_be_constant_in_them():
    with pytest.raises(ValueError, match="must be the same for all rows of a cluster"):
        flat(ITEMS, 2, nested_in="school", upper_classes=2, covariates={"Upper": "age"}).fit(FRAME)


def test_a_refit_keeps_the_prior_of_a_general_model():
    prior = TreeEM(m_step_estimator=DiscreteBayesianEstimator(prior_type="BDeu", equivalent_sample_size=200), seed=0)
    model = flat([*ITEMS, "x"], 2, families={"x": "gaussian"}, joint=[("a", "b")], group="region").fit(FRAME, prior)
    before = model.parameters()["estimate"]
    assert model.specification.prior.sum() == pytest.approx(200 * (3 + 3))  # the sizes by group, a and b, c, and d
    assert_allclose(model.fit(FRAME).parameters()["estimate"], before, rtol=0.01)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("covariates", lambda file: file["declarations"]["covariates"][0].__setitem__(1, "__import__('os').getcwd()")),
        ("covariates", lambda file: file["estimates"].pop()),
        ("group", lambda file: file["groups"].pop()),
        ("group", lambda file: file["nodes"][-1]["scale"].update(deviation=0)),
        ("group", lambda file: file["estimates"][0].update(parameters={"probability": [0.9, 0.9]})),
        ("equal variances", lambda file: file["estimates"][-1]["parameters"].update(variance=[1, 2])),
        ("covariates", lambda file: file["margins"].clear()),
        ("group", lambda file: file["nodes"][0].update(table=[[0.5, 0.5]])),
        ("joint", lambda file: file["declarations"].update(mystery=1)),
    ],
)
def test_a_damaged_file_is_refused(name, damage, tmp_path):
    fitted(name).save(path := tmp_path / "model.json")
    damage(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="is damaged"):
        LatentTreeModel.load(path)


@pytest.mark.parametrize("keywords", [{"families": "ordinal"}, {"dependent": [(0, 1), (1, 2)]}], ids=str)
def test_a_fit_stops_where_the_maximum_is_at_infinity(keywords):
    """The classes share no answers, so the supremum is that of two separate tables."""
    rng = np.random.default_rng(0)
    classes = np.arange(600) % 2
    data = pd.DataFrame(rng.integers(2, size=(600, 5)) + 3 * classes[:, None])
    em = TreeEM(seed=0, max_iter=500).fit(flat(range(5), 2, **keywords), data)
    parts = [(0, 1), (1, 2), (3,), (4,)] if "dependent" in keywords else [(column,) for column in data]
    entropies = {
        part: data.groupby([classes, *part]).size().pipe(lambda n: n @ np.log(n / 300)) for part in [*parts, (1,)]
    }
    supremum = 600 * np.log(0.5) + sum(entropies[part] for part in parts) - ("dependent" in keywords) * entropies[1,]
    assert em.converged_
    assert em.log_likelihood_ == pytest.approx(supremum, abs=0.01)


@pytest.mark.parametrize("name_of", [list(FRAME).index, lambda name: (name, 1)])
def test_covariates_may_have_names_that_are_not_text(name_of):
    frame = FRAME.set_axis(pd.Index(map(name_of, FRAME), tupleize_cols=False), axis=1)
    items, age = list(map(name_of, ITEMS)), name_of("age")
    model = flat(items, 2, covariates=[age]).fit(frame, TreeEM(seed=0))
    by_text = flat(ITEMS, 2, covariates="age").fit(FRAME, TreeEM(seed=0))
    assert_allclose(model.predict_probability(frame), by_text.predict_probability(FRAME))
    assert list(model.simulate(given=frame)) == [*items, age]
    assert_allclose(model.to_network({age: 30}).cpds[0].values, by_text.to_network({"age": 30}).cpds[0].values)
    with pytest.raises(ValueError, match="both a node of the model and"):
        flat(items, 2, covariates=items[:1])


def test_an_absent_covariate_is_not_taken_for_a_node():
    with pytest.raises(
        ValueError, match=r"no column for 'Age', on which the model is conditional\. Did you mean 'age'"
    ):
        flat(ITEMS, 2, covariates="Age").fit(FRAME)


def test_simulated_counts_are_integers():
    assert fitted("mixed tree").simulate(5, seed=0)["n"].dtype == np.int64
    with pytest.warns(LeftOutWarning):
        counts = fitted("covariates").simulate(given=pd.DataFrame({"age": [30, None], "sex": 1}), seed=0)["n"]
    assert counts.dtype == "Int64"
    assert counts.isna().tolist() == [False, True]


@pytest.mark.parametrize(
    "edit", [lambda m: m.remove_node("x"), lambda m: m.remove_edge("G", "x"), lambda m: m.add_edge("x", "e")]
)
def test_an_edit_that_outdates_the_keywords_is_neither_fitted_nor_saved(edit, tmp_path):
    model = MODELS["mixed tree"]()
    edit(model)
    for use in lambda: model.fit(FRAME), lambda: model.save(tmp_path / "model.json"):
        with pytest.raises(ValueError, match="keywords no longer suit it: families names 'x'"):
            use()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: flat(ITEMS, 2, group=["region", "sex"]), "group must be the name of one column"),
        (lambda: flat(ITEMS, 2, nested_in=["school"], upper_classes=2), "nested_in must be the name of one column"),
        (lambda: flat(ITEMS, 2, covariates=3), "a formula or a list of columns, not 3"),
    ],
)
def test_a_misused_keyword_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_no_rows_can_be_simulated():
    assert fitted("group").simulate(0).shape == (0, 6)


def test_an_ordinal_item_with_one_answer_has_no_slope():
    model = flat(ITEMS, 2, families={"a": "ordinal"}, direct_effects={"a": "age"})
    with pytest.warns(SpecificationWarning, match="only one label"):
        model.fit(FRAME.assign(a=1), TreeEM(seed=0))
    assert n_parameters(model) == 1 + 3 * 2 * 2
    assert np.isfinite(model.parameters()["estimate"]).all()
