"""Checks that are cheap enough for every fit: spare classes, endless slopes, and what a refit has lost."""

from collections.abc import Hashable, Iterable, Iterator
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd
from pgmpy.base import DAG
from sklearn.exceptions import ConvergenceWarning

from ..core.fit import Fit
from ..core.provenance import recall_record
from ..data.parts import Dataset
from ..data.rows import RowCounts, are_same_rows
from ..data.whitening import Fences
from ..engine.tree import NO_PARENT
from ..families.drafts import drafts_of
from ..families.specification import NOT_A_CLASS
from ..families.states import class_sizes, find_strayed
from ..support.alerts import SpecificationWarning, warn
from ..support.arrays import Bools
from ..support.options import option
from ..support.wording import in_words, listing
from .estimation import Estimation
from .identifiability import find_unidentified

DROPPED_DESIGN = "The model's earlier fit"
BELOW_EQUAL_VARIANCES = (
    "This is the best proper maximum that was found, but the likelihood is higher with equal variances in some or all "
    "columns: freeing those leads only to a spike. Prefer equal variances, or use fewer classes."
)
LOST_MEANINGS = ".*The classes of .* lose their"  # a pattern for the warnings of lost names and orders

_EMPTY_ROWS = 0.5
_DUPLICATE_LOSS = 0.001  # of log-likelihood, if two classes were merged

# Weights may sum to far less than the rows that they stand for, which would make small classes look empty.
_FEWEST_ROWS = 10_000


class SpareClasses(NamedTuple):
    """Those of one latent of the specification's tree."""

    latent: int
    empty: list[int]
    duplicates: list[tuple[int, int]]


def warn_of_spare_classes(estimation: Estimation, fit: Fit) -> None:
    """Warn of unidentified, empty and identical classes. A fixed node beside a latent may call for those."""
    specification = estimation.specification
    nodes = estimation.schema.nodes
    tree = specification.tree
    n_rows = max(estimation.likelihood.source.total_weight, _FEWEST_ROWS)
    unidentified = find_unidentified(estimation.schema, specification, estimation.examples, estimation.largest_cluster)
    empty = []
    duplicate = []
    for latent, empty_states, pairs in find_spare_classes(fit, n_rows):
        name = nodes[latent % len(nodes)]
        if name in unidentified or specification.fixed_nodes[[latent, *tree.children[latent]]].any():
            continue
        if empty_states:
            empty.append(name)
        if pairs:
            duplicate.append(name)

    warn_of_unidentified(unidentified)
    for fault, latents in ("an empty class", empty), ("identical classes", duplicate):
        if latents and estimation.rule.precision:
            warn(f"The fit has {fault} of {listing(dict.fromkeys(latents))}. Use fewer classes.", SpecificationWarning)
        elif latents:  # EM all but stands still at such a point, so a threshold stops it there in a sound model too.
            advice = "Leave out tol and atol, or use other init_cpds."
            warn(f"EM stopped with {fault} of {listing(latents)}. {advice}", ConvergenceWarning)


def warn_of_unreached_classes(estimation: Estimation, fit: Fit) -> None:
    for message in describe_unreached_classes(fit, estimation.likelihood.source.total_weight):
        warn(message, SpecificationWarning)


def describe_unreached_classes(fit: Fit, n_rows: float) -> Iterator[str]:
    """Yield a sentence for each latent with a class that only some group or wave lacks, but has parameters for."""
    schema = fit.schema
    specification = fit.specification
    tree = specification.tree
    if tree.shares is None or not (unreached := find_unreached(fit, n_rows)).any():
        return
    spare = {each.latent: each.empty for each in find_spare_classes(fit, max(n_rows, _FEWEST_ROWS))}
    for latent in np.unique(tree.parent[tree.node_of_entry[unreached]]).tolist():
        if (everywhere := spare.get(specification.first_tied[latent])) is None:
            continue
        lacks = np.any([tree.table(unreached, child)[:, 0] for child in tree.children[latent]], axis=0)
        lacks[everywhere] = False
        group, number = divmod(latent, len(schema.nodes))
        name = schema.nodes[number]
        where = f" in the group {schema.groups.labels[group]!r}" if schema.groups.labels else ""
        for place in np.flatnonzero(lacks).tolist():
            yield (
                f"Class {schema.states[name][place]!r} of {name!r} is empty{where}, so any transitions out of it "
                "and any profile of its own there are arbitrary."
            )


def find_unreached(fit: Fit, n_rows: float) -> Bools:
    """Return the entries of the tables that are given an empty class, so that no row and no prior bears on them."""
    specification = fit.specification
    tree = specification.tree
    marginals = fit.sizes_by_group
    shares = np.repeat(fit.schema.groups.shares, len(fit.schema.nodes))
    reached = np.zeros(tree.n_entries)
    for node, parent in enumerate(tree.parent.tolist()):
        is_class = parent != NO_PARENT and specification.first_tied[parent] != NOT_A_CLASS
        tree.table(reached, node)[:] += shares[node] * marginals[parent][:, None] if is_class else 1
    is_given = tree.entries_of(specification.fixed_nodes) | (tree.totals(specification.prior) > 0)
    return np.asarray((reached * max(n_rows, _FEWEST_ROWS) < _EMPTY_ROWS) & ~is_given)


def warn_of_unidentified(latents: Iterable[Hashable]) -> None:
    if names := list(latents):
        warn(
            f"The classes of {listing(names)} are not identified: other tables fit any data equally well. "
            "Use fewer classes or more columns.",
            SpecificationWarning,
        )


