"""Labels that a fitted model lacks, read as gaps."""

import math
from collections.abc import Hashable

import numpy as np
import pandas as pd
from scipy.special import nbdtrc

from pgm_hlc import LatentTreeModel
from pgm_hlc.core.population import PopulationView
from pgm_hlc.data.frames import States
from pgm_hlc.support.wording import listing

# Fewer unseen cells than this may be a rare label that the training rows happened to lack.
_MANY_CELLS = 20
_FEW_ROWS = 5  # including the pseudo-counts of a few classes
# So low that a grid search over hundreds of columns does not meet it by luck.
_BEYOND_CHANCE = 1e-6


def mask_rare_labels(
    model: LatentTreeModel, data: pd.DataFrame, states: States, only_by_chance: bool = False
) -> pd.DataFrame:
    """Make unseen labels gaps. Data in another coding is refused: as all gaps, it would get a perfect score.

    With `only_by_chance`, so is any label too common for the training rows to have missed it.
    """
    masked = model.mask_unseen(data)
    is_known = masked.notna().to_numpy()
    is_unseen = data.notna().to_numpy() & ~is_known
    n_known = is_known.sum(axis=0)
    n_unseen = is_unseen.sum(axis=0)
    knows_nothing = not n_known.any() and n_unseen.sum() > 1
    n_rare = _count_rare_states(model) if only_by_chance else {}
    n_trained = model.fit_record.n_rows if model.fit_record else 0
    new_share = len(data) / (len(data) + n_trained)
    # A new wave in another coding may show in a few cells of many columns.
    is_recoded = only_by_chance and _is_beyond_chance(n_unseen.sum(), sum(n_rare.values()), new_share)
    for place in n_unseen.nonzero()[0]:
        name = data.columns[place]
        counts = data.iloc[is_unseen[:, place], place].astype(object).value_counts()
        is_respelled = not set(map(_spelling, counts.index)).isdisjoint(map(_spelling, states[name]))
        is_common = only_by_chance and (
            counts.max() * math.log(new_share) < math.log(_BEYOND_CHANCE)
            or _is_beyond_chance(n_unseen[place], n_rare[name], new_share)
        )
        if (
            knows_nothing
            or is_recoded
            or is_respelled
            or is_common
            or n_unseen[place] >= max(_MANY_CELLS, n_known[place])
        ):
            raise ValueError(
                f"Column {name!r} holds {listing(counts.index)}, but fit saw {listing(states[name])}. Only rare unseen "
                "labels count as gaps. Use the types and coding of fit, shuffle sorted rows, and drop identifiers."
            )
    return masked


def _spelling(label: object) -> str:
    return " ".join(str(label).casefold().split()).removesuffix(".0")


def _count_rare_states(model: LatentTreeModel) -> dict[Hashable, int]:
    """Per column, 1 plus the states that the fit saw only a few times, which foretell others (Good 1953)."""
    population = PopulationView.of(model)
    n_rows = model.fit_record.n_rows if model.fit_record else 0
    margins = dict(zip(population.names, population.margins, strict=True))
    return {name: 1 + int(np.sum(margins[name] * n_rows < _FEW_ROWS)) for name in population.schema.columns}


def _is_beyond_chance(n_unseen: int, n_rare: int, new_share: float) -> bool:
    """A rare answer is in a new row with the probability `new_share`, so their count is negative binomial."""
    return bool(n_unseen and nbdtrc(int(n_unseen) - 1, n_rare, 1 - new_share) < _BEYOND_CHANCE)
