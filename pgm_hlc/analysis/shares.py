"""The sizes of every latent's classes, overall and in each group, with their intervals."""

import numpy as np
import pandas as pd

from ..core.population import PopulationView
from ..inference.margins import Unit
from ..support.arrays import Floats
from .results import ErrorMethod, Results
from .wald import is_constant, share_interval


def tabulate_shares(results: Results, method: ErrorMethod | None, confidence: float) -> pd.DataFrame:
    """Return a row per `group`, `latent` and `class`, with intervals if there is a `method`.

    All groups together come first, as None. The intervals take the rows' groups and covariates as given, as the
    likelihood does. A multilevel model's shares are in the units of `class_sizes`.
    """
    population = PopulationView(results.fit)
    latents = population.tree.latents.tolist()
    groups = results.schema.groups.labels
    labels = [
        (group, population.names[latent], state)
        for group in [None, *groups]
        for latent in latents
        for state in population.states(latent)
    ]
    table = pd.DataFrame(labels, columns=["group", "latent", "class"], dtype=object)
    if not latents:
        return table.assign(estimate=np.empty(0))
    units = {latent: population.unit_of(latent) for latent in latents}
    views = {unit: PopulationView(results.fit, unit=unit) for unit in set(units.values())}

    def shares_in(views: dict[Unit, PopulationView]) -> Floats:
        pooled = np.concatenate([views[units[latent]].margin(latent) for latent in latents], axis=-1)
        if not groups:
            return pooled
        by_group = np.concatenate([views[units[latent]].margins_by_group(latent) for latent in latents], axis=-1)
        return np.concatenate([pooled, by_group.reshape(*pooled.shape[:-1], -1)], axis=-1)

    estimates = shares_in(views)
    if method is None:
        return table.assign(estimate=estimates)
    averages = {unit: view.average(results.rows.observations, results.rows.weights) for unit, view in views.items()}
    errors = results.errors(lambda thetas: shares_in({unit: at(thetas) for unit, at in averages.items()}), method)
    errors[is_constant(estimates, errors)] = np.nan
    lower, upper = share_interval(estimates, errors, confidence, results.rows.design_df)
    return table.assign(estimate=estimates, lower=lower, upper=upper)
