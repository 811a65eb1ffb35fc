"""The model that the flags of `fit` describe, the data that it needs, and its fit."""

import warnings
from argparse import Namespace
from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import Any

import networkx as nx

from pgm_hlc import GlobalSearchEM, LatentTreeModel, TreeEM
from pgm_hlc.core.declarations import NOTHING_DECLARED, Declarations
from pgm_hlc.core.provenance import read_provenances
from pgm_hlc.estimators.diagnostics import DROPPED_DESIGN
from pgm_hlc.model.inheritance import recall_categories, warn_of_untied_waves
from pgm_hlc.support.options import option
from pgm_hlc.support.wording import listing, suggestion

from ..model_files.formats import is_model_file
from ..model_files.trees import read_tree, with_labels_of
from ..tables.cells import TableCells
from ..tables.codebook import Codebook, Role
from ..tables.reading import as_codebook
from ..tables.roles import Roles
from .data import ChosenData, checked_states, choose, open_source, read_dataset
from .keywords import FormulasByKeyword, columns_in, read_formulas, read_keywords, read_waves
from .remembered import (
    heading,
    heading_or_none,
    labels_to_keep,
    open_like_the_first,
    own_roles,
    remembered_roles,
    remembered_weight,
    with_orders,
    with_saved_entries,
    with_saved_families,
)


def read_model_and_data(args: Namespace) -> tuple[LatentTreeModel, ChosenData]:
    """Return the model, not yet fitted, and its data. A range of classes is left to the caller."""
    if args.two_step and args.covariates_of:
        raise ValueError("--two-step leaves the covariates out of the model, but --covariates-of puts them in.")
    if args.wave and args.columns and not args.tree:
        raise ValueError("The waves are the columns. Leave out --columns.")
    if not args.tree and (args.without or args.name_prefix):
        raise ValueError("--without and --name-prefix are about the model of --tree. Give one, or leave them out.")
    return _tree_and_data(args) if args.tree else _classes_and_data(args)


def fit_model(args: Namespace, model: LatentTreeModel, dataset: ChosenData) -> str:
    """Fit the model, and return a line about the search."""
    states = checked_states(dataset, model)
    search = GlobalSearchEM(TreeEM(states), effort=args.effort, seed=args.seed, n_jobs=args.jobs)
    dataset.unmark(model.fit(dataset.sample, search))
    verdict = "Converged" if search.converged_ else "NOT converged"
    return f"{verdict}; {search.n_agreeing_} of {len(search.runs_)} searches reached this maximum"


def _classes_and_data(args: Namespace) -> tuple[LatentTreeModel, ChosenData]:
    cells, codebook = open_source(args)
    formulas = read_formulas(cells, args, NOTHING_DECLARED)
    waves = read_waves(cells, args)
    leaves = list(dict.fromkeys(name for wave in waves for name in wave))
    dataset = read_dataset(args, cells, choose(cells, codebook, args, leaves, columns_in(formulas)), leaves)
    n_classes, n_upper = map(_first_count, (args.classes, args.upper_classes))
    if not waves:
        latents = LatentTreeModel.latent_class(dataset.items, n_classes).latents
        bare = LatentTreeModel.latent_class(
            dataset.items, n_classes, upper_classes=n_upper, nested_in=dataset.roles.nested_in
        )
        _require_latents(args, bare.latents)
        keywords = read_keywords(args, dataset, formulas, NOTHING_DECLARED, list(latents))
        return LatentTreeModel.latent_class(dataset.items, n_classes, upper_classes=n_upper, **keywords), dataset
    if n_upper or dataset.roles.nested_in:
        raise ValueError("A chain of waves has no latent for clusters. Give the whole tree with --tree.")
    latents = LatentTreeModel.latent_transition(waves, n_classes).latents
    _require_latents(args, latents)
    keywords = read_keywords(args, dataset, formulas, NOTHING_DECLARED, list(latents))
    same_items = args.same_items is not False
    chain = LatentTreeModel.latent_transition(waves, n_classes, same_items, args.same_transitions, **keywords)
    return chain, dataset


