"""Sum-product message passing in plain NumPy: the reference for the compiled E-step, and the source of row scores.

Write T[j, k] for a node's table, P(state k | parent's state j). A root has an imagined parent with one state. For each
row, with e[k] the likelihood of what is known of the node itself:

    belief[k]    = e[k] · ∏ message[k] over its children   = P(the data at and below the node | k)
    message[j]   = Σₖ T[j, k] · belief[k]                  = P(the same data | j)
    joint[j, k]  = parent's posterior[j] · T[j, k] · belief[k] / message[j]   = P(j, k | the row)
    posterior[k] = Σⱼ joint[j, k]

A row's likelihood is the product of the roots' messages, and the expected counts are the weighted sums of the joints.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ..support.arrays import MISSING, Codes, Floats
from .tree import NO_PARENT, Tree


class MessagePass:
    """The upward pass over some rows, and on demand the downward one.

    It keeps two matrices per node, so pass many rows in chunks. Tables may hold zeros, but a state that is 1e-308 times
    less likely than another counts as impossible; `rows` has no such limit.

    Parameters
    ----------
    tree
        Any forest. Inner nodes may be observed.
    tables
        One model's tables.
    codes
        (observed node, row): the states, with `MISSING` for a gap.
    given
        A state for some latents, which then count as observed in every row.
    evidence
        For some nodes, a (state, row) matrix: the likelihood of further data, given each state.

    Attributes
    ----------
    beliefs
        Per node, (state, row), divided by the largest in each row so that nothing underflows.
    messages
        Per node, (parent state, row), on the scale of its beliefs.
    """

    def __init__(
        self,
        tree: Tree,
        tables: Floats,
        codes: Codes,
        given: Mapping[int, int] | None = None,
        evidence: Mapping[int, Floats] | None = None,
    ) -> None:
        self.tree = tree
        self.tables = tables
        self._codes = codes
        self._given = given or {}
        self._evidence = evidence or {}
        self.beliefs: dict[int, Floats] = {}
        self.messages: dict[int, Floats] = {}
        self._log_scales = np.zeros(codes.shape[1])  # per row, all that was divided out of the beliefs
        with np.errstate(divide="ignore"):
            self._pass_upward()

    @cached_property
    def row_log_likelihoods(self) -> Floats:
        """Per row, the log-probability of its codes, the given states and the evidence: -inf if they are impossible."""
        roots = np.flatnonzero(self.tree.parent == NO_PARENT).tolist()
        with np.errstate(divide="ignore"):
            return self._log_scales + sum(np.log(self.messages[root][0]) for root in roots)

    def posterior(self, node: int) -> Floats:
        """(state, row): P(the node's state | the row), or 0 in an impossible row. `NO_PARENT` has one state."""
        known = self._parents_posteriors
        return known[node] if node in known else self._pass_down_to(node, known)

    def expected_counts(self, weights: Floats) -> Floats:
        """Per table entry, the expected weight of the rows that have its parent state and its state.

        As in the compiled E-step, a gap in a leaf adds nothing to the leaf's counts: it says nothing about that table.
        """
        tree = self.tree
        counts = np.empty(self.tree.n_entries)
        for node in range(len(tree)):
            counted = weights
            if tree.is_leaf[node] and node not in self._evidence:
                counted = weights * (self._known_states(node) != MISSING)
            sums = (self._ratio(node, self._parents_posteriors) * counted) @ self.beliefs[node].T
            tree.table(counts, node)[:] = tree.table(self.tables, node) * sums
        return counts

    def _pass_upward(self) -> None:
        tree = self.tree
        n_rows = self._codes.shape[1]
        # Products are taken as sums of logarithms, so a state that falls far behind can still catch up.
        log_products = {node: np.log(likelihoods) for node, likelihoods in self._evidence.items()}
        for node in reversed(range(len(tree))):
            known = self._known_states(node)
            is_possible = (known == MISSING) | (known == np.arange(tree.card[node])[:, None])
            if node in log_products:
                self.beliefs[node], log_scales = exponentiate(np.where(is_possible, log_products.pop(node), -np.inf))
                self._log_scales += log_scales
            else:
                self.beliefs[node] = is_possible.astype(np.float64)
            self.messages[node] = tree.table(self.tables, node) @ self.beliefs[node]
            parent = int(tree.parent[node])
            if parent != NO_PARENT:
                if parent not in log_products:
                    log_products[parent] = np.zeros((tree.card[parent], n_rows))
                log_products[parent] += np.log(self.messages[node])

    def _known_states(self, node: int) -> Codes:
        if self.tree.observed[node]:
            return self._codes[int(self.tree.column[node])]  # type: ignore[no-any-return]
        return np.full(self._codes.shape[1], self._given.get(node, MISSING), dtype=np.int16)

    @cached_property
    def _parents_posteriors(self) -> dict[int, Floats]:
        """The downward pass. It leaves out the childless nodes, which are many and seldom asked for."""
        posteriors = {NO_PARENT: np.isfinite(self.row_log_likelihoods)[None].astype(np.float64)}
        for node, children in enumerate(self.tree.children):
            if children:
                posteriors[node] = self._pass_down_to(node, posteriors)
        return posteriors

    def _pass_down_to(self, node: int, posteriors: Mapping[int, Floats]) -> Floats:
        return self.tree.table(self.tables, node).T @ self._ratio(node, posteriors) * self.beliefs[node]

    def _ratio(self, node: int, posteriors: Mapping[int, Floats]) -> Floats:
        """(parent state, row): the parent's posterior over the node's message. A message of 0 has a posterior of 0."""
        message = self.messages[node]
        return posteriors[int(self.tree.parent[node])] / np.where(message > 0, message, 1)


def exponentiate(logs: Floats) -> tuple[Floats, Floats]:
    """exp(logs) for a (state, row) matrix, divided by the largest in each row, and the logarithm of each divisor."""
    log_scales = logs.max(axis=0)
    log_scales[log_scales == -np.inf] = 0
    return np.exp(logs - log_scales), log_scales
