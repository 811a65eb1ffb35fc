"""A correction of a tree's guesses, by the ridge regression of each column on all the others.

A tree passes on what one branch says of another only through the few states of the latents between them. The
regression picks up the many weak links that this loses. Its inputs are the rows as the tree completes them.
"""

from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from pgm_hlc.core.fit import Fit
from pgm_hlc.model.evidence import Evidence
from pgm_hlc.model.imputation import ByColumn, are_numbers, read_gaps
from pgm_hlc.support.arrays import Bools, Floats, Ints, offsets

MOST_FEATURES = 2_000
_FEWEST_ROWS = 50
_MOST_ROWS = 10_000
_CELLS_PER_CHUNK = 1 << 21
_N_FOLDS = 4
_HIDDEN_SHARE = 0.15  # of the answers, on which the correction is tried
_RIDGES = (0.01, 0.1, 1.0)  # as shares of a column's variance
_PRIOR_CELLS = 100  # how many hidden cells it takes for a column's own weight to count as much as that of all columns


class Features:
    """Rows as numbers: one for a column whose guess is a mean, and else an indicator for each label."""

    def __init__(self, fit: Fit, columns: Sequence[Hashable], means: bool) -> None:
        self._fit = fit
        self.columns = columns
        states = fit.schema.states
        # (state, feature), for the columns that have labels
        self._codings: Mapping[Hashable, Floats | None] = {
            name: np.array(states[name], dtype=np.float64)[:, None] if means and are_numbers(states[name]) else None
            for name in columns
            if not fit.schema.column_of[name].is_numeric
        }
        self._is_mean = [name not in self._codings or self._codings[name] is not None for name in columns]
        self.sizes = np.where(self._is_mean, 1, [len(states[name]) for name in columns])
        self.blocks = [slice(*ends) for ends in pairwise(offsets(self.sizes).tolist())]

    def complete(self, data: pd.DataFrame) -> tuple[Floats, ByColumn]:
        """(row, feature) values with the posterior means in the gaps, and the gaps' posteriors."""
        evidence = Evidence(self._fit, data)
        schema = self._fit.schema
        gaps = read_gaps(evidence)
        codes = dict(zip(schema.columns, evidence.rows.codes, strict=True))
        values = np.empty((self.sizes.sum(), len(data)))
        for name, block in zip(self.columns, self.blocks, strict=True):
            places, posteriors = gaps.get(name, (np.empty(0, dtype=np.int64), np.empty((0, len(schema.states[name])))))
            if name not in self._codings:
                assert evidence.rows.numbers is not None
                values[block] = evidence.rows.numbers[schema.declarations.numeric.index(name)]
                values[block, places] = posteriors[:, 0]
            elif (coding := self._codings[name]) is not None:
                values[block] = coding[codes[name]].T
                values[block, places] = (posteriors @ coding).T
            else:
                values[block] = codes[name] == np.arange(posteriors.shape[1])[:, None]
                values[block, places] = posteriors.T
        return values.T, gaps

    def guess(self, column: int, values: Floats) -> Floats | Ints:
        """From the (gap, feature) values of one column."""
        if self._is_mean[column]:
            return values[:, 0]
        shares = values + np.finfo(float).tiny
        codec = self._fit.schema.column_of[self.columns[column]]
        return codec.best_guess(shares / shares.sum(axis=1, keepdims=True), False)

    def totals(self, by_feature: Floats) -> Floats:
        return np.add.reduceat(by_feature, offsets(self.sizes)[:-1])


