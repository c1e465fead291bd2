"""The stored results on the tables of `known`, which `make bench BENCH=scoreboard` writes."""

import pandas as pd

from icpbook.full import RESULTS

STORED = RESULTS / "scoreboard.csv"
#: What became of a candidate. The first two are known causes, and the next two known non-causes.
FATES = ["found", "missed", "wrong", "cleared", "other"]


def results() -> pd.DataFrame:
    """A row for each target and method, with a list of names for each fate."""
    board = pd.read_csv(STORED)
    return board.assign(**{fate: board[fate].fillna("").str.split() for fate in FATES})


def totals(board: pd.DataFrame, by: str | list[str]) -> pd.DataFrame:
    """The numbers of names and of targets, and the CPU seconds, summed within groups."""
    counts = board[FATES].map(len)
    counts = counts.assign(
        causes=counts["found"] + counts["missed"],
        non_causes=counts["wrong"] + counts["cleared"],
        targets=1,
        misled=counts["wrong"] > 0,
        seconds=board[["analysis", "display"]].sum(axis=1),
    )
    return counts.join(board[by]).groupby(by, sort=False).sum()
