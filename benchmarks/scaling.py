"""Other sizes, and the first call

Simulated data of the standard workload at other sizes and shapes, with the
default test. Each of our times includes the call to `icp`; those on 100,000 rows and in 1,000
environments are medians over ten seeds. `causalicp` fits all sets (timed on a sample). The default
reads every row for each set that passes its pretest, and several times over if it needs weights:
"uneven noise" adds to the target a noise whose size follows its first parent. The floor for
2,000,000 rows is one pass over the same table: `groupby`, then each environment's `X.T @ X`. Memory
is the peak that `tracemalloc` sees.
"""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.harness import Row, seconds
from benchmarks.linear import peer_seconds, verdict
from icpbook.workload import standard_workload

SEED = 3000
SEEDS = range(3010, 3020)
FIRST_CALL = """
import time, numpy, scipy.stats, pandas
rng, site = numpy.random.default_rng(0), numpy.arange(600) % 3
x = rng.normal(site, size=(4, 600)).T
start = time.process_time()
import icplib
icplib.icp(x, rng.logistic(x[:, 0] - 1) > 0, site).summary()
print(time.process_time() - start)
"""
ROOT = Path(__file__).parents[1]


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def two_million_rows():
    data = standard_workload(12, SEED, rows=400_000).data

    def one_pass():
        for _, part in data.groupby("environment"):
            values = part.to_numpy()[:, :-1]
            values.T @ values

    call = partial(verdict, data, "auto")
    note = f"{peak_bytes(call) / data.memory_usage().sum():.2f} extra copies of the data"
    return Row("2,000,000 × 12: verdict", seconds(call, 1), "floor", seconds(one_pass), note)


def long_tables():
    times = []
    for seed in SEEDS:
        data, parents = standard_workload(8, seed, rows=20_000)
        noise = np.random.default_rng(seed).normal(size=len(data))
        cause = stats.zscore(data[parents[0]])
        uneven = data.assign(y=data["y"] + noise * np.exp(0.3 * cause))
        ours = [seconds(lambda d=d: verdict(d, "auto").pvalues, 1) for d in (data, uneven)]
        times.append([*ours, peer_seconds(data, 4)])
    even, uneven, theirs = np.median(times, axis=0)
    yield Row("p = 8, 100,000 rows: pvalues", even, "causalicp", theirs)
    yield Row("The same with uneven noise", uneven, "causalicp", theirs)


def many_environments():
    def median(environments):
        shape = {"rows": 30_000 // environments, "environments": environments}
        tables = (standard_workload(10, seed, **shape).data for seed in SEEDS)
        return np.median([seconds(partial(verdict, table, "auto"), 1) for table in tables])

    task = "p = 10, 30,000 rows in 1,000 environments: verdict"
    return Row(task, median(1000), "icplib in 100", median(100))


def process_seconds(*arguments):
    start = sum(os.times()[2:4])  # the children's user and system time
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return sum(os.times()[2:4]) - start


def start_up(folder):
    first = subprocess.run([sys.executable, "-c", FIRST_CALL], check=True, capture_output=True)
    note = "in a new process, once NumPy, SciPy and pandas are imported"
    yield Row("The first binary analysis, 600 rows", float(first.stdout), note=note)
    path = folder / "data.csv"
    standard_workload(8, SEED, rows=40_000).data.to_csv(path, index=False)
    options = ["-p", "path", path, "-p", "target", "y", "-p", "environment", "environment"]
    notebooks = ROOT / "notebooks/own-data.ipynb", folder / "report.ipynb"
    ours = process_seconds("-m", "papermill", *notebooks, *options)
    yield Row("The own-data report, 200,000 rows", ours, note="with the kernel's start")


def rows():
    with tempfile.TemporaryDirectory() as folder:
        return [two_million_rows(), *long_tables(), many_environments(), *start_up(Path(folder))]


if __name__ == "__main__":
    print(*rows(), sep="\n")
