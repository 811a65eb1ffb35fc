"""Every kind of model from a raw file, against the same model fitted in Python to the clean table."""

import io
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pgm_hlc import Gaussian, GlobalSearchEM, LatentTreeModel, Sample, datasets, log_likelihood
from pgm_hlc.core.entries import auxiliary_of
from pgm_hlc_adapters.cli import main
from pgm_hlc_adapters.cli.program import build_parser
from pgm_hlc_adapters.cli.saved_model import read_weighted_rows
from pgm_hlc_adapters.tables import Codebook, Entry, inspect_table, read_table

pytestmark = pytest.mark.filterwarnings("ignore::pgm_hlc.LeftOutWarning")

SCALE = ["Never", "Sometimes", "Often"]
ITEMS = ["a", "b", "c", "d"]
CODEBOOK = """
[table]
missing = [-9]
[columns]
id = {role = "left out"}
often = {labels = {1 = "Never", 2 = "Sometimes", 3 = "Often"}, missing = [9]}
bmi = {missing = [999]}
age = {labels = {60 = "60 or older"}, missing = [99]}
sex = {labels = {1 = "male", 2 = "female"}}
"""


def simulated(n=400):
    rng = np.random.default_rng(0)
    school = rng.integers(90, 110, n)
    age, sex = np.minimum(rng.integers(18, 65, n), 60), rng.integers(2, size=n)
    high = rng.random(n) < 0.15 + 0.45 * (school % 2) + 0.2 * sex + (age - 40) / 200
    frame = pd.DataFrame({name: (rng.random(n) < np.where(high, 0.85, 0.2)).astype(int) for name in ITEMS})
    frame = frame.assign(
        often=pd.Categorical.from_codes(rng.binomial(2, np.where(high, 0.75, 0.25)), SCALE, ordered=True),
        bmi=rng.normal(23 + 6 * high, 2).round(1),
        sleep=rng.normal(2 * high, 1).round(2),
        visits=rng.poisson(1 + 4 * high),
        age=age,
        sex=pd.Categorical.from_codes(sex, ["male", "female"], ordered=True),
        school=school,
        region=school % 3,
        wt=rng.uniform(0.5, 2, n).round(2),
    )
    gaps = pd.DataFrame(rng.random(frame.shape) < 0.03, columns=frame.columns)
    return frame.mask(gaps & ~frame.columns.isin(["school", "region", "wt"]))


CLEAN = simulated()


@pytest.fixture
def run(capsys):
    def run(command, status=0):
        assert main(shlex.split(command)) == status, capsys.readouterr().err
        return capsys.readouterr()

    return run


@pytest.fixture(autouse=True)
def _export(tmp_path, monkeypatch):
    """With decimal commas, codes for labels, and codes for gaps."""
    monkeypatch.chdir(tmp_path)
    raw = CLEAN.assign(often=CLEAN["often"].cat.codes + 1, sex=CLEAN["sex"].cat.codes + 1).mask(CLEAN.isna())
    raw = raw.fillna({"often": 9, "bmi": 999, "age": 99}).fillna(-9).convert_dtypes()
    raw.rename_axis("id").to_csv("t.csv", sep=";", decimal=",")
    Path("c.toml").write_text(CODEBOOK)


def printed_log_likelihood(output):
    return float(re.search(r"Log-likelihood (\S+),", output.out)[1])


def flat(columns, **keywords):
    return LatentTreeModel.latent_class(columns, 2, **keywords)


