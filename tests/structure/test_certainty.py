"""Agreement between searches, and the bootstrap support of splits."""

from dataclasses import replace

import numpy as np
import pytest

from pgm_hlc import HLCModel, LatentTreeSearch, UnreplicatedWarning, analysis, datasets, plots
from pgm_hlc.structure.agreement import Searches
from pgm_hlc.study import strong_dependence_model

TRUTH = strong_dependence_model(4, height=2, seed=0)
DATA = TRUTH.simulate(1500, seed=0)


def test_searches_agree_on_an_easy_table_and_the_model_remembers():
    search = LatentTreeSearch().fit(datasets.load("values"))
    record = search.model_.fit_record
    assert record.n_searches >= record.n_agreeing == search.n_agreeing_ >= 3


def test_a_best_tree_that_one_search_found_is_announced(monkeypatch):
    monkeypatch.setattr(LatentTreeSearch, "_tuning", replace(LatentTreeSearch._tuning, patience=0))
    search_freely = Searches._search
    monkeypatch.setattr(
        Searches, "_search", lambda self, n, limit, *start: search_freely(self, n, limit if n == 1 else 0, *start)
    )
    with pytest.warns(UnreplicatedWarning, match="only once"):
        assert LatentTreeSearch(effort=0.1).fit(DATA).n_agreeing_ == 1


@pytest.mark.filterwarnings("ignore::pgm_hlc.UnreplicatedWarning")
def test_pooling_reaches_the_true_tree_that_no_search_had_the_time_to_find(monkeypatch):
    true_score = -analysis.fit_statistics(HLCModel(TRUTH).fit(DATA), DATA)["bic"] / 2
    search_freely = Searches._search
    monkeypatch.setattr(Searches, "_search", lambda self, n, limit, *start: search_freely(self, n, 0, *start))
    assert LatentTreeSearch(effort=0.3).fit(DATA).score_ > true_score - 0.1
    monkeypatch.setattr(
        LatentTreeSearch, "_tuning", replace(LatentTreeSearch._tuning, patience=0, patience_if_settled=0)
    )
    assert LatentTreeSearch(effort=0.3).fit(DATA).score_ < true_score - 10


def test_true_splits_have_support_and_false_ones_have_none():
    groups = {"X2": ["Y1", "Y2", "Y3"], "X3": ["Y4", "Y5", "Y7"], "X4": ["Y6", "Y8", "Y9"]}
    edges = [("X1", latent) for latent in groups] + [(latent, y) for latent, ys in groups.items() for y in ys]
    model = HLCModel(edges, latent_card=2).fit(DATA)
    support = analysis.split_support(model, DATA, n_replicates=4, effort=0.5)
    assert support["support"].to_dict() == {("X1", "X2"): 1, ("X1", "X3"): 0, ("X1", "X4"): 0}
    assert support["columns"].tolist() == list(groups.values())
    texts = [text.get_text() for text in plots.plot_tree(model, support).axes[0].texts]
    assert (texts.count("100%"), texts.count("0%")) == (1, 2)
    with pytest.raises(ValueError, match="another tree"):
        plots.plot_tree(HLCModel.latent_class(DATA.columns, 2).fit(DATA), support)


def test_few_rows_leave_doubt_whatever_the_threads_and_the_rows_order():
    few = DATA[:120]
    one = analysis.split_support(TRUTH, few, n_replicates=6, effort=0.5, n_jobs=1)
    assert one.equals(analysis.split_support(TRUTH, few[::-1], n_replicates=6, effort=0.5, n_jobs=2))
    assert np.any((one["support"] > 0) & (one["support"] < 1))


def test_a_flat_model_has_no_splits():
    assert analysis.split_support(HLCModel.latent_class(DATA.columns, 2).fit(DATA), DATA).empty


@pytest.mark.parametrize("bad", [{"criterion": "holdout"}, {"n_replicates": 0}, {"effort": 0}, {"groups": [["typo"]]}])
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        analysis.split_support(TRUTH, DATA, **bad)
