"""Information criteria, and the fit to the table of all answer patterns."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from pgmpy.base import DAG
from scipy import sparse
from scipy.optimize import minimize

from ..data.weights import Weights, WeightType
from ..engine.observations import Observations
from ..support.arrays import MISSING, Codes, Floats, Ints
from ..support.blas import one_blas_thread
from ..support.limits import MAX_SATURATED_CELLS, MAX_SATURATED_COMPLETIONS
from .results import AnalysisData, Results, read_results

_MOST_STEPS = 2000
_PRECISION = 0.005  # of the log-likelihood


class TableFit(NamedTuple):
    g2: float = math.nan
    chi2: float = math.nan
    df: float = math.nan


def fit_statistics(
    model: DAG, data: AnalysisData, sample_weight: Weights = None, *, weight_type: WeightType = None
) -> pd.Series[float]:
    """How well a fitted model explains `data`.

    Parameters
    ----------
    model
        A fitted tree-shaped network.
    data
        A DataFrame or a `Sample`. The rows of the fit are refused without the weights of the fit.
    sample_weight
        A column name, or a weight per row.
    weight_type
        "frequency" or "sampling". Weights need it, unless they are those of the fit and had a type there, or the data
        is evidently a frequency table: see `Sample`.

    Returns
    -------
    Series
        `log_likelihood`, `n_parameters`, `n`, and the criteria `aic`, `bic`, `sabic` and `caic`, of which lower is
        better. A multilevel model adds `n_clusters`, and `bic_clusters`, `sabic_clusters` and `caic_clusters` with
        that as N. `g2`, `chi2` and `df` compare the model with the saturated one, within each group. They are NaN for
        numeric columns, covariates, clusters or strata, and for gaps in a table of more than 10,000 cells. With gaps
        `chi2` is a difference, which is NaN where it would be negative.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("values")
    >>> model = HLCModel.latent_class(list("ABCD"), 2).fit(data)
    >>> fit_statistics(model, data)[["n_parameters", "bic", "df"]].round(1).to_dict()
    {'n_parameters': 9.0, 'bic': 1057.3, 'df': 6.0}
    """
    results = read_results(model, data, sample_weight, weight_type)
    return pd.Series(results.criteria | _fit_to_table(results)._asdict(), dtype=float, name="fit_statistics")


def _fit_to_table(results: Results) -> TableFit:
    """Compare the model with the saturated one, which gives every combination of answers its own probability.

    The result is a sum over the groups. It is NaN unless the rows are independent draws from one table for each group.
    """
    rows = results.rows.observations
    tree = results.schema.tree
    if rows.numbers is not None or rows.clusters is not None or results.rows.has_design:
        return TableFit()
    rows, weights, _ = results.distinct
    cards = tree.card[tree.observed]
    if (rows.codes == MISSING).any() and not _is_within_limits(rows, cards):
        return TableFit()
    logs = results.fit.distribution.log_likelihoods(rows)
    by_group = [_fit_group(rows.codes[:, own], weights[own], logs[own], cards) for _, own in rows.by_group()]
    g2, chi2, df = np.sum(by_group, axis=0).tolist()
    return TableFit(g2, chi2, df - results.specification.n_parameters)


def _is_within_limits(rows: Observations, cards: Ints) -> bool:
    if math.prod(cards.tolist()) * len(rows.by_group()) > MAX_SATURATED_CELLS:
        return False
    return bool(np.where(rows.codes.T == MISSING, cards, 1).prod(axis=1).sum() <= MAX_SATURATED_COMPLETIONS)


def _fit_group(codes: Codes, counts: Floats, logs: Floats, cards: Ints) -> TableFit:
    """Return the fit of distinct rows. The expected counts sum to n, so unseen combinations need no visit.

    Each pattern of gaps has a table of its own. What the saturated model misses in those tables only says that the
    gaps are not completely at random, so it is taken off.
    """
    with np.errstate(over="ignore"):  # Hundreds of columns have more combinations than a float can count.
        is_gap = codes == MISSING
        if not is_gap.any():
            log_ratios = np.log(counts / counts.sum()) - logs
            return TableFit(2 * counts @ log_ratios, counts @ np.expm1(log_ratios), cards.prod(dtype=np.float64) - 1)
        gaps, pattern = np.unique(is_gap, axis=1, return_inverse=True)
        shares = counts / np.bincount(pattern, counts)[pattern]
        saturated = _fit_saturated(_completions(codes, cards), counts)
        chi2 = float(counts * shares @ (np.exp(-logs) - 1 / saturated))
    g2 = float(2 * counts @ (np.log(saturated) - logs))
    if chi2 < 0:  # The saturated model does not minimise it. That says nothing of the fit, unless the two are the same.
        chi2 = 0.0 if g2 < 2 * _PRECISION else math.nan
    return TableFit(g2, chi2, _count_estimable(gaps, cards))


def _completions(codes: Codes, cards: Ints) -> sparse.csr_array:
    """(row, cell): 1 where a cell of the full table agrees with the row. Cells that agree with no row are left out."""
    rows = np.arange(codes.shape[1])
    cells = np.zeros(codes.shape[1], dtype=np.int64)
    for column, card in zip(codes, cards.tolist(), strict=True):
        n_copies = np.where(column[rows] == MISSING, card, 1)
        copy = np.arange(n_copies.sum()) - (np.cumsum(n_copies) - n_copies).repeat(n_copies)
        rows = rows.repeat(n_copies)
        cells = cells.repeat(n_copies) * card + np.maximum(column[rows], 0) + copy
    return sparse.csr_array((np.ones(len(rows)), (rows, np.unique(cells, return_inverse=True)[1])))


def _fit_saturated(completions: sparse.csr_array, counts: Floats) -> Floats:
    """Each row's probability at the maximum, or NaN if it is not reached. The cells' roots keep them positive."""
    shares = counts / counts.sum()

    def loss(roots: Floats) -> tuple[float, Floats]:
        of_rows = completions @ roots**2
        return float(roots @ roots - shares @ np.log(of_rows)), 2 * roots * (1 - shares / of_rows @ completions)

    start = np.sqrt(shares / completions.sum(axis=1) @ completions)
    options = {"maxiter": _MOST_STEPS, "ftol": 1e-15, "gtol": 1e-10}
    with one_blas_thread():  # L-BFGS makes many tiny products.
        cells = minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x ** 2  # type: ignore[call-overload]
    of_rows: Floats = completions @ (cells / cells.sum())
    # The likelihood is concave, so its steepest slope towards one cell bounds what is left to gain.
    shortfall = (counts / of_rows @ completions).max() - counts.sum()
    return of_rows if shortfall < max(_PRECISION, 1e-5 * counts.sum()) else np.full_like(of_rows, np.nan)


def _count_estimable(gaps: Codes, cards: Ints) -> int:
    """The saturated model's parameters: the interactions among the sets of columns that some row answers together."""
    gaps = gaps[cards > 1]
    cards = cards[cards > 1]
    is_seen = np.zeros((2,) * len(cards), dtype=bool)
    sizes = np.ones((), dtype=np.int64)
    is_seen[tuple(1 - gaps)] = True
    for axis, card in enumerate(cards.tolist()):
        is_seen = is_seen | is_seen.take([1], axis=axis)
        sizes = np.multiply.outer(sizes, [1, card - 1])
    return int(sizes[is_seen].sum()) - 1
