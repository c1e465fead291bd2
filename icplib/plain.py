"""Invariant causal prediction written plainly, one set at a time. Start reading here.

Test each set of predictors, keep those that are not rejected, and report what they share. The
rest of icplib does the same faster, and checks its input. Here the predictors must be numeric,
complete and not collinear, and each environment must have ample rows.

Examples
--------
>>> import numpy as np, pandas as pd
>>> from icplib import plain
>>> rng, valley = np.random.default_rng(0), np.repeat([0, 1], 200)
>>> rain = rng.normal(2 * valley)
>>> crop = rng.normal(2 * rain)
>>> table = pd.DataFrame({"rain": rain, "price": rng.normal(4 * valley - crop)})
>>> causes, accepted = plain.icp(table, crop, valley, test=plain.residual_test)
>>> causes
{'rain'}
>>> plain.confint(table, crop, accepted).round(1)
       lower  upper
rain     2.0    2.1
price    0.0    0.0
"""

from collections.abc import Callable, Iterable
from itertools import combinations

import numpy as np
import pandas as pd
from numpy import ndarray
from numpy.typing import ArrayLike
from scipy import stats
from statsmodels.genmod.families import Binomial, Family, Gamma, Gaussian, Poisson, links
from statsmodels.genmod.generalized_linear_model import GLM, GLMResults

#: From a set's design matrix (with its column of ones), the target and the labels: a p-value.
Test = Callable[[ndarray, ndarray, ndarray], float]

GAUSSIAN, BINOMIAL, POISSON, GAMMA = Gaussian(), Binomial(), Poisson(), Gamma(links.Log())
KNOWN_DISPERSION = (Binomial, Poisson)  # in these families it is 1; in the rest it is estimated


def icp(
    predictors: pd.DataFrame, y: ArrayLike, environment: ArrayLike, test: Test, alpha: float = 0.05
) -> tuple[set[str] | None, dict[tuple[str, ...], float]]:
    """The intersection (None if the model is rejected), and each accepted set's p-value."""
    y, environment, accepted = np.asarray_chkfinite(y, float), np.asarray(environment), {}
    for size in range(len(predictors.columns) + 1):
        for subset in combinations(predictors.columns, size):
            pvalue = test(design(predictors, subset), y, environment)
            if np.isnan(pvalue):
                raise ValueError(f"The set {subset} has no p-value. Ask icplib.icp for the cause.")
            if pvalue > alpha:
                accepted[subset] = pvalue
    if not accepted:
        return None, accepted
    return set(predictors.columns).intersection(*accepted), accepted


def design(predictors: pd.DataFrame, subset: Iterable[str]) -> ndarray:
    """The design matrix of a set: a column of ones, then its predictors."""
    columns = np.asarray_chkfinite(predictors[list(subset)], float)
    return np.column_stack([np.ones(len(columns)), columns])


def fit(x: ndarray, y: ndarray, family: Family = GAUSSIAN) -> GLMResults:
    """One regression. For `GAUSSIAN` it is least squares, and its `deviance` is the RSS."""
    estimated = not isinstance(family, KNOWN_DISPERSION)  # then intervals use t quantiles
    return GLM(y, x, family).fit(tol=1e-10, tol_criterion="params", use_t=estimated)


def bonferroni(pvalues: list[float]) -> float:
    """One valid p-value from several: the smallest, times their number."""
    return float(np.minimum(1, len(pvalues) * np.min(pvalues)))


def one_against_rest(environment: ndarray) -> list[ndarray]:
    """The rows of each environment. With only two, the second comparison would repeat the first."""
    labels = np.unique(environment)
    return [environment == label for label in (labels if len(labels) > 2 else labels[:1])]


def chow_test(x: ndarray, y: ndarray, environment: ndarray) -> float:
    """Does a fit to the other environments predict each one? Exact for Gaussian noise."""
    pooled, pvalues = fit(x, y), []
    for label in np.unique(environment):
        others = fit(x[environment != label], y[environment != label])
        rise, df = pooled.deviance - others.deviance, pooled.df_resid - others.df_resid
        variance = others.deviance / others.df_resid
        pvalues.append(stats.f.sf(rise / df / variance, df, others.df_resid))
    return bonferroni(pvalues)


def residual_test(x: ndarray, y: ndarray, environment: ndarray, family: Family = GAUSSIAN) -> float:
    """Do the pooled fit's residuals have the same mean, and the same variance, everywhere?"""
    residuals, pvalues = fit(x, y, family).resid_response, []
    for rows in one_against_rest(environment):
        own, rest = residuals[rows], residuals[~rows]
        pvalues.append(stats.ttest_ind(own, rest, equal_var=False).pvalue)
        if isinstance(family, Gaussian):  # elsewhere the variance rightly moves with the mean
            ratio = own.var(ddof=1) / rest.var(ddof=1), len(own) - 1, len(rest) - 1
            pvalues.append(2 * min(stats.f.cdf(*ratio), stats.f.sf(*ratio)))
    return bonferroni(pvalues)


def deviance_test(x: ndarray, y: ndarray, environment: ndarray, family: Family = GAUSSIAN) -> float:
    """Test A: does a fit to each environment explain more than one fit to them all?"""
    pooled = fit(x, y, family)
    own = [fit(x[environment == e], y[environment == e], family) for e in np.unique(environment)]
    fall, df = pooled.deviance - sum(f.deviance for f in own), sum(f.df_resid for f in own)
    extra = pooled.df_resid - df  # the coefficients that the separate fits add
    if isinstance(family, KNOWN_DISPERSION):
        return float(stats.chi2.sf(fall, extra))
    dispersion = sum(f.pearson_chi2 for f in own) / df
    return float(stats.f.sf(fall / extra / dispersion, extra, df))


def deviance_loo_test(
    x: ndarray, y: ndarray, environment: ndarray, family: Family = GAUSSIAN
) -> float:
    """Test B: test A for each environment against the rest."""
    return bonferroni([deviance_test(x, y, rows, family) for rows in one_against_rest(environment)])


def confint(
    predictors: pd.DataFrame,
    y: ArrayLike,
    accepted: Iterable[tuple[str, ...]],
    alpha: float = 0.05,
    family: Family = GAUSSIAN,
) -> pd.DataFrame:
    """Each coefficient's range over the accepted sets' rectangles, with confidence 1 - 2 alpha.

    A set gives zero to the predictors that it leaves out. With no accepted set, all is NaN.
    """
    limits = pd.DataFrame(np.nan, predictors.columns, ["lower", "upper"])
    for subset in accepted:
        pooled = fit(design(predictors, subset), np.asarray(y, float), family)
        sides = pooled.conf_int(alpha / max(len(subset), 1))[1:]  # Bonferroni over the slopes
        own = pd.DataFrame(sides, list(subset), limits.columns).reindex(limits.index, fill_value=0)
        limits["lower"] = np.fmin(limits["lower"], own["lower"])
        limits["upper"] = np.fmax(limits["upper"], own["upper"])
    return limits
