import numpy as np
import pandas as pd
import polars as pl
import pytest

from scaling.core.errors import (
    AmbiguousInputError,
    ColumnNotFoundError,
    DataValueError,
    InsufficientDataError,
    ParameterError,
)
from scaling.roc import Metric
from tests.io.metric_logs.helpers import list_metrics, read_logs

N = [500, 1000, 2000, 4000]
ACCURACY = [0.7, 0.78, 0.81, 0.85]


def read_single_log(table, metric=None, **options):
    [log] = read_logs(pd.DataFrame(table), metric, **options).values()
    return log


def assert_expected_runs(log):
    np.testing.assert_allclose(log.runs[["n", "value"]].T, [N, ACCURACY])


@pytest.mark.parametrize(
    "table",
    [
        {" N ": N, "Accuracy ": ACCURACY},
        {"n": N, "accuracy": [70, 78, 81, 85]},
        {"n": N, "Accuracy (%)": [70, 78, 81, 85]},
        {"n": N, "accuracy": ["70%", " 78 %", "81%", "85.0%"]},
        {"n": N, "accuracy": ["0.7", "78%", "0.81", "85%"]},
        {"n": ["500", "1.000", "2 K", "0.004M"], "accuracy": pd.array(ACCURACY, dtype="Float64")},
        {"n": ["500", "1_000", "2e3", "4,000"], "accuracy": ACCURACY},
        {"n": [*N, 1600, None], "accuracy": [*ACCURACY, np.nan, None]},
        {"n": [*N, 1600], "accuracy": [*map(str, ACCURACY), ""]},
        {"n": N, "accuracy": ACCURACY, "arm": "only"},
        {"n": N * 2, "accuracy": [0.5] * 4 + ACCURACY, "arm": ["noisy"] * 4 + ["baseline"] * 4},
        {"params.train_size": N, "metrics.val/acc": ACCURACY, "params.batch_size": [1, 2, 3, 4]},
        {"N Pos": [100] * 4, "N Neg": np.subtract(N, 100), "test_accuracy": ACCURACY},
    ],
)
def test_spellings_of_one_table_agree(table):
    assert_expected_runs(read_single_log(table, "accuracy"))
    assert_expected_runs(read_single_log(table))


def test_any_frame_or_file_is_read(tmp_path):
    frame = pl.DataFrame({"n": N, "accuracy": ACCURACY})
    frame.write_csv(tmp_path / "log.csv")
    for source in (frame, frame.to_pandas().set_index("n"), tmp_path / "log.csv"):
        assert_expected_runs(read_logs(source)["baseline"])


@pytest.mark.parametrize(
    ("sizes", "values", "delimiter", "expected"),
    [
        ("500 1.000 2.000", "70% 76% 80%", "\t", [500, 1000, 2000]),
        ("1.024 2.048 4.096", "70 76 80", "\t", [1024, 2048, 4096]),
        ("1,024 2,048 4,096", "70 76 80", ";", [1024, 2048, 4096]),
        ("500 1.000 2.000", "0.7 0.76 0.8", ";", [500, 1000, 2000]),
        ("100.000 200.000 400.000", "0.700 0.760 0.800", ",", [100_000, 200_000, 400_000]),
    ],
)
def test_a_mark_in_a_size_groups_thousands(tmp_path, sizes, values, delimiter, expected):
    rows = zip(["n", *sizes.split()], ["accuracy", *values.split()], strict=True)
    (tmp_path / "log.txt").write_text("\n".join(map(delimiter.join, rows)))
    assert read_logs(tmp_path / "log.txt")["baseline"].runs["n"].tolist() == expected


@pytest.mark.parametrize(
    ("name", "higher", "is_rate", "metric"),
    [
        ("val/auc", True, True, "AUC"),
        ("Balanced Accuracy", True, True, "balanced_accuracy"),
        ("test_tnr @ 99.5% tpr", True, True, "TNR@99.5%TPR"),
        ("metrics.eval_EER", False, True, "EER"),
        ("metrics.val_loss", False, False, None),
        ("eval/perplexity", False, False, None),
        ("val_mean_squared_error", False, False, None),
        ("Top-1 error rate", False, True, None),
        ("val/acc_top5", True, True, None),
        ("val_accuracy.max", True, True, None),
    ],
)
def test_direction_is_inferred_from_name(name, higher, is_rate, metric):
    log = read_single_log({"n": N, name: ACCURACY})
    assert (log.higher_is_better, log.is_rate) == (higher, is_rate)
    assert log.metric == (metric and Metric.parse(metric))


@pytest.mark.parametrize(
    ("values", "higher", "is_rate"),
    [(ACCURACY, True, True), (ACCURACY, False, True), ([9, 7, 6, 5], False, False)],
)
def test_an_unknown_name_needs_its_direction(values, higher, is_rate):
    table = {"items": N, "value": values}
    with pytest.raises(AmbiguousInputError, match="--lower-is-better"):
        read_single_log(table, "value", size="items")
    log = read_single_log(table, "value", size="items", higher_is_better=higher)
    assert (log.higher_is_better, log.is_rate) == (higher, is_rate)
    assert log.runs["value"].tolist() == values


