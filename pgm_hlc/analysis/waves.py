"""How rows move between classes: the transition tables, and each row's most probable path."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..core.fit import Fit
from ..core.pgmpy_io import read_fit
from ..data.codes import plain_index
from ..data.impossible import warn_of_impossible
from ..data.sample import Table, as_frame
from ..data.weights import Weights, WeightType
from ..engine.messages import MessagePass, exponentiate
from ..engine.tree import FLOOR
from ..inference.distribution import Chunk
from ..model.evidence import Evidence
from ..support.arguments import Seed
from ..support.arrays import MISSING, Floats, Ints
from ..support.progress import start_workers
from .inputs import Inputs, read_inputs
from .uncertainty import Function, Method, Uncertainty
from .wald import read_confidence

_ROWS_PER_CHUNK = 10_000


def transitions(
    model: DAG,
    data: Table | None = None,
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

    Under covariates it is the average over the rows that were in the earlier class.

    Parameters
    ----------
    model
        A fitted latent transition model. In another tree, every edge between two latents counts as a step.
    data, sample_weight, weight_type
        Those of the fit, for errors and intervals.
    method, confidence, n_replicates, seed, n_jobs, show_progress
        As for `standard_errors`.

    Returns
    -------
    DataFrame
        A row for each `group`, if there are any, `from_wave`, `to_wave`, `from_class` and `to_class`, with its
        `estimate`. With data it has `se`, `lower`, `upper` and `boundary` too, as in `standard_errors`.

    Examples
    --------
    >>> from pgm_hlc import LatentTreeModel, datasets
    >>> model = LatentTreeModel.latent_transition([["A", "B"], ["C", "D"]], 2).fit(datasets.load("values"))
    >>> list(transitions(model))
    ['from_wave', 'to_wave', 'from_class', 'to_class', 'estimate']
    """
    if data is None:
        if sample_weight is not None:
            raise ValueError("sample_weight needs data. To describe the model alone, leave out both.")
        fitted = read_fit(model)
        labels, entries = _find_steps(fitted)
        return labels.assign(estimate=fitted.average_tables[entries])
    inputs, confidence = read_inputs(model, data, sample_weight, weight_type), read_confidence(confidence)
    labels, entries = _find_steps(inputs.fitted)
    function = _averaging(inputs, entries)
    with start_workers(n_jobs, show_progress, "Transitions") as workers:
        uncertainty = Uncertainty(inputs, workers, method, n_replicates, seed)
        found = uncertainty.intervals(function, confidence, is_share=True)
    boundary = uncertainty.curvature.chart.boundary[entries]
    errors, lower, upper = np.where(boundary | ~inputs.specification.free[entries], np.nan, found)
    return labels.assign(
        estimate=uncertainty.estimates(function), se=errors, lower=lower, upper=upper, boundary=boundary
    )


def most_probable_paths(model: DAG, data: Table) -> pd.DataFrame:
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
        A column for each wave, and the path's posterior `probability`, on the index of `data`. A row that is
        impossible, or lacks its group or a covariate, has gaps.

    Examples
    --------
    >>> from pgm_hlc import LatentTreeModel, datasets
    >>> data = datasets.load("values")
    >>> model = LatentTreeModel.latent_transition([["A", "B"], ["C", "D"]], 2).fit(data)
    >>> list(most_probable_paths(model, data))
    ['Class1', 'Class2', 'probability']
    """
    fitted = read_fit(model)
    schema, waves = fitted.schema, _find_waves(fitted)
    if sum(fitted.parents[wave] not in waves for wave in waves) > 1:
        raise ValueError("A path needs waves that are joined to each other by edges.")
    evidence, nodes = Evidence(fitted, data), [schema.number[wave] for wave in waves]
    paths, probabilities = np.empty((len(evidence.rows), len(nodes)), dtype=np.int16), np.empty(len(evidence.rows))
    for part in evidence.distribution.chunks(evidence.rows, evidence.weights):
        places = np.arange(len(paths))[part.places]
        for first in range(0, len(places), _ROWS_PER_CHUNK):
            chunk = slice(first, first + _ROWS_PER_CHUNK)
            paths[places[chunk]], probabilities[places[chunk]] = _best_paths(fitted, part, chunk, nodes)
    is_impossible = np.isneginf(evidence.distribution.log_likelihoods(evidence.rows, evidence.weights))
    warn_of_impossible(evidence.frame, is_impossible, "They have no path.")
    paths[is_impossible], probabilities[is_impossible] = MISSING, np.nan
    columns = [schema.labels.decode(*each) for each in zip(waves, evidence.spread(paths, MISSING).T, strict=True)]
    table = pd.DataFrame(dict(enumerate([*columns, evidence.spread(probabilities, np.nan)])), as_frame(data).index)
    return table.set_axis(plain_index(*waves, "probability"), axis=1)


def _find_waves(fitted: Fit) -> list[Hashable]:
    """Parents first. A multilevel model's upper latent is no wave."""
    schema, declared = fitted.schema, fitted.schema.declarations
    of_rows = schema.nodes if declared.nested_in is None else schema.nodes[1:]
    waves = [node for node in of_rows if node in (declared.waves or schema.latents)]
    if not any(fitted.parents[wave] in waves for wave in waves):
        raise ValueError("The model has no step from one latent to another. Fit LatentTreeModel.latent_transition.")
    return waves


