"""Adapts a user's NNX module, with its `train()` and `eval()` modes, to the training loop."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx

from scaling.core.errors import ModelError
from scaling.training.custom_models import extend_import_path


class ModuleAdapter(nnx.Module):
    """Wraps `module`, whose code may import from `module_directory` when it is called."""

    def __init__(self, module: Any, module_directory: Path | None) -> None:
        module.train()
        self.module = module
        self.module_directory = module_directory

    def __call__(self, inputs: jax.Array, key: jax.Array | None) -> jax.Array:
        """Return logits [batch_size], in evaluation mode if `key` is None.

        Pixels are scaled to [0, 1].
        """
        if key is None:
            self.module.eval()
        if inputs.dtype == np.uint8:
            inputs = inputs / 255
        with extend_import_path(self.module_directory):
            logits: jax.Array = self.module(inputs)
        if logits.size != len(inputs):
            raise ModelError(f"the module must return one logit per row, got shape {logits.shape}")
        return logits.reshape(-1)
