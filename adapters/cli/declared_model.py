"""The model that the flags of `fit` describe, the data that it needs, and its fit."""

import warnings
from argparse import Namespace
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from typing import Any

import networkx as nx

from pgm_hlc import GlobalSearchEM, LatentTreeModel, TreeEM
from pgm_hlc.core.declarations import NOTHING_DECLARED, Declarations, upper_of
from pgm_hlc.core.pgmpy_io import read_parents
from pgm_hlc.core.provenance import read_fixed_nodes, read_provenances
from pgm_hlc.data.formulas import columns_of
from pgm_hlc.model.inheritance import recall_categories, warn_of_untied_waves
from pgm_hlc.model.second_steps import covers, formulas_of_rows
from pgm_hlc.support.wording import listing, suggestion

from ..model_files.formats import is_model_file
from ..model_files.trees import with_labels_of
from ..tables.cells import TableCells
from ..tables.codebook import Codebook
from ..tables.roles import Roles
from .choices import with_options
from .curves import read_curves, waves_of, with_gaussian_waves
from .data import Choice, ChosenData, checked_states, choose, open_source, read_dataset
from .keywords import given_by, read_formulas, read_keywords, read_waves
from .remembered import own_roles
from .saved_roles import DESIGN, inherited_roles
from .saved_tree import (
    SavedTree,
    labels_to_keep,
    open_with_tree,
    refuse_measurements_as_categories,
    with_saved_categories,
)


def read_model_and_data(args: Namespace) -> tuple[LatentTreeModel, ChosenData]:
    """Return the model, not yet fitted, and its data. A range of classes is left to the caller."""
    if args.two_step and args.covariates_of:
        raise ValueError("--two-step leaves the covariates out of the model, but --covariates-of puts them in.")
    if args.wave and args.columns and not args.tree:
        raise ValueError("The waves are the columns. Leave out --columns.")
    if not args.tree and (args.without or args.name_prefix):
        raise ValueError("--without and --name-prefix are about the model of --tree. Give one, or leave them out.")
    model, dataset = _tree_and_data(args) if args.tree else _classes_and_data(args)
    if args.two_step and not dataset.roles.covariates:
        raise ValueError(
            "--two-step sets aside the covariates of rows, but there are none. Name them with --covariates."
        )
    return model, dataset


def fit_model(args: Namespace, model: LatentTreeModel, dataset: ChosenData) -> str:
    """Fit the model, and return a line about the search."""
    states = checked_states(dataset, model)
    search = GlobalSearchEM(TreeEM(states), effort=args.effort, seed=args.seed, n_jobs=args.jobs)
    dataset.unmark(model.fit(dataset.sample, search))
    verdict = "Converged" if search.converged_ else "NOT converged"
    record = model.fit_record
    assert record is not None
    return f"{verdict}; {record.n_agreeing} of {record.n_searches} searches reached this maximum"


def _classes_and_data(args: Namespace) -> tuple[LatentTreeModel, ChosenData]:
    cells, codebook, stated = open_source(args)
    formulas = read_formulas(cells, args, NOTHING_DECLARED)
    curves = read_curves(cells, args)
    waves = read_waves(cells, args)
    leaves = list(dict.fromkeys(name for wave in waves for name in wave))
    if curves and not waves:
        args = with_options(args, columns=[*waves_of(curves), *args.columns])
    codebook = with_gaussian_waves(codebook, stated, args, curves)
    choice = _choose(cells, codebook, args, leaves, given_by(formulas, curves))
    dataset = read_dataset(args, cells, choice, leaves)
    n_classes, n_upper = map(_first_count, (args.classes, args.upper_classes))
    if not waves:
        latents = LatentTreeModel.latent_class(dataset.items, n_classes).latents
        bare = LatentTreeModel.latent_class(
            dataset.items, n_classes, upper_classes=n_upper, nested_in=dataset.roles.nested_in
        )
        _require_latents(args, bare.latents)
        keywords = read_keywords(args, dataset, formulas, NOTHING_DECLARED, list(latents))
        return LatentTreeModel.latent_class(
            dataset.items, n_classes, upper_classes=n_upper, growth=curves, **keywords
        ), dataset
    if n_upper or dataset.roles.nested_in:
        raise ValueError("A chain of waves has no latent for clusters. Give the whole tree with --tree.")
    latents = LatentTreeModel.latent_transition(waves, n_classes).latents
    _require_latents(args, latents)
    keywords = read_keywords(args, dataset, formulas, NOTHING_DECLARED, list(latents))
    same_items = args.same_items is not False
    chain = LatentTreeModel.latent_transition(
        waves, n_classes, same_items, args.same_transitions, growth=curves, **keywords
    )
    return chain, dataset


