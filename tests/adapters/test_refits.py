"""What a saved or fitted model passes on to a refit or a prediction, in each interface."""

import json
from decimal import Decimal
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pgm_hlc import (
    Gaussian,
    LatentTreeModel,
    LatentTreeSearch,
    Sample,
    SpecificationWarning,
    TreeEM,
    analysis,
    log_likelihood,
    n_parameters,
)
from pgm_hlc_adapters import LatentTreeClustering, LatentTreeImputer
from pgm_hlc_adapters.report import Report, methods_paragraph

from ..seams import ITEMS, WAVES, survey
from .test_cli_saved_trees import PLUGIN, WAITS

DATA = survey()
REFIT = "fit t.csv --tree m.json --out n.json"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("t.csv", index=False)


def classes(columns=ITEMS, **keywords):
    return LatentTreeModel.latent_class(columns, 2, **keywords)


@pytest.mark.filterwarnings("default:.*so its rows get no --weight")
def test_a_multilevel_prediction_counts_the_rows_as_the_fit_did(run):
    model = classes(nested_in="school", upper_classes=2).fit(Sample(DATA, "copies", "frequency"))
    model.save("m.json")
    repeated = DATA.loc[DATA.index.repeat(DATA["copies"])].drop(columns="copies")
    expected = model.predict_probability(repeated).groupby(level=0).first()
    assert_allclose(pd.read_csv(StringIO(run("predict m.json t.csv").out))[expected.columns], expected, atol=1e-9)
    DATA.rename(columns={"copies": "n"}).to_csv("u.csv", index=False)
    written = pd.read_csv(StringIO(run("predict m.json u.csv --weight n").out))
    assert_allclose(written[expected.columns], expected, atol=1e-9)
    assert pd.read_csv(StringIO(run("impute m.json u.csv --weight n").out))["n"].equals(DATA["copies"])
    assert "rows counted by 'copies'" in run("predict m.json t.csv").err
    assert "Give them with --weight" in run("predict m.json u.csv", status=1).err
    for rows in DATA.head(50), DATA.drop(columns="copies"):
        with pytest.raises(ValueError, match="count several times"):
            model.classify(rows)


def test_a_refit_keeps_the_weight_and_the_design(run):
    sample = Sample(DATA, "wt", "sampling", strata="sex", clusters="school")
    classes().fit(sample).save("m.json")
    run(f"{REFIT} --group sex")
    refit = LatentTreeModel.load("n.json")
    record = refit.fit_record
    assert (record.weighting, record.strata_column, record.cluster_column) == ("sampling", "sex", "school")
    expected = classes(group="sex").fit(sample)
    assert log_likelihood(refit, sample) == pytest.approx(log_likelihood(expected, sample), abs=0.01)
    run(f"{REFIT} --without weight strata clusters")
    assert LatentTreeModel.load("n.json").fit_record.weighting == "none"


@pytest.mark.filterwarnings("default")
def test_equal_transitions_are_added_to_the_ties_of_a_saved_chain(run):
    waves = [["a", "b"], ["c", "d"], ["a2", "b2"]]
    chain = LatentTreeModel.latent_transition(waves, 2)
    chain.fit(DATA).save("m.json")
    run(f"{REFIT} --same-transitions")
    assert LatentTreeModel.load("n.json") == LatentTreeModel.latent_transition(waves, 2, same_transitions=True)
    assert "the waves no longer share 'a', 'b'" in run(f"{REFIT} --tied Class2 Class3").err
    with pytest.warns(SpecificationWarning, match="the waves no longer share 'a', 'b'"):
        LatentTreeModel(chain, tied=[("Class2", "Class3")])


def test_a_refit_keeps_the_covariates_of_the_report_out_of_the_model(run):
    run("fit t.csv --columns a b c d --classes 2 --covariates x --two-step --out m.json")
    run(f"{REFIT} --report r.html")
    assert not LatentTreeModel.load("n.json").declarations.covariates
    assert "Two-step effects" in Path("r.html").read_text("utf-8")


