"""Show that a restructuring changes no result: record seeded work before it, and compare after it.

    python benchmarks/fingerprints.py before.json    # writes the file if it is absent, and else compares with it

Work on plain categorical models must keep its bits. Those depend on the processor and on the libraries' versions, so
a record holds for one machine only. Every other kind of model must keep its maximum, its count of parameters, and,
within a tolerance, each number that was recorded for it. Numbers are matched by label, so new ones may appear.
"""

import argparse
import hashlib
import json
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import paper_problem, seconds
from pgmpy.parameter_estimator import DiscreteBayesianEstimator

import pgm_hlc
from pgm_hlc import (
    Gaussian,
    GlobalSearchEM,
    HLCModel,
    LatentTreeModel,
    LatentTreeSearch,
    MultipleRestartEM,
    Sample,
    TreeEM,
    analysis,
    datasets,
)

Numbers = dict[str, float]
Job = Callable[[], Any]

# Two runs of EM stop at different points near one maximum, and all that is derived from them differs a little.
MAXIMUM_TOLERANCE = 0.01
RELATIVE_TOLERANCE = 0.02
ABSOLUTE_TOLERANCE = 0.002

PARAMETER_LABELS = ("node", "group", "parent_state", "state", "kind", "term")


def digest(result: object) -> str:
    if isinstance(result, HLCModel):
        result = np.concatenate([result.get_cpds(node).values.ravel() for node in result])
    if isinstance(result, pd.DataFrame):
        result = result.select_dtypes("number")
    return hashlib.sha256(np.ascontiguousarray(result, dtype=np.float64).tobytes()).hexdigest()[:16]


def plain_jobs() -> dict[str, Job]:
    election = datasets.load("election")
    items = datasets.items("election")
    values = datasets.load("values")
    weights = np.random.default_rng(0).integers(1, 4, len(election))

    def fit(n_classes: int, estimator: object, **more: object) -> HLCModel:
        return HLCModel.latent_class(items, n_classes).fit(election, estimator, **more)

    def fit_paper(level: int, n_rows: int, **shape: int) -> Callable[[], HLCModel]:
        truth, rows = paper_problem(level, n_rows, **shape)
        return lambda: HLCModel(truth.edges, latent_card=3).fit(rows, GlobalSearchEM(seed=1))

    two, three = fit(2, GlobalSearchEM(seed=0)), fit(3, GlobalSearchEM(seed=0))
    prior = DiscreteBayesianEstimator(prior_type="K2")
    small = [HLCModel.latent_class(values.columns, n).fit(values, GlobalSearchEM(seed=0)) for n in (1, 2)]
    paper_rows = paper_problem(4, 1000, height=2)[1]
    return {
        "TreeEM": lambda: fit(4, TreeEM(seed=3)),
        "TreeEM, plain steps": lambda: fit(4, TreeEM(seed=3, accelerate=False, tol=1e-4)),
        "TreeEM, first order": lambda: fit(2, TreeEM(seed=3, update="first_order")),
        "TreeEM, prior": lambda: fit(4, TreeEM(seed=3, m_step_estimator=prior)),
        "TreeEM, weights": lambda: fit(4, TreeEM(seed=3), sample_weight=weights),
        "restarts": lambda: fit(5, MultipleRestartEM(seed=3)),
        "global search, flat": lambda: fit(6, GlobalSearchEM(seed=3)),
        "global search, strong tree": fit_paper(4, 5000),
        "global search, weak tree": fit_paper(1, 100),
        "global search, tall tree": fit_paper(4, 500, height=5),
        "posteriors": lambda: three.predict_probability(election[items]),
        "simulate": lambda: three.simulate(1000, seed=0).apply(lambda column: column.cat.codes),
        "fit statistics": lambda: analysis.fit_statistics(three, election),
        "observed errors": lambda: analysis.standard_errors(three, election),
        "sandwich errors": lambda: analysis.standard_errors(three, election, method="sandwich"),
        "bootstrap errors": lambda: analysis.standard_errors(two, election, method="bootstrap", seed=0),
        "residuals": lambda: analysis.bivariate_residuals(three, election, n_replicates=19, seed=0),
        "bootstrap test": lambda: analysis.bootstrap_lr_test(*small, values, n_replicates=19, seed=0).replicates,
        "covariates": lambda: analysis.covariate_effects(three, election, covariates=["PARTY"]).coefficients,
        "outcomes": lambda: analysis.distal_outcomes(three, election, outcomes=["AGE"]).estimates,
        "convergence report": lambda: pgm_hlc.convergence_report(three, election).slowest,
        "learn election": lambda: LatentTreeSearch(seed=0).fit(election[items]).model_,
        "learn a simulated tree": lambda: LatentTreeSearch(seed=0).fit(paper_rows).model_,
    }


