"""From declarations by name to the parts of a specification."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

from ..data.frames import States
from ..engine.tree import Tree
from ..families.categorical import Categorical
from ..families.correlated import Correlated
from ..families.family import Family
from ..families.gaussian import Gaussian
from ..families.layout import Part, lay_out
from ..families.loglinear import Dependent, Ordinal
from ..families.slopes import Slopes
from ..families.specification import Specification
from ..support.limits import MAX_JOINT_ANSWERS, check_limit
from ..support.wording import listing
from .context import Context
from .declarations import Declarations, join_sets
from .encoder import number_inputs

Parents = Mapping[Hashable, Hashable | None]
Members = tuple[Hashable, ...]


@dataclass(frozen=True)
class Joint:
    """The hidden node between a latent and some dependent items. Its states are the combinations of their answers."""

    members: Members

    def __repr__(self) -> str:
        return " & ".join(map(str, self.members))


def with_joints(parents: Parents, states: States, declared: Declarations) -> tuple[Parents, States]:
    """The tree in which each set of dependent items hangs from a joint node."""
    joint_of = {
        node: Joint(members) for node, members in _sets(parents, declared).items() if node not in declared.numeric
    }
    extended, states = dict[Hashable, Any](), dict(states)
    for node, parent in parents.items():
        if (joint := joint_of.get(node)) and joint not in extended:
            n_cells = math.prod(len(states[member]) for member in joint.members)
            remedy = "Put another latent above them instead."
            check_limit(
                f"The set {listing(joint.members)}", n_cells, "combinations of answers", MAX_JOINT_ANSWERS, remedy
            )
            extended[joint], states[joint] = parent, list(product(*(states[member] for member in joint.members)))
        extended[node] = joint or parent
    return extended, states


def lay_out_declared(
    tree: Tree, parents: Parents, latents: Collection[Hashable], declared: Declarations, context: Context
) -> Specification:
    """The specification in which all is estimated, for a tree that has its joint nodes."""
    nodes = list(parents)
    number = {node: place for place, node in enumerate(nodes)}
    inputs, sets = number_inputs(declared, context), _sets(parents, declared)
    # A unit is a node, or a set of dependent columns. Units share their parameters if their members are tied in order.
    units: dict[tuple[Any, ...], list[Members]] = defaultdict(list)
    for members in dict.fromkeys(sets.get(node, (node,)) for node in nodes if not isinstance(node, Joint)):
        family = _family_of(members, declared, context, {name: int(tree.card[number[name]]) for name in members})
        units[(family, *(declared.tie_of(node)[0] for node in members))].append(members)

    parts = []
    for (family, *_), alike in units.items():
        first, is_numeric = alike[0], alike[0][0] in context.scales
        own = tuple(number[each[0] if is_numeric or len(each) == 1 else Joint(each)] for each in alike)
        _check_tie(alike, declared, [(int(tree.parent_card[node]), int(tree.card[node])) for node in own])
        varies = declared.group is not None and any(
            n in latents or n in declared.varying for each in alike for n in each
        )
        reads = tuple(tuple(row for node in each for row in inputs.get(node, ())) for each in alike)
        scales = tuple(context.scales[node] for node in first if is_numeric)
        parts.append(Part(family, own, varies, reads, scales))
        if is_numeric:  # The further columns of a set have tables of ones, which must not tie the groups together.
            parts += [Part(Categorical(), (number[node],), varies) for each in alike for node in each[1:]]
        elif first[0] in context.designs:
            has_scores = isinstance(family, Ordinal) and bool(tree.card[own[0]] > 1)  # One answer leaves no slope.
            slopes = Slopes(len(reads[0]), first[0] in declared.direct_effects_by_class, has_scores)
            parts.append(Part(slopes, own, False, reads))
    joints = [place for node, place in number.items() if isinstance(node, Joint)]
    upper, numeric = None if declared.nested_in is None else 0, [number[node] for node in declared.numeric]
    return lay_out(tree, nodes, parts, joints, len(context.group_shares), upper, numeric)


def _sets(parents: Parents, declared: Declarations) -> dict[Hashable, Members]:
    """The set that each dependent column is in, in the order of the tree."""
    place = {node: number for number, node in enumerate(parents)}
    found = (tuple(sorted(each, key=place.__getitem__)) for each in (*join_sets(declared.dependent), *declared.joint))
    return {node: members for members in found for node in members}


def _family_of(members: Members, declared: Declarations, context: Context, cards: Mapping[Hashable, int]) -> Family:
    must_pool = not set(members).isdisjoint(context.equal_variances)
    if len(members) == 1:
        return Gaussian(equal_variances=True) if must_pool else declared.family_of(members[0])
    pairs = {
        pair
        for each in declared.dependent
        if each[0] in members
        for pair in combinations(sorted(map(members.index, each)), 2)
    }
    if members[0] in context.scales:
        return Correlated(len(members), equal_covariances=bool(pairs) or must_pool)
    if not pairs:
        return Categorical()
    are_ordinal = tuple(isinstance(declared.family_of(node), Ordinal) for node in members)
    return Dependent(tuple(cards.values()), are_ordinal, tuple(sorted(pairs)))


def _check_tie(alike: list[Members], declared: Declarations, shapes: list[tuple[int, int]]) -> None:
    for sharers in zip(*alike, strict=True):
        if len(tie := declared.tie_of(sharers[0])) > len(sharers):
            raise ValueError(f"The tied columns {listing(tie)} must all depend on other tied columns in the same way.")
    if len(set(shapes)) > 1:
        tie = declared.tie_of(alike[0][0])
        raise ValueError(
            f"The tied nodes {listing(tie)} must have as many states as each other, and so must their parents."
        )
