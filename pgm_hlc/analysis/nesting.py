"""Whether two fitted models can be compared, and whether one only constrains the other."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ..core.assumptions import Assumptions
from ..core.growth import Growth
from ..support.arrays import Floats, Ints
from ..support.wording import listing
from .results import Results

Counterparts = dict[Hashable, Hashable]  # from each node of the smaller model to that of the larger

_NO_RATE = 1e-9  # of a column's mean
_IN_SPAN = 1e-6  # of a covariate whose standard deviation is 1
_USE_BOOTSTRAP = "The ratio then has no chi-square distribution. Use bootstrap_lr_test."


def check_comparable(null: Results, alternative: Results) -> None:
    """Raise unless both likelihoods are those of the same answers."""
    smaller = null.schema
    larger = alternative.schema
    n_fewer = null.specification.n_parameters
    n_more = alternative.specification.n_parameters
    if unshared := set(smaller.columns) ^ set(larger.columns):
        raise ValueError(f"smaller and larger must model the same columns, but only one has {listing(unshared)}.")
    if unlike := [name for name in smaller.columns if _measure(null, name) != _measure(alternative, name)]:
        raise ValueError(
            f"smaller and larger give {listing(unlike)} different states or kinds of values. Fit both to the same "
            "data, with the same state_names."
        )
    if not null.rows.are_same_as(alternative.rows):
        given = dict.fromkeys([*smaller.reader.given.names, *larger.reader.given.names])
        raise ValueError(
            f"smaller and larger use different rows, because of gaps in {listing(given)}. Leave those rows out, with "
            "Sample.subset under a design, and fit both to the rest."
        )
    if n_fewer >= n_more:
        raise ValueError(
            f"smaller must have fewer parameters than larger, but has {n_fewer:,} against "
            f"{n_more:,}. Pass the simpler model first."
        )


def check_nested(null: Results, alternative: Results) -> None:
    """Raise unless the smaller of two comparable models lies inside the larger, and not on its edge."""
    counterparts = _match_nodes(null, alternative)
    if null.specification.has_prior or alternative.specification.has_prior:
        raise ValueError(f"A fit with a prior is no maximum of the likelihood. {_USE_BOOTSTRAP}")
    smaller = Assumptions(null.fit)
    larger = Assumptions(alternative.fit)
    faults = chain(
        _family_faults(smaller, larger),
        _growth_faults(smaller, larger),
        _dependence_faults(smaller, larger),
        _tie_faults(smaller, larger, counterparts),
        _group_faults(smaller, larger),
        _covariate_faults(null, alternative, smaller, larger, counterparts),
        _fixed_faults(smaller, larger, counterparts),
    )
    for fault in faults:
        raise ValueError(f"smaller is not nested in larger: {fault}. Compare them by the BIC of fit_statistics.")


def _measure(results: Results, name: Hashable) -> object:
    """Return what a column's likelihood is a density of: its family's numbers, or its labels."""
    family = results.schema.declarations.family_of(name)
    return family.name if family.is_numeric else set(results.schema.states[name])


def _match_nodes(null: Results, alternative: Results) -> Counterparts:
    own = _places(null)
    others = _places(alternative)
    if own.keys() != others.keys() or null.schema.declarations.nested_in != alternative.schema.declarations.nested_in:
        raise ValueError(f"smaller and larger differ in their latents or their tree. {_USE_BOOTSTRAP}")
    counterparts = {node: others[place] for place, node in own.items()}
    for node, other in counterparts.items():
        if len(null.schema.states[node]) != len(alternative.schema.states[other]):
            raise ValueError(f"smaller and larger differ in the number of classes of {node!r}. {_USE_BOOTSTRAP}")
    return counterparts


def _places(results: Results) -> dict[Hashable, Hashable]:
    """Return the nodes by their place in the tree, which does not depend on the names of the latents."""
    parents = results.fit.parents
    columns = set(results.schema.columns)
    below: dict[Hashable, set[Hashable]] = {node: set() for node in (None, *parents)}
    places: dict[Hashable, Hashable] = {}
    for node, parent in reversed(parents.items()):
        place = frozenset(below[node]), (node,) if node in columns else ()
        below[parent].add(place)
        places[place] = node
    return places


def _family_faults(smaller: Assumptions, larger: Assumptions) -> Iterator[str]:
    for name in smaller.schema.columns:
        if name in smaller.schema.declarations.growth_of and name in larger.schema.declarations.growth_of:
            continue
        if larger.family_of(name).is_numeric:
            for kind in sorted(larger.shared_kinds(name) - smaller.shared_kinds(name)):
                yield f"only larger gives {name!r} the same {kind} in all classes"
        elif (scores := _scores(larger, name)) is not None:
            own = _scores(smaller, name)
            if own is None or not (np.allclose(own, scores) or np.allclose(own, 1 - scores)):
                yield f"only larger holds {name!r} to its order and its steps"


def _growth_faults(smaller: Assumptions, larger: Assumptions) -> Iterator[str]:
    """A curve lies inside a freer curve, or inside free means if it is the same for all rows."""
    own_curves = smaller.schema.declarations.growth_of
    other_curves = larger.schema.declarations.growth_of
    for name in (name for name in other_curves if name not in own_curves):
        yield f"only larger holds {name!r} to a growth curve"
    for own in smaller.schema.declarations.growth:
        waves = listing(own.waves)
        other = other_curves.get(own.waves[0])
        if other is None:
            if own.time_columns:
                yield f"only smaller knows the times of {waves}"
            sets = [each for each in larger.dependences if each.sets == [each.columns]]
            is_free = any(
                set(own.waves) <= set(each.columns) and each.is_by_class >= own.covariance_by_class for each in sets
            )
            if own.random_effects and not is_free:
                yield f"larger does not let {waves} covary as the random effects of smaller do"
            if own.covariance_by_class and any("variance" in larger.shared_kinds(wave) for wave in own.waves):
                yield f"only larger gives {waves} the same variance in all classes"
            continue
        if not _have_like_times(own, other):
            yield f"smaller and larger give {waves} other waves or times"
        for setting in ("degree", "random_effects", "covariance_by_class", "residuals_by_class"):
            if getattr(own, setting) > getattr(other, setting):
                yield f"smaller has more freedom in the {setting} of {waves}"
        if other.equal_residuals > own.equal_residuals:
            yield f"only larger gives {waves} one residual variance"
        if own.random_effects < other.random_effects:
            edge = f"smaller lacks a random effect of {waves}, and a variance of 0 is on the edge of larger."
            raise ValueError(f"{edge} {_USE_BOOTSTRAP}")


def _have_like_times(own: Growth, other: Growth) -> bool:
    """Return whether they differ at most in their origin and their unit, which change no curve."""
    time_of = dict(zip(other.waves, other.times, strict=True))
    if time_of.keys() != set(own.waves):
        return False
    times = [time_of[wave] for wave in own.waves]
    if own.time_columns or other.time_columns or not own.degree:
        return not own.degree or tuple(times) == own.times
    return bool(abs(np.corrcoef(own.times, times)[0, 1]) > 1 - _IN_SPAN**2)


def _scores(assumptions: Assumptions, name: Hashable) -> Floats | None:
    """Return the places of a column's answers from 0 to 1, or None if their order constrains nothing."""
    family = assumptions.family_of(name)
    states = assumptions.schema.states[name]
    if not family.is_ordered or len(states) < 3:
        return None
    scores = np.array(family.scores_of(len(states)), dtype=np.float64)
    return np.asarray(scores[_common_order(states)] / scores[-1])


