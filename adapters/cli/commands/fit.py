"""`pgm-hlc fit`: estimate a model of a given shape, or compare numbers of classes and covariance structures."""

from argparse import Namespace
from typing import Literal

from pgm_hlc import LatentTreeModel, analysis
from pgm_hlc.model.summary import describe_latents

from ...report.text import describe_fit, describe_sample
from ..choices import with_options
from ..coefficients import describe_coefficients
from ..comparisons import asks_to_compare, compare
from ..declared_model import fit_model, read_model_and_data
from ..outputs import check_outputs, check_writable_as, deliver, save_report


def run(args: Namespace) -> None:
    check_outputs(args, inputs=[args.data, args.codebook, args.tree])
    if isinstance(args.classes, range) and isinstance(args.upper_classes, range):
        raise ValueError("Only one of --classes and --upper-classes can be a range. Choose the classes first.")
    model, dataset = read_model_and_data(args)
    check_writable_as(args.out, dataset, model)
    over = args.invariance and _what_to_compare(args.invariance, model)
    table = None
    if asks_to_compare(args):
        results, lines, table = compare(args, model, dataset)
        model = dataset.unmark(results.model)
    else:
        verdict = fit_model(args, model, dataset)
        results = analysis.Results(model, dataset.sample)
        lines = [describe_fit(model, dataset.sample), verdict, f"\n{describe_latents(model)}"]
    lines = [describe_sample(args.data, dataset.sample, model), *lines, *describe_coefficients(args, results)]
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
