import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork

from pgm_hlc.data import reader
from pgm_hlc.model.hlc import HLCModel
from pgm_hlc.model.inference import TreeInference
from pgm_hlc.support.alerts import ImpossibleRowWarning

from .. import oracle


@pytest.fixture
def model():
    model = HLCModel([("H", "G"), ("H", "a"), ("G", "b"), ("G", "c")])
    return oracle.with_random_cpds(model, {"H": 2, "G": 3, "a": 2, "b": 3, "c": 2}, np.random.default_rng(0))


@pytest.fixture
def twins():
    """Both leaves copy the class, so rows in which they differ are impossible."""
    model = HLCModel.latent_class(["a", "b"], 2)
    model.add_cpds(TabularCPD("Class", 2, [[0.5], [0.5]]), *(TabularCPD(x, 2, np.eye(2), ["Class"], [2]) for x in "ab"))
    return model


@pytest.mark.parametrize("seed", range(8))
def test_predictions_equal_enumeration(seed):
    model = HLCModel.from_network(oracle.random_network(seed, n_nodes=6))
    data = oracle.random_data(model, seed).set_axis([2, 0, 2] * 10)
    assignments, joints = oracle.row_joints(model, data)
    shares = joints / joints.sum(axis=1, keepdims=True)
    latents = [node for node in model if node in model.latents]
    cluttered = data.assign(other=0.5)

    best = assignments.iloc[joints.argmax(axis=1)].set_axis(data.index)[[*data, *latents]]
    assert_frame_equal(model.predict(cluttered).astype(object), best.astype(object))

    states = model.states
    expected = {f"{node}_{state}": shares @ (assignments[node] == state) for node in latents for state in states[node]}
    probabilities = model.predict_probability(cluttered)
    assert_frame_equal(probabilities, pd.DataFrame(expected, data.index), rtol=0, atol=1e-12)

    classes = {node: probabilities.filter(regex=f"^{node}_").to_numpy().argmax(axis=1) for node in latents}
    assert_frame_equal(model.classify(cluttered), pd.DataFrame(classes, data.index))


def test_a_latents_column_is_evidence_and_an_absent_leaf_is_predicted(model):
    data = pd.DataFrame({"H": [0, 1, 1], "b": ["s0", "s2", "s1"]})
    peer = DiscreteBayesianNetwork.predict_probability(model, data)
    assert_frame_equal(model.predict_probability(data), peer, check_like=True)
    assert_frame_equal(model.predict(data), DiscreteBayesianNetwork.predict(model, data), check_like=True)


def test_another_algorithm_keeps_rows_and_columns(model):
    data = oracle.random_data(model, 0, n_rows=6).set_axis([2, 0, 2] * 2).assign(other=1)
    predicted = model.predict(data, algo=VariableElimination, n_jobs=1)
    assert_frame_equal(predicted.astype(object), model.predict(data).astype(object))


def test_stochastic_predictions_are_seeded_posterior_draws(model):
    data = pd.DataFrame({"b": ["s1"] * 10_000})
    draws = model.predict(data, stochastic=True, seed=1)
    assert_frame_equal(draws, model.predict(data, stochastic=True, seed=1))
    assert draws["H"].mean() == pytest.approx(model.predict_probability(data[:1])["H_1"][0], abs=0.02)


def test_an_impossible_row_gets_gaps(twins):
    data = pd.DataFrame({"a": [1, 0], "b": [1, 1]})
    with pytest.warns(ImpossibleRowWarning) as caught:
        classes, predicted, probabilities = twins.classify(data), twins.predict(data), twins.predict_probability(data)
    assert len(caught) == 3
    assert classes["Class"].tolist() == predicted["Class"].tolist() == [1, pd.NA]
    assert_frame_equal(predicted[["a", "b"]], data)
    assert_allclose(probabilities, [[0, 1], [np.nan, np.nan]])


