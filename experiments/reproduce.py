"""Train the experiments, then write the findings and the paper's inputs to results/.

    python experiments/reproduce.py DATA_DIRECTORY [EXPERIMENT ...] [--refit]

Finished runs are kept, so the command resumes. With named experiments, it trains those and stops.
The BERT and ResNet studies need a GPU, so they are refitted from their stored curves unless named.
`--refit` does the same for the other studies, and keeps the survey. A study that is trained
replaces the committed one.
"""

import argparse
import json
import shutil
import tomllib
from importlib.metadata import version
from pathlib import Path

from claims.textbook import SCORED_STUDY
from findings import RELEASES_FILE_NAME, write_findings
from paper_inputs import write_paper_inputs
from survey import run_survey
from synthetic import make_gaussian_classes

import scaling

EXPERIMENTS_DIRECTORY = Path(__file__).parent
RESULTS_DIRECTORY = EXPERIMENTS_DIRECTORY.parent / "results"
BUILD_DIRECTORY = EXPERIMENTS_DIRECTORY.parent / "build"
SYNTHETIC_SHAPES = {"gaussian-2.parquet": (560_000, 2), "gaussian-40.parquet": (260_000, 40)}
GPU_MODELS = {"bert", "resnet"}
HELD_OUT_SIZE_COUNT = 3
"""A forecast is recorded without this many doubling sizes, so it extrapolates 8×."""


def read_experiment(name):
    return tomllib.loads((EXPERIMENTS_DIRECTORY / f"{name}.toml").read_text("utf-8"))


def should_train(name, arguments):
    """Return whether to train the study `name`, as opposed to refitting its stored curves."""
    if name in arguments.names or name == SCORED_STUDY:  # Scores are not committed.
        return True
    if arguments.refit:
        return False
    return name == "towns" or read_experiment(name)["model"]["kind"] not in GPU_MODELS


def train_experiment(name, data_directory, worker_count):
    """Return the trained study, or None if its forecasts must be committed before it continues."""
    directory = RESULTS_DIRECTORY / name
    if directory.exists() and not (directory / "runs").exists():
        shutil.rmtree(directory)  # A committed study has no scores, so it cannot be resumed.
    options = {"workers": worker_count}
    if name == "towns":
        return scaling.run(name, directory, **options)
    file = EXPERIMENTS_DIRECTORY / f"{name}.toml"
    experiment = read_experiment(name)
    data_path = EXPERIMENTS_DIRECTORY / experiment["data"]["path"]
    if data_path.name in SYNTHETIC_SHAPES:
        data_path.parent.mkdir(exist_ok=True)
        make_gaussian_classes(*SYNTHETIC_SHAPES[data_path.name]).to_parquet(data_path)
    elif data_path.suffix:
        options["data"] = data_directory
    if name.startswith("forecast-") and not (directory / "forecasts").exists():
        record_forecasts(file, experiment["grid"], directory, options)
        print(f"The forecasts of {name} are recorded. Commit them, then repeat this command.")
        return None
    return scaling.run(file, directory, **options)


def record_forecasts(file, grid, directory, options):
    """Train all but the largest sizes of `grid`, and record forecasts for the largest."""
    sizes = grid["sizes"]
    study = scaling.run(file, directory, grid={"sizes": sizes[:-HELD_OUT_SIZE_COUNT]}, **options)
    for share in grid["positive_shares"]:
        n_pos = round(share * sizes[-1])
        study.record_forecast(n_pos, sizes[-1] - n_pos)


def record_release(name):
    """Record that the installed release trained `name`, which a later refit does not change."""
    path = RESULTS_DIRECTORY / RELEASES_FILE_NAME
    releases = json.loads(path.read_text("utf-8")) | {name: version("roc-scaling")}
    path.write_text(json.dumps(releases, indent=1) + "\n", "utf-8")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the directory of data files, beside tasks/")
    parser.add_argument("names", nargs="*", help="experiments without .toml, or `survey`")
    parser.add_argument("--workers", type=int, help="the number of training processes")
    parser.add_argument("--refit", action="store_true", help="keep the stored curves")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    experiment_names = sorted(file.stem for file in EXPERIMENTS_DIRECTORY.glob("*.toml"))
    studies = {}
    for name in arguments.names or ["towns", *experiment_names, "survey"]:
        if name != "survey":
            if should_train(name, arguments):
                studies[name] = train_experiment(name, arguments.data, arguments.workers)
                record_release(name)
            else:
                studies[name] = scaling.rebuild(RESULTS_DIRECTORY / name)
        elif not arguments.refit:
            run_survey(
                arguments.data, BUILD_DIRECTORY / name, RESULTS_DIRECTORY / name, arguments.workers
            )
            record_release(name)
    if not arguments.names and all(studies.values()):
        write_findings(studies, RESULTS_DIRECTORY)
        write_paper_inputs(RESULTS_DIRECTORY)


if __name__ == "__main__":
    main()
