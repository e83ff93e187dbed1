"""Fit laws to any source: a study, its directory, or a table of metrics."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from scaling import laws
from scaling.core.errors import ParameterError
from scaling.io.metric_logs import MetricLogSource, list_metric_columns
from scaling.public_study import Study
from scaling.roc import Metric
from scaling.study.storage.store import MANIFEST_FILE_NAME


def fit(
    table: MetricLogSource | Study,
    metric: str | None = None,
    arm: str | None = None,
    *,
    size: str | None = None,
    by: str | Sequence[str] | None = None,
    parameters: str | None = None,
    higher_is_better: bool | None = None,
) -> laws.Law:
    """Fit a law to a study, a table of runs, or the result of scikit-learn's `learning_curve`.

    Args:
        metric: The metric, or a table's column. A study's default is AUC.
        arm: A study's arm, or one of the models that `by` distinguishes.
        size: A table's column of training sizes, if its header is not recognised.
        by: A table's columns that distinguish models.
        parameters: A table's column of parameter counts, for a joint law.
        higher_is_better: The direction of a table's metric, if its name is not recognised.
    """
    table_options: dict[str, Any] = {
        "size": size,
        "by": by,
        "parameters": parameters,
        "higher_is_better": higher_is_better,
    }
    if study := open_if_study(table, table_options):
        return study.law(metric or "AUC", arm)
    return laws.fit(cast(MetricLogSource, table), metric, arm, **table_options)


def fit_all(
    table: MetricLogSource | Study,
    metrics: Sequence[str] = (),
    arm: str | None = None,
    **table_options: Any,
) -> dict[str, list[laws.Law]]:
    """Return, by model, a law for each of `metrics` or for every metric in `table`."""
    if study := open_if_study(table, table_options):
        arm = study.resolve_arm_or_best(arm)
        return {arm: [study.law(metric, arm) for metric in metrics or study.metrics]}
    source = cast(MetricLogSource, table)
    metric_names: Sequence[str | None] = (
        metrics or list_metric_columns(source, parse_metric=Metric.parse) or [None]
    )
    laws_by_model: dict[str, list[laws.Law]] = {}
    for metric in metric_names:
        for model, law in laws.fit_each(source, metric, arm, **table_options).items():
            laws_by_model.setdefault(model, []).append(law)
    return laws_by_model


def open_if_study(source: MetricLogSource | Study, table_options: dict[str, Any]) -> Study | None:
    """Return `source` as a study, or None if it is a table.

    A directory is a study unless it has Parquet files and no manifest.

    Raises:
        ParameterError: `source` is a study and one of `table_options` is set.
    """
    if isinstance(source, str | Path):
        directory = Path(source).expanduser()
        has_manifest = (directory / MANIFEST_FILE_NAME).exists()
        if not directory.is_dir() or (not has_manifest and any(directory.glob("**/*.parquet"))):
            return None
        source = Study(directory)
    if not isinstance(source, Study):
        return None
    for name, value in table_options.items():
        if value not in (None, [], ()):
            flag = name.replace("_", "-")
            raise ParameterError(f"--{flag} applies to a table of metrics, not to a study.")
    return source