def _choose(cells: TableCells, codebook: Codebook, args: Namespace, leaves: Sequence[str], given: Roles) -> Choice:
    """As in Python, the columns of `--structures` are Gaussian unless something gives them families."""
    choice = choose(cells, codebook, args, leaves, given)
    if args.structures is None or any(choice.codebook[name].family for name in choice.names):
        return choice
    return choose(cells, codebook, with_options(args, family=[*args.family, ["gaussian"]]), leaves, given)


def _tree_and_data(args: Namespace) -> tuple[LatentTreeModel, ChosenData]:
    if args.same_items is not None:
        raise ValueError(
            "--same-items and --no-same-items are for --classes. In a tree, --tied makes columns alike, and "
            "--without tied frees them."
        )
    if args.columns:
        raise ValueError("The leaves of --tree are the columns. Leave out --columns, and edit the tree.")
    opened = open_with_tree(args, args.tree)
    tree, saved, source, args, _ = opened
    cells = source.cells
    _warn_of_freed_tables(args, tree)
    is_replaced = bool(args.covariates or args.two_step) or _has_other_covariates(source.stated, tree)
    formulas = read_formulas(cells, args, _less_covariates_of_rows(saved, tree) if is_replaced else saved)
    codebook = with_saved_categories(opened) if args.two_step else source.codebook
    curves = read_curves(cells, args, saved.growth)
    if not is_model_file(args.tree):  # A saved model has its own families.
        codebook = with_gaussian_waves(codebook, source.stated, args, curves)
    grouping = {str(role): name for role, name in inherited_roles(args, source, tree).items() if role not in DESIGN}
    args = with_options(args, **grouping)
    second_step = _second_step(opened)
    if second_step:
        args = with_options(args, covariates=[second_step], two_step=True)
    choice = choose(cells, codebook, args, opened.leaves, given_by(formulas, curves))
    dataset = read_dataset(args, cells, choice, opened.leaves, labels_to_keep(tree, choice, formulas, curves))
    refuse_measurements_as_categories(opened, dataset)
    if dataset.roles.nested_in and dataset.sample.weight_type == "sampling":
        raise ValueError(
            "A multilevel model takes no sampling weights, which each level would need. Add --without weight, and "
            "give no --weight."
        )
    bare = _bare_model(args, tree, dataset)
    _require_latents(args, bare.latents)
    of_rows = list(bare.latents - {upper_of(bare)})
    keywords = read_keywords(args, dataset, formulas, saved, of_rows)
    waves = [latent for wave in args.wave for latent in wave] or saved.waves
    if args.same_transitions:
        _require_chain(LatentTreeModel(bare, waves=waves))
        keywords["tied"] = [*keywords.get("tied", ()), *([waves[1:]] if len(waves) > 2 else [])]
    model = LatentTreeModel(bare, waves=waves, growth=curves, **keywords)
    _refuse_numbers_for_categories(args, source.stated, model)
    warn_of_untied_waves(saved, model.declarations)
    return model, dataset


def _require_chain(model: LatentTreeModel) -> None:
    declared = model.declarations
    if len(declared.waves) < 2:
        raise ValueError("--same-transitions is about waves. Name the tree's latents in order with --wave.")
    if not declared.is_chain(read_parents(model)):
        raise ValueError(
            f"--same-transitions needs an edge from each wave to the next, which {listing(declared.waves)} do not "
            "have. Give such a tree, or use --classes and give each wave's columns with --wave."
        )


