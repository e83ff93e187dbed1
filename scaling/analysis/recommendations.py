"""Actions that a user can take next, each with its gain in every target metric."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from scaling import laws
from scaling.analysis.comparisons import CellArm, measure_gain
from scaling.analysis.law_fitting import FittedStudy
from scaling.analysis.model_comparison import estimate_lead
from scaling.core.types import ClassCounts, Estimate
from scaling.study.config.arms import FlipRates, Treatment

type Action = Literal[
    "add_rows",
    "add_positives",
    "add_negatives",
    "undersample",
    "class_ratio",
    "model",
    "control",
    "relabel",
    "label_new_rows",
    "unknown",
]

_MAX_ADDED_CLASS_FACTOR = 3
"""Adding one class alone at most quadruples the rarer class, where forecasts are validated."""


@dataclass(frozen=True)
class Recommendation:
    """An action and its gains.

    Attributes:
        gains: By target metric, the primary metric first. Positive is better.
        row_count: The rows to label or relabel. None if the laws have different or relative sizes.
        scale_factor: For "add_rows", the new size over the current size.
        training_counts: For "class_ratio" and "undersample", the training set to use.
        undersampled_class: For "undersample", "positives" or "negatives".
        arm: The arm that measured the action, if any.
        reference_arm: The arm that `gains` are relative to. None for the current model and data.
    """

    action: Action
    gains: dict[str, Estimate]
    row_count: int | None = None
    scale_factor: int | None = None
    training_counts: ClassCounts | None = None
    undersampled_class: str | None = None
    arm: str | None = None
    reference_arm: str | None = None

    @property
    def is_free(self) -> bool:
        """Whether the action needs no new label."""
        return self.action in ("undersample", "model", "control")

    @property
    def is_free_gain(self) -> bool:
        """Whether it is free and likely to help. Undersampling is only recommended if it is."""
        return self.action == "undersample" or (self.is_free and bool(self.improved_metrics))

    @property
    def primary_gain(self) -> Estimate:
        return next(iter(self.gains.values()))

    @property
    def improved_metrics(self) -> list[str]:
        return [metric for metric, gain in self.gains.items() if gain.low > 0]

    @property
    def degraded_metrics(self) -> list[str]:
        return [metric for metric, gain in self.gains.items() if gain.high < 0]


def rank_recommendations(recommendations: Iterable[Recommendation]) -> list[Recommendation]:
    """Sort free gains first, then by descending gain in the primary metric."""
    return sorted(
        recommendations, key=lambda item: (not item.is_free_gain, -item.primary_gain.value)
    )


def recommend_data(laws_by_name: Mapping[str, laws.Law]) -> Iterator[Recommendation]:
    """Yield added rows and, if the runs varied the class ratio, changes to one class."""

    def forecast_gains(**counts: Any) -> dict[str, Estimate]:
        return {name: law.gain(**counts).change for name, law in laws_by_name.items()}

    primary_law = next(iter(laws_by_name.values()))
    owned = primary_law.owned
    has_common_size = len({law.owned for law in laws_by_name.values()}) == 1
    for factor in (laws.DEFAULT_SCALE_FACTOR, 2):
        gains = {
            name: law.gain((factor - 1) * law.owned.n).change for name, law in laws_by_name.items()
        }
        added_count = (
            round((factor - 1) * owned.n) if has_common_size and not owned.is_relative else None
        )
        yield Recommendation("add_rows", gains, added_count, factor)
    if not (has_common_size and primary_law.diagnosis.mix_varied and owned.n_pos and owned.n_neg):
        return

    max_added_count = _MAX_ADDED_CLASS_FACTOR * min(owned.n_pos, owned.n_neg)
    row_count = min(round(owned.n), int(float(f"{max_added_count:.2g}")))
    yield Recommendation("add_positives", forecast_gains(add_pos=row_count), row_count)
    yield Recommendation("add_negatives", forecast_gains(add_neg=row_count), row_count)
    if thinning := next(
        filter(None, (law.diagnosis.thinning for law in laws_by_name.values())), None
    ):
        counts = ClassCounts(thinning.kept.n_pos or 0, thinning.kept.n_neg or 0)
        undersampling = Recommendation(
            "undersample",
            forecast_gains(total=counts),
            training_counts=counts,
            undersampled_class=thinning.dropped,
        )
        if undersampling.improved_metrics or not undersampling.degraded_metrics:
            yield undersampling


def recommend_class_ratios(
    study: FittedStudy, cells: list[ClassCounts]
) -> Iterator[Recommendation]:
    """Yield each target metric's best of `cells`, measured against the data's own class ratio."""
    arm = study.default_arm
    reference = min(cells, key=lambda cell: abs(cell.positive_share - study.manifest.prevalence))
    gains = {
        cell: measure_target_gains(study, (reference, arm), (cell, arm), len(cells) - 1)
        for cell in cells
        if cell != reference
    }
    best_cells = [
        max(gains, key=lambda cell: gains[cell][metric].value) for metric in study.target_metrics
    ]
    for cell in dict.fromkeys(best_cells):
        yield Recommendation("class_ratio", gains[cell], training_counts=cell, reference_arm=arm)


def recommend_arms(study: FittedStudy) -> Iterator[Recommendation]:
    """Yield other models against the best, and arms with clean labels against their references."""
    for arm in study.model_arms:
        if arm != study.default_arm:
            gains = {
                metric: estimate_lead(study, metric, (arm, study.default_arm), study.owned)
                for metric in study.target_metrics
            }
            yield Recommendation("model", gains, arm=arm)
    reference_arms = {
        arm: reference
        for arm, reference in study.reference_arms.items()
        if arm not in study.model_arms and not has_label_noise(study, arm)
    }
    yield from measure_arms(study, reference_arms)


def measure_arms(study: FittedStudy, reference_arms: Mapping[str, str]) -> Iterator[Recommendation]:
    """Yield each arm of `reference_arms` with its gains over its reference arm."""
    cell = study.comparison_cell
    if cell is None:
        return
    for arm, reference in reference_arms.items():
        treatment = study.manifest.treatments.get(arm, Treatment())
        gains = measure_target_gains(study, (cell, reference), (cell, arm), len(reference_arms))
        relabelled_count = round(treatment.relabel.share * cell.total) if treatment.relabel else 0
        row_count = relabelled_count + treatment.count_added_rows(cell).total
        action = classify_arm(study, arm)
        yield Recommendation(action, gains, row_count, arm=arm, reference_arm=reference)


def measure_target_gains(
    study: FittedStudy, before: CellArm, after: CellArm, comparison_count: int = 1
) -> dict[str, Estimate]:
    """Return `measure_gain` for each target metric."""
    return {
        metric: measure_gain(study, metric, before, after, comparison_count)
        for metric in study.target_metrics
    }


def classify_arm(study: FittedStudy, arm: str) -> Action:
    """Return the action that `arm` simulates: "unknown" if collected, or if it only adds noise."""
    treatment = study.manifest.treatments.get(arm)
    if treatment == Treatment():
        return "model"
    if treatment is None or treatment == Treatment(flip=treatment.flip):
        return "unknown"
    if treatment.relabel:
        return "relabel"
    return "label_new_rows" if treatment.add_rows else "control"


def has_label_noise(study: FittedStudy, arm: str) -> bool:
    return study.manifest.treatments.get(arm, Treatment()).flip_rates != FlipRates()
