"""Products and steps of nearby columns that would explain what an equation leaves over."""

from collections.abc import Iterator

import numpy as np

from htefs_core import Array

from .moves import Equations

PRODUCT_ROW_COUNT = 4000
PRODUCTS_PER_EQUATION = 3
# A step must be sharp to be worth a term: the curves already follow a gentle rise.
STEP_THRESHOLD = 3.0
MIN_ROW_COUNT = 10
MAX_CUT_COUNT = 1000

type Candidate = tuple[tuple[int, int], Array]
"""The two terms that a new one is made from, which are the same for a step, and its values."""


def find_products(data: Equations, linear: Array, residuals: Array, cost: float) -> Iterator[Candidate]:
    values = data.terms[linear, :PRODUCT_ROW_COUNT]
    weighted = values * residuals[:PRODUCT_ROW_COUNT]
    evidence = np.triu((weighted @ values.T) ** 2 / (weighted**2 @ (values**2).T + 1e-12), 1)
    for flat in np.argsort(-evidence, axis=None, kind="stable")[:PRODUCTS_PER_EQUATION]:
        a, b = linear[list(divmod(flat, len(linear)))]
        if evidence.flat[flat] > cost and not (data.node_masks == data.node_masks[a] | data.node_masks[b]).any():
            yield (a, b), data.terms[a].astype(float) * data.terms[b]


def find_cut_points(values: Array) -> tuple[Array, Array]:
    """The rows in rising order, and the positions in that order after which a step may come."""
    order = np.argsort(values)
    cuts = np.flatnonzero(np.diff(values[order]))
    return order, cuts[(cuts >= MIN_ROW_COUNT) & (cuts < len(values) - MIN_ROW_COUNT)][
        :: 1 + len(cuts) // MAX_CUT_COUNT
    ]


def find_steps(
    data: Equations, linear: Array, orders: dict[int, tuple[Array, Array]], residuals: Array, cost: float
) -> Iterator[Candidate]:
    """`orders` holds the `find_cut_points` of each term that may be cut."""
    n_rows = len(residuals)
    below = np.arange(1, n_rows)
    unit = residuals.var() * below * (n_rows - below) / n_rows + 1e-12
    for term in sorted(orders.keys() & linear.tolist()):
        order, cuts = orders[term]
        evidence = np.cumsum(residuals.take(order))[cuts] ** 2 / unit[cuts]
        if len(cuts) and evidence.max() > STEP_THRESHOLD * cost:
            yield (term, term), 1.0 * (data.terms[term] > data.terms[term, order[cuts[np.argmax(evidence)]]])
