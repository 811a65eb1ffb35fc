"""Spot the columns of a table that are unlikely to be categorical items."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..support.alerts import SpecificationWarning, warn
from ..support.arrays import Codes, Floats
from ..support.wording import counted, listing
from .dtypes import standard_frame
from .frames import States, check_frame
from .weights import FEWEST_TELLING_ROWS as FEWEST_TELLING_ROWS
from .weights import lists_patterns

IDENTIFIER = "an identifier"
FREE_TEXT = "free text"
MEASUREMENT = "a continuous measurement"
QUANTITY = "a count or a continuous measurement"
WEIGHTS = "a count or weight for each row"

# How many rows have each label of a column. Gaps are left out.
Counts = Mapping[Any, float]

# Real items reach these sizes: a scale from 0 to 10, the same in half points, and the US states and territories.
_TOP_OF_SCALE = 10
_MOST_SCALE_POINTS = 21
_MOST_CODES = 60
_MOST_ORDINAL_POINTS = 101  # A feeling thermometer runs from 0 to 100.

# In fewer rows than this, an answer that occurs once is no surprise.
MANY_ROWS = 20
_ROWS_PER_LABEL = 5
_FEWEST_REMARKS = 3
_NEARLY_ALL = 0.95

# Dummies are sought in this many rows, and believed if independent columns would have overlapped this often.
_SAMPLED_ROWS = 1000
_TELLING_OVERLAPS = 8

_STEM = re.compile(r"(.+)[_.=:]")
_EMAIL = re.compile(r"\w@[\w-]+\.\w")
_IDENTIFIER_NAME = re.compile(r"(?i:(.*[\W_])?(id|index|row|case|respondent|subject|name)|unnamed: \d+)|.*[a-z]I[Dd]")
# A measurement may be called an index or a number of cases, but not one of these.
_PLAIN_IDENTIFIER_NAME = re.compile(r"(?i:(.*[\W_])?(id|respondent|subject)|unnamed: \d+)|.*[a-z]I[Dd]")
COUNT_NAME = re.compile(r"counts?|freq|frequency|n", re.IGNORECASE)
_WEIGHT_NAME = re.compile(r"(.*[\W_])?(weights?|wt)", re.IGNORECASE)
# Such as WTFINAL and pspwght. These tell only on numbers that are no small counts.
_LOOSE_WEIGHT_NAME = re.compile(r"\w*(weight|wgh?t|gewicht)\w*|wt\w*|\w*wt\d*|p?w|peso|poids", re.IGNORECASE)


def refuse_suspect_columns(data: pd.DataFrame) -> None:
    """Raise if any column looks like an identifier, free text, a count of rows or a continuous measurement.

    A model would take each of their values as a category, and fit nonsense without complaint.
    """
    check_frame(data, list(data.columns))
    data = standard_frame(data)
    counts = {name: {label: n for label, n in column.value_counts().items() if n} for name, column in data.items()}
    shared = shared_labels(counts.values())
    kinds = {
        name: WEIGHTS if looks_like_weights(name, own, data) else suspicion(name, own, len(data), shared)
        for name, own in counts.items()
    }
    _refuse(
        {name: (kind, counts[name]) for name, kind in kinds.items() if kind},
        "Drop such a column, group its values into a few categories, or pass it as sample_weight if it counts rows. "
        "To use it as it is, list the columns to model in `columns`.",
    )


def refuse_sparse_columns(
    states: States, count_labels: Callable[[Hashable], Counts], ordinal: Collection[Hashable] = ()
) -> None:
    """Raise at those of a model's columns whose labels hardly repeat. An ordinal one may be a long scale.

    `count_labels` counts a column's gaps under None. It is called only where the labels alone leave a doubt.
    """
    shared = shared_labels(states.values())
    suspects = {}
    for name, labels in states.items():
        if len(labels) >= FEWEST_TELLING_ROWS or _own_texts(labels, shared):
            counts = dict(count_labels(name))
            n_rows = counts.pop(None, 0) + sum(counts.values())
            kind = suspicion(name, counts, n_rows, shared, is_named=True)
            may_be_a_scale = name in ordinal and len(counts) <= _MOST_ORDINAL_POINTS
            if kind and (not may_be_a_scale or _is_identifier(str(name), len(counts), sum(counts.values()))):
                suspects[name] = kind, counts
    _refuse(
        suspects,
        "Leave such a column out, or group its values into a few categories. To model it as it is, declare its states "
        "with TreeEM(state_names=...).",
    )


def refuse_identifiers(
    name: Hashable, examples: Floats, count_labels: Callable[[Hashable], Counts], is_singled_out: bool
) -> None:
    """Raise if a measurement or a count only numbers the rows. `count_labels` is called if `examples` leave a doubt.

    If the user has singled it out for its family, only its name can tell against it.
    """
    values = examples[~np.isnan(examples)]
    is_named = _PLAIN_IDENTIFIER_NAME.fullmatch(str(name)) is not None
    if (values % 1).any() or not (is_named or len(np.unique(values)) == len(values)):
        return
    counts = {float(label): n for label, n in count_labels(name).items() if label is not None}
    n_answers = sum(counts.values())
    is_run = len(counts) == n_answers >= MANY_ROWS and max(counts) - min(counts) < 2 * len(counts)
    is_sparse = len(counts) >= FEWEST_TELLING_ROWS and len(counts) > n_answers / _ROWS_PER_LABEL
    may_be_meant = is_singled_out and not _IDENTIFIER_NAME.fullmatch(str(name))
    if (is_run and not may_be_meant) or (is_named and is_sparse and _is_identifier(str(name), len(counts), n_answers)):
        raise ValueError(
            f"Column {name!r} looks like {IDENTIFIER} ({counted(len(counts), 'different whole number')} in "
            f"{counted(round(n_answers), 'row')}). Leave it out. If it is a measurement, such as a rank, divide it by "
            "its largest value."
        )


def suspicion(
    name: Hashable, counts: Counts, n_rows: float, shared: Collection[Any], is_named: bool = False
) -> str | None:
    """What a column looks like, unless that is an item. `shared` holds the labels that several columns have."""
    n_labels = len(counts)
    n_answers = sum(counts.values())
    is_numeric = _are_numbers(counts)
    is_sparse = n_labels >= FEWEST_TELLING_ROWS and n_labels > n_answers / _ROWS_PER_LABEL
    is_all_different = n_labels == n_answers >= FEWEST_TELLING_ROWS
    if is_numeric and any(label % 1 for label in counts) and (n_labels > _MOST_SCALE_POINTS or is_all_different):
        return MEASUREMENT
    if _is_identifier(str(name), n_labels, n_answers) and (is_sparse or not is_named):
        return IDENTIFIER
    if is_numeric and n_labels > (_MOST_SCALE_POINTS if is_sparse else math.inf if is_named else _MOST_CODES):
        return QUANTITY
    return FREE_TEXT if _is_free_text(counts, n_rows, shared) else None


def is_measured(name: Hashable, counts: Counts) -> bool:
    """Whether a suspect column holds amounts. Whole numbers that hardly ever repeat may as well identify the rows."""
    if not _are_numbers(counts) or _IDENTIFIER_NAME.fullmatch(str(name)):
        return False
    return any(label % 1 for label in counts) or len(counts) <= _NEARLY_ALL * sum(counts.values())


def looks_like_weights(name: Hashable, counts: Counts, table: pd.DataFrame) -> bool:
    """Whether the column `name` of `table` seems to say how much each row counts."""
    if len(counts) < 2 or not _are_numbers(counts) or min(counts) < 0:
        return False
    has_fractions = any(label % 1 for label in counts)
    if max(counts) <= _TOP_OF_SCALE and not has_fractions:
        # Small counts look like any scale, so both the name and the table must agree.
        is_plain = str(name).lower() in ("count", "counts", "freq")
        return is_plain and max(counts) > 1 and not table.drop(columns=[name]).duplicated().any()
    if COUNT_NAME.fullmatch(str(name)) or _WEIGHT_NAME.fullmatch(str(name)):
        return True
    if _LOOSE_WEIGHT_NAME.fullmatch(str(name)) and (has_fractions or max(counts) > _MOST_CODES):
        return True
    return len(counts) > len(table) / 2 >= FEWEST_TELLING_ROWS / 2 and _counts_patterns(name, table)


def numbers_the_rows(name: Hashable, counts: Counts) -> bool:
    """Whether a column of numbers is an identifier. A measurement may be all different too, but has no such run."""
    if not _are_numbers(counts) or any(label % 1 for label in counts):
        return False
    if _IDENTIFIER_NAME.fullmatch(str(name)):
        return _is_identifier(str(name), len(counts), sum(counts.values()))
    return len(counts) == sum(counts.values()) >= FEWEST_TELLING_ROWS and max(counts) - min(counts) < 2 * len(counts)


def shared_labels(columns: Iterable[Iterable[Any]]) -> set[Any]:
    """The labels that several columns have. However rare in one of them, such a label is a point of their scale."""
    return {label for label, n in Counter(label for labels in columns for label in labels).items() if n > 1}


def texts_used_once(counts: Counts, shared: Collection[Any]) -> list[str]:
    """Those that may be a respondent's own words. A scale is short, so among many labels even shared ones count."""
    return [
        text for text in _own_texts(counts, shared if len(counts) < FEWEST_TELLING_ROWS else ()) if counts[text] <= 1
    ]


