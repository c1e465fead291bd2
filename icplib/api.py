"""The two calls that most readers need: `icp` and `invariance_test`."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from icplib.data.validation import Column, Names, Table, check_data
from icplib.errors import DataError, checks_spelling
from icplib.invariance import TestChoice
from icplib.results.adaptation import adapted_pvalue
from icplib.results.options import Options
from icplib.results.pipeline import analyse, check_capacity
from icplib.results.result import Result


@checks_spelling()
def icp(
    data: Table,
    target: Column,
    environment: Column,
    *,
    predictors: Names | None = None,
    always: Names = (),
    family: Any = "auto",
    test: TestChoice = "auto",
    alpha: float = 0.05,
    tolerance: float | str = 0.0,
    basis: str = "auto",
    max_size: int | None = None,
    screen: str | None = None,
    missing: str = "raise",
    trials: Column = None,
    offset: Column = None,
    event: Column = None,
    cluster: Column = None,
    time: Column = None,
    independent: bool = False,
    budget: float = 60.0,
    progress: bool = True,
) -> Result:
    """Find direct causes of the target: the variables in every set that is invariant.

    Parameters
    ----------
    data : DataFrame or 2-D array
        One row for each observation. An array's columns are named 0, 1, ...
    target, environment : column name or vector
        What to explain, and the label of each row's environment. The environments may act on
        any variable but the target.
    predictors : names, optional
        The candidates; by default, all other columns. A categorical is one variable.
    always : names
        Covariates that are in every set and are never candidates.
    family : str or statsmodels family
        "auto" is "cox" if `event` is given, "binomial" (logit link) for a two-valued target,
        "ordinal" (proportional odds) for an ordered categorical, "multinomial" for other
        categories or text, and otherwise "gaussian". The other names, with the log link, are
        "poisson", "negative_binomial", "gamma" and "inverse_gaussian".
    test : str, configured test or function
        "auto" (calibrated for heavy tails and changing variance), "chow", "residual",
        "deviance", "deviance-loo", "hidden" (which allows hidden confounders, but not of
        `always`), "gcm" (no model of the mean, but slow), or your own
        ``f(x, y, environment) -> p``, which is given arrays: the set's columns without an
        intercept, the target (for "cox", two columns: time and event) and the labels.
    alpha : float
        The greatest chance of naming any variable that is not a cause.
    tolerance : float or "auto"
        For the tests "auto" and "deviance". Accept a set if separate fits for the environments
        explain at most this share of the target's variance (or null deviance) more than the
        pooled fit. The guarantee then needs only that the causes are within the tolerance.
        Changes in the noise alone go unnoticed. "auto" is 0 if some set is invariant, and
        otherwise three times the least tolerance that accepts one.
    basis : {"auto", "linear", "spline"}
        "auto" fits lines, and with the default test adds the curves and pairwise interactions
        that the data show. If the noise proves uneven, it compares the means alone. "linear"
        never adapts. "spline" gives every numeric column a smooth, additive effect, in any test.
    max_size : int, optional
        Test only sets of at most so many variables. The guarantee then needs the target to have
        no more causes than that.
    screen : {"invariant-lasso", "lasso-intersection"}, optional
        For many predictors. Search only the first 10 to enter the invariant Lasso's path, or
        the path of every environment's own Lasso, and any others that local moves show to be
        needed. `max_size` then defaults to 10; a larger one keeps that many. The guarantee
        needs the screen to keep every cause.
    missing : {"raise", "drop"}
        What to do about rows with a missing value.
    trials, offset : column name or vector, optional
        The number of trials behind a count of successes; a known term of the linear predictor,
        such as log exposure.
    event : column name or vector, optional
        For a target that is a survival time: 1 or True where it ends in the event, and 0 or
        False where it is censored. Follow-up may differ between environments.
    cluster, time : column name or vector, optional
        Rows that share a `cluster` label, or lie close in `time` (numbers or dates), may be
        dependent. A panel has both. Only the test "auto" takes them, and it then compares levels
        and slopes but not spreads. Such a column is a predictor only if it is named as one.
    independent : bool
        With neither of those, the test "auto" looks for correlation between neighbouring rows,
        and allows for it if it is clear. True skips that look.
    budget : float
        The work allowed for each question, in nominal seconds. It is counted and not timed, so
        the answer is the same on every machine. Only your own test or regressor is timed.
    progress : bool
        Whether to show a progress bar on work longer than a few seconds.

    Returns
    -------
    Result

    Examples
    --------
    >>> import icplib
    >>> farm = icplib.SEM.linear({"rain": {}, "crop": {"rain": 2.0}, "price": {"crop": -1.0}})
    >>> seasons = icplib.sample_environments([farm, farm.shift_noise(rain=2.0)], 200, rng=0)
    >>> icplib.icp(seasons, "crop", "environment")
    Result(verdict='found', causes=('rain',))
    """
    options = Options(test, tolerance, basis, alpha, max_size, screen, budget, progress)
    checked = check_data(
        data,
        target,
        environment,
        predictors=predictors,
        always=always,
        family=family,
        trials=trials,
        offset=offset,
        event=event,
        cluster=cluster,
        time=time,
        independent=independent,
        missing=missing,
    )
    if not checked.variables:
        raise DataError("There are no candidate predictors. Add columns, or name `predictors`.")
    return analyse(checked, options)


@dataclass(frozen=True)
class InvarianceTestResult:
    """The p-value of one set, and the name of the test that gave it.

    Examples
    --------
    >>> import icplib, pandas as pd
    >>> table = pd.DataFrame({"crop": [1, 2, 3, 1, 2, 3], "farm": list("aaabbb")})
    >>> icplib.invariance_test(table, "crop", "farm", [], test="deviance")
    InvarianceTestResult(pvalue=1.0, predictors=(), test='deviance')
    """

    pvalue: float
    predictors: tuple[Hashable, ...]
    test: str


@checks_spelling(check_data)
def invariance_test(
    data: Table,
    target: Column,
    environment: Column,
    predictors: Names | None = None,
    *,
    test: TestChoice = "auto",
    tolerance: float = 0.0,
    basis: str = "auto",
    **options: Any,
) -> InvarianceTestResult:
    """Test one set: given these predictors, is the target's law the same in every environment?

    The arguments are those of `icp`, without the ones that steer the search. ``predictors=[]``
    tests the empty set.

    Examples
    --------
    >>> import icplib
    >>> farm = icplib.SEM.linear({"rain": {}, "crop": {"rain": 2.0}})
    >>> seasons = icplib.sample_environments([farm, farm.shift_noise(rain=2.0)], 200, rng=0)
    >>> icplib.invariance_test(seasons, "crop", "environment", ["rain"]).pvalue > 0.05
    True
    >>> icplib.invariance_test(seasons, "crop", "environment", []).pvalue > 0.05
    False
    """
    checked = check_data(data, target, environment, predictors=predictors, **options)
    chosen = Options(test, tolerance, basis)
    if chosen.tolerance == "auto":
        raise DataError('`tolerance="auto"` compares many sets. To test one set, give a number.')
    bound = chosen.bind(checked)
    check_capacity(bound, chosen)
    if chosen.adaptive:
        pvalue, bound = adapted_pvalue(test, bound.data, tolerance)
    else:
        pvalue = bound.pvalues(checked.everything[None]).item()
    return InvarianceTestResult(pvalue, checked.variables, bound.name)
