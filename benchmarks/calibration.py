"""Size and power of the default test for a continuous target, on simulated data.

`python benchmarks/calibration.py` writes icpbook/results/calibration.csv (the share of runs in
which the true parents are rejected at level 0.05) and icpbook/results/recovery.csv (the share in
which the intersection is exactly the parents).
"""

import zlib
from pathlib import Path

import numpy as np
import pandas as pd

import icplib
from icpbook.sweep import as_dataset
from icplib.invariance import choose_test

RESULTS = Path(__file__).parents[1] / "icpbook/results"
ALPHA = 0.05

# Rows in each environment, predictors, and whether the last environment fixes a predictor.
DESIGNS = {
    "2 x 30": ([30] * 2, 2, False),
    "3 x 100": ([100] * 3, 2, False),
    "2 x 1000": ([1000] * 2, 2, False),
    "1000/50/20": ([1000, 50, 20], 2, False),
    "30 x 30": ([30] * 30, 2, False),
    "3 x 100, do": ([100] * 3, 2, True),
    "3 x 100, six predictors": ([100] * 3, 6, False),
    "5 x 200, twelve predictors": ([200] * 5, 12, False),
    "5 x 1000": ([1000] * 5, 4, False),
    "100 x 50": ([50] * 100, 2, False),
    "200 + 60 of 1-3": ([200] + [1, 2, 3] * 20, 2, False),
}
SHAPES = {
    "Gauss": lambda rng, n: rng.normal(size=n),
    "Laplace": lambda rng, n: rng.laplace(size=n),
    "t5": lambda rng, n: rng.standard_t(5, n),
    "t3": lambda rng, n: rng.standard_t(3, n),
    "Exp": lambda rng, n: rng.exponential(size=n) - 1,
}
SPREADS = {
    "": lambda x, mean: 1,
    ", sd quadratic": lambda x, mean: np.sqrt(0.3 + 0.7 * x**2),
    ", sd exponential": lambda x, mean: np.exp(0.3 * x),
    ", sd as mean": lambda x, mean: np.abs(mean) / 5,
}
NOISES = [(shape, "") for shape in SHAPES] + [("Gauss", spread) for spread in list(SPREADS)[1:]]
NOISES += [("t5", ", sd quadratic"), ("Exp", ", sd as mean")]

RECOVERY = [
    ("shift", [100] * 3),
    ("scale", [100] * 3),
    ("scale", [500] * 2),
    ("do", [100] * 3),
    ("mixed", [100] * 3),
    ("mixed", [30] * 2),
    ("mixed", [30] * 10),
    ("mixed", [500] * 2),
    ("mixed", [1000, 50, 20]),
]


def generator(*labels):
    return np.random.default_rng(zlib.crc32(repr(labels).encode()))


def size(design, shape, spread, runs, test="auto", designs=DESIGNS):
    """Each environment but the first shifts and rescales every predictor."""
    sizes, k, do = designs[design]
    rng, starts = generator(design, shape, spread), np.append(0, np.cumsum(sizes))
    everything = np.ones((1, k), bool)
    rejected = 0
    for _ in range(runs):
        shift, log_scale = rng.uniform(-1, 1, (2, k, len(sizes))) * (np.arange(len(sizes)) > 0)
        x = rng.normal(size=(k, starts[-1])) * np.exp(0.7 * log_scale).repeat(sizes, axis=1)
        x += 1.5 * shift.repeat(sizes, axis=1)
        if do:
            x[0, starts[-2] :] = rng.uniform(-1.5, 1.5)
        mean = 5 + x.sum(axis=0) * np.sqrt(2 / k)
        y = mean + SPREADS[spread](x[0], mean) * SHAPES[shape](rng, starts[-1])
        data = as_dataset(x, y, sizes)
        rejected += choose_test(test, data).pvalues(everything, ALPHA).item() <= ALPHA
    return rejected / runs


def recovery(kind, sizes, runs):
    """Six predictors; each environment but the first acts on each with probability 1/2."""
    rng = generator(kind, sizes)
    names, found = [*"abcdef", "y"], dict.fromkeys(["auto", "residual", "chow"], 0)
    for _ in range(runs):
        while not (sem := icplib.random_sem(names, 2.5, rng, variances=(1, 1))).parents("y"):
            pass
        sems = [sem] * len(sizes)
        for e in range(1, len(sizes)):
            for name in np.array(names[:-1])[rng.random(6) < 0.5].tolist():
                move = rng.choice([-1, 1]) * rng.uniform(1, 3)
                match rng.choice(["shift", "scale", "do"]) if kind == "mixed" else kind:
                    case "shift":
                        sems[e] = sems[e].shift_noise({name: move})
                    case "scale":
                        sems[e] = sems[e].scale_noise({name: rng.uniform(1.5, 4)})
                    case "do":
                        sems[e] = sems[e].do({name: move})
        data = icplib.sample_environments(sems, sizes, rng)
        for test in found:
            result = icplib.icp(
                data, "y", "environment", test=test, basis="linear", independent=True
            )
            found[test] += result.intersection == sem.parents("y")
    return {test: count / runs for test, count in found.items()}


def write_sizes(runs=3000):
    cells = [
        (design, shape + spread, runs, size(design, shape, spread, runs))
        for design in DESIGNS
        for shape, spread in NOISES
    ]
    table = pd.DataFrame(cells, columns=["design", "noise", "runs", "size"])
    table.round(4).to_csv(RESULTS / "calibration.csv", index=False)


def write_recovery(runs=500):
    cells = [
        {"interventions": kind, "rows": "/".join(map(str, sizes)), "runs": runs}
        | recovery(kind, sizes, runs)
        for kind, sizes in RECOVERY
    ]
    pd.DataFrame(cells).round(4).to_csv(RESULTS / "recovery.csv", index=False)


if __name__ == "__main__":
    write_sizes()
    write_recovery()