def _has_other_covariates(codebook: Codebook, tree: LatentTreeModel) -> bool:
    """Return whether `--codebook` has covariates that are not those of the tree. The same ones keep its formulas."""
    stated = set(codebook.named("covariate"))
    of_rows = {name for formula in formulas_of_rows(tree) for name in columns_of(formula)}
    own = own_roles(tree)
    return bool(stated) and not of_rows <= stated <= {*own.in_formulas, *own.times}


def _less_covariates_of_rows(saved: Declarations, tree: LatentTreeModel) -> Declarations:
    upper = upper_of(tree)
    of_clusters = {latent: formula for latent, formula in saved.covariates.items() if latent == upper}
    return replace(saved, covariates=of_clusters)


def _second_step(saved: SavedTree) -> str | None:
    """Return the covariates that `--two-step` takes out of the tree, or else those that it kept for a report."""
    args = saved.args
    own = set() if "covariates" in args.without else formulas_of_rows(saved.tree)
    if not (args.two_step and own) or args.covariates or Roles.of(saved.source.codebook).covariates:
        return saved.second_step
    if len(own) > 1:
        raise ValueError("The tree's latents have different covariates. Name those of --two-step in --covariates.")
    [formula] = own
    if saved.second_step is None:
        return formula
    return saved.second_step if covers(saved.second_step, formula) else f"{formula} + {saved.second_step}"


def _bare_model(args: Namespace, tree: LatentTreeModel, dataset: ChosenData) -> LatentTreeModel:
    """Return the tree's shape, entries and classes, with its levels and waves and no other declaration."""
    # As in Python, the root of an edge list is the clusters' latent, whereas a model may get one above its own.
    source = with_labels_of(dataset.sample.frame, tree) if is_model_file(args.tree) else nx.DiGraph(tree)
    keywords: dict[str, Any] = dict.fromkeys(tree.declarations.keywords) | {"nested_in": dataset.roles.nested_in}
    keywords.pop("waves", None)  # Waves that are declared anew would be numbered anew.
    bare = LatentTreeModel(source, **keywords)
    if not args.upper_classes:
        return bare
    if upper_of(bare) is None:
        raise ValueError("--upper-classes counts the classes of clusters. Name each row's cluster with --nested-in.")
    if isinstance(args.upper_classes, range):  # The fit with as many classes as the tree has will keep their names.
        return bare
    return LatentTreeModel(bare, latent_card={upper_of(bare): args.upper_classes})


def _first_count(counts: Any) -> Any:
    return counts[0] if isinstance(counts, range) else counts


def _refuse_numbers_for_categories(args: Namespace, stated: Codebook, model: LatentTreeModel) -> None:
    """A refit keeps a covariate's categories, so it could not honour a codebook that calls them numbers."""
    for name in (name for name in recall_categories(model) if stated[name].is_numeric):
        raise ValueError(
            f"The codebook makes {name!r} a number, but {args.tree} has it as categories. For one slope, put it in "
            "I() in the formula."
        )


def _warn_of_freed_tables(args: Namespace, tree: LatentTreeModel) -> None:
    if fixed := read_fixed_nodes(tree):
        warnings.warn(f"This fit estimates {listing(fixed)}, which {args.tree} holds fixed.", stacklevel=2)
    if any(each.prior is not None for each in read_provenances(tree).values()):
        warnings.warn(f"This fit has no prior, although that of {args.tree} had one.", stacklevel=2)


def _require_latents(args: Namespace, latents: Collection[Hashable]) -> None:
    """The model would blame `covariates`, the one keyword that two flags fill."""
    for name in (name for name, *_ in args.covariates_of if name not in latents):
        raise ValueError(
            f"--covariates-of starts with a latent, not {name!r}.{suggestion(name, latents)} "
            f"The model has {listing(sorted(latents, key=str))}."
        )
