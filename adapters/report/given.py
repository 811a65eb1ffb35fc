"""Whether a result that the user computed, and passed to a report, is about the report's model and sample."""

from __future__ import annotations

import math
import warnings
from collections.abc import Collection, Hashable
from dataclasses import replace

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from pgm_hlc import LeftOutWarning
from pgm_hlc.analysis import CardinalityFits, Invariance, Results
from pgm_hlc.analysis.cardinalities import PROBLEM, spell_problem
from pgm_hlc.core.declarations import Declarations
from pgm_hlc.core.pgmpy_io import read_latent_cardinalities
from pgm_hlc.core.provenance import read_record
from pgm_hlc.support.options import option

SAME_MAXIMUM = 0.01  # Two fits of one maximum differ by less than this in log-likelihood.


def check_invariance(test: Invariance, results: Results) -> None:
    """Raise unless the test is of the model and the sample of `results`."""
    tested = test.models["invariant"]
    declared = results.schema.declarations
    is_alike = set(tested.edges) == set(results.model.edges) and tested.declarations.group == declared.group
    if not is_alike or tested.latent_card != read_latent_cardinalities(results.model):
        raise _refusal("invariance", "another tree, other classes or groups")
    if not _is_about(test, declared, results.schema.latents):
        raise _refusal("invariance", "other declarations")
    if results.specification.has_prior or results.specification.fixed_nodes.any():
        raise ValueError(f"{option('invariance')} is about free models, but the report's has a prior or fixed tables.")
    _check_rows("invariance", tested, test.fits["log_likelihood"]["invariant"], results)
    if not _has_same_design(test, results):
        raise _refusal("invariance", "another survey design")


def check_class_counts(fits: CardinalityFits, results: Results) -> None:
    """Raise unless the fits are to the sample of `results`. They may be of another model, which the report says."""
    for n_classes, model in fits.models.items():
        _check_rows("cardinalities", model, fits.table["log_likelihood"][n_classes], results)


def proper_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of a table of class counts that have a fit. The others have no proper maximum."""
    return table[table["proper"]] if "proper" in table else table


def is_of_other_models(
    table: pd.DataFrame, results: Results, statistics: pd.Series[float], n_classes: int | None
) -> bool:
    """Return whether a table of class counts is of another tree, other declarations or other rows."""
    table = proper_rows(table)
    lacks_own_row = n_classes in table.index and statistics["n_parameters"] not in table["n_parameters"].tolist()
    if lacks_own_row or not np.allclose(table["n"], statistics["n"], rtol=1e-9):
        return True
    # The problem also differs if a latent was only renamed, but then the table has the model's own fit.
    has_own_fit = np.isclose(table["log_likelihood"], statistics["log_likelihood"], rtol=0, atol=SAME_MAXIMUM).any()
    problem = spell_problem(results.model, results.rows)
    return table.attrs.get(PROBLEM, problem) != problem and not has_own_fit


def find_own_structure(table: pd.DataFrame, results: Results, statistics: pd.Series[float]) -> int | None:
    """Return the structure whose rows are of the model's own declarations and sample, if there is one."""
    problem = spell_problem(results.model, results.rows)
    for number, own in table.attrs.get(PROBLEM, {}).items():
        if own == problem and number in table.index.unique("structure"):
            return int(number)
    # The problem also differs if a latent was only renamed, but then the table has the model's own fit.
    alike = table["log_likelihood"][table["n_parameters"] == statistics["n_parameters"]]
    own_fits = alike.index[abs(alike - statistics["log_likelihood"]) < SAME_MAXIMUM]
    return int(own_fits[0][0]) if len(own_fits) else None


def _is_about(test: Invariance, declared: Declarations, latents: Collection[Hashable]) -> bool:
    """Return whether a test's models differ from the declared one only in what the test itself changes."""
    if "partial" in test.models:
        return test.models["partial"].declarations.meaning == declared.meaning

    def untested(each: Declarations) -> Hashable:
        if "pooled" in test.models:
            return replace(each, varying=()).meaning
        return replace(each, tied=tuple(tie for tie in each.tied if tie[0] in latents)).meaning

    return untested(test.models["invariant"].declarations) == untested(declared)


def _check_rows(argument: str, model: DAG, log_likelihood: float, results: Results) -> None:
    """Raise unless a given fit has the report's columns, and its log-likelihood is that of the report's sample."""
    refusal = _refusal(argument, "other rows, weights or columns")
    if set(model) - model.latents != set(results.schema.columns):
        raise refusal
    try:
        with warnings.catch_warnings(action="ignore", category=LeftOutWarning):
            found = Results(model, results.sample, weight_type=results.rows.weight_type).log_likelihood
    except ValueError as error:  # Its message would seem to be about the report's model.
        raise refusal from error
    if not math.isclose(found, log_likelihood, rel_tol=1e-9):
        raise refusal


def _has_same_design(test: Invariance, results: Results) -> bool:
    """A design changes no log-likelihood, but it scales the tests."""
    record = read_record(test.models["invariant"])
    assert record is not None
    if (record.weighting == "sampling") != results.rows.is_sampling:
        return False
    design = results.rows.design
    return test.design is None if design is None else design.is_same_as(test.design)


def _refusal(argument: str, difference: str) -> ValueError:
    return ValueError(
        f"{option(argument)} is the result for {difference} than the report's. Compute it for the same model and "
        "sample."
    )
