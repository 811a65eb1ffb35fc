import numpy as np
import pandas as pd
import pytest

from pgm_hlc import GlobalSearchEM, LatentTreeModel, log_likelihood
from pgm_hlc.inference.source import _draw_rows
from pgm_hlc.optimize.tuning import SearchTuning

N_ROWS = 4000
ITEMS = [f"x{number}" for number in range(9)]


def survey():
    rng = np.random.default_rng(0)
    site = np.arange(N_ROWS) // 4
    classes = (rng.random(N_ROWS) < np.where(site % 2, 0.85, 0.15)).astype(int)
    data = pd.DataFrame({name: rng.binomial(3, 0.3 + 0.4 * classes) for name in ITEMS})
    return data.assign(site=site, ward=site % 10, region=(site < 10).astype(int))


def test_a_subsample_weighs_its_share_of_light_and_heavy_rows_and_keeps_a_small_group():
    weights, groups = np.tile([1.0] * 9 + [500.0], 20_000), np.repeat([0, 1], [199_900, 100])
    rows, drawn = _draw_rows(weights, groups, np.random.default_rng(0), 0.05)
    for kind in (1, 500):
        is_chosen = (weights == kind) & (groups == 0)
        assert drawn[is_chosen[rows]].sum() == pytest.approx(0.05 * weights[is_chosen].sum(), rel=0.04)
    assert drawn[groups[rows] == 1].tolist() == weights[groups == 1].tolist()


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"group": "region"},
        {"families": {"x0": "poisson", "x1": "ordinal"}},
        {"nested_in": "site", "upper_classes": 2},
        {"nested_in": "ward", "upper_classes": 2},
    ],
    ids=["plain", "groups", "families", "many clusters", "few clusters"],
)
def test_subsamples_reach_the_maximum_of_all_rows_with_fewer_passes_on_any_threads(keywords, monkeypatch):
    data, model = survey(), LatentTreeModel.latent_class(ITEMS, 2, **keywords)
    tuning = {"n_unanimous": 2, "n_leaders": (2,), "drawn_rows_per_entry": 0}
    monkeypatch.setattr(GlobalSearchEM, "_tuning", SearchTuning(**tuning))
    whole = GlobalSearchEM().fit(model, data)
    monkeypatch.setattr(GlobalSearchEM, "_tuning", SearchTuning(**tuning, fewest_drawn_rows=500))
    one, two = GlobalSearchEM(n_jobs=1), GlobalSearchEM(n_jobs=2).fit(model, data)
    model.fit(data, one)
    assert log_likelihood(model, data) == pytest.approx(whole.log_likelihood_, abs=2e-3)
    assert one.log_likelihood_ == pytest.approx(whole.log_likelihood_, abs=2e-3)
    assert one.total_passes_ < whole.total_passes_
    assert one.runs_.equals(two.runs_)