def warn_of_separation(estimation: Estimation, fit: Fit) -> None:
    for message in () if estimation.examples is None else describe_separation(fit, estimation.examples):
        warn(message, SpecificationWarning)


def describe_separation(fit: Fit, frame: pd.DataFrame) -> Iterator[str]:
    """Yield a sentence for each node whose covariates, as some of the fit's rows have them, rule out a state."""
    for block in fit.specification.terms:
        find_endless = partial(block.family.find_endless, fit.theta[block.coefficients], block.shape, block.units)
        if block.is_fixed or not find_endless(np.inf):
            continue
        # One wild value inflates a covariate's standard deviation, so that an ordinary slope looks steep.
        matrix = fit.schema.designs[block.nodes[0]].matrix(frame)
        once_each = np.ones(len(matrix))
        if endless := find_endless(Fences.around(matrix, once_each).deviations_inside(matrix, once_each)):
            yield (
                f"{listing(endless)} all but separates the states of {block.nodes[0]!r}, so its slopes may have no "
                "finite estimate. Merge rare categories, or leave the covariate out."
            )


def warn_of_zero_variances(fit: Fit) -> None:
    for message in describe_zero_variances(fit):
        warn(message, SpecificationWarning)


def describe_zero_variances(fit: Fit) -> Iterator[str]:
    """Yield a sentence for each variance of a growth curve that has ended at 0."""
    schema = fit.schema
    for block in (block for block in fit.specification.terms if not block.is_fixed):
        for zero in block.family.name_zeros(fit.theta[block.coefficients]):
            waves = [schema.nodes[block.members[0][place]] for place in zero.columns]
            classes = schema.states[schema.parents[waves[0]]]
            where = "" if zero.parent_state is None else f" in class {classes[zero.parent_state]!r}"
            where += "" if block.group is None else f" in the group {schema.groups.labels[block.group]!r}"
            fewer = f"Use fewer {option('random_effects')}."
            if not zero.factors:
                advice = f"Try {option('equal_residuals')}, another {option('degree')} or fewer classes."
                yield f"The residual variance of {listing(waves)} ends at 0{where}. {advice}"
            elif zero.kind == "variance":
                yield f"The variance of the {zero.factors[0]} factor of {listing(waves)} ends at 0{where}. {fewer}"
            else:
                *earlier, last = zero.factors
                yield (
                    f"The variance of the {last} factor of {listing(waves)} ends at 0 given the {in_words(earlier)} "
                    f"{'factor' if len(earlier) == 1 else 'factors'}{where}, so their correlation is perfect. {fewer}"
                )


def warn_of_strayed_classes(estimation: Estimation, fit: Fit) -> None:
    """Warn of named classes that are now much more like another of the earlier classes than like their own."""
    schema = fit.schema
    strayed = []
    for latent in schema.latents if estimation.meaningful.any() else ():
        if schema.has_named_states(latent):
            number = schema.number[latent]
            places = find_strayed(fit.specification, fit.theta, number, *estimation.earlier_profiles(latent))
            strayed += [(latent, schema.states[latent][place]) for place in places]
    if strayed:
        classes = ", ".join(f"{name!r} of {latent!r}" for latent, name in sorted(strayed, key=str))
        warn(
            f"These classes now differ much from those that had their names: {classes}. Check the profiles, and "
            "name the classes again.",
            SpecificationWarning,
        )


def warn_of_dropped_design(earlier: DAG, rows: RowCounts, data: Dataset) -> None:
    """Warn if a model, or the one that it was built from, had weights or a design that this fit to such rows lacks."""
    record = recall_record(earlier)
    if record is None:
        return
    parts = [
        ("sample_weight", record.weight_column, record.weighting != "none" and rows.weighting == "none"),
        ("strata", record.strata_column, record.n_strata and not rows.n_strata),
        ("clusters", record.cluster_column, record.n_sampling_clusters and not rows.n_sampling_clusters),
    ]
    lost = {name: column for name, column, is_lost in parts if is_lost}
    if not lost:
        return
    # Rows that were repeated by their frequencies may still have that column.
    columns = data.collect(attrgetter("columns"))[0] if record.weighting != "frequency" else ()
    may_have_them = any(column is None or column in columns for column in lost.values())  # An array has no name.
    is_repeated = record.weighting == "frequency" and rows.n == record.n
    if are_same_rows(rows.checksum, record.checksum) or (may_have_them and not is_repeated):
        options = " and ".join(option(name, column) for name, column in lost.items())
        warn(f"{DROPPED_DESIGN} had {options}, which this one lacks. Pass the same sample to keep that.", UserWarning)


def find_spare_classes(fit: Fit, n_rows: float) -> list[SpareClasses]:
    """Return each latent's empty classes, and the pairs of its other classes that are duplicates."""
    specification = fit.schema.specification
    drafts = drafts_of(specification)
    draft = drafts.of(fit.theta)
    marginals = fit.sizes_by_group
    found = []
    for latent in specification.latents.tolist():
        sizes = n_rows * class_sizes(specification, marginals, latent, fit.schema.groups.shares)
        is_empty = sizes < _EMPTY_ROWS
        pairs = np.argwhere(drafts.merge_costs(draft, latent, sizes) < _DUPLICATE_LOSS).tolist()
        duplicates = [(one, other) for one, other in pairs if one < other and not is_empty[[one, other]].any()]
        found.append(SpareClasses(latent, np.flatnonzero(is_empty).tolist(), duplicates))
    return found
