"""On a long table, the look at a sample must spare work and change no decision."""

import numpy as np
import pandas as pd
import pytest

import icplib

SETS = (np.arange(16)[:, None] >> np.arange(4)) & 1 > 0


def long_table(kind, n=20_000):
    rng = np.random.default_rng(0)
    site = rng.integers(4, size=n)
    x = rng.normal(size=(n, 4)) + rng.normal(size=(4, 4))[site]
    data, eta = pd.DataFrame(x, columns=[*"abcd"]).assign(site=site), x[:, 0] - x[:, 1]
    if kind == "clusters":
        unit = np.arange(n) // 20
        return data.assign(y=rng.normal(eta + rng.normal(size=n)[unit])), {"cluster": unit}
    if kind == "cox":
        ends = rng.exponential(np.exp(-eta))
        return data.assign(y=np.minimum(ends, 1)), {"event": ends < 1}
    return data.assign(y=rng.logistic(eta) > {"binary": 0, "rare": 9}[kind]), {}


@pytest.mark.parametrize("kind", ["binary", "rare", "cox", "clusters"])
def test_the_sample_changes_no_decision(kind):
    data, options = long_table(kind)
    test = icplib.icp(data, "y", "site", basis="linear", **options).test
    quick, whole = test.pvalues(SETS), test.compute(SETS)
    assert quick[whole > 1e-4] == pytest.approx(whole[whole > 1e-4])
    assert (quick[whole <= 1e-4] <= 1e-4).all() and whole[3] > 0.01
    assert kind == "rare" or (test.ceilings(SETS, 0.05) <= 0.05).sum() >= 8
