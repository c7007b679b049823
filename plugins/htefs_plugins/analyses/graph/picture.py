"""Draws the columns down the middle, with the treatment and the outcome at the sides."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from htefs_core import OUTCOME, TREATMENT, Result, drawing

from .neighbours import ENDS, Neighbours, find_adjacent_nodes

type Point = tuple[float, float]

# The axes run from -1 to 1 across, and hold a box per row.
HALF_WIDTH, HALF_HEIGHT = 0.3, 0.36
END_X, END_HALF_WIDTH = 0.73, 0.25


def draw_graph(result: Result, neighbours: Neighbours, ax: Axes) -> None:
    rows = dict.fromkeys(ENDS, 0.0)
    rows |= {node: len(neighbours.before) + 0.5 - index for index, node in enumerate(neighbours.before)}
    rows |= {node: -1.5 - index for index, node in enumerate(neighbours.after)}
    ax.set_axis_off()
    ax.set_xlim(-1, 1)
    ax.set_ylim(min(*rows.values(), -1.5) - 0.6, max(*rows.values(), 1.5) + 0.6)
    for node, row in rows.items():
        _draw_node(result, neighbours, ax, node, row)
    graph = neighbours.graph
    kinds = ((graph.arrows, "-|>", "-"), (graph.undirected, "-", "--"), (graph.bidirected, "<|-|>", ":"))
    for edges, heads, dashes in kinds:
        for edge in sorted(edges):
            _draw_edge(ax, neighbours, rows, edge, heads, dashes)


def _draw_node(result: Result, neighbours: Neighbours, ax: Axes, node: int, row: float) -> None:
    if node in ENDS:
        x = END_X if node == OUTCOME else -END_X
        _draw_box(ax, (x, row), END_HALF_WIDTH, facecolor=drawing.INK, edgecolor=drawing.INK)
        drawing.write(ax, drawing.column_label(result, node, 13), (x, row), color="white")
        return
    colour, kept = drawing.ROLE_COLOURS[neighbours.roles[node]], node in result.selection.kept
    fill = to_rgba(colour, 0.25 if kept else 0.08)
    _draw_box(ax, (0, row), HALF_WIDTH, facecolor=fill, edgecolor=colour, linestyle="-" if kept else (0, (3, 1.5)))
    width, weight = (15, "bold") if node in result.modifier_nodes else (17, "normal")
    drawing.write(ax, drawing.column_label(result, node, width), (0, row), fontweight=weight)


def _draw_box(ax: Axes, centre: Point, half_width: float, **style: Any) -> None:
    corner = (centre[0] - half_width, centre[1] - HALF_HEIGHT)
    style |= {"boxstyle": "round,pad=0,rounding_size=0.03", "mutation_aspect": 8, "linewidth": 1.3}
    ax.add_artist(FancyBboxPatch(corner, 2 * half_width, 2 * HALF_HEIGHT, **style))


def _draw_edge(
    ax: Axes, neighbours: Neighbours, rows: dict[int, float], edge: tuple[int, int], heads: str, dashes: str
) -> None:
    first, second = sorted(edge)
    style: dict[str, Any] = {"color": drawing.INK, "linewidth": 0.9, "linestyle": dashes, "zorder": 0.8}
    if second == OUTCOME:
        reach = END_X - END_HALF_WIDTH
        points, style["linewidth"] = [(-reach, 0.0), (0.0, 0.0), (0.0, 0.0), (reach, 0.0)], 2.0
    elif first in (TREATMENT, OUTCOME):
        points = _route_end_edge(neighbours, rows, first, second)
    else:
        points = _route_column_edge(rows[first], rows[second], first in neighbours.graph.parents(OUTCOME))
        style |= {"color": drawing.GREY, "zorder": 0.5}
    path = Path(points if edge[0] == first else points[::-1], [Path.MOVETO, *[Path.CURVE4] * 3])
    ax.add_artist(FancyArrowPatch(path=path, arrowstyle=heads, mutation_scale=9, **style))


def _route_end_edge(neighbours: Neighbours, rows: dict[int, float], end: int, column: int) -> list[Point]:
    """A quarter turn from the top or bottom of an end to a column. Farther columns start farther out, so none cross."""
    side, row = (1 if end == OUTCOME else -1), rows[column]
    siblings = find_adjacent_nodes(neighbours.graph, [end]).intersection(
        neighbours.before if row > 0 else neighbours.after
    )
    rank = sorted(siblings, key=lambda node: abs(rows[node])).index(column)
    x = side * (END_X + 1.8 * END_HALF_WIDTH * ((rank + 0.5) / len(siblings) - 0.5))
    y = HALF_HEIGHT if row > 0 else -HALF_HEIGHT
    return [(x, y), (x, 0.8 * row), (0.8 * x, row), (side * HALF_WIDTH, row)]


def _route_column_edge(start: float, stop: float, on_the_left: bool) -> list[Point]:
    """A bow beside the boxes, wider the farther it goes."""
    side = -1 if on_the_left else 1
    edge, bow = side * HALF_WIDTH, side * (HALF_WIDTH + 0.09 + 0.05 * abs(stop - start) ** 0.5)
    offset = 0.2 if stop > start else -0.2
    return [(edge, start + offset), (bow, start + offset), (bow, stop - offset), (edge, stop - offset)]
