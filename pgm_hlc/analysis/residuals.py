"""Dependence between pairs of columns that the model leaves unexplained."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from pgmpy.base import DAG
from scipy.special import chdtrc, fdtrc, pdtrc

from ..core.declarations import read_declarations
from ..core.provenance import read_record
from ..data.columns import plain_index
from ..data.weights import Weights, WeightType
from ..inference.likelihood import Likelihood
from ..optimize.climb import climb
from ..optimize.update import make_rule
from ..support.arguments import Seed, read_count, read_seed
from ..support.arrays import MISSING, Bools, Floats, Ints
from ..support.options import option
from ..support.progress import start_workers
from ..support.workers import Workers
from .pair_tables import Cells, PairTables, design_effects
from .replicates import simulate_like, spread
from .results import AnalysisData, Results, read_results, remember

# The customary limit: the 95th percentile of χ² with one degree of freedom.
LARGE_RESIDUAL = 3.84

_LEVEL = 0.05
_PAIRS_NAMED = 3
_FEWEST_DESIGN_DF = 10  # With fewer, `rough_p` has too little power for its silence to vouch for a model.
_REPLICATES_AT_ONCE = 64  # bounds memory, since each gives an answer for every pair
# Residuals that differ by less than this are equal but for the precision of EM.
_TIE = 1e-6


def bivariate_residuals(
    model: DAG,
    data: AnalysisData,
    sample_weight: Weights = None,
    *,
    weight_type: WeightType = None,
    n_replicates: int = 0,
    seed: Seed = 0,
    n_jobs: int | None = -1,
    show_progress: bool = True,
) -> pd.DataFrame:
    """How much dependence the model leaves unexplained in each pair of columns.

    By custom a residual above 3.84 is large, and `residual_advice` says what to do about it. A measurement or a count
    is cut at its quartiles.

    Parameters
    ----------
    model
        A fitted tree-shaped network.
    data, sample_weight, weight_type
        A DataFrame or a `Sample`, its weights, and their type, as for `fit_statistics`.
    n_replicates, seed
        For a `p_value`: how many data sets to simulate from the model, with the gaps of `data`, and their seed.
        They are refused under a survey design.
    n_jobs, show_progress
        The number of threads, or -1 for one per core, and whether to show a progress bar.

    Returns
    -------
    DataFrame
        A row for each pair, `first` and `second`, with the worst on top. `chi2` is Pearson's statistic for the pair's
        table against the model's, over the `n` rows that answer both. `residual` is `chi2 / df`, where `df` is (states
        − 1) × (states − 1), and is NaN if there is nothing to compare. Residuals follow no χ² distribution: `rough_p`
        is a cautious approximation, which allows for rare answers, gaps, sampling weights and clusters.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("values")
    >>> model = HLCModel.latent_class(list("ABCD"), 2).fit(data)
    >>> print(residual_advice(bivariate_residuals(model, data)))
    No pair of columns has a residual above 3.84, so none calls for another latent.
    """
    n_replicates = read_count("n_replicates", n_replicates, least=0)
    rng = read_seed(seed)
    results = read_results(model, data, sample_weight, weight_type)
    if n_replicates:
        results.rows.require_independent(option("n_replicates"), "Use rough_p, which allows for the design.")
    cells, pairs = remember(results, _tabulate_pairs)
    if n_replicates:
        with start_workers(n_jobs, show_progress, "Bivariate residuals") as workers:
            replicate = partial(_is_as_large, cells, results, pairs["chi2"].to_numpy())
            n_as_large = sum(spread(replicate, rng.spawn(n_replicates), workers, _REPLICATES_AT_ONCE))
        pairs = pairs.assign(p_value=np.where(pairs["residual"].isna(), np.nan, (n_as_large + 1) / (n_replicates + 1)))
    return pairs.sort_values("residual", ascending=False, kind="stable", ignore_index=True)


def _tabulate_pairs(results: Results) -> tuple[Cells, pd.DataFrame]:
    """Return the cells of the pairs' tables, and the residuals in their order."""
    cells = Cells(results)
    first, second = cells.pairs
    chi2, g2, n = _misfit(cells, results)
    df = (cells.cards[first] - 1) * (cells.cards[second] - 1)
    residual = np.divide(chi2, df, out=np.full_like(chi2, np.nan), where=(df > 0) & (n > 0))
    names = plain_index(*results.schema.columns)
    pairs = pd.DataFrame(
        {"first": names[first], "second": names[second], "residual": residual, "chi2": chi2, "df": df, "n": n}
    )
    pairs["rough_p"] = np.where(np.isnan(residual), np.nan, _rough_p(cells, results, np.minimum(chi2, g2), df, n))
    pairs.attrs["has_design"] = results.rows.has_design
    pairs.attrs["has_few_clusters"] = bool(results.rows.design_df < _FEWEST_DESIGN_DF)
    return cells, pairs