@pytest.mark.filterwarnings("default")
def test_a_refit_says_that_it_frees_fixed_tables(run):
    model = classes().fit(DATA)
    model.fit(DATA, TreeEM(fixed=["a"], seed=0)).save("m.json")
    assert "estimates 'a', which m.json holds fixed" in run(REFIT).err


@pytest.mark.parametrize("labels", [[1, 2, 3, 4], ["none", "few", "many", "all"]])
def test_a_refit_keeps_an_ordinal_scale_that_python_declared(run, labels):
    data = DATA.assign(scale=pd.Categorical.from_codes(DATA["scale"] - 1, labels, ordered=True))
    rows = data[DATA["scale"] != 2]
    rows.to_csv("t.csv", index=False)
    expected = classes([*ITEMS, "scale"], families={"scale": "ordinal"}).fit(rows)
    for source in expected, LatentTreeModel(expected).fit(data):
        source.save("m.json")
        run(REFIT)
        refit = LatentTreeModel.load("n.json")
        assert log_likelihood(refit, rows) == pytest.approx(log_likelihood(expected, rows), abs=0.01)


def test_scikit_learn_keeps_those_steps_and_its_own_numbers_for_classes():
    rows = DATA.loc[DATA["scale"] != 2, [*ITEMS, "scale"]]
    declared = rows.astype({"scale": pd.CategoricalDtype([1, 2, 3, 4], ordered=True)})
    tree = classes(rows.columns, families={"scale": "ordinal"}).fit(declared).rename_classes(["x", "y"])
    clustering = LatentTreeClustering(tree=tree, pseudo_count=0, random_state=0).fit(rows)
    assert clustering.log_likelihood_ == pytest.approx(log_likelihood(tree, rows), abs=0.01)
    assert clustering.model_.states["Class"] == [0, 1]


@pytest.mark.filterwarnings("default")
def test_the_commands_read_the_file_of_the_fit_despite_a_label_in_a_row_that_is_left_out(run):
    data = DATA.copy()
    data.loc[0, ["a", "x"]] = 2, np.nan
    data.to_csv("t.csv", index=False)
    run("fit t.csv --columns a b c d --classes 2 --covariates x --out m.json")
    assert pd.read_csv(StringIO(run("predict m.json t.csv").out))["Class"].isna().tolist() == [True] + [False] * 399
    assert "N = 399" in run("score m.json t.csv").out


def test_a_learned_tree_is_called_so_after_a_refit():
    learned = LatentTreeSearch().fit(DATA[ITEMS]).model_
    LatentTreeModel(learned, group="sex").fit(DATA).save("m.json")
    assert "comes from an earlier search" in methods_paragraph(LatentTreeModel.load("m.json"))
    assert "earlier search" not in methods_paragraph(classes().fit(DATA))


def test_a_report_names_the_one_latent_whose_classes_it_compares():
    model = LatentTreeModel([("A", "B"), *(("A", name) for name in "abc"), *(("B", f"{name}2") for name in "abc")])
    report = Report(model.fit(DATA), DATA, latent="B", cardinalities=[1, 2], n_replicates=0)
    assert "Models with 1 and 2 classes of B were compared" in report.methods
    assert any("K = 2 classes of B." in finding.text for finding in report.findings)


def test_a_report_on_other_rows_does_not_blame_the_search():
    report = Report(classes().fit(DATA), survey(seed=1), cardinalities=[2], n_replicates=0)
    assert not any("A new fit" in finding.text for finding in report.findings)


def test_a_report_describes_its_model_as_it_was():
    model = classes().fit(DATA)
    expected = Report(model, DATA, cardinalities=None).findings
    report = Report(model, DATA, cardinalities=None)
    with pytest.warns(Warning, match="max_iter"):
        model.fit(DATA, TreeEM(max_iter=1, seed=0))
    assert report.findings == expected


def test_a_report_refuses_the_invariance_of_other_groups():
    data = DATA.assign(half=DATA.index % 2)
    other = analysis.invariance(classes(group="half").fit(data), data)
    with pytest.raises(ValueError, match="another tree, other classes or groups"):
        Report(classes(group="sex").fit(data), data, invariance=other)


