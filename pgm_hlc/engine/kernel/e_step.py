"""The E-step: messages go up the tree, and posterior mass comes down.

Write T[j, k] for a node's table, P(state k | parent's state j). For each distinct pattern of the data below the node:

    up      belief[k]  = ∏ message[k] over the step's inputs       = P(pattern | k)
            message[j] = Σₖ T[j, k] · belief[k]                    = P(pattern | j)
    down    ratio[j]   = mass[j] / message[j]
            count[j, k]          += ratio[j] · T[j, k] · belief[k]
            each input's mass[k] += Σⱼ ratio[j] · T[j, k] · belief[k]

The *mass* of a pattern is the sum, over the rows that have it, of weight · P(parent's state j | row). It is also the
derivative of the log-likelihood by log message[j]. At a root the patterns are the rows: the message is a row's
likelihood, and the mass its weight. A leaf's messages are the columns of its table, so its mass is its expected counts.

Both passes take a pack of patterns at a time, for several models at once, and every model's numbers round exactly as
they would alone. See `vectors` for packs and lanes, `plan` for the records, and `engine.messages` for the same
computation in plain NumPy.
"""

import math

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from ...support.arrays import Floats, Ints
from . import vectors as v
from .jit import compiled, inlined
from .patterns import Kind
from .plan import PlacedStep, Plan, Workspace
from .shapes import for_each_shape
from .vectors import PACK, WIDTH, Lanes, Pack

# A product whose largest state is this large has lost nothing that matters to underflow.
_SMALLEST_SAFE = 1e-240
_TINY = 1e-300  # added to a divisor that may be 0
_EXPONENT_OF_ZERO = -1e9  # stands for -inf
_N_FIELDS = len(PlacedStep._fields)
_LOG_2 = math.log(2)
_SQRT_2 = math.sqrt(2)
# 2 atanh(s) / s as a polynomial in s**2, highest power first: exact to rounding for |s| < 0.172.
_LOG_SERIES = tuple(2 / power for power in range(19, 0, -2))


@compiled
def e_step(
    plan: Plan,
    work: Workspace,
    tables: Floats,
    models: Ints,
    weights: Floats,
    weight_rows: Ints,
    counts: Floats,
    log_likelihoods: Floats,
) -> None:
    """Fill the expected counts and the log-likelihood of some models, over the rows of one plan.

    Parameters
    ----------
    plan, work
        The steps, and this thread's memory for them.
    tables
        (model, entry).
    models
        Which rows of `tables` to work on.
    weights
        (set of weights, data row), padded to whole packs. A single set serves all models.
    weight_rows
        Per model, its set of weights, if there are several.
    counts, log_likelihoods
        The results, (model, entry) and (model,). Other models' rows are left alone.
    """
    lanes = plan.lanes
    for first in range(0, len(models), len(lanes)):
        for lane in range(len(lanes)):  # Spare lanes repeat the last model.
            model = models[min(first + lane, len(models) - 1)]
            work.weights_at[lane] = min(weight_rows[model], len(weights) - 1) * weights.shape[1]
            _pack_tables(plan, tables[model], work.tables[lane:])
        _fill(work.sums, 0, len(work.sums), 0.0)

        total = v.narrow(v.zeros(lanes), lanes)  # the log-likelihood, per lane and place in a pack
        block_start = 0
        for place in range(len(plan.steps)):
            step = _step_at(plan, place)
            if step.kind == Kind.INNER:
                _send_up(step, plan, work)
            elif step.kind != Kind.ROOT:
                _fill_messages(step, plan, work)
            else:
                total = total + _pass_root(step, plan, work, weights)
                for earlier in range(place - 1, block_start - 1, -1):
                    step = _step_at(plan, earlier)
                    if step.kind == Kind.INNER:
                        total = total + _send_down(step, plan, work)
                    else:
                        _collect_mass(step, plan, work)
                block_start = place + 1

        v.store(work.scratch, 0, total)
        for lane in range(min(len(lanes), len(models) - first)):
            model = models[first + lane]
            _unpack_counts(plan, work.sums[lane:], tables[model], counts[model])
            log_likelihoods[model] = 0.0
            for pattern in range(PACK):
                log_likelihoods[model] += work.scratch[pattern * len(lanes) + lane]


@inlined
def _step_at(plan: Plan, place: int) -> PlacedStep:
    """A step, copied out of the plan so that the compiler need not read its fields again after every store."""
    return PlacedStep(*to_fixed_tuple(plan.steps[place], _N_FIELDS))


