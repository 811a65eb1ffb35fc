"""Growth curves, against likelihoods that are written out here and maximised by SciPy."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import log_softmax, logsumexp

from pgm_hlc import (
    Gaussian,
    Growth,
    LatentTreeModel,
    MultipleRestartEM,
    SpecificationWarning,
    TreeEM,
    analysis,
    datasets,
    log_likelihood,
    n_parameters,
)

WAVES = ["y0", "y1", "y2", "y3"]
CLOCKS = ["t0", "t1", "t2", "t3"]
TIMES = np.array([0, 1, 2, 4])
growth = LatentTreeModel.latent_growth


def quickly():
    return MultipleRestartEM(n_starts=6, initial_steps=10, seed=0, n_jobs=1)


@cache
def people(n_rows=200):
    rng = np.random.default_rng(0)
    x = rng.normal(5, 2, (n_rows, 1))
    is_rising = rng.random((n_rows, 1)) < 0.35
    times = TIMES + rng.uniform(-0.4, 0.4, (n_rows, 4))
    values = rng.normal(rng.normal(10 + 0.5 * x, 1.5) + rng.normal(3 * is_rising, 0.4) * times)
    is_gone = np.arange(4) > rng.integers(1, 7, (n_rows, 1))
    columns = np.hstack([np.where(is_gone, np.nan, values), np.where(is_gone, np.nan, times), x])
    return pd.DataFrame(columns, columns=[*WAVES, *CLOCKS, "x"])


@cache
def fitted(times):
    settings = {"random_effects": 2, "growth_covariates": "x", "equal_residuals": True}
    return growth(WAVES, 2, list(times), **settings).fit(people(), quickly())


def mixed_model(values, times):
    """The log-likelihood at a share, four intercepts, two slopes, three entries of Ψ and a residual variance."""
    data = people()
    share, intercepts, slopes, (first, both, second), residual = np.split(values, [1, 5, 7, 10])
    is_seen = data[WAVES].notna().to_numpy()
    basis = np.stack([is_seen, np.where(is_seen, times, 0)], axis=-1)
    covariances = basis @ [[first, both], [both, second]] @ basis.mT + np.where(is_seen, residual, 1)[:, None] * np.eye(
        4
    )
    factors = intercepts.reshape(2, 2).T[:, None] + data[["x"]].to_numpy() * slopes
    errors = data[WAVES].fillna(0).to_numpy() - np.vecdot(basis, factors[:, :, None])
    squares = np.vecdot(errors, np.linalg.solve(covariances, errors[..., None])[..., 0])
    logs = -0.5 * (squares + np.linalg.slogdet(covariances)[1] + is_seen.sum(axis=1) * np.log(2 * np.pi))
    return logsumexp(logs + np.log([share, 1 - share]), axis=0).sum()


@pytest.mark.parametrize("times", [tuple(TIMES.tolist()), tuple(CLOCKS)], ids=["fixed", "by person"])
def test_a_growth_mixture_has_the_maximum_and_the_errors_of_its_likelihood(times):
    model = fitted(times)
    table = analysis.growth_parameters(model, people())
    assert table["kind"].tolist() == ["intercept"] * 2 + ["slope"] + ["intercept"] * 2 + ["slope"] + [
        "variance",
        "covariance",
        *["variance"] * 5,
    ]
    table = table.iloc[[0, 1, 3, 4, 2, 5, 6, 7, 8, 9]]
    point = np.append(model.parameters()["estimate"].iloc[0], table["estimate"])
    own_times = people()[CLOCKS].to_numpy() if times[0] == "t0" else TIMES
    assert n_parameters(model) == len(point)
    assert log_likelihood(model, people()) == pytest.approx(mixed_model(point, own_times))

    steps = 1e-4 * np.eye(len(point))

    def gradient(at):
        return (
            np.array([mixed_model(at + step, own_times) - mixed_model(at - step, own_times) for step in steps]) / 2e-4
        )

    slopes = gradient(point)
    covariance = np.linalg.inv([(slopes - gradient(point + step)) / 1e-4 for step in steps])
    assert slopes @ covariance @ slopes < 1e-5
    assert_allclose(table["se"], np.sqrt(covariance.diagonal())[1:], rtol=5e-3)


def test_columns_of_equal_times_give_the_fit_of_fixed_times():
    data = people().assign(**dict(zip(CLOCKS, TIMES, strict=True)))
    settings = {"random_effects": 2, "covariance_by_class": True, "residuals_by_class": True, "degree": 2}
    fixed, by_row = (
        growth(WAVES, 2, times, families=Gaussian(prior_rows=2), **settings).fit(data, quickly())
        for times in (TIMES, CLOCKS)
    )
    assert_allclose(by_row.parameters()["estimate"], fixed.parameters()["estimate"], rtol=2e-3, atol=2e-3)


def test_calendar_years_change_only_the_intercepts_and_survive_a_file(tmp_path):
    plain, in_years = (growth(WAVES, 2, TIMES + start, 2, 2).fit(people(), quickly()) for start in (0, 2010))
    in_years.save(tmp_path / "model.json")
    loaded = LatentTreeModel.load(tmp_path / "model.json")
    assert loaded == in_years != plain
    assert log_likelihood(loaded, people()) == pytest.approx(log_likelihood(plain, people()), abs=1e-6)
    intercept, linear, quadratic = plain.parameters().query("kind == 'mean' and parent_state == 0")["estimate"]
    moved = loaded.parameters().query("kind == 'mean' and parent_state == 0")["estimate"].iloc[0]
    assert moved == pytest.approx(intercept - 2010 * linear + 2010**2 * quadratic, rel=1e-5)


def test_a_gap_is_filled_by_the_persons_own_curve():
    model = growth(WAVES, 1, CLOCKS, random_effects=1, equal_residuals=True).fit(people(), TreeEM(seed=0))
    _, level, slope, between, within, *_ = model.parameters()["estimate"]
    row = pd.DataFrame([[20, np.nan, np.nan, np.nan, 0.5, 1, 2, 7]], columns=WAVES + CLOCKS)
    effect = between / (between + within) * (20 - level - 0.5 * slope)
    assert model.impute(row)["y3"].iloc[0] == pytest.approx(level + effect + 7 * slope)


def test_simulated_people_miss_the_waves_that_have_no_time():
    drawn = fitted(tuple(CLOCKS)).simulate(given=people(), seed=0)
    assert_allclose(drawn[WAVES].isna(), people()[WAVES].isna())


@pytest.mark.parametrize("family", ["categorical", "ordinal", "poisson"])
@pytest.mark.parametrize("times", [TIMES, CLOCKS], ids=["fixed", "by person"])
def test_curves_of_answers_and_counts_have_the_maximum_of_their_likelihood(family, times):
    n_answers = {"categorical": 2, "ordinal": 4, "poisson": 9}[family]
    answers = np.floor((people()[WAVES] - 10) / 9 * n_answers)
    data = people().assign(**answers.clip(0, n_answers - 1))
    model = growth(WAVES, 2, times, families=family).fit(data, quickly())
    own_times = data[CLOCKS].fillna(0).to_numpy() if times is CLOCKS else np.tile(TIMES, (len(data), 1))
    values = data[WAVES].fillna(0).to_numpy(int)

    def brute_force(point):
        curves = point[1:3, None, None] + point[3:5, None, None] * own_times
        if family == "poisson":
            logs = stats.poisson.logpmf(values, np.exp(curves))
        else:
            tables = log_softmax(curves[..., None] * np.arange(n_answers) + [0, *point[5:], 0], axis=-1)
            logs = np.take_along_axis(tables, values[None, ..., None], axis=-1)[..., 0]
        by_class = (logs * data[WAVES].notna().to_numpy()).sum(axis=2)
        return logsumexp(by_class + log_softmax([[0], point[:1]]), axis=0).sum()

    table = model.parameters()
    first, second = table["estimate"].iloc[:2]
    point = np.append(np.log(second / first), table.query("kind != 'probability'")["estimate"])
    assert n_parameters(model) == len(point)
    assert log_likelihood(model, data) == pytest.approx(brute_force(point))
    assert -optimize.minimize(lambda at: -brute_force(at), point).fun < brute_force(point) + 2e-3


def test_a_variance_that_ends_at_zero_is_named_and_has_no_error():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(300, 4))
    data = pd.DataFrame(noise - 0.5 * noise.mean(axis=1, keepdims=True), columns=WAVES)  # The waves covary negatively.
    with pytest.warns(SpecificationWarning, match="variance of the intercept factor of .* ends at 0"):
        model = growth(WAVES, 1, degree=0, random_effects=1, equal_residuals=True).fit(data, TreeEM(seed=0))
    table = analysis.growth_parameters(model, data)
    assert table["boundary"].tolist() == [False, True, False, False, False, False]
    assert table["estimate"].iloc[2] == pytest.approx(data.to_numpy().var())

    level = rng.normal(size=(300, 1))
    data = pd.DataFrame(level * [0.8, 1.2, 1.2, 1.2] + noise * [0, 1, 1, 1], columns=WAVES)
    with pytest.warns(SpecificationWarning, match="residual variance of 'y0' ends at 0"):
        growth(WAVES, 1, degree=0, random_effects=1).fit(data, TreeEM(seed=0))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"degree": 4}, "5 growth factors, which 4 different times"),
        ({"times": [0, 0, 1, 1], "degree": 2}, "2 different times"),
        ({"random_effects": 3}, "only 2 growth factors that could vary"),
        ({"degree": 3, "random_effects": 4}, "4 waves cannot identify"),
        ({"times": [0, 1, 2]}, "one entry for each"),
        ({"times": [0, 1, 2, "t3"]}, "all finite numbers or all names"),
        ({"times": WAVES}, "cannot be both"),
        ({"covariance_by_class": True}, "needs some random_effects"),
        ({"slopes_by_class": True}, "needs growth_covariates"),
        ({"families": "poisson", "random_effects": 1}, "is for Gaussian waves"),
        ({"families": {"y0": "poisson"}}, "of one family"),
        ({"families": Gaussian(equal_variances=True), "residuals_by_class": True}, "cannot both"),
        ({"direct_effects": {"y0": "x"}}, "by growth_covariates"),
        ({"tied": [("y0", "y1")]}, "tied cannot name"),
    ],
)
def test_what_makes_no_curve_is_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        growth(WAVES, 2, **keywords)


def test_rows_that_cannot_identify_a_curve_are_refused():
    data = people().dropna()
    one_wave_each = data[WAVES].where(np.arange(len(data))[:, None] % 4 == np.arange(4))
    with pytest.raises(ValueError, match="too few waves are answered together"):
        growth(WAVES, 1, random_effects=1).fit(one_wave_each)
    with pytest.raises(ValueError, match="cannot identify every growth factor"):
        growth(WAVES, 1, CLOCKS, degree=2).fit(data.assign(t0=0, t1=0, t2=1, t3=1))
    with pytest.raises(ValueError, match=r"answer for 'y1', but no time in 't1'"):
        growth(WAVES, 1, CLOCKS).fit(data.assign(t1=data["t1"].mask(data["x"] > 5)))
    with pytest.raises(ValueError, match="Give them a family"):
        LatentTreeModel.latent_class(WAVES, 2, growth=Growth(WAVES)).fit(data[WAVES].clip(11, 13).round())


def test_only_curves_inside_another_get_the_chi_square_test():
    def fit(times=TIMES, **keywords):
        return growth(WAVES, 2, times, **keywords).fit(people(), quickly())

    linear = fit(random_effects=1)
    assert analysis.likelihood_ratio_test(linear, fit(2 * TIMES + 1, degree=2, random_effects=1), people()).df == 2
    with pytest.raises(ValueError, match="other waves or times"):
        analysis.likelihood_ratio_test(linear, fit(None, degree=2, random_effects=1), people())
    with pytest.raises(ValueError, match=r"edge of larger.*bootstrap_lr_test"):
        analysis.likelihood_ratio_test(fit(), linear, people())


@pytest.mark.parametrize("change", [{"degree": 2}, {"times": TIMES + 2000}, {"random_effects": 1}, None], ids=str)
def test_another_curve_keeps_the_names_of_the_classes(change):
    named = fitted(tuple(CLOCKS)).reorder_classes([1, 0]).rename_classes(["rising", "flat"])
    model = LatentTreeModel(named, growth=change and Growth(WAVES, **{"times": TIMES} | change))
    means = analysis.class_profiles(model.fit(people(), quickly())).loc[("y3", "mean")]
    assert means["rising"] > means["flat"] + 5


@pytest.mark.parametrize(
    "keywords", [{"random_effects": 1, "growth_covariates": "x"}, {"families": "poisson"}], ids=str
)
def test_the_bootstrap_finds_the_second_class(keywords):
    data = people().assign(**people()[WAVES].round())
    one, two = (growth(WAVES, n_classes, TIMES, **keywords).fit(data, quickly()) for n_classes in (1, 2))
    test = analysis.bootstrap_lr_test(one, two, data, n_replicates=4, n_starts=4)
    assert test.p_value == 0.2
    assert test.replicates.min() > -0.01


def test_a_curve_of_one_class_is_tested_against_free_means():
    line = growth(WAVES, 1, TIMES).fit(people(), quickly())
    free = LatentTreeModel.latent_class(WAVES, 1, families="gaussian").fit(people(), quickly())
    test = analysis.likelihood_ratio_test(line, free, people())
    values = people()[WAVES]
    saturated = np.nansum(stats.norm.logpdf(values, values.mean(), values.std(ddof=0)))
    assert test.df == 2
    assert test.statistic == pytest.approx(2 * (saturated - log_likelihood(line, people())), abs=1e-3)


def test_a_class_that_seldom_answers_leaves_the_others_their_errors():
    use = datasets.load("marijuana")
    model = growth(list(use), 3, families="ordinal").fit(use, quickly())
    table = analysis.growth_parameters(model, use)
    answers = np.eye(3)[use.to_numpy(int) - 1]

    def of_rows(values):
        curves = values[:3, None] + values[3:6, None] * np.arange(5)
        logs = log_softmax(curves[..., None] * np.arange(3) + [0, values[6], 0], axis=-1)
        return logsumexp(np.einsum("rwa,kwa->rk", answers, logs) + log_softmax([0, *values[7:]]), axis=1).sum()

    shares = analysis.class_sizes(model)["share"].to_numpy()
    point = np.append(table["estimate"], np.log(shares[1:] / shares[0]))
    steps = 1e-3 * np.eye(9)
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    hessian = [[sum(i * j * of_rows(point + i * a + j * b) for i, j in signs) / 4e-6 for a in steps] for b in steps]
    assert_allclose(table["se"], np.sqrt(-np.linalg.inv(hessian).diagonal()[:7]), rtol=0.02)


def test_only_what_a_held_curve_moves_is_on_the_boundary():
    """One class never answers 1 before the last wave, so only that wave's probability is known."""
    rng = np.random.default_rng(0)
    is_late = np.arange(600)[:, None] < 300
    data = pd.DataFrame(rng.random((600, 4)) < np.where(is_late, [0, 0, 0, 0.3], 0.8), columns=WAVES).astype(int)
    data = data[is_late[:, 0] | (data[WAVES[:3]].sum(axis=1) > 1)]
    model = growth(WAVES, 2, families="categorical").fit(data, TreeEM(seed=0, tol=1e-12, max_iter=2000))
    errors = analysis.standard_errors(model, data)
    late = errors.query("node == 'y0' and state == 1").set_index("parent_state")["estimate"].idxmin()
    is_held = (errors["parent_state"] == late) & (errors["node"] != "y3") & (errors["node"] != "Class")
    assert errors["boundary"].tolist() == is_held.tolist()


def test_the_table_takes_weights_as_every_analysis_does():
    data = people().assign(count=4)
    model = growth(WAVES, 1, TIMES).fit(data, quickly(), sample_weight="count", weight_type="frequency")
    once = analysis.growth_parameters(growth(WAVES, 1, TIMES).fit(people(), quickly()), people())
    assert_allclose(analysis.growth_parameters(model, data, "count")["se"], once["se"] / 2, rtol=1e-3)
