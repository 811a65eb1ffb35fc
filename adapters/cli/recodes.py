"""A guard for labels that are codes too, as those of a reversed or a merged item are."""

import math
import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pgm_hlc import LatentTreeModel, Sample, row_log_likelihood
from pgm_hlc.support.wording import listing

from ..tables.codebook import Codebook, Entry, labels_by_code, with_entries
from ..tables.columns import SourceColumn
from .data import OpenedData
from .model_columns import codebook_for_model, read_model_columns
from .remembered import heading, own_roles, remembered_codebook

# Codes that follow the model reach this log of a likelihood ratio in at most 1 of 148 tables, of any size.
_CLEAR_EVIDENCE = 5.0


def find_recoded(model: LatentTreeModel) -> list[str]:
    """Return the model's columns that its labels would change again if they were applied twice."""
    own = {*map(heading, model), *own_roles(model).by_column}
    return [name for name, entry in remembered_codebook(model).entries.items() if name in own and _changes_twice(entry)]


def refuse_second_recode(args: Namespace, source: OpenedData, model: LatentTreeModel) -> None:
    """Raise if DATA seems to be the result of the model's recodes, and not their input."""
    cells = source.cells
    unstated = [name for name in find_recoded(model) if name in cells.texts and not source.codebook[name].labels]
    if not unstated:
        return
    codebook = remembered_codebook(model) | source.codebook
    columns = [SourceColumn.read(cells, codebook, name) for name in unstated]
    doubtful = list(filter(_may_be_recoded, columns))
    if doubtful and (any(map(_has_unlisted_label, doubtful)) or _fits_better_as_labels(model, source, doubtful)):
        raise ValueError(
            f"The model recodes {listing([column.name for column in doubtful])}, but {args.data} may be recoded "
            "already, as the output of impute is. Say what the numbers mean in a --codebook. That of the fit recodes "
            "them, and labels = {1 = 1, 2 = 2} keeps them as they are."
        )


def _changes_twice(entry: Entry) -> bool:
    labels = labels_by_code(entry)
    return any(labels.get(label, label) != label for label in labels.values())


def _may_be_recoded(column: SourceColumn) -> bool:
    """Return whether the recode would change some cells, and each of those could be its result."""
    changed = {code for code, label in zip(column.codes, column.given, strict=True) if label not in (code, None)}
    return bool(changed) and changed <= set(labels_by_code(column.entry).values())


def _has_unlisted_label(column: SourceColumn) -> bool:
    """Return whether some cell is one of the recode's results, and none of the codes that it lists."""
    labels = labels_by_code(column.entry)
    return not (set(labels.values()) - labels.keys()).isdisjoint(column.codes)


def _fits_better_as_labels(model: LatentTreeModel, source: OpenedData, columns: Sequence[SourceColumn]) -> bool:
    if len(model.cpds) < len(model):
        return False
    names = [column.name for column in columns]
    remembered = remembered_codebook(model)
    codebook = codebook_for_model(model, source.codebook, own_roles(model))
    try:
        as_codes = _log_likelihood(model, source, remembered, codebook)
        as_labels = _log_likelihood(model, source, _unlabelled(remembered, names), _unlabelled(codebook, names))
    except ValueError:  # DATA does not suit the model as it is, which the command will refuse or allow for.
        return False
    return as_labels - as_codes - sum(map(_log_chance_of_codes, columns)) > _CLEAR_EVIDENCE


def _unlabelled(codebook: Codebook, names: Collection[str]) -> Codebook:
    return with_entries(codebook, {name: replace(codebook.entries[name], labels={}) for name in names})


def _log_likelihood(model: LatentTreeModel, source: OpenedData, remembered: Codebook, codebook: Codebook) -> float:
    rows = read_model_columns(model, source.cells, remembered, codebook, own_roles(model))
    with warnings.catch_warnings(action="ignore"):
        scores: pd.Series[float] = row_log_likelihood(model, Sample(rows, np.ones(len(rows)), "frequency"))
    return float(scores.sum())


def _log_chance_of_codes(column: SourceColumn) -> float:
    """Return the log-probability of the cells given their labels, if merged codes are equally likely."""
    n_codes = Counter(labels_by_code(column.entry).values())
    answers = zip(column.given, column.sizes, strict=True)
    return -sum(size * math.log(n_codes[answer]) for answer, size in answers if answer in n_codes)
