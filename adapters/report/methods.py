"""A paragraph for a paper's methods section, and the works that it cites."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from importlib import metadata

import numpy as np
from pgmpy.base import DAG

from pgm_hlc import FitRecord
from pgm_hlc.core.assumptions import Assumptions
from pgm_hlc.core.entries import LEARNED
from pgm_hlc.core.fit import Fit
from pgm_hlc.core.learned import departs_from_search
from pgm_hlc.core.pgmpy_io import read_fit
from pgm_hlc.core.provenance import read_record
from pgm_hlc.data.design import describe_design
from pgm_hlc.data.rows import are_same_rows
from pgm_hlc.support.wording import counted, in_words, name_counts

from .analyses import Analyses, Columns
from .given import proper_rows
from .measurements import describe_curve, describe_regression, describe_variance_priors, describe_zero_covariances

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
    "Muthén and Shedden 1999": "Muthén, B., and Shedden, K. (1999). Finite mixture modeling with mixture outcomes "
    "using the EM algorithm. Biometrics, 55(2), 463–469.",
    "Nagin 1999": "Nagin, D. S. (1999). Analyzing developmental trajectories: A semiparametric, group-based approach. "
    "Psychological Methods, 4(2), 139–157.",
    "Rosenberg et al. 2018": "Rosenberg, J. M., Beymer, P. N., Anderson, D. J., van Lissa, C. J., and Schmidt, J. A. "
    "(2018). tidyLPA: An R package to easily carry out latent profile analysis (LPA) using open-source or commercial "
    "software. Journal of Open Source Software, 3(30), 978.",
    "Vermunt 2003": "Vermunt, J. K. (2003). Multilevel latent class models. Sociological Methodology, 33(1), 213–239.",
    "Zhang 2004": "Zhang, N. L. (2004). Hierarchical latent class models for cluster analysis. Journal of Machine "
    "Learning Research, 5, 697–723.",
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
    return _compose(model, read_fit(model), ())


def describe_methods(analyses: Analyses) -> str:
    return _compose(analyses.model, analyses.results.fit, _describe_analyses(analyses))


def name_terms(columns: Columns) -> str:
    """A formula as it is, or a list of columns in words."""
    return in_words(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else str(columns)


def _compose(model: DAG, fit: Fit, of_analyses: Iterable[str]) -> str:
    record = read_record(model)
    assumed = Assumptions(fit)
    sentences = [*_describe_model(assumed), *_describe_constraints(assumed)]
    if record is None:
        sentences.append("The model came with no record of its fit, so its rows and its search are not described here.")
    else:
        sentences += [*_describe_rows(record), *_describe_search(model, assumed, record)]
    version = metadata.version("pgm-hlc") if record is None else record.version
    seed = "" if record is None or record.seed is None else f", with the seed {record.seed} for the fit"
    sentences += [*of_analyses, f"We used pgm-hlc {version}, a plugin for pgmpy (Ankan and Textor 2024){seed}."]
    paragraph = " ".join(sentences)
    return "\n".join([paragraph, "", *(work for key, work in _WORKS.items() if f"({key})" in paragraph)])


def _describe_model(assumed: Assumptions) -> Iterator[str]:
    schema = assumed.schema
    declared = schema.declarations
    families = {column: assumed.family_of(column) for column in schema.columns}
    latents = [node for node in schema.nodes if node in schema.latents]
    of_rows = latents[declared.nested_in is not None :]
    cards = [len(schema.states[node]) for node in of_rows] or [0]
    classes = _classes(cards[0]) if min(cards) == max(cards) else f"{min(cards)} to {max(cards)} classes"
    if declared.is_chain(schema.parents) and len(declared.waves) == len(cards):
        kind = f"latent transition model (Collins and Lanza 2010) with {classes} in each of {len(cards)} waves"
    elif len(of_rows) != 1:
        kind = f"latent tree model (Zhang 2004) with {counted(len(of_rows), 'latent variable')}"
        kind += f" of {classes} each" * bool(of_rows)
    else:
        kind = f"{_name_mixture(assumed)} with {classes}"
    names = f" ({in_words(schema.columns)})" * (len(schema.columns) <= _MOST_NAMED)
    yield f"We fitted a {kind} to {counted(len(schema.columns), 'indicator')}{names}."

    by_wording = defaultdict(list)
    for column, family in families.items():
        if column not in declared.growth_of:
            by_wording[family.wording].append(column)
    for wording, columns in by_wording.items():
        subject = "The indicators" if len(columns) == len(families) > 1 else _name_columns(columns)
        are_ordered = all(families[column].is_ordered for column in columns)
        scale = f"{'was' if len(columns) == 1 else 'were'} treated as ordinal, with"
        yield f"{subject} {scale if are_ordered else 'had'} {wording}."
    for growth in declared.growth:
        yield from describe_curve(assumed, growth)
    if declared.nested_in is not None:
        yield _describe_clusters(assumed, latents[0])


def _name_mixture(assumed: Assumptions) -> str:
    """Return the field's name for a model whose rows have one latent."""
    columns = assumed.schema.columns
    declared = assumed.schema.declarations
    if any(each.random_effects for each in declared.growth):
        return "growth mixture model (Muthén and Shedden 1999)"
    if declared.growth:
        return "latent class growth model (Nagin 1999)"
    if all(map(assumed.has_predictor, columns)):
        return "mixture regression model (McLachlan and Peel 2000)"
    if all(family.is_numeric and not family.is_whole for family in map(assumed.family_of, columns)):
        return "latent profile model (McLachlan and Peel 2000)"
    return "latent class model (Goodman 1974)"


