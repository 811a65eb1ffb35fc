"""A fitted regression of a node's states on covariates, as tables."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..data.columns import plain_index
from ..data.frames import check_frame
from ..families.loglinear import softmax
from ..support.arrays import Bools, Floats, Ints
from ..support.wording import listing
from .second_step import Terms
from .wald import share_interval, tabulate_estimates, wald_test

INTERCEPT = "Intercept"

# The share of a contrast that may lie along unbounded directions, through rounding.
_LEAK = 1e-3
_BOUNDARY_SHARE = 1e-6


class CoefficientLayout(NamedTuple):
    """The coefficients of one class. A *setting* is a group and a state of the parent, where those matter."""

    terms: Terms
    names: list[Hashable]
    tested: dict[Hashable, list[int]]  # the coefficients of each term
    settings: pd.DataFrame
    places: Ints  # (setting, intercept and column of `terms`): which coefficient applies


class Solution(NamedTuple):
    """The fit, in coordinates that are well scaled whatever the covariates' units."""

    point: Floats
    covariance: Floats
    df: float  # of the covariance
    unbounded: Floats  # (coordinate, direction), along which the likelihood never falls
    to_coefficients: Floats  # (class, coefficient, coordinate), up to a part that all classes share

    def are_unbounded(self, contrasts: Floats) -> Bools:
        return np.asarray(
            np.linalg.norm(contrasts @ self.unbounded, axis=-1) > _LEAK * np.linalg.norm(contrasts, axis=-1)
        )

    def combine(self, contrasts: Floats) -> tuple[Floats, Floats]:
        """Estimates and their covariance, which is NaN for those that run off to infinity."""
        is_lost = self.are_unbounded(contrasts)
        covariance = contrasts @ self.covariance @ contrasts.T
        return contrasts @ self.point, np.where(is_lost[:, None] | is_lost, np.nan, covariance)

    def test(self, contrasts: Floats) -> dict[str, float]:
        """The Wald test that they are all 0. Without errors, their rank still gives its degrees of freedom."""
        found = wald_test(*self.combine(contrasts), self.df)
        if np.isnan(found["statistic"]) and len(contrasts):
            found["df"] = int(np.linalg.matrix_rank(contrasts))
        return found


