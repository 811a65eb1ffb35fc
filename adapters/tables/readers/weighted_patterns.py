"""The Java tools' `.data` and `.hlcm` files of weighted answer patterns, such as

Name: pain
back: no yes
neck: no yes
0 1   42.0
1 -1  3.0
"""

import math
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ..cells import TableCells
from ..codebook import Entry, Layout
from ..spelling import tidy
from ..text_files import decode
from .frames import cells_of

_GAP = "-1"


def read_patterns(path: Path, layout: Layout) -> TableCells:
    """The states of each pattern as text, and lastly its weight."""
    states: dict[str, dict[str, str]] = {}
    rows: list[list[str]] = []
    for number, line in _statements(decode(path, layout.encoding)[0]):
        try:
            if ":" in line and not rows:
                _declare(line, states)
            else:
                rows.append(_read_row(line, states))
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}") from None
    if not rows:
        raise ValueError(f"{path} has no rows of data. It needs lines such as 'back: no yes', and rows below them.")
    weight = "count"
    while weight in states:
        weight += "_"
    frame = pd.DataFrame(rows, columns=[*states, weight], dtype="string")
    return cells_of(frame, path, {weight: Entry(role="weight", weight_type="frequency")})


def _statements(text: str) -> Iterator[tuple[int, str]]:
    lines = enumerate(map(tidy, text.splitlines()), start=1)
    statements = ((number, line) for number, line in lines if line and not line.startswith("//"))
    for place, (number, line) in enumerate(statements):
        if place or line.partition(":")[0].strip().lower() != "name":
            yield number, line


def _declare(line: str, states: dict[str, dict[str, str]]) -> None:
    name, _, listed = map(str.strip, line.partition(":"))
    labels = listed.split()
    if not name or not labels or len(set(labels)) < len(labels):
        raise ValueError(f"expected a name, a colon and states that all differ, but found {line[:80]!r}.")
    if name in states:
        raise ValueError(f"{name!r} is declared twice. Rename one of them.")
    states[name] = {str(index): label for index, label in enumerate(labels)} | {_GAP: ""}


def _read_row(line: str, states: dict[str, dict[str, str]]) -> list[str]:
    if not states:
        raise ValueError(
            f"expected a variable such as 'back: no yes', but found {line[:80]!r}. If this is CSV, name it .csv."
        )
    *indices, weight = line.split()
    if len(indices) != len(states):
        raise ValueError(f"expected {len(states)} state numbers and a weight, but found {line[:80]!r}.")
    row = []
    for (name, labels), index in zip(states.items(), indices, strict=True):
        if index not in labels:
            raise ValueError(f"{name!r} takes 0 to {len(labels) - 2}, or {_GAP} for a gap, but not {index[:80]!r}.")
        row.append(labels[index])
    return [*row, _read_weight(weight)]


def _read_weight(text: str) -> str:
    try:
        weight = float(text)
    except ValueError:
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise ValueError(f"the weight must be a number that is not negative, such as 2 or 0.5, not {text[:80]!r}.")
    return str(weight).removesuffix(".0")
