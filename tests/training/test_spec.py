import subprocess
import sys

import pytest

from scaling.core.errors import ParameterError
from scaling.data.column_types import ColumnType
from scaling.training.models import BUILT_IN
from scaling.training.models.base import TrainingSettings
from scaling.training.models.custom import Custom
from tests.training.helpers import make_spec, save_checkpoint

REQUIRED_COLUMN_TYPES = {
    "resnet": ColumnType.IMAGE,
    "bert": ColumnType.TEXT,
    "encoder": ColumnType.TEXT,
}


def get_column_types(kind):
    return {"x": REQUIRED_COLUMN_TYPES.get(kind, ColumnType.NUMERIC)}


def test_hashed_settings_omit_defaults():
    spec = make_spec({"kind": "mlp", "hidden": [96, 96]}, {"epochs": 25.0, "batch_size": 64})
    assert spec.hashed_settings == {
        "model": {"kind": "mlp"},
        "training": {"batch_size": 64},
        "origin": None,
        "version": spec.model.version,
    }


@pytest.mark.parametrize("kind", [*BUILT_IN, "sklearn.linear_model.LogisticRegression"])
def test_saved_settings_have_the_same_hash(kind, tmp_path):
    model = {"kind": kind}
    if REQUIRED_COLUMN_TYPES.get(kind) is ColumnType.TEXT:
        model["checkpoint"] = save_checkpoint(tmp_path)
    spec = make_spec(model, column_types=get_column_types(kind))
    saved = spec.model.model_dump(mode="json", exclude_none=True)
    training = spec.training.model_dump() if spec.is_network else {}
    assert (
        make_spec(saved, training, get_column_types(kind)).hashed_settings == spec.hashed_settings
    )


@pytest.mark.parametrize(
    ("kind", "key"),
    [
        ("mlp", "batch_size"), ("mlp", "epochs"), ("mlp", "min_steps"), ("mlp", "hidden"),
        ("resnet", "width"), ("resnet", "depth"), ("resnet", "image_size"),
        ("bert", "max_tokens"), ("bert", "layers"),
        ("boosting", "n_estimators"), ("boosting", "num_leaves"),
    ],
)  # fmt: skip
def test_setting_above_its_limit_raises(kind, key, tmp_path):
    model = {"kind": kind} | ({"checkpoint": save_checkpoint(tmp_path)} if kind == "bert" else {})
    training = {}
    section = model if key in BUILT_IN[kind].model_fields else training
    section[key] = [10**9] if key == "hidden" else 10**9
    with pytest.raises(ParameterError, match=key):
        make_spec(model, training, get_column_types(kind))


def test_unknown_kind_raises():
    with pytest.raises(ParameterError, match=r"linear, mlp.*'forest'"):
        make_spec("forest")


def test_preparing_a_job_imports_no_training_library():
    program = """
import sys
from tests.training.helpers import make_mixed_table, prepare_job
from scaling.training.models import BUILT_IN
for kind in BUILT_IN.keys() - {"resnet", "bert", "encoder"}:
    prepare_job(make_mixed_table(), kind)
assert not {"jax", "flax", "lightgbm", "sklearn"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


# Stored runs are named by a hash of these keys. A key may be added, but never renamed.
HASHED_KEYS = {
    "tabular": {"hidden", "ngrams"},
    "linear": {"ngrams"},
    "mlp": {"hidden", "ngrams"},
    "boosting": {"n_estimators", "num_leaves", "learning_rate", "min_child_samples", "ngrams"},
    "probe": {"prior_variance"},
    "encoder": {"max_tokens", "prior_variance"},
    "resnet": {"width", "depth", "augment", "image_size"},
    "bert": {"layers", "max_tokens"},
    "custom": {"inputs", "ngrams"},
}


@pytest.mark.parametrize("kind", [*BUILT_IN, "custom"])
def test_every_model_setting_is_hashed_under_its_stored_key(kind):
    model_class = BUILT_IN.get(kind, Custom)
    settings = model_class.model_fields.keys() - {"kind", "checkpoint"}
    assert set(model_class.hashed_keys) == settings == HASHED_KEYS[kind]


def test_every_training_setting_is_hashed_under_its_stored_key():
    training = {
        "epochs": 3.0, "batch_size": 5, "learning_rate": 0.7,
        "weight_decay": 0.9, "min_steps": 11, "token_learning_rate": 1.3,
    }  # fmt: skip
    assert training.keys() == TrainingSettings.model_fields.keys()
    assert make_spec("mlp", training).hashed_settings["training"] == training


def test_arguments_of_a_custom_model_are_hashed():
    settings = {"kind": "sklearn.linear_model.LogisticRegression", "max_iter": 7}
    assert make_spec(settings).hashed_settings["model"] == settings