@dataclass(frozen=True, eq=False, repr=False)
class CovariateEffects:
    """The result of `covariate_effects`. Its tables are `coefficients`, `odds_ratios`, `tests` and `covariance`.

    Attributes
    ----------
    classes, reference
        The latent's classes or the column's answers, and the one that the others are compared with.
    confidence
        The level of the intervals.
    n, n_left_out
        The size of the sample, and the number of rows with a gap in a covariate.
    log_likelihood
        That of the model's columns given the covariates.
    direct_effects
        For a one-step fit, the same kind of result for each column that has direct effects.
    """

    classes: pd.Index[Any]
    reference: Any
    confidence: float
    n: float
    n_left_out: int
    log_likelihood: float
    _layout: CoefficientLayout
    _solution: Solution
    direct_effects: Mapping[Hashable, CovariateEffects] = field(default_factory=dict)

    def __repr__(self) -> str:
        heading = f"Log odds against class {self.reference!r} (n = {self.n:,.0f}; {self.n_left_out:,} rows left out)"
        direct = (
            f"\n\nDirect effects on {name}\n{each.coefficients.round(4)}" for name, each in self.direct_effects.items()
        )
        return f"{heading}\n{self.coefficients.round(4)}{''.join(direct)}"

    @property
    def coefficients(self) -> pd.DataFrame:
        """Log odds against the reference, by class and term: `estimate`, `se`, `lower`, `upper` and `p_value`."""
        estimates, covariance = self._solution.combine(np.concatenate(self._contrasts))
        errors = np.sqrt(np.diag(covariance).clip(0))
        return tabulate_estimates(estimates, errors, self.confidence, self._solution.df).set_axis(self._index)

    @property
    def odds_ratios(self) -> pd.DataFrame:
        """By class and term, without the intercepts: `odds_ratio`, `lower`, `upper` and `p_value`."""
        is_slope = np.isin(np.arange(len(self._layout.names)), self._layout.places[:, 1:])
        slopes = self.coefficients[np.tile(is_slope, len(self.classes) - 1)]
        with np.errstate(over="ignore"):
            ratios = slopes[["estimate", "lower", "upper"]].apply(np.exp)
        return ratios.rename(columns={"estimate": "odds_ratio"}).assign(p_value=slopes["p_value"])

    @property
    def covariance(self) -> pd.DataFrame:
        """That of the `coefficients`, with their labels on both sides."""
        return pd.DataFrame(self._solution.combine(np.concatenate(self._contrasts))[1], self._index, self._index)

    @property
    def tests(self) -> pd.DataFrame:
        """For each term, the Wald test that it has no effect on any class: `statistic`, `df` and `p_value`."""
        tested = self._layout.tested
        tests = [self._solution.test(np.concatenate(self._contrasts[:, places])) for places in tested.values()]
        return pd.DataFrame(tests, index=plain_index(*tested).rename("covariate"))

    def with_reference(self, reference: Any) -> Self:
        """Take the odds against another class.

        Parameters
        ----------
        reference
            One of `classes`.

        Returns
        -------
        CovariateEffects
            The same fit, with other coefficients.
        """
        if reference not in list(self.classes):
            raise ValueError(f"reference must be one of the classes {listing(self.classes)}, not {reference!r}.")
        return replace(self, reference=reference)

    def predicted_shares(self, at: pd.DataFrame) -> pd.DataFrame:
        """The share of each class at given values of the covariates.

        Parameters
        ----------
        at
            A DataFrame with a column for each covariate.

        Returns
        -------
        DataFrame
            For each row of `at` and each class: the covariates, `class`, `estimate`, `se`, `lower` and `upper`. A gap
            gives NaN. A share on the boundary has no error or interval. Where a one-step fit's shares also depend on
            the group or on the parent's class, as transitions do, each of those gets a column and rows of its own,
            whatever `at` says of them.
        """
        layout = self._layout
        solution = self._solution
        n_classes = len(self.classes)
        covariates = layout.terms.columns_in(list(getattr(at, "columns", ())))
        if not isinstance(at, pd.DataFrame) or not set(covariates) <= set(at.columns):
            raise ValueError(f"at must be a DataFrame with a column for each of {listing(covariates)}.")
        check_frame(at, covariates)
        matrix = np.insert(layout.terms.matrix(at), 0, 1, axis=1)
        to_logits = np.einsum("rt,kstc->rskc", matrix, solution.to_coefficients[:, layout.places], optimize=True)
        shares = softmax(to_logits @ solution.point)
        slopes = shares[..., None] * (to_logits - shares[:, :, None] @ to_logits)
        shares = shares.ravel()
        errors = np.sqrt(np.vecdot(slopes @ solution.covariance, slopes).clip(0)).ravel()
        errors[np.minimum(shares, 1 - shares) < _BOUNDARY_SHARE] = np.nan
        errors[solution.are_unbounded(slopes).ravel()] = np.nan
        lower, upper = share_interval(shares, errors, self.confidence, solution.df)
        row, setting, state = np.indices((len(at), len(layout.places), n_classes)).reshape(3, -1)
        rows = at[covariates].iloc[row]
        found = {
            "class": self.classes[state].tolist(),
            "estimate": shares,
            "se": errors,
            "lower": lower,
            "upper": upper,
        }
        return pd.concat(
            [rows, layout.settings.iloc[setting].set_axis(rows.index), pd.DataFrame(found, rows.index)], axis=1
        )

    @property
    def _index(self) -> pd.MultiIndex:
        others = self.classes[~self.classes.isin([self.reference])]
        return pd.MultiIndex.from_product([others, self._layout.names], names=["class", "term"])

    @property
    def _contrasts(self) -> Floats:
        """(other class, coefficient, coordinate)"""
        to_coefficients = self._solution.to_coefficients
        reference = list(self.classes).index(self.reference)
        contrasts: Floats = np.delete(to_coefficients - to_coefficients[reference], reference, axis=0)
        return contrasts
