"""Compare the encoder's vectors with those of sentence-transformers, for several configurations.

    python benchmarks/encoder_agreement.py

Each configuration is saved by sentence-transformers, and then read by both libraries.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from scaling.training.checkpoint import locate_checkpoint
from scaling.training.preprocessing.sentence_embeddings import embed_texts
from scaling.training.sentence_config import read_sentence_config

CHECKPOINT = "sentence-transformers/all-MiniLM-L6-v2"
WIDTH = 384
TEXTS = ["", "Café prices, in Zürich", "A [PAD] token", "Scaling laws of ROC curves. " * 60]


def build_model(pooling_mode="mean", later_modules=(), max_seq_length=256, **options):
    transformer = modules.Transformer(CHECKPOINT, max_seq_length=max_seq_length)
    layers = [transformer, modules.Pooling(WIDTH, pooling_mode), *later_modules]
    return SentenceTransformer(modules=layers, device="cpu", **options)


def compute_largest_difference(model, directory):
    actual = embed_texts(directory, TEXTS, read_sentence_config(directory).max_tokens)
    return np.abs(actual - model.encode(TEXTS, normalize_embeddings=True)).max()


def main():
    models = {
        "CLS pooling, 16 tokens": build_model("cls", max_seq_length=16),
        "Max and mean pooling": build_model(("max", "mean")),
        "Normalize, then Dense": build_model(
            later_modules=[modules.Normalize(), modules.Dense(WIDTH, 32)]
        ),
        "A prompt, 64 dimensions": build_model(
            prompts={"query": "query: "}, default_prompt_name="query", truncate_dim=64
        ),
    }
    published = SentenceTransformer(CHECKPOINT, device="cpu")
    published_directory = locate_checkpoint(CHECKPOINT)
    with tempfile.TemporaryDirectory() as directory:
        os.environ["XDG_CACHE_HOME"] = directory
        print(f"As published: {compute_largest_difference(published, published_directory):.0e}")
        for name, model in models.items():
            model.save(str(Path(directory, name)))
            print(f"{name}: {compute_largest_difference(model, Path(directory, name)):.0e}")


if __name__ == "__main__":
    main()
