"""Parquet and ARFF files."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from pgm_hlc.support.limits import check_n_cells

from ...extras import require
from ..cells import TableCells
from ..codebook import Layout
from ..text_files import decode
from .frames import cells_of, reading

_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*+")
_VALUE = re.compile(rf"{_QUOTED}|[^\s,]+")
_INTEGER_TYPE = re.compile(r"(?<=\s)integer$", re.IGNORECASE)


def read_parquet(path: Path, layout: Layout) -> TableCells:
    datasets = require("pyarrow.dataset", "parquet", f"Reading {path}")
    with reading(path, "Parquet"):
        declared = datasets.dataset(path)
        n_rows = declared.count_rows()
    check_n_cells(path, n_rows, len(declared.schema))
    with reading(path, "Parquet"):
        # As floats, long identifiers in a column with gaps would lose digits.
        frame = pd.read_parquet(path, dtype_backend="numpy_nullable")
    named_index = [name for name in frame.index.names if name is not None and name not in frame]
    return cells_of(frame.reset_index(named_index), path)


def read_arff(path: Path, layout: Layout) -> TableCells:
    arff = require("arff", "arff", f"Reading {path}")
    lines = list(_plain_arff(decode(path, layout.encoding)[0]))
    with reading(path, "ARFF"):
        content = arff.load(iter(lines), return_type=arff.DENSE_GEN)
        names = [name for name, _ in content["attributes"]]
    # A sparse row is short in the file, and as long as any other in memory.
    check_n_cells(path, sum(map(bool, lines)) - len(names), len(names))
    with reading(path, "ARFF"):
        frame = pd.DataFrame(content["data"], columns=names)
    return cells_of(frame, path)


def _plain_arff(text: str) -> Iterator[str]:
    """Weka takes `integer` as any number, tabs as separators, and % as a comment anywhere. The reader does not."""
    for line in text.split("\n"):
        if "%" in line and (before := _BEFORE_COMMENT.match(line)):
            line = before[0]
        line = line.strip().expandtabs(1)
        if line.startswith("@"):
            yield _INTEGER_TYPE.sub("numeric", line)
        else:
            yield ",".join(_VALUE.findall(line)) if " " in line and not line.startswith("{") else line
