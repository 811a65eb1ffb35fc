"""Compiled kernels on disk. If anything is wrong with a file, its kernel is compiled again."""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from ...support.atomic import atomic_path
from .fingerprint import fingerprint

_CHECKSUM_SIZE = hashlib.sha256().digest_size


class KernelCache(FunctionCache):  # type: ignore[misc]
    """numba's cache, with one file per kernel, argument types and processor, and no index.

    A file starts with a checksum of its code and of the kernel's fingerprint. So one comparison finds both a damaged
    file and a stale one, before any of it is unpickled or run.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            content = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        checksum = content[:_CHECKSUM_SIZE]
        code = content[_CHECKSUM_SIZE:]
        return self._impl.rebuild(context, pickle.loads(code)) if checksum == self._checksum(signature, code) else None

    def save_overload(self, signature: Any, result: Any) -> None:
        if self._impl.check_cachable(result):
            code = dumps(self._impl.reduce(result))
            # On a full or read-only disk, the kernel still runs from memory.
            with suppress(OSError), atomic_path(self._path(signature, result.codegen)) as draft:
                draft.write_bytes(self._checksum(signature, code) + code)

    def _path(self, signature: Any, codegen: Any) -> Path:
        variant = repr((signature, codegen.magic_tuple(), sys.implementation.cache_tag))
        name = f"{self._function.__module__.rpartition('.')[2]}.{self._function.__name__}"
        return Path(self.cache_path, f"{name}-{hashlib.sha256(variant.encode()).hexdigest()[:16]}.nbc")

    def _checksum(self, signature: Any, code: bytes) -> bytes:
        return hashlib.sha256(fingerprint(self._function, signature) + code).digest()
