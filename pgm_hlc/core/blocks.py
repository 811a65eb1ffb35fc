"""From declarations by name to the blocks of a specification."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..data.columns import Numbers
from ..data.formulas import Covariates
from ..data.frames import States
from ..families.categorical import Categorical
from ..families.family import Block, Family, Units, Whitening
from ..families.logit import Logit
from ..families.loglinear import Dependent
from ..families.ordinal_curve import OrdinalCurve
from ..families.predictor import Curve, Predictor
from ..families.random_effects import RandomEffects
from ..families.specification import Specification
from ..support.limits import MAX_COUPLED_COEFFICIENTS, MAX_JOINT_ANSWERS, check_limit
from ..support.wording import counted, listing
from .declarations import Declarations

if TYPE_CHECKING:
    from .schema import Schema

Parents = Mapping[Hashable, Hashable | None]
Members = tuple[Hashable, ...]


@dataclass(frozen=True)
class Joint:
    """The hidden node between a latent and some dependent items. Its states are the combinations of their answers."""

    members: Members

    def __repr__(self) -> str:
        return " & ".join(map(str, self.members))


def with_joints(parents: Parents, states: States, declared: Declarations) -> tuple[Parents, States]:
    """Return the tree in which each set of dependent items hangs from a joint node."""
    joint_of = {node: Joint(members) for node, members in _sets(parents, declared).items() if _is_item(node, declared)}
    extended = dict[Hashable, Any]()
    states = dict(states)
    for node, parent in parents.items():
        joint = joint_of.get(node)
        if joint and joint not in extended:
            n_cells = math.prod(len(states[member]) for member in joint.members)
            remedy = "Put another latent above them instead."
            check_limit(
                f"The set {listing(joint.members)}", n_cells, "combinations of answers", MAX_JOINT_ANSWERS, remedy
            )
            extended[joint] = parent
            states[joint] = list(product(*(states[member] for member in joint.members)))
        extended[node] = joint or parent
    return extended, states


def lay_out_declared(schema: "Schema") -> Specification:
    """Return the specification in which all is estimated."""
    tree = schema.tree
    nodes = schema.nodes
    number = schema.number
    declared = schema.declarations
    sets = _sets(schema.parents, declared)
    n_groups = len(schema.groups.shares)

    # A unit is a node, or a set of dependent columns. Units share their parameters if their members are tied in order.
    by_distribution: dict[tuple[Any, ...], list[Members]] = defaultdict(list)
    for members in dict.fromkeys(sets.get(node, (node,)) for node in nodes if not isinstance(node, Joint)):
        family = _family_of(members, schema)
        by_distribution[(family, *(declared.tie_of(node)[0] for node in members))].append(members)

    blocks = []
    for (family, *_), alike in by_distribution.items():
        holders = [(Joint(each),) if len(each) > 1 and _is_item(each[0], declared) else each for each in alike]
        shapes = [(int(tree.parent_card[number[each[0]]]), int(tree.card[number[each[0]]])) for each in holders]
        _check_tie(alike, declared, shapes)
        is_grouped = declared.group is not None
        varies = is_grouped and any(
            node in schema.latents or node in declared.varying for each in alike for node in each
        )

        first = alike[0][0]
        columns = [schema.column_of[node] for node in alike[0]]
        growth = declared.growth_of.get(first)
        units = Units(
            tuple(column.scale for column in columns if isinstance(column, Numbers)),
            whitening_of(schema.designs[first]) if first in schema.designs else None,
            None if growth is None else schema.timing_of(growth).clock,
        )
        if growth is not None or (family.is_numeric and first in schema.designs):
            family = _with_predictor(family, alike[0], schema)
        elif not family.is_numeric and shapes[0][1] == 1:  # One answer leaves nothing to estimate.
            family = Categorical()
            units = Units()
        elif units.whitening is not None:
            by_class = declared.has_slopes_by_class(first)
            is_leaf = not schema.tree.children[schema.number[first]]
            family = Logit.over(family, len(units.whitening.names), by_class, n_groups if varies else 1, is_leaf)
        if family.is_numeric or growth is not None:
            _check_coupling(family, shapes[0], alike[0])
        blocks.append(
            Block(
                family,
                nodes=tuple(each[0] for each in holders),
                members=tuple(tuple(number[node] for node in each) for each in holders),
                shape=shapes[0],
                varies=varies,
                inputs=tuple(map(schema.inputs.of_set, alike)),
                units=units,
            )
        )
    joints = [place for node, place in number.items() if isinstance(node, Joint)]
    return Specification.of(tree, nodes, blocks, joints, n_groups, upper=None if declared.nested_in is None else 0)


def _sets(parents: Parents, declared: Declarations) -> dict[Hashable, Members]:
    """Return the set that each column is in, if any. A curve's waves keep their order, and others take the tree's."""
    place = {node: number for number, node in enumerate(parents)}
    found = (
        each if each[0] in declared.growth_of else tuple(sorted(each, key=place.__getitem__)) for each in declared.sets
    )
    return {node: members for members in found for node in members}


def _is_item(node: Hashable, declared: Declarations) -> bool:
    """Return whether a column of a set has labels, and so a joint table with the others."""
    return not declared.family_of(node).is_numeric and node not in declared.growth_of


def _family_of(members: Members, schema: "Schema") -> Family:
    """Return the family of a node or of a curve's waves, or the joint one of some dependent columns."""
    declared = schema.declarations
    families = [declared.family_of(node).with_scores(schema.column_of[node].scores) for node in members]
    column = schema.column_of[members[0]]
    if len(members) == 1 or members[0] in declared.growth_of:
        return families[0].with_scale(column.scale) if isinstance(column, Numbers) else families[0]
    named = (each for each in declared.dependent if each[0] in members)
    pairs = sorted({pair for each in named for pair in combinations(sorted(map(members.index, each)), 2)})
    if column.is_numeric:
        all_pairs = list(combinations(range(len(members)), 2))
        return cast(Family, families[0].joined(families[1:], pairs or all_pairs, is_by_class=not pairs))
    return Dependent.of(families, [len(schema.states[node]) for node in members], pairs) if pairs else Categorical()


