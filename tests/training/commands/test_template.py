import sys
from pathlib import Path

import pytest

from scaling.core.errors import ModelError, ParameterError
from scaling.training.commands.template import CommandTemplate, parse_commands
from tests.training.helpers import make_spec

FILES = "{train} {validation} {output}"


def compute_origin(command):
    template = CommandTemplate.parse(f"{command} {FILES}")
    return make_spec({"kind": "command"}, model_object=template).hashed_settings["origin"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("package").mkdir()
    sources = {
        "train.py": "import json, layers",
        "layers.py": "from package import blocks",
        "package/__main__.py": "from . import blocks",
        "package/blocks.py": "WIDTH = 1",
        "package/unused.py": "",
        "settings.yaml": "rate: 1",
        "launch": "#!/bin/sh",
    }
    for name, source in sources.items():
        Path(name).write_text(source)
    Path("launch").chmod(0o700)


def test_placeholders_are_replaced_within_single_arguments():
    template = CommandTemplate.parse(
        """fit --in={train} '{validation}' {output} '{"seed": {seed}}' $HOME"""
    )
    values = {"train": "a b", "validation": "{seed}", "output": "c; d", "seed": 3}
    expected = ["fit", "--in=a b", "{seed}", "c; d", '{"seed": 3}', "$HOME"]
    assert template.fill_placeholders(values) == expected


@pytest.mark.parametrize(
    ("argument", "programs"),
    [
        (f"a {FILES}", ["a"]),
        (["a", *FILES.split()], ["a"]),
        ([f"a {FILES}", f"b {FILES}"], ["a", "b"]),
        ([[Path("a"), FILES], f"b {FILES}"], ["a", "b"]),
    ],
)
def test_parse_commands(argument, programs):
    assert [command.arguments[0] for command in parse_commands(argument)] == programs


@pytest.mark.parametrize(
    "command", ["", [], 3, "fit {train} {validation}", f"fit '{FILES}", f"fit {FILES} | tee log"]
)
def test_malformed_command_raises(command):
    with pytest.raises(ParameterError):
        parse_commands(command)


def test_missing_program_raises():
    with pytest.raises(ModelError, match="no-such-program"):
        compute_origin("no-such-program")


@pytest.mark.parametrize(
    ("command", "edited_file", "appended_line", "changes"),
    [
        ("PYTHON train.py", "train.py", "x = 1", True),
        ("PYTHON train.py", "train.py", "# A comment.", False),
        ("PYTHON train.py", "package/blocks.py", "x = 1", True),
        ("PYTHON train.py", "package/unused.py", "x = 1", False),
        ("PYTHON train.py", "settings.yaml", "x: 1", False),
        ("PYTHON train.py --config=settings.yaml", "settings.yaml", "x: 1", True),
        ("PYTHON -m package", "package/blocks.py", "x = 1", True),
        ("sh -c 'python train.py'", "layers.py", "x = 1", True),
        ("./launch", "launch", "exit 1", True),
    ],
)
def test_hash_covers_named_and_imported_files(
    project, command, edited_file, appended_line, changes
):
    command = command.replace("PYTHON", sys.executable)
    before = compute_origin(command)
    with Path(edited_file).open("a") as file:
        file.write(f"\n{appended_line}\n")
    assert (compute_origin(command) != before) == changes


def test_hash_covers_arguments(project):
    assert compute_origin("./launch --rate 1") != compute_origin("./launch --rate 2")
