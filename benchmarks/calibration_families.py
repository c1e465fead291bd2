"""Size, power and coverage for ordered, many-valued and censored targets, on simulated data.

`python -m benchmarks.calibration_families` writes two tables to icpbook/results. In
calibration_families.csv, each cell is the share of runs in which the default test rejects the true
causes at level 0.05. power_families.csv has the shares of runs in which the default call names both
causes, names anything else, and gives 90% intervals that hold every true coefficient.
"""

import zlib
from pathlib import Path

import numpy as np
import pandas as pd

import icplib

RESULTS = Path(__file__).parents[1] / "icpbook/results"
PLAIN = {"basis": "linear", "independent": True}  # the test itself, with no choice of model
ALPHA, SIZE_RUNS, POWER_RUNS = 0.05, 1000, 200
DESIGNS = {
    "3 x 60": [60] * 3,
    "5 x 160": [160] * 5,
    "500/50/20": [500, 50, 20],
    "20 x 20": [20] * 20,
}
SLOPES = np.array([[0.0, 0.0], [1.0, -1.0], [1.0, 1.0], [-0.5, 0.5], [0.0, -1.0]])  # by category


def ratings(cuts, slope=1.0):
    """Proportional odds: a logistic score, cut into categories."""

    def draw(rng, x, environment):
        y = np.digitize(rng.logistic(slope * x.sum(axis=1)), cuts)
        return {"target": pd.Categorical(y, ordered=True), "family": "ordinal"}

    return draw


def choices(intercepts, slope=1.0):
    """Multinomial logit: the category with the highest utility, given Gumbel noise."""

    def draw(rng, x, environment):
        utility = rng.gumbel(intercepts + slope * x @ SLOPES[: len(intercepts)].T)
        return {"target": np.array([*"ABCDE"])[utility.argmax(axis=1)], "family": "multinomial"}

    return draw


def survival(censored, slope=0.7, uneven=False, visits=0):
    """Weibull times, of which a share is censored. Follow-up may differ up to eightfold."""

    def draw(rng, x, environment):
        death = (rng.exponential(size=len(x)) / np.exp(slope * x.sum(axis=1))) ** (1 / 1.5)
        end = rng.uniform(size=len(x)) * 2.0 ** (uneven * (environment % 4))
        end *= np.quantile(death / end, 1 - censored)
        if visits:  # both are noticed only at the next of a few visits
            step = np.quantile(np.minimum(death, end), 0.9) / visits
            death, end = np.ceil(death / step), np.ceil(end / step)
        return {"target": np.minimum(death, end), "event": death <= end}

    return draw


TARGETS = {
    "ordinal": ratings([-2, -0.7, 0.7, 2]),
    "ordinal, rare categories": ratings([-5, 2, 2.1, 4.5]),
    "ordinal, slopes 4": ratings([-2, 2], 4),
    "multinomial": choices([0, 0, 0]),
    "multinomial, rare categories": choices([0, 0, -3, -4, -4]),
    "multinomial, slopes 4": choices([0, 0, 0], 4),
    "cox": survival(0.3),
    "cox, no censoring": survival(0.0),
    "cox, 70% censored": survival(0.7),
    "cox, 95% censored": survival(0.95),
    "cox, 70% censored, uneven follow-up": survival(0.7, uneven=True),
    "cox, ten visits": survival(0.3, visits=10),
    "cox, four visits": survival(0.3, visits=4),
}
#: The true coefficients of the two causes, in the order of `confint`.
TRUTH = {
    "ordinal": [1, 1],
    "multinomial": SLOPES[1:3].T.ravel(),
    "cox": [0.7, 0.7],
    "cox, 70% censored": [0.7, 0.7],
}
SHIFTS = np.array([[0, 0], [1.2, 0], [0, -1.2], [-1, 1], [1, 1]])  # of the causes


def pvalue(target, design, rng, test="auto"):
    """Draw one data set, in which every environment but the first moves both causes."""
    sizes = DESIGNS[design]
    environment = np.repeat(np.arange(len(sizes)), sizes)
    shift = rng.uniform(-1.5, 1.5, (len(sizes), 2))
    scale = np.exp(rng.uniform(-0.7, 0.7, (len(sizes), 2)))
    shift[0], scale[0] = 0, 1
    x = rng.normal(shift[environment], scale[environment])
    outcome = TARGETS[target](rng, x, environment)
    return icplib.invariance_test(x, environment=environment, test=test, **outcome, **PLAIN).pvalue


def size(target, design, runs=SIZE_RUNS, test="auto"):
    """The rejection rate in one cell, from that cell's own seed."""
    rng = np.random.default_rng(zlib.crc32(f"{target} {design}".encode()))
    return np.mean([pvalue(target, design, rng, test) <= ALPHA for _ in range(runs)])


def world(target, rng, rows=160):
    """The arguments of `icp`: shifted causes a and b, an effect c of the target, and noise d."""
    environment = np.repeat(np.arange(len(SHIFTS)), rows)
    x = rng.normal(SHIFTS[environment])
    outcome = TARGETS[target](rng, x, environment)
    y = outcome["target"]
    y = np.log(y) if "event" in outcome else pd.factorize(y, sort=True)[0]
    table = pd.DataFrame(x, columns=["a", "b"]).assign(c=rng.normal(y), d=rng.normal(size=len(y)))
    return {"data": table, "environment": environment, "progress": False, **outcome}


def power(target, runs=POWER_RUNS):
    """How often both causes are named, anything else is, and the intervals hold the truth."""
    rng, counts = np.random.default_rng(zlib.crc32(target.encode())), np.zeros(3)
    truth = np.append(TRUTH[target], np.zeros_like(TRUTH[target]))
    for _ in range(runs):
        result = icplib.icp(**world(target, rng))
        named, (lower, upper) = set(result.causes), result.confint().to_numpy().T
        held = ((lower <= truth) & (truth <= upper)).all()
        counts += named >= {"a", "b"}, bool(named - {"a", "b"}), held
    return counts / runs


if __name__ == "__main__":
    cells = []
    for target in TARGETS:
        cells += [(target, design, SIZE_RUNS, size(target, design)) for design in DESIGNS]
        print(target, *(cell[-1] for cell in cells[-len(DESIGNS) :]), flush=True)
    table = pd.DataFrame(cells, columns=["target", "design", "runs", "size"])
    table.to_csv(RESULTS / "calibration_families.csv", index=False)

    cells = [(target, POWER_RUNS, *power(target)) for target in TRUTH]
    table = pd.DataFrame(cells, columns=["target", "runs", "both_named", "wrong", "covered"])
    table.to_csv(RESULTS / "power_families.csv", index=False)
    print(table)
