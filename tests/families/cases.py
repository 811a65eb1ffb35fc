"""One table with every kind of column, a model of every kind, and their likelihood by brute force."""

import warnings
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import softmax

from pgm_hlc import Gaussian, LatentTreeModel, MultipleRestartEM

ITEMS = list("abcd")
WAVES = [["a", "b", "x"], ["c", "d", "y"]]
TREE = [("G", "a"), ("G", "b"), ("G", "x"), ("G", "H"), ("H", "c"), ("H", "y"), ("H", "n")]
NUMERIC = {"x": "gaussian", "y": "gaussian", "n": "poisson"}


def make_frame(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    school, age, sex = rng.integers(40, size=n_rows), rng.normal(40, 10, n_rows), rng.integers(2, size=n_rows)
    first = rng.random(n_rows) < softmax([0 * age, (age - 40) / 20 + 3 * (school % 2) - 1.5], axis=0)[1]
    classes = [first]
    for _ in range(2):
        classes.append(classes[-1] ^ (rng.random(n_rows) < 0.2))
    frame = pd.DataFrame(
        {name: rng.binomial(2, 0.25 + 0.5 * classes[place // 2]) for place, name in enumerate("abcdef")}
    )
    frame["x"], frame["y"] = 100 + 25 * first + rng.normal(0, 10, n_rows), rng.normal(100 + 25 * classes[1], 8)
    frame["z"], frame["n"] = rng.normal(frame["x"] / 50 - first), rng.poisson(1 + 3 * classes[1])
    frame = frame.mask(rng.random(frame.shape) < 0.08)
    region = rng.choice(["north", "south", "west"], n_rows)
    return frame.assign(school=school, size=(school * 7) % 11 + 2 * (school % 2), age=age, sex=sex, region=region)


FRAME = make_frame()
flat, chain = LatentTreeModel.latent_class, LatentTreeModel.latent_transition
gaussian_waves = {"x": "gaussian", "y": "gaussian"}

MODELS = {
    "categorical": lambda: flat(ITEMS, 2),
    "ordinal": lambda: flat([*ITEMS, "e"], 2, families="ordinal"),
    "dependent": lambda: flat([*ITEMS, "e"], 2, families={"b": "ordinal"}, dependent=[("a", "b"), ("b", "c")]),
    "joint": lambda: flat(ITEMS, 2, joint=[("b", "c")]),
    "group": lambda: flat([*ITEMS, "x"], 2, families={"x": "gaussian"}, group="region", varying=["a", "x"]),
    "tied": lambda: chain([["a", "b"], ["c", "d"], ["e", "f"]], 2, same_transitions=True),
    "transition": lambda: chain(WAVES, 2, families=gaussian_waves, covariates="age", group="region"),
    "tied joints": lambda: chain(WAVES, 2, families=gaussian_waves, dependent=[("a", "b"), ("c", "d")]),
    "mixed tree": lambda: LatentTreeModel(TREE, families=NUMERIC | {"a": "ordinal"}),
    "equal variances": lambda: flat(list("xyz"), 2, families=Gaussian(equal_variances=True)),
    "correlated": lambda: flat(list("xyz"), 2, families="gaussian", joint=[("x", "z")]),
    "shared covariance": lambda: flat(list("xyz"), 2, families="gaussian", dependent=[("x", "y", "z")]),
    "covariates": lambda: LatentTreeModel(TREE, families=NUMERIC, covariates={"G": "age + sex", "H": "age"}),
    "direct effects": lambda: flat(
        ITEMS,
        2,
        families={"b": "ordinal"},
        direct_effects={"a": "sex", "b": "age"},
        direct_effects_by_class={"c": "age"},
    ),
    "multilevel": lambda: flat(
        ["a", "b", "x"],
        2,
        families={"x": "gaussian"},
        nested_in="school",
        upper_classes=2,
        covariates={"Upper": "size", "Class": "age"},
    ),
}


@cache
def fitted(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return MODELS[name]().fit(FRAME, MultipleRestartEM(n_starts=4, initial_steps=20, seed=0, n_jobs=1))


class BruteForce:
    """The likelihood of rows, from the table that `parameters()` shows and a sum over all classes."""

    def __init__(self, model):
        table = model.parameters()
        defaults = {"group": None, "kind": "probability", "term": None}
        table = table.assign(**{name: value for name, value in defaults.items() if name not in table})
        keys = table[["node", "kind", "group", "parent_state", "state", "term"]].itertuples(index=False, name=None)
        self.model, self.values = model, dict(zip(keys, table["estimate"], strict=True))
        self.sets = {node for node in table.loc[table["kind"] == "probability", "node"] if isinstance(node, tuple)}
        for node, covariances in table[table["kind"] == "covariance"].groupby("node", sort=False):
            if not any(node in each for each in self.sets):
                self.sets.add((node, *covariances["state"].unique()))
        self.sets |= {(node,) for node in model if node not in model.latents and not any(node in s for s in self.sets)}
        self.latents = [node for node in model if node in model.latents]
        self.centres = FRAME.loc[
            FRAME[[node for node in model if node in FRAME]].notna().any(axis=1), ["age", "sex", "size"]
        ].mean()

    def value(self, node, kind, row, above, state=None, term=None):
        group = row.get(self.model.declarations.group)
        keys = ((node, kind, each, parent, state, term) for each in (group, None) for parent in (above, None))
        return next((self.values[key] for key in keys if key in self.values), 0.0)

    def table(self, node, row, above):
        states = list(dict.fromkeys(key[4] for key in self.values if key[:2] == (node, "probability")))
        logits = np.log([self.value(node, "probability", row, above, state) for state in states])
        for term, centre in self.centres.items():
            slopes = [self.value(node, "slope", row, above, state, term) for state in states]
            per_step = self.value(node, "slope", row, above, None, term)
            logits += (slopes + per_step * np.arange(len(states))) * (row[term] - centre)
        return dict(zip(states, softmax(logits), strict=True))

    def density(self, members, row, above):
        if not (seen := [name for name in members if pd.notna(row[name])]):
            return 1.0
        family = self.model.declarations.family_of(members[0]).name
        means = [self.value(name, "mean", row, above) for name in seen]
        if family == "poisson":
            return stats.poisson.pmf(row[seen[0]], means[0])
        if family == "gaussian":
            upper = np.array([[self.value(a, "covariance", row, above, b) for b in seen] for a in seen])
            covariance = upper + upper.T + np.diag([self.value(name, "variance", row, above) for name in seen])
            return stats.multivariate_normal.pdf([row[name] for name in seen], means, covariance)
        table = self.table(members if len(members) > 1 else members[0], row, above)
        cells = ((dict(zip(members, np.atleast_1d(state), strict=True)), p) for state, p in table.items())
        return sum(p for cell, p in cells if all(cell[name] == row[name] for name in seen))

    def joint(self, row):
        """P(classes, answers), with an axis for each latent."""
        cards = [self.model.latent_card[latent] for latent in self.latents]
        joint = np.ones(cards)
        for classes in product(*map(range, cards)):
            state = dict(zip(self.latents, classes, strict=True))
            above = {node: state.get(next(self.model.predecessors(node), None)) for node in self.model}
            joint[classes] = np.prod([self.table(node, row, above[node])[state[node]] for node in self.latents])
            joint[classes] *= np.prod([self.density(members, row, above[members[0]]) for members in self.sets])
        return joint

    def solve(self, frame):
        """The log-likelihood, and each row's joint posterior."""
        rows = frame.to_dict("records")
        joints = np.array([self.joint(row) for row in rows])
        totals = joints.reshape(len(rows), -1).sum(axis=1)
        if (nested_in := self.model.declarations.nested_in) is None:
            return np.log(totals).sum(), (joints.T / totals).T
        priors = np.array([list(self.table("Upper", row, None).values()) for row in rows])
        log_likelihood, given_upper = 0.0, joints.sum(axis=2) / priors
        for places in frame.groupby(nested_in).indices.values():
            of_cluster = priors[places[0]] * given_upper[places].prod(axis=0)
            log_likelihood += np.log(of_cluster.sum())
            joints[places] *= (of_cluster / of_cluster.sum() / joints[places].sum(axis=2))[..., None]
        return log_likelihood, joints
