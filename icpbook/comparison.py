"""The Gaussian study's counts: how often each method names exactly the parents, or a wrong one."""

from collections.abc import Callable
from functools import cache, partial
from itertools import product

import numpy as np

from icpbook import baselines, gaussian
from icpbook.runner import Part, Rows
from icpbook.sweep import intersection, stacked
from icplib.arrays import BoolArray, FloatArray, Sets
from icplib.invariance import bind_test
from icplib.models import model_of

TESTS = {"classical": {"Method I": "chow", "Method II": "residual"}, "default": {"default": "auto"}}
Answers = dict[str, BoolArray]  # for each method, which predictors it names
Methods = Callable[[FloatArray, gaussian.Setting, float], Answers]


@cache
def all_sets(predictors: int) -> Sets:
    """Every set, the smallest first."""
    return np.array(sorted(product([False, True], repeat=predictors), key=sum))


def invariant(
    tests: dict[str, str], data: FloatArray, setting: gaussian.Setting, alpha: float
) -> Answers:
    """Invariant prediction with each test. So few sets need none of the library's search."""
    model, sets, answers = model_of(stacked(data)), all_sets(data.shape[-1] - 1), {}
    for label, test in tests.items():
        common, _ = intersection(bind_test(test, model), sets, alpha)
        answers[label] = sets[0] if common is None else common
    return answers


def pooled(data: FloatArray, setting: gaussian.Setting, alpha: float) -> Answers:
    """The methods that ignore the environments."""
    matrix, n = baselines.correlations(data)
    return {
        "regression": baselines.regression(matrix, n, alpha),
        "Lasso": baselines.lasso(matrix, n, alpha),
        "correlation": baselines.marginal(matrix, n, alpha),
    }


def graphs(data: FloatArray, setting: gaussian.Setting, alpha: float) -> Answers:
    """The methods that learn the whole graph."""
    acted_on = [sorted(map(sem.observed.index, sem.intervened)) for sem in setting.sems]
    return {"GES": baselines.ges(data), "GIES": baselines.gies(data, acted_on)}


def count(methods: Methods, number: int, runs: int, alpha: float, seed: int) -> Rows:
    """One family's results on the first `runs` data sets of one setting."""
    setting = gaussian.setting(number, seed)
    answers = [
        methods(gaussian.sample(number, repetition, seed), setting, alpha)
        for repetition in range(runs)
    ]
    rows = []
    for method in answers[0]:
        named = np.array([answer[method] for answer in answers])
        rows.append(
            {
                "setting": number,
                "method": method,
                "runs": runs,
                "covered": int((named <= setting.parents).all(axis=1).sum()),
                "equal": int((named == setting.parents).all(axis=1).sum()),
                "empty": int((~named).all(axis=1).sum()),
            }
        )
    return rows


def canary(methods: Methods, tests: dict[str, str]) -> list[float]:
    """A few rows of data, the family's answers on them, and its tests' p-values."""
    numbers = []
    for number in range(1, 5):  # one setting of each kind
        data = gaussian.sample(number, 0)
        answers = methods(data, gaussian.setting(number), 0.05)
        numbers += [*data[-1, -1], *np.concatenate(list(answers.values()))]
        sets = gaussian.setting(number).parents | np.eye(data.shape[-1] - 1, dtype=bool)
        for test in tests.values():
            numbers += bind_test(test, model_of(stacked(data))).pvalues(sets).round(7).tolist()
    return numbers


def parts(
    settings: int = 100,
    runs: int = 1000,
    graph_runs: int = 20,
    alpha: float = 0.05,
    seed: int = 0,
    tests: dict[str, dict[str, str]] = TESTS,
) -> list[Part]:
    """The study, in full by default. The slow graph methods get only the first data sets."""
    families = {"graphs": graphs, "pooled": pooled}
    families |= {family: partial(invariant, its) for family, its in tests.items()}
    design = {"graphs": [baselines, graphs], "pooled": [baselines, pooled]}
    return [
        Part(
            f"gaussian-{family}",
            partial(count, methods),
            [
                {
                    "number": number,
                    "runs": graph_runs if family == "graphs" else runs,
                    "alpha": alpha,
                    "seed": seed,
                }
                for number in range(1, settings + 1)
            ],
            partial(canary, methods, tests.get(family, {})),
            [gaussian, count, *design.get(family, [stacked, intersection, invariant])],
        )
        for family, methods in families.items()
    ]
