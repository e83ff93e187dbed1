import pickle

import pytest

from scaling.core.errors import (
    ParameterError,
)
from scaling.core.types import ClassCounts
from scaling.roc import Metric, UnknownMetricError


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("auc", "AUC"),
        ("Balanced_Accuracy", "balanced_accuracy"),
        ("tnr @ 99.90% tpr", "TNR@99.9%TPR"),
        ("TPR@100%TNR", "TPR@100%TNR"),
        ("tpr@.5%tnr", "TPR@0.5%TNR"),
        ("pauc@90-100%tnr", "pAUC@90%TNR"),
        ("MCCLISH@80%-90%TPR", "McClish@80-90%TPR"),
    ],
)
def test_one_canonical_spelling(text, name):
    metric = Metric.parse(text)
    assert metric.name == name
    assert {metric} == {Metric.parse(name), Metric.parse(metric)}


@pytest.mark.parametrize(
    "text", ["", "TPR", "TPR@99%TPR", "TNR@101%TPR", "TNR@0.99TPR", "TNR@1-2%TPR", "pAUC@90-80%TNR"]
)
def test_invalid_name_raises(text):
    with pytest.raises(ParameterError):
        Metric.parse(text)


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("AUROC", "AUC"),
        ("roc_auc", "AUC"),
        ("ROC AUC", "AUC"),
        ("auprc", "AP"),
        ("average_precision", "AP"),
        ("f1", "F1"),
        ("recall@1%FPR", "TPR@99%TNR"),
        ("TPR@0.1%FPR", "TPR@99.9%TNR"),
        ("sensitivity@95%specificity", "TPR@95%TNR"),
        ("Specificity@5%FNR", "TNR@95%TPR"),
        ("fpr@95%recall", "FPR@95%TPR"),
        ("FNR@1%FPR", "FNR@99%TNR"),
        ("PPV@80%sensitivity", "precision@80%recall"),
        ("TPR@90%precision", "recall@90%precision"),
        ("FNR@90%precision", "FNR@90%precision"),
        ("pAUC@10%FPR", "pAUC@90%TNR"),
        ("McClish@10-20%FPR", "McClish@80-90%TNR"),
    ],
)
def test_synonyms_keep_their_spelling_and_compare_equal(text, canonical):
    metric = Metric.parse(text)
    assert (metric.name, metric.canonical) == (text, canonical)
    assert {metric} == {Metric.parse(canonical)} == {pickle.loads(pickle.dumps(metric))}


def test_error_rate_is_not_its_complement():
    error = Metric.parse("FPR@95%TPR")
    assert error != Metric.parse("TNR@95%TPR")
    assert (error.higher_is_better, error.constrained_rate, error.level) == (False, "TPR", 0.95)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("AUORC", "AUROC"),
        ("balanced acc", "balanced_accuracy"),
        ("recal@2%FPR", "recall@2%FPR"),
        ("tpr_at_fpr_0.01", "TPR@1%FPR"),
        ("precision@75recall", "precision@75%recall"),
        ("F2", "F1"),
    ],
)
def test_unknown_name_suggests_the_closest(text, expected):
    with pytest.raises(UnknownMetricError) as error:
        Metric.parse(text)
    assert error.value.suggestion == expected


@pytest.mark.parametrize(
    ("name", "chance"),
    [
        *[("AUC", 0.5), ("AP", 0.2), ("EER", 0.5), ("F1", 1 / 3), ("McClish@90%TNR", 0.5)],
        *[("pAUC@90%TNR", 0.005), ("recall@1%FPR", 0.01), ("FPR@95%TPR", 0.95)],
        *[("precision@80%recall", 0.2), ("recall@90%precision", 0), ("recall@10%precision", 1)],
    ],
)
def test_chance(name, chance):
    assert Metric.parse(name).chance(0.2) == pytest.approx(chance)


def test_constraint_direction_and_range():
    tail, area = Metric.parse("TNR@99.9%TPR"), Metric.parse("pAUC@90%TNR")
    assert (tail.constrained_rate, tail.level, tail.higher_is_better) == ("TPR", 0.999, True)
    assert (area.constrained_rate, area.min_value, area.max_value) == (None, 0, pytest.approx(0.1))
    assert not Metric.parse("EER").higher_is_better


def test_tail_needs_ten_examples_beyond_it_in_both_classes():
    metric = Metric.parse("TNR@99.9%TPR")
    assert metric.is_resolved(0.5, 10_000, 20)
    assert not metric.is_resolved(0.5, 9_999, 10**6)
    assert not metric.is_resolved(0.995, 10**6, 1_000)
    assert not metric.is_resolved(1.0, 10**6, 10**6)
    assert metric.compute_required_counts(0.995) == ClassCounts(n_pos=10_000, n_neg=2_000)
    assert "10,000" in metric.format_caveat(0.5, 1_000, 1_000)
    assert Metric.parse("AUC").format_caveat(0.9, 5, 5) is None
