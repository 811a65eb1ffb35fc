"""The slopes that were fitted together with a model, in the form that `CovariateEffects` shows."""

from collections.abc import Hashable
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from ..core.schema import Schema
from ..families.family import Units, Whitening
from .effects import INTERCEPT, Layout, Solution
from .results import ErrorMethod, Results
from .terms import Terms


def read_slopes(results: Results, method: ErrorMethod, node: Hashable) -> tuple[Layout, Solution]:
    """The coordinates are the node's intercepts at the covariates' centre, and its slopes on whitened covariates."""
    fit = results.fit
    schema = fit.schema
    design, states = schema.designs[node], list(schema.states[node])
    blocks = [each for each in fit.specification.terms if node in each.nodes]
    if not blocks:
        raise ValueError(f"{node!r} has only one state, so covariates have no effect on it.")
    n_covariates = len(design.names)
    block = replace(
        blocks[0], units=Units(whitening=Whitening(design.names, np.eye(n_covariates), np.zeros(n_covariates)))
    )
    parameters = block.family.parameters(block.shape, block.units)
    by_class = node in schema.declarations.direct_effects_by_class
    layout = _lay_out(schema, node, block.varies, by_class)

    scores = np.array(schema.declarations.family_of(node).scores_of(len(states)), dtype=np.float64)
    to_coefficients = np.zeros((len(states), len(layout.names), len(parameters)))
    for coordinate, parameter in enumerate(parameters):
        [state] = parameter.states
        logits = scores if state is None else np.eye(len(states))[state]  # An ordinal slope counts for each step.
        if parameter.kind == "intercept":
            setting = (parameter.group or 0) * block.shape[0] + (parameter.parent_state or 0)
            to_coefficients[:, layout.places[setting, 0], coordinate] = logits
        elif parameter.term is not None:
            slopes = design.whitening[:, design.names.index(parameter.term)]
            for places in layout.places[parameter.parent_state :: block.shape[0]] if by_class else layout.places:
                to_coefficients[:, places, coordinate] = np.outer(logits, [-design.centre @ slopes, *slopes])

    point = block.natural(fit.theta)
    unbounded = (block.natural(results.chart.along_boundary()) - point)[:, None]
    covariance = results.covariance(block.natural, method)
    return layout, Solution(
        point, covariance, results.rows.design_df, unbounded, np.zeros(len(point), bool), to_coefficients
    )


def _lay_out(schema: Schema, node: Hashable, varies: bool, by_class: bool) -> Layout:
    """An intercept for each setting, and then the slopes: once, or for each class of the parent."""
    terms, parent = Terms.of([schema.designs[node]]), schema.parents[node]
    levels = {schema.declarations.group: schema.groups.labels} if varies else {}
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