@pytest.mark.parametrize("convert", [lambda y: y.astype(object), lambda y: y.map(lambda each: Decimal(str(each)))])
def test_scikit_learn_gives_numbers_one_family_in_any_dtype(convert):
    rows = DATA[ITEMS].assign(y=(DATA["y"] * 2).round() / 2 + 0.1)
    clustering = LatentTreeClustering(random_state=0, effort=0.1).fit(rows.assign(y=convert(rows["y"])))
    assert clustering.model_.declarations.numeric == ["y"]


def test_the_imputer_fills_nan_among_arrow_floats():
    pyarrow = pytest.importorskip("pyarrow")
    values = pyarrow.array(DATA["y"].mask(DATA.index < 9).to_numpy(), from_pandas=False)
    rows = DATA[ITEMS].assign(y=pd.arrays.ArrowExtensionArray(values))
    filled = LatentTreeImputer(random_state=0, effort=0.1).fit_transform(rows)
    assert np.isfinite(filled["y"].to_numpy(float)).all()


@pytest.mark.filterwarnings("ignore::pgm_hlc.LeftOutWarning")
def test_the_score_leaves_out_the_rows_that_the_fit_does():
    rows = DATA[[*ITEMS, "x"]]
    clustering = LatentTreeClustering(tree=classes(covariates="x"), random_state=0, effort=0.1).fit(rows)
    more = pd.concat([rows, rows.head(9).assign(x=np.nan), rows.head(9).assign(**dict.fromkeys(ITEMS, np.nan))])
    assert clustering.score(more) == pytest.approx(log_likelihood(clustering.model_, rows) / len(rows))


def test_a_plugin_with_a_wrong_gradient_is_refused(run):
    WAITS.to_csv("t.csv", index=False)
    wrong = PLUGIN.replace("gradient=total * np.exp(-coefficients) - count", "gradient=total * np.exp(-coefficients)")
    Path("wrong.py").write_text(wrong, "utf-8")
    assert "gives the gradient" in run("fit t.csv --classes 2 --plugin wrong.py --family exponential", status=1).err


@pytest.mark.parametrize("labels", [[1, 2, 3, 4], ["never", "seldom", "often", "always"]])
def test_an_unfitted_model_passes_on_the_steps_of_its_scale(run, labels):
    points = pd.Categorical.from_codes(DATA["scale"] - 1, labels, ordered=True)
    declared = DATA[ITEMS].assign(scale=points)[DATA["scale"] != 2]
    fitted = classes([*ITEMS, "scale"], families={"scale": "ordinal"}).fit(declared)
    expected = log_likelihood(fitted, declared)
    declared.to_csv("t.csv", index=False)
    LatentTreeModel(fitted).save("m.json")
    run(REFIT)
    rows = pd.read_csv("t.csv")
    assert log_likelihood(LatentTreeModel.load("n.json"), rows) == pytest.approx(expected, abs=0.001)
    clustering = LatentTreeClustering(tree=LatentTreeModel(fitted), pseudo_count=0, random_state=0).fit(rows)
    assert clustering.log_likelihood_ == pytest.approx(expected, abs=0.001)


