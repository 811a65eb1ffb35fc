"""How a latent's classes differ on columns outside the model, by the method of Bolck, Croon and Hagenaars (BCH).

With proportional assignment, weighting by the inverse of the classification table comes to the same as regressing the
outcome on the posterior probabilities. That form gives errors which allow for the table being an estimate.
Where the model has groups or covariates, the probabilities enter that regression times each of those as well.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..data.columns import plain_index
from ..data.weights import Weights, WeightType
from ..support.arrays import Floats
from ..support.wording import listing
from .latents import choose_latent
from .results import AnalysisData, read_results, working
from .second_step import FirstStep, Terms, as_numbers, categories_of, check_varies, softmax_slopes
from .wald import interval, read_confidence, share_interval, tabulate_estimates, wald_test

# A class with fewer answers than this has no mean.
_FEWEST_ROWS = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class DistalOutcomes:
    """The result of `distal_outcomes`.

    Attributes
    ----------
    estimates
        A mean for each `outcome` and `class`, or a share for each `category` too: `estimate`, `se`, `lower`, `upper`.
    tests
        For each outcome, the Wald test that all classes are alike: `statistic`, `df` and `p_value`.
    contrasts
        For each outcome, category and pair of classes, `class` minus `versus`: `estimate`, `se`, `lower`, `upper` and a
        `p_value`, which is not adjusted for the number of pairs.
    covariance
        That of the `estimates`, labelled on both sides by outcome, class and category.
    n
        For each outcome, the size of the sample that has it and all the covariates.
    """

    estimates: pd.DataFrame
    tests: pd.DataFrame
    contrasts: pd.DataFrame
    covariance: pd.DataFrame
    n: pd.Series[float]

    def __repr__(self) -> str:
        return f"{self.estimates.round(4)}\n\n{self.tests}"


def distal_outcomes(
    model: DAG,
    data: AnalysisData,
    sample_weight: Weights = None,
    *,
    outcomes: Hashable | Iterable[Hashable],
    covariates: Hashable | Iterable[Hashable] | None = None,
    latent: Hashable | None = None,
    weight_type: WeightType = None,
    confidence: float = 0.95,
    n_jobs: int | None = -1,
    show_progress: bool = True,
) -> DistalOutcomes:
    """Each class's mean of a numeric outcome, or its shares of any other, corrected for misclassification.

    Parameters
    ----------
    model
        A fitted model.
    data, sample_weight, weight_type
        Those of the fit, as for `fit_statistics`. The data may be a `Sample`, with strata and clusters.
    outcomes
        Columns outside the model. One with gaps is described among those who have it.
    covariates
        A formula or names of columns to adjust for, by a linear regression whose slopes all classes share. The
        estimates are then those at the covariates' means, among the rows that have them all.
    latent
        Which latent, if the model has several.
    confidence
        The level of the intervals.
    n_jobs, show_progress
        The number of threads, or -1 for one per core, and whether to show a progress bar.

    Returns
    -------
    DistalOutcomes
        The `estimates` and their `tests`. The correction can take a rare category's share outside [0, 1]: it is then
        shown as 0 or 1, with no error or interval.
    """
    results = read_results(model, data, sample_weight, weight_type)
    confidence = read_confidence(confidence)
    with working(n_jobs, show_progress, "Distal outcomes", results):
        first = FirstStep(results, choose_latent(results.schema, latent))
        categories = {name: categories_of(first.frame[name]) for name in first.read_columns(outcomes, "outcomes")}
        design, weights = (None, first.weights) if covariates is None else first.read_covariates(covariates)
        terms = Terms.of([] if design is None else [design])
        if both := [name for name in terms.columns_in(list(categories)) if name in categories]:
            raise ValueError(f"{listing(both)} cannot be both an outcome and a covariate.")
        adjusters = terms.whitened(first.frame, weights)[0][:, 1:]
        correction = _Correction(first)
        means = {}
        influences = []
        sizes = []
        for name, labels in categories.items():
            values = as_numbers(first.frame[name], labels)
            values = np.where(weights[:, None] > 0, values, np.nan)
            if design is not None:  # Those who answer must tell the covariates apart too.
                check_varies(first.frame[name].loc[weights > 0])
                terms.whitened(first.frame, weights * ~np.isnan(values[:, 0]))
            centre = np.nanmean(values) if labels is None else 0  # a large offset would swamp the differences
            centred, influence = _class_means(first, correction, values - centre, adjusters)
            means[name] = centred, centre
            influences.append(influence)
            sizes.append(first.size_of(~np.isnan(values[:, 0])))

    covariance = results.rows.covariance_of(np.hstack(influences))
    end = 0
    estimates = []
    tests = []
    contrasts = []
    for name, (centred, centre) in means.items():
        start = end
        end = end + centred.size
        own = covariance[start:end, start:end]
        labels = categories[name]
        n_classes = len(centred)
        estimates.append(_tabulate(name, labels, first, centred + centre, own, confidence))
        contrasts.append(_contrast(name, labels, first, centred, own, confidence))
        # The last category follows from the others.
        differences = np.kron(np.diff(np.eye(n_classes), axis=0), np.eye(centred.shape[1])[: -1 if labels else None])
        tests.append(wald_test(differences @ centred.ravel(), differences @ own @ differences.T, first.df))
    table = pd.concat(estimates, ignore_index=True)
    index = pd.MultiIndex.from_frame(table[["outcome", "class", "category"]])
    names = plain_index(*categories).rename("outcome")
    return DistalOutcomes(
        table,
        pd.DataFrame(tests, index=names),
        pd.concat(contrasts, ignore_index=True),
        pd.DataFrame(covariance, index, index),
        pd.Series(sizes, index=names, name="n"),
    )


class _Correction:
    """The BCH weights: a variable's sum under them estimates its total in each true class."""

    def __init__(self, first: FirstStep) -> None:
        self._first = first
        self._conditions = first.terms_beside(None, first.weights).whitened(first.frame, first.weights)[0]
        self._regressors = self._expand(first.posterior)
        self._inverse = np.linalg.pinv((self._regressors.T * first.weights) @ self._regressors, hermitian=True)
        # (regressor, class): whether it is one of the class's.
        self._is_own = np.eye(len(first.classes)).repeat(self._conditions.shape[1], axis=0)
        self._to_weights = self._inverse @ (self._is_own * (first.weights @ self._regressors)[:, None])
        self.weights: Floats = self._regressors @ self._to_weights  # (unit, class)

    def influence(self, variables: Floats) -> Floats:
        """That of the rows on the sum of each class's total of its own (class, unit, equation) variables."""
        first = self._first
        regressors = self._regressors
        coefficients = self._inverse @ (regressors.T * first.weights) @ variables  # (class, regressor, equation)
        residuals = variables - regressors @ coefficients
        own = np.einsum("pk,kpe->pe", self._is_own, coefficients)

        def terms(regressors: Floats) -> Floats:
            """As they are with the residuals held, and so linear in the regressors."""
            return np.asarray(np.einsum("rk,kre->re", regressors @ self._to_weights, residuals) + regressors @ own)

        changes = (self._expand(softmax_slopes(first.posterior, state)) for state in range(len(variables)))
        slopes = (terms(change) - np.einsum("rk,kre->re", self.weights, change @ coefficients) for change in changes)
        return first.influence(terms(regressors), slopes, holds_sizes=True)

    def _expand(self, by_class: Floats) -> Floats:
        return (by_class[:, :, None] * self._conditions[:, None]).reshape(len(by_class), -1)


