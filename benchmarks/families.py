"""The wider models: how often and how fast the default fit reaches each record, and a start beside peers."""

import json
import resource
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import parser, seconds
from sklearn.mixture import GaussianMixture
from stepmix import StepMix
from threadpoolctl import threadpool_limits

from pgm_hlc import Gaussian, GlobalSearchEM, LatentTreeModel, MultipleRestartEM, Sample, datasets, n_parameters

_KEYWORDS: dict[str, dict[str, Any]] = {
    "poisson": {"families": "poisson"},
    "ordinal": {"families": "ordinal"},
    "direct_gss08_shared": {"direct_effects": {"POOR": "SEX"}},
    "direct_gss08_by_class": {"direct_effects_by_class": {"POOR": "SEX"}},
    "localdep_gss08_shared": {"dependent": [("SINGLE", "NOMORE")]},
    "localdep_gss08_joint": {"joint": [("SINGLE", "NOMORE")]},
    "group_gss08_pooled": {"group": None},
    "group_gss08_partial": {"varying": ["POOR"]},
}
_PATIENCE = 60.0  # seconds for a start
_MCLUST = """suppressMessages(library(mclust)); data <- as.matrix(data); columns <- t(data)
nearest <- function() max.col(-sapply(sample(nrow(data), {k}), function(row) colSums((columns - data[row, ])^2)))
run <- function() meSHAPE(data, unmap(nearest()), control = emControl(tol = 1e-4 / (1.5 * length(data))))"""
_POLCA = """suppressMessages(library(poLCA))
formula <- as.formula(paste0("cbind(", paste(head(names(data), -1), collapse = ","), ") ~ x"))
run <- function() poLCA(formula, data, nclass = {k}, maxiter = 5000, tol = 1e-4, calc.se = FALSE, verbose = FALSE)"""


def read_record(folder: Path, record: dict[str, Any]) -> tuple[LatentTreeModel, Sample]:
    given = record["model"]
    columns, n_classes = given["columns"], given["classes"]
    frame = pd.read_csv(folder / record["dataset"], keep_default_na=False, na_values=[""])
    frame = frame.dropna(subset=columns, how="any" if given["gaps"] == "complete rows only" else "all")
    frame = frame.dropna(subset=[given["group"]]) if "group" in given else frame
    sample = Sample(
        frame, given.get("weight", given.get("frequency")), "sampling" if "weight" in given else "frequency"
    )
    if "waves" in given:
        waves = [[f"{item}_{wave}" for item in given["items"]] for wave in given["waves"]]
        return LatentTreeModel.latent_transition(waves, n_classes, same_transitions="tied" in record["id"]), sample
    keywords = {"group": given.get("group"), "covariates": given.get("covariates")}
    keywords["varying"] = columns if record["id"] == "group_gss08_free" else None
    keywords["families"] = dict.fromkeys(given.get("gaussian", ()), "gaussian")
    if "variances" in given:
        keywords["families"] = Gaussian(equal_variances=given["variances"] == "equal")
    if "cluster_classes" in given:
        keywords |= {"nested_in": given["cluster"], "upper_classes": given["cluster_classes"]}
    keywords |= next((more for prefix, more in _KEYWORDS.items() if record["id"].startswith(prefix)), {})
    return LatentTreeModel.latent_class(columns, n_classes, **keywords), sample


def reach_records(folder: Path, n_seeds: int) -> None:
    path = next(folder.rglob("penguins.csv")).with_name("references.json")
    print("record | hits | parameters | default fit, s | a start, ms")
    for record in (each for each in json.loads(path.read_text()) if "classes" in each["model"]):
        model, sample = read_record(path.parent, record)
        restarts = MultipleRestartEM(n_starts=64, initial_steps=None, seed=0, n_jobs=1)
        per_start = seconds(lambda: restarts.fit(model, sample), 2) / 64  # noqa: B023
        searches = [GlobalSearchEM(seed=seed) for seed in range(n_seeds)]
        times = [seconds(lambda: model.fit(sample, search)) for search in searches]  # noqa: B023
        # A record may count the rows of weight 0 in N.
        scale = len(sample) / model.fit_record.n if "weight" in record["model"] else 1
        n_hits = sum(scale * search.log_likelihood_ > record["log_likelihood"] - 0.01 for search in searches)
        counts = f"{n_parameters(model)} of {record['n_parameters']}"
        print(f"{record['id']} | {n_hits} of {n_seeds} | {counts} | {np.median(times):.2f} | {1e3 * per_start:.2f}")


def draw(n_rows: int, n_gaussian: int, n_items: int, n_classes: int, n_counts: int = 0) -> pd.DataFrame:
    """Overlapping classes, and a covariate `x` that predicts them."""
    rng = np.random.default_rng(0)
    classes = rng.integers(n_classes, size=n_rows)
    columns = {f"g{number}": rng.normal(rng.normal(0, 1, n_classes)[classes]) for number in range(n_gaussian)}
    for number in range(n_items):
        columns[f"i{number}"] = rng.binomial(1, rng.uniform(0.1, 0.9, n_classes)[classes]).astype(np.int8)
    columns |= {f"n{number}": rng.poisson(rng.uniform(1, 5, n_classes)[classes]) for number in range(n_counts)}
    return pd.DataFrame(columns | {"x": rng.normal(classes / 2)})