def _describe_clusters(assumed: Assumptions, upper: Hashable) -> str:
    schema = assumed.schema
    if len(schema.states[upper]) == 1:
        return f"Rows were nested in {schema.declarations.nested_in}, but all clusters belonged to one class."
    children = [node for node, parent in assumed.fit.parents.items() if parent == upper]
    latents = [node for node in children if node in schema.latents]
    columns = [node for node in children if node not in schema.latents]
    effects = []
    if latents:
        effects.append(f"the class sizes of {'its rows' if len(schema.latents) == 2 else in_words(latents)}")
    if columns:
        effects.append(f"the distribution of {in_words(columns)}")
    return (
        f"Rows were nested in {schema.declarations.nested_in}, and each cluster belonged to one of "
        f"{_classes(len(schema.states[upper]))} that set {' and '.join(effects)} (Vermunt 2003)."
    )


def _describe_constraints(assumed: Assumptions) -> Iterator[str]:
    schema = assumed.schema
    yield from _describe_dependence(assumed)
    yield from describe_zero_covariances(assumed)
    declared = schema.declarations
    later_waves = set(declared.waves[1:]) if declared.is_chain(schema.parents) else set()
    if steps := [tie for tie in assumed.ties if later_waves.issuperset(tie)]:
        yield f"Transition probabilities were held equal across the steps into {_sets(steps)}."
    if others := [tie for tie in assumed.ties if tie not in steps]:
        yield f"Parameters were held equal across {_sets(others)}."
    if schema.declarations.group is not None:
        yield _describe_groups(assumed)
    regressed = defaultdict(list)
    for node in (node for node in assumed.regressed if node not in declared.growth_of):
        if node in schema.latents:
            effect = "predicted {} by a multinomial logit, in the same step"
        else:
            effect = f"had direct effects{' in each class' * assumed.has_slopes_by_class(node)} on {{}}"
            effect += describe_regression(assumed, node) if assumed.has_predictor(node) else ""
        regressed[effect, schema.designs[node].formula].append(node)
    for (effect, formula), nodes in regressed.items():
        is_only_latent = nodes == list(schema.latents) and len(nodes) == 1
        yield f"Covariates ({formula}) {effect.format('the classes' if is_only_latent else in_words(nodes))}."
    if assumed.fixed:
        yield f"The parameters of {in_words(assumed.fixed)} were fixed."
    yield from describe_variance_priors(assumed)
    yield f"The model has {counted(assumed.fit.specification.n_parameters, 'free parameter')}."


def _describe_dependence(assumed: Assumptions) -> Iterator[str]:
    kinds = {  # by whether it differs by class, and whether the columns are normal
        (False, False): "is the same in all classes",
        (False, True): "is the same in all classes, as one covariance for each pair,",
        (True, False): "differs by class",
        (True, True): "differs by class, as a covariance for each pair in each class,",
    }
    for key, kind in kinds.items():
        alike = (own for own in assumed.dependences if (own.is_by_class, own.columns[0] in assumed.normal) == key)
        if sets := [each for own in alike for each in own.sets]:
            yield f"Local dependence that {kind} was allowed between {_sets(sets)}."


def _describe_groups(assumed: Assumptions) -> str:
    schema = assumed.schema
    if len(schema.groups.labels) == 1:
        return f"All rows were in one group of {schema.declarations.group}."
    groups = f"the {len(schema.groups.labels):,} groups of {schema.declarations.group}"
    latents = [node for node in assumed.varying if node in schema.latents]
    columns = [node for node in assumed.varying if node not in schema.latents]
    if not latents:
        profiles = f"but the profiles of {in_words(columns)} could differ" if columns else "and so were profiles"
        return f"Class sizes were the same in {groups}, {profiles}."
    if len(latents) < len(schema.latents):
        sizes = f"The class probabilities of {in_words(latents)}"
    elif schema.declarations.is_chain(schema.parents):
        sizes = "Class sizes and transitions"
    else:
        sizes = "Class sizes" + " and the links between latent variables" * (len(latents) > 1)
    profiles = f"and so could the profiles of {in_words(columns)}" if columns else "but profiles could not"
    return f"{sizes} could differ between {groups}, {profiles}."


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


