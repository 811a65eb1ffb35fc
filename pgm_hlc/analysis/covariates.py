"""How covariates change the odds of a latent's classes: in the model itself, or by Bakk and Kuha's second step."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..core.schema import Schema
from ..data.weights import Weights, WeightType
from ..support.alerts import warn
from ..support.arguments import Seed
from ..support.options import option
from ..support.wording import listing
from .effects import INTERCEPT, CovariateEffects, Layout, Solution
from .multinomial import LatentLogit
from .one_step import read_slopes
from .results import (
    AnalysisData,
    ErrorMethod,
    Method,
    Results,
    UncertaintyWarning,
    choose_latent,
    classes_of,
    read_results,
    working,
)
from .second_step import FirstStep
from .terms import Terms
from .wald import read_confidence

# Information per row, on an orthonormal design. Below this a coefficient is on its way to infinity.
_SEPARATED = 1e-7


def covariate_effects(
    model: DAG,
    data: AnalysisData,
    sample_weight: Weights = None,
    *,
    covariates: Hashable | Iterable[Hashable] | None = None,
    latent: Hashable | None = None,
    column: Hashable | None = None,
    reference: Any = None,
    weight_type: WeightType = None,
    confidence: float = 0.95,
    method: Method | None = None,
    n_replicates: int = 500,
    seed: Seed = 0,
    n_jobs: int | None = -1,
    show_progress: bool = True,
) -> CovariateEffects:
    """The multinomial logit of a latent on the model's own covariates, or on others with P(columns | class) held.

    Parameters
    ----------
    model
        A fitted model.
    data, sample_weight, weight_type
        Those of the fit, as for `fit_statistics`. The data may be a `Sample`, with strata and clusters.
    covariates
        For a second step, a formula or names of columns outside the model. Numbers enter as they are, and any other
        type as categories against the first. A row with a gap in a covariate counts in the first step only. The
        model's own group and covariates stay in the regression. Leave this out to get the effects of a one-step fit.
    latent
        Which latent, if several could be meant.
    column
        In place of `latent`, a column whose direct effects to give.
    reference
        The class to compare with, by default the first.
    confidence
        The level of the intervals.
    method, n_replicates, seed
        For a one-step fit, as in `standard_errors`. A second step has sandwich errors, which allow for the model being
        an estimate.
    n_jobs, show_progress
        The number of threads, or -1 for one per core, and whether to show a progress bar.

    Returns
    -------
    CovariateEffects
        The log odds, their tests and their covariance.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("cheating")
    >>> model = HLCModel.latent_class(datasets.items("cheating"), 2).fit(data)
    >>> covariate_effects(model, data, covariates="GPA").coefficients.index.tolist()
    [(1, 'Intercept'), (1, 'GPA')]
    """
    results = read_results(model, data, sample_weight, weight_type)
    confidence = read_confidence(confidence)
    if covariates is not None and (column is not None or method not in (None, "sandwich")):
        raise ValueError(
            f"{option('column')} and {option('method')} are for the effects of a one-step fit. Leave them out, or "
            f"leave out {option('covariates')}."
        )
    with working(n_jobs, show_progress, "Covariate effects", results):
        if covariates is None:
            node = _choose_regressed(results.schema, latent, column)
            effects = _in_one_step(results, results.choose_method(method, n_replicates, seed), node, confidence)
        else:
            first = FirstStep(results, choose_latent(results.schema, latent))
            effects = _in_two_steps(first, covariates, confidence)
    effects = effects if reference is None else effects.with_reference(reference)
    if covariates is not None:
        _warn_of_separation(effects)
    return effects


def _choose_regressed(schema: Schema, latent: Hashable | None, column: Hashable | None) -> Hashable:
    declared = schema.declarations
    columns = [node for node in declared.formulas if node not in declared.covariates]
    if column is not None:
        if latent is not None or column not in columns:
            raise ValueError(
                f"{option('column')} takes the place of {option('latent')}, and must be one with direct effects: "
                f"{listing(columns) or 'the model has none'}."
            )
        return column
    if latent is not None:
        choose_latent(schema, latent)
    meant = [node for node in declared.covariates if latent in (None, node)] or (columns if latent is None else [])
    if not meant:
        raise ValueError(
            f"The model was fitted with no covariates{'' if latent is None else f' on {latent!r}'}. "
            f"Name some in {option('covariates')}, for a second step."
        )
    if len(meant) > 1:
        argument = option("latent" if declared.covariates else "column")
        raise ValueError(f"Covariates act on {listing(meant)}. Choose one with {argument}.")
    if len(schema.states[meant[0]]) < 2:
        raise ValueError(f"{meant[0]!r} has only one class, so there is nothing to compare. Fit two or more.")
    return meant[0]


def _in_one_step(results: Results, method: ErrorMethod, node: Hashable, confidence: float) -> CovariateEffects:
    schema = results.schema
    rows = results.rows
    log_likelihood = results.log_likelihood

    def of_node(node: Hashable) -> CovariateEffects:
        states, fit = classes_of(schema, schema.number[node]), read_slopes(results, method, node)
        return CovariateEffects(states, states.tolist()[0], confidence, rows.n, rows.n_incomplete, log_likelihood, *fit)

    columns = [name for name in schema.designs if name not in schema.latents and node in schema.latents]
    return replace(of_node(node), direct_effects={name: of_node(name) for name in columns})


def _in_two_steps(first: FirstStep, covariates: Hashable | Iterable[Hashable], confidence: float) -> CovariateEffects:
    design, weights = first.read_covariates(covariates)
    terms, n_classes = Terms.of([design, *first.conditions]), len(first.classes)
    matrix, basis = terms.whitened(first.frame, weights)
    logit = LatentLogit(matrix, first.log_ratios, weights)
    point = logit.fit()
    curvatures, directions = np.linalg.eigh(logit.information(point))
    is_bounded = curvatures > _SEPARATED * weights.sum()
    inverse = directions[:, is_bounded] / curvatures[is_bounded] @ directions[:, is_bounded].T
    influence = first.influence(logit.scores(point), logit.score_slopes(point), holds_sizes=False)
    solution = Solution(
        point,
        inverse @ first.results.rows.covariance_of(influence) @ inverse,
        first.df,
        directions[:, ~is_bounded],
        np.zeros(len(point), dtype=bool),
        np.kron(np.eye(n_classes)[:, 1:], basis).reshape(n_classes, len(basis), -1).astype(np.float64),
    )
    own_name = {str(name): name for name in first.frame.columns}  # A formula turns a name such as 3 into text.
    layout = Layout(
        terms,
        [INTERCEPT, *(own_name.get(name, name) for name in terms.names)],
        {own_name.get(term, term): [place + 1 for place in places] for term, places in terms.places.items()},
        pd.DataFrame(index=[0]),
        np.arange(len(basis))[None],
    )
    is_used = weights > 0
    log_likelihood = logit.log_likelihood(point) + float(weights[is_used] @ first.log_likelihoods[is_used])
    sizes = float(weights.sum()), int((~is_used).sum())
    return CovariateEffects(
        first.classes, first.classes.tolist()[0], confidence, *sizes, log_likelihood, layout, solution
    )


def _warn_of_separation(effects: CovariateEffects) -> None:
    if effects._solution.unbounded.size and np.isfinite(effects._solution.covariance).all():
        coefficients = effects.coefficients
        warn(
            "The covariates separate the classes: some class does not occur at some of their values. The coefficients "
            f"for {listing(coefficients.index[coefficients['se'].isna()])} are infinite or undetermined, so "
            "their errors are withheld. Merge rare categories, or leave a covariate out.",
            UncertaintyWarning,
        )
