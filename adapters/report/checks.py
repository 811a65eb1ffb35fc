"""The checks behind a report's verdict. Each warning says what its reader can do next."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from pgm_hlc import convergence_report
from pgm_hlc.analysis import residual_advice
from pgm_hlc.analysis.residuals import may_misfit
from pgm_hlc.data.rows import are_same_rows
from pgm_hlc.estimators.diagnostics import BELOW_EQUAL_VARIANCES
from pgm_hlc.estimators.identifiability import can_identify
from pgm_hlc.support.options import option
from pgm_hlc.support.wording import in_words, name_counts, shorten

from .analyses import Analyses
from .given import SAME_MAXIMUM, proper_rows
from .structures import find_lowest

# Customary limits in applied work.
_CLEAR_ENTROPY = 0.6
_SMALL_SHARE = 0.05


class ReportFinding(NamedTuple):
    """One line of the verdict at the top of a report."""

    topic: str
    text: str
    is_warning: bool = False


def check(analyses: Analyses) -> Iterator[ReportFinding]:
    for judge in (
        _earlier_search,
        _search,
        _estimates,
        _convergence,
        _structures,
        _class_counts,
        _residuals,
        _separation,
        _sizes,
    ):
        yield from judge(analyses)


def _earlier_search(analyses: Analyses) -> Iterator[ReportFinding]:
    """A refit that replicates its maximum says nothing of the search that chose its tree."""
    search = analyses.tree_search
    if search is None or analyses.is_learned:
        return
    if not search.finished or (search.criterion != "holdout" and (search.n_agreeing or 1) == 1):
        fault = "did not replicate it" if search.finished else "was stopped"
        text = f"The search that chose the tree {fault}, so a better tree may exist."
        yield ReportFinding("Search", text, True)


def _search(analyses: Analyses) -> Iterator[ReportFinding]:
    record = analyses.record
    if record is None:
        return
    best, again = ("tree", "Learn it again") if analyses.is_learned else ("maximum", "Fit it again")
    if not record.finished:
        remedy = f"with a longer {option('time_limit')}" if analyses.is_learned else "with the default search"
        yield ReportFinding(
            "Search", f"The search was stopped, so this is only the best fit so far. {again} {remedy}.", True
        )
    elif (record.n_agreeing or 1) > 1:
        given = " The intervals take the tree as given, although it was learned." * analyses.has_learned_tree
        text = f"The search finished, and {record.n_agreeing} of {record.n_searches} searches reached the same {best}."
        yield ReportFinding("Search", text + given * analyses.has_intervals)
    elif record.criterion == "holdout":
        yield ReportFinding("Search", "The search finished. One that holds rows out is a single run.")
    elif record.n_searches is None and not analyses.is_learned:
        text = f"The fit is by {record.estimator}. The default search would also check for a higher maximum."
        yield ReportFinding("Search", text)
    else:
        text = f"The search finished, but its {best} was not replicated, so a better one may exist."
        yield ReportFinding("Search", f"{text} {again} with a higher {option('effort')}.", True)


def _estimates(analyses: Analyses) -> Iterator[ReportFinding]:
    found = analyses.estimates
    if analyses.record is not None and analyses.record.below_equal_variances:
        yield ReportFinding("Estimates", BELOW_EQUAL_VARIANCES, True)
    for text in (
        *analyses.separating_covariates,
        *analyses.unreached_classes,
        *analyses.unlike_classes,
        *analyses.zero_variances,
    ):
        yield ReportFinding("Estimates", text, True)
    if analyses.has_intervals:
        text = "The model is identified, so its estimates have standard errors."
        if n_boundary := int(found.parameters["boundary"].sum()):
            text += f" Those on the boundary ({n_boundary:,} of {len(found.parameters):,}) have none."
        yield ReportFinding("Estimates", text)
        return
    if unidentified := list(_unidentified(analyses)):
        text = f"Too few indicators bear on the classes of {in_words(unidentified)}, so they are not identified."
        yield ReportFinding("Estimates", f"{text} {_use_fewer(analyses)}", True)
    elif found.obstacle is not None:
        reason = found.obstacle.removesuffix(f"Use {option('method', 'bootstrap')}.").strip()
        yield ReportFinding("Estimates", f"There are no intervals. {reason} For them, model fewer columns.", True)


def _unidentified(analyses: Analyses) -> Iterator[str]:
    """Yield the latents that have more classes than their neighbours could ever tell apart."""
    schema = analyses.results.schema
    specification = analyses.results.specification
    tree = schema.tree
    assumed = analyses.assumptions
    if specification.parametric or assumed.fixed or assumed.ties or assumed.varying or specification.upper is not None:
        return  # Constraints, groups and clusters can identify more.
    for latent in tree.latents.tolist():
        card = int(tree.card[latent])
        if card > 1 and not can_identify(card, tree.card[list(tree.neighbours[latent])]):
            yield f"{shorten(schema.nodes[latent])} ({card} classes)"


def _convergence(analyses: Analyses) -> Iterator[ReportFinding]:
    found = convergence_report(analyses.model, analyses.results)
    gain = f"{found.remaining_gain:,.3f} in log-likelihood"
    refit = f"this {'tree' if len(analyses.latents) > 1 else 'model'} to the data with the default search"
    record = analyses.record
    is_own_data = record is not None and are_same_rows(record.checksum, analyses.results.rows.checksum)
    remedy = "Fit" if is_own_data else "Give the report the data and the weights of the fit, or fit"
    with_prior = " with its prior" * analyses.results.specification.has_prior
    texts = {
        "maximum": f"The fit is a local maximum of the likelihood{with_prior}.",
        "ridge": _describe_ridge(analyses, found.slowest.index[0]) if found.kind == "ridge" else "",
        "saddle": f"The fit is a saddle, and stepping off it gains {gain}. Fit {refit}.",
        "not_stationary": f"The fit is not at a maximum of this data's likelihood: further EM gains {gain}. "
        f"{remedy} {refit}.",
    }
    yield ReportFinding("Convergence", texts[found.kind], found.kind != "maximum")


def _describe_ridge(analyses: Analyses, flattest: Hashable) -> str:
    ridge = "The fit lies on a ridge: other estimates nearby fit as well."
    if analyses.unreached_classes:
        return f"{ridge} A class that some group or wave lacks does that."
    if analyses.separating_covariates:
        return f"{ridge} A separating covariate does that."
    if analyses.has_intervals:  # An estimate that the boundary only just holds is as flat as the end of a ridge.
        return (
            f"The likelihood is nearly flat in the estimates for {shorten(flattest)}, so others nearby fit about as "
            "well. If other seeds give other estimates, the model has too many classes."
        )
    return f"{ridge} {_use_fewer(analyses)}"


def _structures(analyses: Analyses) -> Iterator[ReportFinding]:
    if analyses.structures is None:
        return
    number, count = find_lowest(analyses.structures["bic"])
    text = f"Covariance structure {number} has the lowest BIC, at K = {count}."
    own = analyses.own_structure
    if own is None:
        text += " No row of that comparison is the reported model on its rows."
    elif own != number:
        text += f" This model has structure {own}, so say why you prefer that."
    yield ReportFinding("Classes", text, own != number)


def _class_counts(analyses: Analyses) -> Iterator[ReportFinding]:
    if analyses.class_counts is None:
        return
    if improper := analyses.improper_counts:
        text = f"With {name_counts(improper)} the search found no proper maximum, so there are no criteria to compare."
        is_own = analyses.n_classes in improper and not analyses.compares_other_models
        text += " This model has that many, so check that none of its classes is close to a spike." * is_own
        yield ReportFinding("Classes", text, is_own)
    table = proper_rows(analyses.class_counts)
    if table.empty:
        return
    rows = {int(count): row for count, row in zip(table.index, table.to_dict("records"), strict=True)}
    harder = option("effort")
    # A given table may be about any of the latents, so the model's own row is known by its size.
    alike = (count for count, row in rows.items() if row["n_parameters"] == analyses.statistics["n_parameters"])
    own = None if analyses.compares_other_models else next(alike, None)
    yield _choice_of_classes(analyses, {count: row["bic"] for count, row in rows.items()}, own)

    gain = rows[own]["log_likelihood"] - analyses.statistics["log_likelihood"] if own is not None else 0
    if gain > SAME_MAXIMUM and not analyses.is_applied:  # On other rows, any new fit is better.
        text = f"A new fit with {own} classes is better by {gain:,.2f} in log-likelihood. Refit with a higher {harder}."
        yield ReportFinding("Search", text, True)
    if unsure := [count for count, row in rows.items() if row.get("replicated") is False]:
        text = f"With {name_counts(unsure)} the maximum was not replicated. Fit those with a higher {harder}."
        yield ReportFinding("Classes", text, True)
    if unidentified := [count for count, row in rows.items() if row.get("identified") is False]:
        text = f"With {name_counts(unidentified)} the model is not identified. Choose among the other numbers."
        yield ReportFinding("Classes", text, own in unidentified)


def _choice_of_classes(analyses: Analyses, bics: dict[int, float], own: int | None) -> ReportFinding:
    best = min(bics, key=bics.__getitem__)
    lowest = f"BIC is lowest at K = {best}{' classes' * bool(analyses.of_varied)}{analyses.of_varied}"
    if analyses.structures is not None:
        lowest += f" in structure {analyses.structure}"
    is_other = own != best
    if analyses.compares_other_models:
        text = f"{lowest}. That comparison is not of the reported model."
        is_other = False
    elif own is None:  # The counts leave out the model's own.
        bic = analyses.statistics["bic"]
        text = f"Of the other counts, {lowest}, with {bics[best]:,.1f}. This model has {bic:,.1f}"
        if bic <= bics[best]:
            return ReportFinding("Classes", f"{text}, which is lower.")
        text += ", which is higher."
    else:
        text = f"{lowest}."
    if is_open_ended := best == max([*bics, *analyses.improper_counts]):
        is_given = analyses.of_varied or analyses.structures is not None
        how = "" if is_given else f" with {option('cardinalities', range(1, best + 4))}"
        text += f" That is the end of the range, so compare more{how}."
    if is_other and own is not None:
        remedy = f"{best} for that" if analyses.of_varied else option("n_classes", best)
        text += f" This model has {own}. Refit it with {remedy}, or say why you prefer {own}."
    return ReportFinding("Classes", text, is_open_ended or is_other)


def _residuals(analyses: Analyses) -> Iterator[ReportFinding]:
    if analyses.has_too_many_pairs:
        text = "The columns are too many to check every pair here. In Python, call analysis.bivariate_residuals."
        yield ReportFinding("Fit", text, True)
    elif (residuals := analyses.residuals) is not None:
        yield ReportFinding("Fit", residual_advice(residuals, analyses.model), may_misfit(residuals))


def _separation(analyses: Analyses) -> Iterator[ReportFinding]:
    unclear = [shorten(name) for name, each in analyses.separations.items() if each.relative_entropy < _CLEAR_ENTROPY]
    if unclear:
        where = f" for {in_words(unclear)}" * (len(analyses.latents) > 1)
        text = (
            f"Relative entropy is below {_CLEAR_ENTROPY}{where}. A row's most probable class is then often wrong, so "
            "use its probabilities, and relate the classes to other columns through the report's "
            f"{option('covariates')} and {option('outcomes')}, which allow for that."
        )
        yield ReportFinding("Classes", text, True)


def _sizes(analyses: Analyses) -> Iterator[ReportFinding]:
    shares = analyses.estimates.shares
    small = shares[shares["group"].isna() & (shares["estimate"] < _SMALL_SHARE)]
    if len(small):
        names = [
            f"class {shorten(state)}" + f" of {shorten(latent)}" * (len(analyses.latents) > 1)
            for latent, state in zip(small["latent"], small["class"], strict=True)
        ]
        text = (
            f"Under {_SMALL_SHARE:.0%} of the rows are in {in_words(names, 5)}. So small a class may not recur in new "
            f"data, so check that its profile makes sense. {_use_fewer(analyses, 'If not')}"
        )
        yield ReportFinding("Classes", text, True)


def _use_fewer(analyses: Analyses, condition: str = "") -> str:
    if analyses.is_learned:
        remedy = f"learn the tree again with a lower {option('max_states')}"
    elif analyses.n_classes and analyses.n_classes > 1 and not analyses.of_varied:
        remedy = f"refit with {option('n_classes', analyses.n_classes - 1)}"
    else:
        remedy = "refit with fewer classes"
    return f"{condition}, {remedy}." if condition else f"{remedy[0].upper()}{remedy[1:]}."
