"""Draw a model's graph with matplotlib. Lengths are in inches, unless the picture is shrunk."""

from collections.abc import Collection, Hashable
from typing import Any

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Ellipse, FancyArrowPatch
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from scipy.interpolate import pchip_interpolate
from scipy.optimize import isotonic_regression
from scipy.spatial import KDTree

from icplib.errors import DataError
from icplib.sem.model import SEM

MOST_DRAWN = 60, 150  # nodes and edges; a larger picture cannot be read
FONT = FontProperties(size=10.5)
HEIGHT, ROW = 0.2, 0.62  # half a node that holds a line of text; from one row to the next


class _Label(Text):
    """Plain, centred text that grows and shrinks with the picture, so that it fits its node."""

    def draw(self, renderer: Any) -> None:
        pixels_per_inch = self.get_transform().get_affine().get_matrix()[0, 0]
        size = FONT.get_size() * pixels_per_inch / renderer.points_to_pixels(72)
        self.set(size=size, ha="center", va="center_baseline", parse_math=False)
        super().draw(renderer)


def draw(
    sem: SEM,
    target: Hashable = None,
    *,
    weights: bool = False,
    shade: Collection[Hashable] = (),
    like: SEM | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the graph from left to right. It is also the method `SEM.draw`.

    The target is blue, an intervened node has a thick orange ring, a hidden one a dashed ring.

    Parameters
    ----------
    sem : SEM
        At most 60 nodes and 150 edges.
    target : node, optional
    weights : bool
        Write the weights on the edges that have one.
    shade : collection of nodes
        Nodes to fill in grey, such as a set that we condition on.
    like : SEM, optional
        Leave room for this model's nodes and edges too, so that two pictures line up.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure of the right size.

    Examples
    --------
    >>> from icplib import SEM
    >>> ax = SEM({"rain": {}, "crop": {"rain": 2.0}}).draw("crop", weights=True)
    >>> [text.get_text() for text in ax.texts]
    ['rain', 'crop', '2']
    """
    shade = [shade] if isinstance(shade, str) else shade
    sem.require([*shade, *([] if target is None else [target])])
    graph = sem.graph if like is None else nx.compose(like.graph, sem.graph)
    if not 0 < len(graph) <= MOST_DRAWN[0] or graph.size() > MOST_DRAWN[1]:
        raise DataError(
            f"A drawing holds 1 to {MOST_DRAWN[0]} nodes and up to {MOST_DRAWN[1]} edges, not "
            f"{len(graph)} and {graph.size()}. Export `sem.graph` with networkx instead."
        )
    if not nx.is_directed_acyclic_graph(graph):
        raise DataError("The two models order their nodes differently. Draw without `like`.")
    widths = {n: text_to_path.get_text_width_height_descent(str(n), FONT, False)[0] for n in graph}
    radii = {n: np.array([max(HEIGHT, 0.56 * widths[n] / 72 + 0.09), HEIGHT]) for n in graph}
    centres, routes = _layout(graph, radii, gap=0.7 if weights else 0.45)

    # The picture is shrunk to fit the axes, but never enlarged.
    corners = [centres[node] + side * radii[node] for node in graph for side in (-1, 1)]
    points = np.vstack([*corners, *routes.values()])
    middle, size = (points.min(axis=0) + points.max(axis=0)) / 2, np.ptp(points, axis=0) + 0.2
    ax = ax or plt.figure(figsize=size, layout="none").add_axes((0, 0, 1, 1))
    room = np.array(ax.bbox.size) / ax.figure.dpi
    zoom = min(1.0, *(room / size))
    low, high = middle - room / zoom / 2, middle + room / zoom / 2
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.set_axis_off()

    for node in sem.graph:
        ring = {"ec": "#D55E00", "lw": 3} if node in sem.intervened else {"ec": "0.2"}
        fill = "#0072B2" if node == target else "#CFCFCF" if node in shade else "white"
        line = "--" if node in sem.hidden else "-"
        ax.add_patch(Ellipse(centres[node], *2 * radii[node], fc=fill, ls=line)).set(**ring)
        (x, y), colour = centres[node], "white" if node == target else "black"
        ax.add_artist(_Label(x, y, str(node), color=colour))
    for tail, head, weight in sem.graph.edges(data="weight"):
        route = routes[tail, head]
        arrow = FancyArrowPatch(path=Path(route), arrowstyle="-|>", mutation_scale=16 * zoom)
        ax.add_patch(arrow).set(color="0.2", linewidth=1.1 * zoom)
        if weights and weight is not None:  # near the middle, but away from the other edges
            others = KDTree(np.vstack([low, *(r for r in routes.values() if r is not route)]))
            spots = [int(share * len(route)) for share in (0.45, 0.35, 0.55, 0.25)]
            x, y = max(route[spots], key=lambda spot: min(others.query(spot)[0], 0.15))
            box = {"fc": "white", "ec": "none", "pad": 1}
            ax.add_artist(_Label(x, y, f"{weight:.3g}".replace("-", "−"), bbox=box))
    return ax


def _layout(graph: nx.DiGraph, radii: dict, gap: float) -> tuple[dict, dict]:
    """The centre of each node and points along each edge, in columns (Sugiyama's method)."""
    columns = list(nx.topological_generations(graph))
    depth = {node: i for i, column in enumerate(columns) for node in column}
    # A slot is (column, node), or (column, tail, head) where an edge crosses the column.
    slots, chains = nx.empty_graph([(depth[node], node) for node in graph]), {}
    for u, v in graph.edges:
        between = [(i, u, v) for i in range(depth[u] + 1, depth[v])]
        chains[u, v] = [(depth[u], u), *between, (depth[v], v)]
        nx.add_path(slots, chains[u, v])
    y = dict.fromkeys(slots, 0.0)
    for i in [*range(len(columns)), *reversed(range(len(columns)))] * 5:  # more hardly move it
        # Put each slot as near to the height of its neighbours as the spacing allows.
        wish = {s: np.mean([y[t] for t in slots[s]] or y[s]) for s in slots if s[0] == i}
        order = sorted(wish, key=wish.__getitem__)
        room = np.array([ROW if len(s) == 2 else ROW * 0.6 for s in order])
        offset = room.cumsum() - room / 2
        fit = isotonic_regression([wish[s] for s in order] - offset)
        y.update(zip(order, fit.x + offset, strict=True))
    half = np.array([max(radii[node][0] for node in column) for column in columns])
    x = np.cumsum(2 * half + gap) - half
    centres, routes = {n: np.array([x[depth[n]], -y[depth[n], n]]) for n in graph}, {}
    where, sizes = (np.transpose([*of.values()])[..., None] for of in (centres, radii))
    for (u, v), chain in chains.items():
        along = np.arange(x[depth[u]], x[depth[v]], 0.004)  # fine enough for steep edges
        # Straight, or through its slots, or else level across each column, which is always clear.
        for stops, sides in ([chain[0], chain[-1]], [0]), (chain, [0]), (chain, [-1, 1]):
            corners = [(x[s[0]] + side * half[s[0]], -y[s]) for s in stops for side in sides]
            points = np.array([along, pchip_interpolate(*np.transpose(corners), along)])
            distances = np.hypot(*(points[:, None] - where) / sizes)  # 1 on a node's rim
            if (distances.min(axis=1) < 1.3).sum() == 2:  # it is near to its own ends alone
                break
        routes[u, v] = points.T[(distances > 1.03).all(axis=0)]
    return centres, routes
