"""In a refit, the options win over the codebook, and that over what the saved model keeps."""

from pathlib import Path

import pandas as pd
import pyreadstat
import pytest

from pgm_hlc import (
    GlobalSearchEM,
    LatentTreeModel,
    LatentTreeSearch,
    Sample,
    SpecificationWarning,
    TreeEM,
    analysis,
    datasets,
    log_likelihood,
    reroot,
)
from pgm_hlc.model.second_steps import covers
from pgm_hlc_adapters import LatentTreeClustering, LatentTreeImputer
from pgm_hlc_adapters.report import Report, methods_paragraph
from pgm_hlc_adapters.tables import read_table

from ..seams import ITEMS, WAVES, survey

DATA = survey().assign(size=lambda rows: rows["school"] // 2 % 3)
FIT = "fit t.csv --columns a b c d --classes 2 --effort 0.1 --out m.json"
REFIT = "fit t.csv --tree m.json --effort 0.1 --out n.json"
RELEARN = "learn t.csv --start m.json --effort 0.1 --out n.json"
TWO_LATENTS = [("A", "B"), *((latent, name) for latent, wave in zip("AB", WAVES, strict=True) for name in wave)]

pytestmark = pytest.mark.filterwarnings("ignore::pgm_hlc.UnreplicatedWarning")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("t.csv", index=False)


def write_codebook(**entries):
    Path("c.toml").write_text("[columns]\n" + "".join(f"{name} = {{{entry}}}\n" for name, entry in entries.items()))


def refitted():
    return LatentTreeModel.load("n.json")


def odds_ratios(path):
    return pd.read_excel(path, "Odds ratios", engine="openpyxl")


@pytest.mark.parametrize("command", [REFIT, RELEARN])
def test_without_wins_over_the_codebook(run, command):
    write_codebook(
        a='family = "ordinal"',
        wt='role = "weight", weight_type = "sampling"',
        school='role = "clusters"',
        sex='role = "group"',
        x='role = "covariate"',
    )
    run(f"{FIT} --codebook c.toml")
    run(f"{command} --codebook c.toml --without weight clusters group covariates family")
    assert not refitted().declarations.keywords
    assert (refitted().fit_record.weighting, refitted().fit_record.cluster_column) == ("none", None)


@pytest.mark.parametrize(("stated", "expected"), [("x", "poly(x, 2)"), ("xy", "x + y"), ("y", "y")])
def test_other_covariates_in_a_codebook_replace_the_formula(run, stated, expected):
    LatentTreeModel.latent_class(ITEMS, 2, covariates="poly(x, 2)").fit(DATA).save("m.json")
    write_codebook(**dict.fromkeys(stated, 'role = "covariate"'))
    run(f"{REFIT} --codebook c.toml")
    assert refitted() == LatentTreeModel.latent_class(ITEMS, 2, covariates=expected)


@pytest.mark.parametrize("command", [REFIT, RELEARN])
def test_a_family_for_all_columns_replaces_the_saved_ones(run, command):
    run(f"{FIT} --family ordinal a")
    run(f"{command} --family categorical")
    assert not refitted().declarations.families


def test_a_direct_effect_does_not_cancel_a_second_step(run):
    run(f"{FIT} --covariates x --two-step --direct-effects a x --report first.xlsx")
    run(REFIT)
    run("report n.json t.csv --out later.xlsx --replicates 0")
    assert odds_ratios("first.xlsx")["Method"].tolist() == ["One-step", "Two-step"]
    pd.testing.assert_frame_equal(odds_ratios("later.xlsx"), odds_ratios("first.xlsx"), atol=0.01)


@pytest.mark.filterwarnings("ignore")
def test_nor_does_a_covariate_of_the_clusters(run):
    run(f"{FIT} --nested-in school --upper-classes 2 --covariates-of Upper size --covariates x")
    run(f"{REFIT} --two-step --report r.xlsx")
    assert odds_ratios("r.xlsx").query("Term == 'x'")["Method"].tolist() == ["Two-step"]


def test_a_search_from_a_saved_model_keeps_its_design_and_its_later_steps(run):
    run(f"{FIT} --weight wt --weight-type sampling --clusters school --covariates x --two-step --outcomes y")
    run(RELEARN)
    start = LatentTreeModel.load("m.json")
    sample = Sample(DATA, "wt", "sampling", clusters="school")
    for learned in refitted(), LatentTreeSearch(start=start, columns=ITEMS).fit(sample).model_:
        assert (learned.fit_record.weight_column, learned.fit_record.cluster_column) == ("wt", "school")
        assert (learned.graph["auxiliary"]["covariates"], learned.graph["auxiliary"]["outcomes"]) == ("x", ["y"])


def test_a_search_says_that_the_names_of_its_start_are_lost():
    start = LatentTreeModel.latent_class(ITEMS, 2).fit(DATA)
    for chosen in start.rename_classes(["p", "q"]), start.reorder_classes([1, 0]):
        with pytest.warns(SpecificationWarning, match="'Class' lose their names"):
            LatentTreeSearch(start=chosen).fit(DATA[ITEMS])


@pytest.mark.filterwarnings("ignore")
def test_the_methods_know_just_when_a_learned_tree_was_changed():
    def departs(model):
        model.fit(DATA).save("m.json")
        return "departs from" in methods_paragraph(LatentTreeModel.load("m.json"))

    learned = LatentTreeSearch(columns=[*WAVES[0], *WAVES[1]]).fit(DATA).model_
    [first], [second] = learned.get_parents("a"), learned.get_parents("a2")
    swapped = LatentTreeModel(learned)
    swapped.remove_edges_from([(first, "a"), (second, "a2")])
    swapped.add_edges_from([(second, "a"), (first, "a2")])
    resized = LatentTreeModel(learned, latent_card=3)
    assert departs(swapped)
    assert departs(resized)
    assert not departs(LatentTreeModel(resized, latent_card=learned.latent_card))
    assert not departs(learned.rename_latents({first: "Trait"}))
    assert not any(departs(reroot(learned, root)) for root in (first, second))


@pytest.mark.filterwarnings("ignore")
def test_a_given_comparison_is_about_the_latent_that_it_varied(run):
    model = LatentTreeModel(TWO_LATENTS).fit(DATA)
    fits = analysis.fit_cardinalities(model, DATA, cardinalities=[1, 2], latent="A", effort=0.1)
    for given in fits, fits.table:
        assert (
            "1 and 2 classes of A were" in Report(model, DATA, latent="B", cardinalities=given, n_replicates=0).methods
        )
    assert "classes of Upper" in run(f"{FIT} --nested-in school --upper-classes 1..2 --report r.html").out
    assert "1 and 2 classes of Upper were compared" in Path("r.html").read_text("utf-8")


def test_fit_predict_counts_the_rows_of_a_multilevel_model():
    tree = LatentTreeModel.latent_class(ITEMS, 2, nested_in="school", upper_classes=2)
    clustering = LatentTreeClustering(tree=tree, latent="Class", effort=0.1, random_state=0)
    rows = DATA[[*ITEMS, "school"]]
    found = clustering.fit_predict(rows, sample_weight=DATA["copies"])
    expected = clustering.predict(rows.loc[rows.index.repeat(DATA["copies"])])
    assert found.repeat(DATA["copies"]).tolist() == expected.tolist()
    posteriors = clustering.fit_transform(rows, sample_weight=DATA["copies"]).repeat(DATA["copies"], axis=0)
    assert posteriors == pytest.approx(clustering.transform(rows.loc[rows.index.repeat(DATA["copies"])]))


def later_steps(model):
    return model.graph.get("auxiliary", {}).keys() - {"entries"}


@pytest.mark.parametrize("command", [REFIT, RELEARN])
@pytest.mark.parametrize("step", ["", "--two-step"])
def test_what_is_removed_does_not_come_back_as_a_later_step(run, command, step):
    run(f"{FIT} --covariates x --outcomes y {step}")
    replaced = LatentTreeModel(LatentTreeModel.load("m.json"), covariates="z").fit(DATA)
    assert ("covariates" in later_steps(replaced)) == bool(step)
    run(f"{command} --without covariates outcomes")
    assert not later_steps(refitted())


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("command", [REFIT, RELEARN])
def test_a_refit_names_the_later_steps_whose_columns_are_gone(run, command):
    run(f"{FIT} --covariates x sex --two-step --outcomes y z")
    DATA.drop(columns=["x", "y"]).to_csv("t.csv", index=False)
    said = run(command).err
    assert "no 'y', so the model loses that outcome" in said
    assert "no 'x', so the model loses its second step on x + sex" in said
    assert refitted().graph["auxiliary"]["outcomes"] == ["z"]


@pytest.mark.filterwarnings("default")
def test_a_start_with_a_group_warns_of_its_names_and_not_of_a_group_that_is_kept(run):
    LatentTreeModel.latent_class(ITEMS, 2, group="sex").fit(DATA).rename_classes(["p", "q"]).save("m.json")
    said = run(f"{RELEARN} --group sex").err
    assert "lose their names" in said
    assert "without its" not in said


@pytest.mark.filterwarnings("ignore")
def test_the_methods_give_the_criterion_and_the_limits_of_a_search(run):
    run("learn t.csv --columns a b c d --criterion aic --max-states 2 --siblings a b --effort 0.1 --out m.json")
    run(REFIT)
    words = "by AIC, allowed at most 2 classes for a latent variable and kept 1 set of indicators together."
    assert all(words in methods_paragraph(LatentTreeModel.load(name)) for name in ("m.json", "n.json"))


@pytest.mark.parametrize("command", [REFIT, RELEARN])
def test_a_saved_scale_wins_over_the_order_of_a_files_codes(run, command):
    scale = ["Never", "Rarely", "Often", "Always"]
    rows = DATA[ITEMS].assign(o=pd.Categorical.from_codes(DATA["scale"] - 1, scale, ordered=True))
    model = LatentTreeModel.latent_class(list(rows), 2, families={"o": "ordinal"}).fit(rows)
    model.save("m.json")
    coded = rows.assign(o=rows["o"].astype(str).map(sorted(scale).index))
    pyreadstat.write_sav(coded, "t.sav", variable_value_labels={"o": dict(enumerate(sorted(scale)))})
    run(command.replace("t.csv", "t.sav"))
    assert refitted().states["o"] == scale
    assert log_likelihood(refitted(), rows) == pytest.approx(log_likelihood(model, rows), abs=0.01)


def test_a_saved_design_wins_over_that_of_the_data(run):
    run("fit health --columns poor_sleep active diabetes --classes 2 --clusters age --effort 0.1 --out m.json")
    run("fit health --tree m.json --effort 0.1 --out n.json")
    assert refitted().fit_record.cluster_column == "age"
    assert "630 clusters" in run("report m.json health --out r.html --no-intervals").out


def test_a_codebook_wins_on_the_type_of_the_saved_weight(run):
    run(f"{FIT} --weight copies --weight-type sampling")
    write_codebook(copies='weight_type = "frequency"')
    for options, expected in ("--weight copies", "sampling"), ("--codebook c.toml", "frequency"):
        run(f"{REFIT} {options}")
        assert refitted().fit_record.weighting == expected


def test_another_use_of_a_saved_weight_or_group_is_honoured_or_refused(run):
    run(f"{FIT} --weight wt --weight-type sampling --group sex")
    write_codebook(sex='role = "covariate"')
    assert "Add --without group" in run(f"{REFIT} --codebook c.toml", status=1).err
    run(f"{REFIT} --ignore wt sex")
    assert (refitted().fit_record.weighting, refitted().declarations.group) == ("none", None)


def test_the_methods_name_the_design_of_the_intervals_if_the_fit_had_another():
    model = LatentTreeModel.latent_class(ITEMS, 2).fit(sample := Sample(DATA, clusters="school"))
    assert "however" not in Report(model, sample, cardinalities=None).methods
    other = Sample(DATA, clusters=DATA.index % 50)
    assert "allow for a survey design with 50 clusters" in Report(model, other, cardinalities=None).methods


@pytest.mark.filterwarnings("default")
def test_a_search_keeps_the_categories_of_its_starts_covariates_and_can_change_a_numeric_family(run):
    rows = DATA.assign(size=pd.Categorical(DATA["size"], [2, 0, 1]))
    model = LatentTreeModel.latent_class([*ITEMS, "scale"], 2, families={"scale": "poisson"}, covariates="size")
    model.fit(rows).save("m.json")
    run(f"{RELEARN} --covariates size --family ordinal scale --report r.xlsx")
    assert odds_ratios("r.xlsx")["Term"].tolist() == ["size[0]", "size[1]"]
    assert refitted().declarations.family_of("scale").name == "ordinal"


@pytest.mark.filterwarnings("ignore")
def test_python_refuses_the_gap_codes_that_a_saved_model_knows(run):
    coded = DATA.assign(scale=DATA["scale"].mask(DATA.index < 30, 9), y=DATA["y"].mask(DATA.index < 20, 9))
    coded.to_csv("t.csv", index=False)
    run(f"{FIT} --columns scale --family poisson scale --missing 9 --outcomes y")
    model = LatentTreeModel.load("m.json")
    coded[[*ITEMS, "scale"]].to_csv("u.csv", index=False)
    uncoded = coded[[*ITEMS, "scale"]].assign(scale=coded["scale"] + DATA.index % 6)  # so that 9 raises no doubt
    uncoded.to_stata("labelled.dta", write_index=False, variable_labels={"a": "Do you?"})
    for call in (
        model.copy().fit,
        model.classify,
        model.impute,
        lambda rows: model.simulate(given=rows),
        lambda _: log_likelihood(model, read_table("labelled.dta")),
        LatentTreeImputer(tree=model, effort=0.1).fit(coded[[*ITEMS, "scale"]][30:]).transform,
        LatentTreeSearch(start=model, columns=[*ITEMS, "scale"]).fit,
        lambda rows: log_likelihood(model, rows),
        lambda rows: analysis.fit_statistics(model, rows),
    ):
        with pytest.raises(ValueError, match="'scale' holds 9, which meant no answer"):
            call(coded[[*ITEMS, "scale"]])
    clean_items = coded.replace({"scale": {9: None}}).astype({"scale": float})
    assert model.classify(clean_items)["Class"].notna().all()
    with pytest.raises(ValueError, match="'y' holds 9"):
        analysis.distal_outcomes(model, clean_items, outcomes="y")
    expected = log_likelihood(model, read_table("u.csv", not_missing=[9]))
    assert f"{expected:.3f}" in run("score m.json u.csv --not-missing 9").out
    run("predict m.json u.csv --not-missing 9")


def test_ignore_leaves_out_a_codebooks_weight_but_not_that_of_the_option(run):
    write_codebook(wt='role = "weight", weight_type = "sampling"')
    for options, expected in ("", "none"), ("--weight wt", "sampling"):
        run(f"{FIT} --codebook c.toml --ignore wt {options}")
        assert LatentTreeModel.load("m.json").fit_record.weighting == expected


@pytest.mark.filterwarnings("default")
def test_the_weight_of_the_data_yields_to_that_of_the_model_and_is_not_added_in_silence(run):
    fit = "fit health --columns poor_sleep active diabetes --classes 2 --effort 0.1 --out m.json"
    run(f"{fit} --ignore weight")
    assert "add --without weight" in run("fit health --tree m.json --effort 0.1").err
    assert not run("fit health --tree m.json --effort 0.1 --without weight --out n.json").err
    assert refitted().fit_record.weighting == "none"


def test_a_saved_model_scores_with_its_own_weight_in_a_file_that_has_another(run):
    run(f"{FIT} --weight wt --weight-type sampling --clusters school")
    pyreadstat.write_sav(DATA[["copies", "wt", "school", *ITEMS]], "t.sav")
    header = bytearray(Path("t.sav").read_bytes())
    header[76] = 1  # WEIGHT BY the first column
    Path("t.sav").write_bytes(header)
    expected = log_likelihood(LatentTreeModel.load("m.json"), Sample(DATA, "wt", "sampling"))
    assert f"{expected:.3f}" in run("score m.json t.sav").out


def test_a_second_step_outlasts_a_covariate_of_one_wave(run):
    run("fit t.csv --classes 2 --wave a b c --wave a2 b2 c2 --covariates x --two-step --effort 0.1 --out m.json")
    run(f"{REFIT} --covariates-of Class2 x")
    run("report n.json t.csv --latent Class1 --replicates 0 --classes 2 --out r.xlsx")
    assert odds_ratios("r.xlsx")[["Method", "Predicting"]].to_numpy().tolist()[-1] == ["Two-step", "Class1"]


def test_a_multilevel_score_is_the_same_with_rows_that_have_no_answer():
    tree = LatentTreeModel.latent_class(ITEMS, 2, nested_in="school", upper_classes=2)
    rows = DATA[ITEMS].mask(DATA["x"] > 1, axis=0).assign(school=DATA["school"])
    clustering = LatentTreeClustering(tree=tree, effort=0.1, random_state=0).fit(rows)
    assert clustering.score(rows) == pytest.approx(log_likelihood(clustering.model_, rows) / len(rows.dropna()))


def test_covariates_that_one_wave_had_in_one_step_never_become_a_second(run):
    run("fit t.csv --classes 2 --wave a b c --wave a2 b2 c2 --covariates x --covariates-of Class2 sex --out m.json")
    run(f"{REFIT} --covariates-of Class1 sex")
    assert not later_steps(refitted())
    assert not later_steps(LatentTreeModel(LatentTreeModel.load("m.json"), covariates=None))


@pytest.mark.parametrize(("second", "own"), [("C(size)+x", "x+C(size)"), ("x", "poly(x,2)")])
def test_a_second_step_is_not_repeated_once_the_model_has_its_terms(run, second, own):
    run(f"{FIT} --covariates {second} --two-step")
    run(f"{REFIT} --covariates-of Class {own}")
    run("report n.json t.csv --replicates 0 --classes 2 --out r.xlsx")
    assert "Method" not in odds_ratios("r.xlsx")


@pytest.mark.filterwarnings("ignore")
def test_a_report_does_not_pass_off_the_results_of_another_model_as_its_own():
    grouped = LatentTreeModel.latent_class(ITEMS, 2, group="sex").fit(DATA)
    dependent = LatentTreeModel(grouped, dependent=[("a", "b")]).fit(DATA)
    with pytest.raises(ValueError, match="other declarations"):
        Report(dependent, DATA, cardinalities=None, invariance=analysis.invariance(grouped, DATA))
    flat = analysis.fit_cardinalities([*WAVES[0], *WAVES[1]], DATA, cardinalities=[3, 4], effort=0.1)
    for latent in None, "B":
        report = Report(LatentTreeModel(TWO_LATENTS).fit(DATA), DATA, cardinalities=flat, latent=latent, n_replicates=0)
        assert "Models of another specification, with 3 and 4 classes, were compared" in report.methods


@pytest.mark.filterwarnings("ignore")
def test_nor_those_of_a_model_that_has_as_many_parameters():
    def fitted(**keywords):
        return LatentTreeModel.latent_class(ITEMS, 2, **keywords).fit(DATA)

    other = analysis.invariance(fitted(group="sex", varying=["b"]), DATA)
    with pytest.raises(ValueError, match="other declarations"):
        Report(fitted(group="sex", varying=["a"]), DATA, cardinalities=None, invariance=other)
    table = analysis.compare_cardinalities(fitted(covariates="x"), DATA, cardinalities=[1, 2], effort=0.1)
    assert "another specification" in Report(fitted(covariates="z"), DATA, cardinalities=table).methods
    renamed = fitted(covariates="x").rename_latents({"Class": "Type"})
    assert "another specification" not in Report(renamed, DATA, cardinalities=table).methods


def test_the_covariates_of_a_search_outlast_a_term_that_does_not_hold_them(run):
    run("learn t.csv --columns a b c d --covariates x --effort 0.1 --out m.json")
    refit = LatentTreeModel(LatentTreeModel.load("m.json"), covariates="I(x > 0)").fit(DATA)
    assert "covariates" in later_steps(LatentTreeModel(refit))


@pytest.mark.filterwarnings("default")
def test_other_rows_get_the_weight_of_the_fit_or_a_warning(run):
    run(f"{FIT} --weight wt --weight-type sampling")
    model = LatentTreeModel.load("m.json")
    rows = DATA.head(200)
    rows.to_csv("u.csv", index=False)
    assert f"{log_likelihood(model, Sample(rows, 'wt', 'sampling')):.3f}" in run("score m.json u.csv").out
    assert f"{log_likelihood(model, rows[ITEMS]):.3f}" in run("score m.json u.csv --without weight").out
    for option, words in ("", "sampling weights"), ("--without weight", "no weights"):
        run(f"report m.json u.csv --out r.html {option}")
        assert f"other data, with 200 rows and {words}" in Path("r.html").read_text("utf-8")
    rows[ITEMS].to_csv("u.csv", index=False)
    assert "no column 'wt', so its rows get no --weight" in run("score m.json u.csv").err


@pytest.mark.filterwarnings("ignore::pgm_hlc.analysis.results.UncertaintyWarning")
def test_a_report_insists_on_the_design_until_it_is_removed(run):
    run(f"{FIT} --clusters school")
    DATA.head(200)[ITEMS].to_csv("u.csv", index=False)
    assert "--without clusters" in run("report m.json u.csv --out r.html", status=1).err
    run("report m.json u.csv --out r.html --without clusters")
    run("score m.json u.csv")


@pytest.mark.filterwarnings("default")
def test_a_score_can_leave_out_the_weight_of_the_data(run):
    run("fit health --columns poor_sleep active diabetes --classes 2 --effort 0.1 --ignore weight --out m.json")
    assert "add --without weight" in run("score m.json health", status=1).err
    expected = LatentTreeModel.load("m.json").fit_record.n_rows
    assert f"N = {expected:,}" in run("score m.json health --without weight").out


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("command", [REFIT, "score m.json t.csv", "predict m.json t.csv"])
def test_repeated_rows_are_not_counted_again_by_the_frequencies_of_the_fit(run, command):
    run(f"{FIT} --weight copies --weight-type frequency --nested-in school --upper-classes 2")
    DATA.loc[DATA.index.repeat(DATA["copies"])].to_csv("t.csv", index=False)
    assert "may be repeated already" in run(command, status=1).err
    said = run(f"{command} --without weight")
    assert "copies" not in said.out + said.err


def test_a_new_level_says_how_to_drop_an_inherited_sampling_weight(run):
    run(f"{FIT} --weight wt --weight-type sampling")
    assert "--without weight" in run(f"{REFIT} --nested-in school", status=1).err


def test_a_search_says_first_that_the_data_has_more_columns_than_its_start():
    with pytest.raises(ValueError, match="Name its leaves in columns"):
        LatentTreeSearch(start=LatentTreeModel.latent_class(ITEMS, 2)).fit(DATA)


@pytest.mark.filterwarnings("ignore")
def test_waves_that_no_edge_joins_get_a_report_with_no_transitions():
    edges = [("Top", "A"), ("Top", "B"), ("Top", "d"), *TWO_LATENTS[1:]]
    model = LatentTreeModel(edges, waves=["A", "B"]).fit(DATA)
    assert "Transitions" not in Report(model, DATA, cardinalities=None, intervals=False).notes


@pytest.mark.parametrize(
    ("own", "formula", "expected"),
    [
        ("poly(`my age`, 2)", "`my age`", True),
        ("scale(log(x))", "log(x)", True),
        ("C(size)", "size", True),
        ("scale(x):y", "x", False),
        ("log(x)", "x", False),
    ],
)
def test_a_formula_holds_what_its_main_effects_expand(own, formula, expected):
    assert covers(own, formula) == expected


def test_the_methods_do_not_suggest_another_sample_when_a_covariate_has_gaps():
    learned = LatentTreeSearch(columns=ITEMS).fit(DATA).model_
    model = LatentTreeModel(learned, covariates="x").fit(DATA.assign(x=DATA["x"].mask(DATA.index < 9)))
    assert "search of 400 rows, which may include those used here" in methods_paragraph(model)


def test_a_fit_says_that_its_report_has_warnings(run):
    LatentTreeModel(TWO_LATENTS).save("m.json")
    assert "at its top" in run(f"{REFIT} --covariates x --two-step --report r.xlsx").out


@pytest.mark.filterwarnings("ignore")
def test_a_report_refuses_the_invariance_tests_of_another_design():
    model = LatentTreeModel.latent_class(ITEMS, 2, group="sex")
    samples = Sample(DATA), Sample(DATA, clusters="school")
    fits = [model.copy().fit(sample) for sample in samples]
    tests = [analysis.invariance(fit, sample) for fit, sample in zip(fits, samples, strict=True)]
    for own, other in (0, 1), (1, 0):
        assert "Invariance" in Report(fits[own], samples[own], cardinalities=None, invariance=tests[own]).notes
        with pytest.raises(ValueError, match="another survey design"):
            Report(fits[own], samples[own], cardinalities=None, invariance=tests[other])


@pytest.mark.filterwarnings("ignore")
def test_a_table_of_other_weights_columns_or_edges_is_marked():
    def is_marked(model, sample, table):
        return "another specification" in Report(model.fit(sample), sample, cardinalities=table).methods

    flat = analysis.compare_cardinalities(ITEMS, DATA, cardinalities=[1, 2], effort=0.1)
    assert not is_marked(LatentTreeModel.latent_class(ITEMS, 2), DATA, flat)
    assert is_marked(LatentTreeModel.latent_class(ITEMS, 2), Sample(DATA, "wt", "sampling"), flat)
    assert is_marked(LatentTreeModel.latent_class(["a", "b", "c", "a2"], 2), DATA, flat)
    swapped = [(parent, {"a": "a2", "a2": "a"}.get(child, child)) for parent, child in TWO_LATENTS]
    other = analysis.compare_cardinalities(LatentTreeModel(swapped), DATA, cardinalities=[1, 2], latent="A", effort=0.1)
    assert is_marked(LatentTreeModel(TWO_LATENTS), DATA, other)


def test_an_estimator_keeps_the_name_of_its_weight(run):
    sample = Sample(DATA[[*ITEMS, "wt"]], "wt", "sampling")
    LatentTreeClustering(effort=0.1, random_state=0).fit(sample).model_.save("m.json")
    assert LatentTreeModel.load("m.json").fit_record.weight_column == "wt"


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize(
    ("role", "given"),
    [("weight", {"weights": DATA["wt"], "weight_type": "sampling"}), ("clusters", {"clusters": DATA["school"]})],
)
def test_an_array_is_not_lost_in_silence_when_the_rows_change(run, role, given):
    model = LatentTreeModel.latent_class(ITEMS, 2).fit(Sample(DATA, **given))
    model.save("m.json")
    with pytest.warns(UserWarning, match="earlier fit had"):
        LatentTreeModel(model).fit(DATA[9:])
    DATA[9:].to_csv("t.csv", index=False)
    lack = f"which column of t.csv holds the {role}"
    assert lack in run(REFIT).err
    assert lack in run("report m.json t.csv --out r.html --no-intervals", status=int(role == "clusters")).err
    assert not run(f"{REFIT} --without {role}").err


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("command", ["predict", "impute"])
def test_a_multilevel_prediction_says_that_the_counts_are_gone(run, command):
    run(f"{FIT} --weight copies --weight-type frequency --nested-in school --upper-classes 2")
    DATA[9:].drop(columns="copies").to_csv("t.csv", index=False)
    assert "no column 'copies'" in run(f"{command} m.json t.csv").err


@pytest.mark.filterwarnings("ignore")
def test_the_results_for_a_free_model_are_not_those_of_one_with_a_prior():
    free = LatentTreeModel.latent_class(ITEMS, 2, group="sex").fit(DATA)
    smoothed = LatentTreeClustering(tree=free, pseudo_count=5, random_state=0).fit(DATA[[*ITEMS, "sex"]]).model_
    for source, is_foreign in (free, True), (smoothed, False):
        table = analysis.compare_cardinalities(source, DATA, cardinalities=[1, 2], effort=0.1)
        report = Report(smoothed, DATA, cardinalities=table)
        assert ("another specification" in report.methods) == is_foreign
        assert not any("is better by" in finding.text for finding in report.findings)
    with pytest.raises(ValueError, match="a prior or fixed tables"):
        Report(smoothed, DATA, cardinalities=None, invariance=analysis.invariance(free, DATA))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("other", "words"),
    [({"clusters": DATA.index % 20}, "survey design"), ({"weights": "wt", "weight_type": "sampling"}, "other rows")],
)
def test_a_report_names_the_given_result_as_the_one_that_differs(other, words):
    model = LatentTreeModel.latent_class(ITEMS, 2, group="sex")
    own = Sample(DATA, clusters=DATA.index // 20)
    theirs = Sample(DATA, **other)
    test = analysis.invariance(model.copy().fit(theirs), theirs)
    with pytest.raises(ValueError, match=f"invariance is the result for .*{words}"):
        Report(model.fit(own), own, cardinalities=None, invariance=test)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (f"{REFIT} --weight-type sampling", "no column is one"),
        ("score m.json t.csv --weight-type sampling", "no column is one"),
        (f"{REFIT} --two-step --without covariates", "there are none"),
        ("report m.json t.csv --out r.html --replicates 9", "with --classes"),
        ("report m.json t.csv --out r.html --without covariates", "part of the model"),
        ("impute m.json t.csv --seed 3", "is for --draws"),
    ],
)
def test_an_option_with_nothing_to_act_on_is_refused(run, command, words):
    run(f"{FIT} --covariates x")
    assert words in run(command, status=1).err


