"""The flags of `fit` that declare a model, as the keywords of `LatentTreeModel`."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pgm_hlc import Growth
from pgm_hlc.core.declarations import NOTHING_DECLARED, Declarations, family_named
from pgm_hlc.data.formulas import columns_of
from pgm_hlc.support.options import option

from ..tables.cells import TableCells
from ..tables.roles import Roles
from .choices import as_one_formula, expand, matching
from .data import ChosenData

FormulasByKeyword = dict[str, dict[Any, str]]  # by keyword, and then by node


def read_formulas(cells: TableCells, args: Namespace, saved: Declarations) -> FormulasByKeyword:
    """Return the formulas of single nodes: those of the flags, and for other nodes those of the `saved` model."""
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
        flagged = {node: as_one_formula(cells, each) for node, each in terms.items()}
        formulas[keyword] = {**getattr(saved, keyword), **flagged}
    return formulas


def given_by(formulas: FormulasByKeyword, curves: Sequence[Growth]) -> Roles:
    """Return the columns that the formulas of single nodes and the growth curves read."""
    texts = [formula for by_node in formulas.values() for formula in by_node.values()]
    texts += [curve.growth_covariates for curve in curves if curve.growth_covariates]
    times = [str(name) for curve in curves for name in curve.time_columns]
    return Roles(in_formulas=[name for text in texts for name in columns_of(text)], times=times)


def read_waves(cells: TableCells, args: Namespace) -> list[list[str]]:
    """The columns of each wave of a chain."""
    if not args.wave and (args.same_transitions or args.same_items is False):
        raise ValueError(
            "--same-transitions and --no-same-items are about waves. Give each wave's columns with --wave."
        )
    return [expand(cells, wave) for wave in args.wave]


def read_keywords(
    args: Namespace, dataset: ChosenData, formulas: FormulasByKeyword, saved: Declarations, row_latents: Sequence[Any]
) -> dict[str, Any]:
    """Return all keywords but `waves` and `growth`.

    `--covariates` acts on the `row_latents` with no formula of their own.
    """
    items = dataset.items
    roles = dataset.roles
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


def read_families(args: Namespace, dataset: ChosenData, saved: Declarations = NOTHING_DECLARED) -> dict[str, Any]:
    """Return each item's family. One that the `saved` model has too keeps its settings, unless `--family` names it."""
    items = list(dataset.families)
    named = {name for _, *patterns in args.family for name in (matching(items, patterns) if patterns else items)}
    kept = [name for name in items if name not in named and saved.family_of(name).name == dataset.families[name]]
    families: dict[str, Any] = {
        name: saved.family_of(name) if name in kept else family_named(family)
        for name, family in dataset.families.items()
    }
    if args.equal_variances is None:
        return families
    able = [name for name, family in families.items() if hasattr(family, "equal_variances")]
    chosen = matching(able, args.equal_variances) or able
    if not chosen or not set(chosen) <= set(able):
        raise ValueError("--equal-variances is for Gaussian columns. Declare them with --family gaussian.")
    return families | {name: replace(families[name], equal_variances=name in chosen) for name in able}
