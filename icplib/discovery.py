"""Invariant prediction with every column as the target in turn."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from numbers import Integral
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from pandas.api.types import is_list_like
from tqdm import tqdm

from icplib.arrays import BoolArray, FloatArray
from icplib.data.columns import tidy
from icplib.data.dataset import Dataset, labels
from icplib.data.splines import with_basis
from icplib.data.target import check_event, check_target
from icplib.data.validation import EACH, Column, Names, Table, as_frame, check_data, select, vector
from icplib.display.report import Markup, Report, listing, pvalue_text
from icplib.display.summary import MOST_LINES
from icplib.errors import DataError, checks_spelling, unknown
from icplib.invariance import TestChoice
from icplib.lasso.screening import Screen
from icplib.results.options import Options
from icplib.results.pipeline import analyse, check_capacity
from icplib.search.budget import PATIENCE

MOST_STORED = 7000  # columns; two Gram matrices of this size take 0.8 GB
FEW_ROWS = 100  # so many can be taken out of a shared Gram matrix more cheaply than starting anew


@dataclass(frozen=True, eq=False)
class Discovery:
    """What `discover` found.

    Examples
    --------
    >>> import icplib
    >>> farm = icplib.SEM.linear({"rain": {}, "crop": {"rain": 2.0}})
    >>> data = icplib.sample_environments([farm, farm.shift_noise(rain=2.0)], 200, rng=0)
    >>> icplib.discover(data, "environment").verdicts.to_dict()
    {'rain': 'rejected', 'crop': 'found'}
    """

    #: One row for each edge, with its `cause`, `effect`, and the `effect_pvalue` as in `Result`.
    edges: pd.DataFrame
    #: Each target's verdict. It is "untestable" if the rows left to it are all from one
    #: environment, or all have one value.
    verdicts: pd.Series
    #: The candidates, which are the graph's nodes.
    variables: tuple[Hashable, ...]
    #: What the guarantee rests on, and how many rows were dropped.
    note: str

    @cached_property
    def graph(self) -> nx.DiGraph:
        """The edges as a networkx graph on all the variables."""
        graph = nx.empty_graph(self.variables, nx.DiGraph)
        graph.add_edges_from(zip(self.edges["cause"], self.edges["effect"], strict=True))
        return graph

    def summary(self) -> Report:
        """The edges, what they rest on, and what to do next. It prints, and displays as HTML."""
        edges = self.edges.assign(effect_pvalue=self.edges["effect_pvalue"].map(pvalue_text))
        table = edges.iloc[:MOST_LINES] if len(edges) else "No edges."
        return Report(table, [*self._remarks(), self.note], [*self._next_steps()])

    def _remarks(self) -> Iterator[str]:
        if len(self.edges) > MOST_LINES:
            yield Markup(f"These are the first {MOST_LINES} of the {len(self.edges):,} `edges`.")
        counts = ", ".join(f"{n} {verdict}" for verdict, n in self.verdicts.value_counts().items())
        yield f"Targets: {counts}."
        pairs = list(zip(self.edges["cause"], self.edges["effect"], strict=True))
        order = {pair: i for i, pair in enumerate(pairs)}
        if both := [f"{a} ↔ {b}" for (a, b), i in order.items() if order.get((b, a), -1) > i]:
            yield (
                f"Edges run both ways in {listing(both)}. Without feedback, one of each pair is "
                "wrong: suspect a hidden common cause, or an environment that acts on both."
            )
        if rejected := self.verdicts.index[self.verdicts == "rejected"].tolist():
            yield f"No model fits {listing(rejected)}, so nothing is claimed of what causes that."

    def _next_steps(self) -> Iterator[str]:
        if (self.verdicts == "rejected").any():
            yield Markup(
                "Next: if an environment acts on a rejected target, say so with `intervened`. "
                "If none does, run icp on that target, and diagnose() its result."
            )
        elif (self.verdicts == "undecided").any():
            yield Markup("Next: raise `budget`, or set `screen`, to decide the remaining targets.")
        else:
            yield "Next: run icp on one target, for its intervals and its diagnosis."

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


@checks_spelling()
def discover(
    data: Table,
    environment: Column,
    *,
    targets: Names | None = None,
    intervened: Mapping[Hashable, Names] | Column = None,
    predictors: Names | None = None,
    always: Names = (),
    missing: str = "raise",
    event: Mapping[Hashable, Hashable] | None = None,
    cluster: Column = None,
    time: Column = None,
    independent: bool = False,
    family: Any = "auto",
    test: TestChoice = "auto",
    alpha: float = 0.05,
    tolerance: float | str = 0.0,
    basis: str = "auto",
    max_size: int | None = None,
    screen: str | None = None,
    budget: float = 60.0,
    workers: int = 1,
    progress: bool = True,
) -> Discovery:
    """Run `icp` on each target in turn, at `alpha` divided by the number of targets.

    If each experiment gave one row, make each an environment and pass ``test="chow"``. The
    default test limits the weight of any single row, so there it finds nothing.

    Parameters
    ----------
    data, environment, family, test, tolerance, basis, max_size, screen, budget, progress
        As for `icp`. The budget is for each target.
    targets : names, optional
        The columns to explain; by default, all the candidates.
    intervened : dict, column name or vector, optional
        The columns that were acted on: a dict from environments to names, or for each row a
        name, a list of names or None. A target is analysed without the rows that act on it.
    event : dict, optional
        For each target that is a censored time, the column that marks its events.
    alpha : float
        The greatest chance that any edge at all is false.
    workers : int
        The number of processes, as for joblib: -1 uses every core.
    predictors, always, missing, cluster, time, independent
        As for `icp`. The targets must be among the predictors.

    Returns
    -------
    Discovery
        With the table `edges`, the networkx `graph`, and each target's entry in `verdicts`.

    Examples
    --------
    >>> import icplib
    >>> farm = icplib.SEM.linear({"rain": {}, "crop": {"rain": 2.0}, "price": {"crop": -1.0}})
    >>> worlds = {"usual": farm, "wet": farm.do(rain=2.0), "glut": farm.do(crop=5.0)}
    >>> data = icplib.sample_environments(worlds, 200, rng=0)
    >>> found = icplib.discover(data, "environment", intervened={"wet": "rain", "glut": "crop"})
    >>> list(found.graph.edges)
    [('rain', 'crop'), ('crop', 'price')]
    """
    options = Options(test, tolerance, basis, alpha, max_size, screen, budget)
    if not (isinstance(workers, Integral) and workers):
        raise DataError(f"`workers` must be a whole number other than 0, not {workers!r}.")
    frame = as_frame(data)
    if intervened is not None and not is_list_like(intervened):
        intervened = frame[select(frame, [intervened], {})[0]]
    if isinstance(intervened, pd.Series) and intervened.equals(frame.get(intervened.name)):
        frame = frame.drop(columns=intervened.name)
    if not isinstance(events := {} if event is None else event, Mapping):
        raise DataError("Give `event` as a dict from times to events, such as {'days': 'died'}.")
    marks = {name: select(frame, [events[name]], {})[0] for name in select(frame, [*events], {})}
    if predictors is not None:  # the events are checked with them, and then set aside
        predictors = {*select(frame, predictors, {}), *marks.values()}
    given: dict = {"cluster": cluster, "time": time, "independent": independent, "missing": missing}
    checked = check_data(frame, EACH, environment, predictors=predictors, always=always, **given)
    checked = checked.with_variables(np.array([v not in marks.values() for v in checked.variables]))
    names = checked.variables if targets is None else select(frame, targets, {})
    positions, acted_on = _positions(checked, names), _rows_acted_on(intervened, frame, checked)

    # A screen's cross-products serve every target that is fitted by least squares.
    shared = None if screen is None else Screen.of(screen, with_basis(checked, basis))
    if shared is not None:
        max_size, columns = shared.max_size(max_size), len(shared.data.columns)
        # A whole Gram matrix pays only if a fair share of its columns will be targets.
        if screen == "invariant-lasso" and columns <= min(MOST_STORED, 30 * len(names)):
            shared = shared.stored()
    options = replace(options, alpha=alpha / len(names), max_size=max_size)
    job = delayed(partial(_explain, checked, options, shared, family))

    def column(name: Hashable) -> pd.Series:
        return tidy(frame[name]).take(checked.rows.position)

    ends = {name: check_event(column(mark))[0] for name, mark in marks.items()}
    with tqdm(names, "targets", leave=False, delay=PATIENCE, disable=not progress) as bar:
        answers = Parallel(workers)(
            job(position, column(name), ends.get(name), acted_on.get(name, []))
            for name, position in zip(bar, positions, strict=True)
        )
    verdicts, found = zip(*answers, strict=True)
    edges = pd.DataFrame(chain(*found), columns=["cause", "effect", "effect_pvalue"])
    note = f"With probability at least {1 - alpha:.10g} no edge is false, provided that the model "
    note += "of each edge's effect is right" + f" within tolerance={tolerance!r}" * bool(tolerance)
    note += ", and the screen kept its causes" if screen else ""
    note += "." if max_size is None else f", of which there are at most {max_size}."
    if checked.dropped:
        note += f" Rows dropped for missing values: {checked.dropped:,}. {checked.loss}".rstrip()
    verdict = pd.Series(verdicts, labels(names, "target"), name="verdict")
    return Discovery(edges, verdict, checked.variables, note)


def _explain(
    data: Dataset,
    options: Options,
    shared: Screen | None,
    family: Any,
    position: int,
    values: pd.Series,
    event: FloatArray | None,
    left_out: list[int],
) -> tuple[str, list[tuple[Hashable, Hashable, float]]]:
    """One target's verdict and edges: `icp` on the other variables, without some rows."""
    kept = np.ones(len(values), bool)
    kept[left_out] = False
    values, environments = values[kept] if left_out else values, data.rows.environment[kept]
    if values.nunique() < 2 or environments[0] == environments[-1]:
        return "untestable", []
    target = check_target(values, family if event is None else "cox")
    if event is not None:
        data = replace(data, rows=replace(data.rows, event=event))
    others = np.arange(len(data.variables)) != position

    def subset(members: BoolArray) -> Dataset:
        some = data.with_variables(members)
        return replace(some.with_rows(kept) if left_out else some, target=target)

    try:
        # In a large network the empty set is often accepted, and then no search is needed.
        empty = options.bind(replace(subset(np.zeros_like(others)), independent=True))
        check_capacity(empty, options)
        if empty.pvalues(others[None, :0], options.alpha).item() > options.alpha:
            return "uninformative", []
        few = shared and len(left_out) <= (FEW_ROWS if len(shared.lassos) == 1 else 0)
        if shared and few and (target.family.linear or target.success is not None):
            screen = shared.for_variable(position, left_out)
            result = analyse(data, options, screen, subset)
        else:
            result = analyse(subset(others), options)
    except DataError as error:
        raise DataError(f"With {target.name!r} as the target: {error}") from None
    edges = [(cause, target.name, result.effect_pvalues[cause]) for cause in result.causes]
    return str(result.verdict), edges


