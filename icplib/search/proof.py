"""Finding the intersection. Only sets that omit a remaining candidate need be tested."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from icplib.arrays import BoolArray, FloatArray, Sets
from icplib.models.tails import SMALLEST
from icplib.models.work import CALL
from icplib.search.blocks import MOST_BOUNDED, MOST_SETS, Walk
from icplib.search.budget import Budget
from icplib.search.moves import climb, greedy_path, neighbours
from icplib.search.state import State

FEW_SETS = 512  # local moves would look at about as many, in some 20 calls
MANY_SETS = 2**20  # with more, a proof must rest on sharp bounds, and not on quick ones
LONGEST_PATH = 12  # greedy additions: few targets have more parents
TURN = 0.5  # nominal seconds on one variable, which is enough to prove most


def prove(known: State, budget: Budget) -> None:
    """Fill `known.proven`: find an accepted set, then prove or clear each of its variables."""
    size = known.block(known.nothing).size
    if size <= FEW_SETS or size * min(known.test.cost, known.test.bound_cost or np.inf) < 20 * CALL:
        list(_exhaust(known, None, budget))  # one walk to the end serves every variable
        known.proven = known.common & (known.smallest is not None)
        return

    _explore(known, None, budget)
    # Most targets have few parents, so small sets are the likeliest to be accepted.
    small = [cap for cap in (2, 3) if known.block(known.nothing, cap).size <= 2 * MOST_SETS]
    caps = [cap for cap in small if cap < known.max_size] + [known.max_size]
    steps: Iterator[float] = chain(*(_exhaust(known, None, budget, cap) for cap in caps))
    while known.smallest is None:
        if next(steps, None) is None:
            return
    for j in np.flatnonzero(known.common).tolist():
        _explore(known, j, budget)
    # The variables take turns, so that a hard one cannot use up the others' share.
    turns = [(j, _exhaust(known, j, budget)) for j in np.flatnonzero(known.common).tolist()]
    rng = np.random.default_rng(0)
    for j, steps in turns:
        until = TURN + 1.1 * budget.spent  # ever longer, as new starts grow less likely to pay
        if any(spent > until for spent in steps):
            turns.append((j, steps))  # a proof that drags on may be of something false
            _explore(known, j, budget, rng.random(len(known.common)) < 0.5)
        else:
            known.proven[j] = known.common[j]


def _exhaust(
    known: State, j: int | None, budget: Budget, cap: int | None = None
) -> Iterator[float]:
    """Test all sets that could clear j, or any variable. Each batch yields the work so far."""
    start = known.block(known.proven, cap, -1 if j is None else j)  # the rest are all rejected
    apart = known.test.bound_cost is not None and start.size > MANY_SETS
    walk = Walk(known.test, partial(_could_clear, known, j), budget, apart=apart)
    for sets in walk.batches(start):
        known.evaluate(sets, walk.floor(sets), budget)
        yield budget.spent


def _explore(known: State, j: int | None, budget: Budget, start: BoolArray | None = None) -> None:
    """Look near `start`, or the best-fitting sets, for an accepted one that omits any j."""
    walk = Walk(known.test, partial(_could_clear, known, j), budget)
    allowed = np.arange(len(known.nothing)) != j
    moves = partial(neighbours, allowed=allowed, max_size=known.max_size)

    def found() -> bool:
        return known.smallest is not None and (j is None or not known.common[j])

    def score(sets: Sets) -> FloatArray | None:
        scores = walk.ceilings(sets)
        hopeful = np.flatnonzero(scores > known.alpha)
        hopeful = hopeful[np.lexsort([sets[hopeful].sum(axis=1), -scores[hopeful]])]
        scores *= SMALLEST  # any set that is tested in full ranks above the rest
        # A slow test sees only the most hopeful few, in batches that are just worth a call.
        step = max(1, int(4 * CALL / known.test.cost))
        for first in range(0, min(len(hopeful), 16 * step), step):
            rows = hopeful[first : first + step]
            if (cost := known.test.cost) < (bound := known.test.bound_cost or 0):
                alone = cost * sets[rows].sum(axis=1) ** 2 / 8  # it is quick only in a tree
                budget.spend(alone.clip(max=bound).sum())
            scores[rows] = known.evaluate(sets[rows], known.at_alpha(rows), budget)
            if found():
                return None
        return scores

    if start is not None:
        climb(start & allowed | known.proven, moves, score)
        return
    if known.smallest is not None and not found():
        climb(known.smallest & allowed, moves, score)
    if not found():
        steps = min(known.max_size, LONGEST_PATH) if len(allowed) <= MOST_BOUNDED else 0
        budget.spend(steps * CALL / 3)
        path = greedy_path(known.test, allowed, steps)
        if (scores := score(path)) is not None:
            climb(path[scores.argmax()], moves, score)
    if not found():
        climb(known.nothing, moves, score)


def _could_clear(known: State, j: int | None, required: Sets) -> FloatArray:
    """Once a set is accepted, only sets that omit a remaining candidate matter."""
    if known.smallest is None:
        return known.at_alpha(required)
    settled = required[:, known.common].all(axis=1) | (j is not None and not known.common[j])
    return np.where(settled, np.inf, known.alpha)
