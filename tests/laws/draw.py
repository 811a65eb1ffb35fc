"""A small model with its rows, drawn with a seed from all combinations of keywords, weights and gaps.

To add a feature, give it a line in `FEATURES`, declare it in `_declare`, and let `_simulate` give it some effect.
If it changes the likelihood, `enumeration.py` must learn it too.
"""

import warnings
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from pgmpy.factors.discrete import TabularCPD
from pgmpy.parameter_estimator import DiscreteBayesianEstimator

from pgm_hlc import Gaussian, Growth, LatentTreeModel, MultipleRestartEM, Sample, TreeEM

SHAPES = ["flat", "tree", "chain"]

# Each feature is either absent, or takes one of its values.
FEATURES = {
    "ordinal": [True],
    "gaussian": ["free variances", "equal variances"],
    "poisson": [True],
    "tied": [True],
    "dependent": ["items", "gaussians"],
    "joint": ["items", "gaussians"],
    "group": ["sizes", "varying"],
    "covariates": ["x", "x + z"],
    "direct_effects": [True],
    "direct_effects_by_class": [True],
    "regression": ["shared", "by class"],  # direct effects on all measurements and counts but a curve's
    "growth": ["gaussian", "poisson", "items"],  # The items are ordinal if the draw has that feature, or else binary.
    "individual_times": [True],
    "growth_covariates": ["shared", "by class"],
    "random_effects": ["shared", "by class"],
    "residuals": ["equal", "by class"],
    "nested_in": [True],
    "prior": [True],
    "prior_rows": [True],
    "fixed": [True],
    "weights": ["frequency", "sampling", "design"],
    "gaps": ["cells", "cells and rows"],
}

# These features change another, and are absent without it.
NEEDS = {
    "regression": lambda choices: choices["gaussian"] or choices["poisson"],
    "individual_times": lambda choices: choices["growth"],
    "growth_covariates": lambda choices: choices["growth"],
    "random_effects": lambda choices: choices["growth"] == "gaussian",
    "residuals": lambda choices: choices["growth"] == "gaussian",
    "prior_rows": lambda choices: choices["gaussian"] or choices["growth"] == "gaussian",
}

N_ROWS = 420
PSEUDO_COUNT = 2
PRIOR_ROWS = 3
TIMES = (1, 2, 3, 5)  # Uneven and not from 0, so that neither a wave's place nor a centred time can pass for its time.
TIME_COLUMNS = ("t0", "t1", "t2", "t3")
CLUSTER_SIZES = [17] * 20 + [4] * 20
TEXT = ["no", "some", "yes"]
# A column is named by its role and its latent's number. Besides these, u, v and s are Gaussian, p is a count, and y is
# a wave of a growth curve.
ITEMS = "abcdefk"


def choose(seed):
    """Return the shape, the number of classes and the features of a draw."""
    rng = np.random.default_rng([seed, 0])
    richness = rng.choice([0.1, 0.35, 0.6], p=[0.2, 0.4, 0.4])  # Nearly plain models must occur too.
    while True:
        choices = {"shape": SHAPES[rng.integers(3)], "n_classes": int(rng.integers(2, 4))}
        for name, values in FEATURES.items():
            chance = 0.6 if name in ("weights", "gaps") else richness
            if name in NEEDS:
                chance = (chance if name == "prior_rows" else 0.6) * bool(NEEDS[name](choices))
            choices[name] = values[rng.integers(len(values))] if rng.random() < chance else None
        if is_allowed(choices):
            return choices


def is_allowed(choices):
    """Return whether the features can meet in one model. The first law tries the pairs that are refused."""
    if choices["nested_in"] and (choices["group"] or choices["weights"] in ("sampling", "design")):
        return False
    n_gaussian_pairs = [choices["dependent"], choices["joint"]].count("gaussians")
    if n_gaussian_pairs > bool(choices["gaussian"]):
        return False
    has_variances_by_class = "by class" in (choices["random_effects"], choices["residuals"])
    return not (has_variances_by_class and choices["gaussian"] == "equal variances")


