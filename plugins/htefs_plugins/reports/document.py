"""Turns a template and matplotlib drawings into one HTML file that needs nothing else."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import matplotlib.style
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from htefs_core.files import replace_atomically
from htefs_core.plugin_api.finding import Picture

from .drawing import HEIGHT, STYLE, WIDTH

PRINT_DPI = 300

_templates = Environment(
    loader=PackageLoader("htefs_plugins.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_template(template: str, **context: Any) -> str:
    """Fill a template of the directory `templates`. Every value is escaped, except what `render_picture` returns."""
    return _templates.get_template(template).render(version=version("htefs"), **context)


def write_page(template: str, path: Path, **context: Any) -> None:
    page = render_template(template, **context)
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8", errors="replace")


def render_picture(
    draw: Callable[[Axes], object], description: str, height: float = HEIGHT, width: float = WIDTH
) -> Markup:
    """What `draw` puts on fresh axes, as inline SVG. Sizes are in inches; `description` is for screen readers."""
    svg = io.StringIO()
    with _draw_figure(draw, height, width, {"svg.hashsalt": ascii(description)}) as figure:
        # `savefig` would draw it twice.
        FigureCanvasSVG(figure).print_svg(svg, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    drawing = svg.getvalue().partition("<svg")[2].partition(">")[2]
    # Each picture numbers its groups from 1, and ids must be unique in a page.
    drawing = re.sub(r'<g id="[^"]*"', "<g", drawing)
    opening = Markup('<svg role="img" aria-label="{}" viewBox="0 0 {:.1f} {:.1f}" style="--inches: {:.1f}">')
    width, height = figure.get_size_inches()
    return opening.format(description, 72 * width, 72 * height, width) + Markup(drawing)


def save_picture(picture: Picture, path: Path) -> None:
    """Write a picture in the style of the page, and fit for print. The format is that of the suffix."""
    # Journals refuse the Type 3 fonts that a PDF gets otherwise.
    with _draw_figure(picture.draw, picture.height or HEIGHT, picture.width or WIDTH, {"pdf.fonttype": 42}) as figure:
        figure.savefig(path, dpi=PRINT_DPI)


@contextmanager
def _draw_figure(
    draw: Callable[[Axes], object], height: float, width: float, style: dict[str, Any]
) -> Iterator[Figure]:
    """The user's matplotlib settings do not reach the figure, pyplot is never involved, and all text is plain."""
    with matplotlib.style.context(["default", STYLE, style]), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure.add_subplot())
        yield figure
