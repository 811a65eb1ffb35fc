"""A whole study, as independent units of work that survive an interruption."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from functools import partial
from typing import NamedTuple

import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from tqdm.auto import tqdm

from ..support.atomic import FilePath
from ..support.backends import map_on_backend
from ..support.progress import count_threads, shows_progress
from ..support.workers import Workers
from .design import Design, TrainingSet
from .experiments import Run, run_paper_methods
from .folder import StudyFolder
from .shortfalls import with_shortfalls
from .strategies import run_strategies

_Piece = tuple[str, pd.DataFrame]  # the name of a unit, and its runs


class _Unit(NamedTuple):
    name: str
    training_set: TrainingSet
    experiment: Callable[[Design, TrainingSet, Workers], Iterator[Run]]


class _Brake:
    """Stops the threads, which joblib cannot do. Unlike an `Event`, it can be pickled for other backends."""

    pulled = False

    def check(self, _n_passes: int) -> None:
        if self.pulled:
            raise CancelledError


def run_study(
    folder: FilePath,
    design: Design | None = None,
    strategies: bool = False,
    n_jobs: int | None = -1,
    show_progress: bool = True,
) -> pd.DataFrame:
    """Run the paper's experiments, or what `folder` still lacks of them.

    The work goes through joblib, on threads unless `joblib.parallel_config` names another backend. Only the calling
    process touches the folder.

    Parameters
    ----------
    folder
        A new or empty folder, or that of a study to resume.
    design
        The size and the seed of the study. The default is the paper's.
    strategies
        Whether to run the other ways to avoid local maxima too.
    n_jobs
        The number of threads, or -1 for one per core. It does not change the result.
    show_progress
        Whether to show a bar in a terminal or a notebook.

    Returns
    -------
    pandas.DataFrame
        A row per run, with its training set, method, log-likelihood and shortfall. It is also written to runs.csv.
    """
    design = design or Design()
    n_threads = count_threads(n_jobs)
    store = StudyFolder(folder, design)
    units = [_Unit(each.name, each, run_paper_methods) for each in design.training_sets]
    if strategies:
        shown = [each for each in design.training_sets if each.in_figure_3]
        units += [_Unit(f"{each.name}-strategies", each, run_strategies) for each in shown]

    pending = [unit for unit in units if not store.has_piece(unit.name)]
    n_done = len(units) - len(pending)
    hidden = not (show_progress and shows_progress() and pending)
    # Levels differ a hundredfold in cost, so a forecast of the time left would mislead.
    layout = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}]"
    bar = tqdm(desc="Study", total=len(units), initial=n_done, bar_format=layout, disable=hidden)
    with bar, warnings.catch_warnings(), closing(_run_units(design, pending, n_threads)) as finished:
        # Capped searches warn as a matter of course. The filter is set here because threads share it.
        warnings.simplefilter("ignore", ConvergenceWarning)
        for name, piece in finished:
            store.write_piece(name, piece)
            bar.update()

    runs = with_shortfalls(store.read_pieces(unit.name for unit in units))
    store.write_runs(runs)
    return runs


def _run_units(design: Design, units: Sequence[_Unit], n_threads: int) -> Generator[_Piece, None, None]:
    brake = _Brake()
    try:
        yield from map_on_backend(partial(_run_unit, design, brake), units, n_threads, in_order=False)
    finally:
        brake.pulled = True


def _run_unit(design: Design, brake: _Brake, unit: _Unit) -> _Piece:
    with Workers(1, brake.check) as workers:
        runs = unit.experiment(design, unit.training_set, workers)
        return unit.name, pd.DataFrame([unit.training_set._asdict() | run._asdict() for run in runs])
