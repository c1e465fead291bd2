"""Ordered, many-valued and censored targets

Our time is for `icp(...).pvalues`, from the table to every variable's p-value. The data are the
standard workload with 8 predictors and 5 × 500 rows. Its parents drive a rating with five levels, a
choice among three, or a time that is censored in 30% of rows. The peer is a loop that makes, for
every set, the statsmodels fits that the test needs: the pooled one for "residual", and each
environment's as well for "deviance". No package has the default test, so "auto" stands beside the
loop for "deviance". The loop's time is scaled up from 4 sets.
"""

from functools import partial

import numpy as np
import statsmodels.api as sm
from statsmodels.miscmodels.ordinal_model import OrderedModel

import icplib
from benchmarks.calibration_families import TARGETS
from benchmarks.harness import Row, seconds
from icpbook.workload import standard_workload

P, SEED = 8, 101
SAMPLE = [[0, 2, 5], [1, 3, 4, 6, 7], [1, 2, 3, 6], [0, 4, 5, 7]]  # each predictor is in half
PEERS = {"ordinal": "OrderedModel", "multinomial": "MNLogit", "cox": "PHReg"}


def workload(family: str) -> dict:
    """The arguments of `icp`."""
    data, parents = standard_workload(P, SEED, rows=500)
    total, environment = data[list(parents)].sum(axis=1).to_numpy(), data.environment.to_numpy()
    drive = np.column_stack([total / total.std(), 0 * total])
    outcome = TARGETS[family](np.random.default_rng(SEED), drive, environment)
    return {"data": data.iloc[:, :P], "environment": environment, **outcome}


def likelihood(family: str, arguments: dict, columns: list, rows: np.ndarray | slice) -> float:
    """statsmodels' fit of one set to some rows."""
    x, y = arguments["data"].to_numpy()[rows][:, columns], np.asarray(arguments["target"])[rows]
    if family == "cox":
        return sm.PHReg(y, x, arguments["event"][rows]).fit().llf
    y = np.unique(y, return_inverse=True)[1]
    if family == "ordinal":
        return OrderedModel(y, x, distr="logit").fit(method="bfgs", disp=False).llf
    return sm.MNLogit(y, sm.add_constant(x)).fit(disp=False).llf


def loop(family: str, arguments: dict, groups: list) -> list[float]:
    return [likelihood(family, arguments, columns, rows) for columns in SAMPLE for rows in groups]


def pvalues(arguments: dict, test: str) -> object:
    return icplib.icp(**arguments, test=test, progress=False).pvalues


def rows() -> list[Row]:
    table = []
    for family, peer in PEERS.items():
        arguments = workload(family)
        pooled, own = (
            seconds(partial(loop, family, arguments, groups)) * 2**P / len(SAMPLE)
            for groups in ([slice(None)], [arguments["environment"] == e for e in range(5)])
        )
        for test in "auto", "deviance", "residual":
            ours, theirs = (
                seconds(partial(pvalues, arguments, test)),
                pooled + own * (test != "residual"),
            )
            table.append(Row(f'{family}, "{test}"', ours, f"statsmodels {peer} loop", theirs))
    return table


if __name__ == "__main__":
    for row in rows():
        print(f"{row.task:30} {row.ours:8.3f} s {row.theirs / row.ours:6.0f} times")
