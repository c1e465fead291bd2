"""Pictures of residuals."""

import base64
import io
from itertools import chain

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from icplib.diagnosis import Diagnosis
from icplib.display.plots import BLUE, GREY, MOST_POINTS, ORANGE, as_typed, label_rows
from icplib.models import model_of

STYLES = ((ORANGE, "o"), (BLUE, "s"), ("#009E73", "^"), ("#CC79A7", "D"))  # of the most suspect


def plot_diagnosis(diagnosis: Diagnosis, figure: Figure | None = None) -> np.ndarray:
    """The residuals; then each environment's level and, if it is free to vary, its spread."""
    table, found = diagnosis.table.iloc[diagnosis.shown], diagnosis.comparison
    kinds = ["level", "spread"] if table["spread"].notna().any() else ["level"]
    figure = figure or plt.figure(layout="constrained")
    figure.set_size_inches(8, max(3.4, 1.2 + 0.2 * len(table)))
    axes = figure.subplots(1, 1 + len(kinds), width_ratios=[2.3] + [1] * len(kinds))
    plot_residuals(diagnosis, axes[0])
    for ax, kind, neutral in zip(axes[1:], kinds, (0, 1), strict=False):
        fills = np.where(table["differs"].str.contains(kind), "black", "white")
        ax.hlines(range(len(table)), neutral, table[kind], color=GREY, linewidth=1)
        ax.scatter(table[kind], range(len(table)), 36, fills, edgecolors="black", zorder=3)
        ax.axvline(neutral, color="black", linewidth=0.8)
        label_rows(ax, [""] * len(table) if neutral else table.index)
        reach = 0.4 if neutral else found.model.unit * found.scores.residuals.std() / 2
        ax.update_datalim([(neutral - reach, 0), (neutral + reach, 0)])  # so trifles look small
        ax.locator_params(axis="x", nbins=3)
        ax.set(title=kind.capitalize(), xlabel="ratio" if neutral else "difference", xmargin=0.1)
    axes[1].set_ylabel("environment (filled: differs)")
    return axes


def plot_residuals(diagnosis: Diagnosis, ax: Axes | None) -> Axes:
    """The residuals against the most telling predictor, with local means for each suspect."""
    ax = ax or plt.subplots(layout="constrained")[1]
    data, found = diagnosis.given, diagnosis.comparison
    model = model_of(data).views[(target := found.model.data.target).focus]
    scores, marked = model.scores(data.everything), found.order[: found.differs.any(0).sum()]
    tilted = diagnosis.table["slope"].iloc[marked[found.differs[1, marked]]]
    wanted = [*chain(*diagnosis.bends), *tilted, *(data.columns * (len(data.columns) == 1))]
    if telling := [j for j in map(data.columns.index, wanted) if data.is_numeric[j]]:
        x, label = data.original(telling[0]), as_typed(data.columns[telling[0]])
    elif data.columns:
        x = model.origin + model.unit * scores.eta[0]
        label = "fitted value" if target.family.linear else "linear predictor"
    else:
        x, label = data.rows.position.astype(float), "row"
    y, marked = model.unit * scores.errors[0], marked[: len(STYLES)]
    names = ["the rest" if len(marked) else "all", *map(as_typed, diagnosis.table.index[marked])]
    groups = [~np.isin(data.rows.environment, marked), *(data.rows.environment == marked[:, None])]
    lines = []
    for kept, (colour, marker) in zip(groups, [(GREY, "."), *STYLES], strict=False):
        rows = np.flatnonzero(kept)[np.argsort(x[kept], kind="stable")]
        dots = rows[:: 2 * len(rows) // MOST_POINTS + 1]
        ax.scatter(x[dots], y[dots], 8, colour, alpha=0.3, linewidths=0)
        bins = np.array_split(rows, np.clip(len(rows) // 15, 1, 8))  # enough rows for steady means
        means = np.transpose([(x[part].mean(), y[part].mean()) for part in bins])
        lines += ax.plot(*means, color=colour, marker=marker, markersize=4, zorder=3)
    ax.axhline(0, color="black", linewidth=0.8)
    ax.legend(lines, names, ncols=2, fontsize="small", loc="best")
    name = f"residual of {as_typed(target.name)}" if target.family.glm else "score residual"
    ax.set(xlabel=label, ylabel=name)
    ax.set_title("The residuals and their local means")
    return ax


def as_html(diagnosis: Diagnosis) -> str:
    """The plot as an image within a page."""
    image = io.BytesIO()
    plot_diagnosis(diagnosis, Figure(layout="constrained"))[0].figure.savefig(image, format="png")
    source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    alt = "The residuals, and the level and spread of each environment, as in the table."
    return f'<img src="{source}" alt="{alt}" style="max-width: 100%">'
