"""The paper's analysis, for any model and data."""

from __future__ import annotations

import math
from dataclasses import dataclass

import pandas as pd
from pgmpy.base import DAG
from scipy.stats import binomtest
from sklearn.exceptions import ConvergenceWarning

from ..data.sample import LocalData
from ..data.weights import Weights
from ..estimators.estimation import read_estimation
from ..estimators.restarts import tabulate
from ..estimators.tree_em import TreeEM, remembered_em, wrapped_tree_em
from ..optimize.climb import Estimate, climb, leave_saddles
from ..support.alerts import warn
from ..support.arguments import Seed, read_amount, read_count, read_seed
from ..support.progress import start_workers
from .shortfalls import ABSOLUTE_TOLERANCE, distinct_maxima, shortfalls

_CONFIDENCE = 0.99
_MAXIMA_SHOWN = 8


@dataclass(frozen=True, eq=False, repr=False)
class LocalMaxima:
    """Where many runs of EM ended. Runs are compared by their objective: without a prior, the log-likelihood.

    Attributes
    ----------
    runs
        A row per run: the columns of `MultipleRestartEM.runs_`, its `shortfall` and its `relative_shortfall`.
    tolerance
        How far below a maximum a run may end and still count as reaching it.
    """

    runs: pd.DataFrame
    tolerance: float

    @property
    def best(self) -> float:
        return float(self.runs["objective"].max())

    @property
    def maxima(self) -> pd.DataFrame:
        """The distinct maxima, highest first, with how many runs ended on each."""
        groups = distinct_maxima(self.runs["objective"], self.tolerance)
        heights = pd.Series([group[0] for group in groups], name="objective")
        return heights.to_frame().join(shortfalls(heights, self.best)).assign(n_runs=[len(group) for group in groups])

    @property
    def n_hits(self) -> int:
        return int((self.runs["shortfall"] <= self.tolerance).sum())

    @property
    def hit_rate(self) -> float:
        """The share of runs that reached the best maximum found."""
        return self.n_hits / len(self.runs)

    @property
    def hit_interval(self) -> tuple[float, float]:
        """The 95% Clopper-Pearson interval of the hit rate."""
        interval = binomtest(self.n_hits, len(self.runs)).proportion_ci()
        return float(interval.low), float(interval.high)

    def starts_needed(self, confidence: float = _CONFIDENCE) -> int:
        """How many starts include a hit with this probability.

        It assumes the low end of `hit_interval`, since even runs that all hit do not show that one start is enough.

        Parameters
        ----------
        confidence
            The probability that at least one start reaches the best maximum.

        Returns
        -------
        int
            The number of starts.
        """
        if not 0 < read_amount("confidence", confidence) < 1:
            raise ValueError(f"confidence must lie between 0 and 1, such as 0.99, not {confidence!r}.")
        return math.ceil(math.log1p(-confidence) / math.log1p(-self.hit_interval[0]))

    def __repr__(self) -> str:
        maxima = self.maxima
        low, high = self.hit_interval
        table = maxima.head(_MAXIMA_SHOWN).to_string(
            index=False, float_format="{:.3f}".format, formatters={"relative_shortfall": "{:.3%}".format}
        )
        lines = [
            f"{self.n_hits:,} of {len(self.runs):,} runs ended within {self.tolerance:g} of the best, {self.best:.3f}.",
            f"Hit rate: {self.hit_rate:.1%} (95% interval {low:.1%} to {high:.1%})",
            f"Starts for {_CONFIDENCE:.0%} confidence: {self.starts_needed():,}",
            f"Distinct maxima: {len(maxima):,}",
            table,
        ]
        if len(maxima) > _MAXIMA_SHOWN:
            lines.append(f"... and {len(maxima) - _MAXIMA_SHOWN:,} lower")
        if self.n_hits == 1:
            lines.append("Only one run reached the best, so there may well be a higher maximum. Raise n_runs.")
        return "\n".join(lines)


def local_maxima(
    model: DAG,
    data: LocalData,
    sample_weight: Weights = None,
    *,
    n_runs: int = 100,
    estimator: TreeEM | None = None,
    tolerance: float = ABSOLUTE_TOLERANCE,
    seed: Seed = None,
    n_jobs: int | None = -1,
    show_progress: bool = True,
) -> LocalMaxima:
    """Run EM to convergence from many random starts, and see where the runs end. `model` is left as it is.

    Parameters
    ----------
    model, data, sample_weight
        As for an estimator's `fit`.
    n_runs
        The number of starts.
    estimator
        The `TreeEM` whose settings each run takes. The paper's is `TreeEM(accelerate=False, tol=1e-4)`.
        Every start is random, so `init_cpds` supply only `fixed` tables. By default the runs keep the fixed tables and
        the prior of the model's last fit.
    tolerance
        Runs that end this close, in log-likelihood, are on the same maximum.
    seed
        Seeds the starts, in place of the estimator's seed. If neither is given it is 0.
    n_jobs
        The number of threads, or -1 for one per core. It does not change the result.
    show_progress
        Whether to show a bar in a terminal or a notebook.

    Returns
    -------
    LocalMaxima
        The runs, the distinct maxima, and how often the best was reached.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> model = HLCModel.latent_class(list("ABCD"), n_classes=2)
    >>> round(local_maxima(model, datasets.load("values"), n_runs=20, seed=0).best, 2)
    -504.47
    """
    em = remembered_em(model) if estimator is None else wrapped_tree_em(estimator)
    n_runs = read_count("n_runs", n_runs)
    tolerance = read_amount("tolerance", tolerance)
    rng = read_seed((em.seed or 0) if seed is None else seed)
    with start_workers(n_jobs, show_progress and em.show_progress, "Local maxima") as workers:
        estimation = read_estimation(em, model, data, sample_weight, workers)
        starts = estimation.draw_starts(rng, n_runs + 1)[1:]  # the first holds init_cpds
        estimates = climb(estimation.likelihood, estimation.rule, starts, workers)
        nudges = rng.spawn(n_runs)

        def finish(run: int) -> Estimate:
            return leave_saddles(estimation.likelihood, estimation.rule, estimates[run], nudges[run], workers)

        runs = tabulate(workers.map(finish, range(n_runs)), "run")
    if runs["failed"].all():
        raise ValueError("The log-likelihood is not finite from any start. Check sample_weight and the prior.")
    if n_cut_short := int((~runs["converged"] & ~runs["failed"]).sum()):
        warn(
            f"{n_cut_short:,} of {n_runs:,} runs reached max_iter={em.max_iter} before they converged, "
            "and may pass for distinct maxima. Raise max_iter.",
            ConvergenceWarning,
        )
    return LocalMaxima(runs.join(shortfalls(runs["objective"], runs["objective"].max())), tolerance)
