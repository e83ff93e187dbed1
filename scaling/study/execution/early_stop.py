"""Stop a study whose custom model or command fails on its first runs."""

from collections.abc import Iterable, Mapping

from scaling.core.errors import ModelError
from scaling.study.config.run_spec import RunSpec
from scaling.training.spec import TrainingSpec

PROBE_RUN_COUNT = 3


class EarlyFailureCheck:
    """Watches the first `PROBE_RUN_COUNT` of `runs` for each spec that has the user's own code.

    `runs` are in submission order, so the outcome does not depend on the workers' timing.
    """

    def __init__(self, runs: Iterable[RunSpec], specs: Mapping[str, TrainingSpec]) -> None:
        self._specs = specs
        self._probes: dict[str, list[RunSpec]] = {}
        self._failure_reasons: dict[RunSpec, str] = {}
        for run in runs:
            probes = self._probes.setdefault(run.spec_hash, [])
            if len(probes) < PROBE_RUN_COUNT and specs[run.spec_hash].custom_model is not None:
                probes.append(run)

    def record_failure(self, run: RunSpec, reason: str) -> None:
        """Record that `run` failed, and raise ModelError if all probes of its spec have."""
        self._failure_reasons[run] = reason
        probes = self._probes.get(run.spec_hash, [])
        if len(probes) == PROBE_RUN_COUNT and self._failure_reasons.keys() >= set(probes):
            first = probes[0]
            model = self._specs[run.spec_hash].model
            raise ModelError(
                f"The first {PROBE_RUN_COUNT} runs of {model.kind} failed, so the study stopped."
                f"{model.failure_hint} The run ({first.cell.n_pos:,} + {first.cell.n_neg:,}, seed "
                f"{first.seed}) failed because {self._failure_reasons[first]}"
            )