@inlined
def _fill_messages(step: PlacedStep, plan: Plan, work: Workspace) -> None:
    """The upward pass of a leaf, of evidence or of a bundle, none of which multiplies by a table."""
    lanes = plan.lanes
    width = max(len(plan.lanes), WIDTH)
    out = step.message_at
    parent_size = step.parent_size
    if step.kind == Kind.LEAF:
        n_used = step.parent_card * len(lanes)
        for place in range(parent_size):  # The first pattern is a gap, whose message is 1 for every state.
            work.messages[out + place] = place < n_used
        _copy(work.tables, step.transposed_at, work.messages, out + parent_size, (step.n_patterns - 1) * parent_size)
    elif step.kind != Kind.BUNDLE:
        _copy(plan.evidence, step.table_at, work.messages, out, step.n_patterns * parent_size)
    else:
        for pattern in range(0, step.n_patterns, PACK):
            for offset in range(0, parent_size, width):
                product = _product(step, pattern, offset, plan, work)
                v.store_strided(work.messages, out + pattern * parent_size + offset, parent_size, product)


@inlined
def _collect_mass(step: PlacedStep, plan: Plan, work: Workspace) -> None:
    """The downward pass of the same steps. Mass is counted, dropped (evidence), returned (potentials) or handed on."""
    lanes = plan.lanes
    parent_size = step.parent_size
    if step.kind == Kind.BUNDLE:
        for pattern in range(0, step.n_patterns, PACK):
            for offset in range(0, step.size, max(len(lanes), WIDTH)):
                _hand_down(step, pattern, offset, _take_mass(step, pattern, offset, work, lanes), plan, work)
        return
    if step.kind == Kind.LEAF:  # The mass of a gap is skipped, since a gap says nothing about the leaf's table.
        _add(work.mass, step.mass_at + parent_size, work.sums, step.transposed_at, (step.n_patterns - 1) * parent_size)
    elif step.kind == Kind.POTENTIALS:
        _copy(work.mass, step.mass_at, plan.evidence, step.table_at, step.n_patterns * parent_size)
    _fill(work.mass, step.mass_at, step.n_patterns * parent_size, 0.0)


@for_each_shape
def _send_up(step: PlacedStep, plan: Plan, work: Workspace) -> None:
    """The upward pass of an inner node."""
    lanes = plan.lanes
    parent_size = step.parent_size
    for pattern in range(0, step.n_patterns, PACK):
        _find_beliefs(step, pattern, plan, work)
        for offset in range(0, parent_size, max(len(lanes), WIDTH)):
            message = v.zeros(lanes)
            for state in range(step.card):
                column = v.repeat(work.tables, step.transposed_at + state * parent_size + offset, lanes)
                message = v.multiply_add(column, v.spread(work.beliefs, state, lanes), message)
            v.store_strided(work.messages, step.message_at + pattern * parent_size + offset, parent_size, message)


@for_each_shape
def _pass_root(step: PlacedStep, plan: Plan, work: Workspace, weights: Floats) -> Pack:
    """Both passes of a root at once, so that nothing is stored per row. Returns the rows' weighted log-likelihood."""
    lanes = plan.lanes
    width = max(len(plan.lanes), WIDTH)
    # Rows of weight 1 are multiplied together, as product · 2**product_exponent, and share one logarithm.
    total = product_exponent = v.narrow(v.zeros(lanes), lanes)
    product = total + 1.0
    for row in range(0, step.n_patterns, PACK):
        exponent = _find_beliefs(step, row, plan, work)
        joint = v.zeros(lanes)
        for state in range(step.card):
            prior = v.repeat(work.tables, step.transposed_at + state * width, lanes)
            joint = v.multiply_add(prior, v.spread(work.beliefs, state, lanes), joint)
        likelihood = v.narrow(joint, lanes) + _TINY
        if len(weights) == 1:
            weight = v.for_every_lane(weights, step.message_at + row, lanes)
        else:
            weight = v.interleave(weights, step.message_at + row, work.weights_at, lanes)
        ratio = v.widen(weight / likelihood, lanes)
        if len(weights) == 1 and _are_ones(weights[0], step.message_at + row):
            product, shift = _split(product * likelihood)
            product_exponent = product_exponent + (shift + exponent)
        else:
            total = v.multiply_add(weight, _log(likelihood, exponent), total)
        for offset in range(0, step.size, width):
            belief = v.load(work.beliefs, PACK * offset, lanes)
            v.add_products(work.sums, step.table_at + offset, ratio, belief)
            posterior = ratio * v.repeat(work.tables, step.table_at + offset, lanes) * belief
            _hand_down(step, row, offset, posterior, plan, work)
    return total + _log(product, product_exponent)


