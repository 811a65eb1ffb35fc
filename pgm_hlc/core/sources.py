"""From a sample, local or in partitions, to the `Source` that EM and the analyses read."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..data.impossible import warn_of_impossible, warn_of_impossible_count
from ..data.rows import warn_of_incomplete
from ..data.sample import Sample
from ..data.suspects import warn_of_dummy_columns
from ..data.weights import WeightType, unstated_type_error, warn_of_zero_weights
from ..engine.partitions import PartitionedData, PlannedPart
from ..engine.rows import row_log_likelihoods
from ..engine.source import Source
from ..engine.tree import Tree
from ..inference.source import make_source
from ..support.arrays import Bools, Codes
from ..support.wording import listing
from ..support.workers import Workers
from .distributed import Dataset, Partition, check_clusters
from .record import FitRecord, Tally, reconcile
from .schema import Schema

_LEFT_OUT = "The fit leaves them out, and its log-likelihood is -inf."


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
    tally: Tally
    has_impossible_rows: bool


def plan(data: Dataset, schema: Schema, zeros: FixedZeros, workers: Workers) -> Planned:
    """The rows that count and that the fixed tables allow, ready for the E-step."""
    if isinstance(data, Sample):
        return _plan_here(data, schema, zeros, workers)
    tallies, weight_types, counts = zip(*data.collect(partial(_survey_partition, schema, zeros)), strict=True)
    tally, n_impossible = Tally.total(tallies, weight_types[0]), sum(counts)
    if not tally.n_rows:
        raise ValueError(f"No row has an answer in the model's columns: {listing(schema.columns)}.")
    if tally.weighting != "frequency":
        warn_of_zero_weights(tally.n_zero_weight)
    warn_of_incomplete(tally.n_incomplete, schema.labels.given_columns)
    zeros.check_rows_remain(n_impossible, tally.n_rows)
    warn_of_impossible_count(n_impossible, tally.n_rows, _LEFT_OUT)
    parts = data.keep(partial(_plan_partition, schema, zeros, tally.scale))
    return Planned(
        PartitionedData(schema.specification.tree, parts), tally._replace(n=tally.n * tally.scale), n_impossible > 0
    )


def plan_for_analysis(data: Dataset, schema: Schema, record: FitRecord | None, workers: Workers) -> Source:
    """The same for a fitted model, whose analysis needs the weights of its fit and their type."""
    if not isinstance(data, Sample):
        check_clusters(data, schema.declarations)
        source, tally, _ = plan(data, schema, FixedZeros((), np.zeros(0, dtype=bool)), workers)
        if tally.weighting == "unstated":
            raise unstated_type_error(tally.weight_column)
        return source
    rows = reconcile(data.rows(schema.labels), record, needs_the_fit=True).with_known_type().announced()
    return make_source(schema.specification, *rows.observations.merged(schema.tree, rows.weights), workers)


def _plan_here(sample: Sample, schema: Schema, zeros: FixedZeros, workers: Workers) -> Planned:
    rows = sample.rows(schema.labels).announced()
    observations, weights = rows.with_blank_row()
    warn_of_dummy_columns(rows.codes, {name: schema.states[name] for name in schema.columns})
    impossible = zeros.rule_out(schema.tree, observations.codes)
    if n_impossible := int(impossible.sum()):
        zeros.check_rows_remain(n_impossible, len(rows))
        warn_of_impossible(rows.frame, impossible[: len(rows)], _LEFT_OUT)
        observations, weights = observations.take(~impossible), weights[~impossible]
    return Planned(
        make_source(schema.specification, *observations.merged(schema.tree, weights), workers),
        Tally.of(rows),
        n_impossible > 0,
    )


def _survey_partition(schema: Schema, zeros: FixedZeros, partition: Partition) -> tuple[Tally, WeightType, int]:
    """Its rows, the type of their weights, and how many of them are impossible."""
    rows = partition.sample.rows(schema.labels)
    return Tally.of(rows), partition.weight_type, int(zeros.rule_out(schema.tree, rows.codes).sum())


def _plan_partition(schema: Schema, zeros: FixedZeros, scale: float, partition: Partition) -> PlannedPart | None:
    tree, rows = schema.tree, partition.sample.rows(schema.labels)
    observations, weights = rows.with_blank_row()
    possible = ~zeros.rule_out(tree, observations.codes)
    if not possible.any():
        return None
    observations, weights = observations.take(possible).merged(tree, weights[possible])
    return PlannedPart(partition.number, partial(make_source, schema.specification), observations, scale * weights)
