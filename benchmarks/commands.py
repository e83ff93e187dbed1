"""Measure each command's time and peak memory, on typical inputs and on ten times those.

    python benchmarks/commands.py [BENCHMARK ...]

The inputs are generated. The compilation cache starts empty, and all commands share it.
"""

import argparse
import os
from functools import partial

import numpy as np
import pandas as pd
import timing
from timing import print_row, time_command

GENERATOR = np.random.default_rng(0)
LABEL_OPTION = ("--label", "label")
ONE_CELL_EXPERIMENT = """
data = {{ path = "{path}", label = "label" }}
training = {{ epochs = 1 }}
grid = {{ cells = [[{class_count}, {class_count}]], seeds = 1 }}
"""
SMALL_RUNS_EXPERIMENT = """
data = {{ path = "runs.parquet", label = "label" }}
model = {{ kind = "linear" }}
[grid]
sizes = [50, 100, 200, 400, 800, 1600, 3200, 6400]
seeds = {seed_count}
"""


def format_usage(usage):
    if usage.seconds < 0.5:  # Too short for the memory to be sampled.
        return f"{usage.seconds:.2f} s"
    return f"{usage.seconds:.2f} s, {usage.peak_bytes / 1e9:.2f} GB"


def print_usage(description, *arguments):
    print_row(description, format_usage(time_command(*arguments)), "", "")


def print_growth(description, size, build_arguments):
    """Time the command `build_arguments(size)`, and the same for ten times `size`."""
    small, large = (time_command(*build_arguments(each)) for each in (size, 10 * size))
    time_ratio, memory_ratio = large.seconds / small.seconds, large.peak_bytes / small.peak_bytes
    growth = f"time {time_ratio:.1f}×, memory {memory_ratio:.1f}×"
    print_row(description.format(f"{size:,}"), format_usage(small), format_usage(large), growth)


def make_numeric_table(row_count, column_count=12):
    labels = GENERATOR.integers(2, size=row_count)
    values = GENERATOR.standard_normal((row_count, column_count), np.float32)
    values[labels == 1] += 0.4
    return pd.DataFrame(values).add_prefix("x").assign(label=labels)


def make_text_table(row_count, phrase_count=8):
    labels = GENERATOR.integers(2, size=row_count)
    vocabulary = [f"word{index}" for index in range(5_000)]
    phrases = pd.Series(
        [" ".join(GENERATOR.choice(vocabulary[:: 1 + i % 2], 5).tolist()) for i in range(2_000)]
    )
    first, *others = (
        pd.Series(phrases.take(GENERATOR.integers(1_500, size=row_count) + 500 * labels).array)
        for _ in range(phrase_count)
    )
    return pd.DataFrame({"text": first.str.cat(others, sep=" "), "label": labels})


def save_table(table, path):
    if path.suffix == ".csv":
        table.to_csv(path, index=False)
    else:
        table.to_parquet(path)
    return path


def measure_repeated_run(arguments):
    command = "run", "towns", "--out", arguments.directory / "towns"
    first = time_command(*command)
    print_row(
        "`run towns`", f"{format_usage(first)}; answers at {first.answer_seconds:.2f} s", "", ""
    )
    print_usage("`run towns` again, which trains nothing", *command)


def measure_small_commands(arguments):
    directory = arguments.directory
    print_usage("`--help`", "--help")
    print_usage("`export towns`", "export", "towns", "--out", directory / "exported")
    path = save_table(make_numeric_table(50_000), directory / "labels.csv")
    options = *LABEL_OPTION, "--out", directory / "ranked.csv"
    print_usage("`relabel`, 50,000 rows", "relabel", path, *options)


def measure_scores(arguments):
    def build_arguments(row_count):
        path = save_table(make_numeric_table(row_count, 1), arguments.directory / "scores.csv")
        return "roc", path, *LABEL_OPTION, "--score", "x0"

    print_growth("`roc`, {} rows", 200_000, build_arguments)


def measure_one_cell(description, size, make_table, arguments):
    def build_arguments(row_count):
        name = f"{make_table.__name__}-{row_count}"
        path = save_table(make_table(row_count), arguments.directory / f"{name}.parquet")
        experiment = arguments.directory / "cell.toml"
        experiment.write_text(
            ONE_CELL_EXPERIMENT.format(path=path.name, class_count=row_count // 3)
        )
        return "run", experiment, "--out", arguments.directory / name

    print_growth(description, size, build_arguments)


def measure_columns(arguments):
    def build_arguments(column_count):
        path = save_table(make_numeric_table(5_000, column_count), arguments.directory / "wide.csv")
        return "run", path, *LABEL_OPTION, "--out", arguments.directory / f"columns-{column_count}"

    print_growth("`run`, 5,000 rows of {} columns", 20, build_arguments)


def measure_runs(arguments):
    directory = arguments.directory
    save_table(make_numeric_table(60_000), directory / "runs.parquet")

    def build_run_arguments(run_count):
        experiment = directory / "runs.toml"
        experiment.write_text(SMALL_RUNS_EXPERIMENT.format(seed_count=run_count // 40))
        return "run", experiment, "--out", directory / f"runs-{run_count}"

    def build_query_arguments(command, options, run_count):
        return command, directory / f"runs-{run_count}", *options

    print_growth("`run`, {} small runs", 120, build_run_arguments)
    options_by_command = {
        "fit": ("--metric", "TNR@99%TPR"),
        "forecast": ("--add", 500_000),
        "plan": ("--metric", "TNR@99%TPR", "--target", 0.6),
        "check": (),
    }
    for command, options in options_by_command.items():
        build_arguments = partial(build_query_arguments, command, options)
        print_growth(f"`{command}`, {{}} runs", 120, build_arguments)


def measure_segments(arguments):
    def save_segmented_table(row_count, column_count, segment_count):
        sites = GENERATOR.integers(segment_count, size=row_count)
        table = make_numeric_table(row_count, column_count).assign(site=sites)
        return save_table(table, arguments.directory / "sites.parquet")

    def build_run_arguments(segment_count):
        path = save_segmented_table(20_000, 12, segment_count)
        output = arguments.directory / f"segments-{segment_count}"
        return "run", path, *LABEL_OPTION, "--by", "site", "--model", "linear", "--out", output

    def build_roc_arguments(segment_count):
        path = save_segmented_table(200_000, 1, segment_count)
        return "roc", path, *LABEL_OPTION, "--by", "site", "--score", "x0"

    print_growth("`run --by`, {} segments", 10, build_run_arguments)
    print_growth("`roc --by`, {} segments", 20, build_roc_arguments)


BENCHMARKS = {
    "repeat": measure_repeated_run,
    "small": measure_small_commands,
    "scores": measure_scores,
    "rows": partial(measure_one_cell, "`run`, one cell of {} rows", 200_000, make_numeric_table),
    "texts": partial(measure_one_cell, "`run`, one cell of {} texts", 50_000, make_text_table),
    "columns": measure_columns,
    "runs": measure_runs,
    "segments": measure_segments,
}

if __name__ == "__main__":
    with timing.create_scratch_directory() as scratch_directory:
        os.environ["XDG_CACHE_HOME"] = str(scratch_directory / "cache")
        parser = argparse.ArgumentParser()
        parser.set_defaults(directory=scratch_directory)
        header = "Command", "Typical input", "Ten times that", "Growth"
        timing.run_benchmarks(__doc__, BENCHMARKS, header, parser)
