import io
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pgm_hlc import datasets
from pgm_hlc.core.pgmpy_io import read_network
from pgm_hlc.model.hlc import HLCModel
from pgm_hlc.model.summary import describe_latents
from pgm_hlc_adapters.cli.program import build_parser

from .. import oracle

# poLCA's fit of two classes to `values`.
LOG_LIKELIHOOD, BIC, SIZES = "-504.468", "1057.313", r"0\.721 +0\.279"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = datasets.load("values")
    values.to_csv("values.csv", index=False)
    values.rename_axis("id").to_csv("numbered.csv")
    values.value_counts().to_csv("counted.csv")
    Path("tree.txt").write_text("# Two pairs\nX -> A, B, Y\nY -> C, D\nY = 3\n")


def save_model(edges, cards):
    model = oracle.with_random_cpds(HLCModel(edges), cards, np.random.default_rng(0))
    model.save("model.json")
    return model


@pytest.mark.parametrize(
    "data",
    [
        "values",
        "values.csv",
        "numbered.csv --ignore id",
        "numbered.csv --columns A B C D",
        "counted.csv --weight count",
    ],
)
def test_fit_agrees_with_polca(run, data):
    summary = run(f"fit {data} --classes 2").out
    assert "4 columns, no gaps" in summary
    assert f"Log-likelihood {LOG_LIKELIHOOD}, with 9 parameters\nBIC {BIC} for N = 216" in summary
    assert re.search(f"size +{SIZES}", summary)


def test_a_bundled_set_defaults_to_its_items_and_the_seed_is_fixed(run):
    summary = run("fit election --classes 2").out
    assert re.search(r"1,785 rows, 12 columns, .* gaps in 474 rows\nLog-likelihood -22127\.91", summary)
    assert run("fit election --classes 2").out == summary


@pytest.mark.filterwarnings("ignore:.*not identified:pgm_hlc.SpecificationWarning")
def test_a_tree_comes_from_an_edge_list_or_a_saved_model(run):
    assert "Y, under X" in run("fit values --tree tree.txt --out first.json").out
    run("fit values --tree first.json --out second.json")
    model = HLCModel.load("second.json")
    assert set(model.edges) == {("X", "A"), ("X", "B"), ("X", "Y"), ("Y", "C"), ("Y", "D")}
    assert model.latent_card == {"X": 2, "Y": 3}


def test_predict_agrees_with_enumeration(run):
    model = save_model([("X", "a"), ("X", "Y"), ("Y", "b"), ("Y", "c")], {"X": 2, "Y": 3, "a": 2, "b": 3, "c": 4})
    data = oracle.random_data(model, seed=0)
    data.assign(unused=["Yes", "yes"] * 15).to_csv("new.csv")
    printed = run("predict model.json new.csv").out
    run("predict model.json new.csv --out classes.csv")
    assert Path("classes.csv").read_text() == printed

    result = pd.read_csv(io.StringIO(printed))
    assignments, joints = oracle.row_joints(model, data)
    posterior = joints @ pd.get_dummies(assignments["Y"]).to_numpy() / joints.sum(axis=1, keepdims=True)
    assert_allclose(result[["Y_0", "Y_1", "Y_2"]], posterior, atol=1e-12, rtol=0)
    assert result["Y"].tolist() == posterior.argmax(axis=1).tolist()


def test_a_model_fitted_in_python_predicts_from_csv(run):
    labels = {"A": [True, False], "B": ["01", "NA"], "C": [0.5, 2.0], "D": ["1", "2"]}
    data = datasets.load("values").apply(lambda column: column.map(dict(enumerate(labels[column.name], start=1))))
    data = data.rename(columns={"D": 4})
    data.to_csv("labelled.csv", index=False)
    model = HLCModel.latent_class(data.columns, 2).fit(data)
    model.save("model.json")
    result = pd.read_csv(io.StringIO(run("predict model.json labelled.csv").out))
    assert_allclose(result[["Class_0", "Class_1"]], model.predict_probability(data), atol=1e-12, rtol=0)


def test_predictions_are_plain_decimals_in_utf8_whatever_the_locale(run, monkeypatch):
    Path("t.csv").write_text("city,a\nŁódź,x\n,y\n", "utf-8")
    run("fit t.csv --columns a --classes 1 --out model.json")
    redirected = io.TextIOWrapper(io.BytesIO(), "cp1252", newline="")
    monkeypatch.setattr(sys, "stdout", redirected)
    run("predict model.json t.csv --keep city")
    assert redirected.buffer.getvalue().decode() == "city,Class,Class_0\nŁódź,0,1.000000000000\n,0,1.000000000000\n"


