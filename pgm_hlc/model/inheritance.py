"""The names and the order of classes, which a model takes over from the fitted one that it was built from.

The two may have other families, groups or covariates, so their parameters cannot be compared. Classes are matched by
the rows that they hold instead.
"""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pgmpy.base import DAG
from scipy.optimize import linear_sum_assignment

from ..core.distributed import Data
from ..core.entries import ORDERED
from ..core.pgmpy_io import read_fit
from ..core.provenance import read_provenances
from ..data.sample import Sample, as_frame
from ..support.alerts import SpecificationWarning, warn
from ..support.arrays import Floats, Ints
from ..support.wording import listing
from . import naming
from .prediction import predict_probability

_MOST_ROWS = 10_000  # enough to tell which class is which


def find_origin(model: DAG, source: Any) -> DAG | None:
    """Return a copy of the fitted `source`, if any of its classes have names or a chosen order."""
    if not getattr(source, "cpds", ()):
        return getattr(source, "_origin", None)
    latents = model.latents
    is_named = (
        list(cpd.state_names[cpd.variable]) != list(range(cpd.cardinality[0]))
        for cpd in source.cpds
        if cpd.variable in latents and hasattr(cpd, "state_names")
    )
    # Whatever names classes in a model of ours also marks them as ordered.
    if any(model.nodes[latent].get(ORDERED) for latent in latents) or any(is_named):
        return source.copy()
    return None


def adopt_classes(model: DAG, origin: DAG, data: Data) -> None:
    """Give each class of the newly fitted `model` the place and the name of the class of `origin` most like it."""
    try:
        earlier = read_fit(origin).schema
    except ValueError:  # It has only some of its tables.
        return
    schema = read_fit(model).schema
    named = [node for node in model.latents if node in earlier.states and earlier.has_named_states(node)]
    ordered = [node for node in model.latents if model.nodes[node].pop(ORDERED, None)]
    heirs: dict[Hashable, list[Hashable]] = {}
    for alike in naming.alike_latents(schema):
        leader = next((node for node in alike if node in named or node in ordered), None)
        if leader is None or len(earlier.states.get(leader, ())) != len(schema.states[leader]):
            continue
        if not schema.has_named_states(leader) and not _has_fixed_tables(model, alike):
            heirs[leader] = alike
    if not heirs:
        return

    try:
        orders = _match_classes(model, origin, data, list(heirs))
    except ValueError as error:
        if lost := [node for node in heirs if node in named]:
            warn(
                f"The classes of {listing(lost)} lose their names, since the model that had them cannot classify "
                f"these rows. Name them again. The cause: {error}",
                SpecificationWarning,
            )
        return
    matched = naming.with_orders(model, {node: orders[leader] for leader, alike in heirs.items() for node in alike})
    for leader, alike in heirs.items():
        if leader in named:
            matched = naming.rename_classes(matched, earlier.states[leader], leader)
        for node in alike:
            model.nodes[node][ORDERED] = True
    model.add_cpds(*matched.cpds)


def _has_fixed_tables(model: DAG, latents: Sequence[Hashable]) -> bool:
    """Return whether the user's own tables have said which class is which."""
    provenances = read_provenances(model)
    around = (node for latent in latents for node in (latent, *model.successors(latent)))
    return any(provenances[node].suits_one_shape for node in around if node in provenances)


def _match_classes(model: DAG, origin: DAG, data: Data, latents: Sequence[Hashable]) -> dict[Hashable, Ints]:
    """Return, for each latent, the model's classes in the order of those of `origin` that share most rows with them."""
    if not isinstance(data, pd.DataFrame | Sample):
        raise ValueError("They are distributed.")
    frame = as_frame(data).drop(columns=list(model.latents), errors="ignore")
    frame = frame.iloc[:: 1 + len(frame) // _MOST_ROWS]
    before = _posteriors(*_without_absent_columns(origin, frame), latents)
    after = _posteriors(model, frame, latents)
    return {node: linear_sum_assignment(before[node].T @ after[node], maximize=True)[1] for node in latents}


def _without_absent_columns(origin: DAG, frame: pd.DataFrame) -> tuple[DAG, pd.DataFrame]:
    """Return a model and rows that do without the group and covariates that only `origin` had, if that can be."""
    from .hlc import HLCModel

    fitted = read_fit(origin)
    declared = fitted.schema.declarations
    absent = [name for name in declared.given_among(frame.columns) if name not in frame.columns]
    if absent and not declared.numeric:
        return HLCModel.from_tables(*fitted.overview), frame
    if declared.group in absent:
        context = fitted.schema.context
        frame = frame.copy()
        frame[declared.group] = [context.groups[int(np.argmax(context.group_shares))]] * len(frame)
    return origin, frame


def _posteriors(model: DAG, frame: pd.DataFrame, latents: Sequence[Hashable]) -> dict[Hashable, Floats]:
    """Return each latent's (row, class) posteriors, with zeros in the rows that the model cannot classify."""
    schema = read_fit(model).schema
    columns = [name for name in schema.columns if name in frame.columns]
    known = schema.observing(columns).labels.mask_unseen(frame)
    if 2 * known[columns].count().sum() <= frame[columns].count().sum():
        raise ValueError("Most of their answers have other labels.")
    with warnings.catch_warnings(action="ignore"):  # The fit has already counted the rows that it left out.
        table = predict_probability(model, known)
    return {
        node: np.nan_to_num(table[[f"{node}_{state}" for state in schema.states[node]]].to_numpy()) for node in latents
    }
