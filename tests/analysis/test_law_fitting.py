"""A study's forecasts and plans, on inputs with known true values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, ndtri

import scaling
from scaling.core.errors import InsufficientDataError
from tests.helpers import (
    MeanDifference,
    collect_study,
    make_blobs,
    make_gaussian_scores,
    make_grid_cells,
    train_study,
)

RESULTS_DIRECTORY = Path(__file__).parents[2] / "results"


def make_gaussian_table(row_count, separation):
    """Return two balanced classes whose means are `separation` standard deviations apart."""
    labels = (np.arange(row_count) < row_count / 2).astype(int)
    noise = np.random.default_rng(0).normal(size=(row_count, 4))
    table = pd.DataFrame(noise + labels[:, None] * separation / 2).add_prefix("x")
    return table.assign(label=labels).sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def imbalanced_study(tmp_path_factory):
    """A study with 1.4% positives, whose model has not converged."""
    table = make_blobs(15_000, positive_share=0.014, column_count=60)
    directory = tmp_path_factory.mktemp("imbalanced")
    return train_study(table.sample(frac=1, random_state=0), directory, model=MeanDifference())


def test_plan_is_unreachable_above_bayes_auc(tmp_path):
    study = train_study(make_gaussian_table(3_000, separation=1), tmp_path, model=MeanDifference())
    gain = study.gain("balanced_accuracy")
    assert gain.low < ndtr(0.5) < gain.high
    assert gain.gain < 0.005
    assert gain.diagnosis.stopped
    plan = study.plan("AUC", 0.8)
    assert plan.chance <= 0.05
    assert (plan.total, plan.first, plan.diagnosis.bottleneck) == (None, None, "capacity")


def test_random_labels_are_at_chance(tmp_path):
    study = train_study(make_gaussian_table(20_000, separation=0), tmp_path, model=MeanDifference())
    law = study.law("balanced_accuracy")
    assert law.diagnosis.at_chance
    assert law.find_best_share(20_000) is None
    plan = study.plan("AUC", 0.6)
    assert plan.diagnosis.at_chance
    assert (plan.total, plan.first) == (None, None)


@pytest.mark.parametrize("name", ["towns", "covertype"])
def test_formula_asymptote_curve_and_plan_agree(name):
    study = scaling.Study(RESULTS_DIRECTORY / name)
    counts = {"n_pos": 640_000, "n_neg": 640_000}
    curve = study.forecast(**counts)
    for metric in ("AUC", "TPR@99.9%TNR"):
        law = study.law(metric)
        estimate, low, high = law.predict(**counts).loc[0, ["estimate", "low", "high"]]
        formula_value = law.power_law.predict(**counts)["estimate"].item()
        assert formula_value == pytest.approx(estimate, abs=0.005)
        assert curve.metric(metric) == pytest.approx(estimate)
        assert curve.interval(metric) == pytest.approx((low, high))
        assert estimate < law.power_law.limit.value
        assert study.plan(metric, law.power_law.limit.value, cost_pos=1).total is None
        assert study.plan(metric, estimate).n == pytest.approx(1_280_000, rel=0.3)


def test_gain_is_relative_to_owned_rows(imbalanced_study):
    gain = imbalanced_study.gain("AP", add=30_000)
    assert (gain.have.n_pos, gain.add.n_pos, gain.total.n) == (210, 420, 45_000)
    law = imbalanced_study.law("AP")
    before, after = law.predict(n_pos=[210, 630], n_neg=[14_790, 44_370], one_run=True).itertuples()
    expected = before.estimate, after.estimate, after.low
    assert (gain.now, gain.estimate, gain.low) == pytest.approx(expected)
    assert gain.now_low < gain.now < gain.now_high
    assert gain.gain_low < gain.gain == pytest.approx(gain.estimate - gain.now)
    assert gain.gain_high - gain.gain_low < gain.high - gain.low  # The validation error cancels.


def test_minority_class_gains_more_per_label(imbalanced_study):
    positive_gain = imbalanced_study.gain("AUC", add_pos=1_000).gain
    negative_gain = imbalanced_study.gain("AUC", add_neg=1_000).gain
    assert positive_gain > 5 * abs(negative_gain)


def test_plan_keeps_class_ratio_unless_costs_are_given(imbalanced_study):
    target = imbalanced_study.gain("AUC", add=90_000).estimate
    fixed_ratio = imbalanced_study.plan("AUC", target)
    by_class = imbalanced_study.plan("AUC", target, cost_pos=5)
    assert fixed_ratio.add.n == pytest.approx(90_000, rel=0.1)
    assert fixed_ratio.add.n_pos / fixed_ratio.add.n == pytest.approx(0.014, rel=0.15)
    assert by_class.add.cost < fixed_ratio.add.n / 2
    for plan in fixed_ratio, by_class:
        assert 0 < plan.first.n_pos <= 3 * plan.have.n_pos
        assert plan.first.n_neg <= 3 * plan.have.n_neg
        assert float(f"{plan.add.n_pos:.2g}") == plan.add.n_pos


def test_class_ratio_varied_only_by_sampling_is_not_optimized(tmp_path):
    sizes = np.repeat(250 * 2 ** np.arange(5), 2)
    positive_counts = np.random.default_rng(0).binomial(sizes, 0.5)
    cells = set(zip(positive_counts.tolist(), (sizes - positive_counts).tolist(), strict=True))
    study = collect_study(make_gaussian_scores(cells, seed_count=1), tmp_path)
    assert study.law("AUC").find_best_share(4_000) is None
    plan = study.plan("AUC", 0.975, cost_pos=5)
    assert not plan.diagnosis.mix_varied
    assert not plan.chooses_mix
    assert {item.action for item in study.findings.recommendations} == {"add_rows"}
    assert study.findings.class_ratio_cells == []


def test_joint_law_spans_arms_of_one_model_kind(tmp_path):
    parameter_counts = {"baseline": 100, "wide": 400, "widest": 1_600}
    cells = make_grid_cells([200, 400, 800, 1_600, 3_200], positive_shares=[0.5])
    scores = [
        make_gaussian_scores(cells, arm=arm, separation_offset=-15 / count**0.5)
        for arm, count in parameter_counts.items()
    ]
    with pytest.raises(InsufficientDataError):
        collect_study(pd.concat(scores), tmp_path).joint_law("AUC")

    study = scaling.Study(tmp_path)
    study.manifest.model_kinds = dict.fromkeys(parameter_counts, "mlp")
    study.runs["parameters"] = study.runs["arm"].map(parameter_counts)
    counts = {"n_pos": 1_600, "n_neg": 1_600}
    small, large = study.joint_law("AUC").estimate(**counts, parameters=[400, 6_400])
    assert small == pytest.approx(study.law("AUC", "wide").estimate(**counts), abs=0.01)
    assert large > study.features["AUC"].max()
    assert study.plan("AUC", 0.9, arm="baseline").diagnosis.bottleneck == "capacity"


@pytest.mark.parametrize(
    "model",
    [
        "tests.helpers:MeanDifference",
        pytest.param(
            "tabular",
            marks=pytest.mark.xfail(strict=True, reason="It overfits: see Limits in methods.md."),
        ),
    ],
)
def test_target_above_the_bayes_auc_has_a_small_chance(model, tmp_path):
    bayes_auc, column_count = 0.8, 20
    generator = np.random.default_rng(0)
    labels = generator.random(4_000) < 0.5
    shift = ndtri(bayes_auc) * np.sqrt(2 / column_count)
    values = generator.normal(size=(len(labels), column_count)) + shift * labels[:, None]
    table = pd.DataFrame(values).add_prefix("x").assign(label=labels)
    grid = {"sizes": [375, 750, 1_500, 3_000], "positive_shares": [0.5]}
    train_study(table, tmp_path, model=model, grid=grid)
    assert scaling.Study(tmp_path).plan("AUC", bayes_auc + 0.04).chance < 0.15
