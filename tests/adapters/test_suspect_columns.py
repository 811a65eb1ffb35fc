import itertools

import numpy as np
import pandas as pd
import pytest

from pgm_hlc import HLCModel, datasets
from pgm_hlc.data.suspects import refuse_suspect_columns

RNG = np.random.default_rng(0)
ITEMS = pd.DataFrame(RNG.integers(2, size=(300, 3)), columns=["a", "b", "c"])


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("serial", RNG.permutation(300), "an identifier"),
        ("email", [f"{number}@example.org" for number in range(300)], "an identifier"),
        ("household_id", np.arange(300) // 4, "an identifier"),
        ("comments", [f"remark {number}" if number % 4 == 0 else "no" for number in range(300)], "free text"),
        ("contact", [f"p{number}@example.org" if number < 2 else None for number in range(300)], "free text"),
        ("other", ["Peat", "peat", *[None] * 298], "free text"),
        ("why", ["no"] * 296 + ["too far", "my knee", "ask Ann", "rain"], "free text"),
        ("WTFINAL", RNG.choice([0.61, 0.8, 0.93, 1.1, 1.37, 2.2], 300), "a count or weight"),
        ("height", RNG.normal(170, 9, 300), "a continuous"),
        ("age", RNG.integers(18, 95, 300), "a count or a continuous"),
        ("weight", RNG.choice([0.5, 1.5], 300), "a count or weight"),
    ],
)
def test_suspects_are_named(name, values, kind):
    with pytest.raises(ValueError, match=f"'{name}' looks like {kind}"):
        refuse_suspect_columns(ITEMS.assign(**{name: values}))


@pytest.mark.parametrize(
    ("name", "counts"), [("count", [1, 2, 1, 1, 3, 1, 2, 1]), ("people", [170, 15, 6, 4, 17, 83, 1, 128])]
)
def test_the_counts_of_a_frequency_table_are_suspect(name, counts):
    patterns = pd.DataFrame(itertools.product([0, 1], repeat=3))
    with pytest.raises(ValueError, match=f"'{name}' looks like a count"):
        refuse_suspect_columns(patterns.assign(**{name: counts}))


@pytest.mark.parametrize("n_rows", [3, 12, 40, 300])
def test_real_items_pass(n_rows):
    rng = np.random.default_rng(0)
    data = ITEMS.assign(
        scale=rng.integers(11, size=300),
        stars=rng.integers(1, 11, size=300) / 2,
        state=[f"state {number}" for number in rng.integers(min(50, n_rows // 3), size=300)],
        state_code=rng.integers(1, 1 + min(56, n_rows // 2), size=300),
        frequency=rng.integers(1, 6, size=300),
        N=rng.integers(1, 3, size=300),
        paid=rng.random(300) < 0.5,
    )
    refuse_suspect_columns(data.head(n_rows))


def test_a_rare_point_of_a_shared_scale_is_no_free_text():
    scale = ["never", "rarely", "sometimes", "often", "always"]
    refuse_suspect_columns(pd.DataFrame({"common": scale * 20, "skewed": ["never"] * 95 + scale}))


def test_free_text_is_refused_even_where_a_model_names_it():
    data = ITEMS.assign(other=["Call Ann", "My own field", *[None] * 298])
    with pytest.raises(ValueError, match="'other' looks like free text") as error:
        HLCModel.latent_class(data.columns, 2).fit(data)
    assert "Ann" not in str(error.value)


@pytest.mark.parametrize("name", sorted({*datasets.names()} - {"health", "iris", "penguins"}))
def test_bundled_items_pass(name):
    refuse_suspect_columns(datasets.load(name)[datasets.items(name)])