def in_r(script: str, data: pd.DataFrame, n_classes: int, n_starts: int) -> float:
    """Seconds per start, or NaN where R is not installed. A start that is not done in a minute counts as that long."""
    if not shutil.which("Rscript"):
        return np.nan
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "data.csv"), index=False)
        timing = f'cat(system.time(for (start in 1:{n_starts}) run())[["elapsed"]] / {n_starts})'
        lines = f'set.seed(1); data <- read.csv("{path.as_posix()}")\n{script.format(k=n_classes)}\n{timing}'
        command = ["Rscript", "-e", lines]
        try:
            return float(subprocess.run(command, capture_output=True, check=True, timeout=_PATIENCE * n_starts).stdout)
        except subprocess.TimeoutExpired:
            return _PATIENCE


def compare_starts(n_rows: int, n_starts: int) -> None:
    """On one thread, from random starts. Peers stop at a gain of about 1e-4, and ours 1e-3 from the maximum."""
    n_classes, data = 4, draw(n_rows, 8, 10, 4)
    measured, items = data.filter(regex="^g"), data.filter(regex="^i")

    def ours(columns: pd.DataFrame, **keywords: Any) -> float:
        model = LatentTreeModel.latent_class(columns, n_classes, **keywords)
        n_own = max(n_starts, 8)  # which fill the lanes, as every default fit does
        restarts = MultipleRestartEM(n_starts=n_own, initial_steps=None, seed=0, n_jobs=1)
        return seconds(lambda: restarts.fit(model, data), 1 + (n_rows < 100_000)) / n_own

    def peer(make: Callable[..., Any], *arguments: Any) -> float:
        return (
            seconds(lambda: make(n_classes, n_init=n_starts, max_iter=5000, random_state=0).fit(*arguments)) / n_starts
        )

    def mixture(shape: str) -> Callable[..., GaussianMixture]:
        return partial(GaussianMixture, covariance_type=shape, tol=1e-4 / n_rows, init_params="random_from_data")

    def stepmix(*arguments: Any, **keywords: Any) -> StepMix:
        return StepMix(*arguments, measurement="gaussian_diag", abs_tol=1e-4 / n_rows, progress_bar=0, **keywords)

    with threadpool_limits(1):
        own = ours(measured, families="gaussian")
        ratios = {"scikit-learn": peer(mixture("diag"), measured) / own, "StepMix": peer(stepmix, measured) / own}
        ratios["mclust"] = in_r(_MCLUST.replace("SHAPE", "VVI"), measured, n_classes, n_starts) / own
        full = ours(measured, families="gaussian", joint=[list(measured)])
        ratios["scikit-learn, full"] = peer(mixture("full"), measured) / full
        ratios["mclust, full"] = in_r(_MCLUST.replace("SHAPE", "VVV"), measured, n_classes, n_starts) / full
        with_covariate = ours(items, covariates="x")
        ratios["poLCA"] = in_r(_POLCA, (items + 1).assign(x=data["x"]), n_classes, n_starts) / with_covariate
    listed = ", ".join(f"{name} {ratio:.1f}x" for name, ratio in ratios.items())
    times = f"{1e3 * own:.2f} ms diagonal, {1e3 * full:.2f} ms full, {1e3 * with_covariate:.2f} ms with a covariate"
    print(f"{n_rows:,} rows: {times}; {listed}")


def fit_large() -> None:
    data = draw(1_000_000, 8, 8, 5, n_counts=4).drop(columns="x")
    families = {name: {"g": "gaussian", "i": "categorical", "n": "poisson"}[name[0]] for name in data}
    taken = seconds(lambda: LatentTreeModel.latent_class(data, 5, families=families).fit(data))
    print(f"A million mixed rows: {taken:.1f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")
    data = draw(90_000, 0, 12, 3)
    data["country"] = pd.qcut(data.pop("x"), 22, labels=False)
    model = LatentTreeModel.latent_class(data.columns[:12], 3, nested_in="country", upper_classes=2)
    print(f"90,000 rows in 22 clusters: {seconds(lambda: model.fit(data)):.1f} s")


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("job", choices=["records", "peers", "large"])
    arguments.add_argument("--seeds", type=int, default=20)
    arguments.add_argument("--rows", type=int, nargs="+", default=[300, 5_000, 200_000])
    options = arguments.parse_args()
    warnings.simplefilter("ignore")
    LatentTreeModel.latent_class(datasets.items("penguins"), 2, families="gaussian").fit(datasets.load("penguins"))
    if options.job == "records":
        reach_records(options.folder, options.seeds)
    elif options.job == "large":
        fit_large()
    for size in options.rows if options.job == "peers" else ():
        compare_starts(size, 32 if size < 100_000 else 1)
