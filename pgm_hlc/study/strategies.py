"""Other ways to avoid local maxima, each with the same cap on its passes over the data."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from ..estimators.estimation import read_estimation
from ..estimators.global_search import GlobalSearchEM
from ..estimators.tree_em import TreeEM
from ..optimize.search import ALL_MOVES
from ..optimize.starts import STARTS
from ..support.workers import Workers
from .design import PAPER_METHODS, Design, Restarts, TrainingSet
from .experiments import Run, run_restarts
from .shortfalls import HIT_COLUMNS, with_shortfalls

RESTARTS = "restarts"
# The `starts` and the `moves` of each `GlobalSearchEM`.
SEARCHES: dict[str, tuple[list[str] | None, list[str] | None]] = {
    **{f"{start} starts": ([start], []) for start in STARTS},
    **{f"random starts + {move}": (["random"], [move]) for move in ALL_MOVES},
    "default mix": (None, None),
}

_INITIAL_STEPS = 50
_SHARE_FOR_STARTS = 0.75


def run_strategies(design: Design, training_set: TrainingSet, workers: Workers) -> Iterator[Run]:
    model, data = design.draw(training_set)

    # As many of the paper's restarts as fit. The winner is accelerated, like its rivals, and may use the other passes.
    n_starts = int(design.max_passes * _SHARE_FOR_STARTS) // _INITIAL_STEPS
    estimation = read_estimation(
        TreeEM(max_iter=design.max_passes - n_starts * _INITIAL_STEPS), model, data, None, workers
    )
    seed = design.seed_for(training_set.name, RESTARTS)
    yield from run_restarts(
        estimation, RESTARTS, Restarts(n_starts, _INITIAL_STEPS), design.n_strategy_runs, seed, workers
    )

    for method, (starts, moves) in SEARCHES.items():
        for run in range(design.n_strategy_runs):
            workers.report()
            search = GlobalSearchEM(
                TreeEM(show_progress=False),
                seed=design.seed_for(training_set.name, method, run),
                n_jobs=1,
                starts=starts,
                moves=moves,
                max_passes=design.max_passes,
            ).fit(model, data)
            yield Run(method, run, search.log_likelihood_, search.total_passes_, search.converged_)


def compare_strategies(runs: pd.DataFrame) -> pd.DataFrame:
    """Each strategy's hit rates, mean shortfall and mean passes, against the best that any method found.

    Parameters
    ----------
    runs
        The table that `run_study` returns with `strategies=True`.

    Returns
    -------
    pandas.DataFrame
        A row per strategy, with a column of hit rates for each tolerance.
    """
    scored = with_shortfalls(runs, best_of_all=True)
    columns = HIT_COLUMNS | {"Mean shortfall": "shortfall", "Mean passes": "passes"}
    by_strategy = scored[~scored["method"].isin(PAPER_METHODS)].groupby("method", sort=False)
    return by_strategy[list(columns.values())].mean().set_axis(list(columns), axis=1).rename_axis("Strategy")
