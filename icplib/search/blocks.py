"""Branch and bound over blocks of sets: discard by the bound, evaluate if small, else split.

A block is every set that holds `required` and any of the `free` variables. Blocks with equally
many free variables travel together, so that a test is always asked about many at once.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np

from icplib.arrays import BoolArray, FloatArray, IntArray, Sets
from icplib.models.work import CALL, SLOW, price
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
    free: IntArray  # (blocks, free variables), by position
    max_size: int

    @property
    def allowed(self) -> Sets:
        allowed = self.required.copy(order="K")
        np.put_along_axis(allowed, self.free, True, axis=1)
        return allowed

    @property
    def room(self) -> int:
        """How many free variables can still be taken."""
        return min(self.free.shape[1], self.max_size - int(self.required.sum(axis=1).min()))

    @property
    def size(self) -> int:
        """The number of sets in the largest block."""
        return count_subsets(self.free.shape[1], self.room)

    def __len__(self) -> int:
        return len(self.required)

    def __getitem__(self, which: slice | np.ndarray) -> "Blocks":
        return Blocks(self.required[which], self.free[which], self.max_size)

    def split(self, count: int) -> "Blocks":
        """Decide each block's first `count` free variables in every possible way."""
        first, rest = np.hsplit(self.free, [count])
        choices = _subsets(first.shape[1], self.room)
        required = np.repeat(self.required.T[..., None], choices.shape[1], axis=2)
        required[first, np.arange(len(self))[:, None]] = choices
        sets = required.reshape(len(required), len(self) * choices.shape[1]).T
        parts = Blocks(sets, rest.repeat(choices.shape[1], axis=0), self.max_size)
        return parts[sets.sum(axis=1) <= self.max_size] if self.max_size < len(required) else parts


def count_subsets(n: int, most: int) -> int:
    """The number of subsets of n things with at most `most` members."""
    return 2**n if most >= n else sum(comb(n, k) for k in range(most + 1))


