"""DATA in the columns and the labels of a fitted model."""

from collections.abc import Hashable

import pandas as pd

from pgm_hlc import LatentTreeModel
from pgm_hlc.core.entries import attach_entries
from pgm_hlc.core.pgmpy_io import read_fit

from ..tables.cells import TableCells
from ..tables.codebook import Codebook, Entry
from ..tables.evidence import States, read_evidence
from ..tables.roles import Roles
from .remembered import heading, known_labels, remembered_codebook


def own_names(model: LatentTreeModel) -> dict[str, Hashable]:
    """Return the columns that the model reads, by their headings. Its own names need not be text."""
    return {heading(name): name for name in [*read_fit(model).schema.columns, *model.declarations.given_columns]}


def states_by_heading(model: LatentTreeModel, roles: Roles) -> States:
    """Return the known labels of the model's columns and then of those in `roles`. A column may have none."""
    known = known_labels(model)
    return {text: known.get(name, ()) for text, name in _with_roles(model, roles).items()}


def codebook_for_model(model: LatentTreeModel, codebook: Codebook, roles: Roles) -> Codebook:
    """Return what the model remembers, over that `codebook`, and over both the model's families and `roles`."""
    families = {
        heading(name): Entry.parse({"role": "item", "family": model.declarations.family_of(name).name})
        for name in read_fit(model).schema.columns
    }
    return roles.stated_in(remembered_codebook(model) | codebook | Codebook(entries=families))


def read_model_columns(
    model: LatentTreeModel, cells: TableCells, remembered: Codebook, codebook: Codebook, roles: Roles
) -> pd.DataFrame:
    """Return the model's columns and then those in `roles`, marked as free of the `remembered` gap codes."""
    data = read_evidence(cells, remembered, codebook, states_by_heading(model, roles))
    data = data.set_axis(list(_with_roles(model, roles).values()), axis=1)
    applied = {heading(name): {"missing": list(remembered[heading(name)].missing)} for name in data.columns}
    attach_entries(data, applied, {}, roles.auxiliary)
    return data


def _with_roles(model: LatentTreeModel, roles: Roles) -> dict[str, Hashable]:
    own = own_names(model)
    return own | {name: name for name in roles.by_column if name not in own}
