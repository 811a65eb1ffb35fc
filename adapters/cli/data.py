"""What DATA and its options mean: the file, its codebook, and the sample that they give."""

import shlex
from argparse import Namespace
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgm_hlc import LatentTreeModel, Sample, datasets
from pgm_hlc.core.builder import find_states
from pgm_hlc.core.declarations import Declarations, read_families
from pgm_hlc.core.entries import ORDERED, Network
from pgm_hlc.data.columns import Labels
from pgm_hlc.data.frames import States
from pgm_hlc.data.reader import RowReader
from pgm_hlc.support.limits import check_n_nodes
from pgm_hlc.support.wording import listing, suggestion

from ..tables.cells import TableCells
from ..tables.codebook import Codebook, Entry, SettingGuess
from ..tables.columns import sources_of
from ..tables.guesses import guess
from ..tables.readers.formats import refuse_options
from ..tables.readers.frames import cells_of
from ..tables.reading import (
    as_codebook,
    combine,
    families_of,
    layout_of,
    open_table,
    read_columns,
    read_weights,
    refuse_doubts,
    require_entries,
)
from ..tables.roles import Roles, column_with
from .choices import choose_columns, choose_roles, expand, with_families, with_scales, with_weight

# Each is a flag, and a setting of the codebook's table.
_LAYOUT_FLAGS = [
    "missing",
    "not_missing",
    "sheet",
    "skip_rows",
    "decimal",
    "encoding",
    "separator",
    "header_rows",
    "empty_rows",
]
_NO_ROLES = Roles()


class OpenedData(NamedTuple):
    """DATA, opened."""

    cells: TableCells
    codebook: Codebook  # what the file, `--codebook` and the data options state about them
    stated: Codebook  # that of `--codebook` alone


def open_source(args: Namespace) -> OpenedData:
    stated = as_codebook(args.codebook)
    return OpenedData(*open_cells(args, stated), stated)


def open_cells(args: Namespace, codebook: Codebook) -> tuple[TableCells, Codebook]:
    """DATA's cells, and what the file, `codebook` and the data options state about them."""
    options = layout_of(**{name: getattr(args, name) for name in _LAYOUT_FLAGS})
    if args.data in datasets.names() and not Path(args.data).is_file():
        refuse_options(args.data, options)
        table = datasets.load(args.data)
        others = Entry(role="left out", reason="it is no item of this data set")
        entries = dict.fromkeys(table.columns.difference(datasets.items(args.data)), others)
        entries |= {name: Entry.parse(own) for name, own in datasets.settings(args.data).items()}
        cells = cells_of(table, args.data, entries)
        return cells, combine(cells, codebook, options)
    if not Path(args.data).exists():
        raise ValueError(
            f"{args.data!r} is neither a file nor a bundled data set.{suggestion(args.data, datasets.names())} "
            f"The bundled sets are {listing(datasets.names())}."
        )
    return open_table(Path(args.data), codebook, options)


class Choice(NamedTuple):
    """What the codebook and the flags together make of a table's columns."""

    codebook: Codebook
    names: list[str]  # those to model
    roles: Roles


class ChosenData(NamedTuple):
    """The frame of `sample` has the items, and then the columns in `roles`."""

    sample: Sample
    items: list[str]
    families: dict[str, str]
    roles: Roles
    partly_ordered: list[str]  # The items whose order lacks some answers, such as "Don't know"

    def unmark(self, model: Network) -> Network:
        """Their answers are shown in order, but a fitted model must not take them for scales."""
        for name in self.partly_ordered:
            model.nodes[name].pop(ORDERED, None)
        return model


def choose(
    cells: TableCells, codebook: Codebook, args: Namespace, leaves: Sequence[str] = (), given: Roles = _NO_ROLES
) -> Choice:
    """Apply the flags that say what columns are. A model's `leaves` replace `--columns`.

    `given` has the columns of the model's own formulas and times.
    """
    wanted = sources_of(cells, codebook, leaves) or args.columns
    if leaves and (ignored := set(wanted).intersection(expand(cells, args.ignore))):
        raise ValueError(
            f"The leaves of a tree or of --wave are the columns, so --ignore cannot drop {listing(ignored)}."
        )
    flagged = choose_roles(cells, given, args).by_column
    cells.require(flagged)
    if both := [name for name in wanted if name in flagged]:
        raise ValueError(f"Column {both[0]!r} cannot both be modelled and have the role {flagged[both[0]]!r}.")
    codebook = with_weight(cells, codebook, args)
    codebook |= Codebook(
        entries={name: Entry(role="left out") for name in flagged if codebook[name].role in (None, "item")}
    )
    counts = [name for name in codebook.named("weight") if cells.entries.get(name, Entry()).weight_type == "frequency"]
    codebook, names = choose_columns(cells, codebook, wanted, args.ignore, [args.weight] if args.weight else counts)
    roles = choose_roles(cells, replace(Roles.of(codebook), in_formulas=given.in_formulas, times=given.times), args)
    codebook = with_families(cells, roles.stated_in(codebook), names, args.family)
    require_entries(cells, codebook)
    check_n_nodes(len(names) + 1)
    ordered = [*names, *(name for name in roles.by_column if codebook[name].is_auxiliary)]
    return Choice(with_scales(cells, codebook, ordered, args.order), names, roles)