def test_a_report_can_do_without_the_later_steps_whose_columns_are_gone(run):
    run(f"{FIT} --covariates x --two-step --outcomes y")
    DATA[ITEMS].to_csv("t.csv", index=False)
    assert "Add --without outcomes covariates" in run("report m.json t.csv --out r.html", status=1).err
    run("report m.json t.csv --out r.html --without outcomes covariates")


@pytest.mark.parametrize(("own", "later", "source"), [("x", None, "observed information"), (None, "x", "sandwich")])
def test_the_methods_give_the_basis_of_the_intervals_that_covariates_always_have(own, later, source):
    model = LatentTreeModel.latent_class(ITEMS, 2, covariates=own).fit(DATA)
    report = Report(model, DATA, covariates=later, cardinalities=None, intervals=False)
    assert f"intervals for covariates and outcomes rest on the {source}" in report.methods


@pytest.mark.filterwarnings("ignore")
def test_class_sizes_on_other_rows_say_whose_shares_they_are():
    model = LatentTreeModel.latent_class(ITEMS, 2, covariates="x").fit(DATA)
    for rows, is_said in (DATA, False), (DATA[DATA["x"] > 0], True):
        assert ("rows of the fit" in Report(model, rows, cardinalities=None).notes["Class sizes"]) == is_said


