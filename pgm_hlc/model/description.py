"""In words, what each latent is about and what sets each of its classes apart."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..core.population import PopulationView
from ..support.arrays import Floats
from ..support.wording import rounded, shorten, suggestion

_MOST_NAMED = 3
_MOST_CONSIDERED = 10
_WORDING_WIDTH = 80
_LEVELS = ("low", "middling", "high")  # the thirds of the range of the classes' means
# In standard deviations of the column
_NOTABLE = 0.1
_CLEAR = 0.4


class _Trait(NamedTuple):
    """How one class differs from the others in one column."""

    strength: float
    text: str


def describe(model: DAG, latent: Hashable | None) -> pd.DataFrame:
    population = PopulationView.of(model)
    latents = {population.names[node]: node for node in population.tree.latents.tolist()}
    if latent is not None:
        check_latent(model, latent)
        latents = {latent: latents[latent]}
    rows = [
        (name, state, share, about, traits)
        for name, node in latents.items()
        for about in [describe_topic(population, node)]
        for state, share, traits in zip(
            population.states(node), population.sizes[node], describe_classes(population, node), strict=True
        )
    ]
    table = pd.DataFrame(rows, columns=["latent", "class", "share", "about", "traits"], dtype=object)
    return table.set_index(["latent", "class"]).astype({"share": float})


def check_latent(model: DAG, latent: Hashable) -> None:
    if latent not in model.latents:
        raise ValueError(f"latent must name a latent, and {latent!r} does not.{suggestion(latent, model.latents)}")


def describe_topic(population: PopulationView, latent: int) -> str:
    return "; ".join(list_topics(population, latent, _WORDING_WIDTH))


def list_topics(population: PopulationView, latent: int, width: int) -> list[str]:
    """The wording of its most informative columns. A latent below it is named with its own best column."""
    topics = []
    for child in population.leading(latent, _MOST_NAMED):
        best = child
        while not population.tree.observed[best] and population.tree.children[best]:
            [best] = population.leading(best, 1)
        topic = shorten(population.wording(best), width)
        topics.append(topic if best == child else f"{shorten(population.names[child], 20)} ({topic})")
    return topics


def describe_classes(population: PopulationView, latent: int) -> list[str]:
    """For each class, the indicators in which it differs most from the other classes together."""
    sizes = population.margins[latent]
    others = (1 - np.eye(len(sizes))) * sizes
    others /= np.maximum(others.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    nodes = population.leading(latent, _MOST_CONSIDERED) if len(sizes) > 1 else []
    by_node = [(shorten(population.wording(n), _WORDING_WIDTH), _traits(population, n, sizes, others)) for n in nodes]
    texts = []
    for place in range(len(sizes)):
        ranked = sorted(((traits[place], name) for name, traits in by_node), key=lambda each: -each[0].strength)
        notable = [f"{name}: {trait.text}" for trait, name in ranked[:_MOST_NAMED] if trait.strength >= _NOTABLE]
        texts.append("; ".join(notable) or "nothing sets it apart")
    return texts


def _traits(population: PopulationView, node: int, sizes: Floats, others: Floats) -> list[_Trait]:
    """A mean where the answers are numbers. Where a scale's means differ little, a typical answer may say more."""
    has_means = population.is_numeric(node) or (
        population.has_numbers_as_answers(node) and population.tree.card[node] > 2
    )
    if not has_means or (moments := population.moments(node)) is None:
        return _answer_traits(population, node, others)
    means = moments.means
    deviation = moments.pooled(sizes)[1] or 1
    distances = (others * abs(means[:, None] - means)).sum(axis=1) / deviation
    levels = np.digitize(means, np.linspace(means.min(), means.max(), len(_LEVELS) + 1)[1:-1])
    # Beside one far class, the others all lie in one third, and yet some of them are on the other side of the rest.
    levels = np.where((levels - 1) * (means - others @ means) > 0, levels, 1)
    traits = [
        _Trait(distance, f"{_LEVELS[level]} (mean {rounded(mean, deviation)} against {rounded(other, deviation)})")
        for distance, level, mean, other in zip(distances, levels, means, others @ means, strict=True)
    ]
    if population.is_numeric(node):
        return traits
    by_answer = _answer_traits(population, node, others)
    return [own if own.strength >= _CLEAR else max(own, other) for own, other in zip(traits, by_answer, strict=True)]


def _answer_traits(population: PopulationView, node: int, others: Floats) -> list[_Trait]:
    table = population.table(node)
    states = population.states(node)
    traits = []
    for own, other in zip(table, others @ table, strict=True):
        best = int((own - other).argmax())
        text = f"more often {shorten(states[best])} ({own[best]:.0%} against {other[best]:.0%})"
        traits.append(_Trait(2 * (own[best] - other[best]), text))  # An answer's standard deviation is at most 1/2.
    return traits
