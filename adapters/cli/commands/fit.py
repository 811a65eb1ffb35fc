"""`pgm-hlc fit`: estimate a model of a given shape, or compare numbers of classes."""

from argparse import Namespace
from collections.abc import Hashable
from typing import Literal

from pgm_hlc import LatentTreeModel, analysis
from pgm_hlc.model.summary import describe_latents

from ...report.text import cardinality_table, describe_fit, describe_sample
from ..data import ChosenData, checked_states
from ..declared_model import fit_model, read_model_and_data
from ..outputs import check_outputs, check_writable_as, deliver


def run(args: Namespace) -> None:
    check_outputs(args, inputs=[args.data, args.codebook, args.tree])
    if isinstance(args.classes, range) and isinstance(args.upper_classes, range):
        raise ValueError("Only one of --classes and --upper-classes can be a range. Choose the classes first.")
    model, dataset = read_model_and_data(args)
    check_writable_as(args.out, dataset, model)
    over = args.invariance and _what_to_compare(args.invariance, model)
    if isinstance(args.classes, range):
        model = _compare(args, model, dataset, args.classes, latent=None)
    elif isinstance(args.upper_classes, range):
        model = _compare(args, model, dataset, args.upper_classes, latent=model.get_roots()[0])
    else:
        _fit(args, model, dataset)
    if over:  # It comes last, so that the model is saved whatever becomes of these fits.
        print(f"\nInvariance over {over}. Each fit is tested against the one above, and then each item is freed alone.")
        print(analysis.invariance(model, dataset.sample, over=over, seed=args.seed, n_jobs=args.jobs))


def _what_to_compare(choice: str | Literal[True], model: LatentTreeModel) -> Literal["groups", "waves"]:
    declared = model.declarations
    has: dict[Literal["groups", "waves"], bool] = {"groups": declared.group is not None, "waves": bool(declared.waves)}
    possible = [name for name in has if has[name] and choice in (True, name)]
    if len(possible) != 1:
        raise ValueError("--invariance compares the groups of --group, or the waves of --wave. With both, say which.")
    return possible[0]


def _fit(args: Namespace, model: LatentTreeModel, dataset: ChosenData) -> None:
    sample = dataset.sample
    verdict = fit_model(args, model, dataset)
    lines = [
        describe_sample(args.data, sample, model),
        describe_fit(model, sample),
        verdict,
        f"\n{describe_latents(model)}",
    ]
    deliver(args, model, sample, lines)


def _compare(
    args: Namespace, model: LatentTreeModel, dataset: ChosenData, counts: range, latent: Hashable | None
) -> LatentTreeModel:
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
    deliver(args, dataset.unmark(models[best]), sample, lines, table)
    return models[best]
