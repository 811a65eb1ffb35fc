"""The files of SPSS, Stata, SAS and R, which hold a codebook of their own: wordings, value labels and gap codes."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgm_hlc.support.limits import check_n_cells

from ...extras import MissingExtraError, require
from ..answers import Label, as_label
from ..cells import TableCells
from ..codebook import Entry, Layout
from ..columns import with_code
from ..spelling import tidy
from .frames import cells_of, choose_table, reading, spell

# In the header of a .sav file: a small number that shows the byte order, and the slot of the WEIGHT BY variable
_SAV_LAYOUT = slice(64, 68)
_SAV_WEIGHT = slice(76, 80)
# A slot has 8 bytes. A text of over 255 bytes is cut into segments of 252, each of which takes 32 slots.
_SLOT = 8
_LONGEST_TEXT = 255
_SEGMENT = 252
_SEGMENT_SLOTS = 32
# Earlier ones take the gap codes of SPSS's LO THRU for answers, and some of Stata's long texts for gaps.
_OLDEST_PYREADSTAT = (1, 3, 7)


def read_spss(path: Path, layout: Layout) -> TableCells:
    pyreadstat = _load_pyreadstat("spss", path)
    if path.suffix.lower() == ".por":
        return _read(pyreadstat.read_por, path, "SPSS")
    return _read(partial(pyreadstat.read_sav, encoding=layout.encoding, user_missing=True), path, "SPSS")


def read_stata(path: Path, layout: Layout) -> TableCells:
    pyreadstat = _load_pyreadstat("stata", path)
    return _read(partial(pyreadstat.read_dta, encoding=layout.encoding), path, "Stata")


def read_sas(path: Path, layout: Layout) -> TableCells:
    pyreadstat = _load_pyreadstat("sas", path)
    read = pyreadstat.read_xport if path.suffix.lower() == ".xpt" else pyreadstat.read_sas7bdat
    return _read(partial(read, encoding=layout.encoding), path, "SAS")


def _load_pyreadstat(extra: str, path: Path) -> ModuleType:
    """Import pyreadstat and check its version, since one that was installed without our extra may be of any age."""
    pyreadstat = require("pyreadstat", extra, f"Reading {path}")
    if tuple(map(int, re.findall(r"\d+", pyreadstat.__version__))) < _OLDEST_PYREADSTAT:
        oldest = ".".join(map(str, _OLDEST_PYREADSTAT))
        raise MissingExtraError(
            f"Reading {path} needs pyreadstat {oldest} or later, because {pyreadstat.__version__} misreads some files. "
            "Run: pip install --upgrade pyreadstat"
        )
    return pyreadstat


class _RObject(NamedTuple):
    value: Any
    attributes: Mapping[str, Any]


def read_r(path: Path, layout: Layout) -> TableCells:
    rdata = require("rdata", "r", f"Reading {path}")
    classes = {**rdata.conversion.DEFAULT_CLASS_MAP, "data.frame": _RObject, "haven_labelled": _RObject}
    # The reader warns of each class that it passes over, such as a tibble's.
    with reading(path, "R data"), warnings.catch_warnings(action="ignore"):
        content = rdata.read_rds(path, constructor_dict=classes, default_encoding=layout.encoding or "utf-8")
    objects = content if isinstance(content, dict) else {path.stem: content}
    frames = {}
    entries = {}
    for name, each in objects.items():
        if isinstance(each, _RObject) and isinstance(each.value, dict):
            with reading(path, "R data"):
                frames[str(name)], entries[str(name)] = _read_r_frame(each.value)
    name, guesses = choose_table({name: frame.shape for name, frame in frames.items()}, path, layout)
    check_n_cells(path, *frames[name].shape)
    cells = cells_of(frames[name], path, entries[name])
    return replace(cells, guesses=[*guesses, *cells.guesses])


def _read_r_frame(columns: Mapping[str, Any]) -> tuple[pd.DataFrame, dict[str, Entry]]:
    """A column that the package haven imported keeps its wording and its value labels as attributes."""
    values = {}
    entries = {}
    for name, column in columns.items():
        values[name], attributes = column if isinstance(column, _RObject) else (column, {})
        codes = attributes.get("labels")
        if codes is not None:
            labels = dict(zip(codes.values.tolist(), codes.coords[codes.dims[0]].values.tolist(), strict=True))
            gaps = [as_label(spell(code)) for code in attributes.get("na_values", ())]
            entries[name] = _entry(values[name], next(iter(attributes.get("label", ())), None), labels, gaps)
    return pd.DataFrame({name: pd.Series(column) for name, column in values.items()}), entries


def _read(read: Callable[..., Any], path: Path, kind: str) -> TableCells:
    with reading(path, kind):
        _, declared = read(path, metadataonly=True)
    check_n_cells(path, declared.number_rows or 0, declared.number_columns)
    with reading(path, kind):
        try:
            frame, declared = read(path)
        except (OverflowError, ValueError):  # A date is out of range, so the dates stay numbers.
            frame, declared = read(path, disable_datetime_conversion=True)
    check_n_cells(path, *frame.shape)  # Some formats do not declare their rows.
    # Widened to double precision, a stored 0.1 would be spelled 0.10000000149011612.
    types = declared.readstat_variable_types
    frame = frame.astype({name: np.float32 for name in frame if types[name] == "float" and frame[name].dtype == float})
    entries = {}
    for name, wording in declared.column_names_to_labels.items():
        labels = declared.variable_value_labels.get(name, {})
        gaps = _gap_codes(frame[name], labels, declared.missing_ranges.get(name))
        entries[name] = _entry(frame[name], wording, labels, gaps)
    if path.suffix.lower() in (".sav", ".zsav") and (weight := _weight_by(path, declared.variable_storage_width)):
        entries[weight] = replace(entries[weight], role="weight")
    return cells_of(frame, path, entries)


def _entry(column: Any, wording: str | None, labels: Mapping[Any, str], gaps: list[Label]) -> Entry:
    """A label gets its code added if it is another code's label too, or spells a code that has none."""
    texts = {tidy(spell(code)): tidy(label) for code, label in labels.items() if label.strip() and spell(code)}
    uses = Counter(map(as_label, texts.values()))
    if not all(isinstance(label, str) for label in uses):
        uses.update({as_label(spell(code)) for code in pd.Series(column).dropna().unique() if code not in labels})
    apart = {code: with_code(text, code) if uses[as_label(text)] > 1 else text for code, text in texts.items()}
    return Entry(wording=tidy(str(wording or "")) or None, labels=apart, missing=gaps)


def _gap_codes(column: "pd.Series[Any]", labels: Mapping[Any, str], ranges: list[Any] | None) -> list[Label]:
    """SPSS declares single values and ranges. Of a range, these are the values that occur or have a label."""
    codes = []
    for low, high in ((each["lo"], each["hi"]) for each in ranges or ()):
        known = [value for value in {*column.dropna().unique().tolist(), *labels} if type(value) is type(low)]
        codes += [low] if low == high else sorted(value for value in known if low <= value <= high)
    return [as_label(spell(code)) for code in codes]


def _weight_by(path: Path, widths: Mapping[str, int]) -> str | None:
    """The reader does not report SPSS's WEIGHT BY."""
    with path.open("rb") as file:
        header = file.read(_SAV_WEIGHT.stop)
    wanted = int.from_bytes(header[_SAV_WEIGHT], "little" if header[_SAV_LAYOUT][0] else "big")
    slot = 1
    for name, width in widths.items():
        if slot == wanted:
            return name
        n_whole_segments = (width - 1) // _SEGMENT if width > _LONGEST_TEXT else 0
        slot += n_whole_segments * _SEGMENT_SLOTS + math.ceil((width - n_whole_segments * _SEGMENT) / _SLOT)
    return None
