"""How well a tree-shaped network explains data, and with how many parameters."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..core.fit import Fit
from ..core.provenance import read_record
from ..core.record import FitRecord, reconcile
from ..data.impossible import warn_of_impossible, warn_of_impossible_rows
from ..data.parts import Data, as_dataset, check_clusters
from ..data.rows import RowCounts, warn_of_incomplete
from ..data.sample import LocalData, Sample, as_frame
from ..data.weights import Weights, WeightType, unstated_type_error
from .evidence import Evidence, read_fit_for, read_specification

_IMPOSSIBLE = "Their log-likelihood is -inf."


def log_likelihood(model: DAG, data: Data, sample_weight: Weights = None, *, weight_type: WeightType = None) -> float:
    """The natural log of the probability of `data`, with latents and gaps summed out.

    Parameters
    ----------
    model
        A fitted tree-shaped network.
    data
        A DataFrame, a `Sample` or distributed data. Columns that are not observed nodes are ignored.
    sample_weight
        A column name, or a weight per row. With no type, it counts as that many copies of the row.
    weight_type
        "frequency", or "sampling" to scale the weights to the number of rows. A multilevel model needs it.

    Returns
    -------
    float
        The weighted sum over the rows. It is -inf, with a warning, if a row is impossible.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("values")
    >>> model = HLCModel.latent_class(list("ABCD"), 2).fit(data)
    >>> round(log_likelihood(model, data), 2)
    -504.47
    """
    fit = read_fit_for(model, data)
    dataset = as_dataset(data, sample_weight, weight_type)
    cluster = fit.schema.declarations.nested_in
    check_clusters(dataset, cluster)
    # Weights beside a frame count as they are. Where they need a type, that of the fit's own weights will do.
    needs_type = isinstance(data, Sample) or cluster is not None
    parts = dataset.collect(partial(_score_part, fit, read_record(model) if needs_type else None))
    counts = RowCounts.total([part.counts for part in parts])
    counts.check_clusters_are_counted()
    if needs_type and counts.weighting == "unstated":
        raise unstated_type_error(counts.weight_column)
    warn_of_incomplete(counts.n_incomplete, fit.schema.reader.given.needed)
    warn_of_impossible_rows([name for part in parts for name in part.impossible], counts.n_rows, _IMPOSSIBLE)
    return counts.scale * sum(part.log_likelihood for part in parts)


def row_log_likelihood(model: DAG, data: LocalData) -> pd.Series[float]:
    """The log-likelihood of each row.

    Parameters
    ----------
    model, data
        A fitted tree-shaped network, and a DataFrame or a `Sample`. Weights play no part.

    Returns
    -------
    Series
        On the index of `data`. An impossible row gets -inf and a warning. In a multilevel model only a cluster's total
        has a meaning.
    """
    evidence = Evidence(read_fit_for(model, data), data)
    frame = as_frame(data)
    scores = evidence.spread(evidence.distribution.log_likelihoods(evidence.rows, evidence.weights), np.nan)
    warn_of_impossible(frame, scores == -np.inf, _IMPOSSIBLE)
    return pd.Series(scores, index=frame.index.view(), name="log_likelihood", copy=False)


def n_parameters(model: DAG) -> int:
    """The number of estimated parameters, as BIC and AIC count them.

    Parameters
    ----------
    model
        A tree-shaped network with a table for every node.

    Returns
    -------
    int
        The sum over its tables, in which a fixed table counts for none.
    """
    return read_specification(model).n_parameters


class _PartScore(NamedTuple):
    log_likelihood: float
    impossible: list[Any]  # the rows' labels in the index
    counts: RowCounts


def _score_part(fit: Fit, record: FitRecord | None, part: Sample) -> _PartScore:
    rows = part.rows(fit.schema.reader)
    if rows.weight_type is None:
        rows = reconcile(rows, record, needs_the_fit=False)
    scores = fit.distribution.log_likelihoods(rows.observations, rows.weights) if len(rows) else np.empty(0)
    impossible = rows.name_rows(scores == -np.inf)
    return _PartScore(float(rows.weights @ scores), impossible, RowCounts.of(rows, with_checksum=False))
