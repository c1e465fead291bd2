"""The linear tests and intervals written plainly, one statsmodels regression at a time."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats


def design(data, members):
    columns = [pd.get_dummies(data[[name]], drop_first=True, dtype=float) for name in members]
    return pd.concat([pd.Series(1.0, data.index, name="intercept"), *columns], axis=1)


def ols(x, y):
    """The RSS and its degrees of freedom."""
    u, singular, _ = np.linalg.svd(x, full_matrices=False)
    basis = u[:, singular > 1e-9 * singular[0]]
    if basis.shape[1] == len(y):
        return 0.0, 0
    fit = sm.OLS(y, basis).fit()
    return fit.ssr, fit.df_resid


def f_test(restricted, *free):
    rss, df = np.sum(free, axis=0)
    if df == 0 or restricted[1] == df:
        return 1.0
    return stats.f.sf(
        (restricted[0] - rss) / (restricted[1] - df) / (rss / df), restricted[1] - df, df
    )


def pvalue(test, data, members):
    x, y = design(data, members).to_numpy(), data["y"].to_numpy()
    groups = [(data["environment"] == e).to_numpy() for e in data["environment"].unique()]
    pooled = ols(x, y)
    if test == "deviance":
        return f_test(pooled, *(ols(x[g], y[g]) for g in groups))
    if test != "chow" and len(groups) == 2:
        groups = groups[:1]
    pvalues = []
    for g in groups:
        if test == "chow":
            pvalues.append(f_test(pooled, ols(x[~g], y[~g])))
        elif test == "deviance-loo":
            pvalues.append(f_test(pooled, ols(x[g], y[g]), ols(x[~g], y[~g])))
        else:
            residuals = sm.OLS(y, x).fit().resid
            a, b = residuals[g], residuals[~g]
            ratio, law = a.var(ddof=1) / b.var(ddof=1), stats.f(len(a) - 1, len(b) - 1)
            pvalues.append(stats.ttest_ind(a, b, equal_var=False).pvalue)
            pvalues.append(2 * min(law.cdf(ratio), law.sf(ratio)))
    return min(1, len(pvalues) * min(pvalues))


def fit(data, members, robust=False):
    model = sm.OLS(data["y"], design(data, members))
    return model.fit(cov_type="HC3", use_t=True) if robust else model.fit()


def confint(data, accepted, columns, alpha, shape, robust):
    limits = []
    for members in accepted:
        pooled = fit(data, members, robust)
        k = len(pooled.params)
        if shape == "rectangle":
            limit = pooled.conf_int(alpha / max(k - 1, 1))
        else:
            half = pooled.bse * np.sqrt(k * stats.f.isf(alpha, k, pooled.df_resid))
            limit = pd.concat([pooled.params - half, pooled.params + half], axis=1)
        limits.append(limit.reindex(columns).fillna(0).to_numpy())
    return np.column_stack([np.min(limits, axis=0)[:, 0], np.max(limits, axis=0)[:, 1]])


def calibrated(data, members):
    """The default test for a continuous target, on full-rank numeric data."""
    y, d = data["y"].to_numpy(), design(data, members).to_numpy()
    dummies = pd.get_dummies(data["environment"], dtype=float).to_numpy()
    first = min(1, 10 * pretest([(d[g > 0], y[g > 0]) for g in dummies.T]))
    if first <= 1e-12:
        return first
    *three, even = f_tests(y, d, dummies, weigh=False)
    if even <= 0.05 or len(y) < max(1000, 50 * len(members)):
        *three, _ = f_tests(y, d, dummies, weigh=True)
    return min(first, *(np.sort(three) * [3, 1.5, 1]))


def hat(x):
    return x @ np.linalg.pinv(x, rcond=1e-9)


def f_tests(y, d, dummies, weigh):
    """For levels, coefficients, spreads and even noise, with n x n matrices."""
    n, r = len(y), y - hat(d) @ y
    columns = [stats.zscore(t) for t in [*d.T[1:], *([y - r] if d.shape[1] > 2 else [])]]
    count = np.clip(round(n ** (1 / 3) / 2.5), 1, 6) if weigh else 1
    knots = [-2 + 4 * j / (count + 1) for j in range(1, count + 1)]
    outer = ([2.0, 2.6] * (n > 1500) + [1.7, 2.3, 3.0] * (n > 5000)) * weigh
    tails = [np.abs(t - side * c) for t in columns[-1:] for c in outer for side in (-1, 1)]
    b = np.column_stack([d, *(np.abs(t - c) for t in columns for c in knots), *tails])

    w = weights(r, hat(b)) if weigh else np.ones(n)
    wd = w[:, None] * d
    u = (w * y - hat(wd) @ (w * y)) / np.sqrt(1 - weigh * hat(wd).diagonal())
    z = np.clip(u, -2.5 * np.abs(u).mean(), 2.5 * np.abs(u).mean())
    z -= z.mean()
    pooled, levels = ols(wd, z), ols(np.hstack([wd, w[:, None] * dummies]), z)
    apart = ols(np.hstack([wd * g[:, None] for g in dummies.T]), z)
    df = pooled[1] - levels[1]
    p_level = stats.f.sf((pooled[0] - levels[0]) / df / (apart[0] / apart[1]), df, apart[1])

    sizes = dummies.sum(axis=0)
    plain, wider = ols(b, np.abs(z)), ols(np.hstack([b, dummies]), np.abs(z))
    df = plain[1] - wider[1]
    kurtosis = max(0, stats.kurtosis(np.abs(z)))
    c = 1 + kurtosis * np.sum((dummies @ (1 / sizes) - 1 / n) ** 2) / (2 * df)
    p_scale = stats.f.sf((plain[0] - wider[0]) / df / (wider[0] / wider[1]), df / c, wider[1])
    return p_level, f_test(pooled, apart), p_scale, f_test(ols(d[:, :1], np.abs(z)), plain)


def weights(r, projection):
    n, rank = len(r), round(projection.trace())
    eta = np.full(n, np.log(np.abs(r).mean()))
    for _ in range(8):
        v = np.minimum(np.abs(r) * np.exp(-eta), 4)
        v = v / v.mean() - 1
        eta += projection @ v
        noise = (rank - 1) * np.sum((v - projection @ v) ** 2) / (n - rank)
        if np.sum((projection @ v) ** 2) <= 2 * noise:
            break
    eta -= eta.mean()
    return np.exp(-np.clip(max(0, 1 - noise / max(eta @ eta, 1e-12)) * eta, -4, 4))


def pretest(environments):
    large = [(d, y) for d, y in environments if len(y) > 10]
    if (m := len(large)) < 2:
        return 1.0
    d, y = map(np.concatenate, zip(*large, strict=True))
    sizes = np.array([len(own) for _, own in large])
    pooled, within = ols(d, y), ols(np.hstack([d, np.eye(m).repeat(sizes, axis=0)]), y)
    rss, df = np.transpose([ols(*own) for own in large])
    shares = (1 - sizes / len(y)) / (m - 1)
    variance = np.sqrt(shares @ ((rss + 2 * within[0] / within[1]) / (df + 2)) ** 2)
    each = np.array([stats.kurtosis(x[:, 1:], fisher=False) for x, _ in large])
    kurtosis = np.sqrt(shares @ each**2)
    variance *= max([3, *kurtosis]) / 3
    gains = pooled[0] - np.array([within[0], rss.sum()])
    dfs = np.array([m - 1 + 3, (m - 1) * (d.shape[1] + 5)])
    return stats.f.sf(gains / dfs / variance, dfs, 1 / np.sum(shares**2 / (df + 2))).min()
