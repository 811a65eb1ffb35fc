"""The laws' oracle: a blueprint's likelihood from the table of `parameters()`, by enumerating all classes.

Each node, or set of dependent columns, is a factor. Its `values` have the axes (row, parent state, component), and its
`directions` are the changes of those values that the blueprint leaves free. They need not be independent.
"""

from functools import cached_property
from itertools import combinations_with_replacement, product

import numpy as np
import pandas as pd
from scipy.special import gammaln, log_softmax, logsumexp, softmax

from pgm_hlc import Gaussian

STEP = 1e-5


def enumerate_fit(draw, model=None, rows=None, blueprint=None):
    """Enumerate the draw's fit, or another model of the same rows, on those rows or others."""
    model = draw.model if model is None else model
    rows = draw.used if rows is None else rows
    weights = draw.weights(draw.used)
    centres = {name: np.average(_covariate(draw.used, name), weights=weights) for name in ("x", "z")}
    return Enumeration(blueprint or draw.blueprint, model.parameters(), rows, draw.weights(rows), centres)


def _covariate(rows, name):
    return (rows[name] == "urban" if name == "z" else rows[name]).to_numpy(float)


def _outer(by_row, by_parent, by_component):
    """Return the products of three sets of features, with the axes (direction, row, parent state, component)."""
    products = np.einsum("ir,jp,kc->ijkrpc", by_row, by_parent, by_component)
    return products.reshape(-1, *products.shape[3:])


class EnumeratedFactor:
    def __init__(self, members, blueprint, estimates, rows, centres):
        self.members = members
        self.blueprint = blueprint
        self.estimates = estimates
        self.rows = rows
        self.centres = centres
        self.node = members[0]
        self.parent = blueprint.parents[self.node]
        self.n_parents = blueprint.latent_card.get(self.parent, 1)
        self.each_parent = np.eye(self.n_parents)
        self.all_parents = np.ones((1, self.n_parents))
        keywords = blueprint.keywords
        self.is_dependent = blueprint.set_of(self.node, "dependent") != (self.node,)
        is_varying = not set(blueprint.bound_to(self.node)).isdisjoint(keywords.get("varying", []))
        if "group" in keywords and (is_varying or self.node in blueprint.latent_card):
            self.group_of_row, self.groups = pd.factorize(rows[keywords["group"]])
        else:
            self.group_of_row, self.groups = np.zeros(len(rows), int), [None]
        self.each_group = np.eye(len(self.groups))[:, self.group_of_row]

    def read(self, node, kind, state=...):
        """Return a node's estimates of one kind, with the axes (row, parent state, state)."""
        found = [each for each in self.estimates[node] if each["kind"] == kind and state in (..., each["state"])]
        by_group = [[each["estimate"] for each in found if each["group"] == group] for group in self.groups]
        return np.reshape(by_group, (len(self.groups), self.n_parents, -1))[self.group_of_row]


class LabelFactor(EnumeratedFactor):
    """A latent, an item or a pair of items. The components are the logits of its states."""

    @cached_property
    def name(self):
        return self.node if len(self.members) == 1 else self.members

    @cached_property
    def states(self):
        return list(dict.fromkeys(each["state"] for each in self.estimates[self.name] if each["kind"] == "probability"))

    @cached_property
    def labels(self):
        """Each member's label in each state."""
        return [self.states] if len(self.members) == 1 else list(zip(*self.states, strict=True))

    @cached_property
    def terms(self):
        return self.blueprint.formulas[self.node].split(" + ") if self.node in self.blueprint.formulas else []

    @cached_property
    def values(self):
        logits = np.log(self.read(self.name, "probability"))
        centres = self.centres
        if self.terms:
            logits = np.pad(self.read(self.name, "intercept"), [(0, 0), (0, 0), (1, 0)])
            centres = dict.fromkeys(self.terms, 0)
        slopes = [each for each in self.estimates[self.name] if each["kind"] == "slope"]
        for term in self.terms:
            own = np.array([each["estimate"] for each in slopes if each["term"].startswith(term)])
            if self.blueprint.family(self.node) == "ordinal":
                by_state = np.outer(own, np.arange(len(self.states)))
            else:
                by_state = np.pad(own.reshape(-1, len(self.states) - 1), [(0, 0), (1, 0)])
            logits = logits + (_covariate(self.rows, term) - centres[term])[:, None, None] * by_state
        return log_softmax(logits, axis=2)

    @cached_property
    def is_possible(self):
        """Whether each state agrees with each row's answers."""
        possible = np.ones((len(self.rows), len(self.states)), bool)
        for member, labels in zip(self.members, self.labels, strict=True):
            answers = self.rows[member].to_numpy(object)[:, None]
            possible &= pd.isna(answers) | (answers == np.array(labels, object))
        return possible

    def log_density(self, values):
        return np.log((softmax(values, axis=2) * self.is_possible[:, None]).sum(axis=2))

    def directions(self):
        if len(self.members) > 1 and not self.is_dependent:
            return _outer(self.each_group, self.each_parent, np.eye(len(self.states)))
        found = []
        contrasts = []
        for member, labels in zip(self.members, self.labels, strict=True):
            codes = pd.factorize(np.array(labels, object))[0]
            indicators = np.eye(codes.max() + 1)[1:, codes]
            contrasts.append(codes[None] if self.blueprint.family(member) == "ordinal" else indicators)
            found.append(_outer(self.each_group, self.all_parents, indicators))
            found.append(_outer(self.each_group, self.each_parent[1:], contrasts[-1]))
        if self.is_dependent:
            associations = np.array([first * second for first, second in product(*contrasts)])
            found.append(_outer(self.each_group, self.all_parents, associations))
        is_by_class = self.node in self.blueprint.keywords.get("direct_effects_by_class", {})
        for term in self.terms:
            covariate = _covariate(self.rows, term)[None]
            standardised = (covariate - covariate.mean()) / covariate.std()
            found.append(_outer(standardised, self.each_parent if is_by_class else self.all_parents, contrasts[0]))
        return np.concatenate(found)

    def whiten(self, changes, at=None):
        """Turn changes of the logits into changes of the probabilities, so that constants and zeros do not count."""
        probabilities = softmax(self.values if at is None else at, axis=2)
        return probabilities * (changes - (probabilities * changes).sum(axis=-1, keepdims=True))

    def interior(self):
        return np.maximum(self.values, -5)