@pytest.mark.parametrize(
    ("values", "rounding", "in_percent"),
    [
        ([80, 84, 86, 87], 0.01, True),
        (["70%", "80%", "90%", "90%"], 0.01, True),
        ([80, 84, 86, 87.1], 0.001, True),
        (np.float32([0.8, 0.8412, 0.86, 0.87]), 0.0001, False),
        ([1 / 3, 0.5, 0.6, 0.7], 0, False),
    ],
)
def test_rounding_is_measured(values, rounding, in_percent):
    log = read_single_log({"n": N, "accuracy": values})
    assert (log.rounding_step, log.in_percent) == (rounding, in_percent)


def test_percentages_may_fall_below_one():
    log = read_single_log({"n": N, "error": [4, 2.1, 1.2, 0.7]})
    np.testing.assert_allclose(log.runs["value"], [0.04, 0.021, 0.012, 0.007])
    with pytest.raises(AmbiguousInputError, match="50%"):
        log.parse_target(0.5)
    assert [log.parse_target(target) for target in ("0.5%", 0.005, 2)] == [0.005, 0.005, 0.02]
    assert (
        read_single_log({"n": N, "error (%)": [0.9, 0.8, 0.7, 0.5]}).runs["value"].iloc[-1] == 0.005
    )


def test_stderr_and_training_value_share_the_units():
    table = {"n": N, "val_acc": [70, 78, 81, 85], "acc": 99, "val_acc_stderr": 0.5, "fold": 7}
    table |= {"val_pos": 30, "val_neg": 70, "n_params": ["1M", "2M", "3M", "4M"], "loss": 2.5}
    assert list_metrics(pd.DataFrame(table)) == ["val_acc", "loss"]
    assert read_single_log(table, "val_acc").runs.iloc[0].to_dict() == {
        "n": 500, "parameters": 1e6, "val_pos": 30, "val_neg": 70, "value": 0.7,
        "training_value": 0.99, "stderr": 0.005, "seed": 0,
    }  # fmt: skip


def test_arm_selects_an_arm_or_a_group():
    table = {"n": N * 2, "accuracy": [0.5] * 4 + ACCURACY, "arm": ["a"] * 4 + ["b"] * 4}
    assert_expected_runs(read_single_log(table, arm="b"))
    assert list(read_logs(pd.DataFrame(table), by="arm")) == ["a", "b"]
    with pytest.raises(ParameterError, match="'a', 'b'"):
        read_single_log(table)
    table["model"] = table.pop("arm")
    assert_expected_runs(read_single_log(table, by="model", arm="B"))


@pytest.mark.parametrize(
    ("table", "error_type", "detail"),
    [
        ({}, InsufficientDataError, None),
        ({"n": N, "error": ACCURACY}, ColumnNotFoundError, "'accuracy'"),
        ({"x": N, "accuracy": ACCURACY}, ColumnNotFoundError, "--size"),
        ({"rows": N, "tokens": N, "accuracy": ACCURACY}, AmbiguousInputError, "'tokens'.*--size"),
        ({"n": N, "accuracy": ACCURACY, "ACCURACY": ACCURACY}, AmbiguousInputError, "'ACCURACY'"),
        ({"n": N, "val_acc": 0.5, "test_acc": 0.5}, AmbiguousInputError, "'test_acc'.*--metric"),
        ({"n": [0, 1, 2, 3], "accuracy": ACCURACY}, DataValueError, "Row 0 "),
        ({"n": [None, 1, 2, 3], "accuracy": ACCURACY}, DataValueError, "Row 0 "),
        ({"n": ["9" * 400, 1, 2, 3], "accuracy": ACCURACY}, DataValueError, "Row 0 "),
        ({"n": ["all", 1, 2, 3], "accuracy": ACCURACY}, DataValueError, "Row 0 .*'all'"),
        ({"n": N, "accuracy": [0.7, "good", 0.8, 0.9]}, DataValueError, "Row 1 .*'good'"),
        ({"n": N, "accuracy": [np.nan] * 4}, InsufficientDataError, "'accuracy'"),
        ({"n": N, "accuracy": [0.7, 0.8, 85, 90]}, AmbiguousInputError, "85"),
        ({"n": N, "accuracy": [0.7, 0.8, 0.9, 1.02]}, AmbiguousInputError, "1.02"),
        ({"n": N, "accuracy": [0.7, 0.8, 0.9, 8.5]}, AmbiguousInputError, "8.5"),
        ({"n": N, "accuracy": [70, 80, 90, 120]}, DataValueError, "120"),
        ({"n": N, "accuracy": [-0.1, 0.8, 0.9, 0.9]}, DataValueError, "row 0 "),
    ],
)
def test_invalid_table_is_rejected(table, error_type, detail):
    with pytest.raises(error_type, match=detail):
        read_single_log(table, "accuracy")


def test_negative_r2_is_rejected_with_its_row():
    with pytest.raises(DataValueError, match=r"row 1 has -0\.2.*R².*MSE"):
        read_single_log({"n": N, "val_r2": [0.1, -0.2, 0.3, 0.4]})


@pytest.mark.parametrize("sizes", ["0.100 0.250 0.500 1.000", "1.250 2 3.125 4.500"])
def test_relative_sizes_keep_their_decimal_point(write_file, sizes):
    path = write_file("n,accuracy\n" + "".join(f"{size},0.8\n" for size in sizes.split()))
    log = read_logs(path)["baseline"]
    assert log.runs["n"].tolist() == [float(size) for size in sizes.split()]
    assert log.has_relative_sizes
    assert not read_single_log({"n": N, "accuracy": ACCURACY}).has_relative_sizes
