"""EM with a search for the global maximum."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from ..optimize.climb import Estimate, leave_saddles
from ..optimize.search import ALL_MOVES, DEFAULT_STARTS, GlobalSearch
from ..optimize.starts import STARTS
from ..optimize.tuning import SearchTuning
from ..support.alerts import warn
from ..support.arguments import Seed, read_amount, read_count
from ..support.options import option
from ..support.wording import listing
from ..support.workers import Workers
from .base import TreeEstimator
from .collapse import search_properly
from .estimation import Estimation, Settings
from .pairing import pair_by_profiles
from .restarts import tabulate
from .tree_em import TreeEM, wrapped_tree_em


class UnreplicatedWarning(ConvergenceWarning):  # type: ignore[misc]
    """Only one of the independent searches reached the best value, so a higher one may exist."""


class GlobalSearchEM(TreeEstimator):
    """Run independent searches until they agree. Each races many starts, and then repairs its leaders.

    Parameters
    ----------
    estimator
        The `TreeEM` whose settings apply. Its `init_cpds` give one start of the first search. Its `update`
        must be "standard".
    effort
        Scales how many searches must agree, and the most work that they may do. Work is counted, not timed.
    seed
        Seeds the searches, in place of the estimator's seed. If neither is given it is 0, so a fit is repeatable.
    n_jobs
        The number of threads, in place of the estimator's. It does not change the result.
    starts
        The kinds of start, from "random", "anchored", "annealed" and "subsampled". By default the middle two.
    moves
        The kinds of repair, from "redraw", "split_merge", "reheat", "perturb", "recombine" and "cool". By default all.
    max_passes
        Roughly the most passes over the data for all searches together, in place of the limit that `effort` sets.

    Attributes
    ----------
    n_agreeing_
        How many searches reached the best value. If only one did, there is an `UnreplicatedWarning`. Where many runs
        end in spikes, fewer than four count as one.
    runs_
        Where each search ended, as in `MultipleRestartEM`. `n_iter` counts all of its passes. If they do not agree,
        a last, `pooled` search goes on from all their leaders.
    total_passes_
        The passes of all searches.
    parameters_, state_names_, log_likelihood_, objective_, history_, n_iter_, converged_
        As in `TreeEM`, for the winner's last run of EM.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> search = GlobalSearchEM(effort=2)
    >>> model = HLCModel.latent_class(list("ABCDEFG"), 3).fit(datasets.load("carcinoma"), search)
    >>> round(search.log_likelihood_, 1), search.n_agreeing_ > 1
    (-293.7, True)
    """

    _tuning = SearchTuning()  # Benchmarks replace it.

    def __init__(
        self,
        estimator: TreeEM | None = None,
        effort: float = 1.0,
        seed: Seed = None,
        n_jobs: int | None = None,
        starts: Sequence[str] | None = None,
        moves: Sequence[str] | None = None,
        max_passes: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.effort = effort
        self.seed = seed
        self.n_jobs = n_jobs
        self.starts = starts
        self.moves = moves
        self.max_passes = max_passes
        super().__init__()

    def _tree_em(self) -> TreeEM:
        em = wrapped_tree_em(self.estimator)
        if em.update != "standard":  # the starts and the repairs need the true expected counts
            raise ValueError(
                f"GlobalSearchEM takes only update='standard', not {em.update!r}. Use MultipleRestartEM for the others."
            )
        return em

    def _choose_seed(self, em: Settings) -> Seed:
        seed = super()._choose_seed(em)
        return 0 if seed is None else seed  # Where maxima tie or lie on a ridge, chance would pick the answer.

    def _agreement(self) -> tuple[int, int]:
        return int((~self.runs_["pooled"]).sum()), self.n_agreeing_

    def _search(self, estimation: Estimation, rng: np.random.Generator, workers: Workers) -> tuple[Estimate, bool]:
        search = GlobalSearch(
            estimation.likelihood,
            estimation.rule,
            estimation.given,
            workers,
            effort=read_amount("effort", self.effort, positive=True),
            starts=_read_names("starts", DEFAULT_STARTS if self.starts is None else self.starts, STARTS, least=1),
            moves=_read_names("moves", ALL_MOVES if self.moves is None else self.moves, ALL_MOVES, least=0),
            max_passes=None if self.max_passes is None else read_count("max_passes", self.max_passes),
            tuning=self._tuning,
        )
        found, self._is_below_special_case = search_properly(search, estimation, rng)
        estimates = [each.leaders[0] for each in found]
        winner = int(np.argmax([estimate.objective for estimate in estimates]))
        estimates[winner] = leave_saddles(estimation.likelihood, estimation.rule, estimates[winner], rng, workers)
        best = estimates[winner]
        paired = pair_by_profiles(estimation, best, workers)
        if paired is not best:  # The searches agree only if their own pairings lead there too.
            estimates = [paired if each is best else pair_by_profiles(estimation, each, workers) for each in estimates]
            found = [each._replace(leaders=[own]) for each, own in zip(found, estimates, strict=True)]
            winner = int(np.argmax([estimate.objective for estimate in estimates]))
        self.runs_ = tabulate(estimates, "search")
        self.runs_[["n_iter", "pooled"]] = pd.DataFrame([(each.n_passes, each.pooled) for each in found])
        self.total_passes_ = int(self.runs_["n_iter"].sum())
        self.n_agreeing_ = search.count_agreeing(found)
        return estimates[winner], False

    def _warn_of_search(self) -> None:
        if self.n_agreeing_ == 1:
            warn(
                "Only one of the independent searches counts as reaching the best value, so a higher one may exist. "
                f"Raise {option('effort')}, or use fewer states.",
                UnreplicatedWarning,
            )


def _read_names(argument: str, names: Any, known: Collection[str], least: int) -> list[str]:
    if not isinstance(names, list | tuple) or len(names) < least or not all(name in list(known) for name in names):
        raise ValueError(f"{argument} must be a list of some of {listing(known)}, not {names!r}.")
    return list(names)
