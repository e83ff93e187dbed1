"""The code that runs in a worker: a local process, a Dask worker, or the driver itself."""

import pickle
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

from scaling.core.errors import DeviceError
from scaling.training.devices import translate_device_errors
from scaling.training.examples import count_bytes
from scaling.training.job import FatalJobError, Job, JobError, JobFailure, JobResult, Trainer
from scaling.training.preprocessing.features import Examples
from scaling.training.trainer import build_trainer, train_jobs

type JobResults = list[JobResult | JobFailure]


@dataclass(frozen=True)
class WorkerContext:
    """The training specs and examples of a study, by spec hash. Each worker receives it once."""

    name: str
    pickled_specs: dict[str, bytes]
    """Pickled, so that a custom model that cannot be loaded fails its runs and not the worker."""
    network_specs: frozenset[str]
    """The hashes of the specs that JAX trains."""
    examples: dict[str, Examples]

    @property
    def byte_count(self) -> int:
        """The memory that a worker needs for the examples: a copy on the host and on the device."""
        distinct_examples = {id(examples): examples for examples in self.examples.values()}
        return 2 * sum(map(count_bytes, distinct_examples.values()))


@dataclass
class _StudyState:
    context: WorkerContext
    trainers: dict[str, Trainer] = field(default_factory=dict)

    def get_trainer(self, spec_hash: str) -> Trainer:
        with _trainer_lock:
            if spec_hash not in self.trainers:
                spec = pickle.loads(self.context.pickled_specs[spec_hash])
                self.trainers[spec_hash] = build_trainer(spec, self.context.examples[spec_hash])
            return self.trainers[spec_hash]


_studies: dict[str, _StudyState] = {}
_trainer_lock = threading.Lock()


def install_context(context: WorkerContext) -> None:
    _studies[context.name] = _StudyState(context)


def uninstall_context(context_name: str) -> None:
    _studies.pop(context_name, None)


def release_trainers(context_name: str) -> None:
    """Free the memory of a context's trainers. Each is rebuilt on its next use."""
    if study := _studies.get(context_name):
        study.trainers.clear()


def run_jobs(context_name: str, spec_hash: str, jobs: Sequence[Job]) -> JobResults:
    """Train `jobs` with a spec of an installed context, and return a result for each.

    Raises:
        DeviceError: The accelerator failed.
        FatalJobError: No job can succeed. Any other exception becomes a `JobFailure`.
    """
    study = _studies[context_name]
    is_network = spec_hash in study.context.network_specs
    try:
        with translate_device_errors() if is_network else nullcontext():
            return train_jobs(study.get_trainer(spec_hash), jobs)
    except DeviceError, FatalJobError:
        raise
    except JobError as error:
        return [JobFailure(str(error))] * len(jobs)
    # A custom model may raise anything, and the other runs must continue.
    except Exception as error:
        return [JobFailure(f"it raised {type(error).__name__}: {error}")] * len(jobs)
