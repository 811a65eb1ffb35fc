"""Learning a tree again from resampled rows."""

from dataclasses import replace

import numpy as np

from ..support.workers import Workers
from .answers import Answers, SortedRows
from .compare import splits_of
from .policy import StructureSearch
from .task import Goal


def replicate_splits(
    rows: SortedRows, goal: Goal, effort: float, rng: np.random.Generator, workers: Workers
) -> set[int]:
    """Return the splits of the tree that a short search finds, from scratch, in a bootstrap sample."""
    drawn, weights = rows.with_weights(rows.resampled(rng))
    answers = Answers(SortedRows.of(drawn, goal.columns, weights), goal.columns)
    model = StructureSearch(answers, replace(goal, workers=workers), effort, rng).sketch()
    return set(splits_of(model.tree, model.names).values())
