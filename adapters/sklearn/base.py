"""What the estimators share: reading X, and fitting a model to it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeVar

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pgmpy.base import DAG
from pgmpy.parameter_estimator import DiscreteBayesianEstimator
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from pgm_hlc import (
    Gaussian,
    GlobalSearchEM,
    HLCModel,
    LatentTreeModel,
    LatentTreeSearch,
    Sample,
    TreeEM,
    log_likelihood,
)
from pgm_hlc.core.builder import find_states
from pgm_hlc.core.declarations import NOTHING_DECLARED, FamilyChoice, read_declarations
from pgm_hlc.core.entries import ORDERED
from pgm_hlc.core.pgmpy_io import read_fit
from pgm_hlc.core.provenance import read_fixed_nodes
from pgm_hlc.data.dtypes import standard_frame, unmask
from pgm_hlc.data.frames import check_frame
from pgm_hlc.data.sample import LocalData, as_sample
from pgm_hlc.data.weights import WeightType, names_a_column
from pgm_hlc.families.family import Family
from pgm_hlc.model.inheritance import inherit_scales, recall_ordinal_columns
from pgm_hlc.support.alerts import SpecificationWarning, warn
from pgm_hlc.support.arguments import read_amount, read_count
from pgm_hlc.support.arrays import Floats
from pgm_hlc.support.wording import listing

from ..unseen import mask_rare_labels
from .columns import choose_families, unpack

TableLike = pd.DataFrame | Sample | ArrayLike
Result = TypeVar("Result")

_NO_VALUES = "(no values)"
_FEWEST_TO_HOLD_OUT = 100


class BaseLatentTree(BaseEstimator):  # type: ignore[misc]
    """A subclass's constructor sets these parameters."""

    n_components: int | None
    tree: DAG | Literal["learn"] | None
    families: FamilyChoice
    criterion: Literal["bic", "aic", "holdout"]
    time_limit: float | None
    pseudo_count: float
    handle_unknown: Literal["ignore", "error"]
    effort: float
    random_state: int | np.random.RandomState | None
    n_jobs: int | None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags

    def _fit_model(self, X: TableLike, sample_weight: ArrayLike | None, weight_type: WeightType = None) -> Sample:
        """Set `model_` and the results of its fit. Returns the rows as the model saw them."""
        self._check_parameters()
        if isinstance(X, pd.DataFrame) and names_a_column(X, sample_weight):  # That column is then no item.
            X = Sample(X, sample_weight, weight_type)
            sample_weight = None
        data = self._read_table(X, reset=True)
        seed = self._draw_seed()
        weights, weight_type = read_weights(X, data, sample_weight, weight_type)
        columns = data.columns
        empty = standard_frame(data if weights is None else data.loc[weights > 0]).isna().all().to_numpy()
        if empty.all():
            raise ValueError("X holds only gaps, so there is nothing to fit.")
        answered = _with_design(as_sample(data.loc[:, ~empty], weights, weight_type), X)
        model = self._make_model(answered, columns[empty].tolist(), seed)
        # A given tree keeps the leaf of an empty column. With one state, it has no parameters and adds nothing.
        data = data.copy(deep=False)
        for name in columns[empty]:
            data[name] = _NO_VALUES
        sample = _with_design(as_sample(data, weights, weight_type), X)
        if model.fit_record and self._criterion_for(sample) == "holdout":
            # More EM would undo the early stop that curbs overfitting.
            results = log_likelihood(model, sample), model.fit_record.finished, 0
        else:
            start = {cpd.variable: cpd for cpd in model.cpds}
            model = _with_variance_prior(model, float(self.pseudo_count))
            results = self._fit_parameters(model, start, sample, seed)
        self.model_ = model
        self._columns = columns
        self._design_columns = X.frame.columns.difference(columns) if isinstance(X, Sample) else pd.Index([])
        self._schema = read_fit(model).schema
        self.log_likelihood_, self.converged_, self.n_iter_ = results
        self._empty = columns[empty].tolist()
        self._informative = [name for name in self._schema.columns if name not in self._empty]
        return sample

    def _check_parameters(self) -> None:
        if self.handle_unknown not in ("ignore", "error"):
            raise ValueError(f"handle_unknown must be 'ignore' or 'error', not {self.handle_unknown!r}.")
        read_amount("pseudo_count", self.pseudo_count)
        if self.tree is None or isinstance(self.tree, nx.DiGraph):
            for name in "criterion", "time_limit":
                if getattr(self, name) != getattr(type(self)(), name):
                    raise ValueError(f"{name} steers the search for a tree, so it needs tree='learn'.")
        elif not isinstance(self.tree, str) or self.tree != "learn":
            raise ValueError(f"tree must be None, 'learn' or a tree such as HLCModel(edges), not {self.tree!r}.")

    def _make_model(self, sample: Sample, empty: Sequence[Hashable], seed: int) -> LatentTreeModel:
        """Only a learned model may have tables."""
        n_states = None if self.n_components is None else read_count("n_components", self.n_components)
        choice = self.families
        if isinstance(choice, Mapping):
            choice = {name: family for name, family in choice.items() if name not in empty}
        if isinstance(self.tree, nx.DiGraph):
            given = LatentTreeModel.from_network(self.tree)
            if fixed := read_fixed_nodes(self.tree):
                warn(f"This fit estimates {listing(fixed)}, which the tree holds fixed.", SpecificationWarning)
            columns = [node for node in given if node not in given.latents and node not in empty]
            check_frame(sample.frame, columns)
            leaves = [name for name in columns if given.in_degree(name) and not given.out_degree(name)]
            settled = {*given.declarations.families, *(given.states if isinstance(given, HLCModel) else ())}
            known = {name: given.declarations.family_of(name) for name in leaves if name in settled}
            return _with_families(given, choose_families(sample, leaves, choice, known), n_states)
        families = choose_families(sample, sample.columns, choice, {})
        if self.tree is None:
            return _with_families(HLCModel.latent_class(sample.columns, n_states or 2), families)
        search = LatentTreeSearch(
            seed,
            self._criterion_for(sample),
            max_states=n_states,
            columns=sample.columns,
            effort=self.effort,
            time_limit=self.time_limit,
            n_jobs=self.n_jobs,
            show_progress=False,
            families=families,
        )
        return search.fit(sample).model_

    def _criterion_for(self, sample: Sample) -> Literal["bic", "aic", "holdout"]:
        n_rows = len(sample) if sample.weights is None or sample.weight_type == "sampling" else sample.weights.sum()
        return "bic" if self.criterion == "holdout" and n_rows < _FEWEST_TO_HOLD_OUT else self.criterion

    def _fit_parameters(
        self, model: LatentTreeModel, start: Mapping[Hashable, Any], sample: Sample, seed: int
    ) -> tuple[float, bool, int]:
        """Returns the log-likelihood, whether EM converged, and its number of iterations."""
        em = self._make_em(model, start, sample, seed)
        # A learned tree comes with the tables of a global search, which only the prior has yet to move.
        estimator = em if start else GlobalSearchEM(em, self.effort)
        model.fit(sample, estimator)
        return estimator.log_likelihood_, estimator.converged_, estimator.n_iter_

    def _make_em(self, model: LatentTreeModel, start: Mapping[Hashable, Any], sample: Sample, seed: int) -> TreeEM:
        declared = model.declarations
        latents = model.latents
        # Declared states pass the library's guard against sparse columns, for which `choose_families` stands in.
        columns = [node for node in model if node not in latents]
        categorical = [name for name in columns if name not in declared.families]
        return TreeEM(
            state_names=find_states(sample, columns, categorical, declared),
            m_step_estimator=DiscreteBayesianEstimator(prior_type="dirichlet", pseudo_counts=float(self.pseudo_count)),
            init_cpds=start,
            n_jobs=self.n_jobs,
            show_progress=False,
            seed=seed,
        )

    def _draw_seed(self) -> int:
        return int(check_random_state(self.random_state).randint(np.iinfo(np.int32).max))

    def _read_table(self, X: TableLike, reset: bool) -> pd.DataFrame:
        """A frame keeps its columns' types. After `fit`, the columns get the names that they had there."""
        if isinstance(X, Sample):
            declared = read_declarations(self.tree) if isinstance(self.tree, nx.DiGraph) else NOTHING_DECLARED
            kept = {*X.columns, *declared.given_among(X.frame.columns)}  # A stratum may also be the group.
            kept.update(() if reset else self._columns)  # The fit may have had the weights' column among its own.
            X = X.frame[[name for name in X.frame.columns if name in kept]]
        elif not reset and isinstance(X, pd.DataFrame) and len(self._design_columns):
            X = X.drop(columns=self._design_columns, errors="ignore")
        if not isinstance(X, pd.DataFrame):
            array = read_array(X, self)
            validate_data(self, X, reset=reset, skip_check_array=True)
            names = getattr(self, "feature_names_in_", None) if reset else self._columns
            frame = unpack(array) if issparse(array) else pd.DataFrame(array, copy=False)
            return frame if names is None else frame.set_axis(names, axis="columns")
        if not reset and X.columns.equals(self._columns):  # Validation would take longer than the prediction.
            return X
        validate_data(self, X, reset=reset, skip_check_array=True)
        return X if reset else X.set_axis(self._columns, axis="columns")

    def _evaluate(self, function: Callable[[LatentTreeModel, pd.DataFrame], Result], X: TableLike) -> Result:
        check_is_fitted(self)
        return self._apply(function, self._read_table(X, reset=False))

    def _counting_rows(
        self,
        function: Callable[[LatentTreeModel, LocalData], Result],
        X: TableLike,
        sample_weight: ArrayLike | None = None,
        weight_type: WeightType = None,
    ) -> Callable[[LatentTreeModel, pd.DataFrame], Result]:
        """Return `function` with the weights of `X`, on which the posteriors of a multilevel model depend."""

        def counting(model: LatentTreeModel, data: pd.DataFrame) -> Result:
            if model.declarations.nested_in is None:
                return function(model, data)
            weights, stated_type = read_weights(X, data, sample_weight, weight_type)
            return function(model, data if weights is None else as_sample(data, weights, stated_type))

        return counting

    def _apply(self, function: Callable[[LatentTreeModel, pd.DataFrame], Result], data: pd.DataFrame) -> Result:
        """Call `function` on the columns that the model reads."""
        if not len(self._informative) == len(self._schema.columns) == len(self._columns):
            given = self._schema.declarations.given_among(data.columns)
            data = data[[*self._informative, *given]].reindex(columns=[*self._schema.columns, *given])
        # Unseen labels are rare, so they are sought only once the model has refused one.
        try:
            return function(self.model_, data)
        except ValueError:
            if self.handle_unknown == "error":
                raise
        return function(self.model_, mask_rare_labels(self.model_, data, self._schema.states, only_by_chance=True))


