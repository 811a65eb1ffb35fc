"""Whether any data at all could tell a latent's classes apart. A latent is accused only where that is proved."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.linalg import qr

from ..core.schema import Schema
from ..engine.observations import Observations
from ..families.drafts import drafts_of
from ..families.specification import Specification
from ..inference.chart import Chart
from ..inference.distribution import Distribution
from ..support.arrays import Bools, Floats, Ints

_MOST_PARAMETERS = 500  # for finding the rank, which must cost less than the fit
_DESIGN_ROWS = 40  # in each group, besides those that span the covariates
_FEWEST_PATTERNS = 40  # for each of them
_ROUNDING = 1e-9  # of a singular value, as a share of the largest
_GAP = 1e-4  # A weakly identified model has values as small, but they fall gradually.


def find_unidentified(
    schema: Schema, specification: Specification, examples: pd.DataFrame | None, largest_cluster: int = 1
) -> list[Hashable]:
    """Return the latents that have more classes than the model can determine.

    Latents beside a fixed node are exempt, because such constraints can identify them. A model that reads more of its
    rows than labels needs some `examples` of them.
    """
    copies = _find_unidentified_copies(schema, specification, examples, largest_cluster)
    return list(dict.fromkeys(schema.nodes[copy % len(schema.nodes)] for copy in copies))


def _find_unidentified_copies(
    schema: Schema, specification: Specification, examples: pd.DataFrame | None, largest_cluster: int
) -> list[int]:
    tree = specification.tree
    latents = [
        latent
        for latent in specification.latents.tolist()
        if tree.card[latent] > 1 and not specification.fixed_nodes[[latent, *tree.children[latent]]].any()
    ]
    if _has_too_many_parameters(specification):
        return latents
    upper = specification.upper
    unidentified = [
        latent
        for latent in latents
        if latent == upper and _has_too_small_clusters(specification, latent, largest_cluster)
    ]
    is_numeric = np.zeros(len(tree), dtype=bool)
    is_numeric[[copy for node in schema.declarations.numeric for copy in schema.copies_of(node)]] = True
    doubtful = [
        latent for latent in latents if latent != upper and _has_too_few_neighbours(specification, latent, is_numeric)
    ]
    unidentified += [latent for latent in doubtful if _is_among_free_tables(specification, latent)]
    # Ties, groups, covariates and other families may identify what free tables cannot. Only the rank tells.
    if doubtful and not unidentified and _lacks_rank(schema, specification, examples):
        return doubtful
    return unidentified


def can_identify(n_classes: int, neighbour_cards: Iterable[int]) -> bool:
    """Return False if a latent's free tables would be undetermined even with all its neighbours observed."""
    *others, largest = cards = sorted(card for card in neighbour_cards if card > 1) or [1]
    # Seen as a matrix of the largest neighbour against the others, their joint table has at most this rank.
    n_rows = math.prod(others)
    rank = min(n_classes, n_rows, largest)
    if n_classes * (sum(others) - len(others) + largest) > rank * (n_rows + largest - rank):
        return False
    # Three families pass that count and still fall one short. Three classes on four binary columns is the smallest.
    return (n_classes, cards) not in [
        (2 * largest - 1, [2, 2, largest, largest]),
        ((3 * largest - 1) / 2, [3, largest, largest]),
        (5, [3, 4, 4]),
    ]


def _has_too_many_parameters(specification: Specification) -> bool:
    """Return whether the model has more than the table of all answers has, in each group or class of clusters."""
    if specification.terms:  # Numbers and covariates bring cells without end.
        return False
    tree = specification.tree.single
    n_cells = math.prod(tree.card[tree.observed].tolist())
    if specification.upper is not None:
        n_cells *= int(tree.card[specification.upper])
    return specification.n_parameters > specification.tree.n_groups * (n_cells - 1)


def _has_too_small_clusters(specification: Specification, upper: int, largest_cluster: int) -> bool:
    """Return whether the clusters' latent has more parameters than the counts of classes in a cluster can show."""
    tree = specification.tree
    below = list(tree.children[upper])
    if not _is_among_free_tables(specification, upper) or not specification.has_table[below].all():
        return False
    n_classes = tree.card[below].tolist()
    n_kinds = math.prod(n_classes)  # of rows
    n_parameters = int(tree.card[upper]) * (1 + sum(n_classes) - len(below))
    return n_parameters > math.comb(largest_cluster + n_kinds - 1, n_kinds - 1)


