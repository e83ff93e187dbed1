import importlib
import subprocess
import sys
import threading
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import FunctionTransformer

from scaling.training import model_hash
from scaling.training.model_hash import compute_model_hash

NOTEBOOK_CELL = """
from functools import cache
SCALE = 2

@cache
def get_offset():
    return 3

class Model:
    @property
    def sign(self):
        return 1

    @classmethod
    def get_power(cls):
        return 4

    def decision_function(self, inputs):
        return self.sign * SCALE * inputs + get_offset()

GRID = [100]
sign = 'a variable with the name of an attribute'
"""


def hash_notebook_model(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return compute_model_hash(namespace["Model"]())


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pd.Series([1.0, 2.0], ["a", "b"]), pd.Series([1.0, 2.0], ["b", "a"])),
        (pd.DataFrame({"a": [1], "b": [2]}), pd.DataFrame({"b": [1], "a": [2]})),
        (pd.Categorical(["a"], ["a", "b"]), pd.Categorical(["a"], ["b", "a"])),
        (np.ones(2, np.int32), np.ones(2, np.int32).view(np.float32)),
        (np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 2], mask=[1, 0])),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        (lambda x: x + 1, lambda x: x + 2),
        (np.log, np.exp),
        (cache(lambda: 1), cache(lambda: 2)),
    ],
)
def test_different_parameters_give_different_hashes(first, second):
    hashes = [compute_model_hash(FunctionTransformer(kw_args=p)) for p in (first, first, second)]
    assert hashes[0] == hashes[1] != hashes[2]


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("SCALE = 2", "SCALE = 5", True),
        ("return 1", "return -1", True),
        ("return 3", "return 5", True),
        ("return 4", "return 5", True),
        ("inputs +", "inputs -", True),
        ("[100]", "[100, 200]", False),
        ("a variable", "another variable", False),
        ("SCALE = 2", "\n\nSCALE = 2", False),
    ],
)
def test_hash_of_notebook_code_covers_only_what_the_model_uses(old, new, changes):
    edited = hash_notebook_model(NOTEBOOK_CELL.replace(old, new))
    assert (edited != hash_notebook_model(NOTEBOOK_CELL)) == changes


def test_hash_covers_library_versions(monkeypatch):
    before = compute_model_hash(FunctionTransformer())
    monkeypatch.setattr(model_hash, "_get_library_version", lambda name: "0.0")
    assert compute_model_hash(FunctionTransformer()) != before


def test_unpicklable_value_does_not_hide_the_others():
    assert compute_model_hash([threading.Lock(), 1]) != compute_model_hash([threading.Lock(), 2])


def test_hash_is_equal_across_processes():
    program = """
from scipy.stats import uniform
from sklearn.model_selection import RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from scaling.training.model_hash import compute_model_hash
step = FunctionTransformer(lambda x: x in {"a", "b", "c"}, kw_args={"names": frozenset("abcd")})
print(compute_model_hash(RandomizedSearchCV(make_pipeline(step, SVC()), {"svc__C": uniform()})))
"""
    first, second = (subprocess.check_output([sys.executable, "-c", program]) for _ in range(2))
    assert first == second


def test_library_on_any_path_is_hashed_by_version_and_not_traversed(tmp_path, monkeypatch):
    (directory := tmp_path / "site-packages").mkdir()
    (directory / "stacked_library.py").write_text("STATE = 1\ndef read(): return STATE")
    monkeypatch.syspath_prepend(directory)
    library = importlib.import_module("stacked_library")
    before = compute_model_hash(library.read)
    library.STATE = 2
    assert compute_model_hash(library.read) == before


def test_hash_of_notebook_code_covers_the_modules_that_it_imports(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "notebook_tools").mkdir()
    source = NOTEBOOK_CELL.replace("return 1", "from notebook_tools import signs")
    hashes = set()
    for sign in (1, -1):
        (tmp_path / "notebook_tools/signs.py").write_text(f"SIGN = {sign}")
        hashes.add(hash_notebook_model(source))
    assert len(hashes) == 2