def _positions(data: Dataset, targets: Any) -> list[int]:
    """Where the targets stand among the variables, if each can be a target."""
    if len(data.variables) < 2 or not targets:
        raise DataError("`discover` needs a target and at least one other column.")
    position = {name: j for j, name in enumerate(data.variables)}
    for name in targets:
        if name not in position:
            raise DataError(f"The target {name!r} must be one of the candidate `predictors`.")
    _refuse_copies(data)
    return [position[name] for name in targets]


def _refuse_copies(data: Dataset) -> None:
    """Copies would each be named as the cause of the other. A random projection finds them."""
    prints = np.abs(np.random.default_rng(0).normal(size=len(data.y)) @ data.x)
    order = np.argsort(prints)
    for k in np.flatnonzero((np.diff(prints[order]) < 1e-9) & (prints[order[1:]] > 0)):
        first, second = sorted(order[k : k + 2])
        if abs(data.x[:, first] @ data.x[:, second]) > (1 - 1e-12) * len(data.y):
            pair = f"{data.columns[first]!r} and {data.columns[second]!r}"
            raise DataError(f"Columns {pair} are copies, up to their units. Leave one out.")


def _rows_acted_on(
    intervened: Any, frame: pd.DataFrame, data: Dataset
) -> dict[Hashable, list[int]]:
    """For each column, the sorted rows in which it was acted on."""
    if intervened is None:
        return {}
    entries: Any  # pairs of some rows, and what was acted on in them
    if isinstance(intervened, Mapping):
        for label in intervened.keys() - set(data.environments):
            raise unknown("environment", label, data.environments)
        spans = map(range, data.rows.starts[:-1], data.rows.starts[1:])
        entries = zip(spans, map(intervened.get, data.environments), strict=True)
    else:
        if not isinstance(intervened, pd.Series):
            intervened = np.fromiter(intervened, object)  # so that lists of names stay whole
        values = vector(frame, intervened, "vector `intervened`").to_numpy(object)
        entries = (([row], entry) for row, entry in enumerate(values[data.rows.position]))
    acted_on: dict[Hashable, list[int]] = {}
    for span, entry in entries:
        for name in dict.fromkeys(entry) if is_list_like(entry) else [entry]:
            if not (pd.isna(name) or name == ""):
                acted_on.setdefault(name, []).extend(span)
    select(frame, list(acted_on), {})
    return acted_on
