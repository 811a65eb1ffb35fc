import json
import warnings
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pgmpy.factors.discrete import TabularCPD

from pgm_hlc import LatentTreeModel, TreeEM
from pgm_hlc.core.pgmpy_io import read_network
from pgm_hlc.families.poisson import Poisson
from pgm_hlc.families.registry import FAMILIES
from pgm_hlc.model.hlc import HLCModel
from pgm_hlc.support import limits
from pgm_hlc.support.atomic import atomic_path

from .. import oracle


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def labelled_model(labels, name="x"):
    model = HLCModel([("H", name)], latent_card=1)
    uniform = np.full((len(labels), 1), 1 / len(labels))
    leaf = TabularCPD(name, len(labels), uniform, ["H"], [1], {name: labels, "H": [0]})
    model.add_cpds(TabularCPD("H", 1, [[1]]), leaf)
    return model


@pytest.mark.parametrize("seed", range(5))
def test_a_fitted_model_comes_back_exactly(seed, path):
    model = HLCModel.from_network(oracle.random_network(seed))
    model.save(path)
    loaded = HLCModel.load(str(path))
    assert (list(loaded.nodes(data=True)), list(loaded.edges)) == (list(model.nodes(data=True)), list(model.edges))
    assert loaded.states == model.states
    assert_array_equal(read_network(loaded)[1], read_network(model)[1])


@pytest.mark.parametrize("cpds", [[], [TabularCPD("y", 1, [[1, 1, 1]], ["H"], [3])]])
def test_an_unfinished_model_comes_back(cpds, path):
    model = HLCModel([("H", "x"), ("H", "y"), ("x", "z")], latents={"H"}, latent_card=3)
    model.add_cpds(*cpds)
    model.save(path)
    loaded = HLCModel.load(path)
    assert (loaded, loaded.latent_card, loaded.cpds) == (model, {"H": 3}, cpds)


@pytest.mark.parametrize(
    "labels",
    [
        ["1", 1, 2.0, "ä, 中"],
        [True, False],
        [0.1, float("inf")],
        [("a", 1), ("a", (2.5, True))],
        [date(2020, 1, 2), datetime(2020, 1, 2, 3)],
        [pd.Timestamp("2020-01-02 03:04:05.123456789"), pd.Timestamp("2020-06-01", tz="Europe/Paris")],
        list(pd.cut([1], [-np.inf, 0.5, np.inf]).categories),
        [pd.Interval(0, 1, "left")],
    ],
    ids=str,
)
def test_labels_and_names_keep_their_types(labels, path):
    labelled_model(labels, name=labels[-1]).save(path)
    loaded = HLCModel.load(path)
    assert repr(list(loaded)) == repr(["H", labels[-1]])
    assert repr(loaded.states[labels[-1]]) == repr(labels)
    assert set(loaded.predict(loaded.simulate(50, seed=0)).iloc[:, 0]) == set(labels)


def test_an_unknown_type_is_refused_before_writing(path):
    with pytest.raises(ValueError, match=r"states of 'x'.*Decimal"):
        labelled_model([Decimal(1)]).save(path)
    assert not path.exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.update(version=4), "Upgrade"),
        (lambda file: file.pop("format"), "not a pgm-hlc model file"),
        (lambda file: file.pop("edges"), "'edges' is missing"),
        (lambda file: file["edges"].append(["H", "z"]), "every node exactly once"),
        (lambda file: file["edges"].append(["x", "H"]), "cycle"),
        (lambda file: file["nodes"][1].update(table=[[1.0]]), "table for 'x' has the shape"),
        (lambda file: file["nodes"][1].update(table=[[0.9, 0.9]]), "not a probability table"),
        (lambda file: file["nodes"][1].update(states=["a", "a"]), "states of 'x' repeat"),
        (lambda file: file["nodes"][1].update(name={"set": []}), "not a label"),
        (lambda file: file["nodes"][1].update(states="ab"), "states must be a list"),
        (lambda file: file["nodes"][1].update(latent="no"), "latent must be a bool"),
        (lambda file: file["nodes"][1].update(tabel=[]), "unknown field 'tabel'"),
        (lambda file: file.update(edges=["Hx"]), "an edge must be a list"),
    ],
)
def test_a_damaged_file_is_refused(damage, message, path):
    labelled_model(["a", "b"]).save(path)
    document = json.loads(path.read_text())
    damage(document)
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=message):
        HLCModel.load(path)


def test_a_truncated_file_is_refused(path):
    path.write_text('{"format": "pgm')
    with pytest.raises(ValueError, match="not valid JSON"):
        HLCModel.load(path)


def test_nesting_is_limited_and_brackets_in_labels_do_not_count(path):
    labelled_model(['\\"' + "[" * 100]).save(path)
    assert HLCModel.load(path).states["x"] == ['\\"' + "[" * 100]
    path.write_text("[" * 100_000)
    with pytest.raises(ValueError, match="100,000 levels of nesting"):
        HLCModel.load(path)