def is_email(text: str) -> bool:
    return "@" in text and _EMAIL.search(text) is not None


def _refuse(suspects: Mapping[Hashable, tuple[str, Counts]], ways_forward: str) -> None:
    if suspects:
        lines = (
            f"  {name!r} looks like {kind} ({counted(len(counts), 'different value')} in "
            f"{counted(round(sum(counts.values())), 'row')})\n"
            for name, (kind, counts) in suspects.items()
        )
        raise ValueError(f"Some columns do not look like categorical items:\n{''.join(lines)}{ways_forward}")


def _are_numbers(labels: Iterable[Any]) -> bool:
    return all(kind is not bool and issubclass(kind, Real) for kind in set(map(type, labels)))


def _own_texts(labels: Iterable[Any], shared: Collection[Any]) -> list[str]:
    return [label for label in labels if isinstance(label, str) and (label not in shared or is_email(label))]


def _is_identifier(name: str, n_labels: int, n_answers: float) -> bool:
    if n_labels > 1 and _IDENTIFIER_NAME.fullmatch(name) and (n_labels == n_answers or n_labels > _MOST_CODES):
        return True
    hardly_repeats = n_labels > max(_MOST_SCALE_POINTS, _NEARLY_ALL * n_answers)
    return hardly_repeats or n_labels > max(_MOST_CODES, n_answers / 2)


