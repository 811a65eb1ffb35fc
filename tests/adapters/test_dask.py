import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, Event, LocalCluster, get_task_stream, wait
from numpy.testing import assert_allclose, assert_array_equal
from pgmpy.factors.discrete import TabularCPD

from pgm_hlc import (
    GlobalSearchEM,
    HLCModel,
    ImpossibleRowWarning,
    LatentTreeModel,
    MultipleRestartEM,
    Sample,
    TreeEM,
    analysis,
    datasets,
    log_likelihood,
    study,
)
from pgm_hlc.core.pgmpy_io import read_fit
from pgm_hlc.estimators.averaging import with_margins
from pgm_hlc.estimators.estimation import read_estimation
from pgm_hlc.inference.partitions import PartitionedSource
from pgm_hlc.support.workers import Workers
from pgm_hlc_adapters import dask as adapter
from pgm_hlc_adapters.dask import distribute

from ..general import model_of, table
from ..seams import ITEMS, survey

TREE = HLCModel([("G", "H"), ("G", "a"), ("G", "b"), ("G", "c"), ("H", "d"), ("H", "e"), ("H", "f")])
CUTS = [0, 150, 150, 400, 600]  # the second partition is empty
PATIENCE = 60  # seconds, for what takes a moment on an idle machine


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    # Compiled here, the kernels reach the workers through the cache.
    HLCModel.latent_class(list("ABCD"), 2).fit(datasets.load("values"), TreeEM(seed=0, show_progress=False))
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path_factory.mktemp("dask")}
    # Even with no dashboard, the scheduler serves its health over HTTP, and warns if port 8787 is taken.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    # By default a worker that takes over 15 s to restart, as on a busy machine, is closed and never replaced.
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def rows():
    """Noisy copies of two linked coins, with gaps, weights, and a label that only the last partition has."""
    rng = np.random.default_rng(0)
    g = rng.random(600) < 0.35
    h = g ^ (rng.random(600) < 0.2)
    columns = {name: coin ^ (rng.random(600) < 0.1) for name, coin in zip("abcdef", [g, g, g, h, h, h], strict=True)}
    rows = pd.DataFrame(columns).astype(float).assign(weight=rng.integers(4, size=600))
    rows["a"] = rows["a"].map({0: "no", 1: "yes"})
    rows.loc[590, ["a", "weight"]] = "maybe", 1
    rows.loc[5, ["a", "weight"]] = "uncounted", 0
    rows.loc[:149, "b"] = np.nan
    return rows


@pytest.fixture(scope="module")
def frame(rows):
    return dd.from_map(lambda ends: rows.iloc[slice(*ends)], list(itertools.pairwise(CUTS)))


@pytest.fixture(scope="module")
def data(frame, client):
    return distribute(frame, client, sample_weight="weight")


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "The cluster never reached the state that the test needs."
        time.sleep(0.01)


def test_a_wait_ends_although_a_lost_worker_leaves_tasks_queued_and_a_transfer_open(client, monkeypatch):
    """It comes first, because any other data that the lost worker held would set the queue going."""
    scheduler = client.cluster.scheduler
    victim, survivor = client.nthreads()
    monkeypatch.setattr(adapter, "_SECONDS_BETWEEN_WAKINGS", 0.05)
    # On a busy machine, the survivor could steal a task that must run on the victim.
    monkeypatch.setattr(scheduler.extensions["stealing"], "move_task_request", lambda *_: None)
    keep_busy = Event()
    busy = client.map(lambda _: keep_busy.wait(PATIENCE), range(2), workers=[survivor])
    wait_until(lambda: len(scheduler.workers[survivor].processing) == 2)
    parts = client.map(str, client.map(abs, range(6)))
    wait(parts, PATIENCE)
    wait_until(lambda: not any(str(task.key).startswith("abs") for task in list(scheduler.workers[victim].has_what)))
    # Made again after the parts, the sources are the first that the scheduler misses, while the survivor is still full.
    sources = client.map(abs, range(6))
    wait(sources, PATIENCE)
    keep_busy.set()
    wait(busy, PATIENCE)

    process = psutil.Process(client.run(os.getpid)[victim])
    process.suspend()
    with ThreadPoolExecutor(1) as waiter:
        try:
            # The survivor gets its tasks and the news of the loss in one batch, as it may from a busy scheduler.
            stream = scheduler.stream_comms[survivor]
            batch = []
            with monkeypatch.context() as held_back:
                held_back.setattr(stream, "send", lambda *messages: batch.extend(messages))
                results = client.map(int, parts, workers=[survivor])
                wait_until(lambda: len(scheduler.workers[survivor].processing) == 6)
                client.sync(scheduler.remove_worker, victim, stimulus_id="lost")
            scheduler.loop.add_callback(stream.send, *batch)
            assert waiter.submit(adapter._gather, client, results).result(PATIENCE) == list(range(6))
        finally:
            process.kill()
    client.wait_for_workers(2, PATIENCE)


