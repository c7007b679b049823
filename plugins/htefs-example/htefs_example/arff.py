"""The reader `arff`, for the data sets of Weka and OpenML."""

from pathlib import Path

import pandas as pd
from scipy.io.arff import loadarff

from htefs_core import hookimpl


class ArffReader:
    """Reads an ARFF file. A nominal attribute becomes a category, even if its values are numbers."""

    sample = b"@relation trial\n@attribute age numeric\n@attribute site {1,2,3}\n@data\n41,3\n?,1\n35,?\n"

    def read(self, path: Path) -> pd.DataFrame:
        records, metadata = loadarff(path)
        table = pd.DataFrame(records)
        for name in metadata.names():
            attribute_type, levels = metadata[name]
            if attribute_type == "nominal":
                texts = table[name].str.decode("ascii")
                table[name] = pd.Categorical(texts.mask(texts == "?"), levels)
        return table


@hookimpl
def htefs_reader() -> type[ArffReader]:
    return ArffReader
