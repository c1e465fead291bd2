"""The invariance tests, one to a file, and the choice among them. Start at `base`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from icplib.data.dataset import Dataset
from icplib.errors import DataError, unknown
from icplib.invariance.base import ModelTest
from icplib.invariance.calibrated import CalibratedTest
from icplib.invariance.chow import Chow
from icplib.invariance.custom import CustomTest, PValueFunction
from icplib.invariance.dependent import DependentTest
from icplib.invariance.deviance import Deviance
from icplib.invariance.gcm import GCM
from icplib.invariance.hidden import HiddenTest
from icplib.invariance.residual import ResidualTest
from icplib.invariance.score import ScoreTest
from icplib.invariance.tolerant import TolerantTest
from icplib.invariance.uneven import UnevenTest
from icplib.models import model_of
from icplib.models.base import Model
from icplib.models.linear import LinearModel
from icplib.models.serial import with_blocks

TestChoice = str | Deviance | GCM | PValueFunction


def _default(model: Model) -> ModelTest:
    family = model.data.target.family
    if model.data.rows.dependent:
        return DependentTest(model)
    if family.linear or (family.name, family.link) == ("gamma", "log"):
        return UnevenTest(model) if model.data.uneven else CalibratedTest(model)
    return ScoreTest(model) if family.kind.known_dispersion else Deviance().bind(model)


TESTS: dict[str, Callable[[Any], ModelTest]] = {
    "auto": _default,
    "chow": Chow,
    "residual": ResidualTest,
    "deviance": Deviance().bind,
    "deviance-loo": Deviance(leave_one_out=True).bind,
    "hidden": HiddenTest,
    "gcm": GCM().bind,
}
LINEAR_ONLY = ("chow", "hidden")
TOLERANT = ("auto", "deviance")


def choose_test(
    test: TestChoice, data: Dataset, tolerance: float = 0.0, look: bool = False
) -> ModelTest:
    """The test that the user asked for, bound to the data. The default may `look` for blocks."""
    if test != "auto" and (data.rows.cluster is not None or data.rows.time is not None):
        raise DataError(
            f'The test {test!r} needs independent rows. With `cluster` or `time`, use test="auto".'
        )
    model = model_of(data)
    if look and test == "auto" and (blocked := with_blocks(model)) is not None:
        model = model_of(replace(data, rows=blocked))
    exact = bind_test(test, model)
    return tolerant_form(test, exact).at(tolerance) if tolerance else exact


def tolerant_form(choice: TestChoice, test: ModelTest) -> TolerantTest:
    """The tolerant test: classical for a test of all the separate fits, and otherwise robust."""
    if isinstance(test, TolerantTest):
        return test
    if choice == "hidden":
        raise DataError('The test "hidden" has no tolerance. Run `icp` with the default test.')
    if choice == "deviance" or (isinstance(choice, Deviance) and not choice.leave_one_out):
        return TolerantTest(test.model, None)
    return TolerantTest(test.model, test if choice == "auto" else _default(test.model))


def bind_test(test: TestChoice, model: Model) -> ModelTest:
    """The test on a model's data. Tests bound to one model share its fits."""
    if isinstance(test, type):
        raise DataError(f"`{test.__name__}` needs its brackets, as in test={test.__name__}().")
    if isinstance(test, Deviance | GCM):
        return test.bind(model)
    if callable(test):
        return CustomTest(model, test)
    if not isinstance(test, str) or test not in TESTS:
        raise unknown("test", test, TESTS)
    if test in LINEAR_ONLY and not isinstance(model, LinearModel):
        raise DataError(
            f'The test "{test}" is for linear models, not a {model.data.describe()}. '
            'Use "auto", "deviance" or "residual", or for numbers pass family="gaussian".'
        )
    return TESTS[test](model)
