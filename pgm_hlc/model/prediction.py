"""Frames of predictions, from any fitted tree-shaped network."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..core.schema import Schema
from ..data.columns import header
from ..data.frames import check_frame, look_up
from ..data.impossible import warn_of_impossible
from ..data.sample import LocalData, as_frame
from ..support.arguments import Seed, read_seed
from ..support.arrays import MISSING, UNSEEN, Codes, Floats
from ..support.wording import listing, near_misses
from .evidence import Evidence, read_fit_for

_NO_PREDICTION = "Their predictions are gaps."


def predict(model: DAG, data: LocalData, stochastic: bool = False, seed: Seed = None) -> pd.DataFrame:
    """The model's columns of `data` with their gaps filled, and then the nodes that have no column."""
    fit = read_fit_for(model, data)
    frame = as_frame(data)
    given = evidence_columns(fit.schema, frame)
    evidence = Evidence(fit, data, given)
    nodes = given + _hidden_nodes(model, evidence.schema)
    columns = complete_columns(evidence, nodes, read_seed(seed) if stochastic else None)
    return frame_of(nodes, columns, frame.index)


def predict_probability(model: DAG, data: LocalData) -> pd.DataFrame:
    """A column `<node>_<state>` for each state of each discrete node that has no column in `data`."""
    fit = read_fit_for(model, data)
    frame = as_frame(data)
    evidence = Evidence(fit, data, evidence_columns(fit.schema, frame))
    nodes, columns = probability_columns(model, evidence.schema)
    return pd.DataFrame(evidence.spread(_posteriors(evidence, nodes), np.nan), frame.index.view(), columns, copy=False)


def probability_columns(model: DAG, schema: Schema) -> tuple[list[Hashable], "pd.Index[Any]"]:
    """The nodes that `predict_probability` reports, for a schema that observes the data's columns, and its header."""
    nodes = [node for node in _hidden_nodes(model, schema) if not schema.column_of[node].is_numeric]
    if not nodes:
        raise ValueError(
            "The data has a column for every node, so nothing is left to predict. "
            f"Drop the columns to predict, such as {schema.nodes[0]!r}."
        )
    return nodes, header([f"{node}_{state}" for node in nodes for state in schema.states[node]])


def classify(model: DAG, data: LocalData) -> pd.DataFrame:
    """A column for each latent, with its most probable class given the observed nodes."""
    fit = read_fit_for(model, data)
    schema = fit.schema
    if not schema.latents:
        raise ValueError("The model has no latents to classify by. Mark them with `model.latents = {...}`.")
    nodes = _hidden_nodes(model, schema)
    evidence = Evidence(fit, data)
    posteriors = _posteriors(evidence, nodes)
    posteriors[evidence.find_blank()] = np.nan
    bounds = pairwise(accumulate((len(schema.states[node]) for node in nodes), initial=0))
    modes = (evidence.spread(_modes(posteriors[:, start:end]), MISSING) for start, end in bounds)
    return frame_of(
        nodes,
        (schema.column_of[node].decode(own) for node, own in zip(nodes, modes, strict=True)),
        as_frame(data).index,
    )


def evidence_columns(schema: Schema, data: pd.DataFrame) -> list[Hashable]:
    """The columns of `data` that are nodes, latent or not."""
    check_frame(data)
    columns: list[Hashable] = [name for name in data.columns.tolist() if name in schema.number]
    if not columns:
        raise ValueError(
            f"None of the data's columns ({listing(data.columns)}) is in the model, whose nodes are "
            f"{listing(schema.nodes)}. Rename the columns to match."
        )
    if len(columns) < data.shape[1]:
        present = {*columns, *schema.declarations.given_among(data.columns)}
        absent = [name for name in schema.columns if name not in present]
        for node, column in near_misses(absent, [name for name in data.columns.tolist() if name not in present]):
            raise ValueError(
                f"The data has no column {node!r}, but has {column!r}, which is not in the model. Rename that column "
                f"if it is {node!r}, or drop it to predict {node!r}."
            )
    for latent in filter(schema.latents.__contains__, columns):
        check_frame(data, [latent])
        if (look_up(data[latent], schema.states[latent]) == UNSEEN).any():
            raise ValueError(
                f"Column {latent!r} has a latent's name, but holds other labels than its states, "
                f"{listing(schema.states[latent])}. Drop or rename the column."
            )
    return columns


def _hidden_nodes(model: DAG, schema: Schema) -> list[Hashable]:
    return [node for node in model if node in schema.latents]


def complete_columns(
    evidence: Evidence,
    nodes: Sequence[Hashable],
    rng: np.random.Generator | None,
    as_draws: bool = False,
) -> Iterator[Any]:
    """Yield a column for each node, with the gaps drawn or, without `rng`, at their joint maximum.

    `as_draws` asks for the dtypes of simulated data.
    """
    schema = evidence.schema
    states, numbers = evidence.distribution.complete(evidence.rows, rng, evidence.weights)
    warn_of_impossible(evidence.frame, (states == MISSING).any(axis=0), _NO_PREDICTION)
    for node in nodes:
        column = schema.column_of[node]
        decode = column.decode_draws if as_draws else column.decode
        if numbers is not None and column.is_numeric:
            yield decode(evidence.spread(numbers[schema.inputs.values[node]], np.nan))
        else:
            yield decode(evidence.spread(states[schema.number[node]], MISSING))


def _posteriors(evidence: Evidence, nodes: Sequence[Hashable]) -> Floats:
    numbers = [evidence.schema.number[node] for node in nodes]
    posteriors = evidence.distribution.posteriors(evidence.rows, numbers, evidence.weights)
    warn_of_impossible(evidence.frame, np.isnan(posteriors[:, 0]), _NO_PREDICTION)
    return posteriors


def _modes(posterior: Floats) -> Codes:
    return np.where(np.isnan(posterior[:, 0]), MISSING, posterior.argmax(axis=1)).astype(np.int16)


def frame_of(nodes: Sequence[Hashable], columns: Iterable[Any], index: "pd.Index[Any]") -> pd.DataFrame:
    if len(nodes) == 1:  # pandas takes three times as long over a dict
        return pd.DataFrame(next(iter(columns)), index.view(), header(nodes), copy=False)
    # Names go on last, because pandas would turn tuples among the keys into levels.
    frame = pd.DataFrame(dict(enumerate(columns)), index.view(), copy=False)
    frame.columns = header(nodes)
    return frame
