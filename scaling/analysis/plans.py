"""Plans for a study, which compare added data with the gains of its other arms."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from scaling import laws
from scaling.analysis.comparisons import measure_gain
from scaling.analysis.law_fitting import FittedStudy


def plan_for_study(
    study: FittedStudy, metric: str, arm: str | None = None, **request: Any
) -> laws.Plan:
    """Return `Law.plan(**request)` for `arm`, by default the best model at ten times the rows."""
    if arm:
        arm = study.resolve_arm(arm)
    else:
        arm = study.find_best_arm(study.owned.scale(laws.DEFAULT_SCALE_FACTOR))
    plan = study.law(metric, arm).plan(**request)
    return replace(
        plan,
        diagnosis=diagnose_arm(study, metric, arm),
        arm=arm if len(study.arms) > 1 else None,
        controls=tuple(_find_controls(study, metric, arm)),
    )


def diagnose_arm(study: FittedStudy, metric: str, arm: str) -> laws.Diagnosis:
    """Return the diagnosis of the law of `arm`, with the joint law's bottleneck if there is one."""
    diagnosis = study.law(metric, arm).diagnosis
    if arm not in study.parameter_counts:
        return diagnosis
    bottleneck = study.joint_law(metric).find_bottleneck(study.parameter_counts[arm])
    return replace(diagnosis, bottleneck=bottleneck)


def _find_controls(study: FittedStudy, metric: str, arm: str) -> Iterator[laws.Control]:
    """Yield the arms that need no new labels and gain more than doubling the rows would.

    A collected arm that was not exported has no known treatment, and is skipped.
    """
    cell = study.comparison_cell
    treatments = study.manifest.treatments
    candidates = [
        name for name in study.arms if name in treatments and treatments[name].uses_baseline_data
    ]
    if cell is None or arm not in candidates:
        return
    candidates.remove(arm)
    current, doubled = study.law(metric, arm).estimate(
        n_pos=[cell.n_pos, 2 * cell.n_pos], n_neg=[cell.n_neg, 2 * cell.n_neg]
    )
    doubling_gain = float(abs(doubled - current))
    for candidate in candidates:
        gain = measure_gain(study, metric, (cell, arm), (cell, candidate), len(candidates))
        if gain.low > 0 and gain.value > doubling_gain:
            yield laws.Control(candidate, gain.value, doubling_gain)
