import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.mixture import GaussianMixture

from pgm_hlc import Gaussian, LatentTreeModel, NoProperMaximumError, TreeEM, datasets, log_likelihood

PENGUINS, COLUMNS = datasets.load("penguins"), datasets.items("penguins")


def fit(data, n_classes=2, families="gaussian", estimator=None, **keywords):
    return LatentTreeModel.latent_class(list(data), n_classes, families=families, **keywords).fit(data, estimator)


def deviations(model):
    return model.parameters().query("kind == 'variance'")["estimate"].to_numpy(float) ** 0.5


@pytest.mark.parametrize(("keyword", "covariance_type"), [("joint", "full"), ("dependent", "tied")])
def test_covariances_agree_with_scikit_learn(keyword, covariance_type):
    data = PENGUINS[COLUMNS].astype(float)
    scaled = data / data.std()
    peer = GaussianMixture(3, covariance_type=covariance_type, n_init=5, tol=1e-9, reg_covar=0, random_state=0).fit(
        scaled
    )
    model = fit(scaled, 3, Gaussian(equal_variances=keyword == "dependent"), **{keyword: [COLUMNS]})
    assert log_likelihood(model, scaled) == pytest.approx(peer.score(scaled) * len(data), abs=0.01)


def test_the_unit_and_the_origin_change_no_class():
    data = PENGUINS[COLUMNS].astype(float)
    moved = data * [1e-9, -1, 1e12, 1] + [0, 0, 0, 1e9]
    assert_allclose(fit(data, 3).predict_probability(data), fit(moved, 3).predict_probability(moved), atol=2e-3)


@pytest.mark.parametrize("estimator", [None, TreeEM(seed=0)], ids=["search", "one run"])
def test_a_floor_is_refused_and_equal_variances_are_a_way_out(estimator):
    rng = np.random.default_rng(0)
    is_high = rng.random(600) < 0.5
    data = pd.DataFrame(
        {"floored": rng.normal(3 * is_high - 0.5).clip(0), "other": rng.normal(3 * is_high, 1 + is_high)}
    )
    with pytest.raises(NoProperMaximumError, match=r"values of 'floored', .* set equal_variances") as caught:
        fit(data, estimator=estimator)
    assert caught.value.columns == ["floored"]
    model = fit(data, families={"floored": Gaussian(equal_variances=True), "other": "gaussian"}, estimator=estimator)
    floored, other = deviations(model).reshape(2, 2)
    assert floored[0] == pytest.approx(floored[1])
    assert floored[0] > 0.3
    assert sorted(other) == pytest.approx([1, 2], rel=0.2)
    assert model.specification.n_parameters == 8


@pytest.mark.filterwarnings("ignore::pgm_hlc.UnreplicatedWarning", "ignore::pgm_hlc.SpecificationWarning")
def test_rounded_values_make_no_spike():
    data = pd.DataFrame(np.random.default_rng(1).normal(0, 1.5, (150, 2)).round())
    assert deviations(fit(data, 3)).min() > 12**-0.5  # the deviation of the rounding itself


def test_a_total_beside_its_parts_is_refused_also_with_gaps():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(300, 2)) + 2 * rng.integers(2, size=(300, 1)), columns=["x", "y"])
    data = data.mask(rng.random(data.shape) < 0.1).eval("total = x + y")
    with pytest.raises(ValueError, match=r"'total'.* drop a column that follows from others"):
        fit(data, joint=[list(data)])


def test_a_group_that_is_too_small_to_vary_is_blamed():
    data = pd.DataFrame({"x": np.random.default_rng(0).normal(size=50), "site": ["solo", *["main"] * 49]})
    with pytest.raises(ValueError, match=r"in some group of 'site'.* merge small groups"):
        LatentTreeModel.latent_class(["x"], 1, families="gaussian", group="site", varying=["x"]).fit(data)


def test_too_few_values_are_refused():
    data = pd.DataFrame({"yes": [0, 1] * 50})
    with pytest.raises(ValueError, match="tied or close values of 'yes'"):
        fit(data)


@pytest.mark.parametrize(
    ("family", "value", "fault"),
    [
        ("gaussian", np.inf, "inf, which is not a finite number"),
        ("gaussian", "n/a", "'n/a', which is not a finite number"),
        ("poisson", -1, "-1, which is not a whole number"),
        ("poisson", 2.5, "2.5, which is not a whole number"),
    ],
)
def test_a_bad_value_is_refused_by_row_and_column(family, value, fault):
    data = pd.DataFrame({"y": [1, 2, value, 4]}, index=list("pqrs"))
    with pytest.raises(ValueError, match=f"Row 'r' of the {family} column 'y' holds {fault}"):
        fit(data, families=family)


def test_a_class_may_have_a_rate_of_zero():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.poisson(4, (300, 3)) * (np.arange(300) < 200)[:, None])
    rates = fit(data, families="poisson").parameters().query("kind == 'mean'")["estimate"].to_numpy(float)
    assert_allclose(rates.reshape(3, 2).T, [data[:200].mean(), [0, 0, 0]], atol=2e-3)
