"""`benchmarks/encoder_agreement.py` compares the same configurations with sentence-transformers."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from scaling.core.errors import ModelError
from scaling.data.column_types import ColumnType
from scaling.training import devices
from scaling.training.checkpoint import compute_checkpoint_digest
from scaling.training.preprocessing.sentence_embeddings import embed_texts
from scaling.training.sentence_config import read_sentence_config
from tests.training.helpers import make_spec, save_checkpoint

STATES = np.random.default_rng(0).normal(size=(5, 8)).astype(np.float32)
WEIGHT = np.random.default_rng(1).normal(size=(3, 8)).astype(np.float32)
BIAS = np.arange(3, dtype=np.float32)
PROMPT = {"prompts": {"query": "w1 "}, "default_prompt_name": "query"}


def save_sentence_model(directory, files, later_modules=()):
    """Save a checkpoint with JSON `files` by name, and `later_modules` after its pooling."""
    save_checkpoint(directory)
    modules = [
        {"type": f"sentence_transformers.models.{name}", "path": f"{index}_{name}" if index else ""}
        for index, name in enumerate(["Transformer", "Pooling", *later_modules])
    ]
    for module in modules[1:]:
        (directory / module["path"]).mkdir()
        (directory / module["path"] / "config.json").write_text("{}")
        tensors = {"linear.weight": WEIGHT, "linear.bias": BIAS}
        save_file(tensors, directory / module["path"] / "model.safetensors")
    for name, content in ({"modules.json": modules} | files).items():
        (directory / name).write_text(json.dumps(content))
    return directory


def make_encoder_spec(directory, **settings):
    model = {"kind": "encoder", "checkpoint": str(directory), **settings}
    return make_spec(model, column_types={"text": ColumnType.TEXT})


def normalize(vector):
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize(
    ("files", "later_modules", "expected"),
    [
        ({"1_Pooling/config.json": {"pooling_mode_cls_token": True}}, [], STATES[0]),
        ({"1_Pooling/config.json": {"pooling_mode": "cls"}}, ["Normalize"], STATES[0]),
        (
            {"1_Pooling/config.json": {"pooling_mode": ["mean", "max"]}},
            [],
            np.append(STATES.mean(axis=0), STATES.max(axis=0)),
        ),
        ({}, ["Dense"], np.tanh(WEIGHT @ STATES.mean(axis=0) + BIAS)),
        (
            {"3_Dense/config.json": {"activation_function": "torch.nn.modules.linear.Identity"}},
            ["Normalize", "Dense"],
            WEIGHT @ normalize(STATES.mean(axis=0)) + BIAS,
        ),
        ({"config_sentence_transformers.json": {"truncate_dim": 2}}, [], STATES.mean(axis=0)[:2]),
    ],
)
def test_pooling_and_dense_modules_are_applied_and_hashed(tmp_path, files, later_modules, expected):
    config = read_sentence_config(save_sentence_model(tmp_path, files, later_modules))
    np.testing.assert_allclose(config.pool_tokens(STATES), normalize(expected), atol=1e-6)
    assert config.width == len(expected)
    assert make_encoder_spec(tmp_path).artifacts.origin != compute_checkpoint_digest(tmp_path)


def test_mean_pooling_at_the_default_length_has_the_hash_of_the_plain_checkpoint(tmp_path):
    files = {"sentence_bert_config.json": {"max_seq_length": 256}}
    configured = save_sentence_model(tmp_path / "configured", files, ["Normalize"])
    plain = save_checkpoint(tmp_path / "plain")
    assert make_encoder_spec(configured).hashed_settings == make_encoder_spec(plain).hashed_settings


@pytest.mark.parametrize(
    "files",
    [
        {"sentence_bert_config.json": {"max_seq_length": 40}},
        {"tokenizer_config.json": {"model_max_length": 40}},
    ],
)
def test_max_tokens_defaults_to_the_checkpoints(tmp_path, files):
    save_sentence_model(tmp_path, files)
    assert make_encoder_spec(tmp_path).hashed_settings["model"]["max_tokens"] == 40
    assert make_encoder_spec(tmp_path, max_tokens=256).model.max_tokens == 256


def test_default_prompt_precedes_each_text(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(devices, "is_accelerator_held", lambda: True)
    files = {"config_sentence_transformers.json": PROMPT}
    prompted = embed_texts(save_sentence_model(tmp_path / "prompted", files), ["w2"], 8)
    plain = embed_texts(Path(save_checkpoint(tmp_path / "plain")), ["w1 w2", "w2"], 8)
    np.testing.assert_array_equal(prompted[0], plain[0])
    assert not np.allclose(prompted[0], plain[1])


@pytest.mark.parametrize(
    ("files", "later_modules", "offending_value"),
    [
        ({"1_Pooling/config.json": {"pooling_mode_lasttoken": True}}, [], "lasttoken"),
        ({}, ["LayerNorm"], "LayerNorm"),
        ({"2_Dense/config.json": {"activation_function": "torch.nn.GELU"}}, ["Dense"], "GELU"),
        ({"2_Dense/config.json": {"use_residual": True}}, ["Dense"], "use_residual"),
        (
            {
                "1_Pooling/config.json": {"include_prompt": False},
                "config_sentence_transformers.json": PROMPT,
            },
            [],
            "include_prompt",
        ),
        ({"modules.json": [{}]}, [], "'type'"),
    ],
)
def test_unsupported_configuration_raises(tmp_path, files, later_modules, offending_value):
    with pytest.raises(ModelError, match=offending_value):
        make_encoder_spec(save_sentence_model(tmp_path, files, later_modules))