@dataclass(frozen=True)
class Blueprint:
    """The arguments of a model. Formulas are in dicts by node, and ties are disjoint. It has at most one curve."""

    parents: dict
    latent_card: dict
    keywords: dict

    def build(self, model_class=LatentTreeModel):
        edges = [(parent, node) for node, parent in self.parents.items() if parent is not None]
        stated = {latent: n_classes for latent, n_classes in self.latent_card.items() if n_classes is not None}
        return model_class(edges, latent_card=stated, **self.keywords)

    def changed(self, **keywords):
        """Return a blueprint with these keywords in place of its own. An empty value removes one."""
        return replace(self, keywords={name: value for name, value in (self.keywords | keywords).items() if value})

    def with_curve(self, **settings):
        """Return a blueprint whose growth curve has these settings in place of its own."""
        return self.changed(growth=replace(self.growth, **settings))

    def with_gaussians(self, **settings):
        """Return a blueprint whose Gaussian columns have these settings in place of their own."""
        families = self.keywords.get("families", {})
        changed = {column: replace(families[column], **settings) for column in self.columns_of("gaussian")}
        return self.changed(families=families | changed)

    def restricted(self, nodes):
        """Return the model of some nodes, with the keywords that still apply."""
        keywords = {name: self.keywords.get(name) for name in ("group", "nested_in")}
        for name in ("families", "covariates", "direct_effects", "direct_effects_by_class"):
            keywords[name] = {node: value for node, value in self.keywords.get(name, {}).items() if node in nodes}
        for name in ("tied", "dependent", "joint"):
            keywords[name] = [members for members in self.keywords.get(name, []) if set(members) <= set(nodes)]
        for name in ("varying", "waves"):
            keywords[name] = [node for node in self.keywords.get(name, []) if node in nodes]
        keywords["growth"] = set(self.curve_waves) <= set(nodes) and self.growth
        parents = {node: parent for node, parent in self.parents.items() if node in nodes}
        latent_card = {latent: n_classes for latent, n_classes in self.latent_card.items() if latent in nodes}
        return Blueprint(parents, latent_card, {}).changed(**keywords)

    def flattened(self, columns, n_classes):
        """Return a latent class model of some columns, with the keywords that still apply."""
        keywords = self.restricted(["Class1", *columns]).changed(nested_in=None, waves=None).keywords
        return Blueprint({"Class1": None} | dict.fromkeys(columns, "Class1"), {"Class1": n_classes}, keywords)

    @property
    def columns(self):
        return [node for node in self.parents if node not in self.latent_card]

    @property
    def row_latents(self):
        return [latent for latent in self.latent_card if latent != "Upper"]

    @property
    def growth(self):
        return self.keywords.get("growth")

    @property
    def curve_waves(self):
        return self.growth.waves if self.growth else ()

    @property
    def time_columns(self):
        return list(TIME_COLUMNS) if self.growth and self.growth.times == TIME_COLUMNS else []

    @property
    def formulas(self):
        names = ("covariates", "direct_effects", "direct_effects_by_class")
        formulas = {node: formula for name in names for node, formula in self.keywords.get(name, {}).items()}
        if self.growth and self.growth.growth_covariates:
            formulas |= dict.fromkeys(self.curve_waves, self.growth.growth_covariates)
        return formulas

    def has_slopes_by_class(self, node):
        if node in self.curve_waves:
            return self.growth.slopes_by_class
        return node in self.keywords.get("direct_effects_by_class", {})

    @property
    def given(self):
        """The columns that the likelihood is conditional on, and without which a row is left out."""
        covariates = {term for formula in self.formulas.values() for term in formula.split(" + ")}
        return [self.keywords[name] for name in ("group", "nested_in") if name in self.keywords] + sorted(covariates)

    def family(self, node):
        family = self.keywords.get("families", {}).get(node, "categorical")
        return "gaussian" if isinstance(family, Gaussian) else family

    def columns_of(self, *families):
        return [column for column in self.columns if self.family(column) in families]

    def set_of(self, node, *names):
        """Return the node's set under one of these keywords, or else the node alone. Sets that overlap are one."""
        sets = [members for name in names for members in self.keywords.get(name, [])]
        found = {node}
        for members in sets + sets[::-1]:
            found |= set() if found.isdisjoint(members) else set(members)
        return tuple(other for other in self.parents if other in found)

    def bound_to(self, node):
        """Return all nodes that share parameters with this one, through dependence, ties or a curve."""
        if node in self.curve_waves:
            return list(self.curve_waves)
        members = self.set_of(node, "dependent", "joint")
        return [other for member in members for other in self.set_of(member, "tied")]


