"""Files that give a tree: a saved model, or an edge list such as

# Two traits under one root
Root -> Gore, Bush
Gore -> MORALG, CARESG, KNOWG
Bush -> MORALB, CARESB, KNOWB
Gore = 4
"""

import csv
import re
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import networkx as nx
import pandas as pd

from pgm_hlc import HLCModel, LatentTreeModel
from pgm_hlc.conditions import check_hlc
from pgm_hlc.core.blocks import Parents
from pgm_hlc.core.declarations import NOTHING_DECLARED, Declarations
from pgm_hlc.core.pgmpy_io import read_network
from pgm_hlc.core.schema import Schema
from pgm_hlc.data.frames import find_labels
from pgm_hlc.support.limits import MAX_MODEL_BYTES, check_n_nodes

from ..tables.answers import meaning
from ..tables.spelling import tidy
from ..tables.text_files import read_text
from .formats import is_model_file, read_model

_CARD = re.compile(r"[0-9]{1,18}")

Edges = list[tuple[str, str]]


def read_tree(path: Path, name_prefix: str = "") -> HLCModel:
    """An unfitted model with the file's edges and numbers of latent states. Its nodes are text, as in a header.

    `name_prefix` is taken off the names of a saved model's columns.
    """
    return read_declared_tree(path, name_prefix)[0]


def read_declared_tree(path: Path, name_prefix: str = "") -> tuple[HLCModel, Declarations]:
    """The same, and what a saved model declares beyond its tree."""
    if not is_model_file(path):
        return _as_tree(path, *_read_edge_list(path)), NOTHING_DECLARED
    model = read_model(path, name_prefix)
    return _as_tree(path, *_shape_of(model)), model.declarations


def read_start(path: Path, data: pd.DataFrame, name_prefix: str = "") -> LatentTreeModel:
    """Like `read_tree`, but a fitted model keeps its tables, with its labels spelt as they are in `data`."""
    if not is_model_file(path):
        return read_tree(path)
    model = read_model(path, name_prefix)
    tree = _as_tree(path, *_shape_of(model))
    declared = model.declarations
    is_learnable = {*declared.keywords} <= {"families", "joint"} and {*chain(*declared.joint)} <= {*declared.numeric}
    if declared.numeric and is_learnable and model.cpds and set(model) == set(tree):
        return model
    if len(model.cpds) < len(model) or declared.beyond_tables:
        return tree
    schema, tables = read_network(model)
    names: dict[Hashable, Hashable] = {node: _as_heading(node) for node in schema.nodes}
    parents: Parents = {names[node]: names.get(parent) for node, parent in schema.parents.items()}
    states = {names[node]: schema.states[node] for node in schema.nodes}
    columns = [name for name in states if name in data.columns and name not in tree.latents]
    states |= {
        name: _respelt(states[name], labels) for name, labels in zip(columns, find_labels(data, columns), strict=True)
    }
    return HLCModel.from_tables(Schema(parents, states, tree.latents), tables)


def _as_tree(path: Path, edges: Edges, cards: dict[str, int]) -> HLCModel:
    check_hlc(nx.DiGraph(edges), f"The tree in {path}")
    return HLCModel(edges, latent_card=cards)


def _shape_of(model: LatentTreeModel) -> tuple[Edges, dict[str, int]]:
    edges = [(_as_heading(parent), _as_heading(child)) for parent, child in model.edges]
    return edges, {_as_heading(node): card for node, card in model.latent_card.items()}


def _as_heading(node: Hashable) -> str:
    return tidy(str(node))


def _respelt(states: Sequence[Any], labels: Iterable[Any]) -> Sequence[Any]:
    """A model that was fitted in Python may have "1" where a file gives 1. States that would merge are left alone."""
    label_of = {meaning(label): label for label in labels}
    respelt = [label_of.get(meaning(state), state) for state in states]
    return respelt if len(set(respelt)) == len(states) else states


def _read_edge_list(path: Path) -> tuple[Edges, dict[str, int]]:
    edges: Edges = []
    cards: dict[str, int] = {}
    for number, line in enumerate(map(tidy, read_text(path, MAX_MODEL_BYTES).splitlines()), start=1):
        if not line or line.startswith("#"):
            continue
        where = f"{path}, line {number}"
        parent, _, children = map(str.strip, line.partition("->"))
        latent, _, card = map(str.strip, line.rpartition("="))
        if parent and children:
            edges += [(parent, child) for child in _read_children(children, where)]
            check_n_nodes(len(edges) + 1)
        elif not (latent and _CARD.fullmatch(card)):
            raise ValueError(f"{where}: expected 'Parent -> Child, Child' or 'Latent = 3', but found {line[:80]!r}.")
        elif cards.setdefault(latent, int(card)) != int(card):
            raise ValueError(f"{where}: {latent!r} already has another number of states.")
    return edges, cards


def _read_children(text: str, where: str) -> list[str]:
    try:
        # An unclosed quote would swallow the added empty line.
        names, *rest = csv.reader([text, ""], skipinitialspace=True)
    except csv.Error as error:
        raise ValueError(f"{where}: {error}. Separate the children with commas.") from None
    if not rest:
        raise ValueError(f"{where}: a quote opens and never closes. Close or delete it.")
    return [name for name in map(str.strip, names) if name]
