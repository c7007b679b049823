from typing import ClassVar

import numpy as np
from attrs import frozen

from htefs_core import Array, hookimpl
from htefs_plugins.shared.graphs.pairwise import PairwiseOrienter

BINS_PER_DEVIATION = 2
MAX_DEVIATIONS = 3
LAST_BIN = BINS_PER_DEVIATION * MAX_DEVIATIONS
BIN_COUNT = 2 * LAST_BIN + 1
MIN_ROWS = 13


def _assign_bins(standardised: Array) -> Array:
    return np.clip(np.round(standardised * BINS_PER_DEVIATION), -LAST_BIN, LAST_BIN).astype(int) + LAST_BIN


def _bin_cause(values: Array) -> Array:
    distinct, levels = np.unique(values, return_inverse=True)
    if len(distinct) <= BIN_COUNT:
        return levels
    bulk = values[np.abs(values - values.mean()) < MAX_DEVIATIONS * values.std()]
    return _assign_bins((values - bulk.mean()) / (bulk.std() or values.std()))


def _align_histogram(counts: Array, marginal: Array) -> Array:
    """A histogram, padded and shifted to where it best matches the marginal one."""
    spare = len(counts) - 1
    shift = int(np.argmax(np.correlate(np.pad(counts, spare), marginal)))
    return np.pad(counts, (2 * spare - shift, shift))


def _measure_shape_variation(cause: Array, effect: Array) -> float:
    """How much the shape of the effect's distribution differs between the bins of the cause."""
    bins = _bin_cause(cause)
    groups = [bins == which for which in np.flatnonzero(np.bincount(bins) >= MIN_ROWS)]
    if not groups:
        return 0.0
    distinct, levels, marginal = np.unique(effect, return_inverse=True, return_counts=True)
    if len(distinct) > BIN_COUNT:
        scaled = effect / effect.std()
        counts = [np.bincount(_assign_bins(scaled[rows] - scaled[rows].mean()), minlength=BIN_COUNT) for rows in groups]
    else:
        counts = [_align_histogram(np.bincount(levels[rows], minlength=len(distinct)), marginal) for rows in groups]
    shares = np.array(counts) / np.sum(counts, axis=1, keepdims=True)
    return float(np.std(shares - shares.mean(axis=0)))


@frozen
class CDS(PairwiseOrienter):
    """The cause is the variable across whose values the other's distribution keeps its shape better."""

    citation: ClassVar = "Fonollosa (2019). Conditional distribution variability measures for causality detection."

    def score(self, a: Array, b: Array) -> float:
        return _measure_shape_variation(b, a) - _measure_shape_variation(a, b)


@hookimpl
def htefs_orienter() -> type[CDS]:
    return CDS
