import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import learning_curve
from sklearn.naive_bayes import GaussianNB

from scaling.core.errors import ParameterError
from scaling.io.metric_logs.exports import UnnamedMetricError
from tests.io.metric_logs.helpers import list_metrics, read_logs

WANDB_RUNS = """\
"Name","State","Notes","User","Tags","Created","Runtime","Sweep","train_size","epoch","train/auc","val/auc"
"calm-sun-1","finished","-","ada","","2024-05-05T10:07:23.000Z","61","","100","9","0.99","0.71"
"wild-sky-2","finished","-","bo","","2024-05-05T10:09:23.000Z","61","","100","8","0.98","0.73"
"deft-sea-3","crashed","-","ada","","2024-05-05T10:11:23.000Z","5","","200","1","0.6","0.55"
"keen-oak-4","finished","-","ada","","2024-05-05T10:13:23.000Z","95","","200","9","0.97","0.8"
"""
WANDB_API = """\
,summary,config,name
0,"{'val/auc': 0.71, '_wandb': {'runtime': 6}}","{'train_size': 100, 'lr': 0.1}",calm-sun-1
1,"{'val/auc': 0.73, 'bins': [0.1, nan, -inf]}","{'train_size': 100, 'lr': 0.1}",wild-sky-2
2,{},"{'train_size': 200, 'lr': 0.1}",deft-sea-3
3,{'val/auc': np.float64(0.8)},"{'train_size': 200, 'lr': 0.1}",keen-oak-4
"""
MLFLOW_PAGE = """\
Start Time,Duration,Run ID,Name,Source Type,Source Name,User,Status,train_size,val_auc
2024-05-05 10:07:23,1.2s,02beb6,calm-owl-1,LOCAL,a.py,ada,FINISHED,100,0.71
2024-05-05 10:08:23,1.3s,13cfc7,wild-elk-2,LOCAL,b.py,ada,FINISHED,100,0.73
2024-05-05 10:09:23,9ms,24d0d8,deft-ant-3,LOCAL,a.py,ada,FAILED,200,
2024-05-05 10:10:23,1.2s,35e1e9,keen-cod-4,LOCAL,a.py,ada,FINISHED,200,0.8
"""
MLFLOW_SEARCH = """\
run_id,experiment_id,status,artifact_uri,start_time,end_time,metrics.val_auc,params.train_size,tags.mlflow.runName
02beb6,1,FINISHED,runs/0,2024-05-05 10:07:23+00:00,2024-05-05 10:07:29+00:00,0.71,100,a
13cfc7,1,FINISHED,runs/1,2024-05-05 10:08:23+00:00,2024-05-05 10:08:29+00:00,0.73,100,b
24d0d8,1,RUNNING,runs/2,2024-05-05 10:09:23+00:00,,0.5,200,b
35e1e9,1,FINISHED,runs/3,2024-05-05 10:10:23+00:00,2024-05-05 10:10:29+00:00,0.8,200,a
"""
WANDB_STATES = [WANDB_RUNS.replace("crashed", state) for state in ("preempted", "preempting")]
TRAINER = """\
Name,State,train_size,seed,learning_rate,train/learning_rate,train/epoch,train/grad_norm,eval/roc_auc
a,finished,100,0,0.01,0.0002,2.5,0.3,0.71
b,finished,100,1,0.01,0.0001,3,0.3,0.73
c,failed,200,0,0.01,0.009,0.5,0.6,0.5
d,finished,200,1,0.01,0.0001,3,0.2,0.8
"""
EXPORTS = [WANDB_RUNS, *WANDB_STATES, WANDB_API, MLFLOW_PAGE, MLFLOW_SEARCH, TRAINER]


@pytest.mark.parametrize("text", EXPORTS, ids=range(len(EXPORTS)))
def test_tracker_export_needs_no_option(tmp_path, text):
    (tmp_path / "runs.csv").write_text(text)
    for source in (tmp_path / "runs.csv", pd.read_csv(tmp_path / "runs.csv")):
        log = read_logs(source)["baseline"]
        assert log.runs[["n", "value"]].to_numpy().tolist() == [
            [100, 0.71],
            [100, 0.73],
            [200, 0.8],
        ]
        assert (log.metric.canonical, log.missing_count) == ("AUC", 1)


def build_chart_export(lines):
    columns = {"train_size": [100, 200, 400]}
    for line, values in lines.items():
        steps = [value and 7 for value in values]
        for metric, cells in (("_step", steps), ("val/loss", values)):
            columns |= {f"{line} - {metric}{end}": cells for end in ("", "__MIN", "__MAX")}
    return pd.DataFrame(columns)


