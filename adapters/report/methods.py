"""A paragraph for a paper's methods section, and the works that it cites."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np
from pgmpy.base import DAG

from pgm_hlc.core.fit import Fit
from pgm_hlc.core.pgmpy_io import read_fit
from pgm_hlc.core.provenance import read_record
from pgm_hlc.core.record import FitRecord, installed_version
from pgm_hlc.data.design import describe_design
from pgm_hlc.support.wording import counted, in_words

from .results import Columns, Results

_MOST_NAMED = 12
_WORKS = {
    "Ankan and Textor 2024": "Ankan, A., and Textor, J. (2024). pgmpy: A Python toolkit for Bayesian networks. "
    "Journal of Machine Learning Research, 25(265), 1–8.",
    "Bakk and Kuha 2018": "Bakk, Z., and Kuha, J. (2018). Two-step estimation of models between latent classes and "
    "external variables. Psychometrika, 83(4), 871–892.",
    "Bolck, Croon and Hagenaars 2004": "Bolck, A., Croon, M., and Hagenaars, J. (2004). Estimating latent structure "
    "models with categorical variables: One-step versus three-step estimators. Political Analysis, 12(1), 3–27.",
    "Collins and Lanza 2010": "Collins, L. M., and Lanza, S. T. (2010). Latent class and latent transition analysis. "
    "Wiley.",
    "Dempster, Laird and Rubin 1977": "Dempster, A. P., Laird, N. M., and Rubin, D. B. (1977). Maximum likelihood from "
    "incomplete data via the EM algorithm. Journal of the Royal Statistical Society, Series B, 39(1), 1–38.",
    "Goodman 1974": "Goodman, L. A. (1974). Exploratory latent structure analysis using both identifiable and "
    "unidentifiable models. Biometrika, 61(2), 215–231.",
    "McLachlan and Peel 2000": "McLachlan, G., and Peel, D. (2000). Finite mixture models. Wiley.",
    "Vermunt 2003": "Vermunt, J. K. (2003). Multilevel latent class models. Sociological Methodology, 33(1), 213–239.",
    "Zhang 2004": "Zhang, N. L. (2004). Hierarchical latent class models for cluster analysis. Journal of Machine "
    "Learning Research, 5, 697–723.",
}
_FAMILIES = {
    "categorical": "categorical",
    "ordinal": "ordinal (adjacent-category logit)",
    "gaussian": "Gaussian with a variance for each class",
    "equal variances": "Gaussian with one variance for all classes",
    "poisson": "Poisson",
}


def methods_paragraph(model: DAG) -> str:
    """Describe a model and its fit for the methods section of a paper.

    Parameters
    ----------
    model
        A fitted model. `Report.methods` also describes the intervals and the other analyses of a report.

    Returns
    -------
    str
        A paragraph on the model, the rows used and left out, the weights and the design, the search, the seed and the
        version. After a blank line come the works that it cites, one on each line.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> model = HLCModel.latent_class(list("ABCD"), 2).fit(datasets.load("values"))
    >>> methods_paragraph(model).split(". ")[0]
    'We fitted a latent class model (Goodman 1974) with 2 classes to 4 indicators (A, B, C and D)'
    """
    return _compose(read_fit(model), read_record(model), ())


def describe_methods(results: Results) -> str:
    return _compose(results.inputs.fitted, results.record, _describe_analyses(results))


def name_terms(columns: Columns) -> str:
    """A formula as it is, or a list of columns in words."""
    return in_words(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else str(columns)


def _compose(fitted: Fit, record: FitRecord | None, analyses: Iterable[str]) -> str:
    sentences = [*_describe_model(fitted), *_describe_constraints(fitted)]
    if record is None:
        sentences.append("The model came with no record of its fit, so its rows and its search are not described here.")
    else:
        sentences += [*_describe_rows(record), *_describe_search(fitted, record)]
    version = installed_version() if record is None else record.version
    seed = "" if record is None or record.seed is None else f", with the seed {record.seed} for the fit"
    sentences += [*analyses, f"We used pgm-hlc {version}, a plugin for pgmpy (Ankan and Textor 2024){seed}."]
    paragraph = " ".join(sentences)
    return "\n".join([paragraph, "", *(work for key, work in _WORKS.items() if f"({key})" in paragraph)])


def _describe_model(fitted: Fit) -> Iterator[str]:
    schema, declared = fitted.schema, fitted.schema.declarations
    latents = [node for node in schema.nodes if node in schema.latents]
    cards = [len(schema.states[node]) for node in latents[declared.nested_in is not None :]] or [0]
    classes = _classes(cards[0]) if min(cards) == max(cards) else f"{min(cards)} to {max(cards)} classes"
    if len(declared.waves) == len(cards) > 1:
        kind = f"latent transition model (Collins and Lanza 2010) with {classes} in each of {len(cards)} waves"
    elif len(latents) - (declared.nested_in is not None) != 1:
        kind = f"latent tree model (Zhang 2004) with {counted(len(latents), 'latent variable')}"
        kind += f" of {classes} each" * bool(latents)
    elif all(declared.family_of(column).name == "gaussian" for column in schema.columns):
        kind = f"latent profile model (McLachlan and Peel 2000) with {classes}"
    else:
        kind = f"latent class model (Goodman 1974) with {classes}"
    names = f" ({in_words(schema.columns)})" * (len(schema.columns) <= _MOST_NAMED)
    yield f"We fitted a {kind} to {counted(len(schema.columns), 'indicator')}{names}."

    families = [declared.family_of(column) for column in schema.columns]
    kinds = Counter("equal variances" if getattr(each, "equal_variances", False) else each.name for each in families)
    if len(kinds) == 1:
        yield f"The indicators were treated as {_FAMILIES.get(name := next(iter(kinds)), name)}."
    else:
        parts = (f"{count} as {_FAMILIES.get(name, name)}" for name, count in kinds.items())
        yield f"Of the indicators, we treated {in_words(parts)}."
    if declared.nested_in is not None:
        yield (
            f"Rows were nested in {declared.nested_in}, and each cluster belonged to one of "
            f"{_classes(len(schema.states[latents[0]]))} that set the class sizes of its rows (Vermunt 2003)."
        )


def _describe_constraints(fitted: Fit) -> Iterator[str]:
    declared = fitted.schema.declarations
    if declared.dependent:
        yield f"Local dependence that is the same in all classes was allowed between {_sets(declared.dependent)}."
    if declared.joint:
        yield f"Local dependence that differs by class was allowed between {_sets(declared.joint)}."
    if declared.tied:
        yield f"Parameters were held equal across {_sets(declared.tied)}."
    if declared.group is not None:
        profiles = (
            f"and so could the profiles of {in_words(declared.varying)}"
            if declared.varying
            else "but profiles could not"
        )
        sizes = "Class sizes and transitions" if declared.waves else "Class sizes"
        groups = counted(len(fitted.schema.context.groups), "group")
        yield f"{sizes} could differ between the {groups} of {declared.group}, {profiles}."
    effects = {
        "predicted {} by a multinomial logit, in the same step": declared.covariates,
        "had direct effects on {}": declared.direct_effects,
        "had direct effects in each class on {}": declared.direct_effects_by_class,
    }
    for effect, formulas in effects.items():
        for formula in dict.fromkeys(formulas.values()):
            nodes = [node for node, own in formulas.items() if own == formula]
            is_only_latent = set(nodes) == set(fitted.schema.latents) and len(nodes) == 1
            yield f"Covariates ({formula}) {effect.format('the classes' if is_only_latent else in_words(nodes))}."
    if fixed := [node for node, provenance in fitted.provenances.items() if provenance.is_fixed]:
        yield f"The probabilities of {in_words(fixed)} were fixed."
    yield f"The model has {counted(fitted.specification.n_parameters, 'free parameter')}."


def _describe_rows(record: FitRecord) -> Iterator[str]:
    reasons = {
        "with no answer": record.n_blank,
        "of weight 0": record.n_zero_weight,
        "that lacked a group, a cluster or a covariate": record.n_incomplete,
    }
    left_out = in_words([f"{count:,} {reason}" for reason, count in reasons.items() if count]) or "none"
    clusters = "" if record.n_clusters is None else f" in {counted(record.n_clusters, 'cluster')}"
    yield f"We used {counted(record.n_rows, 'row')}{clusters}, and left out {left_out}."
    yield "Any missing answers were assumed to be missing at random, and their rows were kept."
    column = "" if record.weight_column is None else f" ({record.weight_column})"
    if record.weighting == "sampling":
        yield f"Sampling weights{column} were scaled to sum to the number of rows."
    elif record.weighting != "none":
        kind = "frequency weights" if record.weighting == "frequency" else "weights"
        yield f"The rows had {kind}{column}, which sum to {record.n:,.10g}."
    if design := describe_design(record.n_strata, record.n_sampling_clusters):
        yield f"The survey design had {design}."


def _describe_search(fitted: Fit, record: FitRecord) -> Iterator[str]:
    is_learned = record.estimator == "LatentTreeSearch"
    if is_learned:
        yield "The tree, its latent variables and their numbers of classes were learned from the same data."
    target = f"{'pseudo-' * (record.weighting == 'sampling')}likelihood"
    target += ", with pseudo-counts as a prior," * bool(np.any(fitted.specification.prior))
    yield f"The {target} was maximised by the EM algorithm (Dempster, Laird and Rubin 1977)."
    if (record.n_searches or 1) > 1:
        best = "tree" if is_learned else "maximum"
        yield f"Of {record.n_searches:,} independent searches, {record.n_agreeing} reached the best {best}."
    elif record.estimator == "MultipleRestartEM":
        yield "The best of several random starts was kept."
    else:
        yield f"The result comes from one {'search' if is_learned or record.n_searches else 'start'}."
    if not record.finished:
        yield "The search was stopped before it finished."


def _describe_analyses(results: Results) -> Iterator[str]:
    rows, request = results.inputs.rows, results.request
    if results.record is not None and results.record.checksum not in (None, rows.checksum):
        yield f"The model was then applied to other data, with {counted(len(rows), 'row')}."
    if (counts := results.class_counts) is not None:
        means = "information criteria"
        if "p_value" in counts:
            replicates = counted(request.n_replicates, "replicate")
            means += f", and by bootstrap likelihood-ratio tests (McLachlan and Peel 2000) with {replicates}"
        yield f"Models with {in_words(counts.index)} classes were compared by {means}."
    if results.invariance is not None:
        tests = f"{'scaled ' * (rows.has_design or rows.weight_type == 'sampling')}likelihood-ratio tests"
        yield f"Measurement invariance across {results.invariance_across} was examined by {tests} of nested models."
    if results.has_intervals:
        source = "the observed information" if results.estimates.method == "observed" else "the sandwich estimator"
        source += f", linearised under the design, with {rows.design_df:,.0f} degrees of freedom" * rows.has_design
        yield f"The 95% intervals rest on {source}{', and take the tree as given' * results.is_learned}."
    if (effects := results.later_effects) is not None:
        declared = results.inputs.schema.declarations
        terms = name_terms(request.covariates)
        terms += ", beside the model's own predictors," * bool(declared.covariates or declared.group is not None)
        left_out = f", leaving out {counted(effects.n_left_out, 'row')} that lacked a covariate" * bool(
            effects.n_left_out
        )
        subject = f"Class membership{_naming_latent(results, 'in')}"
        yield f"{subject} was regressed on {terms} by the two-step method (Bakk and Kuha 2018){left_out}."
    if results.outcomes is not None:
        adjusted = "" if request.adjust_for is None else f", adjusted for {name_terms(request.adjust_for)}"
        yield (
            f"The classes{_naming_latent(results, 'of')} were compared on {in_words(results.outcomes.tests.index)} "
            f"by the BCH method (Bolck, Croon and Hagenaars 2004){adjusted}."
        )


def _naming_latent(results: Results, preposition: str) -> str:
    return f" {preposition} {results.latent}" * (len(results.latents) > 1)


def _classes(count: int) -> str:
    return f"{count} class{'es' * (count != 1)}"


def _sets(sets: Sequence[Sequence[Hashable]]) -> str:
    shown = [in_words(members) for members in sets[:_MOST_NAMED]]
    return "; ".join(shown) + (f"; and {counted(len(sets) - len(shown), 'more set')}" if len(shown) < len(sets) else "")
