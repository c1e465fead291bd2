"""Words and tables that print as text and display as HTML."""

import re
import textwrap
from collections.abc import Callable, Hashable, Iterable
from html import escape
from math import floor, log10
from typing import TypeVar

import pandas as pd

from icplib.data.dataset import Target
from icplib.models.tails import SMALLEST
from icplib.search.budget import BudgetError

T = TypeVar("T")
MOMENT = 1.0  # nominal seconds that a display may spend on each question: what a reader will wait
SCALES = {
    "ordinal": "the log odds of a higher {0}",
    "multinomial": "the log odds of {0} = {1}",
    "cox": "the log hazard of {0}",
}


def if_quick(question: Callable[[float], T], share: float = 1.0) -> T | None:
    """The answer to a question, if a moment's budget, or a `share` of it, is enough."""
    try:
        return question(share * MOMENT)
    except BudgetError:
        return None


class Markup(str):
    """A sentence with `code` in backticks. It must hold none of the user's names."""


class Report(str):
    """Paragraphs and tables. As a string it is plain text; a notebook shows it as HTML.

    A paragraph is a list of sentences, or one string.

    Examples
    --------
    >>> from icplib.display.report import Report
    >>> print(Report(["Rain is a cause.", "Sun may be."]))
    Rain is a cause. Sun may be.
    """

    parts: tuple[list[str] | pd.DataFrame, ...]

    def __new__(cls, *given: str | list[str] | pd.DataFrame) -> "Report":
        parts = tuple([part] if isinstance(part, str) else part for part in given)
        report = super().__new__(cls, "\n\n".join(map(_as_text, parts)))
        report.parts = parts
        return report

    def __getnewargs__(self) -> tuple:
        return self.parts  # or a pickled copy would wrap the whole text as one paragraph

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        # MathJax would read the text between two dollar signs in the user's names as a formula.
        body = "\n".join(map(_as_html, self.parts)).replace("$", "<span>$</span>")
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{body}\n</div>'


def _as_text(part: list[str] | pd.DataFrame) -> str:
    if isinstance(part, pd.DataFrame):
        return part.to_string()
    return textwrap.fill(" ".join(part), 88, break_on_hyphens=False, break_long_words=False)


def _as_html(part: list[str] | pd.DataFrame) -> str:
    if isinstance(part, pd.DataFrame):
        return part.to_html(border=0)
    sentences = (
        re.sub("`(.+?)`", r"<code>\1</code>", escape(s)) if isinstance(s, Markup) else escape(s)
        for s in part
    )
    return f"<p>{' '.join(sentences)}</p>"


def listing(names: Iterable[Hashable]) -> str:
    """Names in a sentence: "a, b and c"."""
    *most, final = [str(name) for name in names]
    if len(most) > 12:  # about two lines of names
        most, final = most[:10], f"{len(most) - 9} more"
    return f"{', '.join(most)} and {final}" if most else final


def shape_of(sources: Iterable[tuple[Hashable, ...]]) -> str:
    """Bends in a sentence, from each one's sources: "a curve in a", say."""
    groups = dict.fromkeys(sources)
    curved = [group[0] for group in groups if len(group) == 1]
    joint = dict.fromkeys(name for group in groups if len(group) > 1 for name in group)
    shapes = [f"{'curves' if curved[1:] else 'a curve'} in {listing(curved)}"] if curved else []
    return ", and ".join(shapes + ([f"joint effects of {listing(joint)}"] if joint else []))


def scale_of(target: Target) -> str:
    """What an effect or a level adds to."""
    words = SCALES.get(target.family.name, "{0}" if target.family.linear else "{0} (link scale)")
    return words.format(target.name, *target.categories[target.focus :])


def braces(names: Iterable[Hashable]) -> str:
    """Names as a set: "{a, b}"."""
    return "{" + ", ".join(map(str, names)) + "}"


def pvalue_text(pvalue: float) -> str:
    """Two significant figures, down to where they stop meaning anything."""
    return f"{pvalue:.2g}" if pvalue >= SMALLEST else f"< {SMALLEST}"


def rounded(level: float, direction: Callable[[float], int]) -> str:
    """Two significant figures, rounded by `ceil` or `floor` towards the inside of a range."""
    level = min(max(float(level), SMALLEST), 0.99)
    step = 10 ** (floor(log10(level)) - 1)
    return f"{direction(round(level / step, 6)) * step:.2g}"
