"""The declaration of a growth curve."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from ..data.formulas import as_formula
from ..support.arguments import read_count
from ..support.limits import MAX_DEGREE, MAX_WAVES, check_limit
from ..support.options import option
from ..support.wording import counted, listing, plain


@dataclass(frozen=True)
class Growth:
    """Repeated measures that follow a polynomial in time within each class. Its coefficients are the growth factors.

    `LatentTreeModel.latent_growth` builds the usual model around one. In any other tree, give it as `growth`.

    Parameters
    ----------
    waves : list
        The columns of the measure, under one latent.
    times : list, optional
        The time of each wave, by default 0, 1, 2, ... If they differ by row, the name of each wave's column of times.
    degree : int
        That of the polynomial.
    random_effects : int
        How many growth factors vary within a class, from the intercept on. Only Gaussian waves can have any.
    covariance_by_class : bool
        Whether each class has its own variances and covariances of those factors.
    residuals_by_class : bool
        Whether each class has its own residual variances.
    equal_residuals : bool
        Whether all waves share one residual variance.
    growth_covariates : str or list, optional
        A formula that acts on every growth factor.
    slopes_by_class : bool
        Whether each class has its own slopes on that.

    Examples
    --------
    >>> Growth(["y1", "y2", "y3"], random_effects=1).times
    (0, 1, 2)
    """

    waves: tuple[Hashable, ...]
    times: tuple[Any, ...] = None  # type: ignore[assignment]
    degree: int = 1
    random_effects: int = 0
    covariance_by_class: bool = False
    residuals_by_class: bool = False
    equal_residuals: bool = False
    growth_covariates: str | None = None
    slopes_by_class: bool = False

    def __post_init__(self) -> None:
        waves = _as_tuple("waves", self.waves)
        if len(waves) < 2 or not all(isinstance(wave, Hashable) for wave in waves) or len(set(waves)) < len(waves):
            raise ValueError(f"A growth curve needs two or more different columns as its waves, not {self.waves!r}.")
        check_limit("The growth curve", len(waves), "waves", MAX_WAVES, "Average neighbouring waves.")
        checked: dict[str, Any] = {
            "waves": waves,
            "times": _read_times(range(len(waves)) if self.times is None else self.times, len(waves)),
            "degree": read_count(option("degree"), self.degree, least=0),
            "random_effects": read_count(option("random_effects"), self.random_effects, least=0),
            "growth_covariates": None if self.growth_covariates is None else as_formula(self.growth_covariates),
        }
        for name in (each.name for each in fields(self) if each.type is bool):
            if getattr(self, name) not in (True, False):
                raise ValueError(f"{name} must be True or False, not {getattr(self, name)!r}.")
            checked[name] = bool(getattr(self, name))
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        self._check_factors()

    @property
    def n_factors(self) -> int:
        """The number of growth factors."""
        return self.degree + 1

    @property
    def time_columns(self) -> tuple[Hashable, ...]:
        """The columns that hold the times, if those differ by row."""
        return () if isinstance(self.times[0], Real) else self.times

    def _check_factors(self) -> None:
        n_waves = len(self.waves)
        n_times = len(set(self.times))
        check_limit("The growth curve", self.degree, "as its degree", MAX_DEGREE, f"Lower {option('degree')}.")
        if self.degree >= n_times and not self.time_columns:
            raise ValueError(
                f"A curve of degree {self.degree} has {counted(self.n_factors, 'growth factor')}, which "
                f"{counted(n_times, 'different time')} cannot identify. Lower {option('degree')}."
            )
        if self.random_effects > self.n_factors:
            raise ValueError(
                f"A curve of degree {self.degree} has only {counted(self.n_factors, 'growth factor')} that could "
                f"vary, not {self.random_effects}. Lower {option('random_effects')}, or raise {option('degree')}."
            )
        if self.random_effects >= n_waves and not self.time_columns:
            raise ValueError(
                f"{counted(n_waves, 'wave')} cannot identify the variances of {self.random_effects} growth factors "
                f"beside the residual ones. Lower {option('random_effects')}."
            )
        if self.covariance_by_class and not self.random_effects:
            raise ValueError(f"{option('covariance_by_class')} needs some {option('random_effects')}.")
        if self.slopes_by_class and self.growth_covariates is None:
            raise ValueError(f"{option('slopes_by_class')} needs {option('growth_covariates')}.")


def _as_tuple(argument: str, values: Any) -> tuple[Any, ...]:
    if isinstance(values, str | set | frozenset | dict) or not isinstance(values, Iterable):
        raise ValueError(
            f"The {argument} of a growth curve must be a list, with one entry for each wave, not {values!r}."
        )
    return tuple(map(plain, values))


def _read_times(given: Any, n_waves: int) -> tuple[Any, ...]:
    times = _as_tuple("times", given)
    if len(times) != n_waves:
        raise ValueError(f"{option('times')} must have one entry for each of the {n_waves} waves, not {len(times)}.")
    are_numbers = all(isinstance(time, Real) and not isinstance(time, bool) and math.isfinite(time) for time in times)
    if not are_numbers and not all(isinstance(time, str) for time in times):
        raise ValueError(f"{option('times')} must be all finite numbers or all names of columns, not {listing(times)}.")
    if not are_numbers and len(set(times)) < len(times):
        raise ValueError(f"{option('times')} must name a different column for each wave, not {listing(times)}.")
    return times
