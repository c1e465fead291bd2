"""Newton's method for many fits at once."""

from collections.abc import Callable

import numpy as np

from icplib.arrays import BoolArray, FloatArray, IntArray
from icplib.models.design import Totals
from icplib.models.factors import with_ones

#: Given the coefficients (fits, sets, k) of some sets, and their positions: each deviance, its
#: score and its information. These two are its gradient times -1/2, and half its Hessian.
Objective = Callable[[FloatArray, IntArray], Totals]

RUNAWAY = 1e4  # a coefficient so large, on a standardised column, shows separation
LEAP = 100  # times the coefficients; a longer step, along a flat direction, loses their digits
LAST = 1e-4  # a step so short leaves an error of about its square


def newton(
    local: Objective,
    coef: FloatArray,
    free: BoolArray,
    grain: float,
    last: float,
    rounds: int = 150,
) -> tuple[FloatArray, BoolArray]:
    """Move the `free` ones of `coef` (fits, sets, k) in place, to each fit's least deviance.

    Returns those deviances, and which fits fell short. A fit ends when its decrement, the gain
    that a full step promises, is a negligible share of `grain`, a row's deviance. Under
    separation the coefficients grow without end, but the deviance still reaches its infimum.
    A step shorter than `last` is taken on trust, which needs the exact Hessian.
    A separated fit, the slowest kind, needs about 40 `rounds`.
    """
    step, length = np.zeros_like(coef), np.ones(coef.shape[:2])  # length 0: the fit has ended
    deviance, decrement = length * np.inf, length * np.inf
    for _ in range(rounds):
        if not len(sets := np.flatnonzero(length.any(axis=0))):
            break
        at = slice(None), sets if len(sets) < coef.shape[1] else slice(None)
        trial, before = coef[at] + length[at][..., None] * step[at], decrement[at]
        found, gradient, hessian = local(trial, sets)
        # Near the optimum rounding hides a rise in the deviance, but the slope still shows it.
        moved = (found < deviance[at] * (1 + 1e-9) + 1e-8 * grain) & (length[at] > 0)
        moved &= np.vecdot(gradient, step[at]) >= -0.7 * before
        gradient[~moved[..., None] | ~free[at]] = hessian[~moved] = 0
        ahead = np.linalg.solve(with_ones(hessian, free[at]), gradient[..., None])[..., 0]
        promised = np.abs(np.vecdot(ahead, gradient))
        size, stride = np.abs(trial).max(axis=-1), np.abs(ahead).max(axis=-1)
        # Once separation has used up the Hessian's digits, the steps only crawl.
        crawling = (size > RUNAWAY) & (promised > before / 2)
        enough = np.where(crawling, 1e-6, 1e-12) * grain + 1e-15 * np.abs(found)
        final = (stride < last) & (promised < last * grain)
        fresh = (~final & (promised > enough)) / np.fmax(1, stride / (LEAP * (1 + size)))
        halved = length[at] / 2 * (length[at] > 1e-20) * (before < np.inf)
        coef[at] = np.where(moved[..., None], trial + final[..., None] * ahead, coef[at])
        step[at] = np.where(moved[..., None], ahead, step[at])
        deviance[at] = np.where(moved, found - final * promised, deviance[at])
        decrement[at] = np.where(moved, promised * ~final, before)
        length[at] = np.where(moved, fresh, halved)
    return deviance, ~(decrement < 1e-6 * grain + 1e-10 * np.abs(deviance))
