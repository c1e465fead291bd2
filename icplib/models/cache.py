"""Numbers that are costly to compute, kept for each set."""

from collections.abc import Callable

import numpy as np

from icplib.arrays import BoolArray, FloatArray, Sets

MOST_BYTES = 2**27  # 130 MB, after which a cache starts afresh
OVERHEAD = 200  # bytes that Python spends on an entry


class Cache:
    """For each set seen so far, a number or an array."""

    def __init__(self) -> None:
        self.known: dict[bytes, FloatArray] = {}

    def missing(self, sets: Sets) -> BoolArray:
        """Which sets are new."""
        return np.array([key not in self.known for key in _keys(sets)], bool)

    def get(self, sets: Sets, compute: Callable[[Sets], FloatArray]) -> FloatArray:
        """The entries, stacked. `compute` makes those of the new sets."""
        keys = _keys(sets)
        if new := {key: i for i, key in enumerate(keys) if key not in self.known}:
            entries = compute(sets[list(new.values())])
            if len(self.known) * (entries[0].nbytes + OVERHEAD) > MOST_BYTES:
                self.known = {key: self.known[key] for key in keys if key in self.known}
            self.known.update(zip(new, entries, strict=True))
        return np.array([self.known[key] for key in keys])


def _keys(sets: Sets) -> list[bytes]:
    """Each set with one bit for each variable."""
    packed = np.packbits(sets, axis=1) if sets.size else np.zeros((len(sets), 1), np.uint8)
    return np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel().tolist()
