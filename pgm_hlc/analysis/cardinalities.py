"""The table from which to choose a latent's number of classes."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..core.declarations import join_sets, read_declarations
from ..core.pgmpy_io import (
    read_parents,
)
from ..core.provenance import read_fixed_nodes, read_provenances
from ..core.schema import Schema
from ..data.rows import Rows
from ..data.weights import Weights, WeightType
from ..model.latent_tree import LatentTreeModel
from ..support.arguments import Seed, read_count
from ..support.limits import MAX_CLASS_COUNTS
from ..support.options import option
from ..support.wording import listing, name_counts
from .comparison import Comparison, FitSettings
from .latents import choose_latent
from .results import AnalysisData, Results

# The key in a table's `attrs` for the latents whose number of classes it compares.
VARIED = "latents"
PROBLEM = "problem"  # and that for `spell_problem`


class _TableAndModels(NamedTuple):
    table: pd.DataFrame
    models: dict[int, LatentTreeModel]


class CardinalityFits(_TableAndModels):
    """The result of `fit_cardinalities`. It unpacks as `table, models`.

    Attributes
    ----------
    table
        That of `compare_cardinalities`.
    models
        The fitted models, by number of classes. A row that is not `proper` has none.
    best
        The `Results` of the model with the lowest BIC, whose Hessian its errors and its report can use.
    """

    best: Results | None = None


def compare_cardinalities(
    model: DAG | Iterable[Hashable],
    data: AnalysisData,
    sample_weight: Weights = None,
    cardinalities: Iterable[int] = range(1, 9),
    latent: Hashable | None = None,
    *,
    weight_type: WeightType = None,
    state_names: Mapping[Hashable, Sequence[Any]] | None = None,
    effort: float = 1.0,
    seed: Seed = 0,
    n_jobs: int | None = -1,
    show_progress: bool = True,
    **keywords: Any,
) -> pd.DataFrame:
    """Fit the model anew with each of several numbers of classes, and compare the fits.

    Parameters
    ----------
    model
        The columns of a latent class model, or any model, fitted or not, which is left as it is. Its declarations and
        the fixed tables and the prior of its last fit are kept. A fixed table of `latent` or of one of its children is
        refused, since it suits only one number of classes.
    data, sample_weight, weight_type
        A DataFrame or a `Sample`, its weights, and their type, as for `fit_statistics`.
    cardinalities
        The numbers of classes to try.
    latent
        Which latent, if the model has several. The latents of all waves, and any that are tied, change together.
        In a multilevel model it is by default that of the rows.
    state_names
        The answers of some columns, as in `TreeEM`.
    effort, seed
        As in `GlobalSearchEM`.
    n_jobs, show_progress
        The number of threads, or -1 for one per core, and whether to show a progress bar.
    **keywords
        With columns in place of a model, those of `LatentTreeModel.latent_class`.

    Returns
    -------
    DataFrame
        A row per number of classes. The columns are those of `fit_statistics`, `relative_entropy`, the share of the
        `smallest_class`, how many independent searches reached the maximum (`n_agreeing`), and whether it was
        `replicated`. Where it was not, a higher one may exist: raise `effort`. `identified` is the verdict of
        `identification`, or a gap for a model that is too large for it. A model with Gaussian columns adds
        `proper`, which is False where there is no proper maximum. Such a row has no criteria, and a warning says why.

    Raises
    ------
    NoProperMaximumError
        If no row has a proper maximum.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> model = HLCModel.latent_class(list("ABCD"), 2)
    >>> compare_cardinalities(model, datasets.load("values"), cardinalities=[1, 2])["bic"].round(1).to_dict()
    {1: 1108.8, 2: 1057.3}
    """
    return fit_cardinalities(
        *(model, data, sample_weight, cardinalities, latent),
        weight_type=weight_type,
        state_names=state_names,
        effort=effort,
        seed=seed,
        n_jobs=n_jobs,
        show_progress=show_progress,
        **keywords,
    ).table


def fit_cardinalities(
    model: DAG | Iterable[Hashable],
    data: AnalysisData,
    sample_weight: Weights = None,
    cardinalities: Iterable[int] = range(1, 9),
    latent: Hashable | None = None,
    *,
    weight_type: WeightType = None,
    state_names: Mapping[Hashable, Sequence[Any]] | None = None,
    effort: float = 1.0,
    seed: Seed = 0,
    n_jobs: int | None = -1,
    show_progress: bool = True,
    **keywords: Any,
) -> CardinalityFits:
    """Like `compare_cardinalities`, but keep the fitted models too.

    Parameters
    ----------
    model, data, sample_weight, cardinalities, latent, weight_type, state_names
        As for `compare_cardinalities`.
    effort, seed, n_jobs, show_progress, **keywords
        Likewise.

    Returns
    -------
    CardinalityFits
        Its `table`, and the `models` by number of classes.
    """
    counts = read_counts(cardinalities)
    template = read_template(model, keywords)
    varied = find_varied(template, latent)
    settings = FitSettings(sample_weight, weight_type, state_names, effort, seed, n_jobs, show_progress)
    comparison: Comparison[int] = Comparison(template, data, varied, counts[-1], settings)
    for place, count in enumerate(counts):
        comparison.add(count, count, {}, nested=counts[:place])
    fits = CardinalityFits(comparison.finish(name_counts).rename_axis("n_classes"), comparison.models)
    assert comparison.best is not None
    fits.table.attrs[VARIED] = varied
    fits.table.attrs[PROBLEM] = spell_problem(template, comparison.best.rows)
    fits.best = comparison.best
    return fits


def spell_problem(model: DAG, rows: Rows) -> str:
    """Return the tree, its declarations, its constraints and a summary of its rows as text, for a table's attrs."""

    def spell(value: object) -> str:
        if isinstance(value, frozenset):
            return f"{{{', '.join(sorted(map(spell, value)))}}}"
        return f"({', '.join(map(spell, value))})" if isinstance(value, tuple) else repr(value)

    fixed = frozenset(read_fixed_nodes(model))
    priors = frozenset(
        (node, float(np.sum(each.prior.amount)), each.prior.is_total)
        for node, each in read_provenances(model).items()
        if each.prior is not None and np.any(each.prior.amount)
    )
    declared = read_declarations(model)
    given = frozenset((name, _summarize(rows.frame[name])) for name in declared.given_among(rows.frame.columns))
    of_used_rows = (rows.checksum or "").rpartition(" ")[2]
    sample = f"{rows.effective_n:.8g}", of_used_rows, given
    return spell((frozenset(model.edges), declared.meaning, fixed, priors, sample))


