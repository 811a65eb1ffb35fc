"""EM on a Dask cluster of two worker processes, beside the same steps on two local threads."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from common import seconds
from distributed import Client, LocalCluster

from pgm_hlc import HLCModel, TreeEM
from pgm_hlc.data.parts import Data
from pgm_hlc.estimators.estimation import read_estimation
from pgm_hlc.optimize.climb import climb
from pgm_hlc.study import strong_dependence_model
from pgm_hlc.support.workers import Workers
from pgm_hlc_adapters.dask import distribute

_N_WORKERS = 2
_N_STEPS = 3
_TINY_PARTITION = 50  # rows, so few that an iteration is all overhead


def write_rows(model: HLCModel, folder: Path, n_rows: int, n_partitions: int) -> None:
    folder.mkdir()

    def write(number: int) -> None:
        rows = model.simulate(n_rows // n_partitions, seed=number).astype(np.int8)
        rows.to_parquet(folder / f"{number:04}.parquet", index=False)

    with Workers(_N_WORKERS) as workers:
        workers.map(write, range(n_partitions))


def time_em(model: HLCModel, read: Callable[[], Data], memory: Callable[[], float]) -> dict[str, float]:
    started = time.perf_counter()
    data = read()
    with Workers(_N_WORKERS) as workers:
        problem = read_estimation(TreeEM(), model, data, None, workers)
        rule, start = problem.rule.plain_steps(_N_STEPS), problem.draw_starts(np.random.default_rng(0), 1)
        problem.likelihood.source.expect(start, workers)  # which lays out the plans
        reading = time.perf_counter() - started
        [estimate] = climb(problem.likelihood, rule, start, workers)
        n_passes = _N_STEPS + 1  # the last scores the result
        iteration = seconds(lambda: climb(problem.likelihood, rule, start, workers), repeats=2) / n_passes
    return {
        "Read, encode and plan (s)": reading,
        "Iteration (ms)": 1000 * iteration,
        "Memory of the largest process (MB)": memory(),
        "Log-likelihood": estimate.log_likelihood,
    }


def megabytes() -> float:
    return psutil.Process().memory_info().rss / 1e6


def on_cluster(model: HLCModel, folder: Path, client: Client) -> dict[str, float]:
    frame = dd.read_parquet(folder, split_row_groups=False)
    return time_em(model, lambda: distribute(frame, client), lambda: max(client.run(megabytes).values()))


def locally(model: HLCModel, folder: Path) -> dict[str, float]:
    return time_em(model, lambda: pd.read_parquet(folder), megabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--partitions", type=int, default=8)
    args = parser.parse_args()
    model = strong_dependence_model(3, seed=0)

    with tempfile.TemporaryDirectory() as scratch:
        tiny, full = Path(scratch, "tiny"), Path(scratch, "full")
        write_rows(model, tiny, _TINY_PARTITION * args.partitions, args.partitions)
        write_rows(model, full, args.rows, args.partitions)
        locally(model, tiny)  # so that the workers find the kernels compiled
        loopback = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": scratch}
        # With no limit, Dask spills nothing to disk, so the memory is what the fit needs.
        cluster = LocalCluster(n_workers=_N_WORKERS, threads_per_worker=1, memory_limit=0, **loopback)
        with cluster, Client(cluster) as client:
            idle = on_cluster(model, tiny, client)
            results = {"Cluster": on_cluster(model, full, client)}
        results["Local"] = locally(model, full)

    print(f"{args.rows:,} rows of {len(model) - len(model.latents)} columns in {args.partitions} Parquet files")
    print(pd.DataFrame(results).to_string(float_format="{:,.1f}".format))
    print(f"Overhead, with {_TINY_PARTITION} rows in each partition: {idle['Iteration (ms)']:.1f} ms per iteration")
    print(f"A worker with those few rows: {idle['Memory of the largest process (MB)']:,.0f} MB")
    even = args.rows * idle["Iteration (ms)"] / results["Local"]["Iteration (ms)"]
    print(f"At this cost per row, a local iteration takes as long as the overhead at {even:,.0f} rows")


if __name__ == "__main__":
    main()
