"""What the study runs: its training sets, its methods and its seeds."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..model.hlc import HLCModel
from ..support.arguments import read_count
from .models import LEVELS, strong_dependence_model

ZEROS_LEVEL = 3
ZERO_FRACTION = 0.15
THRESHOLD = 1e-4


class Restarts(NamedTuple):
    n_starts: int
    initial_steps: int | None


PLAIN = "plain"
FEW_RESTARTS = "4x10"
MANY_RESTARTS = "16x50"
PAPER_METHODS = {PLAIN: Restarts(1, None), FEW_RESTARTS: Restarts(4, 10), MANY_RESTARTS: Restarts(16, 50)}


class TrainingSet(NamedTuple):
    level: int
    zero_fraction: float
    model: int  # from 1
    n_rows: int

    @property
    def model_name(self) -> str:
        return f"level{self.level}{'-zeros' if self.zero_fraction else ''}-model{self.model}"

    @property
    def name(self) -> str:
        return f"{self.model_name}-rows{self.n_rows}"

    @property
    def in_figure_3(self) -> bool:
        return self.model == 1 and not self.zero_fraction


# The columns of a table of runs that say which training set a run is on.
TRAINING_SET = list(TrainingSet._fields)


@dataclass(frozen=True)
class Design:
    """The size and the seed of a study. The defaults are the paper's.

    Parameters
    ----------
    seed
        Seeds the models, the data and the starts.
    sizes
        The numbers of rows drawn from each model.
    n_models
        The models at each level.
    n_runs
        The runs of each of the paper's methods on a training set.
    n_strategy_runs, max_passes
        The runs of each other strategy on a training set, and the passes over the data that one may make.
    """

    seed: int = 0
    sizes: tuple[int, ...] = (100, 500, 1000, 5000)
    n_models: int = 5
    n_runs: int = 100
    n_strategy_runs: int = 10
    max_passes: int = 4000

    def __post_init__(self) -> None:
        for name, least in {"seed": 0, "n_models": 1, "n_runs": 1, "n_strategy_runs": 1, "max_passes": 100}.items():
            object.__setattr__(self, name, read_count(name, getattr(self, name), least))
        if not np.iterable(self.sizes) or not (sizes := {read_count("Each of sizes", size) for size in self.sizes}):
            raise ValueError(f"sizes must list numbers of rows, such as (100, 500), not {self.sizes!r}.")
        object.__setattr__(self, "sizes", tuple(sorted(sizes)))

    @property
    def training_sets(self) -> list[TrainingSet]:
        families = [*((level, 0.0) for level in LEVELS), (ZEROS_LEVEL, ZERO_FRACTION)]
        models = range(1, self.n_models + 1)
        return [TrainingSet(*family, model, size) for family in families for model in models for size in self.sizes]

    def seed_for(self, *purpose: object) -> int:
        """A seed that depends on its purpose alone, so that the work can be done in any order.

        Parameters
        ----------
        *purpose
            Names and numbers that say what the seed is for.

        Returns
        -------
        int
            The seed.
        """
        return int(np.random.SeedSequence([self.seed, zlib.crc32(repr(purpose).encode())]).generate_state(1)[0])

    def draw(self, training_set: TrainingSet) -> tuple[HLCModel, pd.DataFrame]:
        """The generative model and the rows of a training set.

        Parameters
        ----------
        training_set
            One of `training_sets`.

        Returns
        -------
        model : HLCModel
            The model that drew the rows.
        rows : pandas.DataFrame
            A column for each of its leaves.
        """
        model = strong_dependence_model(
            training_set.level, zero_fraction=training_set.zero_fraction, seed=self.seed_for(training_set.model_name)
        )
        return model, model.simulate(training_set.n_rows, seed=self.seed_for(training_set.name))


QUICK = Design(sizes=(100, 500), n_models=2, n_runs=16, n_strategy_runs=1, max_passes=1000)


def figure_3_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs on the training sets that Figure 3 shows."""
    return runs[[TrainingSet(*key).in_figure_3 for key in runs[TRAINING_SET].itertuples(index=False)]]
