"""Generalised linear models."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from icplib.arrays import FloatArray, IntArray, Sets
from icplib.data.dataset import Dataset
from icplib.models.cache import Cache
from icplib.models.design import Stack, Totals, batches
from icplib.models.iterative import Iterative
from icplib.models.likelihood import CERTAIN, Likelihood
from icplib.models.newton import Objective
from icplib.models.overdispersion import count_dispersion, moment_alpha, trial_dispersion
from icplib.models.scores import Scores


class GLM(Iterative):
    """Fits the target's family to sets of variables, on all environments or on some.

    An unknown alpha is estimated at the Poisson fit, and again at the fit that this first value
    gives. Each of those `rounds` is a model of its own, and the `pilot` of the next.
    """

    def __init__(self, data: Dataset, rounds: int = 2) -> None:
        super().__init__(data)
        self.family, n = data.target.family, len(data.y)
        self.offset = np.zeros(n) if data.rows.offset is None else data.rows.offset
        self.likelihood = likelihood = Likelihood(self.family, self.family.alpha or 0.0)
        self.monotone = likelihood.convex and self.family.alpha is not None
        self.dispersion = 1.0 if self.family.kind.known_dispersion else None
        self.convex, self.exact, self._alphas = likelihood.convex, likelihood.exact, Cache()
        self.constants = likelihood.constant(data.y) + np.zeros(n)
        self.pilot = GLM(data, rounds - 1) if self.family.alpha is None and rounds else None
        quick = self.exact and self.family.link in ("logit", "log")
        self.effort = 2.5 if self.pilot else 1 if quick else 3.5

        self.null = np.zeros(1 + len(data.columns))  # a start with only an intercept
        mean = np.average(data.y, weights=self.trials)
        self.centre = eta = np.array([likelihood.predictor(mean)])
        exposure = logsumexp(self.offset) - np.log(n)
        self.null[:1] = eta - (exposure if self.family.link == "log" else self.offset.mean())
        self.grain = self.dispersion or 1e-3 * np.var(data.y) / likelihood.moments(eta)[2].item()
        self.resolution = 1e-8 * self.grain

    def deviances(self, sets: Sets, eta: FloatArray) -> FloatArray:
        deviances, _, _ = self.likelihood_of(sets).terms(eta + self.offset, self.data.y)
        return (deviances + self.constants) * self.trials

    def null_deviance(self, sets: Sets) -> FloatArray:
        return self.deviances(sets, self._intercept).sum(axis=1) + np.zeros(len(sets))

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
        if self.pilot is None:
            return self.likelihood
        return Likelihood(self.family, self._alphas.get(sets, self.pilot.moment_alphas)[:, None])

    def moment_alphas(self, sets: Sets) -> FloatArray:
        """The alpha that makes each pooled Pearson statistic equal its degrees of freedom."""
        y, alphas = self.data.y, np.zeros(len(sets))
        coef, (rank,) = self.coefficients(sets, "pooled"), self.fit(sets, "pooled").rank
        for i in batches(np.arange(len(sets)), len(y)):
            mean, _, _ = self.likelihood.moments(self.predict(coef[:, i]) + self.offset)
            alphas[i] = moment_alpha(y, mean, len(y) - rank[i])
        return alphas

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
        bare = GLM(self.data.with_columns(np.arange(0)), rounds=0)
        return bare.predict(bare.coefficients(~self.data.everything[None], "pooled"))

    def _objective(self, sets: Sets, stack: Stack, inwards: float = 0.0) -> Objective:
        """With y drawn `inwards` by a share of its way to 1/2."""
        likelihood, y = self.likelihood_of(sets), stack.take(self.data.y)
        y, offset = y + inwards * (0.5 - y), stack.take(self.offset)
        constant = np.vecdot(stack.take(self.constants), stack.weights)

        def objective(coef: FloatArray, i: IntArray) -> Totals:
            eta = stack.predict(coef)
            eta += offset
            deviance, score, information = stack.totals(*likelihood.of_sets(i).terms(eta, y))
            return deviance + constant, score, information

        return objective

    def _detour(self, sets: Sets, stack: Stack) -> Iterable[Objective]:
        # If the best mean lies on the edge of its range, steps jam. Drawing y inwards puts a
        # barrier there, which we lower by degrees.
        barrier = self.likelihood.edged and not self.convex
        shares = 10.0 ** -np.arange(1, 12) if barrier else [0.0]
        return (self._objective(sets, stack, share) for share in shares)

    def _pearson(self, sets: Sets, stack: Stack, coef: FloatArray) -> FloatArray:
        if stack.rows.shape == (1, len(self.data.y)):
            return super()._pearson(sets, stack, coef)
        eta = stack.predict(coef) + stack.take(self.offset)
        mean, _, variance = self.likelihood_of(sets).moments(eta)
        variance = np.maximum(variance, CERTAIN * self.likelihood.binomial)
        return np.vecdot((stack.take(self.data.y) - mean) ** 2 / variance, stack.weights)
