"""The library on real tables whose answers are known, and the scoreboard that reports on them."""

from functools import cache

import pandas as pd
import pytest

import icplib
from benchmarks import scoreboard
from icpbook.known import HELD_OUT, SEEN
from icpbook.scoreboard import results, totals
from tools import ROOT

FIRST_FIVE = ["menus", "baseball", "humidity", "flights", "heating"]


@cache
def named(table, tolerance):
    return set(SEEN[table].run(tolerance=tolerance).causes)


@pytest.mark.parametrize("tolerance", [0.0, "auto"])
@pytest.mark.parametrize("table", [name for name in SEEN if name != "lifespan"])
def test_no_known_non_cause_is_named(table, tolerance):
    assert named(table, tolerance) & set(SEEN[table].non_causes) == set()


@pytest.mark.parametrize("tolerance", [0.0, "auto"])
def test_a_label_is_refused_and_not_named(tolerance):
    with pytest.raises(icplib.DataError, match="'country'"):
        named("lifespan", tolerance)


def test_the_rule_finds_eight_of_nine_known_causes():
    causes = [(table, cause) for table in FIRST_FIVE for cause in SEEN[table].causes]
    missed = [(table, cause) for table, cause in causes if cause not in named(table, "auto")]
    assert len(causes) == 9
    assert len(missed) <= 1, missed


def test_the_stored_results_account_for_every_label():
    board = results().query("group in ['seen', 'held out']")
    assert len(board) == len(SEEN | HELD_OUT) * len(scoreboard.USUAL)
    for row in board.itertuples():
        question = (SEEN | HELD_OUT)[row.table]
        assert sorted(row.found + row.missed) == sorted(question.causes)
        assert sorted(row.wrong + row.cleared) == sorted(question.non_causes)


def test_the_readme_quotes_the_stored_results():
    sums = totals(results().query("group in ['seen', 'held out']"), "method")
    default, auto, pooled = (
        next(sums.loc[[method]].itertuples()) for method in ("default", "auto", "regression")
    )
    sentence = (
        f"On {default.targets} real questions with model-labelled answers, the default names "
        f"{default.found} of {default.causes} known causes and {default.wrong} of "
        f'{default.non_causes} known non-causes; `tolerance="auto"` names {auto.found} and '
        f"{auto.wrong}, and a pooled regression {pooled.found} and {pooled.wrong}."
    )
    assert sentence in " ".join((ROOT / "README.md").read_text().split()), sentence


def test_the_shortcut_for_causalicp_gives_its_full_answer():
    question = HELD_OUT["cars"]
    full = scoreboard.by_causalicp(question, question.load())
    short = scoreboard.by_causalicp(question, question.load(), most_sets=0)
    assert short["named"] == full["named"] != []


def test_a_run_without_the_folder_keeps_the_other_groups(tmp_path):
    file = tmp_path / "scoreboard.csv"
    before = pd.read_csv(scoreboard.STORED)
    before.to_csv(file, index=False)
    scoreboard.measure({"held out": {"insulation": HELD_OUT["insulation"]}}, file)
    after = pd.read_csv(file)
    assert set(after.query("group == 'held out'")["table"]) == {"insulation"}
    kept = [t.query("group != 'held out'").reset_index(drop=True) for t in (before, after)]
    pd.testing.assert_frame_equal(*kept)


def test_a_folder_without_the_tables_is_an_error(tmp_path):
    with pytest.raises(SystemExit, match="none of the tables"):
        scoreboard.groups(tmp_path)
