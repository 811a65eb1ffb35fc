"""A specification together with data: all that a refit, or an analysis of curvature, may know about either."""

from typing import NamedTuple, Self

import numpy as np

from ..engine import cost
from ..engine.observations import Observations
from ..engine.source import Expectation, Source
from ..families import steps
from ..families.specification import Specification
from ..inference.source import make_source
from ..support.arrays import Floats
from ..support.workers import Workers
from .update import Rule, make_rule

# Near a zero, a log-linear table and its projection disagree, so EM can promise a gain that no step delivers.
_PATIENCE = 30


class Likelihood(NamedTuple):
    specification: Specification
    statistics: Source  # gives the expected statistics

    @classmethod
    def of(cls, specification: Specification, rows: Observations, weights: Floats, workers: Workers) -> Self:
        """For distinct rows, sorted by group or cluster. `climb` may be given other weights for their `units`."""
        return cls(specification, make_source(specification, rows, weights, workers))

    @property
    def data(self) -> Source:
        """The data as `climb` needs it."""
        specification = self.specification
        return self.statistics if specification.has_only_free_tables else GuidedData(specification, self.statistics)

    @property
    def rule(self) -> Rule:
        """Accelerated EM that keeps the fixed tables and the prior."""
        rule = make_rule(self.specification.tree, self.specification.free, self.specification.prior)
        return rule if self.specification.has_only_free_tables else rule._replace(patience=_PATIENCE)


class GuidedData(Source):
    """The families' own M-steps, in the form that the update takes.

    It normalises counts, so a constrained table gets counts in proportion to its maximum. A quasi-Newton step can
    leave the family, where it could score above the family's maximum, so every trial is first projected back.
    """

    def __init__(self, specification: Specification, data: Source, whole: "GuidedData | None" = None) -> None:
        self.tree, self.total_weight, self.n_distinct_rows = data.tree, data.total_weight, data.n_distinct_rows
        self.cost, self.can_subsample = data.cost + cost.NUMPY_PER_PASS, data.can_subsample
        self._specification, self._data, self._whole = specification, data, whole
        self.has_collapsed = False  # in any trial so far, on a subsample too

    def make_valid(self, tables: Floats) -> Floats:
        return steps.project(self._specification, tables)

    def expect(self, tables: Floats, workers: Workers, weights: Floats | None = None) -> Expectation:
        statistics, log_likelihoods = self._data.expect(tables, workers, weights)
        step = steps.m_step(self._specification, tables, statistics)
        # A run on its way to a spike fails, so that the search keeps only proper maxima.
        if step.is_collapsed.any():
            log_likelihoods[step.is_collapsed.any(axis=1)] = -np.inf
            (self._whole or self).has_collapsed = True
        return Expectation(np.concatenate([step.targets, step.gradient, step.metric], axis=1), log_likelihoods)

    def reweigh(self, rng: np.random.Generator, n_models: int, share: float) -> Floats:
        return self._data.reweigh(rng, n_models, share)

    def subsample(self, rng: np.random.Generator, share: float, workers: Workers) -> Source:
        return GuidedData(self._specification, self._data.subsample(rng, share, workers), whole=self)