@pytest.mark.filterwarnings("ignore")
def test_an_estimate_that_the_boundary_only_just_holds_is_not_called_a_ridge():
    rows = datasets.load("election")[900:]
    edges = [("G", "B"), *((latent, item + latent) for latent in "GB" for item in ("MORAL", "CARES", "LEAD"))]
    model = LatentTreeModel(edges, latent_card=3, covariates="AGE").fit(rows)
    verdict = " ".join(finding.text for finding in Report(model, rows, cardinalities=None).findings)
    assert "is identified" in verdict
    assert "ridge" not in verdict


def test_a_family_option_replaces_the_saved_equal_variances_as_python_does(run):
    run(f"{FIT} --columns x y --family gaussian x y --equal-variances")
    saved = LatentTreeModel.load("m.json")
    run(f"{REFIT} --family gaussian x")
    assert refitted() == LatentTreeModel(saved, families={"x": "gaussian"}) != saved


def test_an_estimator_says_that_it_frees_fixed_tables():
    free = LatentTreeModel.latent_class(ITEMS, 2).fit(DATA)
    anchored = free.copy().fit(DATA, TreeEM(fixed=["a"]))
    with pytest.warns(SpecificationWarning, match="estimates 'a'"):
        LatentTreeClustering(tree=anchored, effort=0.1, random_state=0).fit(DATA[ITEMS])


