"""Time the choice of a split on tables of growing size: python benchmarks/split_check.py"""

import time

import numpy as np
import pandas as pd

from scaling.data.dataset import DataSettings, load_dataset
from scaling.io.tables import read_rows

ROW_COUNTS = (5_000, 20_000, 160_000, 640_000)
COLUMN_COUNT = 20


def make_table(row_count: int, copy_count: int) -> pd.DataFrame:
    """Return `copy_count` noisy copies of random rows with random labels."""
    rng = np.random.default_rng(0)
    originals = np.arange(row_count) // copy_count
    values = rng.normal(size=(row_count, COLUMN_COUNT))[originals]
    values += rng.normal(scale=0.05, size=values.shape)
    labels = rng.integers(2, size=row_count)[originals]
    return pd.DataFrame(values).add_prefix("x").assign(label=labels)


def measure_check_seconds(table: pd.DataFrame) -> float:
    """Return how much longer `table` takes to load with a measured split than with a random one."""
    data = read_rows(table)
    start = time.perf_counter()
    load_dataset(DataSettings(label="label", split="random"), data)
    middle = time.perf_counter()
    load_dataset(DataSettings(label="label"), data)
    return (time.perf_counter() - middle) - (middle - start)


def main() -> None:
    measure_check_seconds(make_table(1_000, copy_count=4))  # Completes the lazy imports.
    print("| Rows | Independent rows | Four noisy copies of each |\n|---|---|---|")
    for row_count in ROW_COUNTS:
        independent, copied = (measure_check_seconds(make_table(row_count, n)) for n in (1, 4))
        print(f"| {row_count:,} | {independent:.2f} s | {copied:.2f} s |")


if __name__ == "__main__":
    main()