def _class_means(first: FirstStep, correction: _Correction, values: Floats, adjusters: Floats) -> tuple[Floats, Floats]:
    """(class, column) means, and each row's influence on them.

    They are the intercepts of a regression in which each unit that answers appears once for each class, with its BCH
    weight. So gaps may be more common in one class than in another.
    """
    is_answered = ~np.isnan(values[:, 0])
    n_classes = len(first.classes)
    values = np.nan_to_num(values)
    weights = correction.weights.T * first.weights * is_answered
    has_mean = weights.sum(axis=1) >= _FEWEST_ROWS
    designs = [np.hstack([np.tile(row, (len(values), 1)), adjusters]) for row in np.diag(has_mean)]
    inverse = np.linalg.pinv(sum((design.T * own) @ design for design, own in zip(designs, weights, strict=True)))
    coefficients = inverse @ sum((design.T * own) @ values for design, own in zip(designs, weights, strict=True))
    on_means = np.array(
        [
            (design @ inverse[:, :n_classes] * is_answered[:, None])[:, :, None]
            * (values - design @ coefficients)[:, None]
            for design in designs
        ]
    )
    influence = correction.influence(on_means.reshape(n_classes, len(values), -1))
    influence[:, ~has_mean.repeat(values.shape[1])] = np.nan
    return np.where(has_mean[:, None], coefficients[:n_classes], np.nan), influence


def _contrast(
    name: Hashable, labels: list[Any] | None, first: FirstStep, means: Floats, covariance: Floats, confidence: float
) -> pd.DataFrame:
    classes = first.classes.tolist()
    pairs = list(combinations(range(len(means)), 2))
    versus, own = (np.arange(means.size).reshape(means.shape)[list(ends)].ravel() for ends in zip(*pairs, strict=True))
    variances = covariance[own, own] + covariance[versus, versus] - 2 * covariance[own, versus]
    found = tabulate_estimates(means.take(own) - means.take(versus), np.sqrt(variances.clip(0)), confidence, first.df)
    keys = [(name, classes[later], classes[earlier], label) for earlier, later in pairs for label in labels or [None]]
    return pd.DataFrame(keys, columns=["outcome", "class", "versus", "category"], dtype=object).join(found)


def _tabulate(
    name: Hashable,
    labels: list[Any] | None,
    first: FirstStep,
    means: Floats,
    covariance: Floats,
    confidence: float,
) -> pd.DataFrame:
    estimates = means.ravel()
    errors = np.sqrt(np.diag(covariance))
    if labels is None:
        lower, upper = interval(estimates, errors, confidence, first.df)
    else:
        lower, upper = share_interval(estimates, errors, confidence, first.df)
        estimates = estimates.clip(0, 1)
        errors = np.where(np.isnan(lower), np.nan, errors)
    keys = [(name, state, label) for state in first.classes for label in labels or [None]]
    frame = pd.DataFrame(keys, columns=["outcome", "class", "category"], dtype=object)
    return frame.assign(estimate=estimates, se=errors, lower=lower, upper=upper)
