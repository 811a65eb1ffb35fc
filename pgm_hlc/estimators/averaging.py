"""What a fit keeps of its rows' covariates and clusters, so that it can describe its population without them."""

from dataclasses import replace
from functools import partial

from ..core.fit import Fit
from ..data.parts import Dataset
from ..data.sample import Sample
from ..inference.margins import CovariatePatterns, Margins, Unit, as_shares, averaged_nodes, sum_margins


def with_margins(fit: Fit, data: Dataset, edges_only: bool = False) -> Fit:
    """Return the fit with its margins over the rows. Class sizes need only those of the edges."""
    specification = fit.schema.specification
    if not averaged_nodes(specification):
        return fit
    margins = as_shares(specification, data.collect(partial(_sum_part, fit, "rows", edges_only)))
    if specification.upper is None or not (specification.nodes_with_row_tables or specification.nodes_with_row_moments):
        return replace(fit, margins=margins)
    cluster_margins = as_shares(
        specification,
        data.collect(partial(_sum_part, fit, "clusters", edges_only or not specification.nodes_with_row_moments)),
    )
    return replace(fit, margins=margins, cluster_margins=cluster_margins)


def _sum_part(fit: Fit, unit: Unit, edges_only: bool, part: Sample) -> Margins:
    rows = part.rows(fit.schema.reader)
    if not len(rows):
        return {}
    patterns = CovariatePatterns.of(fit.distribution, rows.observations, rows.weights, unit)
    return sum_margins(fit.schema.specification, fit.theta, patterns, edges_only)
