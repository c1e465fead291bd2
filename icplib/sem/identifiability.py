"""What invariant prediction would find with infinite data: `icp`'s search, with an oracle."""

from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from itertools import compress
from typing import Any

import networkx as nx
import numpy as np

from icplib.arrays import FloatArray, Sets
from icplib.errors import DataError, unknown
from icplib.models.schur import influence, regress
from icplib.models.work import price
from icplib.search.blocks import MOST_BOUNDED
from icplib.search.interface import Test
from icplib.search.questions import Search
from icplib.sem.mechanisms import Linear
from icplib.sem.model import SEM, labelled
from icplib.sem.noise import Normal

SUM_ERROR = 1e-14  # the relative error allowed in a sum: about 50 roundings
LEAST_NOISE = 1e-8  # noise below this share of its node's variance would drown in rounding error
USE_GRAPH = 'Pass method="graph".'


class Regressions(Test):
    """The linear null in Gaussian populations: p is 1 if it holds, else 0.

    The pooled residual variance is at least the mean of the environments' own, with equality
    just when one coefficient vector is best in all. So the null holds just when all these
    variances are equal, even if do-interventions leave some coefficients undetermined.
    """

    def __init__(self, sems: list[SEM], predictors: list, target: Hashable) -> None:
        nodes = [*predictors, target]
        for node, mechanism in (item for sem in sems for item in sem.mechanisms.items()):
            if not (isinstance(mechanism, Linear) and isinstance(mechanism.noise, Normal)):
                raise DataError(f"Node {node!r} is not linear with Gaussian noise. {USE_GRAPH}")
        places = [(sem, [sem.observed.index(node) for node in nodes]) for sem in sems]
        means = np.array([sem.mean().to_numpy()[at] for sem, at in places])
        own = np.array([sem.covariance().to_numpy()[at][:, at] for sem, at in places])
        noise = np.array([[sem.mechanisms[node].noise.variance for node in nodes] for sem in sems])
        gaps = means - means.mean(axis=0)
        gaps[:, np.ptp(means, axis=0) <= SUM_ERROR * np.abs(means[0])] = 0
        pooled = own.mean(axis=0) + gaps.T @ gaps / len(sems)
        for node in compress(
            nodes, ((noise > 0) & (noise < LEAST_NOISE * pooled.diagonal())).any(0)
        ):
            raise DataError(
                f"The noise of {node!r} is too small a part of its variance for an exact answer "
                f"in floating point. {USE_GRAPH}"
            )
        varies = np.einsum("eii->ei", own) > SUM_ERROR**2 * pooled.diagonal()
        self.covariances = np.vstack([pooled[None], own * varies[:, None] * varies[..., None]])
        self.slack = SUM_ERROR / LEAST_NOISE * pooled[-1, -1]  # more than any rounding error
        self.cost = price(values=100 * (2 + len(sems)))
        self.bound_cost = price(values=10 * len(sems) * (100 + len(nodes) ** 2))

    def pvalues(self, sets: Sets, floor: float | FloatArray = 0.0) -> FloatArray:
        equal = np.ptp(regress(self.covariances, sets).rss, axis=0) <= self.slack
        if equal.any():
            # Judge the close calls by each fit's own rounding error, which grows with its terms.
            fits = regress(self.covariances, sets[equal], coefficients=True)
            sd = np.sqrt(np.einsum("eii->ie", self.covariances))[..., None]
            error = SUM_ERROR * (sd[-1] + (sd[:-1] * np.abs(fits.coef)).sum(axis=0)) ** 2
            equal[equal] = (fits.rss - error).max(axis=0) <= (fits.rss + error).min(axis=0)
        return 1.0 * equal

    def bounds(self, required: Sets, allowed: Sets) -> FloatArray:
        # Each variance falls as the set grows, so their ranges over the block must overlap.
        lowest = regress(self.covariances, allowed).rss.max(axis=0)
        highest = regress(self.covariances, required).rss.min(axis=0)
        return 1.0 * (lowest <= highest + self.slack)

    def influence(self, required: Sets, allowed: Sets) -> FloatArray:
        return influence(self.covariances[0], required, allowed)