def residual_advice(residuals: pd.DataFrame, model: DAG | None = None) -> str:
    """Say what bivariate residuals mean, and what to do about them.

    Parameters
    ----------
    residuals
        The result of `bivariate_residuals`.
    model
        The model that they are of. With it, the advice names only the remedies that suit this model and these columns.

    Returns
    -------
    str
        A few sentences in plain words.
    """
    pairs = residuals.dropna(subset="residual")
    large = pairs[pairs["residual"] > LARGE_RESIDUAL].sort_values("rough_p", kind="stable")
    if large.empty:
        return f"No pair of columns has a residual above {LARGE_RESIDUAL}, so none calls for another latent."
    worst = list(zip(large["first"], large["second"], strict=True))[:_PAIRS_NAMED]
    names = [f"{first} and {second}" for first, second in worst]
    names += [f"and {len(large) - len(worst):,} more"] * (len(large) > len(worst))
    finding = (
        f"The residual is above {LARGE_RESIDUAL} for {len(large):,} of {len(pairs):,} pairs of columns: "
        f"{'; '.join(names)}."
    )
    if not _shows_misfit(pairs):
        can_check = "p_value" not in pairs and not residuals.attrs.get("has_design")
        check = " To check, pass n_replicates to bivariate_residuals in Python." * can_check
        if _is_undecided(residuals):
            return f"{finding} The clusters are too few to tell whether chance explains that.{check}"
        caveat = ", by a cautious test" * ("p_value" not in pairs)
        return f"{finding} Chance could explain that{caveat}.{check}"
    return (
        f"{finding} The model does not explain how these columns go together. More classes would hide that. "
        f"{' '.join(_remedies(model, worst))}"
    )


def _remedies(model: DAG | None, pairs: list[tuple[Hashable, Hashable]]) -> list[str]:
    record = None if model is None else read_record(model)
    if record is not None and record.estimator == "LatentTreeSearch":
        remedies = [f"The tree was learned, and a higher {option('effort')} may find a better one."]
    elif model is None or not read_declarations(model).keywords:
        remedies = [
            f"One remedy is another latent for what they share, which {option('LatentTreeSearch')} finds from the data."
        ]
    else:
        remedies = ["One remedy is another latent above the columns that share something."]
    curves = {} if model is None else read_declarations(model).growth_of
    if any(first in curves and curves[first] is curves.get(second) for first, second in pairs):
        more = f"a higher {option('degree')} or, if they are Gaussian, more {option('random_effects')}"
        remedies = [f"For the waves of a curve, try {more}."]
    offers = {pair: ("dependent", "joint") if model is None else _ways_to_join(model, *pair) for pair in pairs}
    if joinable := [pair for pair in pairs if offers[pair]]:
        pair = joinable[0]
        effects = {"dependent": "one association for all classes", "joint": "an association in each class"}
        ways = ", or ".join(f"in {option(way)} for {effects[way]}" for way in offers[pair])
        remedies.append(f"You can also name {pair[0]} and {pair[1]} {ways}.")
    return remedies


def _ways_to_join(model: DAG, first: Hashable, second: Hashable) -> tuple[str, ...]:
    """The keywords that could give two columns more dependence than the model does."""
    declared = read_declarations(model)
    pair = {first, second}
    if not pair <= set(model):
        raise ValueError(f"These are not the residuals of this model, which lacks {first!r} or {second!r}.")
    parents = set(model.pred[first]) & set(model.pred[second]) & set(model.latents)
    joint_family = declared.family_of(first).joined([declared.family_of(second)], [(0, 1)], is_by_class=True)
    can_be_joined = pair.isdisjoint(declared.numeric) or joint_family is not None
    if not (parents and can_be_joined and pair.isdisjoint({*declared.formulas, *declared.growth_of})) or any(
        map(model.out_degree, pair)
    ):
        return ()
    if any(pair <= set(members) for members in declared.joint):
        return ()
    if any(pair <= set(members) for members in declared.dependent) or any(pair & set(each) for each in declared.joint):
        return ("joint",)
    return ("dependent",) if any(pair & set(members) for members in declared.dependent) else ("dependent", "joint")


