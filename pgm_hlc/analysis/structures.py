"""The table from which to choose the covariance structure of latent profiles, and their number of classes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..core.declarations import NodeSets, read_declarations
from ..core.pgmpy_io import read_parents
from ..core.provenance import read_fixed_nodes
from ..data.weights import Weights, WeightType
from ..families.gaussian import Gaussian
from ..model.latent_tree import LatentTreeModel
from ..support.arguments import Seed
from ..support.options import option
from ..support.wording import listing, name_counts
from .cardinalities import PROBLEM, VARIED, find_varied, read_counts, read_template, spell_problem
from .comparison import Comparison, FitSettings
from .results import AnalysisData, Results

_FREEDOM = {"zero": 0, "equal": 1, "varying": 2}


class _Structure(NamedTuple):
    variances: str
    covariances: str

    def is_within(self, other: _Structure) -> bool:
        return all(_FREEDOM[own] <= _FREEDOM[others] for own, others in zip(self, other, strict=True))


# By tidyLPA's numbers and in its words. Each comes after those that are nested in it.
_STRUCTURES = {
    1: _Structure("equal", "zero"),
    2: _Structure("varying", "zero"),
    3: _Structure("equal", "equal"),
    4: _Structure("varying", "equal"),
    5: _Structure("equal", "varying"),
    6: _Structure("varying", "varying"),
}


class _TableAndModels(NamedTuple):
    table: pd.DataFrame
    models: dict[tuple[int, int], LatentTreeModel]


class StructureFits(_TableAndModels):
    """The result of `fit_structures`. It unpacks as `table, models`.

    Attributes
    ----------
    table
        That of `compare_structures`.
    models
        The fitted models, by (structure, number of classes). A row that is not `proper` has none.
    best
        The `Results` of the model with the lowest BIC, whose Hessian its errors and its report can use.
    """

    best: Results | None = None


def compare_structures(
    model: DAG | Iterable[Hashable],
    data: AnalysisData,
    sample_weight: Weights = None,
    cardinalities: Iterable[int] = range(1, 6),
    latent: Hashable | None = None,
    *,
    structures: Iterable[int] = range(1, 7),
    weight_type: WeightType = None,
    state_names: Mapping[Hashable, Sequence[Any]] | None = None,
    effort: float = 1.0,
    seed: Seed = 0,
    n_jobs: int | None = -1,
    show_progress: bool = True,
    **keywords: Any,
) -> pd.DataFrame:
    """Fit latent profiles with each of several covariance structures and numbers of classes, and compare the fits.

    Parameters
    ----------
    model
        Columns, which are Gaussian unless `families` is given, or any model, which is left as it is. A structure
        replaces the `equal_variances`, `dependent` and `joint` of all its Gaussian columns but the waves of a growth
        curve. Those under one latent covary. All else is kept, as in `compare_cardinalities`.
    data, sample_weight, cardinalities, latent
        As for `compare_cardinalities`.
    structures
        Some of tidyLPA's models. The classes have equal variances in 1, 3 and 5, and their own in 2, 4 and 6. They have
        no covariances in 1 and 2, equal ones in 3 and 4, and their own in 5 and 6.
    weight_type, state_names, effort, seed, n_jobs, show_progress, **keywords
        As for `compare_cardinalities`.

    Returns
    -------
    DataFrame
        A row per (structure, n_classes). Its `variances` and `covariances` are "equal", "varying" or "zero", and the
        other columns are those of `compare_cardinalities`. A row is not `replicated` if one that is nested in it fits
        better.

    Examples
    --------
    >>> from pgm_hlc import datasets
    >>> sizes = ["bill_length_mm", "flipper_length_mm"]
    >>> table = compare_structures(sizes, datasets.load("penguins"), cardinalities=[2], structures=[1, 3, 6])
    >>> table["n_parameters"].to_dict()
    {(1, 2): 7, (3, 2): 8, (6, 2): 11}
    """
    return fit_structures(
        *(model, data, sample_weight, cardinalities, latent),
        structures=structures,
        weight_type=weight_type,
        state_names=state_names,
        effort=effort,
        seed=seed,
        n_jobs=n_jobs,
        show_progress=show_progress,
        **keywords,
    ).table


def fit_structures(
    model: DAG | Iterable[Hashable],
    data: AnalysisData,
    sample_weight: Weights = None,
    cardinalities: Iterable[int] = range(1, 6),
    latent: Hashable | None = None,
    *,
    structures: Iterable[int] = range(1, 7),
    weight_type: WeightType = None,
    state_names: Mapping[Hashable, Sequence[Any]] | None = None,
    effort: float = 1.0,
    seed: Seed = 0,
    n_jobs: int | None = -1,
    show_progress: bool = True,
    **keywords: Any,
) -> StructureFits:
    """Like `compare_structures`, but keep the fitted models too.

    Parameters
    ----------
    model, data, sample_weight, cardinalities, latent, structures, weight_type, state_names
        As for `compare_structures`.
    effort, seed, n_jobs, show_progress, **keywords
        Likewise.

    Returns
    -------
    StructureFits
        Its `table`, and the `models` by (structure, number of classes).
    """
    counts = read_counts(cardinalities)
    numbers = _read_structures(structures)
    template = _read_template(model, keywords)
    declarations = {number: _declare(template, number) for number in numbers}
    varied = find_varied(template, latent)
    settings = FitSettings(sample_weight, weight_type, state_names, effort, seed, n_jobs, show_progress)
    comparison: Comparison[tuple[int, int]] = Comparison(template, data, varied, counts[-1], settings)
    for number in numbers:
        comparison.check(counts[-1], declarations[number])

    for number, count in product(numbers, counts):
        within = [each for each in numbers if _STRUCTURES[each].is_within(_STRUCTURES[number])]
        nested = [(each, fewer) for each, fewer in product(within, counts) if fewer <= count]
        comparison.add(
            (number, count), count, declarations[number], nested, starts=[(each, count) for each in reversed(within)]
        )
    table = comparison.finish(_name_rows).rename_axis(["structure", "n_classes"])
    words = pd.DataFrame([_STRUCTURES[number] for number, _ in table.index], table.index)
    fits = StructureFits(words.join(table), comparison.models)
    fits.table.attrs[VARIED] = varied
    fits.best = comparison.best
    assert fits.best is not None
    rows = fits.best.rows
    fits.table.attrs[PROBLEM] = {number: spell_problem(fitted, rows) for (number, _), fitted in fits.models.items()}
    return fits


def profile_columns(model: DAG) -> dict[Hashable, Gaussian]:
    """Return the columns whose variances and covariances a structure governs, with their families."""
    declared = read_declarations(model)
    return {
        name: family
        for name, family in declared.families.items()
        if isinstance(family, Gaussian) and name not in declared.growth_of
    }


def _read_structures(structures: Iterable[int]) -> list[int]:
    numbers = list(structures) if np.iterable(structures) else []
    if not numbers or not all(
        isinstance(each, Integral) and not isinstance(each, bool) and each in _STRUCTURES for each in numbers
    ):
        raise ValueError(f"{option('structures')} must list some of tidyLPA's models 1 to 6, not {structures!r}.")
    return sorted(set(map(int, numbers)))


def _read_template(model: DAG | Iterable[Hashable], keywords: dict[str, Any]) -> DAG:
    is_model = isinstance(model, nx.Graph)
    template = read_template(model, keywords if is_model else {"families": "gaussian"} | keywords)
    columns = profile_columns(template)
    declared = read_declarations(template)
    if not columns:
        advice = f"Declare them with {option('families', 'gaussian')}."
        if declared.growth:
            advice = f"A growth curve has {option('random_effects')} and its other settings instead."
        raise ValueError(f"Covariance structures are for Gaussian columns, outside any growth curve. {advice}")
    if fixed := [name for name in read_fixed_nodes(template) if name in columns]:
        raise ValueError(f"The fit held {listing(fixed)} fixed. To compare free fits, pass LatentTreeModel(model).")
    if not is_model:
        stated = ["equal_variances"] * any(family.equal_variances for family in columns.values())
        stated += [
            name for name in ("dependent", "joint") if any(each[0] in columns for each in getattr(declared, name))
        ]
        if stated:
            raise ValueError(f"Each structure sets the variances and covariances itself. Leave out {stated[0]}.")
    return template


def _declare(template: DAG, number: int) -> dict[str, Any]:
    """Return the keywords that give the template a structure."""
    structure = _STRUCTURES[number]
    declared = read_declarations(template)
    columns = profile_columns(template)
    sets = _by_latent(template, columns)
    if structure.covariances != "zero" and not sets:
        raise ValueError(
            f"Structure {number} has covariances, which take two Gaussian columns under one latent. Ask for "
            f"{option('structures', [1, 2])}."
        )
    for members in sets if structure.covariances != "zero" else ():
        if 0 < len(set(members).intersection(declared.varying)) < len(members):
            raise ValueError(
                f"In structure {number} the columns {listing(members)} covary, so all would differ by group. Name all "
                f"or none of them in {option('varying')}, or ask for {option('structures', [1, 2])}."
            )
    are_equal = structure.variances == "equal"
    dependent = tuple(each for each in declared.dependent if each[0] not in columns)
    joint = tuple(each for each in declared.joint if each[0] not in columns)
    return {
        "families": {name: replace(family, equal_variances=are_equal) for name, family in columns.items()},
        "dependent": dependent + (sets if structure.covariances == "equal" else ()),
        "joint": joint + (sets if structure.covariances == "varying" else ()),
    }


def _by_latent(template: DAG, columns: Iterable[Hashable]) -> NodeSets:
    """Return the sets of two or more columns that have the same parent."""
    parents = read_parents(template)
    children = defaultdict(list)
    for name in columns:
        children[parents[name]].append(name)
    return tuple(tuple(each) for each in children.values() if len(each) > 1)


def _name_rows(keys: list[tuple[int, int]]) -> str:
    counts = defaultdict(list)
    for number, count in keys:
        counts[number].append(count)
    return "; ".join(f"{name_counts(own)} in structure {number}" for number, own in counts.items())
