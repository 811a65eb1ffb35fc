"""The checks behind a report's verdict. Each warning says what its reader can do next."""

from __future__ import annotations

from collections.abc import Iterator

from pgm_hlc import convergence_report
from pgm_hlc.analysis import residual_advice
from pgm_hlc.analysis.residuals import shows_misfit
from pgm_hlc.estimators.identifiability import can_identify
from pgm_hlc.support.limits import MAX_DENSE_PARAMETERS
from pgm_hlc.support.options import option
from pgm_hlc.support.wording import in_words, shorten

from .findings import Finding
from .results import MOST_PARAMETERS, Results

# Customary limits in applied work.
_CLEAR_ENTROPY = 0.6
_SMALL_SHARE = 0.05
_SAME_MAXIMUM = 0.01


def check(results: Results) -> Iterator[Finding]:
    for judge in _search, _estimates, _convergence, _class_counts, _residuals, _separation, _sizes:
        yield from judge(results)


def _search(results: Results) -> Iterator[Finding]:
    if (record := results.record) is None:
        return
    best, again = ("tree", "Learn it again") if results.is_learned else ("maximum", "Fit it again")
    if not record.finished:
        remedy = f"with a longer {option('time_limit')}" if results.is_learned else "with the default search"
        yield Finding("Search", f"The search was stopped, so this is only the best fit so far. {again} {remedy}.", True)
    elif (record.n_agreeing or 1) > 1:
        given = " The intervals take the tree as given, although it was learned." * results.is_learned
        text = f"The search finished, and {record.n_agreeing} of {record.n_searches} searches reached the same {best}."
        yield Finding("Search", text + given * results.has_intervals)
    elif record.n_searches is None and not results.is_learned:
        text = f"The fit is by {record.estimator}. The default search would also check for a higher maximum."
        yield Finding("Search", text)
    else:
        text = f"The search finished, but its {best} was not replicated, so a better one may exist."
        yield Finding("Search", f"{text} {again} with a higher {option('effort')}.", True)


def _estimates(results: Results) -> Iterator[Finding]:
    found = results.estimates
    if results.has_intervals:
        text = "The model is identified, so its estimates have standard errors."
        if n_boundary := int(found.parameters["boundary"].sum()):
            text += f" Those at 0 or 1 ({n_boundary:,} of {len(found.parameters):,}) have none."
        yield Finding("Estimates", text)
        return
    if unidentified := list(_unidentified(results)):
        text = f"Too few indicators bear on the classes of {in_words(unidentified)}, so they are not identified."
        yield Finding("Estimates", f"{text} {_use_fewer(results)}", True)
    elif found.method is None and results.request.intervals is None:
        text = (
            f"With more than {MOST_PARAMETERS:,} parameters, intervals and a full check of identification are slow, so "
            f"they are left out. To have them, make the report with {option('intervals', True)}."
        )
        if results.inputs.specification.n_parameters > MAX_DENSE_PARAMETERS:
            text = (
                f"Intervals need a model of at most {MAX_DENSE_PARAMETERS:,} parameters. For them, model fewer columns."
            )
        yield Finding("Estimates", text, True)


def _unidentified(results: Results) -> Iterator[str]:
    """The latents that have more classes than their neighbours could ever tell apart."""
    schema, specification = results.inputs.schema, results.inputs.specification
    tree = schema.tree
    if schema.declarations.keywords or specification.fixed_nodes.any():  # Constraints can identify more.
        return
    for latent in tree.latents.tolist():
        if (card := int(tree.card[latent])) > 1 and not can_identify(card, tree.card[list(tree.neighbours[latent])]):
            yield f"{shorten(schema.nodes[latent])} ({card} classes)"


def _convergence(results: Results) -> Iterator[Finding]:
    found = convergence_report(results.model, results.sample)
    gain = f"{found.remaining_gain:,.3f} in log-likelihood"
    refit = f"this {'tree' if len(results.latents) > 1 else 'model'} to the data with the default search"
    is_own_data = results.record is not None and results.record.checksum == results.inputs.rows.checksum
    remedy = "Fit" if is_own_data else "Give the report the data and the weights of the fit, or fit"
    texts = {
        "maximum": "The fit is a local maximum of the likelihood.",
        "ridge": f"The fit lies on a ridge: other estimates nearby fit as well. {_use_fewer(results)}",
        "saddle": f"The fit is a saddle, and stepping off it gains {gain}. Fit {refit}.",
        "not_stationary": f"The fit is not at a maximum of this data's likelihood: further EM gains {gain}. "
        f"{remedy} {refit}.",
    }
    yield Finding("Convergence", texts[found.kind], found.kind != "maximum")