def _tree_and_data(args: Namespace) -> tuple[LatentTreeModel, ChosenData]:
    if args.same_items is not None:
        raise ValueError("--same-items and --no-same-items are for --classes. In a tree, --tied makes columns alike.")
    if args.columns:
        raise ValueError("The leaves of --tree are the columns. Leave out --columns, and edit the tree.")
    tree = read_tree(args.tree, args.name_prefix)
    saved = _declarations_to_keep(tree, args.without, has_other_group=bool(args.group))
    _warn_of_freed_tables(args, tree)
    if _design_of(tree).keys() & args.without:
        warnings.filterwarnings("ignore", DROPPED_DESIGN)
    leaves = [node for node, n_children in tree.out_degree if n_children == 0]
    cells, codebook = open_like_the_first(args, tree)
    formulas = read_formulas(cells, args, saved, _upper_of(tree))
    codebook = with_saved_entries(cells, codebook, tree)
    if is_model_file(args.tree) and "family" not in args.without:
        codebook = with_saved_families(args, codebook, tree)
    if args.two_step:
        codebook = _with_saved_categories(args, cells, codebook, tree)
    codebook = _with_saved_roles(cells, codebook, tree, saved)
    args = _with_saved_design(args, cells, codebook, tree)
    second_step = _saved_second_step(args, cells, codebook, tree, formulas)
    if second_step:
        args = Namespace(**vars(args) | {"covariates": [second_step], "two_step": True})
    choice = choose(cells, codebook, args, leaves, columns_in(formulas))
    dataset = read_dataset(args, cells, choice, leaves, labels_to_keep(tree, choice, formulas))
    bare = _bare_model(args, tree, dataset)
    _require_latents(args, bare.latents)
    of_rows = [node for node in bare.latents if node != _upper_of(bare)]
    keywords = read_keywords(args, dataset, formulas, saved, of_rows)
    waves = [latent for wave in args.wave for latent in wave] or saved.waves
    if args.same_transitions:
        if len(waves) < 2:
            raise ValueError("--same-transitions is about waves. Name the tree's latents in order with --wave.")
        keywords["tied"] = [*keywords.get("tied", ()), *([waves[1:]] if len(waves) > 2 else [])]
    model = LatentTreeModel(bare, waves=waves, **keywords)
    _refuse_numbers_for_categories(args, model)
    warn_of_untied_waves(saved, model.declarations)
    return model, dataset


def _bare_model(args: Namespace, tree: LatentTreeModel, dataset: ChosenData) -> LatentTreeModel:
    """Return the tree's shape, entries and classes, with its levels and no other declaration."""
    # As in Python, the root of an edge list is the clusters' latent, whereas a model may get one above its own.
    source = with_labels_of(dataset.sample.frame, tree) if is_model_file(args.tree) else nx.DiGraph(tree)
    keywords: dict[str, Any] = dict.fromkeys(tree.declarations.keywords) | {"nested_in": dataset.roles.nested_in}
    bare = LatentTreeModel(source, **keywords)
    if not args.upper_classes:
        return bare
    if _upper_of(bare) is None:
        raise ValueError("--upper-classes counts the classes of clusters. Name each row's cluster with --nested-in.")
    if isinstance(args.upper_classes, range):  # The fit with as many classes as the tree has will keep their names.
        return bare
    return LatentTreeModel(bare, latent_card={_upper_of(bare): args.upper_classes})


def _first_count(counts: Any) -> Any:
    return counts[0] if isinstance(counts, range) else counts


def _declarations_to_keep(tree: LatentTreeModel, without: Collection[str], has_other_group: bool) -> Declarations:
    keywords = tree.declarations.keywords
    by_flag = {option(keyword).removeprefix("--"): keyword for keyword in keywords}
    known = [*by_flag, *_design_of(tree)]
    if unknown := [flag for flag in without if flag not in known]:
        raise ValueError(f"--without names {listing(unknown)}, but the tree declares {listing(known) or 'nothing'}.")
    if "group" in without and "varying" in by_flag and "varying" not in without and not has_other_group:
        raise ValueError("The tree has columns that vary by its group. Write --without group varying.")
    return Declarations(**{keyword: keywords[keyword] for flag, keyword in by_flag.items() if flag not in without})


