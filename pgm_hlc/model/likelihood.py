"""How well a tree-shaped network explains data, and with how many parameters."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..core.distributed import Data, Partition, as_dataset, check_clusters
from ..core.fit import Fitted, read_fitted
from ..core.provenance import read_record
from ..core.record import Tally, reconcile
from ..data.impossible import warn_of_impossible, warn_of_impossible_count
from ..data.rows import Rows, warn_of_incomplete
from ..data.sample import Sample, Table, as_frame
from ..data.weights import Weights, WeightType
from ..support.arrays import Floats
from .evidence import Evidence, read_specification

_IMPOSSIBLE = "Their log-likelihood is -inf."


def log_likelihood(model: DAG, data: Data, sample_weight: Weights = None) -> float:
    """The natural log of the probability of `data`, with latents and gaps summed out.

    Parameters
    ----------
    model
        A fitted tree-shaped network.
    data
        A DataFrame, a `Sample` or distributed data. Columns that are not observed nodes are ignored.
    sample_weight
        A column name, or a weight per row, which counts as that many copies of the row. Sampling weights go in a
        `Sample`, which scales them to the number of rows.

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
    fitted, dataset = read_fitted(model), as_dataset(data, sample_weight)
    if not isinstance(dataset, Sample):
        check_clusters(dataset, fitted.schema.declarations)
        parts = dataset.collect(partial(_score_partition, fitted))
        totals, n_impossible, tallies, weight_types = zip(*parts, strict=True)
        tally = Tally.total(tallies, weight_types[0])
        warn_of_incomplete(tally.n_incomplete, fitted.schema.labels.given_columns)
        warn_of_impossible_count(sum(n_impossible), tally.n_rows, _IMPOSSIBLE)
        return float(tally.scale * sum(totals))
    rows = dataset.rows(fitted.schema.labels)
    if isinstance(data, Sample) and rows.weight_type is None:
        rows = reconcile(rows, read_record(model), needs_the_fit=False).with_known_type()
    warn_of_incomplete(rows.n_incomplete, rows.labels.given_columns)
    scores = _score(fitted, rows)
    warn_of_impossible(rows.frame, scores == -np.inf, _IMPOSSIBLE)
    return float(rows.weights @ scores)


def row_log_likelihood(model: DAG, data: Table) -> pd.Series[float]:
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
    evidence, frame = Evidence(read_fitted(model), data), as_frame(data)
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


def _score_partition(fitted: Fitted, partition: Partition) -> tuple[float, int, Tally, WeightType]:
    """The log-likelihood, the number of impossible rows, all rows, and the type of their weights."""
    rows = partition.sample.rows(fitted.schema.labels)
    scores = _score(fitted, rows)
    return float(rows.weights @ scores), int(np.isneginf(scores).sum()), Tally.of(rows), partition.weight_type


def _score(fitted: Fitted, rows: Rows) -> Floats:
    return fitted.distribution.log_likelihoods(rows.observations, rows.weights) if len(rows) else np.empty(0)
