"""The errors of effects and associations, and of models with fixed blocks, against likelihoods that are written out."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit, softmax
from statsmodels.discrete.discrete_model import Logit
from statsmodels.tools.numdiff import approx_hess3

from pgm_hlc import LatentTreeModel, Sample, TreeEM, convergence_report, log_likelihood
from pgm_hlc.analysis import (
    UncertaintyWarning,
    covariance_matrix,
    covariate_effects,
    likelihood_ratio_test,
    standard_errors,
)
from pgm_hlc_adapters.report import Report, paper_tables

N_ROWS = 600
RNG = np.random.default_rng(0)
X = RNG.normal(size=N_ROWS)
CLASSES = (RNG.random(N_ROWS) < expit(X)).astype(int)
DATA = pd.DataFrame({name: RNG.binomial(1, 0.15 + 0.7 * CLASSES) for name in "abc"}).assign(
    x=X,
    y=RNG.normal(2 * CLASSES),
    o=RNG.binomial(2, 0.25 + 0.5 * CLASSES),
    p=RNG.binomial(1, 0.3 + 0.4 * CLASSES),
    q=lambda rows: RNG.binomial(2, 0.2 + 0.3 * CLASSES + 0.3 * rows["p"]),
)


def fit(columns, data=DATA, **keywords):
    return LatentTreeModel.latent_class(list(columns), 2, **keywords).fit(data, TreeEM(seed=0, atol=1e-10))


def rows_of(table, node, kind):
    return table[np.array([own == node for own in table["node"]]) & (table["kind"] == kind)]


def of_items(logits):
    """(class, row) likelihoods of a, b and c, from each one's log odds of a 1 in each class."""
    chances = expit(logits).reshape(3, 2, 1)
    return np.where(DATA[list("abc")].to_numpy().T[:, None] == 1, chances, 1 - chances).prod(axis=0)


def item_logits(table):
    return logit(np.concatenate([rows_of(table, name, "probability")["estimate"][1::2] for name in "abc"]))


def errors_of(function, point):
    return np.sqrt(np.diag(np.linalg.inv(-approx_hess3(point, function, 1e-3))))


@cache
def dependent_model():
    return fit("abcopq", families={"o": "ordinal", "q": "ordinal"}, dependent=[("p", "q")])


def log_linear_rows(table):
    kinds = [(name, kind) for name in "opq" for kind in ("intercept", "effect")] + [(("p", "q"), "association")]
    return pd.concat([rows_of(table, *each) for each in kinds])


def test_effects_and_associations_have_the_errors_of_the_written_likelihood():
    def written(values):
        o1, o2, o_effect, p1, p_effect, q1, q2, q_effect, association, share, *items = values
        k, p, q = np.indices((2, 2, 3))
        o_table = softmax(np.array([0, o1, o2]) + o_effect * np.outer([0, 1], [0, 1, 2]), axis=1)
        logits = p * (p1 + p_effect * k) + np.array([0, q1, q2])[q] + q * q_effect * k + association * p * q
        by_class = of_items(items) * o_table[:, DATA["o"]] * softmax(logits, axis=(1, 2))[:, DATA["p"], DATA["q"]]
        return np.log(softmax([0, share]) @ by_class).sum()

    model = dependent_model()
    table = standard_errors(model, DATA)
    own = log_linear_rows(table)
    point = np.array([*own["estimate"], logit(table["estimate"][1]), *item_logits(table)])
    assert written(point) == pytest.approx(log_likelihood(model, DATA), abs=1e-7)  # So the names are right.
    expected = errors_of(written, point)[: len(own)]
    assert_allclose(own["se"], expected, rtol=1e-4)
    assert_allclose(np.sqrt(np.diag(covariance_matrix(model, DATA)))[own.index], expected, rtol=1e-4)
    for method, tolerance in ("jackknife", 0.1), ("bootstrap", 0.25):
        found = standard_errors(model, DATA, method=method, n_replicates=100)
        assert_allclose(found["se"][own.index], expected, rtol=tolerance)


