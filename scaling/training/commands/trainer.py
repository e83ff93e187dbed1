"""Train each job by writing its files, running the user's command, and reading its scores."""

import os
import select
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.csv as arrow_csv
lazy import pyarrow.parquet as pq

from scaling.core.text import escape_control_characters
from scaling.core.types import FloatArray, IndexArray
from scaling.training.commands import supervisor
from scaling.training.commands.gpus import reserve_gpu
from scaling.training.commands.template import CommandTemplate, compute_file_digest
from scaling.training.job import FatalJobError, Job, JobError, JobResult, cancellation_check

WEIGHT_COLUMN = "weight"

_SCORE_COLUMN = "score"
_LOG_TAIL_BYTES = 4_000
_LOG_TAIL_LINES = 15
_CANCELLATION_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class PreparedCommand:
    """A command, with what the driver determined about it.

    Attributes:
        template: The arguments and the working directory.
        file_digests: The content of the files that the run's hash covers.
        driver_environment: The driver's values of the variables that a worker process overrides.
            None means unset.
    """

    template: CommandTemplate
    file_digests: dict[Path, str]
    driver_environment: dict[str, str | None]


@dataclass(frozen=True)
class CommandTrainer:
    """Runs `command` once per job, on rows of `table`.

    Attributes:
        timeout_seconds: The limit on each job's wall time, or None.
        threshold: The default threshold. None means 0.5 for scores in [0, 1], and otherwise 0.
    """

    command: PreparedCommand
    table: pd.DataFrame
    timeout_seconds: float | None
    threshold: float | None

    def train(self, jobs: Sequence[Job]) -> list[JobResult]:
        """Return a result for each of `jobs`.

        Raises:
            JobError: The command failed or timed out, or its scores are invalid.
            FatalJobError: A file of the command has changed since it was hashed.
        """
        return [self._train_job(job) for job in jobs]

    def _train_job(self, job: Job) -> JobResult:
        self._require_unchanged_files()
        # Rows are shuffled, so that their order reveals nothing about their labels.
        generator = np.random.default_rng(job.seed)
        scored_rows = np.concatenate(job.scored_rows)
        scoring_order = generator.permutation(len(scored_rows))
        # The files are beside the log, since other machines, as under `srun`, see no local /tmp.
        parent_directory = job.log_path.parent if job.log_path else None
        if parent_directory:
            parent_directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".job-", dir=parent_directory) as name:
            directory = Path(name)
            paths = {
                "train": directory / "train.parquet",
                "validation": directory / "validation.parquet",
                "output": directory / "scores.csv",
            }
            self._write_training_file(job, generator.permutation(len(job.rows)), paths["train"])
            pq.write_table(self._select_rows(scored_rows[scoring_order]), paths["validation"])
            arguments = self.command.template.fill_placeholders(paths | {"seed": job.seed})
            log_path = job.log_path or directory / "log"
            log_path.unlink(missing_ok=True)
            with log_path.open("xb", buffering=0) as log:
                log.write(f"$ {shlex.join(arguments)}\n".encode(errors="replace"))
                try:
                    _require_success(self._run_command(arguments, directory, log))
                    shuffled_scores = _read_scores(paths["output"], len(scored_rows))
                except JobError as error:
                    log_name = f"its log, {job.log_path}," if job.log_path else "its log"
                    log_tail = _read_log_tail(log_path)
                    raise JobError(f"{error}. The end of {log_name} is:\n{log_tail}") from None
        self._require_unchanged_files()
        scores = shuffled_scores[np.argsort(scoring_order)]
        threshold = self.threshold
        if threshold is None:
            threshold = infer_threshold(scores)
        boundaries = np.cumsum([len(rows) for rows in job.scored_rows])[:-1]
        return JobResult(tuple(np.split(scores, boundaries)), threshold, None, "command")

    def _require_unchanged_files(self) -> None:
        """Raise FatalJobError if scores would be stored under the hash of other code."""
        for path, digest in self.command.file_digests.items():
            if not path.is_file():
                raise FatalJobError(
                    f"The command's file {path} does not exist on a worker. Every worker needs it "
                    "at that path."
                )
            if compute_file_digest(path) != digest:
                raise FatalJobError(
                    f"The command's file {path} changed during the study, or differs on a worker. "
                    "Repeat the study with the new file. If the command writes that file, give "
                    "each job its own, such as {output}.extra."
                )

    def _select_rows(self, rows: IndexArray) -> pa.Table:
        return pa.Table.from_pandas(self.table.iloc[rows], preserve_index=False, nthreads=1)

    def _write_training_file(self, job: Job, order: IndexArray, path: Path) -> None:
        table = self._select_rows(job.rows[order])
        labels = pa.array(job.labels[order].astype(np.int64))
        table = table.append_column(self.command.template.label_column, labels)
        if job.weights is not None:
            table = table.append_column(WEIGHT_COLUMN, pa.array(job.weights[order]))
        pq.write_table(table, path)

    def _run_command(self, arguments: list[str], directory: Path, log: BinaryIO) -> str:
        """Run `arguments` under the supervisor with output to `log`, and return its status."""
        launcher = [sys.executable, "-I", "-S", supervisor.__file__]
        is_cancelled = cancellation_check.get()
        with (
            reserve_gpu() as gpu_environment,
            subprocess.Popen(
                [*launcher, str(self.timeout_seconds or 0), directory, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self.command.template.working_directory,
                env=self._build_environment() | gpu_environment,
                start_new_session=True,
            ) as process,
        ):
            assert process.stdout is not None
            poller = select.poll()
            poller.register(process.stdout, select.POLLIN)
            while not poller.poll(1_000 * _CANCELLATION_POLL_SECONDS):
                if is_cancelled():
                    raise JobError("it was cancelled")
            return process.stdout.read().decode()

    def _build_environment(self) -> dict[str, str]:
        """Return the user's environment, with one thread per job unless they chose otherwise."""
        variables = {**os.environ, **self.command.driver_environment}
        defaults = {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}
        return defaults | {name: value for name, value in variables.items() if value is not None}


def infer_threshold(scores: FloatArray) -> float:
    """Return 0.5 if all `scores` are in [0, 1], as probabilities are, and otherwise 0."""
    return 0.5 if scores.min() >= 0 and scores.max() <= 1 else 0.0


def _require_success(status: str) -> None:
    """Raise JobError unless `status`, from the supervisor, is exit status 0."""
    if status == supervisor.TIMEOUT_STATUS:
        raise JobError("the command exceeded its timeout")
    if not status:
        raise JobError("the process that supervised the command was killed")
    if int(status) < 0:
        number = -int(status)
        raise JobError(f"the command was ended by signal {number} ({signal.strsignal(number)})")
    if int(status) > 0:
        raise JobError(f"the command exited with status {status}")


def _read_scores(path: Path, expected_count: int) -> FloatArray:
    """Read the `score` column of the CSV file `path`, or raise JobError."""
    if not path.is_file():
        raise JobError("the command did not write {output}")
    try:
        table = arrow_csv.read_csv(
            path,
            arrow_csv.ReadOptions(use_threads=False),
            convert_options=arrow_csv.ConvertOptions(
                column_types={_SCORE_COLUMN: pa.float64()}, include_columns=[_SCORE_COLUMN]
            ),
        )
    except pa.ArrowException as error:
        reason = escape_control_characters(error)[:200]
        raise JobError(
            f"{{output}} must be a CSV file with a header and a numeric `score` column ({reason})"
        ) from None
    scores: FloatArray = table[_SCORE_COLUMN].to_numpy()
    if len(scores) != expected_count:
        raise JobError(f"{{output}} has {len(scores):,} scores, expected {expected_count:,}")
    if missing_count := np.count_nonzero(np.isnan(scores)):
        raise JobError(f"{missing_count:,} of the {len(scores):,} scores are NaN or empty")
    return scores


def _read_log_tail(path: Path) -> str:
    """Return the last lines of the log at `path`, indented and safe to print."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _LOG_TAIL_BYTES))
        lines = file.read().decode(errors="replace").splitlines()[-_LOG_TAIL_LINES:]
    return "\n".join(f"    {escape_control_characters(line)}" for line in lines)