class Problem(NamedTuple):
    model: LatentTreeModel
    data: pd.DataFrame | Sample


def problems() -> dict[str, Problem]:
    """Return a model of every kind, not yet fitted, with its data."""
    health = datasets.load("health")
    penguins = datasets.load("penguins")
    election = datasets.load("election")
    use = datasets.load("marijuana")
    survey = Sample(health, weights="weight", weight_type="sampling", strata="stratum", clusters="psu")
    scales = ["self_rating", "low_mood", "low_interest"]
    items = [*scales, "poor_sleep", "active", "diabetes"]
    sizes = datasets.items("penguins")
    ordinal = dict.fromkeys(scales, "ordinal")
    mixed = {**ordinal, "bmi": "gaussian"}
    counts = {"low_mood": "poisson", "low_interest": "poisson"}
    pair = [("low_mood", "low_interest")]
    ratings = [[trait + candidate for trait in ("MORAL", "CARES", "LEAD")] for candidate in "GB"]
    tree = [("Body", "Mind"), *(("Mind", item) for item in items[1:4])]
    tree += [("Body", column) for column in ("self_rating", "active", "diabetes", "bmi")]
    classes = LatentTreeModel.latent_class
    chain = LatentTreeModel.latent_transition
    return {
        "categorical": Problem(classes(items, 2), health),
        "ordinal": Problem(classes(items, 3, families=ordinal), health),
        "dependent": Problem(classes(items, 2, dependent=[("active", "diabetes")]), health),
        "dependent ordinal": Problem(classes(items, 3, families=ordinal, dependent=pair), health),
        "joint": Problem(classes(items, 2, joint=[("active", "diabetes")]), health),
        "gaussian": Problem(classes(sizes, 3, families="gaussian"), penguins),
        "equal variances": Problem(classes(sizes, 3, families=Gaussian(equal_variances=True)), penguins),
        "shared covariances": Problem(classes(sizes, 3, families="gaussian", dependent=[sizes]), penguins),
        "full covariances": Problem(classes(sizes, 2, families="gaussian", joint=[sizes]), penguins),
        "poisson": Problem(classes(items, 2, families=counts), health),
        "mixed tree": Problem(LatentTreeModel(tree, families=mixed), health),
        "groups": Problem(classes(items, 2, group="sex", varying=["active"]), health),
        "gaussian groups": Problem(classes(sizes, 3, families="gaussian", group="sex", varying=sizes), penguins),
        "transitions": Problem(chain([[wave] for wave in use], 3, same_transitions=True), use),
        "transitions on covariates": Problem(chain(ratings, 2, covariates="PARTY"), election),
        "covariates": Problem(classes(items, 2, covariates="age + sex"), health),
        "groups and covariates": Problem(classes(items, 2, group="sex", covariates="age"), health),
        "direct effects": Problem(
            classes(items, 2, families=ordinal, direct_effects={"diabetes": "age", "low_mood": "sex"}), health
        ),
        "direct effects by class": Problem(classes(items, 2, direct_effects_by_class={"active": "age"}), health),
        "multilevel": Problem(classes(ratings[0], 2, nested_in="PARTY", upper_classes=2), election),
        "survey": Problem(classes(items, 2), survey),
        "mixed survey": Problem(classes([*items, "bmi"], 3, families=mixed, dependent=pair), survey),
        "survey with covariates": Problem(classes(items, 2, families=ordinal, covariates="age"), survey),
    }


def label_cells(table: pd.DataFrame) -> Numbers:
    """Return the numbers of a table, each under its row's label and its column."""
    if "node" in table.columns:
        rows = [{"kind": "probability", **row} for row in table.to_dict("records")]
        labels = [" ".join(str(row[name]) for name in PARAMETER_LABELS if not pd.isna(row.get(name))) for row in rows]
    else:
        labels = [str(label) for label in table.index]
    numbers = table.select_dtypes("number").astype(float)
    return {f"{label}: {name}": cell for name in numbers for label, cell in zip(labels, numbers[name], strict=True)}