@inlined
def _are_ones(weights: Floats, first: int) -> bool:
    ones = True
    for row in range(PACK):
        ones &= weights[np.uint64(first + row)] == 1  # unsigned, to spare the test for a negative index
    return ones


@inlined
def _split(value: Pack) -> tuple[Pack, Pack]:
    """A fraction in [1, 2) and the power of two that makes it `value`. Zero stays zero."""
    shift = v.exponent_of(value)
    return value * v.power_of_two(shift * -1.0), shift


@for_each_shape
def _send_down(step: PlacedStep, plan: Plan, work: Workspace) -> Pack:
    """The downward pass of an inner node. Returns the log-likelihood that rescaling took out of its messages."""
    lanes = plan.lanes
    width = max(len(plan.lanes), WIDTH)
    size = step.size
    parent_size = step.parent_size
    scaled_out = v.narrow(v.zeros(lanes), lanes)
    for pattern in range(0, step.n_patterns, PACK):
        exponent = _find_beliefs(step, pattern, plan, work)
        if step.may_underflow and v.any_less(exponent, 0.0):
            scaled_out = scaled_out + exponent * _LOG_2 * _weight_of(step, pattern, work, lanes)
        for offset in range(0, parent_size, width):
            at = step.message_at + pattern * parent_size + offset
            message = v.load_strided(work.messages, at, parent_size, lanes)
            v.store(work.ratios, PACK * offset, _take_mass(step, pattern, offset, work, lanes) / (message + _TINY))
        for offset in range(0, size, width):
            belief = v.load(work.beliefs, PACK * offset, lanes)
            from_parent = v.zeros(lanes)
            for parent_state in range(step.parent_card):
                cell = step.table_at + parent_state * size + offset
                ratio = v.spread(work.ratios, parent_state, lanes)
                from_parent = v.multiply_add(ratio, v.repeat(work.tables, cell, lanes), from_parent)
                v.add_products(work.sums, cell, ratio, belief)
            _hand_down(step, pattern, offset, from_parent * belief, plan, work)
    return scaled_out


@inlined
def _product(step: PlacedStep, pattern: int, offset: int, plan: Plan, work: Workspace) -> Pack:
    """One vector of states of the product of the inputs' messages, for a pack of patterns."""
    at = step.sources_at + pattern * step.n_inputs
    base = step.inputs_at + offset
    product = v.gather(work.messages, base, plan.sources, at, plan.lanes)
    for source in range(1, step.n_inputs):
        product = product * v.gather(work.messages, base, plan.sources, at + source * PACK, plan.lanes)
    return product


@inlined
def _take_mass(step: PlacedStep, pattern: int, offset: int, work: Workspace, lanes: Lanes) -> Pack:
    """Read a pack's mass and leave zeros for the next use. Clearing it while it is in the cache saves a sweep."""
    at = step.mass_at + pattern * step.parent_size + offset
    mass = v.load_strided(work.mass, at, step.parent_size, lanes)
    v.store_strided(work.mass, at, step.parent_size, v.zeros(lanes))
    return mass


@inlined
def _hand_down(step: PlacedStep, pattern: int, offset: int, mass: Pack, plan: Plan, work: Workspace) -> None:
    """Hand posterior mass to the pattern of each input."""
    at = step.sources_at + pattern * step.n_inputs
    for source in range(step.n_inputs):
        v.scatter_add(work.mass, step.input_mass_at + offset, plan.sources, at + source * PACK, mass)


@inlined
def _find_beliefs(step: PlacedStep, pattern: int, plan: Plan, work: Workspace) -> Pack:
    """Fill `work.beliefs` with the product of the inputs, and return the power of two that was divided out of it."""
    lanes = plan.lanes
    for offset in range(0, step.size, max(len(lanes), WIDTH)):
        v.store(work.beliefs, PACK * offset, _product(step, pattern, offset, plan, work))
    if step.may_underflow and v.any_less(_peak(step, work, lanes), _SMALLEST_SAFE):
        return _rescale_beliefs(step, pattern, plan, work)
    return v.narrow(v.zeros(lanes), lanes)


