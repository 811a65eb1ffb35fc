"""A latent tree as a scikit-learn imputer."""

from __future__ import annotations

from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pgmpy.base import DAG
from scipy.sparse import issparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from pgm_hlc import LatentTreeModel, LeftOutWarning, Sample
from pgm_hlc.core.declarations import FamilyChoice
from pgm_hlc.core.pgmpy_io import read_fit
from pgm_hlc.data.columns import plain_index
from pgm_hlc.data.dtypes import has_value
from pgm_hlc.data.sample import LocalData, as_frame
from pgm_hlc.model.evidence import Evidence, read_fit_for
from pgm_hlc.model.imputation import ByColumn, best_guesses, fill
from pgm_hlc.support.alerts import warn
from pgm_hlc.support.wording import listing

from .base import BaseLatentTree, TableLike, read_array
from .regression import Features, Regression


class LatentTreeImputer(OneToOneFeatureMixin, TransformerMixin, BaseLatentTree):  # type: ignore[misc]
    """Fills the gaps in a table of labels and numbers, with the best guess for each column's kind.

    Parameters
    ----------
    n_components, tree, families, criterion, time_limit, pseudo_count, handle_unknown, effort, random_state, n_jobs
        As for `LatentTreeClustering`. By default a short search learns the tree that predicts best.
    means
        Whether every column whose labels are numbers gets its posterior mean, rather than one of its labels.
    regression
        Whether to correct the tree's guesses by a linear regression on the other columns, as far as that helps in
        cross-validation. Without it, they are those of `model_.impute`.

    Attributes
    ----------
    model_
        The fitted `LatentTreeModel`.
    regression_weights_
        A Series that says how far each column's guesses follow the regression, from 0 to 1.
    log_likelihood_, converged_, n_iter_
        As in `TreeEM`.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from pgm_hlc import datasets
    >>> X = datasets.load("election")[datasets.items("election")]
    >>> int(LatentTreeImputer(3, tree=None, effort=1, random_state=0).fit_transform(X).isna().sum().sum())
    0
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        tree: DAG | Literal["learn"] | None = "learn",
        families: FamilyChoice = None,
        means: bool = False,
        regression: bool = True,
        criterion: Literal["bic", "aic", "holdout"] = "holdout",
        time_limit: float | None = None,
        pseudo_count: float = 0.25,
        handle_unknown: Literal["ignore", "error"] = "ignore",
        effort: float = 0.01,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.tree = tree
        self.families = families
        self.means = means
        self.regression = regression
        self.criterion = criterion
        self.time_limit = time_limit
        self.pseudo_count = pseudo_count
        self.handle_unknown = handle_unknown
        self.effort = effort
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Fit the model to the answers that are there.

        Parameters
        ----------
        X
            A DataFrame, an array or a sparse matrix of shape (n_rows, n_columns), or a `Sample`.
        y
            Ignored.

        Returns
        -------
        LatentTreeImputer
            The imputer itself.
        """
        sample = self._fit_model(X, None)
        self._regression = None
        if self._empty:
            warn(f"There are no answers in {listing(self._empty)}, so the gaps there will stay.", LeftOutWarning)
        if self.regression and not self._schema.declarations.given_columns:
            features = Features(read_fit(self.model_), self._informative, self.means)
            weights = np.ones(len(sample)) if sample.weights is None else sample.weights
            self._regression = Regression.fit(features, sample.frame, weights, np.random.default_rng(self._draw_seed()))
        shares = 0.0 if self._regression is None else self._regression.weights
        self.regression_weights_ = pd.Series(shares, plain_index(*self._informative))
        return self

    def transform(self, X: TableLike) -> Any:
        """Fill the gaps. Every answer stays as it is, even a label that `fit` did not see.

        Parameters
        ----------
        X
            Rows with the columns that `fit` saw.

        Returns
        -------
        DataFrame, ndarray or sparse matrix
            A copy of `X`, of the same kind.
        """
        check_is_fitted(self)
        data = self._read_table(X, reset=False)
        guesses = {}
        found = self._apply(self._counting_rows(self._guess, X), data)
        for name in filter(found.__contains__, self._informative):
            places, values = found[name]
            is_gap = ~has_value(data[name])[places]
            if is_gap.any():
                guesses[name] = places[is_gap], values[is_gap]
        if issparse(X):
            return self._fill_sparse(read_array(X, self), guesses).asformat(X.format)
        filled = fill(data, self._schema, guesses)
        if isinstance(X, pd.DataFrame) and not X.columns.equals(self._columns):
            return filled.set_axis(self.get_feature_names_out(), axis="columns")
        return filled if isinstance(X, pd.DataFrame | Sample) else filled.infer_objects().to_numpy(copy=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _guess(self, model: LatentTreeModel, data: LocalData) -> ByColumn:
        fit = read_fit_for(model, data)
        if self._regression is None:
            return best_guesses(Evidence(fit, data), self.means)
        return self._regression.guess(as_frame(data))

    def _fill_sparse(self, matrix: Any, guesses: ByColumn) -> Any:
        """Only a stored NaN is a gap."""
        filled = matrix.tocsc(copy=True)
        filled.sum_duplicates()
        for place, name in enumerate(self._columns):
            if name in guesses:
                rows, values = guesses[name]
                start, end = filled.indptr[place : place + 2]
                numbers = values if values.dtype.kind == "f" else np.array(self._schema.states[name])[values]
                filled.data[start + np.searchsorted(filled.indices[start:end], rows)] = numbers
        return filled
