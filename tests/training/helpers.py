"""Small tables of each column type, and jobs on them that need no study."""

import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from PIL import Image
from safetensors.numpy import save_file

from scaling.data.column_types import ColumnType, infer_column_types
from scaling.training.custom_models import get_import_path
from scaling.training.examples import encode_examples
from scaling.training.job import Job
from scaling.training.resolve import choose_default_model, resolve_training_spec
from scaling.training.trainer import build_trainer, train_jobs


def make_mixed_table(row_count=1_000):
    """Return a normal column, a skewed column with missing values, and a categorical column."""
    generator = np.random.default_rng(0)
    labels = np.arange(row_count) % 2
    noise = generator.normal(size=(3, row_count))
    is_missing = generator.random(row_count) < 0.1
    return pd.DataFrame(
        {
            "plain": noise[0] + 1.5 * labels,
            "skewed": np.where(is_missing, np.nan, np.exp(noise[1] + labels)),
            "grade": pd.Categorical(np.round(noise[2] + labels).astype(int).astype(str)),
            "label": labels,
        }
    )


def make_text_table(row_count=600):
    labels = np.arange(row_count) % 2
    words = np.random.default_rng(0).integers(30, size=(row_count, 12)) + 8 * labels[:, None]
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    return pd.DataFrame({"text": texts, "label": labels})


def make_vector_table(row_count=300):
    labels = np.arange(row_count) % 2
    noise = np.random.default_rng(0).normal(size=(row_count, 16))
    vectors = 5 + (noise + 0.6 * labels[:, None]) * np.arange(8, 24)
    return pd.DataFrame({"vector": list(vectors), "label": labels})


def make_image_table(row_count=200):
    def encode_png(pixels):
        file = io.BytesIO()
        Image.fromarray(pixels.astype(np.uint8)).save(file, "png")
        return file.getvalue()

    labels = np.arange(row_count) % 2
    pixels = np.random.default_rng(0).integers(200, size=(row_count, 8, 8, 3))
    pixels[..., 0] += 40 * labels[:, None, None]
    return pd.DataFrame({"image": list(map(encode_png, pixels)), "label": labels})


def save_checkpoint(directory, width=8):
    """Save a random one-layer BERT with the vocabulary of `make_text_table`."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"w{index}" for index in range(38))]
    config = {
        "model_type": "bert", "vocab_size": len(words), "hidden_size": width,
        "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": width,
    }  # fmt: skip
    generator = np.random.default_rng(0)
    weights = {}
    for name, row_count in {"word": len(words), "position": 512, "token_type": 2}.items():
        scale = 1 if name == "word" else 0.1
        table = scale * generator.normal(size=(row_count, width))
        weights[f"embeddings.{name}_embeddings.weight"] = table
    layer = "encoder.layer.0"
    projections = ("self.query", "self.key", "self.value", "output.dense")
    attention = [f"{layer}.attention.{name}" for name in projections]
    for name in (
        *attention,
        f"{layer}.intermediate.dense",
        f"{layer}.output.dense",
        "pooler.dense",
    ):
        weights[f"{name}.weight"] = generator.normal(0, width**-0.5, (width, width))
        weights[f"{name}.bias"] = np.zeros(width)
    for name in ("embeddings", f"{layer}.attention.output", f"{layer}.output"):
        weights[f"{name}.LayerNorm.weight"] = np.ones(width)
        weights[f"{name}.LayerNorm.bias"] = np.zeros(width)
    directory.mkdir(exist_ok=True)
    save_file(weights, directory / "model.safetensors")
    (directory / "config.json").write_text(json.dumps(config))
    (directory / "vocab.txt").write_text("\n".join(words), newline="\n")
    return str(directory)


def make_spec(model, training=None, column_types=None, directory=Path(), inputs=None, **options):
    """Resolve `model`: a kind, the settings under [model], or an object."""
    column_types = column_types or {"x": ColumnType.NUMERIC}
    model_object = None if isinstance(model, str | dict) else model
    if not isinstance(model, dict):
        model = {"kind": model if model_object is None else get_import_path(model_object)}
    settings = {"kind": choose_default_model(column_types), **model}
    if inputs:
        settings["inputs"] = inputs
    return resolve_training_spec(
        settings,
        training or {},
        column_types,
        base_directory=directory,
        module_directory=directory,
        **{"model_object": model_object} | options,
    )


def prepare_job(table, model, column_types=None, **settings):
    """Return a spec, its examples, a job on the first 70% of the rows, and the other labels."""
    labels = table["label"].to_numpy(bool)
    table = table.drop(columns="label")
    column_types = infer_column_types(table) | (column_types or {})
    spec = make_spec(model, column_types=column_types, **settings)
    examples = encode_examples({"": spec}, table, column_types)[""]
    rows, validation_rows = np.split(np.arange(len(table)), [len(table) * 7 // 10])
    job = Job(0, rows, labels[rows], None, (validation_rows, validation_rows[:5]))
    return spec, examples, job, labels[validation_rows]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def truncate_job(job, row_count, seed=0):
    return replace(job, seed=seed, rows=job.rows[:row_count], labels=job.labels[:row_count])


def run_job(spec, examples, job, _validation_labels=None):
    return train_jobs(build_trainer(spec, examples), [job])[0]
