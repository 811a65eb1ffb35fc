"""The tables that relate the classes to covariates and to outcomes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator

import numpy as np
import pandas as pd

from pgm_hlc.analysis import CovariateEffects
from pgm_hlc.support.arrays import Ints
from pgm_hlc.support.wording import in_words

from .analyses import Analyses
from .layout import ReportColumn, Table, by_class, columns_of_tests, decimals_for, estimates, labels, p_values
from .methods import name_terms


def _regressions(analyses: Analyses) -> list[tuple[str, Hashable, CovariateEffects]]:
    """The method, the node that is predicted, and the result."""
    later = [] if analyses.later_effects is None else [("Two-step", analyses.latent, analyses.later_effects)]
    return [*(("One-step", node, effects) for node, effects in analyses.own_effects.items()), *later]


def _stacked(
    analyses: Analyses, part: Callable[[CovariateEffects], pd.DataFrame]
) -> tuple[pd.DataFrame, list[ReportColumn]]:
    """A part of every regression, and the columns that tell them apart."""
    parts = []
    for method, node, effects in _regressions(analyses):
        sharers = analyses.results.schema.declarations.tie_of(node) if method == "One-step" else [node]
        own = part(effects).reset_index().astype(object)
        parts.append(own.assign(method=method, node=str(node), nodes=in_words(sharers), versus=str(effects.reference)))
    found = pd.concat(parts, ignore_index=True)
    columns = [labels("Method", found["method"])] * (found["method"].nunique() > 1)
    has_one_target = len(analyses.latents) == 1 and set(found["node"]) == {str(analyses.latents[0])}
    return found, columns + [labels("Predicting", found["nodes"])] * (not has_one_target)


def odds_ratios_table(analyses: Analyses) -> Table | None:
    if not _regressions(analyses):
        return None
    found, columns = _stacked(analyses, lambda effects: effects.odds_ratios)
    is_fixed = analyses.results.specification.fixed_nodes
    fixed = [node for node in analyses.own_effects if is_fixed[analyses.results.schema.number[node]]]
    was_given = found["node"].isin(map(str, fixed)) & (found["method"] == "One-step")
    is_undetermined = found["lower"].isna() & ~was_given
    found = found.assign(estimate=found["odds_ratio"].mask(is_undetermined))
    # Near 1, as for a covariate in small units, an interval is as wide as its logarithm.
    widths = (found["upper"] - found["lower"]).where(found["upper"] > 0.5).groupby(found["term"]).transform("min")
    columns += [
        labels("Class", found["class"]),
        labels("Versus", found["versus"]),
        labels("Term", found["term"]),
        estimates("Odds ratio", found, decimals_for(widths, least=2)),
        p_values("p", found["p_value"]),
    ]
    note = "Odds ratios from a multinomial logit, for one unit of each term, with 95% intervals."
    note = " ".join([note, *about_references(found["term"])])
    if is_undetermined.any():
        note += " An empty cell is infinite, or the data does not determine it or the model as a whole."
    if len(fixed) < len(analyses.own_effects):
        note += " One-step effects were fitted with the classes."
    if any(analyses.results.fit.parents[node] is not None for node in analyses.own_effects if node in analyses.latents):
        note += " Those on a latent hold the class of its parent, such as the wave before."
    note += _about_direct_effects(analyses)
    if fixed:
        note += f" The effects on {in_words(fixed)} were fixed, and have no intervals."
    later = analyses.later_effects
    if later is not None:
        note += f" Two-step effects hold the classes as fitted, with n = {later.n:,.0f}."
    return Table(note, columns)


def about_references(terms: Iterable[object]) -> Iterator[str]:
    """Yield a sentence if any of the terms is a category."""
    if any("[" in str(term) for term in terms):
        yield "A label in brackets is compared with its covariate's reference, the label that has no row."


def _about_direct_effects(analyses: Analyses) -> str:
    items = [node for node in analyses.own_effects if node not in analyses.latents]
    if not items:
        return ""
    return f" The rows of {in_words(items)} are direct effects within a class: answers take the place of classes."


def covariate_tests_table(analyses: Analyses) -> Table | None:
    if not _regressions(analyses):
        return None
    found, columns = _stacked(analyses, lambda effects: effects.tests)
    return Table(
        f"Wald tests that a covariate has no effect on any class.{_about_direct_effects(analyses)}{_f_test(analyses)}",
        [*columns, labels("Covariate", found["covariate"]), *columns_of_tests(found)],
    )


def outcomes_table(analyses: Analyses) -> Table | None:
    if analyses.outcomes is None:
        return None
    found = analyses.outcomes.estimates
    keys, classes = by_class(found.assign(decimals=_decimals_of_outcomes(found, found)), ["outcome", "category"])
    tests = analyses.outcomes.tests.loc[keys["outcome"].tolist()].reset_index(drop=True)
    tests.loc[keys["outcome"].duplicated()] = np.nan
    of_latent = f" of {analyses.latent}" * (len(analyses.latents) > 1)
    columns = [labels("Outcome", keys["outcome"]), _categories(keys), *classes, *columns_of_tests(tests)]
    note = (
        f"The mean or the shares of each outcome in each class{of_latent}, corrected for misclassification"
        f"{_adjustment(analyses)}, with 95% intervals. The Wald test is that all classes are alike.{_f_test(analyses)}"
    )
    return Table(note, columns)


def outcome_contrasts_table(analyses: Analyses) -> Table | None:
    if analyses.outcomes is None:
        return None
    found = analyses.outcomes.contrasts
    columns = [
        labels("Outcome", found["outcome"]),
        _categories(found),
        labels("Class", found["class"]),
        labels("Versus", found["versus"]),
        estimates("Difference", found, _decimals_of_outcomes(analyses.outcomes.estimates, found)),
        p_values("p", found["p_value"]),
    ]
    note = f"Differences between classes{_adjustment(analyses)}, with 95% intervals. Each p is for one pair alone."
    shares = analyses.outcomes.estimates.dropna(subset="category")["estimate"]
    if shares.isin([0, 1]).any():
        note += (
            " The correction can take a share past 0 or 1, where the table of outcomes shows 0 or 1. These differences "
            "are of the shares before that, so they may not match that table, and may pass 1."
        )
    return Table(note, columns)


def _f_test(analyses: Analyses) -> str:
    """Without this, a reader who looks the statistic up as chi-squared would take its p for a mistake."""
    has_few_units = analyses.results.rows.has_design or analyses.results.schema.declarations.nested_in is not None
    return " Each p is that of the adjusted F test, which allows for the design's degrees of freedom." * has_few_units


def _adjustment(analyses: Analyses) -> str:
    return "" if analyses.request.adjust_for is None else f", adjusted for {name_terms(analyses.request.adjust_for)}"


def _categories(found: pd.DataFrame) -> ReportColumn:
    return labels("Value", ("Mean" if category is None else category for category in found["category"]))


def _decimals_of_outcomes(means: pd.DataFrame, rows: pd.DataFrame) -> Ints:
    """For each of `rows`. An outcome's narrowest interval decides for its means and their differences."""
    widths = (means["upper"] - means["lower"]).groupby(means["outcome"].map(str)).min()
    return np.where(rows["category"].isna(), decimals_for(widths[rows["outcome"].map(str)]), 3)
