"""What a model takes over from the fitted one that it was built from: the meaning of its classes and its scales."""

from collections.abc import Hashable
from typing import Any

from pgmpy.base import DAG

from ..core.declarations import read_declarations
from ..core.entries import ORDERED
from ..core.pgmpy_io import Cpd, read_distributions, read_inherited, read_latent_cardinalities, read_states


def inherit(model: DAG, source: Any) -> dict[Hashable, Cpd]:
    """Return copies of the CPDs of `source` that the first fit of `model` will compare its own with."""
    if not isinstance(source, DAG):
        return {}
    cpds = read_inherited(source) | read_distributions(source)
    if not cpds:
        return {}
    ordinal = [node for node, family in read_declarations(source).families.items() if family.is_ordered]
    has_meaning = False
    for latent, card in read_latent_cardinalities(model).items():
        classes = read_states(cpds[latent])[latent] if latent in cpds else []
        if len(classes) == card:
            has_meaning |= bool(model.nodes[latent].get(ORDERED)) or classes != list(range(card))
        elif classes:
            model.nodes[latent].pop(ORDERED, None)
    return {node: cpds[node].copy() for node in (cpds if has_meaning else ordinal) if node in cpds}
