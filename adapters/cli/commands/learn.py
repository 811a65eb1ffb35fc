"""`pgm-hlc learn`: find the latents and the tree."""

import warnings
from argparse import Namespace
from collections.abc import Mapping
from itertools import chain
from typing import Any

from pgm_hlc import HLCModel, LatentTreeModel, LatentTreeSearch
from pgm_hlc.core.declarations import NOTHING_DECLARED, Declarations
from pgm_hlc.families.family import Family
from pgm_hlc.model.summary import describe_tree
from pgm_hlc.support.options import option
from pgm_hlc.support.wording import counted

from ...model_files.trees import with_labels_of
from ...report.text import describe_fit, describe_sample
from ..choices import matching, with_options
from ..data import ChosenData, choose, open_source, read_dataset
from ..declared_model import fit_model
from ..keywords import read_families
from ..outputs import check_outputs, check_writable_as, deliver
from ..saved_tree import (
    SavedTree,
    labels_to_keep,
    open_with_tree,
    refuse_measurements_as_categories,
    with_saved_categories,
)


def run(args: Namespace) -> None:
    check_outputs(args, inputs=[args.data, args.codebook, args.start])
    saved = open_with_tree(args, args.start) if args.start else None
    dataset = _read_data(args, saved)
    if saved is not None:
        refuse_measurements_as_categories(saved, dataset)
    group = dataset.roles.group
    _check_options(args, dataset)
    families = read_families(args, dataset, NOTHING_DECLARED if saved is None else saved.kept)
    start = None if saved is None else _as_start(args, saved, dataset, families)
    check_writable_as(args.out, dataset, LatentTreeModel.latent_class(dataset.items, 1, families=families, group=group))
    sample = dataset.sample
    search = LatentTreeSearch(
        seed=args.seed,
        effort=args.effort,
        criterion=args.criterion,
        max_states=args.max_states,
        start=start,
        groups=[matching(dataset.items, columns) for columns in args.siblings],
        columns=dataset.items,
        time_limit=args.time_limit,
        n_jobs=args.jobs,
        families=dict.fromkeys(dataset.items, "categorical") | families,
    ).fit(sample)
    model = dataset.unmark(search.model_)
    notes = [
        f"Search score {search.score_:.3f} (higher is better){'' if search.finished_ else ', UNFINISHED'}"
        + (f"; found {counted(search.n_agreeing_, 'time')}" if search.n_agreeing_ else "")
    ]
    if group is not None and search.finished_:
        model = LatentTreeModel(model, group=group)
        notes.append(f"The tree was learned from all rows together, and then fitted by {group}")
        notes.append(fit_model(args, model, dataset))
    elif group is not None:
        notes.append(f"The unfinished tree was not fitted by {group}. Give it to fit --tree for that.")
    if dataset.roles.covariates:
        report = "pgm-hlc report --latent" if len(model.latents) > 1 else "the report"
        notes.append(f"The covariates are kept for {report}. For one step, pass them to fit --tree as --covariates.")

    lines = [
        describe_sample(args.data, sample, model),
        describe_fit(model, sample),
        *notes,
        f"\n{describe_tree(model)}",
    ]
    deliver(args, model, sample, lines)
    if search.interrupted_:
        raise KeyboardInterrupt


def _read_data(args: Namespace, saved: SavedTree | None) -> ChosenData:
    if saved is None:
        cells, codebook, _ = open_source(args)
        return read_dataset(args, cells, choose(cells, codebook, args))
    second_step = saved.second_step
    args = with_options(saved.args, covariates=[second_step]) if second_step else saved.args
    leaves = () if args.columns else saved.leaves
    choice = choose(saved.source.cells, with_saved_categories(saved), args, leaves)
    return read_dataset(args, saved.source.cells, choice, leaves, labels_to_keep(saved.tree, choice, {}))


def _check_options(args: Namespace, dataset: ChosenData) -> None:
    if dataset.roles.nested_in:
        raise ValueError(
            f"A learned tree has no latent for clusters. Leave out {dataset.roles.nested_in!r} with --ignore, and then "
            "give a tree that has one to fit --tree."
        )
    if dataset.roles.group and args.criterion == "holdout":
        raise ValueError("Fitting by --group would undo the early stop of --criterion holdout. Leave one of them out.")
    if (args.without or args.name_prefix) and not args.start:
        raise ValueError("--without and --name-prefix are about the model of --start. Give one, or leave them out.")


def _as_start(
    args: Namespace, saved: SavedTree, dataset: ChosenData, families: Mapping[Any, Family]
) -> LatentTreeModel:
    """Return the model of `--start` with its estimates if the search can have them, and else its tree alone."""
    model = with_labels_of(dataset.sample.frame, saved.tree)
    declared = model.declarations
    joins_only_numbers = set(chain(*declared.joint)) <= set(declared.numeric)
    learnable = {"families", "joint"} if joins_only_numbers else {"families"}
    lost = [keyword for keyword in declared.keywords if keyword not in learnable]
    wanted = saved.kept.keywords.keys() - ({"group"} if dataset.roles.group else set())  # That is fitted afterwards.
    flags = ", ".join(option(keyword) for keyword in lost if keyword in wanted)
    if flags:
        warnings.warn(f"The search starts from the tree of {args.start}, without its {flags}.", stacklevel=2)
    numeric = [*declared.numeric, *Declarations(families).numeric]
    if any(declared.families.get(name) != families.get(name) for name in numeric):  # Its estimates are then of no use.
        return LatentTreeModel(model, **dict.fromkeys(declared.keywords))
    if len(model.cpds) < len(model) or (lost and not isinstance(model, HLCModel)):
        return LatentTreeModel(model, **dict.fromkeys(declared.keywords.keys() - {"families"}))
    return model
