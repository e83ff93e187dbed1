"""A study's jobs and examples, so that a peer trains exactly the same runs."""

from timing import ROOT

from scaling.study.config.run_spec import TrainingSetBuilder
from scaling.study.config.sources import resolve_source
from scaling.study.design import build_design
from scaling.study.storage.store import StudyStore
from scaling.training.examples import encode_examples
from scaling.training.job import Job


def design_study(experiment, **settings):
    """`experiment` is the name of a file in experiments/, or anything that `scaling.run` takes."""
    if isinstance(experiment, str) and (ROOT / f"experiments/{experiment}.toml").exists():
        experiment = ROOT / f"experiments/{experiment}.toml"
    return build_design(resolve_source(experiment, settings), StudyStore("no study"))


def list_jobs(design):
    """Return a job for each run, the longest first. Each scores its validation rows."""
    builder = TrainingSetBuilder(design.dataset, design.history.splits, None)
    jobs = []
    for run in design.runs.values():
        training_set = builder.build(run)
        scored_rows = (training_set.target_rows["validation"],)
        jobs.append(Job(run.seed, training_set.rows, training_set.labels, None, scored_rows))
    return sorted(jobs, key=lambda job: -len(job.rows))


def encode_study(design, rows=None):
    """Return the only training spec of `design`, and its examples for `rows`."""
    (spec,) = design.training_specs.values()
    dataset = design.dataset
    return spec, encode_examples({"": spec}, dataset.table, dataset.column_types, rows)[""]
