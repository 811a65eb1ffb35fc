"""`pgm-hlc learn`: find the latents and the tree."""

import warnings
from argparse import Namespace
from itertools import chain

from pgm_hlc import HLCModel, LatentTreeModel, LatentTreeSearch
from pgm_hlc.core.declarations import NOTHING_DECLARED
from pgm_hlc.model.summary import describe_tree
from pgm_hlc.support.options import option
from pgm_hlc.support.wording import counted

from ...model_files.formats import is_model_file
from ...model_files.trees import read_tree, with_labels_of
from ...report.text import describe_fit, describe_sample
from ..data import ChosenData, choose, open_source, read_dataset
from ..declared_model import fit_model
from ..keywords import read_families
from ..outputs import check_outputs, check_writable_as, deliver
from ..remembered import labels_to_keep, open_like_the_first, with_saved_entries, with_saved_families


def run(args: Namespace) -> None:
    check_outputs(args, inputs=[args.data, args.codebook, args.start])
    saved = read_tree(args.start, args.name_prefix) if args.start else None
    dataset = _read_data(args, saved)
    group = dataset.roles.group
    _check_options(args, dataset)
    start = None if saved is None else _as_start(args, saved, dataset)
    families = read_families(args, dataset, NOTHING_DECLARED if start is None else start.declarations)
    check_writable_as(args.out, dataset, LatentTreeModel.latent_class(dataset.items, 1, families=families, group=group))
    sample = dataset.sample
    search = LatentTreeSearch(
        seed=args.seed,
        effort=args.effort,
        criterion=args.criterion,
        max_states=args.max_states,
        start=start,
        groups=args.siblings,
        columns=dataset.items,
        time_limit=args.time_limit,
        n_jobs=args.jobs,
        families=families,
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


def _read_data(args: Namespace, saved: LatentTreeModel | None) -> ChosenData:
    """Read DATA, and the columns of a saved model as they were read for it."""
    if saved is None or not is_model_file(args.start):
        cells, codebook = open_source(args)
        return read_dataset(args, cells, choose(cells, codebook, args))
    cells, codebook = open_like_the_first(args, saved)
    codebook = with_saved_families(args, with_saved_entries(cells, codebook, saved), saved)
    choice = choose(cells, codebook, args)
    return read_dataset(args, cells, choice, known=labels_to_keep(saved, choice, {}))


def _check_options(args: Namespace, dataset: ChosenData) -> None:
    if dataset.roles.nested_in:
        raise ValueError(
            f"A learned tree has no latent for clusters. Leave out {dataset.roles.nested_in!r} with --ignore, and then "
            "give a tree that has one to fit --tree."
        )
    if dataset.roles.group and args.criterion == "holdout":
        raise ValueError("Fitting by --group would undo the early stop of --criterion holdout. Leave one of them out.")
    if args.name_prefix and not args.start:
        raise ValueError("--name-prefix is about the model of --start. Give one, or leave it out.")


def _as_start(args: Namespace, saved: LatentTreeModel, dataset: ChosenData) -> LatentTreeModel:
    """Return the model of `--start` with its estimates if the search can have them, and else its tree alone."""
    model = with_labels_of(dataset.sample.frame, saved)
    declared = model.declarations
    joins_only_numbers = set(chain(*declared.joint)) <= set(declared.numeric)
    learnable = {"families", "joint"} if joins_only_numbers else {"families"}
    lost = [option(keyword) for keyword in declared.keywords if keyword not in learnable]
    if lost:
        warnings.warn(f"The search starts from the tree of {args.start}, without its {', '.join(lost)}.", stacklevel=2)
    if len(model.cpds) < len(model) or (lost and not isinstance(model, HLCModel)):
        return LatentTreeModel(model, **dict.fromkeys(declared.keywords.keys() - {"families"}))
    return model