@pytest.mark.filterwarnings("ignore")
def test_contrasts_say_when_they_are_not_of_the_shares_that_are_shown():
    rows = datasets.load("carcinoma").assign(C=lambda rows: rows["C"].astype(str))
    model = LatentTreeModel.latent_class(list("ABDEFG"), 2).fit(rows)
    report = Report(model, rows, outcomes="C", cardinalities=None)
    assert "may not match" in report.notes["Outcome contrasts"]
    model = LatentTreeModel.latent_class(ITEMS, 2).fit(DATA)
    assert "may not match" not in Report(model, DATA, outcomes="sex", cardinalities=None).notes["Outcome contrasts"]


def test_wildcards_do_not_pair_questions_that_a_file_has_in_another_order(run):
    names = {"a": "a_19", "b": "b_19", "c": "c_19", "c2": "c_21", "b2": "b_21", "a2": "a_21"}
    DATA[list(names)].rename(columns=names).to_csv("t.csv", index=False)
    assert "in another order" in run("fit t.csv --classes 2 --wave *_19 --wave *_21", status=1).err
    run("fit t.csv --classes 2 --wave *_19 --wave a_21 b_21 c_21 --effort 0.1")


def test_the_methods_do_not_call_a_search_with_other_weights_one_of_the_same_data():
    learned = LatentTreeSearch(columns=ITEMS).fit(Sample(DATA, "wt", "sampling")).model_
    with pytest.warns(UserWarning, match="earlier fit had"):
        refit = LatentTreeModel(learned).fit(DATA)
    assert "search of 400 rows with sampling weights" in methods_paragraph(refit)
    weighted = LatentTreeModel(learned).fit(Sample(DATA, "wt", "sampling"))
    assert "search of the same data" in methods_paragraph(weighted)


