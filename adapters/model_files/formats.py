"""Models in the files of this package, of pgmpy and of the Java tools."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import networkx as nx
from pgmpy.factors.discrete import TabularCPD

from pgm_hlc import LatentTreeModel
from pgm_hlc.core.declarations import DECLARATIONS
from pgm_hlc.core.entries import LEARNED
from pgm_hlc.core.learned import departs_from_search, mark_learned
from pgm_hlc.core.pgmpy_io import relabel_table
from pgm_hlc.model.formats import FILE_TYPES
from pgm_hlc.support.atomic import FilePath
from pgm_hlc.support.wording import listing

from ..tables.answers import parse_label
from ..tables.text_files import extension
from .bif import read_bif, write_bif

MODEL_EXTENSIONS = [f".{filetype}" for filetype in FILE_TYPES]


def is_model_file(path: Path) -> bool:
    return extension(path) == ".bif" or path.suffix.lower() in MODEL_EXTENSIONS


def read_model(path: FilePath, name_prefix: str = "", state_prefix: str = "") -> LatentTreeModel:
    """Read a `.json`, `.bif`, `.net`, `.uai`, `.xdsl` or `.xmlbif` model, ready for the frames of `read_table`.

    Only `.json` records the types of states. In the others, states that spell numbers become numbers.

    Parameters
    ----------
    path
        The file, whose extension gives its format.
    name_prefix
        Text to take off the columns' names. The Java tools may write `A` as `v_A`.
    state_prefix
        Text to take off their states. The Java tools may write `0` as `s0`.

    Returns
    -------
    LatentTreeModel
        The model, as an `HLCModel` if it is one table for each node.
    """
    path = Path(path)
    if not is_model_file(path):
        raise ValueError(f"{path} is not a model file, whose name ends in one of {', '.join(MODEL_EXTENSIONS)}.")
    model = read_bif(path) if extension(path) == ".bif" else LatentTreeModel.load(path)
    if extension(path) == ".json" and not (name_prefix or state_prefix):
        return model
    return _without_prefixes(model, name_prefix, state_prefix)


def write_model(model: LatentTreeModel, path: FilePath) -> None:
    """Write `.bif` for the Java tools, and any other format as `LatentTreeModel.save` does.

    Parameters
    ----------
    model
        A fitted model.
    path
        The file, whose extension gives its format.
    """
    if Path(path).suffix.lower() == ".bif":
        write_bif(model, Path(path))
    else:
        model.save(path)


def relabelled(
    model: LatentTreeModel, names: Mapping[Hashable, Hashable], states: Mapping[Hashable, Sequence[Any]]
) -> LatentTreeModel:
    """Return the model with other `names` and `states` for some nodes. Of its estimates, only tables are kept."""
    graph = nx.relabel_nodes(nx.DiGraph(LatentTreeModel(model)), names)
    graph.graph[DECLARATIONS] = model.declarations.renamed(names)
    result = LatentTreeModel(graph)
    result.add_cpds(*(relabel_table(cpd, names, states) for cpd in model.cpds if isinstance(cpd, TabularCPD)))
    if LEARNED in model.graph and not departs_from_search(model):  # Other names do not make another tree.
        mark_learned(result, model.graph[LEARNED])
    return result


def _without_prefixes(model: LatentTreeModel, name_prefix: str, state_prefix: str) -> LatentTreeModel:
    if keywords := model.declarations.keywords:
        raise ValueError(f"Prefixes are for the Java tools' models, which have no {listing(keywords)}. Leave them out.")
    latents = model.latents
    names: dict[Hashable, Hashable] = {
        node: str(node).removeprefix(name_prefix) if name_prefix and node not in latents else node for node in model
    }
    if len(set(names.values())) < len(names):
        raise ValueError(f"Without the prefix {name_prefix!r}, some nodes have the same name. Rename the columns.")
    states = {node: _as_labels(own, "" if node in latents else state_prefix) for node, own in model.states.items()}
    return relabelled(model, names, states)


def _as_labels(states: Sequence[Any], prefix: str) -> list[Any]:
    texts = [str(state).removeprefix(prefix) for state in states]
    if len(set(texts)) < len(texts):
        raise ValueError(f"Without the prefix {prefix!r}, some of the states {listing(states)} are the same.")
    labels = list(map(parse_label, texts))
    return labels if len(set(labels)) == len(labels) else texts  # "01" beside "1" must stay text.
