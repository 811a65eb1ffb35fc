import html
import re
import warnings
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pgm_hlc import HLCModel, LatentTreeModel, LatentTreeSearch, Sample, TreeEM, analysis, datasets, plots
from pgm_hlc.plots import branches
from pgm_hlc_adapters.cli import main
from pgm_hlc_adapters.report import Report, methods_paragraph, paper_tables, write_report

from ..families.cases import FRAME, ITEMS, MODELS, fitted
from ..plots.awkward import awkward_model

pytestmark = pytest.mark.filterwarnings("ignore:The default load_merged_cells")  # pandas, through calamine

VALUES = ["estimate", "lower", "upper"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@cache
def report_on(name):
    return Report(fitted(name), FRAME, cardinalities=None)


def with_interval(table, heading):
    return table[[heading, f"{heading}: lower", f"{heading}: upper"]].to_numpy(float)


def page_text():
    return html.unescape(re.sub("<.*?>", "", Path("page.html").read_text("utf-8")))


def sheets():
    return pd.read_excel("tables.xlsx", None, engine="calamine", dtype=object, keep_default_na=False)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_has_its_tables_and_the_workbook_holds_them(name):
    report, declared = report_on(name), fitted(name).declarations
    tables = report.tables(as_text=False)
    expected = {"Fit", "Class sizes", "Profiles", "Average posteriors", "Residuals"}
    expected |= {"Sizes by group"} if declared.group else set()
    expected |= {"Transitions"} if declared.waves else set()
    expected |= {"Odds ratios", "Covariate tests"} if declared.formulas else set()
    expected |= {"Class effects"} if any(family.is_ordered for family in declared.families.values()) else set()
    if any(members[0] not in declared.numeric for members in declared.dependent):
        expected |= {"Class effects", "Associations"}
    assert set(tables) == expected
    assert set(tables["Profiles"]["Variable"]) >= set(fitted(name)) - fitted(name).latents
    share, lower, upper = with_interval(tables["Class sizes"], "Share").T
    assert ((lower < share) & (share < upper)).all()
    words = [
        report.methods,
        *(each.text for each in report.findings),
        *map(pd.DataFrame.to_csv, report.tables().values()),
    ]
    assert all(table.to_latex(index=False, escape=True).isascii() for table in report.tables().values())
    assert not re.search(r"\('|\bnan\b|None|Joint", " ".join(words))

    report.write("tables.xlsx")
    about, *others = sheets().items()
    assert [name for name, _ in others] == list(tables)
    assert report.methods.split("\n")[0] in about[1]["Text"].tolist()
    for (_, sheet), table in zip(others, tables.values(), strict=True):
        assert list(sheet) == list(table)
        assert sheet.to_numpy().ravel().tolist() == pytest.approx(
            table.astype(object).fillna("").to_numpy().ravel().tolist()
        )


@pytest.mark.parametrize("name", ["transition", "direct effects", "multilevel"])
def test_the_page_shows_the_same_cells(name):
    report = report_on(name)
    report.write("page.html")
    text, tables = page_text(), report.tables()
    tables["Residuals"] = tables["Residuals"].head(10)
    assert [cell for table in tables.values() for cell in table.to_numpy().ravel() if cell not in text] == []
    assert report.methods.split("\n")[0] in text


def test_profiles_have_means_and_spreads_beside_probabilities():
    model = fitted("mixed tree")
    table = report_on("mixed tree").tables(as_text=False)["Profiles"].set_index(["Variable", "Value"]).sort_index()
    for latent in "GH":
        for (column, state), expected in analysis.class_profiles(model, latent=latent).iterrows():
            row = table.loc[(column, {"mean": "Mean", "sd": "SD"}.get(state, str(state)))]
            assert [row["Latent"], row["Class 0"], row["Class 1"]] == pytest.approx([latent, *expected])
    variance = analysis.standard_errors(model, FRAME).query("node == 'y' and kind == 'variance' and parent_state == 1")
    assert with_interval(table.loc[[("y", "SD")]], "Class 1") ** 2 == pytest.approx(variance[VALUES].to_numpy())


def test_transitions_and_average_posteriors_have_the_earlier_class_in_their_rows():
    model, tables = fitted("tied"), report_on("tied").tables(as_text=False)
    moves = analysis.transitions(model, FRAME).query("to_class == 1")
    assert with_interval(tables["Transitions"], "Class 1") == pytest.approx(moves[VALUES].to_numpy())
    averages = tables["Average posteriors"].query("Latent == 'Class2'")[["Class 0", "Class 1"]]
    assert averages.to_numpy() == pytest.approx(analysis.average_posteriors(model, FRAME, latent="Class2").to_numpy())


def test_covariates_and_adjusted_outcomes():
    model = fitted("categorical")
    options = {"covariates": "age + region", "outcomes": ["x", "region"], "adjust_for": "age"}
    tables = paper_tables(model, FRAME, as_text=False, cardinalities=None, **options)
    slopes = analysis.covariate_effects(model, FRAME, covariates="age + region").coefficients[1:]
    assert with_interval(tables["Odds ratios"], "Odds ratio") == pytest.approx(np.exp(slopes[VALUES].to_numpy()))
    found = analysis.distal_outcomes(model, FRAME, outcomes=["x", "region"], covariates="age")
    assert tables["Outcomes"]["Value"].tolist() == ["Mean", "north", "south", "west"]
    second = found.estimates[found.estimates["class"] == 1]
    assert with_interval(tables["Outcomes"], "Class 1") == pytest.approx(second[VALUES].to_numpy())
    assert with_interval(tables["Outcome contrasts"], "Difference") == pytest.approx(found.contrasts[VALUES].to_numpy())


def test_small_units_keep_their_digits():
    data = FRAME.assign(x=FRAME["x"] / 1e6, age=FRAME["age"] * 1e4)
    model = LatentTreeModel.latent_class(["a", "b", "x"], 2, families={"x": "gaussian"}, covariates="age").fit(data)
    tables = paper_tables(model, data, cardinalities=None)
    for cell in tables["Profiles"].query("Value == 'Mean'")["Class 0"].item(), tables["Odds ratios"]["Odds ratio"][0]:
        estimate, lower, upper = map(float, re.findall(r"[\d.]+", cell))
        assert lower < estimate < upper


def test_numbers_of_classes_are_compared_and_tested():
    data = datasets.load("values")
    report = Report(HLCModel.latent_class(list("ABCD"), 2).fit(data), data, n_replicates=9)
    table = report.tables()["Number of classes"]
    assert table["Log-likelihood"].tolist()[:2] == ["-543.650", "-504.468"]  # as poLCA has them
    assert table["Identified"].tolist() == ["yes", "yes", "no"]
    assert table["Bootstrap p"].tolist()[:2] == ["", "0.100"]  # the least that nine replicates allow
    assert "With 3 classes the model is not identified" in " ".join(each.text for each in report.findings)
    assert not any(each.is_warning for each in report.findings)  # The model itself is sound.
    assert "With 3 classes: " in report.notes["Number of classes"]
    assert "with 9 replicates and the seed 0" in report.methods


def test_a_design_is_described_and_gets_no_bootstrap_test():
    frame = FRAME.assign(weight=np.where(FRAME.index < 5, 0, 1 + FRAME["sex"]), stratum=FRAME["school"] // 10)
    frame.loc[5:7, ITEMS] = np.nan
    sample = Sample(frame, weights="weight", weight_type="sampling", strata="stratum", clusters="school")
    model = LatentTreeModel.latent_class(ITEMS, 2).fit(sample)
    report, n_blank = Report(model, sample, cardinalities=[1, 2]), frame[ITEMS][5:].isna().all(axis=1).sum()
    assert "Bootstrap p" not in report.tables()["Number of classes"]
    record = model.fit_record
    for text in report.methods, methods_paragraph(model):
        assert f"We used {395 - n_blank} rows, and left out {n_blank} with no answer and 5 of weight 0." in text
        assert all(part in text for part in ("weights (weight)", "40 clusters in 4 strata", "seed 0", record.version))
        assert f"Of {record.n_searches} independent searches, {record.n_agreeing} reached" in text
    assert "36 degrees of freedom" in report.methods


@pytest.mark.parametrize("name", MODELS)
def test_the_methods_list_what_they_cite(name):
    paragraph, works = methods_paragraph(fitted(name)).split("\n\n")
    cited = set(re.findall(r"\(([A-Z]\w+)[^()]* (\d{4})\)", paragraph))
    assert cited == set(re.findall(r"^(\w+).*?\((\d{4})\)", works, re.MULTILINE))
    assert "several random starts" in paragraph


def test_a_learned_tree_gets_advice_that_suits_it_and_every_latent_is_reached(monkeypatch):
    data = datasets.load("election")[datasets.items("election")[3:9]]
    with warnings.catch_warnings(action="ignore"):
        model = LatentTreeSearch(effort=0.01, max_states=2).fit(data).model_
    monkeypatch.setattr(branches, "_BRANCH_ROWS", 3)
    write_report("page.html", model, data)
    page, n_branches = Path("page.html").read_text("utf-8"), len(plots.list_branches(model))
    assert "The tree was learned" in page and "LatentTreeSearch" not in page
    assert n_branches > 1 and page.count('alt="Branch') == n_branches
    sections = re.findall(r'<h3 id="(latent-\d+)">(.*?)<', page)
    assert sections == re.findall(r'<a href="#(latent-\d+)">(.*?)<', page)
    assert {name for _, name in sections} == model.latents


def test_text_stays_text_in_a_workbook():
    names = ["=1+1", "#N/A", "_x0041_", "<r>bell\x07</r>"]
    data = datasets.load("values").set_axis(names, axis=1).replace({1: "=A1", 2: "-2+3"})
    model = HLCModel.latent_class(names, 2).fit(data).rename_classes(["=SUM(A:A)", "Value"])
    write_report("tables.xlsx", model, data, title="=2+2", cardinalities=None)
    with zipfile.ZipFile("tables.xlsx") as book:
        assert not any(re.search(b'<f>|t="e"', book.read(part)) for part in book.namelist() if "sheets/" in part)
    profiles = sheets()["Profiles"]
    assert list(profiles)[:3] == ["Variable", "Value", "=SUM(A:A)"]
    assert profiles["Variable"].unique().tolist() == [*names[:3], "<r>bell\ufffd</r>"]
    assert set(profiles["Value"]) == {"=A1", "-2+3"}


def test_only_other_data_is_blamed_for_a_fit_that_is_no_maximum():
    data = datasets.load("values")
    with warnings.catch_warnings(action="ignore"):
        model = HLCModel.latent_class(data.columns, 2).fit(data, TreeEM(max_iter=1, seed=0))
    for rows, is_blamed in (data, False), (data.head(150), True):
        [text] = (each.text for each in Report(model, rows, cardinalities=None).findings if each.topic == "Convergence")
        assert "further EM gains" in text and ("Give the report the data" in text) == is_blamed


def test_a_model_with_no_record_of_a_fit_says_so_and_warns_python_users():
    model = awkward_model()
    assert "no record of its fit" in methods_paragraph(model)
    with pytest.warns(analysis.UncertaintyWarning, match="not at a maximum"):
        paper_tables(model, model.simulate(200, seed=0), cardinalities=None)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("mixed tree", {"outcomes": "z"}, "which latent is meant"),
        ("mixed tree", {"latent": "h"}, "Did you mean 'H'"),
        ("categorical", {"adjust_for": "age"}, "needs outcomes"),
        ("categorical", {"covariates": "agee"}, "agee"),
        ("categorical", {"n_replicates": -1}, "n_replicates"),
    ],
)
def test_bad_options(name, options, message):
    with pytest.raises(ValueError, match=message):
        paper_tables(fitted(name), FRAME, **options)


