"""A latent tree as a problem, in logits that whiten the complete-data information at the optimum."""

from __future__ import annotations

import math

import numpy as np
from pgmpy.base import DAG
from scipy import sparse

from ..core.declarations import read_declarations
from ..core.fit import specify
from ..core.pgmpy_io import read_cpd_table, read_cpds
from ..core.provenance import read_provenances
from ..engine.observations import Observations
from ..engine.planned import Expectation
from ..engine.rows import row_log_likelihoods, sample
from ..engine.tree import FLOOR, Tree
from ..families.states import match_states
from ..inference.information import Information
from ..inference.likelihood import Likelihood
from ..inference.source import Source
from ..model.evidence import read_tables
from ..optimize.climb import climb
from ..optimize.surrogate import Surrogate
from ..optimize.update import make_rule
from ..optimize.variants import EntryChart, TreeSurrogate, steered
from ..support.arguments import Seed, read_count, read_seed
from ..support.arrays import MISSING, Codes, Floats
from ..support.wording import listing
from ..support.workers import Workers

_MOST_PATTERNS = 100_000
_NOMINAL_ROWS = 1e6  # of an exact population, which sets how rare an entry must be to count as 0
_PRECISION = 1e-7


class TreeSample:
    """Weighted rows, in the coordinates of their population."""

    def __init__(self, data: Source, chart: EntryChart) -> None:
        self._data = data
        self._chart = chart
        self._workers = Workers()
        self._n_rows = data.total_weight

    def log_likelihood(self, theta: Floats) -> float:
        return float(self._expect(theta).log_likelihoods[0]) / self._n_rows

    def surrogate(self, given: Floats) -> Surrogate:
        return TreeSurrogate(self._chart, self._expect(given).statistics[0] / self._n_rows)

    def _expect(self, theta: Floats) -> Expectation:
        tables = np.maximum(np.exp(self._chart.log_tables(theta)), FLOOR)
        return self._data.expect(tables[None], self._workers)


class TreePopulation(TreeSample):
    """The distribution of a model's columns. The optimum is the origin.

    Parameters
    ----------
    model
        A fitted tree of free tables. Up to 100,000 patterns of its columns are enumerated exactly.
    monte_carlo_rows, seed
        For a larger model: that many rows, simulated from `seed`, are the population, and the optimum is their maximum
        nearest to the model.
    """

    def __init__(self, model: DAG, monte_carlo_rows: int | None = None, seed: Seed = 0) -> None:
        if declared := [name for name in read_declarations(model).keywords if name != "waves"]:
            raise ValueError(
                f"The theory here is for trees of free tables, and this model declares {listing(declared)}. "
                "convergence_report takes any model."
            )
        self._schema, tables = read_tables(model)
        # The theorems are about the likelihood, so the fixed tables stay and a prior does not.
        fixed = {node: each for node, each in read_provenances(model).items() if each.is_fixed}
        self._specification = specify(self._schema, fixed)
        tree = self._schema.tree
        workers = Workers()
        if monte_carlo_rows is None:
            self._codes, self._weights = _enumerate(tree, tables)
        else:
            n_rows = read_count("monte_carlo_rows", monte_carlo_rows)
            unknown = np.full((len(self._schema.columns), n_rows), MISSING, dtype=np.int16)
            codes = sample(tree, tables, unknown, read_seed(seed))[tree.observed]
            rows, self._weights = Observations(codes).merged(tree, np.ones(n_rows))
            self._codes = rows.codes
        likelihood = Likelihood.of(self._specification, Observations(self._codes), self._weights, workers)
        if monte_carlo_rows is not None:
            tables = _nearest_maximum(likelihood, tables, workers)
        information = Information(likelihood, tables, workers)
        super().__init__(likelihood.source, _chart_off_the_boundary(information))
        self._tables = tables
        self.optimum = np.zeros(len(information.chart))

    def sample(self, n_rows: int, seed: Seed = None) -> TreeSample:
        counts = read_seed(seed).multinomial(read_count("n_rows", n_rows), self._weights / self._n_rows)
        codes = self._codes.compress(counts > 0, axis=1)
        weights = counts[counts > 0].astype(np.float64)
        return TreeSample(
            Likelihood.of(self._specification, Observations(codes), weights, self._workers).source, self._chart
        )

    def coordinates(self, model: DAG) -> Floats:
        """Where a model lies, once its classes are aligned with the optimum's.

        Parameters
        ----------
        model
            A fitted network with the same tree and states.

        Returns
        -------
        ndarray of shape (n_parameters,)
            Its whitened logits.
        """
        schema = self._schema
        cpds = read_cpds(model)
        if cpds.keys() != set(schema.nodes):
            raise ValueError("model must have a CPD for each of the population's nodes, and no others.")
        tables = np.concatenate([read_cpd_table(cpds[node], schema, "model").ravel() for node in schema.nodes])
        aligned = match_states(self._specification, tables, self._specification.exchangeable_latents, self._tables)
        return self._chart.coordinates(aligned)


def _chart_off_the_boundary(information: Information) -> EntryChart:
    """Return the chart of only those directions that change the tables, with the zeros held where they are."""
    chart = information.chart
    n_rows = information.likelihood.source.total_weight
    lengths = sparse.diags_array(np.sqrt(chart.tree.totals(information.counts) / chart.tables))
    basis = sparse.csr_array(chart.whitening @ chart.jacobian.T @ lengths)
    return EntryChart(chart.specification, chart.tables, information.counts / n_rows, basis)


def _nearest_maximum(likelihood: Likelihood, tables: Floats, workers: Workers) -> Floats:
    """The zeros stay, or the sample's noise would turn some into parameters that the true model lacks."""
    rule = make_rule(likelihood)._replace(precision=_PRECISION)

    def keep_zeros(surrogate: Surrogate, theta: Floats) -> Floats:
        return np.where(tables > FLOOR, surrogate.maximizer(), theta)

    [estimate] = climb(steered(likelihood, keep_zeros), rule, tables[None], workers)
    return estimate.theta


def _enumerate(tree: Tree, tables: Floats) -> tuple[Codes, Floats]:
    """Every possible pattern, with a weight in proportion to its probability."""
    cards = tree.card[tree.observed].tolist()
    if math.prod(cards) > _MOST_PATTERNS:
        raise ValueError(
            f"The model has over {_MOST_PATTERNS:,} patterns, too many to enumerate. "
            "Pass a number of rows to simulate, such as monte_carlo_rows=100_000."
        )
    codes = np.indices(cards, dtype=np.int16).reshape(len(cards), -1)
    weights = _NOMINAL_ROWS * np.exp(row_log_likelihoods(tree, tables, codes))
    return codes.compress(weights > 0, axis=1), weights[weights > 0]
