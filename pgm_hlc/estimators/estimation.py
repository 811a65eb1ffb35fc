"""A network, data and `TreeEM`'s arguments, as one job for the engine."""

import sys
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from pgmpy.base import DAG

from ..core.distributed import Data, as_dataset
from ..core.fit import Fitted, find_fitted
from ..core.pgmpy_io import read_cpd_table, read_cpds, read_parents, specify
from ..core.provenance import Provenance, Provenances
from ..core.record import FitRecord, Tally
from ..core.schema import Schema
from ..core.sources import FixedZeros, plan
from ..data.weights import Weights, unstated_type_error
from ..engine.source import Source
from ..engine.states import align_states, match_states, sort_states
from ..engine.tree import FLOOR, SMALL_SAMPLE
from ..families.specification import Specification
from ..optimize.likelihood import Likelihood
from ..optimize.surrogate import FirstOrder, Generalized
from ..optimize.update import Rule
from ..optimize.variants import SteeredData
from ..support.arguments import Seed, read_amount, read_count
from ..support.arrays import Bools, Floats
from ..support.wording import listing
from ..support.workers import Workers
from .given import (
    Cpds,
    read_fixed,
    read_init_cpds,
    split_init_cpds,
    states_in,
)
from .priors import read_priors
from .recall import recall_classes, recall_fit
from .schemas import read_schema

# A user's table is kept to the last bit unless it misses a sum of 1 by more than this.
_ROUNDING = 1e-14

# In whitened logits 2 / (mu + lambda) is 1. Far from a maximum that step can overshoot, so it is backtracked.
_OTHER_UPDATES = {"generalized": Generalized(), "first_order": Generalized(FirstOrder(1.0), share=1.0)}


class Settings(Protocol):
    """The arguments of a `TreeEM`, unchecked."""

    state_names: Any
    latent_card: Any
    m_step_estimator: Any
    max_iter: int
    atol: float | None
    tol: float | None
    accelerate: bool
    init_cpds: Any
    fixed: Any
    update: Any
    seed: Seed
    n_jobs: int | None
    show_progress: bool


@dataclass(frozen=True, eq=False)
class Estimation:
    schema: Schema
    specification: Specification
    provenances: Provenances  # of every node, as yet without the record
    statistics: Source
    data: Source  # as `climb` needs it
    tally: Tally
    rule: Rule
    given: Floats  # the user's tables, for the fixed nodes and those in the two masks
    initial: Bools  # per node: whether the first start takes its table
    meaningful: Bools  # per node: whether its table says what the states of a latent mean
    has_impossible_rows: bool

    def draw_starts(self, rng: np.random.Generator, n_starts: int) -> Floats:
        """Random tables, apart from the fixed ones and, in the first start, the initial ones."""
        tree = self.specification.tree
        starts = np.where(self.rule.free, tree.random_tables(rng, n_starts), self.given)
        starts[0] = np.where(tree.entries_of(self.initial), self.given, starts[0])
        return starts

    def order_states(self, tables: Floats, from_first_start: bool) -> Floats:
        """Put each latent's states in the order of the user's tables or, where there are none, largest first."""
        tree, is_open = self.specification.tree, np.zeros(len(self.specification.tree), dtype=bool)
        is_open[self.specification.exchangeable_latents] = True
        if from_first_start:  # the order stands, unless a random table had a say
            is_open &= tree.latents_in(~(self.initial & self.meaningful))
        matched = is_open & tree.latents_in(self.meaningful)
        tables = sort_states(tree, tables, np.flatnonzero(is_open & ~matched))
        tables = match_states(tree, tables, np.flatnonzero(matched), self.given, self.meaningful)
        return align_states(
            tree, tables, [pair for pair in self.schema.counterparts if is_open[tree.kin_of(pair[0])[0]]]
        )

    def with_equal_variances(self, columns: Sequence[Hashable]) -> Self:
        context = replace(self.schema.context, equal_variances=[*self.schema.context.equal_variances, *columns])
        schema = replace(self.schema, context=context)
        specification = specify(schema, self.provenances)
        return replace(
            self, schema=schema, specification=specification, data=Likelihood(specification, self.statistics).data
        )

    def fitted(self, tables: Floats, record: FitRecord, workers: Workers) -> Fitted:
        provenances = {node: each._replace(record=record) for node, each in self.provenances.items()}
        if not self.schema.context.designs:
            return Fitted(self.schema, tables, provenances)
        tree, averages = self.specification.tree, tables.copy()
        [counts] = self.statistics.expect(tables[None], workers).counts[:, : tree.n_probabilities]
        shares = tree.normalize(counts + FLOOR)
        for number in (number for node in self.schema.context.designs for number in self.schema.copies_of(node)):
            tree.table(averages, number)[:] = tree.table(shares, number)
        return Fitted(self.schema, tables, provenances, averages)


