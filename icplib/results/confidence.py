"""The confidence set for the causal coefficients: a union over all accepted sets."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from itertools import compress
from numbers import Real
from typing import TYPE_CHECKING, get_args

import numpy as np
import pandas as pd

from icplib.arrays import BoolArray, FloatArray, Sets
from icplib.data.splines import with_basis
from icplib.errors import DataError, unknown
from icplib.models.regions import Shape
from icplib.models.work import price

if TYPE_CHECKING:
    from icplib.results.result import Result


def union_of_intervals(result: Result, shape: Shape, limit: float | None = None) -> pd.DataFrame:
    """The lowest and highest limit that any accepted set gives each column, in the user's units."""
    if shape not in get_args(Shape):
        raise unknown("shape", shape, get_args(Shape))
    test, data = result.test, result.data

    def reach(sets: Sets) -> FloatArray:
        lower, upper = test.intervals(sets, result.alpha, shape)
        return np.vstack([-lower, upper])

    if shape not in result._intervals:
        furthest = np.full(2 * len(data.columns) * (len(data.target.compared) or 1), np.nan)
        if result.verdict != "rejected":
            largest = test.widest() & (result.search.max_size == len(data.variables))
            furthest[:] = result.search.maxima(reach, test.region_cost, limit, largest)
        down, up = np.split(furthest, 2)
        result._intervals[shape] = in_user_units(result, -down, up)
    return result._intervals[shape]


def in_user_units(result: Result, lower: np.ndarray, upper: np.ndarray) -> pd.DataFrame:
    """Standardised limits for every column, as a table for the candidates' columns."""
    data = result.data
    limits = np.column_stack([lower, upper]).reshape(-1, len(data.target.compared) or 1, 2)
    limits = limits * (result.test.model.unit / data.scale)[:, None, None] + 0.0  # not -0.0
    return pd.DataFrame(
        limits[data.reported].reshape(-1, 2), data.effects.index, ["lower", "upper"]
    )


def covers(
    result: Result, coefficients: Mapping[Hashable, float] | pd.Series | Sequence[float]
) -> bool:
    """Whether the point lies in the ellipsoid of an accepted set that holds its variables."""
    test, data = result.test, result.data
    if data.target.compared:
        raise DataError("`covers` is not offered for a multinomial target. Use `confint`.")
    whole = with_basis(result.source, result.options.basis) if result.screened_out else data
    given = _by_name(coefficients, whole.columns, whole.reported)
    if any(given[name] for name in given.keys() - {*data.columns, "intercept"}):
        return False  # no searched set holds a variable that was screened out
    slopes = np.array([given.get(name, 0.0) for name in data.columns])
    intercept = None if "intercept" in data.columns else given.get("intercept")
    if intercept is not None and not data.target.family.glm:
        raise DataError(f"A {data.describe()} has no intercept. Leave it out.")

    # The same point on the standardised columns, and the directions left free.
    point = np.append(
        (intercept or 0) + data.center @ slopes - test.model.origin, slopes * data.scale
    )
    moves = np.eye(len(point))
    moves[0, 1:] = data.center / data.scale * (intercept is not None)
    left_out = np.array([name not in given for name in data.columns], bool)
    loose = np.append(intercept is None, left_out & ~data.reported)
    needed = data.by_variable(slopes != 0) > 0

    def inside(sets: Sets) -> BoolArray:
        return test.covers(sets, point / test.model.unit, moves[:, loose], result.alpha)

    cost = test.region_cost + price(steps=200)
    return result.verdict != "rejected" and result.search.any_accepted(inside, cost, needed)


def _by_name(
    coefficients: Mapping[Hashable, float] | pd.Series | Sequence[float],
    columns: tuple[Hashable, ...],
    candidate: np.ndarray,
) -> dict[Hashable, float]:
    if isinstance(coefficients, Mapping | pd.Series):
        given = dict(coefficients)
    elif np.shape(coefficients) == (candidate.sum(),):
        given = dict(zip(compress(columns, candidate), coefficients, strict=True))
    else:
        raise DataError(
            f"Give {candidate.sum()} coefficients, one for each row of `confint`, or a dict."
        )
    for name, value in given.items():
        if name not in (*columns, "intercept"):
            raise unknown("coefficient", name, (*columns, "intercept"))
        if not (isinstance(value, Real) and np.isfinite(float(value))):
            raise DataError(f"The coefficient of {name!r} must be a finite number, not {value!r}.")
    return given
