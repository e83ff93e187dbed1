"""A run's hash. A change to these values orphans every stored run, so it needs a migration."""

import pytest

from scaling.core.types import ClassCounts
from scaling.study.config.arms import Arm, Treatment
from scaling.study.config.run_spec import RunSpec
from tests.helpers import design_study, make_blobs

GRID = {"cells": [[20, 30]], "seeds": 1}
TABLE = make_blobs(200).assign(
    colour=list("rgbr") * 50, ward=list(range(40)) * 5, day=[0, 1, 2, 3, 4] * 40
)


@pytest.mark.parametrize(
    ("settings", "digest"),
    [
        ({}, "c578f836b312b7722888a249"),
        ({"validation": 40}, "45aeee8a5b2a6b115bbe0421"),
        ({"group": "ward"}, "7a7e7c85c6ca8177dab27038"),
        ({"time": "day"}, "a56bd97fda2111f8f8d56434"),
    ],
)
def test_split_digest_is_pinned(settings, digest):
    assert design_study(TABLE, grid=GRID, **settings).split.digest == digest


def test_run_key_is_pinned():
    arms = {"a": {"flip": 0.1, "relabel": {}, "weights": "balanced"}}
    design = design_study(TABLE, grid=GRID, model="linear", arms=arms)
    assert [run.compute_key() for run in design.runs.values()] == [
        "195a81abbd4c5b86e469895d",
        "6a10982eaaa839207f6b24ac",
    ]


def test_run_key_omits_default_settings():
    class Later(Treatment):
        new_option: bool = False

    def compute_key(treatment):
        return RunSpec("spec_hash", "split", ClassCounts(1, 1), 0, treatment).compute_key()

    spelt_out = Arm(flip={"positive": 0, "negative": 0}, add_rows=0).treatment
    assert (
        compute_key(Treatment())
        == compute_key(spelt_out)
        == compute_key(Later())
        != compute_key(Later(new_option=True))
    )
