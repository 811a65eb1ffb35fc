"""The clock for time limits. It stands still while kernels compile, so that a first run searches as long as any."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class _Clock:
    def __init__(self) -> None:
        self._excluded = 0.0
        self._paused_at: float | None = None

    def now(self) -> float:
        paused_at = self._paused_at
        return time.monotonic() - self._excluded if paused_at is None else paused_at

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Pauses may nest. They cannot otherwise overlap, since numba compiles under one lock."""
        before = self._paused_at
        paused_at = self.now()
        self._paused_at = paused_at
        try:
            yield
        finally:
            self._excluded = time.monotonic() - paused_at
            self._paused_at = before


CLOCK = _Clock()
