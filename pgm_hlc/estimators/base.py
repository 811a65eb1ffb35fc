"""What every estimator here does around its own search."""

from __future__ import annotations

import math
from typing import Any, ClassVar, Self

import numpy as np
from pgmpy.base import DAG
from pgmpy.parameter_estimator import DiscreteParameterEstimator
from sklearn.exceptions import ConvergenceWarning

from ..core.pgmpy_io import write_cpds
from ..core.record import FitRecord, installed_version
from ..core.sources import weight_unit
from ..data.parts import Data, as_dataset
from ..data.weights import Weights, WeightType
from ..optimize.climb import Estimate
from ..support.alerts import SpecificationWarning, warn
from ..support.arguments import Seed, read_seed, recordable
from ..support.progress import start_workers
from ..support.workers import Workers
from .collapse import best_of, default_search, search_properly
from .diagnostics import (
    BELOW_EQUAL_VARIANCES,
    warn_of_dropped_design,
    warn_of_separation,
    warn_of_spare_classes,
    warn_of_strayed_classes,
    warn_of_unreached_classes,
    warn_of_zero_variances,
)
from .estimation import Estimation, Settings, read_estimation
from .pairing import warn_of_unlike_classes


class TreeEstimator(DiscreteParameterEstimator):  # type: ignore[misc]
    """Reads its arguments, runs `_search`, and stores the results."""

    _tags: ClassVar[dict[str, Any]] = {"supports_latent_variables": True, "supports_weighted_data": True}

    seed: Seed
    n_jobs: int | None

    def fit(self, model: DAG, data: Data, sample_weight: Weights = None, *, weight_type: WeightType = None) -> Self:
        """Estimate every CPD of `model`, which is left as it is. `model.fit(data, estimator=...)` also adds them.

        Parameters
        ----------
        model
            A network in which every node has at most one parent.
        data
            A DataFrame, a `Sample` or distributed data. A column that looks like an identifier or a measurement is
            refused, unless its states are declared.
        sample_weight
            A column name, or a weight per row.
        weight_type
            "frequency" or "sampling". A fit with a prior needs it, and so does a multilevel model.

        Returns
        -------
        self
            The estimator, with the CPDs in `parameters_`.
        """
        if weight_type is not None:
            data = as_dataset(data, sample_weight, weight_type)
            sample_weight = None
        em = self._tree_em()
        seed = recordable(self._choose_seed(em))
        n_jobs = em.n_jobs if self.n_jobs is None else self.n_jobs
        with start_workers(n_jobs, em.show_progress, type(self).__name__) as workers:
            estimation = read_estimation(em, model, data, sample_weight, workers)
            warn_of_dropped_design(model, estimation.tally, estimation.dataset)
            rng = read_seed(seed)
            self._is_below_special_case = False
            estimate, from_first_start = self._search(estimation, rng, workers)
            n_searches, n_agreeing = self._agreement()
            if estimate.has_failed:  # A few starts that fail do not show that there is no maximum.
                search = default_search(estimation, workers)
                found, self._is_below_special_case = search_properly(search, estimation, rng)
                estimate = best_of(found)
                from_first_start = False
                n_searches = sum(not each.pooled for each in found)
                n_agreeing = search.count_agreeing(found)
            record = FitRecord(
                *estimation.tally,
                estimator=type(self).__name__,
                seed=seed if isinstance(seed, int) else None,
                finished=bool(estimate.converged),
                n_searches=n_searches,
                n_agreeing=n_agreeing,
                version=installed_version(),
                below_equal_variances=self._is_below_special_case,
            )
            fit = estimation.finish(estimate.theta, from_first_start, record, workers)
        self.parameters_ = write_cpds(fit, list(model))
        self.state_names_ = {node: list(fit.schema.states[node]) for node in model}
        unit = weight_unit(estimation.schema, estimation.tally)
        self.log_likelihood_ = -math.inf if estimation.has_impossible_rows else unit * estimate.log_likelihood
        self.objective_ = unit * estimate.objective
        self.history_ = unit * estimate.history
        if hasattr(self, "runs_"):
            self.runs_[["log_likelihood", "objective"]] *= unit
        self.n_iter_ = len(estimate.history)
        self.converged_ = estimate.converged
        self._is_fitted = True
        self._warn_of_search()
        if record.below_equal_variances:
            warn(BELOW_EQUAL_VARIANCES, SpecificationWarning)
        if estimate.converged:
            warn_of_spare_classes(estimation, fit)
            warn_of_unreached_classes(estimation, fit)
            warn_of_separation(estimation, fit)
            warn_of_zero_variances(fit)
            warn_of_strayed_classes(estimation, fit)
            warn_of_unlike_classes(fit)
        else:
            warn(f"EM reached max_iter={em.max_iter} before it converged. Raise max_iter.", ConvergenceWarning)
        return self

    def _warn_of_search(self) -> None:
        """Say if the search cannot vouch for its result."""

    def _choose_seed(self, em: Settings) -> Seed:
        return em.seed if self.seed is None else self.seed

    def _agreement(self) -> tuple[int | None, int | None]:
        """How many independent searches there were, and how many of them agreed."""
        return None, None

    def _tree_em(self) -> Settings:
        """Return the estimator whose arguments define the estimation."""
        raise NotImplementedError

    def _search(self, estimation: Estimation, rng: np.random.Generator, workers: Workers) -> tuple[Estimate, bool]:
        """Return the best run, and whether it began at the first start, which holds `init_cpds`."""
        raise NotImplementedError
