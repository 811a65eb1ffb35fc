"""Structure learning, with the conventions of pgmpy's causal discovery estimators."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Literal, Self

import networkx as nx
import numpy as np
import pandas as pd
from pgmpy.base import DAG
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from ..core.builder import build_schema
from ..core.declarations import Declarations, FamilyChoice, read_declarations, read_families
from ..core.entries import adopt_entries, copy_codebook, refuse_gap_codes
from ..core.pgmpy_io import read_fit
from ..core.record import FitRecord, installed_version
from ..core.schema import Schema
from ..data.frames import StateChoice
from ..data.parts import Data, Dataset, as_dataset
from ..data.rows import RowCounts
from ..data.sample import Sample
from ..data.suspects import find_dummy_columns, refuse_suspect_columns, warn_of_dummies
from ..data.used_rows import UsedRows
from ..data.weights import Weights, WeightType, unstated_type_error
from ..estimators.diagnostics import warn_of_dropped_design, warn_of_unidentified
from ..estimators.global_search import UnreplicatedWarning
from ..estimators.identifiability import find_unidentified
from ..estimators.schemas import recall_scales
from ..support.alerts import warn
from ..support.arguments import Seed, read_amount, read_seed, recordable
from ..support.clock import CLOCK
from ..support.limits import MAX_COLUMN_STATES, check_limit
from ..support.options import option
from ..support.progress import start_workers
from .answers import Answers, SortedRows, read_part
from .columns import SearchColumns
from .naming import as_model, check_leaves, read_goal, read_start, warn_of_lost_names
from .policy import StructureSearch
from .prediction import PredictiveSearch
from .tuning import StructureTuning

CRITERIA = ("bic", "aic", "holdout")


class LatentTreeSearch(BaseEstimator):  # type: ignore[misc]
    """Learn a latent tree model from a table: its latents, their numbers of states, and its edges.

    Parameters
    ----------
    seed
        Fixes the result, unless the search is cut short.
    criterion
        "bic" or "aic", or "holdout" for the likelihood of a random fifth of the rows, which favours prediction.
    max_states
        The most states that a latent may have.
    start
        A model over the same columns, fitted or not, to start from.
    groups
        Lists of columns that must share a parent. For a `group` of rows, pass `model_` to `LatentTreeModel`.
    columns
        The columns to model. By default all, and any that has no family and looks like an identifier, a count
        or a measurement is refused.
    effort
        Scales the work after the first search, and how many searches must agree. Work is counted, not timed.
    time_limit
        Seconds after which the best model so far is returned, as it is after Ctrl-C.
    weight_type
        "frequency" or "sampling". It is needed for any weights but those of an evident frequency table: see `Sample`.
    n_jobs
        The number of threads, or -1 for one per core. It does not change the result.
    show_progress
        Show a progress bar for a search that takes over a second.
    families
        "categorical", "ordinal", "gaussian", "poisson", a `Gaussian` or a family of your own, for all columns or in a
        dict for some. Gaussian columns under one latent get a covariance matrix in each class where that pays, unless
        they have equal variances. A column that is not named has its family in `start`, or else is categorical.

    Attributes
    ----------
    model_
        The fitted `HLCModel` or, with measurements or counts, `LatentTreeModel`. Its latents are H1, H2, ... from the
        root down, and the root is central. It is regular if all columns are categorical.
    score_
        Log-likelihood − parameters / 2 × ln N. For "aic", log-likelihood − parameters. For "holdout", the held-out
        log-likelihood before the last fit, which uses all rows.
    log_likelihood_
        That of `model_` on all rows.
    trace_
        The moves that led to the model: each `move`, its `columns`, its screened `gain`, and the `score` afterwards.
    n_agreeing_
        How many independent searches reached `score_`, to within 0.5. At 1 a better tree may exist, and a warning
        says so. It is None for "holdout", and for a search that was stopped.
    finished_
        False if the time limit or Ctrl-C ended the search.
    interrupted_
        Whether it was Ctrl-C.
    causal_graph_, adjacency_matrix_, n_features_in_, feature_names_in_
        As in pgmpy. The data does not decide the direction of the edges: any latent could be the root.

    Examples
    --------
    >>> from pgm_hlc import datasets
    >>> search = LatentTreeSearch().fit(datasets.load("values"))
    >>> search.model_.latent_card, round(search.log_likelihood_, 1)
    ({'H1': 2}, -504.5)
    """

    _tuning = StructureTuning()  # Benchmarks replace it.

    def __init__(
        self,
        seed: Seed = 0,
        criterion: Literal["bic", "aic", "holdout"] = "bic",
        max_states: int | None = None,
        start: DAG | None = None,
        groups: Sequence[Collection[Hashable]] | None = None,
        columns: Sequence[Hashable] | None = None,
        effort: float = 1.0,
        time_limit: float | None = None,
        weight_type: WeightType = None,
        n_jobs: int | None = -1,
        show_progress: bool = True,
        families: FamilyChoice = None,
    ) -> None:
        self.seed = seed
        self.criterion = criterion
        self.max_states = max_states
        self.start = start
        self.groups = groups
        self.columns = columns
        self.effort = effort
        self.time_limit = time_limit
        self.weight_type = weight_type
        self.n_jobs = n_jobs
        self.show_progress = show_progress
        self.families = families

    def fit(self, data: Data, sample_weight: Weights = None, *, weight_type: WeightType = None) -> Self:
        """Search, and store the results. Gaps are summed out.

        Parameters
        ----------
        data
            A DataFrame, a `Sample`, or the result of `distribute`.
        sample_weight
            A column name, or a weight per row.
        weight_type
            Their type, in place of the search's own `weight_type`.

        Returns
        -------
        LatentTreeSearch
            The search itself, with the model in `model_`.
        """
        seconds = math.inf if self.time_limit is None else read_amount("time_limit", self.time_limit)
        deadline = CLOCK.now() + seconds
        seed = recordable(self.seed)
        rng = read_seed(seed)
        effort = read_amount("effort", self.effort, positive=True)
        if self.criterion not in CRITERIA:
            raise ValueError(f"criterion must be 'bic', 'aic' or 'holdout', not {self.criterion!r}.")
        dataset = as_dataset(data, sample_weight, weight_type or self.weight_type)
        if isinstance(self.start, DAG):
            refuse_gap_codes(self.start, dataset)
        columns, examples = self._read_columns(dataset)
        answers, tally = _read_answers(dataset, columns)

        with start_workers(self.n_jobs, self.show_progress, "Learning", deadline) as workers:
            settings = self.criterion, self.max_states, self.groups, workers, self._tuning
            goal = read_goal(columns, answers.total_weight, *settings)
            start = None
            if self.start is not None:
                start = read_start(self.start, goal)
                warn_of_dropped_design(self.start, tally, dataset)
                warn_of_lost_names(self.start)
            search = (PredictiveSearch if self.criterion == "holdout" else StructureSearch)(answers, goal, effort, rng)
            try:
                search.run(start)
                self.finished_ = True
                self.interrupted_ = False
            except (KeyboardInterrupt, TimeoutError) as stop:
                self.finished_ = False
                self.interrupted_ = isinstance(stop, KeyboardInterrupt)
        with start_workers(self.n_jobs, False, "") as workers:
            found = search.conclude(start, workers)

        record = FitRecord(
            *tally,
            estimator=type(self).__name__,
            seed=seed if isinstance(seed, int) else None,
            finished=self.finished_,
            n_searches=found.n_searches,
            n_agreeing=found.n_agreeing,
            version=installed_version(),
            criterion=self.criterion,
            max_states=None if self.max_states is None else goal.max_states,
            n_sibling_sets=len({group for group in goal.group_of if len(group) > 1}) or None,
        )
        model = as_model(found.model, columns, record)
        if self.start is not None:
            copy_codebook(self.start, model)
        self.model_ = adopt_entries(model, dataset).order_classes()
        self.score_ = found.score
        self.log_likelihood_ = found.log_likelihood
        self.n_agreeing_ = found.n_agreeing
        moves = [move._replace(columns=[columns.names[place] for place in move.columns]) for move in found.model.trace]  # type: ignore[misc]
        self.trace_ = pd.DataFrame(moves, columns=["move", "columns", "gain", "score"])
        self.causal_graph_ = DAG(list(self.model_.edges), latents=self.model_.latents)
        self.adjacency_matrix_ = nx.to_pandas_adjacency(nx.DiGraph(list(self.model_.edges)), dtype=np.dtype(np.int8))
        self.n_features_in_ = len(columns.names)
        self.feature_names_in_ = np.fromiter(columns.names, dtype=object)
        if self.criterion != "holdout":  # Its classes are not meant to be read.
            schema = read_fit(self.model_).schema
            warn_of_unidentified(find_unidentified(schema, schema.specification, examples))
        if not self.finished_:
            warn(
                "The search was stopped before it finished, so this is only the best model so far.", ConvergenceWarning
            )
        elif self.n_agreeing_ == 1:
            warn(
                f"The best tree was found only once, so a better one may exist. Raise {option('effort')}.",
                UnreplicatedWarning,
            )
        return self

    def _read_columns(self, data: Dataset) -> tuple[SearchColumns, pd.DataFrame | None]:
        """Also return some of the rows, if any column is numeric."""
        if isinstance(self.columns, str):
            raise ValueError(f"columns must be a list of column names, not {self.columns!r}.")
        present = data.collect(attrgetter("columns"))[0]
        columns = list(dict.fromkeys(present if self.columns is None else self.columns))
        if not columns:
            raise ValueError("There is no column to model.")
        check_limit("The data", len(columns), "columns", MAX_COLUMN_STATES, "Leave some out.")
        if self.start is not None:
            check_leaves(self.start, columns)
        declared = Declarations(read_families(self._with_families_of_start(columns), columns))
        categorical = [name for name in columns if name not in declared.families]
        if self.columns is None and isinstance(data, Sample):
            refuse_suspect_columns(UsedRows(data, columns).find_examples(()).frame[categorical])
        roots = dict.fromkeys(columns)
        trusted = () if self.columns is None else roots
        choice = recall_scales(self.start, declared) if isinstance(self.start, DAG) else StateChoice()
        built = build_schema(data, roots, {}, declared, choice, trusted)
        return SearchColumns(built.schema), built.frame

    def _with_families_of_start(self, columns: list[Hashable]) -> FamilyChoice:
        """Return `families`, in which a column that is not named has the family that it has in `start`."""
        if not isinstance(self.start, DAG) or not (self.families is None or isinstance(self.families, Mapping)):
            return self.families
        of_start = read_declarations(self.start).families
        return {**{name: of_start[name] for name in columns if name in of_start}, **(self.families or {})}


def _read_answers(data: Dataset, columns: SearchColumns) -> tuple[Answers, RowCounts]:
    counts_by_part, dummies_by_part = zip(*data.collect(partial(_inspect_part, columns.alone)), strict=True)
    counts = RowCounts.total(counts_by_part)
    if counts.weighting == "unstated":  # The criteria need to know N.
        raise unstated_type_error(counts.weight_column)
    counts.announce(columns.alone.reader)
    warn_of_dummies(max(dummies_by_part, key=len))
    if isinstance(data, Sample):
        rows = data.rows(columns.alone.reader)
        return Answers(SortedRows.of(rows.observations, columns, rows.weights), columns), counts
    return Answers(data.keep(partial(read_part, columns, counts.scale)), columns), counts.scaled()


def _inspect_part(schema: Schema, part: Sample) -> tuple[RowCounts, list[Hashable]]:
    """Return a part's counts, and those of its columns that look like the dummies of one item."""
    rows = part.rows(schema.reader)
    return RowCounts.of(rows), find_dummy_columns(rows.codes, {name: schema.states[name] for name in schema.columns})
