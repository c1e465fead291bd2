"""The structural equation model: interventions, samples and exact moments."""

import graphlib
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from icplib.arrays import FloatArray
from icplib.data.dataset import labels
from icplib.errors import DataError, unknown
from icplib.limits import check_cells
from icplib.sem.mechanisms import GLM, Linear, Mechanism, ReadOnly
from icplib.sem.noise import affine, as_law

IN_PARTS = "Draw it in parts, from one generator."
MECHANISMS = "{parent: weight}, or a Linear, Additive, GLM or Function"


@dataclass(frozen=True, repr=False)
class SEM:
    """A structural equation model. It never changes: an intervention returns a new one.

    Parameters
    ----------
    mechanisms : mapping
        For each node a `Linear`, `Additive`, `GLM` or `Function`. A plain ``{parent: weight}``
        is linear, with N(0, 1) noise.
    hidden : collection
        Nodes that act on the others, but are left out of samples and moments.

    Attributes
    ----------
    intervened : frozenset
        The nodes on which we intervened to arrive at this model.

    Examples
    --------
    >>> from icplib.sem import GLM, SEM
    >>> sem = SEM({"dose": {}, "cured": GLM({"dose": 2.0}), "bill": {"cured": 1.0}})
    >>> sem.do(dose=1.5).sample(100, rng=0).shape
    (100, 3)
    """

    mechanisms: Mapping[Hashable, Any]
    hidden: Collection[Hashable] = ()
    intervened: frozenset = field(default=frozenset(), compare=False)

    def __post_init__(self) -> None:
        given = {n: Linear(m) if isinstance(m, Mapping) else m for n, m in self.mechanisms.items()}
        for node in (n for n, mechanism in given.items() if not isinstance(mechanism, Mechanism)):
            raise DataError(f"Node {node!r} needs {MECHANISMS}, not {given[node]!r}.")
        hidden = frozenset([self.hidden] if isinstance(self.hidden, str) else self.hidden)
        object.__setattr__(self, "mechanisms", ReadOnly(given))  # a frozen class refuses `=`
        object.__setattr__(self, "hidden", hidden)
        self.require(hidden.union(*(mechanism.parents for mechanism in given.values())))
        _ = self.order  # so that a cycle is refused at once

    @classmethod
    def linear(
        cls,
        weights: Mapping[Any, Mapping[Any, float]],
        *,
        noise: Mapping | None = None,
        intercepts: Mapping | None = None,
        hidden: Collection[Hashable] = (),
    ) -> "SEM":
        """A linear model from ``{node: {parent: weight}}``.

        `noise` maps nodes to a scipy.stats distribution or to a Gaussian standard deviation;
        the rest have N(0, 1). `intercepts` maps nodes to numbers; the rest have 0.

        >>> from icplib.sem import SEM
        >>> sem = SEM.linear({"a": {}, "y": {"a": 2.0}}, noise={"y": 3.0})
        >>> float(sem.covariance().loc["y", "y"])
        13.0
        """
        noise, intercepts = ({} if given is None else given for given in (noise, intercepts))
        if not (isinstance(noise, Mapping) and isinstance(intercepts, Mapping)):
            raise DataError("`noise` and `intercepts` are given by node, as in {'y': 2.0}.")
        sem = cls(
            {n: Linear(w, intercepts.get(n, 0.0), noise.get(n, 1.0)) for n, w in weights.items()},
            hidden,
        )
        sem.require([*noise, *intercepts])
        return sem

    def __repr__(self) -> str:
        return f"SEM({'; '.join(f'{n} <- {list(self.parents(n))}' for n in self.mechanisms)})"

    def require(self, nodes: Iterable[Hashable]) -> None:
        """Raise a `DataError` unless all of `nodes` are in the model."""
        for node in nodes:
            if node not in self.mechanisms:
                raise unknown("node", node, self.mechanisms)

    def parents(self, node: Hashable) -> tuple:
        """The parents of `node`, in the order of the model's nodes."""
        self.require([node])
        return tuple(sorted(set(self.mechanisms[node].parents), key=self._position.__getitem__))

    @cached_property
    def order(self) -> tuple:
        """All nodes, with parents before their children."""
        parents = {node: mechanism.parents for node, mechanism in self.mechanisms.items()}
        try:
            return tuple(graphlib.TopologicalSorter(parents).static_order())
        except graphlib.CycleError as error:
            cycle = " -> ".join(map(repr, error.args[1]))
            raise DataError(f"The model has a cycle, {cycle}. Remove one of its edges.") from None

    @cached_property
    def observed(self) -> tuple:
        """The nodes that are not hidden, which are the columns of a sample."""
        return tuple(node for node in self.mechanisms if node not in self.hidden)

    @cached_property
    def graph(self) -> nx.DiGraph:
        """The DAG, frozen. Edges into linear and GLM nodes have a "weight"."""
        graph = nx.empty_graph(self.mechanisms, nx.DiGraph)
        for node, mechanism in self.mechanisms.items():
            if isinstance(mechanism, Linear | GLM):
                graph.add_weighted_edges_from((p, node, w) for p, w in mechanism.weights.items())
            else:
                graph.add_edges_from((parent, node) for parent in mechanism.parents)
        return nx.freeze(graph)

    def replace(self, changes: Mapping | None = None, /, **named: Any) -> "SEM":
        """Give nodes new mechanisms, which may have new parents.

        Like every intervention, it takes keywords, or a mapping for names that are not words.

        >>> from icplib.sem import SEM, Linear
        >>> SEM({"a": {}, "b": {}}).replace(b=Linear({"a": 1.0}, noise=0)).parents("b")
        ('a',)
        """
        changes = self._changes(changes, named)
        return SEM({**self.mechanisms, **changes}, self.hidden, self.intervened.union(changes))

    def do(self, values: Mapping | None = None, /, **named: Any) -> "SEM":
        """Cut nodes from their parents, and set each to a constant or draw it from a law.

        >>> from icplib.sem import SEM
        >>> SEM({"a": {}, "y": {"a": 2.0}}).do(a=1.5).mean().tolist()
        [1.5, 3.0]
        """
        values = self._changes(values, named)
        return self.replace({node: Linear(noise=as_law(v)) for node, v in values.items()})

    def shift_noise(self, shifts: Mapping | None = None, /, **named: Any) -> "SEM":
        """Add to nodes' noise a constant, or an independent draw from a law for each row.

        >>> from icplib.sem import SEM
        >>> SEM({"a": {}, "y": {"a": 2.0}}).shift_noise(y=1.0).mean().tolist()
        [0.0, 1.0]
        """
        return self._change_noise("shift", self._changes(shifts, named))

    def scale_noise(self, factors: Mapping | None = None, /, **named: Any) -> "SEM":
        """Multiply nodes' noise by a constant, or by an independent draw for each row.

        >>> from icplib.sem import SEM
        >>> float(SEM({"a": {}}).scale_noise(a=2.0).covariance().loc["a", "a"])
        4.0
        """
        return self._change_noise("scale", self._changes(factors, named))

    def reveal(self) -> "SEM":
        """The same model with nothing hidden."""
        return SEM(self.mechanisms, (), self.intervened)

    def sample_array(self, n: int, rng: Any = None) -> FloatArray:
        """As `sample`, but a plain array with one column for each of `observed`."""
        if not isinstance(n, int | np.integer) or n < 0:
            raise DataError(f"The number of rows must be a whole number, not {n!r}.")
        check_cells(int(n) * len(self.mechanisms), "The sample", IN_PARTS)
        values, rng = np.empty((len(self.mechanisms), n)), np.random.default_rng(rng)
        for node in self.order:
            mechanism = self.mechanisms[node]
            try:
                drawn = mechanism.draw(values[self._rows(mechanism.parents)], rng)
                np.copyto(values[self._position[node]], drawn)  # unlike `=`, it refuses None
            except (TypeError, ValueError) as error:
                raise DataError(f"The mechanism of {node!r} failed: {error}") from error
        return values[self._rows(self.observed)].T

    def sample(self, n: int, rng: Any = None) -> pd.DataFrame:
        """Draw `n` independent rows. `rng` is a seed or a NumPy generator.

        >>> from icplib.sem import SEM
        >>> SEM({"a": {}, "y": {"a": 2.0}}).sample(5, rng=0).columns.tolist()
        ['a', 'y']
        """
        return pd.DataFrame(self.sample_array(n, rng), columns=labels(self.observed), copy=False)

    def mean(self) -> pd.Series:
        """The exact means of a linear model."""
        effects = self._effects()
        intercepts = [mechanism.intercept for mechanism in self.mechanisms.values()]
        return pd.Series(effects @ (self._noise("mean") + intercepts), labels(self.observed))

    def covariance(self) -> pd.DataFrame:
        """The exact covariance matrix of a linear model."""
        effects = self._effects()
        covariance = effects * self._noise("variance") @ effects.T
        return pd.DataFrame(covariance, labels(self.observed), labels(self.observed))

    def total_effects(self) -> pd.DataFrame:
        """In a linear model, how far the column's mean moves per unit of do(row).

        >>> from icplib.sem import SEM
        >>> sem = SEM({"a": {}, "b": {"a": 2.0}, "y": {"a": 1.0, "b": 3.0}})
        >>> float(sem.total_effects().loc["a", "y"])
        7.0
        """
        effects = self._effects().T[self._rows(self.observed)]
        return pd.DataFrame(effects, labels(self.observed), labels(self.observed))

    def draw(self, target: Hashable = None, **options: Any) -> Any:
        """Draw the graph. See `icplib.sem.drawing.draw` for the options."""
        from icplib.sem.drawing import draw

        return draw(self, target, **options)

    def _changes(self, changes: Mapping | None, named: dict) -> dict:
        changes = named if changes is None else {**changes, **named}
        self.require(changes)
        return changes

    def _change_noise(self, how: str, amounts: Mapping) -> "SEM":
        changes = {}
        for node, amount in amounts.items():
            old = self.mechanisms[node]
            if isinstance(old, GLM):
                raise DataError(f"Node {node!r} is a GLM, with no noise to {how}. Use replace.")
            changes[node] = replace(old, noise=affine(old.noise, **{how: as_law(amount)}))
        return self.replace(changes)

    def _effects(self) -> FloatArray:
        """The matrix that writes the observed nodes as effects @ (intercepts + noise)."""
        check_cells(len(self.mechanisms) ** 2, "The table of effects", "Use a sample instead.")
        effects = np.eye(len(self.mechanisms))
        for node in self.order:
            mechanism = self.mechanisms[node]
            if not isinstance(mechanism, Linear):
                raise DataError(f"Node {node!r} is not linear, so use a large sample instead.")
            through_parents = mechanism.weighted_sum(effects[self._rows(mechanism.parents)])
            effects[self._position[node]] += through_parents
        return effects[self._rows(self.observed)]

    def _noise(self, moment: str) -> FloatArray:
        """The "mean" or the "variance" of each node's noise."""
        moments = np.array([getattr(m.noise, moment) for m in self.mechanisms.values()], float)
        for node in compress(self.mechanisms, ~np.isfinite(moments)):
            raise DataError(f"The noise of {node!r} has no finite {moment}. Choose lighter tails.")
        return moments

    @cached_property
    def _position(self) -> dict[Hashable, int]:
        return {node: j for j, node in enumerate(self.mechanisms)}

    def _rows(self, nodes: Iterable[Hashable]) -> list[int]:
        return [self._position[node] for node in nodes]


