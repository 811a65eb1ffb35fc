"""Rows drawn from a fitted model."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pgmpy.base import DAG
from scipy.special import softmax

from ..core.fit import Fit
from ..core.pgmpy_io import read_fit
from ..data.columns import plain_index
from ..data.dtypes import has_value
from ..data.sample import LocalData, as_frame
from ..engine import rows
from ..support.arguments import Seed, read_count, read_seed
from ..support.arrays import Floats
from ..support.wording import listing
from .evidence import Assignment, Evidence, condition, no_evidence, read_evidence, read_fit_for
from .prediction import complete_columns, frame_of

_DEFAULT_N_SAMPLES = 10  # as in pgmpy


def simulate(
    model: DAG,
    n_samples: int | None,
    evidence: Assignment | None,
    include_latents: bool,
    seed: Seed,
    given: LocalData | None = None,
) -> pd.DataFrame:
    """Return draws given `evidence`, in the model's order. Discrete columns are categorical."""
    fit = read_fit_for(model, given)
    declared = fit.schema.declarations
    n_rows = count_rows(n_samples, given)
    evidence = read_evidence(fit.schema, evidence)
    nodes = [node for node in model if include_latents or node not in fit.schema.latents]
    rng = read_seed(seed)
    if not declared.given_columns and not declared.numeric:
        index = pd.RangeIndex(n_rows) if given is None else as_frame(given).index
        return _draw_from_tables(fit, index, evidence, nodes, rng)
    if given is not None:
        frame = as_frame(given)
        return _draw_given(fit, frame[fit.schema.reader.given.find_in(frame)], evidence, nodes, rng)
    # A frame must have rows, so none are asked for by drawing one and dropping it.
    groups = _draw_groups(fit, max(n_rows, 1), evidence, rng)
    return _draw_given(fit, groups, evidence, nodes, rng).iloc[:n_rows]


def count_rows(n_samples: int | None, given: LocalData | None) -> int:
    """Return how many rows to draw."""
    if given is None:
        return _DEFAULT_N_SAMPLES if n_samples is None else read_count("n_samples", n_samples, least=0)
    if not isinstance(as_frame(given), pd.DataFrame):
        raise TypeError(f"given must be a DataFrame with a row for each draw, not {type(given).__name__}.")
    if n_samples not in (None, len(given)):
        raise ValueError(f"A row is drawn for each of the {len(given):,} rows of given. Leave out n_samples.")
    return len(given)


def restore_scales(model: DAG, samples: pd.DataFrame, kept: Collection[Hashable]) -> None:
    """Give the ordinal items that pgmpy's sampler drew their order and their steps. The `kept` ones were not drawn."""
    for node, column in read_fit(model).schema.column_of.items():
        if column.is_ordered and node not in kept:
            for name in filter(samples.__contains__, (node, f"{node}_full")):
                samples[name] = column.decode_draws(column.encode(samples[name]))


def _draw_from_tables(
    fit: Fit, index: "pd.Index[Any]", evidence: Assignment, nodes: Sequence[Hashable], rng: np.random.Generator
) -> pd.DataFrame:
    """All rows have the same tables, so these are conditioned on the evidence just once."""
    schema = fit.schema
    tables = fit.distribution.tables()
    if evidence:
        tables = condition(schema, tables, evidence)
    unobserved, codes = no_evidence(schema, len(index))
    states = rows.sample(unobserved.tree, tables, codes, rng)
    return frame_of(nodes, (schema.column_of[node].decode_draws(states[schema.number[node]]) for node in nodes), index)


def _draw_groups(fit: Fit, n_rows: int, evidence: Assignment, rng: np.random.Generator) -> pd.DataFrame:
    """Return what each row is conditional on. Only groups can be drawn, since the model knows their shares."""
    declared = fit.schema.declarations
    if needed := [name for name in declared.given_columns if name != declared.group]:
        raise ValueError(f"The model is conditional on {listing(needed)}. Pass a frame with those columns as given=.")
    frame = pd.DataFrame(index=pd.RangeIndex(n_rows))
    if declared.group is None:
        return frame
    groups = plain_index(*fit.schema.groups.labels)
    shares = np.asarray(fit.schema.groups.shares)
    if evidence:
        one_of_each = pd.DataFrame(index=range(len(groups)))
        one_of_each[declared.group] = groups
        log_likelihoods = _log_likelihoods(_as_rows(fit, one_of_each, evidence), evidence)
        shares = softmax(np.log(shares) + log_likelihoods)
    frame[declared.group] = pd.Categorical.from_codes(rng.choice(len(groups), n_rows, p=shares), groups)
    return frame


def _draw_given(
    fit: Fit, given: pd.DataFrame, evidence: Assignment, nodes: Sequence[Hashable], rng: np.random.Generator
) -> pd.DataFrame:
    """Return a draw of the nodes for each row of `given`, followed by that row."""
    known = _as_rows(fit, given, evidence)
    if evidence:
        _log_likelihoods(known, evidence)  # Raises if it is impossible.
    drawn = complete_columns(known, nodes, rng, as_draws=True)
    frame = frame_of([*nodes, *given.columns], [*drawn, *(column.array for _, column in given.items())], given.index)
    for timing in fit.schema.timings:  # A wave that has no time did not take place.
        for wave, column in zip(timing.waves, timing.columns, strict=True):
            if not (is_timed := has_value(given[column])).all():
                frame[wave] = frame[wave].where(is_timed)
    return frame


def _as_rows(fit: Fit, given: pd.DataFrame, evidence: Assignment) -> Evidence:
    """Return the rows of `given`, each with all of the evidence."""
    known = given.copy()
    for node, state in evidence.items():
        known[node] = [state] * len(known)
    return Evidence(fit, known, list(evidence))


def _log_likelihoods(known: Evidence, evidence: Assignment) -> Floats:
    """Return the log-likelihood of the evidence in each row. Raises if no row can have it."""
    log_likelihoods = known.distribution.log_likelihoods(known.rows, known.weights)
    if np.isneginf(log_likelihoods).all():
        raise ValueError(
            f"The evidence on {listing(evidence)} is impossible: the model gives it probability 0. "
            "Correct the evidence, or leave some of it out."
        )
    return log_likelihoods
