"""Round cuts, which read well and give no row's value away."""

import math

import numpy as np


def find_roundest_number(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`; of several, the most central."""
    largest = math.floor(math.log10(max(abs(low), abs(high)))) + 1
    for power in range(largest, largest - 17, -1):
        for step in (10.0**power, 10.0**power / 2):
            nearest = round((low + high) / 2 / step)
            for cut in (round(count * step, 1 - power) for count in (nearest, nearest + 1)):
                if low < cut <= high:
                    return cut + 0.0
    return float(high)


def find_roundest_date(low: float, high: float) -> float:
    """In days: the start of a year if there is one in the window, or else of a month, or of a day."""
    for unit in "YMD":
        for day in ((low + high) / 2, high):
            start = float(np.datetime64(math.floor(day), "D").astype(f"M8[{unit}]").astype("M8[D]").astype(int))
            if start > low:
                return start
    return float(math.ceil(high))