def labelled(sems: Mapping[Any, SEM] | Iterable[SEM]) -> dict[Any, SEM]:
    """The models of several environments by label, checked to have the same observed nodes."""
    if isinstance(sems, Iterable):
        sems = dict(sems if isinstance(sems, Mapping) else enumerate(sems))
    if not (isinstance(sems, dict) and sems and all(isinstance(s, SEM) for s in sems.values())):
        raise DataError("Pass a list or a dict of SEMs, one for each environment.")
    seen = [set(sem.observed) for sem in sems.values()]
    if odd := ", ".join(sorted(map(repr, set.union(*seen) - set.intersection(*seen)))):
        raise DataError(f"Every environment must observe the same nodes; some lack {odd}.")
    return sems


def sample_environments(
    sems: Mapping[Any, SEM] | Iterable[SEM],
    n: int | Sequence[int],
    rng: Any = None,
    *,
    column: Hashable = "environment",
) -> pd.DataFrame:
    """Sample several models into one table, with a column that says where each row is from.

    Parameters
    ----------
    sems : list or dict of SEM
        One model for each environment. The labels are the dict's keys, or 0, 1, ...
    n : int or list of int
        The rows of each environment.
    rng : seed or numpy.random.Generator
    column : str
        The name of the added column.

    Examples
    --------
    >>> from icplib.sem import SEM, sample_environments
    >>> sem = SEM({"rain": {}, "crop": {"rain": 2.0}})
    >>> sample_environments({"dry": sem, "wet": sem.do(rain=2)}, [1, 2], rng=0).environment.tolist()
    ['dry', 'wet', 'wet']
    """
    sems, rng = labelled(sems), np.random.default_rng(rng)
    sizes: Any = n if isinstance(n, Collection) else [n] * len(sems)
    if len(sizes) != len(sems):
        raise DataError(f"There are {len(sems)} models but {len(sizes)} sizes. Give one each.")
    nodes = next(iter(sems.values())).observed
    if column in nodes:
        raise DataError(f"A node is called {column!r}. Pass another name as `column`.")
    rows = sum(int(size) for size in sizes if isinstance(size, int | np.integer))
    check_cells(rows * len(nodes), "The sample", IN_PARTS)
    parts = [sem.sample(size, rng) for sem, size in zip(sems.values(), sizes, strict=True)]
    table = pd.concat(parts, ignore_index=True)  # it matches the columns by name
    table[column] = labels(list(sems)).repeat(list(sizes))
    return table