def _class_counts(results: Results) -> Iterator[Finding]:
    if (table := results.class_counts) is None:
        return
    rows = {int(count): row for count, row in zip(table.index, table.to_dict("records"), strict=True)}
    best, harder = min(rows, key=lambda count: rows[count]["bic"]), option("effort")
    # A given table may be about any of the latents, so the model's own row is known by its size.
    own = next((count for count, row in rows.items() if row["n_parameters"] == results.statistics["n_parameters"]), 0)
    text = f"BIC is lowest at K = {best}."
    if is_open_ended := best == max(rows):
        text += f" That is the end of the range, so compare more with {option('cardinalities', range(1, best + 4))}."
    if is_other := own in rows and own != best:
        text += f" This model has {own}. Refit it with {option('n_classes', best)}, or say why you prefer {own}."
    yield Finding("Classes", text, is_open_ended or is_other)

    if own in rows and (gain := rows[own]["log_likelihood"] - results.statistics["log_likelihood"]) > _SAME_MAXIMUM:
        text = f"A new fit with {own} classes is better by {gain:,.2f} in log-likelihood. Refit with a higher {harder}."
        yield Finding("Search", text, True)
    if unsure := [count for count, row in rows.items() if row.get("replicated") is False]:
        text = f"With {in_words(unsure)} classes the maximum was not replicated. Fit those with a higher {harder}."
        yield Finding("Classes", text, True)
    if unidentified := [count for count, row in rows.items() if row.get("identified") is False]:
        text = f"With {in_words(unidentified)} classes the model is not identified. Choose among the other numbers."
        yield Finding("Classes", text, own in unidentified)


def _residuals(results: Results) -> Iterator[Finding]:
    if results.has_too_many_pairs:
        text = "The columns are too many to check every pair here. In Python, call analysis.bivariate_residuals."
        yield Finding("Fit", text, True)
    elif (residuals := results.residuals) is not None:
        yield Finding("Fit", residual_advice(residuals, results.model), shows_misfit(residuals))


def _separation(results: Results) -> Iterator[Finding]:
    if unclear := [
        shorten(name) for name, each in results.separations.items() if each.relative_entropy < _CLEAR_ENTROPY
    ]:
        where = f" for {in_words(unclear)}" * (len(results.latents) > 1)
        text = (
            f"Relative entropy is below {_CLEAR_ENTROPY}{where}. A row's most probable class is then often wrong, so "
            "use its probabilities, and relate the classes to other columns through the report's "
            f"{option('covariates')} and {option('outcomes')}, which allow for that."
        )
        yield Finding("Classes", text, True)


def _sizes(results: Results) -> Iterator[Finding]:
    shares = results.estimates.shares
    small = shares[shares["group"].isna() & (shares["estimate"] < _SMALL_SHARE)]
    if len(small):
        names = [
            f"class {shorten(state)}" + f" of {shorten(latent)}" * (len(results.latents) > 1)
            for latent, state in zip(small["latent"], small["class"], strict=True)
        ]
        text = (
            f"Under {_SMALL_SHARE:.0%} of the rows are in {in_words(names, 5)}. So small a class may not recur in new "
            f"data, so check that its profile makes sense. {_use_fewer(results, 'If not')}"
        )
        yield Finding("Classes", text, True)


def _use_fewer(results: Results, condition: str = "") -> str:
    if results.is_learned:
        remedy = f"learn the tree again with a lower {option('max_states')}"
    elif results.n_classes and results.n_classes > 1:
        remedy = f"refit with {option('n_classes', results.n_classes - 1)}"
    else:
        remedy = "refit with fewer classes"
    return f"{condition}, {remedy}." if condition else f"{remedy[0].upper()}{remedy[1:]}."
