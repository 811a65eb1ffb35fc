"""pgmpy's query interface, in time linear in the size of a tree.

Import this module only on demand: `pgmpy.inference` is slow to load.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pgmpy.base import DAG
from pgmpy.factors.discrete import DiscreteFactor
from pgmpy.utils.compat_fns import to_numpy

from ..core.pgmpy_io import check_nodes, read_states
from ..core.schema import Schema
from ..engine.rows import most_probable, with_ancestors
from ..engine.tree import NO_PARENT, Tree
from ..support.arrays import Floats
from ..support.wording import listing
from .evidence import Assignment, condition, no_evidence, read_evidence, read_tables

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", r"`pgmpy\.estimators\.StructureScore` is deprecated", FutureWarning)
    from pgmpy.inference import Inference

MAX_JOINT_STATES = 1 << 24


class TreeInference(Inference):  # type: ignore[misc]
    """Exact inference on a fitted network whose nodes have at most one parent.

    It reads the model's tables once. Queries change nothing, so threads may share it, and it serves as
    `predict(algo=TreeInference)`.

    Parameters
    ----------
    model
        A fitted pgmpy network.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("values")
    >>> model = HLCModel.latent_class(list("ABCD"), n_classes=2).fit(data)
    >>> posterior = TreeInference(model).query(["Class"], evidence={"A": 2, "B": 2, "C": 2, "D": 2})
    >>> posterior.values.round(2).tolist()
    [0.04, 0.96]
    """

    def __init__(self, model: DAG) -> None:
        # The base class would add only `check_model`, which takes quadratic time to repeat `read_tables`'s checks.
        self.model = model
        self.variables = model.nodes()
        self._schema, self._tables = read_tables(model)

    def query(
        self,
        variables: Iterable[Hashable],
        evidence: Assignment | None = None,
        virtual_evidence: Sequence[DiscreteFactor] | None = None,
        elimination_order: object = None,
        joint: bool = True,
        show_progress: bool = True,
    ) -> DiscreteFactor | dict[Hashable, DiscreteFactor]:
        """The posterior distribution of `variables`.

        Parameters
        ----------
        variables
            The nodes to ask about.
        evidence
            The known state of each of some other nodes.
        virtual_evidence
            Uncertain findings. Each is a factor over one node, and holds the likelihood of each of its states.
        elimination_order, show_progress
            Accepted as in pgmpy, and not needed.
        joint
            Whether to give their joint distribution, or each one's own.

        Returns
        -------
        DiscreteFactor or dict
            The joint posterior, or with `joint=False` a factor for each node.
        """
        schema = self._schema
        evidence = read_evidence(self._schema, evidence)
        asked = self._read_variables(variables, evidence)
        if not asked:
            raise ValueError("variables must name at least one node.")
        tables = self._condition(evidence, virtual_evidence or ())
        if joint:
            return self._factor(asked, _joint(schema, tables, asked))
        marginals = schema.tree.marginals(tables)
        return {node: self._factor([node], marginals[schema.number[node]]) for node in asked}

    def map_query(
        self,
        variables: Iterable[Hashable] | None = None,
        evidence: Assignment | None = None,
        virtual_evidence: Sequence[DiscreteFactor] | None = None,
        elimination_order: object = None,
        show_progress: bool = True,
    ) -> dict[Hashable, Any]:
        """The jointly most probable states of `variables`, with all other nodes summed out.

        Parameters
        ----------
        variables
            The nodes to ask about. The default is all that have no evidence.
        evidence
            The known state of each of some other nodes.
        virtual_evidence
            Uncertain findings. Each is a factor over one node, and holds the likelihood of each of its states.
        elimination_order, show_progress
            Accepted as in pgmpy, and not needed.

        Returns
        -------
        dict
            A state for each of those nodes.
        """
        schema = self._schema
        evidence = read_evidence(self._schema, evidence)
        asked = self._read_variables(() if variables is None else variables, evidence)
        asked = asked or [node for node in schema.nodes if node not in evidence]
        tables = self._condition(evidence, virtual_evidence or ())
        if {schema.parents[node] for node in asked} <= {None, *asked, *evidence}:
            states = _max_product(schema, tables, asked, evidence)
        else:  # A parent is summed out, which ties its children together.
            joint = _joint(schema, tables, asked)
            states = [int(state) for state in np.unravel_index(joint.argmax(), joint.shape)]
        return {node: schema.states[node][state] for node, state in zip(asked, states, strict=True)}

    def _read_variables(self, variables: Iterable[Hashable], evidence: Assignment) -> list[Hashable]:
        asked: list[Hashable] = [variables] if isinstance(variables, str) else list(dict.fromkeys(variables))
        check_nodes(self._schema.number, asked, "variables")
        if both := [node for node in asked if node in evidence]:
            raise ValueError(f"Both variables and evidence name {listing(both)}. Leave it out of one of them.")
        # The order of a set varies between processes, and seeded draws from the factor would vary with it.
        return sorted(asked, key=self._schema.number.__getitem__) if isinstance(variables, set) else asked

    def _condition(self, evidence: Assignment, virtual_evidence: Sequence[DiscreteFactor]) -> Floats:
        """The tables given all evidence. Each virtual finding is an extra leaf that was seen to be true."""
        schema = self._schema
        parents = dict(schema.parents)
        states = dict(schema.states)
        tables = [self._tables]
        findings: dict[Hashable, bool] = {}
        for number, factor in enumerate(virtual_evidence):
            node, likelihood = _read_finding(schema, factor)
            leaf = _VirtualLeaf(number)
            parents[leaf] = node
            states[leaf] = (True, False)
            findings[leaf] = True
            tables.append(np.column_stack([likelihood, 1 - likelihood]).ravel())
        extended = Schema.of_states(parents, states, schema.latents) if findings else schema
        return condition(extended, np.concatenate(tables), {**evidence, **findings})[: len(self._tables)]

    def _factor(self, nodes: list[Hashable], values: Floats) -> DiscreteFactor:
        return DiscreteFactor(nodes, values.shape, values, {node: list(self._schema.states[node]) for node in nodes})


@dataclass(frozen=True)
class _VirtualLeaf:
    """The name of an extra leaf, which equals no name of the user's."""

    number: int

    def __repr__(self) -> str:
        return f"virtual_evidence[{self.number}]"


