"""DATA for `fit --tree` and `learn --start`.

The options win over `--codebook`, that over what the tree keeps, and that over DATA's own settings.
"""

import warnings
from argparse import Namespace
from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pgm_hlc import LatentTreeModel
from pgm_hlc.core.declarations import Declarations
from pgm_hlc.core.entries import AUXILIARY
from pgm_hlc.data.formulas import columns_of, computed_columns
from pgm_hlc.data.frames import States
from pgm_hlc.estimators.diagnostics import DROPPED_DESIGN
from pgm_hlc.model.inheritance import is_in_the_model, recall_categories, recall_orders
from pgm_hlc.support.options import option
from pgm_hlc.support.wording import listing

from ..model_files.formats import is_model_file
from ..model_files.trees import read_tree
from ..tables.answers import meaning
from ..tables.cells import TableCells
from ..tables.codebook import Codebook, Entry, Role
from ..tables.columns import SourceColumn
from ..tables.reading import as_codebook
from ..tables.roles import Roles
from .choices import expand
from .data import Choice
from .keywords import FormulasByKeyword
from .remembered import (
    heading,
    known_labels,
    open_like_the_first,
    remembered_codebook,
    remembered_roles,
    remembered_weight,
)

_DESIGN_FLAGS: tuple[Role, ...] = ("weight", "strata", "clusters")
# The roles that `--without` takes from a codebook's columns too.
_ROLE_OF_FLAG: dict[str, Role] = {
    "weight": "weight",
    "strata": "strata",
    "clusters": "clusters",
    "group": "group",
    "nested-in": "nested_in",
    "covariates": "covariate",
    "outcomes": "outcome",
}


class SavedTree(NamedTuple):
    """A tree file, and DATA with all that the tree knows of its columns."""

    tree: LatentTreeModel
    kept: Declarations  # the tree's, less those of `--without`
    cells: TableCells
    codebook: Codebook
    args: Namespace  # with the weight and the design of the tree's fit
    second_step: str | None  # the covariates that the tree kept for a report, if this fit keeps them

    @property
    def leaves(self) -> list[str]:
        return [node for node, n_children in self.tree.out_degree if n_children == 0]


def open_with_tree(args: Namespace, path: Path) -> SavedTree:
    tree = read_tree(path, args.name_prefix)
    cells, codebook = open_like_the_first(args, tree)
    args = _with_ignored_as_unwanted(args, cells, tree)
    _refuse_other_roles(args, tree)
    of_data = [flag for flag in _DESIGN_FLAGS if codebook.named(flag)]
    kept = _declarations_to_keep(tree, args.without, of_data, has_other_group=bool(args.group))
    _warn_of_added_design(args, cells, codebook, tree)
    if _design_of(tree).keys() & args.without:
        warnings.filterwarnings("ignore", DROPPED_DESIGN)
    codebook = _with_saved_entries(cells, _less_what_is_unwanted(codebook, args.without), tree)
    has_family_for_all = any(len(choice) == 1 for choice in args.family)
    if is_model_file(path) and not has_family_for_all and "family" not in args.without:
        codebook = _with_saved_families(args, codebook, tree)
    roles = Roles.of(codebook)
    if not (roles.outcomes or args.outcomes or "outcomes" in args.without):
        codebook = replace(roles, outcomes=_outcomes_in(cells, tree)).stated_in(codebook)
    has_own_covariates = roles.covariates or args.covariates or "covariates" in args.without
    second_step = None if has_own_covariates else _second_step_in(cells, tree)
    args = _with_saved_design(args, cells, codebook, tree)
    tree.graph.pop(AUXILIARY, None)  # All that the new model keeps of it now comes with its data.
    return SavedTree(tree, kept, cells, codebook, args, second_step)


def with_saved_categories(saved: SavedTree, codebook: Codebook) -> Codebook:
    """State the categories of the tree's covariates, for a model that will not hold them."""
    stated = as_codebook(saved.args.codebook)
    categories = recall_categories(saved.tree)
    kept = [name for name in categories if name in saved.cells.texts and not stated[name].is_numeric]
    return _with_orders(saved.cells, codebook, {name: categories[name] for name in kept})


def labels_to_keep(model: LatentTreeModel, choice: Choice, formulas: FormulasByKeyword) -> States:
    """Return the known labels of the columns that stay categories in a refit, by their headings."""
    if len(model.cpds) < len(model):
        return {}
    texts = [choice.roles.covariates, *(text for by_node in formulas.values() for text in by_node.values())]
    computed = {name for text in filter(None, texts) for name in computed_columns(text)}
    known = {heading(name): labels for name, labels in known_labels(model).items()}
    return {name: known[name] for name in known if name not in computed and not choice.codebook[name].is_numeric}


def _later_steps(tree: LatentTreeModel) -> Roles:
    """Return the covariates and the outcomes that the tree keeps for its report."""
    roles = remembered_roles(tree)
    is_own = roles.covariates is not None and is_in_the_model(roles.covariates, tree)
    return Roles(covariates=None if is_own else roles.covariates, outcomes=roles.outcomes)


def _outcomes_in(cells: TableCells, tree: LatentTreeModel) -> list[str]:
    outcomes = _later_steps(tree).outcomes
    absent = [name for name in outcomes if name not in cells.texts]
    if absent:
        warnings.warn(f"{cells.source} has no {listing(absent)}, so the model loses that outcome.", stacklevel=2)
    return [name for name in outcomes if name not in absent]


