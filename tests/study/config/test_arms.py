import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import scaling
from scaling.study.config.run_spec import TrainingSetBuilder
from tests.helpers import MeanDifference, design_study, make_blobs, train_study


def make_cleaning_arm(strategy, **settings):
    return {"flip": 0.2, "relabel": {"strategy": strategy, "share": 0.25, **settings}}


ARMS = {
    "noisy": {"flip": 0.2},
    "disagreement": make_cleaning_arm("disagreement"),
    "confusion": make_cleaning_arm("confusion"),
    "in sample": make_cleaning_arm("disagreement", in_sample=True),
    "random": make_cleaning_arm("random"),
    "new rows": {"flip": 0.2, "add_rows": 0.25},
}
GRID = {"cells": [[1_000, 1_000]], "seeds": 2}


class FitLogger(MeanDifference):
    def __init__(self, log):
        self.log = log

    def fit(self, inputs, labels):
        with open(self.log, "a") as file:  # noqa: PTH123
            file.write(f"{len(labels)}\n")
        return super().fit(inputs, labels)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("arms")
    model = FitLogger(str(directory / "fits.log"))
    return train_study(make_blobs(5_000), directory, model=model, grid=GRID, arms=ARMS)


def test_selectors_are_trained_once_for_all_arms(study):
    fits = (study.directory / "fits.log").read_text().split()
    assert len(fits) == GRID["seeds"] * (1 + len(ARMS) + 3)


def test_flip_and_relabel_counts_are_exact(study):
    runs = study.runs.groupby("arm")[["rows", "flipped", "relabelled"]].max()
    assert runs["flipped"].to_dict() == {"baseline": 0} | dict.fromkeys(ARMS, 400)
    assert runs["relabelled"].dropna().tolist() == [500] * 4
    assert runs["rows"]["new rows"] == 2_500


def test_label_independent_strategies_correct_labels_at_the_flip_rate(study):
    correction_rates = (
        (study.runs["mended"] / study.runs["relabelled"]).groupby(study.runs["arm"]).mean()
    )
    assert correction_rates[["random", "confusion"]].tolist() == pytest.approx([0.2, 0.2], abs=0.04)
    assert correction_rates["disagreement"] > 0.5


def test_treatments_leave_validation_labels_unchanged(study):
    true_values = make_blobs(5_000)["label"].to_numpy()
    for run in study.manifest.runs:
        scores = study.scores(*run.cell, run.seed, run.arm)
        np.testing.assert_array_equal(scores["label"], true_values[scores["row"]])


def test_reference_of_a_cleaning_arm_is_the_noise_only_arm(study):
    assert study.reference_arms == dict.fromkeys(ARMS, "noisy") | {"noisy": "baseline"}
    (cleaning,) = study.findings.label_noise
    assert {remedy.arm for remedy in cleaning.remedies} == set(ARMS) - {"noisy"}


@pytest.mark.parametrize("strategy", ["disagreement", "confusion", "random"])
def test_relabel_ranking_is_independent_of_true_labels(strategy, monkeypatch):
    """With fixed noisy labels and scores, inverted true labels give the same ranking."""
    design = design_study(
        make_blobs(5_000), grid=GRID, arms={"arm": make_cleaning_arm(strategy, in_sample=True)}
    )
    fit = list(design.runs.values())[-1]
    generator = np.random.default_rng(0)
    noisy_labels, margins = generator.random(2_000) < 0.5, generator.normal(size=2_000).round(1)
    monkeypatch.setattr("scaling.study.config.arms.flip_labels", lambda *_: noisy_labels.copy())
    builder = TrainingSetBuilder(design.dataset, design.history.splits, lambda _: margins)
    first = builder.build(fit).labels
    design.dataset.labels[:] = ~design.dataset.labels
    second = builder.build(fit).labels
    assert (first != second).sum() == 500
    np.testing.assert_array_equal(first[first == second], noisy_labels[first == second])


def test_class_weights_have_mean_one():
    arms = {"nine": {"weights": {"positive": 9}}, "even": {"weights": "balanced"}}
    design = design_study(make_blobs(), grid={"cells": [[100, 400]], "seeds": 1}, arms=arms)
    _, nine, even = map(
        TrainingSetBuilder(design.dataset, design.history.splits, None).build, design.runs.values()
    )
    for sample, ratio in ((nine, 9), (even, 4)):
        assert sample.weights.mean() == pytest.approx(1)
        assert sample.weights[sample.labels][0] / sample.weights[~sample.labels][
            0
        ] == pytest.approx(ratio)


def test_relabel_scores_rows_out_of_fold():
    """With 500 random features a model fits any 100 labels, so in sample it disagrees with none."""
    generator = np.random.default_rng(0)
    values, labels = generator.normal(size=(100, 500)), generator.integers(2, size=100)

    def measure_disagreement(**settings):
        ranked = scaling.relabel(
            values, label=labels, share=1, model=LogisticRegression(), workers=1, **settings
        )
        return np.mean(ranked["model_label"].astype(int) != ranked["label"])

    assert 0.3 < measure_disagreement() < 0.7
    assert measure_disagreement(in_sample=True) == 0


def test_relabel_ranks_mislabelled_rows_first():
    table = make_blobs(1_000)
    table["x0"] += 20 * table["label"]
    table.loc[::50, "label"] ^= 1
    ranked = scaling.relabel(
        table, label="label", share=0.02, model=LogisticRegression(), workers=1
    )
    assert np.mean(ranked["row"] % 50 == 0) >= 0.9
    pd.testing.assert_frame_equal(
        ranked[table.columns], table.loc[ranked["row"]].reset_index(drop=True)
    )
