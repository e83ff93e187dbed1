"""Pretrained BERT checkpoints in the Hugging Face layout: finding, reading and tokenising."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pyarrow as pa
lazy from huggingface_hub import snapshot_download
lazy from safetensors import SafetensorError
lazy from safetensors.numpy import load_file
lazy from tokenizers import BertWordPieceTokenizer, Tokenizer

from scaling.core.errors import MissingDependencyError, ModelError, ParameterError

PADDING_ID = 0

_FILE_NAMES = (
    "config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.txt",
)
# The sentence-transformers configuration, which `sentence_config` reads and hashes.
_SENTENCE_FILE_PATTERNS = (
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "*_Pooling/config.json",
    "*_Dense/config.json",
    "*_Dense/model.safetensors",
)
_SUPPORTED_ARCHITECTURE = {
    "hidden_act": "gelu",
    "position_embedding_type": "absolute",
    "is_decoder": False,
}
_WORD_PIECE_CLASSES = ("BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer")
_GENERIC_TOKENIZER_CLASSES = ("PreTrainedTokenizer", "TokenizersBackend")
_TOKENIZER_BATCH_SIZE = 2_048


@dataclass(frozen=True)
class BertConfig:
    """The shape of a BERT, under the names and with the defaults that `config.json` has."""

    vocab_size: int = 30_522
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3_072
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    layer_norm_eps: float = 1e-12
    hidden_dropout_prob: float = 0.1
    attention_probs_dropout_prob: float = 0.1


def locate_checkpoint(name_or_directory: str | Path) -> Path:
    """Return the directory of a valid BERT checkpoint, downloading it from the hub if not cached.

    Raises:
        MissingDependencyError: The `bert` extra is not installed, or the download fails.
        ModelError: A file is missing, or the architecture or the tokenizer is unsupported.
    """
    if not all(map(find_spec, ("huggingface_hub", "safetensors", "tokenizers"))):
        raise MissingDependencyError(
            "A pretrained model requires an extra: pip install 'roc-scaling[bert]'."
        )
    directory = Path(name_or_directory).expanduser()
    if not directory.is_dir():
        directory = _download_checkpoint(str(name_or_directory))
    if missing := _find_missing_file(directory):
        raise ModelError(
            f"The checkpoint '{name_or_directory}' has no {missing}. "
            "Save the model and its tokenizer to one directory with save_pretrained, and name that."
        )
    read_config(directory)
    _require_word_piece_tokenizer(directory)
    return directory


def compute_checkpoint_digest(directory: Path) -> str:
    """Return a hash of the checkpoint's files in `directory`, independent of its path."""
    digest = hashlib.sha256()
    for name in _FILE_NAMES:
        if (directory / name).is_file():
            with (directory / name).open("rb") as file:
                digest.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def read_config(directory: Path) -> BertConfig:
    """Read config.json in `directory`. Raise ModelError unless it is a standard BERT's."""
    settings = _read_json(directory / "config.json")
    declared = {"model_type": None, **_SUPPORTED_ARCHITECTURE, **settings}
    for name, expected in {"model_type": "bert", **_SUPPORTED_ARCHITECTURE}.items():
        if declared[name] != expected:
            raise ModelError(
                f"`{name}` must be {expected!r}, got {declared[name]!r} in {directory}. "
                "Use a checkpoint such as google/bert_uncased_L-2_H-128_A-2."
            )
    names = {field.name for field in fields(BertConfig)}
    return BertConfig(**{name: settings[name] for name in names & settings.keys()})


def read_weights(directory: Path) -> dict[str, NDArray[np.float32]]:
    """Read the float32 weights in `directory`, named as in `BertModel`, without task heads."""
    weights = {}
    for stored_name, values in read_tensors(directory / "model.safetensors").items():
        name = stored_name.removeprefix("bert.")
        name = name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
        if name.startswith(("embeddings.", "encoder.", "pooler.")):
            weights[name] = values.astype(np.float32, copy=False)
    return weights


def read_tensors(path: Path) -> dict[str, NDArray[Any]]:
    """Read a safetensors file, or raise ModelError."""
    try:
        return load_file(path)
    except (SafetensorError, TypeError, OSError) as error:
        raise ModelError(f"Cannot read {path}: {error}. Save it again, in float32.") from error


def get_weight[T](weights: Mapping[str, T], name: str, shape: tuple[int, ...]) -> T:
    """Return `weights[name]`, or raise ModelError if it is missing or does not have `shape`."""
    if name not in weights or getattr(weights[name], "shape", None) != shape:
        raise ModelError(
            f"The checkpoint has no {name} of shape {shape}, which its config.json requires. "
            "Download or save it again."
        )
    return weights[name]


