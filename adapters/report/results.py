"""The analyses behind a report, each done once for its tables, its figures and its verdict."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple, cast

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from pgm_hlc import analysis
from pgm_hlc.analysis.cardinalities import CardinalityFits, find_varied
from pgm_hlc.analysis.classes import classify_units
from pgm_hlc.analysis.inputs import Inputs, choose_latent
from pgm_hlc.analysis.shares import tabulate_shares
from pgm_hlc.analysis.uncertainty import Uncertainty
from pgm_hlc.core.provenance import read_record
from pgm_hlc.core.record import FitRecord
from pgm_hlc.data.sample import Sample
from pgm_hlc.model.description import describe
from pgm_hlc.model.latent_tree import LatentTreeModel
from pgm_hlc.support.alerts import LeftOutWarning
from pgm_hlc.support.arguments import Seed
from pgm_hlc.support.arrays import Floats
from pgm_hlc.support.options import option
from pgm_hlc.support.progress import start_workers
from pgm_hlc.support.wording import listing

CONFIDENCE = 0.95
# Time grows with the cube of the first, and memory with the square of both.
MOST_PARAMETERS = 4_000
_MOST_COLUMN_STATES = 5_000

Columns = Hashable | Iterable[Hashable] | None
Cardinalities = Iterable[int] | CardinalityFits | pd.DataFrame | Literal["auto"] | None
InvarianceChoice = analysis.Invariance | Literal["groups", "waves"] | bool | None


class Request(NamedTuple):
    """The options of `Report`."""

    covariates: Columns
    outcomes: Columns
    adjust_for: Columns
    latent: Hashable | None
    cardinalities: Cardinalities
    n_replicates: int
    intervals: bool | None
    seed: Seed
    invariance: InvarianceChoice


class Separation(NamedTuple):
    counts: Floats  # (true class, assigned class)
    relative_entropy: float


class Estimates(NamedTuple):
    """With `lower` and `upper` unless `method` is None."""

    parameters: pd.DataFrame
    shares: pd.DataFrame
    method: str | None


@dataclass(frozen=True, eq=False)
class Results:
    model: DAG
    sample: Sample
    inputs: Inputs
    request: Request

    @cached_property
    def record(self) -> FitRecord | None:
        return read_record(self.model)

    @property
    def is_learned(self) -> bool:
        return self.record is not None and self.record.estimator == "LatentTreeSearch"

    @cached_property
    def latents(self) -> list[Hashable]:
        """Parents first."""
        return [node for node in self.inputs.schema.nodes if node in self.inputs.schema.latents]

    @cached_property
    def statistics(self) -> pd.Series[float]:
        return analysis.fit_statistics(self.model, self.sample)

    @cached_property
    def estimates(self) -> Estimates:
        inputs, wanted = self.inputs, self.request.intervals
        if not (inputs.specification.n_parameters <= MOST_PARAMETERS if wanted is None else wanted):
            parameters = inputs.fitted.parameters()
            return Estimates(parameters, tabulate_shares(inputs, None, CONFIDENCE), None)
        with start_workers(-1, True, "Standard errors") as workers:
            uncertainty = Uncertainty(inputs, workers)
            parameters = analysis.standard_errors(self.model, inputs, confidence=CONFIDENCE)
            return Estimates(parameters, tabulate_shares(inputs, uncertainty, CONFIDENCE), uncertainty._method.name)

    @property
    def has_intervals(self) -> bool:
        return self.estimates.method is not None and bool(self.estimates.parameters["se"].notna().any())

    @cached_property
    def separations(self) -> dict[Hashable, Separation]:
        units = ((name, classify_units(self.inputs, self.inputs.schema.number[name])) for name in self.latents)
        return {name: Separation(each.counts(), each.relative_entropy()) for name, each in units}

    @cached_property
    def descriptions(self) -> pd.DataFrame:
        return describe(self.model, None)

    @property
    def has_too_many_pairs(self) -> bool:
        tree = self.inputs.schema.tree
        return bool(tree.card[tree.observed].sum() > _MOST_COLUMN_STATES)

    @cached_property
    def residuals(self) -> pd.DataFrame | None:
        if self.has_too_many_pairs or len(self.inputs.schema.columns) < 2:
            return None
        return analysis.bivariate_residuals(self.model, self.sample)

    @cached_property
    def transitions(self) -> pd.DataFrame | None:
        if len(self.inputs.schema.declarations.waves) < 2:
            return None
        return analysis.transitions(self.model, self.sample if self.has_intervals else None)

    @cached_property
    def invariance(self) -> analysis.Invariance | None:
        wanted, declared = self.request.invariance, self.inputs.schema.declarations
        if not wanted or isinstance(wanted, analysis.Invariance):
            return wanted or None
        has: dict[Any, bool] = {"groups": declared.group is not None, "waves": bool(declared.waves)}
        possible = [name for name in has if has[name]]
        if not possible:
            raise ValueError(f"{option('invariance')} compares groups or waves, and this model has neither.")
        if len(chosen := [name for name in possible if wanted in (True, name)]) != 1:
            raise ValueError(f"For this model, pass {' or '.join(option('invariance', name) for name in possible)}.")
        model = cast(LatentTreeModel, self.model)
        return analysis.invariance(model, self.sample, over=chosen[0], seed=self.request.seed)

    @property
    def invariance_across(self) -> str:
        """What the test compared, in words. Only groups can be pooled."""
        is_of_groups = self.invariance is not None and "pooled" in self.invariance.models
        return f"the groups of {self.inputs.schema.declarations.group}" if is_of_groups else "the waves"

    @cached_property
    def latent(self) -> Hashable:
        """The one that covariates and outcomes are related to."""
        schema = self.inputs.schema
        of_rows = self.latents[schema.declarations.nested_in is not None :]
        if self.request.latent is None and len(of_rows) > 1:
            raise ValueError(f"Say which latent is meant with {option('latent')}. The model has {listing(of_rows)}.")
        chosen = next(iter(of_rows), None) if self.request.latent is None else self.request.latent
        return schema.nodes[choose_latent(schema, chosen)]

    @cached_property
    def own_effects(self) -> dict[Hashable, analysis.CovariateEffects]:
        """Of the model's own covariates, by the latent or the column that they act on. Tied nodes have them once."""
        schema, declared = self.inputs.schema, self.inputs.schema.declarations
        nodes = [
            node for node in declared.formulas if node == declared.tie_of(node)[0] and len(schema.states[node]) > 1
        ]
        chosen: dict[Hashable, Any] = {node: {"latent" if node in schema.latents else "column": node} for node in nodes}
        return {node: analysis.covariate_effects(self.model, self.sample, **which) for node, which in chosen.items()}

    @cached_property
    def later_effects(self) -> analysis.CovariateEffects | None:
        """Of the covariates of a second step."""
        if (covariates := self.request.covariates) is None:
            return None
        return analysis.covariate_effects(self.model, self.sample, covariates=covariates, latent=self.latent)

    @cached_property
    def outcomes(self) -> analysis.DistalOutcomes | None:
        request = self.request
        if request.outcomes is None:
            return None
        return analysis.distal_outcomes(
            self.model, self.sample, outcomes=request.outcomes, covariates=request.adjust_for, latent=self.latent
        )

    @cached_property
    def varied(self) -> list[Hashable]:
        """The latents whose number of classes is compared, or none if that is not plain."""
        try:
            return find_varied(self.model, self.request.latent)
        except ValueError:
            return []

    @property
    def n_classes(self) -> int | None:
        return len(self.inputs.schema.states[self.varied[0]]) if self.varied else None

    @cached_property
    def class_counts(self) -> pd.DataFrame | None:
        """The table of `compare_cardinalities`, with a `p_value` if the bootstrap test was run.

        The refits' warnings are about other models than the report's, so they are only "remarks" in its `attrs`.
        """
        given, seed = self.request.cardinalities, self.request.seed
        if isinstance(given, str) and given == "auto":
            is_free = not any(each.suits_one_shape for each in self.inputs.fitted.provenances.values())
            given = range(1, self.n_classes + 2) if self.n_classes and is_free and not self.is_learned else None
        if given is None or isinstance(given, pd.DataFrame):
            return given
        if not isinstance(given, CardinalityFits):
            latent = self.varied[0] if self.varied else self.latent
            with warnings.catch_warnings(record=True, action="always") as caught:
                warnings.simplefilter("ignore", LeftOutWarning)
                given = analysis.fit_cardinalities(
                    self.model, self.sample, cardinalities=given, latent=latent, seed=seed
                )
            given.table.attrs["remarks"] = [str(each.message) for each in caught]
        table, models = given
        if self.inputs.rows.has_design or not self.request.n_replicates:
            return table
        p_values = {
            more: analysis.bootstrap_lr_test(
                models[fewer], models[more], self.sample, n_replicates=self.request.n_replicates, seed=seed
            ).p_value
            for fewer, more in pairwise(models)
            if table["n_parameters"][fewer] < table["n_parameters"][more]
        }
        return table.assign(p_value=pd.Series(p_values, dtype=np.float64))
