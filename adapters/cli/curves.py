"""The flags of `fit` that declare growth curves."""

from argparse import Namespace
from collections.abc import Hashable, Sequence
from dataclasses import fields, replace
from typing import Any

from pgm_hlc import Growth
from pgm_hlc.support.options import option

from ..tables.answers import parse_label
from ..tables.cells import TableCells
from ..tables.codebook import Codebook, Entry, with_entries
from .choices import as_one_formula, expand

# Each is a flag too.
_SETTINGS = [each.name for each in fields(Growth) if each.name != "waves"]


def read_curves(cells: TableCells, args: Namespace, saved: Sequence[Growth] = ()) -> list[Growth]:
    """Return the curves of `--growth`, or else the `saved` ones. A flag replaces only its own setting, in each."""
    settings: dict[str, Any] = {
        name: getattr(args, name) for name in _SETTINGS if getattr(args, name) not in (None, [])
    }
    waves: list[tuple[Hashable, ...]] = [tuple(expand(cells, each)) for each in args.growth] or [
        each.waves for each in saved
    ]
    if settings and not waves:
        raise ValueError(f"{option(next(iter(settings)))} is about a growth curve. Name its columns with --growth.")
    if args.times:
        settings["times"] = _read_times(cells, args.times)
    if args.growth_covariates:
        settings["growth_covariates"] = as_one_formula(cells, args.growth_covariates)
    earlier = {each.waves: each for each in saved}
    if saved and not earlier.keys() >= set(waves):
        raise ValueError(
            f"--growth names other waves than {args.tree} has, so it cannot keep that model's settings. Add --without "
            "growth, and give all that you want."
        )
    return [replace(earlier[own], **settings) if own in earlier else Growth(own, **settings) for own in waves]


def waves_of(curves: Sequence[Growth]) -> list[str]:
    return [str(wave) for curve in curves for wave in curve.waves]


def with_gaussian_waves(codebook: Codebook, stated: Codebook, args: Namespace, curves: Sequence[Growth]) -> Codebook:
    """Return the codebook with Gaussian waves, but for the user's own choices. Those of DATA itself do not count."""
    has_family_for_all = any(len(choice) == 1 for choice in args.family)
    family = None if has_family_for_all else "gaussian"
    undecided = [wave for wave in waves_of(curves) if not stated[wave].family]
    return with_entries(
        codebook, {wave: replace(codebook.entries.get(wave, Entry()), family=family) for wave in undecided}
    )


def _read_times(cells: TableCells, texts: Sequence[str]) -> list[Any]:
    """Numbers are times even if they head columns too, as the years of a panel may."""
    times = list(map(parse_label, texts))
    if not any(isinstance(time, str) for time in times):
        return times
    try:
        return expand(cells, texts)
    except ValueError as error:
        raise ValueError(
            f"--times takes a number for each wave, as in 0 1 2.5, or a column for each. {error}"
        ) from None
