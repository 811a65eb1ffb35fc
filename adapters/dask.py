"""Dask DataFrames as data for the estimators and `log_likelihood`."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd
from pgmpy.base import DAG

from pgm_hlc import Sample
from pgm_hlc.core.pgmpy_io import read_fit
from pgm_hlc.data.frames import check_frame
from pgm_hlc.data.parts import Partition, check_clusters, read_partition
from pgm_hlc.data.weights import WeightType, read_weight_type
from pgm_hlc.inference.partitions import Partitioned
from pgm_hlc.model import prediction
from pgm_hlc.support.wording import suggestion

from .extras import require

if TYPE_CHECKING:
    import dask.dataframe as dd
    import distributed
else:
    dd, distributed = (require(module, "dask", "Work on a cluster") for module in ("dask.dataframe", "distributed"))

Part = TypeVar("Part")
Result = TypeVar("Result")

_SECONDS_BETWEEN_WAKINGS = 5.0


class _Futures(Partitioned[Part]):
    """Every part is the result of a task, so Dask makes it again if its worker dies."""

    def __init__(self, client: distributed.Client, futures: Sequence[distributed.Future]) -> None:
        are_none = _gather(client, client.map(_is_none, futures, pure=False))
        self._client = client
        self._futures = [future for future, is_none in zip(futures, are_none, strict=True) if not is_none]

    def collect(self, function: Callable[[Part], Result]) -> list[Result]:
        return _gather(self._client, self._submit(function))

    def keep(self, function: Callable[[Part], Result | None]) -> Partitioned[Result]:
        return _Futures(self._client, self._submit(function))

    def _submit(self, function: Callable[[Part], Any]) -> Any:
        return self._client.map(function, self._futures, pure=False)


class DistributedData(_Futures[Partition]):
    """What `distribute` returns. The workers hold its rows for as long as it exists.

    Parameters
    ----------
    frame, client, sample_weight, weight_type
        As for `distribute`.
    """

    def __init__(
        self,
        frame: dd.DataFrame,
        client: distributed.Client,
        sample_weight: Hashable | None,
        weight_type: WeightType = None,
    ) -> None:
        self._frame = client.persist(frame)
        self._weight_column = sample_weight
        self._weight_type = weight_type
        frames = client.compute(self._frame.to_delayed())
        read = partial(read_partition, weight_column=sample_weight, weight_type=weight_type)
        super().__init__(client, client.map(read, range(len(frames)), frames, pure=False))
        if not self._futures:
            raise ValueError("The data is empty: frame has no rows, or sample_weight is 0 for all of them.")

    def predict_probability(self, model: DAG) -> dd.DataFrame:
        """`model.predict_probability` as a lazy Dask DataFrame, with the partitions and the index of the data.

        Parameters
        ----------
        model
            A fitted model.

        Returns
        -------
        dask.dataframe.DataFrame
            A row per row of the data, with the posterior probability of each state.
        """
        schema = read_fit(model).schema
        no_rows = dd.utils.make_meta(self._frame)
        check_clusters(self, schema.declarations.nested_in)
        gaps = pd.DataFrame(index=[0], columns=no_rows.columns)
        check_frame(gaps, schema.declarations.given_among(gaps.columns))
        names = prediction.probability_columns(model, schema.observing(prediction.evidence_columns(schema, gaps)))[1]
        layout = pd.DataFrame(index=no_rows.index, columns=names, dtype=float)
        # A copy, because the model may be refitted before the result is computed.
        counts = None if schema.declarations.nested_in is None else self._weight_column
        predict = partial(_posteriors, model.copy(), layout, counts, self._weight_type)
        return self._frame.map_partitions(predict, meta=layout)


def distribute(
    frame: dd.DataFrame,
    client: distributed.Client,
    sample_weight: Hashable | None = None,
    weight_type: WeightType = None,
) -> DistributedData:
    """Load `frame` onto the workers of `client`, as data for the three estimators and `log_likelihood`.

    Parameters
    ----------
    frame
        A Dask DataFrame with a column for each observed node.
    client
        The client of the cluster.
    sample_weight
        The name of a column that holds each row's weight.
    weight_type
        "frequency" or "sampling", as for a `Sample`. A fit with a prior needs it, and so does the convergence report.

    Returns
    -------
    DistributedData
        It stands in the place of a pandas DataFrame.
    """
    if not isinstance(frame, dd.DataFrame):
        raise TypeError(
            f"frame must be a Dask DataFrame, not {type(frame).__module__}.{type(frame).__name__}. "
            "The estimators take a pandas DataFrame as it is."
        )
    if not isinstance(client, distributed.Client):
        raise TypeError(f"client must be a dask.distributed.Client, such as Client(cluster), not {client!r}.")
    if sample_weight is not None and not (pd.api.types.is_hashable(sample_weight) and sample_weight in frame.columns):
        raise ValueError(
            f"sample_weight must be the name of a column of frame, not {sample_weight!r}."
            f"{suggestion(sample_weight, frame.columns)}"
        )
    return DistributedData(frame, client, sample_weight, read_weight_type(weight_type))


def _gather(client: distributed.Client, futures: Sequence[distributed.Future]) -> list[Any]:
    """Return what `client.gather` does. During a long wait, clear the two stalls that a lost worker can leave."""
    gathered = threading.Event()

    def clear_stalls() -> None:
        while not gathered.wait(_SECONDS_BETWEEN_WAKINGS):
            try:
                _wake_scheduler(client)
                client.run(_abandon_lost_peers, on_error="ignore")
            except Exception:
                if not gathered.is_set():  # Once the wait is over, the user may close the client.
                    raise

    threading.Thread(target=clear_stalls, daemon=True).start()
    try:
        return list(client.gather(futures))
    finally:
        gathered.set()


def _wake_scheduler(client: distributed.Client) -> None:
    """Run an empty task, because the scheduler starts queued tasks when a task ends, but not when a worker is lost.

    If all running tasks needed that worker's parts, they are withdrawn, and the tasks that would make the parts again
    stay queued beside idle workers.
    """
    distributed.fire_and_forget(client.submit(_is_none, None, pure=False))


async def _abandon_lost_peers(dask_worker: distributed.Worker) -> None:
    """End this worker's transfers from workers that the scheduler has given up.

    Dask does so once, on the news of the loss. It misses a transfer that was ordered in the same batch of messages,
    since that has yet to connect. If the peer is frozen and not dead, the handshake then waits for ever, and the worker
    will not make the part itself until the transfer has ended.
    """
    peers = set(dask_worker.state.in_flight_workers)
    if peers:
        for peer in peers - set(await dask_worker.scheduler.ncores()):
            dask_worker.rpc.remove(peer)


def _is_none(part: object) -> bool:
    return part is None


def _posteriors(
    model: DAG, layout: pd.DataFrame, counts: Hashable | None, weight_type: WeightType, rows: pd.DataFrame
) -> pd.DataFrame:
    """Return one partition's results. Those of a multilevel model depend on the column of `counts`."""
    if not len(rows) or not read_fit(model).schema.reader.given.find_complete(rows).any():
        return layout.reindex(rows.index)
    if counts is None:
        return prediction.predict_probability(model, rows)
    if not rows[counts].any():
        return layout.reindex(rows.index)
    return prediction.predict_probability(model, Sample(rows, counts, weight_type))
