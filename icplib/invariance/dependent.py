"""The default test for clustered or serial rows, of any family."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from icplib.arrays import FloatArray, Sets
from icplib.errors import DataError
from icplib.invariance.glance import GlancingTest
from icplib.models.base import Model
from icplib.models.covariance import left_out
from icplib.models.design import batches
from icplib.models.factors import COLLINEAR
from icplib.models.scores import Scores
from icplib.models.tails import f_tail
from icplib.models.work import price


class DependentTest(GlancingTest):
    """Does any environment need a level or a slope of its own?

    Each gets a t test. Its variance comes from how the clusters (or blocks of time) differ, each
    measured as if left out of the fit, and its degrees of freedom from how many of them carry the
    comparison. Levels and slopes each get half of alpha. The spreads are not compared.
    """

    name = "jackknife"
    robust = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        rows, width = self.data.rows, 2 + len(self.data.columns)
        blocks = None if rows.guessed else rows.block  # a guess refuses nothing
        for unit, label in ("cluster", rows.cluster), ("block of time", blocks):
            if label is not None and np.count_nonzero([np.ptp(label[e]) for e in rows.slices]) < 2:
                raise DataError(
                    f"Every environment, or all but one, lies within a single {unit}, so its own "
                    "effect cannot be told from chance. Merge environments, so that each has "
                    "several. For one long series in each environment give `time` alone, and for "
                    "a panel whose environments are its dates, `cluster` alone."
                )
        values = len(rows) * width * (width / 8 + 3 * len(rows.sizes))
        units = sum(len(clusters.starts) for clusters in rows.units)
        self.cost = model.cost(1, passes=1) + price(steps=20 + units * width / 2, values=values)

    def compute(self, sets: Sets) -> FloatArray:
        self.model.fit(sets, "pooled")  # all at once, and kept if that takes steps
        # Sets in one batch all pay for one another's columns, which only small tables repay.
        parts = batches(sets, self.data.x.size)
        return self.model.simes(
            lambda view: np.concatenate([view.from_scores(part, self._pvalues) for part in parts])
        )

    def remarks(self, rejected: bool) -> Iterator[str]:
        rows = self.data.rows
        counts = [len(clusters.starts) for clusters in rows.units]
        if rows.cluster is not None:
            yield f"Rows may be dependent within each of {len(np.unique(rows.cluster)):,} clusters."
        if rows.time is not None:
            yield f"Rows may be dependent within each of {counts[-1]:,} blocks of time."
        elif rows.guessed:
            yield (
                "Neighbouring rows have correlated residuals, so the test allows for dependence "
                f"within {counts[-1]:,} blocks of consecutive rows. To be exact, give cluster= or "
                "time=. If the rows are independent, say independent=True."
            )

    def _pvalues(self, scores: Scores) -> FloatArray:
        rows, columns = scores.rows, scores.design.x * scores.roots[:, None]
        basis = scores.root.mT @ columns  # (sets, columns, rows), orthonormal
        apart = [left_out(basis, scores.residuals, clusters)[0] for clusters in rows.units]
        found = []
        for own in rows.slices[len(rows.slices) == 2 :]:  # of two, each mirrors the other
            # The environment's own columns, less what the pooled fit can do of their work.
            terms = -columns[..., own] @ basis[..., own].mT @ basis
            terms[..., own] += columns[..., own]
            size = np.vecdot(terms, terms) + 1e-100
            testable = scores.takes & (size > COLLINEAR * np.vecdot(columns, columns) + 1e-99)
            effect, variance, noise = np.vecdot(terms, scores.residuals[:, None]), 0.0, 0.0
            for clusters, residuals in zip(rows.units, apart, strict=True):
                share = clusters.sums(terms**2) / size[..., None]
                pulls = clusters.sums(terms * residuals[:, None])
                pulls -= share * pulls.sum(axis=-1, keepdims=True)
                part = (pulls**2 / np.maximum(1 - share, COLLINEAR)).sum(axis=-1)
                part += size * scores.floor**2
                df = np.maximum(1 / np.vecdot(share, share).clip(COLLINEAR) - 1, COLLINEAR)
                variance, noise = variance + part, noise + (part / size) ** 2 / df
            df = (variance / size) ** 2 / noise  # Satterthwaite's
            pvalues = f_tail(effect**2, df * variance, 1, df)
            if scores.dispersion:  # clusters with no events agree well, but prove little
                pvalues = np.maximum(pvalues, chdtrc(1, effect**2 / size / scores.dispersion))
            found.append(np.where(testable, pvalues, np.inf))
        kinds = np.split(np.array(found), [1], axis=-1)  # levels, and slopes
        counts = np.array([np.isfinite(kind).sum(axis=(0, 2)) for kind in kinds])
        least = np.array([kind.min(axis=(0, 2), initial=1) for kind in kinds])
        return (least * counts.clip(1) * (counts > 0).sum(axis=0).clip(1)).min(axis=0).clip(0, 1)
