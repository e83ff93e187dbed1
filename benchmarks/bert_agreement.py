"""Compare token ids and outputs with those of `transformers`, on real checkpoints.

Usage: python benchmarks/bert_agreement.py TEXTS.parquet [CHECKPOINT ...]
"""

import argparse

import jax
import numpy as np
import pyarrow.parquet as pq
import torch
from flax import nnx
from transformers import AutoTokenizer, BertForSequenceClassification

from scaling.training import checkpoint
from scaling.training.layers.transformer import Bert

CHECKPOINTS = ["google/bert_uncased_L-2_H-128_A-2", "sentence-transformers/all-MiniLM-L6-v2"]
EDGE_CASE_TEXTS = ["", "Café naïve ÅNGSTRÖM", "数学 🙂\tx\x00y", "a [SEP] b [MASK]", "z" * 200]
MAX_TOKENS = 96
SCORED_ROW_COUNT = 32
TOLERANCE = 1e-4


def compare_checkpoint(name, texts):
    """Print how far the two libraries differ, and return whether they agree."""
    directory = checkpoint.locate_checkpoint(name)
    ids = checkpoint.tokenize_texts(directory, texts, MAX_TOKENS)
    tokenizer = AutoTokenizer.from_pretrained(directory)
    peer_tokens = tokenizer(texts, padding=True, truncation=True, max_length=MAX_TOKENS)
    has_equal_ids = np.array_equal(ids, peer_tokens["input_ids"])

    model = Bert(checkpoint.read_config(directory), None, nnx.Rngs(0))
    model.load_weights(checkpoint.read_weights(directory))
    peer = BertForSequenceClassification.from_pretrained(directory, num_labels=1).eval()
    with torch.no_grad(), jax.default_matmul_precision("highest"):
        peer.classifier.weight.copy_(torch.tensor(np.asarray(model.head.kernel[...]).T))
        peer.classifier.bias.zero_()
        batch = {
            field: torch.tensor(values[:SCORED_ROW_COUNT]) for field, values in peer_tokens.items()
        }
        expected = peer(**batch, output_hidden_states=True)
        states = nnx.jit(Bert.encode_first_token)(model, ids[:SCORED_ROW_COUNT])
        logits = nnx.jit(Bert.__call__)(model, ids[:SCORED_ROW_COUNT])
    state_error = np.abs(states - expected.hidden_states[-1][:, 0].numpy()).max()
    logit_error = np.abs(logits - expected.logits[:, 0].numpy()).max()
    print(
        f"{name}: ids of {len(texts)} texts {'equal' if has_equal_ids else 'DIFFER'}; "
        f"maximum error {state_error:.1e} in the [CLS] state, {logit_error:.1e} in the logit"
    )
    return has_equal_ids and max(state_error, logit_error) < TOLERANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", help="a Parquet file with a column named text")
    parser.add_argument("checkpoints", nargs="*", default=CHECKPOINTS)
    arguments = parser.parse_args()
    texts = EDGE_CASE_TEXTS + pq.read_table(arguments.texts)["text"][:2_000].to_pylist()
    agreements = [compare_checkpoint(name, texts) for name in arguments.checkpoints]
    raise SystemExit(not all(agreements))


if __name__ == "__main__":
    main()