@pytest.mark.parametrize(
    ("method", "columns", "message"),
    [
        ("predict", {"z": [0]}, "None of the data's columns"),
        ("predict", {"a": [7]}, "Column 'a' holds 7"),
        ("predict_probability", {"a": []}, "no rows"),
        ("predict_probability", {"a": [0], "b": [0], "Class": [0]}, "nothing is left"),
        ("predict", {"a": ["0"]}, "'a' holds '0', but its states are 0, 1. The types differ"),
        ("predict", {"a": [0], "Class": ["democrat"]}, "'Class' has a latent's name.*Drop or rename"),
        ("classify", {"a": [0]}, "no column for 'b'"),
    ],
)
def test_bad_data_is_refused(twins, method, columns, message):
    with pytest.raises(ValueError, match=message):
        getattr(twins, method)(pd.DataFrame(columns))


@pytest.mark.parametrize("evidence", [{}, {"b": "s2", "H": 1}])
def test_simulated_rows_follow_the_model(model, evidence):
    assignments, joints = oracle.row_joints(model, pd.DataFrame([evidence]))
    samples = model.simulate(20_000, evidence=evidence, include_latents=True, seed=0)
    shares = samples.value_counts(normalize=True).reindex(pd.MultiIndex.from_frame(assignments), fill_value=0)
    assert_allclose(shares, joints[0] / joints.sum(), atol=0.01)


def test_simulate_is_seeded_categorical_and_leaves_numpy_alone(model):
    before = np.random.get_state()[1].copy()
    samples = model.simulate(5, seed=3)
    assert_frame_equal(samples, model.simulate(5, seed=3))
    assert {node: list(samples[node].cat.categories) for node in samples} == {x: model.states[x] for x in "abc"}
    assert (np.random.get_state()[1] == before).all()


@pytest.mark.filterwarnings("ignore:The inplace keyword")  # pgmpy's sampler, on pandas 3.1
def test_interventions_and_missingness_go_to_pgmpy(model):
    always_missing = TabularCPD("a*", 2, [[0, 0], [1, 1]], ["c"], [2], {"a*": [0, 1], "c": ["s0", "s1"]})
    samples = model.simulate(20, do={"b": "s1"}, missing_prob=always_missing, return_full=True, show_progress=False)
    assert list(samples) == ["a", "b", "c", "a_full"]
    assert samples["a"].isna().all()
    assert (samples["b"] == "s1").all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"evidence": {"a": 0, "b": 1}}, "impossible"),
        ({"evidence": {"class": 0}}, "Did you mean 'Class'"),
        ({"evidence": {"a": 5}}, "gives 'a' the state 5"),
        ({"evidence": {"a": [0]}}, r"gives 'a' the state \[0\]"),
        ({"n_samples": -1}, "n_samples"),
        ({"n_samples": True}, "n_samples"),
        ({"seed": -1}, "seed"),
    ],
)
def test_simulate_refuses_bad_arguments(twins, arguments, message):
    with pytest.raises(ValueError, match=message):
        twins.simulate(**arguments)


def coin_model(states=(0, 1)):
    model = HLCModel([("H", "x")])
    names = {"H": [0, 1], "x": list(states)}
    model.add_cpds(TabularCPD("H", 2, [[0.5], [0.5]]), TabularCPD("x", 2, [[0.9, 0.3], [0.1, 0.7]], ["H"], [2], names))
    return model


def test_every_edit_to_a_model_reaches_the_next_prediction():
    model, data = coin_model(), pd.DataFrame({"x": [0]})
    assert model.predict_probability(data)["H_0"].item() == pytest.approx(0.75)
    model.get_cpds("H").values[:] = [0.25, 0.75]
    assert model.predict_probability(data)["H_0"].item() == pytest.approx(0.5)
    model.get_cpds("x").state_names["x"].reverse()
    assert model.predict_probability(data)["H_0"].item() == pytest.approx(1 / 22)
    model.add_cpds(*coin_model((False, True)).cpds)
    assert model.simulate(3)["x"].cat.categories.dtype == bool
    model.get_cpds("x").state_names["x"][:] = [0, 1]
    assert model.simulate(3)["x"].cat.categories.dtype == int
    model.latents = {"H", "x"}
    assert list(model.classify(data)) == ["H", "x"]
    model.get_cpds("H").values[:] = [0.25, 0.25]
    with pytest.raises(ValueError, match="'H' in the model is not a probability table"):
        model.predict_probability(data)
    model.remove_edge("H", "x")
    with pytest.raises(ValueError, match="has the parents"):
        model.predict_probability(data)


