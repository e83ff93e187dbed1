"""The sentence-transformers configuration of a checkpoint: what surrounds the BERT itself."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scaling.core.errors import ModelError
from scaling.core.filesystem import compute_digest
from scaling.training.checkpoint import read_config, read_optional_json, read_tensors

type Vectors = NDArray[np.float32]

DEFAULT_MAX_TOKENS = 256
"""The truncation length of a checkpoint that declares none."""

# The flags of older releases, in the order in which their outputs are concatenated.
_POOLING_MODE_BY_FLAG = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_SUPPORTED_POOLING_MODES = ("cls", "max", "mean")


@dataclass(frozen=True)
class DenseModule:
    """`activation(weight @ vector + bias)`, with `weight` of shape [output_width, input_width]."""

    weight: Vectors
    bias: Vectors
    activation: str
    normalizes_input: bool

    def __call__(self, vector: Vectors) -> Vectors:
        if self.normalizes_input:
            vector = _normalize(vector)
        output: Vectors = self.weight @ vector + self.bias
        return np.tanh(output) if self.activation == "Tanh" else output


@dataclass(frozen=True)
class SentenceConfig:
    """How a text becomes a BERT's input, and its token states become one vector.

    Attributes:
        hidden_size: The width of a token's state.
        max_tokens: The checkpoint's truncation length.
        prompt: The text that precedes every input.
        lowercases: Whether inputs are lower-cased before the tokenizer sees them.
        pooling_modes: The reductions over tokens, whose results are concatenated.
        dense_modules: The layers after pooling.
        truncated_width: The number of leading dimensions to keep, or None for all.
    """

    hidden_size: int
    max_tokens: int
    prompt: str = ""
    lowercases: bool = False
    pooling_modes: tuple[str, ...] = ("mean",)
    dense_modules: tuple[DenseModule, ...] = ()
    truncated_width: int | None = None

    @property
    def width(self) -> int:
        """The length of a sentence vector."""
        width = self.hidden_size * len(self.pooling_modes)
        if self.dense_modules:
            width = len(self.dense_modules[-1].bias)
        return min(width, self.truncated_width or width)

    @property
    def digest_suffix(self) -> str:
        """What to append to the checkpoint's digest. It is empty for plain mean pooling."""
        settings = [self.prompt, self.lowercases, self.pooling_modes, self.truncated_width]
        if settings == ["", False, ("mean",), None] and not self.dense_modules:
            return ""
        parts = [json.dumps(settings).encode()]
        for module in self.dense_modules:
            parts += [module.weight.tobytes(), module.bias.tobytes()]
            parts.append(f"{module.activation} {module.normalizes_input}".encode())
        return f"-{compute_digest(*parts)}"

    def prepare_text(self, text: str) -> str:
        """Return the tokenizer's input for `text`."""
        text = self.prompt + text
        return text.lower() if self.lowercases else text

    def pool_tokens(self, states: Vectors) -> Vectors:
        """Map one text's last hidden `states` [token_count, hidden_size] to a unit vector."""
        pooled = {"cls": states[0], "max": states.max(axis=0), "mean": states.mean(axis=0)}
        vector = np.concatenate([pooled[mode] for mode in self.pooling_modes])
        for module in self.dense_modules:
            vector = module(vector)
        return _normalize(vector[: self.truncated_width])


def read_sentence_config(directory: Path) -> SentenceConfig:
    """Read the configuration in `directory`. A checkpoint without modules.json is mean-pooled.

    Raises:
        ModelError: The configuration is invalid, or has a module or option that is unsupported.
    """
    config = read_config(directory)
    max_positions = config.max_position_embeddings
    if not (directory / "modules.json").is_file():
        return SentenceConfig(config.hidden_size, min(DEFAULT_MAX_TOKENS, max_positions))
    try:
        return _read_modules(directory, config.hidden_size, max_positions)
    except ModelError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OSError) as error:
        raise ModelError(
            f"The sentence-transformers configuration in {directory} is invalid "
            f"({type(error).__name__}: {error}). Save the model again."
        ) from None


def _read_modules(directory: Path, hidden_size: int, max_positions: int) -> SentenceConfig:
    modules = json.loads((directory / "modules.json").read_bytes())
    names = [_get_module_name(module["type"]) for module in modules]
    is_supported = names[:2] == ["Transformer", "Pooling"] and not modules[0]["path"]
    if not is_supported or not set(names[2:]) <= {"Dense", "Normalize"}:
        raise _build_unsupported_error(directory, "modules", names)
    transformer = read_optional_json(directory / "sentence_bert_config.json")
    tokenizer = read_optional_json(directory / "tokenizer_config.json")
    model = read_optional_json(directory / "config_sentence_transformers.json")
    pooling = json.loads((directory / modules[1]["path"] / "config.json").read_bytes())
    prompt_name = model.get("default_prompt_name")
    prompt = model["prompts"][prompt_name] if prompt_name else ""
    if prompt and not pooling.get("include_prompt", True):
        raise _build_unsupported_error(directory, "include_prompt", False)
    max_tokens = transformer.get("max_seq_length") or tokenizer.get("model_max_length")
    return SentenceConfig(
        hidden_size=hidden_size,
        max_tokens=int(min(max_tokens or max_positions, max_positions)),
        prompt=prompt,
        lowercases=bool(transformer.get("do_lower_case")),
        pooling_modes=_parse_pooling_modes(pooling, directory),
        dense_modules=tuple(
            _read_dense_module(directory / modules[index]["path"], names[index - 1] == "Normalize")
            for index, name in enumerate(names)
            if name == "Dense"
        ),
        truncated_width=model.get("truncate_dim"),
    )


def _get_module_name(import_path: str) -> str:
    """Return the class name of a sentence-transformers module, or any other's whole path."""
    if import_path.startswith("sentence_transformers."):
        return import_path.rpartition(".")[2]
    return import_path


def _parse_pooling_modes(settings: dict[str, Any], directory: Path) -> tuple[str, ...]:
    flagged_modes = [mode for flag, mode in _POOLING_MODE_BY_FLAG.items() if settings.get(flag)]
    modes = settings.get("pooling_mode") or flagged_modes or "mean"
    modes = (modes,) if isinstance(modes, str) else tuple(modes)
    if not set(modes) <= set(_SUPPORTED_POOLING_MODES):
        raise _build_unsupported_error(directory, "pooling_mode", list(modes))
    return modes


def _read_dense_module(directory: Path, normalizes_input: bool) -> DenseModule:
    settings = json.loads((directory / "config.json").read_bytes())
    activation = settings.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in ("Tanh", "Identity"):
        raise _build_unsupported_error(directory, "activation_function", activation)
    for key, default in {
        "use_residual": False,
        "module_input_name": "sentence_embedding",
        "module_output_name": "sentence_embedding",
    }.items():
        if (settings.get(key) or default) != default:
            raise _build_unsupported_error(directory, key, settings[key])
    tensors = read_tensors(directory / "model.safetensors")
    weight = tensors["linear.weight"].astype(np.float32)
    bias = tensors.get("linear.bias", np.zeros(len(weight))).astype(np.float32)
    return DenseModule(weight, bias, activation, normalizes_input)


def _build_unsupported_error(directory: Path, key: str, value: object) -> ModelError:
    return ModelError(
        f"The encoder model does not support {key} = {value!r} in {directory}. Embed the texts "
        'with sentence-transformers, and use kind = "probe" on the vectors.'
    )


def _normalize(vector: Vectors) -> Vectors:
    return np.asarray(vector / max(float(np.linalg.norm(vector)), 1e-12), np.float32)
