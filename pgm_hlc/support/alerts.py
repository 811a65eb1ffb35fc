"""Warnings, attributed to the user's own line."""

import inspect
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_LIBRARIES = ("pgm_hlc", "pgmpy", "functools")  # which calls cached properties
_OWN_MARK = "is_from_pgm_hlc"  # Categories cannot tell, since some are shared with other libraries.


class ImpossibleRowWarning(RuntimeWarning):
    """Zeros in the model's tables give some rows probability 0."""


class LeftOutWarning(UserWarning):
    """Some rows take no part, because their weight is 0 or they have no answer."""


class SpecificationWarning(UserWarning):
    """The model does not suit the data: a column is constant or dummy-coded, or some classes cannot be told apart."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn the user about the data or the model. `category` is a `UserWarning` or an `ImpossibleRowWarning`."""
    warning = category(message)
    setattr(warning, _OWN_MARK, True)
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe()))
    level = next((level for level, module in enumerate(modules, 1) if not module.startswith(_LIBRARIES)), 1)
    warnings.warn(warning, stacklevel=level)


@contextmanager
def record_own_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """Hold back all that `warn` issues, whatever the user's filters. The list is filled when the block ends.

    Other libraries' warnings say nothing about a model, so they go to the user as usual.
    """
    own: list[warnings.WarningMessage] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        warnings.simplefilter("always", ImpossibleRowWarning)
        yield own
    for each in caught:
        if hasattr(each.message, _OWN_MARK):
            own.append(each)
        else:
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