class Separation(Test):
    """The graphical criterion: p is 1 if the set d-separates the environment from the target."""

    def __init__(self, sems: list[SEM], predictors: list, target: Hashable) -> None:
        graph = nx.compose_all(sem.graph for sem in sems)
        if not nx.is_directed_acyclic_graph(graph):
            cycle = ", ".join(repr(tail) for tail, _ in nx.find_cycle(graph))
            raise DataError(
                f"The environments' graphs together have a cycle through {cycle}, so there is no "
                'graphical answer. For linear Gaussian models, pass method="exact".'
            )
        self.cost = self.bound_cost = price(steps=10 * (6 + len(graph)))
        first, environment = sems[0].mechanisms, object()
        changed = [n for n in graph if any(s.mechanisms.get(n) != first.get(n) for s in sems)]
        nx.add_star(graph, [environment, *changed])
        self.predictors = predictors
        self.separator = partial(nx.find_minimal_d_separator, graph, {environment}, {target})

    def pvalues(self, sets: Sets, floor: float | FloatArray = 0.0) -> FloatArray:
        return self.bounds(sets, sets)

    def bounds(self, required: Sets, allowed: Sets) -> FloatArray:
        least, most = ([{*compress(self.predictors, s)} for s in of] for of in (required, allowed))
        found = (self.separator(included=a, restricted=b) for a, b in zip(least, most, strict=True))
        return np.array([separator is not None for separator in found], float)


class Causes(tuple):
    """A tuple of names. It is empty, and `rejected` is true, if no set at all is invariant.

    Examples
    --------
    >>> from icplib import SEM, identifiable_causes
    >>> sem = SEM.linear({"a": {}, "y": {"a": 2.0}})
    >>> identifiable_causes([sem, sem.shift_noise(y=1.0)], "y").rejected
    True
    """

    rejected = False

    def __repr__(self) -> str:
        return super().__repr__() + "  # rejected: no set is invariant" * self.rejected


def _search(sems: Any, target: Hashable, method: str, listing: bool = False) -> tuple[Search, list]:
    oracles = {"exact": Regressions, "graph": Separation}
    if method not in oracles:
        raise unknown("method", method, oracles)
    sems = list(labelled(sems).values())
    if target not in sems[0].observed:
        raise unknown("observed node", target, sems[0].observed)
    predictors = [node for node in sems[0].observed if node != target]
    if len(predictors) > MOST_BOUNDED and (listing or method == "exact"):
        raise DataError(
            f"{len(predictors):,} predictors are too many to search; the limit is {MOST_BOUNDED}. "
            'Call `identifiable_causes` with method="graph".'
        )
    test = oracles[method](sems, predictors, target)
    return Search(test, len(predictors), alpha=0.5, progress=False), predictors


def identifiable_causes(
    sems: Mapping[Any, SEM] | Iterable[SEM], target: Hashable, *, method: str = "exact"
) -> Causes:
    """The predictors that are in every invariant set, found without sampling.

    Parameters
    ----------
    sems : list or dict of SEM
        One model for each environment.
    target : node
    method : {"exact", "graph"}
        "exact" is for linear Gaussian models: a set is invariant if one regression, with one
        noise variance, holds in all environments. Changes of less than about a millionth of the
        target's standard deviation go unseen. "graph" is for any mechanisms, and assumes
        faithfulness: a set is invariant if it d-separates the environment from the target in the
        union of the graphs. The environment points to each node whose mechanism is not the same
        in all models; functions count as the same only if they are the same object.

    Returns
    -------
    tuple
        The names, in the order of the nodes. Its attribute `rejected` says if no set is invariant.

    Examples
    --------
    >>> from icplib import SEM, identifiable_causes
    >>> sem = SEM.linear({"a": {}, "y": {"a": 2.0}, "c": {"y": 1.0}})
    >>> identifiable_causes([sem, sem.do(a=1.5)], "y")
    ('a',)
    >>> identifiable_causes([sem, sem.shift_noise(y=1.0)], "y", method="graph")
    ()  # rejected: no set is invariant
    """
    search, predictors = _search(sems, target, method)
    if isinstance(test := search.test, Separation):
        # A cause is in any one separator, and no other separator can do without it.
        some = test.separator(restricted={*predictors})
        needed = {n for n in some or () if test.separator(restricted={*predictors} - {n}) is None}
        proven, rejected = [node in needed for node in predictors], some is None
    else:
        proven, rejected = search.intersection().tolist(), search.smallest is None
        if search.open.any():
            raise DataError(f"{len(predictors)} predictors are too many to search. {USE_GRAPH}")
    causes = Causes(compress(predictors, proven))
    causes.rejected = rejected
    return causes


def invariant_sets(
    sems: Mapping[Any, SEM] | Iterable[SEM], target: Hashable, *, method: str = "exact"
) -> list[tuple]:
    """All invariant sets, the smallest first. The arguments are those of `identifiable_causes`.

    >>> from icplib import SEM, invariant_sets
    >>> sem = SEM.linear({"a": {}, "y": {"a": 2.0}, "c": {"y": 1.0}})
    >>> invariant_sets([sem, sem.do(a=1.5)], "y")
    [('a',), ('a', 'c')]
    """
    search, predictors = _search(sems, target, method, listing=True)
    sets = sorted(search.accepted_sets().tolist(), key=lambda s: (-sum(s), s), reverse=True)
    return [tuple(compress(predictors, members)) for members in sets]
