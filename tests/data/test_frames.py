import numpy as np
import pandas as pd
import pytest

from pgm_hlc.data.frames import StateChoice, encode
from pgm_hlc.data.weights import read_weights


@pytest.mark.parametrize(
    ("column", "states"),
    [
        (pd.Series(["b", None, "a"]), ["a", "b"]),
        (pd.Series(["b", np.nan, "a"], dtype=object), ["a", "b"]),
        (pd.Series([2.0, np.nan, -1.0]), [-1, 2]),
        (pd.Series([2.5, np.nan, 1.0]), [1.0, 2.5]),
        (pd.Series([7, pd.NA, 3], dtype="Int64"), [3, 7]),
        (pd.Series([True, pd.NA, False], dtype="boolean"), [False, True]),
        (pd.Series([True, None, False], dtype=object), [False, True]),
        (pd.Series(["z", None, 10], dtype=object), [10, "z"]),
        (pd.Series(pd.Categorical(["b", None, "a"], categories=["c", "b", "a"])), ["a", "b"]),
        (pd.to_datetime(pd.Series(["2021", None, "2020"])), [pd.Timestamp("2020"), pd.Timestamp("2021")]),
    ],
)
def test_any_dtype_gives_sorted_plain_labels(column, states):
    codes, found = encode(pd.DataFrame({"x": column}), ["x"], StateChoice({}))
    assert codes.tolist() == [[1, -1, 0]]
    assert found["x"] == states
    assert [type(state) for state in found["x"]] == [type(state) for state in states]


def test_declared_states_keep_their_order_and_unseen_ones():
    codes, found = encode(pd.DataFrame({"x": [1.0, 3.0]}), ["x"], StateChoice({"x": [3, 2, 1]}))
    assert (codes.tolist(), found) == ([[2, 0]], {"x": [3, 2, 1]})


@pytest.mark.parametrize(
    ("data", "states", "message"),
    [
        (pd.DataFrame({"Age ": [1]}), {}, "no column for 'age'.*Did you mean 'Age '"),
        (pd.DataFrame([[1, 2]], columns=["age", "age"]), {}, "more than one column named 'age'"),
        (pd.DataFrame({"age": []}), {}, "no rows"),
        (pd.DataFrame({"age": [None]}), {}, "'age' has no values"),
        (pd.DataFrame({"age": [3]}), {"age": [1, 2]}, "'age' holds 3, but its states are 1, 2"),
        (pd.DataFrame({"age": range(10_001)}), {}, "'age' has 10,001 different values"),
        (pd.DataFrame({"age": [[1]]}), {}, "'age' holds values that cannot be labels"),
    ],
)
def test_bad_columns_are_named(data, states, message):
    with pytest.raises(ValueError, match=message):
        encode(data, ["age"], StateChoice(states))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "row 'b' has -1"),
        ([np.nan, 1], "row 'a' has nan"),
        ([np.inf, 1], "row 'a' has inf"),
        ([1], "1 values, but the data has 2 rows"),
        ([0, 0], "zero for every row"),
        (["x", "y"], "one number per row"),
        (pd.Series([1, 2], index=["b", "a"]), "another order"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(ValueError, match=f"sample_weight.*{message}"):
        read_weights(pd.DataFrame({"x": [0, 1]}, index=["a", "b"]), weights, "sample_weight")