@inlined
def _peak(step: PlacedStep, work: Workspace, lanes: Lanes) -> Pack:
    """Each pattern's largest belief."""
    peak = v.load(work.beliefs, 0, lanes)
    for offset in range(max(len(lanes), WIDTH), step.size, max(len(lanes), WIDTH)):
        peak = v.maximum(peak, v.load(work.beliefs, PACK * offset, lanes))
    return v.largest_state(peak, lanes)


@inlined
def _rescale_beliefs(step: PlacedStep, pattern: int, plan: Plan, work: Workspace) -> Pack:
    """Redo a product that underflowed, and return the power of two that was divided out of it.

    Each state keeps its own exponent, since one that is far behind after some inputs can still end up ahead.
    """
    lanes = plan.lanes
    width = max(len(plan.lanes), WIDTH)
    at = step.sources_at + pattern * step.n_inputs
    zeros = v.zeros(lanes)
    top = zeros + _EXPONENT_OF_ZERO
    for offset in range(0, step.size, width):
        fraction = zeros + 1.0
        exponent = zeros
        for source in range(step.n_inputs):
            message = v.gather(work.messages, step.inputs_at + offset, plan.sources, at + source * PACK, lanes)
            fraction, shift = _split(fraction * message)
            exponent = exponent + shift
        exponent = v.where_less(fraction, _TINY, _EXPONENT_OF_ZERO, exponent)
        v.store(work.scratch, 2 * PACK * offset, fraction)
        v.store(work.scratch, 2 * PACK * offset + PACK * width, exponent)
        top = v.maximum(top, exponent)
    top = v.largest_state(top, lanes)
    peak = _peak(step, work, lanes)
    for offset in range(0, step.size, width):
        exponent = v.maximum(v.load(work.scratch, 2 * PACK * offset + PACK * width, lanes) - top, -1023.0)
        rescaled = v.load(work.scratch, 2 * PACK * offset, lanes) * v.power_of_two(exponent)
        unchanged = v.load(work.beliefs, PACK * offset, lanes)
        v.store(work.beliefs, PACK * offset, v.where_less(peak, _SMALLEST_SAFE, rescaled, unchanged))
    return v.narrow(v.where_less(peak, _SMALLEST_SAFE, top, 0.0), lanes)


@inlined
def _weight_of(step: PlacedStep, pattern: int, work: Workspace, lanes: Lanes) -> Pack:
    """The total weight of the rows with each pattern, which is its mass summed over the states."""
    size = step.parent_size
    total = v.zeros(lanes)
    for offset in range(0, size, max(len(lanes), WIDTH)):
        mass = v.load_strided(work.mass, step.mass_at + pattern * size + offset, size, lanes)
        v.store(work.scratch, PACK * offset, mass)
    for state in range(step.parent_card):
        total = total + v.spread(work.scratch, state, lanes)
    return v.narrow(total, lanes)


@inlined
def _log(value: Pack, exponent: Pack) -> Pack:
    """log(value · 2**exponent), by log(x) = 2 atanh((x − 1) / (x + 1)). The C library's logarithm is not vectorised."""
    shift = v.exponent_of(value * _SQRT_2)
    power = v.power_of_two(shift)
    s = (value - power) / (value + power)
    square = s * s
    series = s * 0.0
    for coefficient in _LOG_SERIES:
        series = v.multiply_add(series, square, coefficient)
    return v.multiply_add(shift + exponent, _LOG_2, s * series)


@inlined
def _pack_tables(plan: Plan, tables: Floats, packed: Floats) -> None:
    for entry in range(len(tables)):
        packed[plan.entry_at[entry]] = packed[plan.transposed_entry_at[entry]] = tables[entry]


@inlined
def _unpack_counts(plan: Plan, sums: Floats, tables: Floats, counts: Floats) -> None:
    """An inner node's sums are of ratio[j] · belief[k], so the common factor T[j, k] is applied here, once."""
    for entry in range(len(tables)):
        counts[entry] = sums[plan.entry_at[entry]] * (1.0 if plan.in_leaf[entry] else tables[entry])


@inlined
def _fill(array: Floats, at: int, size: int, value: float) -> None:
    part = array[at : at + size]
    for place in range(len(part)):
        part[place] = value


@inlined
def _copy(source: Floats, source_at: int, target: Floats, target_at: int, size: int) -> None:
    source = source[source_at:]
    target = target[target_at:]
    for place in range(size):
        target[place] = source[place]


@inlined
def _add(source: Floats, source_at: int, target: Floats, target_at: int, size: int) -> None:
    source = source[source_at:]
    target = target[target_at:]
    for place in range(size):
        target[place] += source[place]