def _describe_search(model: DAG, assumed: Assumptions, record: FitRecord) -> Iterator[str]:
    is_learned = record.estimator == "LatentTreeSearch"
    if is_learned:
        yield "The tree, its latent variables and their numbers of classes were learned from the same data."
        yield from _describe_search_settings(record)
    elif LEARNED in model.graph:
        yield from _describe_earlier_search(model.graph[LEARNED], record)
        if departs_from_search(model):
            yield "The model departs from that search's result in its structure or its numbers of classes."
    target = f"{'pseudo-' * (record.weighting == 'sampling')}likelihood"
    priors = ["pseudo-counts as a prior"] * bool(np.any(assumed.fit.specification.prior))
    priors += ["the prior on the variances"] * bool(assumed.prior_rows)
    target += f", with {in_words(priors)}," * bool(priors)
    yield f"The {target} was maximised by the EM algorithm (Dempster, Laird and Rubin 1977)."
    if assumed.can_spike:
        yield (
            "Since a normal likelihood can grow without bound as a class shrinks to a spike, only proper maxima "
            "counted: those at which no class is narrower than the data can resolve."
        )
    if (record.n_searches or 1) > 1:
        best = "tree" if is_learned else "maximum"
        reached = "counted as reaching" if assumed.can_spike and record.n_agreeing == 1 else "reached"
        yield f"Of {record.n_searches:,} independent searches, {record.n_agreeing} {reached} the best {best}."
    elif record.estimator == "MultipleRestartEM":
        yield "The best of several random starts was kept."
    else:
        yield f"The result comes from one {'search' if is_learned or record.n_searches else 'start'}."
    if not record.finished:
        yield "The search was stopped before it finished."


def _describe_earlier_search(search: FitRecord, record: FitRecord) -> Iterator[str]:
    has_same_weights = search.weighting == record.weighting and np.isclose(search.effective_n, record.effective_n)
    if has_same_weights and are_same_rows(search.checksum, record.checksum):
        data = " of the same data"
    else:  # A new covariate's gaps are enough to change the rows.
        kind = {"none": "no weights", "unstated": "weights"}.get(search.weighting, f"{search.weighting} weights")
        weights = "" if search.weighting == record.weighting == "none" else f" with {kind}"
        data = f" of {counted(search.n_rows, 'row')}{weights}, which may include those used here"
    yield f"The tree was not specified in advance, but comes from an earlier search{data}."
    yield from _describe_search_settings(search)
    if not search.finished:
        yield "That search was stopped before it finished."
    elif (search.n_searches or 1) > 1:
        yield f"Of its {search.n_searches:,} independent runs, {search.n_agreeing} reached the best tree."


def _describe_search_settings(search: FitRecord) -> Iterator[str]:
    if search.criterion is None:
        return
    criterion = "the likelihood of held-out rows" if search.criterion == "holdout" else search.criterion.upper()
    clauses = [f"compared trees by {criterion}"]
    if search.max_states is not None:
        clauses.append(f"allowed at most {_classes(search.max_states)} for a latent variable")
    if search.n_sibling_sets is not None:
        clauses.append(f"kept {counted(search.n_sibling_sets, 'set')} of indicators together")
    yield f"The search {in_words(clauses)}."


