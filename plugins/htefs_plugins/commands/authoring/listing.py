"""Plugins' descriptions as plain text for a terminal."""

import textwrap
from collections.abc import Sequence

from htefs_core.wording import printable

from .catalogue import Description

WIDTH = 110


def format_table(plugins: Sequence[Description], remarks: Sequence[str] | None = None) -> str:
    """A line per plugin, which ends in its remark or else in its purpose."""
    remarks = remarks or [
        f"[{plugin.obstacle}] {plugin.purpose}" if plugin.obstacle else plugin.purpose for plugin in plugins
    ]
    rows = [(plugin.kind, plugin.name, f"{plugin.distribution} {plugin.version}") for plugin in plugins]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([*map(str.ljust, row, widths, strict=False), remark])
        for row, remark in zip(rows, remarks, strict=True)
    ]
    return "\n".join(printable(line).rstrip() for line in lines)


def format_details(plugin: Description) -> str:
    """All that is known of one plugin."""
    lines = [f"{plugin.kind} {plugin.name}, from {plugin.distribution} {plugin.version}"]
    for paragraph in filter(None, [plugin.obstacle, plugin.purpose, *plugin.details.split("\n\n")]):
        lines += _wrap_text(paragraph, "  ")
    for label, value in plugin.facts.items():
        lines += _wrap_text(f"{label}: {value}", "  ")
    if plugin.parameters:
        lines.append("  Parameters:")
    for parameter in plugin.parameters:
        default = "(required)" if parameter.default is None else f"= {parameter.default}"
        lines += [f"    {parameter.name} {default}", *_wrap_text(parameter.meaning, " " * 8)]
    return "\n".join(map(printable, lines))


def _wrap_text(text: str, indent: str) -> list[str]:
    return textwrap.wrap(text, WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)
