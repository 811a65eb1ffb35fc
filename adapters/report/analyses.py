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

from pgm_hlc import FitRecord, LatentTreeModel, LeftOutWarning, analysis
from pgm_hlc.analysis import CardinalityFits, Results, StructureFits
from pgm_hlc.analysis.cardinalities import VARIED, find_varied
from pgm_hlc.analysis.shares import tabulate_shares
from pgm_hlc.core.assumptions import Assumptions
from pgm_hlc.core.entries import LEARNED
from pgm_hlc.core.provenance import read_record
from pgm_hlc.data.rows import are_same_rows
from pgm_hlc.estimators.diagnostics import (
    LOST_MEANINGS,
    describe_separation,
    describe_unreached_classes,
    describe_zero_variances,
)
from pgm_hlc.estimators.pairing import describe_unlike_classes
from pgm_hlc.model.description import describe
from pgm_hlc.support.arguments import Seed
from pgm_hlc.support.arrays import Floats
from pgm_hlc.support.options import option
from pgm_hlc.support.wording import in_words, listing

from . import structures
from .given import check_class_counts, check_invariance, find_own_structure, is_of_other_models, proper_rows

CONFIDENCE = 0.95
_MOST_COLUMN_STATES = 5_000  # The residuals' memory grows with its square.

Columns = Hashable | Iterable[Hashable] | None
Cardinalities = Iterable[int] | CardinalityFits | StructureFits | pd.DataFrame | Literal["auto"] | None
InvarianceChoice = analysis.Invariance | Literal["groups", "waves"] | bool | None


class Request(NamedTuple):
    """The options of `Report`."""

    covariates: Columns
    outcomes: Columns
    adjust_for: Columns
    latent: Hashable | None
    cardinalities: Cardinalities
    n_replicates: int
    intervals: bool
    seed: Seed
    invariance: InvarianceChoice


class Separation(NamedTuple):
    counts: Floats  # (true class, assigned class)
    relative_entropy: float


class Estimates(NamedTuple):
    """The parameters and the class sizes. They have `lower` and `upper` unless `method` is None."""

    parameters: pd.DataFrame
    shares: pd.DataFrame
    method: str | None
    obstacle: str | None = None  # why a model is too large for the intervals that were asked for


