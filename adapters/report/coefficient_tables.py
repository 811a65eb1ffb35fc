"""The tables of growth curves, and of the regressions of measurements and counts."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import pandas as pd

from pgm_hlc import Growth
from pgm_hlc.support.wording import in_words

from .analyses import Analyses
from .layout import ReportColumn, Table, decimals_for, estimates, labels, numbers, p_values
from .measurements import describe_link
from .regression_tables import about_references

_AT_ZERO = "where all covariates are 0 or at their reference"


def growth_table(analyses: Analyses) -> Table | None:
    found = analyses.growth_parameters
    if found is None:
        return None
    declared = analyses.results.schema.declarations
    curve_of: dict[Any, Growth] = {**declared.growth_of, **{each.waves: each for each in declared.growth}}
    # A residual variance that all waves share is listed under each.
    is_repeat = [curve_of[node].equal_residuals and node in curve_of[node].waves[1:] for node in found["node"]]
    found = found.loc[[not each for each in is_repeat]]
    curves = [curve_of[node] for node in found["node"]]
    subjects, parameters = zip(*map(_name_growth_parameter, curves, found.to_dict("records")), strict=True)
    columns = [
        *[labels("Waves", map(_name_curve, curves))] * (len(declared.growth) > 1),
        labels("Of", subjects),
        labels("Parameter", parameters),
        *_columns_of_estimates(analyses, found, [each.waves[0] for each in curves]),
    ]
    return Table(" ".join([*_about_curves(analyses), *_about_estimates(found)]), columns)


def regression_table(analyses: Analyses) -> Table | None:
    found = analyses.regression_coefficients
    if found is None:
        return None
    columns = [
        labels("Variable", found["node"]),
        labels("Parameter", map(_name_coefficient, found.to_dict("records"))),
        *_columns_of_estimates(analyses, found, found["node"].tolist()),
    ]
    note = [f"Regressions within a class. An intercept holds {_AT_ZERO}, and a slope is for one unit of its term."]
    if counts := [name for name in found["node"].unique() if name not in analyses.assumptions.normal]:
        note.append(f"For {in_words(counts)} both are on the logarithm of the rate.")
    return Table(" ".join([*note, *_about_estimates(found)]), columns)


def _name_curve(growth: Growth) -> str:
    return f"{growth.waves[0]} to {growth.waves[-1]}"


def _name_growth_parameter(growth: Growth, row: dict[Hashable, Any]) -> tuple[str, str]:
    """Return the growth factor, wave or answer that it belongs to, and what it is."""
    kind = row["kind"]
    state = row["state"]
    if kind == "offset":
        return f"Answer {state}", "Offset"
    if row["node"] != growth.waves:
        return "Every wave" if growth.equal_residuals else str(row["node"]), "Residual variance"
    factor, other = state if kind == "covariance" else (state, None)
    residual = "residual " * (growth.growth_covariates is not None)
    names = {
        "mean": "mean",
        "intercept": "mean at covariates of 0",
        "slope": f"slope on {row.get('term')}",
        "variance": f"{residual}variance",
        "covariance": f"{residual}covariance with {other}",
    }
    return f"{factor.capitalize()} factor", names[kind][0].upper() + names[kind][1:]


def _name_coefficient(row: dict[Hashable, Any]) -> str:
    names = {
        "intercept": "Intercept",
        "slope": f"Slope on {row['term']}",
        "variance": "Residual variance",
        "covariance": f"Residual covariance with {row['state']}",
    }
    return names[row["kind"]]


def _columns_of_estimates(analyses: Analyses, found: pd.DataFrame, nodes: Sequence[Hashable]) -> list[ReportColumn]:
    """`nodes` has a column of the model for each row."""
    schema = analyses.results.schema
    columns = [labels("Latent", (schema.parents[node] for node in nodes))] * (len(analyses.latents) > 1)
    if "group" in found and found["group"].notna().any():
        groups = ("All groups" if group is None else group for group in found["group"])
        columns.append(labels(str(schema.declarations.group), groups))
    # With no error to go by, an estimate keeps three digits: the variance of a slope per day is small, but not 0.
    decimals = decimals_for(found["se"].fillna(found["estimate"].abs() / 10))
    return [
        *columns,
        labels("Class", ("All classes" if state is None else state for state in found["parent_state"])),
        estimates("Estimate", found, decimals),
        numbers("SE", found["se"], decimals),
        p_values("p", found["p_value"]),
    ]


def _about_curves(analyses: Analyses) -> Iterator[str]:
    curves = analyses.results.schema.declarations.growth
    yield "The growth factors are the coefficients of a polynomial in time, so the intercept is its value at time 0."
    if any(each.growth_covariates is not None for each in curves):
        yield f"Under covariates a factor's mean holds {_AT_ZERO}, and a slope is for one unit of its term."
    for growth in curves:
        if growth.waves[0] not in analyses.assumptions.normal:
            yield f"{_name_curve(growth)}: " * (len(curves) > 1) + describe_link(analyses.assumptions, growth)


def _about_estimates(found: pd.DataFrame) -> Iterator[str]:
    if (found["kind"] == "offset").any():
        yield "An answer's offset is added to its log odds against the first answer. The last answer has none."
    if "term" in found:
        yield from about_references(found["term"])
    if found["se"].notna().any():
        yield "Intervals are at 95%, and p is that of the Wald test that the parameter is 0."
        if (found["kind"] == "variance").any():
            yield "A variance has no p, since 0 is the end of its range."
    if found["se"].isna().any():
        yield "An estimate has no error if it is fixed or on its boundary, or if the model is not identified."
