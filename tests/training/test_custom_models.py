import pickle
import subprocess
import sys

import pytest
from flax.nnx import initializers
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from scaling.core.errors import ModelError
from scaling.training.custom_models import get_import_path, pickle_for_worker
from scaling.training.model_hash import compute_model_hash
from scaling.training.models.custom import Custom
from tests.training.helpers import make_mixed_table, make_spec, prepare_job, run_job

MODULE = """
import numpy as np
from scipy.stats import norm
SCALE = 2

def squash(values):
    return np.tanh(norm.cdf(values)) * SCALE

class Base:
    bias: float

    def fit(self, inputs, labels):
        self.bias = 0

class Model(Base):
    def __init__(self, power=1):
        self.power = power

    def decision_function(self, inputs):
        return [squash(row[0]) ** self.power for row in inputs]

UNUSED = 1
"""


def compute_origin(directory, source):
    (directory / "mine.py").write_text(source)
    return make_spec("mine:Model", directory=directory).hashed_settings["origin"]


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("SCALE = 2", "SCALE = 3", True),
        ("np.tanh", "np.sinh", True),
        ("bias = 0", "bias = 1", True),
        ("row[0]", "row[1]", True),
        ("power=1", "power=2", True),
        ("UNUSED = 1", "UNUSED = 2", True),
        ("import numpy", "# A comment.\nimport numpy", False),
    ],
)
def test_origin_depends_on_used_code(tmp_path, old, new, changes):
    before = compute_origin(tmp_path, MODULE)
    assert (compute_origin(tmp_path, MODULE.replace(old, new)) != before) == changes


def test_origin_is_equal_across_processes(tmp_path):
    expected = compute_origin(tmp_path, MODULE)
    program = (
        "from pathlib import Path; from tests.training.helpers import make_spec; "
        f"print(make_spec('mine:Model', directory=Path({str(tmp_path)!r})).artifacts.origin)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == expected


def test_origin_depends_on_nested_parameters():
    digests = [
        compute_model_hash(make_pipeline(StandardScaler(), LogisticRegression(C=c)))
        for c in (1, 1, 2)
    ]
    assert digests[0] == digests[1] != digests[2]


def test_get_import_path_returns_public_path():
    assert get_import_path(LogisticRegression()) == "sklearn.linear_model.LogisticRegression"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "no_such.Model"}, "no_such"),
        ({"kind": "sklearn.linear_model.LogisticRegression", "c": 1}, "'c'"),
        ({"kind": "sklearn.linear_model.Ridge"}, "Ridge"),
    ],
)
def test_invalid_model_raises(settings, message):
    with pytest.raises(ModelError, match=message):
        make_spec(settings)


def test_origin_depends_on_closures_and_fitted_state():
    def make_frozen_scaler(scale):
        return FrozenEstimator(StandardScaler().fit([[0], [scale]]))

    assert compute_model_hash(initializers.normal(0.1)) != compute_model_hash(
        initializers.normal(5.0)
    )
    assert (
        compute_model_hash(make_frozen_scaler(1))
        == compute_model_hash(make_frozen_scaler(1))
        != compute_model_hash(make_frozen_scaler(2))
    )
    assert compute_model_hash(
        [make_frozen_scaler, Custom.__init__, make_frozen_scaler]
    ) != compute_model_hash([make_frozen_scaler, *[Custom.__init__] * 2])


IMPORTING_MODULE = """
class Model:
    def fit(self, inputs, labels):
        {statement}
        self.sign = helper.sign()

    def decision_function(self, inputs):
        return self.sign * inputs[:, 0]
"""


