"""The table from which to choose a latent's number of classes."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..core.declarations import join_sets, read_declarations
from ..core.pgmpy_io import (
    read_cardinalities,
    read_distributions,
    read_inherited,
    read_latent_card,
    read_latent_cardinalities,
    read_parents,
)
from ..core.provenance import read_fixed_nodes, read_provenances, read_record
from ..core.record import reconcile
from ..core.schema import Schema
from ..data.rows import Rows
from ..data.sample import Sample, as_lasting_sample, as_sample
from ..data.weights import Weights, WeightType
from ..estimators.given import read_fixed, read_init_cpds, read_state_names
from ..estimators.global_search import GlobalSearchEM, UnreplicatedWarning
from ..estimators.schemas import KnownCpds, learn_schema
from ..estimators.tree_em import TreeEM, remembered_em
from ..model.latent_tree import LatentTreeModel
from ..support.alerts import LeftOutWarning, SpecificationWarning, warn
from ..support.arguments import Seed, read_count, read_seed
from ..support.limits import MAX_CLASS_COUNTS
from ..support.options import option
from ..support.wording import listing
from .classes import class_sizes, relative_entropy
from .criteria import fit_statistics
from .errors import identification
from .latents import choose_latent
from .results import AnalysisData, Results, sample_as_fitted

# Two fits of one maximum differ by less than this in log-likelihood.
_SAME_MAXIMUM = 0.01
# The key in a table's `attrs` for the latents whose number of classes it compares.
VARIED = "latents"
PROBLEM = "problem"  # and that for `spell_problem`


class _TableAndModels(NamedTuple):
    table: pd.DataFrame
    models: dict[int, LatentTreeModel]


class CardinalityFits(_TableAndModels):
    """The result of `fit_cardinalities`. It unpacks as `table, models`.

    Attributes
    ----------
    table
        That of `compare_cardinalities`.
    models
        The fitted models, by number of classes.
    best
        The `Results` of the model with the lowest BIC, whose Hessian its errors and its report can use.
    """

    best: Results | None = None


def compare_cardinalities(
    model: DAG | Iterable[Hashable],
    data: AnalysisData,
    sample_weight: Weights = None,
    cardinalities: Iterable[int] = range(1, 9),
    latent: Hashable | None = None,
    *,
    weight_type: WeightType = None,
    state_names: Mapping[Hashable, Sequence[Any]] | None = None,
    effort: float = 1.0,
    seed: Seed = 0,
    n_jobs: int | None = -1,
    show_progress: bool = True,
    **keywords: Any,
) -> pd.DataFrame:
    """Fit the model anew with each of several numbers of classes, and compare the fits.

    Parameters
    ----------
    model
        The columns of a latent class model, or any model, fitted or not, which is left as it is. Its declarations and
        the fixed tables and the prior of its last fit are kept. A fixed table of `latent` or of one of its children is
        refused, since it suits only one number of classes.
    data, sample_weight, weight_type
        A DataFrame or a `Sample`, its weights, and their type, as for `fit_statistics`.
    cardinalities
        The numbers of classes to try.
    latent
        Which latent, if the model has several. The latents of all waves, and any that are tied, change together.
        In a multilevel model it is by default that of the rows.
    state_names
        The answers of some columns, as in `TreeEM`.
    effort, seed
        As in `GlobalSearchEM`.
    n_jobs, show_progress
        The number of threads, or -1 for one per core, and whether to show a progress bar.
    **keywords
        With columns in place of a model, those of `LatentTreeModel.latent_class`.

    Returns
    -------
    DataFrame
        A row per number of classes. The columns are those of `fit_statistics`, `relative_entropy`, the share of the
        `smallest_class`, how many independent searches reached the maximum (`n_agreeing`), and whether it was
        `replicated`. Where it was not, a higher one may exist: raise `effort`. `identified` is the verdict of
        `identification`, or a gap for a model that is too large for it.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> model = HLCModel.latent_class(list("ABCD"), 2)
    >>> compare_cardinalities(model, datasets.load("values"), cardinalities=[1, 2])["bic"].round(1).to_dict()
    {1: 1108.8, 2: 1057.3}
    """
    return fit_cardinalities(
        *(model, data, sample_weight, cardinalities, latent),
        weight_type=weight_type,
        state_names=state_names,
        effort=effort,
        seed=seed,
        n_jobs=n_jobs,
        show_progress=show_progress,
        **keywords,
    ).table


def fit_cardinalities(
    model: DAG | Iterable[Hashable],
    data: AnalysisData,
    sample_weight: Weights = None,
    cardinalities: Iterable[int] = range(1, 9),
    latent: Hashable | None = None,
    *,
    weight_type: WeightType = None,
    state_names: Mapping[Hashable, Sequence[Any]] | None = None,
    effort: float = 1.0,
    seed: Seed = 0,
    n_jobs: int | None = -1,
    show_progress: bool = True,
    **keywords: Any,
) -> CardinalityFits:
    """Like `compare_cardinalities`, but keep the fitted models too.

    Parameters
    ----------
    model, data, sample_weight, cardinalities, latent, weight_type, state_names
        As for `compare_cardinalities`.
    effort, seed, n_jobs, show_progress, **keywords
        Likewise.

    Returns
    -------
    CardinalityFits
        Its `table`, and the `models` by number of classes.
    """
    counts = _read_counts(cardinalities)
    rng = read_seed(seed)
    template = _read_template(model, keywords)
    varied = find_varied(template, latent)
    em = remembered_em(template, state_names=state_names, show_progress=show_progress)
    _check_nothing_is_tied_to_the_classes(template, varied)
    largest = read_latent_cardinalities(template) | read_latent_card(dict.fromkeys(varied, counts[-1]), varied)
    if isinstance(data, Results):
        data = sample_as_fitted(data) if data.describes(template) else data.sample
    sample = as_lasting_sample(data, sample_weight, weight_type)
    sample = _check_rows(template, largest, sample, em)
    cards = {node: card for node, card in read_cardinalities(template).items() if node in template.latents}

    models = {}
    rows = {}
    best = None
    warned_at = defaultdict(list)
    for count in counts:
        search = GlobalSearchEM(em, effort, rng, n_jobs)
        with warnings.catch_warnings(record=True, action="always") as caught:
            warnings.simplefilter("ignore", UnreplicatedWarning)  # The table says so.
            warnings.simplefilter("ignore", LeftOutWarning)  # That was said above.
            models[count] = LatentTreeModel(template, latent_card=cards | dict.fromkeys(varied, count)).fit(
                sample, search
            )
            results = Results(models[count], sample)
            rows[count] = _describe(results, varied, n_jobs) | {"n_agreeing": search.n_agreeing_}
        if rows[count]["bic"] == min(row["bic"] for row in rows.values()):
            best = results
        for alert in dict.fromkeys((str(each.message), each.category) for each in caught):
            warned_at[alert].append(count)
    for (message, category), own in warned_at.items():
        classes = "1 class" if own == [1] else f"{listing(own)} classes"
        warn(message if own == counts else f"With {classes}: {message}", category)
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("n_classes").astype({"n_parameters": int})
    # More classes can always fit as well, so a drop proves a local maximum, however many searches agree on it.
    is_beaten = table["log_likelihood"] < table["log_likelihood"].cummax() - _SAME_MAXIMUM
    is_beaten &= em.m_step_estimator is None  # but a prior charges for each class
    replicated = (table["n_agreeing"] > 1) & ~is_beaten
    identified = table.pop("identified").astype("boolean")
    fits = CardinalityFits(table.assign(replicated=replicated, identified=identified), models)
    fits.table.attrs[VARIED] = varied
    fits.table.attrs[PROBLEM] = spell_problem(template, results.rows)
    fits.best = best
    return fits


def spell_problem(model: DAG, rows: Rows) -> str:
    """Return the tree, its declarations, its constraints and a summary of its rows as text, for a table's attrs."""

    def spell(value: object) -> str:
        if isinstance(value, frozenset):
            return f"{{{', '.join(sorted(map(spell, value)))}}}"
        return f"({', '.join(map(spell, value))})" if isinstance(value, tuple) else repr(value)

    fixed = frozenset(read_fixed_nodes(model))
    priors = frozenset(
        (node, float(np.sum(each.prior.amount)), each.prior.is_total)
        for node, each in read_provenances(model).items()
        if each.prior is not None and np.any(each.prior.amount)
    )
    declared = read_declarations(model)
    given = frozenset((name, _summarize(rows.frame[name])) for name in declared.given_among(rows.frame.columns))
    of_used_rows = (rows.checksum or "").rpartition(" ")[2]
    sample = f"{rows.effective_n:.8g}", of_used_rows, given
    return spell((frozenset(model.edges), declared.meaning, fixed, priors, sample))


