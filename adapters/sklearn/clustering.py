"""A latent class or latent tree model as a scikit-learn mixture."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Literal, Self

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pgmpy.base import DAG
from sklearn.base import DensityMixin, TransformerMixin
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.validation import check_is_fitted

from pgm_hlc import LatentTreeModel, analysis, row_log_likelihood
from pgm_hlc.analysis import Results
from pgm_hlc.core.declarations import FamilyChoice
from pgm_hlc.data.dtypes import standard_frame
from pgm_hlc.data.weights import WeightType
from pgm_hlc.support.arguments import read_count
from pgm_hlc.support.arrays import Floats, Ints
from pgm_hlc.support.wording import listing

from .base import BaseLatentTree, TableLike, read_weights


class LatentTreeClustering(TransformerMixin, DensityMixin, BaseLatentTree):  # type: ignore[misc]
    """A density estimator for columns of labels and numbers, with the methods of `GaussianMixture`.

    NaN or None is a gap. A column that looks like an identifier or free text is refused.

    Parameters
    ----------
    n_components
        With no `tree`, the number of classes, by default 2. With a given tree, the number of states of every latent,
        by default the tree's own. With a learned tree, the most states that a latent may have.
    tree
        None for one latent over all columns, "learn" to learn a tree, or a tree whose observed nodes are
        columns. Its CPDs are ignored. The columns of an array are named 0, 1, ...
    families
        As in `LatentTreeModel`. A column that it leaves out is Gaussian if it is continuous, and else categorical.
    criterion, time_limit
        For a learned tree, as in `LatentTreeSearch`.
    latent
        The latent that `predict`, `predict_proba` and `sample` refer to. By default the root.
    pseudo_count
        Added to the expected count of every table entry, so that no held-out row is all but impossible. It is also
        the `prior_rows` of each `Gaussian` column, so that no class shrinks onto tied values.
    handle_unknown
        What a label that `fit` did not see is later: a gap for "ignore", or an "error". Only a label rare enough for
        `fit` to have missed it by chance is a gap, so another coding or spelling always raises.
    effort
        Scales the work of the search, as in `GlobalSearchEM`.
    random_state
        Seeds the search and `sample`.
    n_jobs
        The number of threads, or -1 for one per core. It does not change the result.

    Attributes
    ----------
    model_
        The fitted `LatentTreeModel`, which is an `HLCModel` if it is one table for each node.
    latent_
        The name of the chosen latent.
    weights_
        The shares of its classes.
    log_likelihood_, converged_, n_iter_
        As in `TreeEM`.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from pgm_hlc import datasets
    >>> LatentTreeClustering(2, random_state=0).fit(datasets.load("values")).weights_.round(1).tolist()
    [0.7, 0.3]
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        tree: DAG | Literal["learn"] | None = None,
        families: FamilyChoice = None,
        criterion: Literal["bic", "aic", "holdout"] = "bic",
        time_limit: float | None = None,
        latent: Hashable | None = None,
        pseudo_count: float = 0.25,
        handle_unknown: Literal["ignore", "error"] = "ignore",
        effort: float = 1.0,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.tree = tree
        self.families = families
        self.criterion = criterion
        self.time_limit = time_limit
        self.latent = latent
        self.pseudo_count = pseudo_count
        self.handle_unknown = handle_unknown
        self.effort = effort
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self, X: TableLike, y: object = None, sample_weight: ArrayLike | None = None, *, weight_type: WeightType = None
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X
            A DataFrame, an array or a sparse matrix of shape (n_rows, n_columns), or a `Sample`.
        y
            Ignored.
        sample_weight
            A weight per row, which counts as that many copies of it, or the name of such a column, which is no item.
        weight_type
            "sampling" makes them sampling weights instead, as in `Sample`.

        Returns
        -------
        LatentTreeClustering
            The estimator itself.
        """
        self._fit_model(X, sample_weight, weight_type)
        latents = self.model_.latents
        states = self.model_.states
        from_the_top: Iterator[Hashable] = nx.topological_sort(self.model_)
        root = next((node for node in from_the_top if node in latents), None)
        self.latent_ = root if self.latent is None else self.latent
        self.weights_ = analysis.class_sizes(self.model_, latent=self.latent_)["share"].to_numpy(copy=True)
        self._classes = [(node, state) for node in self.model_ if node in latents for state in states[node]]
        return self

    def fit_predict(
        self, X: TableLike, y: object = None, sample_weight: ArrayLike | None = None, *, weight_type: WeightType = None
    ) -> Ints:
        """Fit the model, and classify the same rows.

        Parameters
        ----------
        X, y, sample_weight, weight_type
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
            As from `predict`.
        """
        self.fit(X, y, sample_weight, weight_type=weight_type)
        return self._classify(X, sample_weight, weight_type)

    def fit_transform(
        self, X: TableLike, y: object = None, sample_weight: ArrayLike | None = None, *, weight_type: WeightType = None
    ) -> Floats:
        """Fit the model, and give the posteriors of the same rows.

        Parameters
        ----------
        X, y, sample_weight, weight_type
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_features_out)
            As from `transform`.
        """
        self.fit(X, y, sample_weight, weight_type=weight_type)
        return self._posteriors(X, sample_weight, weight_type)

    def predict(self, X: TableLike) -> Ints:
        """Each row's most probable class of the chosen latent.

        Parameters
        ----------
        X
            Rows with the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_rows,)
            The classes, with -1 for a row that has no answer.
        """
        return self._classify(X)

    def _classify(self, X: TableLike, sample_weight: ArrayLike | None = None, weight_type: WeightType = None) -> Ints:
        classify = self._counting_rows(LatentTreeModel.classify, X, sample_weight, weight_type)
        classes = self._evaluate(classify, X)[self.latent_]
        return classes.to_numpy(dtype=np.int64, na_value=-1, copy=True)

    def predict_proba(self, X: TableLike) -> Floats:
        """Each row's posterior for the chosen latent.

        Parameters
        ----------
        X
            Rows with the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            Probabilities that sum to 1 in each row.
        """
        posteriors = self._posteriors(X)
        first = [latent for latent, _ in self._classes].index(self.latent_)
        return np.ascontiguousarray(posteriors[:, first : first + len(self.weights_)])

    def transform(self, X: TableLike) -> Floats:
        """Each row's posteriors for all the latents, side by side.

        Parameters
        ----------
        X
            Rows with the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_rows, n_features_out)
            Probabilities, in the order of `get_feature_names_out`.
        """
        return self._posteriors(X)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """The names of the columns of `transform`.

        Parameters
        ----------
        input_features
            The names of the inputs, which are only checked.

        Returns
        -------
        ndarray of shape (n_features_out,)
            `<latent>_<class>` for each class of each latent.
        """
        check_is_fitted(self)
        if input_features is not None:
            names = np.asarray(input_features, dtype=object)
            if not np.array_equal(names, getattr(self, "feature_names_in_", names)):
                raise ValueError("input_features is not equal to feature_names_in_. Pass those, or None.")
            if len(names) != self.n_features_in_:
                raise ValueError(f"input_features should have length equal to {self.n_features_in_}, not {len(names)}.")
        return np.array([f"{latent}_{state}" for latent, state in self._classes], dtype=object)

    def score_samples(self, X: TableLike) -> Floats:
        """The log-likelihood of each row.

        Parameters
        ----------
        X
            Rows with the columns that `fit` saw.

        Returns
        -------
        ndarray of shape (n_rows,)
            Natural logs, with gaps summed out.
        """
        return np.array(self._evaluate(self._counting_rows(row_log_likelihood, X), X), dtype=np.float64)

    def score(
        self, X: TableLike, y: object = None, sample_weight: ArrayLike | None = None, *, weight_type: WeightType = None
    ) -> float:
        """The mean log-likelihood of the rows. As in `fit`, one with no answer, group or covariate is left out.

        Parameters
        ----------
        X, y, sample_weight, weight_type
            As for `fit`.

        Returns
        -------
        float
            The weighted mean. Higher is better.
        """
        score_rows = self._counting_rows(row_log_likelihood, X, sample_weight, weight_type)

        def mean(model: LatentTreeModel, data: pd.DataFrame) -> float:
            scores = score_rows(model, data).to_numpy()
            weights, _ = read_weights(X, data, sample_weight, weight_type)
            is_answered = standard_frame(data.reindex(columns=self._informative)).notna().any(axis=1).to_numpy()
            counts = ~np.isnan(scores) * (1.0 if weights is None else weights)
            # A row with no answer still holds a share of its cluster's log-likelihood.
            total = counts[counts > 0] @ scores[counts > 0]
            n_answered = counts @ is_answered
            return float(total / n_answered) if n_answered else 0.0

        return self._evaluate(mean, X)

    def bic(self, X: TableLike, sample_weight: ArrayLike | None = None, *, weight_type: WeightType = None) -> float:
        """The Bayesian information criterion.

        Parameters
        ----------
        X, sample_weight, weight_type
            As for `fit`.

        Returns
        -------
        float
            −2 log-likelihood + parameters × ln N. Lower is better.
        """
        return self._criterion("bic", X, sample_weight, weight_type)

    def aic(self, X: TableLike, sample_weight: ArrayLike | None = None, *, weight_type: WeightType = None) -> float:
        """Akaike's information criterion.

        Parameters
        ----------
        X, sample_weight, weight_type
            As for `fit`.

        Returns
        -------
        float
            −2 log-likelihood + 2 × parameters. Lower is better.
        """
        return self._criterion("aic", X, sample_weight, weight_type)

    def sample(self, n_samples: int = 1) -> tuple[pd.DataFrame, Ints]:
        """Draw random rows from the model.

        Parameters
        ----------
        n_samples
            The number of rows.

        Returns
        -------
        X
            The rows, as a DataFrame. A column outside the tree holds gaps.
        y
            The class of the chosen latent in each row.
        """
        check_is_fitted(self)
        declared = self.model_.declarations
        if needed := [name for name in declared.given_columns if name != declared.group]:
            raise ValueError(f"The model is conditional on {listing(needed)}. Use model_.simulate(given=frame).")
        rows = self.model_.simulate(read_count("n_samples", n_samples), include_latents=True, seed=self._draw_seed())
        return rows[self._informative].reindex(columns=self._columns), rows[self.latent_].to_numpy(dtype=np.int64)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # It is no classifier, but scikit-learn's check of sparse input reads this tag of anything with `predict_proba`.
        tags.classifier_tags = ClassifierTags(multi_class=self.n_components not in (None, 2))
        return tags

    def _posteriors(
        self, X: TableLike, sample_weight: ArrayLike | None = None, weight_type: WeightType = None
    ) -> Floats:
        posteriors = self._counting_rows(LatentTreeModel.predict_probability, X, sample_weight, weight_type)
        return self._evaluate(posteriors, X).to_numpy(copy=True)

    def _criterion(self, name: str, X: TableLike, sample_weight: ArrayLike | None, weight_type: WeightType) -> float:
        def criterion(model: LatentTreeModel, data: pd.DataFrame) -> float:
            weights, kind = read_weights(X, data, sample_weight, weight_type)
            return Results(model, data, weights, weight_type=kind).criteria[name]

        return self._evaluate(criterion, X)
