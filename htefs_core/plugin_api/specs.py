"""The ways to name a plugin: `"cmb"`, `"cmb:alpha=0.01"` and `{"name": "cmb", "alpha": 0.01}`."""

import re
import tomllib
from collections.abc import Mapping
from functools import cache
from typing import Any

from ..errors import PluginError

_NEXT_PARAMETER = re.compile(r",(?=\s*[\w-]+\s*=)")
_BARE_FRACTION = re.compile(r"[-+]?\.\d+")


@cache
def normalize_name(name: str) -> str:
    """The form in which names are compared."""
    return re.sub(r"[\s_\u2010-\u2015-]", "", name.casefold().replace("τ", "tau"))


def parse_value(text: str) -> Any:
    """A TOML value, True, False or None where the text is one, and otherwise the text."""
    if text in (constants := {"True": True, "False": False, "None": None}):
        return constants[text]
    if _BARE_FRACTION.fullmatch(text):
        return float(text)
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def split_spec(spec: str | Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The plugin's name and its parameters."""
    if isinstance(spec, str):
        name, _, rest = spec.partition(":")
        pairs = [part.partition("=") for part in _split_assignments(rest)]
        keys = ["name", *(key.strip() for key, _, _ in pairs)]
        if not all(equals for _, equals, _ in pairs) or len(set(keys)) < len(keys):
            raise PluginError(f"Cannot read {spec!r}. Write parameters as name:key=value,key=value, each key once.")
        spec = {"name": name} | {key.strip(): parse_value(value.strip()) for key, _, value in pairs}
    if not isinstance(spec.get("name"), str):
        raise PluginError(f"{dict(spec)!r} needs the plugin's name under the key 'name'.")
    return spec["name"], {str(key).replace("-", "_"): value for key, value in spec.items() if key != "name"}


def _split_assignments(text: str) -> list[str]:
    """Split before each `key=`, except inside braces or double quotes."""
    parts: list[str] = []
    for piece in _NEXT_PARAMETER.split(text):
        if parts and (parts[-1].count('"') % 2 or parts[-1].count("{") > parts[-1].count("}")):
            parts[-1] += f",{piece}"
        elif piece.strip():
            parts.append(piece)
    return parts
