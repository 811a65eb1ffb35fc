"""Multiple restart EM, as Wang and Zhang (2006) describe it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..optimize.climb import Estimate, leave_saddles
from ..optimize.racing import restart
from ..support.arguments import Seed, read_count
from ..support.workers import Workers
from .base import TreeEstimator
from .estimation import Estimation
from .pairing import pair_by_profiles
from .tree_em import TreeEM, wrapped_tree_em


class MultipleRestartEM(TreeEstimator):
    """Take a few plain EM steps from each of many random starts, and run the best to convergence.

    Parameters
    ----------
    estimator
        The `TreeEM` whose settings the winner goes on under. Its `init_cpds` give the first start only.
    n_starts
        The number of starts.
    initial_steps
        The plain steps that each start takes, or None to run every start to convergence.
    seed
        Seeds the starts, in place of the estimator's seed. If neither is given, one is drawn and recorded.
    n_jobs
        The number of threads, in place of the estimator's. It does not change the result.

    Attributes
    ----------
    runs_
        Where each start ended: its `log_likelihood`, `objective`, `n_iter`, and whether it `converged` or `failed`.
    parameters_, state_names_, log_likelihood_, objective_, history_, n_iter_, converged_
        As in `TreeEM`, for the winner from its start on.
    """

    def __init__(
        self,
        estimator: TreeEM | None = None,
        n_starts: int = 16,
        initial_steps: int | None = 50,
        seed: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_starts = n_starts
        self.initial_steps = initial_steps
        self.seed = seed
        self.n_jobs = n_jobs
        super().__init__()

    def _tree_em(self) -> TreeEM:
        return wrapped_tree_em(self.estimator)

    def _search(self, estimation: Estimation, rng: np.random.Generator, workers: Workers) -> tuple[Estimate, bool]:
        steps = None if self.initial_steps is None else read_count("initial_steps", self.initial_steps, least=0)
        starts = estimation.draw_starts(rng, read_count("n_starts", self.n_starts))
        [(estimates, winner)] = restart(estimation.likelihood, estimation.rule, starts[None], steps, workers)
        estimates[winner] = leave_saddles(estimation.likelihood, estimation.rule, estimates[winner], rng, workers)
        if winner or not estimation.initial.any():  # The pairing of the user's own start stands.
            estimates[winner] = pair_by_profiles(estimation, estimates[winner], workers)
        self.runs_ = tabulate(estimates, "start")
        return estimates[winner], winner == 0


def tabulate(estimates: Sequence[Estimate], index_name: str) -> pd.DataFrame:
    columns = ["log_likelihood", "objective", "n_iter", "converged", "failed"]
    rows = [(s.log_likelihood, s.objective, len(s.history), s.converged, s.has_failed) for s in estimates]
    return pd.DataFrame(rows, columns=columns).rename_axis(index_name)
