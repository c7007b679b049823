"""Times one study with one worker and with two, in wall-clock seconds. It needs two idle cores and a few minutes.

Run it as `python tests/benchmarks/workers.py [REPEATS]`. Each repeat is 22 models of the paper's full-size study.
"""

import sys
import tempfile
import time
from pathlib import Path

from htefs_core import compare

STUDY = Path(__file__).parents[2] / "docs" / "studies" / "paper-full-size.toml"


def time_study(jobs, repeats):
    with tempfile.TemporaryDirectory() as output_directory:
        start = time.perf_counter()
        results = compare(STUDY, output_directory, jobs=jobs, repeats=repeats)
        return time.perf_counter() - start, results.runs.drop(columns="time")


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 30
    time_study(1, 1)  # fills the caches of compiled code
    (one, first), (two, second) = time_study(1, repeats), time_study(2, repeats)
    print(f"{len(first):,} runs: {one:.0f} s with one worker, {two:.0f} s with two, {one / two:.2f}x as fast")
    print("same results:", first.equals(second))