def _with_saved_roles(cells: TableCells, codebook: Codebook, tree: LatentTreeModel, saved: Declarations) -> Codebook:
    """Return `codebook` with the tree's group, clusters and outcomes, where it names none of its own."""
    roles = Roles.of(codebook)
    outcomes = [name for name in remembered_roles(tree).outcomes if name in cells.texts]
    return replace(
        roles,
        group=roles.group or heading_or_none(saved.group),
        nested_in=roles.nested_in or heading_or_none(saved.nested_in),
        outcomes=roles.outcomes or outcomes,
    ).stated_in(codebook)


def _with_saved_categories(args: Namespace, cells: TableCells, codebook: Codebook, tree: LatentTreeModel) -> Codebook:
    """State the categories of the tree's covariates, for a model that will not hold them."""
    stated = as_codebook(args.codebook)
    categories = recall_categories(tree)
    kept = [name for name in categories if name in cells.texts and not stated[name].is_numeric]
    return with_orders(codebook, {name: categories[name] for name in kept})


def _refuse_numbers_for_categories(args: Namespace, model: LatentTreeModel) -> None:
    """A refit keeps a covariate's categories, so it could not honour a codebook that calls them numbers."""
    stated = as_codebook(args.codebook)
    for name in (name for name in recall_categories(model) if stated[name].is_numeric):
        raise ValueError(
            f"The codebook makes {name!r} a number, but {args.tree} has it as categories. For one slope, put it in "
            "I() in the formula."
        )


def _upper_of(tree: LatentTreeModel) -> Hashable | None:
    return None if tree.declarations.nested_in is None else tree.get_roots()[0]


def _design_of(tree: LatentTreeModel) -> dict[Role, str]:
    """Return the columns of the weight, the strata and the clusters of its fit, by their flags."""
    record = tree.fit_record
    if record is None:
        return {}
    columns: dict[Role, Hashable] = {
        "weight": record.weight_column,
        "strata": record.strata_column,
        "clusters": record.cluster_column,
    }
    return {flag: heading(column) for flag, column in columns.items() if column is not None}


def _with_saved_design(args: Namespace, cells: TableCells, codebook: Codebook, tree: LatentTreeModel) -> Namespace:
    """Return `args` with those parts of the fit's design that DATA has, and that nothing else replaces."""
    flags = vars(args).copy()
    for flag, column in _design_of(tree).items():
        if flag in args.without or flags[flag] or codebook.named(flag):
            continue
        if column not in cells.texts:
            warnings.warn(f"{args.data} has no column {column!r}, so this fit has no --{flag}.", stacklevel=2)
            continue
        flags[flag] = column
        if flag == "weight":
            flags["weight_type"] = args.weight_type or remembered_weight(tree)[column].weight_type
    return Namespace(**flags)


def _saved_second_step(
    args: Namespace, cells: TableCells, codebook: Codebook, tree: LatentTreeModel, formulas: FormulasByKeyword
) -> str | None:
    """Return the covariates that the tree kept for a report or `--two-step` takes out, unless others are given."""
    if args.covariates or Roles.of(codebook).covariates:
        return None
    own = {formula for node, formula in tree.declarations.covariates.items() if node != _upper_of(tree)}
    if args.two_step and own:
        if len(own) > 1:
            raise ValueError("The tree's latents have different covariates. Name those of --two-step in --covariates.")
        return own.pop()
    formula = remembered_roles(tree).covariates
    if formula is None:
        return None
    columns = set(Roles(covariates=formula).by_column)
    in_a_model = {*own_roles(tree).in_formulas, *columns_in(formulas)}
    return formula if columns <= set(cells.names) and not columns <= in_a_model else None


def _warn_of_freed_tables(args: Namespace, tree: LatentTreeModel) -> None:
    provenances = read_provenances(tree)
    if fixed := [node for node, each in provenances.items() if each.is_fixed]:
        warnings.warn(f"This fit estimates {listing(fixed)}, which {args.tree} holds fixed.", stacklevel=2)
    if any(each.prior is not None for each in provenances.values()):
        warnings.warn(f"This fit has no prior, although that of {args.tree} had one.", stacklevel=2)


def _require_latents(args: Namespace, latents: Collection[Hashable]) -> None:
    """The model would blame `covariates`, the one keyword that two flags fill."""
    for name in (name for name, *_ in args.covariates_of if name not in latents):
        raise ValueError(
            f"--covariates-of starts with a latent, not {name!r}.{suggestion(name, latents)} "
            f"The model has {listing(sorted(latents, key=str))}."
        )