def _read_finding(schema: Schema, factor: DiscreteFactor) -> tuple[Hashable, Floats]:
    """The node of a virtual finding, and the likelihood of each of its states, at most 1."""
    if not isinstance(factor, DiscreteFactor) or len(factor.variables) != 1:
        raise ValueError("Each item of virtual_evidence must be a TabularCPD or DiscreteFactor over a single node.")
    [(node, labels)] = read_states(factor).items()
    check_nodes(schema.number, [node], "virtual_evidence")
    states = schema.states[node]
    likelihood = np.asarray(to_numpy(factor.values), dtype=np.float64)
    if set(labels) == set(states):
        likelihood = likelihood[[labels.index(state) for state in states]]
    elif labels != list(range(len(states))):  # A factor without state names goes by position.
        raise ValueError(
            f"virtual_evidence gives {node!r} the states {listing(labels)}, but they are {listing(states)}."
        )
    if not (np.isfinite(likelihood).all() and likelihood.min() >= 0 and likelihood.any()):
        raise ValueError(f"virtual_evidence for {node!r} must be finite, not negative and not all 0.")
    return node, likelihood / likelihood.max()


def _max_product(schema: Schema, tables: Floats, asked: list[Hashable], evidence: Assignment) -> list[int]:
    """The most probable states of nodes whose joint posterior is the product of their own conditioned tables."""
    numbers = [schema.number[node] for node in asked]
    # The other nodes sum out to 1. Those with evidence keep their tables, which pin them to their states.
    summed_out = schema.observing({*asked, *evidence}).tree
    tables = np.where(summed_out.entries_of(summed_out.observed), tables, 1.0)
    schema, codes = no_evidence(schema, n_rows=1)
    return [int(state) for state in most_probable(schema.tree, tables, codes)[numbers, 0]]


def _joint(schema: Schema, tables: Floats, asked: list[Hashable]) -> Floats:
    """The joint distribution of `asked`, with an axis for each."""
    tree = schema.tree
    numbers = [schema.number[node] for node in asked]
    if math.prod(tree.card[numbers].tolist()) > MAX_JOINT_STATES:
        raise ValueError(
            f"The joint table of {listing(asked)} would have over {MAX_JOINT_STATES:,} entries. Ask for fewer "
            "variables, use query(joint=False), or ask map_query for their ancestors too."
        )
    order, joint = _eliminate(tree, tables, numbers)
    return joint.reshape(tree.card[order]).transpose([order.index(node) for node in numbers])


def _eliminate(tree: Tree, tables: Floats, kept: list[int]) -> tuple[list[int], Floats]:
    """Sum out all other nodes from the leaves up. Returns the order of the kept nodes, and their flat joint table."""
    # For each node: the kept nodes met so far at or below it, and P(their states | its state).
    gathered: dict[int, tuple[list[int], Floats]] = {node: ([node], np.eye(tree.card[node])) for node in kept}
    for node in with_ancestors(tree, kept)[::-1].tolist():
        nodes, below = gathered.pop(node)
        message = tree.table(tables, node) @ below
        parent = int(tree.parent[node])
        earlier_nodes, earlier = gathered.get(parent, ([], np.ones((len(message), 1))))
        gathered[parent] = earlier_nodes + nodes, (earlier[:, :, None] * message[:, None, :]).reshape(len(message), -1)
    return gathered[NO_PARENT]