def test_the_command_writes_the_frames_of_python():
    FRAME.to_csv("data.csv", index=False)
    fitted("categorical").save("model.json")
    flags = "--covariates sex --outcomes x --adjust-for age --classes 1..2 --replicates 3"
    assert main(f"report model.json data.csv {flags} --out tables.xlsx --out page.html".split()) == 0
    options = {"covariates": "sex", "outcomes": "x", "adjust_for": "age", "cardinalities": [1, 2], "n_replicates": 3}
    report, book = Report(fitted("categorical"), FRAME, **options), sheets()
    for name, table in report.tables(as_text=False).items():
        numbers = table.select_dtypes("number")
        written = book[name][list(numbers)].apply(pd.to_numeric, errors="coerce")
        assert written.to_numpy() == pytest.approx(numbers.to_numpy(), rel=1e-3, nan_ok=True), name
    assert report.tables()["Outcome contrasts"]["Difference"][0] in page_text()


def test_a_fit_reports_its_outcomes_and_says_when_they_need_a_latent():
    FRAME.to_csv("data.csv", index=False)
    fit = "fit data.csv --classes 2 --effort 0.1 --outcomes x"
    assert main(f"{fit} --columns a b c --covariates age --report tables.xlsx".split()) == 0
    assert (sheets()["Odds ratios"]["Term"].tolist(), sheets()["Outcomes"]["Outcome"].tolist()) == (["age"], ["x"])
    assert main(f"{fit} --wave a b --wave c d --out model.json --report tables.xlsx".split()) == 0
    assert "Outcomes" not in sheets() and "report --latent" in " ".join(sheets()["About"]["Text"])
    assert (
        main(
            [
                "report",
                "model.json",
                "data.csv",
                "--latent",
                "Class2",
                "--replicates",
                "0",
                "--classes",
                "2",
                "--out",
                "tables.xlsx",
            ]
        )
        == 0
    )
    assert "Outcomes" in sheets()
