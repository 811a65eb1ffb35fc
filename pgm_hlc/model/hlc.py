"""The model that is one table for each node, and so a pgmpy network."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, Self

import networkx as nx
import pandas as pd
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

from ..core.fit import Fit
from ..core.pgmpy_io import (
    DEFAULT_LATENT_CARD,
    LATENT_CARD,
    check_nodes,
    read_cardinalities,
    read_network,
    read_parents,
    write_cpds,
    write_tables,
)
from ..core.provenance import Provenances
from ..core.schema import Schema
from ..data.sample import LocalData, as_frame
from ..families.drafts import drafts_of
from ..support.arguments import Seed, read_count, read_seed
from ..support.arrays import Floats
from . import prediction, simulation
from .evidence import Assignment, read_evidence
from .latent_tree import LatentTreeModel


class HLCModel(LatentTreeModel, DiscreteBayesianNetwork):  # type: ignore[misc]
    """A hierarchical latent class model: a tree whose internal nodes are latent, with one table for each node.

    It has the methods of both `LatentTreeModel` and pgmpy's `DiscreteBayesianNetwork`.

    Parameters
    ----------
    ebunch, latents, exposures, outcomes, roles, latent_card, tied, waves
        As in `LatentTreeModel`.
    families
        As in `LatentTreeModel`, but only "categorical" and "ordinal" columns have tables.
    dependent, joint, group, varying, covariates, direct_effects, direct_effects_by_class, nested_in, growth
        These make a model more than tables, so they may only be None, which removes them from another model.

    Examples
    --------
    >>> model = HLCModel([("H", "a"), ("H", "b"), ("H", "c")], latent_card=3)
    >>> model.latent_card
    {'H': 3}
    """

    @classmethod
    def from_tables(cls, schema: Schema, tables: Floats, provenances: Provenances | None = None) -> Self:
        """A fitted model from the engine's arrays."""
        graph: nx.DiGraph[Hashable] = nx.DiGraph()
        graph.add_nodes_from(schema.nodes)
        graph.add_edges_from((parent, node) for node, parent in schema.parents.items() if parent is not None)
        model = cls(graph, latents=schema.latents)
        model.add_cpds(*write_tables(schema, tables, schema.nodes, provenances))
        return model

    def get_random_cpds(
        self, n_states: int | Mapping[Any, int] | None = None, inplace: bool = False, seed: Seed = None
    ) -> list[TabularCPD] | None:
        """Draw random tables, as in pgmpy.

        Parameters
        ----------
        n_states
            The number of states of every node but the latents with a declared `latent_card`, or a dict with that of
            some. By default a node keeps the number that it has. If it has none, a latent gets 2 and a column 2 to 4.
        inplace
            Add the tables to the model.
        seed
            Seeds the draws.

        Returns
        -------
        list of TabularCPD or None
            A table per node, or None if `inplace`.
        """
        rng = read_seed(seed)
        latents = self.latents
        known = read_cardinalities(self)
        if isinstance(n_states, Mapping):
            check_nodes(self, n_states, "n_states")
            cards = known | dict(n_states)
        elif n_states is not None:
            cards = dict.fromkeys(self, n_states) | {node: card for node, card in self.nodes(data=LATENT_CARD) if card}
        else:
            cards = known
        cards = {
            node: cards.get(node, DEFAULT_LATENT_CARD if node in latents else int(rng.integers(2, 5))) for node in self
        }
        states = {node: range(read_count("n_states", card)) for node, card in cards.items()}
        schema = Schema.of_states(read_parents(self), states, latents, self.declarations)
        [theta] = drafts_of(schema.specification).random_thetas(rng, 1)
        cpds = write_cpds(Fit(schema, theta), list(self))
        if not inplace:
            return cpds
        self.add_cpds(*cpds)
        return None

    def predict(
        self,
        data: LocalData,
        algo: type | None = None,
        stochastic: bool = False,
        n_jobs: int = -1,
        seed: int | None = None,
        **kwargs: Any,
    ) -> pd.DataFrame:
        """Fill the gaps, and the nodes that have no column, with their jointly most probable states.

        Parameters
        ----------
        data
            A DataFrame or a `Sample`, with a column for some of the nodes.
        stochastic, seed
            Whether to draw the states from their posterior instead, and the seed of the draws.
        algo, n_jobs, **kwargs
            Given an inference class, or arguments for its queries, pgmpy answers row by row on `n_jobs` threads.

        Returns
        -------
        DataFrame
            The model's columns of `data` and then the other nodes, on the index of `data`.
        """
        if algo is None and not kwargs:
            return super().predict(data, stochastic=stochastic, seed=seed)
        data = as_frame(data)
        given = prediction.evidence_columns(read_network(self)[0], data)
        # pgmpy sorts its answer by index, which keeps the order only of numbered rows.
        numbered = data[given].reset_index(drop=True)
        predicted: pd.DataFrame = DiscreteBayesianNetwork.predict(
            self, numbered, algo, stochastic, n_jobs, seed, **kwargs
        )
        return predicted[list(dict.fromkeys([*given, *self]))].set_axis(data.index)

    def simulate(
        self,
        n_samples: int | None = None,
        do: Assignment | None = None,
        evidence: Assignment | None = None,
        virtual_evidence: list[TabularCPD] | None = None,
        virtual_intervention: list[TabularCPD] | None = None,
        missing_prob: TabularCPD | list[TabularCPD] | None = None,
        include_latents: bool = False,
        partial_samples: pd.DataFrame | None = None,
        seed: int | None = None,
        show_progress: bool = True,
        return_full: bool = False,
        *,
        given: LocalData | None = None,
    ) -> pd.DataFrame:
        """Draw rows from the model.

        Parameters
        ----------
        n_samples, include_latents, seed
            The number of rows, by default 10, whether the latents get columns, and the seed of the draws.
        evidence
            The states of some nodes. Draws given them are exact, however unlikely they are.
        do, virtual_evidence, virtual_intervention, missing_prob, partial_samples
            As in pgmpy. With any of these, pgmpy's sampler draws the rows, from numpy's global generator.
        show_progress, return_full
            For pgmpy's sampler.
        given
            In place of `n_samples`, a frame. A row is drawn for each of its rows, on its index.

        Returns
        -------
        DataFrame
            Categorical columns, in the model's order.
        """
        if not (do or virtual_evidence or virtual_intervention or missing_prob or partial_samples is not None):
            return super().simulate(
                n_samples, evidence=evidence, include_latents=include_latents, seed=seed, given=given
            )
        samples: pd.DataFrame = DiscreteBayesianNetwork.simulate(
            self,
            n_samples=simulation.count_rows(n_samples, given),
            do=do,
            evidence=read_evidence(read_network(self)[0], evidence),  # a copy, for pgmpy adds to it
            virtual_evidence=virtual_evidence,
            virtual_intervention=virtual_intervention,
            missing_prob=missing_prob,
            include_latents=include_latents,
            partial_samples=partial_samples,
            seed=seed,
            show_progress=show_progress,
            return_full=return_full,
        )
        simulation.restore_scales(self, samples, kept=() if partial_samples is None else list(partial_samples))
        added = sorted((name for name in samples if name not in self), key=str)
        samples = samples[[node for node in self if node in samples] + added]
        return samples if given is None else samples.set_axis(as_frame(given).index)
