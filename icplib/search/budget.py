"""The work budget, and the progress bar that shows it being spent."""

import time
from typing import Any

from icplib.errors import DataError

PATIENCE = 3.0  # seconds before the progress bar appears: a shorter wait needs no explaining


class BudgetError(DataError):
    """A question needs more work than the budget allows."""


class Budget:
    """Counts work in nominal seconds, from the tests' own estimates."""

    def __init__(self, task: str, limit: float, progress: bool) -> None:
        self.task, self.limit, self.progress = task, limit, progress
        self.spent = 0.0
        self.started = time.monotonic()
        self.bar: Any = None

    def __enter__(self) -> "Budget":
        return self

    def __exit__(self, *exception: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def spend(self, seconds: float) -> None:
        """Pay for work about to be done."""
        self.spent += seconds
        if self.spent > self.limit:
            raise self.refusal("would take more than that")
        if self.bar is None and self.progress and time.monotonic() - self.started > PATIENCE:
            from tqdm import tqdm

            layout = "{desc}: {bar} {percentage:3.0f}% of the budget [{elapsed}]"
            self.bar = tqdm(desc=self.task, total=self.limit, bar_format=layout, leave=False)
        if self.bar is not None:
            self.bar.update(self.spent - self.bar.n)

    def refusal(self, reason: str) -> BudgetError:
        return BudgetError(
            f"The work budget is {self.limit:g} s, and finding {self.task} {reason}. Name fewer "
            "`predictors`, set a smaller `max_size`, or raise `budget`."
        )


def duration(seconds: float) -> str:
    """A rough time, in the unit that suits it."""
    for unit, length in ("years", 3.15e7), ("days", 86400), ("hours", 3600), ("minutes", 60):
        if seconds > 2 * length:
            return f"{float(f'{seconds / length:.2g}'):,.12g} {unit}"
    return f"{seconds:.2g} seconds"