def general_jobs() -> dict[str, Job]:
    """Return the jobs whose results are labelled numbers. Each analysis uses the one fit of its kind of model."""
    kinds = problems()
    health = datasets.load("health")

    def fit(kind: str) -> LatentTreeModel:
        return kinds[kind].model.copy().fit(kinds[kind].data, GlobalSearchEM(seed=0))

    fitted = cache(fit)

    def maximum(kind: str) -> Numbers:
        statistics = analysis.fit_statistics(fit(kind), kinds[kind].data)
        return {"maximum": float(statistics["log_likelihood"]), "n_parameters": float(statistics["n_parameters"])}

    def errors(kind: str, **options: Any) -> Numbers:
        table = analysis.standard_errors(fitted(kind), kinds[kind].data, **options)
        return label_cells(table.drop(columns=["lower", "upper"]))

    def classes(kind: str) -> Numbers:
        model = fitted(kind)
        last = sorted(model.latents - {"Upper"})[-1]
        entropy = analysis.relative_entropy(model, kinds[kind].data, latent=last)
        sizes = analysis.class_sizes(model, kinds[kind].data, latent=last)
        return {"entropy": entropy, **label_cells(sizes[["share", "expected"]])}

    def tabulate(function: Callable[..., Any], kind: str, field: str | None = None, **options: Any) -> Numbers:
        result = function(fitted(kind), kinds[kind].data, **options)
        return label_cells(result if field is None else getattr(result, field))

    def nested_test() -> Numbers:
        survey = kinds["survey"].data
        larger = kinds["dependent"].model.copy().fit(survey, GlobalSearchEM(seed=0))
        test = analysis.likelihood_ratio_test(fitted("survey"), larger, survey)
        return {"statistic": test.statistic, "df": test.df, "p_value": test.p_value, "scale": test.scale}

    def learn() -> Numbers:
        families = {"self_rating": "ordinal", "low_mood": "ordinal", "low_interest": "ordinal", "bmi": "gaussian"}
        return {"maximum": LatentTreeSearch(seed=0, families=families).fit(health[datasets.items("health")]).score_}

    jobs: dict[str, Job] = {}
    for kind in kinds:
        jobs[f"{kind}: fit"] = partial(maximum, kind)
        jobs[f"{kind}: errors"] = partial(errors, kind)
        jobs[f"{kind}: classes"] = partial(classes, kind)
    effects = partial(tabulate, analysis.covariate_effects, field="coefficients")
    outcomes = partial(tabulate, analysis.distal_outcomes, field="estimates")
    return {
        **jobs,
        "gaussian: sandwich errors": partial(errors, "gaussian", method="sandwich"),
        "survey: jackknife errors": partial(errors, "survey", method="jackknife"),
        "survey: nested test": nested_test,
        "ordinal: residuals": partial(tabulate, analysis.bivariate_residuals, "ordinal"),
        "gaussian: residuals": partial(tabulate, analysis.bivariate_residuals, "gaussian"),
        "groups: invariance": partial(tabulate, analysis.invariance, "groups", "fits"),
        "transitions: tables": partial(tabulate, analysis.transitions, "transitions"),
        "covariates: effects": partial(effects, "covariates"),
        "mixed survey: two-step effects": partial(effects, "mixed survey", covariates="age + sex"),
        "mixed survey: outcomes": partial(outcomes, "mixed survey", outcomes=["age"]),
        "mixed tree: learn": learn,
    }


def list_differences(before: Numbers | str, now: Numbers | str) -> Iterator[str]:
    if isinstance(before, str) or isinstance(now, str):
        if now != before:
            yield "other bits"
        return
    for label, old in before.items():
        if label not in now:
            yield f"{label} is gone"
        elif not is_close(label, old, now[label]):
            yield f"{label} was {old:.8g}, now {now[label]:.8g}"


def is_close(label: str, old: float, new: float) -> bool:
    if label == "maximum":
        return abs(new - old) <= MAXIMUM_TOLERANCE
    if label == "n_parameters":
        return new == old
    return bool(np.isclose(new, old, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, equal_nan=True))


def describe_times(before: dict[str, Any], now: dict[str, Any]) -> str:
    times = {"before": before.get("seconds"), "now": now.get("seconds")}
    return ", ".join(f"{when} {time:.4f} s" for when, time in times.items() if time and "seconds" in now)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("record", type=Path)
    parser.add_argument("--no-timing", action="store_true", help="skip the second, timed run of each job")
    parser.add_argument("--only", default="", metavar="TEXT", help="run only the jobs whose names contain this")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    is_new = not arguments.record.exists()
    record = {} if is_new else json.loads(arguments.record.read_text())
    plain = {f"plain: {name}": job for name, job in plain_jobs().items()}
    n_changed = 0
    for name, job in {**plain, **general_jobs()}.items():
        if arguments.only not in name:
            continue
        now = {"result": digest(job()) if name in plain else job()}
        if not arguments.no_timing:
            now["seconds"] = seconds(job)
        if is_new:
            record[name] = now
        before = record.get(name, {})
        differences = list(list_differences(before["result"], now["result"])) if before else ["not in the record"]
        n_changed += bool(differences)
        print(f"{name:36} {'CHANGED' if differences else 'same':8} {describe_times(before, now)}", flush=True)
        for difference in differences[:5]:
            print(f"    {difference}")
    if is_new:
        arguments.record.write_text(json.dumps(record, indent=1))
    print(f"{n_changed} changed")
    return bool(n_changed)


if __name__ == "__main__":
    sys.exit(main())