@pytest.mark.filterwarnings("ignore")
def test_a_holdout_search_is_not_asked_to_replicate():
    learned = LatentTreeSearch(columns=ITEMS, criterion="holdout").fit(DATA).model_
    for model in learned, LatentTreeModel(learned).fit(DATA):
        findings = Report(model, DATA, cardinalities=None, intervals=False).findings
        assert not any(each.is_warning for each in findings if each.topic == "Search")


def test_rows_that_lack_a_group_are_blamed_and_not_the_number_of_classes():
    model = LatentTreeModel.latent_class(ITEMS, 2, group="sex").fit(DATA)
    absent = DATA["sex"].iloc[0]
    assert f"no rows in the group {absent!r}" in str(analysis.identification(model, DATA[DATA["sex"] != absent]))


@pytest.mark.filterwarnings("ignore")
def test_the_methods_name_every_term_of_a_second_step_and_no_other():
    direct = LatentTreeModel.latent_class(ITEMS, 2, direct_effects={"a": "z"}).fit(DATA)
    assert "regressed on x and z by" in Report(direct, DATA, covariates="x", cardinalities=None).methods
    nested = LatentTreeModel.latent_class(ITEMS, 2, nested_in="school", upper_classes=2, covariates="x").fit(DATA)
    report = Report(nested, DATA, covariates="size", latent="Upper", cardinalities=None)
    assert "regressed on size by" in report.methods


