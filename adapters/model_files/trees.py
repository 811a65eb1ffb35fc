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
from pathlib import Path
from typing import Any

import networkx as nx
import pandas as pd
from pgmpy.base import DAG

from pgm_hlc import HLCModel, LatentTreeModel
from pgm_hlc.conditions import check_hlc
from pgm_hlc.data.frames import find_labels
from pgm_hlc.support.limits import MAX_MODEL_BYTES, check_n_nodes
from pgm_hlc.support.options import option

from ..tables.answers import meaning
from ..tables.spelling import tidy
from ..tables.text_files import read_text
from .formats import is_model_file, read_model, relabelled

_CARD = re.compile(r"[0-9]{1,18}")

Edges = list[tuple[str, str]]


def read_tree(path: Path, name_prefix: str = "") -> LatentTreeModel:
    """Return the saved model, or an unfitted one for an edge list. Its nodes are text, as in a header.

    `name_prefix` is taken off the names of a saved model's columns.
    """
    if not is_model_file(path):
        if name_prefix:
            raise ValueError(f"{option('name_prefix')} is for a saved model, but {path} is an edge list.")
        edges, cards = _read_edge_list(path)
        check_hlc(nx.DiGraph(edges), f"The tree in {path}")
        return HLCModel(edges, latent_card=cards)
    model = read_model(path, name_prefix)
    check_hlc(DAG(list(model.edges), latents=model.latents), f"The tree in {path}")
    names: dict[Hashable, Hashable] = {node: tidy(str(node)) for node in model}
    if len(set(names.values())) < len(names):
        raise ValueError(f"As text, some nodes of {path} have the same name. Rename them.")
    return model if list(names) == list(names.values()) else relabelled(model, names, {})


def with_labels_of(data: pd.DataFrame, model: LatentTreeModel) -> LatentTreeModel:
    """Return the model, with the labels in its tables spelt as they are in `data`."""
    if not isinstance(model, HLCModel) or not model.cpds:
        return model
    states = model.states
    columns = [name for name in states.keys() - model.latents if name in data.columns]
    found = zip(columns, find_labels(data, columns), strict=True)
    return relabelled(model, {}, {name: _respelt(states[name], labels) for name, labels in found})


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
