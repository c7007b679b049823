"""The conformance check of a reader."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from ..data.capabilities import supports
from ..errors import PluginError
from ..plugin_api.reader import HasSample, Reader
from .contract_checks import require_true


def check_reader(plugin: Reader, path: Path) -> None:
    """`path` does not exist yet. Without a `sample`, only the handling of a nonexistent file can be checked."""
    if not supports(plugin, HasSample):
        try:
            _read_parts(plugin, path)
        except PluginError:
            raise
        except Exception:
            return
        raise AssertionError("It must raise an exception for a file that does not exist.")
    path.write_bytes(plugin.sample)
    parts = _read_parts(plugin, path)
    require_true(sum(map(len, parts)), "It reads no row from its sample.")
    require_true(all(part.column_names == parts[0].column_names for part in parts), "Its parts differ in columns.")
    require_true(path.read_bytes() == plugin.sample, "It modified the file.")
    # `htefs fit --out` reads the file twice, and pairs the rows by position.
    require_true(parts == _read_parts(plugin, path), "It gives other rows in a second run.")


def _read_parts(plugin: Reader, path: Path) -> list[pa.Table]:
    result = plugin.read(path)
    parts = [result] if isinstance(result, pd.DataFrame | pa.Table) else result
    return [pa.table(part() if callable(part) else part) for part in parts]
