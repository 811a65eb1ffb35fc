"""Fits of several variants of one model to one sample, as the rows of a table."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..core.fit import specify
from ..core.pgmpy_io import (
    read_cardinalities,
    read_distributions,
    read_inherited,
    read_latent_card,
    read_latent_cardinalities,
)
from ..core.provenance import read_provenances, read_record
from ..core.record import reconcile
from ..core.schema import Schema
from ..data.sample import as_lasting_sample, as_sample
from ..data.weights import Weights, WeightType
from ..estimators.collapse import NoProperMaximumError
from ..estimators.given import read_fixed, read_init_cpds, read_state_names
from ..estimators.global_search import GlobalSearchEM, UnreplicatedWarning
from ..estimators.schemas import KnownCpds, learn_schema
from ..estimators.tree_em import TreeEM, remembered_em
from ..families.gaussian import Gaussian
from ..model.latent_tree import LatentTreeModel
from ..support.alerts import LeftOutWarning, SpecificationWarning, warn
from ..support.arguments import Seed, read_seed
from ..support.wording import listing
from .classes import class_sizes, relative_entropy
from .criteria import fit_statistics
from .errors import identification
from .results import AnalysisData, Results, sample_as_fitted

Key = TypeVar("Key", bound=Hashable)
Alert = tuple[str, type[Warning]]

# Two fits of one maximum differ by less than this in log-likelihood.
_SAME_MAXIMUM = 0.01


class FitSettings(NamedTuple):
    """The arguments of `compare_cardinalities` that say how to fit."""

    sample_weight: Weights
    weight_type: WeightType
    state_names: Mapping[Hashable, Sequence[Any]] | None
    effort: float
    seed: Seed
    n_jobs: int | None
    show_progress: bool


class _Attempt(NamedTuple):
    """One search, which has `results` or else an `error`."""

    results: Results | None
    error: NoProperMaximumError | None
    n_agreeing: int
    alerts: list[Alert]


class Comparison(Generic[Key]):
    """Checks the data against the `template` with `most` classes of the `varied` latents, and then fits variants.

    Attributes
    ----------
    models
        The variants that have a proper maximum, fitted.
    best, best_key
        The results and the key of the one with the lowest BIC.
    """

    def __init__(
        self, template: DAG, data: AnalysisData, varied: list[Hashable], most: int, settings: FitSettings
    ) -> None:
        self._template = template
        self._varied = varied
        self._settings = settings
        # Under a number, each row is the fit that the same seed gives alone or in any other table.
        self._seed = settings.seed if isinstance(settings.seed, int) else read_seed(settings.seed)
        self._em = remembered_em(template, state_names=settings.state_names, show_progress=settings.show_progress)
        _check_nothing_is_tied_to_the_classes(template, varied)
        if isinstance(data, Results):
            data = sample_as_fitted(data) if data.describes(template) else data.sample
        self._sample = as_lasting_sample(data, settings.sample_weight, settings.weight_type)
        self._check_rows(most)

        self.models: dict[Key, LatentTreeModel] = {}
        self.best: Results | None = None
        self.best_key: Key | None = None
        self._rows: dict[Key, dict[str, Any]] = {}
        self._errors: list[NoProperMaximumError] = []
        self._warned_at: dict[Alert, list[Key]] = defaultdict(list)

    def check(self, count: int, keywords: Mapping[str, Any]) -> None:
        """Raise if a variant cannot be fitted to the sample, so that no other fit is made in vain."""
        _ = self._learn_schema(count, keywords).specification  # Raises if too large.

    def add(
        self,
        key: Key,
        count: int,
        keywords: Mapping[str, Any],
        nested: Sequence[Key],
        starts: Sequence[Key] = (),
    ) -> None:
        """Fit the template with `count` classes and other `keywords`.

        The earlier variants in `nested` are special cases of this one. Those in `starts` also have as many classes,
        so a search that ends below one of them gets another try from there.
        """
        attempt = self._attempt(count, keywords, self._em)
        for start in starts:
            if attempt.results is not None and self._beats(start, attempt.results):
                attempt = self._try_again(attempt, count, keywords, self.models[start])

        results = attempt.results
        alerts = attempt.alerts
        if results is None:
            assert attempt.error is not None
            self._errors.append(attempt.error)
            alerts.append((str(attempt.error), SpecificationWarning))
            self._rows[key] = self._describe_improper(count, keywords)
        else:
            with _recording() as caught:
                row = _describe(results, self._varied, self._settings.n_jobs)
            alerts += _as_alerts(caught)
            # A special case can always be matched, so a drop proves a local maximum, however many searches agree.
            record = read_record(results.model)
            is_beaten = any(self._beats(each, results) for each in nested) or bool(
                record and record.below_equal_variances
            )
            row |= {"n_agreeing": attempt.n_agreeing, "replicated": attempt.n_agreeing > 1 and not is_beaten}
            if self.best_key is None or _is_better(row, self._rows[self.best_key]):
                self.best = results
                self.best_key = key
            self._rows[key] = row
            self.models[key] = results.model
        for alert in dict.fromkeys(alerts):
            self._warned_at[alert].append(key)

    def finish(self, in_words: Callable[[list[Key]], str]) -> pd.DataFrame:
        """Give each of the fits' warnings once, with the variants that it concerns, and return the table."""
        if self.best_key is None:
            raise self._errors[0]
        for (message, category), keys in self._warned_at.items():
            warn(message if len(keys) == len(self._rows) else f"With {in_words(keys)}: {message}", category)
        table = pd.DataFrame(list(self._rows.values()), pd.Index(list(self._rows)), list(self._rows[self.best_key]))
        identified = table.pop("identified").astype("boolean")
        table = table.astype({"n_parameters": int}).assign(identified=identified)
        families = self.models[self.best_key].declarations.families.values()
        if any(isinstance(family, Gaussian) for family in families) or self._errors:
            table["proper"] = [key in self.models for key in self._rows]
        return table

    def _variant(self, count: int, keywords: Mapping[str, Any]) -> LatentTreeModel:
        template = self._template
        cards = {node: card for node, card in read_cardinalities(template).items() if node in template.latents}
        return LatentTreeModel(template, latent_card=cards | dict.fromkeys(self._varied, count), **keywords)

    def _attempt(self, count: int, keywords: Mapping[str, Any], em: TreeEM) -> _Attempt:
        search = GlobalSearchEM(em, self._settings.effort, self._seed, self._settings.n_jobs)
        with _recording() as caught:
            try:
                model = self._variant(count, keywords).fit(self._sample, search)
            except NoProperMaximumError as error:
                return _Attempt(None, error, 0, _as_alerts(caught))
            results = Results(model, self._sample)
            _ = results.log_likelihood  # Reading the rows may warn too.
        return _Attempt(results, None, search.n_agreeing_, _as_alerts(caught))

    def _try_again(self, first: _Attempt, count: int, keywords: Mapping[str, Any], start: DAG) -> _Attempt:
        """Return the higher of the `first` attempt and one from `start`, which may lead only to a spike."""
        em = copy(self._em)
        em.init_cpds = read_distributions(start)
        second = self._attempt(count, keywords, em)
        if first.results is None or second.results is None:
            return first
        return second if second.results.log_likelihood > first.results.log_likelihood + _SAME_MAXIMUM else first

    def _beats(self, key: Key, results: Results) -> bool:
        """Return whether a variant has been fitted, and is higher than `results`."""
        if key not in self.models or results.specification.has_prior:  # A prior may prefer a lower likelihood.
            return False
        return bool(self._rows[key]["log_likelihood"] > results.log_likelihood + _SAME_MAXIMUM)

    def _describe_improper(self, count: int, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Return what a row has without a fit. A fixed table has no parameters."""
        specification = specify(self._learn_schema(count, keywords), read_provenances(self._template))
        return {
            "n_parameters": specification.n_parameters,
            "n": self.rows.n,
            "n_clusters": self.rows.n_clusters,
            "n_agreeing": 0,
            "replicated": False,
        }

    def _learn_schema(self, count: int, keywords: Mapping[str, Any]) -> Schema:
        template = self._template
        em = self._em
        cards = read_latent_cardinalities(template) | read_latent_card(dict.fromkeys(self._varied, count), self._varied)
        own = {node: cpd for node, cpd in read_distributions(template).items() if node not in template.latents}
        initial = read_init_cpds(em.init_cpds, template)
        variant = LatentTreeModel(template, latent_card=cards, **keywords)
        known = KnownCpds(initial, initial, own, read_inherited(variant), read_fixed(em.fixed, template))
        with warnings.catch_warnings(action="ignore", category=SpecificationWarning):  # Each fit gives its own.
            schema = learn_schema(em.state_names, cards, variant, self._sample, known, em.m_step_estimator).schema
        return schema.with_states({latent: range(count) for latent in self._varied})  # `own` has the earlier classes.

    def _check_rows(self, most: int) -> None:
        """Check the data and the largest model before any fit, and settle the type of the sample's weights.

        From here on, the estimator keeps the order that the template gives to its columns' answers.
        """
        template = self._template
        schema = self._learn_schema(most, {})
        _ = schema.specification  # Raises if too large.
        fitted = [name for name in read_distributions(template) if name not in template.latents]
        kept = {name: list(schema.states[name]) for name in fitted if name not in schema.declarations.numeric}
        self._em.state_names = kept | read_state_names(self._em.state_names, template)
        rows = reconcile(self._sample.rows(schema.reader), read_record(template), needs_the_fit=False)
        self.rows = rows.with_known_type().announced()
        self._sample = as_sample(self._sample, None, self.rows.weight_type)


def _recording() -> warnings.catch_warnings[list[warnings.WarningMessage]]:
    return warnings.catch_warnings(record=True, action="always")


def _as_alerts(caught: list[warnings.WarningMessage]) -> list[Alert]:
    said_elsewhere = UnreplicatedWarning, LeftOutWarning  # by the table, and by the check of the rows
    return [(str(each.message), each.category) for each in caught if not issubclass(each.category, said_elsewhere)]


def _is_better(row: Mapping[str, Any], best: Mapping[str, Any]) -> bool:
    """Return whether its BIC is lower. Of variants that are one model, as some are with one class, the first wins."""
    has_same_size = row["n_parameters"] == best["n_parameters"]
    return bool(row["bic"] < best["bic"] - 2 * _SAME_MAXIMUM * has_same_size)


def _describe(results: Results, varied: list[Hashable], n_jobs: int | None) -> dict[str, Any]:
    """Return a row of the table. Over several waves, entropy and class sizes are means."""
    model = results.model
    sizes = np.mean([class_sizes(model, latent=latent)["share"] for latent in varied], axis=0)
    found = None if results.is_large else identification(model, results, n_jobs=n_jobs, show_progress=False)
    return {
        **{str(name): value for name, value in fit_statistics(model, results).items()},
        "relative_entropy": np.mean([relative_entropy(model, results, latent=latent) for latent in varied]),
        "smallest_class": sizes.min(),
        "identified": None if found is None else found.identified,
    }


def _check_nothing_is_tied_to_the_classes(model: DAG, latents: list[Hashable]) -> None:
    provenances = read_provenances(model)
    around = dict.fromkeys(node for each in latents for node in (each, *model.successors(each)) if node in provenances)
    if tied := [node for node in around if provenances[node].suits_one_shape]:
        raise ValueError(
            f"The fit gave {listing(tied)} a fixed table or a table of pseudo-counts, which suits only one number of "
            "classes. To compare free fits, pass HLCModel(model) or LatentTreeModel(model), which have no tables."
        )
