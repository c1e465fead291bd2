"""The Anderson–Rubin test, which allows hidden causes of both the target and the predictors."""

from collections.abc import Iterator

import numpy as np

from icplib.arrays import BoolArray, FloatArray, IntArray, Sets
from icplib.data.dataset import ALWAYS
from icplib.invariance.base import ModelTest
from icplib.limits import WORKSPACE
from icplib.models.design import only
from icplib.models.factors import COLLINEAR, ROUNDING, identified, inverse_root
from icplib.models.linear import LinearModel
from icplib.models.regions import Shape
from icplib.models.tails import f_quantile, f_tail
from icplib.models.work import price


class HiddenTest(ModelTest):
    """Is there a γ for which y − xγ has the same mean in every environment?

    With v = (−γ, 1), the share of that residual's variation that lies between environments is
    v'Bv / v'Tv. Its minimum over γ is the least eigenvalue of B relative to T, and is judged as
    in a one-way analysis of variance: conservatively for Gaussian residuals, and for others in
    large samples. The covariates in `always` are taken to be unconfounded, and regressed out.
    """

    name = "hidden"
    model: LinearModel

    def __init__(self, model: LinearModel) -> None:
        super().__init__(model)
        self.controls = int(np.sum(self.data.owner == ALWAYS))
        self.total, pooled_rank = self._regress_out(model.pooled[0])
        within, within_rank = self._regress_out(model.own.sum(axis=0))
        self.between = self.total - within
        rank = within_rank + len(self.data.sizes)
        self.df = rank - pooled_rank - 1, model.n - rank
        self.cost = self.bound_cost = price(steps=3, values=70 * len(self.total) ** 2)

    @property
    def region_cost(self) -> float:
        return self.cost + price(steps=100)

    @property
    def capacity(self) -> int:
        return len(self.data.columns)

    def pvalues(self, sets: Sets, floor: float | FloatArray = 0.0) -> FloatArray:
        if len(sets) > max(1, WORKSPACE / self.total.size):
            return np.concatenate([self.pvalues(half) for half in np.array_split(sets, 2)])
        root = inverse_root(total := only(self.total, self._takes(sets)))
        idle = ~root.any(axis=1, keepdims=True) * np.eye(len(self.total))  # where columns cancel
        shares = np.linalg.eigvalsh(root.mT @ self.between @ root + idle)[:, 0].clip(0, 1)
        shares *= identified(root, total)[:, -1]  # or else some γ leaves no residual at all
        return f_tail(shares * (shares > ROUNDING), 1 - shares, *self.df)

    def bounds(self, required: Sets, allowed: Sets) -> FloatArray:
        return self.pvalues(allowed)  # a larger set minimises over more, on the same df

    def intervals(self, sets: Sets, alpha: float, shape: Shape) -> tuple[FloatArray, FloatArray]:
        """The shadows of {γ: v'(B − cT)v ≤ 0}: an ellipsoid, or else unbounded in every column."""
        lower, upper = np.zeros((2, len(self.data.columns), len(sets)))
        form = self._form(alpha)
        for row, takes in enumerate(self._takes(sets)):
            at = np.flatnonzero(takes[:-1])
            root = inverse_root(total := self.total[at][:, at])
            root = root[:, root.any(axis=0)]
            values, vectors = np.linalg.eigh(root.T @ form[at][:, at] @ root)
            axes = root @ vectors / np.sqrt(np.maximum(values, ROUNDING))
            pull = form[-1, at] @ axes
            half_width = np.sqrt(max(pull @ pull - form[-1, -1], 0) * (axes**2).sum(axis=1))
            half_width[~identified(root, total) | (values <= ROUNDING).any()] = np.inf
            where = self.controls + at, row
            lower[where], upper[where] = axes @ pull - half_width, axes @ pull + half_width
        return lower, upper

    def covers(self, sets: Sets, point: FloatArray, slack: FloatArray, alpha: float) -> BoolArray:
        """Whether the test accepts these slopes. It says nothing of the intercept or `always`."""
        v = np.append(-point[1 + self.controls :], 1)
        return np.full(len(sets), v @ self._form(alpha) @ v <= ROUNDING * self.model.n)

    def reverse(self) -> None:
        return None  # hidden causes bias every regression

    def remarks(self, rejected: bool) -> Iterator[str]:
        yield "Hidden confounders are allowed; only the residuals' means are compared."
        if rejected:
            yield "The confidence set is empty."
        columns, environments = self.data.varies[self.controls :].sum(), len(self.data.sizes)
        if columns >= environments:
            yield (
                f"With {columns} candidate columns and only {environments} environments, this "
                "test can seldom name anything: it needs more environments than columns."
            )

    def region_remarks(self, limits: FloatArray) -> Iterator[str]:
        if np.isinf(limits).any():
            yield (
                "The confidence set is unbounded: the environments do not move the predictors in "
                "enough different ways to fix the effects. It may have a gap; covers() tests a "
                "point."
            )

    def curves(self, members: BoolArray) -> IntArray:
        return np.empty(0, np.intp)  # least squares would draw them with a bias

    def advice(self, noise: str | None, missed: bool) -> Iterator[str]:
        yield "Bear in mind that a hidden cause can make these least-squares fits differ."

    def coverage(self, alpha: float) -> float:
        return 1 - alpha  # the test is its own region

    def widest(self) -> BoolArray:
        return self.data.everything  # each set's region is a slice of the largest set's

    def _form(self, alpha: float) -> FloatArray:
        """B − cT, where c is the largest share that the test accepts."""
        odds = f_quantile(alpha, *self.df) * self.df[0] / self.df[1] if min(self.df) > 0 else np.inf
        return self.between - (1 - 1 / (1 + odds)) * self.total

    def _regress_out(self, products: FloatArray) -> tuple[FloatArray, int]:
        """The other columns' cross-products given those in `always`, and the rank of these."""
        k = self.controls
        root = inverse_root(products[:k, :k])
        explained = products[k:, :k] @ root
        rest = products[k:, k:] - explained @ explained.T
        varies = rest.diagonal() > COLLINEAR * products.diagonal()[k:]
        return only(rest, varies), int(root.any(axis=0).sum())

    def _takes(self, sets: Sets) -> BoolArray:
        """Each set's columns of T and B, with y last."""
        return np.c_[self.data.columns_of(sets)[:, self.controls :], np.ones(len(sets), bool)]
