"""Invented files in the forms that survey tools export. `X.twin.csv` is the clean table that `X` means."""

import re
import shutil
import struct
import warnings
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from openpyxl.chart import BarChart

from pgm_hlc import LatentTreeModel
from pgm_hlc_adapters.cli import main
from pgm_hlc_adapters.tables import Codebook, Layout, inspect_table, read_table

EXPORTS = Path(__file__).with_name("exports")
# The log-likelihood of two classes on each twin
TWINS = {
    "gapcode_masked.csv": -598.115,
    "gapcode_8_9.dta": -945.662,
    "gapcode_star.csv": -300.328,
    "stray_cells.csv": -983.379,
    "percolumn_7_9.csv": -1041.198,
    "response_row.csv": -312.557,
    "tworow_matrix.csv": -533.799,
    "meta_qualtrics.csv": -244.697,
    "ticks_text.csv": -326.347,
    "multi_semicolon.csv": -358.429,
    "sparse_text.csv": -1279.119,
    "commas_in_answers.tsv": -390.935,
    "title_with_comma.csv": -460.745,
    "noheader_tabs.dat": -303.365,
    "noheader_distinct.csv": -663.348,
    "r_write_table.txt": -320.800,
    "format_sas.xpt": -510.888,
    "dupnames_qualtrics.csv": -337.436,
    "oneatatime_a.csv": -545.145,
    "zero_weights_a.csv": -395.535,
}

