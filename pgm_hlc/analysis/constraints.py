"""The likelihood-ratio test of constraints, scaled for sampling weights and survey designs."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from pgmpy.base import DAG
from scipy import stats
from scipy.linalg import null_space

from ..data.weights import Weights, WeightType
from ..support.alerts import warn
from ..support.arrays import Floats
from ..support.blas import blas_threads_for
from ..support.wording import listing
from .nesting import check_comparable, check_nested
from .rank import FLAT, generic_rank
from .results import (
    AnalysisData,
    Results,
    UncertaintyWarning,
    read_results,
    warn_unless_stationary,
    working,
)

PRECISION = 0.01  # of a log-likelihood: far finer than the spread of the statistic
_ROWS_PER_CHUNK = 10_000


@dataclass(frozen=True)
class NestedTest:
    """The result of `likelihood_ratio_test`.

    Attributes
    ----------
    statistic
        Twice the larger model's gain in log-likelihood, divided by `scale`.
    df
        The number of constraints. Parameters that no data could determine do not count.
    p_value
        From the chi-square distribution or, where the statistic is scaled, by Rao and Scott's second-order correction.
    scale
        The mean design effect of the constraints. It is 1 without sampling weights or a design.
    """

    statistic: float
    df: int
    p_value: float
    scale: float


def likelihood_ratio_test(
    smaller: DAG,
    larger: DAG,
    data: AnalysisData,
    sample_weight: Weights = None,
    *,
    weight_type: WeightType = None,
    n_jobs: int | None = -1,
    show_progress: bool = True,
) -> NestedTest:
    """Test the constraints that turn `larger` into `smaller`.

    These may be ordinal items, ties, equal variances, fixed tables, or the absence of dependence, group differences,
    covariates or direct effects. Models that are not nested are refused. For numbers of classes, use
    `bootstrap_lr_test`.

    Parameters
    ----------
    smaller, larger
        Two models with the same tree and numbers of classes, both fitted to `data`.
    data, sample_weight, weight_type
        Those of the fit, as for `fit_statistics`. The data may be a `Sample`, with strata and clusters.
    n_jobs, show_progress
        The number of threads, or -1 for one per core, and whether to show a progress bar.

    Returns
    -------
    NestedTest
        The `statistic`, its `df` and its `p_value`.

    Examples
    --------
    >>> from pgm_hlc import LatentTreeModel, datasets
    >>> data = datasets.load("values")
    >>> tied, free = (LatentTreeModel.latent_class(list("ABCD"), 2, tied=t).fit(data) for t in ([("B", "C")], None))
    >>> likelihood_ratio_test(tied, free, data).df
    2
    """
    null, alternative = (read_results(model, data, sample_weight, weight_type) for model in (smaller, larger))
    with working(n_jobs, show_progress, "Likelihood-ratio test", null, alternative):
        return compare_nested(null, alternative)


def compare_nested(null: Results, alternative: Results) -> NestedTest:
    check_comparable(null, alternative)
    check_nested(null, alternative)
    warn_of_borrowed(null, alternative)
    design_df = min(null.rows.design_df, alternative.rows.design_df)
    ratio = likelihood_ratio(null, alternative)
    df = generic_rank(alternative) - generic_rank(null)
    warn_unless_stationary(null)
    warn_unless_stationary(alternative)
    if df < 1:
        warn("There is no test: no data could determine the parameters that larger adds.", UncertaintyWarning)
    if df < 1 or ratio < -2 * PRECISION:
        return NestedTest(ratio, max(df, 0), math.nan, 1.0)
    ratio = max(ratio, 0.0)
    if not (null.rows.is_sampling or null.rows.has_design):
        return NestedTest(ratio, df, float(stats.chi2.sf(ratio, df)), 1.0)
    with blas_threads_for(len(alternative.chart)):
        effects = _design_effects(null, alternative)
    scale = float(effects.mean())
    return NestedTest(ratio / scale, df, _second_order_p_value(ratio / scale, df, effects, design_df), scale)


def warn_of_borrowed(null: Results, alternative: Results) -> None:
    """Warn if the test would take another sample's estimates for known values, and so reject far too often."""
    held = {node for node, each in alternative.fit.provenances.items() if each.is_fixed}
    if borrowed := [node for node, each in null.fit.provenances.items() if each.is_borrowed and node not in held]:
        warn(
            f"smaller holds {listing(borrowed)} at an earlier fit's estimates, and the test takes those for known "
            "values, so it rejects too often. To compare two samples, stack them, and test group= against varying=.",
            UncertaintyWarning,
        )


def likelihood_ratio(null: Results, alternative: Results) -> float:
    """Twice the gain in log-likelihood."""
    ratio = 2 * (_log_likelihood(alternative, "larger") - _log_likelihood(null, "smaller"))
    if ratio < -2 * PRECISION:
        warn(
            f"larger fits worse than smaller, by {-ratio / 2:.3g} in log-likelihood. It is on a local maximum, or "
            "does not contain smaller. Refit it with GlobalSearchEM.",
            UncertaintyWarning,
        )
    return ratio


def _log_likelihood(results: Results, argument: str) -> float:
    total = results.log_likelihood
    if total == -np.inf:
        raise ValueError(f"Zeros in the tables of {argument} give some rows probability 0. Fit it to this data.")
    return total


def _design_effects(null: Results, alternative: Results) -> Floats:
    """The score's variances against the information, in the directions that only the larger model can take."""
    chart = alternative.chart
    sizes, axes = np.linalg.eigh(chart.whiten(alternative.information.observed))
    is_curved = sizes > FLAT
    sizes = sizes[is_curved]
    axes = axes[:, is_curved]
    whitened = chart.whitening_times(axes / np.sqrt(sizes))  # the information is the identity along these
    tested = whitened @ null_space(_embed(null, alternative, whitened).T)
    if not tested.shape[1]:  # All that the larger model adds lies on the boundary.
        tested = whitened
    return np.linalg.eigvalsh(tested.T @ alternative.score_covariance @ tested).astype(np.float64)


def _embed(null: Results, alternative: Results, directions: Floats) -> Floats:
    """The smaller model's coordinates as sums of `directions`. By the chain rule its scores are the same sums."""
    rows = alternative.rows
    own_rows = null.rows.observations
    size = _ROWS_PER_CHUNK if own_rows.clusters is None else len(rows)
    squares = np.zeros((directions.shape[1],) * 2)
    products = np.zeros((directions.shape[1], len(null.chart)))
    own_directions = null.chart.whitening.toarray()
    for first in range(0, len(rows), size):
        chunk = slice(first, first + size)
        weights = rows.weights[chunk]
        scores = alternative.chart.project_scores(rows.observations.take(chunk), directions.T, weights)
        squares += scores.T * weights @ scores
        products += scores.T * weights @ null.chart.project_scores(own_rows.take(chunk), own_directions, weights)
    return np.asarray(np.linalg.lstsq(squares, products)[0])


def _second_order_p_value(statistic: float, df: int, effects: Floats, design_df: float) -> float:
    """Satterthwaite's approximation to a weighted sum of chi-squares, and an F test for a design's few units."""
    spread = float(np.square(effects).mean() / effects.mean() ** 2)
    if design_df == math.inf:
        return float(stats.chi2.sf(statistic / spread, df / spread))
    if design_df > 1:  # Sampling error alone makes estimated effects differ. This is its share, for a Wishart matrix.
        spread = max((design_df * spread - len(effects)) / (design_df + 1 - 2 * spread / len(effects)), 1)
    return float(stats.f.sf(statistic / df, df / spread, design_df * df / spread))
