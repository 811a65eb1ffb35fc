"""Whether a fitted tree is at a maximum, and how far from it EM stopped."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..core.blocks import Joint
from ..core.fit import Fit
from ..core.pgmpy_io import read_fit
from ..core.provenance import read_record
from ..core.schema import Schema
from ..core.sources import plan_for_analysis
from ..data.columns import plain_index
from ..data.parts import Data, as_dataset
from ..data.sample import Sample, as_sample
from ..data.weights import Weights, WeightType
from ..engine.tree import NO_PARENT, SMALL_SAMPLE
from ..inference.information import Information
from ..inference.likelihood import Likelihood
from ..optimize.climb import climb, leave_saddles
from ..optimize.update import PRECISION, make_rule
from ..support.arrays import Floats
from ..support.progress import start_workers
from ..support.wording import listing
from ..support.workers import Workers
from .rates import estimated, growth, reached, slowest_direction, slowest_free_direction, vanishing
from .stationary import Kind, kind_of_stationary

_NEGLIGIBLE_GAIN = 10 * PRECISION
_STALLED_GAIN = 1e-4  # of one step
_STUCK_GAIN = 0.01  # a hundred times what the default stopping rule accepts

# Any slope left bends a ridge into a peak or a saddle, so curvature is read after polishing the fit.
_POLISH_PRECISION = 1e-7
_POLISH_PASSES = 2000
_POLISHED_ZERO = 1e-4  # of a row
# Moving the logits by d changes a curvature by about d. One that is this many times larger keeps its sign.
_CLEAR_CURVATURE = 10
_NOTABLE_SHARE = 0.1


@runtime_checkable
class KeepsInformation(Protocol):
    """What `convergence_report` uses of `analysis.Results`."""

    sample: Sample

    def information_for(self, model: DAG, workers: Workers) -> Information: ...


@dataclass(frozen=True, eq=False)
class ConvergenceReport:
    """The result of `convergence_report`. `str` gives the verdict in plain words.

    Attributes
    ----------
    kind
        "maximum", "saddle", "ridge" or "not_stationary".
    rate
        The factor by which a plain EM step shrinks the error in the slowest direction. With covariates or
        correlated measurements it is approximate, but on the right side of 1.
    remaining_gain
        The log-likelihood that further EM gains. It is infinite if a class then shrinks onto a few values.
    slowest
        Each table's share of the slowest direction, largest first.
    boundary
        The entries at 0, with their `growth` in a full EM step and whether they are wrongly `stuck`. An ordinal or
        dependent item's zeros have no `growth` of their own: `remaining_gain` shows if they should rise.
    """

    kind: Kind
    rate: float
    remaining_gain: float
    slowest: pd.Series[float]
    boundary: pd.DataFrame

    def __str__(self) -> str:
        tables = listing(self.slowest.index[self.slowest >= _NOTABLE_SHARE * self.slowest.max()], most=3)
        gain = f"{self.remaining_gain:,.3f}" if self.remaining_gain >= PRECISION else f"less than {PRECISION}"
        if self.kind == "maximum":
            rate = f" Plain EM's rate is {self.rate:.5g}, and it is slowest in the tables of {tables}."
            verdict = f"The fit is a local maximum, with {gain} of log-likelihood left to gain."
            return verdict + rate if self.rate > 0.01 else verdict
        if self.kind == "ridge":
            return "The fit lies on a ridge: other tables nearby fit as well. Use fewer classes or more columns."
        if self.kind == "saddle":
            return (
                f"The fit is a saddle, and stepping off it gains {gain} in log-likelihood. Refit without tol and atol."
            )
        if self.remaining_gain == math.inf:
            return (
                "The fit is not at a maximum of this data's likelihood: with further EM, a class shrinks onto a few "
                "values of a measurement. Refit with the default search."
            )
        stuck = self.boundary.loc[self.boundary["stuck"], "node"].unique()
        zeros = f" Entries of {listing(stuck)} are stuck at 0." if len(stuck) else ""
        return (
            f"The fit is not at a maximum of this data's likelihood: further EM gains {gain}.{zeros} "
            "That is expected of a fit to other data. Otherwise refit to convergence."
        )


def convergence_report(
    model: DAG,
    data: Data | KeepsInformation,
    sample_weight: Weights = None,
    *,
    weight_type: WeightType = None,
    n_jobs: int | None = -1,
    show_progress: bool = True,
) -> ConvergenceReport:
    """Classify a fitted tree as a "maximum", a "saddle", a "ridge" or "not_stationary" on this data's likelihood.

    The verdict is local: a higher maximum may exist elsewhere. The model is left as it is.

    Parameters
    ----------
    model
        A fitted tree-shaped network. Its fixed tables stay fixed, and its prior joins the likelihood.
    data, sample_weight, weight_type
        Those of the fit, as for `analysis.fit_statistics`. The data may also be distributed. Given
        `analysis.Results` whose Hessian is known, a clear maximum needs no second one: its `rate` is then that at the
        fit, and not at the point that further EM reaches.
    n_jobs, show_progress
        The number of threads, or -1 for one per core, and whether to show a progress bar.

    Returns
    -------
    ConvergenceReport
        The `kind` of point, EM's `rate` there, and the `remaining_gain`.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("values")
    >>> model = HLCModel.latent_class(list("ABCD"), 2).fit(data)
    >>> convergence_report(model, data).kind
    'maximum'
    """
    fit = read_fit(model)
    schema = fit.schema
    specification = fit.specification
    with start_workers(n_jobs, show_progress, "Convergence") as workers:
        at_fit = _read_information(model, fit, data, sample_weight, weight_type, workers)
        likelihood = at_fit.likelihood
        scale = min(likelihood.source.total_weight / SMALL_SAMPLE, 1)
        boundary = _list_zeros(schema, fit.tables, at_fit, scale)
        rule = make_rule(likelihood)._replace(max_passes=_POLISH_PASSES, precision=scale * PRECISION)
        start = specification.with_fixed(at_fit.chart.theta, fit.theta)
        [estimate] = climb(likelihood, rule._replace(precision=scale * _POLISH_PRECISION), start[None], workers)
        if estimate.objective == -math.inf:  # A variance collapsed, along which the likelihood has no bound.
            estimate = estimate._replace(objective=math.inf)
        is_settled = estimate.objective - at_fit.objective < scale * _NEGLIGIBLE_GAIN
        nearby = Information(likelihood, estimate.theta, workers, _POLISHED_ZERO) if is_settled else at_fit
        if is_settled and at_fit.has_matrix and _is_same_peak(at_fit, nearby):
            nearby = at_fit
        rate, shares = slowest_direction(nearby)

        kind = kind_of_stationary(rate)
        # Polishing may leave a saddle, which would then pass for a slope.
        is_stalled_on_saddle = kind == "saddle" and at_fit.step_gain < scale * _STALLED_GAIN
        if boundary["stuck"].any() or not (is_settled or is_stalled_on_saddle):
            kind = "not_stationary"
        elif kind == "saddle":
            estimate = leave_saddles(likelihood, rule, estimate, np.random.default_rng(0), workers)
        elif not np.array_equal(reached(nearby), estimated(nearby)):
            kind = "ridge"

    by_node = np.bincount(np.arange(len(shares)) % len(schema.nodes), shares, len(schema.nodes))
    slowest = pd.Series(by_node, plain_index(*map(_name_of, schema.nodes)).rename("node"), name="share")
    gain = float(max(estimate.objective - at_fit.objective, 0))
    return ConvergenceReport(kind, rate, gain, slowest.sort_values(ascending=False, kind="stable"), boundary)


def _read_information(
    model: DAG,
    fit: Fit,
    data: Data | KeepsInformation,
    sample_weight: Weights,
    weight_type: WeightType,
    workers: Workers,
) -> Information:
    if isinstance(data, KeepsInformation):
        if as_sample(data.sample, sample_weight, weight_type) is data.sample:
            return data.information_for(model, workers)
        data = data.sample
    dataset = as_dataset(data, sample_weight, weight_type)
    source = plan_for_analysis(dataset, fit.schema, fit.specification, read_record(model), workers)
    return Information(Likelihood(source), fit.theta, workers)


def _is_same_peak(at_fit: Information, polished: Information) -> bool:
    """Return whether the fit is so clear a maximum, and polishing moved it so little, that one Hessian serves both."""
    before = at_fit.chart
    after = polished.chart
    if len(before) != len(after) or not np.array_equal(before.boundary, after.boundary):
        return False
    is_inside = at_fit.interior & (before.tables > 0) & (after.tables > 0)
    moves = [np.log(after.tables[is_inside] / before.tables[is_inside])]
    for block in before.specification.terms:
        moves.append((after.theta - before.theta)[block.coefficients[~block.family.in_table(block.shape)]])
    distance = np.abs(np.concatenate(moves)).max(initial=0)
    rate, _ = slowest_free_direction(at_fit)
    return kind_of_stationary(rate + _CLEAR_CURVATURE * distance) == "maximum"


def _list_zeros(schema: Schema, tables: Floats, information: Information, scale: float) -> pd.DataFrame:
    tree = schema.specification.tree
    factors = growth(information)
    is_zero = vanishing(information)
    is_stuck = tree.totals(information.counts) * np.maximum(factors - 1, 0) ** 2 > scale * _STUCK_GAIN
    entries = np.arange(tree.n_entries)
    labels = []
    groups = schema.groups.labels
    for copy in np.flatnonzero(tree.owns_table).tolist():
        group, number = divmod(copy, len(schema.nodes))
        node = schema.nodes[number]
        own_group = groups[group] if number in schema.specification.varying else None
        above = [None] if tree.parent[number] == NO_PARENT else schema.states[schema.parents[node]]
        places = np.argwhere(is_zero[tree.table(entries, copy)])
        labels += [(_name_of(node), own_group, above[row], schema.states[node][column]) for row, column in places]
    zeros = pd.DataFrame(labels, columns=["node", "group", "parent_state", "state"], dtype=object)
    zeros = zeros if groups else zeros.drop(columns="group")
    return zeros.assign(probability=tables[is_zero], growth=factors[is_zero], stuck=is_stuck[is_zero])


def _name_of(node: Hashable) -> Hashable:
    return repr(node) if isinstance(node, Joint) else node
