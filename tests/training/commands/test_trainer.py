import json
import os
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scaling.core.errors import ModelError
from scaling.data.column_types import ColumnType
from scaling.training.commands import gpus
from scaling.training.commands.template import CommandTemplate
from scaling.training.job import FatalJobError, Job, JobError
from scaling.training.trainer import build_trainer
from tests.helpers import wait_until
from tests.training.helpers import is_running, make_spec

PLACEHOLDERS = ["{train}", "{validation}", "{output}", "{seed}"]
TABLE = pd.DataFrame({"x": np.arange(12.0)})
JOB = Job(7, np.arange(8), np.arange(8) >= 4, None, (np.array([11, 8]), np.array([9])))


def build_command_trainer(arguments, **settings):
    template = CommandTemplate.parse(arguments)
    return build_trainer(make_spec({"kind": "command", **settings}, model_object=template), TABLE)


def run_shell_job(script, job=JOB, **settings):
    """Run a job whose command is `script`, with the output path in `$3`."""
    return build_command_trainer(["sh", "-c", script, "sh", *PLACEHOLDERS], **settings).train(
        [job]
    )[0]


def test_files_have_the_documented_columns_and_scores_keep_their_order(tmp_path):
    script = Path(__file__).with_name("train_script.py")
    trainer = build_command_trainer([sys.executable, script, *PLACEHOLDERS, tmp_path])
    job = replace(JOB, weights=np.arange(8, dtype=np.float32) / 2)
    (result,) = trainer.train([job])
    assert [scores.tolist() for scores in result.scores] == [[44, 32], [36]]
    (record,) = (json.loads(path.read_text()) for path in tmp_path.iterdir())
    assert record["seed"] == 7
    assert list(record["validation"]) == ["x"]
    train = pd.DataFrame(record["train"]).sort_values("x").to_dict("list")
    assert train == {"x": list(range(8)), "label": [0] * 4 + [1] * 4, "weight": list(job.weights)}


@pytest.mark.parametrize(
    ("scores", "settings", "threshold"),
    [("0 .5 1", {}, 0.5), ("0 .5 inf", {}, 0), ("0 .5 1", {"threshold": 0.2}, 0.2)],
)
def test_threshold(scores, settings, threshold):
    assert run_shell_job(f'printf "%s\\n" score {scores} > "$3"', **settings).threshold == threshold


@pytest.mark.parametrize(
    ("script", "detail"),
    [
        ("exit 3", "status 3"),
        ("kill -9 $$", "signal 9"),
        ("true", "{output}"),
        ('printf "%s\\n" score 1 2 > "$3"', "2 scores.*3"),
        ('printf "%s\\n" score 1 nan 2 > "$3"', "1 of the 3"),
        ('printf "%s\\n" 1 2 3 > "$3"', "`score`"),
        ('printf "%s\\n" score 1 2 text > "$3"', "'text'"),
    ],
)
def test_failure_shows_the_cause_and_the_end_of_the_log(script, detail, tmp_path):
    log_path = tmp_path / "logs/job.log"
    with pytest.raises(JobError, match=detail) as raised:
        run_shell_job(
            f"seq 100 200; printf 'last\\033' >&2; {script}", replace(JOB, log_path=log_path)
        )
    assert str(raised.value).split()[-2:] == ["200", "last\\x1b"]
    assert str(log_path) in str(raised.value)
    assert "\n100\n" in log_path.read_text()
    assert list(log_path.parent.iterdir()) == [log_path]


def test_timeout_ends_the_command_and_its_children(tmp_path):
    start = time.monotonic()
    with pytest.raises(JobError, match="timeout"):
        run_shell_job(f"sleep 600 & echo $! > {tmp_path}/pid; wait", timeout=1)
    assert time.monotonic() - start < 60
    wait_until(lambda: not is_running(int((tmp_path / "pid").read_text())))


def test_file_that_changes_during_a_study_stops_it(tmp_path):
    script = tmp_path / "train.sh"
    script.write_text("exit 1")
    trainer = build_command_trainer(["sh", script, *PLACEHOLDERS])
    script.write_text("exit 20")
    with pytest.raises(FatalJobError, match=r"train\.sh"):
        trainer.train([JOB])


def test_weights_cannot_replace_a_column():
    template = CommandTemplate.parse(["sh", *PLACEHOLDERS])
    with pytest.raises(ModelError, match="'weight'"):
        make_spec(
            {"kind": "command"},
            column_types={"weight": ColumnType.NUMERIC},
            model_object=template,
            is_weighted=True,
        )


def test_concurrent_jobs_get_different_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    script = 'printf "%s\\n" score 0 0 $CUDA_VISIBLE_DEVICES > "$3"'
    assigned = []
    with ExitStack() as running_jobs:
        for _ in range(3):
            assigned.append(np.concatenate(run_shell_job(script).scores).max())
            running_jobs.enter_context(gpus.reserve_gpu())
    assert assigned == [4, 6, 4]


def test_gpus_are_listed_by_the_driver_tool(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU-a; echo GPU-b")
    (tmp_path / "nvidia-smi").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(gpus, "_query_installed_gpus", gpus._query_installed_gpus.__wrapped__)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert gpus.list_gpus() == ["GPU-a", "GPU-b"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert gpus.list_gpus() == []
