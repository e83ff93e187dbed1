import math
import shutil

import pytest

import scaling
from scaling.core.filesystem import OutputDirectory
from scaling.study import pipeline
from scaling.study.storage import cache
from scaling.study.storage.cache import CacheEntry, compute_file_digests
from scaling.study.storage.store import StudyStore
from tests.helpers import (
    collect_study,
    get_run_file_times,
    make_blobs,
    make_gaussian_scores,
    train_study,
)

EXPERIMENT = """
data = {path = "mine.csv", label = "label"}
model.kind = "mine:Model"
grid = {cells = [[20, 20]], seeds = 1}
"""
MODEL = "from tests.helpers import MeanDifference\nclass Model(MeanDifference):\n    note = 1\n"


@pytest.mark.parametrize("change", [None, "mine.csv", "mine.py", "mine.toml", "run"])
def test_request_cache_skips_the_data_unless_an_input_or_run_changed(tmp_path, monkeypatch, change):
    texts = {
        "mine.csv": make_blobs(200).to_csv(index=False),
        "mine.py": MODEL,
        "mine.toml": EXPERIMENT,
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    study = train_study(tmp_path / "mine.toml", tmp_path / "study")
    files = get_run_file_times(study.directory)
    if change is None:
        monkeypatch.delattr(pipeline, "build_design")
    elif change == "run":
        next(study.directory.glob("runs/*")).write_bytes(b"")
    else:
        (tmp_path / change).write_text(
            texts[change].replace("1\n", "0\n", 1).replace("[20,", "[21,")
        )
    train_study(tmp_path / "mine.toml", study.directory)
    assert (get_run_file_times(study.directory) == files) == (change is None)


def test_entry_is_valid_only_for_the_same_package_input_and_outputs(tmp_path, monkeypatch):
    entry = CacheEntry(OutputDirectory(tmp_path), "entry", list[float])
    assert entry.load("input") is None
    (tmp_path / "output").write_text("original")
    entry.save("input", [math.inf], compute_file_digests(tmp_path, ["output"]))
    assert entry.load("input") == [math.inf]
    assert entry.load("other input") is None
    (tmp_path / "output").write_text("edited")
    assert entry.load("input") is None
    (tmp_path / "output").write_text("original")
    assert entry.load("input") == [math.inf]
    monkeypatch.setattr(cache, "compute_package_digest", lambda: "another release")
    assert entry.load("input") is None


def test_tables_are_derived_only_for_changed_cells(tmp_path, monkeypatch):
    collect_study(make_gaussian_scores([(5, 5), (9, 9)], row_count=40), tmp_path)
    loaded_keys = []
    load_run = StudyStore.load_run
    monkeypatch.setattr(
        StudyStore, "load_run", lambda store, key: loaded_keys.append(key) or load_run(store, key)
    )
    study = collect_study(make_gaussian_scores([(20, 20)], row_count=40), tmp_path)
    assert loaded_keys == [run.key for run in study.manifest.runs[4:]]


def test_arm_names_that_a_spreadsheet_escapes_stay_distinct(tmp_path):
    arms = ["=a", "'=a"]
    tables = [make_gaussian_scores([(5, 5)], row_count=40, arm=arm) for arm in arms]
    assert collect_study(tables, tmp_path).arms == arms
    shutil.rmtree(tmp_path / cache.CACHE_DIRECTORY_NAME)
    assert scaling.Study(tmp_path).arms == arms
