"""Whether the classes answer alike in all groups, or in all waves."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal, NamedTuple
from warnings import catch_warnings

import numpy as np
import pandas as pd

from ..core.declarations import Declarations, join_sets
from ..core.fit import Fit
from ..core.questions import match_by_name, pair_by_name
from ..core.schema import Schema
from ..data.columns import plain_index
from ..data.design import SurveyDesign
from ..data.sample import as_sample
from ..data.weights import Weights, WeightType
from ..estimators.global_search import GlobalSearchEM
from ..estimators.tree_em import TreeEM
from ..model.latent_tree import LatentTreeModel
from ..support.alerts import LeftOutWarning, SpecificationWarning, record_own_warnings, warn
from ..support.arguments import Seed
from ..support.options import option
from ..support.progress import start_workers
from ..support.wording import listing
from ..support.workers import Workers
from .constraints import compare_nested
from .results import AnalysisData, Results, lending, read_results, sample_as_fitted

Keywords = dict[str, Any]
Item = tuple[Hashable, ...]  # the columns that vary together


@dataclass(frozen=True, eq=False)
class Invariance:
    """The result of `invariance`.

    Attributes
    ----------
    fits
        A row for each model: "pooled" (groups only), "invariant", "partial" if yours frees some items, and "free". It
        has the criteria of `fit_statistics`, and the `statistic`, `df` and `p_value` of its test against the row above.
    items
        For each item that your model holds equal, the test of freeing it alone, with the strongest evidence first.
        `p_adjusted` is Holm's, for having tried them all, and `bic_change` is negative if freeing it pays. If your
        model holds none equal, they are freed from the invariant one.
    models
        The fitted models, by the names in `fits`.
    design
        The survey design that the tests allow for, or None.
    """

    fits: pd.DataFrame
    items: pd.DataFrame
    models: dict[str, LatentTreeModel] = field(repr=False)
    design: SurveyDesign | None = field(default=None, repr=False)

    def __str__(self) -> str:
        fits = self.fits[["log_likelihood", "n_parameters", "bic", "statistic", "df", "p_value"]]
        items = self.items.rename(lambda item: ", ".join(map(str, item)) if isinstance(item, tuple) else item)
        p_value = dict.fromkeys(["p_value", "p_adjusted"], lambda p: "<0.001" if p < 0.001 else f"{p:.3f}")
        return "\n\n".join(table.to_string(float_format="{:.3f}".format, formatters=p_value) for table in (fits, items))


def invariance(
    model: LatentTreeModel,
    data: AnalysisData,
    sample_weight: Weights = None,
    *,
    weight_type: WeightType = None,
    over: Literal["groups", "waves"] | None = None,
    seed: Seed = 0,
    n_jobs: int | None = -1,
    show_progress: bool = True,
) -> Invariance:
    """Test measurement invariance, and find the item that most wants to vary.

    Every model is fitted by the global search, to the same rows, and keeps all else that `model` declares.

    Parameters
    ----------
    model
        A fitted model with a `group`, or a latent transition model.
    data, sample_weight, weight_type
        Those of the fit, as for `fit_statistics`. Under sampling weights or a design, the tests are scaled.
    over
        Which of the two to test, if the model has both.
    seed
        That of the fits.
    n_jobs, show_progress
        The number of threads, or -1 for one per core, and whether to show a progress bar.

    Returns
    -------
    Invariance
        The table of `fits`, that of the `items`, and the `models`.
    """
    results = read_results(model, data, sample_weight, weight_type)
    declared = results.schema.declarations
    is_over_groups = _read_over(over, declared) == "groups"
    if results.specification.has_prior or results.specification.fixed_nodes.any():
        raise ValueError("invariance takes no model with a prior or fixed tables. Fit and compare the models yourself.")
    _ = results.rows.units  # Raises if the design was forgotten, or has no variance.
    sample = as_sample(sample_as_fitted(results), None, results.rows.weight_type)
    sample = sample.subset(results.schema.reader.find_complete(sample.frame))
    items, freed, freeing = (_over_groups if is_over_groups else _over_waves)(results.fit)

    plans: dict[str, Keywords] = {"pooled": {"group": None, "varying": None}} if is_over_groups else {}
    plans["invariant"] = freeing([])
    if is_partial := 0 < len(freed) < len(items):
        plans["partial"] = freeing(freed)
    plans["free"] = freeing(items)
    freed = freed if is_partial else []
    held = [item for item in items if item not in freed]

    states = _common_states(results.schema, _vary(model, plans["invariant"]).declarations)
    em = TreeEM(state_names=states, show_progress=False)

    with (
        start_workers(n_jobs, show_progress, "Invariance") as workers,
        catch_warnings(action="ignore", category=LeftOutWarning),
    ):

        def fit(name: str, changes: Keywords) -> tuple[LatentTreeModel, Results]:
            workers.report()
            with record_own_warnings() as caught:
                variant = _vary(model, changes).fit(sample, GlobalSearchEM(em, seed=seed, n_jobs=n_jobs))
            for each in caught:
                warn(f"In the invariance test's {name}: {each.message}", each.category)
            return variant, read_results(variant, sample, None, None)

        models, fits = zip(*(fit(f"{name} model", plan) for name, plan in plans.items()), strict=True)
        table = _tabulate(fits, [None, *fits[:-1]], workers).set_axis(pd.Index(list(plans), name="model"))
        one_freed = [fit(f"model that frees {listing(item)}", freeing([*freed, item]))[1] for item in held]
        by_item = _tabulate(one_freed, [fits[-2]] * len(held), workers)
    by_item.index = plain_index(*(item[0] if len(item) == 1 else item for item in held)).rename("item")
    ranked = _rank_items(by_item, table["bic"].iloc[-2])
    return Invariance(table, ranked, dict(zip(plans, models, strict=True)), results.rows.design)


def _read_over(over: str | None, declared: Declarations) -> str:
    known = [name for name, has in (("groups", declared.group is not None), ("waves", declared.waves)) if has]
    if not known:
        raise ValueError(f"invariance needs a model with a {option('group')}, or a latent transition model.")
    if over not in known and (over is not None or len(known) > 1):
        raise ValueError(f"For this model, pass {' or '.join(option('over', name) for name in known)}.")
    return over or known[0]


class _Items(NamedTuple):
    every: list[Item]
    freed: list[Item]  # by the user's model
    freeing: Callable[[list[Item]], Keywords]  # the keywords that free just some


def _over_groups(fit: Fit) -> _Items:
    declared = fit.schema.declarations
    together = {name: each for each in declared.varying_together for name in each}
    items = list(dict.fromkeys(together.get(name, (name,)) for name in fit.schema.columns))
    freed = [item for item in items if not set(item).isdisjoint(declared.varying)]
    return _Items(items, freed, lambda some: {"varying": list(chain(*some))})


def _over_waves(fit: Fit) -> _Items:
    """A question is one column of each wave. Questions that depend on each other are freed together."""
    declared = fit.schema.declarations
    parents = fit.parents
    columns = [node for node in parents if node not in fit.schema.latents and parents[node] in declared.waves]
    waves = [[name for name in columns if parents[name] == wave] for wave in declared.waves]
    if len(waves) < 2 or not columns or len({len(wave) for wave in waves}) > 1:
        raise ValueError("invariance over waves needs the same questions in two or more waves, in the same order.")
    questions = _match_questions(waves, declared)
    items = [each for each in join_sets((*questions, *declared.sets)) if each[0] in columns]
    untied = {name for each in questions if not set(each) <= set(declared.tie_of(each[0])) for name in each}
    # Ties within a wave, and among other nodes, stay as they are.
    parts = [*waves, parents.keys() - columns]
    kept = [own for tie in declared.tied for part in parts if len(own := [node for node in tie if node in part]) > 1]
    # A question that differs by group does so in all waves, whether or not they are tied.
    varying = [*declared.varying, *(name for item in items if {*item} & {*declared.varying} for name in item)]
    varying = list(dict.fromkeys(varying))

    def freeing(some: list[Item]) -> Keywords:
        tied = kept + [list(each) for each in questions if each[0] not in chain(*some)]
        return {"tied": tied, "varying": varying}

    return _Items(items, [item for item in items if not untied.isdisjoint(item)], freeing)


def _match_questions(waves: list[list[Hashable]], declared: Declarations) -> list[Item]:
    """Match the columns that the model ties across waves, and the others by their names or else their order."""
    questions: list[Item] = [(name,) for name in waves[0]]
    for wave in waves[1:]:
        left = match_by_name(wave, waves[0])
        tied = {}
        for question in questions:
            if partners := [name for name in left if not set(question).isdisjoint(declared.tie_of(name))]:
                tied[question] = partners[0]
                left.remove(partners[0])
        named = pair_by_name(wave, waves[0])
        if named and (unnamed := [name for name in left if name not in named.values()]):
            warn(
                f"The names of {listing(unnamed)} are like none in the first wave, so each is tested against the "
                "column at its place. Leave out any that ask another question.",
                SpecificationWarning,
            )
        questions = [(*question, tied[question] if question in tied else left.pop(0)) for question in questions]
    for tie in declared.tied:
        spanned = [question for question in questions if not set(question).isdisjoint(tie)]
        if len(spanned) > 1 and all(len(set(wave).intersection(tie)) < 2 for wave in waves):
            raise ValueError(f"The model ties {listing(tie)}, which are at other places in their waves. Reorder them.")
    return questions


def _vary(model: LatentTreeModel, changes: Keywords) -> LatentTreeModel:
    """Return the model with other keywords. Its ties are taken off first, since replacing them would be warned of."""
    untied = LatentTreeModel(model, tied=None) if "tied" in changes else model
    return LatentTreeModel(untied, **changes)


def _common_states(schema: Schema, invariant: Declarations) -> dict[Hashable, list[Any]]:
    """For all fits: each column gets the states of all those that it may be tied to."""
    states = {}
    for name in (name for name in schema.columns if name not in invariant.numeric):
        lists = [list(schema.states[each]) for each in invariant.tie_of(name)]
        states[name] = max(lists, key=len)
        if not set(chain(*lists)) <= set(states[name]):
            raise ValueError(
                f"None of {listing(invariant.tie_of(name))} has all their answers. Pass the model with tied items."
            )
    return states


def _tabulate(fits: Sequence[Results], nulls: Sequence[Results | None], workers: Workers) -> pd.DataFrame:
    rows = []
    for fit, null in zip(fits, nulls, strict=True):
        is_larger = null is not None and null.specification.n_parameters < fit.specification.n_parameters
        test = {}
        if null is not None and is_larger:
            with lending(workers, null, fit):
                test = vars(compare_nested(null, fit))
        rows.append(fit.criteria | {name: test.get(name, np.nan) for name in ("statistic", "df", "p_value")})
    return pd.DataFrame(rows)


def _rank_items(by_item: pd.DataFrame, bic: float) -> pd.DataFrame:
    ranked = by_item.sort_values(["p_value", "statistic"], ascending=[True, False])
    adjusted = (ranked["p_value"] * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1)
    return ranked[["statistic", "df", "p_value"]].assign(p_adjusted=adjusted, bic_change=ranked["bic"] - bic)
