"""The manual's examples run unchanged, its experiments are valid, and its links resolve."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from pkgutil import resolve_name

import pytest

from scaling.core.config import parse_settings
from scaling.core.errors import ParameterError
from scaling.study.config.experiment import parse_experiment
from scaling.training.models import BUILT_IN
from scaling.training.models.base import TrainingSettings
from scaling.training.resolve import parse_model_settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def validate_experiment(text):
    """Validate an experiment with each arm's [model] and [training], without loading any data."""
    experiment = parse_experiment({"data": {"label": "y"}} | tomllib.loads(text))
    baseline_model = {"kind": "tabular"} | experiment.model
    for arm in experiment.all_arms.values():
        has_own_kind = arm.model.get("kind", baseline_model["kind"]) != baseline_model["kind"]
        model = parse_model_settings(
            arm.model if has_own_kind else baseline_model | arm.model, "model"
        )
        if model.kind not in BUILT_IN:
            resolve_name(model.kind)
        parse_settings(TrainingSettings, experiment.training | arm.training, "training")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if find_code_blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run_as_a_script(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(find_code_blocks(page, "python")), "utf-8")
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "example.py"]
    process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("path", sorted(ROOT.glob("experiments/*.toml")), ids=lambda p: p.name)
def test_experiment_file_is_valid(path, monkeypatch):
    monkeypatch.syspath_prepend(path.parent)
    validate_experiment(path.read_text("utf-8"))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if find_code_blocks(page, "toml")], ids=lambda page: page.name
)
def test_toml_examples_are_valid(page):
    for text in find_code_blocks(page, "toml"):
        validate_experiment(text)


@pytest.mark.parametrize(
    "text",
    [
        'model = { kind = "nonsense" }',
        'model = { kind = "mlp", nonsense = 1 }',
        'model = { kind = "sklearn.ensemble.nonsense" }',
        'arms.other.model = { kind = "nonsense" }',
        "training = { nonsense = 1 }",
    ],
)
def test_validation_rejects_unknown_models_and_settings(text):
    with pytest.raises((ParameterError, AttributeError), match="nonsense"):
        validate_experiment(text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
