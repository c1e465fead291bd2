"""Generalised linear models."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy.special import logsumexp

from icplib.arrays import BoolArray, FloatArray, IntArray, Sets
from icplib.data.dataset import Dataset
from icplib.errors import DataError
from icplib.limits import WORKSPACE
from icplib.models.base import Part
from icplib.models.cache import Cache
from icplib.models.design import alike, batches
from icplib.models.iterative import COEFFICIENTS, DEVIANCE, RANK, Iterative
from icplib.models.likelihood import CERTAIN, Likelihood
from icplib.models.overdispersion import count_dispersion, moment_alpha, trial_dispersion
from icplib.models.scores import Scores
from icplib.models.stacks import TOGETHER, Stack, like_sizes
from icplib.models.work import price

FEW_COLUMNS = 10  # columns; with more, the idle ones cost more than arranging the rows anew


class GLM(Iterative):
    """Fits the target's family to sets of variables, on all environments or on some."""

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        self.family, n = data.target.family, len(data.y)
        self.trials = np.ones(n) if data.rows.trials is None else data.rows.trials
        self.offset = np.zeros(n) if data.rows.offset is None else data.rows.offset
        self.likelihood = likelihood = Likelihood(self.family, self.family.alpha or 0.0)
        self.monotone = likelihood.convex and self.family.alpha is not None
        self.dispersion = 1.0 if self.family.kind.known_dispersion else None
        self.convex, self._alphas = likelihood.convex, Cache()
        #: Whether every fit uses all the columns, so that the rows need to be arranged only once.
        self.narrow = len(data.columns) <= FEW_COLUMNS and n * len(data.columns) ** 2 < WORKSPACE
        self._stacks: dict[tuple, list[tuple[IntArray, Stack]]] = {}

        self.null = np.zeros(1 + len(data.columns))  # a start with only an intercept
        self.centre = eta = np.array(
            [likelihood.predictor(np.average(data.y, weights=self.trials))]
        )
        exposure = logsumexp(self.offset) - np.log(n)
        self.null[:1] = eta - (exposure if self.family.link == "log" else self.offset.mean())
        self.grain = self.dispersion or 1e-3 * np.var(data.y) / likelihood.moments(eta)[2].item()
        self.resolution = 1e-8 * self.grain

    def deviances(self, sets: Sets, eta: FloatArray) -> FloatArray:
        deviances, _, _ = self.likelihood_of(sets).terms(eta + self.offset, self.data.y)
        return (deviances + self.likelihood.constant(self.data.y)) * self.trials

    def null_deviance(self, sets: Sets) -> FloatArray:
        return self.deviances(sets, self._intercept).sum(axis=1) + np.zeros(len(sets))

    def cost(self, fits: int, passes: float) -> float:
        width = 1 + len(self.data.columns) / 2
        link = {"logit": 35, "log": 60 if self.family.name == "poisson" else 90}
        row = link.get(self.family.link, 280) + 2 * width + width**2 / 4
        # Without the exact Hessian there are more steps, and an estimate of alpha takes two fits.
        slower = 4 if self.family.alpha is None else 1 if self.likelihood.exact else 2.5
        return price(steps=25 * fits, values=passes * len(self.data.y) * row) * slower

    def call_cost(self, fits: int) -> float:
        arranging = 10 * min(fits, 3) * self.data.x.size
        return price(1700, arranging) * (1 if self.likelihood.exact else 2)

    def dispersed(self, scores: Scores) -> tuple[Scores, FloatArray, FloatArray]:
        # The ridge is measured on the canonical link's scale, so that it suits every link.
        _, slope, variance = self.likelihood.moments(self.centre)
        ridge = (slope / variance) ** 2 / self.data.rows.repeat(self.data.sizes)
        mean, binomial = self.data.y - scores.errors, self.likelihood.binomial
        variance = np.maximum(mean * (1 - mean) if binomial else mean, CERTAIN)
        if binomial and self.data.rows.trials is None:
            return scores, 1 / variance - 6, ridge
        if self.family.alpha is None:  # the dispersion below takes alpha's place
            scores = replace(scores, roots=mean**0.5, residuals=scores.errors / variance**0.5)
        squares = scores.errors**2 * self.trials / variance / np.maximum(1 - scores.leverage, 0.1)
        if binomial:
            dispersion, kurtosis = trial_dispersion(squares, variance, self.trials)
        else:
            dispersion, kurtosis = count_dispersion(squares, variance)
            dispersion /= 1 + (self.family.alpha or 0) * mean
        sd = np.sqrt(dispersion)
        scores = replace(scores, roots=scores.roots / sd, residuals=scores.residuals / sd)
        return scores, kurtosis, ridge

    def likelihood_of(self, sets: Sets) -> Likelihood:
        """The likelihood for these sets, which differs between them only if alpha is estimated."""
        if self.family.alpha is not None:
            return self.likelihood
        return Likelihood(self.family, self._alphas.get(sets, self._estimate_alphas)[:, None])

    def _misses(self, sets: Sets, eta: FloatArray) -> FloatArray:
        return self.data.y - self.likelihood.moments(eta + self.offset)[0]

    def _errors(self, sets: Sets, eta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        y, likelihood = self.data.y, self.likelihood_of(sets)
        mean, slope, variance = likelihood.moments(eta + self.offset)
        errors, precision = y - mean, self.trials / variance
        # A separated row, whose mean has run to the edge of the range, has no weight.
        inner = (y > likelihood.lowest) & (y < likelihood.highest)
        np.sqrt(precision, out=precision)[(errors <= 1e-7) & (errors >= -1e-7) & ~inner] = 0
        return slope * precision, np.multiply(errors, precision, out=precision), errors

    @cached_property
    def _intercept(self) -> FloatArray:
        """The linear predictor of the fit with no columns at all."""
        nothing, start = np.zeros((1, len(self.data.columns)), bool), self.null[None, None]
        fit = self._fit(nothing, start, self.likelihood)
        return self.predict(fit[..., COEFFICIENTS:])

    def _estimate_alphas(self, sets: Sets) -> FloatArray:
        """The alpha that makes the pooled Pearson statistic equal its degrees of freedom.

        It is found at the Poisson fit, and again at the fit that this first value gives.
        """
        y, takes, alpha = self.data.y, self.data.columns_of(sets), np.zeros(len(sets))
        for some in batches(np.arange(len(sets)), len(y)):
            coef = np.tile(self.null, (1, len(some), 1))
            for _ in range(2):
                fits = self._fit(takes[some], coef, Likelihood(self.family, alpha[some, None]))
                coef = fits[..., COEFFICIENTS:]
                mean, _, _ = self.likelihood.moments(self.predict(coef) + self.offset)
                alpha[some] = moment_alpha(y, mean, len(y) - fits[0, :, RANK])
        return alpha

    def _solve(self, sets: Sets, start: FloatArray, part: Part, chosen: tuple) -> FloatArray:
        return self._fit(self.data.columns_of(sets), start, self.likelihood_of(sets), part, chosen)

    def _fit(
        self,
        takes: BoolArray,
        start: FloatArray,
        likelihood: Likelihood,
        part: Part = "pooled",
        chosen: tuple = (0,),
    ) -> FloatArray:
        """The same for any columns `takes` (sets, columns), and any likelihood."""
        fits = np.zeros((*start.shape[:2], COEFFICIENTS + len(self.null)))
        takes = np.insert(takes, 0, True, axis=1)
        for group in [np.arange(len(takes))] if self.narrow else alike(takes):
            used = np.flatnonzero(takes[group].any(axis=0) | self.narrow)
            kept = np.r_[:COEFFICIENTS, COEFFICIENTS + used]
            for parts, stack in self._stacks_of(part, chosen, used, len(group)):
                for i in batches(group, stack.y.size + len(parts) * len(used) ** 2, TOGETHER):
                    own, coef = likelihood.of_sets(i), start[np.ix_(parts, i, used)]
                    found = stack.fit(own, takes[i][:, used], coef, self.null[0], self.grain)
                    fits[np.ix_(parts, i, kept)] = found
        if np.isnan(fits[..., DEVIANCE]).any():
            failed = takes[np.isnan(fits[..., DEVIANCE]).any(axis=0)][0, 1:]
            raise DataError(
                f"The {self.data.describe()} could not be fitted on "
                f"{[self.data.columns[j] for j in np.flatnonzero(failed)]}: its mean runs out of "
                "the family's range. Use the logit link for a binomial target, and the log link "
                "otherwise."
            )
        return fits

    def _stacks_of(
        self, part: Part, chosen: tuple, used: IntArray, count: int
    ) -> Iterable[tuple[IntArray, Stack]]:
        if (part, chosen) in self._stacks:
            return self._stacks[part, chosen]
        groups = [self._rows_of(part, e) for e in chosen]
        table = np.vstack([self.data.y, self.trials, self.offset, self.design(used[1:] - 1)])
        count = len(used) if self.narrow else count  # they will serve many more
        make = partial(Stack, table, count=count, pearson=part != "pooled")
        stacks = ((i, make([groups[j] for j in i])) for i in like_sizes(groups))
        cells = (1 + len(self._stacks)) * sum(map(len, groups)) * len(used) ** 2
        if self.narrow and cells < 4 * WORKSPACE:
            return self._stacks.setdefault((part, chosen), list(stacks))
        return stacks
