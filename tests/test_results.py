"""The files in results/ agree with each other, and the paper builds from them."""

import json
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typst
from scipy.special import expit

from scaling import Study

ROOT = Path(__file__).parents[1]
RESULTS_DIRECTORY = ROOT / "results"
FINDINGS = json.loads((RESULTS_DIRECTORY / "claims" / "claims.json").read_text("utf-8"))


@pytest.fixture
def import_experiment(monkeypatch):
    """Return a function that imports a module of experiments/, as reproduce.py does."""
    monkeypatch.syspath_prepend(ROOT / "experiments")
    return import_module


def test_paper_compiles():
    assert typst.compile(ROOT / "paper" / "paper.typ", root=ROOT).startswith(b"%PDF")


@pytest.mark.parametrize(
    ("name", "prefix"),
    [("C2", "balance"), ("C3", "balance"), ("C4", "forecast"), ("C6", "cleaning")],
)
def test_verdict_follows_from_the_stored_studies(import_experiment, name, prefix):
    studies = {path.name: Study(path) for path in sorted(RESULTS_DIRECTORY.glob(f"{prefix}-*/"))}
    verdict, _ = import_experiment("claims").CLAIMS[name](studies)
    assert verdict.to_dict() == FINDINGS["claims"][name]


@pytest.mark.parametrize("damping", [0, 0.5, 1])
def test_known_damping_is_recovered(import_experiment, damping):
    shares = import_experiment("shares")
    n_pos = np.round(3_000 * expit(np.arange(-3, 4)))
    cells = pd.DataFrame({"n_pos": n_pos, "n_neg": 3_000 - n_pos})
    points = []
    for metric, slope in (("TNR@99%TPR", 0.1), ("TPR@99%TNR", 10)):
        variance = (1 / cells["n_pos"] + slope**damping / cells["n_neg"]) / slope ** (damping / 2)
        runs = cells.assign(**{metric: expit(-100 * variance)})
        points.append(shares.build_point(runs, metric, slope))
    assert shares.fit_damping(pd.DataFrame(points)) == pytest.approx(damping, abs=0.1)