SIZES = {"bmi": "gaussian", "sleep": "gaussian"}
CASES = {
    "--columns a often bmi visits --family ordinal often --family gaussian bmi --family poisson visits": flat(
        ["a", "often", "bmi", "visits"], families={"often": "ordinal", "bmi": "gaussian", "visits": "poisson"}
    ),
    "--columns bmi sleep --family gaussian --equal-variances bmi": flat(
        SIZES, families=SIZES | {"bmi": Gaussian(equal_variances=True)}
    ),
    "--columns a..d bmi sleep --family gaussian bmi sleep --joint bmi sleep --dependent a b": flat(
        [*ITEMS, *SIZES], families=SIZES, joint=[list(SIZES)], dependent=[("a", "b")]
    ),
    "--columns a..d --tied a b --tied c d": flat(ITEMS, tied=[("a", "b"), ("c", "d")]),
    "--columns a..d --group sex --varying a": flat(ITEMS, group="sex", varying=["a"]),
    "--columns a..d --covariates age sex": flat(ITEMS, covariates="age + sex"),
    "--columns a..d --covariates 'age * C(region)' --direct-effects a sex --direct-effects-by-class b sleep": flat(
        ITEMS, covariates="age * C(region)", direct_effects={"a": "sex"}, direct_effects_by_class={"b": "sleep"}
    ),
    "--columns a..d --nested-in school --upper-classes 2 --covariates-of Class age": flat(
        ITEMS, nested_in="school", upper_classes=2, covariates={"Class": "age"}
    ),
    "--wave a b --wave c d": LatentTreeModel.latent_transition([["a", "b"], ["c", "d"]], 2),
    "--wave a bmi --wave b sleep --wave c visits --family gaussian bmi sleep visits --no-same-items "
    "--same-transitions": LatentTreeModel.latent_transition(
        [["a", "bmi"], ["b", "sleep"], ["c", "visits"]],
        2,
        same_items=False,
        same_transitions=True,
        families=SIZES | {"visits": "gaussian"},
    ),
}


@pytest.mark.parametrize("flags", CASES)
def test_a_model_is_that_of_python_and_reads_the_raw_file_again(run, flags):
    expected = CASES[flags].copy().fit(CLEAN, GlobalSearchEM(effort=0.25, seed=0))
    fit = run(f"fit t.csv --codebook c.toml --classes 2 --effort 0.25 --out m.json {flags}")
    model = LatentTreeModel.load("m.json")

    assert model.specification.n_parameters == expected.specification.n_parameters
    for value in printed_log_likelihood(fit), printed_log_likelihood(run("score m.json t.csv")):
        assert value == pytest.approx(log_likelihood(expected, CLEAN), abs=0.01)
    predicted = pd.read_csv(io.StringIO(run("predict m.json t.csv").out))
    probabilities = model.predict_probability(CLEAN)
    np.testing.assert_allclose(predicted[probabilities.columns], probabilities, atol=1e-9)
    assert model.latents <= set(predicted)


def test_a_design_and_the_columns_for_a_report_are_read_again(run):
    design = "--weight wt --weight-type sampling --strata region --clusters school --missing 99"
    others = "--covariates age 'C(region)' --two-step --outcomes bmi"
    fit = run(f"fit t.csv --codebook c.toml --columns a..d --classes 2 --out m.json {design} {others}")
    assert "20 clusters in 3 strata" in fit.out  # One of the schools is number 99.

    model = LatentTreeModel.load("m.json")
    assert not model.declarations.keywords
    sample = read_weighted_rows(build_parser().parse_args(["report", "m.json", "t.csv", "--out", "r.html"]), model)
    expected = Sample(CLEAN, "wt", "sampling", strata="region", clusters="school")
    np.testing.assert_array_equal(sample.design.unit_of_row, expected.design.unit_of_row)
    np.testing.assert_array_equal(sample.weights, expected.weights)
    np.testing.assert_array_equal(sample.frame[["age", "bmi"]].astype(float), CLEAN[["age", "bmi"]])
    assert auxiliary_of(sample) == {"covariates": "age + C(region)", "outcomes": ["bmi"]}
    assert printed_log_likelihood(run("score m.json t.csv")) == printed_log_likelihood(fit)
    assert "id" not in json.loads(Path("m.json").read_text())["auxiliary"]["entries"]


