"""How many threads BLAS may use. Its setting usually belongs to the whole process, so all callers share it.

BLAS's threads spin while they wait for each other, which slows the work severalfold if other threads or processes want
the same cores. Small matrices gain nothing from them, and so get one. Large ones get half of the caller's setting,
which leaves cores for other work, and on an idle machine at worst doubles the time.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib import import_module

from threadpoolctl import LibController, ThreadpoolController

_LARGE_ORDER = 1500  # below it, a factorisation takes a few hundredths of a second on one thread
_SMALL_SHARE = 0.0
_LARGE_SHARE = 0.5

_lock = threading.Lock()
_shares: dict[int, float] = {}  # for each thread that has set a limit: the share of BLAS's threads that it allows
_original_threads: dict[tuple[str, int | None], int] = {}  # by library, and by thread if each has its own setting


def one_blas_thread() -> AbstractContextManager[None]:
    """Hold BLAS to one thread. Its setting returns when the last such block, on any thread, has ended."""
    return _allowing(_SMALL_SHARE)


def blas_threads_for(order: int) -> AbstractContextManager[None]:
    """Raise this thread's limit around dense algebra on square matrices of that `order`, if they are large."""
    return _allowing(_LARGE_SHARE) if order >= _LARGE_ORDER else nullcontext()


@contextmanager
def _allowing(share: float) -> Iterator[None]:
    thread = threading.get_ident()
    share_before = _shares.get(thread)
    try:
        _set_share(thread, share)
        yield
    finally:
        _set_share(thread, share_before)


def _set_share(thread: int, share: float | None) -> None:
    """None ends the thread's limit. A setting that threads have in common follows the strictest of them."""
    with _lock:
        if share == _shares.get(thread):
            return
        if share is None:
            del _shares[thread]
        else:
            _shares[thread] = share
        for library in _libraries().lib_controllers:
            if _is_set_per_thread(library):
                _apply(library, thread, share)
            else:
                _apply(library, None, min(_shares.values(), default=None))
        # threadpoolctl ignores all other threads until the one that changed OpenBLAS's setting has ended such a block.
        with _libraries().limit(limits=None):
            pass


def _apply(library: LibController, owner: int | None, share: float | None) -> None:
    setting = library.filepath, owner
    if share is None:
        library.set_num_threads(_original_threads.pop(setting))
    else:
        original = _original_threads.setdefault(setting, library.num_threads)
        library.set_num_threads(max(int(share * original), 1))


def _is_set_per_thread(library: LibController) -> bool:
    is_openmp = library.internal_api == "openblas" and library.threading_layer == "openmp"
    return bool(is_openmp or library.internal_api == "mkl")


@cache
def _libraries() -> ThreadpoolController:
    """Finding them takes as long as a small fit, so it is done once."""
    import_module("scipy.linalg")  # SciPy may bring a BLAS of its own, and only those already loaded are found.
    return ThreadpoolController().select(user_api="blas")
