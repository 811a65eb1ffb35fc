"""The tables that a paper prints, from a report's analyses."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pgm_hlc.analysis.residuals import LARGE_RESIDUAL
from pgm_hlc.core.entries import wording_of
from pgm_hlc.support.wording import in_words

from .analyses import Analyses
from .coefficient_tables import growth_table, regression_table
from .given import proper_rows
from .layout import (
    ESTIMATE_AND_BOUNDS,
    ReportColumn,
    Table,
    by_class,
    columns_of_tests,
    decimals_for,
    estimates,
    labels,
    numbers,
    p_values,
)
from .regression_tables import covariate_tests_table, odds_ratios_table, outcome_contrasts_table, outcomes_table

_CRITERIA = {name: name.upper() for name in ("aic", "bic", "sabic", "caic")}
_MOST_PAIRS = 200
_MOST_DF = 1e6  # Beyond this nearly all cells are empty, and G² and χ² say nothing.
_FREED = {"pooled": "nothing", "invariant": "the class sizes", "partial": "also some items", "free": "also all items"}


def build_tables(analyses: Analyses) -> dict[str, Table]:
    """Those that apply, in the order of a paper. Their names are legal names of sheets."""
    _ = analyses.later_effects, analyses.outcomes, analyses.invariance  # A bad request is refused before the refits.
    built = {name: build(analyses) for name, build in _BUILDERS.items()}
    return {name: table for name, table in built.items() if table is not None and table.n_rows}


def _class_count_columns(table: pd.DataFrame) -> list[ReportColumn]:
    """From the result of `compare_cardinalities` or `compare_structures`."""
    fitted = proper_rows(table)
    is_proper = table.index.isin(fitted.index)
    names = [name for name in ("replicated", "identified") if name in table]
    verdicts = {name.title(): fitted[name].reindex(table.index) for name in names}
    return [
        numbers("Classes", table.index.get_level_values(-1), 0),
        numbers("Log-likelihood", table["log_likelihood"]),
        numbers("Parameters", table["n_parameters"], 0),
        *(numbers(heading, table[name], 1) for name, heading in _CRITERIA.items()),
        numbers("Entropy", table["relative_entropy"]),
        numbers("Smallest", table["smallest_class"]),
        *([p_values("Bootstrap p", table["p_value"])] if "p_value" in table else []),
        *(
            labels(heading, (None if pd.isna(each) else "yes" if each else "no" for each in values))
            for heading, values in verdicts.items()
        ),
        *_unless_empty("Remark", (None if each else "no proper maximum" for each in is_proper)),
    ]


def _fit(analyses: Analyses) -> Table:
    found = analyses.statistics.dropna()
    if found.get("df", 0) > _MOST_DF:
        found = found.drop(["g2", "chi2", "df"], errors="ignore")
    shown = {
        "n": ("N", int(not round(found["n"], 6).is_integer())),
        "n_clusters": ("Clusters", 0),
        "n_parameters": ("Parameters", 0),
        "log_likelihood": ("Log-likelihood", 2),
        **{name: (heading, 2) for name, heading in _CRITERIA.items()},
        "bic_clusters": ("BIC by clusters", 2),
        **{"g2": ("G-squared", 2), "chi2": ("Chi-squared", 2), "df": ("df", 0)},
    }
    columns = [
        numbers(heading, [found[name]], decimals) for name, (heading, decimals) in shown.items() if name in found
    ]
    note = "Lower criteria are better. SABIC is the BIC adjusted for sample size, and CAIC the consistent AIC."
    if "g2" in found:
        note += " G-squared compares the model with the saturated one."
        note += " So does Chi-squared, which is erratic if answers are missing." * ("chi2" in found)
    return Table(note, columns)


def _structures(analyses: Analyses) -> Table | None:
    table = analyses.structures
    if table is None:
        return None
    columns = [
        numbers("Structure", table.index.get_level_values("structure"), 0),
        *(labels(name.title(), table[name]) for name in ("variances", "covariances")),
        *_class_count_columns(table),
    ]
    note = "Each row is a new fit, with one of tidyLPA's models of the variances and the covariances."
    return Table(note + " None is of the reported model and its rows." * analyses.compares_other_models, columns)


def _class_counts(analyses: Analyses) -> Table | None:
    table = analyses.class_counts
    if table is None:
        return None
    varied = f", with that many classes{analyses.of_varied}" if analyses.of_varied else ""
    averaged = ", averaged over the latents or waves" * (len(analyses.varied) > 1)
    note = (
        f"Each row is a new fit{varied}. Smallest is the share of its smallest class{averaged}. Replicated says "
        "whether independent searches reached the same maximum."
    )
    if analyses.structures is not None:
        note += f" All have the covariance structure {analyses.structure}."
    if analyses.compares_other_models:
        note += f" These fits are not of the reported model or not of its rows. They have N = {table['n'].max():,.10g}."
    if analyses.improper_counts:
        note += " A row with no proper maximum has no criteria and is in no test: its searches ended in spikes."
    if "p_value" in table:
        n_replicates = analyses.request.n_replicates
        note += (
            f" The bootstrap likelihood-ratio test compares each row with the one above, in {n_replicates:,} "
            f"replicates, so p is at least {1 / (n_replicates + 1):.2g}."
        )
    elif analyses.results.rows.has_design:
        note += " The bootstrap test assumes independent rows, so it does not apply to this design."
    return Table(" ".join([note, *table.attrs.get("remarks", ())]), _class_count_columns(table))


def _class_sizes(analyses: Analyses) -> Table:
    found = analyses.separations.values()
    shares = analyses.estimates.shares
    shares = shares[shares["group"].isna()]
    counts = "sums the weights of" if analyses.results.rows.is_weighted else "counts"
    note = (
        f"{_intervals(analyses)}Assigned {counts} the rows for which the class is the most probable. At a relative "
        "entropy of 1, every row's class is certain."
    )
    declared = analyses.results.schema.declarations
    if declared.nested_in is not None:
        others = {"rows": "those of the rows", "clusters": "those in the average cluster"}
        unit = analyses.results.fit.known_unit("rows")
        note += f" {analyses.latents[0]} counts clusters, and the other shares are {others[unit]}."
    if analyses.is_applied:
        note += " The shares are those in the rows of the fit, and only Assigned and Entropy describe these rows."
    elif analyses.has_intervals and (declared.group is not None or declared.covariates):
        note += " The intervals take the rows' groups and covariates as given."
    entropies = [value for each in found for value in [each.relative_entropy, *[np.nan] * (len(each.counts) - 1)]]
    columns = [
        *_latent_column(analyses, shares["latent"]),
        labels("Class", shares["class"]),
        estimates("Share", shares),
        numbers("Assigned", [count for each in found for count in each.counts.sum(axis=0)], 0),
        numbers("Entropy", entropies),
        labels(
            "What sets it apart",
            analyses.descriptions["traits"].loc[list(zip(shares["latent"], shares["class"], strict=True))],
        ),
    ]
    return Table(note, columns)


def _sizes_by_group(analyses: Analyses) -> Table | None:
    group = analyses.results.schema.declarations.group
    if group is None:
        return None
    shares = analyses.estimates.shares.dropna(subset="group")
    keys, classes = by_class(shares, ["latent", "group"])
    columns = [*_latent_column(analyses, keys["latent"]), labels(str(group), keys["group"]), *classes]
    return Table(f"The share of each class within each group. {_intervals(analyses)}".strip(), columns)


def _profiles(analyses: Analyses) -> Table:
    model = analyses.model
    schema = analyses.results.schema
    declared = schema.declarations
    rows = [*_profiles_from_parameters(analyses), *_profiles_from_predictors(analyses)]
    rows.sort(key=lambda row: (schema.number[row[0]], schema.number[row[1]]))
    names = ["latent", "node", "group", "answer", "class", "decimals", *ESTIMATE_AND_BOUNDS]
    keys, classes = by_class(pd.DataFrame(rows, columns=names, dtype=object), names[:4])
    contents = ["the probability of each answer"] * (len(declared.numeric) < len(schema.columns))
    contents += ["the mean and SD of each number"] * bool(declared.numeric)
    note = f"In each class, {in_words(contents)}. "
    note += "".join(f"{sentence} " for sentence in _about_given_columns(analyses))
    note += _intervals(analyses) + "An estimate on its boundary, or a fixed one, has none." * analyses.has_intervals
    wordings = [None if (wording := wording_of(model, node)) == str(node) else wording for node in keys["node"]]
    columns = [
        *_latent_column(analyses, keys["latent"]),
        labels("Variable", keys["node"]),
        *_unless_empty("Wording", wordings),
        *_unless_empty(str(declared.group), keys["group"]),
        labels("Value", keys["answer"]),
        *classes,
    ]
    return Table(note.strip(), columns)


def _profiles_from_parameters(analyses: Analyses) -> Iterator[tuple[Any, ...]]:
    """Yield rows of the latent, the node, the group, the label, the class, the decimals and the three values."""
    schema = analyses.results.schema
    found = _parameters(analyses)[["node", "group", "parent_state", "state", "kind", *ESTIMATE_AND_BOUNDS]]
    for node, group, state, answer, kind, *values in found.itertuples(index=False):
        latent = analyses.results.fit.parents.get(node)
        is_transition = {node, latent} <= set(analyses.chain)
        if latent not in schema.latents or is_transition or analyses.assumptions.has_predictor(node):
            continue
        described = _describe_quantity(analyses, node, answer, kind, values)
        if kind == "mean" and (node, group) in analyses.moments:
            _, deviation = analyses.moments[node, group][list(schema.states[latent]).index(state)]
            has_interval = not np.isnan(values[1])  # A mean that is fixed or 0 has none.
            described.append(("SD", described[0][1], deviation if has_interval else [deviation[0], np.nan, np.nan]))
        yield from ((latent, node, group, text, state, decimals, *shown) for text, decimals, shown in described)


def _profiles_from_predictors(analyses: Analyses) -> Iterator[tuple[Any, ...]]:
    """Yield the same for the numbers that follow a curve or a regression, whose parameters have their own tables."""
    schema = analyses.results.schema
    for (node, group), of_classes in analyses.moments.items():
        latent = schema.parents[node]
        if latent in schema.latents and analyses.assumptions.has_predictor(node):
            texts = ("Adjusted mean", "SD given covariates") if node in schema.designs else ("Mean", "SD")
            decimals = _decimals_of(analyses, node)
            for state, moments in zip(schema.states[latent], of_classes, strict=True):
                for text, values in zip(texts, moments, strict=True):
                    yield latent, node, group, text, state, decimals, *values


def _about_given_columns(analyses: Analyses) -> Iterator[str]:
    """Yield what a reader of the profiles must know of covariates and times."""
    declared = analyses.results.schema.declarations
    parents = analyses.results.fit.parents
    regressed = [node for node in analyses.assumptions.regressed if parents[node] is not None]
    shown = [node for node in regressed if node not in analyses.chain[1:]]
    if any(node not in declared.numeric for node in shown):
        yield "Probabilities that depend on covariates are those at the covariates' means, without any wild values."
    if any(node in declared.numeric for node in shown):
        yield "An adjusted mean and its SD are those of rows at the covariates' means, without any wild values."
    if declared.time_columns:
        yield "Where times differ by row, a wave is taken at its mean time."
    if shown or declared.time_columns:
        yield "The figures average them over the rows instead."
    if declared.growth:
        effects = ", and its SD includes the random effects" * any(each.random_effects for each in declared.growth)
        yield f"A wave's values are those that its growth curve gives{effects}."


def _describe_quantity(
    analyses: Analyses, node: Hashable, answer: object, kind: str, values: list[float]
) -> list[tuple[str, int, Any]]:
    """Return the rows of a profile that a parameter gives: their label, decimals and values."""
    if kind == "probability":
        return [(str(answer), 3, values)]
    if not analyses.assumptions.family_of(node).is_numeric:  # Its effects and slopes have tables of their own.
        return []
    if kind == "covariance":
        spread = _deviation_of(analyses, node) * _deviation_of(analyses, answer)
        return [(f"Covariance with {answer}", int(decimals_for(spread / 50)), values)]
    decimals = _decimals_of(analyses, node)
    if kind == "variance":
        return [("SD", decimals, np.sqrt(np.abs(values)))]
    return [(kind.capitalize(), decimals if kind == "mean" else 3, values)]


def _decimals_of(analyses: Analyses, column: Hashable) -> int:
    return int(decimals_for(_deviation_of(analyses, column) / 5))


def _deviation_of(analyses: Analyses, column: Hashable) -> float:
    """Return the standard deviation of a numeric column among all rows."""
    return analyses.assumptions.scale_of(column).deviation


def _parameters(analyses: Analyses) -> pd.DataFrame:
    """Return the estimates, with the labels that only some models need."""
    found = analyses.estimates.parameters
    defaults = {"group": None, "kind": "probability", "lower": np.nan, "upper": np.nan, "boundary": False}
    return found.assign(**{name: value for name, value in defaults.items() if name not in found})


def _class_effects(analyses: Analyses) -> Table | None:
    found = _parameters(analyses).query("kind == 'effect'")
    if found.empty:
        return None
    schema = analyses.results.schema
    parents = [analyses.results.fit.parents[node] for node in found["node"]]
    columns = [
        *_latent_column(analyses, parents),
        labels("Variable", found["node"]),
        *_unless_empty(str(schema.declarations.group), found["group"]),
        labels("Value", map(partial(_name_contrast, analyses), found["node"], found["state"])),
        labels("Class", found["parent_state"]),
        labels("Versus", (schema.states[parent][0] for parent in parents)),
        _log_odds_ratios(found),
    ]
    note = "The log odds ratio between two classes, of one step up an ordinal scale or of an answer against the first."
    if any(each.columns[0] not in analyses.assumptions.normal for each in analyses.assumptions.dependences):
        note += " For a dependent item, the answers to the items that it depends on are held fixed."
    if found["node"].isin(list(schema.declarations.direct_effects_by_class)).any():
        note += " For an item whose direct effects differ by class, it is the ratio where all its covariates are 0."
    return Table(f"{note} {_about_log_odds(analyses, found)}".strip(), columns)


def _associations(analyses: Analyses) -> Table | None:
    found = _parameters(analyses).query("kind == 'association'")
    if found.empty:
        return None
    columns = _unless_empty(str(analyses.results.schema.declarations.group), found["group"])
    for place, heading in enumerate(("First", "Second")):
        nodes = [pair[place] for pair in found["node"]]
        answers = [pair[place] for pair in found["state"]]
        contrasts = map(partial(_name_contrast, analyses), nodes, answers)
        columns += [labels(heading, nodes), labels(f"{heading} value", contrasts)]
    note = "The log odds ratio between two dependent items within a class, which is the same in all classes."
    return Table(f"{note} {_about_log_odds(analyses, found)}".strip(), [*columns, _log_odds_ratios(found)])


def _name_contrast(analyses: Analyses, column: Hashable, answer: object) -> str:
    return "One step up" if answer is None else f"{answer} versus {analyses.results.schema.states[column][0]}"


def _log_odds_ratios(found: pd.DataFrame) -> ReportColumn:
    """Return the estimates without those on the boundary, whose values say only where EM stopped."""
    return estimates("Log odds ratio", found.assign(estimate=found["estimate"].mask(found["boundary"])))


def _about_log_odds(analyses: Analyses, found: pd.DataFrame) -> str:
    infinite = "An empty cell is infinite or undetermined, because a probability is 0." * bool(found["boundary"].any())
    return _intervals(analyses) + infinite


def _average_posteriors(analyses: Analyses) -> Table:
    rows = [
        (latent, assigned, state, count / counts.sum() if counts.any() else np.nan)
        for latent, separation in analyses.separations.items()
        for states in [analyses.results.schema.states[latent]]
        for assigned, counts in zip(states, separation.counts.T, strict=True)
        for state, count in zip(states, counts, strict=True)
    ]
    found = pd.DataFrame(rows, columns=["latent", "assigned", "class", "estimate"], dtype=object)
    keys, classes = by_class(found, ["latent", "assigned"])
    columns = [*_latent_column(analyses, keys["latent"]), labels("Assigned to", keys["assigned"]), *classes]
    note = "The average posterior probability of each class, among the rows assigned to each class."
    if analyses.results.schema.declarations.nested_in is not None:
        note += f" {analyses.latents[0]} counts clusters."
    return Table(note, columns)


def _transitions(analyses: Analyses) -> Table | None:
    found = analyses.transitions
    if found is None:
        return None
    declared = analyses.results.schema.declarations
    names = ["group"] * ("group" in found) + ["from_wave", "to_wave", "from_class"]
    keys, classes = by_class(found.rename(columns={"to_class": "class"}), names)
    headings = {"group": str(declared.group), "from_wave": "From", "to_wave": "To", "from_class": "Earlier class"}
    note = "The probability of each class in a wave, given the class in the wave before"
    note += ", averaged over the rows' covariates" * bool(declared.covariates)
    return Table(f"{note}. {_intervals(analyses)}".strip(), [*(labels(headings[n], keys[n]) for n in names), *classes])


def _invariance(analyses: Analyses) -> Table | None:
    if analyses.invariance is None:
        return None
    fits = analyses.invariance.fits
    columns = [
        labels("Model", fits.index.str.title()),
        numbers("Log-likelihood", fits["log_likelihood"]),
        numbers("Parameters", fits["n_parameters"], 0),
        numbers("BIC", fits["bic"], 1),
        *columns_of_tests(fits, "Likelihood ratio"),
    ]
    meanings = "; ".join(f"{name}, {_FREED[name]}" for name in fits.index)
    if "pooled" in fits.index and len(analyses.latents) > 1:
        links = "transitions" if analyses.chain else "links between latents"
        meanings = meanings.replace("class sizes", f"class sizes and {links}")
    note = f"Each model is tested against the one above. What differs across {analyses.invariance_across}: {meanings}."
    return Table(note + _about_scaling(analyses), columns)


def _about_scaling(analyses: Analyses) -> str:
    return " The likelihood ratios are scaled for the weights or the design." * analyses.has_scaled_tests


def _invariance_by_item(analyses: Analyses) -> Table | None:
    if analyses.invariance is None:
        return None
    items = analyses.invariance.items
    columns = analyses.results.schema.columns
    return Table(
        "Each row frees one item alone. Holm's p allows for trying them all. Freeing pays where BIC falls."
        + _about_scaling(analyses),
        [
            labels("Item", (item if item in columns else in_words(item) for item in items.index)),
            *columns_of_tests(items, "Likelihood ratio"),
            p_values("Holm's p", items["p_adjusted"]),
            numbers("Change in BIC", items["bic_change"], 1),
        ],
    )


def _residuals(analyses: Analyses) -> Table | None:
    if analyses.residuals is None:
        return None
    pairs = analyses.residuals.head(_MOST_PAIRS)
    note = (
        f"A bivariate residual is chi-squared / df for a pair's table against the model's. Above "
        f"{LARGE_RESIDUAL} it is customarily called large, and marks an association that the model does not explain."
    )
    if len(pairs) < len(analyses.residuals):
        note += f" These are the largest {len(pairs)} of {len(analyses.residuals):,}."
    columns = [
        *(labels(name.title(), pairs[name]) for name in ("first", "second")),
        numbers("Residual", pairs["residual"], 2),
        numbers("Chi-squared", pairs["chi2"], 1),
        numbers("df", pairs["df"], 0),
    ]
    return Table(note, columns)


def _latent_column(analyses: Analyses, latents: Iterable[Hashable]) -> list[ReportColumn]:
    return [labels("Latent", latents)] if len(analyses.latents) > 1 else []


def _unless_empty(heading: str, values: Iterable[object]) -> list[ReportColumn]:
    column = labels(heading, values)
    return [column] if column.values.any() else []


def _intervals(analyses: Analyses) -> str:
    return "Intervals are at 95%. " * analyses.has_intervals


_BUILDERS: Mapping[str, Callable[[Analyses], Table | None]] = {
    "Fit": _fit,
    "Covariance structures": _structures,
    "Number of classes": _class_counts,
    "Class sizes": _class_sizes,
    "Sizes by group": _sizes_by_group,
    "Profiles": _profiles,
    "Growth parameters": growth_table,
    "Regressions": regression_table,
    "Class effects": _class_effects,
    "Associations": _associations,
    "Average posteriors": _average_posteriors,
    "Transitions": _transitions,
    "Invariance": _invariance,
    "Invariance by item": _invariance_by_item,
    "Residuals": _residuals,
    "Odds ratios": odds_ratios_table,
    "Covariate tests": covariate_tests_table,
    "Outcomes": outcomes_table,
    "Outcome contrasts": outcome_contrasts_table,
}