def test_a_tree_takes_the_same_flags_and_a_saved_one_keeps_them(run):
    Path("tree.txt").write_text("X -> Y, a, b\nY -> c, d, bmi\n")
    flags = "--codebook c.toml --effort 0.25"
    first = run(
        f"fit t.csv {flags} --tree tree.txt --family gaussian bmi --group sex --covariates-of X age --out m.json"
    )
    again = run(f"fit t.csv {flags} --tree m.json --out again.json")
    declared = LatentTreeModel.load("again.json").declarations
    assert (declared.group, declared.covariates, declared.numeric) == ("sex", {"X": "age"}, ["bmi"])
    assert printed_log_likelihood(again) == printed_log_likelihood(first)
    run(f"fit t.csv {flags} --tree m.json --ignore sex --out pooled.json")
    assert LatentTreeModel.load("pooled.json").declarations.given_columns == ["age"]


def test_a_codebook_does_not_change_the_group_of_a_saved_model(run):
    Path("c.toml").write_text(CODEBOOK + 'region = {role = "group"}\n')
    run("fit t.csv --codebook c.toml --columns a..d --group sex --classes 2 --effort 0.25 --out m.json")
    assert run("predict m.json t.csv --codebook c.toml").out == run("predict m.json t.csv").out


@pytest.mark.parametrize(
    ("flags", "cards"),
    [
        ("--columns a bmi --family gaussian bmi --group sex --classes 1..2", {"Class": 2}),
        ("--wave a b --wave c d --classes 1..2", {"Class1": 2, "Class2": 2}),
        ("--columns a..d --nested-in school --classes 2 --upper-classes 1..2", {"Upper": 2, "Class": 2}),
    ],
)
def test_a_range_finds_the_simulated_number_of_classes(run, flags, cards):
    run(f"fit t.csv --codebook c.toml {flags} --effort 0.25 --out m.json")
    assert LatentTreeModel.load("m.json").latent_card == cards


def test_a_proposal_with_roles_needs_no_flags_again(run):
    roles = "--columns a..d bmi --family gaussian bmi --group sex --covariates age --outcomes visits --strata region"
    run(f"inspect t.csv {roles} --ignore wt --out p.toml")
    table = read_table("t.csv", codebook="p.toml")
    expected = {"items": [*ITEMS, "bmi"], "families": {"bmi": "gaussian"}, "group": "sex", "strata": "region"}
    assert table.attrs.items() >= expected.items()
    numbers = ["bmi", "age", "visits"]  # Their gap codes were guessed.
    np.testing.assert_array_equal(table[numbers].astype(float), CLEAN[numbers])
    run("fit t.csv --codebook p.toml --classes 2 --effort 0.25 --out m.json")
    assert LatentTreeModel.load("m.json").declarations.given_columns == ["sex", "age"]


def test_inspect_says_which_family_suits_but_applies_none():
    inspection = inspect_table("t.csv")
    suits = inspection.columns["suits"].dropna()
    expected = {"a": "categorical", "often": "ordinal", "bmi": "gaussian", "sleep": "gaussian", "visits": "poisson"}
    assert suits.to_dict().items() >= expected.items()
    assert "id" not in suits
    inspection.save("p.toml")
    assert not any(entry.family for entry in Codebook.load("p.toml").entries.values())
    assert '# family = "poisson"' in Path("p.toml").read_text()


def test_tied_ordinal_columns_take_the_whole_scale_from_the_codebook(run):
    Path("waves.csv").write_text("x,y\n" + "Low,Mid\nTop,Top\nLow,Top\nTop,Mid\n" * 6)
    Path("w.toml").write_text('[columns]\nx.order = ["Low", "Mid", "Top"]\ny.order = ["Low", "Mid", "Top"]\n')
    run("fit waves.csv --codebook w.toml --classes 1 --wave x --wave y --family ordinal --out m.json")
    assert LatentTreeModel.load("m.json").get_cpds("y").state_names["y"] == ["Low", "Mid", "Top"]


def test_the_path_is_the_jointly_most_probable_one(run):
    run("fit marijuana --classes 3 " + " ".join(f"--wave use_{n}" for n in range(1, 6)) + " --effort 0.25 --out m.json")
    model = LatentTreeModel.load("m.json")
    steps = model.predict(datasets.load("marijuana"))[list(model.declarations.waves)]
    paths = pd.read_csv(io.StringIO(run("predict m.json marijuana").out))["Path"]
    assert paths.tolist() == [" > ".join(map(str, row)) for row in steps.to_numpy()]


