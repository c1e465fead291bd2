"""The block bounds of the hidden, tolerant and spline tests cover every p-value in the block."""

import numpy as np
import pytest

import icplib
from icpbook.workload import standard_workload

SETS = (np.arange(64)[:, None] >> np.arange(6)) & 1 > 0
OPTIONS = {
    "hidden": {"test": "hidden"},
    "tolerant": {"tolerance": 0.01},
    "tolerant deviance": {"tolerance": 0.002, "test": "deviance"},
    "spline": {"basis": "spline"},
}


def awkward(seed, rows):
    """Heavy tails, a copied column, a do-intervention and very small environments."""
    rng = np.random.default_rng(seed)
    data, _ = standard_workload(6, seed, rows=rows, environments=6)
    data["y"] += 0.3 * rng.standard_t(3, len(data)) * data["x0"] + 0.3 * data["environment"] ** 2
    if seed % 2:
        data["x5"] = data["x4"] - data["x3"]
        data.loc[data["environment"] == 1, "x1"] = 2.0
    if seed % 3 == 0:
        data.loc[:4, "environment"] = [6, 7, 7, 7, 7]
    return data


def check(test):
    pvalues = test.pvalues(SETS)
    required, allowed = np.nonzero((SETS[:, None] <= SETS).all(axis=2))
    inside = (SETS[required, None] <= SETS).all(axis=2) & (SETS[allowed, None] >= SETS).all(axis=2)
    bounds = test.bounds(SETS[required], SETS[allowed])
    assert (bounds >= (inside * pvalues).max(axis=1) * (1 - 1e-6) - 1e-12).all()
    return bounds


def test_bounds_cover_blocks_with_and_without_a_large_categorical():
    for seed in range(3):
        data = awkward(seed, 120)
        narrow = icplib.invariance_test(data, "y", "environment", ["x0", "x1"]).pvalue
        data["x2"] = np.random.default_rng(seed).choice(list("abcdefghijklmnop"), len(data))
        test = icplib.icp(data, "y", "environment", max_size=0).test
        assert (check(test)[-1] <= 0.05) and test.pvalues(SETS[[3]]) == pytest.approx([narrow])


@pytest.mark.parametrize("name", OPTIONS)
def test_bounds_cover_their_blocks(name):
    pruned = 0
    for seed in range(4 if name == "spline" else 18):
        data = awkward(seed, 120 if name == "spline" else [15, 80, 400][seed // 6])
        result = icplib.icp(data, "y", "environment", max_size=0, **OPTIONS[name])
        pruned += (check(result.test) <= 0.05).sum()
        if result.tolerance:
            check(result.tolerance_search.test)
    assert pruned > 100