def test_a_refit_does_not_vouch_for_the_search_that_chose_its_tree():
    LatentTreeSearch(seed=0, columns=[*ITEMS, "a2", "b2", "c2"]).fit(DATA).model_.save("m.json")
    document = json.loads(Path("m.json").read_text())
    document["learned"] |= {"n_searches": 3, "n_agreeing": 1}
    Path("m.json").write_text(json.dumps(document))
    sample = Sample(DATA, "wt", "sampling")
    model = LatentTreeModel(LatentTreeModel.load("m.json"), group="sex").fit(sample)
    report = Report(model, sample, intervals=False)
    assert "earlier search of 400 rows with no weights" in report.methods
    assert "The search compared trees by BIC. Of its 3 independent runs, 1 reached the best tree" in report.methods
    assert "Class sizes and the links between latent variables could differ" in report.methods
    report.write("r.html")
    page = Path("r.html").read_text()
    assert "The search that chose the tree did not replicate it" in page
    assert "Assigned sums the weights of the rows" in page


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("keywords", [{}, {"group": "sex"}])
def test_learning_from_a_saved_model_keeps_its_families(run, keywords):
    classes([*ITEMS, "scale"], families={"scale": "ordinal"}, **keywords).fit(DATA).save("m.json")
    command = "learn t.csv --start m.json --columns a b c d scale --out n.json"
    run(command)
    assert list(LatentTreeModel.load("n.json").declarations.families) == ["scale"]
    run(f"{command} --family categorical scale")
    assert not LatentTreeModel.load("n.json").declarations.families


BANDS = DATA[[*ITEMS, "sex"]].assign(band=np.digitize(DATA["x"], [-0.3, 0.8]) + 1)


def terms_of(model):
    return model.parameters().query("kind == 'slope'")["term"].tolist()


def fit_to_bands(labels=(3, 1, 2), **keywords):
    """Return a model with the bands as categories, and its rows as a file gives them."""
    plain = BANDS.assign(band=BANDS["band"].map(dict(zip((3, 1, 2), labels, strict=True))))
    rows = plain.assign(band=pd.Categorical(plain["band"], labels))
    return classes(covariates="band", **keywords).fit(rows), plain


@pytest.mark.parametrize("labels", [(3, 1, 2), ("young", "mid", "old")])
def test_every_refit_keeps_the_categories_of_a_covariate_and_their_reference(run, labels):
    model, plain = fit_to_bands(labels)
    plain.to_csv("t.csv", index=False)
    model.save("m.json")
    run(REFIT)
    LatentTreeModel(model, group="sex").save("unfitted.json")
    start = TreeEM(init_cpds={cpd.variable: cpd for cpd in model.cpds})
    refits = [
        model.copy().fit(plain),
        LatentTreeModel.load("n.json"),
        LatentTreeModel.load("unfitted.json").fit(plain),
        classes(covariates="band").fit(plain, start),
        analysis.fit_cardinalities(model, plain, cardinalities=[2]).models[2],
        LatentTreeClustering(tree=model, random_state=0, effort=0.1).fit(plain.drop(columns="sex")).model_,
    ]
    assert list(map(terms_of, refits)) == [[f"band[{label}]" for label in labels[1:]]] * len(refits)


def test_a_refit_can_code_a_covariate_anew(run):
    model, plain = fit_to_bands()
    assert terms_of(LatentTreeModel(model, covariates="I(band)").fit(plain)) == ["I(band)"]
    assert terms_of(model.copy().fit(plain.astype({"band": "category"}))) == ["band[2]", "band[3]"]
    assert terms_of(model.copy().fit(plain.replace({"band": {2: 0}}))) == ["band[1]", "band[0]"]
    assert terms_of(model.copy().fit(plain.assign(band=10 * plain["band"]))) == ["band"]

    model.save("m.json")
    plain.to_csv("t.csv", index=False)
    Path("c.toml").write_text('[columns]\nband = {role = "covariate", family = "gaussian"}\n')
    assert "has it as categories" in run(f"{REFIT} --codebook c.toml", status=1).err
    run(f"{REFIT} --codebook c.toml --covariates I(band)")
    assert terms_of(LatentTreeModel.load("n.json")) == ["I(band)"]


@pytest.mark.parametrize("was_categorical", [True, False])
def test_the_refits_of_a_report_code_a_covariate_as_its_model_does(was_categorical):
    categorical = BANDS.astype({"band": "category"})
    fitted, other = (categorical, BANDS) if was_categorical else (BANDS, categorical)
    model = classes(covariates="band", group="sex").fit(fitted)
    tables = Report(model, other, cardinalities=[2], invariance=True, intervals=False).tables(as_text=False)
    expected = 8 + 2 + (2 if was_categorical else 1)  # for the items, the groups and the bands
    assert tables["Number of classes"]["Parameters"].tolist() == [expected]
    assert tables["Invariance"]["Parameters"].tolist()[1] == expected


