from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
from attrs import define, field

from htefs_core import Array, Sample, hookimpl

from .files import fetch_files

BASE_URL = "https://www.fredjo.com/files/"
CHECKSUMS = {
    "ihdp_npci_1-100.train.npz": "750697c71b4f8d7a3aafff771b56a4ac4cd83ec649bf69afb04f8a5aee41a240",
    "ihdp_npci_1-100.test.npz": "a70a8acbcc4e8deb677cc9bf9e9dabeb17caaa37cdbb1d7ba06be7ffb929c41c",
}


@define(eq=False)
class Ihdp100:
    """The 100 published realizations of IHDP, each with its 672 training rows and 75 test rows.

    Args:
        source: "download", or a directory with ihdp_npci_1-100.train.npz and ihdp_npci_1-100.test.npz.
    """

    citation: ClassVar = "Hill, JCGS 2011; the splits of Shalit, Johansson and Sontag, ICML 2017"

    source: Path | Literal["download"]
    _arrays: dict[str, Array] = field(init=False, repr=False)
    """The first axis is the row, and the last the realization."""
    _test_row_count: int = field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        train_path, test_path = fetch_files(self.source, BASE_URL, CHECKSUMS)
        with np.load(train_path) as train, np.load(test_path) as test:
            self._arrays = {key: np.concatenate([train[key], test[key]]) for key in ("x", "t", "yf", "mu0", "mu1")}
            self._test_row_count = len(test["t"])

    @property
    def instance_count(self) -> int:
        return self._arrays["t"].shape[1]

    def draw(self, seed: int) -> Sample:
        arrays = {key: values[..., seed % self.instance_count] for key, values in self._arrays.items()}
        return Sample(
            pd.DataFrame(arrays["x"], columns=[f"x{number}" for number in range(1, arrays["x"].shape[1] + 1)]),
            pd.Series(arrays["t"].astype(int), name="treatment"),
            pd.Series(arrays["yf"], name="outcome"),
            effects=arrays["mu1"] - arrays["mu0"],
            post=frozenset(),
            test_rows=self._test_row_count,
        )


@hookimpl
def htefs_dataset() -> type[Ihdp100]:
    return Ihdp100
