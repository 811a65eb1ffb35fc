import numpy as np
import pytest

from pgm_hlc import HLCModel, analysis
from pgm_hlc.core.pgmpy_io import read_network
from pgm_hlc.engine.pairs import shared_bits
from pgm_hlc.model.summary import summarize

from .. import oracle
from ..plots.awkward import awkward_model


def test_an_unfitted_model_shows_its_shape():
    model = HLCModel([("X", "a"), ("X", "Y"), ("Y", "b")], latent_card={"Y": 3})
    expected = "HLCModel: 2 latents, 2 columns, not fitted\nX: 2 states\n  - a\n  Y, under X: 3 states\n    - b"
    assert str(model) == repr(model.summary()) == expected


def test_a_fitted_model_shows_sizes_information_and_profiles():
    model = awkward_model()
    assert repr(model) == "<HLCModel: 1 latent, 6 columns, 13 parameters>"
    assert "2 states (60%, 40%)" in str(model)
    assert "_hidden 0.39" in str(model)
    assert "0.900" in model.summary()
    assert "&lt;script&gt;" in model._repr_html_()
    assert "<script>" not in model._repr_html_()
    schema, tables = read_network(model)
    assert shared_bits(schema.tree.edge_joints(tables)[1]) == pytest.approx(analysis.edge_information(model).iloc[0])


def test_views_and_broken_models_can_be_shown():
    model, broken = awkward_model(), awkward_model()
    broken.add_edge("_hidden", 7)
    for each in HLCModel(), model.subgraph(list(model)[:3]), model.subgraph([7]), model.reverse(copy=False), broken:
        assert all("not fitted" in text for text in (str(each), each.summary(), each._repr_html_()))


def test_a_deep_chain_stays_short():
    model = HLCModel([(f"L{n}", child) for n in range(200) for child in (f"L{n + 1}", f"q{n}")])
    model = oracle.with_random_cpds(model, dict.fromkeys(model, 2), np.random.default_rng(0))
    assert "Not shown: 160 more latents" in str(model)
    assert max(len(model.summary()), len(model._repr_html_())) < 20_000
    header, _, sizes, *_ = summarize(model, "L150").splitlines()
    assert header.startswith("L150, under L149:")
    assert sizes.split()[1:] == [f"{share:.3f}" for share in analysis.class_sizes(model, latent="L150")["share"]]
    with pytest.raises(ValueError, match="Did you mean 'L150'"):
        summarize(model, "l150")
