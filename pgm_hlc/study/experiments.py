"""The paper's runs on one training set."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..estimators.estimation import Estimation, read_estimation
from ..estimators.tree_em import TreeEM
from ..optimize.racing import restart
from ..support.workers import Workers
from .design import PAPER_METHODS, PLAIN, THRESHOLD, Design, Restarts, TrainingSet


class Run(NamedTuple):
    method: str
    run: int
    log_likelihood: float
    passes: int  # over the data, by all of the run's starts
    converged: bool


def run_paper_methods(design: Design, training_set: TrainingSet, workers: Workers) -> Iterator[Run]:
    estimation = read_estimation(TreeEM(accelerate=False, tol=THRESHOLD), *design.draw(training_set), None, workers)
    for method in PAPER_METHODS if training_set.in_figure_3 else [PLAIN]:
        seed = design.seed_for(training_set.name, method)
        yield from run_restarts(estimation, method, PAPER_METHODS[method], design.n_runs, seed, workers)


def run_restarts(
    estimation: Estimation, method: str, restarts: Restarts, n_runs: int, seed: int, workers: Workers
) -> Iterator[Run]:
    """Independent runs of multiple restart EM, in one batch."""
    starts = estimation.draw_starts(np.random.default_rng(seed), n_runs * restarts.n_starts)
    starts = starts.reshape(n_runs, restarts.n_starts, -1)
    for run, (estimates, winner) in enumerate(
        restart(estimation.likelihood, estimation.rule, starts, restarts.initial_steps, workers)
    ):
        passes = sum(len(estimate.history) for estimate in estimates)
        yield Run(method, run, estimates[winner].log_likelihood, passes, estimates[winner].converged)
