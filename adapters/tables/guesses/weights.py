"""Which column weights the rows, and what its weights mean."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pgm_hlc.data.suspects import COUNT_NAME
from pgm_hlc.data.weights import lists_patterns, unstated_type_error
from pgm_hlc.support.arrays import Floats

from ..cells import TableCells
from ..codebook import Codebook, SettingGuess, with_guesses
from ..columns import SourceColumn
from ..decimal_marks import UnclearMarkError

# A column called "weight" whose numbers keep within this range, and vary this little, is that of a body.
_BODY_WEIGHTS = (25, 700)
_BODY_VARIATION = 0.35


def guess_weight(
    guesses: list[SettingGuess], cells: TableCells, codebook: Codebook, items: Sequence[str]
) -> list[SettingGuess]:
    """The guesses, with at most one weight among them, and then the type of the weight."""
    stated = codebook.named("weight")
    proposed = [each.column for each in guesses if each.settings.get("role") == "weight"]
    name = next(iter(stated or proposed), None)
    weights = None if name is None or codebook[name].weight_type else _read_weights(cells, codebook, name)
    if stated or len(proposed) > 1 or weights is None or _is_body_weight(weights):
        guesses = [as_left_out(each) if each.settings.get("role") == "weight" else each for each in guesses]
    if weights is None or name not in with_guesses(codebook, guesses).named("weight"):
        return guesses

    are_whole = not (weights % 1).any()
    if are_whole and (weights.max() == 1 or lists_patterns(cells.texts[list(items)])):
        return guesses  # They can only be frequencies.
    are_counts = are_whole and (COUNT_NAME.fullmatch(str(name)) or weights.min() <= 1)
    kind, reason = ("frequency", "count rows") if are_counts else ("sampling", "be survey weights")
    return [
        *guesses,
        SettingGuess(name, {"weight_type": kind}, f"its numbers seem to {reason}", str(unstated_type_error(None))),
    ]


def _read_weights(cells: TableCells, codebook: Codebook, name: str) -> Floats | None:
    """Its numbers, if it has any. Reading the table reports whatever else it holds."""
    try:
        column = SourceColumn.read(cells, codebook, name)
    except UnclearMarkError:
        return None
    amounts: Any = pd.to_numeric(pd.Series(column.amounts(())), errors="coerce").dropna()
    return amounts.to_numpy(dtype=np.float64) if len(amounts) else None


def _is_body_weight(weights: Floats) -> bool:
    least, most = _BODY_WEIGHTS
    return bool(least <= weights.min() and weights.max() <= most and weights.std() < _BODY_VARIATION * weights.mean())


def as_left_out(guess: SettingGuess) -> SettingGuess:
    return guess._replace(settings={"role": "left out", "reason": guess.reason})