pytestmark = pytest.mark.filterwarnings("always::UserWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(EXPORTS, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def twin_of(name):
    return Path(name).with_suffix(".twin.csv")


def proposed(name):
    with warnings.catch_warnings(action="ignore"):  # They are the notes about the rows.
        return read_table(name, codebook=inspect_table(name).codebook)


@pytest.mark.parametrize("name", TWINS)
def test_the_proposal_gives_the_twins_fit_and_the_model_reads_the_file_again(name, run):
    run(f"inspect {name} --out codebook.toml")
    fit = f"Log-likelihood {TWINS[name]:.3f}"
    assert fit in run(f"fit {name} --codebook codebook.toml --classes 2 --out model.json").out
    weights = " --weight wt --weight-type sampling" * name.startswith("zero")
    assert fit in run(f"score model.json {name}{weights}").out
    assert fit in run(f"score model.json {name} --codebook codebook.toml").out


@pytest.mark.parametrize("name", TWINS)
def test_without_a_codebook_it_is_the_twins_fit_or_one_refusal(name, capsys):
    status = main(["fit", name, "--classes", "2"])
    output = capsys.readouterr()
    if status == 0:
        assert f"Log-likelihood {TWINS[name]:.3f}" in output.out
    else:
        assert output.err.count("error:") == 1
        assert f"pgm-hlc inspect {name}" in output.err
        assert "--skip-rows" not in output.err


@pytest.mark.parametrize(
    "name", sorted([*TWINS.keys() - {"zero_weights_a.csv"}, "python_id.csv", "python_measure.csv"])
)
def test_a_twin_raises_no_doubt_and_has_the_proposals_rows(name):
    assert not [guess for guess in inspect_table(twin_of(name)).guesses if guess.remedy]
    table, twin = proposed(name), read_table(twin_of(name))
    assert table.shape == twin.shape
    assert sorted(table.count()) == sorted(twin.count())


def test_one_refusal_names_every_doubt(run):
    message = run("fit oneatatime_a.csv --classes 2", status=1).err
    assert all(f"'{name}'" in message for name in ["id", "Email", "soil_other", "seed_other", "water_other"])
    assert "Log-likelihood -545.145" in run("fit oneatatime_a.csv --classes 2 --ignore id..Email *_other").out


def test_gap_codes_for_the_whole_table_erase_no_real_answers(run):
    message = run("fit percolumn_7_9.csv --classes 2 --missing 7 9 77 99", status=1).err
    assert "'shade', 'prune': 7, 9 may be no gap here" in message


@pytest.mark.parametrize("choice", ["--columns a..e email", "--columns a..e remark", "--columns *"])
def test_free_text_is_not_modelled_even_if_it_is_named(run, choice):
    assert "looks like" in run(f"fit sparse_text.csv --classes 2 {choice}", status=1).err


def test_an_order_does_not_let_write_ins_through(run):
    Path("t.csv").write_text("q\n" + "Never\nOften\n" * 20 + "Only when my sister Ann comes\n")
    assert "own words" in run("fit t.csv --classes 1 --order Never Often", status=1).err


def test_free_text_reaches_no_output(run):
    printed = run("inspect sparse_text.csv --out c.toml").out
    run("fit sparse_text.csv --codebook c.toml --classes 2 --out m.json --report r.html")
    for text in [printed, *(Path(name).read_text("utf-8") for name in ("c.toml", "m.json", "r.html"))]:
        assert not re.search("@example|Remark number", text)


def test_previews_are_mentioned_and_can_be_left_out(run):
    assert "kept 4 rows of previews" in run("fit meta_qualtrics.csv --columns Q* --classes 1").err
    with pytest.warns(UserWarning, match="skipped 4 rows"):
        assert (
            len(
                read_table(
                    "meta_qualtrics.csv",
                    codebook=inspect_table("meta_qualtrics.csv", Codebook(Layout(skip_previews=True))).codebook,
                )
            )
            == 76
        )


def test_the_rows_add_up(run):
    summary = run("fit zero_weights_a.csv --classes 2 --weight wt --weight-type sampling").out
    assert re.search(r"91 rows, .* 29 rows of weight 0.*\nWeights: .+\nLog-likelihood -395\.535", summary)


def test_a_label_that_spells_another_code_stays_apart():
    assert read_table("collide.sav")["lr"].tolist() == [0, 2, 9, 10, "10 (11)"]


def test_weight_by_is_no_item(run):
    assert read_table("weight_by.sav").attrs["weight"] == "w"
    assert "--weight-type" in run("fit weight_by.sav --classes 1", status=1).err
    assert re.search("4 columns.*N = 432", run("fit weight_by.sav --classes 1 --weight-type frequency").out, re.DOTALL)
    assert "Log-likelihood -504.468" in run("fit weight_by.sav --classes 2 --ignore w").out  # poLCA's, on `values`


def test_weight_by_is_found_after_long_texts():
    pyreadstat.write_sav(pd.DataFrame({"s": ["x" * 11], "long": ["y" * 300], "w": [2.0], "q": [1.0]}), "t.sav")
    content = bytearray(Path("t.sav").read_bytes())
    [n_slots] = struct.unpack_from("<i", content, 68)
    struct.pack_into("<i", content, 76, n_slots - 1)
    Path("t.sav").write_bytes(content)
    assert read_table("t.sav").attrs["weight"] == "w"


def test_a_weight_with_few_values_is_no_item(run):
    table = pd.read_csv("python_id.twin.csv").assign(WTFINAL=[0.61, 0.8, 0.93, 1.1, 1.37, 2.2] * 20)
    table.to_csv("t.csv", index=False)
    assert "'WTFINAL': it looks like a count or weight" in run("fit t.csv --classes 2", status=1).err
    assert inspect_table("t.csv").codebook["WTFINAL"].stated() == {"role": "weight", "weight_type": "sampling"}


def test_merged_cells_hold_their_value():
    assert read_table("merged.xlsx")["region"].tolist() == ["North"] * 3 + ["South"] * 2


def test_a_formulas_rounding_error_is_no_label():
    assert read_table("formula_noise.xlsx")["a"].tolist() == [0.3, 0.3, 3, 3]


def test_a_chart_sheet_is_skipped():
    book = openpyxl.Workbook()
    for row in ["a", "b"], [1, 2]:
        book.active.append(row)
    book.create_chartsheet("Chart", 0).add_chart(BarChart())
    book.save("t.xlsx")
    assert read_table("t.xlsx").to_dict("list") == {"a": [1], "b": [2]}
    assert inspect_table("t.xlsx").codebook.layout.sheet is None


def test_na_among_regions_is_asked_about():
    Path("t.csv").write_text("region,q\n" + "NA,1\nEU,2\nAPAC,1\n" * 10)
    with pytest.raises(ValueError, match=r"'region': .*'NA' may be a gap or an answer"):
        read_table("t.csv")
    assert proposed("t.csv")["region"].count() == 30
    assert read_table("t.csv", ["NA"])["region"].count() == 20


def test_arff_follows_wekas_specification():
    header = "@relation r\n@attribute n integer % a count\n@attribute\tc\t{a,'50% b'}\n@data\n"
    Path("t.arff").write_text(header + "1.5,a\n2\t'50% b'\n3, a % the last\n")
    assert read_table("t.arff").to_dict("list") == {"n": [1.5, 2, 3], "c": ["a", "50% b", "a"]}


def test_a_date_out_of_range_spoils_no_other_column():
    pyreadstat.write_sav(pd.DataFrame({"q": [1, 2], "day": [1e10, 1e15]}), "t.sav", variable_format={"day": "DATE11"})
    assert read_table("t.sav")["q"].tolist() == [1, 2]


@pytest.mark.parametrize(("encoding", "answers"), [("cp1251", ["да", "нет"]), ("shift_jis", ["はい", "いいえ"])])
def test_text_is_read_given_its_encoding_which_the_model_remembers(run, encoding, answers):
    Path("t.csv").write_text("q\n" + "\n".join(answers), encoding)
    assert read_table("t.csv", encoding=encoding)["q"].tolist() == answers
    run(f"fit t.csv --encoding {encoding} --classes 1 --out m.json")
    assert f"Log-likelihood {2 * np.log(0.5):.3f}" in run("score m.json t.csv").out


def test_predict_writes_a_row_per_row(run):
    pd.DataFrame({"q": ["x", "y", "x"], "note": ["a\r=1+1", "b\rc", "d"]}).to_parquet("t.parquet")
    run("fit t.parquet --columns q --classes 1 --out m.json")
    run("predict m.json t.parquet --keep note --out o.csv")
    assert pd.read_csv("o.csv")["note"].tolist() == ["a\n=1+1", "b\nc", "d"]
    for text in "q,r\nx,1\ny,2\n,\n", 'q\nx\ny\n""\n':
        Path("t.csv").write_text(text)
        assert run("predict m.json t.csv").out.count("\n") == 1 + 3


@pytest.mark.parametrize("command", ["fit t.csv --classes 2", "fit t.csv --classes 1..2", "learn t.csv"])
def test_a_label_that_bif_cannot_hold_is_refused_before_the_fit(run, command, monkeypatch):
    Path("t.csv").write_text('size,b\n"5"" disk",1\ntape,2\n')
    monkeypatch.setattr(LatentTreeModel, "add_cpds", lambda _, *cpds: cpds and pytest.fail("A model was fitted."))
    assert "BIF cannot hold" in run(f"{command} --out x.bif", status=1).err
