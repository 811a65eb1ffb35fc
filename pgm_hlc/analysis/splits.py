"""How sure a learned tree's edges are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from functools import partial
from itertools import chain
from typing import Literal

import numpy as np
import pandas as pd
from pgmpy.base import DAG

from ..conditions import check_hlc
from ..core.declarations import read_declarations
from ..data.weights import Weights, WeightType
from ..structure.answers import SortedRows
from ..structure.bootstrap import replicate_splits
from ..structure.columns import SearchColumns
from ..structure.compare import splits_of
from ..structure.naming import read_goal
from ..structure.tuning import StructureTuning
from ..support.arguments import Seed, read_amount, read_count, read_seed
from ..support.progress import start_workers
from ..support.wording import listing
from ..support.workers import Workers
from .replicates import spread
from .results import AnalysisData, read_results


def split_support(
    model: DAG,
    data: AnalysisData,
    sample_weight: Weights = None,
    *,
    weight_type: WeightType = None,
    n_replicates: int = 100,
    criterion: Literal["bic", "aic"] = "bic",
    max_states: int | None = None,
    groups: Sequence[Collection[Hashable]] | None = None,
    effort: float = 1.0,
    seed: Seed = 0,
    n_jobs: int | None = -1,
    show_progress: bool = True,
) -> pd.DataFrame:
    """For each edge between latents, the share of bootstrap trees that split the columns as it does (Felsenstein 1985).

    Each replicate draws the rows with replacement, and learns a tree by a short search that knows nothing of `model`.

    Parameters
    ----------
    model
        A fitted tree, such as `LatentTreeSearch.model_`. The searches use its `families`.
    data, sample_weight, weight_type
        Those of the fit, as for `fit_statistics`. The data may be a `Sample`.
    n_replicates, seed
        The number of bootstrap samples, and their seed.
    criterion, max_states, groups
        As for `LatentTreeSearch`. Pass those with which the model was learned.
    effort
        Scales the number of searches in each replicate, which is 2 by default.
    n_jobs, show_progress
        The number of threads, or -1 for one per core, and whether to show a progress bar.

    Returns
    -------
    pandas.DataFrame
        A row per edge, indexed by `parent` and `child`, with its `support` from 0 to 1 and the `columns` below it.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> data = datasets.load("election")[["MORALG", "CARESG", "KNOWG", "MORALB", "CARESB", "KNOWB"]]
    >>> edges = [("Gore", "Bush")] + [("Gore" if name.endswith("G") else "Bush", name) for name in data]
    >>> model = HLCModel(edges, latent_card=3).fit(data)
    >>> split_support(model, data, n_replicates=5)["support"].tolist()
    [1.0]
    """
    declared = read_declarations(model)
    if others := [name for name in declared.keywords if name not in ("families", "joint")]:
        raise ValueError(f"The tree search learns no model with {listing(others)}, so it cannot bootstrap one.")
    check_hlc(DAG(list(model.edges), latents=model.latents))
    if not set(chain(*declared.joint)) <= set(declared.numeric):
        raise ValueError("The tree search joins only Gaussian columns, so it cannot bootstrap this model.")
    if criterion not in ("bic", "aic"):
        raise ValueError(f"criterion must be 'bic' or 'aic', not {criterion!r}.")
    results = read_results(model, data, sample_weight, weight_type)
    schema = results.schema
    rows = results.rows
    tree = schema.tree
    columns = list(schema.columns)
    searched = SearchColumns.of(schema)
    goal = read_goal(searched, rows.n, criterion, max_states, groups, Workers(), StructureTuning())
    part = SortedRows.of(rows.observations, searched, rows.weights)
    replicate = partial(replicate_splits, part, goal, read_amount("effort", effort, positive=True))
    rngs = read_seed(seed).spawn(read_count("n_replicates", n_replicates))
    splits = splits_of(tree, tree.column.tolist())
    children = tree.latents[1:].tolist()
    with start_workers(n_jobs, show_progress, "Bootstrapping trees") as workers:
        counts = Counter(chain.from_iterable(spread(replicate, rngs if children else [], workers)))

    below = [[name] if is_column else [] for name, is_column in zip(schema.nodes, tree.observed, strict=True)]
    for node in range(len(tree) - 1, 0, -1):
        below[tree.parent[node]] += below[node]
    ends = [[schema.nodes[node] for node in nodes] for nodes in (tree.parent[children], children)]
    place = {name: place for place, name in enumerate(columns)}
    return pd.DataFrame(
        {
            "support": np.array([counts[splits[child]] / len(rngs) for child in children]),
            "columns": pd.Series([sorted(below[child], key=place.__getitem__) for child in children], dtype=object),
        }
    ).set_axis(pd.MultiIndex.from_arrays(ends, names=["parent", "child"]))
