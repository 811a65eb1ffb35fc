"""Law 5. Saving and loading keeps the model's class and all its behaviour."""

import pickle
import tempfile
from pathlib import Path

import pandas as pd
from pandas.testing import assert_frame_equal
from pgmpy.readwrite import XMLBIFReader, XMLBIFWriter

from pgm_hlc import HLCModel, LatentTreeModel, TreeEM, analysis, log_likelihood, n_parameters
from pgm_hlc_adapters.report import methods_paragraph

from .checks import assert_same_classes, for_draws, warm_start
from .draw import Blueprint


def reloaded(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.json"))
        return LatentTreeModel.load(Path(folder, "model.json"))


def behaviour(draw, model):
    rows = draw.sample(draw.used.head(60))
    return {
        "parameters": model.parameters(),
        "posteriors": model.predict_probability(rows),
        "predictions": model.predict(rows),
        "guesses": model.impute(rows),
        "simulation": model.simulate(given=rows, include_latents=True, seed=0),
        "sizes": analysis.class_sizes(model, latent=draw.blueprint.row_latents[-1]),
        "description": model.describe(),
        "numbers": pd.DataFrame([[log_likelihood(model, draw.sample()), n_parameters(model)]]),
        "words": pd.DataFrame([[methods_paragraph(model), repr(model.specification)]]),
    }


@for_draws(at_most=4)
def test_a_loaded_model_has_the_same_class_and_behaviour(draw):
    model = draw.model.rename_classes(["first", "second", "third"][: draw.choices["n_classes"]], latent="Class1")
    expected = behaviour(draw, model)
    for loaded in (reloaded(model), pickle.loads(pickle.dumps(model))):
        for name, found in behaviour(draw, loaded).items():
            assert_frame_equal(found, expected[name], rtol=1e-10, obj=name)
        assert type(loaded) is type(model)
        assert loaded == model
        assert loaded.fit_record == model.fit_record


@for_draws(at_most=2)
def test_a_loaded_model_can_start_a_fit(draw):
    loaded = reloaded(draw.model)
    expected, found = (each.copy().fit(draw.sample(), warm_start(each, max_iter=2)) for each in (draw.model, loaded))
    assert n_parameters(found) == n_parameters(expected)
    assert_same_classes(expected, found, draw.used)


def has_one_table_for_each_node(draw):
    return set(draw.blueprint.keywords) <= {"families", "tied", "waves"} and not draw.has("gaussian", "poisson")


@for_draws(has_one_table_for_each_node)
def test_a_pgmpy_network_stays_one(draw):
    model = draw.blueprint.build(HLCModel).fit(draw.sample(), draw.estimator())
    assert type(reloaded(model)) is HLCModel
    assert_same_classes(model, reloaded(model), draw.used)


@for_draws(lambda draw: len(draw.blueprint.row_latents) > 1 and not draw.has("nested_in"), at_most=2)
def test_a_network_keeps_its_latents_in_pgmpys_format(draw):
    """pgmpy writes one attribute of each node, so the latents must not all have the same ones."""
    plain = draw.blueprint.restricted(
        [*draw.blueprint.latent_card, *draw.blueprint.columns_of("categorical", "ordinal")]
    )
    partly_sized = Blueprint(plain.parents, plain.latent_card | {"Class2": None}, {})
    network = partly_sized.build(HLCModel).fit(draw.used, TreeEM(max_iter=0, seed=0))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.xmlbif")
        network.save(path)
        assert HLCModel.load(path).latent_card == network.latent_card
    read_by_pgmpy = XMLBIFReader(string=str(XMLBIFWriter(network))).get_model()
    assert HLCModel.from_network(read_by_pgmpy).latent_card == network.latent_card
