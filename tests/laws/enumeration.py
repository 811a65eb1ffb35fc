"""The laws' oracle: a blueprint's likelihood from the table of `parameters()`, by enumerating all classes.

Each node, or set of dependent columns, is a factor. Its `values` have the axes (row, parent state, component), and its
`directions` are the changes of those values that the blueprint leaves free. They need not be independent.
The Gaussian waves of a growth curve are one factor. Other waves are a factor each, and share parameters as a tie does.
"""

from functools import cached_property
from itertools import combinations_with_replacement, product

import numpy as np
import pandas as pd
from scipy.special import gammaln, log_softmax, logsumexp, softmax

STEP = 1e-5
GROWTH_FACTORS = ["intercept", "linear", "quadratic", "cubic"]
NO_VARIANCE = 1e-3  # The drawn variances are above 1.


def enumerate_fit(draw, model=None, rows=None, blueprint=None):
    """Enumerate the draw's fit, or another model of the same rows, on those rows or others."""
    model = draw.model if model is None else model
    rows = draw.used if rows is None else rows
    weights = draw.weights(draw.used)
    centres = {name: np.average(_covariate(draw.used, name), weights=weights) for name in ("x", "z")}
    for wave, column in zip(draw.blueprint.curve_waves, draw.blueprint.time_columns, strict=False):
        is_answered = draw.used[wave].notna()
        centres[column] = np.average(draw.used[column][is_answered], weights=weights[is_answered])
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
        self.growth = blueprint.growth if self.node in blueprint.curve_waves else None
        self.terms = blueprint.formulas[self.node].split(" + ") if self.node in blueprint.formulas else []

    def read(self, node, kind, state=...):
        """Return a node's estimates of one kind, with the axes (row, parent state, state)."""
        found = [each for each in self.estimates[node] if each["kind"] == kind and state in (..., each["state"])]
        by_group = [[each["estimate"] for each in found if each["group"] == group] for group in self.groups]
        return np.reshape(by_group, (len(self.groups), self.n_parents, -1))[self.group_of_row]

    def read_each(self, node, kind, state=None, term=""):
        """Return one estimate for each (row, parent state). One that is listed under no class is that of all."""
        found = {
            (each["group"], each["parent_state"]): each["estimate"]
            for each in self.estimates[node]
            if (each["kind"], each["state"]) == (kind, state) and (each["term"] or "").startswith(term)
        }
        by_group = [[value for (own, _), value in found.items() if own == group] for group in self.groups]
        return np.broadcast_to(by_group, (len(self.groups), self.n_parents))[self.group_of_row]

    def parents_if(self, is_by_class):
        return self.each_parent if is_by_class else self.all_parents

    def standardised(self, term):
        covariate = _covariate(self.rows, term)
        return (covariate - covariate.mean()) / covariate.std()

    def powers_of_time(self, wave):
        """Return the (power, row) loadings of a wave. A row with no time has the mean of those that answered."""
        time = self.growth.times[self.growth.waves.index(wave)]
        times = self.rows[time].fillna(self.centres[time]) if isinstance(time, str) else [time] * len(self.rows)
        return np.array(times, float) ** np.arange(self.growth.degree + 1)[:, None]

    def regression(self, node, state=None):
        """Return a column's or a growth factor's intercept plus its slopes, for each (row, parent state)."""
        total = self.read_each(node, "intercept" if self.terms else "mean", state)
        for term in self.terms:
            total = total + self.read_each(node, "slope", state, term) * _covariate(self.rows, term)[:, None]
        return total

    def predictor(self, member):
        if not self.growth:
            return self.regression(member)
        loadings = zip(GROWTH_FACTORS, self.powers_of_time(member), strict=False)
        return sum(self.regression(self.growth.waves, name) * loading[:, None] for name, loading in loadings)

    def predictor_directions(self, member, components):
        """Return the free changes of a predictor that enters these components. A group has slopes of its own."""
        loadings = self.powers_of_time(member) if self.growth else np.ones((1, len(self.rows)))
        by_row = np.concatenate([self.each_group * loading / 3**power for power, loading in enumerate(loadings)])
        owners = self.parents_if(self.blueprint.has_slopes_by_class(member))
        slopes = [_outer(by_row * self.standardised(term), owners, components) for term in self.terms]
        return np.concatenate([_outer(by_row, self.each_parent, components), *slopes])

    def are_one_sided(self):
        """Return whether each direction raises a variance from 0, so that the likelihood may fall along it."""
        return np.zeros(len(self.directions()), bool)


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
        owners = self.parents_if(self.blueprint.has_slopes_by_class(self.node))
        found += [_outer(self.standardised(term)[None], owners, contrasts[0]) for term in self.terms]
        return np.concatenate(found)

    def whiten(self, changes, at=None):
        """Turn changes of the logits into changes of the probabilities, so that constants and zeros do not count."""
        probabilities = softmax(self.values if at is None else at, axis=2)
        return probabilities * (changes - (probabilities * changes).sum(axis=-1, keepdims=True))

    def interior(self):
        return np.maximum(self.values, -5)


