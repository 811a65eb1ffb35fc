"""The arguments that all analyses share, checked and turned into arrays."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import pandas as pd
from pgmpy.base import DAG

from ..core.fit import Fit
from ..core.pgmpy_io import read_fit
from ..core.provenance import read_record
from ..core.record import reconcile
from ..core.schema import Schema
from ..data.codes import plain_index
from ..data.rows import Rows
from ..data.sample import Table, as_sample
from ..data.weights import Weights, WeightType
from ..engine.observations import Observations
from ..families.specification import Specification
from ..support.arrays import Floats
from ..support.wording import listing, suggestion


class Inputs(NamedTuple):
    """A fitted model, and the rows that count for it."""

    fitted: Fit
    rows: Rows

    @property
    def schema(self) -> Schema:
        return self.fitted.schema

    @property
    def specification(self) -> Specification:
        return self.fitted.specification

    @property
    def theta(self) -> Floats:
        return self.fitted.theta

    def log_likelihoods(self) -> Floats:
        return self.fitted.distribution.log_likelihoods(self.rows.observations, self.rows.weights)

    def posterior(self, latent: int) -> Floats:
        """(row, class)."""
        return self.fitted.distribution.posteriors(self.rows.observations, [latent], self.rows.weights)

    def merged(self) -> tuple[Observations, Floats]:
        """The distinct rows and their weights."""
        return self.rows.observations.merged(self.schema.tree, self.rows.weights)


def read_inputs(
    model: DAG,
    data: Table,
    sample_weight: Weights,
    weight_type: WeightType,
    *,
    needs_n: bool = True,
    needs_the_fit: bool = True,
) -> Inputs:
    """If the result `needs_n`, the weights' type must be known. If it `needs_the_fit`, they must be the fit's."""
    fitted = read_fit(model)
    schema = fitted.schema
    for misplaced in (data, sample_weight):
        if isinstance(misplaced, str) and misplaced in schema.latents:
            raise TypeError(f"{misplaced!r} stands in the place of data or sample_weight. Pass latent={misplaced!r}.")
    rows = as_sample(data, sample_weight, weight_type).rows(schema.labels)
    rows = reconcile(rows, read_record(model), needs_the_fit)
    rows = rows.with_known_type() if needs_n else rows
    return Inputs(fitted, rows.announced())


def choose_latent(schema: Schema, latent: Hashable | None) -> int:
    """The number of `latent`, which may be None if the model has only one."""
    latents = [node for node in schema.nodes if node in schema.latents]
    if not latents:
        raise ValueError("The model has no latents. Mark them with `model.latents = {...}`.")
    if latent is None and len(latents) > 1:
        raise ValueError(f"The model has {len(latents)} latents. Choose one with latent=, from {listing(latents)}.")
    if latent is not None and latent not in latents:
        parent = schema.parents[latent] if latent in list(schema.columns) else None
        hint = f" It is a column under {parent!r}." if parent in latents else suggestion(latent, latents)
        raise ValueError(f"latent={latent!r} is not a latent of the model.{hint} The latents are: {listing(latents)}.")
    return schema.number[latents[0] if latent is None else latent]


def classes_of(schema: Schema, latent: int) -> "pd.Index[Any]":
    return plain_index(*schema.states[schema.nodes[latent]]).rename("class")
