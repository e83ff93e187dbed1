"""Read the manifest of an earlier format, and take over its files on the first write."""

import hashlib
import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from scaling.core.filesystem import OutputDirectory
from scaling.study.config.arms import BASELINE, Arm
from scaling.study.config.experiment import EXPERIMENT_FILE_NAME, read_sections
from scaling.study.config.overrides import shorten_model_kind

logger = logging.getLogger(__name__)

_BACKUP_DIRECTORY_NAME = "format-1"


def upgrade_manifest(content: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Return the parsed `study.json` of `directory` with the keys of the current format.

    `format` keeps its value until the manifest is saved.
    """
    if content["format"] > 1:
        return content
    changes = {
        "notes": content.get("setup", []),
        "setup": None,
        "owned": content.get("pool"),
        "began_in_format_1": True,
    }
    # Format 1 described the arms only in the experiment file, which may be missing or edited.
    with suppress(ValueError, AttributeError):
        sections = read_sections(directory / EXPERIMENT_FILE_NAME)
        arms = {BASELINE: Arm()}
        arms |= {name: Arm(**values) for name, values in sections.get("arms", {}).items()}
        changes["treatments"] = {name: arm.treatment for name, arm in arms.items()}
        if not content.get("imported"):
            baseline_kind = sections.get("model", {}).get("kind", "")
            changes["models"] = {
                name: shorten_model_kind(arm.model.get("kind", baseline_kind))
                for name, arm in arms.items()
            }
    return content | changes


def delete_format_2_caches(files: OutputDirectory) -> None:
    for name in (".request", ".report"):
        files.delete_stale_files(name, [])


def register_format_1_files(files: OutputDirectory) -> None:
    """Back up the derived files of a format-1 study, and register them in its journal.

    Format 1 had no journal, so it is unknown whether the user edited them.
    """
    names = ["features.csv", "runs.csv", "curves.parquet", "laws.json", "report.html"]
    with suppress(OSError, ValueError, KeyError):
        for figure in json.loads((files.path / "laws.json").read_bytes())["figures"]:
            names += [f"figures/{figure}.{suffix}" for suffix in ("svg", "png", "pdf")]
    unregistered = [name for name in names if files.find_overwrite_conflict(name)]
    for name in unregistered:
        files.write(f"{_BACKUP_DIRECTORY_NAME}/{name}", (files.path / name).read_bytes())
        files.register_file(name)
    if unregistered:
        backup_directory = files.path / _BACKUP_DIRECTORY_NAME
        logger.info("The earlier release's files are backed up in %s.", backup_directory)
    # The first line of an unedited experiment file ends with a digest of the other lines.
    with suppress(FileNotFoundError):
        header, _, body = (files.path / EXPERIMENT_FILE_NAME).read_bytes().partition(b"\n")
        if header.endswith(f"({hashlib.sha256(body).hexdigest()[:12]})".encode()):
            files.register_file(EXPERIMENT_FILE_NAME)