class ItemWaveFactor(LabelFactor):
    """A binary or ordinal wave. The curve is the log odds of each step up, and an inner answer adds its offset."""

    @cached_property
    def values(self):
        logits = self.predictor(self.node)[..., None] * np.arange(len(self.states))
        for place, state in enumerate(self.states[1:-1], 1):
            logits[..., place] += self.read_each(self.growth.waves, "offset", state)
        return log_softmax(logits, axis=2)

    def directions(self):
        offsets = np.eye(len(self.states))[1:-1]
        of_curve = self.predictor_directions(self.node, np.arange(len(self.states))[None])
        return np.concatenate([of_curve, _outer(self.each_group, self.all_parents, offsets)])


class NumberFactor(EnumeratedFactor):
    def whiten(self, changes, at=None):
        return changes

    def interior(self):
        return self.values


class CountFactor(NumberFactor):
    """A Poisson column. The one component is the log of its rate."""

    @cached_property
    def values(self):
        predictor = self.predictor(self.node)[..., None]
        return predictor if self.terms or self.growth else np.log(predictor)

    def moments(self, member):
        """Return the mean and the variance for each (row, parent state)."""
        return np.exp(self.values[..., 0]), np.exp(self.values[..., 0])

    def log_density(self, values):
        counts = self.rows[[self.node]].to_numpy(float)
        return np.nan_to_num(counts * values[..., 0] - np.exp(values[..., 0]) - gammaln(counts + 1))

    def directions(self):
        return self.predictor_directions(self.node, np.ones((1, 1)))


class NormalFactor(NumberFactor):
    """One Gaussian column or several. The components are the means, and then the covariance matrix's upper half."""

    @cached_property
    def cells(self):
        return list(combinations_with_replacement(range(len(self.members)), 2))

    @cached_property
    def values(self):
        means = [self.predictor(member) for member in self.members]
        return np.stack([*means, *(self.covariance(*cell) for cell in self.cells)], axis=2)

    def covariance(self, first, second):
        node, other = self.members[first], self.members[second]
        if node == other:
            return self.read_each(node, "variance")
        if any(each["state"] == other for each in self.estimates[node]):
            return self.read_each(node, "covariance", other)
        return np.zeros((len(self.rows), self.n_parents))

    def matrices(self, values):
        size = len(self.members)
        covariances = np.empty((*values.shape[:2], size, size))
        for place, (first, second) in enumerate(self.cells):
            covariances[..., first, second] = covariances[..., second, first] = values[..., size + place]
        return covariances

    def moments(self, member):
        place = self.members.index(member)
        return self.values[..., place], self.matrices(self.values)[..., place, place]

    def log_density(self, values):
        size = len(self.members)
        numbers = self.rows[list(self.members)].to_numpy(float)[:, None]
        covariances = self.matrices(values)
        # A gap becomes an independent variable at its mean, whose density is then left out.
        is_known = ~np.isnan(numbers)
        covariances = np.where(is_known[..., None] & is_known[..., None, :], covariances, np.eye(size))
        residuals = np.nan_to_num(numbers - values[..., :size])
        distances = (residuals * np.linalg.solve(covariances, residuals[..., None])[..., 0]).sum(axis=2)
        return -0.5 * (distances + np.linalg.slogdet(covariances)[1] + is_known.sum(axis=2) * np.log(2 * np.pi))

    def directions(self):
        means, cells = np.split(np.eye(len(self.members) + len(self.cells)), [len(self.members)])
        found = [self.predictor_directions(member, 5 * means[[place]]) for place, member in enumerate(self.members)]
        for place, (first, second) in enumerate(self.cells):
            pair = self.members[first], self.members[second]
            if first == second:
                is_by_class = not self.blueprint.keywords["families"][pair[0]].equal_variances
            elif self.is_dependent and pair not in self.blueprint.keywords["dependent"]:
                continue
            else:
                is_by_class = not self.is_dependent
            found.append(_outer(self.each_group, self.parents_if(is_by_class), 10 * cells[[place]]))
        return np.concatenate(found)

    @property
    def prior_rows(self):
        return self.blueprint.keywords["families"][self.node].prior_rows

    def log_prior(self, values, variances):
        """Return the log-density of the prior's rows in each (row, class), given the columns' own variances."""
        covariances = self.matrices(values)
        distances = np.linalg.inv(covariances).diagonal(0, 2, 3) @ variances / self.n_parents**2
        return -0.5 * self.prior_rows * (distances + np.linalg.slogdet(covariances)[1])


