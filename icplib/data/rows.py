"""What belongs to each row, besides its predictors and its target."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from icplib.arrays import BoolArray, FloatArray, IntArray

MOST_UNITS = 250  # further clusters are merged with these, which is valid and bounds the work


class Units:
    """Groups of rows that may be dependent within, but are independent of one another."""

    def __init__(self, labels: IntArray) -> None:
        _, self.label = np.unique(labels % MOST_UNITS, return_inverse=True)
        self.runs = np.flatnonzero(np.diff(self.label, prepend=-1))  # of rows in one unit
        self.order, counts = self.label[self.runs].argsort(), np.bincount(self.label[self.runs])
        self.starts = counts.cumsum() - counts

    def sums(self, values: FloatArray) -> FloatArray:
        """Add up `values` (..., rows) within each unit."""
        if len(self.runs) < len(self.label):
            values = np.add.reduceat(values, self.runs, axis=-1)
        return np.add.reduceat(values.take(self.order, axis=-1), self.starts, axis=-1)

    @cached_property
    def members(self) -> list[IntArray]:
        """The rows of each unit."""
        return np.split(self.label.argsort(), np.bincount(self.label).cumsum()[:-1])


@dataclass(frozen=True, eq=False)
class Rows:
    """Vectors with an entry for each row. The rows are sorted by environment."""

    position: IntArray  # in the user's table
    environment: IntArray  # 0, 1, ...
    trials: FloatArray | None = None
    offset: FloatArray | None = None
    event: FloatArray | None = None  # 1 if the target is a time of death, 0 if it is censored
    cluster: IntArray | None = None
    time: IntArray | None = None  # the rank of the row's time
    block: IntArray | None = None  # a stretch of time, or else of the table, treated as a cluster

    def __len__(self) -> int:
        return len(self.position)

    def take(self, which: IntArray | BoolArray) -> Rows:
        """Some of the rows. An environment left with none gives up its number."""
        vectors = {field.name: getattr(self, field.name) for field in fields(self)}
        taken = {name: values[which] for name, values in vectors.items() if values is not None}
        numbers = np.cumsum(np.bincount(taken["environment"]) > 0) - 1
        return Rows(**taken | {"environment": numbers[taken["environment"]]})

    @property
    def dependent(self) -> bool:
        return self.cluster is not None or self.block is not None

    @property
    def guessed(self) -> bool:
        """Whether there are blocks that only the order of the table suggested."""
        return self.block is not None and self.time is None

    @cached_property
    def units(self) -> list[Units]:
        """The clusters and the blocks, if any. In a panel, the two variances are added."""
        return [Units(labels) for labels in (self.cluster, self.block) if labels is not None]

    def df(self, independent: Any, groups: Sequence[slice] = (slice(None),)) -> Any:
        """A sandwich's degrees of freedom: these or, if less, what each group's units leave."""
        for units in self.units:  # unequal ones count as fewer (Kish)
            sizes = [np.bincount(units.label[own]) for own in groups]
            independent = np.minimum(independent, [s.sum() ** 2 / (s @ s) - 1 for s in sizes])
        return independent

    @cached_property
    def sizes(self) -> IntArray:
        """The number of rows in each environment."""
        return np.bincount(self.environment)

    @cached_property
    def starts(self) -> IntArray:
        """Environment e has the rows starts[e]:starts[e + 1]."""
        return np.append(0, self.sizes.cumsum())

    @cached_property
    def slices(self) -> list[slice]:
        """The rows of each environment."""
        return [slice(start, stop) for start, stop in pairwise(self.starts.tolist())]

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Add up `values` (..., rows) within each environment."""
        return np.add.reduceat(values, self.starts[:-1], axis=-1)

    def repeat(self, values: np.ndarray) -> np.ndarray:
        """Give each row its environment's entry of `values` (..., environments)."""
        return np.repeat(values, self.sizes, axis=-1)
