"""Writes `report.html`, `laws.json` and `figures/`, unless a study's copies are up to date.

The rendering modules are imported lazily, so that the terminal summary does not wait for them.
"""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from scaling.analysis.findings import Findings
from scaling.analysis.forecast_summary import sort_best_first, summarize_forecasts
from scaling.analysis.law_fitting import FittedStudy
from scaling.core.errors import MissingDependencyError, OverwriteError
from scaling.core.filesystem import OutputDirectory, compute_digest
from scaling.laws import Law, Plan
from scaling.report.formatting import Answer
from scaling.report.text.answers import build_study_answers, serialize_answers
from scaling.study.storage.cache import CacheEntry
from scaling.study.storage.store import (
    MANIFEST_FILE_NAME,
    REPORT_FILE_NAMES,
    ROWS_FILE_NAME,
    TABLE_FILE_NAMES,
)
lazy from scaling.report import html_page, sections
lazy from scaling.report.charts import export
lazy from scaling.report.charts.fonts import require_fonts
lazy from scaling.report.sections import Block, Figure, ReportContents

logger = logging.getLogger(__name__)

REPORT_FILE_NAME = "report.html"
SUMMARY_FILE_NAME = "laws.json"


class StudyReport:
    """The report of `study`. `get_findings` is called only if the cached report is stale."""

    def __init__(self, study: FittedStudy, get_findings: Callable[[], Findings]) -> None:
        self._study = study
        self._get_findings = get_findings
        self._cache = CacheEntry(study.store.files, "report", list[Answer])

    @property
    def path(self) -> Path:
        return self._study.directory / REPORT_FILE_NAME

    def get_answers(self) -> list[Answer]:
        """Return the answers that open the report."""
        return self._load_cached_answers() or build_study_answers(self._get_findings())

    def get_summary(self) -> dict[str, Any]:
        """Return the `answers`, `laws` and `plans` of `laws.json`."""
        if not self._load_cached_answers():
            return self._compute_summary()
        summary = json.loads((self._study.directory / SUMMARY_FILE_NAME).read_bytes())
        return {key: value for key, value in summary.items() if key != "figures"}

    def write(self) -> None:
        """Write the report's files under the study's lock, unless they are up to date."""
        with self._study.store.lock():
            input_digest = self._compute_input_digest()
            if self._cache.load(input_digest):
                return
            contents = sections.build_study_contents(self._study, self._get_findings())
            output_digests = _write_files(self._study.store.files, contents, self._compute_summary)
            self._cache.save(input_digest, contents.answers, output_digests)

    def _load_cached_answers(self) -> list[Answer] | None:
        return self._cache.load(self._compute_input_digest())

    def _compute_summary(self) -> dict[str, Any]:
        findings = self._get_findings()
        return _build_summary(build_study_answers(findings), findings.laws, findings.plans)

    def _compute_input_digest(self) -> str:
        study = self._study
        names = MANIFEST_FILE_NAME, ROWS_FILE_NAME, *TABLE_FILE_NAMES
        paths = [study.directory / name for name in names]
        paths += sorted(study.store.root_files.path.glob("forecasts/*.json"))
        # Another command may have changed the files since `study` was loaded from them.
        loaded_state = (
            study.manifest.model_dump_json(),
            len(study.features),
            study.missing_score_count,
            study.failures,
        )
        contents = (path.read_bytes() for path in paths if path.is_file())
        return compute_digest(repr(loaded_state).encode(), *contents)


def write_table_report(laws: Sequence[Law], output_directory: str | Path, source: Path) -> Path:
    """Write the report of `laws`, which were fitted to the table `source`, and return its path.

    Raises:
        OverwriteError: `output_directory` is a study, or has a user's file of the same name.
    """
    files = OutputDirectory(output_directory, [source])
    files.require_writable(REPORT_FILE_NAMES)
    if (files.path / MANIFEST_FILE_NAME).exists():
        raise OverwriteError(
            f"{files.path} is a study and has its own report. Choose another directory."
        )
    has_several_models = len({law.arm for law in laws}) > 1
    laws_by_name = {
        f"{law.metric} ({law.arm})" if has_several_models else law.metric: law
        for law in sort_best_first(laws)
    }
    contents = sections.build_table_contents(summarize_forecasts(laws_by_name), source.name)
    _write_files(files, contents, lambda: _build_summary(contents.answers, laws_by_name, []))
    return files.path / REPORT_FILE_NAME


def _write_files(
    files: OutputDirectory, contents: ReportContents, compute_summary: Callable[[], dict[str, Any]]
) -> dict[str, str]:
    """Write the figures, the summary and the page. Return each intended file's digest, by name.

    A worker renders each figure while this process builds the next one and calls `compute_summary`.
    """
    digests = {}

    def write_file(name: str, content: bytes) -> None:
        files.write_if_unmodified(name, content)
        digests[name] = compute_digest(content)

    blocks_by_section: dict[str, list[Block]] = {}
    pending_svgs = {}
    for section, blocks in contents.sections.items():
        for block in blocks:
            blocks_by_section.setdefault(section, []).append(block)
            if isinstance(block, Figure):
                pending_svgs[block.name] = export.start_rendering(block.chart)
    summary = compute_summary() | {"figures": list(pending_svgs)}
    measures = contents.build_explorer_data()
    figure_files: dict[str, dict[str, bytes]] = {}
    for name, wait_for_svg in pending_svgs.items():
        svg = wait_for_svg()
        try:
            require_fonts(svg)
        except MissingDependencyError as error:
            logger.warning("figures/%s.png and .pdf lack some text. %s", name, error)
        figure_files[name] = {suffix: export.convert_svg(svg, suffix) for suffix in export.FORMATS}
        for suffix, content in figure_files[name].items():
            write_file(f"figures/{name}.{suffix}", content)
    page = html_page.render_page(contents, blocks_by_section, measures, figure_files)
    files.delete_stale_files("figures/", digests)
    write_file(SUMMARY_FILE_NAME, json.dumps(summary, indent=1, allow_nan=False).encode())
    write_file(REPORT_FILE_NAME, page.encode())
    return dict(sorted(digests.items()))


def _build_summary(
    answers: Sequence[Answer], laws: Mapping[str, Law], plans: Sequence[Plan]
) -> dict[str, Any]:
    return {
        "answers": serialize_answers(answers),
        "laws": {name: law.to_dict() for name, law in laws.items()},
        "plans": [plan.to_dict() for plan in plans],
    }
