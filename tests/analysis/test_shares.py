import numpy as np
import pytest
from scipy.special import expit

from pgm_hlc import HLCModel, LatentTreeModel, analysis, reroot
from pgm_hlc.analysis.shares import tabulate_shares
from pgm_hlc.analysis.wald import share_interval

from ..families.cases import FRAME, ITEMS, fitted

VALUES = ["estimate", "lower", "upper"]


def shares_of(model, data=FRAME):
    results = analysis.Results(model, data)
    return tabulate_shares(results, results.choose_method(), 0.95)


def test_a_latent_below_the_root_has_the_intervals_that_it_would_have_as_the_root():
    model = HLCModel([("G", "a"), ("G", "b"), ("G", "H"), *(("H", name) for name in "cde")]).fit(FRAME)
    as_root = analysis.standard_errors(reroot(model, "H"), FRAME).query("node == 'H'")
    assert shares_of(model).query("latent == 'H'")[VALUES].to_numpy() == pytest.approx(
        as_root[VALUES].to_numpy(), abs=1e-4
    )


def test_groups_have_their_own_shares_and_all_together_are_surer():
    model = fitted("group")
    shares, errors = shares_of(model), analysis.standard_errors(model, FRAME).query("node == 'Class'")
    own, pooled = shares.dropna(subset="group"), shares[shares["group"].isna()]
    assert own["group"].tolist() == errors["group"].tolist()
    assert own[VALUES].to_numpy() == pytest.approx(errors[VALUES].to_numpy())
    assert (pooled["upper"] - pooled["lower"]).max() < 0.7 * (own["upper"] - own["lower"]).min()


def test_under_covariates_the_interval_is_that_of_the_mean_prediction():
    data = FRAME.dropna(subset=ITEMS, how="all")
    model = LatentTreeModel.latent_class(ITEMS, 2, covariates="age").fit(data)
    effects, design = analysis.covariate_effects(model, data), np.column_stack([np.ones(len(data)), data["age"]])
    predicted = expit(design @ effects.coefficients["estimate"].to_numpy())
    slope = (predicted * (1 - predicted)) @ design / len(data)
    error = np.sqrt(slope @ effects.covariance.to_numpy() @ slope)
    expected = [predicted.mean(), *share_interval(predicted.mean(), error, 0.95)]
    assert shares_of(model, data)[VALUES].iloc[1].tolist() == pytest.approx(expected, abs=2e-4)