def whitening_of(design: Covariates) -> Whitening:
    return Whitening(design.names, design.whitening.T, -design.centre @ design.whitening)


def _with_predictor(family: Family, members: Members, schema: "Schema") -> Family:
    """Return the family of some numeric columns under covariates, or of the waves of a curve."""
    declared = schema.declarations
    first = members[0]
    n_covariates = len(schema.inputs.covariates.get(first, ()))
    predictor = Predictor(len(members), n_covariates, declared.has_slopes_by_class(first))
    growth = declared.growth_of.get(first)
    if growth is None:
        return cast(Family, family.with_predictor(predictor))
    timing = schema.timing_of(growth)
    curve = Curve(tuple(timing.standardised(np.array(timing.means)).tolist()), growth.n_factors, bool(timing.columns))
    predictor = replace(predictor, curve=curve)
    if family.is_numeric:
        effects = RandomEffects(
            curve, growth.random_effects, growth.covariance_by_class, growth.residuals_by_class, growth.equal_residuals
        )
        return cast(Family, family.with_predictor(predictor, effects))
    n_answers = len(schema.states[first])
    if n_answers < 2 or (n_answers > 2 and not family.is_ordered):
        remedy = "Leave them out." if n_answers < 2 else "Give them a family: ordinal, poisson or gaussian."
        raise ValueError(
            f"The waves {listing(members)} have {counted(n_answers, 'different answer')}, and a growth curve of "
            f"categories needs two. {remedy}"
        )
    return OrdinalCurve(predictor, tuple(family.scores_of(n_answers)))


def _check_coupling(family: Family, shape: tuple[int, int], members: Members) -> None:
    remedy = (
        "Use fewer columns, classes or covariates, or let the classes share all variances and covariances, or none."
    )
    n_coupled = max(family.metric_widths(shape))
    check_limit(f"The set {listing(members)}", n_coupled, "parameters to solve for", MAX_COUPLED_COEFFICIENTS, remedy)


def _check_tie(alike: list[Members], declared: Declarations, shapes: list[tuple[int, int]]) -> None:
    for sharers in zip(*alike, strict=True):
        tie = declared.tie_of(sharers[0])
        if len(tie) > len(sharers):
            raise ValueError(
                f"The tied columns {listing(tie)} must all depend on other tied columns in the same way, and the "
                "edges must list the columns of each such set in the same order."
            )
    if len(set(shapes)) > 1:
        tie = declared.tie_of(alike[0][0])
        raise ValueError(
            f"The tied nodes {listing(tie)} must have as many states as each other, and so must their parents."
        )
