"""Whether the rows' times, covariates and gaps can identify a growth curve."""

from collections.abc import Collection, Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..data.parts import Dataset
from ..data.reader import RowReader
from ..data.sample import Sample
from ..families.family import Block
from ..families.predictor import Predictor
from ..families.random_effects import RandomEffects
from ..support.arrays import MISSING, Floats
from ..support.options import option
from ..support.wording import listing
from .schema import Schema

_SINGULAR = 1e-10  # the least eigenvalue of a matrix of correlations
_ROWS_PER_CHUNK = 1000
_MOST_TIMINGS = 300  # different ones that are looked at, besides one for each pattern of gaps


class _Information(NamedTuple):
    """What a curve's rows would tell if its waves were independent, with a variance of 1."""

    of_means: Floats
    of_variances: Floats


def check_curves(schema: Schema, data: Dataset, given: Collection[Hashable]) -> None:
    """Raise unless each curve that is not `given` has enough answers at different times, in each group of its own."""
    blocks = [b for b in schema.specification.parametric if b.units.clock is not None and b.nodes[0] not in given]
    waves = [[schema.nodes[node] for node in block.members[0]] for block in blocks]
    by_part = data.collect(partial(_measure_curves, schema.reader, blocks, waves))
    for block, names, parts in zip(blocks, waves, zip(*by_part, strict=True), strict=True):
        of_means, of_variances = map(np.add.reduce, zip(*parts, strict=True))
        where = "" if block.group is None else f" in the group {schema.groups.labels[block.group]!r}"
        if _is_singular(of_means):
            covariates = names[0] in schema.designs
            raise ValueError(
                f"The answers to {listing(names)}{where} cannot identify every growth factor"
                f"{' and its slopes' * covariates}: they lie at too few times{' or covariates' * covariates}. "
                f"Lower {option('degree')}{', or leave a covariate out' * covariates}."
            )
        if _is_singular(of_variances):
            raise ValueError(
                f"The answers to {listing(names)}{where} cannot tell the random effects from the residuals: too few "
                f"waves are answered together. Lower {option('random_effects')}, or set {option('equal_residuals')}."
            )


def _measure_curves(
    reader: RowReader, blocks: Sequence[Block], waves: Sequence[Sequence[Hashable]], part: Sample
) -> list[_Information]:
    all_rows = part.rows(reader).observations
    found = []
    for block, names in zip(blocks, waves, strict=True):
        rows = all_rows
        if block.group is not None and rows.groups is not None:
            rows = rows.take(rows.groups == block.group)
        is_seen = (rows.codes[[reader.names.index(name) for name in names]] != MISSING).T
        inputs = np.empty((0, len(rows))) if rows.numbers is None else rows.numbers[list(block.inputs[0])]
        predictor: Predictor = block.family.predictor  # type: ignore[attr-defined]
        inputs = inputs[len(block.units.scales) :]
        of_means = np.zeros((len(predictor.sharing),) * 2)
        for some in (slice(first, first + _ROWS_PER_CHUNK) for first in range(0, len(rows), _ROWS_PER_CHUNK)):
            design = predictor.read(inputs[:, some]).design()[is_seen[some]]
            of_means += design.T @ design
        effects = getattr(block.family, "covariance", None)
        if not isinstance(effects, RandomEffects):
            found.append(_Information(of_means, np.eye(1)))
            continue
        places = np.unique(is_seen, axis=0, return_index=True)[1]
        if predictor.has_times_by_row:
            timings = np.unique(inputs[predictor.n_covariates :], axis=1, return_index=True)[1]
            places = np.append(places, timings[:: len(timings) // _MOST_TIMINGS + 1])
        found.append(
            _Information(of_means, effects.design_information(predictor.read(inputs[:, places]).basis, is_seen[places]))
        )
    return found


def _is_singular(information: Floats) -> bool:
    sizes = np.sqrt(np.maximum(information.diagonal(), _SINGULAR))
    return bool(np.linalg.eigvalsh(information / np.outer(sizes, sizes))[0] < _SINGULAR)
