"""A model file saved by any release opens whole. The folder has samples of each version of the format."""

import json

import pandas as pd
import pytest

from pgm_hlc import HLCModel, LatentTreeModel, datasets, log_likelihood

from .releases import FOLDER, observe, read_records

RECORDED = read_records()


def assert_as_recorded(model, recorded):
    """Later versions may report more than the release did, so only the recorded labels are compared."""
    found = observe(model, datasets.load(recorded["data"]))
    for name in ("class", "n_parameters", "fixed"):
        assert found[name] == recorded[name], name
    assert found["log_likelihood"] == pytest.approx(recorded["log_likelihood"], abs=1e-6)
    assert found["pseudo_counts"] == pytest.approx(recorded["pseudo_counts"])
    assert {field: found["record"].get(field) for field in recorded["record"]} == recorded["record"]
    for name in ("class_sizes", "mean_posteriors", "parameters"):
        values = {label: found[name].get(label) for label in recorded[name]}
        assert values == pytest.approx(recorded[name], rel=1e-7, abs=1e-9), name


def test_every_sample_with_a_fit_has_a_record():
    assert {path.name for path in FOLDER.glob("*.json") if not path.name.endswith(".v1.json")} == set(RECORDED)


@pytest.mark.parametrize("name", RECORDED)
def test_a_file_means_what_it_meant_to_the_release_that_wrote_it(name):
    assert_as_recorded(LatentTreeModel.load(FOLDER / name), RECORDED[name])


@pytest.mark.parametrize("name", RECORDED)
def test_a_file_keeps_its_meaning_when_it_is_saved_again(name, tmp_path):
    released = LatentTreeModel.load(FOLDER / name)
    released.save(tmp_path / name)
    again = LatentTreeModel.load(tmp_path / name)
    assert_as_recorded(again, RECORDED[name])
    assert set(again.edges) == set(released.edges)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.v1.json")), ids=lambda path: path.name)
def test_all_that_a_file_holds_is_loaded_and_saved_again(path, tmp_path):
    HLCModel.load(path).save(tmp_path / "again.json")
    before, after = (json.loads(each.read_text("utf-8")) for each in (path, tmp_path / "again.json"))
    assert after["edges"] == before["edges"]
    for old, new in zip(before["nodes"], after["nodes"], strict=True):
        assert {field: new[field] for field in old} == old


def test_a_learned_tree_keeps_its_score(election):
    model = HLCModel.load(FOLDER / "election_tree.v1.json")
    assert log_likelihood(model, election) == pytest.approx(-19544.509828, abs=1e-6)


def test_labels_keep_their_types():
    model = HLCModel.load(FOLDER / "label_types.v1.json")
    states = {cpd.variable: cpd.state_names[cpd.variable] for cpd in model.cpds}
    assert [type(state) for state in states["flag"] + states["q", 1]] == [bool, bool, float, float]
    assert states["day"] == [pd.Timestamp("2020-01-02"), pd.Timestamp("2020-01-03")]
    assert states["band"][0] == pd.Interval(-1, 0)


def test_an_unfitted_model_keeps_its_numbers_of_states():
    model = HLCModel.load(FOLDER / "unfitted.v1.json")
    assert (model.latent_card, model.cpds) == ({"H": 3}, [])
