import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def reference_data():
    """The directory of public reference files. It is not distributed, so tests may skip."""
    directory = Path(os.environ.get("SCALING_REFERENCE_DATA", Path(__file__).parents[2] / "shared"))
    if not directory.is_dir():
        pytest.skip("set SCALING_REFERENCE_DATA to the directory of reference data")
    return directory