def _describe_analyses(analyses: Analyses) -> Iterator[str]:
    rows = analyses.results.rows
    request = analyses.request
    if analyses.is_applied:
        weights = f"{rows.weight_type} weights" if rows.is_weighted else "no weights"
        yield f"The model was then applied to other data, with {counted(len(rows), 'row')} and {weights}."
    record = analyses.record
    of_the_fit = None if record is None else describe_design(record.n_strata, record.n_sampling_clusters)
    if rows.design is not None and str(rows.design) != of_the_fit:
        yield f"The analyses of these rows, however, allow for a survey design with {rows.design}."
    if rows.design is not None and str(occupied := rows.design.occupied()) != str(rows.design):
        yield f"The rows used lie in {occupied}."
    if analyses.structures is not None:
        numbers, sizes = (analyses.structures.index.unique(level).sort_values() for level in ("structure", "n_classes"))
        yield (
            f"We compared tidyLPA's {'models' if len(numbers) > 1 else 'model'} {in_words(numbers)} of the variances "
            f"and covariances (Rosenberg et al. 2018), with {name_counts(sizes.tolist())}, by information criteria."
        )
        if analyses.compares_other_models:
            yield "That comparison did not include the reported model on these rows."
        else:
            yield f"We report model {analyses.structure}."
    counts = None if analyses.class_counts is None else proper_rows(analyses.class_counts)
    if counts is not None and len(counts) > 1:
        means = "information criteria"
        if "p_value" in counts and counts["p_value"].notna().any():
            replicates = counted(request.n_replicates, "replicate")
            means += f", and by bootstrap likelihood-ratio tests (McLachlan and Peel 2000) with {replicates}"
            means += f" and the seed {request.seed}" * isinstance(request.seed, int)
        sizes_compared = f"with {in_words(counts.index)} classes{analyses.of_varied}"
        if analyses.structures is not None:
            yield f"Under model {analyses.structure}, the fits {sizes_compared} were compared by {means}."
        elif analyses.compares_other_models:
            yield f"Models of another specification, {sizes_compared}, were compared by {means}."
        else:
            yield f"Models {sizes_compared} were compared by {means}."
    if improper := analyses.improper_counts:
        other = " for another specification" * analyses.compares_other_models
        other = other if analyses.structures is None else f" under model {analyses.structure}"
        yield f"With {name_counts(improper)}{analyses.of_varied}, no proper maximum was found{other}."
    if analyses.invariance is not None:
        tests = f"{'scaled ' * analyses.has_scaled_tests}likelihood-ratio tests"
        yield f"Measurement invariance across {analyses.invariance_across} was examined by {tests} of nested models."
    yield from _describe_intervals(analyses)
    effects = analyses.later_effects
    if effects is not None:
        terms = in_words(effects.tests.index)  # They include any of the model's own that stay in the regression.
        left_out = f", leaving out {counted(effects.n_left_out, 'row')} that lacked a covariate" * bool(
            effects.n_left_out
        )
        left_out += f" (n = {effects.n:,.10g})" * bool(left_out and rows.weight_type == "frequency")
        subject = f"Class membership{_naming_latent(analyses, 'in')}"
        yield f"{subject} was regressed on {terms} by the two-step method (Bakk and Kuha 2018){left_out}."
    if analyses.outcomes is not None:
        adjusted = "" if request.adjust_for is None else f", adjusted for {name_terms(request.adjust_for)}"
        outcomes = in_words([f"{name} (n = {size:,.0f})" for name, size in analyses.outcomes.n.items()])
        yield (
            f"The classes{_naming_latent(analyses, 'of')} were compared on {outcomes} "
            f"by the BCH method (Bolck, Croon and Hagenaars 2004){adjusted}."
        )


def _describe_intervals(analyses: Analyses) -> Iterator[str]:
    """Curves, covariates and outcomes have intervals and tests even in a report that was asked for no others."""
    rows = analyses.results.rows
    has_later_steps = analyses.later_effects is not None or analyses.outcomes is not None
    has_curves = analyses.growth_parameters is not None
    has_own = bool(analyses.own_effects) or has_curves or analyses.regression_coefficients is not None
    if analyses.has_intervals:
        subject = "The 95% intervals"
        method = analyses.estimates.method
    elif not analyses.request.intervals and (has_own or has_later_steps):
        subject = f"The 95% intervals for {'growth curves, ' * has_curves}covariates and outcomes"
        method = analyses.results.choose_method().name if has_own else "sandwich"
    else:
        if analyses.request.intervals:
            yield "No standard errors could be given for the model's estimates."
        return
    source = "the observed information" if method == "observed" else "the sandwich estimator"
    source += ", linearised under the design" * rows.has_design
    if rows.units is not None:
        source += f", with {counted(int(rows.design_df), 'degree')} of freedom"
    yield f"{subject} rest on {source}{', and take the tree as given' * analyses.has_learned_tree}."
    if has_later_steps and method == "observed":
        yield "Those of the later steps rest on the sandwich estimator."


def _naming_latent(analyses: Analyses, preposition: str) -> str:
    return f" {preposition} {analyses.latent}" * (len(analyses.latents) > 1)


def _name_columns(columns: Sequence[Hashable]) -> str:
    if len(columns) > _MOST_NAMED:
        return f"Of the indicators, {len(columns):,}"
    return f"The indicator{'s' * (len(columns) > 1)} {in_words(columns)}"


def _classes(count: int) -> str:
    return f"{count} class{'es' * (count != 1)}"


def _sets(sets: Sequence[Sequence[Hashable]]) -> str:
    shown = [in_words(members) for members in sets[:_MOST_NAMED]]
    return "; ".join(shown) + (f"; and {counted(len(sets) - len(shown), 'more set')}" if len(shown) < len(sets) else "")
