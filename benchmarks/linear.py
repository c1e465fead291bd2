"""Linear models, beside causalicp

Each row is the median over fresh seeds of the standard workload: a simulated linear Gaussian
model with five environments of 1,000 rows. `causalicp` always computes the causes, p-values and
intervals. Its time is measured on a random sample of the subsets and multiplied up to all 2^p.
"Everything" is `icp`, `pvalues` and `confint()`.
"""

import statistics
from functools import partial

import causalicp
import numpy as np

import icplib
from benchmarks.harness import Row, seconds
from icpbook.workload import standard_workload

SEEDS = range(4000, 4010)


def peer_seconds(data, sample=24):
    """The time that causalicp needs for all subsets, from `sample` of them."""
    arrays = [part.to_numpy()[:, :-1] for _, part in data.groupby("environment")]
    p = arrays[0].shape[1] - 1
    sets = [set(np.flatnonzero(row)) for row in np.random.default_rng(0).random((sample, p)) < 0.5]
    setup = seconds(lambda: causalicp.fit(arrays, p, sets=[set()]), repeat=1)
    each = (seconds(lambda: causalicp.fit(arrays, p, sets=[set(), *sets]), 1) - setup) / sample
    return setup + each * (2**p - 1)


def verdict(data, test):
    return icplib.icp(data, "y", "environment", test=test, progress=False)


def everything(data, test):
    result = verdict(data, test)
    return result.pvalues, result.confint()


def rows():
    everything(standard_workload(4, 0).data, "auto")  # imports
    table = []
    for p, test, task in [
        (10, "residual", everything),
        (10, "auto", verdict),
        (20, "auto", verdict),
        (10, "auto", everything),
    ]:
        samples = [standard_workload(p, seed).data for seed in SEEDS]
        ours = [seconds(partial(task, data, test), repeat=1) for data in samples]
        theirs = [peer_seconds(data) for data in samples]
        note = f"{len(SEEDS)} seeds; slowest {max(ours):.2g} s"
        name = f'p = {p}, "{test}": {task.__name__}'
        table.append(
            Row(name, statistics.median(ours), "causalicp", statistics.median(theirs), note)
        )
    return table


if __name__ == "__main__":
    print(*rows(), sep="\n")
