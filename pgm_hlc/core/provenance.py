"""How each table of a network came about.

pgmpy hands an estimator's results to a network as CPDs alone. So the CPDs carry what the fit must leave behind, and
any network remembers it, through copies too. A table that is replaced takes its history with it.
"""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from pgmpy.base import DAG
from pgmpy.factors.discrete import TabularCPD

from ..support.arrays import Floats
from .entries import EARLIER_FIT
from .record import FitRecord


class Prior(NamedTuple):
    """The pseudo-counts of one table."""

    amount: float | Floats  # for every entry, or shaped (parent state, state)
    is_total: bool = False  # whether the entries share the amount, as they do BDeu's equivalent sample size

    def pseudo_counts(self, shape: tuple[int, ...]) -> Floats:
        return np.broadcast_to(self.amount / np.prod(shape) if self.is_total else self.amount, shape)


class Provenance(NamedTuple):
    is_fixed: bool = False
    prior: Prior | None = None
    record: FitRecord | None = None
    is_borrowed: bool = False  # whether it is fixed at an earlier fit's estimates, which are uncertain too

    @property
    def is_estimate(self) -> bool:
        """Whether its numbers come from data, in this fit or in an earlier one."""
        return self.is_borrowed or (self.record is not None and not self.is_fixed)

    @property
    def suits_one_shape(self) -> bool:
        """Whether it would mean nothing for a table with other states or another parent."""
        return self.is_fixed or (self.prior is not None and np.ndim(self.prior.amount) > 0)


class FittedCPD(TabularCPD):  # type: ignore[misc]
    """A `TabularCPD` that comes from a fit."""

    provenance = Provenance()
    places: Mapping[Any, int] | None = None  # of an ordinal column's answers on its scale

    def copy(self) -> Self:
        copied = super().copy()
        copied.__class__ = type(self)
        copied.provenance = self.provenance
        copied.places = self.places
        return copied  # type: ignore[no-any-return]


Provenances = Mapping[Hashable, Provenance]


def read_provenances(network: DAG) -> dict[Hashable, Provenance]:
    """Of the tables that came from a fit."""
    cpds = getattr(network, "cpds", ())
    return {cpd.variable: cpd.provenance for cpd in cpds if hasattr(cpd, "provenance") and cpd.variable in network}


def read_fixed_nodes(network: DAG) -> list[Hashable]:
    """The nodes whose tables the last fit held fixed."""
    return [node for node, each in read_provenances(network).items() if each.is_fixed]


def read_record(network: DAG) -> FitRecord | None:
    """The record of the fit that gave the network all its tables, if one did."""
    records = [provenance.record for provenance in read_provenances(network).values()]
    is_whole = len(records) == len(network) > 0 and records.count(records[0]) == len(records)
    return records[0] if is_whole else None


def recall_record(network: DAG) -> FitRecord | None:
    """The record of a fit that gave the network some table, or else that of the model that it was built from."""
    records = (provenance.record for provenance in read_provenances(network).values())
    return next(records, network.graph.get(EARLIER_FIT))
