"""Generalised linear models

The peer is a loop that makes, for every set, the statsmodels fits that the test needs: the pooled
one for "residual", and each environment's as well for "deviance". No package has the default test,
so "auto" stands beside the loop for "deviance". Our time is for `icp(...).pvalues`, from the table
to every variable's p-value. The data are the standard workload with 8 predictors and 5 × 500 rows,
unless the row gives other sizes; a count or positive target takes the place of the binary one, with
the same parents. The loop's time is scaled up from 8 sets, except in the first row.
"""

import sys
from pathlib import Path

import numpy as np
from statsmodels.genmod import families
from statsmodels.genmod.families import links

import icplib
from benchmarks.harness import Row, seconds
from icpbook.workload import standard_workload
from icplib.data.dataset import Dataset
from icplib.data.validation import check_data

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import glm_oracle as oracle

P, SEED = 8, 101
SETS = (np.arange(2**P)[:, None] >> np.arange(P)) & 1 > 0
FAMILIES = {
    "binary": families.Binomial(),
    "Poisson": families.Poisson(),
    "negative binomial": "negative_binomial",  # both sides estimate alpha for each set
    "Gamma": families.Gamma(links.Log()),
}


def workload(model: str, size: int, environments: int) -> dict:
    """The arguments of `icp`."""
    data, parents = standard_workload(P, SEED, binary=True, rows=size, environments=environments)
    rng, total = np.random.default_rng(SEED), data[list(parents)].sum(axis=1).to_numpy()
    mean = np.exp(1 + 0.5 * total / total.std())
    y = {
        "Poisson": rng.poisson(mean),
        "negative binomial": rng.poisson(rng.gamma(2, mean / 2)),
        "Gamma": rng.gamma(3, mean / 3),
    }.get(model, data.y.to_numpy())
    x, environment = data.iloc[:, :P], data.environment.to_numpy()
    return dict(data=x, target=y, environment=environment, family=FAMILIES[model])


def loop(model: str, test: str, data: Dataset, sets: np.ndarray) -> list[float]:
    """The sets' p-values from statsmodels, on columns that are already encoded."""
    options = {"tol": 1e-8}
    form, pvalues = "F" if model == "Gamma" else "chi2", []
    for columns in data.columns_of(sets):
        x, family = data.x[:, columns], FAMILIES[model]
        if family == "negative_binomial":
            family = oracle.negative_binomial(x, data.y, **options)
        fit = x, data.y, data.rows.environment, family
        if test == "residual":
            pvalues.append(oracle.residual_pvalue(*fit, **options))
        else:
            pvalues.append(oracle.deviance_pvalue(*fit, form, False, **options))
    return pvalues


def in_full() -> Row:
    """The whole loop, to check the answer as well as the time."""
    arguments, found = workload("binary", 500, 5), {}

    def ours() -> None:
        found["result"] = icplib.icp(**arguments, test="deviance", progress=False)
        found["ours"] = found["result"].pvalues.to_numpy()

    def theirs() -> None:
        pvalues = loop("binary", "deviance", found["result"].data, SETS)
        found["theirs"] = (~SETS.T * pvalues).max(axis=1)

    time, peer = seconds(ours, 5), seconds(theirs, 1)
    note = f"p-values differ by at most {np.abs(found['ours'] - found['theirs']).max():.0e}"
    return Row('binary, "deviance"', time, "statsmodels loop", peer, note)


def compare(model: str, test: str, size: int = 500) -> Row:
    """Every variable's p-value, beside the loop."""
    arguments = workload(model, size, 5)
    time = seconds(lambda: icplib.icp(**arguments, test=test, progress=False).pvalues, 5)
    # Each predictor is in half of the sample, and its sets have the average size.
    half = [0b00000101, 0b01011010, 0b00110001, 0b01101100]
    sample, data = np.concatenate([SETS[half], ~SETS[half]]), check_data(**arguments)
    theirs = seconds(lambda: loop(model, test, data, sample), 1) * len(SETS) / len(sample)
    shape = f", 5 × {size:,} rows" * (size != 500)
    return Row(f'{model}, "{test}"{shape}', time, "statsmodels loop", theirs)


def rows() -> list[Row]:
    icplib.icp(**workload("binary", 50, 2), progress=False)  # loads every module
    table = [in_full(), compare("binary", "residual")]
    table += [compare(model, "auto") for model in FAMILIES]
    return [*table, compare("binary", "auto", 5000)]


if __name__ == "__main__":
    for row in rows():
        print(f"{row.task:60} {row.ours:8.3f} s {row.theirs / row.ours:6.0f} times  {row.note}")
