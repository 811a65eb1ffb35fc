"""pgmpy's `m_step_estimator` as pseudo-counts."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from pgmpy.base import DAG
from pgmpy.parameter_estimator import DiscreteBayesianEstimator, DiscreteMLE

from ..core.pgmpy_io import check_nodes, read_cpds
from ..core.provenance import Prior
from ..core.schema import Schema
from ..support.arguments import read_amount
from ..support.arrays import Floats


def read_priors(m_step_estimator: Any, schema: Schema) -> dict[Hashable, Prior]:
    """Return the prior of each table that has one."""
    # A subclass may estimate in any way, and treating it as its parent would be silently wrong.
    if m_step_estimator is None or type(m_step_estimator) is DiscreteMLE:
        return {}
    if type(m_step_estimator) is not DiscreteBayesianEstimator:
        raise TypeError(
            f"m_step_estimator must be DiscreteMLE() or DiscreteBayesianEstimator(...), not {m_step_estimator!r}."
        )
    prior_type = str(m_step_estimator.prior_type).lower()
    if prior_type == "k2":
        return dict.fromkeys(schema.nodes, Prior(1.0))
    if prior_type not in ("bdeu", "dirichlet"):
        raise ValueError(f"prior_type must be 'BDeu', 'K2' or 'dirichlet', not {m_step_estimator.prior_type!r}.")
    argument = "equivalent_sample_size" if prior_type == "bdeu" else "pseudo_counts"
    given = getattr(m_step_estimator, argument)
    by_node = given if isinstance(given, Mapping) else dict.fromkeys(schema.nodes, given)
    check_nodes(schema.number, by_node, argument)
    if prior_type == "bdeu":
        priors = {node: Prior(read_amount(argument, value), is_total=True) for node, value in by_node.items()}
    else:
        named = {node: value for node, value in by_node.items() if value is not None and np.size(value)}
        priors = {node: Prior(_read_pseudo_counts(node, value, schema)) for node, value in named.items()}
    return {node: prior for node, prior in priors.items() if np.any(prior.amount)}


def as_m_step_estimator(priors: Mapping[Hashable, Prior], network: DAG) -> DiscreteBayesianEstimator | None:
    """Return the reverse of `read_priors`, for a refit of `network`."""
    if not priors:
        return None
    if all(prior.is_total for prior in priors.values()):
        sizes = {node: prior.amount for node, prior in priors.items()}
        return DiscreteBayesianEstimator(prior_type="BDeu", equivalent_sample_size=sizes)
    cpds = read_cpds(network)
    counts = {
        node: np.transpose(prior.amount) / (cpds[node].values.size if prior.is_total else 1)
        for node, prior in priors.items()
    }
    return DiscreteBayesianEstimator(prior_type="dirichlet", pseudo_counts=counts)


def _read_pseudo_counts(node: Hashable, value: Any, schema: Schema) -> float | Floats:
    number = schema.number[node]
    if np.ndim(value) and not schema.specification.has_table[number]:
        raise ValueError(f"pseudo_counts for {node!r} must be a number, since it has no table of its own.")
    shape = int(schema.tree.card[number]), int(schema.tree.parent_card[number])
    counts = np.asarray(value)
    if (
        counts.dtype.kind not in "iuf"
        or counts.shape not in ((), shape)
        or not (np.isfinite(counts) & (counts >= 0)).all()
    ):
        raise ValueError(
            f"pseudo_counts for {node!r} must be a number or a (state, parent state) array of shape {shape}, "
            "with no negative entry."
        )
    return counts.T.astype(np.float64) if counts.ndim else float(counts)