def read_estimation(em: Settings, network: DAG, data: Data, sample_weight: Weights, workers: Workers) -> Estimation:
    if not isinstance(network, DAG):
        raise NotImplementedError(f"TreeEM fits a DAG or a DiscreteBayesianNetwork, not {type(network).__name__}.")
    read_parents(network)  # Raises unless it is a forest.
    earlier_fit = find_fitted(network)
    own_cpds = read_cpds(network) if earlier_fit is None else earlier_fit.own_tables
    tables, distributions = split_init_cpds(em.init_cpds)
    init_cpds, fixed = read_init_cpds(tables, network), read_fixed(em.fixed, network)
    if absent := [node for node in fixed if node not in init_cpds and node not in own_cpds]:
        if earlier_fit is not None:
            _check_have_tables([node for node in absent if node in earlier_fit.schema.number], earlier_fit.schema)
        raise ValueError(f"fixed names {listing(absent)}, but neither init_cpds nor the model has a table to keep.")
    user_cpds = {node: own_cpds[node] for node in fixed if node not in init_cpds} | init_cpds
    dataset = as_dataset(data, sample_weight)
    earlier = states_in(own_cpds) if earlier_fit is None else {n: list(s) for n, s in earlier_fit.schema.states.items()}
    schema = read_schema(
        em.state_names, em.latent_card, network, dataset, states_in(user_cpds), states_in(init_cpds), earlier
    )
    _check_have_tables(user_cpds, schema)

    priors, held = read_priors(em.m_step_estimator, schema), set(fixed)
    provenances = {node: Provenance(node in held, priors.get(node)) for node in network}
    specification = specify(schema, provenances)
    tree, given = specification.tree, _read_given(schema, user_cpds, init_cpds)
    started = [*user_cpds]
    for fit, nodes in distributions.items():
        started += recall_fit(fit, schema, given, [node for node in nodes if node in network and node not in user_cpds])
    meaningful = _mask(schema, [*started, *recall_classes(network, schema, given, started)])
    initial = np.ones(len(tree), dtype=bool) if em.init_cpds == "uniform" else _mask(schema, started)

    is_zero = ~specification.free & (given == 0) & tree.entries_of(specification.fixed_nodes)
    zeros = FixedZeros(fixed, is_zero if tree.shares is None else is_zero[tree.entries_by_group[0]])
    statistics, tally, has_impossible_rows = plan(dataset, schema, zeros, workers)
    if tally.weighting == "unstated" and specification.prior.any():  # N decides how much the prior weighs
        raise unstated_type_error(tally.weight_column)
    likelihood = Likelihood(specification, statistics)
    rule = _read_rule(em, likelihood.rule, statistics.total_weight)
    source = _with_update(em.update, likelihood, rule)
    return Estimation(
        schema,
        specification,
        provenances,
        statistics,
        source,
        tally,
        rule,
        given,
        initial,
        meaningful,
        has_impossible_rows,
    )


def _check_have_tables(nodes: Iterable[Hashable], schema: Schema) -> None:
    if others := [node for node in nodes if not schema.has_own_table(node)]:
        raise ValueError(
            f"No table can be given or fixed for {listing(others)}: one table does not describe such a node."
        )


def _read_given(schema: Schema, user_cpds: Cpds, init_cpds: Cpds) -> Floats:
    """Uniform tables, apart from the user's and the constant ones."""
    specification = schema.specification
    tree = specification.tree
    given = np.where(tree.is_probability, tree.normalize(np.ones(tree.n_entries)), 0)
    if specification.constants is not None:
        given = np.where(specification.free, given, specification.constants)
    for node, cpd in user_cpds.items():
        origin = "init_cpds" if node in init_cpds else "the model"
        tree.table(given, schema.number[node])[:] = read_cpd_table(cpd, schema, origin)
    return np.where(abs(tree.normalize(given) - given) < _ROUNDING, given, tree.normalize(given))


def _read_rule(em: Settings, rule: Rule, total_weight: float) -> Rule:
    by_default = em.tol is None and em.atol is None
    return rule._replace(
        accelerate=bool(em.accelerate),
        max_passes=min(read_count("max_iter", em.max_iter, least=0), sys.maxsize),
        precision=rule.precision * min(total_weight / SMALL_SAMPLE, 1.0) if by_default else 0.0,
        tol=read_amount("tol", em.tol or 0),
        atol=read_amount("atol", em.atol or 0),
    )


def _with_update(update: Any, likelihood: Likelihood, rule: Rule) -> Source:
    if update not in (known := ["standard", *_OTHER_UPDATES]):
        raise ValueError(f"update must be one of {listing(known)}, not {update!r}.")
    if update == "standard":
        return likelihood.data
    if not likelihood.specification.has_only_free_tables:
        raise ValueError(f"update={update!r} steps in the logits of free tables, and this model has other parameters.")
    return SteeredData(likelihood.data, rule, _OTHER_UPDATES[update])


def _mask(schema: Schema, nodes: Sequence[Hashable] | Cpds) -> Bools:
    mask = np.zeros(len(schema.specification.tree), dtype=bool)
    mask[[n for node in nodes for tied in schema.declarations.tie_of(node) for n in schema.copies_of(tied)]] = True
    return mask
