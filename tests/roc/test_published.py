"""The checks of test_reference.py against R's pROC and ROCR, if their data sets are available."""

import json

import pandas as pd
import pytest

from scaling.roc import Curve, compare, convex_hull


def approximate(expected):
    return pytest.approx(expected, abs=1e-9, rel=0)


@pytest.fixture(params=["asah.csv", "fawcett2006.csv", "hanley1982.csv", "rocr_simple.csv"])
def case(request, reference_data):
    directory = reference_data / "roc-oracle"
    expected = json.loads((directory / "expected.json").read_text())["datasets"][request.param]
    table = pd.read_csv(directory / request.param)
    return compare(table.pop("label"), table), expected


def test_areas(case):
    models, expected = case
    for name, curve in models.curves.items():
        proc, sklearn = (expected["scores"][name][tool] for tool in ("pROC", "sklearn"))
        delong = curve.delong()
        assert (curve.n_pos, curve.n_neg) == (expected["n_pos"], expected["n_neg"])
        assert (delong.auc, delong.variance) == approximate((proc["auc"], proc["delong_var"]))
        assert [delong.low, delong.high] == approximate(proc["delong_ci95"])
        assert curve.metric("AP") == approximate(sklearn["average_precision"])
        for key, areas in proc["pauc"].items():
            axis, start, stop = key.split("_")
            percent_range = f"{float(start) * 100:g}-{float(stop) * 100:g}%"
            percent_range += "TNR" if axis == "specificity" else "TPR"
            assert curve.metric(f"pAUC@{percent_range}") == approximate(areas["raw"])
            if areas["mcclish"] is not None:
                assert curve.metric(f"McClish@{percent_range}") == approximate(areas["mcclish"])
        for fpr, value in sklearn["mcclish_max_fpr"].items():
            assert curve.metric(f"McClish@{100 - float(fpr) * 100:g}%TNR") == approximate(value)


def test_operating_points(case):
    models, expected = case
    for name, curve in models.curves.items():
        proc = expected["scores"][name]["pROC"]
        assert 2 * curve.metric("balanced_accuracy") - 1 == approximate(proc["youden_j"])
        for key, template in (("spec_at_sens", "TNR@{:g}%TPR"), ("sens_at_spec", "TPR@{:g}%TNR")):
            for level, values in proc[key].items():
                metric = template.format(float(level) * 100)
                assert curve.metric(metric) == approximate(values["attainable"])
                assert Curve(curve.tpr, curve.tnr).metric(metric) == approximate(
                    values["interpolated"]
                )


def test_hull(case):
    models, expected = case
    for name, curve in models.curves.items():
        rocr, vertices = expected["scores"][name]["ROCR"], convex_hull({name: curve}).vertices
        assert len(curve.thresholds) == expected["scores"][name]["distinct_scores"]
        assert [1 - vertex.tnr for vertex in vertices] == approximate(rocr["hull_fpr"])
        assert [vertex.tpr for vertex in vertices] == approximate(rocr["hull_tpr"])


@pytest.mark.parametrize("case", ["asah.csv"], indirect=True)
def test_paired_delong(case):
    models, expected = case
    for pair, test in expected["paired_delong"].items():
        difference = models.difference(*pair.split("-"))
        assert (difference.z, difference.p_value) == approximate((test["z"], test["p"]))
        assert [difference.low, difference.high] == approximate(test["diff_ci95"])
