"""From data in parts to the `Source` that EM and the analyses read."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..data.impossible import warn_of_impossible_rows
from ..data.parts import Dataset, Partition, check_clusters
from ..data.rows import RowCounts, Rows
from ..data.sample import Sample
from ..data.suspects import find_dummy_columns, warn_of_dummies
from ..data.weights import unstated_type_error
from ..engine.observations import Observations
from ..engine.rows import row_log_likelihoods
from ..engine.tree import Tree
from ..families.specification import Specification
from ..inference.partitions import PartitionedSource, PlannedPart
from ..inference.source import LocalSource, Source
from ..support.arrays import Bools, Codes, Floats
from ..support.wording import listing
from ..support.workers import Workers
from .record import FitRecord, reconcile
from .schema import Schema

_LEFT_OUT = "The fit leaves them out, and its log-likelihood is -inf."

_RowsOf = Callable[[Sample], tuple[Observations, Floats]]  # gives a part's distinct rows and their weights


class FixedZeros(NamedTuple):
    """Estimated entries have a floor, so only the zeros of fixed tables can make a row impossible."""

    nodes: Sequence[Hashable]
    entries: Bools  # of one group's tables

    def rule_out(self, tree: Tree, codes: Codes) -> Bools:
        if not self.entries.any():
            return np.zeros(codes.shape[1], dtype=bool)
        return np.isneginf(row_log_likelihoods(tree, tree.normalize(np.where(self.entries, 0.0, 1.0)), codes))

    def check_rows_remain(self, n_impossible: int, n_rows: int) -> None:
        if n_impossible == n_rows:
            raise ValueError(f"Zeros in the fixed tables of {listing(self.nodes)} give every row probability 0.")


class Planned(NamedTuple):
    source: Source
    tally: RowCounts
    has_impossible_rows: bool


class _Findings(NamedTuple):
    """What one part has to report before a fit."""

    counts: RowCounts
    impossible: list[Any]  # the rows' labels in the index
    dummies: list[Hashable]


def plan(data: Dataset, schema: Schema, specification: Specification, zeros: FixedZeros, workers: Workers) -> Planned:
    """Return the rows that count and that the fixed tables allow, ready for the E-step."""
    findings = data.collect(partial(_inspect_part, schema, zeros))
    counts = RowCounts.total([each.counts for each in findings])
    counts.announce(schema.reader)
    warn_of_dummies(max((each.dummies for each in findings), key=len))
    impossible = [name for each in findings for name in each.impossible]
    zeros.check_rows_remain(len(impossible), counts.n_rows)
    warn_of_impossible_rows(impossible, counts.n_rows, _LEFT_OUT)
    scale = counts.scale / weight_unit(schema, counts)
    source = _make_source(data, specification, partial(_rows_to_fit, schema, zeros, scale), workers)
    return Planned(source, counts.scaled(), bool(impossible))


def weight_unit(schema: Schema, counts: RowCounts) -> float:
    """Return the weight that a fit's source counts as 1, which turns its log-likelihoods into those of the weights.

    Whether a class of measurements is a spike depends on its number of rows. So untyped weights, whose scale means
    nothing, are given the mean 1 there.
    """
    return counts.n / counts.n_rows if counts.weighting == "unstated" and schema.reader.numeric else 1.0


def plan_for_analysis(
    data: Dataset, schema: Schema, specification: Specification, record: FitRecord | None, workers: Workers
) -> Source:
    """Return the source for a fitted model, whose analysis needs the weights of its fit and their type."""
    check_clusters(data, schema.declarations.nested_in)
    counts = RowCounts.total(data.collect(partial(_count_analysed, schema, record)))
    if counts.weighting == "unstated":
        raise unstated_type_error(counts.weight_column)
    counts.announce(schema.reader)
    return _make_source(data, specification, partial(_rows_to_analyse, schema, record, counts.scale), workers)


def _make_source(data: Dataset, specification: Specification, rows_of: _RowsOf, workers: Workers) -> Source:
    """Plan the rows where they are. Local ones get the caller's threads and the compiled driver."""
    if isinstance(data, Sample):
        return LocalSource(specification, *rows_of(data), workers)
    return PartitionedSource(specification, data.keep(partial(_plan_partition, specification, rows_of)))


def _plan_partition(specification: Specification, rows_of: _RowsOf, partition: Partition) -> PlannedPart | None:
    observations, weights = rows_of(partition)
    if not len(weights):
        return None
    return PlannedPart(partition.number, specification, observations, weights)


def _inspect_part(schema: Schema, zeros: FixedZeros, part: Sample) -> _Findings:
    rows = part.rows(schema.reader)
    impossible = rows.name_rows(zeros.rule_out(schema.tree, rows.codes)) if len(rows) else []
    dummies = find_dummy_columns(rows.codes, {name: schema.states[name] for name in schema.columns})
    return _Findings(RowCounts.of(rows), impossible, dummies)


def _rows_to_fit(schema: Schema, zeros: FixedZeros, scale: float, part: Sample) -> tuple[Observations, Floats]:
    observations, weights = part.rows(schema.reader).with_blank_row()
    if len(weights) and (is_impossible := zeros.rule_out(schema.tree, observations.codes)).any():
        observations = observations.take(~is_impossible)
        weights = weights[~is_impossible]
    return _merge(schema, observations, scale * weights)


def _read_analysed(schema: Schema, record: FitRecord | None, part: Sample) -> Rows:
    return reconcile(part.rows(schema.reader), record, needs_the_fit=True)


def _count_analysed(schema: Schema, record: FitRecord | None, part: Sample) -> RowCounts:
    return RowCounts.of(_read_analysed(schema, record, part), with_checksum=False)


def _rows_to_analyse(
    schema: Schema, record: FitRecord | None, scale: float, part: Sample
) -> tuple[Observations, Floats]:
    rows = _read_analysed(schema, record, part)
    return _merge(schema, rows.observations, scale * rows.weights)


def _merge(schema: Schema, observations: Observations, weights: Floats) -> tuple[Observations, Floats]:
    return observations.merged(schema.tree, weights) if len(weights) else (observations, weights)