def _is_free_text(counts: Counts, n_rows: float, shared: Collection[Any]) -> bool:
    """Most of its answers are used once, however few they are, or else most of its labels."""
    if any(isinstance(label, str) and is_email(label) for label in counts):
        return True
    n_once = len(texts_used_once(counts, shared))
    n_answers = sum(counts.values())
    if n_once > n_answers / 2:
        return n_once >= FEWEST_TELLING_ROWS or n_rows >= max(FEWEST_TELLING_ROWS, min(2 * n_answers, MANY_ROWS))
    return n_once > len(counts) / 2 and n_once >= _FEWEST_REMARKS and n_rows >= MANY_ROWS


def _counts_patterns(name: Hashable, table: pd.DataFrame) -> bool:
    """Whether the other columns list most of their combinations once each, as those of a frequency table do."""
    others = table.drop(columns=[name])
    if not lists_patterns(others) or others.nunique().max() == len(table):
        return False
    return not pd.to_numeric(table[name].astype(object), errors="coerce").is_monotonic_increasing


def warn_of_constant_columns(states: States) -> None:
    if constant := [name for name, labels in states.items() if len(labels) == 1]:
        warn(
            f"There is only one label in {listing(constant)}. Such a column is kept at no cost in parameters, but says "
            "nothing about the classes. If its gaps mean another answer, fill them in.",
            SpecificationWarning,
        )


def warn_of_dummies(names: list[Hashable]) -> None:
    if names:
        warn(
            f"The columns {listing(names)} look like the dummy (one-hot) coding of one item, which distorts "
            "the classes and the number of parameters. Give each item as one column of labels.",
            SpecificationWarning,
        )


def find_dummy_columns(codes: Codes, states: States) -> list[Hashable]:
    """Return some columns that seem to be the dummies of one item. They exclude each other, which costs classes.

    `states` lists the columns in the order of the codes.
    """
    flags = {name: place for place, (name, labels) in enumerate(states.items()) if list(labels) == [0, 1]}
    if len(flags) < 2 or not codes.shape[1]:
        return []
    sample = codes[:, :: math.ceil(codes.shape[1] / _SAMPLED_ROWS)]
    bits = np.packbits(sample == 1, axis=1)
    by_stem: dict[str, dict[Hashable, int]] = defaultdict(dict)
    for name, place in flags.items():
        by_stem[stem[1] if (stem := _STEM.match(str(name))) else ""][name] = int.from_bytes(bits[place])
    n_rows = sample.shape[1]
    for prefix, rows_of in by_stem.items():
        for counts in _exclusive_runs(rows_of):
            total = sum(counts.values())
            overlaps = (total**2 - sum(count**2 for count in counts.values())) / (2 * n_rows)
            # Where the names agree, a reference category may have been dropped.
            if overlaps >= _TELLING_OVERLAPS and total >= (n_rows / 2 if prefix else n_rows):
                return list(counts)
    return []


def _exclusive_runs(rows_of: dict[Hashable, int]) -> Iterator[dict[Hashable, int]]:
    """The counts of 1s in each run of columns that share no row. A column's rows are the bits of an integer."""
    counts: dict[Hashable, int] = {}
    taken = 0
    for name, rows in rows_of.items():
        if rows & taken:
            if len(counts) > 1:
                yield counts
            counts = {}
            taken = 0
        counts[name] = rows.bit_count()
        taken = taken | rows
    yield counts