def _second_step_in(cells: TableCells, tree: LatentTreeModel) -> str | None:
    formula = _later_steps(tree).covariates
    absent = [name for name in columns_of(formula) if name not in cells.texts] if formula else []
    if absent:
        warnings.warn(
            f"{cells.source} has no {listing(absent)}, so the model loses its second step on {formula}.",
            stacklevel=2,
        )
    return None if absent else formula


def _declarations_to_keep(
    tree: LatentTreeModel, without: Collection[str], of_data: Collection[str], has_other_group: bool
) -> Declarations:
    keywords = tree.declarations.keywords
    by_flag = {option(keyword).removeprefix("--"): keyword for keyword in keywords}
    known = list(dict.fromkeys([*by_flag, *_design_of(tree), *of_data, *_later_steps(tree).auxiliary]))
    if unknown := [flag for flag in without if flag not in known]:
        raise ValueError(f"--without names {listing(unknown)}, but the tree declares {listing(known) or 'nothing'}.")
    if "group" in without and "varying" in by_flag and "varying" not in without and not has_other_group:
        raise ValueError("The tree has columns that vary by its group. Write --without group varying.")
    return Declarations(**{keyword: keywords[keyword] for flag, keyword in by_flag.items() if flag not in without})


def _columns_in_use(args: Namespace, tree: LatentTreeModel) -> dict[str, str]:
    """Return the columns of the tree's design, group and clusters that nothing removes or replaces, by their flags."""
    declared = tree.declarations
    columns = _design_of(tree)
    if declared.group is not None:
        columns["group"] = heading(declared.group)
    if declared.nested_in is not None:
        columns["nested_in"] = heading(declared.nested_in)
    stated = as_codebook(args.codebook)
    kept = (role for role in columns if not getattr(args, role, None) and not stated.named(role))
    by_flag = {option(role).removeprefix("--"): columns[role] for role in kept}
    return {flag: name for flag, name in by_flag.items() if flag not in args.without}


def _with_ignored_as_unwanted(args: Namespace, cells: TableCells, tree: LatentTreeModel) -> Namespace:
    ignored = expand(cells, args.ignore)
    flags = [flag for flag, name in _columns_in_use(args, tree).items() if name in ignored]
    return Namespace(**vars(args) | {"without": [*args.without, *flags]})


def _refuse_other_roles(args: Namespace, tree: LatentTreeModel) -> None:
    stated = as_codebook(args.codebook)
    for flag, name in _columns_in_use(args, tree).items():
        if flag in ("group", "nested-in") and stated[name].role in ("covariate", "outcome"):
            raise ValueError(
                f"The codebook gives {name!r} another role than the model's --{flag}. Add --without {flag}."
            )


def _less_what_is_unwanted(codebook: Codebook, without: Collection[str]) -> Codebook:
    """Return the codebook less the roles and the families that `--without` names."""
    roles = [role for flag, role in _ROLE_OF_FLAG.items() if flag in without]
    entries = dict(codebook.entries)
    for name, entry in codebook.entries.items():
        if entry.role in roles:
            entries[name] = replace(entry, role="left out", reason="--without names its role", weight_type=None)
        elif "family" in without and entry.role in (None, "item"):
            entries[name] = replace(entry, family=None)
    return Codebook(codebook.layout, entries)


def _with_saved_entries(cells: TableCells, codebook: Codebook, tree: LatentTreeModel) -> Codebook:
    """Return `codebook` with how the tree's columns were read: their gap codes, labels, wording and order."""
    remembered = {
        name: replace(entry, role=None, family=None if name in tree else entry.family)
        for name, entry in remembered_codebook(tree).entries.items()
        if name in cells.texts
    }
    return _with_orders(cells, Codebook(entries=remembered) | codebook, _scales_to_state(tree))


def _with_saved_families(args: Namespace, codebook: Codebook, tree: LatentTreeModel) -> Codebook:
    """Return `codebook` with the tree's families, which win over those of DATA itself, but not of `--codebook`."""
    saved = tree.declarations
    stated = as_codebook(args.codebook)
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


def _warn_of_added_design(args: Namespace, cells: TableCells, codebook: Codebook, tree: LatentTreeModel) -> None:
    """The tree's fit may have left out DATA's own weight or design on purpose, or have been to another file."""
    if tree.fit_record is None:
        return
    stated = as_codebook(args.codebook)
    ignored = expand(cells, args.ignore)
    for flag in _DESIGN_FLAGS:
        is_settled = flag in _design_of(tree) or flag in args.without or getattr(args, flag) or stated.named(flag)
        for name in () if is_settled else codebook.named(flag):
            if name not in ignored and codebook[name].weight_type != "frequency":
                warnings.warn(
                    f"The model was fitted with no --{flag}, but this fit takes {name!r} from {args.data}. To keep it "
                    f"as it was, add --without {flag}.",
                    stacklevel=2,
                )


def _with_saved_design(args: Namespace, cells: TableCells, codebook: Codebook, tree: LatentTreeModel) -> Namespace:
    """Return `args` with those parts of the fit's design that DATA has, and that nothing else replaces."""
    flags = vars(args).copy()
    stated = as_codebook(args.codebook)
    for flag, column in _design_of(tree).items():
        if flag in args.without or flags[flag] or stated.named(flag):
            continue
        if column in cells.texts:
            flags[flag] = column
        elif not codebook.named(flag):
            warnings.warn(f"{args.data} has no column {column!r}, so this fit has no --{flag}.", stacklevel=2)
    weight = flags["weight"]
    if weight is not None:
        kinds = args.weight_type, stated[weight].weight_type, remembered_weight(tree)[weight].weight_type
        flags["weight_type"] = next(filter(None, kinds), None)
    return Namespace(**flags)
