"""DATA for `fit --tree` and `learn --start`.

The options win over `--codebook`, that over what the tree keeps, and that over DATA's own settings.
"""

import warnings
from argparse import Namespace
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pgm_hlc import Growth, LatentTreeModel
from pgm_hlc.core.declarations import Declarations
from pgm_hlc.core.entries import AUXILIARY
from pgm_hlc.data.formulas import columns_of, computed_columns
from pgm_hlc.data.frames import States
from pgm_hlc.data.suspects import refuse_suspect_columns
from pgm_hlc.estimators.diagnostics import DROPPED_DESIGN
from pgm_hlc.model.inheritance import recall_categories, recall_orders
from pgm_hlc.support.options import option
from pgm_hlc.support.wording import listing

from ..model_files.formats import is_model_file
from ..model_files.trees import read_tree
from ..tables.answers import meaning
from ..tables.cells import TableCells
from ..tables.codebook import Codebook, Entry, with_entries
from ..tables.columns import SourceColumn
from ..tables.roles import Roles
from .choices import expand, with_options
from .data import Choice, ChosenData, OpenedData
from .keywords import FormulasByKeyword
from .recodes import refuse_second_recode
from .remembered import heading, known_labels, later_steps, open_like_the_first, remembered_codebook
from .saved_roles import (
    DESIGN,
    FLAG_OF_ROLE,
    inherited_roles,
    lacking_design,
    saved_roles,
    warn_of_added_design,
    warn_of_lacking,
    with_saved_design,
    without_roles,
)


class SavedTree(NamedTuple):
    """A tree file, and DATA with all that the tree knows of its columns."""

    tree: LatentTreeModel  # It keeps no later steps and no entries of other columns, since they now come with DATA.
    kept: Declarations  # the tree's, less those of `--without`
    source: OpenedData
    args: Namespace  # with the weight and the design of the tree's fit
    second_step: str | None  # the covariates that the tree kept for a report, if this fit keeps them

    @property
    def leaves(self) -> list[str]:
        return [node for node, n_children in self.tree.out_degree if n_children == 0]


def open_with_tree(args: Namespace, path: Path) -> SavedTree:
    tree = read_tree(path, args.name_prefix)
    source = open_like_the_first(args, tree)
    refuse_second_recode(args, source, tree)
    args = _with_ignored_as_unwanted(args, source, tree)
    _refuse_other_roles(args, source, tree)
    kept = _declarations_to_keep(args, source, tree)
    _warn_of_another_design(args, source, tree)

    codebook = _with_saved_entries(source.cells, _less_what_is_unwanted(source.codebook, args.without), tree)
    has_family_for_all = any(len(choice) == 1 for choice in args.family)
    if is_model_file(path) and not has_family_for_all and "family" not in args.without:
        codebook = _with_saved_families(codebook, source.stated, tree)
    roles = Roles.of(codebook)
    if not (roles.outcomes or args.outcomes or "outcomes" in args.without):
        codebook = replace(roles, outcomes=_outcomes_in(source.cells, tree)).stated_in(codebook)
    has_own_covariates = roles.covariates or args.covariates or "covariates" in args.without
    second_step = None if has_own_covariates else _second_step_in(source.cells, tree)

    bare = tree.copy()
    bare.graph.pop(AUXILIARY, None)
    return SavedTree(bare, kept, source._replace(codebook=codebook), with_saved_design(args, source, tree), second_step)


def with_saved_categories(saved: SavedTree) -> Codebook:
    """Return the codebook with the categories of the tree's covariates, for a model that will not hold them."""
    cells, codebook, stated = saved.source
    categories = recall_categories(saved.tree)
    kept = [name for name in categories if name in cells.texts and not stated[name].is_numeric]
    return _with_orders(cells, codebook, {name: categories[name] for name in kept})


def labels_to_keep(
    model: LatentTreeModel, choice: Choice, formulas: FormulasByKeyword, curves: Sequence[Growth] = ()
) -> States:
    """Return the known labels of the columns that stay categories in a refit, by their headings."""
    if len(model.cpds) < len(model):
        return {}
    texts = [choice.roles.covariates, *(text for by_node in formulas.values() for text in by_node.values())]
    texts += [curve.growth_covariates for curve in curves]
    computed = {name for text in filter(None, texts) for name in computed_columns(text)}
    known = {heading(name): labels for name, labels in known_labels(model).items()}
    return {name: known[name] for name in known if name not in computed and not choice.codebook[name].is_numeric}


def refuse_measurements_as_categories(saved: SavedTree, dataset: ChosenData) -> None:
    """The leaves of a tree count as chosen by the user, but `--without family` does not call them categories."""
    numeric = map(heading, saved.tree.declarations.numeric)
    for name in (name for name in numeric if name in dataset.items and name not in dataset.families):
        try:
            refuse_suspect_columns(dataset.sample.frame[[name]])
        except ValueError:
            raise ValueError(
                f"Without its family, each of the many values of {name!r} would be a category. Give it one with "
                "--family."
            ) from None


def _outcomes_in(cells: TableCells, tree: LatentTreeModel) -> list[str]:
    outcomes = later_steps(tree).outcomes
    absent = [name for name in outcomes if name not in cells.texts]
    if absent:
        warnings.warn(f"{cells.source} has no {listing(absent)}, so the model loses that outcome.", stacklevel=2)
    return [name for name in outcomes if name not in absent]


