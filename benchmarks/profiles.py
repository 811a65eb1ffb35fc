"""Profile and growth models: the published records, the time of default fits, and the coverage of intervals."""

import json
import resource
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import parser, seconds

from pgm_hlc import (
    Gaussian,
    GlobalSearchEM,
    LatentTreeModel,
    MultipleRestartEM,
    Sample,
    TreeEM,
    analysis,
    n_parameters,
)

TIMES = np.array([0, 1, 2, 3, 5, 8])
WAVES = [f"y{time}" for time in TIMES]
CLOCKS = [f"t{time}" for time in TIMES]


def structure(number: int, n_classes: int, columns: list[str]) -> LatentTreeModel:
    """One of tidyLPA's six models."""
    keywords = [{}, {"dependent": [columns]}, {"joint": [columns]}][(number - 1) // 2]
    families = Gaussian(equal_variances=number % 2 == 1)
    return LatentTreeModel.latent_class(columns, n_classes, families=families, **keywords)


def read_record(folder: Path, record: dict[str, str]) -> tuple[LatentTreeModel, pd.DataFrame]:
    data = pd.read_csv(folder / record["dataset"])
    growth = partial(LatentTreeModel.latent_growth, n_classes=2, random_effects=2)
    if record["id"] == "growth_ex8_2":
        return growth(data.filter(like="y"), growth_covariates="x", covariates="x"), data
    if record["id"] == "growth_long":
        wide = data.assign(wave=data.groupby("ID").cumcount()).pivot(index="ID", columns="wave", values=["Y", "Time"])
        wide.columns = [f"{name}{wave}" for name, wave in wide.columns]
        wide = wide.join(data.groupby("ID")[["X1", "X2", "X3"]].first())
        times = wide.filter(like="Time").columns
        settings = {"equal_residuals": True, "growth_covariates": "X1", "covariates": "X2 + X3"}
        return growth(wide.filter(like="Y"), times=times, **settings), wide
    number, n_classes = map(int, record["id"].removeprefix("profile_pisa_model").split("_"))
    return structure(number, n_classes, list(data)), data


def reach_records(folder: Path, n_seeds: int) -> None:
    print("record | hits | above it | parameters | default fit, s")
    for record in json.loads((folder / "published.json").read_text()):
        if record["id"].startswith(("profile_", "growth_")):
            model, data = read_record(folder, record)
            searches = [GlobalSearchEM(seed=seed) for seed in range(n_seeds)]
            times = [seconds(partial(model.fit, data, search)) for search in searches]
            excess = np.array([search.log_likelihood_ for search in searches]) - record["log_likelihood"]
            counts = f"{n_parameters(model)} of {record['n_parameters']}"
            hits = f"{(excess > -0.01).sum()} of {n_seeds} | {(excess > 0.01).sum()}"
            print(f"{record['id']} | {hits} | {counts} | {np.median(times):.2f}")


def draw_correlated(n_rows: int, n_columns: int, gaps: float) -> pd.DataFrame:
    """Three overlapping classes, each with its own covariances."""
    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=n_rows)
    loadings = rng.normal(0, 0.6, (3, n_columns))
    values = rng.normal(rng.normal(0, 1, (3, n_columns))[classes] + loadings[classes] * rng.normal(size=(n_rows, 1)))
    return pd.DataFrame(values).add_prefix("g").mask(rng.random(values.shape) < gaps)


def draw_people(rng: np.random.Generator, n_rows: int, lines: np.ndarray, jitter: float = 0.0) -> pd.DataFrame:
    """Classes on these (intercept, slope) lines, with random effects, a covariate x on the intercept, and drop-outs."""
    shares = np.arange(len(lines), 0, -1)
    intercepts, slopes = lines[rng.choice(len(lines), (n_rows, 1), p=shares / shares.sum())].transpose(2, 0, 1)
    x = rng.normal(size=(n_rows, 1))
    times = TIMES + rng.uniform(-jitter, jitter, (n_rows, len(TIMES)))
    values = rng.normal(rng.normal(intercepts + 0.5 * x, 1) + rng.normal(slopes, 0.2) * times)
    values[np.arange(len(TIMES)) > rng.integers(1, 16, (n_rows, 1))] = np.nan
    return pd.DataFrame(np.hstack([values, times, x]), columns=[*WAVES, *CLOCKS, "x"])