def test_the_report_of_a_fit_has_its_tests_of_invariance(run):
    run(f"{FIT} --group sex --invariance --report r.xlsx")
    assert "Invariance" in pd.read_excel("r.xlsx", None, engine="openpyxl")


@pytest.mark.filterwarnings("ignore")
def test_class_counts_from_before_a_recode_of_a_covariate_are_not_passed_off():
    model = LatentTreeModel.latent_class(ITEMS, 2, covariates="x")
    fits = analysis.fit_cardinalities(model, DATA.assign(x=(DATA["x"] > 0) * 1), cardinalities=[1, 2], effort=0.1)
    model.fit(DATA)
    with pytest.raises(ValueError, match="other rows, weights or columns"):
        Report(model, DATA, cardinalities=fits, n_replicates=0)
    assert "another specification" in Report(model, DATA, cardinalities=fits.table).methods
    own = analysis.compare_cardinalities(model, DATA[::-1], cardinalities=[1, 3], effort=0.1)
    assert "another specification" not in Report(model, DATA, cardinalities=own).methods


def test_an_estimator_does_not_model_the_column_that_is_its_weight():
    rows = DATA[[*ITEMS, "copies"]]
    named = LatentTreeClustering(effort=0.1, random_state=0).fit(rows, sample_weight="copies")
    given = LatentTreeClustering(effort=0.1, random_state=0).fit(rows[ITEMS], sample_weight=rows["copies"])
    assert named.bic(rows, sample_weight="copies") == given.bic(rows[ITEMS], sample_weight=rows["copies"])
    assert named.predict(rows).tolist() == given.predict(rows[ITEMS]).tolist()
    with pytest.raises(ValueError, match="only of a DataFrame"):
        given.fit(rows.to_numpy(), sample_weight=4)


