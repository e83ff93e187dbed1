"""A stored run is reused while its hash is unchanged, so one hash must give one set of scores.

If a test fails, increment that model's `version`, then run `python -m tests.training.test_golden`.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from scaling.training.models import BUILT_IN
from tests.helpers import MeanDifference
from tests.training.helpers import (
    make_image_table,
    make_mixed_table,
    make_text_table,
    make_vector_table,
    prepare_job,
    run_job,
    save_checkpoint,
)

GOLDEN_PATH = Path(__file__).with_name("golden.json")
# Rounding differs between CPUs, and a few steps give it no time to grow.
SHORT_TRAINING = {"epochs": 0.01, "min_steps": 8}
TOLERANCE = 0.01
NEEDS_OPTIMIZATIONS = True  # Without them, the ResNet rounds differently.
CASES = {
    "tabular": (
        lambda: make_mixed_table().join(make_text_table(1_000)["text"]).round(1),
        "tabular",
        SHORT_TRAINING,
    ),
    "linear": (make_mixed_table, "linear", SHORT_TRAINING),
    "linear on text": (make_text_table, "linear", SHORT_TRAINING),
    "mlp": (make_mixed_table, "mlp", SHORT_TRAINING),
    "mlp on text": (make_text_table, "mlp", SHORT_TRAINING),
    "boosting": (make_mixed_table, {"kind": "boosting", "n_estimators": 3}, {}),
    "probe": (make_vector_table, "probe", {}),
    "encoder": (lambda: make_text_table(200), {"kind": "encoder", "checkpoint": None}, {}),
    "resnet": (make_image_table, {"kind": "resnet", "width": 4}, SHORT_TRAINING),
    "bert": (make_text_table, {"kind": "bert", "checkpoint": None}, SHORT_TRAINING),
    "estimator": (make_mixed_table, MeanDifference(), {}),
}


def compute_record(name, directory):
    make_table, model, training = CASES[name]
    if isinstance(model, dict) and "checkpoint" in model:
        model = model | {"checkpoint": save_checkpoint(directory)}
    spec, *job_arguments = prepare_job(make_table(), model, training=training)
    settings = type(spec.model).model_fields.items()
    return {
        # A library's version and Python's byte code differ between installations.
        "identity": {key: value for key, value in spec.hashed_settings.items() if key != "origin"},
        "defaults": json.loads(json.dumps({k: f.default for k, f in settings if k != "kind"}))
        | dict(spec.default_training),
        "scores": run_job(spec, *job_arguments).scores[0][:8].astype(float).round(7).tolist(),
    }


def list_differences(old, new):
    """Name what differs between two records. An added setting is not a difference."""
    changed = [key for key, value in old["defaults"].items() if new["defaults"].get(key) != value]
    relative_error = np.abs(np.subtract(new["scores"], old["scores"])).max() / np.ptp(old["scores"])
    if old["identity"] != new["identity"]:
        changed.append("identity")
    if not relative_error <= TOLERANCE:
        changed.append("scores")
    return changed


@pytest.mark.parametrize("name", CASES)
def test_scores_and_defaults_match_the_model_version(name, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert not list_differences(
        json.loads(GOLDEN_PATH.read_text())[name], compute_record(name, tmp_path)
    )


def test_every_model_has_a_golden_record():
    kinds = {
        record["identity"]["model"]["kind"]
        for record in json.loads(GOLDEN_PATH.read_text()).values()
    }
    assert kinds >= BUILT_IN.keys()


if __name__ == "__main__":
    stored = json.loads(GOLDEN_PATH.read_text())
    for case in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as temporary_directory:
            os.environ["XDG_CACHE_HOME"] = temporary_directory
            record = compute_record(case, Path(temporary_directory))
        if (
            case not in stored
            or record["identity"]["version"] > stored[case]["identity"]["version"]
        ):
            stored[case] = record
        elif changes := list_differences(stored[case], record):
            raise SystemExit(f"{case}: {', '.join(changes)} changed, and the version did not.")
    lines = (f"{json.dumps(case)}: {json.dumps(record)}" for case, record in stored.items())
    GOLDEN_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")
