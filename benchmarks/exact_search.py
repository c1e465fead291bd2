"""The exact search with many predictors

The verdict of `icp` on fresh seeds of the standard workload, with the default work budget. The
budget counts work, so the number decided is the same on every machine. The time is the median over
all cases. Every run is listed in `icpbook/results/search_times.csv`; {ref}`fast-search` draws it.
"""

import time
from pathlib import Path

import pandas as pd

import icplib
from benchmarks.harness import Row
from benchmarks.linear import peer_seconds
from icpbook.workload import standard_workload

TIMES = Path(__file__).parents[1] / "icpbook/results/search_times.csv"


def runs():
    icplib.icp(standard_workload(4, 0).data, "y", "environment")  # imports
    for p in 5, 10, 15, 20, 30, 40, 50:
        yield p, "causalicp", 4000, peer_seconds(standard_workload(p, 4000).data), True
        for test in "chow", "auto":
            for seed in range(4000, 4020):
                data = standard_workload(p, seed).data
                start = time.process_time()
                result = icplib.icp(data, "y", "environment", test=test, progress=False)
                seconds = time.process_time() - start
                yield p, test, seed, seconds, result.verdict != "undecided"


def rows():
    times = pd.DataFrame(runs(), columns=["p", "method", "seed", "seconds", "decided"])
    times.to_csv(TIMES, index=False, float_format="%.3g")
    table = []
    for test, p in ("auto", 30), ("auto", 40), ("auto", 50), ("chow", 50):
        cases = times[(times["method"] == test) & (times["p"] == p)]
        seconds, decided = cases["seconds"], cases["decided"].sum()
        note = f"{decided} of {len(cases)} decided; longest run {seconds.max():.3g} s"
        table.append(Row(f'p = {p}, "{test}"', seconds.median(), note=note))
    return table


if __name__ == "__main__":
    print(*rows(), sep="\n")