def _subsets(n: int, most: int) -> BoolArray:
    """Those subsets, as columns."""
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
    #: Whether each block is split on its own best variable, and not on its batch's. It then shares
    #: no arithmetic with its neighbours, but a proof can need a hundredth as many blocks.
    apart: bool = False

    def batches(self, start: Blocks) -> Iterator[Sets]:
        """Every set that may exceed its floor, in batches, the most promising first."""
        stack = [start]
        while stack:
            blocks, bounds = self._prune(stack.pop())
            if len(blocks) and self._is_small(blocks):
                sets = blocks.split(blocks.free.shape[1]).required
                yield from self._sift(sets, self.ceilings(sets))
            else:
                stack += self._split(blocks, bounds) if len(blocks) else []
                yield blocks.required[:0]  # lets the caller take turns between walks

    def ceilings(self, sets: Sets) -> FloatArray:
        """Bounds on single sets' p-values, if these are much quicker than the p-values."""
        ceilings = np.ones(len(sets))
        if self.test.bound_cost is not None and self.test.bound_cost < self.test.cost / 4:
            matter = self.floor(sets) < 1
            ceilings[matter] = self._bounds(sets[matter], sets[matter])
        return ceilings

    def estimate(self, blocks: Blocks, cost: float) -> float:
        """The work in a walk that spends `cost` on each set handed out, from a random descent."""
        rng = np.random.default_rng(0)
        total, weight = 0.0, 1.0
        while True:
            if len(blocks) > 64:  # enough for a rough share of those discarded
                weight *= len(blocks) / 64
                blocks = blocks[np.sort(rng.choice(len(blocks), 64, replace=False))]
            total += weight * len(blocks) * (self.test.bound_cost or 0)
            blocks, bounds = self._prune(blocks)
            if not len(blocks):
                return total
            if not self._bounded(blocks):
                return total + weight * len(blocks) * min(blocks.size, 1e300) * cost
            blocks = self._ranked(blocks, bounds).split(3)

    def _sift(self, sets: Sets, ceilings: FloatArray) -> Iterator[Sets]:
        """Hand out the sets in batches, dropping those that cease to matter on the way."""
        count = most = MOST_SETS
        if (test := self.test).cost > SLOW:
            # Little work at first, since each answer can spare later ones; then larger batches.
            count, most = (max(1, int(c / test.cost)) for c in (test.call_cost, 512 * CALL))
            count = most if self.whole else count
            order = np.lexsort([sets.sum(axis=1), -ceilings])
            sets, ceilings = sets[order], ceilings[order]
        while len(sets):
            if not (matter := ceilings > self.floor(sets)).all():
                sets, ceilings = sets[matter], ceilings[matter]
            yield sets[:count]
            sets, ceilings, count = sets[count:], ceilings[count:], min(most, 3 * count)

    def _bounded(self, blocks: Blocks) -> bool:
        """Whether to bound the blocks: not if all their sets take no longer than a few calls."""
        if self.test.bound_cost is None or blocks.required.shape[1] > MOST_BOUNDED:
            return False
        few = min(10 * CALL / min(self.test.cost, self.test.bound_cost), MOST_SETS)
        return blocks.size > 1 and (self.apart or len(blocks) * blocks.size > few)

    def _bounds(self, required: Sets, allowed: Sets) -> FloatArray:
        if not required.size:
            return np.ones(len(required))
        share = min(1, 0.1 + 2 * allowed.mean())  # the price is for sets of half the variables
        cost = (self.test.bound_cost or 0) * share
        self.budget.spend(2 * self.test.call_cost + len(required) * cost)
        return self.test.bounds(required, allowed)

    def _prune(self, blocks: Blocks) -> tuple[Blocks, FloatArray]:
        """Discard the blocks that cannot matter."""
        self.budget.spend(CALL / 10)
        floors = self.floor(blocks.required)
        blocks, floors = blocks[floors < 1], floors[floors < 1]
        if not (len(blocks) and self._bounded(blocks)):
            return blocks, np.ones(len(blocks))
        bounds = self._bounds(blocks.required, blocks.allowed)
        return blocks[bounds > floors], bounds[bounds > floors]

    def _is_small(self, blocks: Blocks) -> bool:
        """Whether to evaluate the blocks, because further bounds would cost as much."""
        if len(blocks) * blocks.size > min(MOST_SETS, 2**24 // (blocks.required.shape[1] + 1)):
            return False
        # A split makes up to 8 blocks, each with a bound to pay for.
        worth = 8 * max(1, (self.test.bound_cost or 0) / self.test.cost)
        return not self._bounded(blocks) or (blocks.size <= worth and not self.apart)

    def _ranked(self, blocks: Blocks, bounds: FloatArray) -> Blocks:
        """The same blocks, with the free variables that matter most first."""
        if blocks.required.shape[1] > MOST_BOUNDED:
            return blocks
        leaders = blocks if self.apart else blocks[np.array([bounds.argmax()])]
        each = price(steps=12) + (self.test.bound_cost or 0) / 3
        self.budget.spend(CALL / 2 + len(leaders) * each)
        influence = self.test.influence(leaders.required, leaders.allowed)
        order = np.argsort(-np.take_along_axis(influence, leaders.free, 1), kind="stable")
        return Blocks(blocks.required, np.take_along_axis(blocks.free, order, 1), blocks.max_size)

    def _split(self, blocks: Blocks, bounds: FloatArray) -> list[Blocks]:
        """Smaller blocks in batches, the most promising last."""
        # Few blocks are split on several variables at once, to fill a batch.
        filled = MOST_BLOCKS // 32 if self.apart else MOST_BLOCKS
        count = 1 + (len(blocks) <= filled // 4) + (len(blocks) <= max(1, filled // 64))
        pieces = np.array_split(np.arange(len(blocks)), 1 + (len(blocks) > MOST_BLOCKS // 2))
        batches = []
        for piece in sorted(pieces, key=lambda piece: bounds[piece].max()):
            children = self._ranked(blocks[piece], bounds[piece]).split(count)
            # Under a cap, only blocks with equal room are equally large.
            room = np.minimum(children.free.shape[1], blocks.max_size - children.required.sum(1))
            batches += [children[room == each] for each in np.unique(room)]
        return batches