def _find_steps(fitted: Fit) -> tuple[pd.DataFrame, Ints]:
    """The labels of the transitions, and their places among the parameters."""
    schema, tree, waves = fitted.schema, fitted.specification.tree, _find_waves(fitted)
    steps = [
        (group, before, wave, schema.copies_of(wave)[number])
        for number, group in enumerate(schema.context.groups or [None])
        for wave in waves
        if (before := fitted.parents[wave]) in waves
    ]
    rows = [
        (*step[:3], start, end) for step in steps for start in schema.states[step[1]] for end in schema.states[step[2]]
    ]
    labels = pd.DataFrame(rows, columns=["group", "from_wave", "to_wave", "from_class", "to_class"], dtype=object)
    entries = np.concatenate([tree.table(np.arange(tree.n_entries), node).ravel() for *_, node in steps])
    return labels if schema.context.groups else labels.drop(columns="group"), entries


def _averaging(inputs: Inputs, entries: Ints) -> Function:
    """The entries as a function of the parameters, averaged over the rows' covariates."""
    schema, (rows, weights) = inputs.schema, inputs.merged()
    steps = {schema.number[wave] for wave in _find_waves(inputs.fitted) if schema.parents[wave] is not None}
    specification = inputs.specification
    masses = []  # for each group and step, its rows and their weight in each earlier class
    for group, own in rows.by_group():
        for node in steps & specification.nodes_with_row_tables:
            before = inputs.fitted.distribution.posteriors(rows.take(own), [schema.tree.parent[node]], weights[own])
            masses.append((group, node, rows.take(own), before.T * weights[own]))

    def average(thetas: Floats) -> Floats:
        counts = FLOOR * specification.tables(thetas)  # Normalising gives back the tables that have no covariates.
        for own_counts, theta in zip(counts, thetas, strict=True):
            for group, node, own_rows, mass in masses:
                tables = specification.row_tables(theta, group, own_rows.numbers, [node])[node]
                table = specification.tree.table(own_counts, specification.copies_of(node)[group])
                table += np.einsum("jkr,jr->jk", tables, mass)
        return specification.tree.normalize(counts)[:, entries]

    return average


def _best_paths(fitted: Fit, part: Chunk, chunk: slice, nodes: list[int]) -> tuple[Ints, Floats]:
    """Viterbi's algorithm. Given a row's answers, its classes are still a Markov chain."""
    tree, codes = fitted.schema.tree, part.rows.codes[:, chunk]
    evidence = {node: exponentiate(logs[:, chunk])[0] for node, logs in part.potentials.items()}
    passed, rows = MessagePass(tree, part.tables, codes, {}, evidence), np.arange(codes.shape[1])
    best = {node: np.ones((tree.card[node], len(rows))) for node in nodes}  # the best path below, given each state
    choices = {}
    for node in reversed(nodes[1:]):
        steps = tree.table(part.tables, node)[:, :, None] * passed.beliefs[node]
        steps *= best[node] / np.maximum(steps.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        choices[node] = steps.argmax(axis=1)
        best[tree.parent[node]] *= steps.max(axis=1)
    firsts = passed.posterior(nodes[0]) * best[nodes[0]]
    path = {nodes[0]: firsts.argmax(axis=0)}
    for node in nodes[1:]:
        path[node] = choices[node][path[tree.parent[node]], rows]
    return np.column_stack(list(path.values())), firsts.max(axis=0)
