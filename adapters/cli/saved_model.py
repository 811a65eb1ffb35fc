"""What MODEL means, and DATA as evidence for it."""

import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgm_hlc import LatentTreeModel, Sample
from pgm_hlc.core.pgmpy_io import read_fit
from pgm_hlc.data.frames import States, find_labels
from pgm_hlc.model.second_steps import formulas_of_rows, is_in_the_model
from pgm_hlc.support.wording import counted, listing

from ..model_files.formats import is_model_file, read_model
from ..tables.cells import TableCells
from ..tables.codebook import Codebook, Entry, SettingGuess
from ..tables.columns import sources_of
from ..tables.guesses import guess, layout_guesses
from ..tables.guesses.forms import guess_empty_rows
from ..tables.roles import Roles
from ..unseen import mask_rare_labels
from .choices import choose_roles, with_weight
from .data import OpenedData, build_sample, refuse
from .model_columns import codebook_for_model, own_names, read_model_columns, states_by_heading
from .recodes import refuse_second_recode
from .remembered import (
    heading,
    known_labels,
    later_steps,
    open_like_the_first,
    own_roles,
    remembered_codebook,
)
from .saved_roles import (
    FLAG_OF_ROLE,
    describe_lack,
    lacking_design,
    saved_roles,
    warn_of_added_design,
    warn_of_lacking,
    with_saved_design,
    without_roles,
)

# No codebook can change these for a fitted model.
_OF_THE_MODEL = ("group", "nested_in")


class ModelRows(NamedTuple):
    """`data` has every row of DATA, in the model's columns and labels, and then the columns of the other roles."""

    cells: TableCells
    data: pd.DataFrame
    items: list[Hashable]
    evidence: pd.DataFrame | Sample  # `data`, with the rows' counts where the results depend on them
    count_column: str | None = None


def load_model(args: Namespace) -> LatentTreeModel:
    if not is_model_file(args.model):
        raise ValueError(
            f"MODEL comes before DATA, and {args.model} is not a model such as .json or .bif. Save one with fit --out."
        )
    model = read_model(args.model, args.name_prefix, args.state_prefix)
    if model.fit_record and not model.fit_record.finished:
        warnings.warn(f"{args.model} is unfinished: its search was stopped early.", stacklevel=2)
    return model


def read_rows(args: Namespace, model: LatentTreeModel) -> ModelRows:
    """All that the model needs for a prediction."""
    source = open_like_the_first(args, model)
    refuse_second_recode(args, source, model)
    cells, codebook, _ = source
    data = _read_evidence(args, model, cells, codebook, own_roles(model))
    _refuse_unseen(model, data)
    items = read_fit(model).schema.columns
    if model.declarations.nested_in is None:
        if args.weight:
            raise ValueError("Only in a multilevel model does a row's result depend on counts. Leave out --weight.")
        return ModelRows(cells, data, items, data)
    warn_of_lacking(args, lacking_design(args, source, model), ["weight"])
    codebook = with_weight(cells, without_roles(codebook, args.without), with_saved_design(args, source, model))
    counted_rows = build_sample(cells, codebook, data, items, own_roles(model))
    if counted_rows.weights is None:
        # The library refuses a frame that seems to have lost its counts, so ones say that it was meant.
        return ModelRows(cells, data, items, Sample(data, np.ones(len(data)), "frequency") if args.without else data)
    evidence = Sample(data, counted_rows.weights, counted_rows.weight_type or "frequency")
    return ModelRows(cells, data, items, evidence, counted_rows.weight_column)


def describe_counts(count_column: str | None) -> list[str]:
    """Return a note if the rows count several times, since the user may not have asked for it."""
    return [] if count_column is None else [f"rows counted by {count_column!r}"]


def read_weighted_rows(args: Namespace, model: LatentTreeModel, for_analysis: bool = True) -> Sample:
    """The rows of DATA that count, with their design. `auxiliary_of(sample)` names its covariates and outcomes.

    Only an analysis reads those, and insists on the design of the fit. Other rows can be scored without it.
    """
    source = open_like_the_first(args, model)
    refuse_second_recode(args, source, model)
    cells = source.cells
    _check_design(args, source, model, for_analysis)
    codebook = without_roles(source.codebook, args.without)
    args = with_saved_design(args, source, model)
    later = _later_steps_to_take(args, source, model) if for_analysis else Roles()
    # DATA's own roles, over them the model's later steps, then the codebook's roles, and then the options
    layers = Roles.of(codebook), later, Roles.of(without_roles(source.stated, args.without))
    roles = choose_roles(cells, reduce(_with_open_roles, layers, own_roles(model)), args)
    if not for_analysis:
        roles = replace(roles, covariates=None, outcomes=())
    elif roles.covariates and not args.covariates and is_in_the_model(roles.covariates, model):
        roles = replace(roles, covariates=None)

    data = _read_evidence(args, model, cells, codebook, roles)
    sample = build_sample(cells, with_weight(cells, codebook, args), data, read_fit(model).schema.columns, roles)
    # A row of weight 0 may hold a label that the fit never saw.
    counted_rows = sample.frame if sample.weights is None else sample.frame.loc[sample.weights > 0]
    _refuse_unseen(model, counted_rows)
    return sample


def _check_design(args: Namespace, source: OpenedData, model: LatentTreeModel, for_analysis: bool) -> None:
    """Refuse or warn where the rows will not have the weight and the design of the fit."""
    lacking = lacking_design(args, source, model)
    if for_analysis and lacking and saved_roles(model).keys() & {"strata", "clusters"}:
        role, name = next(iter(lacking.items()))
        raise ValueError(
            f"{describe_lack(args, role, name)}, and errors and tests depend on the design. Name the columns with "
            f"{', '.join(f'--{each}' for each in lacking)}. Only for other rows than the fit's can you add --without "
            f"{' '.join(lacking)} instead."
        )
    warn_of_lacking(args, lacking, ["weight"])
    warn_of_added_design(args, source, model)