def fit_both(estimator, data, rows):
    local = estimator.clone().fit(TREE, rows, rows["weight"])
    return estimator.fit(TREE, data), local


def assert_same_steps(found, expected):
    assert found.state_names_ == expected.state_names_
    assert_allclose(found.history_, expected.history_, rtol=0, atol=1e-8)
    for cpd, local_cpd in zip(found.parameters_, expected.parameters_, strict=True):
        assert_allclose(cpd.values, local_cpd.values, rtol=0, atol=1e-8)


def plain_steps(**options):
    return TreeEM(accelerate=False, tol=0, atol=0, max_iter=10, seed=0, **options)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_plain_steps_equal_the_local_ones(data, rows):
    found, expected = fit_both(plain_steps(), data, rows)
    assert found.state_names_["a"] == ["maybe", "no", "yes"]
    assert_same_steps(found, expected)


@pytest.mark.parametrize(
    "estimator",
    [
        TreeEM(seed=0),
        MultipleRestartEM(n_starts=4, initial_steps=5, seed=0),
        GlobalSearchEM(TreeEM(tol=1e-3), effort=0.5, seed=0, n_jobs=1, starts=["subsampled"], moves=["perturb"]),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_full_fit_reaches_the_local_maximum(estimator, data, rows):
    found, expected = fit_both(estimator, data, rows)
    assert found.converged_
    assert_allclose(found.log_likelihood_, expected.log_likelihood_, rtol=0, atol=2e-3)


def test_reweighting_sends_no_row_weights_and_is_the_same_in_every_pass(data, rows):
    source = read_estimation(TreeEM(), TREE, data, None, Workers()).likelihood.source
    rng = np.random.default_rng(0)
    tables, recipes = source.specification.tree.random_tables(rng, 200), source.reweigh(rng, 200, share=0.25)
    assert recipes.shape == (200, 2)
    counts = source.expect(tables, Workers(), recipes).statistics
    assert_array_equal(source.expect(tables[7:8], Workers(), recipes[7:8]).statistics, counts[7:8])
    # A subsample of a quarter, scaled up, has a total with mean n and variance 4 n.
    totals, n = counts[:, :2].sum(axis=1), rows["weight"].sum()
    assert_allclose(totals.mean(), n, rtol=0.02)
    assert_allclose(totals.std(), np.sqrt(4 * n), rtol=0.2)


def test_scores_and_posteriors_equal_the_local_ones(data, frame, rows, client):
    model = TREE.copy().fit(rows, TreeEM(seed=0))
    assert_allclose(log_likelihood(model, data), log_likelihood(model, rows, rows["weight"]), rtol=1e-12)
    assert_allclose(log_likelihood(model, distribute(frame, client)), log_likelihood(model, rows), rtol=1e-12)
    posteriors = data.predict_probability(model)
    assert isinstance(posteriors, dd.DataFrame)
    pd.testing.assert_frame_equal(posteriors.compute(), model.predict_probability(rows))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_impossible_rows_are_left_out_with_a_warning(data, rows):
    states = {"a": ["maybe", "no", "yes"], "G": [0, 1]}
    never_maybe = TabularCPD("a", 3, [[0, 0], [0.9, 0.1], [0.1, 0.9]], ["G"], [2], state_names=states)
    with pytest.warns(ImpossibleRowWarning, match=f"1 of {(rows['weight'] > 0).sum()} rows") as caught:
        found, expected = fit_both(plain_steps(init_cpds={"a": never_maybe}, fixed=["a"]), data, rows)
    assert sum(warning.category is ImpossibleRowWarning for warning in caught) == 2
    assert found.log_likelihood_ == -np.inf
    assert_same_steps(found, expected)


def test_errors_name_the_argument_and_the_fix(data, frame, rows, client):
    for call, error, message in [
        (lambda: distribute(rows, client), TypeError, "frame must be a Dask DataFrame"),
        (lambda: distribute(frame, None), TypeError, "client must be"),
        (lambda: distribute(frame, client, "wieght"), ValueError, "Did you mean 'weight'"),
        (lambda: distribute(frame.assign(weight=-1), client, "weight"), ValueError, "not negative"),
        (lambda: distribute(frame.assign(weight=0), client, "weight"), ValueError, "The data is empty"),
        (lambda: TreeEM().fit(TREE, frame), TypeError, r"distribute\(data, client\)"),
        (lambda: TreeEM().fit(TREE, data, rows["weight"]), ValueError, "Name a column of weights"),
        (lambda: TreeEM().fit(HLCModel([("G", "z")]), data), ValueError, "no column for 'z'"),
        (lambda: TreeEM({"a": ["no", "yes"]}).fit(TREE, data), ValueError, "Column 'a' holds 'maybe'"),
    ]:
        with pytest.raises(error, match=message):
            call()


def on_the_cluster(client, call):
    with get_task_stream(client) as stream, joblib.parallel_config(backend="dask"):
        result = call()
    assert len(stream.data) > 1
    return result


@pytest.mark.parametrize("name", ["errors", "ratio", "residuals"])
def test_a_bootstrap_on_the_cluster_equals_the_local_one(name, client):
    values, options = datasets.load("values"), {"n_replicates": 20, "seed": 0, "n_jobs": 1}
    one, two = (HLCModel.latent_class(list("ABCD"), n).fit(values, TreeEM(seed=0)) for n in (1, 2))
    bootstrap = {
        "errors": lambda: analysis.standard_errors(two, values, method="bootstrap", **options)["se"],
        "ratio": lambda: analysis.bootstrap_lr_test(one, two, values, n_starts=2, **options).replicates,
        "residuals": lambda: analysis.bivariate_residuals(two, values, **options)["p_value"],
    }[name]
    assert_array_equal(on_the_cluster(client, bootstrap), bootstrap())


def test_the_study_on_the_cluster_equals_the_local_one(client, tmp_path):
    design = study.Design(sizes=(30,), n_models=1, n_runs=1)
    runs = on_the_cluster(client, lambda: study.run_study(tmp_path / "cluster", design))
    pd.testing.assert_frame_equal(runs, study.run_study(tmp_path / "local", design), check_exact=True)


@pytest.mark.parametrize("kind", ["groups", "multilevel"])
def test_a_general_model_fits_and_predicts_on_the_cluster(kind, client):
    rows, em = table(), TreeEM(seed=0, tol=1e-3)
    data = distribute(dd.from_pandas(rows, npartitions=2), client)
    model = model_of(kind).fit(data, em)
    assert_allclose(em.log_likelihood_, log_likelihood(model_of(kind).fit(rows, TreeEM(seed=0)), rows), atol=0.05)
    pd.testing.assert_frame_equal(data.predict_probability(model).compute(), model.predict_probability(rows))
    local = with_margins(read_fit(model), Sample(rows)).margins
    assert local.keys() == read_fit(model).margins.keys()
    for nodes, cells in read_fit(model).margins.items():
        assert_allclose(cells, local[nodes])


def test_a_multilevel_prediction_on_the_cluster_counts_the_rows(client):
    rows = survey().sort_values("school", ignore_index=True)
    model = LatentTreeModel.latent_class(ITEMS, 2, nested_in="school", upper_classes=2)
    model.fit(Sample(rows, "copies", "frequency"), TreeEM(seed=0))
    repeated = rows.loc[rows.index.repeat(rows["copies"])].drop(columns="copies")
    data = distribute(dd.from_pandas(rows, npartitions=2), client, "copies", "frequency")
    expected = model.predict_probability(repeated).groupby(level=0).first()
    assert_allclose(data.predict_probability(model).compute(), expected, atol=1e-9)


def test_a_fit_outlives_a_killed_worker(data, rows, client, monkeypatch):
    expect, n_passes, killed = PartitionedSource.expect, itertools.count(1), []

    def kill_at_the_fifth_pass(source, *arguments):
        if next(n_passes) == 5:
            holders = {key: workers for key, workers in client.who_has().items() if "plan_partition" in str(key)}
            [victim] = next(workers for workers in holders.values() if len(workers) == 1)
            killed.append(client.run(os.getpid, workers=[victim])[victim])
            psutil.Process(killed[0]).kill()
        return expect(source, *arguments)

    monkeypatch.setattr(PartitionedSource, "expect", kill_at_the_fifth_pass)
    found, expected = fit_both(TreeEM(accelerate=False, tol=1e-3, seed=0), data, rows)
    assert found.converged_
    assert_same_steps(found, expected)
    client.wait_for_workers(2, PATIENCE)
    assert killed[0] not in client.run(os.getpid).values()
