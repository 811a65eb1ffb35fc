"""What a saved model knows of the table that it was fitted to."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from pgm_hlc import LatentTreeModel
from pgm_hlc.core.entries import AUXILIARY, ENTRY
from pgm_hlc.data.formulas import columns_of

from ..tables.codebook import Codebook, Entry
from ..tables.evidence import codebook_of
from ..tables.roles import Roles
from ..tables.spelling import tidy


def heading(name: Hashable) -> str:
    """As a file's header would spell it."""
    return tidy(str(name))


def remembered_codebook(model: LatentTreeModel) -> Codebook:
    entries = {heading(node): entry for node, entry in model.nodes(data=ENTRY) if entry}
    return codebook_of(_auxiliary(model, "entries", dict, dict) | entries)


def own_roles(model: LatentTreeModel) -> Roles:
    """The columns that the model is conditional on."""
    declared = model.declarations
    in_formulas = [heading(name) for formula in declared.formulas.values() for name in columns_of(formula)]
    return Roles(group=_heading(declared.group), nested_in=_heading(declared.nested_in), in_formulas=in_formulas)


def remembered_roles(model: LatentTreeModel) -> Roles:
    """Those, the design of the fit, and the covariates and outcomes that were kept for a report."""
    record = model.fit_record
    return replace(
        own_roles(model),
        strata=_heading(record and record.strata_column),
        clusters=_heading(record and record.cluster_column),
        covariates=_auxiliary(model, "covariates", str, str) or None,
        outcomes=_auxiliary(model, "outcomes", list, str),
    )


def remembered_weight(model: LatentTreeModel) -> Codebook:
    if (record := model.fit_record) is None or record.weight_column is None:
        return Codebook()
    kind = record.weighting if record.weighting in ("frequency", "sampling") else None
    return Codebook(entries={heading(record.weight_column): Entry(role="weight", weight_type=kind)})


def _heading(name: Hashable | None) -> str | None:
    return None if name is None else heading(name)


def _auxiliary(model: LatentTreeModel, name: str, kind: type, kind_of_parts: type) -> Any:
    value = model.graph.get(AUXILIARY, {}).get(name, kind())
    if not isinstance(value, kind) or not all(
        isinstance(part, kind_of_parts)
        for part in (value.values() if isinstance(value, dict) else value)  # type: ignore[attr-defined]
    ):
        raise ValueError(f"The model's auxiliary {name} are damaged. Restore the file, or fit the model again.")
    return value
