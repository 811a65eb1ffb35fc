"""A keyword silences the warning "not identified" just if it identifies the model."""

import warnings

import numpy as np
import pandas as pd
import pytest

from pgm_hlc import LatentTreeModel, TreeEM

RNG = np.random.default_rng(0)
N_ROWS = 240
ROWS = pd.DataFrame(RNG.integers(2, size=(N_ROWS, 5)), columns=list("abcde")).assign(
    site=RNG.integers(2, size=N_ROWS),
    age=RNG.normal(size=N_ROWS),
    scale=RNG.integers(5, size=N_ROWS),
    other=RNG.integers(5, size=N_ROWS),
    count=RNG.poisson(3, size=N_ROWS),
    couple=np.arange(N_ROWS) // 2,
    school=np.arange(N_ROWS) // 20,
)
ALL_TIED = [tuple("abcde")]

# Each comment compares the parameters with what the data can determine.
CASES = [
    ("abcd", 4, {"families": "ordinal"}, False),  # Binary items are as free as before: 19 against 15.
    ("abcd", 3, {"families": "ordinal"}, False),  # Goodman's case: 14 parameters of rank 13.
    ("abc", 2, {"families": "ordinal"}, True),
    (["scale", "other"], 2, {}, False),  # A matrix of rank 2 has many factorisations.
    (["scale", "other"], 2, {"families": "ordinal"}, True),
    ("ab", 2, {"group": "site"}, True),  # Hui and Walter's two tests in two populations: 6 against 6.
    ("abcd", 3, {"group": "site", "varying": list("abcd")}, False),  # Goodman's case in each group.
    ("abc", 2, {"group": "site", "varying": list("abc")}, True),
    ("abcd", 2, {"joint": [("a", "b"), ("c", "d")]}, False),  # A matrix again.
    ("abcd", 2, {"joint": [("a", "b")]}, True),
    ("abc", 2, {"dependent": [("a", "b")]}, False),  # 8 against 7.
    ("ab", 2, {"covariates": "site"}, True),  # Hui and Walter again.
    ("a", 2, {"covariates": "site"}, False),  # 4 against 2.
    ("ab", 3, {"covariates": "site"}, False),  # 10 against 6.
    ("ab", 2, {"covariates": "age"}, True),
    ("ab", 2, {"direct_effects": {"a": "site"}}, False),  # b has the same margin at both sites: 6 against 5.
    ("abcde", 3, {"tied": ALL_TIED}, True),  # A mixture of K binomials needs 2K - 1 trials.
    ("abcde", 4, {"tied": ALL_TIED}, False),
    (["count"], 2, {"families": "poisson"}, True),
    ("abc", 2, {"nested_in": "school", "upper_classes": 2}, True),
    ("abc", 2, {"nested_in": "couple", "upper_classes": 2}, False),  # Two trials are too few for two binomials.
    ("a", 2, {"nested_in": "school", "upper_classes": 2}, False),  # 5 against 3.
]


@pytest.mark.parametrize(("columns", "n_classes", "keywords", "is_identified"), CASES, ids=str)
def test_the_warning_is_given_just_to_unidentified_models(columns, n_classes, keywords, is_identified):
    with warnings.catch_warnings(record=True, action="always") as caught:
        LatentTreeModel.latent_class(list(columns), n_classes, **keywords).fit(ROWS, TreeEM(seed=0, tol=1.0))
    assert any("not identified" in str(each.message) for each in caught) != is_identified
