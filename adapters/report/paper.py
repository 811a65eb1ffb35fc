"""From a fitted model to all that a paper needs of it: tables, a methods paragraph, a page and a workbook."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pandas as pd
from pgmpy.base import DAG

from pgm_hlc.analysis import CardinalityFits, Results, StructureFits, class_sizes
from pgm_hlc.data.sample import LocalData, as_lasting_sample
from pgm_hlc.data.weights import Weights, WeightType
from pgm_hlc.support.alerts import LeftOutWarning, record_own_warnings, warn
from pgm_hlc.support.arguments import Seed, read_count
from pgm_hlc.support.atomic import FilePath, atomic_path
from pgm_hlc.support.options import option

from .analyses import Analyses, Cardinalities, Columns, InvarianceChoice, Request
from .checks import ReportFinding, check
from .methods import describe_methods
from .tables import build_tables
from .workbook import is_workbook, load_writer, write_workbook

_TITLE = "Latent tree model"


class Report:
    """Analyse a fitted model once, for a paper's tables, an HTML page and a workbook.

    Parameters
    ----------
    model
        Any fitted model.
    data, sample_weight, weight_type
        Those of the fit, as for `analysis.fit_statistics`. The data may be a `Sample`, with strata and clusters, or the
        model's `analysis.Results`.
    covariates
        A formula or columns to regress the classes on in a second step. The model's own are always reported.
    outcomes, adjust_for
        Columns to compare the classes on, and a formula or columns to adjust that for.
    latent
        The latent that `covariates`, `outcomes` and `cardinalities` refer to, if the model has several.
    cardinalities
        The numbers of classes to compare, or None. "auto" refits with 1 up to one more than the model has, unless it
        is a tree or has fixed tables. It also takes the result of `fit_cardinalities`, of `fit_structures`, or of
        their `compare_` forms.
    invariance
        Whether to test measurement invariance: True, "groups" or "waves", or a result of `analysis.invariance`.
    n_replicates, seed
        For the bootstrap tests between those fits, which 0 replicates skip. The seed is also that of the refits.
    intervals
        Whether sizes and profiles get intervals. They do unless this is False.
    findings
        Remarks to add to the verdict.

    Attributes
    ----------
    methods
        A paragraph for the methods section, and then the works that it cites.
    findings
        The verdict, with warnings first. Each has a `topic`, a `text` and `is_warning`. The analyses' own warnings are
        here, and are not raised.
    notes
        What to print under each table.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("values")
    >>> report = Report(HLCModel.latent_class(list("ABCD"), 2).fit(data), data, cardinalities=None)
    >>> list(report.tables())
    ['Fit', 'Class sizes', 'Profiles', 'Average posteriors', 'Residuals']
    """

    def __init__(
        self,
        model: DAG,
        data: LocalData | Results,
        sample_weight: Weights = None,
        *,
        weight_type: WeightType = None,
        covariates: Columns = None,
        outcomes: Columns = None,
        adjust_for: Columns = None,
        latent: Any = None,
        cardinalities: Cardinalities = "auto",
        invariance: InvarianceChoice = None,
        n_replicates: int = 99,
        seed: Seed = 0,
        intervals: bool | None = None,
        findings: Sequence[ReportFinding] = (),
    ) -> None:
        if adjust_for is not None and outcomes is None:
            raise ValueError(f"{option('adjust_for')} adjusts outcomes, so it needs {option('outcomes')}.")
        n_replicates = read_count(option("n_replicates"), n_replicates, least=0)
        has_intervals = intervals is None or bool(intervals)
        request = Request(
            covariates, outcomes, adjust_for, latent, cardinalities, n_replicates, has_intervals, seed, invariance
        )
        with record_own_warnings() as caught:
            results = _read_results(model, data, sample_weight, weight_type, cardinalities).snapshot()
            if latent is not None:
                class_sizes(model, latent=latent)  # which refuses a name that is no latent
            self._analyses = Analyses(results, request)
            self._tables = build_tables(self._analyses)
        self._warnings = list({str(each.message): each for each in caught}.values())
        self._remarks = [*findings, *map(_as_finding, self._warnings)]
        self.methods = describe_methods(self._analyses)
        self.notes = {name: table.note for name, table in self._tables.items()}

    @cached_property
    def findings(self) -> list[ReportFinding]:
        with record_own_warnings() as caught:
            checks = list(check(self._analyses))
        found = dict.fromkeys([*checks, *self._remarks, *map(_as_finding, caught)])
        return sorted(found, key=lambda finding: not finding.is_warning)

    def tables(self, as_text: bool = True) -> dict[str, pd.DataFrame]:
        """The tables that apply to this model.

        Parameters
        ----------
        as_text
            Whether cells are as a paper prints them, such as "0.721 [0.594, 0.820]". Otherwise they are unrounded
            numbers, with a column for each end of an interval, as in the workbook.

        Returns
        -------
        dict
            Frames by name. Their labels are columns, so write them with `index=False`.
        """
        return {name: table.as_text() if as_text else table.as_numbers() for name, table in self._tables.items()}

    def write(self, path: FilePath, title: str = _TITLE) -> None:
        """Write the report, atomically.

        Parameters
        ----------
        path
            A name that ends in .xlsx gets a workbook of the tables, and any other one self-contained HTML page.
        title
            The heading.
        """
        with atomic_path(path) as draft:
            if is_workbook(path):
                write_workbook(draft, self._tables, self._preface(title))
            else:
                from .page import render_page  # Only a page needs matplotlib.

                page = render_page(self._analyses, self._tables, title, self.findings, self.methods)
                draft.write_text(page, "utf-8", errors="replace")

    def _preface(self, title: str) -> list[tuple[str, str]]:
        paragraph, _, works = self.methods.rpartition("\n\n")
        return [
            ("Title", title),
            *((f"{each.topic}: {'warning' if each.is_warning else 'OK'}", each.text) for each in self.findings),
            ("Methods", paragraph),
            *(("Reference", work) for work in works.splitlines()),
        ]


def paper_tables(
    model: DAG, data: LocalData | Results, sample_weight: Weights = None, *, as_text: bool = True, **options: Any
) -> dict[str, pd.DataFrame]:
    """The tables of a paper on any fitted model, for pandas to write as LaTeX or Markdown.

    Parameters
    ----------
    model, data, sample_weight, **options
        As for `Report`, such as `covariates`, `outcomes` and `cardinalities`.
    as_text
        As for `Report.tables`.

    Returns
    -------
    dict
        Frames by name: "Fit", "Covariance structures", "Number of classes", "Class sizes", "Sizes by group",
        "Profiles", "Growth parameters", "Regressions", "Class effects", "Associations", "Average posteriors",
        "Transitions", "Invariance", "Invariance by item", "Residuals", "Odds ratios", "Covariate tests", "Outcomes" and
        "Outcome contrasts", where they apply.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("values")
    >>> tables = paper_tables(HLCModel.latent_class(list("ABCD"), 2).fit(data), data, cardinalities=None)
    >>> tables["Class sizes"]["Share"].tolist()
    ['0.721 [0.594, 0.820]', '0.279 [0.180, 0.406]']
    """
    report = Report(model, data, sample_weight, **options)
    for each in report._warnings:
        warn(str(each.message), each.category)
    return report.tables(as_text)


def write_report(
    path: FilePath,
    model: DAG,
    data: LocalData | Results,
    sample_weight: Weights = None,
    *,
    title: str = _TITLE,
    **options: Any,
) -> None:
    """Write one self-contained HTML page about a fitted model, or a workbook of its tables, atomically.

    Parameters
    ----------
    path, title
        As for `Report.write`.
    model, data, sample_weight, **options
        As for `Report`. A page compares numbers of classes only if it is given `cardinalities`.
    """
    if is_workbook(path):
        load_writer()
    else:
        options.setdefault("cardinalities", None)
    with atomic_path(path) as draft:  # A path that cannot be written is refused before the work.
        Report(model, data, sample_weight, **options).write(draft, title)


def _read_results(
    model: DAG, data: LocalData | Results, sample_weight: Weights, weight_type: WeightType, cardinalities: Cardinalities
) -> Results:
    """Return the model's results. A comparison that chose the model has its Hessian already."""
    sample = as_lasting_sample(data.sample if isinstance(data, Results) else data, sample_weight, weight_type)
    for earlier in (data, cardinalities.best if isinstance(cardinalities, CardinalityFits | StructureFits) else None):
        if isinstance(earlier, Results) and earlier.sample is sample and earlier.describes(model):
            return earlier
    return Results(model, sample)


def _as_finding(warning: warnings.WarningMessage) -> ReportFinding:
    is_a_count = issubclass(warning.category, LeftOutWarning)
    return ReportFinding("Data" if is_a_count else "Estimates", str(warning.message), is_warning=not is_a_count)
