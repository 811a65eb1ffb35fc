"""What a saved model knows of the table that it was fitted to."""

from argparse import Namespace
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

from pgm_hlc import LatentTreeModel
from pgm_hlc.core.entries import AUXILIARY, ENTRY, LAYOUT
from pgm_hlc.core.pgmpy_io import read_fit
from pgm_hlc.data.formulas import columns_of
from pgm_hlc.data.frames import States
from pgm_hlc.model.second_steps import is_in_the_model

from ..tables.answers import Label, meaning
from ..tables.cells import TableCells
from ..tables.codebook import Codebook, Entry, Layout, with_entries
from ..tables.columns import gap_codes
from ..tables.evidence import codebook_of
from ..tables.reading import FILE_LABELS, as_codebook
from ..tables.roles import Roles
from ..tables.spelling import tidy
from .data import OpenedData, open_cells


def heading(name: Hashable) -> str:
    """As a file's header would spell it."""
    return tidy(str(name))


def open_like_the_first(args: Namespace, model: LatentTreeModel) -> OpenedData:
    """The next wave may be saved in another way, so the first one's layout settles only what is in doubt."""
    first = _first_layout(model).stated()
    defaults = {name: first[name] for name in first.keys() - {"header_rows", "encoding", "missing", "not_missing"}}
    if not first.get("encoding", "utf").lower().startswith(("utf", "windows-1252")):  # Those are detected.
        defaults["encoding"] = first["encoding"]
    stated = as_codebook(args.codebook)
    cells, codebook = open_cells(args, Codebook(Layout(**defaults)) | stated)
    if "header_rows" in first and any(each.remedy and "header_rows" in each.settings for each in cells.guesses):
        cells, codebook = open_cells(args, Codebook(Layout(**defaults, header_rows=first["header_rows"])) | stated)
    return OpenedData(cells, _with_relabelling(cells, codebook, stated, model), stated)


def _with_relabelling(cells: TableCells, codebook: Codebook, stated: Codebook, model: LatentTreeModel) -> Codebook:
    """Return the codebook with the model's labels over DATA's own, where the first codebook did more than word them."""
    remembered = remembered_codebook(model)
    relabelled = {}
    for name, kept in _kept_entries(model).items():
        own = cells.entries.get(name, Entry()).labels
        first = remembered[name].labels if own else {}
        if first and (kept.get(FILE_LABELS) == own or _recodes(first, own)):
            entry = codebook.entries[name]
            relabelled[name] = replace(entry, labels={**first, **stated[name].labels}, missing=gap_codes(entry))
    return with_entries(codebook, relabelled)


def _recodes(first: Mapping[str, Label], own: Mapping[str, Label]) -> bool:
    """Return whether the `first` labels merge or renumber codes, and a file's `own` give no sign of another coding."""
    answers = list(map(meaning, first.values()))
    only_words = len(set(answers)) == len(answers) and all(isinstance(answer, str) for answer in answers)
    shared = first.keys() & own.keys()
    is_moved = any(meaning(own[code]) in answers and meaning(own[code]) != meaning(first[code]) for code in shared)
    return not (only_words or is_moved)


def remembered_codebook(model: LatentTreeModel) -> Codebook:
    """Return the entries of the model's columns, and the gap codes that its table had for every column."""
    first = _first_layout(model)
    gaps = Layout(missing=first.missing, not_missing=first.not_missing)
    return replace(codebook_of(_kept_entries(model)), layout=gaps)


def _first_layout(model: LatentTreeModel) -> Layout:
    return Layout.parse(model.graph.get(LAYOUT, {}))


def _kept_entries(model: LatentTreeModel) -> dict[str, dict[str, Any]]:
    entries = {heading(node): entry for node, entry in model.nodes(data=ENTRY) if entry}
    return {**_auxiliary(model, "entries", dict, dict), **entries}


def known_labels(model: LatentTreeModel) -> States:
    """Return those of a fitted model's discrete items, its group and its categorical covariates."""
    schema = read_fit(model).schema
    states = {node: schema.states[node] for node in schema.columns if not schema.column_of[node].is_numeric}
    for design in schema.designs.values():
        states |= design.categories.items()
    if schema.declarations.group is not None:
        states[schema.declarations.group] = schema.groups.labels
    return states


def own_roles(model: LatentTreeModel) -> Roles:
    """The columns that the model is conditional on."""
    declared = model.declarations
    in_formulas = [heading(name) for formula in declared.formulas.values() for name in columns_of(formula)]
    return Roles(
        group=heading_or_none(declared.group),
        nested_in=heading_or_none(declared.nested_in),
        in_formulas=in_formulas,
        times=list(map(heading, declared.time_columns)),
    )


def later_steps(model: LatentTreeModel) -> Roles:
    """Return the covariates and the outcomes that the model keeps for its report."""
    covariates = _auxiliary(model, "covariates", str, str)
    is_later = covariates and not is_in_the_model(covariates, model)
    return Roles(covariates=covariates if is_later else None, outcomes=_auxiliary(model, "outcomes", list, str))


def heading_or_none(name: Hashable | None) -> str | None:
    return None if name is None else heading(name)


def _auxiliary(model: LatentTreeModel, name: str, kind: type, kind_of_parts: type) -> Any:
    value = model.graph.get(AUXILIARY, {}).get(name, kind())
    if not isinstance(value, kind) or not all(
        isinstance(part, kind_of_parts)
        for part in (value.values() if isinstance(value, dict) else value)  # type: ignore[attr-defined]
    ):
        raise ValueError(f"The model's auxiliary {name} are damaged. Restore the file, or fit the model again.")
    return value
