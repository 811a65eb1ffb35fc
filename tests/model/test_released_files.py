"""A model file saved by any release opens whole. The folder has samples of each version of the format."""

import json

import numpy as np
import pandas as pd
import pytest

from pgm_hlc import HLCModel, LatentTreeModel, datasets, log_likelihood
from pgm_hlc.model.document import write_document
from pgm_hlc.model.migrations import from_version_2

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


@pytest.mark.parametrize("name", RECORDED)
def test_a_migration_gives_the_document_that_would_be_written_now(name):
    migrated = from_version_2(json.loads((FOLDER / name).read_text("utf-8")))
    written = write_document(LatentTreeModel.load(FOLDER / name))
    assert migrated.keys() - {"format", "version"} == written.keys()
    assert [node.keys() for node in migrated["nodes"]] == [node.keys() for node in written["nodes"]]


def test_version_2_has_the_means_of_standardised_columns():
    document = json.loads((FOLDER / "equal_variances.v2.json").read_text("utf-8"))
    old = next(record for record in document["estimates"] if record["family"] == "gaussian")
    scale = dict(document["context"]["scales"])[old["nodes"][0]]
    new = next(record for record in from_version_2(document)["estimates"] if record["nodes"] == old["nodes"])
    means, log_deviations = np.transpose(old["values"])
    assert new["parameters"]["mean"] == pytest.approx(scale["mean"] + scale["deviation"] * means)
    assert new["parameters"]["variance"] == pytest.approx((scale["deviation"] * np.exp(log_deviations)) ** 2)


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.pop("context"),
        lambda file: file["estimates"].pop(),
        lambda file: file["estimates"].pop(0),
        lambda file: file["estimates"][0].update(values=[[0.9, 0.9]]),
    ],
)
def test_a_damaged_file_of_version_2_is_refused(damage, tmp_path):
    document = json.loads((FOLDER / "groups_covariates.v2.json").read_text("utf-8"))
    damage(document)
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="is damaged"):
        LatentTreeModel.load(tmp_path / "model.json")
