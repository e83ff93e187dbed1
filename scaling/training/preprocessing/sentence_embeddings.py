"""Sentence embeddings from a frozen BERT, computed once and stored in the user's cache."""

import hashlib
import io
import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from operator import methodcaller
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from scaling.core.errors import ResourceLimitError
from scaling.core.filesystem import get_cache_directory, write_atomically
from scaling.core.resources import count_usable_cores, get_available_memory
from scaling.core.types import BoolArray, IndexArray
from scaling.training import devices
from scaling.training.checkpoint import PADDING_ID, compute_checkpoint_digest, tokenize_texts
from scaling.training.sentence_config import read_sentence_config
from scaling.training.worker_pool import WorkerDiedError, WorkerPool, WorkerProcess
lazy from scaling.training.compilation import enable_compilation_cache
lazy from scaling.training.layers.frozen import load_frozen_bert

logger = logging.getLogger(__name__)

_CACHE_VERSION = 1
_TOKENS_PER_CHUNK = 32_768
_BYTES_PER_PROCESS = 1_000_000_000


def embed_texts(directory: Path, texts: Sequence[str], max_tokens: int) -> NDArray[np.float32]:
    """Return a unit vector for each of `texts`, with shape [len(texts), SentenceConfig.width].

    `directory` has the checkpoint, and each text is truncated to `max_tokens`. Only texts that are
    not in the cache are computed.
    """
    digests = [hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts]
    keys, first_indices, key_indices = np.unique(
        np.array(digests, "S16"), return_index=True, return_inverse=True
    )
    config = read_sentence_config(directory)
    checkpoint_digest = compute_checkpoint_digest(directory)[:32] + config.digest_suffix
    cache_directory = get_cache_directory() / f"{checkpoint_digest}-{max_tokens}-{_CACHE_VERSION}"
    vectors = np.empty((len(keys), config.width), np.float32)
    missing = np.flatnonzero(~_read_cached_vectors(cache_directory, keys, vectors))
    if len(missing):
        logger.info(
            "Embedding %s texts, cached in %s.", f"{len(missing):,}", cache_directory.parent
        )
        missing_texts = [config.prepare_text(texts[int(index)]) for index in first_indices[missing]]
        token_ids = tokenize_texts(directory, missing_texts, max_tokens)
        chunks = _split_into_chunks(np.count_nonzero(token_ids, axis=1))
        results = _embed_chunks(directory, [token_ids[chunk] for chunk in chunks])
        for chunk, chunk_vectors in zip(chunks, results, strict=True):
            vectors[missing[chunk]] = chunk_vectors
            _write_cached_vectors(cache_directory, keys[missing[chunk]], chunk_vectors)
    return vectors[key_indices]


def _split_into_chunks(token_counts: IndexArray) -> list[IndexArray]:
    """Partition text indices into chunks with equal token counts and a mix of lengths."""
    chunk_count = -(-int(token_counts.sum()) // _TOKENS_PER_CHUNK)
    core_count = count_usable_cores()
    if chunk_count > core_count:  # No process is idle during the last chunks.
        chunk_count += -chunk_count % core_count
    order = np.argsort(token_counts, kind="stable")
    return [order[start::chunk_count] for start in range(min(chunk_count, len(order)))]


def _read_cached_vectors(
    cache_directory: Path, keys: NDArray[np.bytes_], out: NDArray[np.float32]
) -> BoolArray:
    """Copy the cached vectors of the sorted `keys` into `out`, and return which were cached."""
    is_cached = np.zeros(len(keys), bool)
    for path in cache_directory.glob("*.npz"):
        # The texts of a corrupt file are embedded again.
        with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), path.open("rb") as file:
            stored = np.load(file)
            indices = np.searchsorted(keys, stored["keys"]).clip(max=len(keys) - 1)
            is_match = keys[indices] == stored["keys"]
            if is_match.any():
                out[indices[is_match]] = stored["vectors"][is_match]
                is_cached[indices[is_match]] = True
    return is_cached


def _write_cached_vectors(
    cache_directory: Path, keys: NDArray[np.bytes_], vectors: NDArray[np.float32]
) -> None:
    """Add one file to the cache. A full or read-only cache directory is not an error."""
    content = io.BytesIO()
    np.savez(content, keys=keys, vectors=vectors)
    file_stem = hashlib.sha256(keys.tobytes()).hexdigest()[:32]
    with suppress(OSError):
        cache_directory.mkdir(parents=True, exist_ok=True)
        write_atomically(cache_directory / f"{file_stem}.npz", content.getvalue())


def _embed_chunks(
    directory: Path, chunks: list[NDArray[np.int32]]
) -> Iterator[NDArray[np.float32]]:
    """Yield the vectors of each chunk of token ids, in order.

    The work runs in temporary processes, since JAX holds an accelerator until its process exits.
    """
    if devices.is_accelerator_held():
        yield from (_embed_chunk(directory, token_ids) for token_ids in chunks)
        return
    memory_limit = max(1, get_available_memory() // _BYTES_PER_PROCESS)
    process_count = min(count_usable_cores(), len(chunks), memory_limit)
    if devices.may_have_accelerator():
        process_count = 1
    with closing(WorkerPool([WorkerProcess() for _ in range(process_count)])) as pool:
        futures = [
            pool.submit(methodcaller("call", _embed_chunk_in_worker, directory, token_ids))
            for token_ids in chunks
        ]
        try:
            yield from (future.result() for future in futures)
        except WorkerDiedError:
            raise ResourceLimitError(
                "A worker process died while embedding the texts. Finished embeddings are cached, "
                "so free some memory and repeat the command."
            ) from None


def _embed_chunk_in_worker(directory: Path, token_ids: NDArray[np.int32]) -> NDArray[np.float32]:
    enable_compilation_cache()
    return _embed_chunk(directory, token_ids)


def _embed_chunk(directory: Path, token_ids: NDArray[np.int32]) -> NDArray[np.float32]:
    """Map padded `token_ids` [text_count, length] to unit vectors [text_count, width]."""
    config = read_sentence_config(directory)
    lengths = token_ids.shape[1] - np.argmax(token_ids[:, ::-1] != PADDING_ID, axis=1)
    texts = [row[:length] for row, length in zip(token_ids, lengths, strict=True)]
    vectors = np.empty((len(texts), config.width), np.float32)
    with devices.translate_device_errors():
        for index, states in load_frozen_bert(directory).iter_hidden_states(texts):
            vectors[index] = config.pool_tokens(states)
    return vectors
