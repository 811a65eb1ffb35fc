import gc

import pytest
from pgmpy import config

from pgm_hlc import datasets


def pytest_collection_finish():
    # Modules and tests are never garbage, and searching them for it would take a tenth of the suite's time.
    gc.freeze()


@pytest.fixture(autouse=True)
def _no_progress_bars(monkeypatch):
    monkeypatch.setattr(config, "SHOW_PROGRESS", False)


@pytest.fixture
def election():
    return datasets.load("election")[datasets.items("election")]
