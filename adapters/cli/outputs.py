"""What the commands write: checked before the work, and delivered after it."""

import os
from argparse import Namespace
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path

import pandas as pd

from pgm_hlc import LatentTreeModel, Sample
from pgm_hlc.analysis import Invariance
from pgm_hlc.core.entries import auxiliary_of
from pgm_hlc.model.second_steps import is_in_the_model

from ..model_files.bif import check_fits_bif, quoted
from ..model_files.formats import write_model
from ..report.workbook import is_workbook, load_writer
from .data import ChosenData, checked_states

Inputs = Sequence[str | Path | None]


def check_outputs(args: Namespace, inputs: Inputs) -> None:
    """Check the `--out` and `--report` of a command that fits a model."""
    check_model_output(args.out, inputs)
    check_report_output("--report", args.report, inputs)


def check_model_output(path: Path | None, inputs: Inputs) -> None:
    check_output("--out", path, inputs)
    if path and path.suffix.lower() not in (".json", ".bif"):
        raise ValueError(f"--out {path} must end in .json, the format of saved models, or in .bif for the Java tools.")


def check_writable_as(path: Path | None, dataset: ChosenData, model: LatentTreeModel | None = None) -> None:
    """Find out before the fit that the model's file could not hold its declarations or its names."""
    if path and path.suffix.lower() == ".bif":
        if model is not None:
            check_fits_bif(model)
        for labels in [[*dataset.items, *(model.latents if model else ())], *checked_states(dataset, model).values()]:
            quoted(labels)


def check_report_output(flag: str, path: Path | None, inputs: Inputs) -> None:
    check_output(flag, path, inputs)
    if path and is_workbook(path):
        load_writer()
    elif path and path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{flag} {path} must end in .html for a page, or in .xlsx for a workbook of tables.")


def check_output(flag: str, path: Path | None, inputs: Inputs) -> None:
    """Find out before any long work that `path` cannot be written, or must not be."""
    if path is None:
        return
    if path.is_dir():
        raise ValueError(f"{flag} {path} is a folder. Name a file in it.")
    if not path.parent.is_dir():
        raise ValueError(f"{flag} {path}: the folder {path.parent} does not exist. Create it first.")
    # A file is written beside its place and then moved there, so its folder must be writable too.
    places = [path, path.parent] if path.is_file() else [path if path.exists() else path.parent]
    if not all(os.access(place, os.W_OK) for place in places):
        raise ValueError(f"{flag} {path} is not writable. Choose another place.")
    if path.exists() and any(source and Path(source).exists() and path.samefile(source) for source in inputs):
        raise ValueError(f"{flag} {path} would overwrite an input. Choose another name.")


def deliver(
    args: Namespace,
    model: LatentTreeModel,
    sample: Sample,
    lines: Sequence[str],
    cardinalities: pd.DataFrame | None = None,
) -> None:
    """Write the files and then print `lines`, so that a reader who closes the pipe early loses nothing."""
    written = []
    is_finished = model.fit_record is None or model.fit_record.finished
    if args.out:
        path = args.out if is_finished else _place_for_unfinished(args.out)
        write_model(model, path)
        written.append(f"Saved the {'' if is_finished else 'unfinished '}model to {path}")
    if args.report:
        path = args.report if is_finished else _place_for_unfinished(args.report)
        written.append(save_report(args, path, model, sample, cardinalities))
    print(*lines, sep="\n")
    if written:
        print("", *written, sep="\n")


def _place_for_unfinished(wanted: Path) -> Path:
    """An unfinished result replaces no file. BIF cannot hold the mark, so there the name does."""
    names = (
        wanted.with_suffix(f".unfinished{f'-{number}' if number > 1 else ''}{wanted.suffix}") for number in count(1)
    )
    return next(path for path in chain([] if wanted.suffix.lower() == ".bif" else [wanted], names) if not path.exists())


def save_report(
    args: Namespace,
    path: Path,
    model: LatentTreeModel,
    sample: Sample,
    cardinalities: pd.DataFrame | None,
    invariance: Invariance | None = None,
) -> str:
    """Write that of a model just fitted, and return a line about it. The model's own covariates get no second step."""
    from .reports import build_report, describe_written

    auxiliary = auxiliary_of(sample)
    if "covariates" in auxiliary and is_in_the_model(auxiliary["covariates"], model):
        del auxiliary["covariates"]
    report = build_report(model, sample, auxiliary, cardinalities=cardinalities, invariance=invariance)
    report.write(path, title_for(args))
    return describe_written(report, path)


def title_for(args: Namespace) -> str:
    return f"A model of {Path(args.data).name}"