class NumberFactor(EnumeratedFactor):
    def whiten(self, changes, at=None):
        return changes

    def interior(self):
        return self.values


class CountFactor(NumberFactor):
    """A Poisson column. The one component is the log of its rate."""

    @cached_property
    def values(self):
        return np.log(self.read(self.node, "mean"))

    def log_density(self, values):
        counts = self.rows[[self.node]].to_numpy(float)
        return np.nan_to_num(counts * values[..., 0] - np.exp(values[..., 0]) - gammaln(counts + 1))

    def directions(self):
        return _outer(self.each_group, self.each_parent, np.ones((1, 1)))


class NormalFactor(NumberFactor):
    """One Gaussian column or several. The components are the means, and then the covariance matrix's upper half."""

    @cached_property
    def cells(self):
        return list(combinations_with_replacement(range(len(self.members)), 2))

    @cached_property
    def values(self):
        moments = [self.read(member, "mean") for member in self.members]
        for first, second in combinations_with_replacement(self.members, 2):
            moments.append(self.read(first, "variance") if first == second else self.read(first, "covariance", second))
        return np.concatenate(moments, axis=2)

    def log_density(self, values):
        size = len(self.members)
        numbers = self.rows[list(self.members)].to_numpy(float)[:, None]
        covariances = np.empty((*values.shape[:2], size, size))
        for place, (first, second) in enumerate(self.cells):
            covariances[..., first, second] = covariances[..., second, first] = values[..., size + place]
        # A gap becomes an independent variable at its mean, whose density is then left out.
        is_known = ~np.isnan(numbers)
        covariances = np.where(is_known[..., None] & is_known[..., None, :], covariances, np.eye(size))
        residuals = np.nan_to_num(numbers - values[..., :size])
        distances = (residuals * np.linalg.solve(covariances, residuals[..., None])[..., 0]).sum(axis=2)
        return -0.5 * (distances + np.linalg.slogdet(covariances)[1] + is_known.sum(axis=2) * np.log(2 * np.pi))

    def directions(self):
        means, covariances = np.split(np.eye(len(self.members) + len(self.cells)), [len(self.members)])
        is_shared = self.is_dependent or self.blueprint.keywords["families"][self.node] == Gaussian(
            equal_variances=True
        )
        spreads = _outer(self.each_group, self.all_parents if is_shared else self.each_parent, 10 * covariances)
        return np.concatenate([_outer(self.each_group, self.each_parent, 5 * means), spreads])


FACTORS = {"categorical": LabelFactor, "ordinal": LabelFactor, "gaussian": NormalFactor, "poisson": CountFactor}