def read_dataset(
    args: Namespace, cells: TableCells, choice: Choice, leaves: Sequence[str] = (), known: States | None = None
) -> ChosenData:
    """The chosen columns of DATA, if nothing about them is in doubt. A model's `known` labels keep their types."""
    codebook, names, roles = choice
    if not names:
        raise ValueError("No column is left to model. Leave fewer out, or name some with --columns.")
    refuse(args, cells, guess(cells, codebook))
    table = read_columns(cells, codebook, names, roles, known)
    items = list(leaves) or [name for name in table.columns if name not in roles.by_column]
    if split := [name for name in items if name not in table]:
        raise ValueError(f"{listing(split)} is a multiple choice. Name its options in a --tree, as in 'Q2: Tea'.")
    partly_ordered = [name for name in items if table[name].dtype == "category" and not table[name].cat.ordered]
    for name in partly_ordered:  # A fit keeps only the order of an ordered categorical.
        table[name] = table[name].cat.as_ordered()
    sample = build_sample(cells, codebook, table[[*items, *roles.by_column]], items, roles)
    families = {name: family for name, family in families_of(table).items() if name in items}
    dataset = ChosenData(sample, items, families, roles, partly_ordered)
    # Every command prints a criterion, so an unknown type of weights is refused before the work.
    if sample.weights is not None and sample.weight_type is None:
        states = checked_states(dataset)
        sample.rows(RowReader(list(states), {name: Labels(own) for name, own in states.items()})).with_known_type()
    return dataset


def checked_states(dataset: ChosenData, model: LatentTreeModel | None = None) -> States:
    """Return those of the discrete items, in the rows that the model will use.

    Reading the file has judged the columns, or the user has insisted on them.
    """
    declared = Declarations(read_families(dataset.families, dataset.items)) if model is None else model.declarations
    discrete = [name for name in dataset.items if name not in declared.numeric]
    return find_states(dataset.sample, dataset.items, discrete, declared)


def refuse(args: Namespace, cells: TableCells, guesses: Sequence[SettingGuess]) -> None:
    """Raise if any of the guesses is a doubt."""
    command = f"pgm-hlc inspect {shlex.quote(args.data)} --out codebook.toml"
    refuse_doubts(
        cells, guesses, f"`{command}` proposes how to settle them. Check that file, and pass it as --codebook."
    )


def build_sample(
    cells: TableCells, codebook: Codebook, table: pd.DataFrame, items: Sequence[Hashable], roles: Roles
) -> Sample:
    """The table, with its weights and its design. A row with no answers needs no weight."""
    answered = table[list(items)].notna().any(axis=1)
    if not answered.any():
        raise ValueError(f"{cells.source} has only gaps in {listing(items)}.")
    if design := [name for name in (roles.strata, roles.clusters) if name]:  # A spacer row has no place in it.
        is_row = answered | table[design].notna().any(axis=1)
        table = table[is_row]
        answered = answered[is_row]
    weight = column_with(codebook, "weight")
    if weight is None:
        return Sample(table, strata=roles.strata, clusters=roles.clusters)
    if weight in items:
        raise ValueError(f"Column {weight!r} cannot be both the --weight and a column to model.")
    cells.require([weight])
    given = read_weights(cells, codebook, weight).loc[table.index]
    has_weight = answered | pd.to_numeric(given, errors="coerce").between(0, np.inf, inclusive="left")
    table = table.assign(**{weight: _numbers(given[has_weight]).reindex(table.index, fill_value=1)})
    return Sample(table, weight, codebook[weight].weight_type, strata=roles.strata, clusters=roles.clusters)


def _numbers(weights: "pd.Series[Any]") -> "pd.Series[Any]":
    numbers = pd.to_numeric(weights, errors="coerce")
    for row, text in weights[numbers.isna()].items():
        found = "a gap" if pd.isna(text) else repr(text)
        raise ValueError(f"The --weight column {weights.name!r} holds {found} in row {row}. Give each row a number.")
    return numbers
