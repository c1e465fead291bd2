"""Random graphs and random linear Gaussian models."""

from collections.abc import Hashable, Iterable, Sequence
from numbers import Integral
from typing import Any

import networkx as nx
import numpy as np

from icplib.errors import DataError
from icplib.sem.mechanisms import Linear
from icplib.sem.model import SEM

MOST_NODES, MOST_EDGES = 10_000, 1_000_000  # a draw for each pair then takes 0.8 GB


def _names(nodes: Any, degree: float) -> list[Hashable]:
    """The nodes' names, if a graph on them can have this degree."""
    counted = isinstance(nodes, Integral)
    given: Any = range(nodes) if counted else list(nodes) if isinstance(nodes, Iterable) else []
    size = len(given)
    if size > MOST_NODES or size * min(degree, size) / 2 > MOST_EDGES:
        raise DataError(
            f"A random graph has at most {MOST_NODES:,} nodes and {MOST_EDGES:,} expected edges. "
            "Ask for fewer nodes, or a lower degree."
        )
    names = [f"x{j}" for j in given] if counted else given
    if not size or len(set(names)) < size:
        raise DataError(f"Give a whole number of nodes, or distinct names, not {nodes!r}.")
    if not 0 <= degree <= size - 1:
        raise DataError(f"With {size} nodes the degree must be from 0 to {size - 1}, not {degree}.")
    return names


def random_dag(nodes: int | Sequence, degree: float = 2.0, rng: Any = None) -> nx.DiGraph:
    """A random DAG in which a node has `degree` neighbours on average.

    The nodes (names, or how many of x0, x1, ...) are shuffled into a causal order, which is
    ``list(graph)``. Each pair is then joined with probability degree / (nodes - 1).

    >>> from icplib import random_dag
    >>> random_dag(4, degree=3, rng=0).number_of_edges()
    6
    """
    names, rng = _names(nodes, degree), np.random.default_rng(rng)
    order = [names[j] for j in rng.permutation(len(names))]
    joined = rng.random((len(names), len(names))) < degree / max(len(names) - 1, 1)
    graph = nx.empty_graph(order, nx.DiGraph)
    graph.add_edges_from((order[j], order[i]) for i, j in np.argwhere(np.tril(joined, -1)))
    return graph


def random_sem(
    nodes: int | Sequence,
    degree: float = 2.0,
    rng: Any = None,
    *,
    weights: tuple[float, float] = (0.5, 1.5),
    variances: tuple[float, float] = (0.5, 1.5),
) -> SEM:
    """A linear Gaussian model on a `random_dag`.

    A weight has a random sign and a size uniform on the range `weights`. A noise has mean zero
    and a variance uniform on the range `variances`.

    >>> from icplib import random_sem
    >>> random_sem(["a", "b", "y"], degree=1, rng=0).observed
    ('a', 'b', 'y')
    """
    if not (0 <= weights[0] <= weights[1] and 0 <= variances[0] <= variances[1]):
        raise DataError("`weights` and `variances` are ranges (low, high), with 0 <= low <= high.")
    names, rng = _names(nodes, degree), np.random.default_rng(rng)
    graph = random_dag(names, degree, rng)
    sizes, signs = rng.uniform(*weights, graph.size()), rng.random(graph.size()) - 0.5
    slopes = iter(np.copysign(sizes, signs).tolist())
    sds = iter(np.sqrt(rng.uniform(*variances, len(names))).tolist())
    return SEM({n: Linear({p: next(slopes) for p in graph.pred[n]}, 0, next(sds)) for n in names})
