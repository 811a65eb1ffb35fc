"""The slopes that were fitted together with a model, in the form that `CovariateEffects` shows."""

from collections.abc import Hashable
from itertools import product

import numpy as np
import pandas as pd

from ..core.schema import Schema
from ..engine.tree import FLOOR
from ..families.slopes import Slopes
from ..support.arrays import Floats
from .effects import INTERCEPT, Layout, Solution
from .terms import Terms
from .uncertainty import Uncertainty


def read_slopes(uncertainty: Uncertainty, node: Hashable) -> tuple[Layout, Solution]:
    """The coordinates are the logarithms of the node's tables, and then each state's slopes on whitened covariates."""
    schema, specification = uncertainty.inputs.schema, uncertainty.inputs.specification
    number, design, n_states = schema.number[node], schema.context.designs[node], len(schema.states[node])
    [block] = [each for each in specification.terms if isinstance(each.family, Slopes) and node in each.nodes]
    family = block.family
    assert isinstance(family, Slopes)
    varies = specification.varies_by_group(number)
    sites = [site for own in block.sites.values() for site in own if site.node == number][: None if varies else 1]
    entries = np.vstack([site.table for site in sites])  # (setting, state)

    def coordinates(models: Floats) -> Floats:
        slopes = family.contrasts(n_states) @ models[:, sites[0].coefficients]
        return np.hstack([np.log(np.maximum(models[:, entries.ravel()], FLOOR)), slopes.reshape(len(models), -1)])

    layout, point = _lay_out(schema, node, varies, family.by_class), uncertainty.estimates(coordinates)
    of_logs, of_slopes = np.split(np.eye(len(point)), [entries.size])
    of_slopes = design.whitening @ of_slopes.reshape(-1, n_states, len(design.names), len(point))
    to_coefficients = np.empty((n_states, len(layout.names), len(point)))
    for setting, (logs, places) in enumerate(zip(np.split(of_logs, len(entries)), layout.places, strict=True)):
        own = of_slopes[setting % len(of_slopes)]
        to_coefficients[:, places[0]], to_coefficients[:, places[1:]] = logs - design.centre @ own, own
    on_boundary = np.pad(uncertainty.curvature.chart.boundary[entries.ravel()], (0, len(point) - entries.size))
    covariance, unbounded = uncertainty.covariance(coordinates), np.empty((len(point), 0))
    return layout, Solution(point, covariance, uncertainty.df, unbounded, on_boundary, to_coefficients)


def _lay_out(schema: Schema, node: Hashable, varies: bool, by_class: bool) -> Layout:
    """An intercept for each setting, and then the slopes: once, or for each class of the parent."""
    terms, parent = Terms.of([schema.context.designs[node]]), schema.parents[node]
    levels = {schema.declarations.group: schema.context.groups} if varies else {}
    levels |= {} if parent is None else {parent: schema.states[parent]}
    settings, width = list(product(*levels.values())), len(terms.names)
    names: list[Hashable] = [_label(INTERCEPT, dict(zip(levels, setting, strict=True))) for setting in settings]
    owners = [{parent: state} for state in schema.states[parent]] if by_class else [{}]
    names += [_label(name, owner) for owner in owners for name in terms.names]
    slopes = len(settings) + np.arange(len(owners) * width).reshape(-1, width)
    places = np.column_stack([np.arange(len(settings)), slopes[np.arange(len(settings)) % len(owners)]])
    tested: dict[Hashable, list[int]] = {term: slopes[:, own].ravel().tolist() for term, own in terms.places.items()}
    return Layout(terms, names, tested, pd.DataFrame(settings, columns=list(levels)), places)


def _label(name: str, setting: dict[Hashable, object]) -> str:
    where = ", ".join(f"{column}={value}" for column, value in setting.items())
    return f"{name} | {where}" if where else name