@dataclass(frozen=True, eq=False)
class Draw:
    """A model and its rows. The frame has every column that a keyword could name, and the weights in "w"."""

    seed: int
    choices: dict
    blueprint: Blueprint
    frame: pd.DataFrame

    def __repr__(self):
        return f"Draw({self.seed}: { ({name: value for name, value in self.choices.items() if value}) })"

    def has(self, *features):
        """Return whether the draw has any of these features."""
        return any(self.choices[name] for name in features)

    @cached_property
    def unrestrained(self):
        """The same draw with no prior and nothing fixed."""
        restraints = dict.fromkeys(["prior", "prior_rows", "fixed"])
        if not self.has(*restraints):
            return self
        return replace(self, choices=self.choices | restraints, blueprint=self.blueprint.with_gaussians(prior_rows=0))

    def rng(self):
        return np.random.default_rng([self.seed, 2])

    @property
    def weight_type(self):
        return "sampling" if self.choices["weights"] == "design" else self.choices["weights"]

    @cached_property
    def used(self):
        """The rows that take part in the fit."""
        has_answer = self.frame[self.blueprint.columns].notna().any(axis=1)
        is_complete = self.frame[self.blueprint.given].notna().all(axis=1)
        return self.frame[has_answer & is_complete & (self.frame["w"] > 0)]

    def weights(self, rows):
        """Return what each of these rows counts for in the log-likelihood."""
        weights = rows["w"].to_numpy(float)
        return weights / weights.mean() if self.weight_type == "sampling" else weights

    def sample(self, rows=None):
        rows = self.frame if rows is None else rows
        if not self.has("weights"):
            return Sample(rows)
        design = {"strata": "stratum", "clusters": "psu"} if self.choices["weights"] == "design" else {}
        return Sample(rows, weights="w", weight_type=self.weight_type, **design)

    @property
    def fixed(self):
        return ["k1"] if self.has("fixed") else []

    @property
    def fixed_table(self):
        n_classes = self.blueprint.latent_card["Class1"]
        table = 0.15 + 0.55 * np.eye(3)[:, :n_classes]
        states = {"k1": TEXT, "Class1": list(range(n_classes))}
        return TabularCPD("k1", 3, table, ["Class1"], [n_classes], state_names=states)

    def em(self, **settings):
        """Return one run of EM with the draw's prior and fixed table, which stops very near its maximum."""
        own = {"tol": 1e-7, "seed": 0}
        if self.has("prior"):
            own["m_step_estimator"] = DiscreteBayesianEstimator(prior_type="dirichlet", pseudo_counts=PSEUDO_COUNT)
        if self.has("fixed"):
            own |= {"init_cpds": {"k1": self.fixed_table}, "fixed": self.fixed}
        return TreeEM(**own | settings)

    def estimator(self, **settings):
        return MultipleRestartEM(self.em(**settings), n_starts=8, initial_steps=15, seed=0, n_jobs=1)

    def fit(self, rows=None, blueprint=None, **settings):
        """Fit the draw's model or another to the draw's rows or others, always in the same way."""
        return (blueprint or self.blueprint).build().fit(self.sample(rows), self.estimator(**settings))

    @cached_property
    def model(self):
        """The fit that all laws share. They must not change it."""
        with warnings.catch_warnings(action="ignore"):
            return self.fit()