def _summarize(column: pd.Series[Any]) -> str:
    """Return figures that a recode of the column would change, but no dtype and no order of its rows."""
    counts = column.value_counts()
    numbers = pd.to_numeric(counts.index.to_numpy(object), errors="coerce").astype(float)
    norm = np.sqrt(np.nansum(numbers**2 * counts.to_numpy()))
    return f"{(counts**2).sum()} {norm:.6g}"


def read_template(model: DAG | Iterable[Hashable], keywords: dict[str, Any]) -> DAG:
    """Return the model, or the latent class model of some columns."""
    if not isinstance(model, nx.Graph):
        return LatentTreeModel.latent_class(model, 2, **keywords)
    if keywords:
        raise TypeError(f"A model brings its own declarations, so {listing(keywords)} cannot be passed with one.")
    return model


def find_varied(model: DAG, latent: Hashable | None) -> list[Hashable]:
    """Return the latent, and those that must have as many classes: other waves, and the ends of tied tables."""
    schema = Schema(read_parents(model), {}, model.latents)
    declared = read_declarations(model)
    sets = join_sets(tuple(each for each in (declared.waves, *declared.with_tied_states(schema.parents)) if each))
    alike = {node: members for members in sets for node in members}
    of_rows = [node for node in schema.nodes[declared.nested_in is not None :] if node in schema.latents]
    if latent is None and len({alike.get(node, node) for node in of_rows}) == 1:
        latent = of_rows[0]
    name = schema.nodes[choose_latent(schema, latent)]
    return [node for node in alike.get(name, (name,)) if node in schema.latents]


def read_counts(cardinalities: Iterable[int]) -> list[int]:
    """Return the numbers of classes, in rising order."""
    name = option("cardinalities")
    if not np.iterable(cardinalities) or not (counts := list(islice(cardinalities, MAX_CLASS_COUNTS + 1))):
        raise ValueError(f"{name} must list numbers of classes, such as range(1, 9), not {cardinalities!r}.")
    if len(counts) > MAX_CLASS_COUNTS:
        raise ValueError(f"{name} lists more than the limit of {MAX_CLASS_COUNTS} numbers of classes. Compare fewer.")
    return sorted({read_count(f"Each of {name}", count) for count in counts})
