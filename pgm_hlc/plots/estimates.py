"""The numbers that the two kinds of profile plot draw, and their intervals."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import pandas as pd

from ..analysis.latents import choose_latent
from ..analysis.results import Results, working
from ..core.population import PopulationView
from ..support.arrays import Bools, Floats
from ..support.wording import shorten

MOST_CLASSES = 12
_CONFIDENCE = 0.95
_BOUNDARY = 1e-6


def choose_parent(population: PopulationView, latent: Hashable | None) -> int:
    node = choose_latent(population.schema, latent)
    if not population.tree.children[node]:
        raise ValueError(f"latent={population.names[node]!r} has no children, and so no profile. Choose another.")
    return node


def title_of(population: PopulationView, latent: int, subject: str = "Profiles") -> str:
    n_classes = population.tree.card[latent]
    omitted = f"\nThe first {MOST_CLASSES} of {n_classes:,} classes" if n_classes > MOST_CLASSES else ""
    unit = population.unit_in_words(latent)
    sizes = f", with shares{unit}" if unit else ""
    return f"{subject} of {shorten(population.names[latent])}{group_of(population)}{sizes}{omitted}"


def group_of(population: PopulationView) -> str:
    group = population.group
    return "" if group is None else f" for {shorten(population.fit.schema.declarations.group)} = {shorten(group)}"


def profiles_of(population: PopulationView, children: Sequence[int]) -> list[Floats]:
    """Return for each child its (..., class, state) probabilities or, in one column, its means."""
    profiles = []
    for child in children:
        moments = population.moments(child) if population.is_numeric(child) else None
        profiles.append(population.table(child) if moments is None else moments.means[..., None])
    return profiles


def find_intervals(
    results: Results,
    population: PopulationView,
    values_of: Callable[[PopulationView], Floats],
    children: Sequence[int],
    is_share: Bools,
) -> Floats:
    """Return the (2, class, value) 95% intervals of a view's (..., class, value) values, with NaN on the boundary.

    Each value is of one of the `children`. As in `standard_errors`, a positive mean's interval is on the log scale.
    """
    estimates = values_of(population)
    families = (results.schema.declarations.family_of(population.names[child]) for child in children)
    is_positive = [family.link("mean") == "log" for family in families]
    view_at = population.average(results.rows.observations, results.rows.weights)
    with working(-1, False, "", results):
        _, *ends = results.intervals(
            lambda thetas: values_of(view_at(thetas)).reshape(len(thetas), -1),
            _CONFIDENCE,
            np.tile(is_share, len(estimates)),
            np.tile(is_positive, len(estimates)),
        )
    is_bounded = is_share & (np.minimum(estimates, 1 - estimates) < _BOUNDARY)
    return np.where(is_bounded, np.nan, np.reshape(ends, (2, *estimates.shape)))


def look_up_intervals(
    population: PopulationView, children: Sequence[int], errors: pd.DataFrame, values: Floats
) -> Floats:
    """The same from a result of `standard_errors`, which has none for values that are pooled over groups or rows."""
    own = population.fit.parameters()
    if len(errors) != len(own) or not np.allclose(errors["estimate"], own["estimate"]):
        raise ValueError("errors belongs to another model. Pass the whole result of standard_errors(model, data).")
    own = own.assign(lower=errors["lower"].to_numpy(), upper=errors["upper"].to_numpy())
    if "kind" in own:
        own = own[own["kind"].isin(["probability", "mean"])]
    if "group" in own:
        shares = population.group_shares
        chosen = [population.fit.schema.groups.labels[group] for group in shares if len(shares) == 1]
        own = own[own["group"].isna() | own["group"].isin(chosen)]
    parts = []
    for child in children:
        rows = own[[node == population.names[child] for node in own["node"]]][["estimate", "lower", "upper"]].to_numpy()
        shape = 3, *population.table(child).shape
        parts.append(rows.T.reshape(shape) if len(rows) else np.full(shape, np.nan))
    found = np.concatenate(parts, axis=2)
    return np.where(np.isclose(found[0], values), found[1:], np.nan)