@cache
def draw_model(seed):
    choices = choose(seed)
    rng = np.random.default_rng([seed, 1])
    blueprint = _declare(choices, rng)
    frame = _simulate(choices, blueprint, rng)
    return Draw(seed, choices, blueprint, _punch_gaps(frame, choices, blueprint, rng))


def _declare(choices, rng):
    is_chain = choices["shape"] == "chain"
    n_latents = 1 if choices["shape"] == "flat" else int(rng.integers(2, 4))
    latents = [f"Class{number}" for number in range(1, n_latents + 1)]
    parents = {"Upper": None, "Class1": "Upper"} if choices["nested_in"] else {"Class1": None}
    parents |= {later: earlier if is_chain else "Class1" for earlier, later in pairwise(latents)}
    latent_card = {latent: 2 if latent == "Upper" else choices["n_classes"] for latent in parents}
    if choices["shape"] == "tree":
        latent_card["Class2"] = int(rng.integers(2, 4))

    # Every latent has the items a, b and c. The features go to all waves of a chain, or else to one latent.
    numbers = range(1, n_latents + 1)
    featured = numbers if is_chain else [int(rng.choice(numbers))]
    needs = {
        "d": choices["dependent"] == "items",
        "e": choices["joint"] == "items",
        "f": choices["direct_effects_by_class"],
        "u": choices["gaussian"],
        "v": "gaussians" in (choices["dependent"], choices["joint"]),
        "s": choices["dependent"] == "gaussians" and rng.random() < 0.5,
        "p": choices["poisson"],
    }
    roles = ["a", "b", "c", *(role for role, is_needed in needs.items() if is_needed)]
    for number in numbers:
        parents |= {f"{role}{number}": f"Class{number}" for role in (roles if number in featured else "abc")}
    if choices["prior"] or choices["fixed"]:
        # The item k has a free table of its own, which the laws can work out.
        parents |= {f"k{number}": f"Class{number}" for number in (numbers if is_chain else [1])}

    def named(*some_roles):
        return [f"{role}{number}" for number in featured for role in some_roles if role in roles]

    def pairs(keyword, items):
        pair = {"items": items, "gaussians": "uv"}.get(choices[keyword])
        return [(f"{pair[0]}{number}", f"{pair[1]}{number}") for number in featured] if pair else []

    families = dict.fromkeys(named("p"), "poisson")
    gaussian = Gaussian(choices["gaussian"] == "equal variances", PRIOR_ROWS * bool(choices["prior_rows"]))
    families |= dict.fromkeys(named(*"uvs"), gaussian)
    if choices["ordinal"]:
        items = [role for role in roles if role in ITEMS]
        families |= dict.fromkeys(named(*rng.choice(items, len(items) // 2 + 1, replace=False).tolist()), "ordinal")
    shared_effects = dict.fromkeys(named("c") if choices["direct_effects"] else [], "x")
    effects_by_class = dict.fromkeys(named("f"), "x")
    formula = choices["covariates"] or "x"
    if choices["regression"]:
        effects = shared_effects if choices["regression"] == "shared" else effects_by_class
        effects |= dict.fromkeys(named(*"uvsp"), formula)
    dependent = pairs("dependent", "ad")
    if "s" in roles:  # It covaries with v and not with u, so the set has a covariance that must stay 0.
        dependent += zip(named("v"), named("s"), strict=True)
    joint = pairs("joint", "be")

    tied = []
    if choices["tied"] and is_chain:
        tied = [named(role) for role in roles]
        if n_latents > 2 and rng.random() < 0.5:
            tied.append(latents[1:])
    elif choices["tied"]:
        paired = [column for pair in dependent + joint for column in pair]
        original = str(rng.choice([column for column in named(*roles) if column not in paired]))
        twin = f"{original}_twin"
        for by_column in (parents, families, shared_effects, effects_by_class):
            if original in by_column:
                by_column[twin] = by_column[original]
        tied = [[original, twin]]

    growth = choices["growth"] and _declare_curve(choices, featured[-1], formula, rng)
    if growth:
        parents |= dict.fromkeys(growth.waves, f"Class{featured[-1]}")
        family = {"gaussian": gaussian, "poisson": "poisson", "items": choices["ordinal"] and "ordinal"}
        if family[choices["growth"]]:
            families |= dict.fromkeys(growth.waves, family[choices["growth"]])
    may_vary = growth.waves if growth and rng.random() < 0.5 else named(*roles)

    covariates = dict.fromkeys(latents if choices["covariates"] else [], choices["covariates"])
    if covariates and choices["nested_in"] and rng.random() < 0.5:
        covariates["Upper"] = "size"
    return Blueprint(parents, latent_card, {}).changed(
        families=families,
        tied=tied,
        dependent=dependent,
        joint=joint,
        group=choices["group"] and "g",
        varying=choices["group"] == "varying" and [str(rng.choice(may_vary))],
        covariates=covariates,
        direct_effects=shared_effects,
        direct_effects_by_class=effects_by_class,
        nested_in=choices["nested_in"] and "school",
        waves=is_chain and latents,
        growth=growth,
    )


def _declare_curve(choices, number, formula, rng):
    return Growth(
        [f"y{number}_{place}" for place in range(len(TIMES))],
        times=TIME_COLUMNS if choices["individual_times"] else TIMES,
        degree=int(rng.choice([1, 1, 2])),
        random_effects=int(rng.choice([1, 2, 2])) if choices["random_effects"] else 0,
        covariance_by_class=choices["random_effects"] == "by class",
        residuals_by_class=choices["residuals"] == "by class",
        equal_residuals=choices["residuals"] == "equal" or bool(choices["residuals"] and rng.random() < 0.3),
        growth_covariates=choices["growth_covariates"] and formula,
        slopes_by_class=choices["growth_covariates"] == "by class",
    )


def _pick(logits, rng):
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def _simulate(choices, blueprint, rng):
    """Simulate well-separated classes of unlike sizes, on which every declared feature has an effect."""
    school = np.repeat(np.arange(len(CLUSTER_SIZES)), CLUSTER_SIZES)
    is_large = np.repeat(np.array(CLUSTER_SIZES) > 10, CLUSTER_SIZES)
    x = rng.normal(size=N_ROWS)
    z = rng.integers(2, size=N_ROWS)
    g = rng.integers(2, size=N_ROWS)
    frame = {
        "x": (55 + 10 * x).round(2),
        "z": np.array(["rural", "urban"])[z],
        "g": np.array(["east", "west"])[g],
        "school": school,
        "size": rng.normal(size=len(CLUSTER_SIZES)).round(2)[school],
        "stratum": np.arange(N_ROWS) % 4,
        "psu": np.arange(N_ROWS) // 4 % 15,
        "w": np.ones(N_ROWS),
    }
    times = dict(zip(blueprint.curve_waves, TIMES, strict=False))
    for wave, column in zip(times, blueprint.time_columns, strict=False):
        frame[column] = times[wave] = (times[wave] + rng.uniform(-0.5, 0.5, N_ROWS)).round(2)
    if choices["weights"] == "frequency":
        frame["w"] = rng.integers(1, 4, N_ROWS)
    elif choices["weights"]:
        frame["w"] = (rng.uniform(20, 60, N_ROWS) * (1 + g)).round(2)

    codes = {"Upper": 1 - is_large}  # Large clusters differ from small ones, so people's shares are not clusters'.
    for latent in blueprint.row_latents:
        classes = np.arange(blueprint.latent_card[latent])
        parent = blueprint.parents[latent]
        push = -0.4 + 0.6 * (g - 0.5) * bool(choices["group"]) + (x + 0.5 * z - 0.25) * bool(choices["covariates"])
        if parent == "Upper":
            push = push + 2.0 * codes[parent] - 0.3
        logits = np.outer(push, classes)
        if parent not in (None, "Upper"):
            logits += 2.5 * (classes == codes[parent][:, None] % len(classes))
        codes[latent] = _pick(logits, rng)

    varying = [node for column in blueprint.keywords.get("varying", []) for node in blueprint.bound_to(column)]
    answers = np.arange(3)
    deviations = rng.normal(size=(2, N_ROWS))  # of each row's intercept and slope from its class's curve
    for column in blueprint.columns:
        role = column[0]
        latent = blueprint.parents[column]
        classes = codes[latent]
        shift = 0.5 * (g - 0.5) * (column in varying)
        effect = x * (column in blueprint.formulas) * (1 - 0.6 * classes * blueprint.has_slopes_by_class(column))
        if role == "y":
            time = (times[column] - 3) / 2
            trend = shift + 0.3 * effect * (1 + 0.5 * time) + 0.4 * (classes - 0.7) * time
            frame[column] = _simulate_wave(blueprint, classes, trend, time, deviations, rng)
        elif role == "p":
            frame[column] = rng.poisson((1 + 3 * classes) * np.exp(shift + 0.2 * effect)).astype(float)
        elif role in "uvs":
            codes[column] = rng.normal(size=N_ROWS)
            partner = {"v": "u", "s": "v"}.get(role)
            noise = codes[column] + (0.5 * codes[partner + column[1]] if partner else 0)
            frame[column] = (50 + 5 * (3.5 * classes + shift + 0.5 * effect + (1 + 0.2 * classes) * noise)).round(3)
        else:
            if blueprint.family(column) == "ordinal":
                centres = np.linspace(0.1, 1.9, blueprint.latent_card[latent])[classes]
                logits = -1.3 * (answers - centres[:, None]) ** 2
            else:
                logits = 2.4 * (answers == classes[:, None])
            logits += np.outer(shift + 0.6 * x * (column in blueprint.formulas), answers)
            if partner := {"d": "a", "e": "b"}.get(role):
                logits += 0.7 * (answers == codes[partner + column[1]][:, None])
            codes[column] = _pick(logits, rng)
            is_text = role in "bk" and blueprint.family(column) == "categorical"
            frame[column] = np.array(TEXT)[codes[column]] if is_text else codes[column] + 1.0
    return pd.DataFrame(frame).sample(frac=1, random_state=rng)


def _simulate_wave(blueprint, classes, trend, time, deviations, rng):
    growth = blueprint.growth
    family = blueprint.family(growth.waves[0])
    if family == "poisson":
        return rng.poisson((1 + 2 * classes) * np.exp(0.7 * trend)).astype(float)
    if family == "gaussian":
        own = sum(0.8 * deviations[power] * time**power for power in range(growth.random_effects))
        noise = (1 + 0.2 * classes) * (own + 0.7 * rng.normal(size=N_ROWS))
        return (50 + 5 * (2.5 * classes + trend + noise)).round(3)
    offsets = [0, 0.5, 0] if family == "ordinal" else [0, 0]
    return _pick(np.outer(1.1 * classes - 0.9 + trend, range(len(offsets))) + offsets, rng) + 1.0


def _punch_gaps(frame, choices, blueprint, rng):
    columns = blueprint.columns
    if choices["gaps"]:
        is_gap = rng.random((N_ROWS, len(columns))) < 0.1
        is_gap[is_gap.all(axis=1)] = False
        frame[columns] = frame[columns].mask(is_gap)
        for wave, column in zip(blueprint.curve_waves, blueprint.time_columns, strict=False):
            frame[column] = frame[column].mask(frame[wave].isna() & (rng.random(N_ROWS) < 0.5))
    if choices["gaps"] == "cells and rows":  # Each of these rows is left out for one reason only.
        frame.loc[frame.index[:5], columns] = np.nan
        for place, column in enumerate(blueprint.given):
            frame[column] = frame[column].mask(frame.index == frame.index[5 + place])
        if choices["weights"]:
            frame.loc[frame.index[10:13], "w"] = 0
    return frame
