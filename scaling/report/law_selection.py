"""Selects and labels the laws of one or more studies, for charts and tables that compare them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from scaling.analysis.law_fitting import FittedStudy
from scaling.core.errors import ParameterError
from scaling.core.text import format_names, normalize_name
from scaling.laws import Law, TooFewSizesError
from scaling.roc import Metric, UnknownMetricError

type StudySource = FittedStudy | str | Path
type StudySources = StudySource | Sequence[StudySource] | Mapping[str, StudySource]
"""A study or its directory, a list of them, or a dictionary of them by display name."""
type LawSource = StudySource | Law
type LawSources = LawSource | Sequence[LawSource] | Mapping[str, LawSource]
"""As `StudySources`, with fitted laws allowed too."""
type Metrics = str | Sequence[str] | None
"""One metric name or several. None selects the target metrics."""


@dataclass(frozen=True)
class LabelledLaw:
    """A law with its display names. No two laws of one metric have the same `label`."""

    law: Law
    study_name: str
    arm_name: str
    label: str


def open_studies(sources: StudySources) -> dict[str, FittedStudy]:
    """Return the studies of `sources` by distinct display names."""
    named_sources = _open_sources(sources)
    studies = {name: study for name, study in named_sources if isinstance(study, FittedStudy)}
    if len(studies) < len(named_sources):
        raise ParameterError("This chart needs studies, got a law, which has no ROC curves.")
    return studies


def resolve_metrics(studies: Iterable[FittedStudy], metrics: Metrics) -> list[str]:
    """Return the canonical names of `metrics`, by default the target metrics of all `studies`."""
    names = _to_list(metrics) or [name for study in studies for name in study.target_metrics]
    return list(dict.fromkeys(Metric.parse(name).name for name in names))


def select_laws(
    sources: LawSources, metrics: Metrics = None, arms: str | Sequence[str] | None = None
) -> list[LabelledLaw]:
    """Return the laws of `sources`, ordered by source, arm and metric.

    Args:
        sources: Studies, whose laws are fitted, and laws, which are filtered.
        metrics: By default, every study is fitted to the target metrics of all the studies.
        arms: Each study contributes those that it has. By default, each of its models.

    Raises:
        ParameterError: No source has one of `arms`, or a source has none, or no law matches.
    """
    named_sources = _open_sources(sources)
    studies = [source for _, source in named_sources if isinstance(source, FittedStudy)]
    requested_metrics = {_normalize_metric(name) for name in _to_list(metrics)}
    requested_arms = {normalize_name(arm) for arm in _to_list(arms)}
    arms_by_study = _select_arms(studies, _to_list(arms))
    has_several_sources = len(named_sources) > 1
    selected = []
    for name, source in named_sources:
        if isinstance(source, Law):
            arm = source.arm or ""
            has_metric = _normalize_metric(source.metric) in requested_metrics
            has_arm = normalize_name(arm) in requested_arms
            if (has_metric or not metrics) and (has_arm or not arms):
                selected.append(LabelledLaw(source, name, arm, name or arm))
            continue
        for arm in arms_by_study[source]:
            arm_name = source.get_arm_label(arm)
            label = arm_name
            if has_several_sources:
                label = f"{name}: {arm_name}" if len(arms_by_study[source]) > 1 else name
            try:
                laws = [source.law(metric, arm) for metric in resolve_metrics(studies, metrics)]
            except TooFewSizesError as error:
                raise TooFewSizesError(f"{source.directory}, arm {arm!r}: {error}") from error
            selected += [LabelledLaw(law, name, arm_name, label) for law in laws]
    if not selected:
        raise ParameterError(f"No law has metrics={metrics!r} and arms={arms!r}.")
    labels = _number_duplicates([item.label for item in selected], [i.law.metric for i in selected])
    return [
        LabelledLaw(item.law, item.study_name, item.arm_name, label)
        for item, label in zip(selected, labels, strict=True)
    ]


def group_by_metric(laws: Iterable[LabelledLaw]) -> dict[str, dict[str, Law]]:
    """Return `laws` by metric, then by label."""
    groups: dict[str, dict[str, Law]] = {}
    for item in laws:
        groups.setdefault(item.law.metric, {})[item.label] = item.law
    return groups


def _open_sources(sources: LawSources) -> list[tuple[str, FittedStudy | Law]]:
    """Return (name, source) pairs. Without a dictionary, a law's name is empty.

    A study's name is its title or, if two studies have the same title, its directory's name.
    """
    if isinstance(sources, Mapping):
        named_sources = [(str(name), _open_source(source)) for name, source in sources.items()]
    else:
        is_list = isinstance(sources, Sequence) and not isinstance(sources, str)
        opened = [_open_source(source) for source in (sources if is_list else [sources])]  # type: ignore[union-attr]
        studies = [source for source in opened if isinstance(source, FittedStudy)]
        names = [study.manifest.title for study in studies]
        if len(set(names)) < len(names):
            names = [study.directory.resolve().name for study in studies]
        study_names = iter(_number_duplicates(names, [""] * len(names)))
        named_sources = [("" if isinstance(s, Law) else next(study_names), s) for s in opened]
    if not named_sources:
        raise ParameterError("At least one study or law is required, got none.")
    return named_sources


def _open_source(source: object) -> FittedStudy | Law:
    if isinstance(source, str | Path):
        return FittedStudy(source)
    if isinstance(source, FittedStudy | Law):
        return source
    raise ParameterError(f"Expected a study, its directory or a law, got {type(source).__name__}.")


def _select_arms(studies: Sequence[FittedStudy], arms: list[str]) -> dict[FittedStudy, list[str]]:
    if not arms:
        return {study: study.model_arms or [study.default_arm] for study in studies}
    selected: dict[FittedStudy, list[str]] = {study: [] for study in studies}
    for name in arms if studies else ():
        errors = []
        for study in studies:
            try:
                selected[study].append(study.resolve_arm(name))
            except ParameterError as error:
                errors.append(error)
        if len(errors) == len(studies):
            raise errors[0]
    for study, study_arms in selected.items():
        if not study_arms:
            raise ParameterError(
                f"{study.directory} has none of the arms {format_names(arms)}. "
                f"Its arms are {format_names(study.arms)}."
            )
    return {study: list(dict.fromkeys(study_arms)) for study, study_arms in selected.items()}


def _number_duplicates(names: Sequence[str], groups: Sequence[str]) -> list[str]:
    """Append "(1)", "(2)" and so on to the `names` that repeat within one of `groups`."""
    keys = list(zip(names, groups, strict=True))
    repeated_names = {name for (name, _), count in Counter(keys).items() if count > 1}
    occurrences = Counter[tuple[str, str]]()
    numbered_names = []
    for name, group in keys:
        occurrences[name, group] += 1
        suffix = f" ({occurrences[name, group]})" if name in repeated_names else ""
        numbered_names.append(f"{name}{suffix}".lstrip())
    return numbered_names


def _normalize_metric(name: str) -> str:
    """Return a comparison key for a ROC metric's name, or for any other column of a table."""
    try:
        return Metric.parse(name).name
    except UnknownMetricError:
        return normalize_name(name)


def _to_list(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())
