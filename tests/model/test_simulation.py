"""Draws given evidence, against draws with none of which only those that match it are kept."""

import numpy as np
import pandas as pd
import pytest

from pgm_hlc import LatentTreeModel

from .kinds import ITEMS, draw, fitted, quick

N = 100_000


@pytest.fixture(scope="module")
def grouped():
    rows = pd.concat([draw((0.8, 0.1, 0.1)).assign(site="north"), draw((0.1, 0.1, 0.8), 1, 400).assign(site="south")])
    families = {"height": "gaussian", "mass": "gaussian", "visits": "poisson"}
    model = LatentTreeModel.latent_class(
        [*ITEMS, *families], 3, families=families, joint=[("height", "mass")], group="site"
    )
    return model.fit(rows, quick())


def assert_alike(drawn, kept):
    drawn, kept = (pd.get_dummies(frame).astype(float) for frame in (drawn, kept))
    assert len(kept) > 1000
    assert ((drawn.mean() - kept.mean()).abs() <= 5 * kept.std() * (2 / len(kept)) ** 0.5 + 0.005).all()


@pytest.mark.parametrize("evidence", [{"a": 2}, {"Class": 1}, {"visits": 6, "b": 2}, {"height": 178.0}], ids=str)
def test_groups_are_drawn_from_their_posterior(grouped, evidence):
    free = grouped.simulate(N, include_latents=True, seed=0)
    kept = free[np.all([abs(free[node].astype(float) - value) < 0.5 for node, value in evidence.items()], axis=0)]
    drawn = grouped.simulate(N // 5, evidence=evidence, include_latents=True, seed=1)
    assert all((drawn[node] == value).all() for node, value in evidence.items())
    assert_alike(drawn.drop(columns=list(evidence)), kept.drop(columns=list(evidence)))


def test_given_rows_keep_their_covariates_under_evidence():
    given = pd.DataFrame({"age": [20.0, 70.0] * (N // 2)})
    free = fitted("covariates").simulate(given=given, include_latents=True, seed=0)
    drawn = fitted("covariates").simulate(given=given, evidence={"a": 2}, include_latents=True, seed=1)
    assert drawn["age"].equals(given["age"])
    for age in 20, 70:
        assert_alike(drawn[drawn["age"] == age], free[(free["age"] == age) & (free["a"] == 2)])


@pytest.mark.parametrize("evidence", [{"a": 1}, {"Class": 0}, {"Upper": 1}], ids=str)
def test_a_clusters_class_is_drawn_given_the_evidence_of_all_its_rows(evidence):
    [(node, state)] = evidence.items()
    given = pd.DataFrame({"school": np.arange(N) // 2})
    free = fitted("multilevel").simulate(given=given, include_latents=True, seed=0)
    kept = free[(free[node] == state).groupby(free["school"]).transform("all")]
    drawn = fitted("multilevel").simulate(given=given, evidence=evidence, include_latents=True, seed=1)
    assert (drawn.groupby("school")["Upper"].nunique() == 1).all()
    assert_alike(drawn.drop(columns="school"), kept.drop(columns="school"))


@pytest.mark.parametrize("kind", ["plain", "groups"])
def test_a_number_of_rows_beside_given_is_refused(kind):
    with pytest.raises(ValueError, match="Leave out n_samples"):
        fitted(kind).simulate(5, given=draw())
