"""Greedy and local moves, which look for an accepted set before any exhaustive search."""

from collections.abc import Callable

import numpy as np

from icplib.arrays import BoolArray, FloatArray, Sets
from icplib.search.interface import Test

FEW_MEMBERS = 8  # in a larger set, swaps would be nearly all the work of a step


def greedy_path(test: Test, allowed: BoolArray, steps: int) -> Sets:
    """Nested sets: each adds the most influential variable to the one before."""
    path = np.zeros((min(steps, allowed.sum()) + 1, len(allowed)), bool)
    for step, members in enumerate(path[:-1], 1):
        (influence,) = test.influence(members[None], allowed[None])
        path[step:, np.where(allowed & ~members, influence, -np.inf).argmax()] = True
    return path


def neighbours(members: BoolArray, allowed: BoolArray, max_size: int) -> Sets:
    """The set itself, and every set one add or drop away; or one swap, unless those are many."""
    inside, outside = np.flatnonzero(members), np.flatnonzero(allowed & ~members)
    sets = np.tile(members, (len(inside) + 1, len(outside) + 1, 1))
    sets[np.arange(1, len(inside) + 1), :, inside] = False
    sets[:, np.arange(1, len(outside) + 1), outside] = True
    sets = sets.reshape(-1, len(members))
    swapped = (sets != members).sum(axis=1) == 2
    few = len(inside) <= FEW_MEMBERS or len(inside) == max_size
    return sets[(sets.sum(axis=1) <= max_size) & (few | ~swapped)]


def climb(
    start: BoolArray,
    moves: Callable[[BoolArray], Sets],
    score: Callable[[Sets], FloatArray | None],
    steps: int = 20,
    better: Callable[[float, float], bool] = lambda new, old: new > 1.1 * old,
) -> BoolArray:
    """Move to the best neighbour until none is `better`, or `score` gives None to say "found".

    A climb only saves time, so by default it gives up after 20 steps, or a gain under a tenth.
    """
    best = 0.0
    for _ in range(steps):
        sets = moves(start)
        scores = score(sets)
        if scores is None or not better(scores.max(initial=0), best):
            break
        start, best = sets[scores.argmax()], scores.max()
    return start
