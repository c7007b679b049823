"""Recognizes nonresponse labels such as "Don't know", and numbers that may be missing value codes, such as -99."""

import re
from collections.abc import Sequence

import numpy as np

from htefs_core.data.problem import Array

_NONRESPONSE_PATTERN = re.compile(
    r"(?:i )?(?:do ?n ?t|do not|does ?n ?t|does not|can ?t|cannot) (?:know|remember|recall|say|choose|apply)\b.*"
    r"|not (?:applicable|available|asked|answered|ascertained|stated|reported|recorded|known|sure|done|measured|tested"
    r"|assessed|collected|given|specified|in universe)\b.*|no (?:answer|response|data|opinion|information)\b.*"
    r"|(?:prefer|rather|declined?|refused?)(?: not)? (?:to )?(?:say|answer|state|respond)|lost to follow ?up"
    r"|(?:refused|refusal|missing|unknown|inapplicable|skipped|dk)\b.*|unsure|n ?a|n ?d|iap|niu"
    r"|wei(?:ß|ss) nicht|keine angabe|verweigert|ne sait pas|no sabe.*|no contesta|não sabe"
)
_APPROVAL_PATTERN = re.compile(r"accept|approv|grant|agreed|consent|allow|admit", re.IGNORECASE)

_POSITIVE_NINES = [*(10.0**digits - 1 for digits in range(1, 11)), 99.9, 999.9, 9999.9, 9999.99]
NINES = frozenset(sign * value for value in _POSITIVE_NINES for sign in (1, -1))
_ADJACENT_CODES = {nines - np.sign(nines) * step for nines in NINES if nines.is_integer() for step in (1, 2)}
_REPDIGIT_CODES = {nines // 9 * digit for nines in NINES if nines.is_integer() for digit in (7, 8)}
CODES = NINES | _ADJACENT_CODES | _REPDIGIT_CODES
"""Beside 99, questionnaires use 98, 97, 88 and 77 for other kinds of nonresponse."""
MIN_POINT_MASS_ROWS = 5
MAX_SCALE_STEPS = 11


def is_nonresponse(text: str) -> bool:
    return bool(_NONRESPONSE_PATTERN.fullmatch(normalize_words(text)))


def normalize_words(label: str) -> str:
    """Convert to lower case and remove punctuation and a leading code: "1. Don't know" becomes "don t know"."""
    return re.sub(r"^\d+ (?=\D)", "", re.sub(r"[\W_]+", " ", label).strip().casefold())


def find_nonresponse_labels(labels: Sequence[str]) -> list[str]:
    """Return the labels that mean nonresponse. Beside "Approved", "Refused" is a response."""
    is_approval = any(map(_APPROVAL_PATTERN.search, labels))
    matches = [
        text for text in labels if is_nonresponse(text) and not (is_approval and normalize_words(text) == "refused")
    ]
    return matches if len(labels) - len(matches) >= 2 else []


def find_suspected_codes(values: Array, low: float, high: float) -> tuple[float, ...]:
    """Return the conventional missing value codes in `values` that are isolated from its other values.

    `low` and `high` are the minimum and maximum of `values`. The caller decides what a suspected code means.
    """
    if high not in CODES and low not in CODES and low not in range(-9, 0):
        return ()
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    # Each end is tested without the multi-digit codes of the other end, which would widen the range.
    is_long_code = np.isin(distinct, list(CODES)) & (np.abs(distinct) > 9)
    start = int(np.argmin(is_long_code & (distinct < 0)))
    end = len(distinct) - int(np.argmin(is_long_code[::-1]))
    low_count = _count_high_codes(-distinct[:end][::-1], counts[:end][::-1])
    start = max(start, low_count)
    end = len(distinct) - _count_high_codes(distinct[start:], counts[start:])
    low_count += _count_negative_codes(distinct[low_count:end], counts[low_count:end])
    return (*distinct[:low_count].tolist(), *distinct[end:].tolist())


def compute_plausible_range(values: Array, low: float, high: float) -> tuple[float, float]:
    """Return the range outside which one of `NINES` is suspect in new rows. Rounding keeps the extremes private."""
    is_short = high - low <= MAX_SCALE_STEPS and high.is_integer()
    is_scale_end = is_short and bool(
        np.count_nonzero(values == high) >= 2 * MIN_POINT_MASS_ROWS and (values == high - 1).any()
    )
    bounds = -_compute_upper_bound(-high, -low, False), _compute_upper_bound(low, high, is_scale_end)
    return float(f"{bounds[0]:.2g}"), float(f"{bounds[1]:.2g}")


def mask_nines_outside(values: Array, bounds: tuple[float, float]) -> Array:
    mask = (values < bounds[0]) | (values > bounds[1])
    mask[mask] = np.isin(values[mask], list(NINES))
    return mask


def _compute_upper_bound(low: float, high: float, is_scale_end: bool) -> float:
    if is_scale_end:
        return high + 1.5
    if high <= 0:
        return 0.5
    return high + (high - low) * (2 if high < 99 else 1)


def _count_high_codes(distinct: Array, counts: Array) -> int:
    """Count the suspected codes at the upper end of the sorted `distinct` values."""
    candidate_count = 0
    while candidate_count < len(distinct) - 2 and 0 < distinct[-1 - candidate_count] in CODES:
        candidate_count += 1
    for size in range(candidate_count, 0, -1):
        codes, others, is_frequent = distinct[-size:], distinct[:-size], counts[-size:].sum() >= MIN_POINT_MASS_ROWS
        low, high, step = others[0], others[-1], np.diff(others[-6:]).max()
        has_nines = not NINES.isdisjoint(codes)
        # Years such as 87, 88, 98 and 99 are far apart only relative to their small range.
        if _are_prices(others) or codes[0] < 1.15 * high or not (has_nines or (is_frequent and codes[0] > 9)):
            continue
        is_isolated_mass = is_frequent and codes[0] - high > max((high - low) / 4, 3 * step)
        is_scale_end = high - low <= MAX_SCALE_STEPS and step == 1 and counts[-size - 1] >= 2 * MIN_POINT_MASS_ROWS
        if codes[0] > _compute_upper_bound(low, high, is_scale_end) or (is_isolated_mass and has_nines):
            return size
    return 0


def _count_negative_codes(distinct: Array, counts: Array) -> int:
    """Count the suspected codes, such as -1 and -2, in a variable that is otherwise non-negative."""
    size = int(np.count_nonzero(distinct < 0))
    codes, others = distinct[:size], distinct[size:]
    if not size or len(others) < 3 or not np.isin(codes, [*range(-9, 0), *CODES]).all():
        return 0
    if others[-1] < -4 * codes[codes >= -9].min(initial=0):  # A signed scale, such as -3 to 3, is about symmetric.
        return 0
    if others[0] - codes[-1] > (others[-1] - others[0]) / 4 + 1:
        return size
    # A real tail would continue below the minimum, with counts that fall at about the same rate.
    decay = min(1, counts[0] / counts[1]) if distinct[1] == distinct[0] + 1 else 1
    return size if counts[0] * decay >= MIN_POINT_MASS_ROWS else 0


def _are_prices(values: Array) -> bool:
    """Beside 19 and 49, 99 is another price."""
    prices = values[values != 0]
    return bool(len(prices) and (prices % 10 == 9).all() and prices.min() > 0)