def _has_too_few_neighbours(specification: Specification, latent: int, is_numeric: Bools) -> bool:
    """Return whether free tables around the latent would be undetermined. Tied columns count as one."""
    tree = specification.tree
    neighbours = np.array(tree.neighbours[latent], dtype=np.int64)
    if is_numeric[neighbours].any():  # A mixture of measurements or counts is identified by one column.
        return False
    _, distinct = np.unique(tree.table_at[neighbours], return_index=True)
    return not can_identify(int(tree.card[latent]), tree.card[neighbours[distinct]].tolist())


def _is_among_free_tables(specification: Specification, latent: int) -> bool:
    tree = specification.tree
    around = [latent, *tree.children[latent]]
    places = tree.table_at[around]
    is_shared = np.isin(tree.table_at[:-1], places).sum() > len(set(places.tolist()))
    return not is_shared and bool(specification.free_tables[around].all())


def _lacks_rank(schema: Schema, specification: Specification, examples: pd.DataFrame | None) -> bool:
    """Return whether the Jacobian lacks full rank at random models. It is the same at almost all, and never higher."""
    if specification.upper is not None or specification.n_parameters > _MOST_PARAMETERS:
        return False
    rng = np.random.default_rng(0)  # Any draw gives the same rank.
    designs = _choose_designs(schema, examples)
    n_patterns = max(_FEWEST_PATTERNS, math.ceil((500 + 10 * specification.n_parameters) / len(designs)))
    rows = designs.take(np.arange(len(designs)).repeat(n_patterns))
    return all(_is_singular_at_random(specification, rows, rng) for _ in range(2))


def _choose_designs(schema: Schema, examples: pd.DataFrame | None) -> Observations:
    """Return some rows with no gaps, which have all the groups and span the covariates in each."""
    if examples is None:
        return Observations(np.zeros((len(schema.columns), 1), dtype=np.int16))
    rows = schema.reader.observe(examples)
    n_numeric = schema.specification.n_numeric
    numbers = None if rows.numbers is None else np.vstack([np.zeros((n_numeric, len(rows))), rows.numbers[n_numeric:]])
    rows = replace(rows, codes=np.zeros_like(rows.codes), numbers=numbers)
    rows = rows.take(rows.distinct(schema.tree)[0])
    if rows.numbers is None:
        return rows
    by_group = (np.arange(len(rows))[places] for _, places in rows.by_group())
    return rows.take(np.concatenate([own[_spanning_rows(rows.numbers[:, own])] for own in by_group]))


def _spanning_rows(covariates: Floats) -> Ints:
    """Return rows from all over a (covariate, row) matrix, among which even its rarest label occurs."""
    n_rows = covariates.shape[1]
    pivots = qr(np.vstack([covariates, np.ones(n_rows)]), mode="r", pivoting=True)[1]
    return np.union1d(pivots[: len(covariates) + 1], np.linspace(0, n_rows - 1, _DESIGN_ROWS).astype(np.int64))


def _is_singular_at_random(specification: Specification, rows: Observations, rng: np.random.Generator) -> bool:
    """Return whether the scores of random answers lack full rank, under a random model far from any boundary."""
    tree = specification.tree
    drafts = drafts_of(specification)
    [draft] = drafts.random(rng, 1)
    draft[: tree.n_entries] = tree.normalize(rng.uniform(0.1, 1, tree.n_entries))
    theta = drafts.nearest(draft)
    coefficients = theta[specification.n_probabilities :]
    coefficients += rng.normal(0, 0.5, len(coefficients))
    rows = Distribution(specification, theta).redraw(rows, rng)
    cards = tree.single.card[tree.single.observed]
    rows = replace(rows, codes=rng.integers(cards[:, None], size=rows.codes.shape).astype(np.int16))
    chart = Chart.everywhere(specification, theta, len(rows))
    scores = chart.unit_scores(rows, np.ones(len(rows)), np.arange(len(rows)))
    values = np.linalg.svd(scores, compute_uv=False)
    return bool((values[1:] < np.minimum(_ROUNDING * values[0], _GAP * values[:-1])).any())
