"""Run a round of a study in this process, which is much quicker than starting a worker."""

from dataclasses import dataclass

import numpy as np

from scaling.study.config.run_spec import TrainingSetBuilder
from scaling.study.design import Design
from scaling.study.initialization import initialize_study
from scaling.study.storage.manifest import Manifest
from scaling.study.storage.store import Provenance, RunRecord, StudyStore
from tests.helpers import design_study

SETTINGS = {"label": "label", "model": "linear", "grid": {"cells": [[10, 10]], "seeds": 1}}


@dataclass
class Round:
    design: Design
    manifest: Manifest
    trained_count: int

    @property
    def keys(self):
        return {run.key for run in self.manifest.runs}


def run_round(subject, directory, **settings):
    """Design and initialize a study, and store random scores for each run that it lacks."""
    defaults = {} if subject is directory else SETTINGS
    design = design_study(subject, directory, **defaults | settings)
    store = StudyStore(directory)
    manifest = initialize_study(design, store)
    builder = TrainingSetBuilder(design.dataset, design.history.splits, None)
    missing = [run for run in design.runs.values() if not store.has_run(run.compute_key())]
    for run in missing:
        labels = design.dataset.labels[builder.get_validation_rows(run)]
        scores = np.random.default_rng(0).normal(labels)
        store.save_run(run.compute_key(), RunRecord(labels, scores, Provenance(threshold=0.5)))
    return Round(design, manifest, len(missing))
