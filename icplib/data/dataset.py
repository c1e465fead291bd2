"""Checked data: what every model and test works on."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from icplib.arrays import BoolArray, FloatArray, IntArray, Sets
from icplib.data.families import Family
from icplib.data.rows import Rows

ALWAYS = -1  # the owner of a column that is in every set


@dataclass(frozen=True, eq=False)
class Target:
    """The target in its own units."""

    name: Hashable
    values: FloatArray  # for a binomial target, the share of successes; or a category's number
    family: Family = Family()
    success: Hashable | None = None  # the value counted as 1, if there are just two
    categories: tuple[Hashable, ...] = ()  # of an ordinal or a multinomial target
    focus: int = 0  # the multinomial category whose scores the model gives
    event: str = ""  # what counts as the event, in words

    @property
    def compared(self) -> tuple[Hashable, ...]:
        """The categories that have coefficients of their own, against the first."""
        return self.categories[1:] if self.family.name == "multinomial" else ()


class Bend(NamedTuple):
    """A column computed from others: a piece of a curve, or a product."""

    name: str
    sources: tuple[Hashable, ...]  # those columns
    values: FloatArray


@dataclass(frozen=True, eq=False)
class Dataset:
    """Numbers only, with the rows sorted by environment.

    A variable is what the user names, and may own several columns: the dummies of a
    categorical, or the bends of a curve. The intercept is not a column.
    """

    x: FloatArray  # (rows, columns), column-major: (value - center) / scale; a constant is 0
    target: Target
    rows: Rows
    environments: tuple[Hashable, ...]
    variables: tuple[Hashable, ...]  # the candidates
    owner: IntArray  # for each column, its variable's position, or ALWAYS; never decreasing
    columns: tuple[Hashable, ...]
    center: FloatArray
    scale: FloatArray
    dropped: int = 0  # rows left out by missing="drop"
    loss: str = ""  # a sentence, if that lost much of the table or a whole environment
    independent: bool = False  # whether the user vouches for that
    #: The sources of each column that is a `Bend`. It is in a set when they all are.
    bends: Mapping[Hashable, tuple[Hashable, ...]] = field(default_factory=dict)
    splines: bool = False  # whether those are whole spline bases, and not a few chosen terms
    uneven: bool = False  # whether the size of the noise is known to follow the predictors

    @property
    def y(self) -> FloatArray:
        return self.target.values

    @property
    def sizes(self) -> IntArray:
        """The number of rows in each environment."""
        return self.rows.sizes

    @property
    def everything(self) -> BoolArray:
        """The set of all the variables."""
        return np.ones(len(self.variables), bool)

    @cached_property
    def varies(self) -> BoolArray:
        """Whether each column takes more than one value."""
        return np.array([(column != column[0]).any() for column in self.x.T], bool)

    @cached_property
    def widths(self) -> IntArray:
        """For each column, how many columns have the same owner."""
        return np.bincount(self.owner - ALWAYS)[self.owner - ALWAYS]

    @cached_property
    def is_bend(self) -> BoolArray:
        """Whether each column was computed from others."""
        return np.array([name in self.bends for name in self.columns], bool)

    @cached_property
    def is_numeric(self) -> BoolArray:
        """Whether each of the user's columns takes more than two values."""
        between = [((column > column.min()) & (column < column.max())).any() for column in self.x.T]
        return np.array(between, bool) & ~self.is_bend

    @property
    def adapted(self) -> bool:
        """Whether the data have led to a wider model than the one asked for."""
        return self.uneven or bool(self.bends and not self.splines)

    @property
    def reported(self) -> BoolArray:
        """Which columns get an interval: the candidates', but for bends that the data chose."""
        return (self.owner != ALWAYS) & (self.splines | ~self.is_bend)

    @cached_property
    def effects(self) -> pd.Series:
        """For each interval, by name, its column. A multinomial target gives a column several."""
        columns, compared = np.flatnonzero(self.reported), self.target.compared
        names = [self.columns[j] for j in columns]
        each = [f"{name} -> {category}" for name in names for category in compared]
        return pd.Series(columns.repeat(len(compared) or 1), labels(each or names))

    @cached_property
    def _joint(self) -> list[tuple[int, list[int]]]:
        """Each column that is computed from several others, and these, by position."""
        joint = [(j, self.bends[self.columns[j]]) for j in np.flatnonzero(self.is_bend).tolist()]
        return [(j, [*map(self.columns.index, names)]) for j, names in joint if len(names) > 1]

    def columns_of(self, sets: Sets) -> BoolArray:
        """Which columns each set uses: (..., variables) becomes (..., columns)."""
        always = np.ones((1, *sets.shape[:-1]), bool)
        takes = np.concatenate([sets.T, always])[self.owner]
        for column, sources in self._joint:
            takes[column] = takes[sources].all(axis=0)
        return takes.T

    def owners(self, columns: IntArray) -> BoolArray:
        """The set of variables that own some candidate columns, given by position."""
        return np.bincount(self.owner[columns], minlength=len(self.variables)) > 0

    def by_variable(self, values: ArrayLike, columns: IntArray | slice = slice(None)) -> FloatArray:
        """Add up a value for each of `columns` into one for each candidate variable."""
        sums = np.bincount(self.owner[columns] - ALWAYS, values, len(self.variables) + 1)
        return np.asarray(sums[1:], float)

    def original(self, columns: int | IntArray | BoolArray | slice) -> FloatArray:
        """Some columns in the user's units."""
        return self.x[:, columns] * self.scale[columns] + self.center[columns]

    def outcomes(self) -> FloatArray:
        """The target as the rows of a design, with all that an effect of it may depend on."""
        y, rows = self.y, self.rows
        if self.target.compared:
            return 1.0 * (y == np.arange(1, len(self.target.categories))[:, None])
        given = [y, rows.offset, rows.trials, None if rows.trials is None else y * rows.trials]
        if self.target.family.name == "cox":
            logs = np.log(np.maximum(y, y[y > 0].min()))
            given += [logs] if rows.event is None else [logs, rows.event, logs * rows.event]
        return np.array([values for values in given if values is not None])

    def names(self, members: BoolArray) -> tuple[Hashable, ...]:
        """The variables in one set."""
        return tuple(self.variables[j] for j in np.flatnonzero(members))

    def with_variables(self, members: BoolArray) -> Dataset:
        """The same rows with fewer candidates."""
        if members.all():
            return self
        fewer = self.with_columns(np.flatnonzero(self.columns_of(members)))
        position = np.append(np.cumsum(members) - 1, ALWAYS)
        return replace(fewer, variables=self.names(members), owner=position[fewer.owner])

    def with_bends(self, bends: Sequence[Bend]) -> Dataset:
        """The same variables with more columns. Each follows the last of its sources."""
        if not bends:
            return self
        last = [max(map(self.columns.index, bend.sources)) for bend in bends]
        x = np.vstack([self.x.T, *(bend.values for bend in bends)])
        center, scale = standardise(x[len(self.columns) :])
        wider = replace(
            self,
            x=x.T,
            owner=np.append(self.owner, self.owner[last]),
            columns=self.columns + tuple(bend.name for bend in bends),
            center=np.append(self.center, center),
            scale=np.append(self.scale, scale),
            bends={**self.bends, **{bend.name: bend.sources for bend in bends}},
        )
        return wider.with_columns(np.argsort([*range(len(self.columns)), *last], kind="stable"))

    def with_rows(self, kept: BoolArray) -> Dataset:
        """The same variables on fewer rows. An environment left with none disappears."""
        x = self.x.T.compress(kept, axis=1)
        center, scale = standardise(x)  # again, since the default test puts knots at fixed values
        present = np.flatnonzero(np.bincount(self.rows.environment[kept]))
        return replace(
            self,
            x=x.T,
            center=self.center + self.scale * center,
            scale=self.scale * scale,
            target=replace(self.target, values=self.y[kept]),
            rows=self.rows.take(kept),
            environments=tuple(self.environments[e] for e in present),
        )

    def straight(self) -> Dataset:
        """The same variables under the plainest model."""
        return replace(
            self.with_columns(np.flatnonzero(~self.is_bend)), splines=False, uneven=False
        )

    def shaped_like(self, other: Dataset) -> Dataset:
        """Some of the same table's variables, with what the other selection has been given."""
        bends = [
            Bend(str(name), sources, other.original(other.columns.index(name)))
            for name, sources in other.bends.items()
            if set(sources) <= set(self.columns) and not other.splines
        ]
        return replace(self.with_bends(bends), uneven=other.uneven)

    def sample(self, rows: int) -> Dataset:
        """About so many rows, mostly from the largest environments. Each keeps at least one."""
        if len(self.y) <= rows:
            return self
        sizes = np.sort(self.sizes)
        cap = np.max((rows - (sizes.cumsum() - sizes)) / np.arange(len(sizes), 0, -1))
        kept = np.random.default_rng(0).random(len(self.y)) < self.rows.repeat(cap / self.sizes)
        kept[self.rows.starts[:-1]] = True
        return self.with_rows(kept)

    def describe(self) -> str:
        """The model in words."""
        target, family = self.target, self.target.family
        if family.linear:
            return "least-squares model" if self.bends else "linear model"
        words = f"{family.kind.title} model" + f" with the {family.link} link" * family.glm
        if target.categories:
            words += f" of {len(target.categories)} categories"
        if self.rows.offset is not None:
            words += " and an offset"
        if family.alpha is None:
            words += ", its overdispersion estimated for each set"
        if self.rows.trials is not None:
            words += ", for successes out of trials"
        words += f", for the event {target.event}" * bool(target.event)
        if family.name == "cox":
            censored = 0 if self.rows.event is None else (self.rows.event == 0).sum()
            words += f" ({len(self.y) - censored:,} events, {censored:,} censored)"
        return words

    def with_columns(self, kept: IntArray) -> Dataset:
        """The same variables, with only these columns."""
        columns = tuple(self.columns[j] for j in kept)
        return replace(
            self,
            x=self.x.T[kept].T,
            owner=self.owner[kept],
            columns=columns,
            center=self.center[kept],
            scale=self.scale[kept],
            bends={name: self.bends[name] for name in columns if name in self.bends},
        )


def labels(names: Sequence[Hashable], title: str | None = None) -> pd.Index:
    """Names as an index, in which a tuple is one name."""
    return pd.Index(names, name=title, tupleize_cols=False)


def standardise(values: FloatArray) -> tuple[Any, Any]:
    """Give a vector, or each row, mean 0 and variance 1, in place. Return centre and scale."""
    low, high = values.min(axis=-1), values.max(axis=-1)
    span = high - low
    varies = span > 1e-15 * np.maximum(abs(low), abs(high))
    center = np.where(varies, values.mean(axis=-1), low)
    values -= center[..., None]
    extreme = varies & ((span < 1e-100) | (span > 1e100))  # would overflow when squared
    unit = np.where(extreme, span, 1.0)
    shrunk = values / unit[..., None] if extreme.any() else values
    scale = np.where(varies, unit * np.sqrt(np.vecdot(shrunk, shrunk) / values.shape[-1]), 1.0)
    values *= (varies / scale)[..., None]
    return center[()], scale[()]
