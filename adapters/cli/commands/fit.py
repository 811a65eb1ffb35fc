"""`pgm-hlc fit`: estimate a model of a given shape, or compare numbers of classes."""

from argparse import Namespace
from collections.abc import Hashable
from typing import Literal, NamedTuple

import pandas as pd

from pgm_hlc import LatentTreeModel, analysis
from pgm_hlc.model.summary import describe_latents

from ...report.text import cardinality_table, describe_fit, describe_sample
from ..choices import with_options
from ..data import ChosenData, checked_states
from ..declared_model import fit_model, read_model_and_data
from ..outputs import check_outputs, check_writable_as, deliver, save_report


class _Fitted(NamedTuple):
    model: LatentTreeModel
    lines: list[str]
    class_counts: pd.DataFrame | None = None


def run(args: Namespace) -> None:
    check_outputs(args, inputs=[args.data, args.codebook, args.tree])
    if isinstance(args.classes, range) and isinstance(args.upper_classes, range):
        raise ValueError("Only one of --classes and --upper-classes can be a range. Choose the classes first.")
    model, dataset = read_model_and_data(args)
    check_writable_as(args.out, dataset, model)
    over = args.invariance and _what_to_compare(args.invariance, model)
    if isinstance(args.classes, range):
        model, lines, table = _compare(args, model, dataset, args.classes, latent=None)
    elif isinstance(args.upper_classes, range):
        model, lines, table = _compare(args, model, dataset, args.upper_classes, latent=model.get_roots()[0])
    else:
        model, lines, table = _fit(args, model, dataset)
    if not over:
        deliver(args, model, dataset.sample, lines, table)
        return
    # The model is saved first, whatever becomes of the further fits.
    deliver(with_options(args, report=None), model, dataset.sample, lines)
    print(f"\nInvariance over {over}. Each fit is tested against the one above, and then each item is freed alone.")
    test = analysis.invariance(model, dataset.sample, over=over, seed=args.seed, n_jobs=args.jobs)
    written = [save_report(args, args.report, model, dataset.sample, table, test)] if args.report else []
    print(test, *written, sep="\n\n")


def _what_to_compare(choice: str | Literal[True], model: LatentTreeModel) -> Literal["groups", "waves"]:
    declared = model.declarations
    has: dict[Literal["groups", "waves"], bool] = {"groups": declared.group is not None, "waves": bool(declared.waves)}
    possible = [name for name in has if has[name] and choice in (True, name)]
    if len(possible) != 1:
        raise ValueError("--invariance compares the groups of --group, or the waves of --wave. With both, say which.")
    return possible[0]


def _fit(args: Namespace, model: LatentTreeModel, dataset: ChosenData) -> _Fitted:
    sample = dataset.sample
    verdict = fit_model(args, model, dataset)
    lines = [
        describe_sample(args.data, sample, model),
        describe_fit(model, sample),
        verdict,
        f"\n{describe_latents(model)}",
    ]
    return _Fitted(model, lines)


def _compare(
    args: Namespace, model: LatentTreeModel, dataset: ChosenData, counts: range, latent: Hashable | None
) -> _Fitted:
    sample = dataset.sample
    table, models = analysis.fit_cardinalities(
        model,
        sample,
        cardinalities=counts,
        latent=latent,
        state_names=checked_states(dataset, model),
        effort=args.effort,
        seed=args.seed,
        n_jobs=args.jobs,
    )
    best = min(models, key=lambda n_classes: table["bic"][n_classes])
    choice = f"BIC is lowest at K = {best}{'' if latent is None else f' classes of {latent}'}."
    if best == counts[-1]:
        choice += " That is the end of the range, so try more classes, or learn a tree."
    lines = [
        describe_sample(args.data, sample, models[best]),
        f"\n{cardinality_table(table).to_string(index=False)}\n",
        choice,
    ]
    if not table["replicated"].all():
        lines.append("Where a maximum was not replicated, a higher one may exist. Raise --effort.")
    return _Fitted(dataset.unmark(models[best]), lines, table)
