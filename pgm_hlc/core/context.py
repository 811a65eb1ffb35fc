"""TEMPORARY: the old view of a schema's scales, groups and designs."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ..data.formulas import Covariates
from ..data.reader import GivenColumns
from ..families.family import Scale
from ..support.arrays import Bools
from .declarations import Declarations


@dataclass(frozen=True, eq=False)
class Context:  # TEMPORARY
    groups: Sequence[Any] = ()
    group_shares: Sequence[float] = (1.0,)
    scales: Mapping[Hashable, Scale] = field(default_factory=dict)
    designs: Mapping[Hashable, Covariates] = field(default_factory=dict)
    equal_variances: Sequence[Hashable] = ()
    scores: Mapping[Hashable, tuple[int, ...]] = field(default_factory=dict)  # only those other than 0, 1, 2, ...


NO_CONTEXT = Context()  # TEMPORARY


def given_columns(declared: Declarations) -> GivenColumns:
    """Return the columns that a model with these keywords is conditional on."""
    return GivenColumns(declared.group, declared.nested_in, tuple(dict.fromkeys(declared.formulas.values())))


def find_given(declared: Declarations, frame: pd.DataFrame) -> list[Hashable]:  # TEMPORARY
    return given_columns(declared).find_in(frame)


def find_complete(declared: Declarations, frame: pd.DataFrame) -> Bools:  # TEMPORARY
    return given_columns(declared).find_complete(frame)
