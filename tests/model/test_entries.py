"""A model keeps what a codebook said of its columns."""

import pytest

from pgm_hlc import HLCModel, LatentTreeSearch, datasets, regularize, reroot
from pgm_hlc.analysis import fit_cardinalities
from pgm_hlc.core.entries import attach_entries, wording_of
from pgm_hlc.plots import plot_profiles, plot_residuals, plot_tree

ENTRY = {"wording": 'Would you lie; "really"?', "gaps": [-9]}
LAYOUT = {"header_rows": 2}


@pytest.fixture(scope="module")
def data():
    frame = datasets.load("values")
    attach_entries(frame, {"A": ENTRY, "unused": {"wording": "Not in the model"}}, LAYOUT)
    return frame[list("ABCD")]


@pytest.fixture(scope="module")
def model(data):
    return HLCModel.latent_class(list("ABCD"), 2).fit(data)


def test_entries_outlast_every_change_of_a_model(model, data, tmp_path):
    model.save(tmp_path / "model.json")
    for changed in [
        HLCModel.load(tmp_path / "model.json"),
        model.copy().fit(datasets.load("values")),
        fit_cardinalities(model, datasets.load("values"), cardinalities=[1]).models[1],
        regularize(model),
        reroot(model, "Class"),
        LatentTreeSearch(effort=0.1).fit(data).model_,
    ]:
        assert {node: entry for node, entry in changed.nodes(data="entry") if entry} == {"A": ENTRY}
        assert changed.graph["layout"] == LAYOUT


def test_a_wording_does_not_break_pgmpys_formats(model, tmp_path):
    model.save(tmp_path / "model.bif")
    assert "lie" not in (tmp_path / "model.bif").read_text()
    assert wording_of(model, "A") == ENTRY["wording"]


def test_summaries_and_plots_show_the_wording(model, data):
    assert f"A: {ENTRY['wording']}" in model.summary()
    for figure in (plot_tree(model), plot_profiles(model), plot_residuals(model, data)):
        texts = [text.get_text() for text in figure.findobj(lambda artist: hasattr(artist, "get_text"))]
        assert {ENTRY["wording"], "B"} <= set(texts)