def _second_step_in(cells: TableCells, tree: LatentTreeModel) -> str | None:
    formula = later_steps(tree).covariates
    absent = [name for name in columns_of(formula) if name not in cells.texts] if formula else []
    if absent:
        warnings.warn(
            f"{cells.source} has no {listing(absent)}, so the model loses its second step on {formula}.",
            stacklevel=2,
        )
    return None if absent else formula


def _declarations_to_keep(args: Namespace, source: OpenedData, tree: LatentTreeModel) -> Declarations:
    without = args.without
    keywords = tree.declarations.keywords
    by_flag = {option(keyword).removeprefix("--"): keyword for keyword in keywords}
    design = [role for role in DESIGN if role in saved_roles(tree) or source.codebook.named(role)]
    curves = tree.declarations.growth
    of_curves = ["growth-covariates"] * any(curve.growth_covariates for curve in curves)
    known = list(dict.fromkeys([*by_flag, *of_curves, *design, *later_steps(tree).auxiliary]))
    if unknown := [flag for flag in without if flag not in known]:
        raise ValueError(f"--without names {listing(unknown)}, but the tree declares {listing(known) or 'nothing'}.")
    if "group" in without and "varying" in by_flag and "varying" not in without and not args.group:
        raise ValueError("The tree has columns that vary by its group. Write --without group varying.")
    if "growth-covariates" in without:
        bare = tuple(replace(curve, growth_covariates=None, slopes_by_class=False) for curve in curves)
        keywords = keywords | {"growth": bare}
    return Declarations(**{keyword: keywords[keyword] for flag, keyword in by_flag.items() if flag not in without})


def _with_ignored_as_unwanted(args: Namespace, source: OpenedData, tree: LatentTreeModel) -> Namespace:
    ignored = expand(source.cells, args.ignore)
    flags = [FLAG_OF_ROLE[role] for role, name in inherited_roles(args, source, tree).items() if name in ignored]
    return with_options(args, without=[*args.without, *flags])


def _refuse_other_roles(args: Namespace, source: OpenedData, tree: LatentTreeModel) -> None:
    for role, name in inherited_roles(args, source, tree).items():
        if role not in DESIGN and name and source.stated[name].role in ("covariate", "outcome"):
            flag = FLAG_OF_ROLE[role]
            raise ValueError(
                f"The codebook gives {name!r} another role than the model's --{flag}. Add --without {flag}."
            )


def _warn_of_another_design(args: Namespace, source: OpenedData, tree: LatentTreeModel) -> None:
    warn_of_lacking(args, lacking_design(args, source, tree))
    warn_of_added_design(args, source, tree)
    warnings.filterwarnings("ignore", DROPPED_DESIGN)  # The user asked for any loss, or has just been told of it.


def _less_what_is_unwanted(codebook: Codebook, without: Collection[str]) -> Codebook:
    """Return the codebook less the roles and the families that `--without` names."""
    codebook = without_roles(codebook, without)
    if "family" not in without:
        return codebook
    items = {name: entry for name, entry in codebook.entries.items() if entry.role in (None, "item")}
    return with_entries(codebook, {name: replace(entry, family=None) for name, entry in items.items()})


def _with_saved_entries(cells: TableCells, codebook: Codebook, tree: LatentTreeModel) -> Codebook:
    """Return `codebook` with how the tree's columns were read: their gap codes, labels, wording and order."""
    remembered = remembered_codebook(tree)
    entries = {
        name: replace(entry, role=None, family=None if name in tree else entry.family)
        for name, entry in remembered.entries.items()
        if name in cells.texts
    }
    return _with_orders(cells, Codebook(remembered.layout, entries) | codebook, _scales_to_state(tree))


def _with_saved_families(codebook: Codebook, stated: Codebook, tree: LatentTreeModel) -> Codebook:
    """Return `codebook` with the tree's families, which win over those of DATA itself, but not of `--codebook`."""
    saved = tree.declarations
    declared = [name for name in tree if name in saved.families or (tree.cpds and codebook[name].family)]
    families = {name: Entry(family=stated[name].family or saved.family_of(name).name) for name in declared}
    return codebook | Codebook(entries=families)


def _with_orders(cells: TableCells, codebook: Codebook, orders: Mapping[str, list[Any]]) -> Codebook:
    """Return `codebook` with these orders of answers, for the columns whose order it does not state."""
    entries = {}
    for name, order in orders.items():
        entry = codebook[name]
        # Labels that agree with the order are left to give it, since they also know the answers that nobody chose.
        if not entry.order and (not entry.labels or _is_coded_otherwise(cells, codebook, name, order)):
            entries[name] = Entry(order=order)
    return codebook | Codebook(entries=entries)


def _is_coded_otherwise(cells: TableCells, codebook: Codebook, name: str, order: list[Any]) -> bool:
    if name not in cells.texts:
        return False
    place_of = {meaning(label): place for place, label in enumerate(order)}
    by_code = dict.fromkeys(map(meaning, SourceColumn.read(cells, codebook, name).order()))
    places = [place_of[label] for label in by_code if label in place_of]
    return places != sorted(places)


def _scales_to_state(tree: LatentTreeModel) -> dict[str, list[Any]]:
    """Return the tree's orders of answers, except those of rising numbers, which the cells give by themselves."""
    return {
        str(name): [str(label) if isinstance(label, bool) else label for label in scale]
        for name, scale in recall_orders(tree).items()
        if any(isinstance(label, str | bool) for label in scale) or scale != sorted(scale)
    }
