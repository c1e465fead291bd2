"""The sandwich: a covariance that does not trust the model's variance."""

from collections.abc import Sequence

import numpy as np

from icplib.arrays import FloatArray
from icplib.data.rows import Rows, Units
from icplib.models.design import ALL, Design

EXACT_FIT = 1e-6  # a row whose leverage is this close to 1 says nothing of its noise
ALONE = 1e-8  # a ridge that lets a unit be left out even if it has a column to itself


def inflate(residuals: FloatArray, leverage: FloatArray, noise: FloatArray | float) -> FloatArray:
    """Residuals as if each row had been left out of the fit (HC3); `noise` if it cannot be."""
    room = 1 - leverage
    return np.where(room > EXACT_FIT, residuals / np.maximum(room, EXACT_FIT), np.sqrt(noise))


def sandwich(
    design: Design, residuals: FloatArray, rows: Rows, groups: Sequence[slice] = ALL
) -> FloatArray:
    """The covariance of design @ residuals in each group of `rows`: (groups, sets, k, k).

    Each independent row adds the square of its score; each cluster or block, that of their sum.
    """
    if not rows.dependent:
        return design.grams(residuals**2, groups)
    scores = design.x * residuals[:, None]
    sums = ([Units(u.label[own]).sums(scores[..., own]) for u in rows.units] for own in groups)
    return np.array([sum(part @ part.mT for part in parts) for parts in sums])


def left_out(basis: FloatArray, residuals: FloatArray, units: Units) -> tuple[FloatArray, ...]:
    """Residuals as if each unit had been left out of the fit on an orthonormal `basis`.

    Also returns the information that is left without each unit.
    """
    hats = np.array([(own := basis.take(rows, axis=-1)) @ own.mT for rows in units.members])
    rest = (1 + ALONE) * np.eye(basis.shape[1]) - hats.swapaxes(0, 1)
    moves = np.linalg.solve(rest, units.sums(basis * residuals[:, None]).mT[..., None])[..., 0]
    return residuals + np.einsum("ski,sik->si", basis, moves[:, units.label]), rest


def jackknife(basis: FloatArray, residuals: FloatArray, rows: Rows) -> FloatArray:
    """The sandwich of dependent rows (CR3), on an orthonormal `basis` (sets, k, rows)."""
    covariance = np.zeros((len(basis), basis.shape[1], basis.shape[1]))
    for units in rows.units:
        apart, rest = left_out(basis, residuals, units)
        sums, inverse = units.sums(basis * apart[:, None]), ALONE * np.linalg.inv(rest)
        alone = (inverse @ inverse).sum(axis=1)  # projects on what one unit alone decides
        covariance += sums @ sums.mT + alone * np.vecdot(residuals, residuals)[:, None, None]
    return covariance


def at_least(covariance: FloatArray, least: float | None) -> FloatArray:
    """Raise every direction's variance to `least`: a few rows that happen to agree prove little."""
    if not least:
        return covariance
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.maximum(values, least)[..., None, :] @ vectors.mT
