import numpy as np
import pandas as pd
import pytest

from pgm_hlc import HLCModel, Sample
from pgm_hlc.analysis import Results
from pgm_hlc.data.columns import Labels
from pgm_hlc.data.reader import RowReader
from pgm_hlc.data.sample import as_sample

LABELS = RowReader(["a"], {"a": Labels([0, 1])})


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "a": [0, 1, 1, 0, None, 1, 1],
            "wt": [1, 2, 1, 0, 1, 0.5, 0.5],
            "stratum": list("xxxxxyy"),
            "psu": [1, 1, 2, 3, 4, 1, 1],
        }
    )


def designed(frame):
    return Sample(frame, "wt", "sampling", strata="stratum", clusters="psu")


def test_clusters_stay_in_the_design_without_their_rows_and_a_lone_one_is_centred_on_the_mean(frame):
    rows = designed(frame).rows(LABELS)
    # Stratum x has the totals 5, 3, 0 and 0, and y has 7. The mean of all five is 3.
    expected = 4 / 3 * (9 + 1 + 4 + 4) + (7 - 3) ** 2
    assert rows.covariance_of(np.array([[1.0], [2], [3], [6], [8]])).item() == pytest.approx(expected)
    assert rows.design_df == 1


def test_a_subpopulation_keeps_its_design(frame):
    subset = designed(frame).subset(frame["a"] == 1)
    zeroed = designed(frame.assign(wt=frame["wt"] * (frame["a"] == 1)))
    values = np.arange(8.0).reshape(4, 2)
    assert (len(subset), subset.design.n_clusters, subset.columns) == (4, 5, ["a"])
    np.testing.assert_allclose(subset.rows(LABELS).covariance_of(values), zeroed.rows(LABELS).covariance_of(values))


def test_stating_the_type_of_the_weights_later_keeps_the_design(frame):
    sample = as_sample(Sample(frame, "wt", clusters=frame["psu"].to_numpy()), None, "sampling")
    assert (sample.design.n_clusters, sample.weight_column) == (4, "wt")


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"strata": "a"}, "gap in 1 row, first in row 4"),
        ({"clusters": "PSU"}, "not a column"),
        ({"clusters": [1, 2]}, "has 2 values"),
    ],
)
def test_a_bad_design_is_refused(frame, design, message):
    with pytest.raises(ValueError, match=message):
        Sample(frame, **design)


def test_one_cluster_has_no_variance(frame):
    with pytest.raises(ValueError, match="no stratum has two clusters"):
        Sample(frame, clusters=[1] * 7).rows(LABELS).covariance_of(np.ones((6, 1)))


def test_the_file_remembers_the_design_and_errors_need_it(frame, tmp_path):
    frame = frame.dropna()
    HLCModel.latent_class(["a"], 1).fit(Sample(frame, strata="stratum", clusters="psu")).save(tmp_path / "model.json")
    model = HLCModel.load(tmp_path / "model.json")
    assert "4 clusters in 2 strata" in str(model.fit_record)
    for data in (frame, Sample(frame, strata="stratum")):
        with pytest.raises(ValueError, match="strata='stratum' and clusters='psu'"):
            Results(model, data).rows.covariance_of(np.ones((6, 1)))
