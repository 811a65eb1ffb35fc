"""How covariates change the odds of a latent's classes: in the model itself, or by Bakk and Kuha's second step."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from pgmpy.base import DAG
from scipy.linalg import block_diag
from scipy.optimize import minimize

from ..core.schema import Schema
from ..data.weights import Weights, WeightType
from ..families.family import Units, Whitening
from ..families.loglinear import softmax
from ..support.alerts import warn
from ..support.arguments import Seed
from ..support.arrays import Floats
from ..support.options import option
from ..support.wording import listing
from .effects import INTERCEPT, CoefficientLayout, CovariateEffects, Solution
from .latents import choose_latent, classes_of
from .results import AnalysisData, ErrorMethod, Method, Results, UncertaintyWarning, read_results, working
from .second_step import FirstStep, Terms, softmax_slopes
from .wald import read_confidence

# Information per row, on an orthonormal design. Below this a coefficient is on its way to infinity.
_SEPARATED = 1e-7
_GRADIENT_TOLERANCE = 1e-9  # per row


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


def _items_with_effects(schema: Schema) -> list[Hashable]:
    declared = schema.declarations
    affected = *declared.direct_effects, *declared.direct_effects_by_class
    return [node for node in affected if node not in declared.numeric]


def _choose_regressed(schema: Schema, latent: Hashable | None, column: Hashable | None) -> Hashable:
    declared = schema.declarations
    columns = _items_with_effects(schema)
    if column in declared.formulas.keys() - {*columns, *declared.covariates} or (
        column is None and declared.formulas and not (columns or declared.covariates)
    ):
        raise ValueError(
            "The slopes of a measurement, a count or a growth curve are no log odds of its answers. "
            "See regression_coefficients and growth_parameters."
        )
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
        states = classes_of(schema, schema.number[node])
        slopes = _read_slopes(results, method, node)
        return CovariateEffects(
            states, states.tolist()[0], confidence, rows.n, rows.n_incomplete, log_likelihood, *slopes
        )

    columns = _items_with_effects(schema) if node in schema.latents else []
    return replace(of_node(node), direct_effects={name: of_node(name) for name in columns})


def _read_slopes(results: Results, method: ErrorMethod, node: Hashable) -> tuple[CoefficientLayout, Solution]:
    """The coordinates are the node's intercepts at the covariates' centre, and its slopes on whitened covariates."""
    fit = results.fit
    schema = fit.schema
    design = schema.designs[node]
    states = list(schema.states[node])
    blocks = [each for each in fit.specification.terms if node in each.nodes]
    if not blocks:
        raise ValueError(f"{node!r} has only one state, so covariates have no effect on it.")
    n_covariates = len(design.names)
    block = replace(
        blocks[0], units=Units(whitening=Whitening(design.names, np.eye(n_covariates), np.zeros(n_covariates)))
    )
    parameters = block.family.parameters(block.shape, block.units)
    by_class = node in schema.declarations.direct_effects_by_class
    layout = _lay_out(schema, node, block.varies, by_class)

    family = schema.declarations.family_of(node).with_scores(schema.column_of[node].scores)
    scores = np.array(family.scores_of(len(states)), dtype=np.float64)
    to_coefficients = np.zeros((len(states), len(layout.names), len(parameters)))
    for coordinate, parameter in enumerate(parameters):
        [state] = parameter.states
        logits = scores if state is None else np.eye(len(states))[state]  # An ordinal slope counts for each step.
        if parameter.kind == "intercept":
            setting = (parameter.group or 0) * block.shape[0] + (parameter.parent_state or 0)
            to_coefficients[:, layout.places[setting, 0], coordinate] = logits
        elif parameter.term is not None:
            slopes = design.whitening[:, design.names.index(parameter.term)]
            for places in layout.places[parameter.parent_state :: block.shape[0]] if by_class else layout.places:
                to_coefficients[:, places, coordinate] = np.outer(logits, [-design.centre @ slopes, *slopes])

    point = block.natural(fit.theta)
    unbounded = (block.natural(results.chart.along_boundary()) - point)[:, None]
    covariance = results.covariance(block.natural, method)
    if fit.specification.fixed_nodes[schema.number[node]]:
        covariance[:] = np.nan
    return layout, Solution(point, covariance, results.rows.design_df, unbounded, to_coefficients)


def _lay_out(schema: Schema, node: Hashable, varies: bool, by_class: bool) -> CoefficientLayout:
    """An intercept for each setting, and then the slopes: once, or for each class of the parent."""
    terms = Terms.of([schema.designs[node]])
    parent = schema.parents[node]
    levels = {schema.declarations.group: schema.groups.labels} if varies else {}
    levels |= {} if parent is None else {parent: schema.states[parent]}
    settings = list(product(*levels.values()))
    width = len(terms.names)
    names: list[Hashable] = [_label(INTERCEPT, dict(zip(levels, setting, strict=True))) for setting in settings]
    owners = [{parent: state} for state in schema.states[parent]] if by_class else [{}]
    names += [_label(name, owner) for owner in owners for name in terms.names]
    slopes = len(settings) + np.arange(len(owners) * width).reshape(-1, width)
    places = np.column_stack([np.arange(len(settings)), slopes[np.arange(len(settings)) % len(owners)]])
    tested: dict[Hashable, list[int]] = {term: slopes[:, own].ravel().tolist() for term, own in terms.places.items()}
    return CoefficientLayout(terms, names, tested, pd.DataFrame(settings, columns=list(levels)), places)


def _label(name: str, setting: dict[Hashable, object]) -> str:
    where = ", ".join(f"{column}={value}" for column, value in setting.items())
    return f"{name} | {where}" if where else name


@dataclass(frozen=True, eq=False)
class _LatentLogit:
    """A multinomial logit whose outcome, the class, is seen only through its likelihood.

    Coefficients are a flat (class, term) matrix, without the first class, whose logit is 0.
    """

    design: Floats  # (row, term)
    likelihoods: Floats  # (row, class), up to a factor for each row
    weights: Floats

    def fit(self) -> Floats:
        def loss(coefficients: Floats) -> tuple[float, Floats]:
            shares, posterior, log_likelihood = self._evaluate(coefficients)
            return -log_likelihood, (((shares - posterior)[:, 1:].T * self.weights) @ self.design).ravel()

        start = np.zeros(self.design.shape[1] * (self.likelihoods.shape[1] - 1))
        tolerance = _GRADIENT_TOLERANCE * float(self.weights.sum())
        found = minimize(loss, start, jac=True, hess=self.information, method="trust-exact", tol=tolerance)
        return np.asarray(found.x)

    def log_likelihood(self, coefficients: Floats) -> float:
        return self._evaluate(coefficients)[2]

    def scores(self, coefficients: Floats) -> Floats:
        shares, posterior, _ = self._evaluate(coefficients)
        return self._by_term(posterior - shares)

    def information(self, coefficients: Floats) -> Floats:
        """Return the covariance of the complete-data score under the shares, less that under the posterior."""
        shares, posterior, _ = self._evaluate(coefficients)
        own = block_diag(*((self.design.T * gaps) @ self.design for gaps in (shares - posterior).T[1:] * self.weights))
        before, after = (self._by_term(each * np.sqrt(self.weights)[:, None]) for each in (shares, posterior))
        information: Floats = own - before.T @ before + after.T @ after
        return information

    def score_slopes(self, coefficients: Floats) -> Iterator[Floats]:
        """Yield, for each class, the derivatives of the rows' scores by their log-likelihood in it."""
        posterior = self._evaluate(coefficients)[1]
        return (self._by_term(softmax_slopes(posterior, state)) for state in range(posterior.shape[1]))

    def _evaluate(self, coefficients: Floats) -> tuple[Floats, Floats, float]:
        """Return the (row, class) shares and posterior, and the log-likelihood."""
        logits = np.zeros(self.likelihoods.shape, order="F")  # Sums over a few classes are far faster this way.
        logits[:, 1:] = self.design @ coefficients.reshape(-1, self.design.shape[1]).T
        shares = softmax(logits)
        joint = np.maximum(shares, np.finfo(float).tiny) * self.likelihoods
        totals = joint.sum(axis=1)
        return shares, joint / totals[:, None], float(self.weights @ np.log(totals))

    def _by_term(self, by_class: Floats) -> Floats:
        return (by_class[:, 1:, None] * self.design[:, None]).reshape(len(self.design), -1)


def _in_two_steps(first: FirstStep, covariates: Hashable | Iterable[Hashable], confidence: float) -> CovariateEffects:
    design, weights = first.read_covariates(covariates)
    terms = first.terms_beside(design, weights)
    n_classes = len(first.classes)
    matrix, basis = terms.whitened(first.frame, weights)
    logit = _LatentLogit(matrix, np.exp(first.log_ratios, order="F"), weights)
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
        np.kron(np.eye(n_classes)[:, 1:], basis).reshape(n_classes, len(basis), -1).astype(np.float64),
    )
    own_name = {str(name): name for name in first.frame.columns}  # A formula turns a name such as 3 into text.
    layout = CoefficientLayout(
        terms,
        [INTERCEPT, *(own_name.get(name, name) for name in terms.names)],
        {own_name.get(term, term): [place + 1 for place in places] for term, places in terms.places.items()},
        pd.DataFrame(index=[0]),
        np.arange(len(basis))[None],
    )
    is_used = weights > 0
    log_likelihood = logit.log_likelihood(point) + float(weights[is_used] @ first.log_likelihoods[is_used])
    sizes = first.size_of(is_used), int((~is_used).sum())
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
