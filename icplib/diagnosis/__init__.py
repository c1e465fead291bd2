"""Why sets were rejected: in words, a table and a plot."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import exprel

from icplib.arrays import BoolArray, FloatArray, Sets
from icplib.data.dataset import Dataset, labels
from icplib.data.validation import Names, members_of
from icplib.diagnosis.comparison import CHECKS, KINDS, Comparison, noise_of
from icplib.display.report import Report, if_quick, listing
from icplib.errors import DataError, check_number
from icplib.models import model_of
from icplib.models.curvature import find_bends
from icplib.models.tails import f_tail
from icplib.models.work import price
from icplib.results.adaptation import CHANGES
from icplib.results.pipeline import analyse
from icplib.results.result import Result
from icplib.search.moves import climb

EXAMINED = 1_000_000  # rows times columns: a second's work. Larger data are sampled.
GROSS = 10  # times the mean size of an environment's noise: 8 standard deviations, if Gaussian
MOST_SHOWN = 20  # environments in the printed table and the plot: about half a page


class Diagnosis:
    """What `Result.diagnose` found. Print it, display it in a notebook, or call `plot`.

    It is exploratory: the data chose the set, and its p-values are approximate.

    Attributes
    ----------
    predictors : tuple
        The set examined.
    table : DataFrame
        For each environment, against those that agree: the `level` of its residuals, the column
        whose `slope` differs most, the ratio of its `spread`, and their p-values, adjusted for
        the number of comparisons (NaN with too few rows, or if the family fixes the spread).
        `differs` names the significant ones. `answer_without` is what `icp` says with that
        environment left out, where it was tried. On a link's scale, a large level is rough.
    curved : name or None
        The predictor with the clearest curve or interaction that the model lacks.
    noise : str or None
        "changing variance", "heavy tails" or "overdispersion", if that is clear.

    Examples
    --------
    >>> import icplib
    >>> farm = icplib.SEM.linear({"rain": {}, "crop": {"rain": 2.0}})
    >>> data = icplib.sample_environments([farm, farm, farm.scale_noise(crop=3.0)], 200, rng=0)
    >>> icplib.icp(data, "crop", "environment").diagnose().table["differs"].tolist()
    ['', '', 'spread']
    """

    def __init__(self, result: Result, predictors: Names | None, budget: float) -> None:
        check_number("budget", budget, lambda v: v >= 0, "a number of seconds, 0 or more")
        self.result, self.chosen, test = result, predictors is not None, result.test
        if predictors is not None and result.screened_out:  # the search may not have seen them
            wanted = members_of(result.source, predictors)
            test = result.options.bind(result.source.with_variables(wanted))
        members = best_set(result) if predictors is None else members_of(test.data, predictors)
        self.predictors, self.pvalue = test.data.names(members), test.pvalues(members[None]).item()
        data = test.data.with_variables(members)
        data = data.sample(EXAMINED // (len(data.columns) + 4))
        gross = gross_rows(data)
        self.gross = np.sort(data.rows.position[gross]).tolist()
        self.given = data.with_rows(~gross)  # under the model that the analysis used
        self.data = data = with_curves(self.given, result)
        self.bends = [data.bends[name] for name in data.bends if name not in self.given.bends]
        self.curved = self.bends[0][0] if self.bends else None
        views = (Comparison(view, result.alpha) for view in model_of(data).views)
        self.comparison = found = max(views, key=lambda view: view.distance.max())
        self.noise = found.noise_fault(result.alpha)
        self.shown = np.sort(found.order[:MOST_SHOWN])

        level, steepest, spread = found.estimates
        if not data.target.family.linear:  # one scoring step grows like exp of a large level
            level = level / exprel(np.log(np.maximum(abs(level), 1)))
        names = [data.bends.get(name, [name])[-1] for name in data.columns]  # a bend's source
        slope = np.fromiter((None if np.isnan(j) else names[int(j)] for j in steepest), object)
        self.table = table = pd.DataFrame(index=labels(data.environments, "environment"))
        table["rows"] = result.data.sizes
        estimates = level.round(12) * found.model.unit, slope, spread  # an exact fit shows 0
        for kind, estimate, pvalue in zip(KINDS, estimates, found.pvalues, strict=True):
            table[kind], table[f"{kind}_pvalue"] = estimate, pvalue
        table["differs"] = [", ".join(np.compress(kinds, KINDS)) for kinds in found.differs.T]
        table["answer_without"] = _answers_without(result, found.order[:MOST_SHOWN], budget)

    def plot(self) -> np.ndarray:
        """Draw the residuals, and each environment's level and spread. Returns the axes."""
        from icplib.diagnosis.drawing import plot_diagnosis

        return plot_diagnosis(self)

    def summary(self) -> Report:
        """The words and the table, without the plot."""
        from icplib.diagnosis.words import explain

        return explain(self)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        from icplib.diagnosis.drawing import as_html

        return self.summary()._repr_html_() + as_html(self)