@pytest.fixture
def _saved(run):
    families = "--family gaussian bmi --family ordinal often"
    run(f"fit t.csv --codebook c.toml --columns a b often bmi {families} --group sex --classes 2 --out m.json")


@pytest.mark.usefixtures("_saved")
class TestASavedModel:
    def test_impute_fills_the_gaps_as_python_does(self, run):
        output, expected = run("impute m.json t.csv --keep id"), LatentTreeModel.load("m.json").impute(CLEAN)
        filled = pd.read_csv(io.StringIO(output.out))
        assert list(filled) == ["id", "a", "b", "often", "bmi", "sex"]
        np.testing.assert_allclose(filled[["a", "b", "bmi"]], expected[["a", "b", "bmi"]])
        assert filled["often"].fillna("").tolist() == expected["often"].astype(object).fillna("").tolist()

    def test_draws_differ_only_in_the_gaps(self, run):
        drawn = pd.read_csv(io.StringIO(run("impute m.json t.csv --draws 2").out))
        first, second = (table["bmi"].to_numpy() for _, table in drawn.groupby("Draw"))
        assert (abs(first - second) > 0).tolist() == (CLEAN["bmi"].isna() & CLEAN["sex"].notna()).tolist()

    def test_names_reach_the_predictions_of_the_raw_file(self, run):
        before = pd.read_csv(io.StringIO(run("predict m.json t.csv").out))
        run("rename m.json --classes Low High --order High Low --latents Class Risk --out m.json")
        after = pd.read_csv(io.StringIO(run("predict m.json t.csv").out))
        assert list(after) == ["Risk", "Risk_High", "Risk_Low"]
        np.testing.assert_allclose(after["Risk_Low"], before["Class_0"], atol=1e-9)

    @pytest.mark.parametrize(
        ("row", "message"),
        [
            ("1,0,2,-99,1", "-99 may be no answer"),
            ("1,0,2,24.5,3", "Column 'sex' holds 3"),
            ("1,0,2,tall,1", "'tall'"),
        ],
    )
    def test_a_new_code_is_refused(self, run, row, message):
        Path("new.csv").write_text(f"a,b,often,bmi,sex\n0,0,1,22.1,1\n1,1,3,29.3,2\n{row}\n")
        assert message in run("predict m.json new.csv", status=1).err

    @pytest.mark.filterwarnings("default:Read as gaps")
    def test_labels_do_as_well_as_codes_and_an_unseen_group_can_be_a_gap(self, run):
        Path("new.csv").write_text('a,b,often,bmi,sex\n1,0,2,"24,5",2\n1,0,Sometimes,"24,5",female\n1,0,2,24,3\n')
        _, by_code, by_label, unseen = run("predict m.json new.csv --unseen gap").out.splitlines()
        assert by_code == by_label != unseen == ",,"


def test_invariance_is_printed_after_the_fit(run):
    output = run("fit t.csv --codebook c.toml --columns a b c --group sex --classes 2 --invariance").out
    free = flat(["a", "b", "c"], group="sex", varying=["a", "b", "c"]).fit(CLEAN)
    printed = re.search(r"^free +(\S+)", output, re.MULTILINE)[1]
    assert float(printed) == pytest.approx(log_likelihood(free, CLEAN), abs=0.01)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--columns a..d --varying a", "needs --group"),
        ("--columns a..d --nested-in school", "both --nested-in and --upper-classes"),
        ("--columns a..d --dependent a", "--dependent a names no set"),
        ("--columns a..d --equal-variances", "--family gaussian"),
        ("--columns a..d --invariance", "--invariance compares"),
        ("--columns a..d --group sex --out m.bif", "cannot hold a model with --group"),
        ("--columns a b --group a", "cannot both be modelled"),
        ("--columns a b --family gaussian bmi", "not among the columns"),
        ("--columns a bmi --family poisson bmi", "Row 2 of the poisson column 'bmi'"),
        ("--columns a often --family ordinal --order Never Often", "the place of 'Sometimes'"),
        ("--wave a b --wave c", "--wave must be"),
        ("--wave a b --wave c d --ignore d", "--ignore cannot drop 'd'"),
    ],
)
def test_a_refusal_names_the_flag_or_the_cell(run, flags, message):
    assert message in run(f"fit t.csv --codebook c.toml --classes 2 {flags}", status=1).err


