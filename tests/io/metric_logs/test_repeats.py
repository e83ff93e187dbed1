import numpy as np
import pandas as pd
import pytest

from scaling.io.metric_logs.repeats import MixedRunsError
from tests.io.metric_logs.helpers import read_logs

TABLE = pd.DataFrame({"n": [100, 200, 400, 800] * 2, "AUC": np.linspace(0.6, 0.9, 8)})
HALVES = np.repeat([0, 1], 4)
RANDOM = np.random.default_rng(0).random(8)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("model", np.array(["linear", "mlp"])[HALVES]),
        ("name", np.array(["linear", "mlp"])[HALVES]),
        ("loss", np.array(["hinge", "log"])[HALVES]),
        ("run", np.array(["resnet", "vit"])[HALVES]),
        ("precision", 16 + 16 * HALVES),
        ("augment", HALVES == 1),
        ("kernels", 8 + 8 * HALVES),
        ("kernels", [1, 1, 1, 1, 2, 3, 4, 5]),
        ("epoch", HALVES),
        ("train/global_step", HALVES),
        ("parameters", 1000 + 1000 * HALVES),
        ("lr", RANDOM),
        ("params.anything", RANDOM),
    ],
)
def test_runs_that_differ_in_a_setting_are_rejected(name, values):
    with pytest.raises(MixedRunsError, match=f"--by '{name}'"):
        read_logs(TABLE.assign(**{name: values}), "AUC")


def test_models_with_overlapping_sizes_are_rejected():
    table = TABLE.assign(n=TABLE["n"] + HALVES, model=np.array(["linear", "mlp"])[HALVES])
    with pytest.raises(MixedRunsError, match="--by 'model'"):
        read_logs(table)
    logs = read_logs(table, by="Model")
    assert list(logs) == ["linear", "mlp"]
    assert logs["mlp"].runs["value"].tolist() == TABLE["AUC"][4:].tolist()


def test_each_group_is_validated():
    table = pd.concat([TABLE.assign(model=name, lr=HALVES / 2) for name in ("a", "b")])
    with pytest.raises(MixedRunsError, match="--by 'lr'"):
        read_logs(table, by="model")
    assert list(read_logs(table, by=["model", "lr"])) == ["a, 0", "a, 0.5", "b, 0", "b, 0.5"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("seed", HALVES),
        ("run", np.array(["run 1", "run 2"])[HALVES]),
        ("name", np.array(["run_0", "run_1"])[HALVES]),
        ("train/learning_rate", RANDOM),
        ("params.random_state", HALVES),
        ("id", list("abcdefgh")),
        ("params.output_dir", list("abcdefgh")),
        ("created_at", np.array(["2024-01-01", "2024-01-02"])[HALVES]),
        ("val_loss", 0.1 + HALVES / 10),
        ("f1", 70 + HALVES),
        ("grad_norm", RANDOM),
        ("batch_size", [8, 16, 8, 32] * 2),
        ("split", ["train", "train", "test", "test"] * 2),
        ("model", ["small", "small", "large", "large"] * 2),
    ],
)
def test_repeats_may_differ_in_seeds_ids_times_and_outcomes(name, values):
    assert len(read_logs(TABLE.assign(**{name: values}), "AUC")["baseline"].runs) == 8


def test_models_may_differ_in_parameter_count():
    table = pd.concat([TABLE[:4].assign(model=f"m{p}", weights=p) for p in (10, 20, 40)])
    assert read_logs(table, parameters="weights")["baseline"].runs["parameters"].nunique() == 3
