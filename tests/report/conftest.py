import pandas as pd
import pytest

from tests.helpers import collect_study, make_gaussian_scores, make_grid_cells


@pytest.fixture(scope="session")
def grid(tmp_path_factory):
    """A study of five sizes by three class ratios, with a better arm at the largest size."""
    cells = make_grid_cells([100, 200, 400, 800, 1_600])
    better_arm = make_gaussian_scores(cells[-3:], arm="better", separation_offset=0.3)
    scores = pd.concat([make_gaussian_scores(cells), better_arm])
    return collect_study(scores, tmp_path_factory.mktemp("grid"))
