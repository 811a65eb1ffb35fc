"""The parameters of a fitted model's growth curves and regressions, as `fit` prints them."""

from argparse import Namespace
from collections.abc import Hashable
from typing import Any

import pandas as pd

from pgm_hlc import analysis
from pgm_hlc.model.summary import list_declarations
from pgm_hlc.support.wording import shorten

_MOST_ROWS = 200
_LEAST_P = 0.001


def describe_coefficients(args: Namespace, results: analysis.Results) -> list[str]:
    """Return lines with a table of each kind that the model has."""
    declared = results.schema.declarations
    tables = {}
    if declared.growth:
        tables["Growth parameters"] = analysis.growth_parameters
    if any(name in declared.formulas and name not in declared.growth_of for name in declared.numeric):
        tables["Regression coefficients"] = analysis.regression_coefficients
    lines = ["", *list_declarations(results.model)] if tables else []
    for title, tabulate in tables.items():
        try:
            table = tabulate(results.model, results, n_jobs=args.jobs)
        except ValueError as error:  # The fit is still worth saving.
            lines.append(f"\n{title} are not shown. {error}")
            continue
        lines.append(f"\n{title}, with standard errors and 95% intervals")
        lines.append(_as_text(table.head(_MOST_ROWS)).to_string(index=False))
        if len(table) > _MOST_ROWS:
            lines.append(f"Not shown: {len(table) - _MOST_ROWS:,} more. A --report has them all.")
        lines += dict.fromkeys(filter(None, (_name_scale(results, name) for name in _columns_of(table))))
        if table["boundary"].any():
            lines.append("An estimate with no error is on the boundary: it ends at 0, or runs off to infinity.")
    return lines


def _name_scale(results: analysis.Results, column: Hashable) -> str:
    family = results.schema.declarations.family_of(column)
    if family.is_numeric:
        return "Counts are on the scale of log rates." * (family.name != "gaussian")
    answers = ", ".join(map(shorten, results.schema.states[column]))
    return f"Answers are on the scale of the log odds of one step up, in the order {answers}."


def _columns_of(table: pd.DataFrame) -> list[Any]:
    return [name for node in table["node"] for name in (node if isinstance(node, tuple) else [node])]


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    text = {
        "Column": [f"{shorten(n[0])}..{shorten(n[-1])}" if isinstance(n, tuple) else shorten(n) for n in table["node"]],
        "Parameter": list(map(_name, table.to_dict("records"))),
    }
    for heading, name in {"Group": "group", "Class": "parent_state"}.items():
        if name in table:
            text[heading] = ["all" if pd.isna(label) else shorten(label) for label in table[name]]
    for heading, name in {"Estimate": "estimate", "SE": "se", "Lower": "lower", "Upper": "upper"}.items():
        text[heading] = ["" if pd.isna(value) else f"{value:z.4g}" for value in table[name]]
    text["p"] = ["" if pd.isna(p) else f"<{_LEAST_P}" if p < _LEAST_P else f"{p:.3f}" for p in table["p_value"]]
    return pd.DataFrame(text)


def _name(row: dict[Any, Any]) -> str:
    """Return the parameter of a row in words. A growth factor's own comes after the factor's name."""
    kind = row["kind"]
    state = row.get("state")
    if kind == "slope":
        kind = f"slope on {shorten(row['term'])}"
    if kind == "intercept" and state is not None:
        kind = "mean if covariates are 0"
    if isinstance(state, tuple):
        return f"{', '.join(map(shorten, state))}: {kind}"
    if state is None:
        return "residual variance" if kind == "variance" else str(kind)
    if kind == "covariance":
        return f"residual covariance with {shorten(state)}"
    return f"offset of answer {shorten(state)}" if kind == "offset" else f"{shorten(state)}: {kind}"
