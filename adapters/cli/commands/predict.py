"""`pgm-hlc predict`: each row's class memberships."""

import sys
from argparse import Namespace

import pandas as pd

from pgm_hlc import LatentTreeModel, Sample, analysis
from pgm_hlc.core.pgmpy_io import read_fit
from pgm_hlc.support.wording import counted, listing

from ...report.text import describe_data
from ...tables.evidence import read_as_typed
from ..csv_output import check_csv_output, label_cells, probability_cells, write_csv
from ..saved_model import describe_counts, load_model, read_rows


def run(args: Namespace) -> None:
    check_csv_output(args)
    model = load_model(args)
    cells, data, items, evidence, count_column = read_rows(args, model)
    kept = read_as_typed(cells, args.keep)
    classes = model.classify(evidence)
    probabilities = model.predict_probability(evidence)
    if _has_path(model):
        classes = pd.concat([classes, _paths(model, evidence).rename("Path")], axis=1)
    if clashes := set(args.keep).intersection(map(str, [*classes, *probabilities])):
        raise ValueError(f"--keep {listing(clashes)} has the name of a predicted column. Rename it in {args.data}.")
    labels = pd.concat([kept, classes], axis=1)

    is_complete = read_fit(model).schema.reader.given.find_complete(data)
    reasons = {
        "with no answer, given no class": (data[items].isna().all(axis=1) & is_complete).sum(),
        "with no group, cluster or covariate, given no prediction": (~is_complete).sum(),
    }
    notes = (f"{counted(int(count), 'row')} {reason}" for reason, count in reasons.items() if count)
    print(describe_data(args.data, data[items]), *describe_counts(count_column), *notes, sep="; ", file=sys.stderr)
    texts = [label_cells(column) for _, column in labels.items()]
    numbers = [probability_cells(column) for _, column in probabilities.items()]
    write_csv(args.out, [*labels, *probabilities], zip(*texts, *numbers, strict=True))


def _has_path(model: LatentTreeModel) -> bool:
    """Return whether the model has several waves, which edges join into one piece."""
    waves = model.declarations.waves
    return len(waves) > 1 and sum(parent in waves for parent, _ in model.in_edges(waves)) == len(waves) - 1


def _paths(model: LatentTreeModel, data: pd.DataFrame | Sample) -> "pd.Series[str]":
    """The most probable sequence of classes, which need not pass through each wave's most probable class."""
    steps = analysis.most_probable_paths(model, data)[list(model.declarations.waves)].astype("string")
    return steps.iloc[:, 0].str.cat(steps.iloc[:, 1:], sep=" > ")