@pytest.mark.parametrize("dtype", ["int8", "float32", "Int64", "Float64", "object", "category", "int64[pyarrow]"])
def test_numbers_of_any_dtype_are_the_same_labels(dtype, monkeypatch):
    monkeypatch.setattr(reader, "_CELLS_PER_CHUNK", 2)
    values = [7, -3, 7, 7, -3] if dtype == "int8" else [7, -3, None, 7, -3]
    data = pd.DataFrame({"id": list("abcde"), "x": pd.Series(values, dtype=dtype)})
    expected = [{7: 0.75, -3: 0.125, None: 0.5}[value] for value in values]
    for frame in (data, data[["x"]]):
        assert coin_model((7, -3)).predict_probability(frame)["H_0"].tolist() == pytest.approx(expected)
    with pytest.raises(ValueError, match="'x' holds -3"):
        coin_model((7, 3)).predict_probability(data)


def test_integers_that_floats_cannot_tell_apart_stay_apart():
    model = coin_model((2**53, 2**53 + 1))
    found = model.predict_probability(pd.DataFrame({"x": [2**53 + 1, 2**53]}))
    assert found["H_0"].tolist() == pytest.approx([0.125, 0.75])


@pytest.mark.parametrize(("states", "unseen", "dtype"), [((0, 1), 5, int), ("ab", "c", str), ("ab", "c", "category")])
def test_unseen_labels_can_be_made_gaps(states, unseen, dtype):
    model, data = coin_model(states), pd.DataFrame({"x": pd.Series([states[0], unseen], dtype=dtype), "other": unseen})
    before = data.copy()
    with pytest.raises(ValueError, match=rf"'x' holds {unseen!r}.*mask_unseen"):
        model.predict_probability(data)
    masked = model.mask_unseen(data)
    assert model.predict_probability(masked)["H_0"].tolist() == pytest.approx([0.75, 0.5])
    assert masked["other"].equals(before["other"])
    assert data.equals(before)


@pytest.mark.parametrize("column", [pd.Series(["a", "c"]), pd.Series(["a", "c"], dtype=object), pd.Series([0.5, 9.0])])
def test_masking_keeps_dtypes_and_a_column_named_like_a_latent(column):
    data = pd.DataFrame({"x": column, "H": ["keep", "this"]})
    assert_frame_equal(coin_model((column[0], "b")).mask_unseen(data), data.assign(x=column.mask([False, True])))


def test_categories_that_no_row_has_are_not_labels():
    data = pd.DataFrame({"x": pd.Categorical(["b", None, "a"], categories=["unused", "b", "a"])})
    assert coin_model("ab").predict_probability(data)["H_0"].tolist() == pytest.approx([0.125, 0.5, 0.75])


def test_naming_a_results_axes_changes_nothing_else():
    model, data = coin_model(), pd.DataFrame({"x": [0, 1]})
    for method in model.predict, model.predict_probability, model.classify:
        result = method(data)
        result.index.name = result.columns.name = "mine"
        assert data.index.name is method(data).columns.name is None


def test_a_row_with_gaps_serves_as_evidence(model):
    row = pd.Series({"a": "s1", "b": None, "c": np.nan})
    assert_frame_equal(model.simulate(50, evidence=row, seed=0), model.simulate(50, evidence={"a": "s1"}, seed=0))
    assignments, [joint] = oracle.row_joints(model, row.to_frame().T)
    expected = pd.Series(joint / joint.sum()).groupby(assignments["b"]).sum()
    assert_allclose(TreeInference(model).query(["b"], row).values, expected)
