"""Embed texts with us or with sentence-transformers, as a command that training_speed.py times.

    python benchmarks/embed.py (ours | peer) CHECKPOINT TEXTS_JSON VECTORS_NPY

It prints the seconds after its own imports. Ours still include the imports of its workers.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

MAX_TOKENS = 256


def load_ours(checkpoint):
    from scaling.training.checkpoint import locate_checkpoint
    from scaling.training.preprocessing.sentence_embeddings import embed_texts

    return lambda texts: embed_texts(locate_checkpoint(checkpoint), texts, MAX_TOKENS)


def load_peer(checkpoint):
    from sentence_transformers import SentenceTransformer

    def embed_texts(texts):
        model = SentenceTransformer(checkpoint, device="cpu", local_files_only=True)
        model.max_seq_length = MAX_TOKENS
        return model.encode(texts)

    return embed_texts


if __name__ == "__main__":
    side, checkpoint, texts_path, vectors_path = sys.argv[1:]
    embed_texts = {"ours": load_ours, "peer": load_peer}[side](checkpoint)
    start = time.perf_counter()
    np.save(vectors_path, embed_texts(json.loads(Path(texts_path).read_text())))
    print(time.perf_counter() - start)
