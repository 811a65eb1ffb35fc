"""The latent that an analysis is about, and its classes."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import pandas as pd

from ..core.schema import Schema
from ..data.columns import plain_index
from ..support.wording import listing, suggestion


def choose_latent(schema: Schema, latent: Hashable | None) -> int:
    """Return the number of `latent`, which may be None if the model has only one."""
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


def classes_of(schema: Schema, latent: int) -> pd.Index[Any]:
    return plain_index(*schema.states[schema.nodes[latent]]).rename("class")
