"""The options of an analysis, checked."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from icplib.data.dataset import Dataset
from icplib.data.splines import with_basis
from icplib.errors import DataError, check_number
from icplib.invariance import TOLERANT, TestChoice, choose_test
from icplib.invariance.base import ModelTest


@dataclass(frozen=True)
class Options:
    """The arguments of `icp` that do not describe the table."""

    test: TestChoice = "auto"
    tolerance: float | str = 0.0
    basis: str = "auto"
    alpha: float = 0.05
    max_size: int | None = None
    screen: str | None = None
    budget: float = 60.0
    progress: bool = False

    def __post_init__(self) -> None:
        check_number("alpha", self.alpha, lambda v: 0 < v < 1, "a number between 0 and 1")
        check_number("budget", self.budget, lambda v: v > 0, "a positive number of seconds")
        share = '"auto", or a share of the target\'s variance: 0 or more, and less than 1'
        check_number("tolerance", self.share, lambda v: 0 <= v < 1, share)
        if self.tolerance and self.test not in TOLERANT:
            raise DataError(
                f'Only the tests "auto" and "deviance" take a `tolerance`, not {self.test!r}. '
                "Choose one of them, or leave the tolerance at 0."
            )
        if (size := self.max_size) is not None and not (isinstance(size, Integral) and size >= 0):
            raise DataError(f"`max_size` must be a whole number, 0 or more, not {size!r}.")

    @property
    def share(self) -> Any:
        """The tolerance of the first search. "auto" begins with none."""
        return 0.0 if str(self.tolerance) == "auto" else self.tolerance

    @property
    def adaptive(self) -> bool:
        """Whether the model may change with the data. Other tests keep their published form."""
        return self.basis == "auto" and self.test == "auto"

    def bind(self, data: Dataset) -> ModelTest:
        """The test on these data, in the chosen basis."""
        data = with_basis(data, self.basis)
        return choose_test(self.test, data, float(self.share), look=data.rows.block is None)

    def narrower(self) -> str:
        """The ways to a smaller search that are still open."""
        screen = "" if self.screen else ', set `screen="invariant-lasso"`,'
        return f"Name fewer `predictors`{screen} or set a smaller `max_size`"