@pytest.mark.parametrize("labels", [[4, 3, 2, 1], [3, 4, 1, 2], ["never", "seldom", "often", "always"]])
@pytest.mark.parametrize("family", ["ordinal", "categorical"])
def test_a_saved_tree_passes_on_the_order_of_every_scale(run, labels, family):
    rows = DATA[ITEMS].assign(scale=pd.Categorical.from_codes(DATA["scale"] - 1, labels, ordered=True))
    rows.to_csv("t.csv", index=False)
    classes([*ITEMS, "scale"], families={"scale": family}).fit(rows).save("m.json")
    for options in "", "--family ordinal scale":
        run(f"{REFIT} {options}")
        assert LatentTreeModel.load("n.json").states["scale"] == labels


def test_a_new_answer_joins_a_reversed_scale_and_is_refused_by_a_shuffled_one():
    def refit(labels):
        rows = DATA[ITEMS].assign(scale=pd.Categorical.from_codes(DATA["scale"] - 1, labels, ordered=True))
        model = classes([*ITEMS, "scale"], families={"scale": "ordinal"}).fit(rows[DATA["scale"] < 4])
        return model.fit(rows.astype({"scale": int}))

    assert refit([4, 3, 2, 1]).states["scale"] == [4, 3, 2, 1]
    with pytest.raises(ValueError, match="is ordinal, but the order"):
        refit([3, 4, 1, 2])


@pytest.mark.parametrize("method", ["observed", "bootstrap"])
def test_fixed_slopes_have_no_errors(method):
    model = classes(covariates="x", direct_effects={"a": "x"}).fit(DATA)
    model.fit(DATA, TreeEM(init_cpds={cpd.variable: cpd for cpd in model.cpds}, fixed=["Class"]))
    effects = analysis.covariate_effects(model, DATA, method=method, n_replicates=10)
    for table in effects.coefficients, effects.predicted_shares(DATA.head(2)):
        assert table["estimate"].notna().all()
        assert table[["se", "lower", "upper"]].isna().all(axis=None)
    assert (effects.direct_effects["a"].coefficients["se"] > 0).all()
    assert "The effects on Class were fixed" in Report(model, DATA).notes["Odds ratios"]


def second_step(model, rows, formula):
    return analysis.covariate_effects(model, rows, covariates=formula).coefficients.loc[1, "estimate"]


@pytest.mark.parametrize(
    ("keywords", "short", "whole"),
    [
        ({"covariates": "x"}, "I(x ** 2)", "I(x ** 2) + x"),
        ({"covariates": "x"}, "x:y", "x:y + x"),
        ({"group": "band"}, "band + y", "C(band) + y"),
        ({"group": "band"}, "I(band * y)", "I(band * y) + C(band)"),
    ],
)
def test_a_second_step_keeps_the_terms_of_the_model_whose_columns_it_reads(keywords, short, whole):
    rows = DATA.assign(band=BANDS["band"])
    model = classes(**keywords).fit(rows)
    found, expected = (np.sort(second_step(model, rows, formula)) for formula in (short, whole))
    assert_allclose(found, expected, atol=1e-6)


def test_a_second_step_refuses_a_part_of_a_term_of_the_model():
    with pytest.raises(ValueError, match=r"a part of the model's own term 'poly\(x, 2\)'"):
        second_step(classes(covariates="poly(x, 2)").fit(DATA), DATA, "x + y")


def test_a_second_step_keeps_the_categories_of_the_model(run):
    model, plain = fit_to_bands()
    expected = ["band[1]", "band[2]"]
    assert second_step(model, plain, "band + sex").index[1:3].tolist() == expected
    assert terms_of(LatentTreeModel(model, covariates="C(band)").fit(plain)) == expected

    model.save("m.json")
    plain.to_csv("t.csv", index=False)
    run(f"{REFIT} --two-step --report r.xlsx")
    run("report n.json t.csv --out s.xlsx --replicates 0")
    for name in "r.xlsx", "s.xlsx":
        assert pd.read_excel(name, "Odds ratios", engine="openpyxl")["Term"].tolist() == expected


