"""The tree search's way to the families' M-steps: a compiled one where a family has that, and else its own `step`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ..engine.kernel.jit import compiled
from ..support.arrays import Floats, Ints
from .features import WhitenedFeatures, count_average_rows, maximize
from .gaussian_search import GaussianFeatures, fit_normals
from .loglinear import OrdinalFeatures, fit_effects
from .poisson import PoissonFeatures, fit_rates
from .search_features import FEWEST_ANSWERS, SPIKE_FORFEIT, Records, SearchFeatures

_RECORD_TYPES = OrdinalFeatures.record_type, PoissonFeatures.record_type, GaussianFeatures.record_type
_ORDINAL, _POISSON, _GAUSSIAN = range(len(_RECORD_TYPES))
MOST_COMPILED_FEATURES = 2
# The log-likelihood of a state's average rows, for each of its own rows, below which only they keep it from shrinking.
_HELD_OPEN = -0.25


class CompiledColumns(NamedTuple):
    """The records of some columns, by family."""

    ordinal: Records
    poisson: Records
    gaussian: Records
    places: Ints  # for each key: its family, its first record, and the end of its records


def pack_records(by_key: Mapping[int, SearchFeatures], n_keys: int) -> CompiledColumns:
    """Gather the records of some columns, which `compiled_step` finds again by their keys."""
    places = np.full((n_keys, 3), -1)
    by_family = []
    for family, record_type in enumerate(_RECORD_TYPES):
        records: list[tuple[object, ...]] = []
        for key, column in by_key.items():
            if column.record_type is record_type:
                first = len(records)
                records += column.records()
                places[key] = family, first, len(records)
        by_family.append(np.array(records, dtype=record_type))
    return CompiledColumns._make([*by_family, places])


@compiled
def compiled_step(columns: CompiledColumns, key: int, counts: Floats, means: Floats, weights: Floats) -> bool:
    """Take a column's M-step from its (state, feature) means, and return whether a state is a spike.

    It writes into `weights` each state's constant, and then the weights of its features.
    """
    family = columns.places[key, 0]
    first = columns.places[key, 1]
    if family == _ORDINAL:
        fit_effects(columns.ordinal[first : columns.places[key, 2]], counts, means, weights)
    elif family == _POISSON:
        fit_rates(columns.poisson[first], means, weights)
    elif family == _GAUSSIAN:
        return fit_normals(columns.gaussian[first], counts, means, weights)
    return False


class PythonStep:
    """The M-step of the columns that have no compiled one.

    Each comes with the places of its statistics in a vector, as (state, slot): those of the constant, of its features
    and, if it has gaps, of their indicator. Its weights have the same places.
    """

    def __init__(self, columns: Iterable[tuple[SearchFeatures, Ints]]) -> None:
        alike = defaultdict(list)
        for column, places in columns:
            assert isinstance(column, WhitenedFeatures)
            alike[column.family, places.shape].append((column, places))
        self._batches = [_ColumnBatch(*zip(*batch, strict=True)) for batch in alike.values()]

    def weights(self, statistics: Floats, prior: float) -> Floats:
        """Return the (model, entry) weights for statistics of that shape, to which it adds `prior` average rows."""
        weights = np.zeros(statistics.shape)
        for batch in self._batches:
            # A latent's columns share the place of the constant.
            np.add.at(weights.T, batch.places.T, batch.weights(statistics[:, batch.places], prior).T)
        return weights


class _ColumnBatch:
    """Columns of one family whose statistics have one shape, so that one call of `step` serves them all."""

    def __init__(self, columns: tuple[WhitenedFeatures, ...], places: tuple[Ints, ...]) -> None:
        self.places = np.array(places)  # (column, state, slot)
        self._family = columns[0].family
        self._to_family = np.array([column.to_family for column in columns])
        self._averages = np.array([column.averages for column in columns])[:, None]
        self._pooled_coefficients = np.array([column.pooled_coefficients for column in columns])
        self._pooled_weights = self._family.weights(self._pooled_coefficients)
        self._resolutions = np.array([[column.scale.resolution / column.scale.deviation] for column in columns])
        self._most_tied = np.array([[[column.most_tied]] for column in columns])
        self._has_gaps = np.array([[[column.has_gaps]] for column in columns])

    def weights(self, statistics: Floats, prior: float) -> Floats:
        """Return the (model, column, state, slot) weights for statistics of that shape."""
        counts = statistics[..., :1] - self._has_gaps * statistics[..., -1:]
        has_answers = counts > FEWEST_ANSWERS
        n_average = count_average_rows(counts, prior)
        sums = (statistics @ self._to_family) * has_answers + n_average * self._averages
        coefficients = maximize(self._family, self._pooled_coefficients, sums)
        weights = self._family.weights(coefficients) - self._pooled_weights

        is_spike = self._family.find_spikes(coefficients, sums, self._resolutions)[..., 0]
        if not self._family.is_whole:  # A density has no bound, so a state that ties could fill may be a spike too.
            of_average_rows = n_average * (weights * self._averages).sum(axis=-1, keepdims=True)
            is_held_open = has_answers & (of_average_rows < _HELD_OPEN * counts)
            is_spike = is_spike | (is_held_open & (counts < 2 * self._most_tied)).any(axis=(-2, -1))
        by_slot = weights @ self._to_family.mT
        by_slot[..., 0] -= SPIKE_FORFEIT * is_spike[..., None]
        return np.asarray(by_slot)
