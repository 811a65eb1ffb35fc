"""The numbers that the two kinds of profile plot draw, and their intervals."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..analysis.inputs import Inputs, choose_latent
from ..analysis.uncertainty import Uncertainty
from ..core.blocks import Joint
from ..engine.tree import FLOOR, NO_PARENT
from ..model.overview import Overview
from ..support.arrays import Bools, Floats
from ..support.progress import start_workers
from ..support.wording import shorten

MOST_CLASSES = 12
_CONFIDENCE = 0.95
_BOUNDARY = 1e-6


def choose_parent(overview: Overview, latent: Hashable | None) -> int:
    node = choose_latent(overview.schema, latent)
    if not overview.tree.children[node]:
        raise ValueError(f"latent={overview.names[node]!r} has no children, and so no profile. Choose another.")
    return node


def title_of(overview: Overview, latent: int, group: Any) -> str:
    n_classes = overview.tree.card[latent]
    omitted = f"\nThe first {MOST_CLASSES} of {n_classes:,} classes" if n_classes > MOST_CLASSES else ""
    return f"Profiles of {shorten(overview.names[latent])}{group_of(overview, group)}{omitted}"


def group_of(overview: Overview, group: Any) -> str:
    return "" if group is None else f" for {shorten(overview.fitted.schema.declarations.group)} = {shorten(group)}"


def profiles_at(overview: Overview, latent: int, children: Sequence[int], parameters: Floats) -> list[Floats]:
    """For each child, (model, class, state): its probabilities or, in one column, its mean, pooled over the groups."""
    fitted, population = overview.fitted, overview.population
    schema, tree = fitted.schema, fitted.schema.specification.tree
    theta, parameters = parameters, schema.specification.tables(parameters)
    if fitted.averages is not None:  # A table's average over the covariates moves with the table at their centre.
        parameters = tree.normalize(parameters * fitted.averages / np.maximum(fitted.tables, FLOOR))

    def shares(node: int) -> Floats:
        path = [node]
        while (parent := int(tree.parent[path[-1]])) != NO_PARENT:
            path.append(parent)
        found = np.ones((len(parameters), 1, 1))
        for each in reversed(path):
            found = found @ tree.table(parameters, each)
        return found.mT + FLOOR

    def profile(name: Hashable, group: int) -> Floats:
        if measure := population.measures[group].get(schema.number[name]):
            means = measure.family.moments(theta[:, measure.block.coefficients], measure.block.units.scales)[0]
            return means[..., [measure.place]]
        table, parent = tree.table(parameters, schema.copies_of(name)[group]), schema.parents[name]
        return tree.table(parameters, schema.copies_of(parent)[group]) @ table if isinstance(parent, Joint) else table

    copies = schema.copies_of(overview.names[latent])
    weights = {group: share * shares(copies[group]) for group, share in population.group_shares.items()}
    total = np.sum(list(weights.values()), axis=0)
    return [
        np.sum([weight / total * profile(overview.names[child], group) for group, weight in weights.items()], axis=0)
        for child in children
    ]


def find_intervals(
    inputs: Inputs, function: Callable[[Floats], Floats], columns: Sequence[Hashable], is_share: Bools
) -> Floats:
    """(2, class, value): the 95% intervals of a function from models to (model, class, value). NaN on the boundary.

    Each value is of one of the `columns`. As in `standard_errors`, a count's interval is on the log scale.
    """
    [estimates] = function(inputs.theta[None])
    is_count = [inputs.schema.declarations.family_of(name).link("mean") == "log" for name in columns]
    with start_workers(-1, False, "") as workers:
        _, *ends = Uncertainty(inputs, workers).intervals(
            lambda models: function(models).reshape(len(models), -1),
            _CONFIDENCE,
            np.tile(is_share, len(estimates)),
            np.tile(is_count, len(estimates)),
        )
    is_bounded = is_share & (np.minimum(estimates, 1 - estimates) < _BOUNDARY)
    return np.where(is_bounded, np.nan, np.reshape(ends, (2, *estimates.shape)))


def look_up_intervals(overview: Overview, children: Sequence[int], errors: pd.DataFrame, values: Floats) -> Floats:
    """The same from a result of `standard_errors`, which has none for values that are pooled over groups or rows."""
    fitted, n_groups = overview.fitted, len(overview.population.group_shares)
    own = fitted.parameters()
    if len(errors) != len(own) or not np.allclose(errors["estimate"], own["estimate"]):
        raise ValueError("errors belongs to another model. Pass the whole result of standard_errors(model, data).")
    own = own.assign(lower=errors["lower"].to_numpy(), upper=errors["upper"].to_numpy())
    if "kind" in own:
        own = own[own["kind"].isin(["probability", "mean"])]
    if "group" in own:
        chosen = [fitted.schema.context.groups[group] for group in overview.population.group_shares if n_groups == 1]
        own = own[own["group"].isna() | own["group"].isin(chosen)]
    parts = []
    for child in children:
        rows = own[[node == overview.names[child] for node in own["node"]]][["estimate", "lower", "upper"]].to_numpy()
        shape = 3, *overview.table(child).shape
        parts.append(rows.T.reshape(shape) if len(rows) else np.full(shape, np.nan))
    found = np.concatenate(parts, axis=2)
    return np.where(np.isclose(found[0], values), found[1:], np.nan)