def test_each_line_of_a_chart_is_a_log():
    table = build_chart_export({"model: mlp": [0.9, 0.7, 0.6], "model: a - b": [None, 0.8, 0.75]})
    assert list_metrics(table) == ["val/loss"]
    logs = read_logs(table)
    assert list(logs) == ["mlp", "a - b"]
    assert logs["a - b"].runs[["n", "value"]].to_numpy().tolist() == [[200, 0.8], [400, 0.75]]


def test_a_chart_with_a_run_for_each_point_is_one_log():
    table = build_chart_export(
        {"a": [0.9, None, None], "b": [None, 0.7, None], "c": [None, None, 0.6]}
    )
    assert read_logs(table)["baseline"].runs["value"].tolist() == [0.9, 0.7, 0.6]


@pytest.mark.parametrize(
    ("scoring", "metric", "name", "sign"),
    [
        ("accuracy", None, "score", 1),
        ("roc_auc", "AUC", "AUC", 1),
        ("neg_log_loss", "neg_log_loss", "log_loss", -1),
        ("neg_log_loss", "loss", "loss", -1),
        ("neg_log_loss", None, "−score", -1),
    ],
)
def test_a_learning_curve_keeps_its_folds_and_training_scores(scoring, metric, name, sign):
    data = make_classification(200, random_state=0)
    result = learning_curve(
        GaussianNB(), *data, train_sizes=[30, 90], cv=3, scoring=scoring, return_times=True
    )
    log = read_logs(result, metric)["baseline"]
    assert (log.name, log.higher_is_better, log.is_rate) == (name, sign > 0, sign > 0)
    for column, scores in (("training_value", result[1]), ("value", result[2])):
        wide = log.runs.pivot(index="n", columns="seed", values=column)
        np.testing.assert_array_equal(wide, sign * scores)


def test_other_tuple_is_rejected():
    with pytest.raises(ParameterError):
        read_logs(([1, 2], [0.5, 0.6]))


@pytest.mark.parametrize(
    "held_out",
    ["roc_auc_score_X_test", "roc_auc_score-2_X_val", "roc_auc_score_unknown_dataset", "val_auc"],
)
@pytest.mark.parametrize("prefix", ["", "metrics."])
def test_held_out_column_is_preferred_to_mlflow_training_column(prefix, held_out):
    columns = {"n": [100, 200], f"{prefix}training_roc_auc": 0.99, prefix + held_out: [0.7, 0.8]}
    log = read_logs(pd.DataFrame(columns), "AUC")["baseline"]
    assert log.column == prefix + held_out
    assert log.runs[["value", "training_value"]].to_numpy().tolist() == [[0.7, 0.99], [0.8, 0.99]]


def test_keras_training_column_is_selected_only_by_its_exact_name():
    table = pd.DataFrame({"n": [100, 200], "auc": 0.99, "val_auc": [0.7, 0.8]})
    assert read_logs(table, "AUC")["baseline"].column == "val_auc"
    assert read_logs(table, "auc")["baseline"].column == "auc"


@pytest.mark.parametrize(
    ("content", "metric"),
    [
        ("n,metric,score\n100,AUC,0.7\n100,loss,2\n100,AUC,0.72\n1k,AUC,0.8\n1k,AUC,0.82\n", "AUC"),
        ("n,run_0,run_1\n100,0.7,0.72\n1000,0.8,0.82\n", "AUC"),
        ("n,auc_seed1,auc_seed2\n100,0.7,0.72\n1000,0.8,0.82\n", None),
        ("seed,100,1000\n0,0.7,0.8\n1,0.72,0.82\n", "AUC"),
        ("run,n=100,n=1k\nrun_0,0.7,0.8\nrun_1,0.72,0.82\n", "AUC"),
        ("auc_100,auc_1000\n0.7,0.8\n0.72,0.82\n", None),
        ("metric,100,1000\nAUC,0.7,0.8\nAUC,0.72,0.82\n", None),
    ],
)
def test_long_and_wide_layouts_are_read(write_file, content, metric):
    log = read_logs(write_file(content), metric)["baseline"]
    runs = sorted(log.runs[["n", "value"]].to_numpy().tolist())
    assert runs == [[100, 0.7], [100, 0.72], [1000, 0.8], [1000, 0.82]]
    assert (log.name, log.missing_count) == ("AUC", 0)


def test_wide_layout_without_metric_name_is_rejected(write_file):
    path = write_file("seed,100,1000\n0,0.7,0.8\n")
    assert list_metrics(path) == []
    with pytest.raises(UnnamedMetricError, match=r"'100', '1000'.*--metric"):
        read_logs(path)