class NormalCurveFactor(NormalFactor):
    """The Gaussian waves of a curve. They covary through the random growth factors, and each adds a residual."""

    @cached_property
    def loadings(self):
        """(wave, random factor, row)"""
        return np.array([self.powers_of_time(wave)[: self.growth.random_effects] for wave in self.members])

    @cached_property
    def of_factors(self):
        """The (row, class, factor, factor) covariances of the random factors."""
        size = self.growth.random_effects
        matrices = np.zeros((len(self.rows), self.n_parents, size, size))
        for first, second in combinations_with_replacement(range(size), 2):
            pair = GROWTH_FACTORS[first], GROWTH_FACTORS[second]
            name = ("variance", pair[0]) if first == second else ("covariance", pair)
            matrices[..., first, second] = matrices[..., second, first] = self.read_each(self.members, *name)
        return matrices

    def covariance(self, first, second):
        common = np.einsum("ir,rpij,jr->rp", self.loadings[first], self.of_factors, self.loadings[second])
        return common + (first == second) * self.read_each(self.members[first], "variance")

    def spreads(self):
        """Yield each free change of the waves' covariances, and whether it raises a variance from 0.

        The random factors are turned onto their principal axes, so that a perfect correlation is a variance of 0 too.
        """
        size = len(self.members)
        firsts, seconds = np.transpose(self.cells)

        def as_direction(in_group, owner, matrices):
            cells = np.pad(10 * matrices[:, firsts, seconds], [(0, 0), (size, 0)])
            return np.einsum("r,p,rc->rpc", in_group, owner, cells)

        for in_group, owner in product(self.each_group, self.parents_if(self.growth.covariance_by_class)):
            variances, axes = np.linalg.eigh(self.of_factors[in_group.argmax(), owner.argmax()])
            loadings = np.einsum("wir,ij->jrw", self.loadings, axes)
            for first, second in combinations_with_replacement(range(len(variances)), 2):
                products = loadings[first][:, :, None] * loadings[second][:, None] / 10
                matrices = products + products.swapaxes(1, 2)
                yield as_direction(in_group, owner, matrices), variances[second] < NO_VARIANCE
        for in_group, owner in product(self.each_group, self.parents_if(self.growth.residuals_by_class)):
            for waves in np.ones((1, size)) if self.growth.equal_residuals else np.eye(size):
                variance = self.read_each(self.members[waves.argmax()], "variance")[in_group.argmax(), owner.argmax()]
                matrices = np.broadcast_to(np.diag(waves), (len(self.rows), size, size))
                yield as_direction(in_group, owner, matrices), variance < NO_VARIANCE

    def directions(self):
        means = np.eye(len(self.members), len(self.members) + len(self.cells))
        of_curve = sum(self.predictor_directions(wave, 5 * means[[place]]) for place, wave in enumerate(self.members))
        return np.concatenate([of_curve, [direction for direction, _ in self.spreads()]])

    def are_one_sided(self):
        of_spreads = [is_zero for _, is_zero in self.spreads()]
        return np.pad(of_spreads, (len(self.directions()) - len(of_spreads), 0))