def read_optional_json(path: Path) -> dict[str, Any]:
    """Read the JSON object at `path`, or return an empty one if there is no such file."""
    return _read_json(path) if path.is_file() else {}


def tokenize_texts(
    directory: Path, texts: pa.Array | pa.ChunkedArray | Sequence[str | None], max_tokens: int
) -> NDArray[np.int32]:
    """Return token ids [len(texts), at most `max_tokens`], padded to the longest text.

    A missing text is tokenised as the empty string.
    """
    limit = read_config(directory).max_position_embeddings
    if not 3 <= max_tokens <= limit:
        raise ParameterError(
            f"`max_tokens` must be 3 to {limit} for this checkpoint, got {max_tokens}."
        )
    tokenizer = _read_tokenizer(directory)
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens)
    token_ids = np.full((len(texts), max_tokens), PADDING_ID, np.int32)
    max_length = 0
    for start in range(0, len(texts), _TOKENIZER_BATCH_SIZE):
        batch = pa.array(texts[start : start + _TOKENIZER_BATCH_SIZE]).to_pylist()
        encodings = tokenizer.encode_batch_fast([text or "" for text in batch])
        for row, encoding in enumerate(encodings, start):
            token_ids[row, : len(encoding)] = encoding.ids
            max_length = max(max_length, len(encoding))
    return np.ascontiguousarray(token_ids[:, :max_length])


def _download_checkpoint(name: str) -> Path:
    """Return the cached snapshot of `name` if it is complete, and otherwise download it."""
    patterns = [*_FILE_NAMES, *_SENTENCE_FILE_PATTERNS]
    with suppress(OSError, ValueError):
        cached = Path(snapshot_download(name, allow_patterns=patterns, local_files_only=True))
        if not _find_missing_file(cached):
            return cached
    try:
        return Path(snapshot_download(name, allow_patterns=patterns))
    # Its HTTP and Xet clients raise their own types for a proxy error or an interrupted transfer.
    except Exception as error:
        raise MissingDependencyError(
            f"The checkpoint '{name}' is not a directory, and its download from the Hugging Face "
            f"hub failed ({type(error).__name__}). Check its name, your connection and any proxy."
        ) from error


def _find_missing_file(directory: Path) -> str | None:
    for choices in (["config.json"], ["model.safetensors"], ["tokenizer.json", "vocab.txt"]):
        if not any((directory / name).is_file() for name in choices):
            return " or ".join(choices)
    return None


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ModelError(f"{path} is not a JSON object ({error}). Save it again.") from error


def _require_word_piece_tokenizer(directory: Path) -> None:
    """Raise ModelError for another tokenizer class, whose rules vocab.txt does not describe."""
    class_name = (
        read_optional_json(directory / "tokenizer_config.json").get("tokenizer_class")
        or _read_json(directory / "config.json").get("tokenizer_class")
        or "BertTokenizer"
    )
    generic_classes = _GENERIC_TOKENIZER_CLASSES if (directory / "tokenizer.json").is_file() else ()
    if str(class_name).removesuffix("Fast") not in _WORD_PIECE_CLASSES + generic_classes:
        raise ModelError(
            f"`tokenizer_class` must be BERT's WordPiece, got {class_name!r} in {directory}. "
            "Use a checkpoint such as google/bert_uncased_L-2_H-128_A-2."
        )


def _read_tokenizer(directory: Path) -> Any:
    settings = read_optional_json(directory / "tokenizer_config.json")
    try:
        if (directory / "tokenizer.json").is_file():
            tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
        else:
            word_pieces = BertWordPieceTokenizer(
                str(directory / "vocab.txt"),
                lowercase=settings.get("do_lower_case", True),
                strip_accents=settings.get("strip_accents"),
                handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
            )
            tokenizer = Tokenizer.from_str(word_pieces.to_str())
    except Exception as error:  # The library raises nothing narrower.
        raise ModelError(
            f"Cannot read the tokenizer in {directory}: {error}. Save it again."
        ) from error
    if (first_token := tokenizer.id_to_token(PADDING_ID)) not in ("[PAD]", "<pad>"):
        raise ModelError(
            f"The vocabulary in {directory} starts with {first_token!r}. "
            "Use a checkpoint whose first token is the padding, [PAD]."
        )
    return tokenizer
