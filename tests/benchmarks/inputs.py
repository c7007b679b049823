"""Times reading and preparing a table, beside pandas: python tests/benchmarks/inputs.py [--large]"""

import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from htefs_core import prepare, read_table


def measure_cpu_seconds(function, *arguments, repeats=1, **options):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function(*arguments, **options)
        times.append(time.process_time() - start)
    return min(times)


def generate_table(rows, columns):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(columns, rows)).T, copy=False).add_prefix("x")


def time_prepare(rows, columns):
    table, rng = generate_table(rows, columns), np.random.default_rng(1)
    study = table, rng.normal(size=rows), rng.integers(2, size=rows)
    prepare_seconds = measure_cpu_seconds(prepare, *study, repeats=1 if rows > 100_000 else 10)
    tracemalloc.start()
    prepared = prepare(*study)
    peak = tracemalloc.get_traced_memory()[1] / table.memory_usage().sum()
    tracemalloc.stop()
    encode_seconds = measure_cpu_seconds(
        prepared.encoder.encode, table[:50_000], list(prepared.problem.columns), repeats=3
    )
    print(
        f"prepare {rows:,} x {columns}: {1e3 * prepare_seconds:,.1f} ms, {peak:.2f} x the table; "
        f"encode {1e3 * encode_seconds:.1f} ms"
    )


def time_files(rows, path):
    table = generate_table(rows, 18).round(6).assign(city=["Zürich", "Bern"] * (rows // 2), shop=np.arange(rows) % 1000)
    pyarrow.csv.write_csv(pa.table(table), path)
    read_seconds = measure_cpu_seconds(read_table, path, repeats=2)
    speedup = measure_cpu_seconds(pd.read_csv, path, repeats=2) / read_seconds
    print(f"read {rows:,} x 20: {read_seconds:.2f} s, {speedup:.1f} x as fast as pandas")


if __name__ == "__main__":
    for shape in [(2000, 15), (8000, 30), (10_000, 1000)] + [(1_000_000, 100)] * ("--large" in sys.argv):
        time_prepare(*shape)
    with tempfile.TemporaryDirectory() as directory:
        time_files(200_000, Path(directory) / "table.csv")