FACTORS = {"categorical": LabelFactor, "ordinal": LabelFactor, "gaussian": NormalFactor, "poisson": CountFactor}
WAVE_FACTORS = FACTORS | {"categorical": ItemWaveFactor, "ordinal": ItemWaveFactor, "gaussian": NormalCurveFactor}


class Enumeration:
    """A model's distribution on some rows. A path is a class for every latent."""

    def __init__(self, blueprint, table, rows, weights, centres):
        self.blueprint = blueprint
        self.rows = rows
        self.weights = weights
        estimates = {}
        for each in table.astype(object).where(table.notna(), None).to_dict("records"):
            estimates.setdefault(each["node"], []).append({"group": None, "kind": "probability", "term": None} | each)
        self.factors = {}
        for node in blueprint.parents:
            kind = (WAVE_FACTORS if node in blueprint.curve_waves else FACTORS)[blueprint.family(node)]
            members = (
                blueprint.curve_waves if kind is NormalCurveFactor else blueprint.set_of(node, "dependent", "joint")
            )
            if node == members[0]:
                self.factors[node] = kind(members, blueprint, estimates, rows, centres)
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
        waves = self.blueprint.curve_waves
        free = (node for node in self.factors if node not in fixed)
        ties = dict.fromkeys(waves if node in waves else self.blueprint.set_of(node, "tied") for node in free)
        return [[self.factors[node] for node in tie if node in self.factors] for tie in ties]

    def n_free(self, nodes):
        """Return the number of parameters of some nodes that share theirs."""
        tie = next(tie for tie in self.ties() if tie[0].node in nodes)
        changes = [factor.whiten(factor.directions(), factor.interior()) for factor in tie]
        return np.linalg.matrix_rank(np.hstack([each.reshape(len(each), -1) for each in changes]), tol=1e-8)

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

    def rises(self, fixed=()):
        """Return the slope of the likelihood, with any `prior_rows`, in each free direction, in standard errors."""
        scores = self.scores(fixed)
        totals = scores.sum(axis=1) + self._prior_scores(fixed)
        are_one_sided = np.concatenate([tie[0].are_one_sided() for tie in self.ties(fixed)])
        return np.where(are_one_sided, np.maximum(totals, 0), totals) / np.sqrt(1 + (scores**2).sum(axis=1))

    def _prior_scores(self, fixed):
        """Return the derivatives of the log-density of `prior_rows`, in the directions of `scores`.

        Columns that share parameters share those rows too, and have one variance. Each group that has parameters of its
        own has its own rows. They lie at the waves' mean times.
        """
        found = []
        for factor, *_ in self.ties(fixed):
            if not (isinstance(factor, NormalFactor) and factor.prior_rows):
                found += [0] * len(factor.directions())
                continue
            rows = self.rows.assign(**dict.fromkeys(self.blueprint.time_columns, np.nan))
            factor = type(factor)(factor.members, self.blueprint, factor.estimates, rows, factor.centres)
            sharers = [
                factor.members if factor.growth else self.blueprint.set_of(each, "tied") for each in factor.members
            ]
            variances = np.array([self._pooled_variance(list(columns)) for columns in sharers])
            in_each_group = factor.each_group.argmax(axis=1)
            for direction in factor.directions():
                moved = ((factor.values + step * direction)[in_each_group] for step in (STEP, -STEP))
                above, below = (factor.log_prior(values, variances).sum() for values in moved)
                found.append((above - below) / (2 * STEP))
        return np.array(found)

    def _pooled_variance(self, columns):
        numbers = self.rows[columns].to_numpy(float).ravel()
        is_known = ~np.isnan(numbers)
        return np.cov(numbers[is_known], aweights=self.weights.repeat(len(columns))[is_known], ddof=0)

    def rank(self, fixed=()):
        """Return the rank of the Jacobian of the log-likelihoods, at the estimates or, if they are extreme, nearby."""
        values = {node: factor.interior() for node, factor in self.factors.items()}
        # There are fewer clusters than parameters, so the Jacobian has the single rows too.
        jacobian = np.hstack([self.scores(fixed, values, singly) for singly in {True, not self.is_nested}])
        return np.linalg.matrix_rank(jacobian, tol=1e-6)