def test_a_fit_without_a_covariate_forgets_its_categories_as_its_file_does():
    model, plain = fit_to_bands()
    without = LatentTreeModel(model, covariates=None).fit(plain)
    assert terms_of(LatentTreeModel(without, covariates="band").fit(plain)) == ["band"]


def test_a_bootstrap_tests_numbers_against_categories():
    categories, plain = fit_to_bands()
    numbers = classes(covariates="band").fit(plain)
    expected = 2 * (log_likelihood(categories, plain) - log_likelihood(numbers, plain))
    assert analysis.bootstrap_lr_test(numbers, categories, plain, n_replicates=3).statistic == pytest.approx(expected)


@pytest.mark.parametrize(("options", "of_rows"), [("--covariates y", {"Class": "y"}), ("--two-step", {})])
def test_the_covariates_of_the_rows_leave_those_of_the_clusters(run, options, of_rows):
    rows = DATA.assign(size=DATA["school"] // 2 % 3)
    rows.to_csv("t.csv", index=False)
    classes(nested_in="school", upper_classes=2, covariates={"Upper": "size", "Class": "x"}).fit(rows).save("m.json")
    run(f"{REFIT} {options}")
    assert LatentTreeModel.load("n.json").declarations.covariates == {"Upper": "size", **of_rows}


@pytest.mark.parametrize("other", [DATA.head(300), Sample(DATA, "wt", "sampling")], ids=["rows", "weights"])
def test_a_report_refuses_the_fits_of_another_sample(other):
    model = classes(group="sex").fit(DATA)
    foreign = classes(group="sex").fit(other)
    with pytest.raises(ValueError, match=r"other rows, weights or columns|with sampling weights"):
        Report(model, DATA, cardinalities=analysis.fit_cardinalities(foreign, other, cardinalities=[1, 2]))
    with pytest.raises(ValueError, match=r"other rows, weights or columns|with sampling weights"):
        Report(model, DATA, cardinalities=None, invariance=analysis.invariance(foreign, other))


def test_a_report_refuses_the_fits_of_other_columns_and_marks_those_of_another_model():
    fits = analysis.fit_cardinalities(ITEMS, DATA, cardinalities=[1, 2])
    with pytest.raises(ValueError, match="other rows, weights or columns"):
        Report(classes(ITEMS[:3]).fit(DATA), DATA, cardinalities=fits)
    for keywords in {}, {"covariates": "x"}:
        notes = Report(classes(**keywords).fit(DATA), DATA, cardinalities=fits.table).notes
        assert ("not of the reported model" in notes["Number of classes"]) == bool(keywords)


def test_a_second_step_compares_with_the_first_group_of_the_model_in_any_dtype():
    rows = DATA.assign(sex=pd.Categorical(DATA["sex"], ["male", "female"]))
    for ordered, other in (False, "male"), (True, "female"):
        own = rows.assign(sex=rows["sex"].cat.as_ordered()) if ordered else rows
        model = classes(group="sex").fit(own)
        assert [second_step(model, each, "x").index[-1] for each in (own, DATA)] == [f"sex[{other}]"] * 2


def test_the_methods_say_if_the_classes_of_a_learned_tree_were_set_afterwards():
    learned = LatentTreeSearch(seed=0, columns=ITEMS).fit(DATA).model_
    for n_classes in 1, 2:
        LatentTreeModel(learned, latent_card=n_classes).fit(DATA).save("m.json")
        assert ("departs from" in methods_paragraph(LatentTreeModel.load("m.json"))) == (n_classes == 1)


@pytest.mark.filterwarnings("ignore")
def test_the_verdict_names_a_covariate_that_separates_the_classes():
    rows = DATA.assign(all_high=(DATA[ITEMS].sum(axis=1) == 4).astype(int))
    report = Report(classes(covariates="all_high").fit(rows), rows, cardinalities=None)
    texts = " ".join(finding.text for finding in report.findings)
    assert "'all_high' all but separates" in texts
    assert "n_classes=1" not in texts


def test_the_refits_of_a_report_do_not_speak_of_lost_names():
    model = classes(nested_in="school", upper_classes=2).fit(DATA).rename_classes(["a", "b"], "Upper")
    assert "names" not in Report(model, DATA, latent="Class", n_replicates=0).notes["Number of classes"]


@pytest.mark.filterwarnings("ignore::pgm_hlc.UnreplicatedWarning")
def test_a_search_warns_of_classes_that_are_not_identified():
    """Two classes have 5 parameters on two binary columns, whose table has 3 free cells."""
    with pytest.warns(SpecificationWarning, match="not identified"):
        LatentTreeSearch(seed=0, columns=["a", "b"]).fit(DATA)


TYPED_LABELS = [(False, True), ("01", "02"), ("10", "9"), ("7", "many")]


def with_typed_labels(labels):
    """One item, the group and a covariate have labels whose type a text file loses."""
    rows = DATA[ITEMS].assign(site=np.arange(len(DATA)) % 2, band=np.arange(len(DATA)) // 2 % 2)
    for name in ITEMS[0], "site", "band":
        rows[name] = np.array(labels, dtype=object)[pd.factorize(rows[name], sort=True)[0]]
    rows.loc[3, ITEMS[0]] = None
    rows.to_csv("t.csv", index=False)
    return rows


@pytest.mark.parametrize("labels", TYPED_LABELS)
def test_a_refit_from_a_file_still_reads_the_frame_of_its_model(run, labels):
    rows = with_typed_labels(labels)
    model = classes(group="site", covariates="band").fit(rows)
    model.save("m.json")
    run(REFIT)
    refit = LatentTreeModel.load("n.json")
    assert refit.states[ITEMS[0]] == sorted(labels)
    assert_allclose(refit.predict_probability(rows), model.predict_probability(rows), atol=0.01)
    names = ["group", "state", "term"]
    pd.testing.assert_frame_equal(refit.parameters()[names], model.parameters()[names])


@pytest.mark.parametrize("labels", TYPED_LABELS)
def test_a_search_from_a_file_keeps_the_labels_of_its_start(run, labels):
    classes().fit(with_typed_labels(labels)).save("m.json")
    run("learn t.csv --start m.json --ignore site band --effort 0.1 --out n.json")
    assert LatentTreeModel.load("n.json").states[ITEMS[0]] == sorted(labels)


def test_a_refit_can_compute_with_a_covariate_that_was_text(run):
    classes(covariates="band").fit(with_typed_labels(("01", "02"))).save("m.json")
    run(f"{REFIT} --covariates I(band)")
    assert terms_of(LatentTreeModel.load("n.json")) == ["I(band)"]


def test_models_are_equal_if_their_formulas_have_the_same_terms():
    assert classes(covariates="u*v") == classes(covariates="v + u + v : u")
    assert classes(covariates="`a + b`") != classes(covariates="`a+b`")


def test_a_new_label_is_spelt_like_those_of_the_model(run):
    rows = DATA[ITEMS].assign(scale=DATA["scale"].map("{:02}".format))
    rows.to_csv("t.csv", index=False)
    classes(list(rows)).fit(rows[DATA["scale"] < 4]).save("m.json")
    for options in "", "--family ordinal scale":
        run(f"{REFIT} {options}")
        assert LatentTreeModel.load("n.json").states["scale"] == ["01", "02", "03", "04"]


@pytest.mark.parametrize("labels", [(False, True), (True, False), ("02", "01"), ("9", "10")])
def test_a_refit_from_a_file_keeps_an_ordinal_scale_of_typed_labels(run, labels):
    rows = with_typed_labels(labels)[ITEMS].astype({"a": pd.CategoricalDtype(labels, ordered=True)})
    classes(families={"a": "ordinal"}).fit(rows).save("m.json")
    run(REFIT)
    assert list(map(repr, LatentTreeModel.load("n.json").states["a"])) == list(map(repr, labels))


@pytest.mark.parametrize(
    ("column", "labels"),
    [("v", ["1.1", "1.10", "1.2"]), ("a", ["01", "1", "2"]), ("a", ["NA", "disagree", "strongly agree"])],
)
def test_a_refit_keeps_labels_that_a_file_alone_would_merge_or_erase(run, column, labels):
    rows = DATA[ITEMS].assign(**{"v": DATA["x"], column: np.resize(labels, len(DATA))})
    rows.to_csv("t.csv", index=False)
    model = classes(covariates="v").fit(rows)
    model.save("m.json")
    run(REFIT)
    refit = LatentTreeModel.load("n.json")
    assert (refit.states["a"], terms_of(refit)) == (model.states["a"], terms_of(model))
    assert log_likelihood(refit, rows) == pytest.approx(log_likelihood(model, rows), abs=0.01)


@pytest.mark.filterwarnings("ignore::pgm_hlc.UnreplicatedWarning")
@pytest.mark.parametrize("command", ["fit t.csv --tree m.json", "learn t.csv --start m.json"])
def test_a_saved_model_passes_on_how_its_columns_were_read(run, command):
    rows = DATA[[*ITEMS, "scale", "y"]].assign(scale=DATA["scale"].mask(DATA.index < 40))
    rows.fillna({"scale": 5}).astype({"scale": int}).to_csv("t.csv", index=False)
    run("fit t.csv --classes 2 --missing 5 --family ordinal scale --family gaussian y --equal-variances --out m.json")
    families = {"scale": "ordinal", "y": Gaussian(equal_variances=True)}
    expected = log_likelihood(classes(list(rows), families=families).fit(rows), rows)
    for options in "", "--family gaussian y":
        run(f"{command} {options} --effort 0.1 --out n.json")
        model = LatentTreeModel.load("n.json")
        assert model.states["scale"] == [1, 2, 3, 4]
        assert log_likelihood(model, rows) == pytest.approx(expected, abs=0.01)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(3))
def test_a_range_of_upper_classes_keeps_the_names_of_both_levels(run, seed):
    model = classes(nested_in="school", upper_classes=2).fit(DATA)
    for latent in "Upper", "Class":
        model = model.rename_classes(["x", "y"], latent).reorder_classes(["y", "x"], latent)
    model.save("m.json")
    run(f"{REFIT} --upper-classes 1..2 --effort 0.1 --seed {seed}")
    expected = model.predict_probability(DATA)
    pd.testing.assert_frame_equal(LatentTreeModel.load("n.json").predict_probability(DATA), expected, atol=0.01)


def test_a_comparison_of_class_counts_takes_the_answers_of_a_column():
    fits = analysis.fit_cardinalities(ITEMS, DATA, cardinalities=[1, 2], state_names={"a": [1, 0, 2]})
    assert [model.states["a"] for model in fits.models.values()] == [[1, 0, 2]] * 2


@pytest.mark.filterwarnings("ignore")
def test_the_methods_know_of_a_level_that_has_lost_its_clusters_or_has_one_class():
    nested = LatentTreeModel(LatentTreeSearch(seed=0, columns=ITEMS).fit(DATA).model_, nested_in="school")
    assert "departs from" in methods_paragraph(LatentTreeModel(nested, nested_in=None).fit(DATA))
    single = methods_paragraph(LatentTreeModel(nested, latent_card={"Upper": 1}).fit(DATA))
    assert "all clusters belonged to one class" in single
    assert "departs from" not in single


def test_the_roots_of_a_forest_can_be_tied():
    edges = [(latent, name) for latent, wave in zip("HI", WAVES, strict=True) for name in wave]
    model = LatentTreeModel(edges, tied=[("H", "I")]).fit(DATA)
    assert_allclose(model.get_cpds("H").values, model.get_cpds("I").values)
    assert n_parameters(model) == 1 + 6 * 2