def test_the_size_of_a_file_is_limited(path, monkeypatch):
    path.write_text("12345")
    monkeypatch.setattr(limits, "MAX_MODEL_BYTES", 4)
    with pytest.raises(ValueError, match="5 bytes, and the limit is 4"):
        HLCModel.load(path)


@pytest.mark.parametrize("extension", ["bif", "xmlbif", "xdsl"])
def test_pgmpys_formats_give_an_hlc_model(extension, tmp_path):
    model = oracle.with_random_cpds(HLCModel([("H", "x")]), {"H": 3, "x": 2}, np.random.default_rng(0))
    model.save(tmp_path / f"model.{extension}")
    loaded = HLCModel.load(tmp_path / f"model.{extension}")
    assert loaded.latent_card == {"H": 3}
    assert_allclose(read_network(loaded)[1], read_network(model)[1], atol=1e-12)


@pytest.mark.parametrize(("extension", "label"), [("xmlbif", "Fair/Poor"), ("net", "Waste of time"), ("bif", "a,b")])
def test_a_format_that_cannot_keep_a_label_is_refused(extension, label, tmp_path):
    with pytest.raises(ValueError, match=rf"The {extension} format .* as \.json"):
        labelled_model([label, "other"]).save(tmp_path / f"model.{extension}")
    assert not list(tmp_path.iterdir())


def test_a_name_with_no_known_extension_gets_the_lossless_format(tmp_path):
    labelled_model([1, "1"]).save(tmp_path / "model.v2")
    assert HLCModel.load(tmp_path / "model.v2").states["x"] == [1, "1"]
    with pytest.raises(ValueError, match="filetype must be one of 'json'"):
        HLCModel.load(tmp_path / "model.v2", filetype="csv")


def test_a_failed_write_keeps_the_old_file(path):
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_saving_keeps_ordinary_permissions(path):
    ordinary = path.with_name("ordinary")
    ordinary.touch()
    labelled_model(["a"]).save(path)
    assert path.stat().st_mode == ordinary.stat().st_mode
    for file in (path, ordinary):
        file.chmod(0o640)
    labelled_model(["a"]).save(path)
    assert path.stat().st_mode == ordinary.stat().st_mode


@pytest.mark.parametrize("keywords", [{}, {"joint": [("x", "y")]}, {"covariates": "time + size"}], ids=str)
def test_columns_far_from_zero_keep_their_numbers(keywords, path):
    rng = np.random.default_rng(0)
    is_high = rng.random(200) < 0.4
    centres = {"x": 1e9, "y": 0, "time": 1e9, "size": 0}
    rows = pd.DataFrame({name: rng.normal(centre + is_high) for name, centre in centres.items()})
    rows["y"] = 1e-9 * (rows["y"] + 3 * is_high)
    model = LatentTreeModel.latent_class(["x", "y"], 2, families="gaussian", **keywords)
    with warnings.catch_warnings(action="ignore"):
        model.fit(rows, TreeEM(seed=0, max_iter=10)).save(path)
    loaded = LatentTreeModel.load(path)
    assert_allclose(loaded.parameters()["estimate"], model.parameters()["estimate"], rtol=1e-12)
    assert_allclose(loaded.predict_probability(rows), model.predict_probability(rows), atol=1e-6)


def test_a_family_keeps_settings_of_any_type(path, monkeypatch):
    @dataclass(frozen=True)
    class Configured(Poisson):
        name: ClassVar[str] = "configured"
        amount: float | None = 1.0
        words: tuple = ()
        options: dict = field(default_factory=dict, hash=False)

    monkeypatch.setitem(FAMILIES, "configured", Configured)
    family = Configured(None, ("a", (2, True)), {"tuple": [0.5, None, {"deep": "er"}]})
    model = LatentTreeModel.latent_class(["x"], 1, families=family)
    model.fit(pd.DataFrame({"x": [0, 1, 1, 4]}), TreeEM(seed=0)).save(path)
    assert LatentTreeModel.load(path).declarations.families == {"x": family}


def test_a_set_of_columns_is_read_as_it_was_fitted_after_an_edge_has_moved(path):
    rows = pd.DataFrame(np.random.default_rng(0).normal([0, 50], size=(30, 2)), columns=["x", "y"])
    model = LatentTreeModel.latent_class(["x", "y"], 1, families="gaussian", joint=[("x", "y")]).fit(rows, TreeEM())
    model.remove_edge("Class", "x")
    model.add_edge("Class", "x")
    model.save(path)
    means = LatentTreeModel.load(path).parameters().query("kind == 'mean'").set_index("node")["estimate"]
    assert means.to_dict() == pytest.approx(rows.mean().to_dict())