def _summarize(column: pd.Series[Any]) -> str:
    """Return figures that a recode of the column would change, but no dtype and no order of its rows."""
    counts = column.value_counts()
    numbers = pd.to_numeric(counts.index.to_numpy(object), errors="coerce").astype(float)
    norm = np.sqrt(np.nansum(numbers**2 * counts.to_numpy()))
    return f"{(counts**2).sum()} {norm:.6g}"


def _read_template(model: DAG | Iterable[Hashable], keywords: dict[str, Any]) -> DAG:
    if not isinstance(model, nx.Graph):
        return LatentTreeModel.latent_class(model, 2, **keywords)
    if keywords:
        raise TypeError(f"A model brings its own declarations, so {listing(keywords)} cannot be passed with one.")
    return model


def find_varied(model: DAG, latent: Hashable | None) -> list[Hashable]:
    """Return the latent, and those that must have as many classes: other waves, and the ends of tied tables."""
    schema = Schema(read_parents(model), {}, model.latents)
    declared = read_declarations(model)
    sets = join_sets(tuple(each for each in (declared.waves, *declared.with_tied_states(schema.parents)) if each))
    alike = {node: members for members in sets for node in members}
    of_rows = [node for node in schema.nodes[declared.nested_in is not None :] if node in schema.latents]
    if latent is None and len({alike.get(node, node) for node in of_rows}) == 1:
        latent = of_rows[0]
    name = schema.nodes[choose_latent(schema, latent)]
    return [node for node in alike.get(name, (name,)) if node in schema.latents]


