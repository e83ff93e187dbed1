import jax
import pytest

from scaling.core.filesystem import get_cache_directory
from scaling.training.compilation import enable_compilation_cache
from tests.helpers import make_blobs, train_study


def list_cached_programs():
    return {path.name for path in (get_cache_directory() / "programs").glob("*-cache")}


def test_table_of_another_shape_reuses_the_compiled_programs(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    settings = {"model": "linear", "grid": {"cells": [[20, 20]], "seeds": 1}}
    train_study(make_blobs(300, column_count=6), tmp_path / "first", **settings)
    programs = list_cached_programs()
    train_study(make_blobs(500, column_count=9), tmp_path / "second", **settings)
    assert programs
    assert list_cached_programs() == programs


@pytest.mark.parametrize(("mode", "is_used"), [(0o700, True), (0o777, False), (0o770, False)])
def test_only_a_private_directory_is_used(tmp_path, monkeypatch, mode, is_used):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    updates = {}
    monkeypatch.setattr(jax.config, "update", updates.__setitem__)
    directory = get_cache_directory() / "programs"
    directory.mkdir(parents=True)
    directory.chmod(mode)
    enable_compilation_cache()
    assert ("jax_compilation_cache_dir" in updates) == is_used
