"""Branch and bound over blocks of sets: discard by the bound, evaluate if small, else split.

A block is every set that holds `required` and any of the `free` variables. Blocks with the same
free variables travel together, so that a test is always asked about many at once.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from math import comb

import numpy as np

from icplib.arrays import BoolArray, FloatArray, Sets
from icplib.models.work import CALL, SLOW
from icplib.search.budget import Budget
from icplib.search.interface import Test

#: For each required set, the p-value that its supersets must exceed to matter to the question.
Floor = Callable[[Sets], FloatArray]

MOST_SETS = 2**14  # in one batch: enough to hide the cost of a call, and still a few megabytes
MOST_BLOCKS = 512  # in one batch; larger ones would delay the promising blocks
MOST_BOUNDED = 128  # with more variables than this, a bound costs more than it saves


@dataclass(frozen=True, eq=False)
class Blocks:
    """A batch of blocks, holding only sets of at most `max_size` variables."""

    required: Sets
    free: BoolArray
    max_size: int

    @property
    def room(self) -> int:
        """How many free variables can still be taken."""
        return min(int(self.free.sum()), self.max_size - int(self.required.sum(axis=1).min()))

    @property
    def size(self) -> int:
        """The number of sets in the largest block."""
        free, room = int(self.free.sum()), self.room
        return 2**free if room == free else sum(comb(free, k) for k in range(room + 1))

    def __getitem__(self, which: slice | np.ndarray) -> "Blocks":
        return replace(self, required=self.required[which])

    def split(self, variables: np.ndarray) -> "Blocks":
        """Decide these free variables in every possible way."""
        choices = _subsets(len(variables), self.room)
        required = np.repeat(self.required.T, choices.shape[1], axis=1)
        required[variables] = np.tile(choices, len(self.required))
        free = self.free.copy()
        free[variables] = False
        if self.max_size < len(free):
            required = required[:, required.sum(axis=0) <= self.max_size]
        return Blocks(required.T, free, self.max_size)

    def sets(self) -> Sets:
        return self.split(np.flatnonzero(self.free)).required


def _subsets(n: int, most: int) -> BoolArray:
    """The subsets of n things with at most `most` members, as columns."""
    if most >= n:
        return (np.arange(2**n) >> np.arange(n)[::-1, None]) & 1 > 0
    members = [list(chosen) for k in range(most + 1) for chosen in combinations(range(n), k)]
    choices = np.zeros((n, len(members)), bool)
    for column, chosen in enumerate(members):
        choices[chosen, column] = True
    return choices


@dataclass(frozen=True)
class Walk:
    """One question's passage through the blocks. `floor` may rise as it learns."""

    test: Test
    floor: Floor
    budget: Budget
    whole: bool = False  # True if `floor` stays put, so that no answer can spare a later one

    def batches(self, start: Blocks) -> Iterator[Sets]:
        """Every set that may exceed its floor, in batches, the most promising first."""
        stack = [start]
        while stack:
            blocks, bounds = self._prune(stack.pop())
            if not len(blocks.required):
                yield blocks.required  # lets the caller take turns between walks
            elif self._is_small(blocks):
                sets = blocks.sets()
                yield from self.sift(sets, self.ceilings(sets))
            else:
                stack += self._split(blocks, bounds)

    def ceilings(self, sets: Sets) -> FloatArray:
        """Bounds on single sets' p-values, if these are much quicker than the p-values."""
        ceilings = np.ones(len(sets))
        if self.test.bound_cost is not None and self.test.bound_cost < self.test.cost / 4:
            matter = self.floor(sets) < 1
            ceilings[matter] = self._bounds(sets[matter], sets[matter])
        return ceilings

    def sift(self, sets: Sets, ceilings: FloatArray) -> Iterator[Sets]:
        """Hand out the sets in batches, dropping those that cease to matter on the way."""
        count = most = MOST_SETS
        if self.test.cost > SLOW:
            # Little work at first, since each answer can spare later ones; then larger batches.
            count, most = (
                max(1, int(c / self.test.cost)) for c in (self.test.call_cost, 512 * CALL)
            )
            count = most if self.whole else count
            order = np.lexsort([sets.sum(axis=1), -ceilings])
            sets, ceilings = sets[order], ceilings[order]
        while len(sets):
            matter = ceilings > self.floor(sets)
            if not matter.all():
                sets, ceilings = sets[matter], ceilings[matter]
            yield sets[:count]
            sets, ceilings = sets[count:], ceilings[count:]
            count = min(most, 3 * count)

    def estimate(self, blocks: Blocks, cost: float) -> float:
        """The work in a walk that spends `cost` on each set handed out, from a random descent."""
        rng = np.random.default_rng(0)
        total, weight = 0.0, 1.0
        while True:
            if len(blocks.required) > 64:  # enough for a rough share of those discarded
                weight *= len(blocks.required) / 64
                blocks = blocks[np.sort(rng.choice(len(blocks.required), 64, replace=False))]
            if self._bounded(blocks):
                total += weight * len(blocks.required) * (self.test.bound_cost or 0)
            blocks, bounds = self._prune(blocks)
            if not len(blocks.required):
                return total
            if blocks.max_size < len(blocks.free) and not self._bounded(blocks):
                return total + weight * len(blocks.required) * min(blocks.size, 1e300) * cost
            if not blocks.free.any():
                return total + weight * len(blocks.required) * cost
            blocks = blocks.split(self._influential(blocks, bounds, 3))

    def _bounded(self, blocks: Blocks) -> bool:
        """Whether to bound the blocks: not if all their sets take no longer than a few calls."""
        if self.test.bound_cost is None or len(blocks.free) > MOST_BOUNDED:
            return False
        quickest = min(self.test.cost, self.test.bound_cost)
        return len(blocks.required) * blocks.size > min(10 * CALL / quickest, MOST_SETS)

    def _bounds(self, required: Sets, allowed: Sets) -> FloatArray:
        if not len(required):
            return np.empty(0)
        self.budget.spend(2 * self.test.call_cost + len(required) * (self.test.bound_cost or 0))
        return self.test.bounds(required, allowed)

    def _prune(self, blocks: Blocks) -> tuple[Blocks, FloatArray]:
        """Discard the blocks that cannot matter."""
        self.budget.spend(CALL / 10)
        floors = self.floor(blocks.required)
        blocks, floors = blocks[floors < 1], floors[floors < 1]
        if not (len(floors) and self._bounded(blocks)):
            return blocks, np.ones(len(floors))
        bounds = self._bounds(blocks.required, blocks.required | blocks.free)
        return blocks[bounds > floors], bounds[bounds > floors]

    def _is_small(self, blocks: Blocks) -> bool:
        """Whether to evaluate the blocks, because further bounds would cost as much."""
        if len(blocks.required) * blocks.size > min(MOST_SETS, 2**24 // (len(blocks.free) + 1)):
            return False
        if not self._bounded(blocks):
            return True
        # A split makes up to 8 blocks, each with a bound to pay for.
        return blocks.size <= 8 * max(1, (self.test.bound_cost or 0) / self.test.cost)

    def _influential(self, blocks: Blocks, bounds: FloatArray, count: int) -> np.ndarray:
        """The free variables that matter most to the most promising block."""
        free = np.flatnonzero(blocks.free)
        if len(blocks.free) <= MOST_BOUNDED:
            self.budget.spend(CALL / 2)
            required = blocks.required[bounds.argmax()]
            influence = self.test.influence(required, required | blocks.free)
            free = free[np.argsort(-influence[free], kind="stable")]
        return free[:count]

    def _split(self, blocks: Blocks, bounds: FloatArray) -> list[Blocks]:
        """Smaller blocks in batches, the most promising last."""
        # Few blocks are split on several variables at once, to fill a batch.
        count = 3 if len(bounds) <= 8 else 2 if len(bounds) <= MOST_BLOCKS // 4 else 1
        pieces = [slice(None)]
        if len(bounds) > MOST_BLOCKS // 2:
            pieces = [slice(len(bounds) // 2), slice(len(bounds) // 2, None)]
        batches = []
        for piece in sorted(pieces, key=lambda piece: bounds[piece].max()):
            children = blocks[piece].split(self._influential(blocks[piece], bounds[piece], count))
            sizes = children.required.sum(axis=1)
            if sizes.max() + children.free.sum() > blocks.max_size:
                # Under a cap, blocks with equal room are equally large.
                batches += [children[sizes == size] for size in np.unique(sizes)[::-1]]
            else:
                batches.append(children)
        return batches
