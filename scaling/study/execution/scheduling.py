"""Group runs into batches for workers, and order the batches."""

from collections.abc import Callable, Mapping
from itertools import batched, groupby

from scaling.study.config.run_spec import RunSpec
from scaling.training.spec import TrainingSpec

# A batch's runs are stored only when all have finished, so slow models get small batches.
_MAX_LIGHT_BATCH_SIZE = 128
_MAX_HEAVY_BATCH_SIZE = 16


def group_into_batches(
    runs: list[RunSpec],
    specs: Mapping[str, TrainingSpec],
    estimate_cost: Callable[[RunSpec], float],
    accelerator_count: int,
) -> list[list[RunSpec]]:
    """Group `runs` into batches by descending cost, so that no long run is left for the end.

    If `accelerator_count` > 0, each network's runs are assigned round-robin to that many batches
    at a time. Any other run is a batch of its own.
    """
    batches: list[list[RunSpec]] = []
    ordered = sorted(runs, key=lambda run: (run.spec_hash, -estimate_cost(run)))
    for spec_hash, spec_runs in groupby(ordered, key=lambda run: run.spec_hash):
        spec = specs[spec_hash]
        if not accelerator_count or not spec.is_network:
            batches += [[run] for run in spec_runs]
            continue
        max_batch_size = _MAX_LIGHT_BATCH_SIZE if spec.is_light else _MAX_HEAVY_BATCH_SIZE
        for chunk in batched(spec_runs, accelerator_count * max_batch_size, strict=False):
            devices = range(min(accelerator_count, len(chunk)))
            batches += [list(chunk[device::accelerator_count]) for device in devices]
    batches.sort(key=lambda batch: -estimate_cost(batch[0]))
    if batches and specs[batches[-1][0].spec_hash].is_network and not accelerator_count:
        # The smallest run may have fewer inputs than the largest, and so need another program.
        # Starting it second lets two workers compile at the same time.
        batches.insert(1, batches.pop())
    return batches
