"""What a fitted model assumes. It is read from the blocks, which can be simpler than the keywords suggest."""

from collections.abc import Hashable
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, cast

import numpy as np

from ..families.family import NO_STATE, Block, Family, Scale
from ..families.gaussian import Normal
from ..families.numeric import NumericFamily
from ..families.predictor import name_factor
from ..support.arrays import Floats
from .blocks import Joint
from .fit import Fit
from .growth import Growth

Nodes = tuple[Hashable, ...]


class Dependence(NamedTuple):
    """Some columns that depend on each other within the classes."""

    columns: Nodes
    pairs: list[Nodes]  # those that are associated directly
    is_by_class: bool

    @property
    def sets(self) -> list[Nodes]:
        """All its columns if every pair of them is associated, and else the pairs."""
        return [self.columns] if self.pairs == list(combinations(self.columns, 2)) else self.pairs


class Assumptions:
    """The families and the constraints of a fit, by the names of the model's own nodes."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self.schema = fit.schema
        self._specification = fit.specification

    @cached_property
    def blocks_of(self) -> dict[Hashable, list[Block]]:
        """The block that holds each node's parameters, or one for each group. The nodes are in the tree's order."""
        blocks: dict[Hashable, list[Block]] = {node: [] for node in self.fit.parents}
        for block in self._specification.blocks:
            for nodes in self._sharers(block):
                for node in nodes:
                    blocks[node].append(block)
        return blocks

    def family_of(self, node: Hashable) -> Family:
        """Return the family that the fit gives a node, leaving aside its covariates, its curve and its associations.

        A free table ignores a declared order.
        """
        family = self.blocks_of[node][0].family
        owner = self.schema.number[self.schema.table_owner(node)]
        if self._specification.free_tables[owner]:
            return family
        scores = getattr(self.schema.column_of[node], "scores", None)
        return self.schema.declarations.family_of(node).with_scores(scores)

    def shared_kinds(self, column: Hashable) -> set[str]:
        """Return the kinds of a numeric column's own parameters that all classes share, such as "variance"."""
        block = self.blocks_of[column][0]
        family = block.family
        place = self._place_in(block, column)
        # At a point in general position, two parameters are equal only if they are one.
        noise = np.random.default_rng(0).uniform(0.1, 0.2, family.size(block.shape))
        values = family.natural(family.start()[0] + noise[family.layout(block.shape)], block.shape, block.units)
        by_kind: dict[str, list[float]] = {}
        for parameter, value in zip(family.parameters(block.shape, block.units), values, strict=True):
            if parameter.columns == (place,) and parameter.term is None:
                by_kind.setdefault(parameter.kind, []).append(value)
        return {kind for kind, own in by_kind.items() if len(own) > 1 and np.allclose(own, own[0], rtol=1e-14, atol=0)}

    def scale_of(self, column: Hashable) -> Scale:
        """Return where a numeric column lies among all rows."""
        block = self.blocks_of[column][0]
        return block.units.scales[self._place_in(block, column)]

    def moments(self, column: Hashable, block: Block, theta: Floats) -> Floats:
        """Return the (..., class, 2) means and variances of a numeric column under one of its blocks.

        They are those at the centre of any covariates, and at a wave's mean time.
        """
        family = cast(NumericFamily, block.family)
        place = self._place_in(block, column)
        means, covariances = family.moments(theta[..., block.coefficients], block.units.scales)
        return np.stack([means[..., place], covariances[..., place, place]], axis=-1)

    def has_predictor(self, column: Hashable) -> bool:
        """Return whether covariates or a growth curve give a numeric column its means."""
        block = self.blocks_of[column][0]
        return block.family.is_numeric and (block.units.whitening is not None or block.units.clock is not None)

    def has_block_for_each_group(self, column: Hashable) -> bool:
        """Return whether the groups share none of a column's parameters, not even its slopes."""
        return len(self.blocks_of[column]) > 1 and self._can_differ(column)

    def factors_of(self, growth: Growth) -> list[str]:
        """Return the names of a curve's growth factors, as its parameters have them."""
        return [name_factor(power) for power in range(growth.n_factors)]

    @cached_property
    def normal(self) -> dict[Hashable, Normal]:
        """The family of each Gaussian column's block."""
        families = {column: self.blocks_of[column][0].family for column in self.schema.columns}
        return {column: family for column, family in families.items() if isinstance(family, Normal)}

    @property
    def prior_rows(self) -> dict[Hashable, float]:
        """The size of the prior on each column's variances, where those are estimated under one."""
        fixed = set(self.fixed)
        return {name: each.prior_rows for name, each in self.normal.items() if each.has_prior and name not in fixed}

    @property
    def can_spike(self) -> bool:
        """Whether some class has a variance or a covariance of its own, which no prior keeps from a spike."""
        return any(
            block.shape[0] > 1 and not (block.is_fixed or family.has_prior or all(family.covariance.sharing.is_shared))
            for column, family in self.normal.items()
            for block in self.blocks_of[column]
        )

    @cached_property
    def ties(self) -> list[Nodes]:
        """The sets of nodes that share their parameters."""
        found = (tie for block in self._blocks for tie in zip(*self._sharers(block), strict=True))
        return [tie for tie in found if len(tie) > 1]

    @cached_property
    def dependences(self) -> list[Dependence]:
        """The sets of columns that have a distribution together."""
        found = []
        for block in self._blocks:
            sharers = self._sharers(block)
            if len(sharers[0]) < 2 or block.units.clock is not None:
                continue
            family = block.family
            is_by_class = any(sharers[0][0] in members for members in self.schema.declarations.joint)
            if not (family.by_state(block.shape)[0] == NO_STATE).any() and not family.is_numeric:
                places = list(combinations(range(len(sharers[0])), 2))
            else:
                concerned = (parameter.columns for parameter in family.parameters(block.shape, block.units))
                places = sorted({(columns[0], columns[1]) for columns in concerned if len(columns) == 2})
            for columns in sharers if places else ():
                pairs: list[Nodes] = [(columns[first], columns[second]) for first, second in places]
                found.append(Dependence(columns, pairs, is_by_class))
        return found

    @property
    def fixed(self) -> list[Hashable]:
        """The nodes whose parameters were given."""
        return [node for node, blocks in self.blocks_of.items() if blocks[0].is_fixed]

    @property
    def varying(self) -> list[Hashable]:
        """The nodes whose parameters differ by group. Fixed ones do only if they were given so."""
        return [node for node, [first, *_] in self.blocks_of.items() if first.varies and self._can_differ(node)]

    @property
    def regressed(self) -> list[Hashable]:
        """The nodes that covariates act on, waves included. One with a single state has no slopes."""
        return [node for node, blocks in self.blocks_of.items() if blocks[0].units.whitening is not None]

    def has_slopes_by_class(self, node: Hashable) -> bool:
        block = self.blocks_of[node][0]
        parameters = block.family.parameters(block.shape, block.units)
        return any(each.term is not None and each.parent_state is not None for each in parameters)

    def _can_differ(self, node: Hashable) -> bool:
        blocks = self.blocks_of[node]
        if not blocks[0].is_fixed:
            return True
        if len(blocks) > 1:
            by_group = np.array([self.fit.theta[block.entries] for block in blocks])
        else:
            by_group = self.fit.tables[blocks[0].tables]
        return not np.allclose(by_group, by_group[:1])

    @cached_property
    def _blocks(self) -> list[Block]:
        """One block for all groups."""
        return list(dict.fromkeys(blocks[0] for blocks in self.blocks_of.values()))

    def _place_in(self, block: Block, column: Hashable) -> int:
        return next(nodes.index(column) for nodes in self._sharers(block) if column in nodes)

    def _sharers(self, block: Block) -> list[Nodes]:
        """Return each node that has the block, or each set of columns that has it together."""
        sharers = [tuple(self.schema.nodes[number] for number in numbers) for numbers in block.members]
        return [nodes[0].members if isinstance(nodes[0], Joint) else nodes for nodes in sharers]
