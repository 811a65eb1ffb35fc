import base64
import html
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from pgm_hlc import HLCModel, Sample, TreeEM, datasets
from pgm_hlc.analysis import results
from pgm_hlc_adapters import report
from pgm_hlc_adapters.cli import main
from pgm_hlc_adapters.report import analyses

from ..plots.awkward import COLUMNS, SCRIPT, awkward_model

BROWSER_FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
# The report forbids scripts, so a page around it asks the browser what it made of it.
INSPECTOR = """<iframe src="page.html" onload="const page = this.contentDocument;
document.body.textContent = JSON.stringify({title: page.title, scripts: page.scripts.length,
  drawn: [...page.images].map(image => image.naturalWidth > 0), text: page.body.textContent})"></iframe>"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def awkward_page(tmp_path_factory):
    path, model = tmp_path_factory.mktemp("report") / "page.html", awkward_model()
    data = model.simulate(300, seed=0)
    report.write_report(path, model.fit(data, TreeEM(seed=0)), data, title=f"</title>{SCRIPT}")
    return path


def page():
    return html.unescape(Path("page.html").read_text("utf-8"))


@pytest.mark.filterwarnings("ignore:.*not identified:pgm_hlc.SpecificationWarning")
def test_a_range_prints_the_table_and_keeps_the_best_model(capsys):
    assert main(["fit", "values", "--classes", "1..3", "--out", "model.json", "--report", "page.html"]) == 0
    assert re.search(r" 2 +-504\.468 +9 +1026\.9 +1057\.3 .*BIC is lowest at K = 2\.\n", capsys.readouterr().out, re.S)
    assert HLCModel.load("model.json").latent_card == {"Class": 2}
    assert re.findall("<h2.*?>(.*)</h2>", page()) == ["Verdict", "Methods", "Fit", "Classes", "Residuals"]
    assert all(text in page() for text in ("found no problem", "Number of classes", "1,057.31"))
    assert "With 3 classes the model is not identified" in page()


@pytest.mark.filterwarnings("ignore:.*not identified:pgm_hlc.SpecificationWarning")
def test_a_saved_model_that_is_not_identified_gets_a_warning_first():
    datasets.load("values").value_counts().to_csv("counted.csv")
    assert main(["fit", "values", "--classes", "3", "--effort", "0.1", "--out", "model.json"]) == 0
    assert main(["report", "model.json", "counted.csv", "--weight", "count", "--out", "page.html"]) == 0
    assert re.search(
        r"Class \(3 classes\).* not identified. Refit with <code>--classes</code> 2", re.findall("<li .*", page())[0]
    )
    assert "N = 216" in page()


def test_the_verdict_says_whether_the_fit_is_a_maximum():
    data = datasets.load("values")
    for options, verdict in [
        ({}, "The fit is a local maximum"),
        ({"accelerate": False, "atol": 0.01}, "further EM gains"),
    ]:
        model = HLCModel.latent_class(list("ABCD"), 2).fit(data, TreeEM(seed=0, **options))
        report.write_report("page.html", model, data)
        assert verdict in page()
        assert ("found no problem" in page()) == (not options)


def test_a_large_model_has_intervals_wherever_they_can_be_had(monkeypatch):
    data = datasets.load("values")
    model = HLCModel.latent_class(list("ABCD"), 2).fit(data)

    def shares(**options):
        return report.paper_tables(model, data, cardinalities=None, as_text=False, **options)["Class sizes"]

    dense = shares(intervals=True)["Share: lower"]
    assert "Share: lower" not in shares(intervals=False)
    monkeypatch.setattr(results, "MAX_DENSE_PARAMETERS", 2)
    assert shares()["Share: lower"].tolist() == pytest.approx(dense.tolist(), abs=0.002)
    report.write_report("page.html", model, Sample(data, clusters=data.index % 20))  # The sandwich needs the matrix.
    assert "There are no intervals" in page() and "model fewer columns" in page()


def test_learn_reports_on_its_search_and_says_what_size_leaves_out(monkeypatch):
    monkeypatch.setattr(analyses, "_MOST_COLUMN_STATES", 1)
    assert main(["learn", "values", "--effort", "0.1", "--report", "page.html"]) == 0
    assert all(text in page() for text in ("The search finished", "too many to check"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit values --classes 2 --report absent/page.html", "--report absent/page.html: the folder"),
        ("learn values --report model.json --out model.json", "must end in .html"),
        ("fit data.html --classes 1..2 --report ./data.html", "would overwrite an input"),
        ("report model.json data.html --out data.html", "would overwrite an input"),
        ("report values model.json --out page.html", "MODEL comes before DATA"),
    ],
)
def test_bad_paths_are_found_before_the_data_is_read(command, message, capsys):
    Path("data.html").touch()
    assert main(command.split()) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("classes", ["3..1", "0..2", "1..", "1...3"])
def test_bad_ranges(classes, capsys):
    with pytest.raises(SystemExit):
        main(["fit", "values", "--classes", classes])
    assert "1..8" in capsys.readouterr().err


def test_a_failure_keeps_the_old_page():
    Path("page.html").write_text("old")
    with pytest.raises(ValueError, match="column"):
        report.write_report("page.html", awkward_model(), datasets.load("values"))
    assert page() == "old"


def test_names_stay_text_in_the_page_and_its_figures(awkward_page):
    text = awkward_page.read_text("utf-8")
    assert not re.search("<script|<img src=x|https?:", text)
    images = re.findall(r'<img src="data:image/svg\+xml;base64,([^"]*)"', text)
    assert len(images) == 3
    for image in images:
        drawn = " ".join(ElementTree.fromstring(base64.b64decode(image)).itertext())
        assert COLUMNS[0] in drawn and COLUMNS[3] in drawn


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_a_browser_draws_every_figure_and_runs_nothing(awkward_page, tmp_path):
    inspector = awkward_page.with_name("inspector.html")
    inspector.write_text(INSPECTOR)
    flags = [*BROWSER_FLAGS.split(), "--disable-component-update", "--allow-file-access-from-files"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium refuses to start as root without it.
    command = ["chromium", *flags, f"--user-data-dir={tmp_path}", "--dump-dom", inspector.as_uri()]
    seen = html.unescape(subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=60).stdout)
    assert f'"title":"</title>{SCRIPT}","scripts":0,"drawn":[true,true,true]' in seen
    assert f"{SCRIPT}$1 to $20." in seen


def test_a_survey_report_draws_intervals_on_its_lines_and_names_its_f_test():
    assert main(["fit", "health", "--classes", "2", "--covariates", "age", "--two-step", "--report", "page.html"]) == 0
    lines = re.search(r'base64,([^"]*)" alt="A line for each class', page())[1]
    assert "with 95% intervals" in base64.b64decode(lines).decode()
    assert "adjusted F test" in page()


def test_the_command_gives_intervals_unless_told_not_to():
    assert main(["fit", "values", "--classes", "2", "--out", "model.json"]) == 0
    for options, has_intervals in ([], True), (["--intervals"], True), (["--no-intervals"], False):
        assert main(["report", "model.json", "values", "--out", "page.html", *options]) == 0
        assert ("95% intervals" in page()) == has_intervals
