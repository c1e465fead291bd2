"""Whether neighbouring rows are correlated, and blocks of time long enough to hold that."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from icplib.arrays import FloatArray, IntArray
from icplib.data.dataset import Dataset
from icplib.data.rows import Rows
from icplib.limits import WIDEST
from icplib.models.base import Model
from icplib.models.factors import ROUNDING

WINDOWS = np.array([2, 8, 32])  # rows; the short sees a series, the long faint but large clusters
CLEAR = 1e-4  # for each window, so that the order of independent rows almost never matters
ORDERED = 1e-3  # for the predictors together; SOME must be met as well
SOME = 0.25  # for the two short windows: ten clusters of counts seldom show more
LEFT = 0.01  # for what a trend leaves of a clear correlation; lenient, since series have trends too
HARMLESS = 1.15  # times the variance under independence; this takes a level of 5% to under 7%
#: A correlation of next rows that reaches no further, as when a dish is listed beside its larger
#: size. Up to this, blocks would lose most causes, which is worse than rejecting too often.
MILD = 0.25
LOST = 0.12  # of a sum's variance may lie between blocks: the jackknife's caution makes up for it
FEWEST = 6  # blocks; with fewer, not even two environments could be compared
FAINT_ROWS = 36  # in a block, at least, if the correlation is too faint to show how far it reaches
RESTARTS = 3  # of a sort, in an environment; more would be the units of a panel, each growing
CLIP = 3  # standard deviations, so that two neighbouring outliers prove nothing


def with_blocks(model: Model) -> Rows | None:
    """The rows in blocks of `time`, or of the table's order if that shows dependence."""
    data, rows = model.data, model.data.rows
    unfit = len(data.columns) > min(len(rows), WIDEST)  # no set could hold them all
    if rows.time is None and (rows.dependent or data.independent or unfit):
        return None
    if data.target.family.glm:  # least squares shows the dependence too, and copies no column
        fit = model.linear.coefficients(data.everything[None], "pooled")
        residuals = model.linear.y - model.linear.predict(fit)[0]
    else:
        (residuals,) = model.scores(data.everything).errors
    if rows.time is None:
        alike = _shows_order(data, residuals, rows.environment)
        if not (alike and _shows_order(data, residuals, ties := _ties(data))):
            return None
        residuals = _levelled(residuals, ties)
    _, time = np.unique(rows.position if rows.time is None else rows.time, return_inverse=True)
    span = time.max() + 1
    # Each environment's series, one after another. Those of several may be interleaved.
    cells, cell = np.unique(rows.environment * span + time, return_inverse=True)
    series = np.bincount(cell, _scaled(residuals, rows.environment)).astype(float)
    length = max(_block_length(series) * np.median(np.diff(cells)), np.sqrt(span) / 2)
    if rows.time is None and _correlation(residuals)[0] > CLEAR:
        length = max(length, FAINT_ROWS)
    count = min(span, max(FEWEST, int(span / length)))
    return replace(rows, block=time * count // span)


def _scaled(values: FloatArray, group: IntArray) -> FloatArray:
    """Standardised within each group, and clipped."""
    sizes = np.bincount(group)
    values = values - (np.bincount(group, values) / sizes)[group]
    spread = np.sqrt(np.bincount(group, values**2) / sizes + ROUNDING)
    return (values / spread[group]).clip(-CLIP, CLIP)


def _levelled(values: FloatArray, group: IntArray) -> FloatArray:
    """Scaled, and less the groups' common trend, which a sort by an unseen column would leave."""
    values, place = _scaled(values, group), _scaled(np.arange(len(values), dtype=float), group)
    return values - place * (place @ values) / (place @ place + ROUNDING)


def _shows_order(data: Dataset, residuals: FloatArray, group: IntArray) -> bool:
    """Clear correlation in the residuals; or some, where a predictor shows that order matters."""
    pvalues = _correlation(_scaled(residuals, group))
    clear = min(pvalues) < CLEAR and min(_correlation(_levelled(residuals, group))) < LEFT
    ordered = (min(_correlation(_levelled(x, group))) < ORDERED / len(data.x.T) for x in data.x.T)
    return clear or (min(pvalues[:2]) < SOME and any(ordered))


def _correlation(values: FloatArray) -> FloatArray:
    """For each window, the p-value for "sums of scaled neighbours vary as independent ones do"."""
    sums, total, ratios = values.cumsum(), values @ values, np.ones(len(WINDOWS))
    for i, width in enumerate(width for width in WINDOWS if 6 * width <= total):
        moving = sums[width:] - sums[:-width]
        ratios[i] = moving @ moving / len(moving) / (width * total / len(values))
    df = 3 * WINDOWS * total / ((WINDOWS - 1) * (2 * WINDOWS - 1))  # χ² / df then varies alike
    pvalues, gains = np.where(ratios > HARMLESS, chdtrc(df, df * ratios), 1), ratios - 1
    # A clear correlation of next rows alone makes long sums gain twice as much as pairs do.
    mild = pvalues[0] < ORDERED and gains[0] <= MILD and gains.max() <= 2.5 * gains[0]
    return np.maximum(pvalues, mild)


def _ties(data: Dataset) -> IntArray:
    """Number the runs of rows that agree on all that the table is sorted by.

    Sorting makes neighbours alike, but leaves tied rows as they were. Amounts are often listed
    with the zeros apart. A predictor that advances in equal steps is a clock, and no sort key.
    """
    columns = [data.y, np.sign(data.y), data.rows.trials, data.rows.offset, data.rows.event]
    if data.target.compared:  # a table may be grouped by categories in any order
        columns[0] = pd.factorize(data.y * len(data.sizes) + data.rows.environment)[0]
    steps = [np.diff(column) for column in [*columns, *data.x.T] if column is not None]
    steps[1:] = [s for s in steps[1:] if np.mean(abs(s - np.median(s)) < abs(s) / 5) < 0.5]
    tied = np.diff(data.rows.environment) == 0
    while keys := [s for s in steps if _one_way(s[tied], RESTARTS * len(data.sizes))]:
        tied &= ~np.any(keys, axis=0)
    return np.append(0, np.cumsum(~tied))


def _one_way(steps: FloatArray, restarts: int) -> bool:
    """Whether a column only rises or only falls, but for a few steps that start a new run."""
    fewer, more = sorted([int(np.sum(steps > 0)), int(np.sum(steps < 0))])
    return fewer <= restarts and 10 * fewer < more


def _block_length(series: FloatArray) -> float:
    """Blocks of length L part a share h / L of the pairs h apart. Find the L that loses LOST."""
    covariances = np.fft.irfft(np.abs(np.fft.rfft(series, 2 * len(series))) ** 2)
    positive = covariances[: np.argmax(covariances[:-1] + covariances[1:] <= 0) + 1].clip(ROUNDING)
    return 2 * np.arange(len(positive)) @ positive / (2 * positive.sum() - positive[0]) / LOST
