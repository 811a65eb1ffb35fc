"""`--plugin`: the user's own Python files, which register families. No other option or file makes code run."""

import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path


@contextmanager
def plugged_in(paths: Sequence[Path]) -> Iterator[None]:
    """Within the block, the families that the files register are known."""
    from pgm_hlc.families.registry import FAMILIES  # It imports NumPy, which `--help` does without.

    earlier = dict(FAMILIES)
    try:
        for path in paths:
            known = dict(FAMILIES)
            _run(path)
            if known == FAMILIES:
                raise ValueError(
                    f'--plugin {path} registers no family. End it with a line such as FAMILIES["exponential"] = '
                    "Exponential, where FAMILIES comes from pgm_hlc.families.registry."
                )
        yield
    finally:
        FAMILIES.clear()
        FAMILIES.update(earlier)


def _run(path: Path) -> None:
    name = f"pgm_hlc_plugin_{path.stem}"
    spec = spec_from_file_location(name, path) if path.suffix == ".py" and path.is_file() else None
    if spec is None or spec.loader is None:
        raise ValueError(f"--plugin {path} must be a Python file, whose name ends in .py.")
    module = sys.modules[name] = module_from_spec(spec)  # Dataclasses look their module up there.
    try:
        spec.loader.exec_module(module)
    except Exception as error:  # The file may fail in any way.
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == spec.origin]
        where = f" in line {lines[-1]}" if lines else ""
        raise ValueError(f"--plugin {path} failed{where}: {type(error).__name__}: {error}") from error
