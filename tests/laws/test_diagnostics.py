import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from scaling.laws import fit, fit_curves
from scaling.laws.formatting import describe_thinning, list_warnings

SIZES = 500 * 2.0 ** np.arange(7)


def fit_imbalanced_grid(harm):
    """The default grid on 649 positives, for a model that a surplus of negatives may harm."""
    cells = [(519 >> k, 37_000 >> k) for k in range(6)]
    cells += [(519 // k, 37_000 // k // fewer) for k in (1, 4) for fewer in (4, 16, 64)]
    thresholds, parts = np.linspace(-5, 7, 100), []
    for n_pos, n_neg in cells:
        gap = 1.8 - 6 * (1 / n_pos + 1 / n_neg) ** 0.4 - harm * np.log1p(n_neg / n_pos / 8)
        rates = {"tpr": ndtr(gap - thresholds), "tnr": ndtr(thresholds)}
        parts.append(pd.DataFrame({"n_pos": n_pos, "n_neg": n_neg} | rates))
    return fit_curves(pd.concat(parts), (649, 46_455), 0.014, owned=(649, 46_455)).law("AP")


def test_undersampling_is_advised_only_where_it_helps():
    law = fit_imbalanced_grid(harm=0.15)
    thinning = law.diagnosis.thinning
    assert (thinning.kept.n_pos, thinning.dropped) == (649, "negatives")
    assert 1_000 < thinning.kept.n_neg < 12_000
    assert thinning.estimate > 1.2 * thinning.now
    assert str(law.plan(0.2)).startswith(describe_thinning(law.quantity, law.diagnosis)[0])
    assert fit_imbalanced_grid(harm=0).diagnosis.thinning is None


def test_failed_backtest_widens_intervals():
    law = fit(
        pd.DataFrame({"n": SIZES, "error": [0.301, 0.297, 0.296, 0.295, 0.294, 0.2, 0.1]}), "error"
    )
    assert law.diagnosis.widening > 1.5
    for message in law.notes[0], str(law.gain()), str(law.plan(0.05)):
        assert message.startswith(list_warnings(law.diagnosis)[0])
    target = law.fit.posterior.anchor.scale(8)
    plain, widened = (law.fit.sample(target, factor) for factor in (1, law.diagnosis.widening))
    assert plain.draws.std() < widened.draws.std() / 1.5


def test_passed_backtest_leaves_intervals_unchanged(grid):
    assert fit(grid, "AUC").diagnosis.widening == 1


def test_generalization_gap_sets_gain_and_bottleneck():
    error = (
        0.2
        * (SIZES / SIZES[-1]) ** -0.08
        * np.exp(np.random.default_rng(0).normal(0, 0.03, len(SIZES)))
    )
    small_gap, large_gap = (
        fit(pd.DataFrame({"n": SIZES, "error": error, "train_error": share * error}), "error")
        for share in (0.99, 0.1)
    )
    assert small_gap.gain().gain < large_gap.gain().gain / 2
    assert (small_gap.diagnosis.bottleneck, large_gap.diagnosis.bottleneck) == ("capacity", "data")


@pytest.mark.parametrize(
    ("positive_count", "auc", "has_too_few", "at_chance"),
    [
        (13, 0.8, True, False),
        (20, 0.5, True, False),
        (60, 0.5, True, False),
        (60, 0.8, False, False),
        (2_000, 0.5, False, True),
    ],
)
def test_few_validation_positives_replace_other_diagnoses(
    positive_count, auc, has_too_few, at_chance
):
    table = pd.DataFrame({"n": SIZES, "AUC": auc, "val_pos": positive_count, "val_neg": 2_000})
    law = fit(table.assign(train_AUC=0.99), "AUC")
    diagnosis = law.diagnosis
    assert (diagnosis.too_few is not None, diagnosis.at_chance) == (has_too_few, at_chance)
    if has_too_few:
        (warning,) = list_warnings(diagnosis)
        assert f"{positive_count} positives" in warning
        assert law.gain().describe()[0] == law.plan(0.9).describe()[0] == warning
        assert (diagnosis.bottleneck, diagnosis.stopped) == (None, False)


def test_gap_of_a_smaller_cell_is_used_if_the_largest_has_none():
    error = 0.2 * (SIZES / SIZES[-1]) ** -0.08
    table = pd.DataFrame({"n": SIZES, "error": error, "train_error": 0.95 * error})
    table.loc[len(table) - 1, "train_error"] = np.nan
    assert fit(table, "error").diagnosis.bottleneck == "capacity"


def test_training_slope_is_that_of_the_last_two_doublings():
    training_errors = 0.02 * np.minimum(SIZES / SIZES[-3], 1) ** 2 * (SIZES / SIZES[-1]) ** 0.4
    table = pd.DataFrame({"n": SIZES, "AUC": 0.95 - SIZES**-0.4, "train_AUC": 1 - training_errors})
    assert fit(table, "AUC").fit.posterior.cells.compute_training_slope() == pytest.approx(-0.4)
    without_training = fit(table.drop(columns="train_AUC"), "AUC")
    assert without_training.fit.posterior.cells.compute_training_slope() == 0
