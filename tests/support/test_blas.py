import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController

from pgm_hlc import LatentTreeSearch, analysis, datasets
from pgm_hlc.inference import information
from pgm_hlc.support import blas
from pgm_hlc.support.blas import blas_threads_for
from pgm_hlc.support.workers import Workers

from ..analysis.surveys import fitted_survey


@pytest.fixture
def blas_threads():
    """Reads the settings of the BLAS libraries, which start at four threads."""
    libraries = ThreadpoolController().select(user_api="blas")
    if not libraries.info():
        pytest.skip("This BLAS has no setting for its threads.")
    before = libraries.limit(limits=4)
    with libraries.limit(limits=None):  # frees the setting, which threadpoolctl has just reserved for this thread
        pass
    yield lambda: {library["num_threads"] for library in libraries.info()}
    with before:
        pass


def test_the_limit_lasts_until_the_last_of_overlapping_calls_ends(blas_threads):
    entered, may_leave = threading.Event(), threading.Event()

    def second_call():
        with Workers():
            entered.set()
            may_leave.wait()

    with ThreadPoolExecutor(1) as pool:
        with Workers():
            pool.submit(second_call)
            entered.wait()
        after_the_first = blas_threads()
        may_leave.set()
    assert (after_the_first, blas_threads()) == ({1}, {4})


def test_searches_in_threads_leave_the_setting_as_it_was(blas_threads):
    def learn(name):
        return LatentTreeSearch(seed=0, effort=0.1, n_jobs=1).fit(datasets.load(name))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(learn, ["values", "carcinoma"]))
    assert blas_threads() == {4}


def test_an_error_restores_the_setting(blas_threads):
    with pytest.raises(ZeroDivisionError), Workers():
        _ = 1 / 0
    assert blas_threads() == {4}


def test_only_large_matrices_get_half_of_the_threads(blas_threads):
    with Workers(), Workers():
        with blas_threads_for(100):
            assert blas_threads() == {1}
        with blas_threads_for(5000):
            assert blas_threads() == {2}
        assert blas_threads() == {1}


def test_standard_errors_factorise_on_one_thread_unless_the_matrix_is_large(blas_threads, monkeypatch):
    seen, factorise = [], information.lapack.dsytrf

    def spy(*arguments, **options):
        seen.append(blas_threads())
        return factorise(*arguments, **options)

    monkeypatch.setattr(information.lapack, "dsytrf", spy)
    analysis.standard_errors(*fitted_survey("values", 2))
    assert set.union(*seen) == {1}
    monkeypatch.setattr(blas, "_LARGE_ORDER", 5)
    analysis.standard_errors(*fitted_survey("values", 2))
    assert seen[-1] == {2}