def _common_order(states: Sequence[Any]) -> Ints:
    """Return an order of a column's states that does not depend on the model."""
    return np.argsort([repr(state) for state in states])


def _dependence_faults(smaller: Assumptions, larger: Assumptions) -> Iterator[str]:
    associated = {frozenset(pair) for dependence in larger.dependences for pair in dependence.pairs}
    by_class = [set(dependence.columns) for dependence in larger.dependences if dependence.is_by_class]
    for dependence in smaller.dependences:
        for pair in dependence.pairs:
            if frozenset(pair) not in associated:
                yield f"only smaller lets {listing(pair)} depend on each other"
        if dependence.is_by_class and not any(set(dependence.columns) <= each for each in by_class):
            yield f"only smaller gives {listing(dependence.columns)} a joint distribution in each class"


def _tie_faults(smaller: Assumptions, larger: Assumptions, counterparts: Counterparts) -> Iterator[str]:
    ties = [{counterparts[node] for node in tie} for tie in smaller.ties]
    for tie in larger.ties:
        if not any(set(tie) <= each for each in ties):
            yield f"only larger ties {listing(tie)}"


def _group_faults(smaller: Assumptions, larger: Assumptions) -> Iterator[str]:
    group = smaller.schema.declarations.group
    if group is None:
        return
    if group != larger.schema.declarations.group:
        yield f"only smaller has the group {group!r}"
    allowed = {*larger.varying, *smaller.schema.latents}
    for name in smaller.varying:
        if name not in allowed:
            yield f"only smaller lets {name!r} vary by group"