def _check_rows(model: DAG, cards: dict[Hashable, int], sample: Sample, em: TreeEM) -> Sample:
    """Check the data and the largest model before any fit, and return the sample with the type of its weights.

    From here on, `em` keeps the order that the model gives to its columns' answers.
    """
    own = {node: cpd for node, cpd in read_distributions(model).items() if node not in model.latents}
    initial = read_init_cpds(em.init_cpds, model)
    largest = LatentTreeModel(model, latent_card=cards)
    known = KnownCpds(initial, initial, own, read_inherited(largest), read_fixed(em.fixed, model))
    with warnings.catch_warnings(action="ignore", category=SpecificationWarning):  # Each fit gives its own.
        schema = learn_schema(em.state_names, cards, largest, sample, known, em.m_step_estimator).schema
    _ = schema.specification  # Raises if too large.
    kept = {name: list(schema.states[name]) for name in own if name not in schema.declarations.numeric}
    em.state_names = kept | read_state_names(em.state_names, largest)
    rows = reconcile(sample.rows(schema.reader), read_record(model), needs_the_fit=False).with_known_type().announced()
    return as_sample(sample, None, rows.weight_type)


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


def _read_counts(cardinalities: Iterable[int]) -> list[int]:
    name = option("cardinalities")
    if not np.iterable(cardinalities) or not (counts := list(islice(cardinalities, MAX_CLASS_COUNTS + 1))):
        raise ValueError(f"{name} must list numbers of classes, such as range(1, 9), not {cardinalities!r}.")
    if len(counts) > MAX_CLASS_COUNTS:
        raise ValueError(f"{name} lists more than the limit of {MAX_CLASS_COUNTS} numbers of classes. Compare fewer.")
    return sorted({read_count(f"Each of {name}", count) for count in counts})