def test_the_report_names_them():
    model = dependent_model()
    table = standard_errors(model, DATA)
    tables = paper_tables(model, DATA, cardinalities=None, as_text=False)
    effects, associations = tables["Class effects"], tables["Associations"]
    assert effects.iloc[:, :4].to_numpy().tolist() == [
        ["o", "One step up", "1", "0"],
        ["p", "1 versus 0", "1", "0"],
        ["q", "One step up", "1", "0"],
    ]
    assert associations.iloc[:, :4].to_numpy().tolist() == [["p", "1 versus 0", "q", "One step up"]]
    for shown, kind in (effects, "effect"), (associations, "association"):
        assert_allclose(shown.iloc[:, 4:], table[table["kind"] == kind][["estimate", "lower", "upper"]])


def test_an_empty_cell_leaves_no_association_to_report():
    data = DATA.assign(q=DATA["p"] * (DATA["q"] > 0))
    model = fit("abcpq", data, dependent=[("p", "q")])
    table = standard_errors(model, data)
    assert table.query("kind == 'association'")["boundary"].all()
    assert table.query("kind == 'effect'")["se"].notna().all()
    assert paper_tables(model, data, cardinalities=None)["Associations"]["Log odds ratio"].tolist() == [""]


def with_fixed(model, nodes, data=DATA):
    return model.copy().fit(data, TreeEM(init_cpds={cpd.variable: cpd for cpd in model.cpds}, fixed=nodes, atol=1e-10))


def test_fixed_blocks_have_no_errors_and_add_nothing_to_the_others():
    model = with_fixed(fit("abcoy", families={"o": "ordinal", "y": "gaussian"}, covariates="x"), ["Class", "o", "y"])
    table = standard_errors(model, DATA)
    assert table["se"].isna().tolist() == table["node"].isin(["Class", "o", "y"]).tolist()
    assert not table["boundary"].any()

    def values(node, kind):
        return rows_of(table, node, kind)["estimate"].to_numpy()[:, None]

    shares = softmax(np.outer([0, 1], values("Class", "intercept") + values("Class", "slope") * X), axis=0)
    densities = stats.norm.pdf(DATA["y"], values("y", "mean"), np.sqrt(values("y", "variance")))
    given = shares * densities * values("o", "probability").reshape(2, 3)[:, DATA["o"]]
    point = item_logits(table)
    expected = errors_of(lambda logits: np.log((given * of_items(logits)).sum(axis=0)).sum(), point)
    assert_allclose(table["se"].dropna()[1::2], expected * expit(point) * expit(-point), rtol=1e-4)


def test_blocks_that_are_fixed_to_other_values_are_not_nested():
    keywords = {"families": {"y": "gaussian"}}
    larger = with_fixed(fit("abcy", **keywords), ["y"])
    with pytest.warns(UncertaintyWarning, match="holds 'a' at an earlier fit's estimates"):
        assert likelihood_ratio_test(with_fixed(larger, ["y", "a"]), larger, DATA).df == 2
    elsewhere = with_fixed(fit("abcy", DATA[:300], **keywords), ["y", "a"])
    with pytest.raises(ValueError, match="does not fix them to the same values"):
        likelihood_ratio_test(elsewhere, larger, DATA)


def test_a_zero_under_covariates_is_stuck_if_it_should_grow():
    rng = np.random.default_rng(1)
    later = np.maximum(CLASSES, rng.random(N_ROWS) < expit(X))  # Nobody leaves class 1.
    waves = [[f"{name}{wave}" for name in "abcd"] for wave in (1, 2)]
    answers = [rng.binomial(1, 0.03 + 0.94 * own[:, None], (N_ROWS, 4)) for own in (CLASSES, later)]
    data = pd.DataFrame(np.hstack(answers), columns=waves[0] + waves[1]).assign(x=X)
    model = LatentTreeModel.latent_transition(waves, 2, covariates={"Class2": "x"}).fit(data, TreeEM(seed=0))
    report = convergence_report(model, data)
    assert (report.kind, report.boundary["stuck"].tolist()) == ("maximum", [False])

    data.loc[np.flatnonzero(CLASSES)[0], waves[1]] = 0
    [zero] = convergence_report(model, data).boundary.itertuples()
    assert zero.stuck
    # Its count and its predicted count are both in proportion to its odds, which cancel.
    table = model.parameters()
    [slope] = rows_of(table, "Class2", "slope")["estimate"]
    logits = rows_of(table, "Class2", "intercept")["estimate"].to_numpy()[:, None] + slope * X
    moves = softmax(np.stack([0 * logits, logits], axis=1), axis=1)  # (from, to, row)
    chances = np.array([rows_of(table, name, "probability")["estimate"][1::2] for name in waves[0]])[..., None]
    first, second = (np.where(data[w].to_numpy().T[:, None], chances, 1 - chances).prod(axis=0) for w in waves)
    joint = (table["estimate"].to_numpy()[:2, None] * first)[:, None] * moves * second
    joint /= joint.sum(axis=(0, 1))
    cell = zero.parent_state, zero.state
    assert zero.growth == pytest.approx(joint[cell].sum() / (joint[cell[0]].sum(axis=0) @ moves[cell]), rel=1e-4)