def may_misfit(residuals: pd.DataFrame) -> bool:
    """Return whether there are large residuals that cannot be put down to chance."""
    return _shows_misfit(residuals) or _is_undecided(residuals)


def _is_undecided(residuals: pd.DataFrame) -> bool:
    is_any_large = (residuals["residual"] > LARGE_RESIDUAL).any()
    return bool(is_any_large and "p_value" not in residuals and residuals.attrs.get("has_few_clusters"))


def _shows_misfit(residuals: pd.DataFrame) -> bool:
    """Among very many pairs some are always large, so the worst or their number must be beyond chance."""
    is_any_large = (residuals["residual"] > LARGE_RESIDUAL).any()
    tests = [residuals[name].dropna() for name in ("rough_p", "p_value") if name in residuals]
    return bool(is_any_large) and any(map(_are_beyond_chance, tests))


def _are_beyond_chance(p_values: pd.Series[float]) -> bool:
    n_low = (p_values <= _LEVEL).sum()
    if not n_low:
        return False
    by_number = pdtrc(n_low - 1, _LEVEL * len(p_values))
    by_worst = p_values.min() * len(p_values)
    return bool(min(by_number, by_worst) <= _LEVEL / 2)  # the two tests share the level


def _misfit(cells: Cells, results: Results) -> tuple[Floats, Floats, Floats]:
    """The data's χ², G² and rows. Its large matrices are freed before any replicate makes its own."""
    pairs = PairTables(cells, results.fit, results.rows.observations, results.rows.weights)
    return pairs.chi2(), pairs.g2(), pairs.n


def _rough_p(cells: Cells, results: Results, statistics: Floats, df: Ints, n: Floats) -> Floats:
    """`statistics` is the lower of χ² and G²: a cell expected to be rare inflates one if filled, the other if empty."""
    rows = results.rows
    weights = rows.weights
    n_free = cells.cards - 1
    n_answers = np.array([weights @ (column != MISSING) for column in rows.codes])
    # The fit matches a column's shares among all who answer it, from which those among a pair's rows may stray.
    # Tied columns are matched only all together, and the tables of numeric columns are raked to the pair's own shares.
    ties = (
        [results.schema.number[tied] for tied in results.schema.declarations.tie_of(name)]
        for name in results.schema.columns
    )
    n_answers = np.array([n_answers[cells.tree.column[tie]].sum() for tie in ties])
    by_margins = sum(n_free[end] * (1 - n / np.maximum(n_answers[end], np.finfo(float).tiny)) for end in cells.pairs)
    freedom = df + by_margins * ~cells.is_numeric[np.array(cells.pairs)].any(axis=0)
    kish = rows.variance_weights.sum() / weights.sum()
    if rows.units is None:
        return np.asarray(chdtrc(freedom, statistics / kish))
    # Rao and Scott's correction, as an F test because few clusters measure a design effect only roughly.
    corrected = statistics / np.maximum(design_effects(cells, results), kish)
    return np.asarray(fdtrc(freedom, freedom * rows.design_df, corrected / np.where(freedom > 0, freedom, np.nan)))


def _is_as_large(cells: Cells, results: Results, chi2: Floats, rng: np.random.Generator, workers: Workers) -> Bools:
    """For each pair, whether a replicate fits it at least as badly as the data does."""
    rows, weights = simulate_like(results, rng)
    # The tables that drew the rows lie near their maximum, so one start is enough.
    likelihood = Likelihood.of(results.specification, rows, weights, workers)
    [refit] = climb(likelihood, make_rule(likelihood), results.theta[None], workers)
    return PairTables(cells, replace(results.fit, theta=refit.theta), rows, weights).chi2() >= chi2 - _TIE
