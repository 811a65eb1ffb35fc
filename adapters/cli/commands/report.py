"""`pgm-hlc report`: a page about a saved model, or a workbook of its tables."""

from argparse import Namespace

from pgm_hlc.core.entries import auxiliary_of

from ...report.analyses import Cardinalities
from ...report.paper import Report
from ...report.text import describe_sample
from ...report.workbook import is_workbook
from ..outputs import check_report_output, title_for
from ..remembered import heading
from ..reports import build_report, describe_written
from ..saved_model import load_model, read_weighted_rows


def run(args: Namespace) -> None:
    for path in args.out:
        check_report_output("--out", path, inputs=[args.model, args.data, args.codebook])
    cardinalities = _cardinalities(args)
    if args.replicates and cardinalities is None:
        raise ValueError("--replicates is for the tests between numbers of classes. Name those with --classes.")
    model = load_model(args)
    sample = read_weighted_rows(args, model)
    options = {
        "latent": {heading(latent): latent for latent in model.latents}.get(args.latent, args.latent),
        "cardinalities": cardinalities,
        "invariance": args.invariance,
        "seed": args.seed,
        "intervals": args.intervals,
    }
    if args.replicates is not None:
        options["n_replicates"] = args.replicates
    if args.covariates or args.outcomes:
        report = Report(model, sample, **auxiliary_of(sample), **options)
    else:
        report = build_report(model, sample, auxiliary_of(sample), **options)
    for path in args.out:
        report.write(path, title_for(args))
    print(describe_sample(args.data, sample, model))
    for path in args.out:
        print(describe_written(report, path))


def _cardinalities(args: Namespace) -> Cardinalities:
    if args.classes is None:
        return "auto" if any(map(is_workbook, args.out)) else None
    return args.classes if isinstance(args.classes, range) else [args.classes]
