import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from flax import nnx

from scaling.training import checkpoint, devices
from scaling.training.layers.random_bits import Dropout
from scaling.training.layers.transformer import Bert
from scaling.training.preprocessing import sentence_embeddings
from tests.training.helpers import save_checkpoint

TEXTS = ["w1 w2", "", "w3 " * 20, "w1 w2", "w4 w5 w6"]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return Path(save_checkpoint(tmp_path_factory.mktemp("checkpoint")))


@pytest.fixture
def embedded_counts(monkeypatch, tmp_path):
    """The text count of each chunk, embedded in this process with a temporary cache."""
    counts, embed_chunk = [], sentence_embeddings._embed_chunk
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(devices, "is_accelerator_held", lambda: True)
    monkeypatch.setattr(
        sentence_embeddings,
        "_embed_chunk",
        lambda path, ids: counts.append(len(ids)) or embed_chunk(path, ids),
    )
    return counts


def test_vector_is_mean_of_unpadded_tokens(directory, embedded_counts):
    bert = Bert(checkpoint.read_config(directory), None, nnx.Rngs(0))
    bert.load_weights(checkpoint.read_weights(directory))
    ids = checkpoint.tokenize_texts(directory, TEXTS[:1], 32)
    tokens = bert.embedding_norm(
        bert.word_embeddings[ids]
        + bert.position_embeddings[: ids.shape[1]]
        + bert.segment_embeddings[0]
    )
    mean = bert.layers[0](tokens, ids > 0, Dropout(None))[0].mean(axis=0)
    vectors = sentence_embeddings.embed_texts(directory, TEXTS, 32)
    np.testing.assert_allclose(vectors[[0, 3]], [mean / np.linalg.norm(mean)] * 2, atol=1e-5)


def test_only_uncached_texts_are_embedded(directory, embedded_counts, tmp_path):
    first = sentence_embeddings.embed_texts(directory, TEXTS, 32)
    appended = sentence_embeddings.embed_texts(directory, ["w7", *TEXTS], 32)
    assert embedded_counts == [4, 1]
    np.testing.assert_array_equal(appended[1:], first)
    for path in tmp_path.rglob("*.npz"):
        path.write_bytes(path.read_bytes()[:100])
    np.testing.assert_array_equal(
        sentence_embeddings.embed_texts(directory, TEXTS[4:], 32), first[4:]
    )
    assert embedded_counts == [4, 1, 1]


def test_vector_is_independent_of_its_position_in_a_block(directory):
    lengths = np.random.default_rng(0).integers(1, 90, size=60)
    texts = [" ".join(f"w{index % 30}" for index in range(length)) for length in lengths]
    token_ids = checkpoint.tokenize_texts(directory, texts, 128)
    together = sentence_embeddings._embed_chunk(directory, token_ids)
    alone = [sentence_embeddings._embed_chunk(directory, row[None])[0] for row in token_ids]
    np.testing.assert_array_equal(together, alone)


def test_cache_key_includes_checkpoint_and_max_tokens(directory, embedded_counts, tmp_path):
    other = Path(save_checkpoint(tmp_path / "other", width=4))
    for checkpoint_directory, max_tokens in ((directory, 32), (directory, 3), (other, 32)):
        sentence_embeddings.embed_texts(checkpoint_directory, TEXTS[:1], max_tokens)
    assert embedded_counts == [1, 1, 1]


def test_unwritable_cache_is_ignored(directory, embedded_counts, tmp_path):
    (tmp_path / "roc-scaling").touch()
    assert sentence_embeddings.embed_texts(directory, TEXTS[:1], 32).shape == (1, 8)


def test_driver_does_not_import_jax(directory, embedded_counts):
    program = f"""
import sys, pathlib
from scaling.training.preprocessing.sentence_embeddings import embed_texts
assert embed_texts(pathlib.Path({str(directory)!r}), ["w1"], 8).shape == (1, 8)
assert "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
