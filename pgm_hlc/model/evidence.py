"""What is known about a model's nodes: a frame of rows, or one state for each of some nodes."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_hashable
from pgmpy.base import DAG

from ..core.declarations import read_declarations
from ..core.entries import refuse_gap_codes
from ..core.fit import Fit, specify
from ..core.pgmpy_io import check_nodes, read_cardinalities, read_distributions, read_fit, read_network, read_parents
from ..core.provenance import read_provenances
from ..core.schema import Schema
from ..data.reader import RowReader
from ..data.rows import are_same_rows, warn_of_incomplete
from ..data.sample import LocalData, Sample, as_frame
from ..engine.rows import conditioned
from ..families.specification import Specification
from ..inference.distribution import Distribution
from ..support.alerts import LeftOutWarning, warn
from ..support.arrays import Bools, Codes, Floats, Scalar, has_answers
from ..support.options import option
from ..support.wording import counted, listing, plain

Assignment = Mapping[Hashable, Any]


class Evidence:
    """A frame's rows, for results that come row by row. Those that lack a group, a cluster or a covariate get none."""

    def __init__(self, fit: Fit, data: LocalData, nodes: Collection[Hashable] | None = None) -> None:
        """`nodes` are those that have a column, by default the observed ones."""
        self.schema = fit.schema if nodes is None else fit.schema.observing(nodes)
        self.distribution = Distribution(fit.schema.specification, fit.theta, self.schema.tree)
        reader = self.schema.reader
        self.frame = as_frame(data)
        # Weights matter to a row's result only where they count the other rows of its cluster.
        self.weights: Floats | None = None
        if isinstance(data, Sample) and reader.given.cluster is not None:
            self.weights = data._frequencies_for(fit.schema.columns)
        self._is_complete: Bools | None = None
        if reader.given.names:
            self._leave_out_incomplete(reader)
        self.rows = reader.observe(self.frame)
        if self.weights is None and reader.given.cluster is not None:
            _refuse_forgotten_counts(fit, as_frame(data))

    def _leave_out_incomplete(self, reader: RowReader) -> None:
        given = reader.given
        is_complete = reader.find_complete(self.frame)
        if is_complete.all():
            return
        if not is_complete.any():
            raise ValueError(f"No row has a value for each of {listing(given.needed)}.")
        warn_of_incomplete(int((~is_complete).sum()), given.needed)
        self._is_complete = is_complete
        self.frame = self.frame.loc[is_complete]
        self.weights = None if self.weights is None else self.weights[is_complete]

    def find_blank(self) -> Bools:
        """Return which of the `rows` have no answer, and warn that they get no class."""
        is_blank = ~has_answers(self.rows.codes)
        if is_blank.any():
            warn(f"No class is given to {counted(int(is_blank.sum()), 'row')} with no answer.", LeftOutWarning)
        return is_blank

    def spread(self, results: NDArray[Scalar], gap: float) -> NDArray[Scalar]:
        """Results whose first axis is the complete rows, for all rows."""
        if self._is_complete is None:
            return results
        spread = np.full((len(self._is_complete), *results.shape[1:]), gap, results.dtype)
        spread[self._is_complete] = results
        return spread


def _refuse_forgotten_counts(fit: Fit, frame: pd.DataFrame) -> None:
    """Raise if a multilevel model was fitted to counted rows, and these seem to be such rows without their counts."""
    record = next((provenance.record for provenance in fit.provenances.values()), None)
    if record is None or record.weighting == "none":
        return
    column = record.weight_column
    has_counts = column is not None and column in frame.columns and (frame[column] != 1).any()
    has_all_columns = set(fit.schema.columns) <= set(frame.columns)
    checksum = Sample(frame).rows(fit.schema.reader).checksum if has_all_columns else None
    if has_counts or are_same_rows(checksum, record.checksum):
        raise ValueError(
            "The model was fitted to rows that count several times, and the class of a cluster depends on those "
            f"counts. Give them with {option('Sample')}. If each row counts once, give it the weight 1."
        )


def read_tables(model: DAG) -> tuple[Schema, Floats]:
    """Names and tables. Rounded tables, which pgmpy accepts, are made to sum to 1."""
    schema, tables = read_network(model)
    return schema, schema.tree.normalize(tables)


def read_fit_for(model: DAG, data: object) -> Fit:
    """Return the model's fit, to apply to data that has none of its gap codes."""
    refuse_gap_codes(model, data)
    return read_fit(model)


def read_specification(model: DAG) -> Specification:
    """That of the model's last fit. Tables that come from no fit count as free."""
    if len(read_distributions(model)) == len(model) and read_declarations(model).keywords:
        return read_fit(model).specification
    parents = read_parents(model)
    cards = read_cardinalities(model)
    if unknown := [node for node in parents if node not in cards]:
        raise ValueError(
            f"The number of states of {listing(unknown)} is unknown. Fit the model first, or add the CPDs."
        )
    schema = Schema.of_states(
        parents, {node: range(cards[node]) for node in parents}, model.latents, read_declarations(model)
    )
    return specify(schema, read_provenances(model))


def read_evidence(schema: Schema, evidence: Assignment | None) -> dict[Hashable, Any]:
    """The known states in a dict, or in a row of a frame. A gap is no evidence."""
    if not isinstance(evidence, Mapping | pd.Series | None):
        raise TypeError(f"evidence must be a dict from node to state, not {type(evidence).__name__}.")
    given = {} if evidence is None else dict(evidence.items())
    check_nodes(schema.number, given, "evidence")
    return {node: state for node, state in given.items() if pd.isna(state) is not True}


def condition(schema: Schema, tables: Floats, evidence: Assignment) -> Floats:
    """The tables of the model's distribution given `evidence`."""
    schema = schema.observing(evidence)
    row = np.array([_state_number(schema, node, evidence[node]) for node in schema.columns], dtype=np.int16)
    conditionals = conditioned(schema.tree, tables, row)
    if conditionals is None:
        raise ValueError(
            f"The evidence on {listing(evidence)} is impossible: zeros in the model's tables give it probability 0. "
            "Correct the evidence, or leave some of it out."
        )
    return conditionals


def no_evidence(schema: Schema, n_rows: int) -> tuple[Schema, Codes]:
    """A schema and codes for rows about which nothing is known."""
    return schema.observing(()), np.empty((0, n_rows), dtype=np.int16)


def _state_number(schema: Schema, node: Hashable, state: Any) -> int:
    states = schema.states[node]
    if not is_hashable(state) or state not in set(states):
        raise ValueError(f"evidence gives {node!r} the state {plain(state)!r}, but its states are {listing(states)}.")
    return states.index(state)
