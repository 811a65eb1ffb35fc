"""One run of EM on a tree."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from pgmpy.base import DAG
from pgmpy.factors.discrete import TabularCPD
from pgmpy.parameter_estimator import DiscreteParameterEstimator

from ..core.pgmpy_io import read_distributions
from ..core.provenance import read_provenances
from ..optimize.climb import Estimate, climb, leave_saddles
from ..optimize.update import MAX_PASSES
from ..support.arguments import Seed
from ..support.workers import Workers
from .base import TreeEstimator
from .estimation import Estimation
from .pairing import pair_by_profiles
from .priors import as_m_step_estimator


class TreeEM(TreeEstimator):
    """EM for a network in which every node has at most one parent: a drop-in replacement for pgmpy's `DiscreteEM`.

    Gaps are summed out and every row is kept. Estimated entries are at least 1e-12, so that every new row gets a
    class. Columns that are not observed nodes are ignored, even one named like a latent.

    Parameters
    ----------
    state_names
        The states of some nodes, in order. By default a column has its labels, sorted, and a latent has 0, 1, ...
    latent_card
        The number of states of every latent, or a dict with that of some. By default the model's, or else 2.
    m_step_estimator
        `DiscreteMLE()`, the default, or a `DiscreteBayesianEstimator`, whose pseudo-counts join the expected counts.
    max_iter
        The most passes over the data. Reaching it gives a `ConvergenceWarning`.
    atol
        Stop when a step moves no entry by more than this.
    n_jobs
        The number of threads, or -1 for one per core. It does not change the result.
    batch_size
        Accepted for `DiscreteEM`'s sake. Blocks of rows are sized by the tree.
    seed
        Seeds the random start. By default a seed is drawn, and kept in the model's `fit_record`.
    init_cpds
        "random", "uniform", or a dict with the starting CPDs of some nodes. Those of a fitted model may be of any
        family, and from other rows.
    show_progress
        Show a progress bar for a fit that takes over a second.
    tol
        Stop when a step gains less than this. With neither `tol` nor `atol`, EM runs until it is an estimated 1e-3
        or less from its maximum, and steps off saddles.
    accelerate
        Take quasi-Newton steps where they beat EM's own.
    fixed
        Nodes that keep their distribution from `init_cpds`, or else from the model.
    update
        EM's own step. "standard" is the M-step, "generalized" goes half of the way there in the logits, and
        "first_order" follows the gradient in whitened logits. Add `accelerate=False` to take only such steps.

    Attributes
    ----------
    parameters_
        A `TabularCPD` per node. A latent's states come largest first, unless given tables fix their order.
    state_names_
        The states of every node.
    log_likelihood_
        The log-likelihood of `parameters_`.
    objective_
        What was maximised: the log-likelihood plus, for each entry, its pseudo-count times its logarithm.
    history_
        The objective after each pass.
    n_iter_
        The number of passes.
    converged_
        Whether a stopping rule was met.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> em = TreeEM(seed=0).fit(HLCModel.latent_class(list("ABCD"), 2), datasets.load("values"))
    >>> round(em.log_likelihood_, 2), em.converged_
    (-504.47, True)
    """

    def __init__(
        self,
        state_names: Mapping[Any, Sequence[Any]] | None = None,
        latent_card: int | Mapping[Any, int] | None = None,
        m_step_estimator: DiscreteParameterEstimator | None = None,
        max_iter: int = MAX_PASSES,
        atol: float | None = None,
        n_jobs: int | None = -1,
        batch_size: int = 1000,
        seed: Seed = None,
        init_cpds: Mapping[Any, TabularCPD] | str | None = None,
        show_progress: bool = True,
        tol: float | None = None,
        accelerate: bool = True,
        fixed: Collection[Hashable] | None = None,
        update: Literal["standard", "generalized", "first_order"] = "standard",
    ) -> None:
        self.latent_card = latent_card
        self.m_step_estimator = m_step_estimator
        self.max_iter = max_iter
        self.atol = atol
        self.n_jobs = n_jobs
        self.batch_size = batch_size
        self.seed = seed
        self.init_cpds = init_cpds
        self.show_progress = show_progress
        self.tol = tol
        self.accelerate = accelerate
        self.fixed = fixed
        self.update = update
        super().__init__(state_names=state_names)

    def _tree_em(self) -> Self:
        return self

    def _search(self, estimation: Estimation, rng: np.random.Generator, workers: Workers) -> tuple[Estimate, bool]:
        [estimate] = climb(estimation.likelihood, estimation.rule, estimation.draw_starts(rng, 1), workers)
        estimate = leave_saddles(estimation.likelihood, estimation.rule, estimate, rng, workers)
        return estimate if estimation.initial.any() else pair_by_profiles(estimation, estimate, workers), True


def wrapped_tree_em(estimator: object) -> TreeEM:
    """Return the `estimator` argument of a search over starts."""
    if not isinstance(estimator, TreeEM | None):
        raise TypeError(f"estimator must be a TreeEM instance, such as TreeEM(), not {estimator!r}.")
    return TreeEM() if estimator is None else estimator


def remembered_em(network: DAG, **settings: Any) -> TreeEM:
    """Return a `TreeEM` with the fixed nodes and the prior of the network's last fit, and any further `settings`."""
    provenances = read_provenances(network)
    cpds = read_distributions(network)
    fixed = {node: cpds[node] for node, each in provenances.items() if each.is_fixed}
    priors = {node: each.prior for node, each in provenances.items() if each.prior is not None}
    prior = as_m_step_estimator(priors, network)
    return TreeEM(init_cpds=fixed, fixed=list(fixed), m_step_estimator=prior, **settings)
