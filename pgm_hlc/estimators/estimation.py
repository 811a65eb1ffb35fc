"""A network, data and `TreeEM`'s arguments, as one job for the engine."""

import sys
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any, Protocol

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..core.declarations import read_declarations
from ..core.entries import refuse_gap_codes
from ..core.fit import Fit, specify
from ..core.likeness import align_states
from ..core.pgmpy_io import (
    NodeDistribution,
    read_cpd_table,
    read_distributions,
    read_inherited,
    read_parents,
    read_states,
)
from ..core.provenance import FittedCPD, Provenance, Provenances
from ..core.record import FitRecord
from ..core.schema import Schema
from ..core.sources import FixedZeros, plan
from ..core.transfer import Cpds, transfer
from ..data.parts import Data, Dataset, as_dataset
from ..data.rows import RowCounts
from ..data.weights import Weights, unstated_type_error
from ..engine.tree import SMALL_SAMPLE
from ..families.drafts import drafts_of
from ..families.specification import Specification
from ..families.states import class_sizes, match_states, sort_states
from ..inference.likelihood import Likelihood
from ..optimize.surrogate import FirstOrder, Generalized
from ..optimize.update import Rule, make_rule
from ..optimize.variants import steered
from ..support.arguments import Seed, read_amount, read_count
from ..support.arrays import Bools, Floats
from ..support.wording import listing
from ..support.workers import Workers
from .averaging import with_margins
from .given import read_fixed, read_init_cpds
from .meanings import drop_unmatched_names, find_following_latents, recall_meanings, warn_of_lost_order
from .priors import read_priors
from .schemas import KnownCpds, learn_schema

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
    provenances: Provenances  # of every node, as yet without the record
    likelihood: Likelihood
    tally: RowCounts
    rule: Rule
    given: Floats  # a theta with the user's distributions, for the fixed nodes and those in the two masks
    initial: Bools  # for each node: whether the first start takes its distribution
    meaningful: Bools  # for each node: whether its distribution says what the classes of a latent mean
    known: Cpds  # those distributions
    following: Bools  # for each node: whether it takes the numbering of another wave or group, whatever it had
    has_impossible_rows: bool
    dataset: Dataset
    examples: pd.DataFrame | None  # some of the rows, if the model reads more of them than labels
    largest_cluster: int

    @property
    def specification(self) -> Specification:
        return self.likelihood.specification

    def draw_starts(self, rng: np.random.Generator, n_starts: int) -> Floats:
        """Random models, apart from what is fixed and, in the first, the initial distributions."""
        specification = self.specification
        starts = specification.with_fixed(drafts_of(specification).random_thetas(rng, n_starts), self.given)
        starts[0] = np.where(self.initial[specification.node_of_parameter], self.given, starts[0])
        return starts

    def finish(self, theta: Floats, from_first_start: bool, record: FitRecord, workers: Workers) -> Fit:
        """Return the fit, with its classes in the order of the user's distributions, or else largest first."""
        theta = self._order_states(theta, from_first_start).copy()
        for block in (block for block in self.specification.terms if not block.is_fixed):
            theta[block.coefficients] = block.family.above_floor(theta[block.coefficients], block.shape)
        provenances = {node: each._replace(record=record) for node, each in self.provenances.items()}
        return with_margins(Fit(self.schema, theta, provenances), self.dataset)

    def _order_states(self, theta: Floats, from_first_start: bool) -> Floats:
        specification = self.specification
        is_open = np.zeros(len(specification.tree), dtype=bool)
        is_open[specification.exchangeable_latents] = True
        if from_first_start:  # The order stands, unless a random distribution had a say.
            is_open &= specification.latents_in(~(self.initial & self.meaningful))
        is_matched = is_open & specification.latents_in(self.meaningful)
        is_sorted = is_open & ~is_matched

        marginals = with_margins(Fit(self.schema, theta), self.dataset, edges_only=True).sizes_by_group
        shares = self.schema.groups.shares
        sizes = {n: class_sizes(specification, marginals, n, shares) for n in np.flatnonzero(is_sorted).tolist()}
        theta = sort_states(specification, theta, sizes)
        theta = match_states(specification, theta, np.flatnonzero(is_matched), self.given, self.meaningful)
        is_unnamed = (is_sorted | (is_open & self.following))[specification.first_tied]
        forwards = (pair for pair in self.schema.counterparts if is_unnamed[pair[0]])
        return align_states(self.schema, theta, [*self._steps_back(is_unnamed), *forwards])

    def _steps_back(self, is_unnamed: Bools) -> Iterator[tuple[int, int]]:
        """Yield each wave that comes before the first named one with as many classes, and the wave after it."""
        numbers = [self.schema.number[wave] for wave in self.schema.declarations.waves]
        for _, run in groupby(numbers, self.specification.tree.card.__getitem__):
            waves = list(run)
            first_named = next((place for place, wave in enumerate(waves) if not is_unnamed[wave]), 0)
            yield from reversed(list(pairwise(waves[: first_named + 1])))

    def earlier_profiles(self, latent: Hashable) -> tuple[Floats, Bools]:
        """Return a theta that says what a latent's classes meant, and the nodes that do so in it."""
        if not self.schema.declarations.tied:
            return self.given, self.meaningful
        # `given` has the mean of tied nodes, in which two latents' opposite meanings would cancel.
        below = {node: cpd for node, cpd in self.known.items() if cpd.variables[1:] == [latent]}
        start, found, _ = transfer(below, self.schema, self.examples, as_profiles=below)
        return start.theta, _mask(self.schema, found)


