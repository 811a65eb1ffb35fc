"""TEMPORARY: the old names of what is now in `results`."""

from ..support.arguments import Seed
from ..support.arrays import Bools, Floats
from ..support.workers import Workers
from .results import Function, Method, Results, lending

__all__ = ["Function", "Method", "Uncertainty"]


class Uncertainty:  # TEMPORARY: use `with working(..., results)`, `results.choose_method` and `results.intervals`.
    def __init__(
        self, inputs: Results, workers: Workers, method: Method | None = None, n_replicates: int = 500, seed: Seed = 0
    ) -> None:
        self.inputs = self.curvature = inputs
        self._workers = workers
        with lending(workers, inputs):
            self._method = inputs.choose_method(method, n_replicates, seed)
        self.df = inputs.rows.design_df

    def estimates(self, function: Function) -> Floats:
        return function(self.inputs.theta[None])[0]  # type: ignore[no-any-return]

    def errors(self, function: Function) -> Floats:
        with lending(self._workers, self.inputs):
            return self.inputs.errors(function, self._method)

    def intervals(
        self, function: Function, confidence: float, is_share: Bools | bool = False, is_positive: Bools | bool = False
    ) -> tuple[Floats, Floats, Floats]:
        with lending(self._workers, self.inputs):
            return self.inputs.intervals(function, confidence, is_share, is_positive, self._method)