def test_predict_writes_no_formulas(run):
    save_model([("=X", "a")], {"=X": 2, "a": 2})
    Path("new.csv").write_text("a\ns0\n")
    assert run("predict model.json new.csv").out.startswith("'=X,'=X_0,'=X_1\n")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit numbered.csv --classes 2", "'id': it looks like an identifier.*--ignore"),
        ("fit counted.csv --classes 2", "'count': it looks like a count.*--weight"),
        ("fit elections --classes 2", "Did you mean 'election'"),
        ("fit . --classes 2", "directory"),
        ("fit values --classes 2 --ignore a", "no column 'a'. Did you mean 'A'"),
        ("fit values --classes 2 --columns A,B", "Separate names with spaces"),
        ("fit values --classes 2 --ignore A B C D", "No column is left"),
        ("fit values --classes 2 --missing 1 2", "'A', .* only gaps"),
        ("fit values --classes 2 --columns A B --weight A", "both"),
        ("fit election --classes 2 --weight AGE --weight-type sampling", "--weight column 'AGE'"),
        ("fit values --classes 2 --out absent/model.json", "does not exist"),
        ("fit values --classes 2 --out model.txt", "must end in .json"),
        ("fit values.csv --classes 2 --out ./values.csv", "overwrite an input"),
        ("fit values --classes 2 --order Never,Often", "No column holds two of --order"),
        ("fit values.csv --classes 2 --sheet Data", "--sheet does not apply"),
        ("fit values --classes 2 --skip-rows 2", "--skip-rows does not apply"),
        ("fit values --tree absent.txt", "absent.txt: No such file"),
        ("fit values --tree values.csv", "line 1: expected 'Parent -> Child"),
        ("fit values --tree tree.txt --ignore A", "leaves of a tree"),
        ("fit gss82 --tree tree.txt", "no column 'A', 'B'"),
        ("predict absent.json values", "absent.json"),
        ("predict values.csv values", "values.csv.*json"),
    ],
)
def test_input_errors_are_one_message(run, command, message):
    output = run(command, status=1)
    assert not output.out
    assert re.fullmatch(f"pgm-hlc: error: .*{message}.*", output.err, re.DOTALL)


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "no nodes"), ("X -> A\nY -> A", "'Y' is a root"), ("X -> A\nZ = 2", "'Z'"), ("X = 2\nX = 3", "line 2")],
)
def test_bad_trees(run, text, message):
    Path("tree.txt").write_text(text)
    assert message in run("fit values --tree tree.txt", status=1).err


@pytest.mark.filterwarnings("always")
def test_a_warning_is_one_line(run):
    Path("odd.csv").write_text("Title\na,b\n1,2\n2,1\n")
    assert re.match(r"pgm-hlc: warning: odd.csv: row 2 .* a title\.\n", run("fit odd.csv --classes 1").err)


def test_a_doubtful_code_is_not_fitted_until_it_is_declared(run):
    Path("t.csv").write_text("a\n1\n2\n-99\n")
    assert "--not-missing" in run("fit t.csv --classes 1 --columns a", status=1).err
    assert f"Log-likelihood {2 * np.log(1 / 2):.3f}" in run("fit t.csv --classes 1 --missing -99").out
    assert f"Log-likelihood {3 * np.log(1 / 3):.3f}" in run("fit t.csv --classes 1 --not-missing -99 --out m.json").out
    assert f"Log-likelihood {3 * np.log(1 / 3):.3f}" in run("score m.json t.csv").out


def test_comments_are_refused_as_a_column_and_not_for_their_spelling(run):
    pd.DataFrame({"a": 1, "why": ["None", "none", "n/a", *map("reason {}".format, range(30))]}).to_csv("t.csv")
    assert "'why': it looks like" in run("fit t.csv --classes 1", status=1).err


def test_a_model_from_python_meets_the_spacing_of_a_file(run):
    data = pd.DataFrame({"your  view": ["not\N{NO-BREAK SPACE}sure", "yes"], "b": ["x", "x "]})
    data.to_csv("t.csv", index=False)
    HLCModel.latent_class(["your  view"], 1).fit(data).save("model.json")
    assert f"Log-likelihood {2 * np.log(1 / 2):.3f}" in run("score model.json t.csv").out
    run("fit t.csv --tree model.json")
    HLCModel.latent_class(["b"], 1).fit(data).save("model.json")
    assert "'x', 'x ', which a file does not tell apart" in run("score model.json t.csv", status=1).err


@pytest.mark.parametrize(("weight", "message"), [("", "a gap in row 4"), ("2 kg", "'2 kg' in row 4"), ("-1", "row 4")])
def test_a_bad_weight_is_named_by_its_row_in_the_file(run, weight, message):
    Path("t.csv").write_text(f"a,w\nx,1\n\ny,{weight}\n")
    assert message in run("fit t.csv --classes 1 --weight w", status=1).err


def test_ctrl_c_is_quiet(run, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr(HLCModel, "fit", interrupt)
    assert run("fit values --classes 2", status=130) == ("", "")


def test_a_closed_pipe_is_quiet_and_keeps_the_model(run, monkeypatch):
    reading_end, writing_end = os.pipe()
    os.close(reading_end)
    with os.fdopen(writing_end, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert not run("fit values --classes 2 --out model.json", status=141).err
    assert Path("model.json").exists()


def test_help_imports_nothing_heavy():
    script = "from pgm_hlc_adapters.cli import main; main(['fit', '--help'])"
    result = subprocess.run([sys.executable, "-X", "importtime", "-c", script], capture_output=True, text=True)
    assert "--classes" in result.stdout
    assert not re.search("numpy|pandas|pgmpy|numba", result.stderr)


def test_the_reference_has_every_command_and_option_and_no_other():
    reference = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text("utf-8")
    _, *sections = re.split("^## ", reference, flags=re.MULTILINE)
    text_of = {section.partition("\n")[0]: section for section in sections}
    [commands] = build_parser()._subparsers._group_actions
    for name, parser in commands.choices.items():
        shared = [text for title, text in text_of.items() if f"[{title.lower()}]" in text_of[name]]
        described = "".join([text_of[name], *shared])
        rows = re.findall(r"^\| `(--[a-z-]+)", described, flags=re.MULTILINE)
        assert set(rows) == set(re.findall("--[a-z-]+", parser.format_usage())), name


def test_a_wide_summary_keeps_the_most_informative_columns():
    columns = [f"q{number}" for number in range(200)]
    schema, tables = read_network(save_model([("X", name) for name in columns], dict.fromkeys(["X", *columns], 2)))
    schema.tree.table(tables, schema.number["q150"])[:] = np.eye(2)
    summary = describe_latents(HLCModel.from_tables(schema, tables))
    assert "q150" in summary
    assert "15 most informative of its 200" in summary
    assert summary.count("\n") < 60