def best_set(result: Result) -> BoolArray:
    """The set with the largest p-value; or, if all are rejected, the most telling one nearby.

    Among rejected sets the p-value is a poor guide: leaving out a cause can raise it, by drowning
    the fault in noise. So prefer a set on whose mean all environments agree, or else all but one,
    and among equals the one that predicts best.
    """
    if result.smallest is not None:
        if_quick(result.search.largest_pvalue)
        return result.search.best_set
    data = result.data.sample(max(2000, EXAMINED // 10 // (len(result.data.columns) + 4)))
    model = model_of(data if data.bends else with_curves(data, result))  # they may hide one
    if model.cost(len(data.sizes), passes=len(data.sizes)) * len(data.variables) > 0.1:
        model = model.linear  # since a climb takes several such steps

    def moves(members: BoolArray) -> Sets:
        sets = np.vstack([members, members ^ np.eye(len(members), dtype=bool)])
        return sets[sets.sum(axis=1) <= result.search.max_size]

    def score(sets: Sets) -> FloatArray:
        pooled, own, others = (model.fit(sets, part) for part in ("pooled", "own", "others"))
        left, rank = own.deviance.sum(axis=0), own.rank.sum(axis=0)
        gains = np.vstack([pooled.deviance, others.deviance + own.deviance]) - left
        df = rank - np.vstack([pooled.rank, others.rank + own.rank])
        spare = np.maximum(len(data.y) - rank, 1)
        noise = model.dispersion or left / spare
        agree = f_tail(gains, noise * spare, df, spare) > result.alpha
        faults = np.where(agree[0], 0, 2 - agree[1:].any(axis=0))
        # Disagreement counts threefold, and so does each coefficient: with 2, idle ones would join.
        loss = left + 3 * (gains.min(axis=0) + rank * noise)
        return 1 / (faults + loss / (loss + model.null_deviance(sets)) + 1)

    starts = np.vstack([result.search.best_set, moves(data.everything)[:1]])
    ends = np.array([climb(start, moves, score, 20, np.greater) for start in starts])
    return ends[score(ends).argmax()]


def gross_rows(data: Dataset) -> BoolArray:
    """Rows so far out that they hold most of the squared noise, and would hide all else."""
    apart = model_of(data).scores_given(None)
    noise = np.abs(noise_of(apart)) * (not apart.dispersion)  # a rare event is no misprint
    gross = noise > GROSS * data.rows.repeat(data.rows.sums(noise) / data.sizes)
    return gross & (noise[gross] @ noise[gross] > noise @ noise / 2)


def with_curves(data: Dataset, result: Result) -> Dataset:
    """The data with the curves and products that the mean lacks."""
    loose = replace(data, rows=replace(data.rows, cluster=None, block=None))
    bent = data.with_bends(find_bends(loose, result.alpha / CHECKS, len(result.data.bends)))
    # A few clusters can prove no curve, so among dependent rows any large one counts.
    fits = (model_of(d).fit(d.everything[None], "own").deviance.sum() for d in (bent, data))
    return data if data.rows.dependent and next(fits) > 0.9 * next(fits) else bent


def _answers_without(result: Result, suspects: np.ndarray, budget: float) -> list[str]:
    """The answer with each suspect left out, for as many as the budget can pay for."""
    data, answers = result.source, [""] * len(result.data.sizes)
    # Binding the test, adapting the model and the guards, none of which the search pays for.
    setup = price(80_000 + 100 * len(answers), 1000 * result.data.x.size + 30 * data.x.size)
    suspects = suspects[: int(min(len(suspects), budget / (2 * setup))) * (len(answers) > 2)]
    for e in suspects:
        share = (budget / len(suspects) - setup) / CHANGES  # each change of model searches again
        options = replace(result.options, budget=share, progress=False)
        try:
            other = analyse(data.with_rows(data.rows.environment != e), options)
        except DataError:
            answers[e] = "cannot be tested"
            continue
        if other.undecided:
            break
        answers[e] = other.verdict + (f": {listing(other.causes)}" if other.causes else "")
    return answers
