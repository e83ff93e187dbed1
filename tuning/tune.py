"""Learns the prior, and writes it to scaling/laws/inference/prior.json.

    python -m tuning.tune REFERENCE_DIRECTORY

It also learns a prior without each fold of sources (left_out.json), which the benchmarks use, and
measures each term on the held-out sources (ablations.md).
"""

import argparse
import json
import zlib
from dataclasses import asdict, replace
from pathlib import Path

from scaling.laws.inference.prior import CURVE_FIELDS, GAP_FIELDS, TABLE_FIELDS, Prior
from tuning import problems
from tuning.learning import Stage
from tuning.sources import FOLD_COUNT, FOLD_PRIORS_PATH

PRIOR_PATH = problems.ROOT / "scaling" / "laws" / "inference" / "prior.json"
ABLATIONS_PATH = problems.ROOT / "tuning" / "ablations.md"
ITERATION_COUNT = 2
NEGLIGIBLE = 1e-5
# Each term, and the values that remove it.
ABLATIONS = {
    "Drift that grows towards small sizes": {"drift_growth": 0},
    "A random walk of the level": {"level_drift_scale": NEGLIGIBLE},
    "Faster slope decay on long curves": {"decay_per_span": 0},
    "An offset for each class ratio": {"balance_offset_scale": NEGLIGIBLE},
    "Extrapolation error": {"log_gain_std": 0, "random_walk_scale": 0},
    "A wider slope prior at a wide gap": {"gap_slope_std_growth": 0},
    "A larger gain for networks": {"network_log_gain": 0},
    "A larger gain at a wide gap": {"log_gain_per_gap": 0},
    "A smaller gain as training error rises": {"log_gain_per_training_slope": 0},
    "A larger gain on small sets": {"log_gain_per_log_size": 0},
    "A law for each operating point": {"loading_std": NEGLIGIBLE, "own_law_std": NEGLIGIBLE},
    "A tilt with the class ratio": {"tilt_std": NEGLIGIBLE},
}


def sample_problems(measured: list[problems.CurveProblem]) -> list[problems.CurveProblem]:
    """Keep the studies and a fixed third of the pilots, since whole curves are slow to fit."""
    return [
        problem
        for problem in measured
        if problem.suite == "studies"
        or zlib.crc32(f"{problem.suite}{problem.source}".encode()) % 3 == 0
    ]


def build_stages(reference: Path) -> dict[str, Stage]:
    measured = list(problems.list_measured_curve_problems())
    simulated = list(problems.list_simulated_curve_problems())
    return {
        "Tables": Stage(list(problems.list_table_problems(reference)), TABLE_FIELDS),
        "AUC with training errors": Stage([p.to_area_problem() for p in measured], GAP_FIELDS),
        "Whole curves": Stage(sample_problems(measured) + simulated, CURVE_FIELDS),
    }


def learn_prior(stages: dict[str, Stage], held_out_fold: int | None) -> Prior:
    prior = Prior()
    for stage in stages.values():
        prior = stage.fit(prior, held_out_fold, ITERATION_COUNT)
    return prior


def write_priors(prior: Prior, fold_priors: list[Prior]) -> None:
    def round_values(prior):
        return {name: float(f"{value:.3g}") for name, value in asdict(prior).items()}

    PRIOR_PATH.write_text(json.dumps(round_values(prior), indent=1) + "\n")
    FOLD_PRIORS_PATH.write_text(json.dumps(list(map(round_values, fold_priors)), indent=1) + "\n")


def write_ablations(stages: dict[str, Stage], fold_priors: list[Prior]) -> None:
    lines = ["| Without | Error | Change | Interval loss | Change | Bias |", "|---" * 6 + "|"]
    for title, stage in stages.items():
        *baselines, bias = stage.score(fold_priors)
        lines.append(f"| **{title}** | {baselines[0]:.3f} | | {baselines[1]:.3f} | | {bias:+.3f} |")
        for term, values in ABLATIONS.items():
            if set(values) <= set(stage.names):
                *losses, bias = stage.score([replace(prior, **values) for prior in fold_priors])
                cells = [
                    f"{loss:.3f} | {loss / baseline - 1:+.1%}"
                    for loss, baseline in zip(losses, baselines, strict=True)
                ]
                lines.append(f"| {term} | {' | '.join(cells)} | {bias:+.3f} |")
    ABLATIONS_PATH.write_text("\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("reference", type=Path, help="the directory that holds curves/ and grids/")
    stages = build_stages(parser.parse_args().reference)
    fold_priors = [learn_prior(stages, fold) for fold in range(FOLD_COUNT)]
    write_priors(learn_prior(stages, held_out_fold=None), fold_priors)
    write_ablations(stages, fold_priors)


if __name__ == "__main__":
    main()