def time_fits(folder: Path) -> None:
    pisa = pd.read_csv(folder / "pisa2015.csv")
    for number in range(1, 7):
        times = [seconds(partial(structure(number, count, list(pisa)).fit, pisa), 2) for count in range(1, 6)]
        print(f"pisa2015, model {number}, 1 to 5 classes:", *(f"{each:.2f}" for each in times), "s")
    data = draw_correlated(1000, 10, gaps=0.1)
    for count in (2, 3, 4):
        taken = seconds(partial(structure(6, count, list(data)).fit, data), 2)
        print(f"Ten joint columns, 1,000 rows, 10% gaps, {count} classes: {taken:.2f} s")
    for times, jitter in (TIMES, 0), (CLOCKS, 0.4):
        data = draw_people(np.random.default_rng(0), 6000, np.array([[10, 0], [12, 0.8], [15, -0.6]]), jitter)
        taken = seconds(partial(LatentTreeModel.latent_growth(WAVES, 3, times, random_effects=2).fit, data), 2)
        print(f"Growth, 6,000 people, 3 classes, {'own' if jitter else 'fixed'} times: {taken:.2f} s")
    data = draw_correlated(200_000, 8, gaps=0)
    restarts = MultipleRestartEM(n_starts=8, initial_steps=None, seed=0)
    taken = [seconds(partial(structure(6, 3, list(data)).fit, data, each)) for each in (restarts, None)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"200,000 rows of 8 joint columns: 8 starts {taken[0]:.1f} s, default {taken[1]:.1f} s, peak {peak:.2f} GB")


def cover(n_samples: int) -> None:
    """How often 95% intervals hold the truth, over all of a curve's or a regression's parameters."""
    rng = np.random.default_rng(0)
    lines = np.array([[10, 0], [12, 1.2]])
    of_curve = [10, 12, 0.5, 0, 1.2, 0, 1, 0, 0.04, *[1] * len(TIMES)]
    covered: dict[str, list[np.ndarray]] = {}

    def note(name: str, model: LatentTreeModel, sample: Sample, truth: list[float]) -> None:
        model.fit(sample, MultipleRestartEM(TreeEM(show_progress=False), 6, seed=0))
        tabulate = analysis.growth_parameters if model.declarations.growth else analysis.regression_coefficients
        table = tabulate(model, sample, show_progress=False)
        covered.setdefault(name, []).append(np.array((table["lower"] < truth) & (truth < table["upper"])))

    for _ in range(n_samples):
        growth = partial(LatentTreeModel.latent_growth, WAVES, 2, random_effects=2, growth_covariates="x")
        people = draw_people(rng, 1000, lines)
        note("growth, fixed times", growth(TIMES), Sample(people), of_curve)
        note("growth, sampling weights", growth(TIMES), Sample(people, rng.uniform(1, 5, 1000), "sampling"), of_curve)
        note("growth, own times", growth(CLOCKS), Sample(draw_people(rng, 1000, lines, 0.4)), of_curve)

        is_second = rng.random((1000, 1)) < 0.3
        logs = np.where(is_second, 1.5 - 0.1 * TIMES, -1 + 0.1 * TIMES)
        answers = {"poisson": rng.poisson(np.exp(logs)), "categorical": rng.logistic(logs) > 0}
        for family, values in answers.items():
            model = LatentTreeModel.latent_growth(WAVES, 2, TIMES, families=family)
            note(f"growth, {family}", model, Sample(pd.DataFrame(values, columns=WAVES)), [-1, 1.5, 0.1, -0.1])

        x = rng.normal(size=1000)
        second = is_second[:, 0]
        data = pd.DataFrame({"x": x, "y": rng.normal(np.where(second, 3 - x, x))})
        data["n"] = rng.poisson(np.exp(second + 0.3 * x))
        effects = {"direct_effects_by_class": {"y": "x"}, "direct_effects": {"n": "x"}}
        model = LatentTreeModel.latent_class(["y", "n"], 2, families={"y": "gaussian", "n": "poisson"}, **effects)
        note("regressions", model, Sample(data), [0, 3, 1, -1, 1, 1, 0, 1, 0.3])
    for name, hits in covered.items():
        shares = np.mean(hits, axis=0)
        print(f"{name}: {shares.mean():.1%}, from {shares.min():.1%} to {shares.max():.1%}")


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("job", choices=["records", "times", "coverage"])
    arguments.add_argument("--seeds", type=int, default=20)
    arguments.add_argument("--samples", type=int, default=400)
    options = arguments.parse_args()
    warnings.simplefilter("ignore")
    if options.job == "coverage":
        cover(options.samples)
    else:
        folder = next(options.folder.rglob("pisa2015.csv")).parent
        reach_records(folder, options.seeds) if options.job == "records" else time_fits(folder)