def test_an_estimators_group_may_be_a_stratum_too():
    sample = Sample(DATA[[*ITEMS, "sex"]], strata="sex")
    tree = LatentTreeModel.latent_class(ITEMS, 2, group="sex")
    fitted = LatentTreeClustering(tree=tree, pseudo_count=0, effort=0.1, random_state=0).fit(sample)
    assert fitted.log_likelihood_ == pytest.approx(log_likelihood(tree.fit(sample), sample), abs=0.001)
    assert len(fitted.predict(sample)) == len(DATA)


def test_the_gap_codes_of_a_whole_table_reach_the_columns_that_a_refit_adds(run):
    rows = DATA.assign(
        sex=DATA["sex"].mask(DATA.index < 30, "keine"), a=DATA["a"].astype(str).mask(DATA["x"] > 2, "keine")
    )
    rows.to_csv("t.csv", index=False)
    write_codebook(a='not_missing = ["keine"]')
    Path("c.toml").write_text('[table]\nmissing = ["keine"]\n' + Path("c.toml").read_text())
    run(f"{FIT} --codebook c.toml")
    run(REFIT)
    Path("n.json").rename("first.json")
    run("fit t.csv --tree first.json --group sex --effort 0.1 --out n.json")
    assert refitted().fit_record.n_incomplete == 30
    assert "keine" in refitted().states["a"]
    run("report m.json t.csv --outcomes sex --out r.html")
    assert "sex (n = 370)" in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize("command", [REFIT, RELEARN])
