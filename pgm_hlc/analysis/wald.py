"""Intervals and tests from estimates that are about normal."""

import math
from numbers import Real

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logit

from ..support.arrays import Bools, Floats

_ROUNDING = 1e-12  # of an estimate


def read_confidence(confidence: float) -> float:
    if not isinstance(confidence, Real) or not 0 < float(confidence) < 1:
        raise ValueError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence!r}.")
    return float(confidence)


def is_constant(estimates: Floats, errors: Floats) -> Bools:
    """Return which quantities no free parameter moves. They were not estimated, and so have no interval."""
    return errors <= _ROUNDING * abs(estimates)


def interval(estimates: Floats, errors: Floats, confidence: float, df: float = math.inf) -> tuple[Floats, Floats]:
    """`df` are the degrees of freedom of the errors, as `Rows.design_df` gives them."""
    tail = (1 - confidence) / 2
    margins = (stats.norm.isf(tail) if df == math.inf else stats.t.isf(tail, df)) * errors
    return estimates - margins, estimates + margins


def two_sided_p(estimates: Floats, errors: Floats, df: float = math.inf) -> Floats:
    ratios = abs(estimates) / np.where(errors > 0, errors, np.nan)
    return np.asarray(2 * (stats.norm.sf(ratios) if df == math.inf else stats.t.sf(ratios, df)))


def tabulate_estimates(estimates: Floats, errors: Floats, confidence: float, df: float = math.inf) -> pd.DataFrame:
    """With their intervals, and for each the two-sided test that it is 0."""
    lower, upper = interval(estimates, errors, confidence, df)
    p_values = two_sided_p(estimates, errors, df)
    return pd.DataFrame({"estimate": estimates, "se": errors, "lower": lower, "upper": upper, "p_value": p_values})


def share_interval(shares: Floats, errors: Floats, confidence: float, df: float = math.inf) -> tuple[Floats, Floats]:
    """Symmetric on the logit scale, and so inside [0, 1]. It is NaN for a share of exactly 0 or 1.

    Near 0 or 1 that scale stretches the far end over the whole range, so no end passes twice the usual margin.
    """
    shares = np.where((shares > 0) & (shares < 1), shares, np.nan)
    lower, upper = interval(logit(shares), errors / (shares * (1 - shares)), confidence, df)
    least, most = interval(shares, 2 * errors, confidence, df)
    return np.maximum(expit(lower), least), np.minimum(expit(upper), most)


def positive_interval(
    estimates: Floats, errors: Floats, confidence: float, df: float = math.inf
) -> tuple[Floats, Floats]:
    """The same on the log scale, for variances and rates."""
    estimates = np.where(estimates > 0, estimates, np.nan)
    lower, upper = interval(np.log(estimates), errors / estimates, confidence, df)
    _, most = interval(estimates, 2 * errors, confidence, df)
    return np.exp(lower), np.exp(np.minimum(upper, np.log(most)))


def wald_test(estimates: Floats, covariance: Floats, design_df: float = math.inf) -> dict[str, float]:
    """The test that all `estimates` are 0. Those that the others determine add no degree of freedom.

    Under a design the p-value is that of the adjusted F test (Korn and Graubard 1990).
    """
    variances = np.diag(covariance)
    if not len(estimates) or not (variances > 0).all():
        return {"statistic": np.nan, "df": len(estimates), "p_value": np.nan}
    ratios = estimates / np.sqrt(variances)
    correlation = covariance / np.sqrt(np.outer(variances, variances))
    solution, _, df, _ = np.linalg.lstsq(correlation, ratios, rcond=1e-10)
    statistic = float(ratios @ solution)
    if design_df == math.inf:
        p_value = stats.chi2.sf(statistic, df)
    else:
        n_spare = design_df - df + 1
        # With too few units the covariance loses rank, which would pass for estimates that determine each other.
        is_testable = df < design_df or len(estimates) <= design_df
        p_value = stats.f.sf(statistic * n_spare / (design_df * df), df, n_spare) if is_testable else np.nan
    return {"statistic": statistic, "df": int(df), "p_value": float(p_value)}