def read_estimation(em: Settings, network: DAG, data: Data, sample_weight: Weights, workers: Workers) -> Estimation:
    if not isinstance(network, DAG):
        raise NotImplementedError(f"TreeEM fits a DAG or a DiscreteBayesianNetwork, not {type(network).__name__}.")
    read_parents(network)  # Raises unless it is a forest.
    own_cpds = read_distributions(network)
    init_cpds = read_init_cpds(em.init_cpds, network)
    fixed = read_fixed(em.fixed, network)
    if absent := [node for node in fixed if node not in init_cpds and node not in own_cpds]:
        raise ValueError(f"fixed names {listing(absent)}, but neither init_cpds nor the model has a table to keep.")
    tie_of = read_declarations(network).tie_of
    held_by_ties = {tied for node in fixed for tied in tie_of(node)}.difference(fixed)
    starts = {node: cpd for node, cpd in init_cpds.items() if node not in held_by_ties}
    user_cpds = {node: own_cpds[node] for node in fixed if node not in init_cpds} | starts

    refuse_gap_codes(network, data)
    dataset = as_dataset(data, sample_weight)
    cpds = KnownCpds(init_cpds, user_cpds, own_cpds, read_inherited(network), fixed)
    schema, frame, largest_cluster = learn_schema(
        em.state_names, em.latent_card, network, dataset, cpds, em.m_step_estimator
    )
    _check_tables(user_cpds, init_cpds, schema)
    stated = em.state_names or ()
    known = recall_meanings(network, cpds, schema, stated) | user_cpds
    start, found, changed = transfer(known, schema, frame, kept=fixed, as_profiles=known.keys() - user_cpds.keys())
    _check_start(user_cpds, fixed, found, changed, schema)
    schema = start.schema

    priors = read_priors(em.m_step_estimator, schema)
    held = set(fixed)
    borrowed = {node for node in held if getattr(user_cpds[node], "provenance", Provenance()).is_estimate}
    provenances = {node: Provenance(node in held, priors.get(node), is_borrowed=node in borrowed) for node in network}
    specification = specify(schema, provenances)
    warn_of_lost_order(network, schema, cpds, found)
    schema = drop_unmatched_names(schema, specification, cpds, found, stated)
    zeros = _find_zeros(start, fixed, specification)
    source, tally, has_impossible_rows = plan(dataset, schema, specification, zeros, workers)
    if tally.weighting == "unstated" and specification.has_prior:  # N decides how much the prior weighs
        raise unstated_type_error(tally.weight_column)
    likelihood = _with_update(em.update, Likelihood(source))
    return Estimation(
        schema,
        provenances,
        likelihood,
        tally,
        rule=_read_rule(em, make_rule(likelihood), source.total_weight),
        given=start.theta,
        initial=_mask(schema, network if em.init_cpds == "uniform" else user_cpds),
        meaningful=_mask(schema, found),
        known=known,
        following=_mask(schema, find_following_latents(network, schema, user_cpds)),
        has_impossible_rows=has_impossible_rows,
        dataset=dataset,
        examples=frame,
        largest_cluster=largest_cluster,
    )


