"""What a model takes over from the fitted one that it was built from: the meaning of its classes and its scales."""

from collections.abc import Hashable
from typing import Any

from pgmpy.base import DAG

from ..core.entries import ORDERED
from ..core.pgmpy_io import Cpd, read_distributions, read_inherited, read_latent_cardinalities, read_states


def inherit(model: DAG, source: Any) -> dict[Hashable, Cpd]:
    """Return copies of the CPDs of `source` that the first fit of `model` will compare its own with."""
    if not isinstance(source, DAG):
        return {}
    cpds = read_inherited(source) | read_distributions(source)
    for latent, card in read_latent_cardinalities(model).items() if cpds else ():
        if latent in cpds and len(read_states(cpds[latent])[latent]) != card:
            model.nodes[latent].pop(ORDERED, None)
    return {node: cpd.copy() for node, cpd in cpds.items()}
