"""Many predictors: screening and `discover`

All data are simulated. `causalicp` cannot screen, so its times include a scikit-learn Lasso path
that picks 10 predictors for it. The knock-out screen has 6,170 genes, 160 observational rows and
1,479 deletions, each its own environment, and runs in a fresh process on one core at alpha 0.01.
Its peer is one scikit-learn `Lasso(alpha=0.1)` for each gene, timed on 10 genes and scaled up.
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import causalicp
import numpy as np
import pandas as pd
from sklearn.linear_model import Lasso, lars_path

import icplib
from benchmarks.harness import Row, seconds
from icpbook.knockouts import knockout_screen
from icpbook.workload import standard_workload
from icplib.lasso.screening import SCREENS


def regression(rows: int, p: int, seed: int) -> tuple[np.ndarray, ...]:
    """Three parents among p predictors, each shifted in some environments; no descendants."""
    rng = np.random.default_rng(seed)
    environment = np.arange(rows) * 4 // rows
    x = rng.normal(size=(rows, p))
    x[:, :3] += 2 * (environment[:, None] == [1, 2, 3])
    return x, x[:, :3] @ [1, -1, 1] + rng.normal(size=rows), environment


def peer_icp(x, y, environment, alpha=0.05):
    parts = [np.column_stack([x, y])[environment == e] for e in np.unique(environment)]
    return causalicp.fit(parts, x.shape[1], alpha=alpha).estimate


def screen_rows() -> list[Row]:
    x, y, environment = regression(600, 1000, seed=1)

    def peer():
        kept = lars_path(x - x.mean(axis=0), y - y.mean(), method="lasso", max_iter=10)[1]
        return peer_icp(x[:, kept], y, environment)

    theirs, found = seconds(peer, 1), []
    for screen in SCREENS:
        ours = partial(icplib.icp, screen=screen, progress=False)
        right = sum(ours(*regression(600, 1000, s)).causes == (0, 1, 2) for s in range(20))
        note = f"exactly the parents in {right} of 20 runs"
        task, took = (
            f'`icp`, screen "{screen}", 600 x 1,000',
            seconds(partial(ours, x, y, environment)),
        )
        found.append(Row(task, took, "lars_path + causalicp", theirs, note))
    return found


def discover_row() -> Row:
    data = standard_workload(8, seed=1).data
    environment = data.pop("environment")
    ours = partial(icplib.discover, data, environment, test="residual", progress=False)

    def peer():
        for name in data:
            peer_icp(data.drop(columns=name), data[name], environment.to_numpy(), 0.05 / 9)

    ours()
    task = '`discover`, test "residual", 9 columns of the standard workload'
    return Row(task, seconds(ours), "causalicp for each column", seconds(peer, 1))


def gene_screen(seed: int = 1) -> Row:
    study = knockout_screen(seed=seed)
    start = time.process_time()
    found = icplib.discover(
        study.data,
        study.environment,
        intervened=study.deleted,
        screen="invariant-lasso",
        test="chow",
        alpha=0.01,
        progress=False,
    )
    ours = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # kilobytes on Linux

    def one_fit(gene: str) -> float:
        rows = study.deleted != gene
        x = np.asfortranarray(study.data.loc[rows].drop(columns=gene))
        return seconds(partial(Lasso(alpha=0.1).fit, x, study.data.loc[rows, gene]), 1)

    theirs = pd.Series(study.data.columns[:10]).map(one_fit).mean() * study.data.shape[1]
    true, false = study.score(found.edges)
    note = f"{true} true edges and {false} false; peak memory {peak:.2f} GB"
    return Row("`discover` on the knock-out screen", ours, "6,170 Lasso fits", theirs, note)


def rows() -> list[Row]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        genes = fresh.submit(gene_screen).result()
    return [*screen_rows(), discover_row(), genes]


if __name__ == "__main__":
    print(*rows(), sep="\n")
