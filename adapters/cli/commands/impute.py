"""`pgm-hlc impute`: a table with its gaps filled."""

import sys
from argparse import Namespace
from collections.abc import Iterator

import pandas as pd

from pgm_hlc.support.limits import MAX_CELLS, check_limit
from pgm_hlc.support.wording import counted, listing

from ...report.text import describe_data
from ...tables.evidence import read_as_typed
from ..csv_output import Row, check_csv_output, label_cells, write_csv
from ..recodes import find_recoded
from ..saved_model import describe_counts, load_model, read_rows

_DRAW = "Draw"


def run(args: Namespace) -> None:
    check_csv_output(args)
    if args.seed is not None and not args.draws:
        raise ValueError("--seed is for --draws. Without them, each gap gets its best guess.")
    model = load_model(args)
    cells, data, items, evidence, count_column = read_rows(args, model)
    # Without their counts, the filled rows would be other data.
    counts = [] if count_column is None or count_column in args.keep else [count_column]
    kept = read_as_typed(cells, [*args.keep, *counts])
    numbering = [_DRAW] if args.draws else []
    if clashes := set(args.keep).intersection(map(str, data)):
        raise ValueError(f"--keep {listing(clashes)} is written anyway, as the model reads it. Leave it out.")
    if args.draws:
        if _DRAW in (*kept, *data):
            raise ValueError(f"The draws are numbered in a column {_DRAW!r}, but {args.data} has one. Rename that.")
        check_limit("The table of all draws", args.draws * data.size, "cells", MAX_CELLS, "Use fewer --draws.")
        tables = model.impute(evidence, n_draws=args.draws, seed=args.seed or 0)
    else:
        tables = [model.impute(evidence, means=args.means)]

    n_left = int(tables[0][items].isna().to_numpy().sum())
    left = [f"{counted(n_left, 'gap')} left, in rows that the model cannot predict"] if n_left else []
    print(describe_data(args.data, data[items]), *describe_counts(count_column), *left, sep="; ", file=sys.stderr)
    if recoded := find_recoded(model):
        print(f"Wrote {listing(recoded)} as recoded. The model would recode those numbers again.", file=sys.stderr)
    write_csv(args.out, [*numbering, *kept, *data], _rows(kept, tables, are_numbered=bool(args.draws)))


def _rows(kept: pd.DataFrame, tables: list[pd.DataFrame], are_numbered: bool) -> Iterator[Row]:
    for number, table in enumerate(tables, start=1):
        numbering: list[list[object]] = [[number] * len(table)] if are_numbered else []
        columns = (label_cells(column) for part in (kept, table) for _, column in part.items())
        yield from zip(*numbering, *columns, strict=True)