def _later_steps_to_take(args: Namespace, source: OpenedData, model: LatentTreeModel) -> Roles:
    """Return the covariates and the outcomes that the model keeps for its report, and that nothing replaces."""
    kept = later_steps(model)
    stated = Roles.of(source.stated)
    if "covariates" in args.without and formulas_of_rows(model) and not kept.covariates:
        raise ValueError("The covariates are part of the model, so only fit --tree can do --without them.")
    if args.covariates or stated.covariates or "covariates" in args.without:
        kept = replace(kept, covariates=None)
    if args.outcomes or stated.outcomes or "outcomes" in args.without:
        kept = replace(kept, outcomes=())
    absent = {name: role for name, role in kept.by_column.items() if name not in source.cells.texts}
    if absent:
        flags = " ".join(dict.fromkeys(FLAG_OF_ROLE[role] for role in absent.values()))
        raise ValueError(
            f"{args.data} has no {listing(absent)}, which the model keeps for its report. Add --without {flags}."
        )
    return kept


def _with_open_roles(roles: Roles, other: Roles) -> Roles:
    """Return `roles` with those that `other` fills, of the ones that a fitted model leaves open."""
    return replace(roles, **{name: value for name, value in vars(other).items() if name not in _OF_THE_MODEL and value})


def _refuse_alike_as_text(*lists: Collection[Hashable]) -> None:
    for names in lists:
        uses = Counter(map(heading, names))
        if alike := [name for name in names if uses[heading(name)] > 1]:
            raise ValueError(f"The model has {listing(alike)}, which a file does not tell apart. Refit it with one.")


def _read_evidence(
    args: Namespace, model: LatentTreeModel, cells: TableCells, stated: Codebook, roles: Roles
) -> pd.DataFrame:
    items = read_fit(model).schema.columns
    known = known_labels(model)
    _refuse_alike_as_text(items, *known.values())
    if both := [name for name in items if heading(name) in roles.by_column]:
        raise ValueError(f"{listing(both)} cannot both be modelled and have another role.")
    cells.require(roles.by_column)
    remembered = remembered_codebook(model)
    codebook = codebook_for_model(model, stated, roles)
    settled = remembered.entries.keys() | own_names(model).keys()
    refuse(args, cells, _doubts(cells, codebook, states_by_heading(model, roles), settled))

    data = read_model_columns(model, cells, remembered, codebook, roles)
    _refuse_codes_for_labels(data, known)
    return data if args.unseen == "error" else _with_unseen_as_gaps(model, data, known)


def _doubts(
    cells: TableCells, codebook: Codebook, states: Mapping[str, Any], settled: Collection[str]
) -> list[SettingGuess]:
    """A new gap code would pass as a number where the model knows no labels. A new column is judged as for a fit."""
    unlabelled = {name for name, known in states.items() if not known}
    others = dict.fromkeys(set(cells.names) - unlabelled, Entry(role="left out"))
    cells.require(unlabelled)
    guesses = guess(cells, codebook | Codebook(entries=others)) if unlabelled else []
    return [
        *layout_guesses(
            [*cells.guesses, *guess_empty_rows(cells, codebook, sources_of(cells, codebook, list(states)))],
            codebook,
            states,
        ),
        *(each for each in guesses if each.column not in settled or each.is_for_layout or "missing" in each.settings),
    ]


def _with_unseen_as_gaps(model: LatentTreeModel, data: pd.DataFrame, known: States) -> pd.DataFrame:
    masked = mask_rare_labels(model, data, known)
    for name in filter(known.__contains__, model.declarations.given_columns):
        masked[name] = masked[name].where(masked[name].isin(known[name]))
    n_masked = data.count() - masked.count()
    if n_masked.any():
        where = listing(n_masked.index[n_masked > 0])
        warnings.warn(f"Read as gaps: {counted(n_masked.sum(), 'unseen answer')} in {where}.", stacklevel=2)
    return masked


def _refuse_codes_for_labels(data: pd.DataFrame, states: States) -> None:
    """Neither the file, the codebook nor the model's entry links the codes to their labels."""
    for name, known in states.items():
        [labels] = find_labels(data, [name])
        kinds, known_kinds = ({isinstance(label, str) for label in side} for side in (labels, known))
        if len(labels) > 1 and kinds.isdisjoint(known_kinds):
            has, wants = ("text", "codes") if True in kinds else ("codes", "text")
            raise ValueError(
                f"Column {name!r} holds {has} ({listing(labels)}), but the model was fitted to {wants} "
                f"({listing(known)}). Export the data with {wants}, or link the two with the labels of a codebook."
            )


def _refuse_unseen(model: LatentTreeModel, data: pd.DataFrame) -> None:
    """Raise as the library does, in the rows that it reads, but with the remedies that the command line has."""
    states = known_labels(model)
    reader = read_fit(model).schema.reader
    if reader.given.names:
        data = data.loc[reader.find_complete(data)]
    if data.empty:
        return
    for (name, known), labels in zip(states.items(), find_labels(data, list(states)), strict=True):
        if unseen := sorted(set(labels).difference(known), key=str):
            raise ValueError(
                f"Column {name!r} holds {listing(unseen)}, but its states are {listing(known)}. Correct the label, "
                "or make it a gap with --missing. --unseen gap does so for every such label."
            )