def _check_tables(user_cpds: Cpds, init_cpds: Cpds, schema: Schema) -> None:
    """Raise unless each table that the user gave has its node's parent and states, and holds probabilities."""
    for node, cpd in user_cpds.items():
        if isinstance(cpd, NodeDistribution):
            continue
        if schema.declarations.family_of(node).is_numeric:
            raise ValueError(f"No table can be given or fixed for {node!r}, which is numeric. Give the CPD of a fit.")
        parent = schema.parents[schema.table_owner(node)]
        states = {each: schema.states[each] for each in (node, parent) if each is not None}
        if isinstance(cpd, FittedCPD) and node not in schema.latents:  # Its rows may have had other answers.
            states[node] = read_states(cpd)[node]
        scope = Schema.of_states({node: parent}, states, ())
        read_cpd_table(cpd, scope, "init_cpds" if node in init_cpds else "the model")


def _check_start(
    user_cpds: Cpds, fixed: list[Hashable], found: list[Hashable], changed: list[Hashable], schema: Schema
) -> None:
    """Raise unless each start is near what the user gave, and each fixed node is just that."""
    if unsuited := list(user_cpds.keys() - found):
        raise ValueError(
            f"The distribution given for {listing(unsuited)} has another parent, other classes or another kind of "
            "values than the node has here. Leave it out of init_cpds and fixed."
        )
    held = set(fixed)
    declared = schema.declarations
    for members in declared.sets:
        if not held.isdisjoint(members) and not held.issuperset(members):
            raise ValueError(f"The columns {listing(members)} have one distribution. Fix all of them, or none.")
    if unkept := [node for node in changed if node in held]:
        raise ValueError(
            f"{listing(unkept)} cannot be fixed: the distribution given is for other answers, groups, covariates or "
            "constraints than the node has here, or differs from that of a node tied to it. Leave it out of fixed, "
            "and it is only a start."
        )


def _find_zeros(start: Fit, fixed: list[Hashable], specification: Specification) -> FixedZeros:
    tree = specification.tree
    is_zero = (start.tables == 0) & tree.entries_of(specification.fixed_nodes)
    return FixedZeros(fixed, is_zero[tree.entries_by_group].all(axis=0))


def _read_rule(em: Settings, rule: Rule, total_weight: float) -> Rule:
    by_default = em.tol is None and em.atol is None
    return rule._replace(
        accelerate=bool(em.accelerate),
        max_passes=min(read_count("max_iter", em.max_iter, least=0), sys.maxsize),
        precision=rule.precision * min(total_weight / SMALL_SAMPLE, 1.0) if by_default else 0.0,
        tol=read_amount("tol", em.tol or 0),
        atol=read_amount("atol", em.atol or 0),
    )


def _with_update(update: Any, likelihood: Likelihood) -> Likelihood:
    known = ["standard", *_OTHER_UPDATES]
    if update not in known:
        raise ValueError(f"update must be one of {listing(known)}, not {update!r}.")
    if update == "standard":
        return likelihood
    if likelihood.specification.parametric:
        raise ValueError(f"update={update!r} steps in the logits of free tables, and this model has other parameters.")
    return steered(likelihood, _OTHER_UPDATES[update])


def _mask(schema: Schema, nodes: Iterable[Hashable]) -> Bools:
    """Return the nodes of the specification's tree whose distributions are those of `nodes`."""
    tree = schema.specification.tree
    owners = {owner for node in nodes for owner in (node, schema.table_owner(node))}
    copies = [copy for owner in owners for copy in schema.copies_of(owner)]
    return np.isin(tree.table_at[:-1], tree.table_at[copies])