def with_slopes_by_class():
    return LatentTreeModel.latent_class(list("abcdez"), 2, direct_effects_by_class={"z": "x"})


def with_impossible_answer(n_answers):
    """The classes are all but observed, and nobody in the first gives the answer 0 to `z`."""
    rng = np.random.default_rng(1)
    sharp = {name: CLASSES ^ (rng.random(N_ROWS) < 0.01) for name in "abcde"}
    return pd.DataFrame(sharp).assign(x=X, z=rng.integers(1 - CLASSES, n_answers), w=rng.uniform(1, 3, N_ROWS))


@pytest.mark.filterwarnings("ignore:.*all but separates")
@pytest.mark.parametrize("n_answers", [2, 3])
def test_a_slope_on_a_probability_of_zero_has_no_estimate(n_answers):
    sample = Sample(with_impossible_answer(n_answers), weights="w", weight_type="sampling")
    model = with_slopes_by_class().fit(sample)
    lacking = (
        model.parameters().query("node == 'z' and kind == 'probability' and estimate < 1e-5")["parent_state"].item()
    )
    slopes = rows_of(standard_errors(model, sample), "z", "slope")
    assert slopes["se"].isna().tolist() == (slopes["parent_state"] == lacking).tolist()
    effects = covariate_effects(model, sample, column="z")
    assert effects.tests["p_value"].isna().all()
    ratios = Report(model, sample, cardinalities=None).tables()["Odds ratios"]
    assert (ratios["Odds ratio"] == "").tolist() == (ratios["Term"] == f"x | Class={lacking}").tolist()


@pytest.mark.filterwarnings("ignore:.*all but separates")
def test_the_other_answers_keep_their_slopes_against_each_other():
    data = with_impossible_answer(3)
    effects = covariate_effects(with_slopes_by_class().fit(data), data, column="z")
    lacking = data[CLASSES == 0]
    peer = Logit(lacking["z"] - 1, np.column_stack([np.ones(len(lacking)), lacking["x"]])).fit(disp=False)
    slopes = effects.with_reference(1).coefficients.loc[2].filter(like="x |", axis=0)
    found = slopes.loc[(slopes["estimate"] - peer.params.iloc[1]).abs().idxmin()]
    assert_allclose(found[["estimate", "se"]], [peer.params.iloc[1], peer.bse.iloc[1]], atol=2e-3)


def test_a_fixed_ordinal_slope_has_one_degree_of_freedom():
    keywords = {"families": {"o": "ordinal"}, "direct_effects": {"o": "x"}}
    held = TreeEM(init_cpds={"o": fit("abco", **keywords).get_cpds("o")}, fixed=["o"], seed=0)
    model = LatentTreeModel.latent_class(list("abco"), 2, **keywords).fit(DATA, held)
    assert covariate_effects(model, DATA, column="o").tests["df"].tolist() == [1]


def test_the_report_says_where_class_effects_hold_that_depend_on_a_covariate():
    model = fit("abco", families={"o": "ordinal"}, direct_effects_by_class={"o": "x"})
    assert "where all its covariates are 0" in Report(model, DATA, cardinalities=None).notes["Class effects"]
