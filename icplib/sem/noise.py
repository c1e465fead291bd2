"""Noise laws. Each can be drawn from, and knows its mean and variance."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from numpy.random import Generator

from icplib.arrays import FloatArray
from icplib.errors import DataError


def finite(value: Any, role: str) -> float:
    """`value` as a float, or an error that says what it was meant to be."""
    with suppress(TypeError):
        if math.isfinite(value):
            return float(value)
    raise DataError(f"{role} must be a finite number, not {value!r}.")


@dataclass(frozen=True)
class Normal:
    """A Gaussian law, or a constant if `sd` is 0.

    >>> from icplib.sem import Normal
    >>> Normal(1.0, sd=2.0).variance
    4.0
    """

    mean: float = 0.0
    sd: float = 1.0

    def __post_init__(self) -> None:
        finite(self.mean, "A mean, shift or constant")
        if finite(self.sd, "A standard deviation") < 0:
            raise DataError(f"A standard deviation cannot be negative, as {self.sd} is.")

    @property
    def variance(self) -> float:
        return self.sd**2

    def draw(self, n: int, rng: Generator) -> FloatArray:
        return rng.normal(self.mean, self.sd, n)


@dataclass(frozen=True)
class Law:
    """Any other law. Two are equal if they were made by the same `recipe`."""

    recipe: Any
    mean: float = field(compare=False)
    variance: float = field(compare=False)
    draw: Callable[[int, Generator], FloatArray] = field(compare=False, repr=False)


Noise = Normal | Law
ZERO, ONE = Normal(0.0, 0.0), Normal(1.0, 0.0)


def as_law(value: Any) -> Noise:
    """The law that the user means by a scipy.stats distribution, or by a number (a constant)."""
    if isinstance(value, Noise):
        return value
    if not (hasattr(value, "rvs") or hasattr(value, "icdf")):  # the older kind, and the newer
        return Normal(finite(value, "Anything but a scipy.stats distribution"), 0.0)
    if getattr(value, "numargs", 0):
        raise DataError(f"The {value.name} distribution needs its parameters, as in stats.t(5).")
    from scipy import stats  # slow to load, and most models need only Gaussian noise

    family, mean = getattr(value, "dist", value), float(value.mean())
    variance = float(value.var() if hasattr(value, "rvs") else value.variance())
    if isinstance(family, (type(stats.norm), getattr(stats, "Normal", ()))):  # SciPy 1.15 has both
        return Normal(mean, math.sqrt(variance))
    # Only scipy's own families are determined by their names and parameters.
    named = family is not value and type(family) is type(getattr(stats, str(family.name), None))
    recipe = (family.name, value.args, value.kwds) if named else value
    return Law(recipe, mean, variance, partial(_draw_scipy, value))


def affine(base: Noise, scale: Noise = ONE, shift: Noise = ZERO) -> Noise:
    """The law of scale * base + shift, with all three independent."""
    mean = scale.mean * base.mean + shift.mean
    variance = scale.mean**2 * base.variance + shift.variance
    if scale.variance:
        variance += scale.variance * (base.variance + base.mean**2)
    elif all(isinstance(law, Normal) for law in (base, scale, shift)):
        return Normal(mean, math.sqrt(variance))
    law = Law((base, scale, shift), mean, variance, partial(_draw_affine, base, scale, shift))
    return base if (scale, shift) == (ONE, ZERO) else law


def _draw_scipy(law: Any, n: int, rng: Generator) -> FloatArray:
    return law.rvs(size=n, random_state=rng) if hasattr(law, "rvs") else law.sample(n, rng=rng)


def _draw_affine(base: Noise, scale: Noise, shift: Noise, n: int, rng: Generator) -> FloatArray:
    return scale.draw(n, rng) * base.draw(n, rng) + shift.draw(n, rng)
