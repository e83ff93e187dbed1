"""Against scikit-learn, SciPy and pauc, on the real and tied scores of the breast cancer data."""

import numpy as np
import pytest
from scipy import integrate, spatial, stats
from sklearn import datasets
from sklearn import metrics as sklearn

from scaling.roc import Curve, compare, convex_hull

DATA = datasets.load_breast_cancer(as_frame=True)
LABELS = (DATA.target == 0).to_numpy()
SCORES = {
    "texture": DATA.data["mean texture"],
    "smoothness": DATA.data["worst smoothness"].round(2),
    "radius": DATA.data["mean radius"].round(),
}
MODELS = compare(LABELS, SCORES)

# From pauc 0.2.2: var(roc) and compare(roc, other), where roc = ROC(LABELS, scores, direction="<").
PAUC_VARIANCES = {
    "texture": 0.0003894431132982798,
    "smoothness": 0.00043128185513629917,
    "radius": 0.00011766200416441552,
}
PAUC_Z = {("texture", "smoothness"): 0.8600131335078699, ("radius", "texture"): 6.992659952091797}

parametrize_models = pytest.mark.parametrize("name", SCORES)


def approximate(expected):
    return pytest.approx(expected, abs=1e-9, rel=0)


@parametrize_models
def test_vertices_and_operating_points(name):
    curve = MODELS.curves[name]
    fpr, tpr, thresholds = sklearn.roc_curve(LABELS, SCORES[name], drop_intermediate=False)
    np.testing.assert_allclose([curve.tpr, 1 - curve.tnr], [tpr, fpr], atol=1e-12)
    np.testing.assert_array_equal(curve.thresholds, thresholds[1:])
    assert 2 * curve.metric("balanced_accuracy") - 1 == approximate(max(tpr - fpr))
    for percent in (80, 90, 95, 99):
        assert curve.metric(f"FPR@{percent}%TPR") == approximate(min(fpr[tpr >= percent / 100]))
        max_fpr = 1 - percent / 100
        assert curve.metric(f"TPR@{percent}%TNR") == approximate(max(tpr[fpr <= max_fpr]))
        interpolated = Curve(curve.tpr, curve.tnr).metric(f"TPR@{percent}%TNR")
        assert interpolated == approximate(np.interp(max_fpr, fpr, tpr))


@parametrize_models
def test_areas(name):
    curve, scores = MODELS.curves[name], SCORES[name]
    u_statistic = stats.mannwhitneyu(scores[LABELS], scores[~LABELS]).statistic
    assert curve.metric("AUC") == approximate(u_statistic / curve.n_pos / curve.n_neg)
    assert curve.metric("AP") == approximate(sklearn.average_precision_score(LABELS, scores))
    assert curve.metric("McClish@10%FPR") == approximate(
        sklearn.roc_auc_score(LABELS, scores, max_fpr=0.1)
    )
    fpr, tpr, _ = sklearn.roc_curve(LABELS, scores)
    area, _ = integrate.quad(np.interp, 0.1, 0.3, (fpr, tpr), points=fpr, limit=500)
    assert curve.metric("pAUC@70-90%TNR") == approximate(area)


@parametrize_models
def test_hull(name):
    fpr, tpr, _ = sklearn.roc_curve(LABELS, SCORES[name])
    points = np.c_[fpr, tpr][tpr >= fpr]
    expected = sorted(points[spatial.ConvexHull(points).vertices].tolist())
    actual = [
        [1 - vertex.tnr, vertex.tpr] for vertex in convex_hull({name: MODELS.curves[name]}).vertices
    ]
    np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_delong():
    for name, variance in PAUC_VARIANCES.items():
        assert MODELS.curves[name].delong().variance == pytest.approx(variance, rel=1e-9)
    for pair, z in PAUC_Z.items():
        difference = MODELS.difference(*pair)
        assert (difference.z, difference.p_value) == approximate((z, 2 * stats.norm.sf(abs(z))))
