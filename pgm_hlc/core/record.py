"""What a model remembers about the fit that gave it its tables."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata

from ..data.design import describe_design
from ..data.rows import Rows, are_same_rows
from ..data.rows import Weighting as Weighting
from ..support.options import option
from ..support.wording import counted

_SAME = 1e-6  # relative, which allows for weights that went through a text file


@dataclass(frozen=True)
class FitRecord:
    """How a model was fitted, as `model.fit_record` gives it. The model file keeps it.

    Parameters
    ----------
    n : float
        The sample size: the sum of the weights, after sampling weights are scaled to the number of rows.
    n_rows, n_blank, n_zero_weight : int
        The rows that were used, and those left out for having no answer or the weight 0.
    weighting : {"none", "frequency", "sampling", "unstated"}
        The type of the weights. If it is unstated, `n` is merely their sum.
    weight_column : column name or None
        Where the weights came from, if that was a column.
    effective_n : float
        Kish's effective number of rows. With `checksum`, it lets an analysis notice other weights on the same rows.
    checksum : str or None
        A hash of how often each answer occurs. Distributed data has none.
    n_incomplete : int
        The rows left out for lacking their group, their cluster or a covariate.
    n_clusters : int or None
        How many clusters a multilevel model was fitted to.
    n_strata, n_sampling_clusters : int or None
        Those of the survey design, if the sample had strata or clusters.
    strata_column, cluster_column : column name or None
        Where they came from, if that was a column.
    estimator : str
        The name of the estimator or of the tree search.
    seed : int or None
        The seed that repeats the fit, or None if that was a `Generator`.
    finished : bool
        False if EM reached `max_iter`, or a time limit or Ctrl-C stopped the search.
    n_searches, n_agreeing : int or None
        How many independent searches there were, and how many reached the best value.
    version : str
        That of pgm-hlc.
    criterion : str or None
        What a tree search maximised.
    max_states, n_sibling_sets : int or None
        Its limit on a latent's states, and the number of its `groups` of columns, if it had any.
    below_equal_variances : bool
        Whether a Gaussian model's best proper maximum is lower than that with equal variances in some or all columns.
    """

    n: float
    n_rows: int
    n_blank: int
    n_zero_weight: int
    weighting: Weighting
    weight_column: Hashable | None
    effective_n: float
    checksum: str | None
    n_incomplete: int
    n_clusters: int | None
    n_strata: int | None
    n_sampling_clusters: int | None
    strata_column: Hashable | None
    cluster_column: Hashable | None
    estimator: str
    seed: int | None
    finished: bool
    n_searches: int | None
    n_agreeing: int | None
    version: str
    criterion: str | None = None
    max_states: int | None = None
    n_sibling_sets: int | None = None
    below_equal_variances: bool = False

    def __str__(self) -> str:
        weights = "" if self.weighting == "none" else f" with {self.weighting.replace('unstated', 'untyped')} weights"
        size = f" (N = {self.n:,.10g})" if self.weighting == "frequency" else ""
        size += "" if self.n_clusters is None else f" in {counted(self.n_clusters, 'cluster')}"
        reasons = {
            "with no answer": self.n_blank,
            "of weight 0": self.n_zero_weight,
            "with no group, cluster or covariate": self.n_incomplete,
        }
        left_out = " and ".join(f"{counted(count, 'row')} {reason}" for reason, count in reasons.items() if count)
        text = (
            f"Fitted to {counted(self.n_rows, 'row')}{weights}{size}{f', leaving out {left_out}' if left_out else ''}."
        )
        if design := describe_design(self.n_strata, self.n_sampling_clusters):
            text += f" The design has {design}."
        return text if self.finished else f"{text} The search is UNFINISHED."


@cache
def installed_version() -> str:
    return metadata.version("pgm-hlc")


def reconcile(rows: Rows, record: FitRecord | None, needs_the_fit: bool) -> Rows:
    """Hold the rows of an analysis against those of the fit. The same weights get the type that they had there.

    Forgetting the weights is always refused. Other weights on the same rows describe another population, which is
    refused if the analysis `needs_the_fit` to be the maximum of their likelihood. Forgetting the strata or the
    clusters is refused as soon as a variance is asked for.
    """
    if record is None or (record.weighting == "none" and not rows.is_weighted and not _lacks_design(rows, record)):
        return rows
    if not are_same_rows(rows.checksum, record.checksum):
        return rows
    if _lacks_design(rows, record):
        rows = replace(rows, forgotten_design=_describe_forgotten_design(record))
    if record.weighting == "none" and not rows.is_weighted:
        return rows
    stated = record.weighting if record.weighting in ("frequency", "sampling") else None
    is_proportional = len(rows) == record.n_rows and math.isclose(rows.effective_n, record.effective_n, rel_tol=_SAME)
    is_same = is_proportional and (stated == "sampling" or math.isclose(rows.weights.sum(), record.n, rel_tol=_SAME))
    if is_same and rows.weight_type is None:
        return rows.typed(stated)
    if not rows.is_weighted:
        agrees = is_same
    elif is_proportional:
        agrees = not needs_the_fit or stated is None or rows.weight_type in (None, stated)
    else:  # Two frequency tables can list the same patterns, and still be different data.
        agrees = not needs_the_fit or "sampling" not in (stated, rows.weight_type)
    if not agrees:
        raise ValueError(_describe_mismatch(rows, record))
    return rows


def _lacks_design(rows: Rows, record: FitRecord) -> bool:
    now = (None, None) if rows.design is None else (rows.design.n_strata, rows.design.n_clusters)
    return any(
        then and not still for then, still in zip((record.n_strata, record.n_sampling_clusters), now, strict=True)
    )


def _describe_forgotten_design(record: FitRecord) -> str:
    parts = [
        ("strata", record.n_strata, record.strata_column),
        ("clusters", record.n_sampling_clusters, record.cluster_column),
    ]
    options = " and ".join(option(name, column) for name, count, column in parts if count)
    return (
        f"The model was fitted to these rows as {describe_design(record.n_strata, record.n_sampling_clusters)}, which "
        f"errors and tests depend on. Pass the sample of the fit, with {options}."
    )


def _describe_mismatch(rows: Rows, record: FitRecord) -> str:
    if record.weighting == "none":
        return "The model was fitted to these rows without weights. Leave the weights out, or refit it with them."
    kind = "weights" if record.weighting == "unstated" else f"{record.weighting} weights"
    now = "now they have other weights, or another type" if rows.is_weighted else "now they have none"
    of_type = "" if record.weighting == "unstated" else f", with {option('weight_type', record.weighting)}"
    return (
        f"The model was fitted to these rows with {kind}, but {now}. Pass those of the fit as "
        f"{option('sample_weight', record.weight_column)}{of_type}, or refit the model."
    )
