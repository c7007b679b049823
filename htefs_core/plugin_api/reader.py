"""The protocol of a reader, which adds a file format."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, runtime_checkable

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

type Table = pd.DataFrame | pa.Table


class Reader(Protocol):
    """A reader's name is the suffix that it reads: `arff` gets `a.arff` and `a.arff.gz`. `csv` gets any other file.

    If it has a parameter called `sheet`, `unlabelled` or `query`, it receives that argument of `read_table`.
    """

    def read(self, path: Path) -> Table | Iterable[Table | Callable[[], Table]]:
        """Return the table, or yield its parts in order, which `htefs predict` streams.

        A part may be a picklable function that reads it, so that a Dask worker can. A DataFrame's index is dropped,
        and its `attrs["descriptions"]` may map column names to descriptions.
        """


@runtime_checkable
class HasSample(Protocol):
    """For a reader: the content of a small file in its format, which `check_plugin` reads."""

    @property
    def sample(self) -> bytes: ...
