"""pgmpy's older estimator interface, which most published scripts use."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import pandas as pd
from pgmpy.base import DAG
from pgmpy.factors.discrete import TabularCPD
from pgmpy.parameter_estimator import DiscreteBayesianEstimator

from pgm_hlc import LatentTreeModel, Sample, TreeEM
from pgm_hlc.core.declarations import DECLARATIONS, read_declarations
from pgm_hlc.data.frames import StateChoice, find_labels
from pgm_hlc.data.parts import Data
from pgm_hlc.data.sample import as_frame
from pgm_hlc.support.arguments import Seed
from pgm_hlc.support.wording import listing

_MAX_ITER = TreeEM().max_iter


class ExpectationMaximization:
    """`TreeEM` in the shape of `pgmpy.estimators.ExpectationMaximization`.

    Parameters
    ----------
    model
        A pgmpy network in which no node has more than one parent.
    data
        A frame with a column for each observed node, or distributed data. Its columns may be sparse.
    state_names
        The states of any nodes, in order. The default is the labels that the data holds.

    Attributes
    ----------
    estimator_
        The `TreeEM` of the last `get_parameters`, with its `log_likelihood_` and other results.

    Examples
    --------
    >>> from pgm_hlc import HLCModel, datasets
    >>> em = ExpectationMaximization(HLCModel.latent_class(list("ABCD"), 2), datasets.load("values"))
    >>> cpds = em.get_parameters(seed=0)
    >>> print(len(cpds), round(em.estimator_.log_likelihood_, 2))
    5 -504.47
    """

    def __init__(self, model: DAG, data: Data, state_names: Mapping[Any, Sequence[Any]] | None = None) -> None:
        if not isinstance(model, DAG):
            raise NotImplementedError(f"model must be a DAG or a DiscreteBayesianNetwork, not {type(model).__name__}.")
        self.model = model
        self.data = data
        self._declared_states = state_names

    @property
    def state_names(self) -> dict[Hashable, list[Any]]:
        """The states of the columns, as in pgmpy, and after `get_parameters` those of every node."""
        if hasattr(self, "estimator_"):
            return dict(self.estimator_.state_names_)
        states = {name: list(labels) for name, labels in (self._declared_states or {}).items()}
        if isinstance(self.data, pd.DataFrame | Sample):  # Rows on a cluster are first read by the fit.
            frame = as_frame(self.data)
            numeric = read_declarations(self.model).numeric
            columns = [name for name in frame.columns if name in self.model and name not in numeric]
            found = zip(columns, find_labels(frame, columns), strict=True)
            states |= {name: StateChoice(states)(name, labels) for name, labels in found if labels}
        return states

    def get_parameters(
        self,
        latent_card: Mapping[Any, int] | None = None,
        apply_smoothing: bool = False,
        max_iter: int = _MAX_ITER,
        atol: float | None = None,
        n_jobs: int | None = -1,
        batch_size: int = 1000,
        seed: Seed = None,
        init_cpds: Mapping[Any, TabularCPD] | str | None = None,
        show_progress: bool = True,
        **prior: Any,
    ) -> list[TabularCPD]:
        """Fit the tables by EM. The model is left as it is and, as in pgmpy, its own CPDs are ignored.

        Parameters
        ----------
        latent_card
            The number of states of each latent.
        apply_smoothing
            Whether to estimate under a Dirichlet prior.
        max_iter, atol, n_jobs, batch_size, seed, init_cpds, show_progress
            As for `TreeEM`.
        **prior
            With `apply_smoothing`: pgmpy's `prior_type`, `equivalent_sample_size` and `pseudo_counts`.

        Returns
        -------
        list of TabularCPD
            A CPD for each node.
        """
        if prior and not apply_smoothing:
            raise TypeError(f"get_parameters got {listing(prior)}. The arguments of a prior need apply_smoothing=True.")
        if isinstance(self.model, LatentTreeModel) and isinstance(latent_card, Mapping | None):
            latent_card = {**self.model.latent_card, **(latent_card or {})}
        structure = DAG()
        structure.add_nodes_from(list(self.model))
        structure.add_edges_from(list(self.model.edges))
        structure.latents = self.model.latents
        structure.graph[DECLARATIONS] = read_declarations(self.model)
        self.estimator_ = TreeEM(
            state_names=self._declared_states,
            latent_card=latent_card,
            m_step_estimator=DiscreteBayesianEstimator(**prior) if apply_smoothing else None,
            max_iter=max_iter,
            atol=atol,
            n_jobs=n_jobs,
            batch_size=batch_size,
            seed=seed,
            init_cpds=init_cpds,
            show_progress=show_progress,
        ).fit(structure, self.data)
        return list(self.estimator_.parameters_)