def _covariate_faults(
    null: Results, alternative: Results, smaller: Assumptions, larger: Assumptions, counterparts: Counterparts
) -> Iterator[str]:
    for node in smaller.regressed:
        other = counterparts[node]
        if other not in larger.regressed:
            yield f"only smaller has covariates on {node!r}"
        if smaller.has_slopes_by_class(node) and not larger.has_slopes_by_class(other):
            yield f"only smaller has direct effects by class on {node!r}"
        own = _covariates(null, node)
        others = _covariates(alternative, other)
        if abs(own - others @ np.linalg.lstsq(others, own)[0]).max() > _IN_SPAN:
            yield f"the covariates of larger on {other!r} do not include those of smaller"


def _covariates(results: Results, node: Hashable) -> Floats:
    """Return the (row, covariate) matrix of a node, with a constant."""
    numbers = results.rows.observations.numbers
    assert numbers is not None
    return np.vstack([numbers[list(results.schema.inputs.covariates[node])], np.ones(len(results.rows))]).T


def _fixed_faults(smaller: Assumptions, larger: Assumptions, counterparts: Counterparts) -> Iterator[str]:
    for node, other in counterparts.items():
        own = _fixed_values(smaller, node)
        given = _fixed_values(larger, other)
        if given is not None:
            if own is None or own.shape[1:] != given.shape[1:] or not np.allclose(own, given, atol=0):
                yield f"larger fixes the parameters of {other!r}, and smaller does not fix them to the same values"
        elif own is not None and _is_fixed_at_zero(smaller, node):
            raise ValueError(f"The fixed parameters of {node!r} have zeros, on the edge of larger. {_USE_BOOTSTRAP}")


def _fixed_values(assumptions: Assumptions, node: Hashable) -> Floats | None:
    """Return all that a node was given, with a row for each of its blocks, or None if it was estimated."""
    fit = assumptions.fit
    blocks = assumptions.blocks_of[node]
    if not blocks[0].is_fixed:
        return None
    if blocks[0].sums.size or blocks[0].units.clock is not None:  # It has parameters that no table shows.
        return np.array([block.natural(fit.theta) for block in blocks])
    order = _common_order(fit.schema.states[fit.schema.table_owner(node)])
    return np.array([fit.tables[block.tables][..., order].ravel() for block in blocks])


def _is_fixed_at_zero(assumptions: Assumptions, node: Hashable) -> bool:
    """Return whether a probability is 0, or a mean that cannot be negative."""
    fit = assumptions.fit
    for block in assumptions.blocks_of[node]:
        if not fit.tables[block.tables].all() or block.family.name_zeros(fit.theta[block.coefficients]):
            return True
        for name, value in zip(
            block.family.parameters(block.shape, block.units), block.natural(fit.theta), strict=True
        ):
            if (name.kind, name.link) == ("mean", "log") and value < _NO_RATE * block.units.scales[0].mean:
                return True
    return False