def test_a_family_for_all_columns_does_not_take_in_an_identifier(run):
    message = run("fit t.csv --classes 2 --family gaussian --missing -9 999 --columns 'i?' bmi", status=1).err
    assert "'id': it looks like an identifier" in message
    assert "bmi" not in message


def test_a_labelled_top_code_stays_a_number_in_a_file_of_one_row(run):
    run("fit t.csv --codebook c.toml --columns a..d --covariates age sex --classes 2 --effort 0.25 --out m.json")
    row = pd.DataFrame([[1, 0, 1, 0, 60, "female"]], columns=[*ITEMS, "age", "sex"])
    expected = LatentTreeModel.load("m.json").predict_probability(row)["Class_0"][0]
    for cells in "60,2", "60 or older,female":
        Path("new.csv").write_text(f"a,b,c,d,age,sex\n1,0,1,0,{cells}\n")
        assert pd.read_csv(io.StringIO(run("predict m.json new.csv").out))["Class_0"][0] == pytest.approx(expected)


def test_numbers_may_have_spaced_thousands():
    Path("n.csv").write_text("x;q\n1 250,5;1\n980,25;2\n12 000;1\n")
    table = read_table("n.csv", codebook=Codebook(entries={"x": Entry(family="gaussian")}))
    assert table["x"].tolist() == [1250.5, 980.25, 12000]


def test_a_spacer_row_needs_no_place_in_the_design(run):
    fit = "fit t.csv --codebook c.toml --columns a..d --classes 1 --strata region --weight wt --weight-type sampling"
    before = run(fit).out
    Path("t.csv").write_text(Path("t.csv").read_text() + ";" * CLEAN.shape[1] + "\n")
    assert run(fit).out == before


def test_free_text_is_no_covariate_even_with_a_number_in_it(run):
    CLEAN[ITEMS].head(40).assign(contact=[7, *(f"p{n}@example.org" for n in range(39))]).to_csv("n.csv", index=False)
    assert "'contact': it looks like" in run("fit n.csv --classes 2 --covariates contact", status=1).err


@pytest.mark.parametrize(
    "flags", ["--columns a..d --classes 2", "--wave a b --wave c d --classes 2", "--tree tree.txt"]
)
def test_a_misspelt_latent_is_blamed_on_its_own_flag(run, flags):
    Path("tree.txt").write_text("Class -> a, b, c, d\n")
    error = run(f"fit t.csv --codebook c.toml {flags} --covariates-of Clas age", 1).err
    assert "--covariates-of starts with a latent, not 'Clas'. Did you mean 'Class" in error


def test_a_label_that_only_a_left_out_row_has_is_no_state(run):
    rows = CLEAN[[*ITEMS, "age"]].dropna()
    pd.concat([rows, pd.DataFrame({"a": [2] * 30, "b": 0, "c": 0, "d": 0})]).to_csv("plain.csv", index=False)
    run("fit plain.csv --columns a b c d --classes 2 --covariates age --out m.json")
    assert LatentTreeModel.load("m.json").states["a"] == [0, 1]


def test_a_blank_row_of_weight_zero_is_counted_as_in_python(run):
    data = datasets.load("values").astype(float).assign(w=1.5)
    data.loc[:4, list("ABCD")] = None
    data.loc[:2, "w"] = 0
    data.to_csv("blanks.csv", index=False)
    run("fit blanks.csv --classes 2 --weight w --weight-type sampling --out blanks.json")
    record = LatentTreeModel.load("blanks.json").fit_record
    assert (record.n_blank, record.n_zero_weight) == (2, 3)
