"""From declarations by name to the blocks of a specification."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import combinations, product
from typing import TYPE_CHECKING, Any

from ..data.columns import Numbers
from ..data.frames import States
from ..families.categorical import Categorical
from ..families.family import Block, Family, Units, Whitening
from ..families.logit import Logit
from ..families.loglinear import Dependent
from ..families.specification import Specification
from ..support.limits import MAX_JOINT_ANSWERS, check_limit
from ..support.wording import listing
from .declarations import Declarations, join_sets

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
    joint_of = {
        node: Joint(members) for node, members in _sets(parents, declared).items() if node not in declared.numeric
    }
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
    inputs = schema.inputs
    sets = _sets(schema.parents, declared)
    n_groups = len(schema.groups.shares)

    # A unit is a node, or a set of dependent columns. Units share their parameters if their members are tied in order.
    units: dict[tuple[Any, ...], list[Members]] = defaultdict(list)
    for members in dict.fromkeys(sets.get(node, (node,)) for node in nodes if not isinstance(node, Joint)):
        family = _family_of(members, schema)
        units[(family, *(declared.tie_of(node)[0] for node in members))].append(members)

    blocks = []
    for (family, *_), alike in units.items():
        holders = [each if family.is_numeric or len(each) == 1 else (Joint(each),) for each in alike]
        shapes = [(int(tree.parent_card[number[each[0]]]), int(tree.card[number[each[0]]])) for each in holders]
        _check_tie(alike, declared, shapes)
        is_grouped = declared.group is not None
        varies = is_grouped and any(
            node in schema.latents or node in declared.varying for each in alike for node in each
        )

        first = alike[0][0]
        columns = [schema.column_of[node] for node in alike[0]]
        whitening = None
        if not family.is_numeric and shapes[0][1] == 1:  # One answer leaves nothing to estimate.
            family = Categorical()
        elif first in schema.designs:
            design = schema.designs[first]
            whitening = Whitening(design.names, design.whitening.T, -design.centre @ design.whitening)
            by_class = first in declared.direct_effects_by_class
            is_leaf = not schema.tree.children[schema.number[first]]
            family = Logit.over(family, len(design.names), by_class, n_groups if varies else 1, is_leaf)
        blocks.append(
            Block(
                family,
                nodes=tuple(each[0] for each in holders),
                members=tuple(tuple(number[node] for node in each) for each in holders),
                shape=shapes[0],
                varies=varies,
                inputs=tuple(tuple(row for node in each for row in inputs.get(node, ())) for each in alike),
                units=Units(tuple(column.scale for column in columns if isinstance(column, Numbers)), whitening),
            )
        )
    joints = [place for node, place in number.items() if isinstance(node, Joint)]
    return Specification.of(tree, nodes, blocks, joints, n_groups, upper=None if declared.nested_in is None else 0)


def _sets(parents: Parents, declared: Declarations) -> dict[Hashable, Members]:
    """Return the set that each dependent column is in, in the order of the tree."""
    place = {node: number for number, node in enumerate(parents)}
    found = (tuple(sorted(each, key=place.__getitem__)) for each in (*join_sets(declared.dependent), *declared.joint))
    return {node: members for members in found for node in members}


def _family_of(members: Members, schema: "Schema") -> Family:
    """Return the family of a node, or the joint one of some dependent columns."""
    declared = schema.declarations
    cards = [len(schema.states[node]) for node in members]
    families = [declared.family_of(node).with_scores(schema.column_of[node].scores) for node in members]
    pairs = {
        pair
        for each in declared.dependent
        if each[0] in members
        for pair in combinations(sorted(map(members.index, each)), 2)
    }
    if len(members) == 1:
        [family] = families
    elif (joined := families[0].joined(families[1:], is_shared=bool(pairs))) is not None:
        family = joined
    else:
        family = Dependent.of(families, cards, sorted(pairs)) if pairs else Categorical()
    return family if set(members).isdisjoint(schema.equal_variances) else family.with_equal_variances()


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
