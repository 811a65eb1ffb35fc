"""How a law's check meets its draws, and the comparisons that several laws make."""

import warnings
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgm_hlc import Sample, TreeEM, n_parameters, row_log_likelihood

from .draw import draw_model

# Any two values of two features that can meet do so in one of these draws. A new feature needs new seeds.
SEEDS = [441, 1435, 1650, 2255, 5995, 6041, 6232, 7229, 16551, 19595]
SEEDS += [20505, 27464, 27617, 30051, 31193, 34509, 36315, 37090, 37322]


def for_draws(condition=lambda draw: True, at_most=None, smallest=False):
    """Run a test on the draws of `SEEDS` that meet the condition. The benchmark runs it on all others that do.

    A test that needs fits of its own takes `at_most` some draws. Its name picks them, so that such tests take turns.
    One that needs many fits, or whole searches, takes the `smallest`.
    """

    def decorate(test):
        draws = [draw for draw in map(draw_model, SEEDS) if condition(draw)]
        assert draws, f"No seed suits {test.__name__}."
        np.random.default_rng(list(test.__name__.encode())).shuffle(draws)
        if smallest:
            draws.sort(key=lambda draw: len(draw.blueprint.columns))
        test.applies_to = condition
        quiet = pytest.mark.filterwarnings("ignore::UserWarning")  # A law that is about a warning listens for it.
        return quiet(pytest.mark.parametrize("draw", draws[:at_most], ids=lambda draw: f"seed {draw.seed}")(test))

    return decorate


@contextmanager
def listening():
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield caught


def unless_refused(call, naming):
    """Return the call's result, or None if it is refused with a message that has the words `naming`."""
    try:
        return call()
    except ValueError as error:
        assert naming in str(error), f"The refusal does not name {naming!r}: {error}"
        return None


def warm_start(model, **settings):
    return TreeEM(init_cpds={cpd.variable: cpd for cpd in model.cpds}, seed=0, **settings)


def once_each(rows):
    """Return the rows with counts of 1, which a multilevel model asks for if it was fitted to other counts."""
    return Sample(rows, np.ones(len(rows)), "frequency")


def assert_same_classes(first, second, rows, other_rows=None, atol=1e-8):
    """Assert that two models give the rows the same posteriors, under the same names."""
    expected = first.predict_probability(once_each(rows))
    found = second.predict_probability(once_each(rows if other_rows is None else other_rows))
    assert sorted(found) == sorted(expected)
    assert_allclose(found[expected.columns], expected, rtol=0, atol=atol)


def assert_same_fit(draw, model, rows=None, log_unit=0.0):
    """Assert that a fit is the draw's own, as closely as EM's stopping allows.

    `rows` are the draw's used rows as that fit reads them, and `log_unit` is what their units take off each density.
    """
    rows = draw.used if rows is None else rows
    assert n_parameters(model) == n_parameters(draw.model)
    assert len(model.parameters()) == len(draw.model.parameters())
    assert_same_classes(draw.model, model, draw.used, rows, atol=0.01)
    if not draw.has("nested_in"):
        found = np.asarray(row_log_likelihood(model, rows)) + log_unit
        assert_allclose(found, row_log_likelihood(draw.model, draw.used), rtol=0, atol=0.02)
