"""The flags of `fit` that declare a model, as the keywords of `LatentTreeModel`."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

from pgm_hlc import Gaussian
from pgm_hlc.core.declarations import NOTHING_DECLARED, Declarations
from pgm_hlc.data.formulas import columns_of
from pgm_hlc.support.options import option

from ..tables.cells import TableCells
from ..tables.codebook import Codebook, Entry
from ..tables.roles import Roles
from .choices import as_one_formula, expand, matching
from .data import ChosenData

FormulasByKeyword = dict[str, dict[Any, str]]  # by keyword, and then by node


def read_formulas(cells: TableCells, args: Namespace, saved: Declarations) -> FormulasByKeyword:
    """Those that are given to single nodes: by the flags, or else by the saved model that gives the tree."""
    flags = {
        "covariates": args.covariates_of,
        "direct_effects": args.direct_effects,
        "direct_effects_by_class": args.direct_effects_by_class,
    }
    formulas: FormulasByKeyword = {}
    for keyword, choices in flags.items():
        terms: dict[str, list[str]] = {}
        for node, *own in choices:
            if not own:
                flag = option("covariates_of" if keyword == "covariates" else keyword, node)
                raise ValueError(f"{flag} names what the covariates act on. Add the covariates after it.")
            terms.setdefault(node, []).extend(own)
        is_replaced = terms or (keyword == "covariates" and (args.covariates or args.two_step))
        own_formulas = {node: as_one_formula(cells, each) for node, each in terms.items()}
        formulas[keyword] = own_formulas if is_replaced else dict(getattr(saved, keyword))
    return formulas


def columns_in(formulas: FormulasByKeyword) -> list[str]:
    return [name for by_node in formulas.values() for formula in by_node.values() for name in columns_of(formula)]


def as_entries(saved: Declarations) -> Codebook:
    """What a saved model declares of single columns."""
    families = {str(name): Entry.parse({"family": family.name}) for name, family in saved.families.items()}
    group, nested_in = (None if name is None else str(name) for name in (saved.group, saved.nested_in))
    return Roles(group=group, nested_in=nested_in).stated_in(Codebook(entries=families))


def read_waves(cells: TableCells, args: Namespace) -> list[list[str]]:
    """The columns of each wave of a chain."""
    if not args.wave and (args.same_transitions or not args.same_items):
        raise ValueError(
            "--same-transitions and --no-same-items are about waves. Give each wave's columns with --wave."
        )
    return [expand(cells, wave) for wave in args.wave]


def read_keywords(
    args: Namespace, dataset: ChosenData, formulas: FormulasByKeyword, saved: Declarations, row_latents: Sequence[Any]
) -> dict[str, Any]:
    """All but `waves`. `--covariates` acts on those of `row_latents` that have no formula of their own."""
    items, roles = dataset.items, dataset.roles
    shared = dict.fromkeys(row_latents, roles.covariates) if roles.covariates and not args.two_step else {}
    flagged = {
        "families": read_families(args, dataset, saved),
        **{name: _read_sets(name, getattr(args, name), items) for name in ("tied", "dependent", "joint")},
        "varying": matching(items, args.varying),
        "group": roles.group,
        "nested_in": roles.nested_in,
        **formulas,
        "covariates": shared | formulas["covariates"],
    }
    inherited = {
        name: saved.keywords[name] for name in ("tied", "dependent", "joint", "varying") if name in saved.keywords
    }
    return inherited | {name: value for name, value in flagged.items() if value}


def _read_sets(keyword: str, choices: Sequence[Sequence[str]], items: Sequence[str]) -> list[list[str]]:
    sets = [matching(items, each) for each in choices]
    for lone in (each for each in sets if len(each) < 2):
        raise ValueError(f"{option(keyword, lone)} names no set. Give two or more of the model's columns at once.")
    return sets


def read_families(args: Namespace, dataset: ChosenData, saved: Declarations = NOTHING_DECLARED) -> Mapping[str, Any]:
    gaussians = [name for name, family in dataset.families.items() if family == "gaussian"]
    equal = Gaussian(equal_variances=True)
    if args.equal_variances is None:
        return dataset.families | {name: equal for name in gaussians if saved.family_of(name) == equal}
    chosen = matching(gaussians, args.equal_variances) or gaussians
    if not chosen or not set(chosen) <= set(gaussians):
        raise ValueError("--equal-variances is for Gaussian columns. Declare them with --family gaussian.")
    return dataset.families | dict.fromkeys(chosen, equal)
