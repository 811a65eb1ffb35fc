"""The likelihood around a fitted model, and whether standard errors can rest on it."""

from functools import cached_property

import numpy as np
from pgmpy.base import DAG

from ..core.fit import Fit
from ..core.pgmpy_io import read_fit
from ..data.sample import Table
from ..data.weights import Weights, WeightType
from ..inference.information import Information
from ..inference.likelihood import Likelihood
from ..support.alerts import warn
from ..support.arrays import Floats
from ..support.limits import MAX_DENSE_PARAMETERS, check_limit
from ..support.workers import Workers
from .inputs import Inputs, read_inputs

# The log-likelihood that one EM step may still gain. Twice this moves the estimates by a standard error.
_NEGLIGIBLE_GAIN = 0.25


class UncertaintyWarning(UserWarning):
    """Standard errors or p-values are withheld, or cannot be trusted."""


class Curvature:
    """The distinct rows of some inputs, and their information at the model's tables."""

    def __init__(self, inputs: Inputs, workers: Workers) -> None:
        self.inputs, tree = inputs, inputs.schema.tree
        examples, self.distinct_of_row = inputs.rows.observations.distinct(tree)
        self.rows, self.weights = inputs.rows.observations.take(examples), self.merge(inputs.rows.weights)
        likelihood = Likelihood.of(inputs.specification, self.rows, self.weights, workers)
        self.information = Information(likelihood, inputs.theta, workers)
        self.chart = self.information.chart

    def merge(self, values: Floats) -> Floats:
        """Sum a value per row into a value per distinct row."""
        return np.bincount(self.distinct_of_row, values).astype(np.float64)

    @cached_property
    def score_covariance(self) -> Floats:
        """How the total score varies from sample to sample, under the weights and the design."""
        rows = self.inputs.rows
        if (units := rows.units) is None or not rows.has_design:
            # Squared before merging: two equal rows are two draws, not one of twice the weight.
            return self.chart.score_product(self.rows, self.merge(rows.variance_weights))
        totals = self.chart.unit_scores(rows.observations, rows.weights, units.unit_of_row)
        deviations = units.deviations(np.pad(totals, ((0, units.n_units - len(totals)), (0, 0))))
        return deviations.T @ deviations

    def warn_unless_stationary(self) -> None:
        if (gain := self.information.step_gain) > _NEGLIGIBLE_GAIN:
            warn(
                f"The model is not at a maximum of this data's likelihood: one EM step gains about {gain:.2g}. The "
                "errors assume that it is. Pass the data and the weights of the fit, and fit to convergence.",
                UncertaintyWarning,
            )


def is_large(inputs: Inputs) -> bool:
    """Whether a matrix over all pairs of parameters is out of reach."""
    return inputs.specification.n_parameters > MAX_DENSE_PARAMETERS


def refuse_large(inputs: Inputs, remedy: str = "Use fewer states or columns.") -> None:
    reason = f"This result needs a matrix over all pairs of them. {remedy}"
    check_limit("The model", inputs.specification.n_parameters, "parameters", MAX_DENSE_PARAMETERS, reason)


def read_described(model: DAG, data: Table | None, sample_weight: Weights, weight_type: WeightType) -> Fit:
    """For results that follow from the model alone, and so describe `data` only if the model is a fit to it."""
    if data is None:
        if sample_weight is not None:
            raise ValueError("sample_weight needs data. To describe the model alone, leave out both.")
        return read_fit(model)
    inputs = read_inputs(model, data, sample_weight, weight_type, needs_n=False, needs_the_fit=False)
    if inputs.rows.weight_type is None:  # The fit is a maximum at any scale of the weights, and this is the mildest.
        inputs = inputs._replace(rows=inputs.rows.typed("sampling"))
    with Workers() as workers:
        if Curvature(inputs, workers).information.step_gain > _NEGLIGIBLE_GAIN:
            warn(
                "This result describes the model, which is not at a maximum of this data's likelihood. To describe "
                "these rows and weights, refit it to them. To describe the model as it is, leave out data.",
                UserWarning,
            )
    return inputs.fitted
