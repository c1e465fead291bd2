"""Hidden variables, curves and tolerances

Each `icp` call runs on the standard workload, and its time is the mean over three seeds. No other
package searches with these tests. So the peer is a loop over all sets around the package that makes
one test, timed on six random sets of each data set and scaled up. The loops for splines and
tolerances make only the pooled and the separate fits, which is less than our default tests do.
"""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from ivmodels import KClass
from ivmodels.tests import anderson_rubin_test
from sklearn.preprocessing import SplineTransformer

import icplib
from benchmarks.harness import Row, seconds
from icpbook.workload import standard_workload

SEEDS = (101, 102, 103)
SAMPLED = 6
Peer = Callable[[pd.DataFrame], Callable[[np.ndarray], object]]


def arrays(data: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The environments' dummies, the predictors and the target."""
    dummies = pd.get_dummies(data["environment"], drop_first=True).to_numpy(float)
    return dummies, data.iloc[:, :-2].to_numpy(), data["y"].to_numpy()


def anderson_rubin(data: pd.DataFrame) -> Callable[[np.ndarray], object]:
    z, x, y = arrays(data)

    def test(members: np.ndarray) -> object:
        best = KClass(kappa="liml").fit(x[:, members], y, Z=z).coef_
        return anderson_rubin_test(z, x[:, members], y, best, critical_values="f")

    return test


def fits(data: pd.DataFrame, spline: bool = False) -> Callable[[np.ndarray], object]:
    _, x, y = arrays(data)
    parts = [slice(None), *data.groupby("environment").indices.values()]
    columns = x[..., None]
    if spline:
        knots = round(1.5 * len(y) ** 0.2) + 2  # as many as icplib uses
        columns = (
            SplineTransformer(knots, include_bias=False).fit_transform(x).reshape(*x.shape, -1)
        )

    def test(members: np.ndarray) -> object:
        design = np.column_stack([np.ones(len(y)), columns[:, members].reshape(len(y), -1)])
        return [sm.OLS(y[r], design[r]).fit().ssr for r in parts]

    return test


def icp(data: pd.DataFrame, **options: object) -> icplib.Result:
    return icplib.icp(data, "y", "environment", progress=False, **options)


def compare(task: str, options: dict, name: str, peer: Peer, p: int, **shape: int) -> Row:
    """One search against the peer's loop."""
    ours, theirs = [], []
    for seed in SEEDS:
        data, _ = standard_workload(p, seed, **shape)
        sets = np.random.default_rng(seed).random((4 * SAMPLED, p)) < 0.5
        test = peer(data)
        if not ours:
            icp(data.iloc[:, -3:], **options)  # loads the modules
        ours.append(seconds(partial(icp, data, **options), 1))
        with warnings.catch_warnings(action="ignore"):  # some splines vanish in some environments
            times = [seconds(partial(test, s), 1) for s in sets[sets.any(axis=1)][:SAMPLED]]
        theirs.append(np.mean(times) * 2**p)
    size = f"p = {p}, {len(data):,} rows in {data['environment'].nunique()} environments"
    return Row(f"{task}: {size}", np.mean(ours), name, np.mean(theirs))


def rows() -> list[Row]:
    hidden = partial(compare, '`test="hidden"`', {"test": "hidden"}, "ivmodels", anderson_rubin)
    tolerant = partial(compare, "`tolerance=0.003`", {"tolerance": 0.003}, "statsmodels", fits)
    curves = partial(fits, spline=True)
    spline = partial(compare, '`basis="spline"`', {"basis": "spline"}, "statsmodels", curves)
    return [hidden(8, rows=100, environments=15), tolerant(8), spline(8)]


if __name__ == "__main__":
    print(*rows(), sep="\n")