class Enumeration:
    """A model's distribution on some rows. A path is a class for every latent."""

    def __init__(self, blueprint, table, rows, weights, centres):
        self.blueprint = blueprint
        self.rows = rows
        self.weights = weights
        estimates = {}
        for each in table.astype(object).where(table.notna(), None).to_dict("records"):
            estimates.setdefault(each["node"], []).append({"group": None, "kind": "probability"} | each)
        sets = dict.fromkeys(blueprint.set_of(node, "dependent", "joint") for node in blueprint.parents)
        self.factors = {
            members[0]: FACTORS[blueprint.family(members[0])](members, blueprint, estimates, rows, centres)
            for members in sets
        }
        paths = np.array(list(product(*map(range, blueprint.latent_card.values()))))
        self.paths = dict(zip(blueprint.latent_card, paths.T, strict=True))
        self.is_nested = "nested_in" in blueprint.keywords
        self.cluster_of_row = pd.factorize(rows["school"])[0] if self.is_nested else np.arange(len(rows))
        self._parent_states = self.paths | {None: np.zeros(len(paths), int)}

    def on_paths(self, factor, values=None):
        """Return a factor's log-probability for each (row, path)."""
        values = factor.values if values is None else values
        above = self._parent_states[factor.parent]
        if factor.node in self.paths:
            return log_softmax(values, axis=2)[:, above, self.paths[factor.node]]
        return factor.log_density(values)[:, above]

    def log_joint(self, nodes=None):
        """Return the log-probability of each (row, path), with the rows taken singly."""
        return sum(self.on_paths(self.factors[node]) for node in nodes or self.factors)

    def log_joint_with_best_gaps(self):
        """Return the same with each item's gap at its best answer, and not summed out."""
        total = 0
        for factor in self.factors.values():
            if isinstance(factor, LabelFactor) and factor.node not in self.paths:
                best = np.where(factor.is_possible[:, None], factor.values, -np.inf).max(axis=2)
                total = total + best[:, self.paths[factor.parent]]
            else:
                total = total + self.on_paths(factor)
        return total

    def _solve(self, values, is_nested):
        """Return the log-likelihood, and the posterior of each (row, path)."""
        terms = {node: self.on_paths(factor, values.get(node)) for node, factor in self.factors.items()}
        if not is_nested:
            joint = sum(terms.values())
            return self.weights @ logsumexp(joint, axis=1), softmax(joint, axis=1)
        n_upper = self.blueprint.latent_card["Upper"]
        first_rows = np.unique(self.cluster_of_row, return_index=True)[1]
        by_cluster = terms.pop("Upper").reshape(len(self.rows), n_upper, -1)[first_rows, :, 0]
        below = sum(terms.values()).reshape(len(self.rows), n_upper, -1)
        np.add.at(by_cluster, self.cluster_of_row, self.weights[:, None] * logsumexp(below, axis=2))
        posterior = softmax(by_cluster, axis=1)[self.cluster_of_row, :, None] * softmax(below, axis=2)
        return logsumexp(by_cluster, axis=1).sum(), posterior.reshape(len(self.rows), -1)

    @cached_property
    def log_likelihood(self):
        return self._solve({}, self.is_nested)[0]

    @cached_property
    def posterior(self):
        return self._solve({}, self.is_nested)[1]

    @cached_property
    def prior(self):
        """The probability of each (row, path) before its answers, but given the posterior of its cluster's class."""
        prior = np.exp(self.log_joint(self.blueprint.row_latents))
        return prior * self.margin(self.posterior, "Upper")[:, self.paths["Upper"]] if self.is_nested else prior

    def margin(self, by_path, latent):
        """Sum an array over the paths through each class of a latent."""
        return by_path @ np.eye(self.blueprint.latent_card[latent])[self.paths[latent]]

    def class_sizes(self, latent):
        return np.average(self.margin(self.prior, latent), axis=0, weights=self.weights)

    def ties(self, fixed=()):
        """Return the lists of factors that share their parameters, but for the fixed ones."""
        ties = dict.fromkeys(self.blueprint.set_of(node, "tied") for node in self.factors if node not in fixed)
        return [[self.factors[node] for node in tie] for tie in ties]

    def n_free(self, nodes):
        """Return the number of parameters of some nodes that share theirs."""
        factor = next(self.factors[node] for node in nodes if node in self.factors)
        directions = factor.whiten(factor.directions(), factor.interior())
        return np.linalg.matrix_rank(directions.reshape(len(directions), -1), tol=1e-8)

    def scores(self, fixed=(), values=None, singly=False):
        """Return the derivatives of each cluster's or row's weighted log-likelihood, in every free direction."""
        values = values or {node: factor.values for node, factor in self.factors.items()}
        is_nested = self.is_nested and not singly
        units = self.cluster_of_row if is_nested else np.arange(len(self.rows))
        posterior = self._solve(values, is_nested)[1]

        def derivatives(factor):
            weights = 1 / np.bincount(units)[units] if is_nested and factor.node == "Upper" else self.weights
            for direction in factor.directions():
                above, below = (self.on_paths(factor, values[factor.node] + step * direction) for step in (STEP, -STEP))
                yield np.bincount(units, weights * (posterior * (above - below)).sum(axis=1) / (2 * STEP))

        return np.concatenate([sum(np.array(list(derivatives(factor))) for factor in tie) for tie in self.ties(fixed)])

    def rank(self, fixed=()):
        """Return the rank of the Jacobian of the log-likelihoods, at the estimates or, if they are extreme, nearby."""
        values = {node: factor.interior() for node, factor in self.factors.items()}
        # There are fewer clusters than parameters, so the Jacobian has the single rows too.
        jacobian = np.hstack([self.scores(fixed, values, singly) for singly in {True, not self.is_nested}])
        return np.linalg.matrix_rank(jacobian, tol=1e-6)
