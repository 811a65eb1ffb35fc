"""The tables of `fit` that compare numbers of classes and covariance structures, and the choice from them."""

from argparse import Namespace
from collections.abc import Hashable
from typing import Any, NamedTuple

import pandas as pd

from pgm_hlc import LatentTreeModel, analysis
from pgm_hlc.analysis.structures import profile_columns
from pgm_hlc.support.options import option

from ..report.text import cardinality_table
from .choices import matching
from .data import ChosenData, checked_states


class Compared(NamedTuple):
    """The model with the lowest BIC, what to print, and the table for its report."""

    best: analysis.Results
    lines: list[str]
    table: pd.DataFrame


def asks_to_compare(args: Namespace) -> bool:
    return args.structures is not None or isinstance(args.classes, range) or isinstance(args.upper_classes, range)


def compare(args: Namespace, model: LatentTreeModel, dataset: ChosenData) -> Compared:
    if args.structures is not None:
        _refuse_another_structure(args, model, dataset)
    counts, latent = _counts_to_try(args, model)
    settings: dict[str, Any] = {
        "cardinalities": counts,
        "latent": latent,
        "state_names": checked_states(dataset, model),
        "effort": args.effort,
        "seed": args.seed,
        "n_jobs": args.jobs,
    }
    fits: analysis.CardinalityFits | analysis.StructureFits
    if args.structures is None:
        fits = analysis.fit_cardinalities(model, dataset.sample, **settings)
    else:
        chosen = {"structures": args.structures} if args.structures else {}
        fits = analysis.fit_structures(model, dataset.sample, **chosen, **settings)
    assert fits.best is not None
    table = fits.table
    key: Any = next(key for key, fitted in fits.models.items() if fitted is fits.best.model)

    n_classes = key if args.structures is None else key[1]
    choice = f"BIC is lowest at K = {n_classes}{'' if latent is None else f' classes of {latent}'}"
    if args.structures is not None:
        choice += f" with structure {key[0]}"
        choice += f" ({table['variances'][key]} variances, {table['covariances'][key]} covariances)"
    choice += "."
    if len(counts) > 1 and n_classes == counts[-1]:
        choice += " That is the end of the range, so try more classes, or learn a tree."
    lines = [f"\n{cardinality_table(table).to_string(index=False)}\n", choice]
    if not table["replicated"][table["bic"].notna()].all():
        lines.append("Where a maximum was not replicated, a higher one may exist. Raise --effort.")
    return Compared(fits.best, lines, table)


def _counts_to_try(args: Namespace, model: LatentTreeModel) -> tuple[range, Hashable | None]:
    """Return the numbers of classes, and their latent unless it is that of `--classes`."""
    if isinstance(args.upper_classes, range):
        return args.upper_classes, model.get_roots()[0]
    if isinstance(args.classes, range):
        return args.classes, None
    if args.classes is not None:
        return range(args.classes, args.classes + 1), None
    # A tree keeps its numbers of states, and the table describes the latent of its first Gaussian column.
    latents = [parent for name in profile_columns(model) for parent in model.predecessors(name)]
    latent = next(iter(latents or model.get_roots()))
    count = model.latent_card[latent]
    return range(count, count + 1), latent if len(model.latents) > 1 else None


def _refuse_another_structure(args: Namespace, model: LatentTreeModel, dataset: ChosenData) -> None:
    """A structure would silently replace what these flags say of Gaussian columns."""
    columns = profile_columns(model).keys()
    flags = ["equal_variances"] * (args.equal_variances is not None)
    for flag in "dependent", "joint":
        if any(columns & matching(dataset.items, each) for each in getattr(args, flag)):
            flags.append(flag)
    if flags:
        raise ValueError(f"Each of --structures sets the variances and covariances. Leave out {option(flags[0])}.")