class Regression(NamedTuple):
    features: Features
    centres: Floats  # (feature,)
    steps: Floats  # (feature, feature): takes a centred row to its correction
    limits: Floats  # (2, feature): the least and the greatest value that the fit saw
    weights: Floats  # (column,): how far its guesses move from the tree's to the regression's

    @classmethod
    def fit(cls, features: Features, data: pd.DataFrame, weights: Floats, rng: np.random.Generator) -> Self | None:
        """The ridge and the weights that best restore hidden answers, by cross-validation. None past the limits."""
        rows = rng.permutation(np.flatnonzero((weights > 0) & data[features.columns].notna().any(axis=1)))[:_MOST_ROWS]
        if len(rows) < _FEWEST_ROWS or features.sizes.sum() > MOST_FEATURES:
            return None
        data = data.iloc[rows]
        weights = weights[rows] / weights[rows].mean()
        is_hidden = data[features.columns].notna().to_numpy() & (
            rng.random((len(rows), len(features.columns))) < _HIDDEN_SHARE
        )
        values = features.complete(data)[0]
        guessed = features.complete(_hide(data, features.columns, is_hidden))[0]
        centres = np.average(values, axis=0, weights=weights)
        limits = np.array([values.min(0), values.max(0)])
        variances = features.totals(np.average((values - centres) ** 2, axis=0, weights=weights))
        scales = np.sqrt(np.where(variances > 0, variances, 1)).repeat(features.sizes)
        values = (values - centres) / scales
        guessed = (guessed - centres) / scales

        folds = [slice(fold, None, _N_FOLDS) for fold in range(_N_FOLDS)]
        moments = [(values[fold].T * weights[fold]) @ values[fold] for fold in folds]
        total = np.sum(moments, axis=0)
        sums = np.zeros((len(_RIDGES), 2, len(features.columns)))
        for fold, own in zip(folds, moments, strict=True):
            counted = (is_hidden[fold] * weights[fold, None]).repeat(features.sizes, axis=1)
            covariance = (total - own) / (len(rows) - weights[fold].sum())
            errors = values[fold] - guessed[fold]
            for found, ridge in zip(sums, _RIDGES, strict=True):
                moves = guessed[fold] @ _steps(covariance, ridge, features)
                found += [features.totals((counted * moves * each).sum(axis=0)) for each in (errors, moves)]
        shares = np.array([_shares(found[0], found[1], is_hidden.sum(axis=0)) for found in sums])
        best = int((shares * (2 * sums[:, 0] - shares * sums[:, 1])).sum(axis=1).argmax())  # the fall in squared error
        steps = _steps(total / len(rows), _RIDGES[best], features) * (shares[best].repeat(features.sizes) * scales)
        return cls(features, centres, steps / scales[:, None], limits, shares[best])

    def guess(self, data: pd.DataFrame) -> ByColumn:
        """The corrected guess for every gap."""
        features = self.features
        pieces = dict[Hashable, list[tuple[Ints, Floats | Ints]]]()
        size = _CELLS_PER_CHUNK // len(self.centres)
        for first in range(0, len(data), size):
            values, gaps = features.complete(data.iloc[first : first + size])
            corrected = np.clip(values + (values - self.centres) @ self.steps, *self.limits)
            for column, (name, block) in enumerate(zip(features.columns, features.blocks, strict=True)):
                if name in gaps:
                    places = gaps[name][0]
                    pieces.setdefault(name, []).append(
                        (first + places, features.guess(column, corrected[places, block]))
                    )
        joined = {name: map(np.concatenate, zip(*found, strict=True)) for name, found in pieces.items()}
        return {name: (places, guesses) for name, (places, guesses) in joined.items()}


def _hide(data: pd.DataFrame, columns: Sequence[Hashable], is_hidden: Bools) -> pd.DataFrame:
    hidden = data.copy(deep=False)
    for name, own in zip(columns, is_hidden.T, strict=True):
        hidden[name] = data[name].mask(own)
    return hidden


def _steps(covariance: Floats, ridge: float, features: Features) -> Floats:
    """Takes a row to each column's regression on the others, less its own value. One inverse gives them all."""
    precision = np.linalg.inv(covariance + ridge * np.eye(len(covariance)))
    return np.hstack([-np.linalg.solve(precision[block, block], precision[block]).T for block in features.blocks])


def _shares(agreement: Floats, squares: Floats, n_cells: Ints) -> Floats:
    """Each column's least-squares weight, shrunk towards that of all columns."""
    total = squares.sum() + np.finfo(float).tiny
    prior = _PRIOR_CELLS * total / max(n_cells.sum(), 1)
    return np.asarray(np.clip((agreement + prior * agreement.sum() / total) / (squares + prior), 0, 1))
