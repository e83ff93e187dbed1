"""A trained network's scores of any number of rows, from one compiled program."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from scaling.core.types import IndexArray
from scaling.training import embedding
from scaling.training.padding import pad_axis, round_up
from scaling.training.preprocessing.ngrams import TokenBags

# A CPU needs a batch to fit in its cache, and an accelerator needs it to be large.
_CPU_LIGHT_BATCH_SIZE = 512
_CPU_DEEP_BATCH_SIZE = 64
_ACCELERATOR_LIGHT_BATCH_SIZE = 16_384
_ACCELERATOR_TRAINING_BATCHES = 8


class Scorer:
    """Splits rows into batches of one size. On a CPU it pools the embeddings of `bags` itself."""

    def __init__(self, is_light: bool, training_batch_size: int, bags: TokenBags | None) -> None:
        is_cpu = jax.default_backend() == "cpu"
        self._pooler = embedding.HostPooler(bags) if bags and is_cpu else None
        if is_cpu:
            self._batch_size = _CPU_LIGHT_BATCH_SIZE if is_light else _CPU_DEEP_BATCH_SIZE
        elif is_light:
            self._batch_size = _ACCELERATOR_LIGHT_BATCH_SIZE
        else:
            self._batch_size = _ACCELERATOR_TRAINING_BATCHES * training_batch_size

    def dispatch(
        self, score_batch: Callable[[Any, Any], jax.Array], embedding_table: Any, rows: IndexArray
    ) -> list[jax.Array]:
        """Call `score_batch(rows, pooled)` for each batch of `rows`, and do not wait for it."""
        padded_count = round_up(len(rows), self._batch_size)
        batch_count = padded_count // self._batch_size

        def split_batches(array: NDArray[Any]) -> Any:
            shape = (batch_count, self._batch_size, *array.shape[1:])
            return pad_axis(array, padded_count).reshape(shape)

        row_indices = rows.astype(np.int32)
        pooled = [None] * batch_count
        if self._pooler:
            pooled = split_batches(self._pooler(np.asarray(embedding_table), row_indices))
        return list(map(score_batch, split_batches(row_indices), pooled, strict=True))


def collect_scores(batches: Sequence[jax.Array], row_count: int) -> NDArray[np.float32]:
    """Wait for the `batches` of `Scorer.dispatch`, and return their first `row_count` scores."""
    return np.array(jax.device_get(batches), np.float32).ravel()[:row_count]
