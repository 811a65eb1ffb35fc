"""Putting the classes of latents over scales and numbers in the order of their answers."""

from collections.abc import Hashable

import numpy as np

from ..core.population import PopulationView
from ..engine.tree import NO_PARENT
from ..support.arrays import Floats, Ints
from .naming import Model, alike_latents, with_orders

# Below this correlation with its parent, a latent has no direction to share with it.
_LEAST_CORRELATION = 0.1


def order_classes(model: Model) -> Model:
    """Order every latent in which at least half of the indicators have an order. The others stay as they are."""
    population = PopulationView.of(model)
    tree = population.tree
    sizes = population.margins
    positions: dict[int, Floats] = {}
    for latent in reversed(tree.latents.tolist()):
        found = _find_positions(population, latent, positions)
        if found is not None:
            positions[latent] = found
    for latent in sorted(positions):
        parent = int(tree.parent[latent])
        if parent != NO_PARENT and parent in positions:
            correlation = (sizes[parent] * positions[parent]) @ population.table(latent) @ positions[latent]
            if correlation < -_LEAST_CORRELATION:
                positions[latent] = -positions[latent]
    orders: dict[Hashable, Ints] = {}
    for alike in alike_latents(population.fit.schema):
        first = population.schema.number[alike[0]]
        if first in positions:
            orders |= dict.fromkeys(alike, np.argsort(positions[first], kind="stable"))
    return with_orders(model, orders)


def _find_positions(population: PopulationView, latent: int, below: dict[int, Floats]) -> Floats | None:
    """Each class's standard score on the direction in which the classes' means differ most.

    A reverse-keyed item points against that direction, and so adds to it. It rises with the mean answer.
    """
    sizes = population.margins[latent]
    indicators = population.indicators(latent)
    profiles = []
    for child in indicators:
        if child in below:
            profiles.append(population.table(child) @ below[child])
        elif population.tree.observed[child] and (moments := population.moments(child)) is not None:
            mean, deviation = moments.pooled(sizes)
            profiles.append((moments.means - mean) / (deviation or 1))
    if not profiles or 2 * len(profiles) < len(indicators):
        return None
    means = np.column_stack(profiles)
    direction = np.linalg.svd(np.sqrt(sizes)[:, None] * means, full_matrices=False)[2][0]
    positions: Floats = means @ direction * (1 if direction.sum() >= 0 else -1)
    spread = float(np.sqrt(sizes @ positions**2))
    return positions / spread if spread else None
