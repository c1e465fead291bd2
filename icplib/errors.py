"""The one exception that a fault in the user's input raises."""

import difflib
import functools
import inspect
import math
from collections.abc import Callable, Hashable, Iterable
from numbers import Real
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class DataError(ValueError):
    """The data or the options cannot be used. The message names the cause and the way out.

    Examples
    --------
    >>> import icplib, pandas as pd
    >>> try:
    ...     icplib.icp(pd.DataFrame({"crop": [1, 2], "farm": [1, 2]}), "corp", "farm")
    ... except icplib.DataError as error:
    ...     print(error)
    There is no column 'corp'. Did you mean 'crop'?
    """


def unknown(kind: str, name: Hashable, known: Iterable[Hashable]) -> DataError:
    """The error for a misspelt name, listing the near matches."""
    spelt = {str(option).lower(): repr(option) for option in known}
    near = difflib.get_close_matches(str(name).lower(), spelt)
    advice = f"Choose from {', '.join([*spelt.values()][:20])}{', ...' if len(spelt) > 20 else '.'}"
    if near:
        advice = f"Did you mean {' or '.join(spelt[match] for match in near)}?"
    return DataError(f"There is no {kind} {name!r}. {advice}")


def check_number(name: str, value: Any, allowed: Callable[[Any], bool], expected: str) -> None:
    """Refuse an option that is not a number in its range."""
    if not (isinstance(value, Real) and allowed(value)):
        raise DataError(f"`{name}` must be {expected}, not {value!r}.")


def check_positive(name: str, value: Any) -> None:
    """Refuse an option that is neither None nor a finite number above 0."""
    if value is not None:
        check_number(name, value, lambda v: 0 < v < math.inf, "a positive number")


def checks_spelling(*inner: Callable[..., object]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Make a misspelt keyword a `DataError`. The function hands its other options to `inner`."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        known = [name for f in (function, *inner) for name in inspect.signature(f).parameters]
        known = [name for name in known if name != "options"]

        @functools.wraps(function)
        def checked(*args: P.args, **options: P.kwargs) -> T:
            for name in sorted(options.keys() - known):
                raise unknown("option", name, known)
            return function(*args, **options)

        return checked

    return decorate
