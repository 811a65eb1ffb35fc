"""What a model learns from its rows before the fit, so that it reads later rows in the same way."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..data.dtypes import has_value, standard_column, standard_frame
from ..data.formulas import Design
from ..data.frames import StateChoice, check_frame, encode
from ..families.family import LeafFamily, Scale
from ..support.arrays import Bools, Floats
from ..support.limits import MAX_GROUPS, check_limit
from ..support.wording import listing, plain, suggestion
from .declarations import Declarations


@dataclass(frozen=True, eq=False)
class Context:
    groups: Sequence[Any] = ()  # their labels
    group_shares: Sequence[float] = (1.0,)
    scales: Mapping[Hashable, Scale] = field(default_factory=dict)  # of each measurement and count
    designs: Mapping[Hashable, Design] = field(default_factory=dict)  # of each node that covariates act on
    equal_variances: Sequence[Hashable] = ()  # the columns that have no proper maximum with a variance for each class


NO_CONTEXT = Context()


def find_context(declared: Declarations, columns: Sequence[Hashable], frame: pd.DataFrame, weights: Floats) -> Context:
    """From the rows that the fit will use. `columns` are the model's."""
    check_frame(frame, columns)
    given = find_given(declared, frame)
    is_used = find_used(declared, columns, frame, weights)
    if not is_used.any():
        needed = f", and a value for each of {listing(given)}" if given else ""
        raise ValueError(f"No row has an answer in the model's columns{needed}.")
    if not is_used.all():
        frame, weights = frame.loc[is_used, [*declared.numeric, *given]], weights[is_used]
    scales: dict[Hashable, Scale] = {}
    for name in declared.numeric:
        if name not in scales:
            tie = declared.tie_of(name)
            values = np.concatenate([read_numbers(frame[each], declared) for each in tie])
            scales |= dict.fromkeys(tie, _find_scale(name, values, np.tile(weights, len(tie))))
    groups, shares = ([], [1.0]) if declared.group is None else _find_groups(frame, declared.group, weights)
    designs = {formula: Design.fit(formula, frame, weights) for formula in dict.fromkeys(declared.formulas.values())}
    return Context(groups, shares, scales, {node: designs[formula] for node, formula in declared.formulas.items()})


def find_given(declared: Declarations, frame: pd.DataFrame) -> list[Hashable]:
    """The frame's columns for the group, the cluster and the covariates. Raises if it lacks any."""
    check_frame(frame)
    given = declared.given_among(frame.columns)
    if absent := [name for name in given if name not in frame.columns]:
        raise ValueError(
            f"The data has no column for {listing(absent)}, on which the model is conditional."
            f"{suggestion(absent[0], set(frame.columns) - set(given))} Add or rename the column."
        )
    check_frame(frame, given)
    return given


def find_complete(declared: Declarations, frame: pd.DataFrame) -> Bools:
    """Which rows have their group, their cluster and all covariates."""
    given, is_complete = find_given(declared, frame), np.ones(len(frame), dtype=bool)
    for name in given:
        is_complete &= has_value(frame[name])
    return is_complete


def find_used(declared: Declarations, columns: Sequence[Hashable], frame: pd.DataFrame, weights: Floats) -> Bools:
    """Which rows are complete, have an answer and have a positive weight."""
    is_answered: Bools = standard_frame(frame[list(columns)]).notna().any(axis=1).to_numpy()
    return find_complete(declared, frame) & is_answered & (weights > 0)


def read_numbers(column: "pd.Series[Any]", declared: Declarations) -> Floats:
    """A measurement or a count, with NaN for a gap. Raises at the first value that its family cannot take."""
    family = declared.families[column.name]
    assert isinstance(family, LeafFamily)
    column = standard_column(column)
    is_numeric = column.dtype.kind in "iuf"
    numbers = column if is_numeric else pd.to_numeric(column.astype(object), errors="coerce")
    values: Floats = numbers.to_numpy(dtype=np.float64, na_value=np.nan)
    is_finite = np.isfinite(values)
    is_faulty = np.isinf(values) if is_numeric else ~is_finite & column.notna().to_numpy()
    requirement = "a finite number"
    if not is_faulty.any():
        is_faulty, requirement = family.find_faults(np.where(is_finite, values, 0))
    if is_faulty.any():
        row = int(is_faulty.argmax())
        raise ValueError(
            f"Row {plain(column.index[row])!r} of the {family.name} column {column.name!r} holds "
            f"{plain(column.iloc[row])!r}, which is not {requirement}. Correct it, or make it a gap."
        )
    return values


def _find_scale(name: Hashable, values: Floats, weights: Floats) -> Scale:
    is_answered = ~np.isnan(values)
    values, weights = values[is_answered], weights[is_answered]
    steps = np.diff(np.sort(values))
    if not steps.any():
        raise ValueError(f"Column {name!r} has fewer than two different values in the rows used. Leave it out.")
    mean = np.average(values, weights=weights)
    deviation = np.average((values - mean) ** 2, weights=weights) ** 0.5
    return Scale(float(mean), float(deviation), resolution=float(steps[steps > 0].min()))


def _find_groups(frame: pd.DataFrame, column: Hashable, weights: Floats) -> tuple[list[Any], list[float]]:
    remedy = "For many small groups, use a multilevel model."
    check_limit(f"Column {column!r}", frame[column].nunique(), "groups", MAX_GROUPS, remedy)
    [codes], states = encode(frame, [column], StateChoice())
    return states[column], (np.bincount(codes, weights) / weights.sum()).tolist()