def test_a_measurement_that_loses_its_family_does_not_become_hundreds_of_categories(run, command):
    run(f"{FIT} --columns x --family gaussian x")
    assert "values of 'x'" in run(f"{command} --without family", status=1).err


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("own", "others", "words"), [(2, [3, 4], "lower"), (1, [2, 3], "higher")])
def test_the_verdict_counts_the_model_in_when_the_range_leaves_it_out(own, others, words):
    model = LatentTreeModel.latent_class(ITEMS, own).fit(DATA)
    findings = Report(model, DATA, cardinalities=others, n_replicates=0).findings
    [verdict] = [each for each in findings if "BIC is lowest" in each.text]
    assert f"which is {words}" in verdict.text
    assert verdict.is_warning == (words == "higher")


@pytest.mark.filterwarnings("ignore")
def test_the_methods_say_when_the_errors_are_withheld():
    model = LatentTreeModel.latent_class(ITEMS, 2, group="sex").fit(DATA)
    rows = DATA[DATA["sex"] == DATA["sex"].iloc[0]]
    methods = Report(model, Sample(rows, clusters="school"), cardinalities=None).methods
    assert "No standard errors" in methods
    assert "intervals" not in methods


@pytest.mark.parametrize("command", [f"{REFIT} --covariates age", "report m.json t.csv --outcomes age --out r.html"])
def test_a_kept_gap_code_erases_no_number_of_a_later_column(run, command):
    DATA.assign(age=DATA.index % 40).to_csv("t.csv", index=False)
    run(f"{FIT} --missing 9")
    assert "9 may be no gap here" in run(command, status=1).err
    write_codebook(age="not_missing = [9]")
    run(f"{command} --codebook c.toml")


@pytest.mark.filterwarnings("ignore")
def test_the_waves_of_a_tree_pair_their_questions_by_name():
    rows = DATA.assign(a=1 - DATA["a"], a2=1 - DATA["a2"], c=1 - DATA["c"], c2=1 - DATA["c2"])
    rows = rows.rename(columns={name: f"{name[0]}_{number}" for number, wave in enumerate(WAVES) for name in wave})

    def fitted(order):
        edges = [("A", "B"), *(("A", f"{name}_0") for name in "abc"), *(("B", f"{name}_1") for name in order)]
        return LatentTreeModel(edges, waves=["A", "B"]).fit(rows)

    in_order, shuffled = fitted("abc"), fitted("bac")
    pd.testing.assert_frame_equal(analysis.transitions(shuffled), analysis.transitions(in_order), atol=0.01)
    found, expected = (analysis.invariance(model, rows).fits["log_likelihood"] for model in (shuffled, in_order))
    pd.testing.assert_series_equal(found, expected, atol=0.01)


def test_python_refuses_the_gap_codes_of_the_whole_table_in_a_new_column(run):
    run(f"{FIT} --missing -99")
    model = LatentTreeModel.load("m.json")
    rows = DATA.assign(y=DATA["y"].mask(DATA.index < 9, -99))
    with pytest.raises(ValueError, match="'y' holds -99"):
        analysis.distal_outcomes(model, rows, outcomes="y")
    with pytest.raises(ValueError, match="'y' holds -99"):
        LatentTreeModel(model, covariates="y").fit(rows)


def test_the_summary_counts_the_searches_as_the_record_and_the_report_do(run, monkeypatch):
    """The record leaves out a run that pools the others, which only a long search has."""
    monkeypatch.setattr(GlobalSearchEM, "_agreement", lambda _: (7, 3))
    assert "3 of 7 searches" in run(f"{FIT} --report r.html").out
    assert "3 of 7 searches" in Path("r.html").read_text("utf-8")


def test_a_model_that_is_saved_before_its_fit_keeps_the_design_of_its_source(run):
    sample = Sample(DATA, "wt", "sampling", clusters="school")
    LatentTreeModel(LatentTreeModel.latent_class(ITEMS, 2).fit(sample), group="sex").save("m.json")
    run(REFIT)
    record = refitted().fit_record
    assert (record.weighting, record.weight_column, record.cluster_column) == ("sampling", "wt", "school")
    assert "earlier_fit" not in Path("n.json").read_text()
    with pytest.warns(UserWarning, match="which this one lacks"):
        LatentTreeModel.load("m.json").fit(DATA)
