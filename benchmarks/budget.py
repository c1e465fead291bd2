"""The work budget against the clock

The CPU time of `icp`, divided by its `budget`, on simulated tables that exhaust it. Each test and
family runs on the standard workload in three shapes, at the first seed that ends undecided. The
budget is 2, but 8 for `"gcm"` and 0.5 for `"hidden"`. The time is that of the whole call.
"""

import time

import numpy as np
import pandas as pd
from scipy import stats

import icplib
from benchmarks.harness import Row
from icpbook.workload import standard_workload

SHAPES = (300, 3), (100, 50), (12_000, 2)  # rows in each environment, and environments
SEEDS = range(300, 306)


def anova(x, y, environment):
    """A reader's own test: do the residuals have one mean?"""
    x = np.column_stack([np.ones(len(y)), x])
    residuals = y - x @ np.linalg.lstsq(x, y)[0]
    return stats.f_oneway(*(residuals[environment == e] for e in np.unique(environment))).pvalue


#: For each case: the number of predictors, the kind of target, and the options.
CASES = {
    "the default": (50, "gaussian", {}),
    "uneven noise": (30, "uneven", {}),
    **{
        f'"{test}"': (70, "gaussian", {"test": test})
        for test in ("chow", "residual", "deviance", "deviance-loo")
    },
    '"hidden"': (35, "gaussian", {"test": "hidden", "budget": 0.5}),
    '"gcm"': (10, "gaussian", {"test": "gcm", "budget": 8}),
    "a function": (20, "gaussian", {"test": anova}),
    "a tolerance": (50, "gaussian", {"tolerance": 0.003}),
    "splines": (16, "gaussian", {"basis": "spline", "max_size": 8}),
    "clusters": (20, "gaussian", {"cluster": "unit"}),
    "binomial in time": (20, "binomial", {"time": "unit"}),
    'binomial, "deviance"': (40, "binomial", {"test": "deviance"}),
    **{
        family: (20, family, {"family": family})
        for family in ("binomial", "poisson", "negative_binomial", "ordinal", "multinomial")
    },
    "cox": (20, "cox", {"event": "event"}),
}


def table(p, kind, seed, rows, environments):
    """The standard workload, with its target turned into one of this kind."""
    data, parents = standard_workload(p, seed, rows=rows, environments=environments)
    rng, z = np.random.default_rng(seed), stats.zscore(data["y"]).clip(-3, 3)
    noise = rng.normal(size=len(z)) * data[parents[0]].abs()
    data["y"] = {
        "gaussian": data["y"],
        "uneven": data[list(parents)].sum(axis=1) + noise,
        "binomial": z > 0,
        "poisson": rng.poisson(np.exp(z / 2)),
        "negative_binomial": rng.negative_binomial(2, 1 / (1 + np.exp(z / 2))),
        "ordinal": pd.qcut(z, 4),
        "multinomial": pd.qcut(z, 3).astype(str),
        "cox": rng.exponential(np.exp(z)),
    }[kind]
    return data.assign(unit=data.index // 5, event=rng.random(len(z)) < 0.8)


def ratios():
    for name, (p, kind, options) in CASES.items():
        options = {"budget": 2, "progress": False} | options
        icplib.icp(table(1, kind, 0, 100, 2), "y", "environment", predictors=["x0"], **options)
        for rows, environments in SHAPES:
            for seed in SEEDS:
                data, start = table(p, kind, seed, rows, environments), time.process_time()
                result = icplib.icp(
                    data, "y", "environment", predictors=data.columns[:p], **options
                )
                if result.verdict == "undecided":
                    ratio = (time.process_time() - start) / options["budget"]
                    yield f"{name} on {environments} × {rows:,} rows", ratio
                    break


def rows() -> list[Row]:
    found = pd.Series(dict(ratios()))
    note = (
        f"median {found.median():.2f}; from {found.min():.2f} ({found.idxmin()}) to "
        f"{found.max():.2f} ({found.idxmax()}); {found.between(0.5, 2).sum()} within a factor of 2"
    )
    return [Row(f"Time ÷ budget, in {len(found)} searches that ran out", note=note)]


if __name__ == "__main__":
    print(*rows(), sep="\n")
