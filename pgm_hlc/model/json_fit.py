"""The model file's `blocks` and `fit`: what was estimated, and how."""

import math
from collections.abc import Hashable
from dataclasses import fields
from typing import Any, get_args

import numpy as np

from ..core.provenance import Prior, Provenance, Provenances
from ..core.record import FitRecord, Weighting
from ..core.schema import Schema
from ..data.json_labels import label_from_json, label_to_json
from ..families.categorical import Categorical
from .json_fields import Record, typed, with_known_fields

_BLOCK_FIELDS = {"family", "nodes", "fixed", "pseudo_counts", "equivalent_sample_size"}
_COLUMNS = ("weight_column", "strata_column", "cluster_column")
_RECORD_KINDS = {"float": (int, float), "int": (int,), "bool": (bool,), "str": (str,), "None": (type(None),)}


def blocks_to_json(provenances: Provenances) -> list[Record]:
    """The blocks that are more than a free table of one node."""
    blocks = []
    for node, (is_fixed, prior, _) in provenances.items():
        block: Record = {"fixed": True} if is_fixed else {}
        if prior is not None:
            block["equivalent_sample_size" if prior.is_total else "pseudo_counts"] = np.asarray(prior.amount).tolist()
        if block:
            blocks.append({"family": Categorical.name, "nodes": [label_to_json(node)], **block})
    return blocks


def record_to_json(record: FitRecord | None) -> Record | None:
    if record is None:
        return None
    given = vars(record)
    return given | {name: label_to_json(given[name]) for name in _COLUMNS if given[name] is not None}


def provenances_from_json(blocks: Any, fit: Any, schema: Schema) -> dict[Hashable, Provenance]:
    record = None if fit is None else _read_record(fit)
    provenances: dict[Hashable, Provenance] = {}
    for block in typed(blocks, list, "blocks"):
        block = with_known_fields(block, _BLOCK_FIELDS, "a block")
        if block["family"] != Categorical.name:
            raise ValueError(f"a block has the unknown family {block['family']!r}")
        [node] = map(label_from_json, typed(block["nodes"], list, "a block's nodes"))
        if node in provenances:
            raise ValueError(f"{node!r} is in two blocks")
        number = schema.number[node]
        prior = _read_prior(block, (schema.tree.parent_card[number], schema.tree.card[number]))
        provenances[node] = Provenance(typed(block.get("fixed", False), bool, "fixed"), prior, record)
    return provenances if record is None else dict.fromkeys(schema.nodes, Provenance(record=record)) | provenances


def _read_prior(block: Record, shape: tuple[int, int]) -> Prior | None:
    is_total = "equivalent_sample_size" in block
    if not is_total and "pseudo_counts" not in block:
        return None
    amount = np.array(block["equivalent_sample_size" if is_total else "pseudo_counts"], dtype=np.float64)
    if amount.shape not in ((), () if is_total else shape) or not (np.isfinite(amount) & (amount >= 0)).all():
        raise ValueError("a block's prior must be a number, or a table of the block's shape, and not negative")
    return Prior(amount if amount.ndim else float(amount), is_total)


def _read_record(fit: Any) -> FitRecord:
    kinds = {field.name: str(field.type) for field in fields(FitRecord)}
    given = with_known_fields(fit, kinds, "fit")
    weighting = given["weighting"]
    if weighting not in get_args(Weighting):
        raise ValueError(f"the fit has the unknown weighting {weighting!r}")
    for name in kinds.keys() - {"weighting", *_COLUMNS}:
        value, allowed = given[name], [kind for each in kinds[name].split(" | ") for kind in _RECORD_KINDS[each]]
        if type(value) not in allowed or (isinstance(value, int | float) and not 0 <= value < math.inf):
            raise ValueError(f"the fit's {name} cannot be {value!r}")
    columns: Record = {name: label_from_json(given[name]) for name in _COLUMNS if given[name] is not None}
    return FitRecord(**given | columns)