@pytest.mark.parametrize(
    "statement",
    [
        "import helper",
        "from tools import helper",
        "import importlib; helper = importlib.import_module('helper')",
    ],
)
def test_module_imported_in_fit_is_hashed(tmp_path, statement):
    (tmp_path / "tools").mkdir()
    (tmp_path / "mine.py").write_text(IMPORTING_MODULE.format(statement=statement))
    for name in ("helper.py", "tools/helper.py"):
        (tmp_path / name).write_text("def sign():\n    from deeper import SIGN\n    return SIGN")
    identities, scores = [], []
    for source in ("SIGN = 1", "SIGN = 1  # A comment.", "SIGN = -1"):
        (tmp_path / "deeper.py").write_text(source)
        spec, *job_arguments = prepare_job(make_mixed_table(), "mine:Model", directory=tmp_path)
        identities.append(spec.hashed_settings)
        scores.append(run_job(spec, *job_arguments).scores[0])
    assert identities[0] == identities[1] != identities[2]
    assert (scores[0] == -scores[2]).all()


@pytest.mark.parametrize("statement", ["lazy import helper", "lazy from tools import helper"])
def test_lazily_imported_module_is_hashed_and_pickled(tmp_path, statement):
    (tmp_path / "tools").mkdir()
    (tmp_path / "mine.py").write_text(statement + IMPORTING_MODULE.format(statement="pass"))
    for name in ("helper.py", "tools/helper.py"):
        (tmp_path / name).write_text("lazy from deeper import SIGN\ndef sign():\n    return SIGN")
    identities, scores = [], []
    for source in ("SIGN = 1", "SIGN = -1"):
        (tmp_path / "deeper.py").write_text(source)
        spec, *job_arguments = prepare_job(make_mixed_table(), "mine:Model", directory=tmp_path)
        identities.append(spec.hashed_settings)
        scores.append(run_job(pickle.loads(pickle_for_worker(spec)), *job_arguments).scores[0])
    assert identities[0] != identities[1]
    assert (scores[0] == -scores[1]).all()


def test_undefined_annotation_can_be_pickled(tmp_path):
    source = MODULE.replace("bias: float", "bias: Unknown").replace("values)", "values: Absent)", 1)
    (tmp_path / "mine.py").write_text(source)
    spec, *job_arguments = prepare_job(make_mixed_table(), "mine:Model", directory=tmp_path)
    assert run_job(pickle.loads(pickle_for_worker(spec)), *job_arguments).scores[0].any()


RECORDING_MODULE = """
from pathlib import Path
Path(__file__).with_name("imported").touch()

def record(**arguments):
    Path(__file__).with_name("called").touch()

class Recorder:
    def __init__(self, rngs=None):
        record()

class Model:
    def __init__(self, inner=None):
        self.inner = inner

    fit = decision_function = record
"""


@pytest.mark.parametrize("name", ["record", "Recorder", "Model.fit", "Path", "Model.__class__"])
def test_import_path_calls_only_model_classes(tmp_path, name):
    (tmp_path / "mine.py").write_text(RECORDING_MODULE)
    with pytest.raises(ModelError):
        make_spec(f"mine:{name}", directory=tmp_path)
    assert not (tmp_path / "called").exists()


def test_import_path_cannot_run_a_subprocess(tmp_path):
    command = [sys.executable, "-c", f"open({str(tmp_path / 'called')!r}, 'w')"]
    with pytest.raises(ModelError):
        make_spec({"kind": "subprocess:run", "args": command})
    assert not (tmp_path / "called").exists()


def test_main_module_is_not_imported(tmp_path):
    (tmp_path / "tool").mkdir()
    (tmp_path / "tool/__main__.py").write_text(RECORDING_MODULE)
    with pytest.raises(ModelError):
        make_spec("tool.__main__:Model", directory=tmp_path)
    assert not (tmp_path / "tool/imported").exists()


def test_arguments_are_not_imported(tmp_path):
    (tmp_path / "mine.py").write_text(RECORDING_MODULE)
    inner = {"kind": "mine:record"}
    assert (
        make_spec({"kind": "mine:Model", "inner": inner}, directory=tmp_path).custom_model.inner
        == inner
    )
    assert not (tmp_path / "called").exists()
