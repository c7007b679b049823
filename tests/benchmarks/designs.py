"""Coverage of 95% intervals under each design: `python -m tests.benchmarks.designs [NAME ...]`."""

import sys

from tests.calibration.test_design_coverage import EFFECT_CURVES, measure_average_coverage, measure_panel_coverage
from tests.plugins.designs.studies import DESIGNS

SEED_COUNT = 200

if __name__ == "__main__":
    for name in sys.argv[1:] or [*DESIGNS, *EFFECT_CURVES]:
        if name in DESIGNS:
            print(f"{name:18} average {measure_average_coverage(name, SEED_COUNT):.1%}", flush=True)
        else:
            row_coverage, average_coverage = measure_panel_coverage(name, SEED_COUNT)
            print(f"{name + ' panel':18} average {average_coverage:.1%}, rows {row_coverage:.1%}", flush=True)
