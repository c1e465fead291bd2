"""What one row contributes to a generalised linear model, given its linear predictor eta."""

from __future__ import annotations

import numpy as np
from scipy import special

from icplib.arrays import FloatArray, IntArray
from icplib.data.families import COUNTS, Family

TINY = 1e-100  # stands in for a mean or a variance that has rounded to zero
CERTAIN = 1e-16  # the least variance of an event: a chance cannot be nearer to 1
FAR = 200  # exp(FAR) can still be cubed

#: Each row's deviance, score and curvature, for one trial.
Terms = tuple[FloatArray, FloatArray, FloatArray]


class Likelihood:
    """A family and its link. The usual ones are written out; statsmodels serves for the rest.

    `alpha` is as in `Family`, and may be a column with an entry for each set.
    """

    def __init__(self, family: Family, alpha: FloatArray | float = 0.0) -> None:
        self.name, self.link, self.source = family.name, family.link, family.source
        self.binomial = self.name == "binomial"
        self.lowest = -np.inf if self.name == "gaussian" else 0.0
        self.highest = 1.0 if self.binomial else np.inf
        #: Whether the deviance is finite and convex in the coefficients, so any start will do.
        self.convex = (
            self.link in ("logit", "probit", "cloglog", "loglog")
            if self.binomial
            else self.link == "log" and self.name in (*COUNTS, "gamma")
        )
        #: Whether the curvature is the deviance's own, and not only its expectation.
        self.exact = self.convex and self.link != "loglog"
        #: Whether the best mean can lie on the edge of its range.
        self.edged = self.binomial or self.name in COUNTS
        # Where the variance is a mu + b mu^2, these are a and b.
        self.a, self.b = {"binomial": (1.0, -1.0), "gamma": (0.0, 1.0)}.get(self.name, (1.0, alpha))
        # Where it is a power of mu, this is that power.
        powers = {"gamma": 2, "inverse_gaussian": 3}
        self.power = powers.get(self.name, getattr(self.source, "var_power", 0))

    def of_sets(self, chosen: IntArray) -> Likelihood:
        """The same for some of its sets."""
        if not isinstance(self.b, np.ndarray):
            return self
        return Likelihood(Family(self.name, self.link), self.b[chosen])

    def predictor(self, mean: float) -> float:
        """The link itself: the eta that gives this mean."""
        if self.source is not None:
            return self.source.link(mean)
        return special.logit(mean) if self.binomial else np.log(mean)

    def moments(self, eta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The mean mu, its slope d mu / d eta, and the variance function V(mu)."""
        if self.link == "logit" and self.binomial:
            mean = np.exp(total := eta.clip(-FAR, FAR))
            mean /= np.add(mean, 1, out=total)
            return mean, (variance := np.divide(mean, total, out=total)), variance
        with np.errstate(all="ignore"):
            if self.link == "log":
                mean = slope = np.exp(eta.clip(-FAR, FAR))
            else:
                mean, slope = self.source.link.inverse(eta), self.source.link.inverse_deriv(eta)
        if self.edged or self.name == "gamma":
            variance = mean * (self.a + self.b * mean)
        else:
            variance = mean**3 if self.source is None else self.source.variance(mean.ravel())
        return mean, slope, np.maximum(variance, TINY**3).reshape(mean.shape)

    def terms(self, eta: FloatArray, y: FloatArray) -> Terms:
        """All that Newton's method needs. A binomial deviance may lack a constant."""
        if self.link == "logit" and self.binomial:
            return _logit(eta, y)
        if self.exact:
            return self._log_link(eta, y) if self.link == "log" else self._other_tails(eta, y)
        with np.errstate(all="ignore"):  # a trial step may overflow; it is then shortened
            return self._any_link(eta, y)

    def _other_tails(self, eta: FloatArray, y: FloatArray) -> Terms:
        """Probit and complementary log-log. Logarithms keep the unlikely outcome exact."""
        if self.link == "probit":
            rare = special.log_ndtr(-np.abs(eta))
            usual = np.log1p(-np.exp(rare))
            event, none = np.where(eta > 0, usual, rare), np.where(eta > 0, rare, usual)
            density, bend = -(eta**2 + np.log(2 * np.pi)) / 2, -eta
            fall = np.exp(np.minimum(density - none, FAR))
        else:
            fall = np.exp(eta := eta.clip(-FAR, 30))
            event, none, density, bend = np.log(-np.expm1(-fall)), -fall, eta - fall, 1 - fall
        rise = np.exp(np.minimum(density - event, FAR))  # of log(mu) with eta; `fall` of log(1-mu)
        curvature = y * rise * (rise - bend) + (1 - y) * fall * (fall + bend)
        return -2 * (y * event + (1 - y) * none), y * rise - (1 - y) * fall, np.abs(curvature)

    def _log_link(self, eta: FloatArray, y: FloatArray) -> Terms:
        """Poisson if b = 0, Gamma if a = 0, and otherwise negative binomial."""
        eta = eta.clip(-FAR, FAR)
        mean, log_ratio = np.exp(eta), np.log(y + (y == 0)) - eta
        if not np.any(self.b):
            return 2 * (y * log_ratio - (score := y - mean)), score, mean
        b = np.maximum(self.b, 1e-20).astype(eta.dtype)
        share = 1 / (self.a + b * mean)
        score, curvature = (y - mean) * share, mean * share**2 * (self.a + b * y)
        if not self.a:
            return 2 * (score - log_ratio), score, curvature
        rest = (y + 1 / b) * np.log1p(np.maximum(b * score, 1e-16 - 1))
        return 2 * (y * log_ratio - rest), score, curvature

    def _any_link(self, eta: FloatArray, y: FloatArray) -> Terms:
        mean, slope, variance = self.moments(eta)
        if self.source is None:  # the inverse Gaussian
            deviance = (y / mean - 1) ** 2 / y
        else:
            flat = np.broadcast_to(y, mean.shape).ravel(), mean.ravel()
            deviance = self.source.resid_dev(*flat).reshape(mean.shape) ** 2
        deviance[(mean < self.lowest) | (mean > self.highest)] = np.inf
        score = (y - mean) * slope / variance
        expected = slope * slope / variance
        if (bend := {"log": 1, "logc": 1, "identity": 0}.get(self.link)) is None:  # mu'' / mu'
            return deviance, score, expected  # Fisher scoring
        # That would crawl where the mean nears an edge or the noise is skewed, so take the
        # observed curvature. Where it is negative, a little of the expected keeps steps short.
        rise = (self.a + 2 * self.b * mean) / variance if self.edged else self.power / mean
        observed = expected + score * (slope * rise - bend)
        return deviance, score, np.maximum(observed, expected * (not self.edged) / 100)

    def constant(self, y: FloatArray) -> FloatArray | float:
        """What `terms` leaves out of each row's deviance. It is 0 if y is 0 or 1."""
        if self.binomial and self.link in ("logit", "probit", "cloglog"):
            return -2 * (special.entr(y) + special.entr(1 - y))
        return 0.0


def _logit(eta: FloatArray, y: FloatArray) -> Terms:
    """Most of the time for a binary target goes here, so each array is used again."""
    eta = np.minimum(eta, 3 * FAR)
    mean = np.exp(eta)
    total = mean + 1
    deviance = np.log(total)
    deviance -= np.multiply(eta, y, out=eta)
    deviance *= 2
    mean /= total
    return deviance, np.subtract(y, mean, out=eta), np.divide(mean, total, out=total)
