"""The default test's first look: cautious comparisons that need only the cross-products."""

import numpy as np

from icplib.arrays import FloatArray, Sets
from icplib.models.linear import LinearModel
from icplib.models.schur import regress
from icplib.models.tails import f_tail

FEWEST_DF = 10  # an environment with no more rows says too little of its own noise
PRIOR_DF = 2  # of common noise, in each environment's: its own fit may leave it none
#: Further degrees of freedom: for all the levels, and for each environment's slopes. A variance
#: that grows as the square of a Gaussian predictor adds 2; the rest is room for steeper ones.
SPARE_DF = (3, 5)


class Pretest:
    """F tests for giving each environment its own level, and all its own coefficients.

    Both are widened for uneven noise. Between environments: the noise variance is the root mean
    square of theirs, in which the noisiest count most. Within them: a variance that follows the
    predictors inflates a few directions, which get spare degrees of freedom, and heavy-tailed
    predictors let it inflate all, by up to a third of their kurtosis.
    """

    def __init__(self, model: LinearModel) -> None:
        self.model, large = model, model.data.sizes > FEWEST_DF
        self.sizes = sizes = model.data.sizes[large]
        self.pooled, own = model.together(large)[1], model.own[large]
        self.apart = np.vstack([own.sum(axis=0, keepdims=True), own])
        # The pooled fit follows a large environment, so the others' noise makes the gain.
        self.shares = (1 - sizes / sizes.sum()) / max(len(sizes) - 1, 1)
        each = np.reshape([model.kurtosis(e) for e in large.nonzero()[0].tolist()], own.shape[:2])
        kurtosis = np.sqrt(self.shares @ each[:, :-1] ** 2)
        # A rare category or a piece of a curve has an unsteady slope, but hardly moves a level.
        self.tails = np.array([kurtosis * model.data.is_numeric, kurtosis]) / 3

    def bounds(self, required: Sets, allowed: Sets) -> FloatArray:
        """The smaller p-value for single sets, and an upper bound on it for larger blocks.

        RSS only falls as a set grows. So the gain is least with the pooled fit at `allowed` and
        the others at `required`, which also has the most noise.
        """
        data, sizes, count = self.model.data, self.sizes[:, None], len(self.sizes)
        if count < 2:
            return np.ones(len(required))
        fewest, most = data.columns_of(required), data.columns_of(allowed)
        room = np.append(sizes.sum() - count, sizes - 1)
        (pooled,) = regress(self.pooled, most, widths=data.widths).rss
        rss, rank, *_ = regress(self.apart, fewest, room, data.widths)
        rank = np.minimum(rank + (most & ~fewest).sum(axis=1), room[:, None])
        df = room[:, None] - rank

        variances = (rss[1:] + PRIOR_DF * rss[0] / np.maximum(df[0], 1)) / (df[1:] + PRIOR_DF)
        noise = np.sqrt(self.shares @ variances**2)
        noise = noise * (self.tails[..., None] * most.T).max(axis=1, initial=1)
        df_noise = 1 / (self.shares**2 @ (1 / (df[1:] + PRIOR_DF)))
        gains = self.model.gain(pooled, np.array([rss[0], rss[1:].sum(axis=0)]))
        slopes = rank[1:].sum(axis=0) - rank[1:].max(axis=0) + SPARE_DF[1] * (count - 1)
        df_gains = count - 1 + np.array([np.full(len(slopes), SPARE_DF[0]), slopes])
        return f_tail(gains, noise * df_noise, df_gains, df_noise).min(axis=0)
