"""The columns by which a saved model weights, stratifies, clusters, groups and nests its rows, and when they give way.

Every command follows one rule. The options win over `--codebook`, that over the model, and that over DATA's own
settings.
"""

import warnings
from argparse import Namespace
from collections.abc import Collection, Hashable
from dataclasses import replace

from pgm_hlc import LatentTreeModel
from pgm_hlc.core.provenance import recall_record

from ..tables.codebook import Codebook, Role, with_entries
from .choices import expand, with_options
from .data import OpenedData
from .remembered import heading_or_none

RoleColumns = dict[Role, str | None]  # A fit in Python may have had an array, which has no name.

DESIGN: tuple[Role, ...] = ("weight", "strata", "clusters")
# How `--without` spells each role.
FLAG_OF_ROLE: dict[Role, str] = {
    "weight": "weight",
    "strata": "strata",
    "clusters": "clusters",
    "group": "group",
    "nested_in": "nested-in",
    "covariate": "covariates",
    "outcome": "outcomes",
}


def saved_roles(model: LatentTreeModel) -> RoleColumns:
    """Return the roles that the model or its fit has."""
    declared = model.declarations
    roles: list[tuple[Role, Hashable, bool]] = [
        ("group", declared.group, declared.group is not None),
        ("nested_in", declared.nested_in, declared.nested_in is not None),
    ]
    record = recall_record(model)
    if record is not None:
        roles += [
            ("weight", record.weight_column, record.weighting != "none"),
            ("strata", record.strata_column, record.n_strata is not None),
            ("clusters", record.cluster_column, record.n_sampling_clusters is not None),
        ]
    return {role: heading_or_none(column) for role, column, is_filled in roles if is_filled}


def inherited_roles(args: Namespace, source: OpenedData, model: LatentTreeModel) -> RoleColumns:
    """Return the saved roles that the user has neither removed nor given to another column."""
    return {role: name for role, name in saved_roles(model).items() if not _is_chosen(args, source, role)}


def lacking_design(args: Namespace, source: OpenedData, model: LatentTreeModel) -> RoleColumns:
    """Return the inherited parts of the design for which DATA has neither that column nor one of its own."""
    return {
        role: name
        for role, name in inherited_roles(args, source, model).items()
        if role in DESIGN and name not in source.cells.texts and not source.codebook.named(role)
    }


def with_saved_design(args: Namespace, source: OpenedData, model: LatentTreeModel) -> Namespace:
    """Return `args` with the inherited weight, strata and clusters that DATA has, and with the type of that weight."""
    inherited = inherited_roles(args, source, model)
    design = {str(role): name for role, name in inherited.items() if role in DESIGN and name in source.cells.texts}
    if own := design.get("weight"):
        _refuse_repeated_rows(args, source, model, own)
    weight = design.get("weight", args.weight)
    weight_type = args.weight_type
    if weight is not None:
        weight_type = weight_type or source.stated[weight].weight_type or _saved_weight_type(model, weight)
    return with_options(args, **design, weight_type=weight_type)


def without_roles(codebook: Codebook, flags: Collection[str]) -> Codebook:
    """Return the codebook less the roles that `--without` names."""
    unwanted = {
        name: replace(entry, role="left out", reason="--without names its role", weight_type=None)
        for name, entry in codebook.entries.items()
        if entry.role in FLAG_OF_ROLE and FLAG_OF_ROLE[entry.role] in flags
    }
    return with_entries(codebook, unwanted)


def warn_of_lacking(args: Namespace, lacking: RoleColumns, roles: Collection[Role] = DESIGN) -> None:
    for role in filter(lacking.__contains__, roles):
        warnings.warn(f"{describe_lack(args, role, lacking[role])}, so its rows get no --{role}.", stacklevel=2)


def describe_lack(args: Namespace, role: Role, name: str | None) -> str:
    if name is None:
        return f"The model does not know which column of {args.data} holds the {role} of its fit"
    return f"{args.data} has no column {name!r}"


def warn_of_added_design(args: Namespace, source: OpenedData, model: LatentTreeModel) -> None:
    """The fit may have left out DATA's own weight or design on purpose, or have been to another file."""
    if recall_record(model) is None:
        return
    ignored = expand(source.cells, args.ignore)
    saved = saved_roles(model)
    for role in DESIGN:
        if role in saved or _is_chosen(args, source, role):
            continue
        for name in source.codebook.named(role):
            if name not in ignored and source.codebook[name].weight_type != "frequency":
                warnings.warn(
                    f"The model was fitted with no --{role}, but {args.data} brings {name!r} as one. To do without "
                    f"it, add --without {role}.",
                    stacklevel=2,
                )


def _is_chosen(args: Namespace, source: OpenedData, role: Role) -> bool:
    """Return whether an option or the codebook fills the role, or `--without` empties it."""
    return bool(getattr(args, role, None) or source.stated.named(role) or FLAG_OF_ROLE[role] in args.without)


def _refuse_repeated_rows(args: Namespace, source: OpenedData, model: LatentTreeModel, weight: str) -> None:
    """Rows that were repeated by their frequencies may still have that column, and would then count twice over."""
    record = recall_record(model)
    assert record is not None
    n_rows = len(source.cells.texts)
    n_fitted_rows = record.n_rows + record.n_blank + record.n_zero_weight + record.n_incomplete
    if record.weighting == "frequency" and n_rows == record.n and n_rows > n_fitted_rows:
        raise ValueError(
            f"{args.data} has as many rows as the fit's frequencies sum to, so they may be repeated already. If each "
            f"counts once, add --without weight, and otherwise --weight {weight}."
        )


def _saved_weight_type(model: LatentTreeModel, weight: str) -> str | None:
    record = recall_record(model)
    if record is None or saved_roles(model).get("weight") != weight:
        return None
    return record.weighting if record.weighting in ("frequency", "sampling") else None