def read_array(X: ArrayLike, estimator: BaseEstimator) -> Any:
    dtype = object if isinstance(X, list) else None  # numpy would turn the gaps in a list of text into "nan".
    return check_array(
        unmask(X), accept_sparse=["csc", "csr"], dtype=dtype, ensure_all_finite=False, estimator=estimator
    )


def read_weights(
    X: TableLike, data: pd.DataFrame, sample_weight: ArrayLike | None, weight_type: WeightType
) -> tuple[Floats | None, WeightType]:
    """By scikit-learn's convention weights are frequencies, unless their type is given."""
    if isinstance(X, Sample | pd.DataFrame):
        sample = as_sample(X, sample_weight, weight_type)
    elif names_a_column(data, sample_weight):
        raise ValueError("sample_weight can name a column only of a DataFrame. Give a weight for each row.")
    else:
        sample = as_sample(data, sample_weight, weight_type)
    return sample.weights, sample.weight_type or "frequency"


def _with_design(sample: Sample, original: TableLike) -> Sample:
    """Give a sample that was rebuilt from the same rows their strata, their clusters and the name of their weight."""
    if isinstance(original, Sample):
        sample.design = original.design
        sample.weight_column = original.weight_column
    return sample


def _with_families(
    model: LatentTreeModel, families: Mapping[Hashable, Family], n_states: int | None = None
) -> LatentTreeModel:
    """The same tree and declarations, but for the families, and with no tables."""
    by_column = {**dict.fromkeys(model.declarations.families), **families}
    return LatentTreeModel(_without_classes(model), model.latents, latent_card=n_states, families=by_column)


def _with_variance_prior(model: LatentTreeModel, n_rows: float) -> LatentTreeModel:
    """Return the model with that prior on each Gaussian column that has none. A changed model has no estimates."""
    declared = model.declarations
    families = {
        name: replace(family, prior_rows=n_rows)
        for name, family in declared.families.items()
        if isinstance(family, Gaussian) and n_rows and not family.prior_rows
    }
    return LatentTreeModel(model, families=families) if families else model


def _without_classes(model: LatentTreeModel) -> LatentTreeModel:
    """Return the model with numbers for its classes, in no chosen order. Scales and covariates keep their coding."""
    bare = LatentTreeModel(nx.DiGraph(LatentTreeModel(model)), model.latents, latent_card=model.latent_card)
    for latent in model.latents:
        bare.nodes[latent].pop(ORDERED, None)
    inherit_scales(bare, recall_ordinal_columns(model))
    return bare
