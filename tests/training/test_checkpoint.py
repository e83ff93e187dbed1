import json
import shutil

import httpx2
import numpy as np
import pyarrow as pa
import pytest
from safetensors.numpy import save_file
from tokenizers import BertWordPieceTokenizer

from scaling.core.errors import MissingDependencyError, ModelError, ParameterError
from scaling.training import checkpoint

VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "cat", "##s", "cafe", ",", "Cat"]
CLS, SEP = 2, 3


@pytest.fixture
def directory(tmp_path):
    path = tmp_path / "tiny"
    path.mkdir()
    config = {"model_type": "bert", "hidden_size": 8, "max_position_embeddings": 16, "other": 1}
    (path / "config.json").write_text(json.dumps(config))
    (path / "vocab.txt").write_text("\n".join(VOCABULARY))
    names = ["bert.embeddings.LayerNorm.gamma", "bert.pooler.dense.bias", "cls.predictions.bias"]
    save_file({name: np.ones(8, np.float16) for name in names}, path / "model.safetensors")
    return path


def test_local_directory_is_used_directly(directory):
    assert checkpoint.locate_checkpoint(str(directory)) == directory
    config = checkpoint.read_config(directory)
    assert (config.hidden_size, config.layer_norm_eps) == (8, 1e-12)


@pytest.mark.parametrize("cached", [True, False])
def test_hub_is_contacted_only_on_cache_miss(directory, monkeypatch, cached):
    online = []

    def download(name, allow_patterns, local_files_only=False):
        online.append(not local_files_only)
        return directory if cached or not local_files_only else directory.parent

    monkeypatch.setattr(checkpoint, "snapshot_download", download)
    assert checkpoint.locate_checkpoint("someone/tiny") == directory
    assert any(online) != cached


def test_unknown_name_raises(monkeypatch):
    def download(*arguments, **options):
        raise OSError

    monkeypatch.setattr(checkpoint, "snapshot_download", download)
    with pytest.raises(MissingDependencyError, match="someone/absent"):
        checkpoint.locate_checkpoint("someone/absent")


def test_missing_extra_raises(directory, monkeypatch):
    monkeypatch.setattr(checkpoint, "find_spec", lambda name: None)
    with pytest.raises(MissingDependencyError, match=r"roc-scaling\[bert\]"):
        checkpoint.locate_checkpoint(directory)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "vocab.txt"])
def test_missing_file_raises(directory, name):
    (directory / name).unlink()
    with pytest.raises(ModelError, match=name):
        checkpoint.locate_checkpoint(directory)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ('{"model_type": "roberta"}', "model_type.*'roberta'"),
        ('{"model_type": "bert", "hidden_act": "relu"}', "hidden_act.*'relu'"),
        ("{}", "model_type.*None"),
        ("{", "config.json"),
    ],
)
def test_unsupported_architecture_raises(directory, config, cause):
    (directory / "config.json").write_text(config)
    with pytest.raises(ModelError, match=cause):
        checkpoint.locate_checkpoint(directory)


def test_digest_depends_on_content_not_path(directory, tmp_path):
    copy = shutil.copytree(directory, tmp_path / "copy")
    assert checkpoint.compute_checkpoint_digest(copy) == checkpoint.compute_checkpoint_digest(
        directory
    )
    seen = {checkpoint.compute_checkpoint_digest(directory)}
    for path in copy.iterdir():
        path.write_bytes(path.read_bytes() + b" ")
        seen.add(checkpoint.compute_checkpoint_digest(copy))
    assert len(seen) == 4


def test_weight_names_and_dtypes_are_normalized(directory):
    weights = checkpoint.read_weights(directory)
    assert weights.keys() == {"embeddings.LayerNorm.weight", "pooler.dense.bias"}
    assert all(values.dtype == np.float32 for values in weights.values())


def test_truncated_weights_raise(directory):
    path = directory / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(ModelError, match=r"model.safetensors"):
        checkpoint.read_weights(directory)


@pytest.mark.parametrize("container", [list, pa.array, lambda texts: pa.chunked_array([texts])])
@pytest.mark.parametrize("saved_tokenizer", [False, True])
def test_token_ids(directory, monkeypatch, container, saved_tokenizer):
    if saved_tokenizer:
        tokenizer = BertWordPieceTokenizer(str(directory / "vocab.txt"))
        tokenizer.enable_padding(length=12)
        tokenizer.enable_truncation(3)
        tokenizer.save(str(directory / "tokenizer.json"))
        (directory / "vocab.txt").unlink()
    monkeypatch.setattr(checkpoint, "_TOKENIZER_BATCH_SIZE", 2)
    texts = container(["dog", None, "CATS, Café"])
    ids = checkpoint.tokenize_texts(directory, texts, 16)
    assert ids.dtype == np.int32
    assert ids.tolist() == [
        [CLS, 1, SEP, 0, 0, 0],
        [CLS, SEP, 0, 0, 0, 0],
        [CLS, 5, 6, 8, 7, SEP],
    ]
    assert checkpoint.tokenize_texts(directory, texts, 4)[2].tolist() == [CLS, 5, 6, SEP]


def test_cased_checkpoint_preserves_case(directory):
    (directory / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    assert checkpoint.tokenize_texts(directory, ["Cat cat"], 8).tolist() == [[CLS, 9, 5, SEP]]


def test_max_tokens_above_position_count_raises(directory):
    with pytest.raises(ParameterError, match=r"max_tokens.*16.*17"):
        checkpoint.tokenize_texts(directory, ["cat"], 17)


def test_vocabulary_without_padding_token_raises(directory):
    (directory / "vocab.txt").write_text("\n".join(reversed(VOCABULARY)))
    with pytest.raises(ModelError, match="'Cat'"):
        checkpoint.tokenize_texts(directory, ["cat"], 8)


@pytest.mark.parametrize(
    ("file", "name"),
    [("tokenizer_config.json", "BertJapaneseTokenizer"), ("config.json", "PhobertTokenizer")],
)
def test_non_word_piece_tokenizer_raises(directory, file, name):
    (directory / file).write_text(json.dumps({"model_type": "bert", "tokenizer_class": name}))
    with pytest.raises(ModelError, match=name):
        checkpoint.locate_checkpoint(directory)
    settings = {"model_type": "bert", "tokenizer_class": "BertTokenizerFast"}
    (directory / file).write_text(json.dumps(settings))
    assert checkpoint.locate_checkpoint(directory) == directory


@pytest.mark.parametrize(
    "error", [httpx2.ProxyError("407"), httpx2.RemoteProtocolError("cut"), RuntimeError("xet")]
)
def test_transport_error_raises_missing_dependency_error(monkeypatch, error):
    def download(name, allow_patterns, local_files_only=False):
        raise FileNotFoundError if local_files_only else error

    monkeypatch.setattr(checkpoint, "snapshot_download", download)
    with pytest.raises(MissingDependencyError, match=type(error).__name__):
        checkpoint.locate_checkpoint("someone/tiny")
