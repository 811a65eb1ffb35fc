"""How rows move between classes: the transition tables, and each row's most probable path."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..core.fit import Fit
from ..core.population import PopulationView
from ..core.provenance import read_record
from ..data.columns import plain_index
from ..data.impossible import warn_of_impossible
from ..data.sample import as_frame
from ..data.weights import Weights, WeightType
from ..estimators.diagnostics import find_unreached
from ..inference.paths import most_probable_classes
from ..model.evidence import Evidence, read_fit_for
from ..support.arguments import Seed
from ..support.arrays import MISSING, Floats
from ..support.wording import listing
from .results import AnalysisData, Method, Results, read_described, read_results, working
from .wald import read_confidence


def transitions(
    model: DAG,
    data: AnalysisData | None = None,
    sample_weight: Weights = None,
    *,
    weight_type: WeightType = None,
    method: Method | None = None,
    confidence: float = 0.95,
    n_replicates: int = 500,
    seed: Seed = 0,
    n_jobs: int | None = -1,
    show_progress: bool = True,
) -> pd.DataFrame:
    """The probability of each class in a wave, given the class in the wave before.

    Under covariates it is the average over the fitted rows, each weighted by its probability of the earlier class
    given its covariates. So it leads from one wave's `class_sizes` to the next's.

    Parameters
    ----------
    model
        A fitted latent transition model. In a tree without `waves`, every edge between two latents counts as a step.
    data, sample_weight, weight_type
        Those of the fit, for errors and intervals.
    method, confidence, n_replicates, seed, n_jobs, show_progress
        As for `standard_errors`.

    Returns
    -------
    DataFrame
        A row for each `group`, if there are any, `from_wave`, `to_wave`, `from_class` and `to_class`, with its
        `estimate`. With data it has `se`, `lower`, `upper` and `boundary` too, as in `standard_errors`. A fit's
        transitions out of an empty class are NaN.

    Examples
    --------
    >>> from pgm_hlc import LatentTreeModel, datasets
    >>> model = LatentTreeModel.latent_transition([["A", "B"], ["C", "D"]], 2).fit(datasets.load("values"))
    >>> list(transitions(model))
    ['from_wave', 'to_wave', 'from_class', 'to_class', 'estimate']
    """
    results = None if data is None else read_results(model, data, sample_weight, weight_type)
    fit = read_described(model, None, sample_weight, weight_type) if results is None else results.fit
    population = PopulationView(fit)
    declared = fit.schema.declarations
    if declared.waves and not declared.is_chain(fit.parents):
        raise ValueError(
            f"Transitions need an edge from each wave to the next, which {listing(declared.waves)} do not have. "
            "Fit a tree with those edges, or LatentTreeModel.latent_transition."
        )
    waves = _find_waves(fit)
    later = [population.schema.number[wave] for wave in waves if fit.parents[wave] in waves]

    def steps_in(view: PopulationView) -> Floats:
        tables = [view.tables_by_group(node) for node in later]
        by_group = np.concatenate([each.reshape(*each.shape[:-2], -1) for each in tables], axis=-1)
        return by_group.reshape(*by_group.shape[:-2], -1)

    tree = fit.specification.tree
    by_group = zip(*(fit.specification.copies_of(population.in_fit[node]) for node in later), strict=True)
    entries = np.concatenate([tree.table(tree.entries, copy) for copies in by_group for copy in copies], axis=None)
    record = read_record(model)
    is_unreached = np.zeros(len(entries), dtype=bool) if record is None else find_unreached(fit, record.n)[entries]
    table = _label_steps(population, later).assign(estimate=np.where(is_unreached, np.nan, steps_in(population)))
    if results is None:
        return table
    confidence = read_confidence(confidence)
    view_at = population.average(results.rows.observations, results.rows.weights)
    with working(n_jobs, show_progress, "Transitions", results):
        chosen = results.choose_method(method, n_replicates, seed)
        found = results.intervals(lambda thetas: steps_in(view_at(thetas)), confidence, is_share=True, method=chosen)
    boundary = results.chart.boundary[entries] | is_unreached
    is_fixed = tree.entries_of(fit.specification.fixed_nodes)[entries]
    errors, lower, upper = np.where(boundary | is_fixed, np.nan, found)
    return table.assign(se=errors, lower=lower, upper=upper, boundary=boundary)


def most_probable_paths(model: DAG, data: AnalysisData) -> pd.DataFrame:
    """Each row's jointly most probable classes, with its gaps summed out.

    The classes that are most probable one by one can make a path that is unlikely, or even impossible.

    Parameters
    ----------
    model
        A fitted latent transition model. In another tree, the path runs through all latents.
    data
        A DataFrame or a `Sample`, with the model's columns.

    Returns
    -------
    DataFrame
        A column for each wave, and the path's posterior `probability`, on the index of `data`. A row that has no
        answer, is impossible, or lacks its group or a covariate, has gaps.

    Examples
    --------
    >>> from pgm_hlc import LatentTreeModel, datasets
    >>> data = datasets.load("values")
    >>> model = LatentTreeModel.latent_transition([["A", "B"], ["C", "D"]], 2).fit(data)
    >>> list(most_probable_paths(model, data))
    ['Class1', 'Class2', 'probability']
    """
    data = data.sample if isinstance(data, Results) else data
    fit = read_fit_for(model, data)
    schema = fit.schema
    waves = _find_waves(fit)
    if sum(fit.parents[wave] not in waves for wave in waves) > 1:
        raise ValueError("A path needs waves that are joined to each other by edges.")
    evidence = Evidence(fit, data)
    latents = [schema.number[wave] for wave in waves]
    classes, probabilities = most_probable_classes(evidence.distribution, evidence.rows, latents, evidence.weights)
    warn_of_impossible(evidence.frame, np.isnan(probabilities), "They have no path.")
    is_blank = evidence.find_blank()
    classes[is_blank] = MISSING
    probabilities[is_blank] = np.nan
    by_wave = zip(waves, evidence.spread(classes, MISSING).T, strict=True)
    columns = [schema.column_of[wave].decode(codes) for wave, codes in by_wave]
    table = pd.DataFrame(dict(enumerate([*columns, evidence.spread(probabilities, np.nan)])), as_frame(data).index)
    return table.set_axis(plain_index(*waves, "probability"), axis=1)


def _find_waves(fit: Fit) -> list[Hashable]:
    """Return the waves, parents first. By default they are all latents but the upper one of a multilevel model."""
    schema = fit.schema
    candidates = schema.declarations.waves or schema.latents
    upper = schema.specification.upper
    waves = [node for number, node in enumerate(schema.nodes) if node in candidates and number != upper]
    if not any(fit.parents[wave] in waves for wave in waves):
        raise ValueError("The model has no step from one latent to another. Fit LatentTreeModel.latent_transition.")
    return waves


def _label_steps(population: PopulationView, later: list[int]) -> pd.DataFrame:
    groups = population.fit.schema.groups.labels
    steps = [(int(population.tree.parent[node]), node) for node in later]
    rows = [
        (group, population.names[before], population.names[node], start, end)
        for group in groups or [None]
        for before, node in steps
        for start in population.states(before)
        for end in population.states(node)
    ]
    labels = pd.DataFrame(rows, columns=["group", "from_wave", "to_wave", "from_class", "to_class"], dtype=object)
    return labels if groups else labels.drop(columns="group")
