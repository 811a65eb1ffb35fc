"""What a codebook said of the columns. The library keeps it as JSON data, and reads only wording and gap codes."""

import json
from collections.abc import Collection, Hashable, Mapping
from copy import deepcopy
from typing import Any, TypeVar

import networkx as nx
import pandas as pd

from ..data.dtypes import is_ordered
from ..data.sample import Sample
from ..support.wording import listing
from .declarations import read_declarations

# The node attribute that holds a column's entry, and the graph attribute that says how the table was laid out.
ENTRY = "entry"
LAYOUT = "layout"
# The node attribute which says that its states' order has a meaning: a column's scale, or a latent's chosen order.
ORDERED = "ordered"
# The graph attribute for the columns that are no nodes: their `entries`, and which are `covariates` and `outcomes`.
AUXILIARY = "auxiliary"
# Its key which says that those covariates were set aside for a second step, and did not just come with the table.
TWO_STEP = "two_step"
# The graph attribute for the record of the search that chose the tree. It outlasts refits and added declarations.
LEARNED = "learned"
# The graph attribute for the shape that this search found.
LEARNED_SHAPE = "learned_shape"
# The graph attribute of an unfitted model for the covariates' categories in the one that it was built from.
CATEGORIES = "categories"
# And that for the record of that model's fit, which says how the rows were weighted and sampled.
EARLIER_FIT = "earlier_fit"
# The key in a frame's `attrs`. Its value is one JSON text, since pandas deep-copies `attrs` at most operations.
_CODEBOOK = "codebook"

Entry = Mapping[str, Any]
Network = TypeVar("Network", bound="nx.DiGraph[Any]")


def attach_entries(
    frame: pd.DataFrame, entries: Mapping[str, Entry], layout: Entry, auxiliary: Entry | None = None
) -> None:
    """Have the models that are fitted to `frame` keep these. `auxiliary` has the `covariates` and the `outcomes`."""
    codebook = {LAYOUT: layout, "entries": entries, AUXILIARY: auxiliary or {}}
    frame.attrs[_CODEBOOK] = json.dumps(codebook, ensure_ascii=False)


def attached(data: object) -> dict[str, Any]:
    """What `attach_entries` left with a frame or its sample."""
    frame = data.frame if isinstance(data, Sample) else data
    text = frame.attrs.get(_CODEBOOK) if isinstance(frame, pd.DataFrame) else None
    return dict(json.loads(text)) if isinstance(text, str) else {}


def auxiliary_of(data: object) -> dict[str, Any]:
    """Return those of `covariates`, `outcomes` and `adjust_for` that came with a frame or its sample."""
    return {name: value for name, value in attached(data).get(AUXILIARY, {}).items() if name != TWO_STEP}


def gap_codes_of(data: object) -> dict[Hashable, list[Any]]:
    """Return the gap codes that came with a frame or its sample, less any that a label has made an answer again."""
    return {
        name: [code for code in entry.get("missing", ()) if code not in entry.get("labels", {}).values()]
        for name, entry in attached(data).get("entries", {}).items()
    }


def adopt_entries(model: Network, data: object) -> Network:
    """Give `model` the entries that came with its data, if any did, and mark its ordered categoricals."""
    frame = data.frame if isinstance(data, Sample) else data
    if not isinstance(frame, pd.DataFrame):
        return model
    latents = getattr(model, "latents", ())
    for name, kind in frame.dtypes.items():
        if name in model and name not in latents:
            model.nodes[name].pop(ORDERED, None)
            if is_ordered(kind):
                model.nodes[name][ORDERED] = True
    codebook = attached(data)
    if not codebook:
        return model
    nx.set_node_attributes(model, codebook["entries"], ENTRY)
    model.graph[LAYOUT] = codebook[LAYOUT]
    used = set(read_declarations(model).given_among(codebook["entries"]))
    if isinstance(data, Sample) and data.design is not None:
        used |= {data.design.strata_column, data.design.cluster_column}
    others = {
        name: entry
        for name, entry in codebook["entries"].items()
        if name not in model and (name in used or "role" in entry)
    }
    model.graph.pop(AUXILIARY, None)
    if auxiliary := codebook[AUXILIARY] | ({"entries": others} if others else {}):
        model.graph[AUXILIARY] = auxiliary
    return model


def copy_entries(source: "nx.DiGraph[Any]", model: Network) -> Network:
    """Give `model` the entries that `source` has for the same nodes and for other columns, and its marks of order."""
    copy_codebook(source, model)
    nx.set_node_attributes(model, nx.get_node_attributes(source, ORDERED), ORDERED)
    for name in source.graph.keys() & {LEARNED, LEARNED_SHAPE}:
        model.graph[name] = source.graph[name]
    return model


def copy_codebook(source: "nx.DiGraph[Any]", model: Network) -> None:
    """Give a model with other latents what `source` knows of how its table was read."""
    nx.set_node_attributes(model, deepcopy(nx.get_node_attributes(source, ENTRY)), ENTRY)
    for name in source.graph.keys() & {LAYOUT, AUXILIARY}:
        model.graph[name] = deepcopy(source.graph[name])


def refuse_gap_codes(model: "nx.DiGraph[Any]", data: object, names: Collection[Hashable] | None = None) -> None:
    """Raise if a frame still has codes that were gaps in the model's table. `names` default to the model's columns.

    A code is left alone if the frame's own codebook has settled it.
    """
    frame = data.frame if isinstance(data, Sample) else data
    entries = {**model.graph.get(AUXILIARY, {}).get("entries", {}), **nx.get_node_attributes(model, ENTRY)}
    if not entries or not isinstance(frame, pd.DataFrame):
        return
    own_entries = attached(frame).get("entries", {})
    declared = read_declarations(model)
    if names is None:
        names = [*set(model).difference(getattr(model, "latents", ())), *declared.given_among(frame.columns)]
    for name in filter(set(names).__contains__, frame.columns):
        # A column that the fit lacked has the codes of the whole table, but 99 may well be a cluster.
        entry = entries.get(name, {} if name == declared.nested_in else model.graph.get(LAYOUT, {}))
        own = own_entries.get(name, {})
        settled = [*entry.get("labels", {}).values(), *own.get("missing", ()), *own.get("not_missing", ())]
        codes = [code for code in entry.get("missing", ()) if code not in settled]
        found = [code for code in codes if frame[name].isin([code]).to_numpy().any()]
        if found:
            raise ValueError(
                f"{name!r} holds {listing(found)}, which meant no answer in the table of this model. Make that a gap, "
                f"as read_table(path, missing={codes!r}) does. If it is an answer here, pass it as not_missing instead."
            )


def wording_of(model: "nx.DiGraph[Any]", node: Hashable) -> str:
    """Return the wording of a node's question, or else its name."""
    return str(model.nodes[node].get(ENTRY, {}).get("wording") or node)
