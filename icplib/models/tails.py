"""Tail probabilities and quantiles of the F distribution, and ways to combine p-values."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from icplib.arrays import FloatArray

SMALLEST = 1e-12  # a p-value below this means nothing more
SKEW = 0.6  # the most over all degrees of freedom and all tails is 0.53; a test checks it


def f_tail(gain: ArrayLike, rest: ArrayLike, df_gain: ArrayLike, df_rest: ArrayLike) -> FloatArray:
    """The p-value of F = (gain / df_gain) / (rest / df_rest); 1 with nothing to test.

    Written in sums of squares, it falls as gain or df_rest grows and rises with the other two.
    So it turns bounds on the four into a bound on the p-value.
    """
    gain, rest, df_gain, df_rest = np.broadcast_arrays(gain, rest, df_gain, df_rest)
    testable = (gain > 0) & (df_gain > 0) & (df_rest > 0)
    share = rest / np.where(testable, gain + rest, 1)
    return np.where(testable, special.betainc(df_rest / 2, df_gain / 2, share), 1.0)


def simes(pvalues: ArrayLike) -> FloatArray:
    """One p-value from several (the first axis), by Simes' rule."""
    ordered = np.sort(pvalues, axis=0).T
    count = ordered.shape[-1]
    return (ordered * (count / np.arange(1, count + 1))).min(axis=-1)


def bonferroni(
    gain: ArrayLike, rest: ArrayLike, df_gain: ArrayLike, df_rest: ArrayLike, floor: ArrayLike
) -> FloatArray:
    """The smallest of several F tests' p-values (comparisons, sets), times their number.

    Tails are costly, so each is first placed on the normal scale: it lies within SKEW / sqrt(df)
    of the signed root of the likelihood ratio. That shows which can be the smallest, and which
    sets are at or below `floor`. An infinite floor asks for a bound that is tight where it counts.
    """
    gain, rest, df_gain, df_rest = parts = np.broadcast_arrays(gain, rest, df_gain, df_rest)
    with np.errstate(all="ignore"):
        noise = (gain + rest) / (df_gain + df_rest)
        above, below = np.log(gain / df_gain / noise), np.log(rest / df_rest / noise)
        root = np.copysign(np.sqrt(np.abs(df_gain * above + df_rest * below)), above - below)
        low, high = root - SKEW / np.sqrt(df_rest), root + SKEW / np.sqrt(df_gain)
    worst = np.fmax.reduce(low, initial=-np.inf)  # NaN where there is nothing to test
    pvalues, tails = np.minimum(1, len(low) * special.ndtr(-worst)), np.ones(low.shape)
    needed = (high >= worst) & (pvalues > np.where(np.isinf(floor), 1e-4, floor))
    tails[needed] = f_tail(*(part[needed] for part in parts))
    return np.minimum(pvalues, len(low) * tails.min(axis=0))


def f_quantile(alpha: ArrayLike, df1: ArrayLike, df2: ArrayLike) -> FloatArray:
    """The value that F(df1, df2) exceeds with probability alpha. `df2` may be infinite."""
    df1, df2 = np.asarray(df1), np.minimum(df2, 1e12)
    share = special.betainccinv(df1 / 2, df2 / 2, alpha)
    with np.errstate(all="ignore"):
        return np.where(df2 > 0, share / (1 - share) * df2 / df1, np.inf)