@dataclass(frozen=True, eq=False)
class Analyses:
    """Each analysis gets `results` as its data, so that all share one Hessian."""

    results: Results
    request: Request

    @property
    def model(self) -> DAG:
        return self.results.model

    @cached_property
    def assumptions(self) -> Assumptions:
        return Assumptions(self.results.fit)

    @cached_property
    def record(self) -> FitRecord | None:
        return read_record(self.model)

    @property
    def is_learned(self) -> bool:
        """Whether the estimates are those of a tree search."""
        return self.record is not None and self.record.estimator == "LatentTreeSearch"

    @property
    def tree_search(self) -> FitRecord | None:
        """The record of the search that chose the tree, be it this fit or an earlier one."""
        search: FitRecord | None = self.model.graph.get(LEARNED)
        return search

    @property
    def has_learned_tree(self) -> bool:
        return self.tree_search is not None

    @cached_property
    def latents(self) -> list[Hashable]:
        """The latents, with parents first."""
        return [node for node in self.results.schema.nodes if node in self.results.schema.latents]

    @cached_property
    def statistics(self) -> pd.Series[float]:
        return analysis.fit_statistics(self.model, self.results)

    @cached_property
    def estimates(self) -> Estimates:
        results = self.results
        obstacle = None
        if self.request.intervals:
            try:
                parameters = analysis.standard_errors(self.model, results, confidence=CONFIDENCE)
                method = results.choose_method()
                return Estimates(parameters, tabulate_shares(results, method, CONFIDENCE), method.name)
            except ValueError as error:
                if not results.is_large:
                    raise
                obstacle = str(error)
        return Estimates(results.fit.parameters(), tabulate_shares(results, None, CONFIDENCE), None, obstacle)

    @cached_property
    def moments(self) -> dict[tuple[Hashable, Any], Floats]:
        """The means and deviations that are not both parameters, as a count's or a wave's, by column and group.

        Each is a (class, 2, value) array of the estimates and the ends of their intervals.
        """
        schema = self.results.schema
        assumed = self.assumptions
        blocks = {
            (name, None if block.group is None else schema.groups.labels[block.group]): block
            for name in schema.declarations.numeric
            for block in assumed.blocks_of[name]
            if assumed.has_predictor(name)
            or all(each.kind != "variance" for each in block.family.parameters(block.shape, block.units))
        }
        if not blocks:
            return {}

        def moments_at(thetas: Floats) -> Floats:
            parts = [assumed.moments(name, block, thetas) for (name, _), block in blocks.items()]
            return np.concatenate(parts, axis=-2).reshape(*thetas.shape[:-1], -1)

        sizes = [block.shape[0] for block in blocks.values()]
        values = np.full((3, 2 * sum(sizes)), np.nan)
        values[0] = moments_at(self.results.theta)
        if self.has_intervals:
            by_block = [(assumed.family_of(name).link("mean") == "log", True) for name, _ in blocks]
            is_positive = np.repeat(by_block, sizes, axis=0).ravel()
            is_rate = is_positive[::2].repeat(2)
            values[1:] = self.results.intervals(moments_at, CONFIDENCE, is_positive=is_positive)[1:]
            # A rate that the boundary holds at 0 would otherwise look precise.
            is_moved = ~np.isclose(moments_at(self.results.chart.along_boundary()), values[0], rtol=0.01, atol=0)
            values[1:, is_rate & is_moved] = np.nan
        values[:, 1::2] **= 0.5
        return dict(zip(blocks, np.split(values.T.reshape(-1, 2, 3), np.cumsum(sizes)[:-1]), strict=True))

    @cached_property
    def growth_parameters(self) -> pd.DataFrame | None:
        if not self.results.schema.declarations.growth or self.estimates.obstacle is not None:
            return None
        return analysis.growth_parameters(self.model, self.results, confidence=CONFIDENCE)

    @cached_property
    def regression_coefficients(self) -> pd.DataFrame | None:
        declared = self.results.schema.declarations
        columns = (name for name in declared.numeric if name not in declared.growth_of)
        if not any(map(self.assumptions.has_predictor, columns)) or self.estimates.obstacle is not None:
            return None
        return analysis.regression_coefficients(self.model, self.results, confidence=CONFIDENCE)

    @property
    def has_intervals(self) -> bool:
        return self.estimates.method is not None and bool(self.estimates.parameters["se"].notna().any())

    @cached_property
    def separations(self) -> dict[Hashable, Separation]:
        return {
            latent: Separation(
                analysis.classification_table(self.model, self.results, latent=latent).to_numpy(),
                analysis.relative_entropy(self.model, self.results, latent=latent),
            )
            for latent in self.latents
        }

    @cached_property
    def descriptions(self) -> pd.DataFrame:
        return describe(self.model, None)

    @property
    def has_too_many_pairs(self) -> bool:
        tree = self.results.schema.tree
        return bool(tree.card[tree.observed].sum() > _MOST_COLUMN_STATES)

    @cached_property
    def residuals(self) -> pd.DataFrame | None:
        if self.has_too_many_pairs or len(self.results.schema.columns) < 2:
            return None
        return analysis.bivariate_residuals(self.model, self.results)

    @cached_property
    def chain(self) -> tuple[Hashable, ...]:
        """The waves, if the model has transitions between them."""
        declared = self.results.schema.declarations
        return declared.waves if declared.is_chain(self.results.fit.parents) else ()

    @cached_property
    def transitions(self) -> pd.DataFrame | None:
        if not self.chain:
            return None
        return analysis.transitions(self.model, self.results if self.has_intervals else None)

    @cached_property
    def invariance(self) -> analysis.Invariance | None:
        wanted = self.request.invariance
        declared = self.results.schema.declarations
        if not wanted:
            return None
        if isinstance(wanted, analysis.Invariance):
            check_invariance(wanted, self.results)
            return wanted
        has: dict[Any, bool] = {"groups": declared.group is not None, "waves": bool(declared.waves)}
        possible = [name for name in has if has[name]]
        if not possible:
            raise ValueError(f"{option('invariance')} compares groups or waves, and this model has neither.")
        chosen = [name for name in possible if wanted in (True, name)]
        if len(chosen) != 1:
            raise ValueError(f"For this model, pass {' or '.join(option('invariance', name) for name in possible)}.")
        model = cast(LatentTreeModel, self.model)
        return analysis.invariance(model, self.results, over=chosen[0], seed=self.request.seed)

    @property
    def has_scaled_tests(self) -> bool:
        """Whether likelihood ratios are scaled for the weights or the design."""
        return self.results.rows.has_design or self.results.rows.is_sampling

    @property
    def invariance_across(self) -> str:
        """What the test compared, in words. Only groups can be pooled."""
        is_of_groups = self.invariance is not None and "pooled" in self.invariance.models
        return f"the groups of {self.results.schema.declarations.group}" if is_of_groups else "the waves"

    @cached_property
    def latent(self) -> Hashable:
        """The latent that covariates and outcomes are related to."""
        if self.request.latent is not None:
            return self.request.latent
        of_rows = self.latents[self.results.schema.declarations.nested_in is not None :]
        if len(of_rows) > 1:
            raise ValueError(f"Say which latent is meant with {option('latent')}. The model has {listing(of_rows)}.")
        return of_rows[0] if of_rows else None

    @cached_property
    def own_effects(self) -> dict[Hashable, analysis.CovariateEffects]:
        """The effects of the model's own covariates, on the odds of a node's states. Tied nodes have them once."""
        schema = self.results.schema
        regressed = set(self.assumptions.regressed) - {*schema.declarations.numeric, *schema.declarations.growth_of}
        nodes = [node for node in schema.designs if node in regressed and node == schema.declarations.tie_of(node)[0]]
        chosen: dict[Hashable, Any] = {node: {"latent" if node in schema.latents else "column": node} for node in nodes}
        return {node: analysis.covariate_effects(self.model, self.results, **which) for node, which in chosen.items()}

    @cached_property
    def later_effects(self) -> analysis.CovariateEffects | None:
        """The effects of the covariates of a second step."""
        covariates = self.request.covariates
        if covariates is None:
            return None
        return analysis.covariate_effects(self.model, self.results, covariates=covariates, latent=self.latent)

    @cached_property
    def outcomes(self) -> analysis.DistalOutcomes | None:
        request = self.request
        if request.outcomes is None:
            return None
        return analysis.distal_outcomes(
            self.model, self.results, outcomes=request.outcomes, covariates=request.adjust_for, latent=self.latent
        )

    @cached_property
    def varied(self) -> list[Hashable]:
        """The latents whose number of classes is compared, or none if that is not plain."""
        given = self.request.cardinalities
        table = given.table if isinstance(given, CardinalityFits | StructureFits) else given
        named = table.attrs.get(VARIED, []) if isinstance(table, pd.DataFrame) else []
        if named and set(named) <= set(self.latents):
            return list(named)
        try:
            return find_varied(self.model, self.request.latent)
        except ValueError:
            return []

    @property
    def of_varied(self) -> str:
        """The words that name the `varied` latents, which are none if the rows have no others."""
        of_rows = self.latents[self.results.schema.declarations.nested_in is not None :]
        is_plain = not self.varied or set(self.varied) == set(of_rows) or self.compares_other_models
        return "" if is_plain else f" of {in_words(self.varied)}"

    @cached_property
    def compares_other_models(self) -> bool:
        """Whether the given table of class counts is of another tree, other declarations or other rows."""
        if self.structures is not None:
            return self.own_structure is None
        table = self.class_counts
        return table is not None and is_of_other_models(table, self.results, self.statistics, self.n_classes)

    @property
    def is_applied(self) -> bool:
        """Whether the model is known to have been fitted to other rows than these."""
        checksum = None if self.record is None else self.record.checksum
        return checksum is not None and not are_same_rows(checksum, self.results.rows.checksum)

    @cached_property
    def separating_covariates(self) -> list[str]:
        """A sentence for each node whose slopes run off to infinity."""
        return list(describe_separation(self.results.fit, self.results.rows.frame))

    @cached_property
    def unreached_classes(self) -> list[str]:
        """A sentence for each class that is empty in some group or wave."""
        return list(describe_unreached_classes(self.results.fit, self.results.rows.n))

    @cached_property
    def zero_variances(self) -> list[str]:
        """A sentence for each variance of a growth curve that has ended at 0."""
        return list(describe_zero_variances(self.results.fit))

    @property
    def unlike_classes(self) -> list[str]:
        """A sentence for each latent whose classes mean something else in another group or wave."""
        return list(describe_unlike_classes(self.results.fit))

    @property
    def n_classes(self) -> int | None:
        return len(self.results.schema.states[self.varied[0]]) if self.varied else None

    @property
    def improper_counts(self) -> list[int]:
        """The numbers of classes that were tried, and have no proper maximum."""
        table = self.class_counts
        return [] if table is None else table.index.difference(proper_rows(table).index).tolist()

    @property
    def structures(self) -> pd.DataFrame | None:
        """The table of `compare_structures`, if it was given."""
        return structures.find_table(self.request.cardinalities)

    @cached_property
    def own_structure(self) -> int | None:
        """Which of the `structures` is that of the model and its rows, if any is."""
        table = self.structures
        return None if table is None else find_own_structure(table, self.results, self.statistics)

    @property
    def structure(self) -> int:
        """Which of them gives the class counts: the model's own, or else the one with the lowest BIC."""
        assert self.structures is not None
        return self.own_structure or structures.find_lowest(self.structures["bic"])[0]

    @cached_property
    def class_counts(self) -> pd.DataFrame | None:
        """The table of `compare_cardinalities`, with a `p_value` if the bootstrap test was run.

        The refits' warnings are about other models than the report's, so they are only "remarks" in its `attrs`.
        """
        given = self.request.cardinalities
        seed = self.request.seed
        if isinstance(given, str) and given == "auto":
            is_free = not any(each.suits_one_shape for each in self.results.fit.provenances.values())
            given = range(1, self.n_classes + 2) if self.n_classes and is_free and not self.is_learned else None
        if isinstance(given, StructureFits | pd.DataFrame) and self.structures is not None:
            given = structures.select(given, self.structure)
        assert not isinstance(given, StructureFits)
        if given is None or isinstance(given, pd.DataFrame):
            return given
        if isinstance(given, CardinalityFits):
            check_class_counts(given, self.results)
        else:
            latent = self.varied[0] if self.varied else self.latent
            with warnings.catch_warnings(record=True, action="always") as caught:
                warnings.simplefilter("ignore", LeftOutWarning)
                warnings.filterwarnings("ignore", LOST_MEANINGS)  # The table shows no classes.
                given = analysis.fit_cardinalities(
                    self.model, self.results, cardinalities=given, latent=latent, seed=seed
                )
            given.table.attrs["remarks"] = [str(each.message) for each in caught]
        table, models = given
        if self.results.rows.has_design or not self.request.n_replicates:
            return table
        p_values = {
            more: analysis.bootstrap_lr_test(
                models[fewer], models[more], self.results, n_replicates=self.request.n_replicates, seed=seed
            ).p_value
            for fewer, more in pairwise(table.index)
            if fewer in models and more in models and table["n_parameters"][fewer] < table["n_parameters"][more]
        }
        return table.assign(p_value=pd.Series(p_values, dtype=np.float64))
